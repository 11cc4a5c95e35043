"""Checks what a coreset says of itself against the input it came from."""

import numpy as np
import pyarrow as pa

from kdecore._certificate.bound import ErrorBound
from kdecore._certify import certify
from kdecore._coreset import Coreset
from kdecore._io.rows import Rows, read_rows
from kdecore._runtime.arrays import Ints

# Two sound bounds on one error can differ by this much.
_PROVED_SPREAD, _SAMPLED_SPREAD, _ROUNDING_FLOOR = 1.05, 2.0, 1e-9


def bound_faults(claimed: ErrorBound, measured: ErrorBound) -> list[str]:
    spread = _PROVED_SPREAD if measured.confidence == 1 else _SAMPLED_SPREAD
    if measured.lower > claimed.upper:
        return [
            f"the densities differ by {measured.lower:.4g}, above the {claimed.upper:.4g} claimed."
        ]
    if measured.upper > spread * claimed.upper + _ROUNDING_FLOOR:
        return [f"only {measured.upper:.4g} can be proved, not the {claimed.upper:.4g} claimed."]
    return []


def _row_faults(core: Coreset, rows: Rows, starts: Ints) -> list[str]:
    if (rows.n_rows, rows.n_dropped) != (core.n_rows, core.n_dropped):
        had, has = core.n_rows + core.n_dropped, rows.n_rows + rows.n_dropped
        return [
            f"the input has {has:,} rows ({rows.n_rows:,} usable), but the coreset came from "
            f"{had:,} ({core.n_rows:,} usable)."
        ]
    if core.sources.max() >= len(starts):
        return [
            f"the coreset came from {core.sources.max() + 1} or more files; give them in order."
        ]
    positions = rows.input_positions(np.arange(len(rows.points)))
    wanted = starts[core.sources] + core.indices
    found = np.minimum(np.searchsorted(positions, wanted), len(positions) - 1)
    same = (positions[found] == wanted) & (rows.points[found] == core.points).all(axis=1)
    if same.all():
        return []
    return [
        f"row {core.indices[same.argmin()]} of the input is not the row that the coreset holds."
    ]


def check_claims(core: Coreset, table: pa.Table, starts: Ints) -> tuple[ErrorBound, list[str]]:
    """The error measured afresh, and every claim that fails. `starts` locates each source."""
    rows = read_rows(table, core._weight_column, core.columns, drop_missing=core.n_dropped > 0)
    points = pa.table(list(rows.points.T), names=list(rows.columns or ()))
    measured = certify(
        points,
        core.points,
        core.bandwidth,
        weights=rows.weights,
        subset_weights=core.weights,
        space=core.space,
        confidence=core.error.confidence,
    )
    return measured, _row_faults(core, rows, starts) + bound_faults(core.error, measured)
