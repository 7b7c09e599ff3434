"""Prediction by the nearest neighbours' votes."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils._param_validation import StrOptions

from .._base import fitting, require
from .._validation import encode_labels, numeric_targets, targets_for, without_column_axis
from ..kernels._neighbors import (
    Ballots,
    Neighbors,
    average,
    elect,
    inverse_distances,
    share,
    weighted_ballots,
)
from ..kernels._runtime import Array, as_indices, as_weights, check_fits, plain, thread_count
from .base import NeighborsBase, with_search_docs

Weights = str | Callable[[Array], Array] | None


def _custom_weights(function: Callable[[Array], Array], distances: Array) -> Array:
    name, result = "The result of the weights function", function(distances)
    try:
        weights = np.broadcast_to(result, distances.shape).astype(np.float64, order="C")
    except ValueError as error:
        raise ValueError(
            f"{name} must be numbers that broadcast to shape {distances.shape}: {error}"
        ) from error
    infinite = np.isposinf(weights)  # as with "distance", such weights outvote the rest
    rows = infinite.any(axis=1)
    weights[rows] = infinite[rows]
    weights = as_weights(weights, name, distances.shape)
    if not weights.any(axis=1).all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Change the weights function."
        )
    return weights


def check_weights(weights: Weights, metric: str) -> None:
    """Refuse to weigh by the inverse of a distance that may be negative."""
    if weights == "distance" and metric == "inner_product":
        raise ValueError(
            'weights="distance" does not fit metric="inner_product", whose distances may be '
            'negative. Use "uniform" or a function, or metric="cosine".'
        )


def cast_ballots(neighbors: Neighbors, weights: Weights) -> Ballots:
    """Weigh each neighbour's vote."""
    if callable(weights):
        return weighted_ballots(neighbors.indices, _custom_weights(weights, neighbors.distances))
    if weights == "distance":
        return Ballots(neighbors.indices, inverse_distances(neighbors.distances))
    if weights in ("uniform", None):
        return Ballots(neighbors.indices)
    raise ValueError(f'weights must be "uniform", "distance" or a function, got {weights!r}.')


class _Voting(MultiOutputMixin, NeighborsBase):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
    }

    def _training_rows(self, X: Any) -> Array:
        check_weights(self.weights, self.metric)
        return super()._training_rows(X)

    def _poll(self, X: Any) -> tuple[int, int, Iterator[tuple[slice, Ballots]]]:
        """Check the queries; give their number, the threads, and their ballots in chunks."""
        queries = self._queries(X)
        check_weights(self.weights, self.effective_metric_)
        k, n_threads = self._checked_k(None, X is None), thread_count(self.n_jobs)
        chunks = self._index.stream(queries, k, n_threads)
        if callable(self.weights):  # it may look across rows, so it must see them all at once
            chunks = iter([(slice(None), self._index.nearest(queries, k, n_threads))])
        ballots = ((chunk, cast_ballots(neighbors, self.weights)) for chunk, neighbors in chunks)
        return self.n_samples_fit_ if queries is None else len(queries), n_threads, ballots


