"""Adds a coreset's density, and its bounds, to batches of a table."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from kdecore._cli.reading import choose_columns, split_names
from kdecore._coreset import Coreset
from kdecore._evaluation.scoring import bracketed
from kdecore._geometry.spaces import Sphere
from kdecore._geometry.validation import find_column
from kdecore._io.numbers import is_text
from kdecore._io.rows import table_points
from kdecore._runtime.arrays import Floats


def coordinate_columns(core: Coreset, table: pa.Table, wanted: str | None) -> list[int]:
    header, dims = table.column_names, len(core.bandwidth)
    if wanted is not None:
        names = split_names(wanted, header)
    else:
        names = list(core.columns or choose_columns(table, None, ()))
    advice = f"Name the queries' {dims} coordinate column(s) with --columns."
    if len(names) != dims:
        raise ValueError(f"The coreset has {dims} column(s), not {len(names)}. {advice}")
    try:
        return [find_column(name, header) for name in names]
    except ValueError as error:
        raise ValueError(f"{error} {advice}") from error


@dataclass
class Scorer:
    """Scores consecutive batches of one table, and counts what it saw."""

    core: Coreset
    columns: list[int]
    unit: str
    prefix: str
    rows: int = field(default=0, init=False)
    missing: int = field(default=0, init=False)

    @property
    def names(self) -> list[str]:
        return [self.prefix + name for name in ("density", "lower", "upper")]

    def _scores(self, points: Floats) -> Floats:
        mixture = self.core.kde._mixture
        values = bracketed(mixture, points, self.core.error.upper)
        if self.unit == "value":
            return values
        return mixture.as_pdf(values) * (self.core.total_weight if self.unit == "intensity" else 1)

    def __call__(self, table: pa.Table) -> pa.Table:
        header, space = table.column_names, self.core.kde._mixture.space
        if taken := [name for name in self.names if name in header]:
            raise ValueError(f"The queries already have a column {taken[0]!r}. Change --prefix.")
        points = table_points(table, self.columns, self.rows)
        known = np.isfinite(points).all(axis=1)
        if isinstance(space, Sphere):
            space.check(points[known], self.rows + np.flatnonzero(known))
        scores = np.zeros((3, len(table)))
        scores[:, known] = self._scores(points[known])
        self.rows, self.missing = self.rows + len(table), self.missing + int((~known).sum())
        columns = table.columns
        for position, values in zip(self.columns, points.T, strict=True):
            if is_text(columns[position]):
                columns[position] = pa.array(values, from_pandas=True)
        added = [pa.array(values, mask=~known) for values in scores]
        return pa.table([*columns, *added], names=[*header, *self.names])
