"""Turns scikit-learn's names and arguments of metrics into the kernels' `Metric` objects.

`effective_metric` checks what the user gave, and its result is stored with the model.
`build_metric` makes the `Metric` from that, at `fit` and at loading. A metric that the kernels do
not have is computed by scikit-learn, a block at a time.

To add a metric, define it in the kernels, as docs/design.md describes, and add its name to
`_PLAIN_UNLESS_ARGUMENTS`. Stored models that gave it arguments then keep working, through
scikit-learn. To take the arguments here, list them in `_ARGUMENTS`, and use them in `build_metric`.
"""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances, pairwise_distances_chunked
from sklearn.neighbors import VALID_METRICS, VALID_METRICS_SPARSE
from sklearn.utils import gen_batches

from ..kernels._neighbors import (
    MINKOWSKI_NAMES,
    POWER_OF_NAME,
    Foreign,
    Metric,
    Precomputed,
    make_mahalanobis,
    make_metric,
)
from ..kernels._runtime import Array, as_matrix, as_weights, chunk_bytes, dense, is_sparse

_NAME_OF_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
# Metrics that the kernels know by the same name, and that take no arguments.
_PLAIN = (*POWER_OF_NAME, "sqeuclidean", "cosine", "inner_product", "correlation", "haversine")
# The kernels know these too. But if they come with arguments, scikit-learn computes them.
_PLAIN_UNLESS_ARGUMENTS = ("hamming", "jaccard", "nan_euclidean")
# The keys that `metric_params` may have. The kernels refuse a "w" where it does not apply.
_ARGUMENTS = {
    **dict.fromkeys((*MINKOWSKI_NAMES, *_PLAIN), ("w", "p")),
    "seuclidean": ("V",),
    "mahalanobis": ("VI", "V"),
    "precomputed": (),
}
METRICS = {*_ARGUMENTS, *_PLAIN_UNLESS_ARGUMENTS, *VALID_METRICS["brute"], "pyfunc"}


def effective_metric(
    name: Any, p: Any, metric_params: dict[str, Any] | None
) -> tuple[Any, dict[str, Any]]:
    """Give `effective_metric_` and `effective_metric_params_`, as scikit-learn defines them."""
    params = dict(metric_params or {})
    if callable(name) or name not in _ARGUMENTS:
        return name, params

    accepted = _ARGUMENTS[name]
    unknown = [key for key, value in params.items() if key not in accepted and value is not None]
    if unknown:
        listed = " and ".join(f'"{key}"' for key in accepted) or "nothing"
        raise ValueError(f"For {name}, metric_params takes only {listed}, got {sorted(unknown)}.")
    if "p" in params and p is not None:
        warnings.warn(
            "Parameter p is found in metric_params. The corresponding parameter from "
            "__init__ is ignored. Give p in only one of the two places.",
            SyntaxWarning,
            stacklevel=6,
        )
    p = params.pop("p", p)
    # The arrays are copied, so that the caller cannot change a fitted model.
    params = {
        key: None if value is None else np.array(value)
        for key, value in params.items()
        if key in accepted
    }
    if name not in MINKOWSKI_NAMES:
        return name, params

    make_metric("minkowski", 1, p)  # refuses a bad p
    if params.get("w") is None and p in _NAME_OF_POWER:
        return _NAME_OF_POWER[p], {}
    return name, {"p": p, "w": params.get("w")}


def build_metric(name: Any, params: dict[str, Any], n_features: int) -> Metric:
    """Make the metric of a name and arguments that `effective_metric` gave."""
    if not isinstance(name, str):  # a function, or scikit-learn's DistanceMetric
        return _foreign_metric(name, params)
    if name in MINKOWSKI_NAMES:
        return make_metric("minkowski", n_features, params["p"], params.get("w"))
    if name in _PLAIN or (name in _PLAIN_UNLESS_ARGUMENTS and not params):
        return make_metric(name, n_features, 2, params.get("w"))
    if name == "seuclidean":
        return _standardized_euclidean(params, n_features)
    if name == "mahalanobis":
        return _mahalanobis(params, n_features)
    if name == "precomputed":
        return Precomputed()
    if name == "pyfunc":
        params = dict(params)
        function = params.pop("func", None)
        if not callable(function):
            raise ValueError('The pyfunc metric needs metric_params={"func": a function}.')
        return _foreign_metric(function, params)
    return _foreign_metric(name, params)


def with_metric_tags(tags: Any, metric: Any) -> Any:
    """Set the estimator tags that say what input a metric takes."""
    tags.input_tags.sparse = True
    tags.input_tags.allow_nan = metric == "nan_euclidean"
    tags.input_tags.pairwise = metric == "precomputed"
    tags.input_tags.positive_only = metric == "precomputed"
    return tags


