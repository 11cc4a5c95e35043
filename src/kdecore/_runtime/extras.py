"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Make a failed import inside the block say what to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"{feature} needs the package {error.name}. Install kdecore's {extra!r} extra: "
            f'in its folder, run pip install ".[{extra}]".',
            name=error.name,
        ) from error
