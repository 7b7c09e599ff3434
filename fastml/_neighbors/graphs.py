"""Builds the neighbour graph of a table in one call."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._base import documented
from ..kernels._neighbors import Ragged
from .adjacency import check_mode, make_graph
from .base import NeighborsBase, index_of
from .nearest import checked_k
from .removal import empty_lists
from .unsupervised import NearestNeighbors

_SHARED = """
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether an edge holds 1 or the distance.
    metric, p, metric_params, n_jobs
        As in `NearestNeighbors`. With a fitted model, the first three must be its own.
    include_self : bool or "auto", default=False
        Whether each row is its own first neighbour, at a distance of 0. "auto" says so in
        "connectivity" mode.

    Returns
    -------
    sparse CSR matrix of shape (n_samples, n_samples)
"""


def _fitted_model(X: Any, n_jobs: int | None, **metric_args: Any) -> Any:
    """Fit a search on `X`. If `X` is a fitted model already, check that it has this metric."""
    if not isinstance(X, NeighborsBase):
        return NearestNeighbors(n_jobs=n_jobs, copy=False, **metric_args).fit(X)
    for name, given in metric_args.items():
        own = getattr(X, name)
        # Comparing the text first spares `!=` the dicts of arrays on which it would fail.
        if repr(given) != repr(own) and given != own:
            raise ValueError(
                f"Got {given} for {name}, while the estimator has {own} for the same parameter. "
                f"Pass the estimator's own {name}."
            )
    return X


def _includes_self(include_self: Any, mode: str) -> bool:
    check_mode(mode)
    if include_self not in (True, False, "auto"):
        raise ValueError(f'include_self must be True, False or "auto", got {include_self!r}.')
    if include_self == "auto":
        return mode == "connectivity"
    return bool(include_self)


def _lists_of(graph: Any) -> Ragged:
    return Ragged(graph.data, graph.indices, graph.indptr)


def _with_self_edges(graph: Any) -> Ragged:
    """Put each row first in its own list. A search might put its copies before it."""
    n_rows = graph.shape[0]
    starts = graph.indptr[:-1]
    distances = np.insert(graph.data, starts, 0.0)
    indices = np.insert(graph.indices, starts, np.arange(n_rows))
    return Ragged(distances, indices, graph.indptr + np.arange(n_rows + 1))


def _graph_of_kept_rows(model: Any, lists: Ragged, mode: str) -> Any:
    is_kept = index_of(model).mask
    if is_kept is not None:
        lists = empty_lists(lists, is_kept)
    return make_graph(lists, mode, model.n_samples_fit_)


@documented(shared=_SHARED)
def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: Any = False,
    n_jobs: int | None = None,
) -> Any:
    """Give the graph that joins each row to its nearest rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted neighbour model
    n_neighbors : int
        The number of neighbours to find for each query.
    {shared}

    Examples
    --------
    >>> kneighbors_graph([[0], [3], [1]], 1).indices.tolist()
    [2, 2, 0]
    """
    includes_self = _includes_self(include_self, mode)
    model = _fitted_model(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    if not includes_self:
        return model.kneighbors_graph(None, n_neighbors, mode)

    n_rows = model.n_samples_fit_
    if model.metric == "inner_product":  # a row may be far from itself, so the search decides
        lists = _lists_of(model.kneighbors_graph(index_of(model).rows, n_neighbors, mode))
    elif checked_k(n_neighbors, n_rows) == 1:
        lists = _with_self_edges(csr_array((n_rows, n_rows)))
    else:
        lists = _with_self_edges(model.kneighbors_graph(None, n_neighbors - 1, mode))
    return _graph_of_kept_rows(model, lists, mode)


@documented(shared=_SHARED)
def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: Any = False,
    n_jobs: int | None = None,
) -> Any:
    """Give the graph that joins each row to the rows within a radius.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted neighbour model
    radius : float
        The distance within which a row is a neighbour.
    {shared}
    """
    includes_self = _includes_self(include_self, mode)
    model = _fitted_model(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    if not includes_self:
        return model.radius_neighbors_graph(None, radius, mode)

    if model.metric == "inner_product":  # a row may be far from itself, so the search decides
        lists = _lists_of(model.radius_neighbors_graph(index_of(model).rows, radius, mode))
    else:
        lists = _with_self_edges(model.radius_neighbors_graph(None, radius, mode))
    return _graph_of_kept_rows(model, lists, mode)
