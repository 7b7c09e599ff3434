"""Public functions that work both from Python and inside a user's ``@njit`` code."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ._neighbors import (
    MIN_SAFE_SUM,
    Collector,
    clear,
    collect,
    finish,
    short_power_sum,
    weighted_minkowski,
)
from ._runtime import Array, jit, signed

_NO_WEIGHTS = np.empty(0)
# No distance is negative, so a function can return these in place of one.
_UNEQUAL_LENGTHS = -1.0
_INVALID_POWER = -2.0
_NOT_FINITE = -3.0
_UNUSUAL = -4.0  # which is no error
_MESSAGES = {
    _UNEQUAL_LENGTHS: "a and b must be 1D arrays of equal length.",
    _INVALID_POWER: "p must be greater than 0 (infinity is allowed).",
    _NOT_FINITE: "a and b must not contain NaN or infinity.",
}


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
def _checked_minkowski(a: Array, b: Array, p: float) -> float:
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


@jit(inline=True)
def _usual_minkowski(a: Array, b: Array, p: float) -> float:
    """Give the distance for p = 1 or 2 and ordinary values, and otherwise `_UNUSUAL`."""
    if a.size == b.size and (p == 2 or p == 1):
        total = short_power_sum(a, b, 2.0) if p == 2 else short_power_sum(a, b, 1.0)
        # A finite sum shows that the values are finite, so this path needs no other check.
        if MIN_SAFE_SUM < total < math.inf:
            return math.sqrt(total) if p == 2 else total
    return _UNUSUAL


@intrinsic
def _minkowski_or_raise(typing: Any, a: Any, b: Any, p: Any) -> Any:
    """Try `_usual_minkowski` and then `_checked_minkowski`. Raise any error directly in the caller.

    A caller that passes ``rows[i]`` counts a reference to it with two atomic operations, which take
    far longer than a short distance. Numba removes that count only if no exception can arrive from
    a callee in between. So these calls ignore the callees' status, which is always success.
    """

    def compiled(function: Any) -> Any:
        callee = typing.resolve_value_type(function)
        call = typing.resolve_function_type(callee, (a, b, types.float64), {})
        return callee.dispatcher.overloads[call.args]

    usual = compiled(_usual_minkowski)
    checked = compiled(_checked_minkowski)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def emit_call(callee: Any, *attributes: str) -> Any:
            context.add_linking_libs([callee.library])
            function = context.declare_function(builder.module, callee.fndesc)
            _, value = context.call_conv.call_function(
                builder, function, types.float64, signature.args, arguments, attributes
            )
            return value

        first_try = emit_call(usual)
        usual_block = builder.block
        with builder.if_then(builder.fcmp_ordered("<", first_try, first_try.type(0)), likely=False):
            # If this were inlined, it would take the registers of the caller's loop.
            second_try = emit_call(checked, "noinline")
            for code, message in _MESSAGES.items():
                with builder.if_then(builder.fcmp_ordered("==", second_try, second_try.type(code))):
                    context.call_conv.return_user_exc(builder, ValueError, (message,))
            checked_block = builder.block
        result = builder.phi(first_try.type)
        result.add_incoming(first_try, usual_block)
        result.add_incoming(second_try, checked_block)
        return result

    return usual.signature, generate


@jit()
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
    return _minkowski_or_raise(_as_real_vector(a), _as_real_vector(b), np.float64(p))


class _InlineUnlessStarred:
    """Tells Numba to copy a function's body into its caller. It cannot do so for ``f(*args)``."""

    def __call__(self, call: Any, caller: Any, callee: Any) -> bool:
        return call.vararg is None

    def __repr__(self) -> str:
        return "unless_starred"  # this becomes part of the compiled function's name


# Only then is the user's own function the one in which `_minkowski_or_raise` raises.
getattr(minkowski, "targetoptions", {})["inline"] = _InlineUnlessStarred()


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
