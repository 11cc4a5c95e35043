import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.stats

from kdecore.compat import gaussian_kde

import clouds


def both(*arguments, **options):
    return gaussian_kde(*arguments, **options), scipy.stats.gaussian_kde(*arguments, **options)


@pytest.mark.parametrize("dims", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("bw_method", [None, "silverman", 0.05, lambda kde: kde.n**-0.3])
def test_densities_match_into_the_far_tails(dims, bw_method, rng):
    points = clouds.clusters(rng, 1200, dims).T
    ours, theirs = both(points, bw_method, rng.random(1200) ** 3)
    queries = points[:, :300] + rng.normal(size=(dims, 300)) * np.geomspace(0.01, 500, 300)
    expected = theirs(queries)
    assert np.abs(ours(queries) - expected).max() <= 1e-6 * expected.max()
    np.testing.assert_allclose(ours.pdf(queries), expected, rtol=1e-3, atol=1e-300)
    np.testing.assert_allclose(ours.logpdf(queries), theirs.logpdf(queries), atol=1e-3, rtol=0)


def test_the_other_methods_match(rng):
    ours, theirs = both(rng.normal(size=(3, 400)), weights=rng.random(400))
    other = scipy.stats.gaussian_kde(rng.normal(size=(3, 50)) + 1)
    assert ours.integrate_kde(other) == pytest.approx(theirs.integrate_kde(other))
    assert np.array_equal(ours.resample(5, seed=1), theirs.resample(5, seed=1))
    margin = ours.marginal([-1, 0])
    assert isinstance(margin, gaussian_kde)
    assert margin([0, 1]) == pytest.approx(theirs.marginal([-1, 0])([0, 1]))
    assert pickle.loads(pickle.dumps(ours))([0, 1, 2]) == ours([0, 1, 2])


def test_a_new_bandwidth_takes_effect(rng):
    ours, theirs = both(rng.normal(size=500))
    for bw_method in ("scott", 0.02, "silverman"):
        ours.set_bandwidth(bw_method), theirs.set_bandwidth(bw_method)
        assert ours([0, 1, 2]) == pytest.approx(theirs([0, 1, 2]))


def test_query_shapes_and_awkward_data(rng):
    ours, theirs = both(np.uint8([10, 20, 30, 200]))
    for x in (25, np.uint8([5, 25]), [[1.0, 2.0]], []):
        np.testing.assert_allclose(ours(x), theirs(x), strict=True)
    line = rng.normal(size=500)
    ours, theirs = both([line, line + 1e-6 * rng.normal(size=500)])
    assert ours([0.5, 0.5]) == pytest.approx(theirs([0.5, 0.5]), rel=1e-6)
    with pytest.raises(ValueError, match="a point per column"):
        ours(np.zeros((5, 2)))


def test_rel_eps_compresses_within_its_bound(rng):
    points = clouds.clusters(rng, 3000, 1)[:, 0]
    queries = np.linspace(points.min(), points.max(), 300)
    expected = scipy.stats.gaussian_kde(points)(queries)
    error = np.abs(gaussian_kde(points, rel_eps=0.05)(queries) - expected).max() / expected.max()
    assert 1e-4 < error <= 0.05
    with pytest.raises(ValueError, match="rel_eps"):
        gaussian_kde(points, rel_eps=-1)


def test_only_the_estimator_needs_scikit_learn():
    script = (
        "import sys; sys.modules['sklearn'] = None\n"
        "from kdecore.compat import gaussian_kde; print('imported')\n"
        "from kdecore.compat import KernelDensity"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "imported\n"
    assert "'sklearn' extra" in result.stderr
