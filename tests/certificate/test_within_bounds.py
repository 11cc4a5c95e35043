import numpy as np
import pytest
from naive_spaces import Case

from kdecore import Axes, certify


@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_a_bounded_space_has_a_sound_and_tight_certificate(dims, seed):
    rng = np.random.default_rng([dims, seed])
    box = [(low, low + rng.choice([1.5, 4, 14])) for low in rng.normal(size=dims) * 20]
    ends = [((low, high), (low, None), (None, high))[rng.integers(3)] for low, high in box]
    bounded = rng.permutation(dims)[:2].tolist()
    case = Case(Axes(bounds={axis: ends[axis] for axis in bounded}), 1.0, box, box)
    points, subset = case.points(rng, 60), case.points(rng, 20)
    error = certify(points, subset, 1.0, space=case.space)
    assert case.sup_error(points, subset, np.full(20, 1 / 20)) <= error.upper <= 1.05 * error.lower
