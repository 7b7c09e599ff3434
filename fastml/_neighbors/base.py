"""What the neighbour estimators share: parameters, the index, and k-neighbour queries."""

import math
import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.utils._param_validation import Interval, StrOptions

from .._base import Estimator, documented, require
from .._validation import dense_rows, finite_rows
from ..kernels._neighbors import SegmentedIndex, checked_rows, make_metric
from ..kernels._runtime import Array, as_table, thread_count

_P_OF_METRIC = {
    "euclidean": 2,
    "l2": 2,
    "manhattan": 1,
    "cityblock": 1,
    "l1": 1,
    "chebyshev": math.inf,
    "infinity": math.inf,
}
_MINKOWSKI = ("minkowski", "p")
_OF_ANGLES = ("cosine", "inner_product")
_NAME_OF_P = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}

_PARAMETERS = """
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        Changes the speed, never the answer. "ball_tree" is taken as "auto".
    leaf_size : int, default=30
        Accepted for compatibility, and unused.
    p : float, default=2
        The Minkowski power: greater than 0, or infinity.
    metric : str, default="minkowski"
        "minkowski", "euclidean", "manhattan", "chebyshev", an alias of one, "cosine", or
        "inner_product", whose distance is minus the product.
    metric_params : dict, optional
        ``{"w": weights}`` gives each feature a non-negative weight.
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
    kind = csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix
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
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [StrOptions({*_P_OF_METRIC, *_MINKOWSKI, *_OF_ANGLES})],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
        "copy": ["boolean"],
    }
    _learned: ClassVar[tuple[str, ...]] = (
        "n_samples_fit_",
        "_fit_X",
        "effective_metric_",
        "effective_metric_params_",
    )
    _derived: ClassVar[tuple[str, ...]] = ("_index",)

    def _settle_metric(self) -> None:
        params = dict(self.metric_params or {})
        if unknown := set(params) - {"p", "w"}:
            raise ValueError(f'metric_params takes only "w" and "p", got {sorted(unknown)}.')
        if "p" in params and self.p is not None:
            warnings.warn(
                "Parameter p is found in metric_params. The corresponding parameter from "
                "__init__ is ignored.",
                SyntaxWarning,
                stacklevel=5,
            )
        name, p, w = self.metric, params.pop("p", self.p), params.get("w")
        if w is not None:
            params["w"] = np.array(w)
        if name in _MINKOWSKI:
            make_metric("minkowski", 1, p)
            if w is None and p in _NAME_OF_P:
                name, params = _NAME_OF_P[p], {}
            else:
                params = {"p": p, "w": params.get("w")}
        self.effective_metric_, self.effective_metric_params_ = name, params

    def _training_rows(self, X: Any) -> Array:
        """Check the training table; like scikit-learn, take a fitted model or tree for its rows."""
        if hasattr(type(X), "kneighbors"):
            X = X._fit_X
        elif hasattr(type(X), "query_radius"):
            X = np.asarray(X.data)
        return dense_rows(self, X, reset=True)

    def _fit_rows(self, rows: Array) -> None:
        self._settle_metric()
        self.n_samples_fit_ = len(rows)
        self._build_index(rows, "X", self.copy)

    def _build_index(self, rows: Array, name: str, copy: bool) -> None:
        kind, params = self.effective_metric_, self.effective_metric_params_
        p = params["p"] if kind in _MINKOWSKI else 2 if kind in _OF_ANGLES else _P_OF_METRIC[kind]
        family = kind if kind in _OF_ANGLES else "minkowski"
        metric = make_metric(family, self.n_features_in_, p, params.get("w"))
        n_threads = thread_count(self.n_jobs)
        self._fit_X = checked_rows(rows, name, n_threads, copy=copy)
        self._index = SegmentedIndex(self._fit_X, metric, self.algorithm, n_threads)

    def _rebuild(self) -> None:
        name, shape = "The stored training set", (self.n_samples_fit_, self.n_features_in_)
        rows = as_table(self._fit_X, name)
        require(rows.shape == shape, f"its training set is not of shape {shape}")
        self._build_index(rows, name, copy=False)

    def _queries(self, X: Any) -> Array | None:
        self._check_fitted()
        return None if X is None else finite_rows(self, X, reset=False)

    def _checked_k(self, n_neighbors: Any, leaves_one_out: bool) -> int:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        return checked_k(k, self.n_samples_fit_, leaves_one_out)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows, ordered by (distance, row index).

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            By default, each training row is a query and is left out of its own answer.
        n_neighbors : int, optional
            By default, the estimator's.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            In float64. Only with `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
        """
        queries = self._queries(X)
        k, n_threads = self._checked_k(n_neighbors, X is None), thread_count(self.n_jobs)
        if return_distance:
            return tuple(self._index.nearest(queries, k, n_threads))
        return self._index.nearest_indices(queries, k, n_threads)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Give the graph that joins each query to its nearest training rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            By default, each training row is a query and is left out of its own answer.
        n_neighbors : int, optional
            By default, the estimator's.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or the distance.

        Returns
        -------
        sparse CSR matrix of shape (n_queries, n_samples_fit_)
        """
        check_mode(mode)
        return self._as_graph(self.kneighbors(X, n_neighbors), mode)

    def _as_graph(self, lists: tuple[Array, Array], mode: str) -> Any:
        distances, indices = lists
        if mode == "connectivity":
            distances[:] = 1
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        return graph(distances.ravel(), indices.ravel(), starts, self.n_samples_fit_)

    def prepare(self) -> Self:
        """Build the fastest way to search now, so that no later call waits for it.

        Returns
        -------
        self
        """
        self._check_fitted()
        k = min(self.n_neighbors or 1, self.n_samples_fit_)
        self._index.prepare(checked_k(k, self.n_samples_fit_), thread_count(self.n_jobs))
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


def searching_with(model: NeighborsBase, index: Any, **params: Any) -> Any:
    """Give a shallow copy of a fitted model, with new `params`, that asks another `index`."""
    twin: Any = object.__new__(type(model))
    vars(twin).update(vars(model), _index=index, **params)
    return twin
