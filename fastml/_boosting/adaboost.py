"""What the AdaBoost classifier and regressor share: a vote for each round, and any `estimator`."""

from inspect import signature
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MetaEstimatorMixin

from .._base import require
from .._sklearn import HasMethods
from .._validation import learner_rows
from ..kernels._boosting import tree_bounds
from ..kernels._runtime import Array
from .base import Boosting

_TREE_PARAMETERS = "max_depth", "min_samples_leaf"


class AdaBoost(MetaEstimatorMixin, Boosting):
    """A weighted sequence of built-in trees, or of clones of an `estimator`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Boosting._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict"]), None],
    }

    def _rows_for_fit(self, X: Any, *, reset: bool) -> Any:
        wants_trees = self.estimator is None
        if self.__sklearn_is_fitted__() and wants_trees != (self._forest is not None):
            raise ValueError(
                "A warm start cannot mix built-in trees with another estimator. Restore the "
                "estimator of the last fit, or set warm_start=False."
            )
        if wants_trees:
            return super()._rows_for_fit(X, reset=reset)
        self._refuse_tree_parameters()
        return learner_rows(self, X, reset=reset)

    def _refuse_tree_parameters(self) -> None:
        """Refuse settings of the built-in trees, which another estimator would ignore."""
        parameters = signature(type(self)).parameters
        for name in _TREE_PARAMETERS:
            # A subclass's constructor may lack it.
            if name in parameters and getattr(self, name) != parameters[name].default:
                raise ValueError(
                    f"{name} applies only to the built-in trees, but an estimator was given: "
                    "set it on the estimator instead."
                )

    def _rows_for_predict(self, X: Any) -> Any:
        if self._forest is None:
            return learner_rows(self, X, reset=False)
        return super()._rows_for_predict(X)

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "_learners" in learned and "_split" not in learned:
            # Old formats padded each round's statistics to the length `n_estimators`.
            learners = learned["_learners"]
            if type(learners) is list:
                n_rounds = len(learners)
            else:
                n_rounds = len(tree_bounds(learners["feature"])) - 1
            for name in cls._round_attributes:
                learned[name] = learned[name][:n_rounds]
            learned["_split"] = None
            learned.setdefault("validation_score_", np.empty(0))
        super()._upgrade(learned)

    def _check_votes(self) -> None:
        self._set_n_rounds(self._n_learners())
        require(self.estimator_weights_.min() >= 0, "a round's vote is negative")

    def _estimator_importances(self) -> Array:
        """Average the fitted estimators' feature importances, weighted by their votes."""
        try:
            importances = [learner.feature_importances_ for learner in self._learners]
        except AttributeError as error:
            raise AttributeError(
                "Unable to compute feature importances since estimator does not have a "
                "feature_importances_ attribute"
            ) from error
        votes = self.estimator_weights_
        return np.average(importances, axis=0, weights=votes if votes.any() else None)
