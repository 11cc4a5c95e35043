"""The constructions. Each picks `size` rows of a density, a row once for each share it gets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kdecore._methods import auto, balanced, tai
from kdecore._runtime.arrays import Ints
from kdecore._sums.density import Density

Choose = Callable[[Density, int, np.random.Generator], Ints]


class _Method(NamedTuple):
    choose: Choose  # Called only with 0 < size < the number of rows.
    most_dims: int | None = None
    why_not_more: str = ""


_REGISTRY = {
    "auto": _Method(auto.choose),
    "balanced": _Method(balanced.choose),
    "tai": _Method(tai.choose, 3, "the grid that checks each colouring is out of reach"),
}
METHODS = tuple(_REGISTRY)


def method_for(name: str, dims: int) -> Choose:
    """The construction of that name, if it can take points of this dimension."""
    method = _REGISTRY.get(str(name).lower())
    if method is None:
        raise ValueError(f"There is no method {name!r}. The methods are: {', '.join(METHODS)}.")
    if method.most_dims is not None and dims > method.most_dims:
        raise ValueError(
            f"Method {name!r} cannot take {dims} dimensions: above {method.most_dims}, "
            f"{method.why_not_more}. Use method 'auto', which works in any dimension."
        )
    return method.choose
