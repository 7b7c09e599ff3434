"""Checks `sample_weight` and `class_weight`, and turns them into a weight for each row."""

from typing import Any

import numpy as np

from .._sklearn import check_sample_weight
from ..kernels._runtime import Array


def checked_weights(sample_weight: Any, n_rows: int) -> Array:
    """Give a finite weight for each row, of which none is negative and not all are zero."""
    weights = check_sample_weight(
        sample_weight, np.empty((n_rows, 0)), dtype=np.float64, ensure_non_negative=True
    )
    if not np.isfinite(weights).all():  # scikit-learn can be configured not to look
        row = np.isfinite(weights).argmin()
        raise ValueError(f"sample_weight must be finite, but it is {weights[row]} in row {row}.")
    if not weights.any():  # its older releases let this through
        raise ValueError(
            "Sample weights must contain at least one non-zero number, but sample_weight is 0 in "
            "every row."
        )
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


def class_factors(
    class_weight: Any, classes: Array, codes: Array, weights: Array, may_name_others: bool = False
) -> Array:
    """Give each class's weight. "balanced" evens out the classes' sums of the rows' `weights`.

    scikit-learn's `compute_class_weight` is not used, since it takes the label "7" for a number.
    """
    if class_weight == "balanced":
        totals = np.bincount(codes, weights / weights.max(), minlength=len(classes))
        mean_total = totals.sum() / np.count_nonzero(totals)
        return np.divide(mean_total, totals, where=totals > 0, out=np.zeros_like(totals))

    weight_of_label = class_weight or {}
    labels = classes.tolist()
    # A key that is no class, beside a class that has no key, is probably a typing mistake.
    unlisted = [label for label in labels if label not in weight_of_label]
    if unlisted and set(weight_of_label) - set(labels) and not may_name_others:
        raise ValueError(
            f"The classes, {unlisted}, are not in class_weight, which names others. Check the "
            "spelling and the type of its keys."
        )
    factors = np.array([weight_of_label.get(label, 1) for label in labels], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all() or not factors.any():
        raise ValueError(
            f"class_weight must be finite, not negative, and not all zero, got {class_weight}."
        )
    return factors


def class_row_weights(
    class_weight: Any,
    classes: list[Array],
    codes: list[Array],
    sample_weight: Array,
    may_name_others: bool = False,
) -> Array:
    """Multiply each row's weight by that of its class. The lists have an entry for each output."""
    if not isinstance(class_weight, list):
        class_weight = [class_weight] * len(classes)
    if len(class_weight) != len(classes):
        raise ValueError(
            f"A list as class_weight needs an entry for each output, but it has "
            f"{len(class_weight)} for {len(classes)}."
        )
    weights = sample_weight / sample_weight.max()
    for output, of_output in enumerate(class_weight):
        factors = class_factors(
            of_output, classes[output], codes[output], sample_weight, may_name_others
        )
        weights = weights * factors[codes[output]]
    if not (weights.any() and np.isfinite(weights).all()):
        raise ValueError(
            "class_weight and sample_weight leave no row a usable weight. Their product must be "
            "finite, and above zero for some row."
        )
    return weights
