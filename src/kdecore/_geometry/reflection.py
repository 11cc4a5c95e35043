"""Mirror images, which fold the part of a kernel that crosses a bound back inside."""

import math

import numpy as np

from kdecore._runtime.arrays import Floats, Ints

IMAGE_REACH = 9.0  # Bandwidths.
LOST_IMAGES = 1e-16  # Per bounded axis and unit of mass, bounds what images further outside add.
_WIDEST_REFLECTION = 5.0  # Bandwidths per length of a bounded axis.
_MOST_IMAGES = 1 << 28  # Coordinates, over all mirror images.


def folded(values: Floats, low: float, high: float) -> Floats:
    """The values within the bounds of which these are mirror images."""
    if math.isfinite(high - low):
        images = high - np.abs((values - low) % (2 * (high - low)) - (high - low))
    else:
        images = np.where(values < low, 2 * low - values, 2 * high - values)
    return np.where((low <= values) & (values <= high), values, np.clip(images, low, high))


def _reflect(
    values: Floats, low: float, high: float, reach: float, most: int
) -> tuple[Floats, Ints]:
    """The values and all their repeated reflections within `reach` of the bounds, with sources."""
    found, count = [(values, np.arange(len(values)))], len(values)
    for walls in ((low, high), (high, low)):
        (images, sources), turn = found[0], 0
        while len(images) and math.isfinite(wall := walls[turn % 2]):
            near = np.abs(images - wall) <= reach
            images, sources, turn = 2 * wall - images[near], sources[near], turn + 1
            found.append((images, sources))
            if (count := count + len(images)) > most:
                raise ValueError(
                    "Reflection at these bounds needs too many mirror images. "
                    "Bound fewer columns, or use a narrower bandwidth."
                )
    return np.concatenate([pair[0] for pair in found]), np.concatenate([pair[1] for pair in found])


def mirror_images(
    points: Floats, bounds: dict[int, tuple[float, float]], scales: Floats, *, tails: bool = False
) -> tuple[Floats, Ints]:
    """The points followed by their images, with the row of each.

    With `tails`, images reach a whole length further, so even the faintest sum loses no share.
    """
    rows = np.arange(len(points))
    for axis, (low, high) in bounds.items():
        if scales[axis] > _WIDEST_REFLECTION * (high - low):
            raise ValueError(
                f"The bandwidth of column {axis} is over {_WIDEST_REFLECTION:g} times the "
                "length of its bounds, so the density would be flat. Use a narrower one."
            )
        reach = IMAGE_REACH * scales[axis] + (high - low if tails else 0)
        most = _MOST_IMAGES // points.shape[1]
        values, sources = _reflect(points[:, axis], low, high, reach, most)
        points, rows = points[sources], rows[sources]
        points[:, axis] = values
    return points, rows
