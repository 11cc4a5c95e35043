"""Generated point sets, with features about one unit wide."""

import numpy as np


def clusters(rng, count, dims):
    centres, widths = rng.normal(size=(8, dims)) * 6, rng.uniform(0.1, 2, 8)
    labels = rng.choice(8, count, p=rng.dirichlet(np.ones(8)))
    return centres[labels] + rng.normal(size=(count, dims)) * widths[labels, None]


def duplicates(rng, count, dims):
    return np.round(rng.normal(size=(count, dims)) * 1.5)


def isolated(rng, count, dims):
    return rng.uniform(0, 100 * count ** (1 / dims), (count, dims))


def outliers(rng, count, dims):
    points = rng.normal(size=(count, dims))
    points[:3] *= np.array([1e5, 1e12, 1e30])[: min(count, 3), None]
    return points


def far_apart(rng, count, dims):
    return rng.normal(size=(count, dims)) + 1e11 * rng.integers(-1, 2, (count, 1))


def huge_offset(rng, count, dims):
    return clusters(rng, count, dims) + 1.7e9


def tight(rng, count, dims):
    return rng.normal(size=(count, dims)) * 0.01


def on_a_line(rng, count, dims):
    return np.outer(rng.uniform(0, 30, count), np.ones(dims))


KINDS = [clusters, duplicates, isolated, outliers, far_apart, huge_offset, tight, on_a_line]
