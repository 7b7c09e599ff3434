"""Rough prices, in nanoseconds on one core, by which screens are compared.

They were measured with AVX2. Only their ratios matter, and never to an answer.
"""

import math

from .._simd import HAS_BYTE_DISTANCE, VECTOR_BITS
from .metrics import Metric
from .terms import ABSOLUTE, CUBE, LARGEST, POWER, PRODUCT, SQUARE

LOOKING = 1.5e6  # the fixed cost of trying a screen on a sample

_VECTOR = 256 / VECTOR_BITS
_PER_FEATURE = {
    PRODUCT: 0.027,
    SQUARE: 0.04,
    ABSOLUTE: 0.05,
    LARGEST: 0.05,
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


def selecting(n_rows: int, k: int) -> float:
    """Price the rows that enter a scan's shortlist as its limit falls."""
    return 30 * k * (1 + math.log(max(n_rows / k, 1)))


def confirming(metric: Metric, n_features: int) -> float:
    """Price one exact distance to a row that is not in the cache."""
    needs_pow = metric.p != math.inf and metric.p % 1 != 0
    return 30 + n_features * (15 if needs_pow else 0.4)


def searching_tree(term: int, n_features: int, n_boxes: float, k: int) -> float:
    """Price one query that opens `n_boxes` nodes and leaves."""
    opening = 35 + n_features * (3.5 + 16 * _PER_FEATURE[term]) * _VECTOR
    return n_boxes * opening + k * math.log2(n_boxes + 1) * (25 + n_features)


def building_tree(n_rows: int, n_features: int) -> float:
    """Price building a tree."""
    return LOOKING + n_rows * (15 * math.log2(n_rows / 16 + 2) + 8 * n_features)


def building_codes(n_rows: int, n_features: int) -> float:
    """Price choosing a grid and coding the rows."""
    return LOOKING + n_features * (6e4 + 1.5 * n_rows)


def building_projection(n_rows: int, n_features: int, n_components: int, n_axes: int) -> float:
    """Price finding `n_axes` principal axes, and rotating the rows onto the leading ones."""
    rotating = n_rows * n_features * (3 + n_components * 0.07 * _VECTOR)
    return 4 * LOOKING + 1500 * n_features * n_axes + rotating
