"""Measures how strongly the curse of dimensionality affects a data set."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from ._validation import numeric_matrix
from .kernels import kneighbors, minkowski_distances
from .kernels._neighbors import scattered
from .kernels._runtime import Array, chunk_bytes

__all__ = ["distance_contrast", "intrinsic_dimension"]


def _sample_queries(rows: Array, max_queries: int) -> Array:
    """Pick at most `max_queries` rows, spread evenly over the table."""
    if not isinstance(max_queries, Integral) or max_queries < 1:
        raise ValueError(f"max_queries must be a positive integer, got {max_queries!r}.")
    return rows[scattered(len(rows), max_queries)]


def distance_contrast(
    X: Any, p: float = 2, *, max_queries: int = 1000, n_jobs: int | None = None
) -> float:
    """Measure how much farther a row's farthest row is than its nearest one.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    p : float, default=2
        The Minkowski power.
    max_queries : int, default=1000
        The most rows to measure from. They are spread evenly over `X`.
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.

    Returns
    -------
    float
        The median of ``(farthest - nearest) / nearest``, where copies of a row do not count as
        its neighbours. A value near 0 means that all rows are about equally far apart.

    Examples
    --------
    >>> distance_contrast([[0], [1], [4]])
    2.0
    """
    rows = numeric_matrix(X)
    queries = _sample_queries(rows, max_queries)
    nearest = np.full(len(queries), np.inf)
    farthest = np.zeros(len(queries))
    # Each row of a chunk takes a float64 for each query, and one for each of its own columns.
    rows_per_chunk = max(1, chunk_bytes() // (8 * max(queries.shape)))
    for chunk in gen_batches(len(rows), rows_per_chunk):
        distances = minkowski_distances(queries, rows[chunk], p=p, n_jobs=n_jobs)
        nearest_in_chunk = distances.min(axis=1, where=distances > 0, initial=np.inf)
        nearest = np.minimum(nearest, nearest_in_chunk)
        farthest = np.maximum(farthest, distances.max(axis=1))
    if not np.isfinite(nearest).all():
        raise ValueError(
            "The rows of X are all equal, or so far apart that their distances overflow. "
            "Pass at least two different rows, and scale very large values down."
        )
    return float(np.median(farthest / nearest - 1))


def intrinsic_dimension(
    X: Any, *, n_neighbors: int = 10, max_queries: int = 5000, n_jobs: int | None = None
) -> float:
    """Estimate the dimension of the manifold on which the rows lie.

    In d dimensions the number of rows within a radius r grows as ``r ** d``. This is the maximum
    likelihood estimate of d (Levina and Bickel, 2004), pooled over the queries. Above about 10
    dimensions the estimate is too low, because most rows then lie near an edge of the data.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Copies of a row count once.
    n_neighbors : int, default=10
        At least 2. More neighbours measure at a larger scale, where noise matters less.
    max_queries : int, default=5000
        The most rows to measure from. They are spread evenly over `X`.
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.

    Returns
    -------
    float
    """
    # Sorted as well, so that the order of the rows does not change which are the queries.
    rows = np.unique(numeric_matrix(X), axis=0)
    if not isinstance(n_neighbors, Integral) or not 2 <= n_neighbors < len(rows):
        raise ValueError(
            f"n_neighbors must be at least 2, and below the {len(rows)} different rows of X; "
            f"got {n_neighbors!r}."
        )
    queries = _sample_queries(rows, max_queries)
    # Each query is one of the rows, so its first neighbour is itself.
    distances = kneighbors(rows, queries, n_neighbors + 1, n_jobs=n_jobs).distances[:, 1:]
    outermost = distances[:, -1:]
    mean_log_ratio = np.log(outermost / distances[:, :-1]).mean()
    if not mean_log_ratio > 0:
        raise ValueError(
            f"The {n_neighbors} nearest neighbours of each row of X are all equally far from it, "
            "which says nothing about the dimension. Raise n_neighbors."
        )
    return float(1 / mean_log_ratio)
