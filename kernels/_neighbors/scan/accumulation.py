"""What one feature adds to a screen's running total, for a vector of rows at once."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..._runtime import jit
from ..._runtime.vectors.byte_ops import add_byte_products, byte_distance
from ..._runtime.vectors.float_bits import from_exponent, split_float
from ..._runtime.vectors.simd import convert, load_like, maximum, minimum, multiply_add, splat

ABSOLUTE, SQUARE, CUBE, POWER, LARGEST = range(5)  # functions of the gap between row and query
PRODUCT = 5  # minus the product of row and query: Euclidean distance at one operation a feature
BYTE_GAPS, BYTE_PRODUCTS = 6, 7

# Higher powers leave float32 too little range. The largest gap bounds them from below.
_MAX_POWER = 24

ROUNDING = 2.0**-24  # the relative error of one float32 operation
UNDERFLOW = 2.0**-99  # the most that one term can be off in absolute terms


def accumulation_for(p: float) -> tuple[int, float]:
    """Choose the term for a Minkowski `p`, and give the power of distance that it sums to."""
    if p > _MAX_POWER:
        return LARGEST, 1.0
    return {1.0: ABSOLUTE, 2.0: SQUARE, 3.0: CUBE}.get(p, POWER), p


def growth_of(accumulation: int, power: float, n_features: int) -> float:
    """Bound the factor, either way, between a float32 total and the true sum of its terms.

    Each gap carries a few roundings, which the power multiplies, and each addition one more.
    Doubling that covers second-order errors and the rounding of the float64 distance.
    """
    error = (n_features + 4 * power + 8) * ROUNDING
    if accumulation == POWER:
        error += 3e-5 * power + 2e-4
    return 1 + 2 * error if error < 0.25 else math.inf


@jit(inline=True)
def approximate_power(x: Any, p: float) -> Any:
    """Give ``x ** p`` within a factor ``1 + 3e-5 * p + 2e-4``, or within `UNDERFLOW`.

    Zero and subnormal lanes count as up to 2 ** -126. The polynomials interpolate log2(1 + m)
    and 2 ** f at the Chebyshev nodes of [0, 1], to within 1.7e-5 and 1.2e-4.
    """
    exponent, significand = split_float(x)
    m = significand - 1.0
    log = multiply_add(multiply_add(m, 0.043004956, -0.1874886), m, 0.40947029)
    log = multiply_add(multiply_add(multiply_add(log, m, -0.70648646), m, 1.4414924), m, exponent)
    biased = minimum(maximum(multiply_add(log, p, 127.0), 27.0), 255.0)
    whole = convert(biased, np.int32)
    f = biased - convert(whole, np.float32)
    fraction = multiply_add(multiply_add(f, 0.078967258, 0.22469315), f, 0.69632477)
    return multiply_add(fraction, f, 0.99990028) * from_exponent(whole)


@jit(inline=True)
def add_gap(accumulation: int, power: float, total: Any, gap: Any) -> Any:
    """Add one feature's gaps to the totals."""
    if accumulation == SQUARE:
        return multiply_add(gap, gap, total)
    if accumulation == ABSOLUTE:
        return total + abs(gap)
    if accumulation == CUBE:
        return multiply_add(gap * gap, abs(gap), total)
    if accumulation == LARGEST:
        return maximum(abs(gap), total)
    return total + approximate_power(abs(gap), power)


def add_word(accumulation: int, power: float, total: Any, rows: Any, tile: Any, place: int) -> Any:
    """Add one word of a vector of rows, and one of a tile, to the totals. Compiled code only."""
    raise NotImplementedError


@overload(add_word, jit_options={"forceinline": True, "_nrt": False})
def _add_word(accumulation, power, total, rows, tile, place):  # type: ignore[no-untyped-def]
    def add_gaps(accumulation, power, total, rows, tile, place):  # type: ignore[no-untyped-def]
        return total + byte_distance(rows, splat(load_like(tile, place, np.int64(0)), rows))

    def add_products(accumulation, power, total, rows, tile, place):  # type: ignore[no-untyped-def]
        return add_byte_products(total, rows, splat(load_like(tile, place, np.int32(0)), rows))

    def add_float(accumulation, power, total, rows, tile, place):  # type: ignore[no-untyped-def]
        query = load_like(tile, place, np.float32(0))
        if accumulation == PRODUCT:
            return multiply_add(-rows, query, total)
        # There `power` is 1. Multiplying by it moves work off the CPU's busy adders.
        gaps = multiply_add(rows, -power, query) if accumulation == LARGEST else rows - query
        return add_gap(accumulation, power, total, gaps)

    return {types.int64: add_gaps, types.int32: add_products, types.float32: add_float}[total.dtype]
