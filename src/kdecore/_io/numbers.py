"""Reads Arrow columns as numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kdecore._runtime.arrays import Floats

_NUMBER = r"^(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)$"
_MISSING = r"^(?i)(|na|n/a|#n/a|nan|null|none|\\N)$"
_OTHER_NOTATION = r"^[-+]?\d[\d.,' \x{a0}\x{202f}]*(?i:e[-+]?\d+)?$"
_COMMA_NUMBER = r"^[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?$"
# Spellings that a number gives back, so that no code such as 00501 or +44 is changed.
_PLAIN_WHOLE = r"^(0|-?[1-9]\d{0,17})$"
_PLAIN_DECIMAL = r"^-?((0|[1-9]\d{0,14})|(0|[1-9]\d*)\.\d+)([eE][-+]\d+)?$"


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column without dictionary encoding, and with text in the type that kernels accept."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_numeric(column: pa.ChunkedArray) -> bool:
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(check(column.type) for check in checks)


def _all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())


def _without_missing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "\N{MINUS SIGN}", "-")
    return pc.if_else(pc.match_substring_regex(text, _MISSING), None, text)


def with_decimal_points(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of numbers with decimal commas, respelled. Any other column, unchanged."""
    if not _all_match(_without_missing(text), _COMMA_NUMBER):
        return text
    return pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")


def may_group_thousands(text: pa.ChunkedArray) -> bool:
    """Whether every point in a column of numbers could be a thousands mark, as in 1.234."""
    text = _without_missing(text)
    return _all_match(text, _COMMA_NUMBER) and not _all_match(text, r"^[^.]*$")


def typed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """A text column as numbers, if that loses nothing."""
    for pattern, kind in ((_PLAIN_WHOLE, pa.int64()), (_PLAIN_DECIMAL, pa.float64())):
        if _all_match(text, pattern):
            return text.cast(kind)
    return text


def holds_measurements(column: pa.ChunkedArray) -> bool:
    """Whether the column is meant as numbers: mostly numbers, and not codes such as 00501."""
    column = _decoded(column)
    if not is_text(column):
        return is_numeric(column) and column.null_count < len(column)
    text = _without_missing(column).drop_null()
    numbers = pc.sum(pc.match_substring_regex(text, f"{_NUMBER}|{_OTHER_NOTATION}")).as_py() or 0
    codes = pc.any(pc.match_substring_regex(text, r"^0\d+$")).as_py()
    return numbers > 0.9 * len(text) and not codes


def _parse(text: pa.ChunkedArray, name: str, first_row: int) -> pa.ChunkedArray:
    text = _without_missing(text)
    row = pc.index(pc.match_substring_regex(text, _NUMBER), False).as_py()
    if row < 0:
        return text.cast(pa.float64())
    advice = "Mend the cell, or choose other columns."
    if _all_match(text[row : row + 1], _OTHER_NOTATION):
        advice = "For decimal commas pass --decimal ','; thousands separators must be removed."
    raise ValueError(
        f"Column {name!r} has {text[row].as_py()!r} in row {first_row + row} (counting from 0), "
        f"which is not a number. {advice}"
    )


def column_values(column: pa.ChunkedArray, name: str, first_row: int = 0) -> Floats:
    """A column as float64, with NaN where a value is missing."""
    column = _decoded(column)
    if is_text(column):
        column = _parse(column, name, first_row)
    elif not (is_numeric(column) or column.type in (pa.bool_(), pa.null())):
        raise ValueError(f"Column {name!r} holds {column.type} values. Convert them to numbers.")
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())
