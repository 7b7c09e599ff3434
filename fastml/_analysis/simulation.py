"""Draws fresh training sets from a distribution that the user knows."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from .._learners import MAX_SEED
from .._validation import encode_labels, label_codes, numeric_targets
from ..kernels._runtime import Array
from .data import checked_sample
from .predictors import Problem

_MAX_DRAWS_FOR_CLASSES = 200


class Simulation:
    """The test points, their true targets, and a source of training sets."""

    def __init__(
        self,
        sample: Callable[[int, np.random.Generator], tuple[Any, Any]],
        target: Callable[[Any], Any],
        n_train: int,
        n_test: int,
        squared: bool,
        rng: np.random.Generator,
    ) -> None:
        for name, size in (("n_train", n_train), ("n_test", n_test)):
            if not isinstance(size, Integral) or size < 1:
                raise ValueError(f"{name} must be a positive integer, got {size!r}.")
        self._sample, self._target, self._n_train, self._rng = sample, target, n_train, rng
        self._X_test, y_test = self._draw(n_test)
        self._noises: list[float] = []
        self.truth = self._expected(self._X_test) if squared else self._probabilities(self._X_test)
        self.classes = None if squared else self._find_classes(y_test)

    def _draw(self, n_rows: int) -> tuple[Any, Array]:
        X, y = checked_sample(*self._sample(n_rows, self._rng))
        if len(y) != n_rows:
            raise ValueError(f"sample({n_rows}, rng) returned {len(y)} rows.")
        return X, y

    def _expected(self, X: Any) -> Array:
        values = np.asarray(self._target(X))
        if values.shape not in ((X.shape[0],), (X.shape[0], 1)):
            raise ValueError(
                f"target(X) must give one number for each row, got shape {values.shape}."
            )
        return numeric_targets(values.ravel(), "target(X)")

    def _probabilities(self, X: Any) -> Array:
        values = np.asarray(self._target(X), np.float64)
        if values.ndim != 2 or len(values) != X.shape[0]:
            raise ValueError(
                f"target(X) must give a column for each class, got shape {values.shape}."
            )
        if not ((values >= 0).all() and np.allclose(values.sum(axis=1), 1, atol=1e-5)):
            raise ValueError("target(X) must give probabilities: not negative, and summing to 1.")
        return values / values.sum(axis=1, keepdims=True)

    def _find_classes(self, y: Array) -> Array:
        """Draw until every column of the target has shown its label."""
        classes, n_classes = encode_labels(y)[0], self.truth.shape[1]
        for _ in range(_MAX_DRAWS_FOR_CLASSES):
            if len(classes) >= n_classes:
                break
            classes = np.union1d(classes, self._draw(self._n_train)[1])
        if len(classes) != n_classes:
            raise ValueError(
                f"target(X) has {n_classes} columns, but sample gave {len(classes)} classes."
            )
        return classes

    def next_round(self) -> tuple[Problem, int]:
        """Draw a training set, and a seed for the estimator."""
        X, y = self._draw(self._n_train)
        if self.classes is None:
            self._noises.append(float(np.mean((numeric_targets(y) - self._expected(X)) ** 2)))
        else:
            label_codes(self.classes, y)
        return Problem(X, y, self._X_test, self.classes, None), int(self._rng.integers(MAX_SEED))

    def noise(self) -> tuple[float, float]:
        """Give the noise's variance over every training row so far, and its standard error."""
        noises = np.array(self._noises)
        return float(noises.mean()), float(noises.std(ddof=1) / len(noises) ** 0.5)
