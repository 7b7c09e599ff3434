"""Float32 expansions: a distance as a part for each row, and a cheap sum over both.

Each row carries its own share of the rounding, so that neither an outlier nor a far query loosens
the bound for the others. Below, g bounds the relative error of a float32 sum over the features,
the rounding of the coordinates included.

*Products.* The total is ``own[x] - q.x``, off by at most ``g (size[x] + |q| |x|)``. The row's start
is lowered by the first part, and slacks of ``sqrt(g) |z|`` make up the second.

*Maxima*, for p = 1. Half the distance is ``sum(max(q, x)) - sum(q) / 2 - sum(x) / 2``, off by at
most ``2 g`` times the Manhattan length of each, by which its start or offset is lowered.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, jit
from ..._runtime.vectors.folds import fold_sum
from ..._runtime.vectors.simd import convert, load, splat, store
from .. import costs
from ..exact.rows import as_rows
from ..scan.base import Scan, offer
from ..scan.frame import LANES, Frame, Placed, rounding_of
from ..scan.packing import Layout, Marks, encodes, in_lanes, pack
from ..scan.terms import HIGHER, PRODUCT, ROUNDING, UNDERFLOW
from ..screen import Bound, Offer
from ..segment import Segment

_MAX_FEATURES = 1 << 20  # beyond which g is too large to be of use
_MIN_UNKEPT = 64  # features from which a model of products has no memory for float panels
_LEAST_SLACK = 2.0**-50  # so that an infinite slack is never multiplied by zero


class Errors(NamedTuple):
    """What rounding can do to a sum over the features."""

    single: float  # g
    double: float  # the same for float64
    underflow: float


def errors_of(n_features: int) -> Errors:
    """Bound the errors for so many features."""
    single = (n_features + 12) * ROUNDING
    return Errors(single / (1 - 2 * single), rounding_of(n_features), n_features * UNDERFLOW)


@jit(inline=True)
def copy_point(point: Array, words: Array) -> None:
    """Take the coordinates as they are."""
    for j in range(0, point.size, LANES):
        store(words, j, load(point, j, LANES))


@jit(inline=True)
def product_marks(
    frame: Frame, placed: Placed, errors: Errors, slack: float, scale: float
) -> Marks:
    """Mark a row whose products are right to within the product of two slacks.

    Clipping shortens a distance, so it only waives the high. A clipped product means nothing.
    """
    margin, floor = errors.single * placed.size, errors.underflow + frame.floor
    offset = placed.own - errors.double * placed.size + frame.shift - floor
    spread = math.inf if placed.is_clipped else 2.01 * (margin + floor)
    slack = math.inf if placed.is_clipped and frame.is_product else slack + _LEAST_SLACK
    return Marks(placed.own - margin, slack, scale, spread, offset)


class Products(NamedTuple):
    """The coding for float32 products. Its scale mark is the row's length."""

    errors: Errors

    def layout(self, n_features: int) -> Layout:
        """Give a word to each feature."""
        return Layout(n_features, np.float32)


class _Maxima(Products):
    pass


@encodes(Products)
@jit(inline=True)
def _encode_products(
    coding: Products, frame: Frame, point: Array, placed: Placed, words: Array
) -> Marks:
    copy_point(point, words)
    slack = math.sqrt(coding.errors.single * placed.squares)
    return product_marks(frame, placed, coding.errors, slack, math.sqrt(placed.squares))


@encodes(_Maxima)
@jit(inline=True)
def _encode_maxima(
    coding: _Maxima, frame: Frame, point: Array, placed: Placed, words: Array
) -> Marks:
    copy_point(point, words)
    sums = sizes = splat(0.0, LANES)
    for j in range(0, point.size, LANES):
        values = convert(load(point, j, LANES), np.float64)
        sums, sizes = sums + values, sizes + abs(values)
    margin = 2 * coding.errors.single * fold_sum(sizes) + coding.errors.underflow
    own = -fold_sum(sums) / 2 - margin
    return Marks(own, 0.0, 1.0, math.inf if placed.is_clipped else 2.01 * margin, own)


def placed_sample(segment: Segment, count: int, n_threads: int) -> Array:
    """Give some of the distinct rows as they lie in the frame."""
    assert segment.frame is not None
    ids, coding = in_lanes(segment.distinct(count), 1), Products(errors_of(segment.n_features))
    return pack(as_rows(segment.matrix), ids, segment.frame, coding, n_threads).words.view(
        np.float32
    )


def halved_bound(frame: Frame) -> Bound:
    """Give the bound for an expansion, which sums to half of the powers of the gaps."""
    return Bound(frame.scale * 0.5 ** (1 / frame.reach_power), frame.reach_power, frame.growth)


def float_offer(name: str, build: Any, segment: Segment, term: int) -> Iterator[Offer]:
    """Offer a scan of float32 panels, if one applies."""
    n_rows, n_features = segment.n_distinct, segment.n_features
    if segment.frame is not None and n_features <= _MAX_FEATURES:
        lasts = n_features < _MIN_UNKEPT or segment.frame.power != 2
        query, price = costs.scanning(term, n_rows, n_features), costs.packing(n_rows, n_features)
        yield offer(name, build, query, price=price, lasts=lasts)


class ProductScan(Scan):
    """A scan of float32 products."""

    term = PRODUCT
    _kind = Products

    def __init__(self, segment: Segment, n_threads: int) -> None:
        super().__init__(segment, n_threads)
        self.bound = halved_bound(self.frame)
        self._coding = self._kind(errors_of(segment.n_features))

    @classmethod
    def offers(cls, segment: Segment) -> Iterator[Offer]:
        """Apply wherever there is a frame."""
        return float_offer("full scan", cls, segment, cls.term)

    def coding(self, are_queries: bool) -> Products:
        """Give the same coding for rows and queries."""
        return self._coding


class MaximumScan(ProductScan):
    """A scan of float32 maxima."""

    term = HIGHER
    _kind = _Maxima
