import numpy as np

from kdecore._sums.exponential import GAUSSIAN_ERROR, gaussian, rough_gaussian


def test_gaussian_meets_its_relative_error(rng):
    squares = np.r_[0, rng.uniform(0, 3, 5000), rng.uniform(0, 1400, 5000)]
    ratios = np.array([gaussian(square) for square in squares]) / np.exp(-squares / 2)
    assert np.abs(ratios - 1).max() < GAUSSIAN_ERROR / 2
    assert 0 <= gaussian(np.inf) < 1e-300


def test_rough_gaussian_is_close_enough_to_search_with():
    squares = np.r_[np.linspace(0, 60, 2000), 1e30].astype(np.float32)
    values = np.array([rough_gaussian(square) for square in squares])
    assert np.abs(values - np.exp(-squares / 2)).max() < 1e-5
