import time
from contextlib import nullcontext
from dataclasses import asdict
from typing import Annotated

from typer import Option

from kdecore._cli.options import (
    CoresetOutput,
    Inputs,
    Json,
    Layout,
    Memory,
    Points,
    Seed,
    Target,
    Threads,
)
from kdecore._cli.reporting import print_groups, working


def compress(
    inputs: Inputs,
    output: CoresetOutput,
    points: Points,
    target: Target,
    layout: Layout,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Make one coreset for each value of a column.")
    ] = None,
    reweight: Annotated[bool, Option("--reweight", help="Optimise the weights too.")] = False,
    method: Annotated[str, Option(help="auto, balanced (unbiased), tai, and others.")] = "auto",
    confidence: Annotated[float, Option(help="Least accepted; 1 forces a proof.")] = 0.999,
    memory: Memory = "4GB",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers see the files.")
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Keep a few rows whose density is provably close to that of all the rows."""
    from kdecore._cli.reading import first_look, point_arguments, text_format
    from kdecore._coreset import save_groups
    from kdecore._io.inputs import expand
    from kdecore._io.writing import check_destination
    from kdecore._runtime.threads import thread_limit
    from kdecore._scale.cluster import files_on_cluster
    from kdecore._scale.files import LocalFiles, open_files
    from kdecore._scale.passes import compress_source
    from kdecore._scale.plan import Job, parse_memory
    from kdecore._sizing import Request

    started, paths = time.perf_counter(), expand(inputs)
    check_destination(output, paths)
    request = Request.checked(**asdict(target))
    job = Job(request, method, seed, confidence, reweight, threads, parse_memory(memory))
    with working(), thread_limit(job.threads), open_files(paths, text_format(layout)) as files:
        top = first_look(files)
        # The weights of a grouped coreset file sum to 1 in each group, so its groups stay apart.
        by = by or (top.description or {}).get("by")
        arguments = point_arguments(top, points, [by])
        bandwidth = arguments.pop("bandwidth")
        reading = files.reading(**arguments, by=by)
        local = nullcontext(LocalFiles(files, reading))
        with files_on_cluster(files, reading, scheduler) if scheduler else local as source:
            groups = files.traced(compress_source(source, bandwidth, job))
    save_groups(groups, output)
    print_groups(groups, as_json, seconds=time.perf_counter() - started)
