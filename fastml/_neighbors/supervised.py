"""Prediction by the nearest neighbours' votes."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from .._base import VERSION_KEY
from .._sklearn import StrOptions
from ..kernels._neighbors import Neighbors, Snapshot, scaled_votes
from ..kernels._runtime import Array, thread_count
from .base import KNeighborsBase, with_search_docs
from .sharing import among_strangers, completed, distinct_rows, is_open, some_of
from .targets import Ballot, ClassifierBase, RegressorBase, VoteChunks
from .weighting import Weights, weigh_neighbors


def with_first_ties(state: dict[str, Any]) -> dict[str, Any]:
    """Let a model that was fitted before places could be shared vote as it did."""
    is_old = state.get(VERSION_KEY) in (1, 2) and "n_features_in_" in state
    return {**state, "distance_ties": "first"} if is_old else state


class _KNearest(KNeighborsBase):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KNeighborsBase._parameter_constraints,
        "distance_ties": [StrOptions({"share", "first"})],
    }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(with_first_ties(state))

    def _lists(self, index: Any, queries: Any, k: int) -> Iterator[tuple[Array, Neighbors, Any]]:
        """Yield queries with complete lists, and which of those is each one's."""
        n_threads, most = thread_count(self.n_jobs), index.deepest(queries)
        most = max(most, k) if self.distance_ties == "share" else k
        chunks = index.stream(queries, min(k + 1, most), n_threads)
        if callable(self.weights):  # it may look across rows, so it sees as many as it can at once
            lists = index.nearest(queries, min(k + 1, most), n_threads)
            chunks = [(slice(0, len(lists.indices)), lists)]
        for chunk, lists in chunks:
            numbers, are_open = np.arange(chunk.start, chunk.stop), is_open(lists, k, most)
            if not are_open.any():
                yield numbers, lists, slice(None)
                continue
            if not are_open.all():
                yield numbers[~are_open], some_of(lists, ~are_open), slice(None)
            yield from self._tied_lists(index, queries, numbers[are_open], k, most)

    def _tied_lists(
        self, index: Any, queries: Any, tied: Array, k: int, most: int
    ) -> Iterator[tuple[Array, Neighbors, Any]]:
        n_threads, depth = thread_count(self.n_jobs), 2 * k + 16
        if queries is None or not isinstance(index, Snapshot):  # equal rows have different lists
            search = (
                among_strangers(index, None, n_threads)
                if isinstance(index, Snapshot)
                else index.search_of(queries)
            )
            yield from ((*pair, slice(None)) for pair in completed(search, tied, k, depth, most))
            return
        firsts, sets = distinct_rows(queries[tied])

        def nearest(some: Array, depth: int) -> Neighbors:
            return index.nearest(queries[tied[firsts[some]]], depth, n_threads)

        for some, lists in completed(nearest, np.arange(len(firsts)), k, depth, most):
            is_answered = np.isin(sets, some)
            yield tied[is_answered], lists, np.searchsorted(some, sets[is_answered])

    def _ballots(self, index: Any, queries: Any, k: int, row_weights: Array | None) -> VoteChunks:
        for numbers, lists, picks in self._lists(index, queries, k):
            votes = weigh_neighbors(lists, self.weights, k * (self.distance_ties == "share"))
            if row_weights is not None:
                beyond = votes.distances.size and ~(lists.distances <= lists.distances[:, [k - 1]])
                votes = scaled_votes(votes, np.where(beyond, 0, row_weights[votes.indices]))
            yield Ballot(numbers, votes, k, picks)

    def _vote_chunks(self, queries: Any, row_weights: Array | None) -> VoteChunks:
        """Where no neighbour's vote has any weight, the nearest rows that have some decide."""
        k, silent = self._checked_k(None, queries is None), []
        for ballot in self._ballots(self._index, queries, k, row_weights):
            yield ballot
            if row_weights is not None:
                silent += ballot.queries[
                    ballot.votes.weights.max(axis=1)[ballot.lists] == 0
                ].tolist()
        if silent and row_weights is not None:
            index, numbers = self._index.among(row_weights > 0), np.array(silent)
            k = max(min(k, index.n_allowed - (queries is None)), 1)
            again = None if queries is None else queries[numbers]
            for some, votes, _, picks in self._ballots(index, again, k, row_weights):
                wanted = np.isin(some, numbers) | (queries is not None)
                places = np.arange(len(votes.indices))[picks][wanted]
                yield Ballot(some[wanted] if queries is None else numbers[some], votes, k, places)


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
    distance_ties : {"share", "first"}, default="share"
        Rows that tie at the k-th distance share the places that are left, so the order of the
        training rows does not matter. With "first", just those that `kneighbors` lists vote.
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
        **_KNearest._parameter_constraints,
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
        distance_ties: str = "share",
    ) -> None:
        self.n_neighbors, self.weights, self.tie_break = n_neighbors, weights, tie_break
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.class_weight, self.copy, self.distance_ties = class_weight, copy, distance_ties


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
    distance_ties : {"share", "first"}, default="share"
        Rows that tie at the k-th distance share the places that are left, so the order of the
        training rows does not matter. With "first", just those that `kneighbors` lists vote.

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
        **_KNearest._parameter_constraints,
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
        distance_ties: str = "share",
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.copy, self.distance_ties = copy, distance_ties
