"""The walk with no polish: each row's expected share is proportional to its weight."""

import numpy as np

from kdecore._discrepancy.rounding import round_shares
from kdecore._runtime.arrays import Ints
from kdecore._sums.density import Density


def choose(density: Density, size: int, rng: np.random.Generator) -> Ints:
    # Neighbours say less about each other in high dimension, so the walk looks further there.
    block = 128 if density.has_cells else 512
    counts = round_shares(density.place(), size * density.mass(), rng, block=block, oversampling=16)
    return np.repeat(np.arange(density.count), counts)
