"""Ways to turn a Gram matrix or a matching into signs, half of them positive."""

import numpy as np

from kdecore._discrepancy.walk import RIDGE, walk
from kdecore._geometry.order import order_in_place
from kdecore._runtime.arrays import Flags, Floats, Ints


def walk_signs(gram: Floats, rng: np.random.Generator, ridge: float = RIDGE) -> Floats:
    """Signs from one walk. The ridge is a fraction of the largest entry, however small that is."""
    shares = np.full(len(gram), 0.5)
    walk(gram / (gram.max() or 1.0), shares, rng.random((len(gram), 2)), ridge, False)
    return 2 * shares - 1


def flip_to_balance(signs: Floats, gram: Floats) -> Floats:
    """Flip majority signs until the sum is 0 or +-1, each time the one that costs least."""
    while abs(surplus := signs.sum()) > 1:
        # Flipping s_i lowers s'Gs by 4 (s_i (Gs)_i - G_ii).
        gains = signs * np.einsum("ij,j->i", gram, signs) - gram.diagonal()
        signs[np.argmax(np.where(signs * surplus > 0, gains, -np.inf))] *= -1
    return signs


def neighbour_pairs(points: Floats) -> Ints:
    """An even number of points as rows of two, by the leaves of a k-d tree."""
    order = np.arange(len(points))
    order_in_place(points, order, 2)
    return order.reshape(-1, 2)


def one_of_each(pairs: Ints, firsts: Flags) -> Flags:
    """Keeps the first point of each pair where `firsts` is set, and else the second."""
    kept = np.zeros(pairs.size, bool)
    kept[np.where(firsts, pairs[:, 0], pairs[:, 1])] = True
    return kept