def _standardized_euclidean(params: dict[str, Any], n_features: int) -> Metric:
    if params.get("V") is None:
        raise ValueError('The seuclidean metric needs metric_params={"V": X.var(axis=0, ddof=1)}.')
    variances = as_weights(params["V"], "The variances V", (n_features,))
    if variances.min() < 1e-300:  # its inverse would overflow
        raise ValueError(f"The variance V of column {variances.argmin()} is 0. Drop that column.")
    return make_metric("minkowski", n_features, 2, 1 / variances)


def _mahalanobis(params: dict[str, Any], n_features: int) -> Metric:
    if params.get("VI") is not None:
        try:
            return make_mahalanobis(params["VI"], n_features)
        except np.linalg.LinAlgError:  # the kernels need a positive semi-definite matrix
            return _foreign_metric("mahalanobis", {"VI": params["VI"]})
    if params.get("V") is None:
        raise ValueError('The mahalanobis metric needs metric_params={"V": np.cov(X.T)}.')
    return make_mahalanobis(_pseudo_inverse(params["V"], n_features), n_features)


def _pseudo_inverse(covariance: Any, n_features: int) -> Array:
    """Invert a covariance, which may be singular.

    ``np.linalg.pinv`` would take a column in small units for one with no variance. So the rank is
    read from the correlations, which have no units.
    """
    V = as_matrix(covariance, "V").astype(np.float64)
    if V.shape != (n_features, n_features):
        raise ValueError(
            f"V must have shape {(n_features, n_features)}, got {V.shape}. Pass np.cov(X.T)."
        )
    deviations = np.sqrt(np.abs(np.diag(V)))
    deviations[deviations == 0] = 1
    correlations = (V + V.T) / 2 / deviations / deviations[:, np.newaxis]
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    if eigenvalues[0] < -1e-6 * eigenvalues[-1]:
        raise ValueError(
            "V is not a covariance, since it is not positive semi-definite. Pass np.cov(X.T)."
        )

    # A covariance that was summed in float32 has fewer digits to judge by.
    tolerance = 1e-6 if np.array_equal(V, V.astype(np.float32)) else 1e-12
    is_null = eigenvalues <= tolerance * eigenvalues[-1]
    if not is_null.any():
        return np.linalg.inv(V)

    # Back in the columns' units, invert the other directions and project out the null space.
    directions = eigenvectors / deviations[:, np.newaxis]
    null_space, _ = np.linalg.qr(directions[:, is_null])
    factor = directions[:, ~is_null] / np.sqrt(eigenvalues[~is_null])
    factor -= null_space @ (null_space.T @ factor)
    return factor @ factor.T


def _foreign_metric(metric: Any, params: dict[str, Any]) -> Metric:
    """Let scikit-learn compute the distances. The kernels only select among them."""
    return Foreign(partial(_distance_blocks, metric, params), takes_nan=metric == "nan_euclidean")


def _distance_blocks(
    metric: Any, params: dict[str, Any], queries: Any, rows: Any
) -> Iterator[Array]:
    """Yield the distances from consecutive blocks of the queries to all the rows."""
    n_rows = rows.shape[0]
    needs_dense = isinstance(metric, str) and metric not in VALID_METRICS_SPARSE["brute"]
    if hasattr(metric, "pairwise"):  # a DistanceMetric
        for block in gen_batches(queries.shape[0], chunk_bytes() // (8 * n_rows) + 1):
            yield metric.pairwise(queries[block], rows)
    elif needs_dense and (is_sparse(rows) or is_sparse(queries)):
        yield from _densified_distance_blocks(metric, params, queries, rows)
    else:
        megabytes = max(chunk_bytes(), 16 * n_rows) / 2**20  # enough for at least one query
        yield from pairwise_distances_chunked(
            queries, rows, metric=metric, working_memory=megabytes, **params
        )


def _densified_distance_blocks(
    metric: str, params: dict[str, Any], queries: Any, rows: Any
) -> Iterator[Array]:
    """Do as `_distance_blocks`, making one block of the queries and of the rows dense at a time."""
    n_cells = chunk_bytes() // 8
    row_blocks = list(gen_batches(rows.shape[0], n_cells // rows.shape[1] + 1))
    for query_block in gen_batches(queries.shape[0], n_cells // max(rows.shape) + 1):
        points = dense(queries[query_block])
        yield np.hstack(
            [pairwise_distances(points, dense(rows[b]), metric, **params) for b in row_blocks]
        )
