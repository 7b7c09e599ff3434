"""Fits the rounds of AdaBoost.R2 (Drucker, 1997), on built-in trees or on any other estimator.

Each round fits a learner to a resample of the rows, drawn by their weights. The learner's mean loss
sets its vote, and the weight then moves to the rows that it predicted worst.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._learners import seeded_clone
from .._validation import numeric_targets, take
from ..kernels._boosting import (
    Ensemble,
    Forest,
    LeastSquares,
    Limits,
    Resampler,
    initial_weights,
    presort,
)
from ..kernels._runtime import Array
from .dataset import Dataset
from .rounds import Rounds
from .trees import min_leaf_rows

_USELESS_ERROR = 0.5  # the mean loss at which a learner's vote falls to zero


def estimator_predictions(estimator: Any, X: Any) -> Array:
    """Give a fitted regressor's predictions as a vector of finite floats."""
    return numeric_targets(np.ravel(estimator.predict(X)), "The prediction")


class AdaBoostR2:
    """Boosts with the settings of an `AdaBoostRegressor`."""

    def __init__(self, model: Any, training: Dataset, seed: int, n_threads: int) -> None:
        self._estimator = model.estimator
        self._learning_rate = model.learning_rate
        self._X = training.X
        self._y = training.y
        self._seed = seed
        self._n_threads = n_threads
        weights = initial_weights(training.weights)[:, 0]
        self._resampler = Resampler(training.y, weights, model.loss)
        if model.estimator is None:
            min_leaf = min_leaf_rows(model.min_samples_leaf, len(training.y))
            limits = Limits(model.max_depth, min_leaf)
            sorted_rows = presort(training.X, 2, n_threads)
            self._tree_learner = LeastSquares(sorted_rows, training.y, limits, n_threads)

    def rounds(self, earlier: list[Rounds]) -> Iterator[Rounds]:
        """Fit and yield one round at a time, after the `earlier` rounds of a warm start."""
        earlier_votes = [vote for batch in earlier for vote in batch.votes]
        for predictions, vote in zip(self._predictions(earlier), earlier_votes, strict=True):
            error = self._resampler.error_of(predictions)
            if error == 0 or vote == 0:  # that round ended the earlier fit
                return
            self._resampler.reweight(vote)

        total_vote = sum(earlier_votes)
        for round_number in itertools.count(len(earlier_votes)):
            is_first = round_number == 0
            learner, error = self._fit_learner(round_number, resample=not is_first)
            if is_first and error == 0:
                # It may only have memorised the rows, which a resample will show.
                learner, error = self._fit_learner(round_number, resample=True)
            if error >= _USELESS_ERROR:
                if is_first:  # a poor learner is better than none
                    yield _single_round(learner, vote=0.0, error=1.0)
                return
            if error == 0:
                # It is perfect even on the rows that it has not seen, so it outvotes all others.
                yield _single_round(learner, vote=1.0 + total_vote, error=error)
                return
            vote = self._learning_rate * math.log((1 - error) / error)
            total_vote += vote
            yield _single_round(learner, vote, error)
            self._resampler.reweight(vote)

    def _fit_learner(self, round_number: int, *, resample: bool) -> tuple[Any, float]:
        """Give a new learner, and its mean loss on all the rows.

        Without `resample`, the rows are repeated in proportion to their weights, not at random.
        """
        rng = np.random.default_rng([self._seed, round_number])
        rows = self._resampler.draw(rng) if resample else self._resampler.spread()
        if self._estimator is None:
            learner, predictions = self._tree_learner.grow(rows)
        else:
            learner = seeded_clone(self._estimator, np.random.RandomState(rng.bit_generator))
            learner.fit(take(self._X, rows), self._y[rows])
            predictions = estimator_predictions(learner, self._X)
        return learner, self._resampler.error_of(predictions)

    def _predictions(self, batches: list[Rounds]) -> Iterator[Array]:
        """Yield what each learner predicts for the training rows."""
        for batch in batches:
            if isinstance(batch.learners, Forest):
                ensemble = Ensemble(batch.learners, batch.learners.output)
                for predictions in ensemble.stages(self._X, self._n_threads):
                    yield predictions[:, 0]
            else:
                for estimator in batch.learners:
                    yield estimator_predictions(estimator, self._X)


def _single_round(learner: Any, vote: float, error: float) -> Rounds:
    learners = learner if isinstance(learner, Forest) else [learner]
    return Rounds(learners, np.array([[vote, error]]))
