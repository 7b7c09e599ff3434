"""Public functions that work both from Python and inside a user's ``@njit`` code."""

import math

import numpy as np
from numba import types
from numba.extending import overload

from ._neighbors import Found, clear, finish, minkowski_distance, plain_distance, record
from ._runtime import Array, jit

_NO_WEIGHTS = np.empty(0)
_UNEQUAL, _BAD_POWER, _NOT_FINITE = -1.0, -2.0, -3.0


def _real_vector(values: Array) -> Array:
    """Give an array that kernels can read, or raise. Compiled code only."""
    raise NotImplementedError


@overload(_real_vector)
def _choose_by_type(values):  # type: ignore[no-untyped-def]
    def refuse(values):  # type: ignore[no-untyped-def]
        if _NO_WEIGHTS.size == 0:  # always, but the caller still needs a type for the result
            raise ValueError("Expected a 1D array of real numbers.")
        return _NO_WEIGHTS

    if not isinstance(values, types.Array) or values.ndim != 1:
        return refuse
    if values.dtype == types.boolean:
        return lambda values: values.view(np.uint8)
    is_real = isinstance(values.dtype, types.Integer | types.Float)
    return (lambda values: values) if is_real else refuse


@jit(internal=True)
def _checked_minkowski(x: Array, y: Array, p: float) -> float:
    if x.size != y.size:
        return _UNEQUAL
    finite = True
    for j in range(x.size):
        finite &= math.isfinite(np.float64(x[j])) & math.isfinite(np.float64(y[j]))
    if not (p > 0 and finite):
        return _NOT_FINITE if p > 0 else _BAD_POWER
    return minkowski_distance(x, y, p, _NO_WEIGHTS)


@jit(allocates=True, forceinline=True)
def minkowski(a: Array, b: Array, p: float = 2.0) -> float:
    """Give the Minkowski distance between two vectors, as every fastml search defines it.

    Parameters
    ----------
    a, b : ndarray of shape (n_features,)
        Booleans, integers or finite floats.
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
    x, y = _real_vector(a), _real_vector(b)
    if x.size == y.size and (p == 2 or p == 1):
        quick = plain_distance(x, y, np.float64(p))
        if quick == quick:
            return quick
    result = _checked_minkowski(x, y, np.float64(p))
    if result == _UNEQUAL:
        raise ValueError("a and b must be 1D arrays of equal length.")
    if result == _BAD_POWER:
        raise ValueError("p must be greater than 0 (infinity is allowed).")
    if result == _NOT_FINITE:
        raise ValueError("a and b must not contain NaN or infinity.")
    return result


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
    numbers = _real_vector(values)
    if not 1 <= k <= numbers.size:
        raise ValueError("values must be a 1D array, and k from 1 to its length.")
    found = Found(np.empty((1, k)), np.empty((1, k), np.int64), np.empty(1, np.int64), np.empty(0))
    clear(found, 0)
    for i in range(numbers.size):
        value = np.float64(numbers[i])
        if math.isnan(value):
            raise ValueError("values must not contain NaN.")
        if value <= found.distances[0, k - 1]:
            record(found, 0, value, i)
    finish(found, 0)
    return found.distances[0], found.indices[0]
