"""Public functions that work both from Python and inside a user's ``@njit`` code."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ._neighbors import Collector, clear, collect, finish, minkowski_distance, plain_distance
from ._runtime import Array, jit, signed

_NO_WEIGHTS = np.empty(0)
_UNEQUAL, _BAD_POWER, _NOT_FINITE = -1.0, -2.0, -3.0


@intrinsic
def _real_vector(typing: Any, values: Any) -> Any:
    """Give an array that kernels can read, or raise. Booleans are read as the bytes they are.

    With `view`, a caller would need reference counts, which cost more than a short distance.
    """
    is_vector = isinstance(values, types.Array) and values.ndim == 1
    is_real = is_vector and isinstance(values.dtype, types.Boolean | types.Integer | types.Float)
    kind = values if is_real else types.float64[::1]
    kind = kind.copy(dtype=types.uint8) if kind.dtype == types.boolean else kind

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        if not is_real:
            with builder.if_then(context.get_constant(types.boolean, True)):
                message = "Expected a 1D array of real numbers."
                context.call_conv.return_user_exc(builder, ValueError, (message,))
            return context.get_constant_null(kind)
        if context.enable_nrt:
            context.nrt.incref(builder, values, given[0])
        return given[0]

    return kind(values), generate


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


@jit(forceinline=True)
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
    lists = np.empty((1, k)), np.empty((1, k), np.int64), np.empty(1, np.int64)
    found = Collector(*lists, signed(k), np.empty(0), np.empty(0, np.bool_))
    clear(found, 0)
    for i in range(numbers.size):
        value = np.float64(numbers[i])
        if math.isnan(value):
            raise ValueError("values must not contain NaN.")
        if value <= found.distances[0, k - 1]:
            collect(found, 0, value, i)
    finish(found, 0)
    return found.distances[0], found.indices[0]
