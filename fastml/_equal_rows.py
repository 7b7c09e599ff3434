"""Finds the rows of a table that are equal to each other."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .kernels._runtime import Array, is_sparse


class DistinctRows(NamedTuple):
    """A table's rows, sorted into sets of equal ones. The sets are in no particular order."""

    first_rows: Array  # for each set, the number of its first row
    codes: Array  # for each row, the number of its set


def distinct_rows(X: Any) -> DistinctRows:
    """Sort the rows of an array, a sparse matrix or a pandas frame into sets of equal ones.

    Missing values count as equal to each other, and so do 0.0 and -0.0.
    """
    if is_sparse(X):
        keys = _sparse_keys(X)
    elif hasattr(X, "iloc"):  # its columns may hold text, so their values are numbered first
        keys = _dense_keys(np.column_stack([column.factorize()[0] for _, column in X.items()]))
    else:
        keys = _dense_keys(np.asarray(X))
    _, first_rows, codes = np.unique(keys, return_index=True, return_inverse=True)
    return DistinctRows(first_rows, codes)


def _canonical(values: Array) -> Array:
    """Give equal numbers equal bytes."""
    if values.dtype.kind != "f":
        return values
    if values.itemsize > 8:  # a long double has padding bytes
        values = values.astype(np.float64)
    values = values + 0.0  # turns -0.0 into 0.0
    values[np.isnan(values)] = np.nan
    return values


def _dense_keys(rows: Array) -> Array:
    """View each row as one string of bytes, which sorts far faster than ``np.unique(axis=0)``."""
    rows = np.ascontiguousarray(_canonical(rows))
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()


def _sparse_keys(matrix: Any) -> Array:
    """Join each row's column numbers and values into one string of bytes."""
    rows = matrix.tocsr(copy=True)
    rows.sum_duplicates()
    values = _canonical(rows.data)
    keys = [
        rows.indices[start:stop].tobytes() + values[start:stop].tobytes()
        for start, stop in pairwise(rows.indptr.tolist())
    ]
    return np.array(keys, object)
