"""The two moves of the polish on probes: short steps, and far jumps."""

from typing import NamedTuple

import numpy as np

from kdecore._discrepancy.probes import Board
from kdecore._discrepancy.window import (
    RESIDUAL,
    ROWS,
    Objective,
    accept_trial,
    best_step,
    cost_of_adding,
    cost_of_moving,
    hold,
)
from kdecore._runtime.arrays import Flags, Floats, Ints, Singles
from kdecore._runtime.buffers import aligned_zeros
from kdecore._runtime.jit import search_kernel

_OPTIONS = 256  # Candidates that one step chooses among.
_PADDING = 64  # Windows are padded to a multiple of this, so that no scalar loop is left over.
_FAR_AWAY = 1000.0
_FARTHEST_OPTION = 2.0  # From the cell's centre. Further out, a bump would spill from the window.


class Desk(NamedTuple):
    """One thread's buffers."""

    window: Singles
    options: Singles
    option_sites: Ints
    at: Singles
    to: Singles
    model: Floats


def empty_desk(board: Board) -> Desk:
    width = (board.widest // _PADDING + 1) * _PADDING + 16
    return Desk(
        aligned_zeros(ROWS, width // 2).view(np.float32),
        aligned_zeros(5, _OPTIONS // 2).view(np.float32),
        np.empty(_OPTIONS, np.int64),
        np.empty(3, np.float32),
        np.empty(3, np.float32),
        np.empty(9),
    )


@search_kernel
def _open_window(board: Board, cell: int, residual: Singles, window: Singles) -> int:
    size = 0
    for run in range(board.run_starts[cell], board.run_starts[cell + 1]):
        start, stop = board.runs[run, 0], board.runs[run, 1]
        for axis in range(3):
            source, target = board.probes[axis][start:stop], window[axis][size:]
            centre = board.centres[cell, axis]
            for i in range(len(source)):
                target[i] = source[i] - centre
        values, target = residual[start:stop], window[RESIDUAL][size:]
        for i in range(len(values)):
            target[i] = values[i]
        size += stop - start
    padded = (size + _PADDING - 1) // _PADDING * _PADDING
    for i in range(size, padded):
        window[0, i], window[RESIDUAL, i] = _FAR_AWAY, 0.0
    return padded


@search_kernel
def _close_window(board: Board, cell: int, residual: Singles, window: Singles) -> None:
    size = 0
    for run in range(board.run_starts[cell], board.run_starts[cell + 1]):
        target, values = residual[board.runs[run, 0] : board.runs[run, 1]], window[RESIDUAL][size:]
        for i in range(len(target)):
            target[i] = values[i]
        size += len(target)


@search_kernel
def _locate(board: Board, site: int, cell: int, out: Singles) -> None:
    for axis in range(3):
        out[axis] = board.sites[axis, site] - board.centres[cell, axis]


@search_kernel
def _gather_options(board: Board, cell: int, kept: Flags, phase: float, desk: Desk) -> int:
    """Take evenly spaced candidates from the adjacent cells, starting at a random phase."""
    runs = board.nearby[board.nearby_starts[cell] : board.nearby_starts[cell + 1]]
    total = 0
    for run in range(len(runs)):
        total += runs[run, 1] - runs[run, 0]
    stride = total // _OPTIONS + 1
    count, skip = 0, int(phase * stride)
    for run in range(len(runs)):
        site = runs[run, 0] + skip
        while site < runs[run, 1]:
            desk.option_sites[count], desk.options[3, count] = site, not kept[site]
            farthest = 0.0
            for axis in range(3):
                offset = board.sites[axis, site] - board.centres[cell, axis]
                desk.options[axis, count], farthest = offset, max(farthest, abs(offset))
            count, site = count + (farthest <= _FARTHEST_OPTION), site + stride
        skip = site - runs[run, 1]
    return count


@search_kernel
def step_points(
    board: Board,
    cells: Ints,
    coins: Floats,
    kept: Flags,
    residual: Singles,
    goal: Objective,
    desk: Desk,
) -> None:
    """Offer each kept point of these cells one short step."""
    for cell in cells:
        size = _open_window(board, cell, residual, desk.window)
        count = _gather_options(board, cell, kept, coins[cell, 0], desk)
        moved, coin = False, coins[cell, 1]
        for site in range(board.site_starts[cell], board.site_starts[cell + 1]):
            if not kept[site]:
                continue
            _locate(board, site, cell, desk.at)
            hold(desk.window, size, desk.at, goal, desk.model)
            # The model is too stiff at high powers and around lone points, by an unknown factor.
            coin = (coin + 0.618) % 1
            boldness = 1 + 7 * coin * coin
            for _ in range(2):
                option = best_step(desk.options, count, desk.at, desk.model, boldness)
                if option < 0:
                    break
                _locate(board, desk.option_sites[option], cell, desk.to)
                if cost_of_moving(desk.window, size, desk.to, goal) < 0:
                    accept_trial(desk.window, size)
                    kept[site], kept[desk.option_sites[option]] = False, True
                    desk.options[3, option] = 0.0
                    moved = True
                    break
                boldness /= 4
        if moved:
            _close_window(board, cell, residual, desk.window)


@search_kernel
def best_free_sites(board: Board, kept: Flags, residual: Singles) -> Ints:
    """In each cell, the free candidate where the coreset's density falls shortest."""
    found, count = np.empty(len(board.cells), np.int64), 0
    for cell in range(len(board.cells)):
        best, most = -1, np.float32(-1e30)
        for site in range(board.site_starts[cell], board.site_starts[cell + 1]):
            if not kept[site] and residual[board.probe_of_site[site]] > most:
                best, most = site, residual[board.probe_of_site[site]]
        if best >= 0:
            found[count] = best
            count += 1
    return found[:count]


@search_kernel
def _toggle_cost(
    board: Board, site: int, kept: Flags, residual: Singles, goal: Objective, desk: Desk
) -> tuple[float, int]:
    size = _open_window(board, board.cell_of_site[site], residual, desk.window)
    _locate(board, site, board.cell_of_site[site], desk.at)
    return cost_of_adding(desk.window, size, desk.at, -1.0 if kept[site] else 1.0, goal), size


@search_kernel
def toggle_costs(
    board: Board, sites: Ints, kept: Flags, residual: Singles, goal: Objective, desk: Desk
) -> Floats:
    """The change in the objective if each of these candidates alone joined or left."""
    costs = np.empty(len(sites))
    for i in range(len(sites)):
        costs[i] = _toggle_cost(board, sites[i], kept, residual, goal, desk)[0]
    return costs


@search_kernel
def jump_points(
    board: Board,
    sites: Ints,
    costs: Floats,
    leavers: int,
    kept: Flags,
    residual: Singles,
    goal: Objective,
    desk: Desk,
) -> None:
    """Pair leavers with joiners while a pair lowers the objective.

    `sites` lists the leavers, then the joiners, each cheapest first. Earlier jumps change the
    costs, so each is measured again.
    """
    out, into = np.int64(0), leavers
    while out < leavers and into < len(sites) and costs[out] + costs[into] < 0:
        price = (costs[out] - costs[into]) / 2
        if _toggle_cost(board, sites[into], kept, residual, goal, desk)[0] >= -price:
            into += 1
        elif _toggle_cost(board, sites[out], kept, residual, goal, desk)[0] >= price:
            out += 1
        else:
            for site in (sites[out], sites[into]):
                accept_trial(desk.window, _toggle_cost(board, site, kept, residual, goal, desk)[1])
                _close_window(board, board.cell_of_site[site], residual, desk.window)
                kept[site] = not kept[site]
            out, into = out + 1, into + 1
