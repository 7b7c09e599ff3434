"""Turns users' tables, labels and weights into checked arrays."""

import sys
import warnings
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_non_negative,
    validate_data,
)

from ._sklearn import check_sample_weight, safe_indexing
from .kernels._runtime import Array, as_csr, as_real, check_finite


def _recognised(X: Any) -> Any:
    """Wrap an Arrow batch in a table, since scikit-learn overlooks a batch's column names."""
    arrow = sys.modules.get("pyarrow")
    return arrow.table(X) if arrow and isinstance(X, arrow.RecordBatch) else X


def _refuse_categories(X: Any) -> None:
    """Their codes would be taken for amounts."""
    names = getattr(X, "column_names", getattr(X, "columns", ()))
    kinds = X.schema.types if hasattr(X, "column_names") else getattr(X, "dtypes", ())
    for name, kind in zip(names, kinds if len(names) else (), strict=False):
        if type(kind).__name__ in ("CategoricalDtype", "Categorical", "Enum", "DictionaryType"):
            raise ValueError(
                f"Column {name!r} holds categories. Put a OneHotEncoder or a TargetEncoder before "
                "the model, or if they have an order an OrdinalEncoder."
            )


def _as_sparse(X: Any) -> Any:
    """Give a sparse matrix, or a frame of pandas's sparse columns as one; otherwise None."""
    if hasattr(X, "columns") and hasattr(getattr(X, "sparse", None), "to_coo"):
        are_zeros = all(kind.fill_value == 0 for kind in X.dtypes)
        return X.sparse.to_coo() if are_zeros else csr_array(X.to_numpy(float))
    return X if issparse(X) else None


def dense_rows(estimator: Any, X: Any, *, reset: bool) -> Array:
    """Check a table's names and width against the estimator's, or record them; keep its dtype."""
    is_plain = type(X) is np.ndarray and X.dtype.kind in "biuf" and X.ndim == 2 and X.size
    if is_plain and not hasattr(estimator, "feature_names_in_"):
        # scikit-learn's checks take longer than a small fit or prediction.
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    _refuse_categories(X)
    checked = validate_data(estimator, _recognised(X), reset=reset, ensure_all_finite=False)
    return as_real(checked, "X", 2)


def any_rows(estimator: Any, X: Any, *, reset: bool, allow_nan: bool = False) -> Any:
    """Do as `dense_rows`, but take a sparse matrix too, and give it as `as_csr` does."""
    if (matrix := _as_sparse(X)) is None:
        return dense_rows(estimator, X, reset=reset)
    rows = as_csr(matrix, "X", allow_nan=allow_nan)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return rows


def sparse_rows(X: Any, name: str, metric: Any) -> Any:
    """Do as `as_csr`, for a metric."""
    if metric == "precomputed" and X.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported due to "
            "its handling of explicit zeros"
        )
    return as_csr(X, name, allow_nan=metric == "nan_euclidean", is_graph=metric == "precomputed")


def search_rows(estimator: Any, X: Any, metric: Any, *, reset: bool) -> Any:
    """Do as `any_rows`, for a metric."""
    if (matrix := _as_sparse(X)) is not None:
        rows = sparse_rows(matrix, "X", metric)
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    else:
        rows = dense_rows(estimator, X, reset=reset)
    if metric == "precomputed":
        check_non_negative(rows, "precomputed distance matrix.")
    return rows


def query_rows(estimator: Any, X: Any, metric: Any, *, reset: bool) -> Any:
    """Do as `search_rows`, and refuse the cells that the metric cannot take."""
    rows = search_rows(estimator, X, metric, reset=reset)
    check_finite(rows, "X", allow_nan=metric == "nan_euclidean")
    return rows


def indexable_rows(X: Any) -> Any:
    """Make rows selectable and leave the rest to a learner: frames keep their names and types."""
    if hasattr(X, "columns"):
        return _recognised(X)
    return check_array(
        X,
        accept_sparse=["csr", "csc"],
        dtype=None,
        ensure_all_finite=False,
        ensure_2d=False,
        allow_nd=True,
    )


