"""Refuses the columns that would silently turn into misleading numbers.

Converted to an array, a date becomes a count in whatever unit its column has, and a category
becomes its code.
"""

import datetime
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels import column_values
from ..kernels._runtime import Array

# How the names of dtypes begin in pandas, polars and Arrow, in lower case. The first match counts.
_KIND_OF_DTYPE_NAME = {
    ("timedelta", "duration"): "durations",
    ("date", "time", "period"): "dates or times",
    ("str", "large_string", "binary", "large_binary"): "text",
    ("categor", "enum", "dictionary"): "categories",
}
_KIND_OF_NUMPY_KIND = {
    "m": "durations",
    "M": "dates or times",
    "U": "text",
    "S": "text",
    "T": "text",
}
_KIND_OF_OBJECT = {
    (datetime.timedelta, np.timedelta64): "durations",
    (datetime.date, datetime.time, np.datetime64): "dates or times",
    (str, bytes): "text",
}
_ENCODE = (
    "put a OneHotEncoder or a TargetEncoder before the model, or an OrdinalEncoder if the values "
    "have an order"
)
_REMEDY_OF_KIND = {
    "durations": "Convert them to numbers in a unit of your choice, such as seconds.",
    "dates or times": "Convert them to numbers, such as the days since a fixed date.",
    "text": f"If it spells numbers, convert it to a numeric type. Otherwise {_ENCODE}.",
    "categories": f"To encode them, {_ENCODE}.",
}


def column_kind(dtype: Any) -> str | None:
    """Say what a pandas, polars, Arrow or NumPy dtype holds, if that is a known non-number."""
    if isinstance(dtype, np.dtype):
        return _KIND_OF_NUMPY_KIND.get(dtype.kind)
    name = str(getattr(dtype, "subtype", dtype)).lower()  # pandas's sparse dtypes wrap another
    for prefixes, kind in _KIND_OF_DTYPE_NAME.items():
        if name.startswith(prefixes):
            return kind
    return None


def check_numeric_columns(X: Any) -> None:
    """Refuse a table that has a column of dates, durations, text or categories, and name it."""
    if isinstance(X, list | tuple):
        X = np.array(X, object)  # otherwise, one text would turn all the numbers into text
    for position, (name, dtype) in enumerate(_names_and_dtypes(X)):
        kind = column_kind(dtype)
        if getattr(dtype, "kind", None) == "O" and kind is None:  # each value has its own type
            kind = _kind_of_objects(column_values(X, position))
        if kind is not None:
            raise ValueError(
                f"Column {name!r} holds {kind}, but this model needs numbers. "
                f"{_REMEDY_OF_KIND[kind]} Gradient boosting takes such a column of a data frame "
                "as it is."
            )


def _names_and_dtypes(X: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the columns of a table. An array's are named by their positions."""
    if hasattr(X, "column_names"):  # Arrow
        yield from zip(X.column_names, X.schema.types, strict=True)
    elif hasattr(X, "columns") and hasattr(X, "dtypes"):  # pandas or polars
        yield from zip(X.columns, X.dtypes, strict=True)
    elif isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind not in "biuf":
        yield from enumerate([X.dtype] * X.shape[1])


def _kind_of_objects(values: Array) -> str | None:
    types = set(map(type, values))
    for bases, kind in _KIND_OF_OBJECT.items():
        if any(issubclass(each, bases) for each in types):
            return kind
    return None
