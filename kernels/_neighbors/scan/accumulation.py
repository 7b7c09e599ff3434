"""The terms that a screen can sum over the features, for a whole vector of rows at once."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..._runtime import Array, jit
from ..._runtime.vectors.byte_ops import add_byte_products, byte_distance
from ..._runtime.vectors.float_bits import from_exponent, split_float
from ..._runtime.vectors.simd import convert, load_like, maximum, minimum, multiply_add, splat

# The terms, where d is the difference between a row and a query in one feature.
ABSOLUTE = 0  # |d|
SQUARE = 1  # d^2
CUBE = 2  # |d|^3
POWER = 3  # about |d|^p, for any other p
LARGEST = 4  # |d|, of which the maximum is taken instead of the sum
PRODUCT = 5  # minus the product of row and query, which takes only one operation for each feature
BYTE_DIFFERENCES = 6  # |d| of 8-bit codes
BYTE_PRODUCTS = 7  # the product of 8-bit codes

ROUNDING = 2.0**-24  # the relative error of one float32 operation
UNDERFLOW = 2.0**-99  # the largest absolute error of one term

# Higher powers would leave float32 too little range. Their screen uses the largest difference,
# which is a lower bound on any Minkowski distance.
_MAX_POWER = 24
_EXACT_TERMS = {1.0: ABSOLUTE, 2.0: SQUARE, 3.0: CUBE}


def term_for(p: float) -> int:
    """Choose the term with which to screen a Minkowski distance by its differences."""
    if p > _MAX_POWER:
        return LARGEST
    return _EXACT_TERMS.get(p, POWER)


def summed_power(p: float) -> float:
    """Give the power of the distance that the total of `term_for` approximates."""
    return 1.0 if p > _MAX_POWER else p


def summation_growth(p: float, n_features: int) -> float:
    """Bound the factor, either way, between a float32 total of `term_for` and the true sum.

    Each difference carries a few roundings, which the power multiplies, and each addition carries
    one more. Doubling that covers second-order errors and the rounding of the float64 distance.
    """
    error = (n_features + 4 * summed_power(p) + 8) * ROUNDING
    if term_for(p) == POWER:
        error += 3e-5 * p + 2e-4  # from approximate_power
    if error >= 0.25:
        return math.inf
    return 1 + 2 * error


@jit(inline=True)
def approximate_power(x: Any, p: float) -> Any:
    """Give ``x ** p`` to within a factor of ``1 + 3e-5 * p + 2e-4``, or to within `UNDERFLOW`.

    It computes ``2 ** (p * log2(x))``. The two polynomials interpolate ``log2(1 + m)`` and
    ``2 ** f`` at the Chebyshev nodes of [0, 1], to within 1.7e-5 and 1.2e-4. A lane that is zero
    or subnormal counts as up to ``2 ** -126``.
    """
    exponent, significand = split_float(x)
    m = significand - 1.0
    log = multiply_add(m, 0.043004956, -0.1874886)
    log = multiply_add(log, m, 0.40947029)
    log = multiply_add(log, m, -0.70648646)
    log = multiply_add(log, m, 1.4414924)
    log = multiply_add(log, m, exponent)

    # Adding float32's exponent bias, 127, makes the whole part of this the result's exponent bits.
    biased = minimum(maximum(multiply_add(log, p, 127.0), 27.0), 255.0)
    whole = convert(biased, np.int32)
    f = biased - convert(whole, np.float32)
    two_to_f = multiply_add(f, 0.078967258, 0.22469315)
    two_to_f = multiply_add(two_to_f, f, 0.69632477)
    two_to_f = multiply_add(two_to_f, f, 0.99990028)
    return two_to_f * from_exponent(whole)


@jit(inline=True)
def add_differences(term: int, power: float, totals: Any, differences: Any) -> Any:
    """Add the term of one feature's differences to a vector of totals."""
    if term == SQUARE:
        return multiply_add(differences, differences, totals)
    if term == ABSOLUTE:
        return totals + abs(differences)
    if term == CUBE:
        return multiply_add(differences * differences, abs(differences), totals)
    if term == LARGEST:
        return maximum(abs(differences), totals)
    return totals + approximate_power(abs(differences), power)


def add_word(term: int, power: float, totals: Any, rows: Any, queries: Array, index: int) -> Any:
    """Add to `totals` the term of the word ``queries[index]`` with a vector of the rows' words.

    This exists only in compiled code. The type of `totals` selects one of the three functions in
    `_compile_add_word`.
    """
    raise NotImplementedError


@overload(add_word, jit_options={"forceinline": True, "_nrt": False})
def _compile_add_word(term, power, totals, rows, queries, index):  # type: ignore[no-untyped-def]
    def add_eight_bytes(term, power, totals, rows, queries, index):  # type: ignore[no-untyped-def]
        query = splat(load_like(queries, index, np.int64(0)), rows)
        return totals + byte_distance(rows, query)

    def add_four_bytes(term, power, totals, rows, queries, index):  # type: ignore[no-untyped-def]
        query = splat(load_like(queries, index, np.int32(0)), rows)
        return add_byte_products(totals, rows, query)

    def add_float(term, power, totals, rows, queries, index):  # type: ignore[no-untyped-def]
        query = load_like(queries, index, np.float32(0))
        if term == PRODUCT:
            return multiply_add(-rows, query, totals)
        # For LARGEST, `power` is 1. Subtracting by a multiply-add spares the CPU's busy adders.
        differences = multiply_add(rows, -power, query) if term == LARGEST else rows - query
        return add_differences(term, power, totals, differences)

    by_type = {types.int64: add_eight_bytes, types.int32: add_four_bytes, types.float32: add_float}
    return by_type[totals.dtype]