def learner_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Do as `indexable_rows`, and check or record the names and width of a table."""
    rows = indexable_rows(X)
    return validate_data(
        estimator, rows, reset=reset, skip_check_array=True, ensure_2d=len(rows.shape) > 1
    )


def take(X: Any, rows: Array | None, axis: int = 0) -> Any:
    """Select rows of anything from `indexable_rows`; None selects all."""
    if rows is None:
        return X
    # scikit-learn first asks whether an array is any kind of data frame, which is slow.
    return X[rows] if type(X) is np.ndarray and not axis else safe_indexing(X, rows, axis=axis)


def targets_for(X: Any, y: Any, *, multi_output: bool = False, name: str = "y") -> Array:
    """Check that `y` has an entry, or with `multi_output` a row of entries, for each row of `X`."""
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    if issparse(y):
        raise TypeError(f"{name} is sparse, but only dense input is supported: use .toarray().")
    targets = np.asarray(y)
    if targets.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if not multi_output:
        targets = without_column_axis(targets)
    if not 1 <= targets.ndim <= 1 + multi_output or targets.size == 0:
        raise ValueError(f"{name} should be a 1d array, got an array of shape {targets.shape}.")
    check_consistent_length(X, targets)
    return targets


def without_column_axis(y: Array) -> Array:
    """Flatten a single column, with the warning that scikit-learn gives."""
    if y.shape[1:] != (1,):
        return y
    message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
    warnings.warn(message, DataConversionWarning, stacklevel=4)
    return y[:, 0]


def numeric_targets(y: Array, name: str = "y") -> Array:
    """Copy regression targets as finite float64."""
    try:
        values = np.array(y, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers for regression: {error}") from error
    check_finite(values.reshape(len(values), -1), name)
    return values


def encode_labels(y: Array) -> tuple[Array, Array]:
    """Give the sorted classes of 1D labels, and each label's position among them."""
    if y.dtype.kind == "f":
        check_finite(y[:, np.newaxis], "y")
    if y.dtype.kind != "O":
        classes, codes = np.unique(y, return_inverse=True)
    else:  # sorting every Python object would be slow
        distinct = set(y)
        try:
            if any(label is None or label != label for label in distinct):
                raise TypeError("a label is missing")
            positions = {label: code for code, label in enumerate(sorted(distinct))}
        except TypeError as error:
            kinds = ", ".join(sorted({type(label).__name__ for label in distinct}))
            raise ValueError(
                f"y has missing labels, or ones with no order. Its types: {kinds}."
            ) from error
        classes = np.fromiter(positions, object)
        codes = np.fromiter(map(positions.__getitem__, y), np.int32)
    if isinstance(classes[0], float | np.floating) and (classes % 1 != 0).any():
        raise ValueError("Unknown label type: continuous. A classifier needs discrete classes.")
    return classes, codes.astype(np.int32)


def natural_labels(labels: Any) -> Any:
    """Give numbers that are held as objects a dtype, without which scikit-learn scores none."""
    is_boxed = getattr(labels, "dtype", None) == np.dtype(object) and len(labels)
    if is_boxed and isinstance(np.ravel(labels)[0], Real | np.bool_):
        return np.array(np.asarray(labels).tolist())
    return labels


def group_codes(groups: Any, n_rows: int) -> Array | None:
    """Number the rows' groups from 0, if there are any."""
    if groups is None:
        return None
    values = np.asarray(groups)
    if values.shape != (n_rows,):
        raise ValueError(f"groups must have shape {(n_rows,)}, got {values.shape}.")
    try:
        distinct, codes = np.unique(values, return_inverse=True)
        if (distinct != distinct).any():
            raise TypeError("NaN")
    except TypeError as error:
        raise ValueError("groups has missing values, or ones of mixed types.") from error
    return codes


def label_codes(classes: Array, labels: Any) -> Array:
    """Give the position of each label among sorted `classes`, all of which must be known."""
    values = np.asarray(labels).ravel()
    try:
        codes = np.minimum(np.searchsorted(classes, values), len(classes) - 1)
        unknown = values[classes[codes] != values]
    except TypeError:
        unknown = values
    if unknown.size:
        raise ValueError(
            f"The label {unknown[:1].tolist()[0]!r} is not among the classes seen in fit."
        )
    return codes


def checked_weights(sample_weight: Any, n_rows: int) -> Array:
    """Give a finite weight for each row, of which none is negative and not all are zero."""
    weights = check_sample_weight(
        sample_weight, np.empty((n_rows, 0)), dtype=np.float64, ensure_non_negative=True
    )
    if not np.isfinite(weights).all():  # scikit-learn can be configured not to look
        raise ValueError("sample_weight must be finite.")
    if not weights.any():  # which older releases of it let through
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def weighted_rows(sample_weight: Any, n_rows: int) -> tuple[Array | None, Array]:
    """Give the rows whose weight is not zero (None for all of them), and their weights."""
    if sample_weight is None:
        return None, np.broadcast_to(1.0, n_rows)
    weights = checked_weights(sample_weight, n_rows)
    if weights.all():
        return None, weights
    rows = np.flatnonzero(weights)
    return rows, weights[rows]


def class_factors(class_weight: Any, classes: Array, codes: Array, weights: Array) -> Array:
    """Give each class's weight. "balanced" evens out the classes' sums of the rows' `weights`."""
    if class_weight == "balanced":
        totals = np.bincount(codes, weights / weights.max(), len(classes))
        return np.divide(
            totals.sum() / np.count_nonzero(totals), totals, where=totals > 0, out=0 * totals
        )
    # scikit-learn's function would take the label "7" for the number.
    given, labels = class_weight or {}, classes.tolist()
    if set(given) - set(labels) and (unnamed := [each for each in labels if each not in given]):
        raise ValueError(f"The classes, {unnamed}, are not in class_weight, which names others.")
    factors = np.array([given.get(label, 1) for label in labels], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all() or not factors.any():
        raise ValueError("class_weight must be finite, not negative, and not all zero.")
    return factors


def class_row_weights(
    class_weight: Any, classes: list[Array], columns: list[Array], given: Array
) -> Array:
    """Multiply the `given` weights by that of each of a row's labels, one for each output."""
    each = class_weight if isinstance(class_weight, list) else [class_weight] * len(classes)
    if len(each) != len(classes):
        raise ValueError("A list as class_weight needs an entry for each output.")
    weights = given / given.max()
    for of_output, labels, codes in zip(each, classes, columns, strict=True):
        weights = weights * class_factors(of_output, labels, codes, given)[codes]
    if not (weights.any() and np.isfinite(weights).all()):
        raise ValueError("class_weight and sample_weight leave no row a usable weight.")
    return weights
