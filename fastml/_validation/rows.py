"""Checks the table `X`.

A function that takes an estimator also checks the table's width and column names against the
estimator's. With ``reset=True``, as in `fit`, it records them instead.
"""

import sys
import warnings
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_array, check_non_negative, validate_data

from .._sklearn import safe_indexing
from ..kernels import check_large_integers
from ..kernels._runtime import Array, as_csr, as_matrix, as_real, check_finite
from .columns import check_numeric_columns


def numeric_matrix(X: Any, *, allow_nan: bool = False) -> Array:
    """Give a dense table of finite numbers as an array, for a function that has no estimator."""
    check_numeric_columns(X)
    return as_matrix(X, "X", allow_nan=allow_nan)


def dense_rows(estimator: Any, X: Any, *, reset: bool) -> Array:
    """Give a dense table of numbers as an array of the same dtype. Its values are not checked."""
    if isinstance(X, list) and (array := np.asarray(X)).dtype.kind in "biuf":
        X = array
    is_plain = type(X) is np.ndarray and X.dtype.kind in "biuf" and X.ndim == 2 and X.size > 0
    if is_plain and not hasattr(estimator, "feature_names_in_"):
        # scikit-learn's checks take longer than a small fit or prediction.
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    check_numeric_columns(X)
    checked = validate_data(estimator, _batch_as_table(X), reset=reset, ensure_all_finite=False)
    return as_real(checked, "X", 2)


def any_rows(estimator: Any, X: Any, *, reset: bool, allow_nan: bool = False) -> Any:
    """Do as `dense_rows`, but take a sparse matrix too, and give a checked CSR copy of it."""
    matrix = _as_sparse(X)
    if matrix is None:
        return dense_rows(estimator, X, reset=reset)
    rows = as_csr(matrix, "X", allow_nan=allow_nan)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return rows


def sparse_rows(X: Any, name: str, metric: Any) -> Any:
    """Give a checked CSR copy of a sparse matrix, for a search under `metric`."""
    is_graph = metric == "precomputed"
    if is_graph and X.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported due to "
            "its handling of explicit zeros. Build the graph in CSR format."
        )
    return as_csr(X, name, allow_nan=metric == "nan_euclidean", is_graph=is_graph)


def search_rows(estimator: Any, X: Any, metric: Any, *, reset: bool) -> Any:
    """Do as `any_rows`, for a search under `metric`. The index checks for NaN as it copies."""
    matrix = _as_sparse(X)
    if matrix is None:
        rows = dense_rows(estimator, X, reset=reset)
    else:
        rows = sparse_rows(matrix, "X", metric)
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    check_large_integers(X, rows, metric)
    if metric == "precomputed":
        check_non_negative(rows, "precomputed distance matrix.")
    if metric == "jaccard" and reset:
        _warn_if_packed(rows)
    return rows


def query_rows(estimator: Any, X: Any, metric: Any, *, reset: bool) -> Any:
    """Do as `search_rows`, and refuse infinity, and NaN unless the metric takes it."""
    rows = search_rows(estimator, X, metric, reset=reset)
    check_finite(rows, "X", allow_nan=metric == "nan_euclidean")
    return rows


def indexable_rows(X: Any) -> Any:
    """Give a table whose rows `take` can select. Frames keep their names and their types.

    This is for an estimator that wraps another one, and leaves the other checks to it.
    """
    if hasattr(X, "columns"):
        return _batch_as_table(X)
    return check_array(
        X,
        accept_sparse=["csr", "csc"],
        dtype=None,
        ensure_all_finite=False,
        ensure_2d=False,
        allow_nd=True,
    )


def learner_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Do as `indexable_rows`, and check or record the names and the width of a table."""
    rows = indexable_rows(X)
    is_table = len(rows.shape) > 1  # and not, say, a list of texts
    return validate_data(estimator, rows, reset=reset, skip_check_array=True, ensure_2d=is_table)


def take(X: Any, rows: Array | None, axis: int = 0) -> Any:
    """Select rows, or columns, of anything from `indexable_rows`. None selects all."""
    if rows is None:
        return X
    if type(X) is np.ndarray and axis == 0:
        return X[rows]  # scikit-learn first asks whether it is any kind of frame, which is slow
    return safe_indexing(X, rows, axis=axis)


def _batch_as_table(X: Any) -> Any:
    """Wrap an Arrow batch in a table, since scikit-learn overlooks a batch's column names."""
    pyarrow = sys.modules.get("pyarrow")
    if pyarrow is not None and isinstance(X, pyarrow.RecordBatch):
        return pyarrow.table(X)
    return X


def _warn_if_packed(rows: Any) -> None:
    """Warn of what looks like packed bits or hashes, most of which Jaccard would find equal."""
    if rows.dtype.kind == "u" and rows.max() > 1:
        warnings.warn(
            f"X holds unsigned integers up to {rows.max()}, but the jaccard metric only asks "
            "whether a value is zero. For packed bits or hashes, pass "
            "np.unpackbits(X.view(np.uint8), axis=1). Otherwise pass X > 0.",
            DataConversionWarning,
            stacklevel=2,
        )


def _as_sparse(X: Any) -> Any:
    """Give a sparse matrix as it is, and a pandas frame of sparse columns as one. Else None."""
    if issparse(X):
        return X
    if not (hasattr(X, "columns") and hasattr(getattr(X, "sparse", None), "to_coo")):
        return None
    check_numeric_columns(X)
    if all(dtype.fill_value == 0 for dtype in X.dtypes):
        return X.sparse.to_coo()
    return csr_array(X.to_numpy(float))
