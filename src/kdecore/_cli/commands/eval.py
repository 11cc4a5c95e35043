import json
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kdecore._cli.options import CoresetFile, Group, Json, Layout, Threads
from kdecore._cli.reporting import error_text, note, print_fields, working


class Unit(StrEnum):
    pdf = "pdf"
    value = "value"
    intensity = "intensity"


def eval(
    core: CoresetFile,
    queries: Annotated[
        Path, Argument(metavar="QUERIES", help="A Parquet, CSV or .npy file; - for standard input.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="A Parquet or .csv file.")],
    layout: Layout,
    columns: Annotated[
        str | None, Option(help="The queries' coordinates, as a,b. [default: the coreset's]")
    ] = None,
    bandwidth: Annotated[
        str | None, Option(help="A wider bandwidth than the coreset's. The bounds carry over.")
    ] = None,
    unit: Annotated[
        Unit, Option(help="pdf integrates to 1, intensity to the row count; value is eps's unit.")
    ] = Unit.pdf,
    prefix: Annotated[str, Option(help="Starts the names of the added columns.")] = "kdecore_",
    group: Group = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Add the density, with a lower and an upper bound, to each row of a table of any length."""
    import kdecore
    from kdecore._cli.reading import parse_bandwidth, text_format
    from kdecore._cli.scoring import Scorer, coordinate_columns
    from kdecore._geometry.validation import whole_number
    from kdecore._io.batches import table_batches
    from kdecore._io.writing import check_destination, write_tables
    from kdecore._runtime.threads import thread_limit

    check_destination(output, [core, queries])
    coreset = kdecore.load(core, group=group)
    threads = None if threads is None else whole_number(threads, "threads", 1)
    with working(), thread_limit(threads):
        if bandwidth is not None:
            coreset = coreset.widened(parse_bandwidth(bandwidth, coreset.space == "lonlat"))
        batches = table_batches(queries, text_format(layout))
        if (first := next(batches, None)) is None:
            raise ValueError(f"There are no rows in {queries}.")
        scorer = Scorer(coreset, coordinate_columns(coreset, first, columns), unit, prefix)
        write_tables(map(scorer, chain([first], batches)), output)
    if scorer.missing:
        note(f"{scorer.missing:,} row(s) have a missing or infinite coordinate, so no density.")
    if as_json:
        counts = {"rows": scorer.rows, "missing": scorer.missing, "columns": scorer.names}
        bound = {"error_upper": coreset.error.upper, "confidence": coreset.error.confidence}
        print(json.dumps({**counts, "unit": unit, **bound}))
        return
    added = f"{', '.join(scorer.names)} ({unit}) to {scorer.rows:,} rows"
    print_fields({"Added": added, "Error": error_text(coreset)})
