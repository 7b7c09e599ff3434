"""Clones and fits the estimator, or learner, inside an estimator that wraps one."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.validation import has_fit_parameter

from ._neighbors.base import NeighborsBase
from ._validation import take
from .kernels._runtime import Array

MAX_SEED = np.iinfo(np.int32).max


def nested_estimators(estimator: Any) -> list[Any]:
    """List an estimator and all those among its parameters, at any depth."""
    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return [estimator, *(value for value in params.values() if hasattr(value, "fit"))]


def seeded_generator(random_state: Any) -> np.random.Generator:
    """Make a NumPy Generator from a `random_state` of scikit-learn's kind."""
    return np.random.default_rng(check_random_state(random_state).randint(MAX_SEED))


def seeded_clone(estimator: Any, rng: np.random.RandomState, *, keep_set: bool = False) -> Any:
    """Clone an estimator, and draw each ``random_state`` inside it in scikit-learn's order.

    With `keep_set`, only those that are None are drawn.
    """
    copy = clone(estimator)
    seeds = {}
    for name, value in sorted(copy.get_params().items()):
        is_seed = name == "random_state" or name.endswith("__random_state")
        if is_seed and (value is None or not keep_set):
            seeds[name] = rng.randint(MAX_SEED)
    if seeds:
        copy.set_params(**seeds)
    return copy


def _learns_from_weights(learner: Any) -> bool:
    """Say whether to pass weights. In kNN they only scale votes, which seldom changes much."""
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
    # Most learners refuse a single class, so such a sample gets the heaviest row of another.
    is_other_class = y != y[rows[0]]
    if is_other_class.any() and not is_other_class[rows].any():
        rows[-1] = np.argmax(weights * is_other_class)
    learner.fit(take(X, rows), y[rows])
    return learner


def skip_fit(estimator: Any, n_rows: int, rng: np.random.RandomState) -> None:
    """Use up the random numbers that `fit_weighted` would."""
    if not _learns_from_weights(seeded_clone(estimator, rng)):
        rng.random_sample(n_rows)


def adopt_input_tags(tags: Any, estimator: Any) -> Any:
    """Accept sparse rows and NaN if `estimator` does. None stands for the built-in trees."""
    if estimator is None:
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
    elif hasattr(estimator, "__sklearn_tags__"):
        inner = get_tags(estimator).input_tags
        tags.input_tags.sparse = inner.sparse
        tags.input_tags.allow_nan = inner.allow_nan
    else:  # it does not say, so NaN is left for it to refuse
        tags.input_tags.sparse = False
        tags.input_tags.allow_nan = True
    return tags
