import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Option

from kdecore._cli.options import Inputs, Json, Layout, Points, Seed, Target, Threads
from kdecore._cli.reporting import print_coreset, working


def compress(
    inputs: Inputs,
    output: Annotated[
        Path, Option("--output", "-o", help="The coreset's Parquet file. A .csv gets rows alone.")
    ],
    points: Points,
    target: Target,
    layout: Layout,
    reweight: Annotated[bool, Option("--reweight", help="Optimise the weights too.")] = False,
    method: Annotated[str, Option(help="auto, balanced (unbiased), tai, and others.")] = "auto",
    confidence: Annotated[float, Option(help="Least accepted; 1 forces a proof.")] = 0.999,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Keep a few rows whose density is provably close to that of all the rows."""
    import numpy as np

    import kdecore
    from kdecore._cli.reading import point_arguments, read_inputs
    from kdecore._io.files import check_destination

    started = time.perf_counter()
    check_destination(output, inputs)
    with working():
        source = read_inputs(inputs, layout)
        core = kdecore.compress(
            source.table,
            **point_arguments(source, points),
            **asdict(target),
            reweight=reweight,
            method=method,
            confidence=confidence,
            seed=seed,
            threads=threads,
        )
    sources = np.searchsorted(source.starts, core.indices, side="right") - 1
    indices, names = core.indices - source.starts[sources], tuple(map(str, inputs))
    core = replace(core, indices=indices, sources=sources, _source_names=names)
    core.save(output)
    print_coreset(core, as_json, seconds=time.perf_counter() - started)
