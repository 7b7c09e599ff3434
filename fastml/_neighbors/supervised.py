"""The classifier and the regressor that predict from the k nearest training rows."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from .._base import VERSION_KEY
from .._sklearn import StrOptions
from ..kernels._runtime import Array
from .classification import ClassifierBase
from .docstrings import with_search_docs
from .nearest import KNeighborsBase
from .regression import RegressorBase
from .search import Search
from .targets import VoteChunk
from .weighting import Weights, weigh_votes


def upgrade_distance_ties(state: dict[str, Any]) -> dict[str, Any]:
    """Keep the answers of a model that was fitted in format 1 or 2, where ties were not shared."""
    if state.get(VERSION_KEY) in (1, 2) and "n_features_in_" in state:
        return {**state, "distance_ties": "first"}
    return state


class _KNeighborsVoting(KNeighborsBase):
    """Lets the k nearest training rows vote."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KNeighborsBase._parameter_constraints,
        "distance_ties": [StrOptions({"share", "first"})],
    }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgrade_distance_ties(state))

    def _vote_chunks(self, search: Search, row_weights: Array | None) -> Iterator[VoteChunk]:
        """Yield the votes of the queries.

        If all the neighbours of a query have the weight 0, it comes a second time, with the votes
        of the nearest rows that do have a weight.
        """
        k = self._checked_k(None, search)
        if row_weights is None:
            yield from self._nearest_votes(search, k, None)
            return

        weightless = []
        for chunk in self._nearest_votes(search, k, row_weights):
            yield chunk
            largest = chunk.votes.weights.max(axis=1)[chunk.list_of_query]
            weightless += chunk.queries[largest == 0].tolist()
        if not weightless:
            return

        queries = np.array(weightless)
        search = search.among(row_weights > 0)
        ks = search.count_candidates(queries).clip(1, k)  # fewer than k rows may have a weight
        for k in np.unique(ks).tolist():
            yield from self._nearest_votes(search.only(queries[ks == k]), k, row_weights)

    def _nearest_votes(
        self, search: Search, k: int, row_weights: Array | None
    ) -> Iterator[VoteChunk]:
        shares_ties = self.distance_ties == "share"
        # A weights function may look across queries, so it sees as many at once as it can.
        for lists in search.lists(k, shares_ties, at_once=callable(self.weights)):
            votes = weigh_votes(lists.neighbors, self.weights, k, shares_ties, row_weights)
            yield VoteChunk(lists.queries, votes, k, lists.list_of_query)


@with_search_docs
class KNeighborsClassifier(_KNeighborsVoting, ClassifierBase):
    """Classifies by the vote of the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours to find for each query.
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
    {recall_parameter}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
        The class labels, in sorted order.
    outputs_2d_ : bool
        Whether `y` had several outputs.
    {search_attributes}
    {recall_attribute}

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> model.predict([[1.1]])
    array([0])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_KNeighborsVoting._parameter_constraints,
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
        recall: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.tie_break = tie_break
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.class_weight = class_weight
        self.copy = copy
        self.distance_ties = distance_ties
        self.recall = recall


@with_search_docs
class KNeighborsRegressor(_KNeighborsVoting, RegressorBase):
    """Predicts the mean target of the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours to find for each query.
    weights : {"uniform", "distance"} or callable, default="uniform"
        With "distance", rows weigh 1 / distance, and rows at distance 0 outweigh all others.
        A function takes the matrix of distances and returns non-negative weights.
    {search_parameters}
    distance_ties : {"share", "first"}, default="share"
        Rows that tie at the k-th distance share the places that are left, so the order of the
        training rows does not matter. With "first", just those that `kneighbors` lists vote.
    {recall_parameter}

    Attributes
    ----------
    {search_attributes}
    {recall_attribute}

    Examples
    --------
    >>> model = KNeighborsRegressor(2).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> model.predict([[1.5]])
    array([0.5])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_KNeighborsVoting._parameter_constraints,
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
        recall: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.copy = copy
        self.distance_ties = distance_ties
        self.recall = recall
