"""Repeated halving, from any number of weighted rows down to any size."""

from collections.abc import Callable

import numpy as np

from kdecore._runtime.arrays import Flags, Floats, Ints
from kdecore._runtime.progress import announce

# (points, shares strictly between 0 and 1 with a whole sum, generator) -> exactly that many kept
Colouring = Callable[[Floats, Floats, np.random.Generator], Flags]


def rounds_needed(count: int, size: int) -> int:
    """The fewest doublings of `size` that reach `count`."""
    return ((count - 1) // size).bit_length()


def halve_shares(
    points: Floats, shares: Floats, rounds: int, colour: Colouring, rng: np.random.Generator
) -> Ints:
    """The rows left after halving the shares `rounds` times, a row once for each share.

    The shares' sum must be a multiple of 2^rounds. If they are whole, `colour` sees only halves.
    """
    rows = np.arange(len(points))
    for _ in range(rounds):
        announce(f"Halving to {round(shares.sum() / 2):,} rows")
        shares, fractions = np.divmod(shares / 2, 1)
        undecided = np.flatnonzero(fractions)
        if len(undecided):
            shares[undecided] += colour(points[rows[undecided]], fractions[undecided], rng)
        rows, shares = rows[shares > 0], shares[shares > 0]
    return np.repeat(rows, shares.astype(np.int64))


def halve_to(
    points: Floats, weights: Floats, size: int, colour: Colouring, rng: np.random.Generator
) -> Ints:
    """`size` rows, a row once for each share it ends with. There must be more rows than that.

    The first round goes from the weights to size * 2^k whole shares; each later one halves those.
    """
    rounds = rounds_needed(len(points), size)
    return halve_shares(points, weights * (size << rounds), rounds, colour, rng)
