"""The rows that a booster trains or validates on, and how it reads their weights.

A weight says how many times its row counts. That matters wherever a sum of weights meets a fixed
number, such as `l2_regularization`. Weights that average less than 1 cannot be counts, so they are
read as relative, and scaled up.
"""

from typing import Any, NamedTuple

import numpy as np

from .._validation import checked_weights, take, weighted_rows
from ..kernels._runtime import Array


class Dataset(NamedTuple):
    """Rows with their targets and their weights. No weight is zero."""

    X: Any
    y: Array
    weights: Array  # sample weights times class weights: what the loss uses
    groups: Array | None = None
    sample_weights: Array | None = None  # without class weights; None if the user gave none

    def subset(self, rows: Array) -> "Dataset":
        """Select rows by their indices."""
        return Dataset(
            take(self.X, rows),
            self.y[rows],
            self.weights[rows],
            _take_if_given(self.groups, rows),
            _take_if_given(self.sample_weights, rows),
        )


def weighted_dataset(
    X: Any,
    y: Array,
    sample_weights: Array | None,
    class_weights: Array | None,
    groups: Array | None,
) -> Dataset:
    """Combine each row's sample weight and class weight, and leave out the rows of weight zero."""
    rows = _rows_with_weight(sample_weights, class_weights, len(y))
    y = take(y, rows)
    weights = np.broadcast_to(1.0, len(y))
    if sample_weights is not None:
        sample_weights = _scaled_up(take(sample_weights, rows), min_mean=1.0)
        weights = sample_weights
    if class_weights is not None:
        # This comes second, so that whole sample weights still equal repeated rows.
        products = checked_weights(weights * take(class_weights, rows), len(y))
        weights = _scaled_up(products, min_mean=_mean(weights))
    return Dataset(take(X, rows), y, weights, _take_if_given(groups, rows), sample_weights)


def _rows_with_weight(
    sample_weights: Array | None, class_weights: Array | None, n_rows: int
) -> Array | None:
    """Give the indices of the rows whose weight is not zero, or None if that is all of them."""
    if class_weights is None:
        return weighted_rows(sample_weights, n_rows)[0]
    has_weight = class_weights > 0
    if sample_weights is not None:
        has_weight &= sample_weights > 0
    return weighted_rows(has_weight, n_rows)[0]


def _take_if_given(values: Array | None, rows: Array | None) -> Array | None:
    return None if values is None else take(values, rows)


def _mean(weights: Array) -> float:
    """Give the mean, even of weights whose sum would overflow."""
    heaviest = weights.max()
    with np.errstate(under="ignore"):
        return float(heaviest * (weights / heaviest).mean())


def _scaled_up(weights: Array, min_mean: float) -> Array:
    """Scale weights up to a mean of `min_mean`, unless they already reach it."""
    if _mean(weights) >= min_mean:
        return weights
    relative = weights / weights.max()
    return relative * (min_mean / relative.mean())
