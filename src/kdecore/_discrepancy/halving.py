"""Repeated halving, from any number of weighted rows down to any size."""

from collections.abc import Callable

import numpy as np

from kdecore._runtime.arrays import Flags, Floats, Ints
from kdecore._runtime.progress import announce

# (points, shares strictly between 0 and 1 with a whole sum, generator) -> exactly that many kept
Colouring = Callable[[Floats, Floats, np.random.Generator], Flags]


def halve_to(
    points: Floats, weights: Floats, size: int, colour: Colouring, rng: np.random.Generator
) -> Ints:
    """`size` rows, a row once for each share it ends with. There must be more rows than that.

    The first round goes from the weights to size * 2^k whole shares; each later one halves those.
    """
    rounds = ((len(points) - 1) // size).bit_length()
    rows, shares = np.arange(len(points)), weights * (size << rounds)
    for remaining in range(rounds, 0, -1):
        announce(f"Halving to {size << (remaining - 1):,} rows")
        shares, fractions = np.divmod(shares / 2, 1)
        undecided = np.flatnonzero(fractions)
        if len(undecided):
            shares[undecided] += colour(points[rows[undecided]], fractions[undecided], rng)
        rows, shares = rows[shares > 0], shares[shares > 0]
    return np.repeat(rows, shares.astype(np.int64))
