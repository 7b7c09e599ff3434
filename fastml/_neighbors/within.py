"""Queries for all the training rows within a radius."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar

from .._sklearn import Interval, validate_parameter_constraints
from ..kernels._neighbors import Ragged, as_arrays, joined
from .adjacency import check_mode, make_graph
from .base import NeighborsBase
from .removal import empty_lists
from .search import Search


class RadiusBase(NeighborsBase):
    """An estimator that asks for the rows within a radius."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        "radius": [Real, None],
    }

    def _validate_params(self) -> None:
        super()._validate_params()
        # The inner product is the one metric whose distances may be negative.
        minimum = None if self.metric == "inner_product" else 0
        constraints = {"radius": [Interval(Real, minimum, None, closed="both"), None]}
        validate_parameter_constraints(constraints, {"radius": self.radius}, type(self).__name__)

    def _within(
        self, search: Search, radius: Any, *, by_row: bool = False, are_held: bool = True
    ) -> Iterator[Ragged]:
        """Yield the queries' lists, chunk by chunk, sorted by distance or `by_row`.

        `are_held` says that the caller keeps all the chunks, which must then fit in memory.
        """
        if radius is None:
            radius = self.radius
        chunks = search.index.within(
            search.queries, radius, by_row, search.n_threads, are_held=are_held
        )
        if search.selected is None:
            yield from chunks
            return
        is_selected = search.is_selected()
        first = 0
        for lists in chunks:
            stop = first + len(lists.starts) - 1
            yield empty_lists(lists, is_selected[first:stop])
            first = stop

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        allowed: Any = None,
    ) -> Any:
        """Find the training rows within a radius, its boundary included.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            By default, each training row is a query and is left out of its own answer.
        radius : float or array-like of shape (n_queries,), optional
            By default, the estimator's.
        return_distance : bool, default=True
            Whether to return the distances as well as the indices.
        sort_results : bool, default=False
            Order each answer by (distance, row index), and not by row index alone.
        allowed : array-like of bool, of shape (n_samples_fit_,), optional
            Look only among these rows.

        Returns
        -------
        distances : ndarray of shape (n_queries,), of arrays
            Only with `return_distance`.
        indices : ndarray of shape (n_queries,), of arrays
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        search = self._search(X, allowed)
        distances, indices = as_arrays(self._within(search, radius, by_row=not sort_results))
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        *,
        allowed: Any = None,
    ) -> Any:
        """Give the graph that joins each query to the training rows within a radius.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            By default, each training row is a query and is left out of its own answer.
        radius : float or array-like of shape (n_queries,), optional
            By default, the estimator's.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or the distance.
        sort_results : bool, default=False
            Accepted for compatibility: each row is always ordered by (distance, row index).
        allowed : array-like of bool, of shape (n_samples_fit_,), optional
            Look only among these rows.

        Returns
        -------
        sparse CSR matrix of shape (n_queries, n_samples_fit_)
        """
        check_mode(mode)
        search = self._search(X, allowed)
        n_rows = len(search.index)
        return make_graph(joined(self._within(search, radius), n_rows), mode, n_rows)
