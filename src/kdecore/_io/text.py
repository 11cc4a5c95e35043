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

from kdecore._io.numbers import typed, with_decimal_points

LAYOUT_FLAGS = "--delimiter, --decimal, --skip (lines above the header) or --encoding"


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


def _check_skipped_lines(path: Path, layout: TextFormat, sniffed: dict[str, Any]) -> None:
    """DuckDB skips every line above a change in the number of fields, even lines of data."""
    skipped = sniffed["SkipRows"]
    if skipped and layout.skip is None:
        if not sniffed["HasHeader"]:
            raise ValueError(
                f"{path.name}: the number of fields changes at line {skipped + 1}, and that line "
                f"is no header. Mend the file, or describe it with {LAYOUT_FLAGS}."
            )
        warnings.warn(f"{path.name}: skipped {skipped} line(s) above the header.", stacklevel=2)
    if sniffed["Comment"] == "#":
        warnings.warn(f"{path.name}: text after # was read as comments.", stacklevel=2)


def _tidy(batch: pa.RecordBatch, layout: TextFormat) -> pa.Table:
    """Drop wholly empty rows, and respell decimal commas."""
    table, filled = pa.table(batch), pa.repeat(False, len(batch))
    for column in table.columns:
        filled = pc.or_kleene(filled, pc.not_equal(pc.utf8_trim_whitespace(column), ""))
    columns = table.filter(filled).columns
    if layout.decimal == ",":
        columns = [with_decimal_points(column) for column in columns]
    return pa.table(columns, names=table.column_names)


def text_batches(path: Path, layout: TextFormat, rows_per_batch: int) -> Iterator[pa.Table]:
    """A text table, every column as text, in batches. There is always at least one."""
    import duckdb

    options = layout.options()
    arguments = "$path, all_varchar = true" + "".join(f", {name} = ${name}" for name in options)
    # The path is a bound value with its wildcards escaped, and no extension is ever fetched.
    values = {"path": glob.escape(str(path.absolute())), **options}
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            sniffed = database.sql(f"FROM sniff_csv({arguments})", params=values)
            _check_skipped_lines(path, layout, sniffed.to_arrow_table().to_pylist()[0])
            relation = database.sql(f"FROM read_csv({arguments})", params=values)
            reader, empty = relation.to_arrow_reader(rows_per_batch), True
            for batch in reader:
                empty = False
                yield _tidy(batch, layout)
            if empty:
                yield reader.schema.empty_table()
    except (duckdb.Error, OSError) as error:  # Arrow reports a fault in a later batch as OSError.
        cause = " ".join(re.split(r"Possible|The search space", str(error))[0].split())[:400]
        raise ValueError(
            f"{path.name} cannot be read as a table. {cause} "
            f"Check that every row has the same fields, or describe the file with {LAYOUT_FLAGS}."
        ) from error


def read_text(path: Path, layout: TextFormat) -> pa.Table:
    """A whole text table, with each column of plain numbers given a numeric type."""
    table = pa.concat_tables(text_batches(path, layout, 1 << 20))
    return pa.table([typed(column) for column in table.columns], names=table.column_names)
