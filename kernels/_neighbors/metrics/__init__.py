"""The metrics, and the functions that build one from a user's arguments.

- `base` has the class that they all extend.
- `standard` has Minkowski, cosine and the inner product, which read rows as they are.
- `preprocessed` has correlation, Mahalanobis and haversine, which convert the rows first.
- `counting` has Hamming, Jaccard, and the Euclidean distance for rows with missing values.
- `external` has distances that a function computes, or that the user has computed.
"""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ..._runtime import as_matrix, as_weights
from ..exact.minkowski import NO_WEIGHTS
from .base import Metric
from .counting import CountingMetric, Hamming, Jaccard, NanEuclidean
from .external import Foreign, Precomputed
from .preprocessed import Correlation, Haversine, Mahalanobis
from .standard import Cosine, Euclidean, InnerProduct, Manhattan, Minkowski, SquaredEuclidean

__all__ = [
    "MINKOWSKI_NAMES",
    "POWER_OF_NAME",
    "CountingMetric",
    "Foreign",
    "Metric",
    "Precomputed",
    "make_mahalanobis",
    "make_metric",
]

MINKOWSKI_NAMES = ("minkowski", "p")
# The other names of Minkowski metrics, each with its power.
POWER_OF_NAME = {
    "euclidean": 2,
    "l2": 2,
    "manhattan": 1,
    "cityblock": 1,
    "l1": 1,
    "chebyshev": math.inf,
    "infinity": math.inf,
}
_WITHOUT_ARGUMENTS: dict[str, type[Metric]] = {
    "sqeuclidean": SquaredEuclidean,
    "cosine": Cosine,
    "inner_product": InnerProduct,
    "correlation": Correlation,
    "haversine": Haversine,
    "hamming": Hamming,
    "jaccard": Jaccard,
    "nan_euclidean": NanEuclidean,
}


def make_metric(
    name: str, n_features: int, p: float = 2, weights: ArrayLike | None = None
) -> Metric:
    """Check the arguments of a metric, and build it."""
    names = (*MINKOWSKI_NAMES, *POWER_OF_NAME, *_WITHOUT_ARGUMENTS)
    if name not in names:
        raise ValueError(f"metric must be one of {names}, got {name!r}.")
    if not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be greater than 0 (infinity is allowed), got {p!r}.")
    if name in POWER_OF_NAME:
        return _make_minkowski(float(POWER_OF_NAME[name]), weights, n_features)
    if name in MINKOWSKI_NAMES:
        return _make_minkowski(float(p), weights, n_features)
    if name == "haversine" and n_features != 2:
        raise ValueError(
            f"Haversine distance only valid in 2 dimensions, but X has {n_features} columns. "
            "Pass only the latitude and the longitude, in radians."
        )
    if weights is not None:
        raise ValueError(
            f"The {name} metric takes no feature weights, but w was given. Leave w out, and scale "
            "the columns instead."
        )
    return _WITHOUT_ARGUMENTS[name]()


def _make_minkowski(p: float, weights: ArrayLike | None, n_features: int) -> Metric:
    checked = NO_WEIGHTS
    if weights is not None:
        checked = as_weights(weights, "The feature weights w", (n_features,)).copy()
        if p == math.inf:
            # In the limit of large p, a weight only says whether its feature counts.
            checked = np.sign(checked)
    if p == 1:
        return Manhattan(p, checked)
    if p == 2:
        return Euclidean(p, checked)
    return Minkowski(p, checked)


def make_mahalanobis(inverse: ArrayLike, n_features: int) -> Metric:
    """Check an inverse covariance matrix, and build its metric."""
    matrix = as_matrix(inverse, "VI").astype(np.float64)
    if matrix.shape != (n_features, n_features):
        raise ValueError(
            f"VI must have shape {(n_features, n_features)}, with a row and a column for each "
            f"column of X, got {matrix.shape}."
        )
    return Mahalanobis(matrix)
