"""What the benchmarks share: the cases of a data folder, timing, and tables."""

import argparse
import runpy
import time
import tomllib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import kdecore


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="a folder with suite.toml and its files")
    arguments.add_argument(
        "--referee",
        type=Path,
        help="a Python file whose sup_error(points, subset, bandwidth, subset_weights=, probes=) "
        "measures the error independently; without it, kdecore.certify does",
    )
    return arguments


def case_names(folder):
    return list(tomllib.loads((folder / "suite.toml").read_text()))


def load_case(folder, name):
    """The points and the bandwidth of a case, in the file's own row order."""
    case = tomllib.loads((folder / "suite.toml").read_text())[name]
    table = pq.read_table(folder / case["file"], columns=case["columns"])
    return np.column_stack([column.to_numpy() for column in table]).astype(float), case["bandwidth"]


def enlarged(points, rows, noise, seed=0):
    """Rows drawn with replacement, plus normal noise."""
    rng = np.random.default_rng(seed)
    drawn = points[rng.integers(len(points), size=rows)]
    drawn += rng.normal(scale=noise, size=drawn.shape)
    return drawn


def error_measure(referee):
    """A function of (points, subset, bandwidth, subset weights) that gives the worst error."""
    if referee is None:
        return lambda points, subset, bandwidth, weights=None: (
            kdecore.certify(points, subset, bandwidth, subset_weights=weights).lower
        )
    sup_error = runpy.run_path(str(referee))["sup_error"]
    return lambda points, subset, bandwidth, weights=None: sup_error(
        points, subset, bandwidth, subset_weights=weights, probes=4000
    )


def timed(function, *arguments, repeats=3, **options):
    """The function's result and its best time. With repeats, the first call is the warm-up."""
    best = np.inf
    for _ in range(repeats):
        started = time.perf_counter()
        result = function(*arguments, **options)
        best = min(best, time.perf_counter() - started)
    return result, best


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
