"""Compresses an input that comes in pieces: in memory if it fits, and otherwise in one pass."""

import math
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kdecore._bandwidth import Bandwidth
from kdecore._coreset import Coreset
from kdecore._io.rows import table_points
from kdecore._methods import method_for
from kdecore._runtime.progress import announce
from kdecore._scale.finish import USUAL_DISCREPANCY, TooCoarse, finish
from kdecore._scale.plan import Job, Plan
from kdecore._scale.source import Piece, Result, Source, Tallies, gather
from kdecore._scale.spread import covariance_for
from kdecore._setting import Setting
from kdecore._sums.chebyshev import MAX_DIMS

_USUAL_SIZE = 4096  # Planned for where the size is not known beforehand.
_LEAST_SIZE = 1024


class Outcome(NamedTuple):
    groups: dict[str | None, Coreset]  # Their indices are positions in the whole input.
    lengths: Counter[int]  # Of each source.
    notices: list[str]  # Warnings, which a worker cannot give to the user itself.


def fallback_notice(plan: Plan, inherited: float) -> str:
    if plan.dims > MAX_DIMS:
        cause = f"Cell summaries stop at {MAX_DIMS} dimensions"
    elif not plan.uses_cells:
        cause = f"Method {plan.job.method!r} cannot work from cell summaries"
    else:
        cause = "The cell summaries outgrew the memory allowed, or the rows lie too far apart"
    return (
        f"{cause}, so the input went through merge-and-reduce. "
        f"That added {inherited:.3g} to the error bound."
    )


def _finish_all(tallies: Tallies) -> Outcome:
    if not tallies.length:
        raise ValueError("There are no rows in the input.")
    groups, inherited, notices = {}, 0.0, []
    for key in sorted(tallies.groups, key=str):
        # A task that fails is run again on the same tallies.
        tally = tallies.groups[key].copy()
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            groups[key] = finish(tally, "the input" if key is None else f"group {key!r}")
        whose = "" if key is None else f"Group {key!r}: "
        notices += [f"{whose}{warning.message}" for warning in caught]
        inherited = max(inherited, tally.inherited_error)
    if inherited:
        notices.append(fallback_notice(tallies.plan, inherited))
    return Outcome(groups, tallies.lengths, notices)


def one_pass(
    source: Source, whole: list[Piece] | None, plan: Plan, end: Callable[[Tallies], Result]
) -> Result:
    """Tally the source, or its pieces if they are already in memory."""
    announce("Reading")
    start = partial(Tallies, plan._replace(keeps_every_row=whole is not None))
    return source.fold(start, end) if whole is None else end(gather(start, whole))


def _first_plan(source: Source, setting: Setting, job: Job) -> Plan:
    plan = Plan(job, setting, source.reading.names, _LEAST_SIZE)
    method_for(job.method, plan.dims)
    size, eps, _ = job.request
    if size or plan.dims > MAX_DIMS:
        return plan._replace(size=size or plan.size)
    likely = math.ceil(USUAL_DISCREPANCY / max(eps, 1e-15)) if eps else _USUAL_SIZE
    return plan._replace(size=max(min(likely, job.largest_size), plan.size))


def compress_source(source: Source, bandwidth: Bandwidth, job: Job) -> Outcome:
    announce("Reading")
    whole = source.whole(job.held_bytes)
    reading = source.reading
    plan = _first_plan(
        source, Setting(reading.space, covariance_for(bandwidth, source, whole)), job
    )
    while True:
        try:
            outcome = one_pass(source, whole, plan, _finish_all)
            break
        except TooCoarse as coarse:
            if plan.size >= job.largest_size:
                raise ValueError(
                    f"An error of {coarse.eps:.3g} cannot be proved in the memory allowed. Raise "
                    "the error, the bandwidth or --memory, or ask for a size."
                ) from None
            plan = plan._replace(size=min(max(coarse.size, 2 * plan.size), job.largest_size))
    for notice in outcome.notices:
        warnings.warn(notice, stacklevel=4)
    labelled = {
        key: replace(core, _by=reading.by, _key=key, _weight_column=reading.weight_column)
        for key, core in outcome.groups.items()
    }
    return outcome._replace(groups=labelled)


def check_unchanged(core: Coreset) -> Coreset:
    """Refuse a coreset whose rows, fetched in a second pass, are not the ones that were chosen."""
    if core._table is not None and core.columns:
        positions = [core._table.column_names.index(name) for name in core.columns]
        if not np.array_equal(table_points(core._table, positions), core.points):
            raise ValueError("The input changed while it was being read. Compress it again.")
    return core
