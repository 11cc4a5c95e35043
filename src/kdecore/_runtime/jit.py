"""The decorators that compile every kernel: lazily, serially and without the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, fastmath: set[str], inline: bool = False) -> Function:
    options = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": fastmath,
        "forceinline": inline,
        "no_cfunc_wrapper": True,
    }
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable.
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile with sums kept in their written order, as the rounding bounds assume."""
    return _compile(function, {"contract"})


def inlined(function: Function) -> Function:
    """Compile a scalar helper into its callers, so that their loops still vectorise."""
    return _compile(function, {"contract"}, inline=True)


def sum_kernel(function: Function) -> Function:
    """Compile a sum that may be reordered, because its rounding bound holds in any order."""
    return _compile(function, {"contract", "reassoc"})


def search_kernel(function: Function) -> Function:
    """Compile with reordered sums and no NaN or infinity. No certificate may rest on it."""
    return _compile(function, {"contract", "reassoc", "nsz", "arcp", "nnan", "ninf"})
