"""Helpers for estimators that wrap another one."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from ._neighbors.base import NeighborsBase
from ._validation import take
from .kernels._runtime import Array

MAX_SEED = np.iinfo(np.int32).max


def seeded_clone(estimator: Any, rng: np.random.RandomState, *, keep_set: bool = False) -> Any:
    """Clone an estimator, drawing each ``random_state`` inside it in scikit-learn's order."""
    copy = clone(estimator)
    seeds = {
        name: rng.randint(MAX_SEED)
        for name, value in sorted(copy.get_params().items())
        if name.rpartition("__")[2] == "random_state" and not (keep_set and value is not None)
    }
    return copy.set_params(**seeds) if seeds else copy


def _learns_from_weights(learner: Any) -> bool:
    """Weights only scale a neighbour's vote, which seldom changes a prediction."""
    return has_fit_parameter(learner, "sample_weight") and not isinstance(learner, NeighborsBase)


def fit_weighted(
    estimator: Any, X: Any, y: Array, weights: Array, rng: np.random.RandomState
) -> Any:
    """Fit a clone of a classifier under weights that sum to 1, by resampling if it takes none."""
    learner = seeded_clone(estimator, rng)
    if _learns_from_weights(learner):
        # With a mean of 1, a penalty such as an SVC's C keeps its meaning.
        learner.fit(X, y, sample_weight=weights * len(y))
        return learner
    rows = rng.choice(len(y), len(y), p=weights)
    others = y != y[rows[0]]
    if others.any() and not others[rows].any():  # most learners refuse a single class
        rows[-1] = np.argmax(weights * others)
    learner.fit(take(X, rows), y[rows])
    return learner


def skip_fit(estimator: Any, n_rows: int, rng: np.random.RandomState) -> None:
    """Use up the random numbers that `fit_weighted` would."""
    if not _learns_from_weights(seeded_clone(estimator, rng)):
        rng.random_sample(n_rows)


def adopt_input_tags(tags: Any, estimator: Any) -> Any:
    """Accept the sparse and missing values that `estimator` does; None is a built-in tree."""
    inner = get_tags(estimator).input_tags if hasattr(estimator, "__sklearn_tags__") else None
    tags.input_tags.sparse = estimator is None or (inner is not None and inner.sparse)
    tags.input_tags.allow_nan = inner is None or inner.allow_nan
    return tags
