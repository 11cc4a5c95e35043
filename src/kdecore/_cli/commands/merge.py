import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from kdecore._cli.options import CoresetOutput, Group, Json, Seed, Target, Threads
from kdecore._cli.reporting import print_groups, working


def merge(
    cores: Annotated[
        list[Path], Argument(metavar="CORE...", help="Coreset files, folders of them, or globs.")
    ],
    output: CoresetOutput,
    target: Target,
    group: Group = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Combine coresets into one for all their data. With no size or error, every row is kept."""
    from kdecore._coreset import Groups, load, load_groups, save_groups
    from kdecore._io.inputs import expand
    from kdecore._io.writing import check_destination
    from kdecore._merge import merge_groups
    from kdecore._sizing import Request

    started, paths = time.perf_counter(), expand(cores)
    check_destination(output, paths)
    request = Request.checked(**asdict(target))
    inputs: list[Groups] = [
        load_groups(p) if group is None else {group: load(p, group=group)} for p in paths
    ]
    with working():
        groups = merge_groups(inputs, request, seed, threads)
    save_groups(groups, output)
    print_groups(groups, as_json, seconds=time.perf_counter() - started)
