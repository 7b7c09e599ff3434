"""Draws fresh training sets from a distribution that the user knows."""

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np

from .._learners import MAX_SEED
from .._validation import encode_labels, label_codes, numeric_targets
from ..kernels._runtime import Array
from .data import LabelledRows, StudyData, checked_rows

_MAX_DRAWS_TO_FIND_CLASSES = 200


class Simulation:
    """Fixed test points with their `truth`, and a source of training sets.

    The arguments are those of `BiasVariance.simulate`.
    """

    def __init__(
        self,
        sample: Callable[[int, np.random.Generator], tuple[Any, Any]],
        target: Callable[[Any], Any],
        n_train: int,
        n_test: int,
        is_squared_loss: bool,
        rng: np.random.Generator,
    ) -> None:
        for name, size in (("n_train", n_train), ("n_test", n_test)):
            if not isinstance(size, Integral) or size < 1:
                raise ValueError(f"{name} must be a positive integer, got {size!r}.")
        self._sample = sample
        self._target = target
        self.n_train = n_train
        self._rng = rng
        self._noise_of_each_round: list[float] = []
        self._test = self._draw(n_test)
        self.classes: Array | None = None
        if is_squared_loss:
            self.truth = self._expected_targets(self._test.X)
        else:
            self.truth = self._probabilities(self._test.X)
            self.classes = self._find_classes()

    def _draw(self, n_rows: int) -> LabelledRows:
        X, y = self._sample(n_rows, self._rng)
        drawn = checked_rows(X, y)
        if len(drawn.y) != n_rows:
            raise ValueError(
                f"sample({n_rows}, rng) returned {len(drawn.y)} rows. It must return as many rows "
                "as its first argument asks for."
            )
        return drawn

    def _expected_targets(self, X: Any) -> Array:
        values = np.asarray(self._target(X))
        n_rows = X.shape[0]
        if values.shape not in ((n_rows,), (n_rows, 1)):
            raise ValueError(
                f"target(X) returned shape {values.shape} for {n_rows} rows. For a regressor it "
                "must return one number for each row."
            )
        return numeric_targets(values.ravel(), "target(X)")

    def _probabilities(self, X: Any) -> Array:
        values = np.asarray(self._target(X), np.float64)
        if values.ndim != 2 or len(values) != X.shape[0]:
            raise ValueError(
                f"target(X) returned shape {values.shape} for {X.shape[0]} rows. For a classifier "
                "it must return a row of probabilities for each, with a column for each class."
            )
        sums = values.sum(axis=1, keepdims=True)
        is_valid = (values >= 0).all(axis=1) & np.isclose(sums[:, 0], 1, atol=1e-5)
        if not is_valid.all():
            row = int(np.argmin(is_valid))
            raise ValueError(
                f"target(X) returned {values[row]} for row {row}. For a classifier it must return "
                "probabilities: not negative, and summing to 1."
            )
        return values / sums

    def _find_classes(self) -> Array:
        """Draw until there is a label for each column of `truth`, since a class may be rare."""
        n_classes = self.truth.shape[1]
        classes, _ = encode_labels(self._test.y)
        for _ in range(_MAX_DRAWS_TO_FIND_CLASSES):
            if len(classes) >= n_classes:
                break
            classes = np.union1d(classes, self._draw(self.n_train).y)
        if len(classes) != n_classes:
            raise ValueError(
                f"target(X) has {n_classes} columns, but sample gave {len(classes)} classes. "
                "Return one column for each class that sample draws, in sorted order."
            )
        return classes

    def training_sets(self) -> Iterator[tuple[StudyData, int]]:
        """Yield, without end, a fresh training set and a seed for the estimator."""
        while True:
            X, y = self._draw(self.n_train)
            if self.classes is None:
                residuals = numeric_targets(y) - self._expected_targets(X)
                self._noise_of_each_round.append(float(np.mean(residuals**2)))
            else:
                label_codes(self.classes, y)  # refuses a label that has no column in `truth`
            seed = int(self._rng.integers(MAX_SEED))
            yield StudyData(X, y, self._test.X, self.classes), seed

    def noise_variance(self) -> tuple[float, float]:
        """Give the variance of the noise in the training sets so far, and its standard error."""
        noises = np.array(self._noise_of_each_round)
        return float(noises.mean()), float(noises.std(ddof=1) / len(noises) ** 0.5)
