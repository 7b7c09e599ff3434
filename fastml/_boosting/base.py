"""What the AdaBoost classifier and regressor share."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils._param_validation import HasMethods, Interval

from .._base import Estimator
from ..kernels._runtime import Array


class BoostingBase(MetaEstimatorMixin, Estimator):
    """A weighted sequence of learners."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "learning_rate": [Interval(Real, 0, 1e100, closed="right")],
        "random_state": ["random_state"],
    }

    def _padded(self, values: Any, filler: float) -> Array:
        """Give a value for each of `n_estimators`, as scikit-learn does after an early stop."""
        return np.concatenate([values, np.full(self.n_estimators - len(values), float(filler))])

    def _record(self, weights: Any, errors: Any) -> None:
        self.estimator_weights_ = self._padded(weights, 0)
        self.estimator_errors_ = self._padded(errors, 1)

    def _learner_importances(self) -> Array:
        weights = self.estimator_weights_[: len(self.estimators_)]
        try:
            importances = [learner.feature_importances_ for learner in self.estimators_]
        except AttributeError as error:
            raise AttributeError(
                "Unable to compute feature importances since estimator does not have a "
                "feature_importances_ attribute"
            ) from error
        return np.average(importances, axis=0, weights=weights if weights.any() else None)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield `score` after each round.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Yields
        ------
        float
        """
        metric = accuracy_score if is_classifier(self) else r2_score
        for predictions in self.staged_predict(X):
            yield metric(y, predictions, sample_weight=sample_weight)

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True  # or an unfitted model would fail on its length

    def __getitem__(self, index: int) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)
