"""A search for the highest |value| of a smooth function, where no lattice can cover the space."""

from collections.abc import Callable

import numpy as np

from kdecore._runtime.arrays import Floats, Ints
from kdecore._sums.direct import Leaves, direct_slopes, into_leaves

_CLIMBERS = 16  # Of each sign.
_STEPS = 12
_INNER_PROBES = 128
_WIDENING = 1.5
_APART_SQUARED = 0.25


def _spread_out(probes: Floats, ranked: Ints) -> list[int]:
    """The best probes, skipping any that would climb the same hill as a better one."""
    chosen: list[int] = []
    for row in ranked[: 16 * _CLIMBERS]:
        if np.all(((probes[chosen] - probes[row]) ** 2).sum(axis=1) > _APART_SQUARED):
            chosen.append(row)
    return chosen[:_CLIMBERS]


def climb(
    function: Callable[[Floats], tuple[Floats, Floats]], probes: Floats, values: Floats
) -> tuple[Floats, Floats]:
    """Climb from the highest and lowest probes. `function` gives values and gradients.

    Returns the places reached and their values, largest |value| first.
    """
    ranked = np.argsort(values, kind="stable")
    starts = _spread_out(probes, ranked[::-1])
    if values[ranked[0]] < 0:
        starts += _spread_out(probes, ranked)
    places = probes[starts]
    heights, slopes = function(places)
    boldness = np.ones(len(places))
    for _ in range(_STEPS):
        # Gradient over value is the step to the top of a single Gaussian.
        steps = slopes / np.where(heights == 0, 1, heights)[:, None] * boldness[:, None]
        lengths = np.linalg.norm(steps, axis=1, keepdims=True)
        trials = places + steps / np.maximum(lengths, 1)
        new_heights, new_slopes = function(trials)
        better = np.abs(new_heights) > np.abs(heights)
        places[better], heights[better] = trials[better], new_heights[better]
        slopes[better] = new_slopes[better]
        boldness *= np.where(better, 1.25, 0.35)
    order = np.argsort(-np.abs(heights), kind="stable")
    return places[order], heights[order]


def climb_difference(
    full: Leaves, subset: Leaves, probes: Floats, values: Floats
) -> tuple[Floats, Floats]:
    """`climb` on one density less another, from probes where that has the given values."""

    def difference(placed: Floats) -> tuple[Floats, Floats]:
        ours, theirs = direct_slopes(full, placed), direct_slopes(subset, placed)
        return ours[0] - theirs[0], ours[1] - theirs[1]

    # In high dimension the error often peaks in a cloud's empty middle, which mean shift finds.
    inner = subset.points[:: -(-len(subset.points) // _INNER_PROBES)]
    wide = into_leaves(subset.points / _WIDENING, subset.weights)
    heights, slopes = direct_slopes(wide, inner / _WIDENING)
    inner = inner + _WIDENING * slopes / heights[:, None]
    return climb(difference, np.concatenate([probes, inner]), np.r_[values, difference(inner)[0]])
