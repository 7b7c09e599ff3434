"""Turns scikit-learn's names and arguments of metrics into ours."""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances, pairwise_distances_chunked
from sklearn.neighbors import VALID_METRICS, VALID_METRICS_SPARSE
from sklearn.utils import gen_batches

from ..kernels._neighbors import Foreign, Metric, Precomputed, make_mahalanobis, make_metric
from ..kernels._runtime import Array, as_matrix, as_weights, chunk_bytes, dense, is_sparse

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
_UNWEIGHTED = ("sqeuclidean", "cosine", "inner_product", "correlation", "haversine")
_COUNTED = ("hamming", "jaccard", "nan_euclidean")  # with arguments, they are scikit-learn's
_NAME_OF_P = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_ARGUMENTS = {
    **dict.fromkeys((*_P_OF_METRIC, *_MINKOWSKI, *_UNWEIGHTED), ("w", "p")),
    "seuclidean": ("V",),
    "mahalanobis": ("VI", "V"),
    "precomputed": (),
}
METRICS = {*_ARGUMENTS, *VALID_METRICS["brute"], "pyfunc"}


def settled(name: Any, p: Any, metric_params: dict[str, Any] | None) -> tuple[Any, dict[str, Any]]:
    """Give `effective_metric_` and `effective_metric_params_`."""
    params = dict(metric_params or {})
    if callable(name) or name not in _ARGUMENTS:
        return name, params
    params = {
        key: value for key, value in params.items() if value is not None or key in _ARGUMENTS[name]
    }
    if unknown := set(params) - set(_ARGUMENTS[name]):
        known = " and ".join(f'"{each}"' for each in _ARGUMENTS[name]) or "nothing"
        raise ValueError(f"For {name}, metric_params takes only {known}, got {sorted(unknown)}.")
    if "p" in params and p is not None:
        warnings.warn(
            "Parameter p is found in metric_params. The corresponding parameter from "
            "__init__ is ignored.",
            SyntaxWarning,
            stacklevel=6,
        )
    p = params.pop("p", p)
    params = {key: value if value is None else np.array(value) for key, value in params.items()}
    if name not in _MINKOWSKI:
        return name, params
    make_metric("minkowski", 1, p)
    if params.get("w") is None and p in _NAME_OF_P:
        return _NAME_OF_P[p], {}
    return name, {"p": p, "w": params.get("w")}


def _needs_dense(name: Any) -> bool:
    return isinstance(name, str) and name not in VALID_METRICS_SPARSE["brute"]


def _measure_dense(name: str, params: dict[str, Any], queries: Any, rows: Any) -> Iterator[Array]:
    """Make a block of each side dense at a time."""
    n_cells = chunk_bytes() // 8
    parts = list(gen_batches(rows.shape[0], n_cells // rows.shape[1] + 1))
    for batch in gen_batches(queries.shape[0], n_cells // max(rows.shape) + 1):
        some = dense(queries[batch])
        yield np.hstack([pairwise_distances(some, dense(rows[p]), name, **params) for p in parts])


def _measure(name: Any, params: dict[str, Any], queries: Any, rows: Any) -> Iterator[Array]:
    if hasattr(name, "pairwise"):  # a DistanceMetric
        batches = gen_batches(queries.shape[0], chunk_bytes() // (8 * rows.shape[0]) + 1)
        return (name.pairwise(queries[batch], rows) for batch in batches)
    if (is_sparse(rows) or is_sparse(queries)) and _needs_dense(name):
        return _measure_dense(name, params, queries, rows)
    return pairwise_distances_chunked(
        queries,
        rows,
        metric=name,
        working_memory=max(chunk_bytes() / 2**20, rows.shape[0] / 2**16),
        **params,
    )


def _pseudo_inverse(covariance: Any, n_features: int) -> Array:
    """Invert a covariance. Its rank is read from the correlations, which have no units."""
    V = as_matrix(covariance, "V").astype(np.float64)
    if V.shape != (n_features, n_features):
        raise ValueError(f"V must have shape {(n_features, n_features)}, got {V.shape}.")
    units = np.sqrt(np.abs(np.diag(V))) + (np.diag(V) == 0)
    values, axes = np.linalg.eigh((V + V.T) / 2 / units / units[:, np.newaxis])
    if values[0] < -1e-6 * values[-1]:
        raise ValueError("V is no covariance: it is not positive semi-definite.")
    # A covariance that was summed in float32 has fewer digits to judge by.
    is_null = values <= (1e-6 if np.array_equal(V, V.astype(np.float32)) else 1e-12) * values[-1]
    if not is_null.any():
        return np.linalg.inv(V)
    axes = axes / units[:, np.newaxis]
    null = np.linalg.qr(axes[:, is_null])[0]
    roots = axes[:, ~is_null] / np.sqrt(values[~is_null])
    roots -= null @ (null.T @ roots)
    return roots @ roots.T


def _from_spread(name: str, params: dict[str, Any], n_features: int) -> Metric:
    if name == "mahalanobis" and params.get("VI") is not None:
        try:
            return make_mahalanobis(params["VI"], n_features)
        except np.linalg.LinAlgError:  # no rows can be whitened by it
            return Foreign(partial(_measure, name, {"VI": params["VI"]}), takes_nan=False)
    if params.get("V") is None:
        wanted = '"V": X.var(axis=0, ddof=1)' if name == "seuclidean" else '"V": np.cov(X.T)'
        raise ValueError(f"The {name} metric needs metric_params={{{wanted}}}.")
    if name == "mahalanobis":
        return make_mahalanobis(_pseudo_inverse(params["V"], n_features), n_features)
    variances = as_weights(params["V"], "The variances V", (n_features,))
    if variances.min() < 1e-300:
        raise ValueError(f"The variance V of column {variances.argmin()} is 0. Drop that column.")
    return make_metric("minkowski", n_features, 2, 1 / variances)


def metric_of(name: Any, params: dict[str, Any], n_features: int) -> Metric:
    """Make the metric that `settled` has named."""
    if isinstance(name, str) and name == "pyfunc":
        params = dict(params)
        if not callable(name := params.pop("func", None)):
            raise ValueError('The pyfunc metric needs metric_params={"func": a function}.')
    if isinstance(name, str) and name in _COUNTED and not params:
        return make_metric(name, n_features)
    if callable(name) or name not in _ARGUMENTS:
        return Foreign(partial(_measure, name, params), takes_nan=name == "nan_euclidean")
    if name == "precomputed":
        return Precomputed()
    if name in ("seuclidean", "mahalanobis"):
        return _from_spread(name, params, n_features)
    if name in _UNWEIGHTED:
        return make_metric(name, n_features, 2, params.get("w"))
    p = params["p"] if name in _MINKOWSKI else _P_OF_METRIC[name]
    return make_metric("minkowski", n_features, p, params.get("w"))


def with_metric_tags(tags: Any, metric: Any) -> Any:
    """Say what input a metric takes."""
    tags.input_tags.sparse, tags.input_tags.allow_nan = True, metric == "nan_euclidean"
    tags.input_tags.pairwise = tags.input_tags.positive_only = metric == "precomputed"
    return tags
