"""Turns a column into class labels that come back as they were typed."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array
from .numbers import decoded, is_text
from .source import Batch, quoted

_INTEGER = r"^(0|-?[1-9]\d{0,17})$"  # which prints just as it was typed
_FRACTION = r"^[-+]?\d*[.,]\d+([eE][-+]?\d+)?$"


def read_labels(batch: Batch, path: str, name: str) -> Any:
    """Give a batch's last column without surrounding spaces; refuse an empty cell."""
    column = decoded(batch.columns[-1])
    if is_text(column):
        column = pc.utf8_trim_whitespace(column)
        empty = pc.fill_null(pc.equal(column, ""), True)
    else:
        empty = pc.is_null(column, nan_is_null=True)
    if pc.any(empty).as_py():
        row = batch.rows[pc.index(empty, True).as_py()]
        raise ValueError(f"{path}, row {row}, column {quoted(name)}: the label is empty.")
    return column


def to_classes(chunks: list[Any], name: str) -> Array:
    """Join the labels. Text stays text, unless it is all plain integers, which sort as numbers."""
    labels = pa.concat_arrays(chunks)
    if pa.types.is_floating(labels.type) and (labels.to_numpy() % 1).any():
        labels = labels.cast(pa.string())
    if is_text(labels):
        distinct = labels.unique()
        are_many = len(distinct) > max(20, len(labels) // 4)
        if pc.all(pc.match_substring_regex(distinct, _INTEGER)).as_py():
            labels = labels.cast(pa.int64())
        elif are_many and pc.mean(pc.match_substring_regex(distinct, _FRACTION)).as_py() > 0.5:
            raise ValueError(
                f"Column {quoted(name)} holds {len(distinct):,} different numbers, not "
                "classes. Use --model knn-regressor."
            )
    return np.asarray(labels.to_numpy(zero_copy_only=False))
