"""Estimators that add augmented copies of the training rows inside `fit`.

Copies that are made before cross-validation land in both the training and the test fold, and
inflate the score. Copies that are made inside `fit` cannot.
"""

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
from .._validation import dense_rows, group_codes, learner_rows, targets_for
from ..kernels._runtime import Array, check_fits
from ._copies import as_frame_like, augmented_copies, numeric_columns, repeated_frame
from ._transforms import Transform

_SHARED_DOCS = """
    Parameters
    ----------
    estimator : estimator
        The model to train. It is cloned.
    augment : callable
        A transform ``(X, rng) -> X``.
    n_copies : int, default=1
        How many augmented copies of each row to train on, in addition to the row itself.
    random_state : int or RandomState, optional
        Seeds the transform.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has column names."""


class _Augmented(MetaEstimatorMixin, Estimator):
    """What the augmented classifier and regressor share."""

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
        self.estimator = estimator
        self.augment = augment
        self.n_copies = n_copies
        self.random_state = random_state

    @fitting
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit a clone of `estimator` on the rows, followed by their copies.

        If `estimator` validates inside its own `fit`, a row and its copies are held out together.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The transform gets only the numeric columns of a frame. The copies repeat its text,
            categories and dates.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        groups : array-like of shape (n_samples,), optional
            Rows of one group are also held out together.

        Returns
        -------
        self
        """
        numeric = numeric_columns(X)
        if numeric is None:
            rows = dense_rows(self, X, reset=True)
        else:
            X = learner_rows(self, X, reset=True)
            rows = np.column_stack(list(numeric.values()))
        targets = targets_for(rows, y, multi_output=True)
        n_versions = self.n_copies + 1
        # The copies and their concatenation are in memory at the same time.
        check_fits(2 * n_versions * rows.nbytes, "The augmented training set")
        versions = [rows]
        if self.n_copies > 0:
            versions.extend(augmented_copies(rows, self.augment, self.n_copies, self.random_state))
        row_groups = group_codes(groups, len(rows))
        if row_groups is None:
            row_groups = np.arange(len(rows))
        if numeric is None:
            augmented = as_frame_like(X, np.concatenate(versions))
        else:
            augmented = repeated_frame(X, list(numeric), np.concatenate(versions))
        self.estimator_ = fit_grouped(
            clone(self.estimator),
            augmented,
            np.concatenate([targets] * n_versions),
            np.tile(row_groups, n_versions),
        )
        return self

    @property
    def _fitted_estimator(self) -> Any:
        self._check_fitted()
        return self.estimator_

    def predict(self, X: Any) -> Array:
        """Predict with `estimator_`. The rows of `X` are not augmented."""
        return self._fitted_estimator.predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = adopt_input_tags(super().__sklearn_tags__(), self.estimator)
        tags.input_tags.sparse = False
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags


@documented(shared=_SHARED_DOCS)
class AugmentedClassifier(Classifier, _Augmented):
    """A classifier that is trained on the rows and on augmented copies of them.

    {shared}
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    """

    @property
    def classes_(self) -> Any:
        """The class labels."""
        return self._fitted_estimator.classes_

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        """Give the class probabilities of `estimator_`."""
        return self._fitted_estimator.predict_proba(X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> Array:
        """Give the scores of `estimator_`."""
        return self._fitted_estimator.decision_function(X)


@documented(shared=_SHARED_DOCS)
class AugmentedRegressor(RegressorMixin, _Augmented):
    """A regressor that is trained on the rows and on augmented copies of them.

    {shared}
    """
