"""What the neighbour estimators share: parameters, the index, and k-neighbour queries."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from .._base import Estimator, documented, require, twin_of, updating
from .._sklearn import HasMethods, Interval, StrOptions, searched_rows
from .._validation import query_rows, search_rows, sparse_rows
from ..kernels._neighbors import Snapshot, checked_rows
from ..kernels._runtime import Array, as_table, is_sparse, stacked, thread_count
from .metrics import METRICS, metric_of, settled, with_metric_tags

_PARAMETERS = """
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        Changes the speed, never the answer. "ball_tree" is taken as "auto".
    leaf_size : int, default=30
        Accepted for compatibility, and unused.
    p : float, default=2
        The Minkowski power: greater than 0, or infinity.
    metric : str or callable, default="minkowski"
        Any of scikit-learn's, "precomputed" included, or "inner_product", whose distance is minus
        the product.
    metric_params : dict, optional
        ``{"w": weights}`` gives each feature of a Minkowski metric a non-negative weight.
        "seuclidean" needs the variances "V", and "mahalanobis" the covariance "V" or its inverse
        "VI".
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.
    copy : bool, default=True
        With False, `fit` borrows a C-contiguous array or memory map of floats or 8-bit integers,
        which must not be written to afterwards."""

_ATTRIBUTES = """
    effective_metric_ : str
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has column names."""

with_search_docs = documented(search_parameters=_PARAMETERS, search_attributes=_ATTRIBUTES)


def graph(data: Array, indices: Array, starts: Array, n_rows: int) -> Any:
    """Wrap lists of neighbours in the sparse type that scikit-learn is configured for."""
    kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    return kind((data, indices, starts), shape=(len(starts) - 1, n_rows))


def check_mode(mode: str) -> None:
    """Refuse an unknown kind of graph."""
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" '
            f'but got "{mode}" instead'
        )


def checked_k(k: Any, n_rows: int, leaves_one_out: bool = False) -> int:
    """Refuse a number of neighbours that `n_rows` training rows cannot supply."""
    if not isinstance(k, Integral):
        raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
    if int(k) <= 0:
        raise ValueError(f"Expected n_neighbors > 0. Got {k}")
    if int(k) + leaves_one_out > n_rows:
        raise ValueError(
            f"Expected n_neighbors {'<' if leaves_one_out else '<='} n_samples_fit, but "
            f"n_neighbors = {k}, n_samples_fit = {n_rows}"
        )
    return int(k)


class NeighborsBase(Estimator):
    """An estimator that searches its training rows."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [StrOptions(METRICS), callable, HasMethods("pairwise")],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
        "copy": ["boolean"],
    }
    _learned: ClassVar[tuple[str, ...]] = (
        "n_samples_fit_",
        "_fit_X",
        "_mask",
        "effective_metric_",
        "effective_metric_params_",
    )
    _derived: ClassVar[tuple[str, ...]] = ("_index",)

    @property
    def _fit_X(self) -> Any:
        return self._index.rows

    def __getstate__(self) -> dict[str, Any]:
        state = stored_state(self)
        return {**state, "_fit_X": stacked(state["_fit_X"])} if "_fit_X" in state else state

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "_fit_X" in learned:
            learned.setdefault("_mask", None)

    def __sklearn_tags__(self) -> Any:
        return with_metric_tags(super().__sklearn_tags__(), self.metric)

    def _training_rows(self, X: Any) -> Any:
        """Check the training table; like scikit-learn, take a fitted model or tree for its rows."""
        if isinstance(X, NeighborsBase):
            X = X._fit_X
        elif (theirs := searched_rows(X)) is not None:
            X = theirs
        elif hasattr(type(X), "query_radius"):
            X = np.asarray(X.data)
        return search_rows(self, X, self.metric, reset=True)

    def _fit_rows(self, rows: Any) -> None:
        self.effective_metric_, self.effective_metric_params_ = settled(
            self.metric, self.p, self.metric_params
        )
        self.n_samples_fit_ = rows.shape[0]
        self._build_index(rows, "X", self.copy)
        self._index.metric.check(rows)  # not on loading: a stored model always opens

    def _build_index(self, rows: Any, name: str, copy: bool) -> None:
        metric = metric_of(
            self.effective_metric_, self.effective_metric_params_, self.n_features_in_
        )
        if self.effective_metric_ == "precomputed" and rows.shape[0] != rows.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be square. "
                f"Input is a {rows.shape[0]}x{rows.shape[1]} matrix."
            )
        n_threads = thread_count(self.n_jobs)
        rows = checked_rows(rows, name, n_threads, copy=copy, allow_nan=metric.takes_nan)
        self._index = Snapshot.of(rows, metric, self.algorithm, n_threads)

    def _new_rows(self, X: Any) -> Any:
        """Check and copy rows that are to be added."""
        rows = search_rows(self, X, self.effective_metric_, reset=False)
        takes_nan = self._index.metric.takes_nan
        self._index.metric.check(rows)
        return checked_rows(rows, "X", thread_count(self.n_jobs), copy=True, allow_nan=takes_nan)

    def _add_rows(self, rows: Any) -> None:
        self._index = self._index.with_rows(rows, thread_count(self.n_jobs))
        self.n_samples_fit_ = len(self._index)

    def _rebuild(self) -> None:
        name, shape = "The stored training set", (self.n_samples_fit_, self.n_features_in_)
        stored, metric = self.__dict__.pop("_fit_X"), self.effective_metric_
        rows = sparse_rows(stored, name, metric) if is_sparse(stored) else as_table(stored, name)
        require(rows.shape == shape, f"its training set is not of shape {shape}")
        is_function = callable(metric) or hasattr(metric, "pairwise")
        require(is_function or metric in METRICS, "its metric is unknown")
        self._build_index(rows, name, copy=False)
        self._index = self._index.among(self.__dict__.pop("_mask"))

    def _among(self, allowed: Any) -> Self:
        """Give the model as it is at this moment, limited to the rows of any mask."""
        self._check_fitted()
        model = twin_of(self)
        if allowed is not None:
            model._index = model._index.among(allowed)
        return model

    def _queries(self, X: Any) -> Any:
        if X is None:
            return None
        queries = query_rows(self, X, self.effective_metric_, reset=False)
        self._index.metric.check(queries)
        return queries

    @updating
    def remove(self, rows: Any) -> Self:
        """Take training rows out of every later answer. The others keep their numbers.

        Parameters
        ----------
        rows : int or array-like of int
            Their numbers. One that is unknown, or already removed, is an error.

        Returns
        -------
        self
        """
        self._check_fitted()
        self._index = self._index.without(rows)
        return self

    @updating
    def prepare(self) -> Self:
        """Build the fastest way to search now, and for rows that are added later.

        Returns
        -------
        self
        """
        self._check_fitted()
        k = min(getattr(self, "n_neighbors", None) or 1, self.n_samples_fit_)
        self._index = self._index.prepared(
            checked_k(k, self.n_samples_fit_), thread_count(self.n_jobs)
        )
        return self

    def describe_search(self) -> str:
        """Say how the model searches at present.

        With ``algorithm="auto"``, it may move to a faster way once it has seen enough queries.

        Returns
        -------
        str
            For people to read: the wording may change between releases.
        """
        self._check_fitted()
        return self._index.description


