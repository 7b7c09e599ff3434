"""Turns a column into class labels that come back as they were typed."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array
from .numbers import any_numbers, decoded, is_text
from .source import quoted

_INTEGER = r"^(0|-?[1-9]\d{0,17})$"  # which prints just as it was typed


def trimmed(column: Any) -> Any:
    """Give labels without surrounding spaces, and with null for an empty one."""
    column = decoded(column)
    column = pc.utf8_trim_whitespace(column) if is_text(column) else column
    is_empty = pc.equal(column, "") if is_text(column) else pc.is_null(column, nan_is_null=True)
    return pc.if_else(is_empty, None, column)


def to_classes(labels: Any, rows: Array, path: str, name: str, regressor: str) -> Array:
    """Refuse a missing label. Text stays text, unless it is all plain integers."""
    labels = trimmed(labels)
    distinct = labels.unique().drop_null()
    values = any_numbers(distinct.cast(pa.string()))
    are_numbers = np.isfinite(values).any() and not np.isinf(values).any()
    markers = distinct.filter(np.isnan(values) & are_numbers)  # among words, NA may be Namibia
    is_missing = pc.or_(pc.is_null(labels), pc.is_in(labels, markers))
    if (row := pc.index(is_missing, True).as_py()) >= 0:
        cell = labels[row].as_py()
        problem = "empty" if cell is None else f"missing ({quoted(str(cell))})"
        raise ValueError(f"{path}, row {rows[row]}, column {quoted(name)}: the label is {problem}.")
    n_fractions = np.count_nonzero(values[np.isfinite(values)] % 1)
    message = f"Column {quoted(name)} holds {len(distinct):,} different numbers"
    if len(distinct) > max(20, len(labels) // 4) and 2 * n_fractions > len(distinct):
        raise ValueError(f"{message}, not classes. Use --model {regressor}.")
    if are_numbers and len(distinct) > max(20, len(labels) ** 0.5):
        warnings.warn(
            f"{message}, each now a class. For amounts, use --model {regressor}.", stacklevel=1
        )
    if pa.types.is_floating(labels.type) and n_fractions:
        labels = labels.cast(pa.string())
    elif is_text(labels) and pc.all(pc.match_substring_regex(distinct, _INTEGER)).as_py():
        labels = labels.cast(pa.int64())
    return np.asarray(labels.to_numpy(zero_copy_only=False))
