from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kdecore._cli import findings
from kdecore._cli.options import Json, Layout, Points, Seed, parse_window
from kdecore._cli.reporting import working


def hotspots(
    cases: Annotated[Path, Argument(metavar="CASES", help="A table of cases.")],
    baseline: Annotated[Path, Argument(metavar="BASELINE", help="A table of everyone else.")],
    output: Annotated[
        Path, Option("--output", "-o", help="Regions as .geojson, or their nodes as a table.")
    ],
    points: Points,
    layout: Layout,
    baseline_weight: Annotated[
        str | None, Option(metavar="COLUMN", help="The baseline's counts; --weight is the cases'.")
    ] = None,
    alpha: Annotated[float, Option(help="The chance of a false hot spot anywhere.")] = 0.05,
    replicates: Annotated[int, Option(help="Monte Carlo replicates.")] = 999,
    eps: Annotated[float | None, Option(help="Error allowed to each side's coreset.")] = None,
    window: Annotated[
        str | None, Option(metavar="LOW:HIGH,...", help="The grid's range. [default: the cases']")
    ] = None,
    plot: findings.Picture = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Find where cases are denser than a baseline by more than chance."""
    import numpy as np

    from kdecore import analysis
    from kdecore._cli.reading import point_arguments, read_inputs
    from kdecore._export.contours import write_geojson
    from kdecore.analysis._pictures import draw_hotspots
    from kdecore.plot._figure import save_figure

    findings.check_outputs([cases, baseline], output, picture=plot)
    with working():
        ours, theirs = read_inputs([cases], layout), read_inputs([baseline], layout)
        shared_weight = baseline_weight if baseline_weight in ours.table.column_names else None
        arguments = point_arguments(ours, points, [shared_weight])
        found = analysis.hotspots(
            ours.table,
            theirs.table,
            **arguments,
            baseline_weights=baseline_weight,
            alpha=alpha,
            replicates=replicates,
            eps=eps,
            window=None if window is None else parse_window(window),
            seed=seed,
        )
    findings.note_dropped(ours.table, arguments, "the cases")
    findings.note_dropped(theirs.table, arguments | {"weights": baseline_weight}, "the baseline")
    hot = np.nonzero(found.possible)
    if output.suffix.lower() == ".geojson":
        write_geojson(found.geojson()["features"], output)
    else:
        nodes = np.column_stack([axis[at] for axis, at in zip(found.axes, hot, strict=True)])
        findings.write_findings(
            findings.places(nodes, arguments["columns"]),
            output,
            cases=found.cases[hot],
            baseline=found.baseline[hot],
            lowest_score=found.lowest_score[hot],
            highest_score=found.highest_score[hot],
            certain=found.certain[hot],
        )
    if plot:
        save_figure(draw_hotspots(found, arguments["columns"]), plot)
    findings.print_summary(
        as_json,
        pvalue=found.pvalue,
        location=found.location.tolist(),
        threshold=found.threshold,
        certain_nodes=int(found.certain.sum()),
        possible_nodes=len(hot[0]),
    )
