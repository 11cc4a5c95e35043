"""Sorting, in one dimension (Joshi et al.): the error is at most 1 / size at every bandwidth.

The two distribution functions differ by at most 1 / (2 size), and a kernel's variation is 2.
"""

import numpy as np

from kdecore._runtime.arrays import Ints
from kdecore._sums.density import Density


def choose(density: Density, size: int, rng: np.random.Generator) -> Ints:
    order = np.argsort(density.points[:, 0], kind="stable")
    odd = 2 * np.arange(size) + 1
    if density.weights is None:
        # The rank ceil((j - 1/2) n / size), in integers and counted from 0.
        return order[(odd * density.count - 1) // (2 * size)]
    totals = np.cumsum(density.weights[order])
    return order[np.searchsorted(totals, odd / (2 * size) * totals[-1])]
