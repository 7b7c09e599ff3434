"""Neighbour search without targets."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions

from .._base import fitting
from ..kernels._neighbors import Ragged, as_arrays, joined
from ..kernels._runtime import thread_count
from .base import NeighborsBase, check_mode, graph, with_search_docs


@with_search_docs
class NearestNeighbors(NeighborsBase):
    """Exact search for the k nearest rows, or for all rows within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
    {search_parameters}

    Attributes
    ----------
    {search_attributes}

    Examples
    --------
    >>> search = NearestNeighbors(n_neighbors=1).fit([[1e9 + 3], [1e9 + 1]])
    >>> search.kneighbors([[1e9]])
    (array([[1.]]), array([[1]]))
    """

    @property
    def _parameter_constraints(self) -> dict[str, Any]:  # type: ignore[override]
        least = None if self.metric == "inner_product" else 0
        radii = [Interval(Real, least, None, closed="both"), None]
        return {**NeighborsBase._parameter_constraints, "radius": radii}

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        self.n_neighbors, self.radius = n_neighbors, radius
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.copy = copy

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check and hold the rows of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self._fit_rows(self._training_rows(X))
        return self

    def _within(self, X: Any, radius: Any, by_row: bool) -> Iterator[Ragged]:
        queries, radius = self._queries(X), self.radius if radius is None else radius
        return self._index.within(queries, radius, by_row, thread_count(self.n_jobs))

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius, its boundary included.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            By default, each training row is a query and is left out of its own answer.
        radius : float or array-like of shape (n_queries,), optional
            By default, the estimator's.
        return_distance : bool, default=True
        sort_results : bool, default=False
            Order each answer by (distance, row index), and not by row index alone.

        Returns
        -------
        distances : ndarray of shape (n_queries,), of arrays
            Only with `return_distance`.
        indices : ndarray of shape (n_queries,), of arrays
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, indices = as_arrays(self._within(X, radius, by_row=not sort_results))
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Give the graph that joins each query to the training rows within a radius.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            By default, each training row is a query and is left out of its own answer.
        radius : float or array-like of shape (n_queries,), optional
            By default, the estimator's.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or the distance.
        sort_results : bool, default=False
            Accepted for compatibility: each row is always ordered by (distance, row index).

        Returns
        -------
        sparse CSR matrix of shape (n_queries, n_samples_fit_)
        """
        check_mode(mode)
        distances, indices, starts = joined(
            self._within(X, radius, by_row=False), self.n_samples_fit_
        )
        if mode == "connectivity":
            distances[:] = 1
        return graph(distances, indices, starts, self.n_samples_fit_)


@with_search_docs
class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):
    """Turns rows into their neighbour graph, for estimators with ``metric="precomputed"``.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds the distance or 1.
    n_neighbors : int, default=5
        In "distance" mode one more is found, since a training row is its own neighbour.
    {search_parameters}

    Attributes
    ----------
    {search_attributes}

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [3]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        "mode": [StrOptions({"distance", "connectivity"})],
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        self.mode, self.n_neighbors = mode, n_neighbors
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.copy = copy

    fit = NearestNeighbors.fit

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def transform(self, X: Any) -> Any:
        """Give the graph that joins each row of `X` to its nearest training rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)

        Returns
        -------
        sparse CSR matrix of shape (n_queries, n_samples_fit_)
        """
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and give the graph among the rows of `X`, computing each pair once.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        sparse CSR matrix of shape (n_samples, n_samples)
        """
        self.fit(X)
        k = self._checked_k(self.n_neighbors + (self.mode == "distance"), False)
        lists = self._index.nearest(self._fit_X, k, thread_count(self.n_jobs))
        return self._as_graph(lists, self.mode)
