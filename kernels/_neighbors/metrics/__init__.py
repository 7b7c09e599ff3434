"""The metrics. Each gives its exact distance, and says how rows are prepared for screening.

- `plain`: Minkowski, cosine and the inner product, which read rows as they are.
- `prepared`: correlation, Mahalanobis and haversine.
- `counted`: Hamming, Jaccard, and the Euclidean distance of rows with gaps.
- `given`: distances that come from outside.
"""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ..._runtime import as_matrix, as_weights
from .counted import Counted, Hamming, Jaccard, NanEuclidean
from .given import Foreign, Precomputed
from .plain import NO_WEIGHTS, Cosine, Euclidean, InnerProduct, Manhattan, Metric, SquaredEuclidean
from .prepared import Correlation, Haversine, Mahalanobis

__all__ = ["Counted", "Foreign", "Metric", "Precomputed", "make_mahalanobis", "make_metric"]

_BY_POWER = {1: Manhattan, 2: Euclidean}
_UNWEIGHTED = {
    "sqeuclidean": SquaredEuclidean,
    "cosine": Cosine,
    "inner_product": InnerProduct,
    "correlation": Correlation,
    "haversine": Haversine,
    "hamming": Hamming,
    "jaccard": Jaccard,
    "nan_euclidean": NanEuclidean,
}
_NAMES = ("minkowski", *_UNWEIGHTED)


def make_metric(
    name: str, n_features: int, p: float = 2, weights: ArrayLike | None = None
) -> Metric:
    """Validate the arguments of a metric."""
    if name not in _NAMES:
        raise ValueError(f"metric must be one of {_NAMES}, got {name!r}.")
    if not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be greater than 0 (infinity is allowed), got {p!r}.")
    if name == "haversine" and n_features != 2:
        raise ValueError("Haversine distance only valid in 2 dimensions: latitude and longitude.")
    if name in _UNWEIGHTED:
        if weights is not None:
            raise ValueError(f"The {name} metric takes no feature weights.")
        return _UNWEIGHTED[name]()
    checked = NO_WEIGHTS
    if weights is not None:
        checked = as_weights(weights, "The feature weights w", (n_features,))
        # In the limit of large p, a weight only says whether its feature counts.
        checked = np.sign(checked) if p == math.inf else checked.copy()
    return _BY_POWER.get(p, Metric)(float(p), checked)


def make_mahalanobis(inverse: ArrayLike, n_features: int) -> Metric:
    """Validate an inverse covariance."""
    matrix = as_matrix(inverse, "VI").astype(np.float64)
    if matrix.shape != (n_features, n_features):
        raise ValueError(f"VI must have shape {(n_features, n_features)}, got {matrix.shape}.")
    return Mahalanobis(matrix)
