"""What the analysis commands share: their output files and their summary."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from kdecore._cli.reporting import note, print_fields

if TYPE_CHECKING:
    import pyarrow as pa

    from kdecore._runtime.arrays import Floats

Output = Annotated[Path, Option("--output", "-o", help="The table to write: .csv or Parquet.")]
Picture = Annotated[Path | None, Option(help="Also draw a .png, .svg or .pdf picture.")]


def check_outputs(
    inputs: Sequence[Path], *tables: Path | None, picture: Path | None = None
) -> None:
    """Refuse, before any work is done, a file that could not be written or would be lost."""
    from kdecore._io.writing import check_destination
    from kdecore.plot._figure import picture_format

    outputs = [path for path in (*tables, picture) if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError("Two outputs have the same name. Give each its own file.")
    for path in outputs:
        check_destination(path, inputs)
    if picture:
        picture_format(picture)


def coordinates(table: "pa.Table", names: Sequence[str]) -> "Floats":
    from kdecore._io.rows import table_points

    return table_points(table, [table.column_names.index(name) for name in names])


def note_dropped(table: "pa.Table", arguments: dict[str, Any], name: str = "the input") -> None:
    from kdecore._io.rows import read_rows

    if arguments["drop_missing"]:
        rows = read_rows(table, arguments["weights"], arguments["columns"], True, name)
        note(f"Rows of {name} dropped for a missing value: {rows.n_dropped:,}.")


def places(locations: "Floats", names: Sequence[str]) -> "pa.Table":
    import pyarrow as pa

    return pa.table(list(locations.T), names=list(names))


def write_findings(table: "pa.Table", path: Path, **columns: Any) -> None:
    """Write the table with a column kdecore_<name> for each keyword, replacing any old one."""
    import pyarrow as pa

    from kdecore._io.writing import write_tables

    added = {f"kdecore_{name}": values for name, values in columns.items()}
    table = table.select([i for i, name in enumerate(table.column_names) if name not in added])
    for name, values in added.items():
        table = table.append_column(name, pa.array(values))
    write_tables([table], path)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(f"{part:.8g}" for part in value)
    return str(value)


def print_summary(as_json: bool, **fields: Any) -> None:
    """Numbers are printed in full, since a rounded bound would not be a bound."""
    if as_json:
        print(json.dumps(fields))
    else:
        print_fields({name: _text(value) for name, value in fields.items()})
