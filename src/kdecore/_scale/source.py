"""Inputs that come in pieces, and what is gathered from them."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from kdecore._geometry.spaces import Space
from kdecore._geometry.validation import find_column
from kdecore._io.groups import check_group_count, split_rows
from kdecore._io.rows import Columns, Rows, read_raw_rows
from kdecore._runtime.arrays import Ints
from kdecore._scale.plan import Plan
from kdecore._scale.tally import Tally

_RELIEF = 0.7  # Of the memory allowed: freeing less would only mean doing it again at once.


class Piece(NamedTuple):
    source: int  # The file or partition.
    length: int
    groups: dict[str | None, Rows]  # Raw, with positions within the piece.


@dataclass(frozen=True)
class Reading:
    """How a table or an array becomes a piece."""

    columns: Columns
    names: tuple[str, ...] | None
    dims: int
    space: Space
    weight_column: str | None = None
    drop_missing: bool = False
    by: str | None = None

    def piece(self, data: Any, weights: Any, source: int, name: str, first_row: int = 0) -> Piece:
        weights = self.weight_column if weights is None else weights
        try:
            rows = read_raw_rows(
                data, weights, self.columns, self.drop_missing, "the input", first_row
            )
            if self.space.request is not None:
                numbers = first_row + rows.input_positions(np.arange(rows.n_rows))
                self.space.check(rows.points, numbers)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
        rows = replace(rows, table=None)
        if self.by is None:
            return Piece(source, len(data), {None: rows})
        column = data[find_column(self.by, data.column_names)]
        return Piece(source, len(data), dict(split_rows(rows, column)))


class Gatherer(Protocol):
    def add(self, piece: Piece) -> None: ...

    def merge(self, other: Self) -> None:
        """Take in what was gathered from later pieces, and leave that as it is."""

    def pack(self) -> None:
        """Get ready to be sent."""


Gathered = TypeVar("Gathered", bound=Gatherer)
Result = TypeVar("Result")


class Source(Protocol):
    @property
    def reading(self) -> Reading: ...

    def whole(self, most_bytes: int) -> list[Piece] | None:
        """Every piece, if they fit in this process."""

    def fold(self, start: Callable[[], Gathered], end: Callable[[Gathered], Result]) -> Result:
        """One pass over the pieces, in order."""


def gather(start: Callable[[], Gathered], pieces: Iterable[Piece]) -> Gathered:
    gathered = start()
    for piece in pieces:
        gathered.add(piece)
    return gathered


def locate(positions: Ints, lengths: Counter[int]) -> tuple[Ints, Ints]:
    """The source of each position in the whole input, and its row there."""
    starts = np.cumsum([0, *(lengths[source] for source in range(max(lengths)))])
    sources = np.searchsorted(starts, positions, side="right") - 1
    return sources, positions - starts[sources]


class Tallies:
    """A tally for each group, all within one allowance of memory."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.length = plan, 0
        self.lengths: Counter[int] = Counter()
        self.groups: dict[str | None, Tally] = {}

    def _tally(self, key: str | None) -> Tally:
        if key not in self.groups:
            check_group_count(len(self.groups) + 1)
            self.groups[key] = Tally(self.plan)
        return self.groups[key]

    def add(self, piece: Piece) -> None:
        for key, rows in piece.groups.items():
            self._tally(key).add(rows, self.length)
        self._count({piece.source: piece.length})

    def merge(self, other: "Tallies") -> None:
        for key, tally in other.groups.items():
            self._tally(key).merge(tally, self.length)
        self._count(other.lengths)

    def pack(self) -> None:
        for tally in self.groups.values():
            tally.digest()  # Rows get their keys here, so the shape of the tree changes no sample.
            tally.pack()

    def _count(self, lengths: dict[int, int]) -> None:
        self.lengths.update(lengths)
        self.length += sum(lengths.values())
        if not self.plan.keeps_every_row:
            keep_within(list(self.groups.values()), self.plan.held_bytes)


def keep_within(tallies: list[Tally], most_bytes: int) -> None:
    """Pack tallies that take too much memory, and if that is not enough, shed the largest."""
    if sum(tally.nbytes for tally in tallies) <= most_bytes:
        return
    for tally in tallies:
        tally.pack()
    excess = sum(tally.nbytes for tally in tallies) - _RELIEF * most_bytes
    for tally in sorted(tallies, key=lambda tally: -tally.nbytes):
        if excess > 0:
            excess -= tally.nbytes
            tally.shed()
