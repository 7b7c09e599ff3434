"""The interface for predicting rounds, and the plain way to do it: by refitting."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from .._groups import fit_grouped
from .._learners import seeded_clone
from .._validation import label_codes, numeric_targets, take
from ..kernels._runtime import Array
from .data import LabelledRows, Resample, StudyData


class Predictor(ABC):
    """Gives what an estimator would predict at the test points, if it were fitted on a resample.

    A subclass may serve several `values` of one parameter at once, such as `n_neighbors`. It may
    use `n_threads` to set itself up. `predict` stays on one thread, since rounds run in parallel.
    """

    def __init__(self, estimator: Any, values: list[int], data: StudyData, n_threads: int) -> None:
        self._estimator = estimator
        self._values = values
        self._data = data

    @abstractmethod
    def predict(self, resamples: list[Resample]) -> Iterable[Array]:
        """Give an array (n_points, n_values) of numbers or class codes for each resample."""


class RefitPredictor(Predictor):
    """Fits a clone of any estimator on each resample."""

    def predict(self, resamples: list[Resample]) -> Iterable[Array]:
        """Fit and predict each resample in turn."""
        return map(self._predict_one, resamples)

    def _predict_one(self, resample: Resample) -> Array:
        model, train, points = self._prepare(resample)
        if self._data.groups is None:
            model.fit(train.X, train.y, **self._data.fit_params)
        else:
            fit_grouped(model, train.X, train.y, self._data.groups[_training_rows(resample)])
        return self._encode(model.predict(points), points.shape[0])[:, np.newaxis]

    def _prepare(self, resample: Resample) -> tuple[Any, LabelledRows, Any]:
        """Give a resample's unfitted model, its training set and its test points."""
        if resample.seed is None:
            model = clone(self._estimator, safe=False)
        else:
            rng = np.random.RandomState(resample.seed)
            model = seeded_clone(self._estimator, rng, keep_set=True)
        rows = _training_rows(resample)
        X = take(self._data.X, rows)
        points = take(self._data.X_test, resample.points)
        if hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.pairwise:
            # Precomputed distances also have a column for each training row.
            X = take(X, rows, axis=1)
            points = take(points, rows, axis=1)
        return model, LabelledRows(X, self._data.y[rows]), points

    def _encode(self, predictions: Any, n_points: int) -> Array:
        """Check a model's predictions, and give them as a flat array of numbers or class codes."""
        values = np.asarray(predictions)
        if values.size != n_points:
            raise ValueError(
                f"The estimator predicted an array of shape {values.shape} for {n_points} rows. "
                "It must predict one value for each row, so study one output at a time."
            )
        if self._data.classes is None:
            return numeric_targets(values.ravel(), "The prediction")
        return label_codes(self._data.classes, values)


def _training_rows(resample: Resample) -> Array:
    if resample.seed is None:
        return resample.rows
    # The shortcuts see the rows in their original order, and ties must break in the same way.
    return np.sort(resample.rows)