class KNeighborsBase(NeighborsBase):
    """An estimator that asks for the k nearest."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
    }

    def _checked_k(self, n_neighbors: Any, leaves_one_out: bool) -> int:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        return checked_k(k, self.n_samples_fit_, leaves_one_out)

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
        n_neighbors : int, optional
            By default, the estimator's.
        return_distance : bool, default=True
        allowed : array-like of bool, of shape (n_samples_fit_,), optional
            Look only among these rows.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            In float64. Only with `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
        """
        lists = self._among(allowed)._nearest(X, n_neighbors, return_distance)
        return tuple(lists) if return_distance else lists.indices

    def _nearest(self, X: Any, n_neighbors: Any, with_distances: bool = True) -> Any:
        queries, k = self._queries(X), self._checked_k(n_neighbors, X is None)
        return self._index.nearest(queries, k, thread_count(self.n_jobs), with_distances)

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
        model = self._among(allowed)
        distances, indices = model._nearest(X, n_neighbors)
        if mode == "connectivity":
            distances[:] = 1
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        return graph(distances.ravel(), indices.ravel(), starts, model.n_samples_fit_)


def stored_state(model: NeighborsBase) -> dict[str, Any]:
    """Give what a model stores, with its rows as a list of matrices, which are not copied."""
    model = twin_of(model)
    state = Estimator.__getstate__(model)
    if model.__sklearn_is_fitted__():
        state.update(_fit_X=model._index.matrices, _mask=model._index.mask)
    return state


def index_of(model: NeighborsBase) -> Snapshot:
    """Give what a fitted model searches."""
    model._check_fitted()
    return model._index
