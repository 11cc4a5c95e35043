"""Certified coresets for Gaussian kernel density estimation."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kdecore._certificate.bound import ErrorBound
    from kdecore._certify import certify
    from kdecore._compress import compress
    from kdecore._coreset import Coreset, load
    from kdecore._geometry.spaces import Axes
    from kdecore._kde import KDE
    from kdecore._merge import merge
    from kdecore._methods import METHODS
    from kdecore._scale.sketch import Sketch

__version__ = "0.1.0"
__all__ = [
    "KDE",
    "METHODS",
    "Axes",
    "Coreset",
    "ErrorBound",
    "Sketch",
    "certify",
    "compress",
    "load",
    "merge",
]

# Names load on first use, so that `kdecore --help` does not wait for Numba.
_HOMES = {
    "KDE": "_kde",
    "METHODS": "_methods",
    "Axes": "_geometry.spaces",
    "Coreset": "_coreset",
    "ErrorBound": "_certificate.bound",
    "Sketch": "_scale.sketch",
    "certify": "_certify",
    "compress": "_compress",
    "load": "_coreset",
    "merge": "_merge",
}
_SUBMODULES = ("analysis", "compat", "plot", "theory")


def __getattr__(name: str) -> object:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
