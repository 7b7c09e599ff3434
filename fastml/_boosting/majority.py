"""The original boosting scheme (Schapire, 1990): the majority of three learners."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.dummy import DummyClassifier
from sklearn.utils import check_random_state

from .._base import Classifier, Estimator, fitting
from .._learners import adopt_input_tags, fit_weighted
from .._sklearn import HasMethods, Interval
from .._validation import dense_rows, encode_labels, learner_rows, take, targets_for
from ..kernels import best_stump
from ..kernels._boosting import Stump
from ..kernels._runtime import Array


def _predict(voter: Any, X: Any) -> Array:
    if not isinstance(voter, list):
        return np.asarray(voter.predict(X))
    first, second, third = (_predict(member, X) for member in voter)
    return np.where(first == second, first, third)


class MajorityBoostClassifier(Classifier, MetaEstimatorMixin, Estimator):
    """The majority of three learners, for two classes.

    The first learns the data. The second learns it with the first one's errors weighing half.
    The third learns the rows on which those two disagree.

    Parameters
    ----------
    estimator : classifier, optional
        By default, a built-in stump. A learner that takes no `sample_weight` gets a resample.
    depth : int, default=1
        From 1 to 8. Above 1, each of the three is itself such a triple.
    random_state : int or RandomState, optional

    Attributes
    ----------
    estimators_ : list
        The three learners, or three such lists. Where nothing is left for a later one to learn,
        the first stands in for it.
    classes_ : ndarray of shape (2,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "depth": [Interval(Integral, 1, 8, closed="both")],
        "random_state": ["random_state"],
    }
    _learned = ("estimators_", "classes_")

    def __init__(self, estimator: Any = None, *, depth: int = 1, random_state: Any = None) -> None:
        self.estimator, self.depth, self.random_state = estimator, depth, random_state

    def _rows(self, X: Any, *, reset: bool) -> Any:
        return (dense_rows if self.estimator is None else learner_rows)(self, X, reset=reset)

    def _learn(self, X: Any, y: Array, weights: Array, rng: np.random.RandomState) -> Any:
        if self.estimator is None:
            return Stump(*best_stump(X, y, weights)[:-1])
        rows = np.flatnonzero(weights)
        learner = DummyClassifier() if (y[rows] == y[rows[0]]).all() else self.estimator
        # Few rows are repeated, so that a resample is large enough for the learner.
        rows = np.tile(rows, len(y) // len(rows))
        return fit_weighted(
            learner, take(X, rows), y[rows], weights[rows] / weights[rows].sum(), rng
        )

    def _grow(
        self, X: Any, y: Array, weights: Array, depth: int, rng: np.random.RandomState
    ) -> Any:
        if depth == 0:
            return self._learn(X, y, weights, rng)
        first = self._grow(X, y, weights, depth - 1, rng)
        guesses = _predict(first, X)
        wrong = guesses != y
        wrong_weight, right_weight = weights[wrong].sum(), weights[~wrong].sum()
        if wrong_weight == 0 or right_weight == 0:
            return [first] * 3
        halved = weights / np.where(wrong, 2 * wrong_weight, 2 * right_weight)
        second = self._grow(X, y, halved, depth - 1, rng)
        disputed = weights * (guesses != _predict(second, X))
        third = self._grow(X, y, disputed, depth - 1, rng) if disputed.any() else first
        return [first, second, third]

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Fit the three learners.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        X = self._rows(X, reset=True)
        y = targets_for(X, y)
        self.classes_, _ = encode_labels(y)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {len(self.classes_)} classes."
            )
        rng = check_random_state(self.random_state)
        self.estimators_ = self._grow(X, y, np.ones(len(y)), self.depth, rng)
        return self

    def predict(self, X: Any) -> Array:
        """Predict by majority.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        self._check_fitted()
        return _predict(self.estimators_, self._rows(X, reset=False)).astype(self.classes_.dtype)

    def __sklearn_tags__(self) -> Any:
        tags = adopt_input_tags(super().__sklearn_tags__(), self.estimator)
        tags.input_tags.sparse &= self.estimator is not None
        tags.classifier_tags.multi_class = False
        return tags
