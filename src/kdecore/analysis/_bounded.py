"""Coresets and density values, each with a bound on all of its error."""

import numpy as np

from kdecore._certificate.bound import WEIGHT_ROUNDING, ErrorBound
from kdecore._methods import method_for
from kdecore._runtime.arrays import Floats
from kdecore._sizing import Request, Selector
from kdecore._sums.density import Density
from kdecore._sums.direct import direct_error, direct_values
from kdecore._sums.transform import transform, value_rounding

_CONFIDENCE = 0.999
_KERNEL_ERROR = 1e-9
_DIRECT_UP_TO = 256  # Points.
_REACH = 10.0  # Bandwidths. A query further from every point has a value below rounding.


def coreset_of(full: Density, request: Request, seed: int) -> tuple[Density, ErrorBound]:
    """A coreset in the same frame, and its certificate."""
    selector = Selector(full, method_for("auto", full.dims), seed, _CONFIDENCE)
    selection, _ = selector.meeting(request)
    return full.subset(selection.rows, selection.weights), selection.error


def placement_rounding(density: Density) -> float:
    """Bounds what the rounding of the weights, the points and a query does to a value."""
    longest = float(np.linalg.norm(density.place(), axis=1).max()) + _REACH
    moved = density.frame.placement_error(density.total, density.total * longest)
    return 2 * moved + density.total * WEIGHT_ROUNDING


def direct_rounding(density: Density) -> float:
    """Bounds the error of a value that was summed directly."""
    return density.total * direct_error(density.count, density.dims) + placement_rounding(density)


def bounded_values(density: Density, placed: Floats) -> tuple[Floats, Floats]:
    """The value at each placed query, and a bound on its truncation and rounding."""
    density = density.mirrored
    if not density.has_cells or density.count <= _DIRECT_UP_TO:
        return direct_values(density.leaves, placed), np.full(len(placed), direct_rounding(density))
    summary = density.summary(_KERNEL_ERROR)
    values, truncation = transform(summary, placed)
    rounding = density.total * value_rounding(summary)
    return np.maximum(values, 0), truncation + rounding + placement_rounding(density)
