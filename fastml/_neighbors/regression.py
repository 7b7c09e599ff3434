"""Predicts numbers as the weighted mean of the neighbours' targets."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from .._base import shallow_copy, updating
from .._validation import numeric_targets, targets_for
from ..kernels._neighbors import average
from ..kernels._runtime import Array, check_fits
from .targets import SupervisedBase


class RegressorBase(RegressorMixin, SupervisedBase):
    """A neighbour estimator whose targets are numbers. `_y` holds them as float64."""

    def _set_targets(self, y: Array) -> None:
        self._y = numeric_targets(y)

    def _add_targets(self, y: Array) -> None:
        self._check_same_outputs(y)
        self._append("_y", numeric_targets(y))

    def _rebuild(self) -> None:
        super()._rebuild()
        self._set_targets(targets_for(self._y, self._y, multi_output=True))

    @updating
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Append rows. The model then answers as if it had been fitted on all of them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row. By default, all are equal.

        Returns
        -------
        self
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        self._add_examples(X, y, sample_weight)
        return self

    def predict(self, X: Any, *, allowed: Any = None) -> Array:
        """Predict each row's target.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others. A removed row gets NaN.
        allowed : array-like of bool, of shape (n_samples_fit_,), optional
            Only these training rows vote.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        # The copy keeps the rows and their targets together if another thread updates the model.
        return shallow_copy(self)._predict(X, allowed)

    def _predict(self, X: Any, allowed: Any) -> Array:
        search = self._voting_search(X, allowed)
        targets = self._y.reshape(len(self._y), -1)
        check_fits(8 * search.n_queries * targets.shape[1], "The matrix of predictions")
        predictions = np.full((search.n_queries, targets.shape[1]), np.nan)
        lacks_votes = search.is_selected()
        for chunk in self._vote_chunks(search, self._sample_weight):
            means = average(chunk.votes, targets, np.array([chunk.k]), search.n_threads)
            predictions[chunk.queries] = means[chunk.list_of_query, 0]
            lacks_votes[chunk.queries] = False
        if lacks_votes.any():
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN. "
                f"The first is row {lacks_votes.argmax()}. Use a larger radius.",
                stacklevel=3,
            )
        return predictions if self._y.ndim == 2 else predictions[:, 0]
