import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from kdecore._cli.options import CoresetFile, Group, Layout, parse_window
from kdecore._cli.reporting import working

if TYPE_CHECKING:
    from kdecore._coreset import Coreset

_EXPORTS = {".geojson": "save_contours", ".tif": "save_geotiff", ".tiff": "save_geotiff"}


class Kind(StrEnum):
    curve = "curve"
    heatmap = "heatmap"
    corner = "corner"
    scatter = "scatter"
    error = "error"


def _parse_masses(text: str) -> list[float]:
    try:
        return [] if text.lower() == "none" else [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"Cannot read the masses {text!r}. Write them like 0.5,0.9.") from None


def _applicable(
    function: Callable[..., Any], target: str, options: dict[str, Any]
) -> dict[str, Any]:
    """The options that were given. One that would have no effect is refused."""
    given = {name: value for name, value in options.items() if value is not None}
    if unused := sorted(given.keys() - inspect.signature(function).parameters.keys()):
        raise ValueError(f"--{unused[0]} does not apply to {target}. Leave it out.")
    return given


def _draw(
    core: "Coreset", kind: Kind | None, title: str | None, options: dict[str, Any], output: Path
) -> None:
    import kdecore.plot
    from kdecore.plot._corner import corner_inches
    from kdecore.plot._figure import new_figure, plain_text, save_figure
    from kdecore.plot._subject import input_rows

    count = len(options["columns"] or core.bandwidth)
    kind = kind or {1: Kind.curve, 2: Kind.heatmap}.get(count, Kind.corner)
    if kind == Kind.error and options["data"] is None:
        raise ValueError("--kind error needs the coreset's input. Name its files after CORE.")
    if kind == Kind.scatter and (table := options.pop("data")) is not None:
        options["points"] = input_rows(core, table).points
    function = getattr(kdecore.plot, "error_map" if kind == Kind.error else kind)
    given = _applicable(function, f"--kind {kind}", options)
    if kind == Kind.corner:
        figure = new_figure(corner_inches(count), corner_inches(count))
        function(core, figure, **given)
    else:
        figure = new_figure(9, 4.5 if count == 1 else 6.5)
        function(core, ax=figure.add_subplot(), **given)
    if title:
        (figure.suptitle if kind == Kind.corner else figure.axes[0].set_title)(plain_text(title))
    save_figure(figure, output)


def plot(
    core: CoresetFile,
    output: Annotated[
        Path,
        Option(
            "--output", "-o", help="A .png, .svg or .pdf picture, .geojson contours or a .tif grid."
        ),
    ],
    layout: Layout,
    inputs: Annotated[
        list[Path] | None,
        Argument(
            metavar="[INPUT]...",
            help="The coreset's input: for --kind error, a marginal's bound, or a scatter's dots.",
        ),
    ] = None,
    kind: Annotated[
        Kind | None, Option(help="[default: curve, heatmap or corner, by the number of columns]")
    ] = None,
    columns: Annotated[str | None, Option(help="Columns to show, as a,b. [default: all]")] = None,
    window: Annotated[
        str | None, Option(metavar="LOW:HIGH,...", help="The range of each column shown.")
    ] = None,
    log: Annotated[bool, Option("--log", help="Use a logarithmic scale.")] = False,
    masses: Annotated[
        str | None, Option(help="Masses for contours to enclose, or none. [default: 0.5,0.9]")
    ] = None,
    bandwidth: Annotated[
        str | None, Option(help="Another bandwidth, for a corner plot. [default: the coreset's]")
    ] = None,
    title: Annotated[str | None, Option(help="A picture's title.")] = None,
    epsg: Annotated[int | None, Option(help="A GeoTIFF's coordinate system.")] = None,
    group: Group = None,
) -> None:
    """Draw a coreset's density, or export it for GIS tools, masked below its error bound."""
    import kdecore.plot
    from kdecore._cli.reading import parse_bandwidth, read_inputs, split_names
    from kdecore._io.writing import check_destination
    from kdecore.plot._figure import PICTURE_SUFFIXES

    suffix = output.suffix.lower()
    if suffix not in (known := (*PICTURE_SUFFIXES, *_EXPORTS)):
        raise ValueError(f"Cannot write {output}. End its name in one of: {', '.join(known)}.")
    check_destination(output, [core, *(inputs or ())])
    coreset = kdecore.load(core, group=group)
    with working():
        options = {
            "columns": None if columns is None else split_names(columns, coreset.columns or ()),
            "window": None if window is None else parse_window(window),
            "masses": None if masses is None else _parse_masses(masses),
            "bandwidth": None if bandwidth is None else parse_bandwidth(bandwidth, lonlat=False),
            "log": log or None,
            "epsg": epsg,
            "data": read_inputs(inputs, layout).table if inputs else None,
        }
        if suffix in _EXPORTS:
            save = getattr(kdecore.plot, _EXPORTS[suffix])
            options |= {"kind": kind, "title": title}
            save(coreset, output, **_applicable(save, f"a {suffix} file", options))
        else:
            _draw(coreset, kind, title, options, output)
    print(f"Wrote {output}.")
