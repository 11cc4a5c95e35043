import numpy as np
import pytest

import kdecore
from kdecore.analysis import hotspots
from kdecore.analysis._scan import scan

import naive


def planted(rng, dims=2):
    cases = np.r_[rng.normal(size=(300, dims)) * 3, 4 + 0.4 * rng.normal(size=(60, dims))]
    return cases, rng.normal(size=(2000, dims)) * 3


def nodes_of(found):
    return np.stack(np.meshgrid(*found.axes, indexing="ij"), axis=-1).reshape(-1, len(found.axes))


@pytest.mark.parametrize("dims", [1, 2])
def test_a_planted_cluster_is_found(rng, dims):
    found = hotspots(*planted(rng, dims), 1.0, replicates=199)
    assert found.pvalue == 1 / 200
    assert np.abs(found.location - 4).max() < 1
    assert np.abs(nodes_of(found)[found.certain.ravel()].mean(axis=0) - 4).max() < 1


def test_the_true_region_lies_between_the_certain_and_the_possible(rng):
    cases, baseline = planted(rng)
    found = hotspots(cases, baseline, 1.0, replicates=99, eps=0.005, window=[(0, 8), (0, 8)])
    nodes = nodes_of(found)[::37]
    seen = len(cases) * naive.value(cases, nodes)
    expected = len(cases) * naive.value(np.r_[cases, baseline], nodes)
    scores = np.where(seen > expected, seen * np.log(seen / expected) - seen + expected, 0)
    assert np.all(found.lowest_score.ravel()[::37] <= scores)
    assert np.all(scores <= found.highest_score.ravel()[::37])
    assert 0 < found.certain.sum() < found.possible.sum()


def test_null_pvalues_are_uniform(rng):
    pvalues = np.array(
        [
            scan(rng.normal(size=(200, 2)), np.ones(200, np.int64), 80, 19, rng).pvalue
            for _ in range(300)
        ]
    )
    assert 0.02 < np.mean(pvalues <= 0.05) < 0.09
    assert 0.4 < np.mean(pvalues <= 0.5) < 0.6


def test_counts_stand_for_repeated_rows(rng):
    places = np.arange(20.0)
    sick, well = rng.poisson(3, 20), rng.poisson(100, 20)
    counted = hotspots(places, places, 1.0, weights=sick, baseline_weights=well)
    repeated = hotspots(np.repeat(places, sick), np.repeat(places, well), 1.0)
    assert counted.pvalue == repeated.pvalue
    assert counted.threshold == pytest.approx(repeated.threshold)


def test_geojson_of_longitude_and_latitude(rng):
    cases, baseline = (points / 10 + [10, 50] for points in planted(rng))
    found = hotspots(cases, baseline, 10e3, space="lonlat", replicates=99)
    possible, certain = found.geojson()["features"]
    assert possible["properties"]["region"] == "possible"
    outline = np.array(certain["geometry"]["coordinates"][0][0])
    np.testing.assert_allclose(outline.mean(axis=0), [10.4, 50.4], atol=0.15)


def test_a_far_case_warns_of_a_coarse_grid():
    with pytest.warns(UserWarning, match="window"):
        hotspots([0, 1, 1e9], [0, 1, 2], 1.0, replicates=19)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 0.5]}, "row 1"),
        ({"weights": [1, 1e9]}, "limit"),
        ({"replicates": 10}, "at least 19"),
        ({"window": (3, 1)}, "low, high"),
        ({"space": kdecore.Axes(periods={0: 9})}, "plain columns"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        hotspots([0, 1], [0, 1, 2], 1.0, **options)
