"""Where a polished coreset should put its shares. Densities here are in shares, 1 / size.

A kept point in a thin region is a spike of nearly one share, so thin regions are best left
empty. Their mass has to go somewhere, and costs least spread evenly over the crowded regions.
The constants are empirical.
"""

import numpy as np

from kdecore._runtime.arrays import Floats

_THIN, _CROWDED = 0.35, 1.05
_BONUS = 0.4  # Of the worst overshoot.
_LARGEST_OVERSHOOT = 0.7
_SURPLUS = 0.3


def crowd_bonus(density: Floats, overshoot: float) -> Floats:
    """What to add to the target so that crowded regions take in the thin regions' mass."""
    ramp = np.clip((density - _THIN) / (_CROWDED - _THIN), 0, 1)
    return _BONUS * min(max(overshoot, 0.0), _LARGEST_OVERSHOOT) * ramp * ramp * (3 - 2 * ramp)


def starting_shares(density: Floats, volumes: Floats, size: int) -> Floats:
    """Shares in [0, 1] that sum to `size`, for candidates that each stand for some volume.

    Crowded regions get a surplus first; if that is not enough, thinner ones are let in.
    """

    def shares_at(level: float) -> Floats:
        admitted = np.minimum(density / (0.5 - 0.5 * max(level - 1, 0)), 1)
        return volumes * (density + _SURPLUS * min(level, 1)) * np.square(admitted * admitted)

    low, high = 0.0, 2.0
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (low, middle) if shares_at(middle).sum() > size else (middle, high)
    shares = shares_at(low) + 1e-12
    shares = np.minimum(shares * (size / shares.sum()), 1)
    room = 1 - shares
    return shares + room * (max(size - shares.sum(), 0) / max(room.sum(), 1e-300))
