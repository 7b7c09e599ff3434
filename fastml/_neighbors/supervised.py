"""Prediction by the nearest neighbours' votes."""

from typing import Any, ClassVar

import numpy as np

from ..kernels._neighbors import Neighbors, Votes, scaled_votes
from ..kernels._runtime import Array, thread_count
from .base import KNeighborsBase, with_search_docs
from .targets import ClassifierBase, RegressorBase, VoteChunks
from .weighting import Weights, weigh_neighbors


class _KNearest(KNeighborsBase):
    def _vote_chunks(self, queries: Any, row_weights: Array | None) -> VoteChunks:
        k, n_threads = self._checked_k(None, queries is None), thread_count(self.n_jobs)
        chunks = self._index.stream(queries, k, n_threads)
        if callable(self.weights):  # it may look across rows, so it must see them all at once
            lists = self._index.nearest(queries, k, n_threads)
            chunks = iter([(slice(0, len(lists.indices)), lists)])
        silent = []
        for chunk, neighbors in chunks:
            votes = self._votes(neighbors, row_weights)
            if row_weights is None or (has_vote := votes.weights.any(axis=1)).all():
                yield chunk, votes
                continue
            silent.append(chunk.start + np.flatnonzero(~has_vote))
            yield (
                chunk.start + np.flatnonzero(has_vote),
                Votes(*(each[has_vote] for each in votes)),
            )
        if silent and row_weights is not None:
            yield self._ask_farther(queries, np.concatenate(silent), k, row_weights)

    def _votes(self, neighbors: Neighbors, row_weights: Array | None) -> Votes:
        votes = weigh_neighbors(neighbors, self.weights)
        return votes if row_weights is None else scaled_votes(votes, row_weights[votes.indices])

    def _ask_farther(
        self, queries: Any, silent: Array, k: int, row_weights: Array
    ) -> tuple[Array, Votes]:
        """Where no neighbour's vote has any weight, let the nearest rows that have some decide."""
        index = self._index.among(row_weights > 0)
        n_voting = len(index) if (mask := index.mask) is None else int(np.count_nonzero(mask))
        k = max(min(k, n_voting - (queries is None)), 1)
        lists = index.nearest(
            None if queries is None else queries[silent], k, thread_count(self.n_jobs)
        )
        if queries is None:
            lists = Neighbors(*(each[silent] for each in lists))
        return silent, self._votes(lists, row_weights)


@with_search_docs
class KNeighborsClassifier(_KNearest, ClassifierBase):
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
    class_weight : dict, list of dicts or "balanced", optional
        Scales the votes of each class. "balanced" gives every class the same total.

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
        **KNeighborsBase._parameter_constraints,
        **ClassifierBase._voting_constraints,
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "lowest",
        class_weight: Any = None,
        copy: bool = True,
    ) -> None:
        self.n_neighbors, self.weights, self.tie_break = n_neighbors, weights, tie_break
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.class_weight, self.copy = class_weight, copy


@with_search_docs
class KNeighborsRegressor(_KNearest, RegressorBase):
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

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KNeighborsBase._parameter_constraints,
        **RegressorBase._voting_constraints,
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.copy = copy
