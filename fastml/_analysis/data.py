"""Checks a user's data set, and prepares the problem for it."""

from typing import Any

import numpy as np

from .._neighbors.base import index_of
from .._neighbors.sharing import nearest_strangers
from .._neighbors.unsupervised import NearestNeighbors
from .._validation import encode_labels, indexable_rows, label_codes, numeric_targets, targets_for
from ..kernels._runtime import Array, thread_count
from .predictors import Problem


def checked_sample(X: Any, y: Any, name: str = "y") -> tuple[Any, Array]:
    """Check rows and their targets. A single column of targets is the same as a flat one."""
    rows = indexable_rows(X)
    if y is not None and np.shape(y)[1:] == (1,):
        y = np.asarray(y)[:, 0]
    return rows, targets_for(rows, y, name=name)


def prepare(
    train: tuple[Any, Array],
    test: tuple[Any, Array],
    *,
    squared: bool,
    n_drawn: int,
    fit_params: dict[str, Any],
    groups: Array | None = None,
) -> tuple[Problem, Array]:
    """Set up resampling from `train`, and give the truth for the points of `test`."""
    (X, y), (X_test, y_test) = train, test
    if X.shape[1:] != X_test.shape[1:]:
        raise ValueError(f"X has shape {X.shape} and X_test {X_test.shape}: their columns differ.")
    if squared:
        numeric_targets(y)
        return Problem(X, y, X_test, None, n_drawn, fit_params, groups), numeric_targets(
            y_test, "y_test"
        )
    seen, tested = encode_labels(y)[0], encode_labels(y_test)[0]
    if isinstance(seen[0], str) != isinstance(tested[0], str):
        raise ValueError("y and y_test must both hold text, or both hold numbers.")
    classes = np.union1d(seen, tested)
    truth = label_codes(classes, y_test)[:, np.newaxis] == np.arange(len(classes))
    return Problem(X, y, X_test, classes, n_drawn, fit_params, groups), truth


def noise_bound(X: Any, y: Array, groups: Array | None, n_jobs: int | None) -> float:
    """Give half the mean squared difference to the nearest row's target: noise, and some more."""
    try:
        model = NearestNeighbors(n_neighbors=1, n_jobs=n_jobs).fit(X)
    except (TypeError, ValueError) as error:
        raise ValueError(f'noise="estimate" needs finite, numeric rows: {error}') from error
    targets = numeric_targets(y)
    nearest = nearest_strangers(index_of(model), groups, 1, thread_count(n_jobs))
    return float(np.mean((targets - targets[nearest.indices[:, 0]]) ** 2) / 2)
