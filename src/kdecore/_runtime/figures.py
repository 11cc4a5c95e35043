"""Numbers as they are printed."""

from decimal import ROUND_CEILING, Context


def rounded_up(bound: float, digits: int = 4) -> str:
    """A printed bound has to be a bound too."""
    return f"{float(Context(digits, ROUND_CEILING).create_decimal(bound)):g}"
