"""Early stopping: holds some rows out, and watches the score on them."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split

from .._validation import take
from ..kernels._runtime import Array


class HeldOut(NamedTuple):
    """The validation rows."""

    X: Any
    y: Array
    weights: Array


def hold_out(
    model: Any, X: Any, y: Array, rows: Array | None, weights: Array
) -> tuple[Array | None, Array, HeldOut | None]:
    """Give the rows to train on, their weights, and what early stopping holds out, if it is on."""
    if model.n_iter_no_change is None:
        return rows, weights, None
    rows = np.arange(len(y)) if rows is None else rows
    # With no seed the split is still fixed, so that a warm start never trains on these rows.
    seed = 0 if model.random_state is None else model.random_state
    try:
        kept, held = map(
            np.sort,
            train_test_split(
                np.arange(len(rows)),
                test_size=model.validation_fraction,
                random_state=seed,
                stratify=y[rows] if is_classifier(model) else None,
            ),
        )
    except ValueError as error:
        raise ValueError(f"n_iter_no_change needs rows to hold out. {error}") from error
    return rows[kept], weights[kept], HeldOut(take(X, rows[held]), y[rows[held]], weights[held])


class Patience:
    """Runs out after so many rounds in a row that did not beat the best score by `tol`."""

    def __init__(self, n_rounds: int | None, tol: float) -> None:
        self._n_rounds, self._tol = n_rounds or 2**62, tol
        self._best, self.left = -math.inf, self._n_rounds
        self.scores: list[float] = []

    def note(self, score: float) -> None:
        """Count one round."""
        self.scores.append(score)
        if score > self._best + self._tol:
            self._best, self.left = score, self._n_rounds
        else:
            self.left -= 1
