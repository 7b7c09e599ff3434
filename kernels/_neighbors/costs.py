"""Rough costs, in nanoseconds on one core, by which the planner compares searchers.

Only their ratios matter, and they change the speed of a search but never its answer. The numbers
are fitted to measurements, and ``python -m benchmarks.sweep`` checks the choices they lead to.
"""

import math

from .._runtime import VECTOR_BITS
from .._runtime.vectors.byte_ops import ARITHMETIC, HAS_BYTE_DISTANCE, HAS_BYTE_PRODUCTS
from .scan import accumulation

MAX_PER_LAUNCH = 2.5e7  # what one call of a kernel may do, so that Ctrl-C is answered soon
STARTING_SCAN = 2.5e5  # the Python code around a scan
STARTING_SEARCH = 6e4  # the Python code around any other search
INSERTING = 50.0  # putting a row into a full list
# While a threshold is still falling, so many times more rows pass it than pass the final one.
FALLING_THRESHOLD_FACTOR = 3.0

_CACHE_BYTES = 24e6
_VECTOR_FACTOR = 256 / VECTOR_BITS  # the numbers below are for vectors of 256 bits


def _byte_product() -> float:
    if not HAS_BYTE_PRODUCTS:
        return 0.06
    return 0.015 if ARITHMETIC.total_bits == 16 else 0.008


_PER_FEATURE = {
    accumulation.BYTE_PRODUCTS: _byte_product(),
    accumulation.BYTE_DIFFERENCES: 0.015 if HAS_BYTE_DISTANCE else 0.055,
    accumulation.PRODUCT: 0.032,
    accumulation.SQUARE: 0.06,
    accumulation.ABSOLUTE: 0.08,
    accumulation.LARGEST: 0.07,
    accumulation.CUBE: 0.1,
    accumulation.POWER: 0.65,
}
_PER_ROW_OF_BYTES = {accumulation.BYTE_PRODUCTS: 0.35, accumulation.BYTE_DIFFERENCES: 0.3}
_PER_ROW_OF_FLOATS = 0.12


def reading(n_bytes: int) -> float:
    """Estimate one pass over rows in memory."""
    return 0.12 * n_bytes


def surveying(n_rows: int, n_features: int) -> float:
    """Estimate fitting a transform, and looking for ties in a sample."""
    return 5e5 + n_features * (3e3 + 15 * math.sqrt(n_rows))


def exact_distance(p: float, n_features: int) -> float:
    """Estimate one exact distance to a row that is in the cache."""
    if p == math.inf or p in (1, 2, 3):
        per_feature = 0.2
    elif p % 1 == 0 and p <= 64:
        per_feature = 0.6  # repeated multiplication
    else:
        per_feature = 20  # a call of pow
    return 5 + n_features * per_feature


def confirming(p: float, n_features: int) -> float:
    """Estimate one exact distance to a row that is not in the cache."""
    return 25 + 0.5 * n_features + exact_distance(p, n_features)


def packing(n_rows: int, n_features: int) -> float:
    """Estimate packing rows into panels."""
    return n_rows * (40 + 0.9 * n_features)


def scanning(term: int, n_rows: int, n_features: float) -> float:
    """Estimate one query's pass over the panels, with a term from `accumulation`."""
    per_row = n_features * _PER_FEATURE[term] + _PER_ROW_OF_BYTES.get(term, _PER_ROW_OF_FLOATS)
    return n_rows * per_row * _VECTOR_FACTOR


def handling_hit(n_fine_bytes: int) -> float:
    """Estimate a row that passes the tile, with a second check on so many bytes of fine codes."""
    return 22 + 0.07 * n_fine_bytes


def n_displaced(n_rows: int, k: int) -> float:
    """Estimate how many rows are among the k nearest for a while, but not in the end."""
    return k * math.log(max(n_rows / k, 1))


def collecting(n_rows: int, k: int, p: float, n_features: int) -> float:
    """Estimate what even a perfect screen must do with the rows that are the nearest so far."""
    n_hits = 2 * k + n_displaced(n_rows, k)
    return n_hits * handling_hit(0) + min(k, n_rows) * confirming(p, n_features)


def fitting_grid(n_features: int) -> float:
    """Estimate choosing the grid of the 8-bit codes for Manhattan distance."""
    return 5e5 + 1e4 * n_features


def finding_axes(n_features: int, n_axes: int, n_sampled: int) -> float:
    """Estimate finding the principal axes of a sample."""
    multiplying = 4 * scanning(accumulation.PRODUCT, n_sampled * n_axes, n_features)
    return 1e6 + multiplying + n_features * (12 * n_sampled + 1.5 * n_axes**2)


def projecting(n_rows: int, n_features: int, n_axes: int) -> float:
    """Estimate projecting rows onto the axes, and making their coarse and fine codes."""
    multiplying = scanning(accumulation.PRODUCT, n_rows * n_axes, n_features)
    return 2 * multiplying + 2 * packing(n_rows, n_features) + 5 * packing(n_rows, n_axes)


def building_tree(n_rows: int, n_features: int) -> float:
    """Estimate building a KD-tree."""
    return 5e5 + n_rows * (18 * math.log2(n_rows / 16 + 2) + 10 * n_features)


def visiting_node(term: int, n_rows: int, n_features: int) -> float:
    """Estimate bounding the children of one node of a KD-tree, or the rows of one leaf."""
    uncached_share = min(4 * n_rows * n_features / _CACHE_BYTES, 1)
    if_cached = 45 + n_features * (5 + 16 * _PER_FEATURE[term]) * _VECTOR_FACTOR
    return if_cached * (0.75 + 1.1 * uncached_share)


def confirming_in_leaf(p: float, n_features: int) -> float:
    """Estimate one exact distance to a row in a leaf of a KD-tree."""
    return 20 + 0.7 * n_features + exact_distance(p, n_features)


def inverted_index_query(p: float, n_rows: int, n_stored: int, n_postings: float) -> float:
    """Estimate a query whose columns have so many postings in an inverted index."""
    if p in (1, 2):
        return 5e3 + 0.3 * n_rows + 1.2 * n_postings
    # For other powers nothing is screened, and every row is confirmed.
    per_row = 30 + exact_distance(p, 0)
    per_value = 4 + exact_distance(p, 4) - exact_distance(p, 0)
    return n_rows * per_row + 2 * n_stored * per_value


def densifying(n_rows: int, n_features: int) -> float:
    """Estimate making sparse rows dense, and ready for a scan."""
    return surveying(n_rows, n_features) + 3 * packing(n_rows, n_features)


def dense_search(p: float, n_rows: int, n_features: int) -> float:
    """Estimate a query among rows that were made dense, with a typical scan."""
    term = accumulation.PRODUCT if p <= 2 else accumulation.term_for(p)
    return 5e3 + scanning(term, n_rows, n_features)
