"""The usable rows of an array or a table, with their weights and their original positions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from kdecore._geometry.validation import as_points, as_weights, find_column
from kdecore._io.numbers import column_values
from kdecore._runtime.arrays import Flags, Floats, Ints
from kdecore._runtime.threads import in_parallel, spans

ROW, WEIGHT, SOURCE = OWN_COLUMNS = ("kdecore_row", "kdecore_weight", "kdecore_source")

Columns = Sequence[str | int] | str | None


@dataclass(frozen=True)
class Rows:
    points: Floats  # Finite, and of positive weight.
    weights: Floats | None  # They sum to 1. None if all are equal because none were given.
    positions: Ints | None  # Of each point in the input. None if no row was left out.
    columns: tuple[str, ...] | None
    weight_column: str | None
    table: pa.Table | None  # The whole input, if it was a table.
    n_rows: int  # Counts rows of zero weight, but not dropped ones.
    n_dropped: int
    total_weight: float

    def input_positions(self, rows: Ints) -> Ints:
        return rows if self.positions is None else self.positions[rows]


def _pandas_column(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Mixed objects have no Arrow type but text.
        return pa.array(series.astype("string"), from_pandas=True)


def as_table(data: Any) -> pa.Table | None:
    """A pandas, Polars or Arrow table as an Arrow table. None for anything else."""
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        arrays = [_pandas_column(data.iloc[:, i]) for i in range(len(data.columns))]
        return pa.table(arrays, names=[str(name) for name in data.columns])
    if isinstance(data, dict) or hasattr(data, "columns"):
        return pa.table(data)
    return None


def _chosen(columns: Columns, names: Sequence[str]) -> list[int]:
    wanted = [columns] if isinstance(columns, str | int) else list(columns or ())
    if not wanted:
        raise ValueError("No columns were chosen.")
    by_position = range(len(names))
    positions = [
        int(column)
        if not isinstance(column, str) and str(column) not in names and column in by_position
        else find_column(str(column), names)
        for column in wanted
    ]
    if len(set(positions)) < len(positions):
        raise ValueError(f"A column is chosen twice in {wanted}.")
    return positions


def table_points(table: pa.Table, positions: Sequence[int], first_row: int = 0) -> Floats:
    """Some columns of a table side by side, with NaN where a value is missing."""
    points = np.empty((len(table), len(positions)))
    for axis, position in enumerate(positions):
        points[:, axis] = column_values(table[position], table.column_names[position], first_row)
    return points


def take_rows(table: pa.Table, rows: Ints) -> pa.Table:
    """Some rows of a table. Arrow cannot take from the view types that Polars exports."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    columns = [column.cast(plain.get(column.type, column.type)) for column in table.columns]
    return pa.table([column.take(rows) for column in columns], names=table.column_names)


def finite_rows(points: Floats) -> Flags | None:
    """Which rows hold no NaN or infinity; None if all of them do."""
    chunks = spans(len(points), (1 << 20) // points.shape[1])
    if all(in_parallel(lambda rows: np.isfinite(points[rows]).all(), chunks)):
        return None
    return np.asarray(np.isfinite(points).all(axis=1))


def missing_value(points: Floats, row: int, columns: Sequence[str] | None, name: str) -> str:
    """A sentence that locates the first missing value of a row."""
    axis = int(np.argmin(np.isfinite(points[row])))
    kind = "a missing value (NaN)" if np.isnan(points[row, axis]) else "an infinite value"
    column = repr(columns[axis]) if columns else axis
    return f"Row {row} (counting from 0) of {name} has {kind} in column {column}."


def _usable(
    points: Floats, weights: Floats | None, columns: Sequence[str] | None, drop: bool, name: str
) -> Flags | None:
    usable = finite_rows(points)
    advice = "Mend it, or drop such rows with drop_missing=True (--drop-missing)."
    if usable is not None and not drop:
        raise ValueError(f"{missing_value(points, int(usable.argmin()), columns, name)} {advice}")
    if weights is not None and not (weighed := np.isfinite(weights)).all():
        if not drop:
            row = weighed.argmin()
            raise ValueError(
                f"The weight of row {row} (counting from 0) is {weights[row]}. {advice}"
            )
        usable = weighed if usable is None else usable & weighed
    if usable is not None and not usable.any():
        raise ValueError(f"Every row of {name} has a missing value, so none is left.")
    return usable


def _normalised(weights: Floats) -> tuple[Floats, float]:
    largest = float(weights.max())
    if largest == 0:
        raise ValueError("The weights are all zero. At least one must be positive.")
    # A power of two guards the sum against overflow, and scales exactly.
    exponent = math.frexp(largest)[1]
    scaled = np.ldexp(weights, -exponent)
    with np.errstate(over="ignore"):
        return scaled / scaled.sum(), float(np.ldexp(scaled.sum(), exponent))


def read_rows(
    data: Any,
    weights: Any = None,
    columns: Columns = None,
    drop_missing: bool = False,
    name: str = "points",
) -> Rows:
    """Validate an input. With a table, `weights` may be the name of a column."""
    table, names, weight_column = as_table(data), None, None
    if table is None:
        points = as_points(data, name)
        if columns is not None:
            labels = [str(axis) for axis in range(points.shape[1])]
            points = points.take(_chosen(columns, labels), axis=1)
    else:
        header = table.column_names
        if weights is None and WEIGHT in header:
            weights = WEIGHT
        if isinstance(weights, str):
            position = find_column(weights, header)
            weight_column = header[position]
            weights = column_values(table[position], weight_column)
        if columns is None:
            columns = [column for column in header if column not in (*OWN_COLUMNS, weight_column)]
        positions = _chosen(columns, header)
        points = as_points(table_points(table, positions), name)
        names = tuple(header[position] for position in positions)
    if weights is not None:
        weights = as_weights(weights, len(points))

    usable = _usable(points, weights, names, drop_missing, name)
    n_rows = len(points) if usable is None else int(usable.sum())
    n_dropped, total = len(points) - n_rows, float(n_rows)
    if weights is not None:
        weights, total = _normalised(weights if usable is None else np.where(usable, weights, 0))
        usable = None if weights.all() else weights > 0
    if usable is None:
        return Rows(points, weights, None, names, weight_column, table, n_rows, n_dropped, total)
    kept = np.flatnonzero(usable)
    weights = None if weights is None else weights[kept]
    return Rows(points[kept], weights, kept, names, weight_column, table, n_rows, n_dropped, total)
