"""Measures how hard the curse of dimensionality bites a data set."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from .kernels import kneighbors, minkowski_distances
from .kernels._neighbors import scattered
from .kernels._runtime import Array, as_matrix, chunk_bytes

__all__ = ["distance_contrast", "intrinsic_dimension"]


def _probes(rows: Array, max_queries: int) -> Array:
    if not isinstance(max_queries, Integral) or max_queries < 1:
        raise ValueError(f"max_queries must be a positive integer, got {max_queries!r}.")
    return rows[scattered(len(rows), max_queries)]


def distance_contrast(
    X: Any, p: float = 2, *, max_queries: int = 1000, n_jobs: int | None = None
) -> float:
    """Say how far apart the nearest and the farthest rows still are.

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
        its neighbours. Near 0, "nearest" has lost its meaning.

    Examples
    --------
    >>> distance_contrast([[0], [1], [4]])
    2.0
    """
    rows = as_matrix(X, "X")
    probes = _probes(rows, max_queries)
    nearest, farthest = np.full(len(probes), np.inf), np.zeros(len(probes))
    for chunk in gen_batches(len(rows), max(1, chunk_bytes() // (8 * max(probes.shape)))):
        distances = minkowski_distances(probes, rows[chunk], p=p, n_jobs=n_jobs)
        nearest = np.minimum(nearest, distances.min(axis=1, where=distances > 0, initial=np.inf))
        farthest = np.maximum(farthest, distances.max(axis=1))
    if not np.isfinite(nearest).all():
        raise ValueError("X needs at least two different rows, at a finite distance.")
    return float(np.median(farthest / nearest - 1))


def intrinsic_dimension(
    X: Any, *, n_neighbors: int = 10, max_queries: int = 5000, n_jobs: int | None = None
) -> float:
    """Estimate the dimension of the manifold on which the rows lie.

    In d dimensions the number of rows within a radius r grows as ``r ** d``. This is the maximum
    likelihood estimate of d (Levina and Bickel, 2004), pooled over the queries. It runs low above
    about 10 dimensions, where most rows lie near an edge.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Copies of a row count once.
    n_neighbors : int, default=10
        At least 2. More neighbours look past noise, at a larger scale.
    max_queries : int, default=5000
        The most rows to measure from. They are spread evenly over `X`.
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.

    Returns
    -------
    float
    """
    rows = np.unique(as_matrix(X, "X"), axis=0)
    if not isinstance(n_neighbors, Integral) or not 2 <= n_neighbors < len(rows):
        raise ValueError(
            f"n_neighbors must be at least 2, and below the {len(rows)} different rows of X; "
            f"got {n_neighbors!r}."
        )
    radii = kneighbors(rows, _probes(rows, max_queries), n_neighbors + 1, n_jobs=n_jobs).distances
    mean_log_ratio = np.log(radii[:, -1:] / radii[:, 1:-1]).mean()
    if not mean_log_ratio > 0:
        raise ValueError("Each row's neighbours are all equally far: raise n_neighbors.")
    return float(1 / mean_log_ratio)
