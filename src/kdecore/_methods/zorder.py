"""Z-order sampling (Zheng et al.): one random row from each equal run along the Morton curve."""

import itertools

import numpy as np

from kdecore._discrepancy.rounding import stratified_draws
from kdecore._runtime.arrays import Floats, Ints
from kdecore._runtime.threads import spans
from kdecore._sums.density import Density

_WORD = 64


def morton_order(points: Floats) -> Ints:
    """Row numbers in the order of the coordinates' interleaved bits, the first axis leading."""
    count, dims = points.shape
    bits = min(max(_WORD // dims, 8), 32)
    offsets = (points - points.min(axis=0)).T
    cells = np.minimum(offsets / (offsets.max() or 1.0) * 2**bits, 2**bits - 1)
    cells = cells.astype(np.uint32, order="C")
    planes = list(itertools.product(reversed(range(bits)), range(dims)))
    words = []
    for span in spans(len(planes), _WORD):
        word = np.zeros(count, np.uint64)
        for bit, axis in planes[span]:
            word = word << 1 | cells[axis] >> bit & 1
        words.append(word)
    return np.lexsort(words[::-1])


def choose(density: Density, size: int, rng: np.random.Generator) -> Ints:
    order = morton_order(density.place())
    if density.weights is not None:
        return order[stratified_draws(density.weights[order], size, rng)]
    edges = np.arange(size + 1) * density.count // size
    return order[rng.integers(edges[:-1], edges[1:])]
