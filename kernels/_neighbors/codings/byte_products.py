"""Screens by dot products of 8-bit codes, of which one instruction multiplies up to 64.

This serves Euclidean distance, cosine distance and the inner product, as `float_products` does.

The bound. Each point z is rounded to z', whose coordinates are whole multiples of a scale of its
own. Let ``e = |z - z'|``, which is measured. Let ``n = |z| + e``, which is at least the length of
z and of z'. Then, by the Cauchy-Schwarz inequality,

    |q.x - q'.x'| <= |(q - q').x| + |q'.(x - x')| <= e_q n_x + n_q e_x.

For any b > 0, the right side is the dot product of ``(sqrt(b) e_q, n_q / sqrt(b))`` and
``(n_x / sqrt(b), sqrt(b) e_x)``. By Cauchy-Schwarz again, it is at most ``u_q u_x``, with the slack

    u = sqrt(b e^2 + n^2 / b).

This is tightest where ``b = n / e``. The product of the codes is exact, and the few float32
operations around it are covered as in `float_products`.

A tighter bound for near rows. Once the codes are rounded, their scale is fitted to z by least
squares. That only lowers e, and makes z - z' perpendicular to z'. Now split the error in three:

    q.x - q'.x' = q'.(x - x') + (q - q').x' + (q - q').(x - x').

In the first term, the part of q' along x' adds nothing. The rest of q' has the length |q'| sin t,
where t is the angle between q' and x'. The same holds for the second term. The third is at most
``e_q e_x <= u_q u_x / b``. So the error is at most ``u_q u_x (sin t + 1 / b)``. That is too slow
for the tile, but `share_of_slack` gives it for a hit.

16-bit totals. Without VNNI or Arm's dot product, the first and the second pair of bytes in a word
each have a 16-bit total. A total may wrap around on the way, since only its last value is read.
That value is the dot product of two vectors of codes. Each of those is scaled to a length of at
most 181, and ``181^2 < 2^15``. Wide rows start new totals for each block of 128 features.

Bias. Where the instruction takes a row's codes as unsigned, a bias is added to them. That adds the
bias times the sum of the query's codes to a product. So each block of a query begins with a *start
word*, from which the totals are summed, and which holds minus that amount.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, ceil_div, jit
from ..._runtime.vectors.byte_ops import ARITHMETIC
from ..._runtime.vectors.folds import fold_max, fold_pairs, fold_sum
from ..._runtime.vectors.simd import convert, load, maximum, multiply_add, splat, store
from .. import costs
from ..scan.accumulation import BYTE_PRODUCTS
from ..scan.packing import ErrorTerms, Layout, encodes
from ..scan.searcher import Scan, scan_plan
from ..scan.sweep import FINE_LANES
from ..scan.tile import WORDS_PER_BLOCK
from ..searcher import Plan
from ..table import Table
from ..transform import TRANSFORM_LANES, PointSummary, Transform
from .float_products import SumErrors, product_bound, product_error_terms, sum_errors

CODES_PER_WORD = 4
MAX_FEATURES = 1 << 16  # so that any sum of products fits 31 bits

_MIN_FEATURES = 24  # narrower rows do not repay the work around the products
# Beyond this width more rows pass the screen, since the error grows with the width, and the spread
# of the distances only with its square root.
_MAX_FEATURES_FOR_TIGHT_BOUND = 2048
_FEATURES_PER_BLOCK = CODES_PER_WORD * WORDS_PER_BLOCK
_HAS_16_BIT_TOTALS = ARITHMETIC.total_bits == 16
_BIAS = ARITHMETIC.bias
MAX_LENGTH = 181 - 4.1  # before rounding, which adds at most 4 to the length of 64 codes
MIN_SCALE = 2.0**-45  # below this, squares could underflow
_ROUNDING_OF_FIT = 0.02  # a share of the slacks that covers the rounding of fitted scales
_PEAK_OVER_TYPICAL = 2.8  # a row's largest coordinate, relative to a typical one
_TYPICAL_ROUNDING = 12**-0.5  # the standard deviation of rounding to a whole number


class ByteProductCoding(NamedTuple):
    """Stores each coordinate as one byte."""

    errors: SumErrors
    max_code: float
    max_length: float  # of the codes that share a 16-bit total; 0 if there is no such limit
    bias: int
    has_start_words: bool
    stores_sum_of_codes: bool  # as its start term, with which the second check cancels the bias
    balance: float  # b
    padding: int  # a row is padded with zeros to a multiple of so many features

    def layout(self, n_features: int) -> Layout:
        """Give a word to every four features, and a start word to each block if it has those."""
        n_words = ceil_div(n_features, self.padding) * self.padding // CODES_PER_WORD
        if self.has_start_words:
            n_words += ceil_div(n_features, _FEATURES_PER_BLOCK)
        return Layout(n_words, np.int32)


def byte_coding(n_features: int, for_queries: bool, *, is_fine: bool = False) -> ByteProductCoding:
    """Give the coding for the tile, or the fine one for the second check.

    The second check sums in 32 bits, so the lengths of its codes need no limit.
    """
    max_length = 0.0
    typical_code = ARITHMETIC.top / _PEAK_OVER_TYPICAL
    if _HAS_16_BIT_TOTALS and not is_fine:
        max_length = MAX_LENGTH
        codes_per_total = min(n_features, _FEATURES_PER_BLOCK) / 2
        typical_code = min(typical_code, max_length / math.sqrt(codes_per_total))
    return ByteProductCoding(
        errors=sum_errors(n_features),
        max_code=float(ARITHMETIC.top),
        max_length=max_length,
        bias=0 if for_queries else _BIAS,
        has_start_words=for_queries and not is_fine,
        stores_sum_of_codes=for_queries and is_fine,
        balance=typical_code / _TYPICAL_ROUNDING,
        padding=CODES_PER_WORD * FINE_LANES if is_fine else CODES_PER_WORD,
    )


@jit(inline=True)
def _choose_scale(coding: ByteProductCoding, point: Array) -> float:
    """Give the smallest scale at which the point's codes keep to the coding's limits."""
    peaks = splat(np.float32(0), TRANSFORM_LANES)
    max_squares = np.float32(0)  # of the coordinates that share a 16-bit total
    for block in range(0, point.size, _FEATURES_PER_BLOCK):
        squares = splat(np.float32(0), TRANSFORM_LANES)
        for j in range(block, min(block + _FEATURES_PER_BLOCK, point.size), TRANSFORM_LANES):
            values = load(point, j, TRANSFORM_LANES)
            peaks = maximum(abs(values), peaks)
            squares = multiply_add(values, values, squares)
        first_pairs, second_pairs = fold_pairs(squares)
        max_squares = max(max_squares, first_pairs, second_pairs)
    scale = max(fold_max(peaks) * (1 / coding.max_code), MIN_SCALE)
    if coding.max_length:
        return max(scale, math.sqrt(max_squares) * (1 / coding.max_length))
    return scale


@jit(inline=True)
def _start_word(sums_of_codes: tuple[float, float]) -> int:
    """Give the word that cancels the bias, from the sums over the first and the second pairs."""
    first = -_BIAS * int(sums_of_codes[0])
    second = -_BIAS * int(sums_of_codes[1])
    if _HAS_16_BIT_TOTALS:
        return (first & 0xFFFF) | (second << 16)
    return first + second


class _Rounding(NamedTuple):
    """What `write_codes` measures."""

    squared_error: float  # in units of the scale that it was given
    sum_of_codes: float
    fitted_scale: float  # at which the codes are nearest to the point


@jit(inline=True)
def write_codes(
    coding: ByteProductCoding, point: Array, scale: np.float32, words: Array
) -> _Rounding:
    """Round a point to multiples of a scale."""
    inverse_scale = np.float32(1) / scale
    squared_errors = row_sums = squared_codes = overlaps = splat(np.float32(0), TRANSFORM_LANES)
    n_bytes = 0
    for block in range(0, point.size, _FEATURES_PER_BLOCK):
        first_word = n_bytes // CODES_PER_WORD
        if coding.has_start_words:
            n_bytes += CODES_PER_WORD
        block_sums = splat(np.float32(0), TRANSFORM_LANES)
        for j in range(block, min(block + _FEATURES_PER_BLOCK, point.size), TRANSFORM_LANES):
            values = load(point, j, TRANSFORM_LANES) * inverse_scale
            codes = round(values)
            errors = values - codes
            squared_errors = multiply_add(errors, errors, squared_errors)
            squared_codes = multiply_add(codes, codes, squared_codes)
            overlaps = multiply_add(codes, errors, overlaps)
            block_sums = block_sums + codes
            store(words, n_bytes, convert(convert(codes, np.int32) + coding.bias, np.int8))
            n_bytes += TRANSFORM_LANES
        row_sums = row_sums + block_sums
        if coding.has_start_words:
            words[first_word] = _start_word(fold_pairs(block_sums))
    stretch = 1.0 + fold_sum(overlaps) / max(fold_sum(squared_codes), 1.0)
    return _Rounding(fold_sum(squared_errors), fold_sum(row_sums), scale * stretch)


@encodes(ByteProductCoding)
@jit(inline=True)
def encode_bytes(
    coding: ByteProductCoding,
    transform: Transform,
    point: Array,
    summary: PointSummary,
    words: Array,
) -> ErrorTerms:
    """Write the codes of a point, and give its error terms."""
    scale = np.float32(_choose_scale(coding, point))
    rounding = write_codes(coding, point, scale, words)

    # The margins in e^2 cover the rounding of z and of `values`.
    e_squared = 1.01 * scale * scale * (rounding.squared_error + 1e-30)
    e_squared += 1e-10 * summary.squared_length
    # n^2 = (|z| + e)^2 <= 1.01 |z|^2 + 101 e^2
    n_squared = 1.011 * summary.squared_length + 102 * e_squared
    slack = math.sqrt(coding.balance * e_squared + n_squared * (1 / coding.balance))
    terms = product_error_terms(transform, summary, coding.errors, slack, rounding.fitted_scale)
    start = np.float64(rounding.sum_of_codes) if coding.stores_sum_of_codes else terms.start
    return ErrorTerms(start, terms.slack, terms.scale, terms.spread, terms.offset)


@jit(inline=True)
def share_of_slack(coding: ByteProductCoding, product: float, squared_lengths: float) -> float:
    """Give the share of ``u_q u_x`` that bounds the error of a product q'.x'.

    `squared_lengths` is ``|q|^2 |x|^2``. It may be too low by the relative error of a float32 sum.
    """
    # The codes are no longer than the points, so this is at most the square of the true cosine.
    squared_cosine = product * product / (squared_lengths + 1e-300)
    squared_cosine *= 1 - 3 * coding.errors.float32
    sine = math.sqrt(max(1 - squared_cosine, 0.0))
    return min(sine + 1 / coding.balance + _ROUNDING_OF_FIT, 1.0)


class ByteProductScan(Scan):
    """A scan of 8-bit codes of every feature."""

    term = BYTE_PRODUCTS

    def __init__(self, table: Table, n_threads: int) -> None:
        super().__init__(table, n_threads)
        self.bound = product_bound(self.transform)

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Offer a plan for rows that are wide enough."""
        n_features = table.n_features
        if table.transform is None or not _MIN_FEATURES <= n_features <= MAX_FEATURES:
            return
        yield scan_plan(
            "scan of 8-bit codes",
            cls,
            per_query=costs.scanning(cls.term, table.n_distinct, n_features),
            setup=costs.packing(table.n_distinct, n_features),
            collect_factor=2.5 * max(n_features / _MAX_FEATURES_FOR_TIGHT_BOUND, 1),
        )

    def coding(self, for_queries: bool) -> ByteProductCoding:
        """Give the coding for the tile."""
        return byte_coding(self.table.n_features, for_queries)
