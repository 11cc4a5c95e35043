"""The polish above three dimensions: swaps that lower the kernel distance to the full density.

Exchanging kept point i for candidate j lowers it exactly when the error at j, with i taken out,
exceeds the error at i. So the error is needed at the candidates alone.
"""

import numpy as np

from kdecore._discrepancy.shares import crowd_bonus
from kdecore._runtime.arrays import Flags, Floats, Ints, Singles
from kdecore._runtime.buffers import aligned_zeros
from kdecore._runtime.jit import search_kernel
from kdecore._runtime.progress import advance
from kdecore._sums.direct import direct_values, into_leaves
from kdecore._sums.exponential import rough_gaussian

_TILE = 256  # Candidates whose squared distances stay in the first-level cache together.
_SWEEPS = 4
_BLOCKED = np.float32(-1e9)
_FARTHEST = 1e15  # Squares of larger coordinates would overflow single precision.


@search_kernel
def _kernel_row(tiles: Singles, site: int, row: Singles) -> None:
    for tile in range(len(tiles)):
        squares = row[tile * _TILE : (tile + 1) * _TILE]
        for i in range(len(squares)):
            squares[i] = 0
        for axis in range(0, tiles.shape[1], 2):
            first, second = tiles[tile, axis], tiles[tile, axis + 1]
            x = tiles[site // _TILE, axis, site % _TILE]
            y = tiles[site // _TILE, axis + 1, site % _TILE]
            for i in range(len(squares)):
                squares[i] += (first[i] - x) * (first[i] - x) + (second[i] - y) * (second[i] - y)
    for i in range(len(row)):
        row[i] = rough_gaussian(row[i])


@search_kernel
def _largest_sum(first: Singles, second: Singles, third: Singles) -> tuple[int, float]:
    """Where first + second + third is largest, and its value there."""
    best_tile, best = 0, _BLOCKED
    for start in range(0, len(first), _TILE):
        a, b, c = first[start:], second[start:], third[start:]
        above = 0
        for i in range(min(_TILE, len(a))):
            above += a[i] + b[i] + c[i] > best
        if above:
            for i in range(_TILE):
                if a[i] + b[i] + c[i] > best:
                    best_tile, best = start + i, a[i] + b[i] + c[i]
    return best_tile, float(best)


@search_kernel
def _sweep(tiles: Singles, holders: Ints, error: Singles, barred: Singles, rows: Singles) -> None:
    """Offer each holder its best swap. `barred` is _BLOCKED at kept and padding candidates."""
    leaving, joining = rows[0], rows[1]
    for position in range(len(holders)):
        site = holders[position]
        _kernel_row(tiles, site, leaving)
        other, need = _largest_sum(error, leaving, barred)
        if need > error[site] + 1 + 1e-5:
            _kernel_row(tiles, other, joining)
            for i in range(len(error)):
                error[i] += leaving[i] - joining[i]
            barred[site], barred[other], holders[position] = 0, _BLOCKED, other


def swap(sites: Floats, start: Flags, target: Floats, rng: np.random.Generator) -> Flags:
    """Swap placed candidates in and out. `target` is the full density at each, in shares."""
    count, dims = sites.shape
    padding = -count % _TILE
    centred = np.clip(sites - np.median(sites[start], axis=0), -_FARTHEST, _FARTHEST)
    padded = np.pad(centred, ((0, padding), (0, dims % 2)))
    tiles = aligned_zeros(len(padded) // _TILE, padded.shape[1], _TILE // 2).view(np.float32)
    tiles[:] = padded.reshape(len(tiles), _TILE, -1).transpose(0, 2, 1)
    rows = aligned_zeros(2, len(padded) // 2).view(np.float32)
    barred = np.pad(start, (0, padding), constant_values=True) * _BLOCKED

    holders = np.flatnonzero(start)
    error = target - direct_values(into_leaves(sites[holders], np.ones(len(holders))), sites)
    for sweep in range(_SWEEPS):
        advance(sweep, _SWEEPS)
        bonus = crowd_bonus(target, -error.min())
        residual = np.pad(error + bonus, (0, padding)).astype(np.float32)
        rng.shuffle(holders)
        _sweep(tiles, holders, residual, barred, rows)
        error = residual[:count] - bonus
    return barred[:count] < 0
