"""The density that the other rows give a row, summed in logarithms with its own terms skipped.

Subtracting a row's own kernel from the full sum would leave only rounding for an isolated row.
"""

import numpy as np

from kdecore._runtime.arrays import Floats, Ints
from kdecore._runtime.jit import kernel
from kdecore._runtime.threads import even_spans, in_parallel
from kdecore._sums.density import Density
from kdecore._sums.direct import LEAF, Leaves, into_leaves, squared_gap

_LEFT_OUT = 1e-13  # The fraction of a sum that all the skipped terms may hold together.


def _owners(density: Density) -> Ints:
    """The row that each point of the mirrored density is, or is an image of."""
    images = density.frame.space.images(density.points, density.frame.covariance)
    return np.arange(density.count) if images is None else images[1]


def own_terms(density: Density) -> Floats:
    """What each row, with its mirror images, adds to the density at itself."""
    seen = density.mirrored
    if seen is density:
        return density.mass()
    owners = _owners(density)
    squares = np.square(seen.place() - density.place(owners)).sum(axis=1)
    return np.asarray(np.bincount(owners, seen.mass() * np.exp(-squares / 2)), np.float64)


@kernel
def _log_sum(leaves: Leaves, owners: Ints, position: int, margin: float) -> float:
    """The sum is total * exp(-least / 2), and weights are given as -2 log(weight)."""
    query, count = leaves.points[position], len(leaves.low)
    least, total = np.inf, 0.0
    for turn in range(count):
        leaf = (position // LEAF + turn) % count
        if squared_gap(query, query, leaves.low[leaf], leaves.high[leaf]) > least + margin:
            continue
        for other in range(leaf * LEAF, min((leaf + 1) * LEAF, len(owners))):
            square = leaves.weights[other]
            for axis in range(len(query)):
                square += (leaves.points[other, axis] - query[axis]) ** 2
            if owners[other] == owners[position] or not square < least + margin:
                continue
            if square < least:
                least, total = square, total * np.exp((square - least) / 2) + 1
            else:
                total += np.exp((least - square) / 2)
    return np.log(total) - least / 2


def log_sums_of_others(density: Density, rows: Ints) -> Floats:
    """For some rows, the logarithm of the weighted sum of all the other rows' kernels."""
    seen = density.mirrored
    # Placed points have their long gaps closed, which would misrank the farthest rows.
    centre = np.median(seen.points[:: -(-seen.count // 1024)], axis=0)
    costs = -2 * np.log(seen.mass())
    leaves = into_leaves(seen.frame.offsets(seen.points, centre), costs - costs.min())
    owners, positions = _owners(density)[leaves.rows], np.empty(seen.count, np.int64)
    positions[leaves.rows] = np.arange(seen.count)
    margin = 2 * np.log(seen.count / _LEFT_OUT)
    parts = in_parallel(
        lambda span: [_log_sum(leaves, owners, at, margin) for at in positions[rows[span]]],
        even_spans(len(rows), 64, at_least=16),
    )
    return np.concatenate([np.empty(0), *parts]) - costs.min() / 2
