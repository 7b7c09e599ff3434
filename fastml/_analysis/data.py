"""Checks a user's data set, and prepares the problem for it."""

from typing import Any

import numpy as np

from .._neighbors.unsupervised import NearestNeighbors
from .._validation import encode_labels, indexable_rows, label_codes, numeric_targets, targets_for
from ..kernels._runtime import Array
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
) -> tuple[Problem, Array]:
    """Set up resampling from `train`, and give the truth for the points of `test`."""
    (X, y), (X_test, y_test) = train, test
    if X.shape[1:] != X_test.shape[1:]:
        raise ValueError(f"X has shape {X.shape} and X_test {X_test.shape}: their columns differ.")
    if squared:
        numeric_targets(y)
        return Problem(X, y, X_test, None, n_drawn, fit_params), numeric_targets(y_test, "y_test")
    seen, tested = encode_labels(y)[0], encode_labels(y_test)[0]
    if isinstance(seen[0], str) != isinstance(tested[0], str):
        raise ValueError("y and y_test must both hold text, or both hold numbers.")
    classes = np.union1d(seen, tested)
    truth = label_codes(classes, y_test)[:, np.newaxis] == np.arange(len(classes))
    return Problem(X, y, X_test, classes, n_drawn, fit_params), truth


def estimate_noise(X: Any, y: Array, n_jobs: int | None) -> tuple[float, float]:
    """Give half the mean squared difference to the nearest row's target, and its standard error."""
    try:
        nearest = NearestNeighbors(n_neighbors=1, n_jobs=n_jobs).fit(X).kneighbors()[1][:, 0]
    except (TypeError, ValueError) as error:
        raise ValueError(f'noise="estimate" needs finite, numeric rows: {error}') from error
    targets = numeric_targets(y)
    halves = (targets - targets[nearest]) ** 2 / 2
    # Neighbours are often mutual, so only about half of the differences are independent.
    return float(halves.mean()), float(halves.std() * np.sqrt(2 / len(halves)))
