"""The Fast Gauss Transform: a summary's density as one polynomial per cell of its lattice."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kdecore._geometry.cells import cells_near, group_by_cell
from kdecore._runtime.arrays import Floats, Ints
from kdecore._runtime.buffers import aligned_zeros, clear
from kdecore._runtime.jit import inlined, kernel
from kdecore._runtime.lanes import add_product, use_widest_vectors
from kdecore._runtime.threads import even_spans, in_parallel
from kdecore._sums.chebyshev import (
    BATCH,
    NODES,
    ORDER,
    TO_COEFFICIENTS,
    Batch,
    add_outer_products,
    add_transformed,
    empty_batch,
    evaluate_block,
    local_coordinate,
    rounding_error,
)
from kdecore._sums.exponential import gaussian
from kdecore._sums.summary import Summary

_FROM_VALUES = np.ascontiguousarray(TO_COEFFICIENTS.T)


class Workspace(NamedTuple):
    """One thread's buffers."""

    near: Ints
    partial: Floats  # One block per axis. The last holds the finished polynomial.
    batch: Batch


def workspace(summary: Summary) -> Workspace:
    dims = summary.cells.shape[1]
    near = np.empty((2 * summary.lattice.reach + 1) ** dims, np.int64)
    return Workspace(near, aligned_zeros(dims, ORDER ** (dims - 1), ORDER), empty_batch(dims))


@inlined
def decay_between(decay: Floats, cells: Ints, cell: int, tile: Ints) -> float:
    """The largest kernel value between a point of the cell and a point of the tile."""
    largest = 1.0
    for axis in range(len(tile)):
        largest *= decay[abs(cells[cell, axis] - tile[axis])]
    return largest


@kernel
def _translate_blocks(summary: Summary, tile: Ints, near: Ints, partial: Floats) -> None:
    """Apply one axis at a time. Cells that agree on the later axes share those products."""
    cells, dims, lattice = summary.cells, len(tile), summary.lattice
    previous = -1
    for position in range(len(near) + 1):
        cell = near[position] if position < len(near) else -1
        if cell >= 0 and summary.block_of[cell] < 0:
            continue
        if previous >= 0:
            changed = dims - 1
            while cell >= 0 and cells[cell, changed] == cells[previous, changed]:
                changed -= 1
            for axis in range(1, changed + 1):
                matrix = lattice.translations[lattice.reach + cells[previous, axis] - tile[axis]]
                add_transformed(partial[axis], partial[axis - 1], matrix)
                clear(partial[axis - 1])
        if cell >= 0:
            matrix = lattice.translations[lattice.reach + cells[cell, 0] - tile[0]]
            add_transformed(partial[0], summary.blocks[summary.block_of[cell]], matrix)
        previous = cell


@kernel
def _add_batch(block: Floats, side: float, batch: Batch, count: int) -> None:
    use_widest_vectors()
    at_nodes, dims = batch.scratch, len(batch.local)
    width = (count + ORDER - 1) // ORDER * ORDER
    for axis in range(dims):
        local = batch.local[axis]
        for node in range(ORDER):
            values, target = at_nodes[node], NODES[node]
            for i in range(width):
                values[i] = gaussian((side / 2 * (local[i] - target)) ** 2)
        if axis < dims - 1:
            clear(batch.factors[axis])
            add_product(batch.factors[axis], TO_COEFFICIENTS, at_nodes[:, :width])
    for node in range(ORDER):
        for i in range(count):
            at_nodes[node, i] *= batch.weights[i]
    clear(batch.last[:count])
    add_product(batch.last, at_nodes[:, :count].T, _FROM_VALUES)
    add_outer_products(block, batch, count)


@kernel
def _add_points(summary: Summary, tile: Ints, near: Ints, block: Floats, batch: Batch) -> None:
    side, left, count = summary.lattice.side, 0, 0
    for cell in near:
        left += summary.starts[cell + 1] - summary.starts[cell]
    for cell in near:
        for row in range(summary.starts[cell], summary.starts[cell + 1]):
            for axis in range(len(tile)):
                placed = summary.points[row, axis]
                batch.local[axis, count] = local_coordinate(placed, tile[axis], side)
            batch.weights[count] = summary.weights[row]
            count, left = count + 1, left - 1
            if count == BATCH or left == 0:
                _add_batch(block, side, batch, count)
                count = 0


@kernel
def expand_tile(summary: Summary, tile: Ints, work: Workspace) -> float:
    """Leave the density's polynomial on one cell in work.partial[-1]; bound its truncation.

    The bound leaves out rounding, and the cells out of reach (see `out_of_reach`).
    """
    lattice, used, truncation = summary.lattice, 0, 0.0
    for position in range(cells_near(summary.cells, tile, lattice.reach, work.near)):
        cell = work.near[position]
        largest = decay_between(lattice.decay, summary.cells, cell, tile)
        mass = summary.mass[cell, 0] + summary.mass[cell, 1]
        truncation += mass * min(largest, lattice.kernel_error)
        if largest > lattice.kernel_error:
            work.near[used] = cell
            used += 1
    clear(work.partial[-1])
    _translate_blocks(summary, tile, work.near[:used], work.partial)
    _add_points(summary, tile, work.near[:used], work.partial[-1], work.batch)
    return truncation


