"""Random sampling. `kdecore.theory` gives the size that an error and a confidence need."""

import numpy as np

from kdecore._runtime.arrays import Ints
from kdecore._sums.density import Density


def choose(density: Density, size: int, rng: np.random.Generator) -> Ints:
    # Weighted draws without replacement would under-represent the heavy rows.
    return rng.choice(density.count, size, replace=density.weights is not None, p=density.weights)
