"""Text tables, read by DuckDB."""

import glob
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kdecore._io.numbers import may_group_thousands, with_decimal_points

LAYOUT_FLAGS = "--delimiter, --decimal, --skip (lines above the header) or --encoding"
_NOT_TEXT = (".xls", ".xlsx", ".ods", ".npz", ".zip", ".feather", ".h5", ".gpkg", ".shp")
_MOST_REJECTS = 10_000
_UNNAMED = re.compile(r"column\d+")  # DuckDB's name for an empty header cell.
_FAULTS = {
    "MISSING COLUMNS": "has fewer fields than the header",
    "TOO MANY COLUMNS": "has more fields than the header",
    "UNQUOTED VALUE": "has a quote that is never closed",
}


@dataclass(frozen=True)
class TextFormat:
    """What the user says of a text table's layout. DuckDB works out whatever is None."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    header: bool | None = None

    def options(self) -> dict[str, Any]:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ','; got {self.decimal!r}.")
        options = {
            "delim": "\t" if self.delimiter in ("tab", r"\t") else self.delimiter,
            "decimal_separator": self.decimal,
            "encoding": self.encoding,
            "skip": self.skip,
            "header": self.header,
            # Left to guess, DuckDB takes apostrophes for quotes and joins the rows between them.
            "quote": '"',
        }
        return {name: value for name, value in options.items() if value is not None}


def _settled(path: Path, layout: TextFormat, sniffed: dict[str, Any]) -> dict[str, Any]:
    """The user's options, and those of DuckDB's guesses that cannot lose a row."""
    options: dict[str, Any] = {"skip": 0, "comment": ""}
    # DuckDB would skip all that precedes a change in the number of fields, even rows of data.
    trusted = sniffed["HasHeader"] or not sniffed["SkipRows"]
    if trusted and len(sniffed["Columns"]) > 1:
        options["delim"] = sniffed["Delimiter"]
    if sniffed["Comment"] == "#":
        options["comment"] = "#"
        warnings.warn(f"{path.name}: text after # was read as comments.", stacklevel=2)
    elif trusted and sniffed["SkipRows"] and layout.skip is None:
        options["skip"] = skipped = sniffed["SkipRows"]
        warnings.warn(f"{path.name}: skipped {skipped} line(s) above the header.", stacklevel=2)
    return options | layout.options()


def _refuse_rejected_lines(path: Path, rejected: list[tuple[int, str, str]]) -> None:
    """Lines of nothing but spaces and separators are the only ones that may be left out."""
    for number, (line, kind, text) in enumerate(rejected, start=1):
        if text.strip(" \t\r\n,;|") or number == _MOST_REJECTS:
            fault = _FAULTS.get(kind, "is not valid UTF-8 or is otherwise unreadable")
            raise ValueError(
                f"{path.name}: line {line} {fault}: {text.strip()[:80]!r}. "
                f"Mend it, or describe the file with {LAYOUT_FLAGS}."
            )


def _without_padded_title(path: Path, table: pa.Table) -> pa.Table:
    """Spreadsheets pad a title with separators, which makes it look like a header."""
    names = table.column_names
    if (
        len(names) < 2
        or names[0].startswith("column")
        or not all(map(_UNNAMED.fullmatch, names[1:]))
    ):
        return table
    for above, row in enumerate(table.slice(0, 20).to_pylist()):
        cells = [(cell or "").strip() for cell in row.values()]
        if any(cells[1:]):
            if any(re.fullmatch(r"[-+\d.,]+", cell) for cell in cells):
                break
            warnings.warn(f"{path.name}: skipped the title {names[0]!r}.", stacklevel=2)
            header = [cell or f"column{position}" for position, cell in enumerate(cells)]
            return table.slice(above + 1).rename_columns(header)
    return table


def _warn_of_thousands(path: Path, table: pa.Table) -> None:
    for name, column in zip(table.column_names, table.columns, strict=True):
        if may_group_thousands(column):
            warnings.warn(
                f"{path.name}: the points in column {name!r} were read as decimal points. If they "
                "mark thousands, pass --decimal ','; if not, --decimal '.' silences this.",
                stacklevel=2,
            )


def _warn_of_a_total(path: Path, table: pa.Table) -> None:
    last = (column[-1].as_py() or "" for column in table.columns if len(column))
    if any(re.fullmatch(r"\s*(grand\s+)?(totals?|sum)\W*", cell, re.I) for cell in last):
        warnings.warn(
            f"{path.name}: the last row looks like a total, but was read as data. "
            "If it is one, delete it.",
            stacklevel=2,
        )


def _tidy(table: pa.Table, layout: TextFormat) -> pa.Table:
    """Drop wholly empty rows, and respell decimal commas."""
    filled = pa.repeat(False, len(table))
    for column in table.columns:
        filled = pc.or_kleene(filled, pc.not_equal(pc.utf8_trim_whitespace(column), ""))
    columns = table.filter(filled).columns
    if layout.decimal == ",":
        columns = [with_decimal_points(column) for column in columns]
    return pa.table(columns, names=table.column_names)


def text_batches(path: Path, layout: TextFormat, rows_per_batch: int) -> Iterator[pa.Table]:
    """A text table, every column as text, in batches. There is always at least one."""
    import duckdb

    if path.suffix.lower() in _NOT_TEXT:
        raise ValueError(
            f"{path.name} is not a table that kdecore reads. Save it as CSV or Parquet."
        )

    def query(function: str, options: dict[str, Any], extra: str = "") -> Any:
        # The path is a bound value, with its wildcards escaped.
        named = "".join(f", {name} = ${name}" for name in options)
        values = {"path": glob.escape(str(path.absolute())), **options}
        return database.sql(
            f"FROM {function}($path, all_varchar = true{named}{extra})", params=values
        )

    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            sniffed = query("sniff_csv", layout.options()).to_arrow_table().to_pylist()[0]
            options = _settled(path, layout, sniffed)
            keep_rejects = f", store_rejects = true, rejects_limit = {_MOST_REJECTS}"
            reader = query("read_csv", options, keep_rejects).to_arrow_reader(rows_per_batch)
            batches = map(pa.table, reader)
            table = _without_padded_title(path, next(batches, reader.schema.empty_table()))
            table = _tidy(table, layout)
            if options.get("delim") == ";" and layout.decimal is None:
                _warn_of_thousands(path, table)
            # One batch is held back, so that a small file's faults come before its rows.
            for following in batches:
                yield table
                table = _tidy(following.rename_columns(table.column_names), layout)
            rejected = database.sql("SELECT line, error_type, csv_line FROM reject_errors")
            _refuse_rejected_lines(path, rejected.order("line").fetchall())
    except (duckdb.Error, OSError) as error:  # Arrow reports a fault in a later batch as OSError.
        cause = " ".join(re.split(r"Possible|The search space", str(error))[0].split())[:400]
        raise ValueError(
            f"{path.name} cannot be read as a table. {cause} Check that every line has the same "
            f"fields and the same line ending, or describe the file with {LAYOUT_FLAGS}."
        ) from error
    _warn_of_a_total(path, table)
    yield table
