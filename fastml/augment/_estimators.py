"""Estimators that augment inside `fit`, so that copies of a row never straddle two folds."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, RegressorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from .._base import Classifier, Estimator, documented, fitting
from .._groups import fit_grouped
from .._learners import adopt_input_tags
from .._sklearn import HasMethods, Interval
from .._validation import dense_rows, group_codes, targets_for
from ..kernels._runtime import Array, check_fits
from ._copies import augmented_copies, like
from ._transforms import Transform

_SHARED = """
    Parameters
    ----------
    estimator : estimator
    augment : callable
        A transform ``(X, rng) -> X``.
    n_copies : int, default=1
        Augmented copies of each row, beside the row itself.
    random_state : int or RandomState, optional

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has column names."""


class _Augmented(MetaEstimatorMixin, Estimator):
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "predict"])],
        "augment": [callable],
        "n_copies": [Interval(Integral, 0, None, closed="left")],
        "random_state": ["random_state"],
    }
    _learned = ("estimator_",)

    def __init__(
        self, estimator: Any, augment: Transform, *, n_copies: int = 1, random_state: Any = None
    ) -> None:
        self.estimator, self.augment = estimator, augment
        self.n_copies, self.random_state = n_copies, random_state

    @fitting
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit a clone of `estimator` on the rows, followed by their copies.

        In any validation that it does, a row and its copies stay on one side.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        groups : array-like of shape (n_samples,), optional
            Rows that stay on one side too.

        Returns
        -------
        self
        """
        rows = dense_rows(self, X, reset=True)
        targets = targets_for(rows, y, multi_output=True)
        check_fits(2 * (self.n_copies + 1) * rows.nbytes, "The augmented training set")
        parts = [rows]
        if self.n_copies:
            parts += augmented_copies(rows, self.augment, self.n_copies, self.random_state)
        enlarged, repeated = like(X, np.concatenate(parts)), np.concatenate([targets] * len(parts))
        sources = np.arange(len(rows)) if groups is None else group_codes(groups, len(rows))
        self.estimator_ = fit_grouped(
            clone(self.estimator), enlarged, repeated, np.tile(np.asarray(sources), len(parts))
        )
        return self

    @property
    def _fitted(self) -> Any:
        self._check_fitted()
        return self.estimator_

    def predict(self, X: Any) -> Array:
        """Predict with `estimator_`, from the rows as they are."""
        return self._fitted.predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = adopt_input_tags(super().__sklearn_tags__(), self.estimator)
        tags.input_tags.sparse = False
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags


@documented(shared=_SHARED)
class AugmentedClassifier(Classifier, _Augmented):
    """A classifier that is trained on the rows and on augmented copies of them.

    {shared}
    classes_ : ndarray of shape (n_classes,)
    """

    @property
    def classes_(self) -> Any:
        """The class labels."""
        return self._fitted.classes_

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        """Give the class probabilities of `estimator_`."""
        return self._fitted.predict_proba(X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> Array:
        """Give the scores of `estimator_`."""
        return self._fitted.decision_function(X)


@documented(shared=_SHARED)
class AugmentedRegressor(RegressorMixin, _Augmented):
    """A regressor that is trained on the rows and on augmented copies of them.

    {shared}
    """
