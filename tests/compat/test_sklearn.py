import numpy as np
import pytest
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from kdecore.compat import KernelDensity

import clouds
import naive


def test_it_passes_check_estimator():
    results = check_estimator(KernelDensity(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("dims", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("bandwidth", [0.8, "scott", "silverman"])
def test_scores_and_samples_match(dims, bandwidth, rng):
    points, weights = clouds.clusters(rng, 800, dims), rng.random(800)
    ours = KernelDensity(bandwidth=bandwidth).fit(points, sample_weight=weights)
    theirs = neighbors.KernelDensity(bandwidth=bandwidth).fit(points, sample_weight=weights)
    near = points[:100] + 0.2 * rng.normal(size=(100, dims))
    found, expected = ours.score_samples(near), theirs.score_samples(near)
    np.testing.assert_allclose(np.exp(found - expected.max()), np.exp(expected - expected.max()))
    np.testing.assert_allclose(found, expected, atol=1e-3, rtol=0)
    assert np.array_equal(ours.sample(9, random_state=3), theirs.sample(9, random_state=3))
    # Far out, rounding spoils scikit-learn's own running bounds, so the formula is the reference.
    far, width = near * np.geomspace(1, 99, 100)[:, None], theirs.bandwidth_
    exact = naive.log_value(points, far, width, weights) - dims * np.log(2 * np.pi * width**2) / 2
    np.testing.assert_allclose(ours.score_samples(far), exact, atol=1e-3, rtol=0)


def test_a_grid_search_picks_the_same_bandwidth(rng):
    points, choices = rng.normal(size=(400, 1)), {"bandwidth": [0.1, 0.3, 1.0]}
    ours = GridSearchCV(KernelDensity(), choices, cv=2).fit(points)
    theirs = GridSearchCV(neighbors.KernelDensity(), choices, cv=2).fit(points)
    assert ours.best_params_ == theirs.best_params_
    assert np.array_equal(*(fit.best_estimator_.sample(4, 0) for fit in (ours, theirs)))


def test_rel_eps_compresses_within_its_bound(rng):
    points = rng.normal(size=(3000, 1))
    full, small = (KernelDensity(bandwidth=0.3, rel_eps=e).fit(points) for e in (None, 0.05))
    expected = np.exp(full.score_samples(points))
    assert (
        1e-4 < np.abs(np.exp(small.score_samples(points)) - expected).max() / expected.max() < 0.05
    )


@pytest.mark.parametrize(
    "option",
    [
        {"kernel": "tophat"},
        {"metric": "haversine"},
        {"metric_params": {"p": 1}},
        {"algorithm": "brute"},
        {"bandwidth": 0},
        {"bandwidth": "isj"},
        {"rel_eps": 0},
    ],
)
def test_what_is_not_supported_is_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        KernelDensity(**option).fit([[0.0, 1.0]])
