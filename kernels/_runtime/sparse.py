"""Checks SciPy's sparse matrices, through their own methods, and reads them in dense pieces."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import Array, lossless_float


def is_sparse(values: Any) -> bool:
    """Say whether values are a SciPy sparse matrix or array."""
    return hasattr(values, "tocsr")


def as_csr(values: Any, name: str, *, allow_nan: bool = False, is_graph: bool = False) -> Any:
    """Copy a sparse table as CSR floats, with sorted indices and no repeats.

    Stored zeros are dropped, except from a graph, where they are edges.
    """
    if values.ndim != 2 or 0 in values.shape:
        raise ValueError(f"{name} needs at least one row and one column, got shape {values.shape}.")
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got dtype {values.dtype}.")
    try:  # SciPy's own conversions check no bounds either
        matrix = values.copy()
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
            if (np.diff(matrix.indptr) < 0).any():  # which it overlooks if nothing is stored
                raise ValueError("indptr must not fall")
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}.") from error
    matrix = matrix.tocsr()
    matrix.sum_duplicates()  # in its own dtype, as in its dense form
    with np.errstate(over="ignore"):
        matrix = matrix.astype(lossless_float(matrix.dtype), copy=False)
    if not is_graph:
        matrix.eliminate_zeros()
    is_bad = np.isinf(matrix.data) if allow_nan else ~np.isfinite(matrix.data)
    if is_bad.any():
        at = is_bad.argmax()
        what = "NaN" if np.isnan(matrix.data[at]) else "infinity"
        row = np.searchsorted(matrix.indptr, at, "right") - 1
        raise ValueError(f"Input {name} contains {what} at row {row}, column {matrix.indices[at]}.")
    return matrix


def dense(matrix: Any) -> Array:
    """Give a few rows as an array, whether or not they are sparse."""
    return matrix.toarray() if is_sparse(matrix) else matrix


def like(model: Any, matrix: Any) -> Any:
    """Give a matrix dense or sparse, as a `model` is."""
    if not is_sparse(model):
        return dense(matrix)
    return matrix if is_sparse(matrix) else type(model)(matrix.astype(lossless_float(matrix.dtype)))


def stacked(matrices: Sequence[Any]) -> Any:
    """Put the rows of matrices, all dense or all CSR, one after another."""
    if len(matrices) == 1:
        return matrices[0]
    if not is_sparse(matrices[0]):
        return np.concatenate(matrices)
    from scipy.sparse import vstack  # whoever made the matrices has imported it

    return vstack(matrices, "csr")
