from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from kdecore._cli import findings
from kdecore._cli.options import Inputs, Json, Layout, Points, Seed, Target
from kdecore._cli.reporting import working


def modes(
    inputs: Inputs,
    output: findings.Output,
    points: Points,
    target: Target,
    layout: Layout,
    labels: Annotated[Path | None, Option(help="Also write every row, with its mode.")] = None,
    plot: findings.Picture = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write the density's peaks, highest first, and say which are proved."""
    import numpy as np

    from kdecore import analysis
    from kdecore._cli.reading import point_arguments, read_inputs
    from kdecore.analysis._pictures import draw_modes
    from kdecore.plot._figure import save_figure

    findings.check_outputs(inputs, output, labels, picture=plot)
    with working():
        source = read_inputs(inputs, layout)
        arguments = point_arguments(source, points)
        found = analysis.modes(source.table, **arguments, **asdict(target), seed=seed)
    findings.note_dropped(source.table, arguments)
    names, count = arguments["columns"], len(found.values)
    findings.write_findings(
        findings.places(found.locations, names),
        output,
        mode=np.arange(count),
        value=found.values,
        proved=found.proved,
        rows=np.bincount(found.labels[found.labels >= 0], minlength=count),
    )
    if labels:
        findings.write_findings(source.table, labels, mode=found.labels)
    if plot:
        save_figure(draw_modes(found, findings.coordinates(source.table, names), names), plot)
    findings.print_summary(
        as_json, rows=len(source.table), modes=count, proved=int(found.proved.sum())
    )
