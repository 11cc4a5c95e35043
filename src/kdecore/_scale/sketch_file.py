"""A sketch on disk: a NumPy .npz archive of plain arrays, with one JSON description."""

import json
import zipfile
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from kdecore._io.writing import whole_or_nothing
from kdecore._scale.cells import Cells
from kdecore._scale.held import Held, Pool
from kdecore._sums.chebyshev import Lattice
from kdecore._sums.summary import Summary

_VERSION = 1
_RECORDS: dict[str, Any] = {kind.__name__: kind for kind in (Cells, Held, Lattice, Pool, Summary)}


def _encoded(value: Any, arrays: dict[str, Any]) -> Any:
    """A JSON value. Arrays go into `arrays`, and leave their names behind."""
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, Fraction):
        return {"fraction": str(value)}
    if isinstance(value, dict):
        return {"dict": {name: _encoded(item, arrays) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return {type(value).__name__: [_encoded(item, arrays) for item in value]}
    return value.item() if isinstance(value, np.generic) else value


def _decoded(value: Any, arrays: Any) -> Any:
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "array":
        return arrays[content]
    if kind == "fraction":
        return Fraction(content)
    if kind == "dict":
        return {name: _decoded(item, arrays) for name, item in content.items()}
    items = [_decoded(item, arrays) for item in content]
    return items if kind == "list" else tuple(items) if kind == "tuple" else _RECORDS[kind](*items)


def write_state(state: dict[str, Any], path: Path) -> None:
    arrays: dict[str, Any] = {}
    description = json.dumps({"format": _VERSION, "state": _encoded(state, arrays)})
    with whole_or_nothing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, kdecore_sketch=np.frombuffer(description.encode(), np.uint8), **arrays)


def read_state(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            description = json.loads(arrays["kdecore_sketch"].tobytes())
            if description["format"] <= _VERSION:
                return dict(_decoded(description["state"], arrays))
        except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} is damaged, or is not a saved Sketch.") from error
    raise ValueError(f"{path} was saved by a newer kdecore. Upgrade kdecore to open it.")
