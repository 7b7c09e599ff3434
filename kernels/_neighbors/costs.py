"""Rough prices, in nanoseconds on one core, by which searchers are compared.

Only their ratios matter, and never to an answer. ``python -m benchmarks.sweep`` checks them.
"""

import math

from .._runtime import VECTOR_BITS
from .._runtime.vectors.byte_ops import ARITHMETIC, HAS_BYTE_DISTANCE, HAS_BYTE_PRODUCTS
from .scan import accumulation

SAFE_STEP = 2.5e7  # work that one kernel call may do without keeping Ctrl-C waiting
STARTING_SCAN = 2.5e5  # the Python around a scan
LOOSENESS = 3.0  # how many more rows pass a limit that is still falling than the final one
INSERTING = 50.0  # a row into a full list
STARTING = 6e4  # the Python around any other search

_CACHE_BYTES = 24e6
_VECTOR = 256 / VECTOR_BITS
_BYTE_PRODUCT = 0.06 if not HAS_BYTE_PRODUCTS else 0.015 if ARITHMETIC.total_bits == 16 else 0.008
_PER_FEATURE = {
    accumulation.BYTE_PRODUCTS: _BYTE_PRODUCT,
    accumulation.BYTE_GAPS: 0.015 if HAS_BYTE_DISTANCE else 0.055,
    accumulation.PRODUCT: 0.032,
    accumulation.SQUARE: 0.06,
    accumulation.ABSOLUTE: 0.08,
    accumulation.LARGEST: 0.07,
    accumulation.CUBE: 0.1,
    accumulation.POWER: 0.65,
}
_PER_ROW = {accumulation.BYTE_PRODUCTS: 0.35, accumulation.BYTE_GAPS: 0.3}


def scanning(accumulation: int, n_rows: int, n_features: float) -> float:
    """Price one query's pass over the panels."""
    per_row = n_features * _PER_FEATURE[accumulation] + _PER_ROW.get(accumulation, 0.12)
    return n_rows * per_row * _VECTOR


def reading(n_bytes: int) -> float:
    """Price one pass over rows in memory."""
    return 0.12 * n_bytes


def surveying(n_rows: int, n_features: int) -> float:
    """Price fitting a transform, and looking for ties in a sample."""
    return 5e5 + n_features * (3e3 + 15 * math.sqrt(n_rows))


def packing(n_rows: int, n_features: int) -> float:
    """Price packing rows."""
    return n_rows * (40 + 0.9 * n_features)


def comparing(p: float, n_features: int) -> float:
    """Price one exact distance to a row that is in the cache."""
    needs_pow = p != math.inf and (p % 1 != 0 or p > 64)
    return 5 + n_features * (20 if needs_pow else 0.2 if p <= 3 or p == math.inf else 0.6)


def confirming(p: float, n_features: int) -> float:
    """Price one exact distance to a row that is not."""
    return 25 + 0.5 * n_features + comparing(p, n_features)


def hitting(n_fine_bytes: int) -> float:
    """Price a row that gets past the tile, with its second check if there is one."""
    return 22 + 0.07 * n_fine_bytes


def n_displaced(n_rows: int, k: int) -> float:
    """Count the rows that are among the k nearest for a while, but not in the end."""
    return k * math.log(max(n_rows / k, 1))


def collecting(n_rows: int, k: int, p: float, n_features: int) -> float:
    """Price what even a perfect scan must do: note each row that is among the k nearest so far."""
    n_noted = 2 * k + n_displaced(n_rows, k)
    return n_noted * hitting(0) + min(k, n_rows) * confirming(p, n_features)


def opening(accumulation: int, n_rows: int, n_features: int) -> float:
    """Price opening one node or leaf of a tree."""
    uncached = min(4 * n_rows * n_features / _CACHE_BYTES, 1)
    cached = 45 + n_features * (5 + 16 * _PER_FEATURE[accumulation]) * _VECTOR
    return cached * (0.75 + 1.1 * uncached)


def listing(p: float, n_features: int) -> float:
    """Price confirming a row in a leaf."""
    return 20 + 0.7 * n_features + comparing(p, n_features)


def building_tree(n_rows: int, n_features: int) -> float:
    """Price building a tree."""
    return 5e5 + n_rows * (18 * math.log2(n_rows / 16 + 2) + 10 * n_features)


def fitting_grid(n_features: int) -> float:
    """Price choosing the grid for codes of gaps."""
    return 5e5 + 1e4 * n_features


def finding_axes(n_features: int, n_axes: int, n_sampled: int) -> float:
    """Price finding principal axes."""
    rotating = 4 * scanning(accumulation.PRODUCT, n_sampled * n_axes, n_features)
    return 1e6 + rotating + n_features * (12 * n_sampled + 1.5 * n_axes**2)


def projecting(n_rows: int, n_features: int, n_axes: int) -> float:
    """Price rotating rows onto the leading axes, and coding them twice."""
    rotating = scanning(accumulation.PRODUCT, n_rows * n_axes, n_features)
    return 2 * rotating + 2 * packing(n_rows, n_features) + 5 * packing(n_rows, n_axes)


def inverted(p: float, n_rows: int, n_stored: int, n_listed: float) -> float:
    """Price a query whose columns list so many rows in an inverted index."""
    if p in (1, 2):
        return 5e3 + 0.3 * n_rows + 1.2 * n_listed
    return n_rows * (30 + comparing(p, 0)) + 2 * n_stored * (4 + comparing(p, 4) - comparing(p, 0))


def dense_search(p: float, n_rows: int, n_features: int) -> float:
    """Price a query among rows that were made dense, on a typical screen."""
    kind = accumulation.PRODUCT if p <= 2 else accumulation.accumulation_for(p)[0]
    return 5e3 + scanning(kind, n_rows, n_features)


def densifying(n_rows: int, n_features: int) -> float:
    """Price making sparse rows dense, and ready for a scan."""
    return surveying(n_rows, n_features) + 3 * packing(n_rows, n_features)