def out_of_reach(summary: Summary) -> float:
    """Bounds what all the cells beyond the lattice's reach add to the density anywhere."""
    distance = summary.lattice.reach * summary.lattice.side
    return float(summary.mass.sum() * np.exp(-0.5 * distance**2))


def tile_additions(summary: Summary) -> float:
    """No weight passes through more sums than this on its way into a tile's polynomial."""
    dims = summary.cells.shape[1]
    near = (2 * summary.lattice.reach + 1) ** dims
    batches = near * int(np.diff(summary.starts).max()) / BATCH
    return float(summary.additions + near + batches + BATCH + (ORDER + 2) * dims)


def value_rounding(summary: Summary) -> float:
    """Bounds the rounding of a value that `transform` gives, per unit of mass."""
    dims = summary.cells.shape[1]
    return rounding_error(dims, tile_additions(summary) + ORDER**dims + 2 * dims)


@kernel
def _read_block(
    block: Floats, tile: Ints, side: float, queries: Floats, rows: Ints, batch: Batch, out: Floats
) -> None:
    """Put a tile's polynomial at some of the queries into the same rows of `out`."""
    for start in range(0, len(rows), BATCH):
        chosen = rows[start : start + BATCH]
        for i in range(len(chosen)):
            for axis in range(len(tile)):
                batch.local[axis, i] = local_coordinate(queries[chosen[i], axis], tile[axis], side)
        evaluate_block(block, batch)
        for i in range(len(chosen)):
            out[chosen[i]] = batch.weights[i]


@kernel
def _evaluate_tiles(
    summary: Summary,
    queries: Floats,
    tiles: Ints,
    order: Ints,
    starts: Ints,
    work: Workspace,
    out: Floats,
) -> None:
    for number in range(len(tiles)):
        tile, rows = tiles[number], order[starts[number] : starts[number + 1]]
        truncation = expand_tile(summary, tile, work)
        _read_block(work.partial[-1], tile, summary.lattice.side, queries, rows, work.batch, out[0])
        for row in rows:
            out[1, row] = truncation


@kernel
def _differentiate(block: Floats, stride: int, scale: float, out: Floats) -> None:
    """Scale times the derivative along the axis whose degrees lie `stride` apart."""
    terms, derived = block.reshape(-1, ORDER, stride), out.reshape(-1, ORDER, stride)
    for outer in range(len(terms)):
        for inner in range(stride):
            above = current = 0.0  # d[k - 1] = d[k + 1] + 2 k c[k], and d[0] counts half.
            for degree in range(ORDER - 1, -1, -1):
                derived[outer, degree, inner] = current * (scale if degree else scale / 2)
                above, current = current, above + 2 * degree * terms[outer, degree, inner]


@kernel
def _differentiate_tiles(
    summary: Summary,
    queries: Floats,
    tiles: Ints,
    order: Ints,
    starts: Ints,
    work: Workspace,
    out: Floats,
) -> None:
    side, derivative = summary.lattice.side, np.empty(work.partial[-1].shape)
    for number in range(len(tiles)):
        tile, rows = tiles[number], order[starts[number] : starts[number + 1]]
        expand_tile(summary, tile, work)
        stride = derivative.size
        for axis in range(len(tile)):
            stride //= ORDER
            _differentiate(work.partial[-1], stride, 2 / side, derivative)
            _read_block(derivative, tile, side, queries, rows, work.batch, out[axis])


class Evaluator:
    """Placed queries, grouped once by the cells of a lattice, for any number of summaries."""

    def __init__(self, queries: Floats, side: float) -> None:
        self._queries = queries = np.ascontiguousarray(queries)
        self._tiles, self._order, self._starts = group_by_cell(queries, side)

    def _over_tiles(self, fill: Callable[..., None], summary: Summary, outputs: int) -> Floats:
        out = np.empty((outputs, len(self._queries)))

        def task(span: slice) -> None:
            tiles, starts = self._tiles[span], self._starts[span.start : span.stop + 1]
            fill(summary, self._queries, tiles, self._order, starts, workspace(summary), out)

        in_parallel(task, even_spans(len(self._tiles), 8, at_least=32))
        return out

    def __call__(self, summary: Summary) -> tuple[Floats, Floats]:
        """The density at each query, and a bound on the truncation of each value."""
        values, truncation = self._over_tiles(_evaluate_tiles, summary, 2)
        return values, truncation + out_of_reach(summary)

    def slopes(self, summary: Summary) -> Floats:
        """The gradient of the tiles' polynomials at each query. It comes with no bound."""
        return self._over_tiles(_differentiate_tiles, summary, self._queries.shape[1]).T


def transform(summary: Summary, queries: Floats) -> tuple[Floats, Floats]:
    """The density at each placed query, and a bound on the truncation of each value."""
    return Evaluator(queries, summary.lattice.side)(summary)