@with_search_docs
class KNeighborsClassifier(ClassifierMixin, _Voting):
    """Classifies by the vote of the exact k nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        With "distance", votes weigh 1 / distance, and rows at distance 0 outvote all others.
        A function takes the matrix of distances and returns non-negative weights.
    {search_parameters}
    tie_break : {"lowest", "nearest"}, default="lowest"
        A tied vote goes to the lowest class, or to the tied class with the nearest member.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
    outputs_2d_ : bool
    {search_attributes}

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> model.predict([[1.1]])
    array([0])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_Voting._parameter_constraints,
        "tie_break": [StrOptions({"lowest", "nearest"})],
    }
    _learned = (*NeighborsBase._learned, "_y", "classes_", "outputs_2d_")
    _derived = (*NeighborsBase._derived, "_outputs")

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "lowest",
        copy: bool = True,
    ) -> None:
        self.n_neighbors, self.weights, self.tie_break = n_neighbors, weights, tie_break
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.copy = copy

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Check and hold the training set.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Labels of any type that can be sorted.

        Returns
        -------
        self
        """
        rows = self._training_rows(X)
        labels = without_column_axis(targets_for(rows, y, multi_output=True))
        classes, codes = zip(*map(encode_labels, labels.reshape(len(rows), -1).T), strict=True)
        self.outputs_2d_ = labels.ndim == 2
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        self._y = np.stack(codes, axis=1) if self.outputs_2d_ else codes[0]
        self._pair_outputs()
        self._fit_rows(rows)
        return self

    def _pair_outputs(self) -> None:
        classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        shape = (len(classes),) * self.outputs_2d_
        require(self._y.shape[1:] == shape and len(classes), "its labels and classes do not match")
        columns = self._y.reshape(len(self._y), -1).T
        self._outputs = [(c, plain(y, np.int32)) for c, y in zip(classes, columns, strict=True)]

    def _rebuild(self) -> None:
        super()._rebuild()
        require(len(self._y) == self.n_samples_fit_, "it lacks a label for each row")
        require(self._y.dtype == np.int32, "its labels are not class numbers")
        self._pair_outputs()
        for classes, codes in self._outputs:
            require(classes.ndim == 1, "its classes are not a list")
            as_indices(codes, "The stored labels", 1, len(classes))

    def predict(self, X: Any) -> Array:
        """Predict each row's class.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or None
            With None, each training row is predicted from the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        n_queries, n_threads, chunks = self._poll(X)
        out = np.empty((n_queries, len(self._outputs)), self._outputs[0][0].dtype)
        for chunk, ballots in chunks:
            ks = np.array(ballots.indices.shape[1:])
            for output, (classes, codes) in enumerate(self._outputs):
                winners = elect(ballots, codes, len(classes), ks, self.tie_break, n_threads)
                out[chunk, output] = classes.take(winners[:, 0])
        return out if self.outputs_2d_ else out[:, 0]

    def predict_proba(self, X: Any) -> Any:
        """Give each class's share of the vote.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or None
            With None, each training row is predicted from the others.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of them for several outputs
        """
        n_queries, n_threads, chunks = self._poll(X)
        sizes = [len(classes) for classes, _ in self._outputs]
        check_fits(8 * n_queries * sum(sizes), "The matrix of probabilities")
        outs = [np.zeros((n_queries, size)) for size in sizes]
        for chunk, ballots in chunks:
            for out, (_, codes) in zip(outs, self._outputs, strict=True):
                share(ballots, codes, n_threads, out[chunk])
        return outs if self.outputs_2d_ else outs[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@with_search_docs
class KNeighborsRegressor(RegressorMixin, _Voting):
    """Predicts the mean target of the exact k nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        With "distance", rows weigh 1 / distance, and rows at distance 0 outweigh all others.
        A function takes the matrix of distances and returns non-negative weights.
    {search_parameters}

    Attributes
    ----------
    {search_attributes}

    Examples
    --------
    >>> model = KNeighborsRegressor(2).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> model.predict([[1.5]])
    array([0.5])
    """

    _learned = (*NeighborsBase._learned, "_y")

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.copy = copy

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Check and hold the training set.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)

        Returns
        -------
        self
        """
        rows = self._training_rows(X)
        self._y = numeric_targets(targets_for(rows, y, multi_output=True))
        self._fit_rows(rows)
        return self

    def _rebuild(self) -> None:
        super()._rebuild()
        self._y = numeric_targets(targets_for(self._fit_X, self._y, multi_output=True))

    def predict(self, X: Any) -> Array:
        """Predict each row's target.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or None
            With None, each training row is predicted from the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        n_queries, n_threads, chunks = self._poll(X)
        targets = self._y.reshape(len(self._y), -1)
        check_fits(8 * n_queries * targets.shape[1], "The matrix of predictions")
        out = np.empty((n_queries, targets.shape[1]))
        for chunk, ballots in chunks:
            ks = np.array(ballots.indices.shape[1:])
            out[chunk] = average(ballots, targets, ks, n_threads)[:, 0]
        return out if self._y.ndim == 2 else out[:, 0]
