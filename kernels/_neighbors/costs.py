"""Rough prices, in nanoseconds on one core, by which screens are compared.

They were measured with AVX2. Only their ratios matter, and never to an answer.
"""

import math

from .._runtime.simd import HAS_BYTE_DISTANCE, VECTOR_BITS
from .metrics import Metric
from .terms import ABSOLUTE, CUBE, HIGHER, LARGEST, POWER, PRODUCT, SQUARE

LOOKING = 5e5  # the fixed cost of trying a screen on a sample, during which other threads idle

_CACHE_BYTES = 24e6
_VECTOR = 256 / VECTOR_BITS
_PER_FEATURE = {
    PRODUCT: 0.024,
    HIGHER: 0.034,
    SQUARE: 0.04,
    ABSOLUTE: 0.05,
    LARGEST: 0.045,
    CUBE: 0.065,
    POWER: 0.45,
}


def scanning(term: int, n_rows: int, n_features: float) -> float:
    """Price one query's pass over float32 panels."""
    return n_rows * (n_features * _PER_FEATURE[term] + 0.06) * _VECTOR


def scanning_codes(n_rows: int, n_features: int) -> float:
    """Price one query's pass over 8-bit codes."""
    per_word = 0.08 if HAS_BYTE_DISTANCE else 0.3
    return n_rows * (math.ceil(n_features / 8) * per_word + 0.15) * _VECTOR


def n_displaced(n_rows: int, k: int) -> float:
    """Count the rows that are among the k nearest for a while, in a scan of scattered rows."""
    return k * math.log(max(n_rows / k, 1))


def selecting(n_rows: int, k: int) -> float:
    """Price the rows that enter a scan's shortlist as its limit falls."""
    return 40 * (k + n_displaced(n_rows, k))


def confirming(metric: Metric, n_features: int) -> float:
    """Price one exact distance to a row that is not in the cache."""
    needs_pow = metric.p != math.inf and metric.p % 1 != 0
    return 30 + n_features * (15 if needs_pow else 0.7)


def searching_tree(term: int, n_rows: int, n_features: int, n_boxes: float, k: int) -> float:
    """Price one query that opens `n_boxes` nodes and leaves."""
    opening = 35 + n_features * (3.5 + 16 * _PER_FEATURE[term]) * _VECTOR
    uncached = min(4 * n_rows * n_features / _CACHE_BYTES, 1)
    opening *= 0.75 + 1.1 * uncached
    return n_boxes * opening + k * math.log2(n_boxes + 1) * (25 + 0.7 * n_features)


def building_tree(n_rows: int, n_features: int) -> float:
    """Price building a tree."""
    return 1e6 + n_rows * (15 * math.log2(n_rows / 16 + 2) + 8 * n_features)


def fitting_grid(n_features: int) -> float:
    """Price choosing the grid for codes."""
    return 5e5 + 6e4 * n_features


def building_codes(n_rows: int, n_features: int) -> float:
    """Price coding the rows."""
    return 1.5 * n_rows * n_features


def finding_axes(n_features: int, n_axes: int) -> float:
    """Price finding principal axes."""
    return 1e6 + n_features * (2e4 + 900 * n_axes)


def building_projection(n_rows: int, n_features: int, n_components: int) -> float:
    """Price rotating the rows onto the leading axes, and ordering them."""
    return n_rows * (500 + n_features * (3 + n_components * 0.07 * _VECTOR))
