"""Chooses the rows on which an AdaBoost classifier learns its temperature.

AdaBoost's scores on its own training rows grow without bound, so the temperature needs rows that
the model has not seen. The cheapest of three ways is taken:

1. If there are enough validation rows, they are used.
2. If the model is too small to overfit, and its scores fit as they are, the temperature is 1.
3. Otherwise, folds of the training rows are scored by models that were fitted without them.
"""

from abc import abstractmethod
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone

from ..kernels._runtime import Array
from .dataset import Dataset
from .folds import fold_masks, row_hashes
from .scores import ScoredClassifier
from .temperature import LabeledScores, best_temperature, effective_rows, log_loss
from .trees import min_leaf_rows

_MIN_VALIDATION_ROWS = 500
_MIN_ROWS_PER_SPLIT = 20  # with fewer, the training rows say nothing about new ones
_ROWS_CHECKED = 1000  # to see whether the scores fit as they are


class CalibrationMixin(ScoredClassifier):
    """The part of `AdaBoostClassifier` that learns `temperature_`."""

    @abstractmethod
    def _max_margin(self) -> float:
        """Give the most by which one class's score can exceed another's."""

    def _learn_temperature(self, training: Dataset, validation: Dataset | None) -> float:
        if validation is not None:
            labeled = self._score_dataset(validation)
            if len(labeled.codes) >= _MIN_VALIDATION_ROWS:
                return best_temperature(labeled)
        if self._is_calibrated(training):
            return 1.0
        folds = self._cross_validated_scores(training)
        if not any(len(fold.codes) for fold in folds):
            return 1.0
        labeled = LabeledScores(
            scores=np.concatenate([fold.scores for fold in folds]),
            codes=np.concatenate([fold.codes for fold in folds]),
            weights=np.concatenate([fold.weights for fold in folds]),
        )
        return best_temperature(labeled)

    def _score_dataset(self, dataset: Dataset) -> LabeledScores:
        return self._labeled_scores(dataset, self._raw_scores(dataset.X))

    def _count_splits(self) -> float:
        """Measure the model's size. It is infinite for learners that are not trees."""
        forest = self._forest
        if forest is not None:
            return len(forest.feature) // 2
        if not all(hasattr(learner, "get_n_leaves") for learner in self._learners):
            return np.inf
        return sum(learner.get_n_leaves() for learner in self._learners)

    def _is_calibrated(self, training: Dataset) -> bool:
        """Say whether the model is too small to overfit, and its training rows ask for T = 1."""
        n_effective_rows = effective_rows(training.weights)
        if _MIN_ROWS_PER_SPLIT * self._count_splits() > n_effective_rows:
            return False
        n_rows = len(training.y)
        rows = np.random.default_rng(0).choice(n_rows, min(n_rows, _ROWS_CHECKED), replace=False)
        labeled = self._score_dataset(training.subset(rows))

        # With n rows, odds of n to 1 or more cannot be checked. Typical odds must be well below.
        ranked = np.sort(labeled.scores)
        typical_log_odds = np.median(ranked[:, -1] - ranked[:, -2])
        if typical_log_odds > np.log(n_effective_rows) * 2 / 3:
            return False
        best_loss = log_loss(labeled, best_temperature(labeled))
        return log_loss(labeled, 1) <= 1.05 * best_loss + 0.01

    def _cross_validated_scores(self, training: Dataset) -> list[LabeledScores]:
        if training.groups is not None:
            keys = training.groups
        elif self.estimator is None:
            keys = row_hashes(training.X)
        else:  # another estimator's rows may be anything, such as text
            keys = np.arange(len(training.y))
        folds = []
        for is_held_out in fold_masks(keys, training.weights):
            with suppress(ValueError):  # the other rows may be too few for the learner
                folds.append(self._held_out_scores(training, is_held_out))
        return folds

    def _held_out_scores(self, training: Dataset, is_held_out: Array) -> LabeledScores:
        """Score some rows by a model of the other rows, on the scale of this model's votes."""
        fold_model = self._fit_fold_model(training, training.weights * ~is_held_out)
        labeled = fold_model._score_dataset(training.subset(np.flatnonzero(is_held_out)))
        scores = self._max_margin() / (fold_model._max_margin() or 1) * labeled.scores
        # The other rows may lack some classes, which get each row's lowest score.
        n_absent_classes = self._n_trained_classes - scores.shape[1]
        scores = np.pad(scores, ((0, 0), (0, n_absent_classes)), "minimum")
        return labeled._replace(scores=scores)

    def _fit_fold_model(self, training: Dataset, weights: Array) -> Any:
        """Fit a model that is as like this one as possible, under other weights."""
        is_perfect = self.estimator_errors_[-1] == 0
        # In the discrete algorithm a perfect learner outvotes all others, so it is the whole model.
        is_one_learner = is_perfect and self.algorithm_ == "discrete"
        model = clone(self).set_params(
            n_estimators=1 if is_one_learner else self.n_estimators_,
            algorithm=self.algorithm_,
            calibrate=False,
            class_weight=None,  # the weights include it
            n_iter_no_change=None,
            warm_start=False,
            random_state=self._seed(),
            verbose=False,
        )
        model._fit_for_scoring(training, weights)
        if model.estimator_errors_[-1] == 0 and not is_perfect and self.estimator is None:
            # On fewer rows a tree was perfect, and ended the fit. Larger leaves prevent that.
            min_leaf = min_leaf_rows(self.min_samples_leaf, int(np.count_nonzero(weights)))
            model = clone(model).set_params(min_samples_leaf=min_leaf + 1)
            model._fit_for_scoring(training, weights)
        return model

    def _fit_for_scoring(self, training: Dataset, weights: Array) -> None:
        """Fit an unfitted model, and skip the pass over the rows that only an export needs."""
        X = self._rows_for_fit(training.X, reset=True)
        self._fit(self._dataset(X, training.y, weights, None, is_training=True), None)
