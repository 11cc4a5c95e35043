"""Drop-in replacements for SciPy's gaussian_kde and scikit-learn's KernelDensity."""

from typing import TYPE_CHECKING

from kdecore._runtime.extras import needs_extra
from kdecore.compat._scipy import gaussian_kde

if TYPE_CHECKING:
    from kdecore.compat._sklearn import KernelDensity

__all__ = ["KernelDensity", "gaussian_kde"]


def __getattr__(name: str) -> object:
    if name != "KernelDensity":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("sklearn", "KernelDensity"):
        from kdecore.compat._sklearn import KernelDensity
    return KernelDensity
