"""Bandwidth rules for an input that comes in pieces."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kdecore._bandwidth import LOW_DIMENSION, RULES, Bandwidth, Sample, resolve_bandwidth
from kdecore._geometry.spaces import Product
from kdecore._io.rows import Rows, check_some_left
from kdecore._runtime.arrays import Floats
from kdecore._scale.held import Held, Pool
from kdecore._scale.source import Piece, Reading, Source

_SAMPLED_VALUES = 1 << 19


class Moments(NamedTuple):
    weight: float
    squares: float  # The sum of the squared shares.
    mean: Floats
    scatter: Floats  # The biased covariance.

    @classmethod
    def of(cls, held: Held) -> "Moments":
        shares = held.weights / held.weights.sum()
        mean = held.points[0] + shares @ (held.points - held.points[0])
        offsets = held.points - mean
        return cls(held.weights.sum(), shares @ shares, mean, (offsets.T * shares) @ offsets)

    def plus(self, other: "Moments") -> "Moments":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        mine, theirs = self.weight / weight, other.weight / weight
        scatter = mine * self.scatter + theirs * other.scatter + mine * theirs * np.outer(gap, gap)
        squares = mine**2 * self.squares + theirs**2 * other.squares
        return Moments(weight, squares, self.mean + theirs * gap, scatter)


class Spread:
    """The exact moments of all the rows, and a sample of them."""

    def __init__(self, dims: int) -> None:
        self.pool, self.length, self.n_rows = Pool(max(_SAMPLED_VALUES // dims, 2048)), 0, 0
        self.moments: Moments | None = None

    def _include(self, moments: Moments | None) -> None:
        self.moments = (
            self.moments.plus(moments) if self.moments and moments else self.moments or moments
        )

    def add(self, piece: Piece) -> None:
        for rows in piece.groups.values():
            self.n_rows += rows.n_rows
            if (held := Held.of(rows, self.length)).size:
                self.pool = self.pool.merged(self.pool.entrants(held, 0), 0)
                with np.errstate(all="ignore"):
                    self._include(Moments.of(held))
        self.length += piece.length

    def merge(self, other: "Spread") -> None:
        self.pool = self.pool.merged(other.pool, self.length)
        self._include(other.moments)
        self.length, self.n_rows = self.length + other.length, self.n_rows + other.n_rows

    def pack(self) -> None:
        self.pool = self.pool.trimmed()


def _named(held: Held, reading: Reading, weighted: bool = False) -> Rows:
    return replace(held.as_rows(weighted), columns=reading.names)


def _from_spread(rule: str, reading: Reading, spread: Spread) -> Floats:
    check_some_left(spread.n_rows, spread.moments is not None, "the input")
    assert spread.moments is not None
    rows, space = _named(spread.pool.sample(), reading), reading.space
    on_sample = resolve_bandwidth(rule, rows, space)
    if rule == "auto":
        rule = "scott" if reading.dims <= LOW_DIMENSION else "median"
    if rule == "median" or len(rows.points) == spread.n_rows:
        return on_sample
    _, squares, _, scatter = spread.moments
    periodic = isinstance(space, Product) and space.periods
    if rule in ("scott", "silverman") and not periodic and np.isfinite(scatter).all():
        exact = RULES[rule](Sample(rows.points, rows.weights, scatter / (1 - squares), 1 / squares))
        return np.where(on_sample == 0, 0, (exact + exact.T) / 2)  # Bounded axes stay uncorrelated.
    # The best variance falls as size^(-2 / (d + 4)).
    sample_squares = 1 / len(rows.points) if rows.weights is None else rows.weights @ rows.weights
    return on_sample * (squares / sample_squares) ** (2 / (reading.dims + 4))


def covariance_for(bandwidth: Bandwidth, source: Source, whole: list[Piece] | None) -> Floats:
    """The kernel's covariance. A rule sees all the groups together, and may cost a pass."""
    reading = source.reading
    if not isinstance(bandwidth, str) or reading.space.request == "lonlat":
        nothing = Held(np.zeros((1, reading.dims)), np.ones(1), np.zeros(1, np.int64))
        return resolve_bandwidth(bandwidth, nothing.as_rows(), reading.space)
    if whole is None:
        end = partial(_from_spread, bandwidth.strip().lower(), reading)
        return source.fold(partial(Spread, reading.dims), end)
    parts = [rows for piece in whole for rows in piece.groups.values()]
    held = Held.joined([Held.of(rows, 0) for rows in parts])
    check_some_left(sum(rows.n_rows for rows in parts), held.size > 0, "the input")
    rows = _named(held, reading, parts[0].weights is not None)
    return resolve_bandwidth(bandwidth, rows, reading.space)
