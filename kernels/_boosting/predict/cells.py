"""Compares a forest's float64 thresholds with float32 cells exactly, and finds unusual cells."""

import math

import numpy as np

from ..._runtime import Array, jit
from ..._runtime.vectors.folds import fold_sum
from ..._runtime.vectors.simd import load, multiply_add, splat

_LANES = 64


def rounded_down(thresholds: Array, dtype: type) -> Array:
    """Convert thresholds to a dtype, so that exactly the same values of that dtype exceed them."""
    with np.errstate(over="ignore", under="ignore"):
        nearest: Array = thresholds.astype(dtype)
        return np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)


@jit(inline=True)
def is_finite(rows: Array) -> bool:
    """Say whether C-contiguous rows are free of NaN and infinity, which times zero give NaN."""
    n_vectorised = rows.size // _LANES * _LANES
    products = splat(rows.dtype.type(0), _LANES)
    for i in range(0, n_vectorised, _LANES):
        products = multiply_add(load(rows, i, _LANES), 0, products)
    total = fold_sum(products)
    for i in range(n_vectorised, rows.size):
        total += rows.flat[i] * 0
    return total == 0


@jit(inline=True)
def has_infinity(rows: Array) -> bool:
    """Say whether C-contiguous rows hold infinity."""
    found = False
    for i in range(rows.size):
        found |= abs(rows.flat[i]) == math.inf
    return found
