"""AdaBoost.R2 (Drucker, 1997)."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils._param_validation import StrOptions

from .._base import fitting
from .._learners import adopt_input_tags, seeded_clone
from .._validation import learner_rows, numeric_targets, take, targets_for, weighted_rows
from ..kernels._boosting import initial_weights, weighted_median
from ..kernels._runtime import CHUNK_BYTES, Array, thread_count
from .base import BoostingBase

_LOSSES: dict[str, Any] = {
    "linear": lambda x: x,
    "square": np.square,
    "exponential": lambda x: 1 - np.exp(-x),
}


class AdaBoostRegressor(RegressorMixin, BoostingBase):
    """AdaBoost.R2: learners on weighted resamples, combined by their weighted median.

    Parameters
    ----------
    estimator : regressor, optional
        By default, scikit-learn's ``DecisionTreeRegressor(max_depth=3)``.
    n_estimators : int, default=50
        The most rounds. A learner that is perfect, or has a mean loss of 0.5, ends the fit.
    learning_rate : float, default=1.0
    loss : {"linear", "square", "exponential"}, default="linear"
        Applied to each error as a share of the round's largest.
    random_state : int or RandomState, optional

    Attributes
    ----------
    estimators_ : list of regressors
    estimator_ : regressor
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
    feature_importances_ : ndarray of shape (n_features_in_,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BoostingBase._parameter_constraints,
        "loss": [StrOptions(set(_LOSSES))],
    }
    _learned = ("estimators_", "estimator_", "estimator_weights_", "estimator_errors_")

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
    ) -> None:
        self.estimator, self.loss, self.random_state = estimator, loss, random_state
        self.n_estimators, self.learning_rate = n_estimators, learning_rate

    def _learner(self) -> Any:
        return DecisionTreeRegressor(max_depth=3) if self.estimator is None else self.estimator

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Zero leaves a row out.

        Returns
        -------
        self
        """
        X = learner_rows(self, X, reset=True)
        y = numeric_targets(targets_for(X, y))
        rows, given = weighted_rows(sample_weight, len(y))
        X, y, weights = take(X, rows), take(y, rows), initial_weights(given)[:, 0]
        rng = check_random_state(self.random_state)
        self.estimator_ = self._learner()
        learners, votes, errors = [], [], []
        for _ in range(self.n_estimators):
            weights = np.maximum(weights, np.finfo(np.float64).eps)
            learner = seeded_clone(self.estimator_, rng)
            drawn = rng.choice(len(y), len(y), p=weights / weights.sum())
            learner.fit(take(X, drawn), y[drawn])
            learners.append(learner)
            misses = np.abs(numeric_targets(np.ravel(learner.predict(X)), "The prediction") - y)
            losses = _LOSSES[self.loss](misses / (misses.max() or 1))
            error = float((weights * losses).sum())
            if error >= 0.5:
                break
            errors.append(error)
            votes.append(self.learning_rate * math.log((1 - error) / error) if error else 1.0)
            if error == 0:
                break
            with np.errstate(under="ignore"):
                weights = weights * np.exp(votes[-1] * (losses - losses.max()))
                weights /= weights.sum()
        self._record(votes, errors)
        self.estimators_ = learners[: max(len(votes), 1)]  # a poor first learner beats having none
        return self

    def _predict_each(self, X: Any) -> Array:
        return np.column_stack([learner.predict(X) for learner in self.estimators_])

    def _median(self, predictions: Array) -> Array:
        weights = self.estimator_weights_[: predictions.shape[1]]
        return weighted_median(predictions, weights, thread_count(None))

    def predict(self, X: Any) -> Array:
        """Predict the weighted median of the learners' predictions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        self._check_fitted()
        rows = learner_rows(self, X, reset=False)
        size = max(1, CHUNK_BYTES // (8 * len(self.estimators_)))
        if rows.shape[0] <= size:
            return self._median(self._predict_each(rows))
        out = np.empty(rows.shape[0])
        for chunk in gen_batches(len(out), size):
            some = take(rows, np.arange(chunk.start, chunk.stop))
            out[chunk] = self._median(self._predict_each(some))
        return out

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        self._check_fitted()
        predictions = self._predict_each(learner_rows(self, X, reset=False))
        for n_rounds in range(1, len(self.estimators_) + 1):
            yield self._median(predictions[:, :n_rounds])

    @property
    def feature_importances_(self) -> Array:
        """The weighted mean of the learners' feature importances."""
        self._check_fitted()
        return self._learner_importances()

    def __sklearn_tags__(self) -> Any:
        return adopt_input_tags(super().__sklearn_tags__(), self._learner())
