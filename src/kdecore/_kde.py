"""The Gaussian kernel density of a set of points."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from kdecore._bandwidth import Bandwidth
from kdecore._geometry.spaces import SpaceRequest, Sphere
from kdecore._geometry.validation import as_floats, find_column, positive_number
from kdecore._io.rows import as_table, finite_rows, missing_value, read_rows, table_points
from kdecore._runtime.arrays import Floats
from kdecore._setting import setting_for
from kdecore._sums.direct import CUTOFF_SQUARED, direct_values
from kdecore._sums.tails import Tree, into_tree, log_values
from kdecore._sums.transform import transform

_FINEST_TOLERANCE = 1e-10
_DIRECT_UP_TO = 256  # Points. So few are summed faster than they are expanded.
# A cube of side 2 holds at most e^(d/2) peaks of mass, and 15^d of them cover a query's reach.
_PEAKS_IN_REACH_PER_AXIS = 25.0
_LOG_ERROR = 5e-4
_FARTHEST = 2.0**50  # Bandwidths. No point is placed as far, and lattice keys stay exact.


class KDE:
    """value(x) = sum_i w_i exp(-|x - p_i|^2 / (2 h^2)), with the weights scaled to sum to 1.

    `points` is an (n, d) or (n,) array or a table. `bandwidth` is a standard deviation in the
    points' units, one per column, a covariance matrix, or the name of a rule. `tolerance` is a
    proved bound on the truncation error of `value`, as a fraction of the density's peak.

    Each method takes one query per row, and gives one result per row.
    """

    def __init__(
        self,
        points: Any,
        bandwidth: Bandwidth = "auto",
        *,
        weights: Any = None,
        space: SpaceRequest = None,
        tolerance: float = 1e-7,
    ) -> None:
        self._tolerance = positive_number(tolerance, "tolerance", 1)
        if tolerance < _FINEST_TOLERANCE:
            raise ValueError(
                f"tolerance must be at least {_FINEST_TOLERANCE:g}; got {tolerance:g}."
            )
        rows = read_rows(points, weights)
        # Structures are built on first use, by when the caller may have changed their array.
        self._rows = replace(rows, points=rows.points.copy(), table=None)
        self._space, self._covariance = setting = setting_for(rows, bandwidth, space)
        self._density = setting.densities(self._rows)[0].mirrored

    def __repr__(self) -> str:
        count, dims = self._rows.points.shape
        return f"KDE({count:,} points in {dims} dimension(s))"

    @property
    def bandwidth(self) -> Floats:
        """The kernel's covariance matrix."""
        return self._covariance.copy()

    @property
    def space(self) -> SpaceRequest:
        return self._space.request

    @property
    def tolerance(self) -> float:
        return self._tolerance

    def value(self, x: Any) -> Floats:
        """The weighted mean of kernels of height 1: the unit of `eps` and of error bounds."""
        return self._values(self._queries(x))[0]

    def pdf(self, x: Any) -> Floats:
        """The probability density: `value` over the kernel's integral."""
        with np.errstate(divide="ignore", over="ignore"):
            return np.exp(np.log(self.value(x)) - self._space.log_normaliser(self._covariance))

    def logpdf(self, x: Any) -> Floats:
        """The logarithm of `pdf`, to within 1e-3 even far from the points."""
        queries = self._queries(x)
        values, errors = self._values(queries)
        inside = self._space.contains(queries)
        faint = inside & (values * _LOG_ERROR <= errors)
        logs = np.log(values, out=np.full(len(values), -np.inf), where=inside & ~faint)
        if faint.any():
            tree, centre = self._tails
            offsets = self._density.frame.offsets(self._space.embed(queries[faint]), centre)
            logs[faint] = log_values(tree, np.nan_to_num(offsets, nan=1e300))
        return logs - self._space.log_normaliser(self._covariance)

    @cached_property
    def _tails(self) -> tuple[Tree, Floats]:
        points = self._density.points
        centre = np.median(points[:: -(-len(points) // 1024)], axis=0)
        return into_tree(self._density.frame.offsets(points, centre), self._density.mass()), centre

    def _queries(self, x: Any) -> Floats:
        dims = self._rows.points.shape[1]
        if (table := as_table(x)) is not None:
            header = table.column_names
            named = [find_column(name, header) for name in self._rows.columns or ()]
            queries = table_points(table, named or range(len(header)))
        else:
            queries = as_floats(x, "x")
        if queries.ndim < 2 and (dims == 1 or queries.size in (0, dims)):
            queries = queries.reshape(-1, dims)
        if queries.ndim != 2 or queries.shape[1] != dims:
            raise ValueError(
                f"x must have shape (k, {dims}), a query per row; got {queries.shape}."
            )
        if (finite := finite_rows(queries)) is not None:
            raise ValueError(missing_value(queries, int(finite.argmin()), self._rows.columns, "x"))
        if isinstance(self._space, Sphere):
            self._space.check(queries)
        return queries

    def _place(self, queries: Floats) -> Floats:
        placed = self._density.frame.place(self._space.embed(queries))
        return np.fmax(np.fmin(placed, _FARTHEST, out=placed), -_FARTHEST, out=placed)

    def _values(self, queries: Floats) -> tuple[Floats, Floats]:
        """The value at each query, and a bound on its truncation."""
        density = self._density
        if density.has_cells and density.count > _DIRECT_UP_TO:
            summary = density.summary(self._tolerance / _PEAKS_IN_REACH_PER_AXIS**density.dims)
            values, errors = transform(summary, self._place(queries))
        else:
            values = direct_values(density.leaves, self._place(queries))
            errors = np.full(len(values), density.total * np.exp(-CUTOFF_SQUARED / 2))
        return np.where(self._space.contains(queries), np.maximum(values, 0), 0), errors
