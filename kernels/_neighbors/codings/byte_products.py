"""8-bit codes for Euclidean, cosine and inner-product search: an instruction takes up to 64.

Each row z is rounded to whole multiples z' of a scale of its own. Let ``e = |z - z'|``, which is
measured, and ``n = |z| + e``, which is at least either length. Then

    |q.x - q'.x'| <= |(q - q').x| + |q'.(x - x')| <= e_q n_x + n_q e_x <= u_q u_x,

by Cauchy-Schwarz twice, with the slack ``u = sqrt(b e^2 + n^2 / b)`` for any b > 0. It is tightest
where ``b = n / e``. The product of the codes is exact, and the few float32 operations around it are
covered as in `floats`. So the bound is certain.

Without VNNI or Arm's dot product, the first and second pair of bytes in a word each have a 16-bit
total. It may wrap on the way, since only its last value is read. That value is the product of two
vectors of codes, each of which is scaled to a length of at most 181, and so it fits. Wide rows take
a new pair of totals for each block of 128 features.

Where an instruction takes a row's codes unsigned, they carry a bias. The query's start word for
each block cancels it.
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
from ..scan.tile import BLOCK
from ..searcher import Plan
from ..table import Table
from ..transform import LANES, Placed, Transform
from .floats import Rounding, halved_bound, product_error_terms, rounding_for

MAX_FEATURES = 1 << 16  # so that any sum of products fits 31 bits
_MIN_FEATURES = 24
_BLUNT_FEATURES = 2048  # the error grows with the width, and the spread of distances with its root
_FEATURES_IN_BLOCK = 4 * BLOCK
_WRAPS = ARITHMETIC.total_bits == 16
_BIAS = ARITHMETIC.bias
_LONGEST = 181 - 4.1  # rounding 64 codes adds at most 4 to their length
_LEAST_SCALE = 2.0**-45  # below which squares could underflow
_TYPICAL_PEAK = 2.8  # times a typical cell
_TYPICAL_ERROR = 12**-0.5  # of rounding to a whole number


class Bytes(NamedTuple):
    """The coding."""

    rounding: Rounding
    top: float  # the largest code
    longest: float  # the greatest length of the codes that share a 16-bit total; or 0
    bias: int
    has_starts: bool  # words that cancel the bias, for the tile
    sums_codes: bool  # into its start term, which cancels the bias in a second check
    balance: float  # b
    padding: int  # features, to a multiple of which a row is filled with zeros

    def layout(self, n_features: int) -> Layout:
        """Give a word to every four features, and to each block of a query a start word."""
        n_starts = ceil_div(n_features, _FEATURES_IN_BLOCK) if self.has_starts else 0
        return Layout(ceil_div(n_features, self.padding) * self.padding // 4 + n_starts, np.int32)


def byte_coding(n_features: int, are_queries: bool, *, is_fine: bool = False) -> Bytes:
    """Give the coding for the tile, or the finer one for a second check, which never wraps."""
    longest, typical = 0.0, ARITHMETIC.top / _TYPICAL_PEAK
    if _WRAPS and not is_fine:
        longest = _LONGEST
        typical = min(typical, longest / math.sqrt(min(n_features, _FEATURES_IN_BLOCK) / 2))
    return Bytes(
        rounding_for(n_features),
        top=float(ARITHMETIC.top),
        longest=longest,
        bias=0 if are_queries else _BIAS,
        has_starts=are_queries and not is_fine,
        sums_codes=are_queries and is_fine,
        balance=typical / _TYPICAL_ERROR,
        padding=4 * FINE_LANES if is_fine else 4,
    )


@jit(inline=True)
def _scale(coding: Bytes, point: Array) -> float:
    peaks, longest = splat(np.float32(0), LANES), np.float32(0)
    for first in range(0, point.size, _FEATURES_IN_BLOCK):
        squares = splat(np.float32(0), LANES)
        for j in range(first, min(first + _FEATURES_IN_BLOCK, point.size), LANES):
            values = load(point, j, LANES)
            peaks, squares = maximum(abs(values), peaks), multiply_add(values, values, squares)
        longest = max(longest, *fold_pairs(squares))
    scale = max(fold_max(peaks) * (1 / coding.top), _LEAST_SCALE)
    return max(scale, math.sqrt(longest) * (1 / coding.longest)) if coding.longest else scale


@jit(inline=True)
def _start_word(sums: tuple[float, float]) -> int:
    first, second = -_BIAS * int(sums[0]), -_BIAS * int(sums[1])
    return (first & 0xFFFF) | second << 16 if _WRAPS else first + second


@encodes(Bytes)
@jit(inline=True)
def _encode(
    coding: Bytes, transform: Transform, point: Array, placed: Placed, words: Array
) -> ErrorTerms:
    scale = np.float32(_scale(coding, point))
    inverse, misses, spot = np.float32(1) / scale, splat(np.float32(0), LANES), 0
    all_sums = misses
    for first in range(0, point.size, _FEATURES_IN_BLOCK):
        top, sums = spot // 4, splat(np.float32(0), LANES)
        spot += 4 if coding.has_starts else 0
        for j in range(first, min(first + _FEATURES_IN_BLOCK, point.size), LANES):
            values = load(point, j, LANES) * inverse
            codes = round(values)
            misses, sums = multiply_add(values - codes, values - codes, misses), sums + codes
            store(words, spot, convert(convert(codes, np.int32) + coding.bias, np.int8))
            spot += LANES
        all_sums = all_sums + sums
        if coding.has_starts:
            words[top] = _start_word(fold_pairs(sums))
    # e^2 allows for the rounding of z and of `values`, and n^2 <= 1.01 |z|^2 + 101 e^2.
    error = 1.01 * scale * scale * (fold_sum(misses) + 1e-30) + 1e-10 * placed.squares
    longest = 1.011 * placed.squares + 102 * error
    slack = math.sqrt(coding.balance * error + longest * (1 / coding.balance))
    terms = product_error_terms(transform, placed, coding.rounding, slack, np.float64(scale))
    start = np.float64(fold_sum(all_sums)) if coding.sums_codes else terms.start
    return ErrorTerms(start, terms.slack, terms.scale, terms.spread, terms.offset)


class ByteProductScan(Scan):
    """A scan of 8-bit codes of every feature."""

    accumulation = BYTE_PRODUCTS

    def __init__(self, table: Table, n_threads: int) -> None:
        super().__init__(table, n_threads)
        self.bound = halved_bound(self.transform)

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Apply to rows that are wide enough to repay the work around the products."""
        n_rows, n_features = table.n_distinct, table.n_features
        if table.transform is not None and _MIN_FEATURES <= n_features <= MAX_FEATURES:
            query = costs.scanning(BYTE_PRODUCTS, n_rows, n_features)
            yield scan_plan(
                "scan of 8-bit codes",
                cls,
                query,
                setup=costs.packing(n_rows, n_features),
                collecting=2.5 * max(n_features / _BLUNT_FEATURES, 1),
            )

    def coding(self, are_queries: bool) -> Bytes:
        """Give the coding for the tile."""
        return byte_coding(self.table.n_features, are_queries)
