"""The spatial scan statistic, and its distribution when cases are no different from the rest."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.special import kl_div

from kdecore._geometry.cells import cell_keys, label_rows
from kdecore._runtime.arrays import Floats, Ints
from kdecore._runtime.threads import in_parallel, spans

_SIDE, _REACH = 0.4, 4.0  # Bandwidths.
_MOST_PAIRS = 20_000_000
_BATCH = 16  # Replicates.
_TIE = 1e-9


class Scan(NamedTuple):
    observed: float
    place: Floats  # Where the observed score is highest.
    simulated: Floats

    @property
    def pvalue(self) -> float:
        as_high = np.count_nonzero(self.simulated >= self.observed * (1 - _TIE))
        return (1 + int(as_high)) / (1 + len(self.simulated))


def scan_score(found: Floats, expected: Floats) -> Floats:
    """Poisson's log likelihood ratio for kernel-weighted counts, or 0 where there is no excess."""
    high, scores = found > expected, np.zeros(found.shape)
    scores[high] = kl_div(found[high], np.broadcast_to(expected, found.shape)[high])
    return scores


def _sites(placed: Floats, counts: Ints) -> tuple[Ints, KDTree]:
    """Each row's cell, and the cells' centres of mass. Cells widen if there are too many."""
    side = _SIDE
    while True:
        labels, _ = label_rows(cell_keys(placed, side))
        sums = np.column_stack([np.bincount(labels, counts * axis) for axis in placed.T])
        tree = KDTree(sums / np.bincount(labels, counts)[:, None])
        if side > _REACH or tree.count_neighbors(tree, _REACH) <= _MOST_PAIRS:
            return labels, tree
        side *= 1.25


def scan(
    placed: Floats, counts: Ints, case_rows: int, replicates: int, rng: np.random.Generator
) -> Scan:
    """The highest score of the first `case_rows` rows, and of as many individuals drawn at random.

    The pooled rows are reduced to sites once, blind to which are cases, so the real cases and
    every replicate go through the same compression.
    """
    labels, tree = _sites(placed, counts)
    pairs = tree.sparse_distance_matrix(tree, _REACH, output_type="ndarray")
    kernel = sparse.csr_array((np.exp(-0.5 * pairs["v"] ** 2), (pairs["i"], pairs["j"])))
    del pairs
    everyone = np.bincount(labels, counts)
    ends, total, cases = np.cumsum(everyone), int(counts.sum()), int(counts[:case_rows].sum())
    expected = kernel @ everyone * (cases / total)

    def highest(generators: list[np.random.Generator]) -> Floats:
        drawn = np.empty((tree.n, len(generators)))
        for replicate, generator in enumerate(generators):
            chosen = np.sort(generator.choice(total, cases, replace=False, shuffle=False))
            drawn[:, replicate] = np.diff(np.searchsorted(chosen, ends), prepend=0)
        return scan_score(kernel @ drawn, expected[:, None]).max(axis=0)

    generators = rng.spawn(replicates)
    simulated = in_parallel(lambda batch: highest(generators[batch]), spans(replicates, _BATCH))
    found = kernel @ np.bincount(labels[:case_rows], counts[:case_rows], tree.n)
    scores = scan_score(found, expected)
    return Scan(float(scores.max()), tree.data[scores.argmax()], np.concatenate(simulated))
