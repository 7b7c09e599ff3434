"""Checks and converts SciPy's sparse matrices, through their own methods."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import Array, first_non_finite, is_sparse, lossless_float, non_finite_error


def _checked_copy(values: Any, name: str) -> Any:
    """Copy a sparse matrix, and check its indices: SciPy's conversions check no bounds either."""
    try:
        matrix = values.copy()
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
            # SciPy overlooks this if the matrix stores no value.
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("indptr must be a non-decreasing sequence")
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}.") from error
    return matrix


def as_csr(values: Any, name: str, *, allow_nan: bool = False, is_graph: bool = False) -> Any:
    """Copy a sparse table as finite CSR floats, with sorted indices and no duplicate entries.

    Stored zeros are dropped, except from a graph, where they are edges.
    """
    if values.ndim != 2 or 0 in values.shape:
        raise ValueError(f"{name} needs at least one row and one column, got shape {values.shape}.")
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got dtype {values.dtype}.")
    matrix = _checked_copy(values, name).tocsr()
    matrix.sum_duplicates()  # before the cast, so that the sums are those of its dense form
    with np.errstate(over="ignore"):
        matrix = matrix.astype(lossless_float(matrix.dtype), copy=False)
    if not is_graph:
        matrix.eliminate_zeros()
    position = first_non_finite(matrix.data, allow_nan)
    if position is not None:
        row = int(np.searchsorted(matrix.indptr, position, "right")) - 1
        raise non_finite_error(name, matrix.data[position], row, matrix.indices[position])
    return matrix


def dense(matrix: Any) -> Array:
    """Return a matrix as a dense array. Pass only a few rows if it is sparse."""
    return matrix.toarray() if is_sparse(matrix) else matrix


def like(model: Any, matrix: Any) -> Any:
    """Make `matrix` sparse if the matrix `model` is sparse, and dense if that is dense."""
    if not is_sparse(model):
        return dense(matrix)
    if is_sparse(matrix):
        return matrix
    return type(model)(matrix.astype(lossless_float(matrix.dtype)))


def stacked(matrices: Sequence[Any]) -> Any:
    """Stack matrices vertically. They must be all dense or all CSR."""
    if len(matrices) == 1:
        return matrices[0]
    if not is_sparse(matrices[0]):
        return np.concatenate(matrices)
    from scipy.sparse import vstack  # whoever made the matrices has imported it

    return vstack(matrices, "csr")
