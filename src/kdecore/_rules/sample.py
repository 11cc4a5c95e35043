"""The data as bandwidth rules take it."""

from typing import NamedTuple

from kdecore._runtime.arrays import Floats


class Sample(NamedTuple):
    """What a rule sees of the data."""

    points: Floats
    weights: Floats | None
    covariance: Floats  # Unbiased, as numpy.cov gives it with `aweights`.
    effective_size: float
