"""What the AdaBoost classifier and regressor share: a vote for each round, and any learner."""

from inspect import signature
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MetaEstimatorMixin

from .._base import require
from .._sklearn import HasMethods
from .._validation import learner_rows
from ..kernels._boosting import bounds_of
from ..kernels._runtime import Array
from .base import Boosting


class AdaBoost(MetaEstimatorMixin, Boosting):
    """A weighted sequence of built-in trees, or of clones of an `estimator`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Boosting._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict"]), None],
    }

    def _rows(self, X: Any) -> Any:
        return learner_rows(self, X, reset=False) if self._forest is None else super()._rows(X)

    def _checked_rows(self, X: Any, *, reset: bool) -> Any:
        if self.__sklearn_is_fitted__() and (self.estimator is None) == (self._forest is None):
            raise ValueError("A warm start cannot mix built-in trees with another estimator.")
        if self.estimator is None:
            return super()._checked_rows(X, reset=reset)
        defaults = signature(type(self)).parameters
        for name in {"max_depth", "min_samples_leaf"} & set(defaults):
            if getattr(self, name) != defaults[name].default:
                raise ValueError(
                    f"{name} is for the built-in trees: set it on the estimator instead."
                )
        return learner_rows(self, X, reset=reset)

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "_learners" in learned and "_split" not in learned:  # the figures were padded
            learners = learned["_learners"]
            count = len(learners if type(learners) is list else bounds_of(learners["feature"])[1:])
            learned.update({name: learned[name][:count] for name in cls._outcomes}, _split=None)
            learned.setdefault("validation_score_", np.empty(0))
        super()._upgrade(learned)

    def _check_votes(self) -> None:
        self._check_outcomes(self._n_learners())
        require(self.estimator_weights_.min() >= 0, "a round's vote is negative")

    def _learner_importances(self) -> Array:
        weights = self.estimator_weights_
        try:
            importances = [learner.feature_importances_ for learner in self._learners]
        except AttributeError as error:
            raise AttributeError(
                "Unable to compute feature importances since estimator does not have a "
                "feature_importances_ attribute"
            ) from error
        return np.average(importances, axis=0, weights=weights if weights.any() else None)
