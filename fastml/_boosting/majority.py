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
    """Predict with one learner, or with the majority of a list of three voters."""
    if not isinstance(voter, list):
        return np.asarray(voter.predict(X))
    first, second, third = (_predict(member, X) for member in voter)
    return np.where(first == second, first, third)


class MajorityBoostClassifier(Classifier, MetaEstimatorMixin, Estimator):
    """The majority of three learners, for two classes.

    The first learner is fitted to the data. The second is fitted with weights under which the first
    one's errors make up half of the data. The third is fitted to the rows where those two disagree.

    Parameters
    ----------
    estimator : classifier, optional
        By default, a built-in stump. A learner that takes no `sample_weight` gets a resample.
    depth : int, default=1
        The levels of recursion, from 1 to 8. Above 1, each of the three is itself such a majority.
    random_state : int or RandomState, optional
        Seeds `estimator` and its resamples.

    Attributes
    ----------
    estimators_ : list
        The three learners, or above depth 1 three such lists. If no rows are left for a later
        learner, the first takes its place.
    classes_ : ndarray of shape (2,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of features seen in `fit`.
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
        self.estimator = estimator
        self.depth = depth
        self.random_state = random_state

    def _checked_rows(self, X: Any, *, reset: bool) -> Any:
        if self.estimator is None:
            return dense_rows(self, X, reset=reset)
        return learner_rows(self, X, reset=reset)

    def _fit_learner(self, X: Any, y: Array, weights: Array, rng: np.random.RandomState) -> Any:
        if self.estimator is None:
            best = best_stump(X, y, weights)
            return Stump(best.feature, best.threshold, best.left, best.right, best.missing_left)
        rows = np.flatnonzero(weights)
        has_one_class = (y[rows] == y[rows[0]]).all()  # which most estimators refuse
        estimator = DummyClassifier() if has_one_class else self.estimator
        # If few rows are left they are repeated, so that a resample is large enough to learn from.
        rows = np.tile(rows, len(y) // len(rows))
        weights = weights[rows] / weights[rows].sum()
        return fit_weighted(estimator, take(X, rows), y[rows], weights, rng)

    def _fit_voter(
        self, X: Any, y: Array, weights: Array, depth: int, rng: np.random.RandomState
    ) -> Any:
        """Fit one learner at depth 0, and otherwise a list of three voters of the next depth."""
        if depth == 0:
            return self._fit_learner(X, y, weights, rng)

        first = self._fit_voter(X, y, weights, depth - 1, rng)
        first_predictions = _predict(first, X)
        is_wrong = first_predictions != y
        wrong_weight = weights[is_wrong].sum()
        right_weight = weights[~is_wrong].sum()
        if wrong_weight == 0 or right_weight == 0:
            return [first, first, first]

        balanced_weights = weights / np.where(is_wrong, 2 * wrong_weight, 2 * right_weight)
        second = self._fit_voter(X, y, balanced_weights, depth - 1, rng)

        disputed_weights = np.where(first_predictions != _predict(second, X), weights, 0.0)
        if not disputed_weights.any():
            return [first, second, first]
        third = self._fit_voter(X, y, disputed_weights, depth - 1, rng)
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
        X = self._checked_rows(X, reset=True)
        y = targets_for(X, y)
        self.classes_, _ = encode_labels(y)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {len(self.classes_)} "
                "classes. Use AdaBoostClassifier."
            )
        rng = check_random_state(self.random_state)
        self.estimators_ = self._fit_voter(X, y, np.ones(len(y)), self.depth, rng)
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
        rows = self._checked_rows(X, reset=False)
        return _predict(self.estimators_, rows).astype(self.classes_.dtype)

    def __sklearn_tags__(self) -> Any:
        tags = adopt_input_tags(super().__sklearn_tags__(), self.estimator)
        tags.input_tags.sparse &= self.estimator is not None
        tags.classifier_tags.multi_class = False
        return tags
