"""Public functions that work both from Python and inside a user's ``@njit`` code."""

import math

import numpy as np

from ._arrays import Array
from ._jit import jit
from ._neighbors import metrics
from ._neighbors.selection import clear, finish, offer

_NO_WEIGHTS = np.empty(0)


@jit(allocates=True)
def minkowski(a: Array, b: Array, p: float = 2.0) -> float:
    """Give the Minkowski distance between two vectors, as every fastml search defines it.

    Parameters
    ----------
    a, b : ndarray of shape (n_features,)
        Integers or finite floats.
    p : float, default=2.0
        Greater than 0; infinity is allowed.

    Returns
    -------
    float

    Examples
    --------
    >>> minkowski(np.array([0, 0]), np.array([3, 4]), 2)
    5.0
    """
    if a.ndim != 1 or b.ndim != 1 or a.size != b.size:
        raise ValueError("a and b must be 1D arrays of equal length.")
    if not p > 0:
        raise ValueError("p must be greater than 0 (infinity is allowed).")
    finite = True
    for j in range(a.size):
        finite &= math.isfinite(np.float64(a[j])) & math.isfinite(np.float64(b[j]))
    if not finite:
        raise ValueError("a and b must not contain NaN or infinity.")
    return metrics.minkowski(a, b, np.float64(p), _NO_WEIGHTS)


@jit(allocates=True)
def top_k(values: Array, k: int) -> tuple[Array, Array]:
    """Select the k smallest values, ordered by (value, index).

    Parameters
    ----------
    values : ndarray of shape (n,)
        Real numbers without NaN, compared as float64.
    k : int
        From 1 to n.

    Returns
    -------
    smallest : ndarray of shape (k,)
    indices : ndarray of shape (k,)

    Examples
    --------
    >>> top_k(np.array([3.0, 1.0, 2.0, 1.0]), 3)
    (array([1., 1., 2.]), array([1, 3, 2]))
    """
    if values.ndim != 1 or not 1 <= k <= values.size:
        raise ValueError("values must be a 1D array, and k from 1 to its length.")
    smallest, indices = np.empty(k), np.empty(k, np.int64)
    clear(smallest, indices)
    for i in range(values.size):
        value = np.float64(values[i])
        if math.isnan(value):
            raise ValueError("values must not contain NaN.")
        offer(smallest, indices, value, i)
    finish(smallest, indices)
    return smallest, indices
