"""The logarithm of a density far from its points, where plain sums underflow or lose precision."""

from typing import NamedTuple

import numpy as np

from kdecore._runtime.arrays import Floats
from kdecore._runtime.jit import inlined, kernel
from kdecore._runtime.threads import even_spans, in_parallel
from kdecore._sums.direct import LEAF, Leaves, boxes_around, into_leaves
from kdecore._sums.exponential import gaussian

_BRANCH = 32  # Leaves per branch.
_LEFT_OUT = 1e-4  # The fraction of a value that all the skipped leaves may hold together.


class Tree(NamedTuple):
    leaves: Leaves  # With -2 log(weight) for weights: a squared distance that says the same.
    lightest: Floats  # The least of those in each leaf.
    low: Floats  # The box of each branch.
    high: Floats


def into_tree(points: Floats, weights: Floats) -> Tree:
    leaves = into_leaves(points, -2 * np.log(weights))
    lightest = np.minimum.reduceat(leaves.weights, np.arange(0, len(points), LEAF))
    return Tree(leaves, lightest, *boxes_around(leaves.points, LEAF * _BRANCH))


@inlined
def _squared_distance(low: Floats, high: Floats, box: int, query: Floats) -> float:
    total = 0.0
    for axis in range(len(query)):
        total += max(low[box, axis] - query[axis], query[axis] - high[box, axis], 0.0) ** 2
    return total


@kernel
def _add_leaf(
    leaves: Leaves, leaf: int, query: Floats, least: float, total: float, squares: Floats
) -> tuple[float, float]:
    """Add a leaf to the sum total * exp(-least / 2)."""
    start, before = leaf * LEAF, least
    count = min(LEAF, len(leaves.points) - start)
    for i in range(count):
        square = leaves.weights[start + i]
        for axis in range(len(query)):
            square += (leaves.points[start + i, axis] - query[axis]) ** 2
        squares[i], least = square, min(least, square)
    if least == np.inf:
        return least, total
    for i in range(count):
        squares[i] = gaussian(squares[i] - least)
    total *= gaussian(before - least)
    for i in range(count):
        total += squares[i]
    return least, total


@kernel
def _log_sums(tree: Tree, queries: Floats, out: Floats) -> None:
    leaves, gaps, squares = tree.leaves, np.empty(len(tree.low)), np.empty(LEAF)
    margin, lightest = 2 * np.log(len(leaves.points) / _LEFT_OUT), tree.lightest.min()
    for row in range(len(queries)):
        query, nearest = queries[row], 0
        for branch in range(len(gaps)):
            gaps[branch] = _squared_distance(tree.low, tree.high, branch, query) + lightest
            nearest = branch if gaps[branch] < gaps[nearest] else nearest
        least, total = np.inf, 0.0
        for turn in range(len(gaps)):
            branch = (nearest + turn) % len(gaps)
            if gaps[branch] > least + margin:
                continue
            for leaf in range(branch * _BRANCH, min((branch + 1) * _BRANCH, len(leaves.low))):
                gap = _squared_distance(leaves.low, leaves.high, leaf, query)
                if gap + tree.lightest[leaf] <= least + margin:
                    least, total = _add_leaf(leaves, leaf, query, least, total, squares)
        out[row] = np.log(total) - least / 2


def log_values(tree: Tree, queries: Floats) -> Floats:
    """The logarithm of the density at each whitened query, to within about 1e-4."""
    out = np.empty(len(queries))
    tasks = even_spans(len(queries), 64, at_least=16)
    in_parallel(lambda rows: _log_sums(tree, queries[rows], out[rows]), tasks)
    return out
