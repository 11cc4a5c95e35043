"""Whole tables to and from Parquet, NumPy and text files."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kdecore._geometry.validation import as_points
from kdecore._io.numbers import is_text
from kdecore._io.text import TextFormat, read_text
from kdecore._runtime.arrays import Floats

PARQUET_SUFFIXES = (".parquet", ".pq")
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def default_names(dims: int) -> list[str]:
    return [f"x{axis}" for axis in range(dims)]


def array_table(points: Floats) -> pa.Table:
    return pa.table(list(points.T), names=default_names(points.shape[1]))


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    """The open file. Damage that shows inside the block is reported with the file's name."""
    # An open file, unlike a name, is never taken for a URL.
    with pa.OSFile(str(path)) as file:
        try:
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} is damaged, or is not a Parquet file: {error}") from error


def read_parquet(path: Path) -> pa.Table:
    with open_parquet(path) as file:
        return file.read()


def open_npy(path: Path) -> np.ndarray:
    """The array, mapped rather than read."""
    try:
        return np.atleast_1d(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is damaged, or is not a plain NumPy array.") from error


def npy_table(array: np.ndarray, path: Path) -> pa.Table:
    if array.dtype.names:
        return pa.table({name: np.array(array[name]) for name in array.dtype.names})
    return array_table(as_points(array, str(path)))


@contextmanager
def named_file(path: Path) -> Iterator[Path]:
    """The file itself, or for `-` a temporary copy of standard input."""
    if str(path) == "-":
        with tempfile.TemporaryDirectory() as folder:
            with (copy := Path(folder, "standard input")).open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
            yield copy
    elif path.is_file():
        yield path
    else:
        raise FileNotFoundError(f"There is no file {path}.")


def read_table(path: Path, layout: TextFormat) -> pa.Table:
    """Read a file by its suffix: Parquet, .npy, or else text. `-` is text on standard input."""
    with named_file(path) as file:
        if file.suffix.lower() in PARQUET_SUFFIXES:
            return read_parquet(file)
        if file.suffix.lower() == ".npy":
            return npy_table(open_npy(file), file)
        return read_text(file, layout)


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """Tables with the same columns in the same order, end to end, under the first one's names."""
    columns = []
    for parts in zip(*(table.columns for table in tables), strict=True):
        pieces = [pa.table({"column": part}) for part in parts]
        try:
            columns.append(pa.concat_tables(pieces, promote_options="permissive")[0])
        except pa.ArrowException:  # Numbers in one file and codes in another.
            columns.append(
                pa.chunked_array(c for part in parts for c in part.cast("string").chunks)
            )
    return pa.table(columns, names=tables[0].column_names)


def check_destination(path: Path, inputs: Sequence[Path] = ()) -> None:
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"{path} is also an input, and would be lost. Choose another output.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Give a file name.")


@contextmanager
def whole_or_nothing(path: Path) -> Iterator[Path]:
    """A temporary path, which replaces `path` only if the block succeeds."""
    check_destination(path)
    temporary = path.with_name(f".kdecore-{secrets.token_hex(6)}{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        temporary.unlink(missing_ok=True)


def _inert(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """An apostrophe stops a spreadsheet from running a cell as a formula. Numbers need none."""
    quoted = pc.replace_substring_regex(text, _FORMULA_START, r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(text, r"^-\d+\.?\d*$"), text, quoted)


def for_spreadsheets(table: pa.Table) -> pa.Table:
    """The table with every column writable as CSV, and no text that is a formula."""
    columns = []
    for column in table.columns:
        if pa.types.is_dictionary(column.type) or pa.types.is_string_view(column.type):
            column = column.cast(pa.large_string())
        elif pa.types.is_nested(column.type) or "binary" in str(column.type):
            cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
            column = pa.chunked_array([cells], pa.string())
        columns.append(_inert(column) if is_text(column) else column)
    return pa.table(columns, names=_inert(pa.chunked_array([table.column_names])).to_pylist())


def write_table(table: pa.Table, path: Path) -> None:
    """Write CSV if the name ends in .csv, and Parquet otherwise."""
    with whole_or_nothing(path) as temporary, pa.OSFile(str(temporary), "wb") as file:
        if path.suffix.lower() == ".csv":
            from pyarrow import csv

            csv.write_csv(for_spreadsheets(table), file)
        else:
            pq.write_table(table, file)
