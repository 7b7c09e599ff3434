"""Refuses the columns that would silently turn into misleading numbers.

Converted to an array, a date becomes a count in whatever unit its column has, a category becomes
its code, and a large integer is rounded.
"""

import datetime
import warnings
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse

from ..kernels._runtime import Array

_MAX_EXACT_INTEGER = 2**53  # float64 holds every integer up to here
_METRICS_OF_EQUALITY = ("hamming", "jaccard")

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
            kind = _kind_of_objects(_column(X, position))
        if kind is not None:
            raise ValueError(
                f"Column {name!r} holds {kind}, but this model needs numbers. "
                f"{_REMEDY_OF_KIND[kind]} Gradient boosting takes such a column of a data frame "
                "as it is."
            )


def check_large_integers(X: Any, rows: Any, metric: Any) -> None:
    """Look for integers in `X` that float64 would round. `rows` is `X` as a numeric matrix.

    A metric that tests for equality refuses them. Any other warns if two of them become equal.
    """
    for position in _columns_of_large_values(X, rows):
        integers = {int(value) for value in _column(X, position) if isinstance(value, Integral)}
        largest = max(integers, key=abs, default=0)
        if abs(largest) <= _MAX_EXACT_INTEGER:
            continue
        names = getattr(X, "column_names", getattr(X, "columns", range(rows.shape[1])))
        found = (
            f"Column {names[position]!r} holds integers above 2**53, such as {largest}. Distances "
            "are computed in float64, which cannot tell such integers apart."
        )
        if metric in _METRICS_OF_EQUALITY:
            raise ValueError(
                f"{found} For hashes or packed bits, pass np.unpackbits(X.view(np.uint8), axis=1). "
                "For identifiers, number them from 0 first."
            )
        if len(set(map(float, integers))) < len(integers):
            message = f"{found} Some become equal. To keep them apart, subtract a common offset."
            warnings.warn(message, stacklevel=2)


def _columns_of_large_values(X: Any, rows: Any) -> list[int]:
    """Find the columns that may have held such integers, at little cost if there are none."""
    holds_floats = (isinstance(X, np.ndarray) or issparse(X)) and X.dtype.kind == "f"
    values = rows.data if issparse(rows) else rows
    if holds_floats or values.itemsize < 8 or values.size == 0:
        return []
    if values.min() > -_MAX_EXACT_INTEGER and values.max() < _MAX_EXACT_INTEGER:
        return []
    is_large = np.abs(values, dtype=np.float64) >= _MAX_EXACT_INTEGER
    if issparse(rows):
        return np.unique(rows.indices[is_large]).tolist()
    return np.flatnonzero(is_large.any(axis=0)).tolist()


def _names_and_dtypes(X: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the columns of a table. An array's are named by their positions."""
    if hasattr(X, "column_names"):  # Arrow
        yield from zip(X.column_names, X.schema.types, strict=True)
    elif hasattr(X, "columns") and hasattr(X, "dtypes"):  # pandas or polars
        yield from zip(X.columns, X.dtypes, strict=True)
    elif isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind not in "biuf":
        yield from enumerate([X.dtype] * X.shape[1])


def _column(X: Any, position: int) -> Array:
    """Give the values of one column as Python objects, which have not been rounded."""
    if issparse(X):
        column = X.tocsr()[:, [position]].data
    elif hasattr(X, "iloc"):
        column = X.iloc[:, position]
    elif hasattr(X, "column_names"):
        column = X.column(position)
    elif isinstance(X, list | tuple):
        column = [row[position] for row in X]
    else:
        column = X[:, position]
    return np.asarray(column, object).ravel()


def _kind_of_objects(values: Array) -> str | None:
    types = set(map(type, values))
    for bases, kind in _KIND_OF_OBJECT.items():
        if any(issubclass(each, bases) for each in types):
            return kind
    return None
