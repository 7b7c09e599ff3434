"""Small operations on Arrow arrays."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array

Cells: TypeAlias = Any  # an Arrow array; pyarrow has no type annotations

_SPREADSHEET_ERRORS = pa.array(
    ["#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"]
)
_PLAIN_INTEGER = r"^(0|-?[1-9]\d{0,17})$"


def is_text(cells: Cells) -> bool:
    """Say whether an array holds strings."""
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def is_numeric(arrow_type: Any) -> bool:
    """Say whether an Arrow type holds numbers or booleans, or only nulls."""
    return (
        pa.types.is_floating(arrow_type)
        or pa.types.is_integer(arrow_type)
        or pa.types.is_boolean(arrow_type)
        or pa.types.is_decimal(arrow_type)
        or pa.types.is_null(arrow_type)
    )


def decoded(cells: Cells) -> Cells:
    """Undo any dictionary encoding, and give any text as Arrow's plain string type."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if is_text(cells):
        cells = cells.cast(pa.string())
    return cells


def as_floats(cells: Cells) -> Array:
    """Convert a numeric array to floats, with NaN for null. Only float32 stays float32."""
    if pa.types.is_decimal(cells.type):
        # Arrow's direct cast rounds twice, so that 0.07 would differ from the 0.07 of a CSV file.
        cells = cells.cast(pa.string())
    if cells.type != pa.float32():
        cells = cells.cast(pa.float64(), safe=False)
    return cells.to_numpy(zero_copy_only=False)


def trimmed(cells: Cells) -> Cells:
    """Strip the spaces around text, and turn empty text and NaN into null."""
    cells = decoded(cells)
    if is_text(cells):
        cells = pc.utf8_trim_whitespace(cells)
        is_empty = pc.equal(cells, "")
    else:
        is_empty = pc.is_null(cells, nan_is_null=True)
    return pc.if_else(is_empty, None, cells)


def are_spreadsheet_errors(cells: Cells) -> Array:
    """Mark the cells in which a formula failed. #N/A is not among them: it means missing."""
    cells = decoded(cells)
    if not is_text(cells):
        return np.zeros(len(cells), bool)
    return np.asarray(pc.is_in(cells, _SPREADSHEET_ERRORS))


def count_matches(cells: Cells, pattern: str) -> int:
    """Count the text cells in which a regular expression is found."""
    return pc.match_substring_regex(cells, pattern).true_count


def integers_if_lossless(cells: Cells) -> Cells:
    """Convert text to integers if each would print as it was typed, which 007 would not."""
    if is_text(cells) and pc.all(pc.match_substring_regex(cells, _PLAIN_INTEGER)).as_py():
        return cells.cast(pa.int64())
    return cells
