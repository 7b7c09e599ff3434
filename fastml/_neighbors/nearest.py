"""Queries for the k nearest training rows."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from .._sklearn import Interval
from ..kernels._neighbors import Ragged
from .adjacency import check_mode, make_graph
from .base import NeighborsBase
from .removal import empty_lists
from .search import Search


def checked_k(k: Any, n_rows: int, leaves_one_out: bool = False) -> int:
    """Refuse a number of neighbours that `n_rows` training rows cannot supply.

    The messages begin as scikit-learn's do, since its tests and its users match them.
    """
    if not isinstance(k, Integral):
        raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
    k = int(k)
    if k <= 0:
        raise ValueError(f"Expected n_neighbors > 0. Got {k}")
    if k > n_rows or (leaves_one_out and k == n_rows):
        relation = "<" if leaves_one_out else "<="
        raise ValueError(
            f"Expected n_neighbors {relation} n_samples_fit, but n_neighbors = {k}, "
            f"n_samples_fit = {n_rows}. Ask for fewer neighbours, or fit on more rows."
        )
    return k


class KNeighborsBase(NeighborsBase):
    """An estimator that asks for the k nearest rows."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "recall": [Interval(Real, 0, 1, closed="right"), None],
    }

    @property
    def recall_(self) -> float:
        """The recall that was measured for `n_neighbors`, or 1 if the search is exact."""
        self._check_fitted()
        return self._index.recall_for(self.n_neighbors or 1)

    def _usual_k(self) -> int:
        k = min(self.n_neighbors or 1, self.n_samples_fit_)
        return checked_k(k, self.n_samples_fit_)

    def _checked_k(self, n_neighbors: Any, search: Search) -> int:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        return checked_k(k, len(search.index), leaves_one_out=search.queries is None)

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        allowed: Any = None,
    ) -> Any:
        """Find the nearest training rows, ordered by (distance, row index).

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            By default, each training row is a query and is left out of its own answer.
            A removed row then has no neighbours: its distances are infinite, and its indices -1.
        n_neighbors : int, optional
            By default, the estimator's.
        return_distance : bool, default=True
            Whether to return the distances as well as the indices.
        allowed : array-like of bool, of shape (n_samples_fit_,), optional
            Look only among these rows.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            In float64. Only with `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
        """
        search = self._search(X, allowed)
        distances, indices = search.nearest(self._checked_k(n_neighbors, search), return_distance)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        *,
        allowed: Any = None,
    ) -> Any:
        """Give the graph that joins each query to its nearest training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            By default, each training row is a query and is left out of its own answer.
        n_neighbors : int, optional
            By default, the estimator's.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or the distance.
        allowed : array-like of bool, of shape (n_samples_fit_,), optional
            Look only among these rows.

        Returns
        -------
        sparse CSR matrix of shape (n_queries, n_samples_fit_)
        """
        check_mode(mode)
        search = self._search(X, allowed)
        distances, indices = search.nearest(self._checked_k(n_neighbors, search))
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        lists = Ragged(distances.ravel(), indices.ravel(), starts)
        if search.selected is not None:
            lists = empty_lists(lists, search.is_selected())
        return make_graph(lists, mode, len(search.index))
