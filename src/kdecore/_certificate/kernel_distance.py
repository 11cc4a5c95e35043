"""The kernel distance N, which bounds the difference f of two densities in any dimension.

N^2 is the mean of f over the full data less its mean over the subset, and |f| <= N everywhere.
"""

import math

import numpy as np

from kdecore._geometry.cells import distinct_points
from kdecore._runtime.arrays import ROUNDOFF
from kdecore._sums.density import Density
from kdecore._sums.direct import direct_error, direct_values

_FIRST_DRAW = 4096
_MOST_DOUBLINGS = 6
_CLOSE_ENOUGH = 1.7  # Drawing stops once the bound is within this factor of the estimate.
_NEARLY_CANCELLED = 1e-4


def _own_mean(density: Density) -> float:
    return math.fsum(density.mass() * density.values_at_rows(np.arange(density.count)))


def bernstein_bound(mean: float, variance: float, draws: int, failure: float, mass: float) -> float:
    """The largest N that samples of mass * f, less the subset's exact term, leave possible.

    The samples lie in a range of width 2 * mass * N, so the empirical Bernstein inequality
    (Maurer and Pontil) says N^2 <= constant + slope * N, except with probability `failure`.
    """
    logarithm = math.log(2 / failure)
    constant = mean + math.sqrt(2 * variance * logarithm / draws)
    slope = 14 * mass * logarithm / (3 * (draws - 1))
    return slope / 2 + math.sqrt(max(slope**2 / 4 + constant, 0.0))


def _sampled(
    full: Density, subset: Density, known: float, failure: float, rng: np.random.Generator
) -> float | None:
    """A bound from random rows, or None if the exact distance would cost no more."""
    samples = np.empty(0)
    chances = None if full.weights is None else full.weights / full.total
    for doubling in range(_MOST_DOUBLINGS + 1):
        wanted = _FIRST_DRAW << doubling
        if wanted > full.count / 2:
            return None
        placed = full.place(rng.choice(full.count, wanted - len(samples), p=chances))
        fresh = direct_values(full.leaves, placed) - direct_values(subset.leaves, placed)
        samples = np.r_[samples, full.total * fresh]
        mean, variance = float(samples.mean()) + known, float(samples.var(ddof=1))
        share = failure / (_MOST_DOUBLINGS + 1)
        bound = bernstein_bound(mean, variance, len(samples), share, full.total)
        if bound**2 <= _CLOSE_ENOUGH**2 * (mean - 2 * math.sqrt(variance / len(samples))):
            break
    return bound


def _unmatched_mass(full: Density, subset: Density) -> float:
    """The greater signed mass left when coincident points cancel. It too bounds |f|."""
    labels, _ = distinct_points(np.concatenate([full.points, subset.points]))
    net = np.bincount(labels, np.concatenate([full.mass(), -subset.mass()]))
    rounding = (int(np.bincount(labels).max()) + 64) * ROUNDOFF * (full.total + subset.total)
    return max(float(net[net > 0].sum()), -float(net[net < 0].sum())) + rounding


def kernel_distance(
    full: Density, subset: Density, confidence: float, rng: np.random.Generator
) -> tuple[float, float]:
    """A bound on |f| over all of R^d, and the probability with which it holds."""
    mass = full.total + subset.total
    rounding = 2 * mass**2 * direct_error(full.count + subset.count, full.dims)
    across = math.fsum(subset.mass() * direct_values(full.leaves, subset.place()))
    known = _own_mean(subset) - across + rounding

    distance = None
    if confidence < 1 and not full.is_small:
        distance = _sampled(full, subset, known, 1 - confidence, rng)
    if distance is None:
        distance, confidence = math.sqrt(max(_own_mean(full) - across + known, 0.0)), 1.0

    moment = sum(
        float((side.leaves.weights * np.linalg.norm(side.leaves.points, axis=1)).sum())
        for side in (full, subset)
    )
    upper = distance * (1 + 1e-12) + full.frame.placement_error(mass, moment)
    if upper < _NEARLY_CANCELLED:
        upper = min(upper, _unmatched_mass(full, subset) + full.frame.placement_error(mass, 0.0))
    return upper, confidence
