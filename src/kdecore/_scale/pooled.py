"""Choosing and certifying rows when only a summary and a sample of the input are left."""

from dataclasses import dataclass

import numpy as np

from kdecore._certificate.bound import WEIGHT_ROUNDING, ErrorBound, summary_supremum
from kdecore._certificate.supremum import likely_peak
from kdecore._geometry.frame import Frame
from kdecore._io.rows import Rows
from kdecore._runtime.arrays import Floats, Ints
from kdecore._runtime.progress import announce
from kdecore._sizing import Selection, Selector
from kdecore._sums.density import Density
from kdecore._sums.summary import Summary, subtract
from kdecore._sums.transform import transform, value_rounding


def _proved_size(summary: Summary, frame: Frame, placed: Floats) -> tuple[float, Floats]:
    """A lower bound on |density| at the point of the space nearest to `placed`, and that point."""
    location = frame.space.project(frame.restore(placed[None]))
    query = frame.place(frame.space.embed(location))
    [value], [truncation] = transform(summary, query)
    gross, rounding = summary.gross_mass, value_rounding(summary) + WEIGHT_ROUNDING
    # The query is placed with an error too, and only the points within reach of it matter.
    length = float(np.abs(query).sum()) + 80
    placement = frame.placement_error(2 * gross, 2 * gross * length)
    slack = 1.01 * truncation + gross * rounding + placement + summary.lost
    return max(float(abs(value) - slack), 0.0), location[0]


class Pooled(Density):
    """A density whose summary is the whole input's, and whose rows are only a sample of it."""

    def __init__(self, sample: Rows, frame: Frame, summaries: list[Summary], rows: int) -> None:
        """A bounded space has a second summary, with the mirror images."""
        super().__init__(frame.space.embed(sample.points), sample.weights, frame)
        self._plain, self._visible = summaries[0], summaries[-1]
        self._mean_weight = (1 - WEIGHT_ROUNDING) / rows

    def summary(self, kernel_error: float) -> Summary:
        return self._plain

    def peak(self) -> float:
        found = _proved_size(
            self._visible, self.frame, likely_peak(self._visible, self.frame.placed_bounds())
        )[0]
        return max(found, self._mean_weight)

    def error_of(self, subset: Density) -> ErrorBound:
        announce("Certifying")
        difference = subtract(self._visible, subset.mirrored.place(), subset.mirrored.mass())
        found = summary_supremum(difference, self.frame)
        lower, worst_at = _proved_size(difference, self.frame, found.location)
        return ErrorBound(lower, float(np.nextafter(found.upper, np.inf)), worst_at)


@dataclass(frozen=True)
class PoolSelector(Selector):
    """The whole sample is no coreset: if `within` returns it, its error is not a bound."""

    full: Pooled

    def peak(self) -> float:
        return self.full.peak()

    def _certified(self, rows: Ints, weights: Floats, attempts: int, *key: int) -> Selection:
        return Selection(rows, weights, self.full.error_of(self.full.subset(rows, weights)))

    def _needs_nearly_all(self, eps: float) -> bool:
        return False
