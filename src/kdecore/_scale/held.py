"""Rows that a pass holds on to: all of some part of the input, or a sample of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdecore._io.rows import Rows, normalised
from kdecore._runtime.arrays import Floats, Ints
from kdecore._runtime.jit import inlined, kernel
from kdecore._runtime.lanes import use_widest_vectors

_STRIP = 512
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


class Held(NamedTuple):
    points: Floats  # In the user's coordinates.
    weights: Floats  # Positive, in the user's units.
    positions: Ints  # In the whole input.

    @classmethod
    def of(cls, rows: Rows, start: int) -> "Held":
        """The raw rows of positive weight, from a piece that begins at position `start`."""
        count = len(rows.points)
        positions = (
            np.arange(start, start + count) if rows.positions is None else start + rows.positions
        )
        if rows.weights is None:
            return cls(rows.points, np.ones(count), positions)
        return cls(rows.points, rows.weights, positions).only(np.flatnonzero(rows.weights))

    @classmethod
    def joined(cls, parts: Sequence["Held"]) -> "Held":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    def only(self, rows: Ints | slice) -> "Held":
        # Indexing by an array is much slower than `take` for rows of a matrix.
        points = self.points[rows] if isinstance(rows, slice) else self.points.take(rows, axis=0)
        return Held(points, self.weights[rows], self.positions[rows])

    def in_order(self) -> "Held":
        return self.only(np.argsort(self.positions, kind="stable"))

    def shifted(self, start: int) -> "Held":
        return self._replace(positions=self.positions + start)

    def as_rows(self, weighted: bool = False) -> Rows:
        """Normalised. Unless `weighted`, equal weights count as none, so no row is kept twice."""
        weights = self.weights if weighted or np.ptp(self.weights) else None
        return normalised(
            Rows(self.points, weights, self.positions, None, None, None, self.size, 0, 0)
        )


@inlined
def _mixed(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * _MIXERS[0]
    bits = (bits ^ (bits >> np.uint64(27))) * _MIXERS[1]
    return bits ^ (bits >> np.uint64(31))


@kernel
def _priorities(coordinates: Ints, weights: Floats, positions: Ints, salt: int) -> Floats:
    use_widest_vectors()
    count, dims = coordinates.shape
    bits, flat = np.empty(count, np.uint64), coordinates.reshape(-1)
    for row in range(count):
        bits[row] = _mixed(np.uint64(positions[row] + salt))
    # Partitions number their rows alike, and only the coordinates tell them apart.
    column = np.empty(_STRIP, np.uint64)
    for start in range(0, count, _STRIP):
        strip = bits[start : start + _STRIP]
        for axis in range(dims):
            for i in range(len(strip)):
                column[i] = flat[np.uint64((start + i) * dims + axis)]
            for i in range(len(strip)):
                strip[i] = _mixed(strip[i] ^ column[i])
    keys = np.empty(count)
    for row in range(count):
        keys[row] = (np.int64(bits[row] >> np.uint64(12)) + 0.5) * 2.0**-52 / weights[row]
    return keys


class Pool(NamedTuple):
    """A priority sample: the rows with the least keys, where a key is uniform / weight.

    The uniform number is a hash of the row, so the order of additions and merges does not matter.
    """

    capacity: int
    parts: tuple[Held, ...] = ()
    keys: tuple[Floats, ...] = ()
    limit: float = math.inf  # Every row with a key up to this is here.

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes + 8 * part.size for part in self.parts)

    def entrants(self, held: Held, seed: int) -> "Pool":
        """Those of the rows that could get into this sample, ready to be merged with it."""
        salt = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]) >> 2
        keys = _priorities(held.points.view(np.int64), held.weights, held.positions, salt)
        chosen = np.flatnonzero(keys <= self.limit)
        return Pool(self.capacity, (held.only(chosen),), (keys[chosen],))

    def merged(self, other: "Pool", start: int) -> "Pool":
        parts = *self.parts, *(part.shifted(start) for part in other.parts)
        pool = Pool(self.capacity, parts, self.keys + other.keys, min(self.limit, other.limit))
        return pool.trimmed() if sum(map(len, pool.keys)) > 1.5 * self.capacity else pool

    def trimmed(self) -> "Pool":
        """The same sample in one part, with no spare rows."""
        if not self.parts:
            return self
        keys, limit = np.concatenate(self.keys), self.limit
        if len(keys) > self.capacity:
            limit = min(limit, float(np.partition(keys, self.capacity - 1)[self.capacity - 1]))
        chosen = np.flatnonzero(keys <= limit)
        return Pool(self.capacity, (Held.joined(self.parts).only(chosen),), (keys[chosen],), limit)

    def sample(self) -> Held:
        """The rows in the input's order, each with the weight that it stands for."""
        pool = self.trimmed()
        held = pool.parts[0].in_order()
        return held._replace(weights=np.maximum(held.weights, 1 / pool.limit))
