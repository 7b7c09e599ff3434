"""Public functions that work both from Python and inside a user's ``@njit`` code."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ._neighbors import Collector, clear, collect, finish, quick_minkowski, weighted_minkowski
from ._runtime import Array, jit, signed

_NO_WEIGHTS = np.empty(0)
# No distance is negative, so `_minkowski_or_error` can return these in place of one.
_UNEQUAL_LENGTHS = -1.0
_INVALID_POWER = -2.0
_NOT_FINITE = -3.0


@intrinsic
def _as_real_vector(typing: Any, values: Any) -> Any:
    """Give a 1D array of real numbers as it is, and booleans as bytes. For anything else, raise.

    This is an intrinsic because ``values.view(np.uint8)`` would need reference counts, which cost
    more than a short distance.
    """
    is_vector = isinstance(values, types.Array) and values.ndim == 1
    is_real = is_vector and isinstance(values.dtype, types.Boolean | types.Integer | types.Float)
    if not is_real:
        result_type = types.float64[::1]  # never returned, but it lets the caller compile
    elif values.dtype == types.boolean:
        result_type = values.copy(dtype=types.uint8)
    else:
        result_type = values

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not is_real:
            with builder.if_then(context.get_constant(types.boolean, True)):
                message = f"Expected a 1D array of real numbers, got {values}."
                context.call_conv.return_user_exc(builder, ValueError, (message,))
            return context.get_constant_null(result_type)
        if context.enable_nrt:
            context.nrt.incref(builder, values, arguments[0])
        return arguments[0]

    return result_type(values), generate


@jit(internal=True)
def _minkowski_or_error(a: Array, b: Array, p: float) -> float:
    """Check the arguments, and give their distance or a negative error code."""
    if a.size != b.size:
        return _UNEQUAL_LENGTHS
    if not p > 0:
        return _INVALID_POWER
    are_finite = True
    for j in range(a.size):
        are_finite &= math.isfinite(np.float64(a[j])) & math.isfinite(np.float64(b[j]))
    if not are_finite:
        return _NOT_FINITE
    return weighted_minkowski(a, b, p, _NO_WEIGHTS)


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
    x = _as_real_vector(a)
    y = _as_real_vector(b)
    if x.size == y.size and (p == 2 or p == 1):
        # A finite sum shows that the values are finite, so this path needs no other check.
        distance = quick_minkowski(x, y, np.float64(p))
        if not math.isnan(distance):
            return distance
    result = _minkowski_or_error(x, y, np.float64(p))
    if result == _UNEQUAL_LENGTHS:
        raise ValueError("a and b must be 1D arrays of equal length.")
    if result == _INVALID_POWER:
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
    numbers = _as_real_vector(values)
    if not 1 <= k <= numbers.size:
        raise ValueError("values must be a 1D array, and k from 1 to its length.")
    best = Collector(
        distances=np.empty((1, k)),
        indices=np.empty((1, k), np.int64),
        counts=np.empty(1, np.int64),
        k=signed(k),
        radii=np.empty(0),
        allowed=np.empty(0, np.bool_),
    )
    clear(best, 0)
    for i in range(numbers.size):
        value = np.float64(numbers[i])
        if math.isnan(value):
            raise ValueError("values must not contain NaN. Replace it by infinity to rank it last.")
        if value <= best.distances[0, k - 1]:
            collect(best, 0, value, i)
    finish(best, 0)
    return best.distances[0], best.indices[0]
