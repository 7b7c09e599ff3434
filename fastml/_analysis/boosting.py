"""Predicts with every value of `n_estimators` from one fit of the longest boosted model.

A shorter model is the first rounds of a longer one, so it needs no fit of its own. Here a model's
*length* is its number of boosting rounds.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from .._boosting.adaboost_rounds import tree_booster, tree_rounds
from .._boosting.regressor import AdaBoostRegressor
from .._boosting.rounds import first_rounds
from .._boosting.stopping import best_length
from .._boosting.trees import best_classes, ensemble_of
from .._validation import any_rows, label_codes, take
from ..kernels._boosting import Ensemble, presort, select_rows
from ..kernels._runtime import Array, check_finite
from .data import Resample, StudyData
from .predictors import RefitPredictor


class StagedPredictor(RefitPredictor):
    """Fits the longest model on each resample, and reads the shorter ones off its stages."""

    def _predict_one(self, resample: Resample) -> Array:
        lengths = sorted(set(self._values))
        by_length = dict(zip(lengths, self._stages(resample, lengths), strict=True))
        return np.column_stack([by_length[length] for length in self._values])

    def _stages(self, resample: Resample, lengths: list[int]) -> Iterator[Array]:
        """Yield the predictions of a model of each of the rising `lengths`."""
        model, train, points = self._prepare(resample)
        model.set_params(n_estimators=lengths[-1], n_jobs=1, verbose=False)
        model.fit(train.X, train.y)
        lengths = [min(length, len(model)) for length in lengths]  # boosting may end early
        if isinstance(model, AdaBoostRegressor):
            # It keeps only the rounds up to its best training score, and so would a shorter fit.
            lengths = [best_length(model.train_score_[:length]) for length in lengths]
        if lengths[0] == len(model):
            by_length = {len(model): model.predict(points)}
        else:
            stages = enumerate(model.staged_predict(points), start=1)
            by_length = {length: stage for length, stage in stages if length in lengths}
        for length in lengths:
            yield self._encode(by_length[length], points.shape[0])


class PresortedAdaBoostPredictor(StagedPredictor):
    """Gives the same stages for `AdaBoostClassifier`, but validates and sorts the rows only once.

    With stumps, those two steps would otherwise take as long as the boosting.
    """

    def __init__(self, estimator: Any, values: list[int], data: StudyData, n_threads: int) -> None:
        super().__init__(clone(estimator), values, data, n_threads)
        assert data.classes is not None
        rows = any_rows(self._estimator, data.X, reset=True, allow_nan=True)
        self._points = any_rows(self._estimator, data.X_test, reset=False, allow_nan=True)
        check_finite(rows, "X", allow_nan=True)
        self._labels = label_codes(data.classes, data.y)
        self._presorted = presort(rows, len(data.classes), n_threads)

    def _boost(self, resample: Resample, length: int) -> tuple[Ensemble, Array]:
        """Boost on a resample. Give the trees, and the classes that occur in the resample."""
        counts = np.bincount(resample.rows)
        rows = np.flatnonzero(counts)
        copies = counts[rows]  # a row that was drawn twice gets a weight of 2
        classes, labels = np.unique(self._labels[rows], return_inverse=True)
        is_real = self._estimator.algorithm == "real"
        presorted = select_rows(self._presorted, rows, len(classes))
        booster = tree_booster(
            self._estimator, presorted, labels, copies.astype(float), is_real, 1, copies
        )
        forest, outcomes = first_rounds(list(tree_rounds(self._estimator, booster)(length)))
        return ensemble_of(forest, outcomes[:, 0], len(classes), is_real), classes

    def _stages(self, resample: Resample, lengths: list[int]) -> Iterator[Array]:
        """Sum the trees between two lengths in one pass. For few lengths, that beats staging."""
        ensemble, classes = self._boost(resample, lengths[-1])
        points = take(self._points, resample.points)
        scores = np.zeros(1)
        n_summed = 0
        for length in lengths:
            n_trees = min(length, len(ensemble))  # boosting may end early
            if n_trees > n_summed:
                scores = scores + ensemble.part(n_summed, n_trees).scores(points, 1)
                n_summed = n_trees
            # With "clip", a resample of a single class always predicts that class.
            yield classes.take(best_classes(scores), mode="clip")
