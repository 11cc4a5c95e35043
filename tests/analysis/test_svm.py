import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC, NuSVC

from kdecore.analysis import compress_svm


def overlapping(rng, classes, dims=2):
    labels = rng.integers(classes, size=1200)
    return rng.normal(size=(1200, dims)) + np.eye(classes, dims)[labels], labels


@pytest.mark.parametrize("eps", [0.5, 0.02])
@pytest.mark.parametrize(("kind", "classes"), [(SVC, 2), (SVC, 3), (NuSVC, 2)])
def test_the_decision_function_moves_by_at_most_eps(rng, kind, classes, eps):
    points, labels = overlapping(rng, classes)
    full = kind(decision_function_shape="ovo").fit(points, labels)
    queries = rng.normal(size=(3000, 2)) * 2
    before = full.decision_function(queries)
    small = pickle.loads(pickle.dumps(compress_svm(full, eps=eps)))
    assert np.abs(small.decision_function(queries) - before).max() <= small.decision_error_ <= eps
    assert len(small.support_) == small.n_support_.sum() < len(full.support_) / 2
    assert np.array_equal(points[small.support_], small.support_vectors_)
    assert np.array_equal(full.decision_function(queries), before)


def test_public_attributes_give_the_decision_function(rng):
    points, labels = overlapping(rng, 2)
    small = compress_svm(SVC(gamma=0.5).fit(points, labels))
    terms = np.exp(-0.5 * np.square(points[:, None] - small.support_vectors_).sum(axis=2))
    by_hand = terms @ small.dual_coef_[0] + small.intercept_
    np.testing.assert_allclose(by_hand, small.decision_function(points), atol=1e-9)


def test_isolated_vectors_are_all_kept():
    points = 100.0 * np.arange(10)[:, None]
    full = SVC(gamma=1.0).fit(points, np.arange(10) % 2)
    with pytest.warns(UserWarning, match="Every support vector"):
        small = compress_svm(full)
    assert np.array_equal(small.decision_function(points), full.decision_function(points))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(), "not fitted"),
        ("model", "not str"),
        (SVC(kernel="linear").fit([[0], [1]], [0, 1]), "rbf"),
        (SVC().fit(sparse.csr_matrix([[0], [1]]), [0, 1]), "sparse"),
    ],
)
def test_bad_input(model, message):
    with pytest.raises(ValueError, match=message):
        compress_svm(model)
