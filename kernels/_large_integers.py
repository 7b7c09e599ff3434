"""Finds the integers that float64 would round, in an array or in a data frame of any library."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np

from ._runtime import Array, is_sparse

_MAX_EXACT_INTEGER = 2**53  # float64 holds every integer up to here
METRICS_OF_EQUALITY = ("hamming", "jaccard")


def check_large_integers(X: Any, rows: Any, metric: Any) -> None:
    """Look for integers in `X` that float64 would round. `rows` is `X` as a numeric matrix.

    A metric that tests for equality refuses them. Any other warns if two of them become equal.
    """
    for position in _columns_of_large_values(X, rows):
        integers = {
            int(value) for value in column_values(X, position) if isinstance(value, Integral)
        }
        largest = max(integers, key=abs, default=0)
        if abs(largest) <= _MAX_EXACT_INTEGER:
            continue
        names = getattr(X, "column_names", getattr(X, "columns", range(rows.shape[1])))
        found = (
            f"Column {names[position]!r} holds integers above 2**53, such as {largest}. Distances "
            "are computed in float64, which cannot tell such integers apart."
        )
        if metric in METRICS_OF_EQUALITY:
            raise ValueError(
                f"{found} For hashes or packed bits, pass np.unpackbits(X.view(np.uint8), axis=1). "
                "For identifiers, number them from 0 first."
            )
        if len(set(map(float, integers))) < len(integers):
            message = f"{found} Some become equal. To keep them apart, subtract a common offset."
            warnings.warn(message, stacklevel=2)


def _columns_of_large_values(X: Any, rows: Any) -> list[int]:
    """Find the columns that may have held such integers, at little cost if there are none."""
    holds_floats = (isinstance(X, np.ndarray) or is_sparse(X)) and X.dtype.kind == "f"
    values = rows.data if is_sparse(rows) else rows
    if holds_floats or values.itemsize < 8 or values.size == 0:
        return []
    if values.min() > -_MAX_EXACT_INTEGER and values.max() < _MAX_EXACT_INTEGER:
        return []
    is_large = np.abs(values, dtype=np.float64) >= _MAX_EXACT_INTEGER
    if is_sparse(rows):
        return np.unique(rows.indices[is_large]).tolist()
    return np.flatnonzero(is_large.any(axis=0)).tolist()


def column_values(X: Any, position: int) -> Array:
    """Give the values of one column as Python objects, which have not been rounded."""
    if is_sparse(X):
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
