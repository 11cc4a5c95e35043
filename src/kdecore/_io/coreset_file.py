"""The coreset file: ordinary Parquet, with a JSON description in its metadata.

docs/file-format.md is the specification. Files of every released version must keep opening.
"""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa

from kdecore._io.files import read_parquet
from kdecore._io.writing import write_tables

FORMAT_VERSION = 1
_KEY = b"kdecore"


def write_coreset_file(table: pa.Table, description: dict[str, Any], path: Path) -> None:
    text = json.dumps({"format": FORMAT_VERSION, **description})
    write_tables([table.replace_schema_metadata({_KEY: text})], path)


def description_of(schema: pa.Schema, path: Path) -> dict[str, Any] | None:
    """A coreset file's description; None for any other table."""
    text = (schema.metadata or {}).get(_KEY)
    if text is None:
        return None
    try:
        description: dict[str, Any] = json.loads(text)
        version = int(description["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its kdecore metadata cannot be read.") from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this kdecore reads up to "
            f"{FORMAT_VERSION}. Upgrade kdecore to open it."
        )
    return description


def read_coreset_file(path: Path) -> tuple[pa.Table, dict[str, Any]]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.suffix.lower() == ".csv":
        raise ValueError(
            f"{path} is not a coreset file: a CSV export has the rows but not the bandwidth or "
            "the certificate. Save the coreset as .parquet."
        )
    table = read_parquet(path)
    description = description_of(table.schema, path)
    if description is None:
        raise ValueError(f"{path} is not a coreset file. Make one with `kdecore compress`.")
    return table.replace_schema_metadata(None), description
