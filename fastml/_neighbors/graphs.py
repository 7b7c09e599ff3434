"""Neighbour graphs in one call."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._base import documented
from .base import NeighborsBase, check_mode, checked_k, graph, index_of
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


def _with_selves(others: Any, mode: str) -> Any:
    """Put each row first in its own list. A search may put its copies, or other ties, before it."""
    n_rows, firsts = others.shape[0], others.indptr[:-1]
    data = np.insert(others.data, firsts, mode == "connectivity")
    indices = np.insert(others.indices, firsts, np.arange(n_rows))
    return graph(data, indices, others.indptr + np.arange(n_rows + 1), n_rows)


def _model_and_queries(
    X: Any, mode: str, include_self: Any, n_jobs: int | None, **metric: Any
) -> tuple[Any, Any, bool]:
    """Also say whether the rows' own edges are still to be added."""
    check_mode(mode)
    if include_self not in (True, False, "auto"):
        raise ValueError(f'include_self must be True, False or "auto", got {include_self!r}.')
    for name, given in metric.items() if isinstance(X, NeighborsBase) else ():
        if given is not (own := getattr(X, name)) and repr(given) != repr(own) and given != own:
            raise ValueError(
                f"Got {given} for {name}, while the estimator has {own} for the same parameter."
            )
    model = (
        X
        if isinstance(X, NeighborsBase)
        else NearestNeighbors(n_jobs=n_jobs, copy=False, **metric).fit(X)
    )
    includes = mode == "connectivity" if include_self == "auto" else include_self
    if includes and model.metric == "inner_product":  # where a row may be far from itself
        return model, index_of(model).rows, False
    return model, None, bool(includes)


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
    {shared}

    Examples
    --------
    >>> kneighbors_graph([[0], [3], [1]], 1).indices.tolist()
    [2, 2, 0]
    """
    model, queries, adds_selves = _model_and_queries(
        X, mode, include_self, n_jobs, metric=metric, p=p, metric_params=metric_params
    )
    if not adds_selves:
        return model.kneighbors_graph(queries, n_neighbors, mode)
    n_rows = model.n_samples_fit_
    if checked_k(n_neighbors, n_rows) == 1:
        return _with_selves(csr_array((n_rows, n_rows)), mode)
    return _with_selves(model.kneighbors_graph(None, n_neighbors - 1, mode), mode)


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
    {shared}
    """
    model, queries, adds_selves = _model_and_queries(
        X, mode, include_self, n_jobs, metric=metric, p=p, metric_params=metric_params
    )
    others = model.radius_neighbors_graph(queries, radius, mode)
    return _with_selves(others, mode) if adds_selves else others
