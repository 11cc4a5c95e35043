from dataclasses import asdict

from kdecore._cli import findings
from kdecore._cli.options import Inputs, Json, Layout, Points, Seed, Target
from kdecore._cli.reporting import working


def persistence(
    inputs: Inputs,
    output: findings.Output,
    points: Points,
    target: Target,
    layout: Layout,
    plot: findings.Picture = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write the density's peaks, loops and voids, with the levels at which each lives."""
    from kdecore import analysis
    from kdecore._cli.reading import point_arguments, read_inputs
    from kdecore.analysis._pictures import draw_diagram
    from kdecore.plot._figure import save_figure

    findings.check_outputs(inputs, output, picture=plot)
    with working():
        source = read_inputs(inputs, layout)
        arguments = point_arguments(source, points)
        if arguments.pop("space"):
            raise ValueError(
                "Persistence takes plain columns, without --lonlat, --period or --bounds."
            )
        found = analysis.persistence(source.table, **arguments, **asdict(target), seed=seed)
    findings.note_dropped(source.table, arguments)
    findings.write_findings(
        findings.places(found.locations, arguments["columns"]),
        output,
        dimension=found.dimensions,
        birth=found.births,
        death=found.deaths,
        proved=found.proved,
    )
    if plot:
        save_figure(draw_diagram(found), plot)
    findings.print_summary(
        as_json,
        features=len(found.births),
        proved=int(found.proved.sum()),
        error_upper=found.error.upper,
        band=found.band,
    )
