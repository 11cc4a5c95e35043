"""From points to a certified coreset."""

from typing import Any

import numpy as np

from kdecore._bandwidth import Bandwidth
from kdecore._coreset import Coreset
from kdecore._geometry.spaces import SpaceRequest
from kdecore._geometry.validation import positive_number, whole_number
from kdecore._io.rows import Columns, read_rows, take_rows
from kdecore._methods import method_for
from kdecore._runtime.progress import announce, progress_bar
from kdecore._runtime.threads import thread_limit
from kdecore._setting import setting_for
from kdecore._sizing import Request, Selector


def compress(
    points: Any,
    bandwidth: Bandwidth = "auto",
    *,
    size: int | None = None,
    eps: float | None = None,
    rel_eps: float | None = None,
    weights: Any = None,
    reweight: bool = False,
    columns: Columns = None,
    drop_missing: bool = False,
    space: SpaceRequest = None,
    confidence: float = 0.999,
    method: str = "auto",
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Coreset:
    """Choose rows whose Gaussian kernel density stays close to the full one, and prove how close.

    `points` is an (n, d) or (n,) array, or a pandas, Polars or Arrow table. `bandwidth` is a
    standard deviation in the points' units, one per column, a covariance matrix, or a rule.

    Ask for at most one of `size` (rows), `eps` (the largest error in `KDE.value`, anywhere) and
    `rel_eps` (that error as a fraction of the peak). The default is `rel_eps=0.01` up to four
    columns and `size=1024` above. If only the whole input meets the error, it comes back with a
    warning.

    `reweight=True` also optimises the output weights, which are otherwise multiples of 1 / size.
    The default method gives up thin tails for a lower worst-case error; `method="balanced"` keeps
    every average unbiased. The rows depend on the input, options and seed, not on `threads`.
    """
    request = Request.checked(size, eps, rel_eps)
    confidence = positive_number(confidence, "confidence", 1)
    seed = whole_number(seed, "seed", 0)
    threads = None if threads is None else whole_number(threads, "threads", 1)
    with thread_limit(threads), progress_bar(progress):
        announce("Reading")
        rows = read_rows(points, weights, columns, drop_missing)
        setting = setting_for(rows, bandwidth, space)
        [full] = setting.densities(rows)
        selector = Selector(full, method_for(method, full.dims), seed, confidence, reweight)
        (kept, kept_weights, error), peak = selector.meeting(
            request.or_default(rows.points.shape[1])
        )
    indices = rows.input_positions(kept)
    return Coreset(
        indices=indices,
        points=rows.points[kept],
        weights=kept_weights,
        sources=np.zeros(len(kept), np.int64),
        bandwidth=setting.covariance,
        space=setting.space.request,
        columns=rows.columns,
        n_rows=rows.n_rows,
        n_dropped=rows.n_dropped,
        total_weight=rows.total_weight,
        peak=peak,
        error=error,
        method=method.lower(),
        _table=None if rows.table is None else take_rows(rows.table, indices),
        _weight_column=rows.weight_column,
    )
