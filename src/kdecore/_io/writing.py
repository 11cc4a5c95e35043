"""Writes a table that arrives in batches."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from kdecore._io.files import for_spreadsheets, whole_or_nothing


def write_batches(tables: Iterable[pa.Table], path: Path) -> None:
    """Like `write_table`, for one or more tables with the same schema."""
    is_csv, writer = path.suffix.lower() == ".csv", None
    with whole_or_nothing(path) as temporary, ExitStack() as opened:
        file = opened.enter_context(pa.OSFile(str(temporary), "wb"))
        for table in map(for_spreadsheets, tables) if is_csv else tables:
            if writer is None:
                kind = csv.CSVWriter if is_csv else pq.ParquetWriter
                writer = opened.enter_context(kind(file, table.schema))
            writer.write_table(table)
