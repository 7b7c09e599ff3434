"""Checks labels, regression targets and groups, and numbers the labels and the groups."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_consistent_length

from ..kernels._runtime import Array, check_finite


def targets_for(X: Any, y: Any, *, multi_output: bool = False, name: str = "y") -> Array:
    """Check that `y` has an entry, or with `multi_output` a row of entries, for each row of `X`."""
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    if issparse(y):
        raise TypeError(f"{name} is sparse, but only dense input is supported: use .toarray().")
    targets = np.asarray(y)
    if targets.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but {name} holds complex numbers.")
    if not multi_output:
        targets = without_column_axis(targets)
    max_ndim = 2 if multi_output else 1
    if not 1 <= targets.ndim <= max_ndim or targets.size == 0:
        entry = "a target, or a row of targets," if multi_output else "one target"
        raise ValueError(
            f"{name} should be a 1d array, got an array of shape {targets.shape}. Pass {entry} "
            "for each row."
        )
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
    if np.asarray(y).dtype.kind in "mM":
        raise ValueError(
            f"{name} must hold numbers for regression, but it holds dates or durations. "
            "Convert them to numbers in a unit of your choice, such as days."
        )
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
    if y.dtype.kind == "O":
        classes, codes = _encode_objects(y)
    else:
        classes, codes = np.unique(y, return_inverse=True)
    if isinstance(classes[0], float | np.floating) and (classes % 1 != 0).any():
        raise ValueError(
            "Unknown label type: continuous. A classifier needs discrete classes, but y holds "
            "fractions. To predict numbers, use a regressor."
        )
    return classes, codes.astype(np.int32)


def _encode_objects(y: Array) -> tuple[Array, Array]:
    """Sort only the distinct labels, since `np.unique` would sort every Python object."""
    distinct = set(y)
    try:
        if any(label is None or label != label for label in distinct):
            raise TypeError("a label is missing")  # as comparing pandas.NA does
        code_of_label = {label: code for code, label in enumerate(sorted(distinct))}
    except TypeError as error:
        types = ", ".join(sorted({type(label).__name__ for label in distinct}))
        raise ValueError(
            f"y has missing labels, or ones with no order. Its types: {types}. Drop the rows that "
            "have no label, and give the others one type."
        ) from error
    classes = np.fromiter(code_of_label, object)
    return classes, np.fromiter(map(code_of_label.__getitem__, y), np.int32)


def label_codes(classes: Array, labels: Any) -> Array:
    """Give the position of each label among the sorted `classes`. An unknown label is an error."""
    values = np.asarray(labels).ravel()
    try:
        codes = np.minimum(np.searchsorted(classes, values), len(classes) - 1)
        unknown = values[classes[codes] != values]
    except TypeError:  # they cannot even be compared with the classes
        unknown = values
    if unknown.size:
        label = unknown[:1].tolist()[0]
        raise ValueError(
            f"The label {label!r} is not among the classes seen in fit, such as "
            f"{classes[:1].tolist()[0]!r}. Check its spelling and its type, or leave its rows out."
        )
    return codes


def natural_labels(labels: Any) -> Any:
    """Give a numeric dtype to numbers that are held as objects, which scikit-learn cannot score."""
    holds_objects = getattr(labels, "dtype", None) == np.dtype(object) and len(labels) > 0
    if holds_objects and isinstance(np.ravel(labels)[0], Real | np.bool_):
        return np.array(np.asarray(labels).tolist())
    return labels


def group_codes(groups: Any, n_rows: int) -> Array | None:
    """Number the rows' groups from 0. None stays None."""
    if groups is None:
        return None
    values = np.asarray(groups)
    if values.shape != (n_rows,):
        raise ValueError(
            f"groups must have shape {(n_rows,)}, got {values.shape}. Pass a group for each row."
        )
    message = "groups has missing values, or ones of mixed types. Give each row a group."
    try:
        distinct, codes = np.unique(values, return_inverse=True)
        has_missing = (distinct != distinct).any()
    except TypeError as error:
        raise ValueError(message) from error
    if has_missing:
        raise ValueError(message)
    return codes
