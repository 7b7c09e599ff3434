"""Screens by float32 dot products: ``|q - x|^2 / 2 = |q|^2 / 2 + |x|^2 / 2 - q.x``.

Cosine distance and the inner product expand in the same way: see `PointSummary`.

The bound. Let g bound the relative error of a float32 sum over the features, including the
rounding of the coordinates. The tile should compute ``own_term[x] - q.x``, and is off by at most

    g own_magnitude[x] + g |q| |x|.

The first part depends on the row alone, so the row's start is lowered by it. The second part is the
product of two slacks, ``sqrt(g) |q|`` and ``sqrt(g) |x|``, which the tile subtracts. So the total
is never too high, and it is too low by at most twice those parts, which gives the upper bound. The
query's own term is added in float64, as its offset.

Each row carries its own share of the error, so an outlier does not loosen the bound for the others.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, jit
from ..._runtime.vectors.simd import load, store
from .. import costs
from ..exact.rows import as_raw_rows
from ..scan.accumulation import PRODUCT, ROUNDING, UNDERFLOW
from ..scan.packing import ErrorTerms, Layout, encodes, in_lanes, pack
from ..scan.searcher import Scan, scan_plan
from ..searcher import Bound, Plan
from ..table import Table
from ..transform import TRANSFORM_LANES, PointSummary, Transform, float64_sum_error

_MAX_FEATURES = 1 << 20  # beyond this, g is too large to be of use
# Wider rows keep no float32 panels where 8-bit products apply, so that a model stays small.
_MAX_FEATURES_TO_KEEP = 63
_MIN_SLACK = 2.0**-50  # so that an infinite slack is never multiplied by zero


class SumErrors(NamedTuple):
    """Bounds on the error of a sum over the features."""

    float32: float  # relative: g
    float64: float  # relative
    underflow: float  # absolute


def sum_errors(n_features: int) -> SumErrors:
    """Bound the errors of a sum over so many features."""
    first_order = (n_features + 12) * ROUNDING
    return SumErrors(
        float32=first_order / (1 - 2 * first_order),
        float64=float64_sum_error(n_features),
        underflow=n_features * UNDERFLOW,
    )


@jit(inline=True)
def copy_point(point: Array, words: Array) -> None:
    """Write each coordinate as a word."""
    for j in range(0, point.size, TRANSFORM_LANES):
        store(words, j, load(point, j, TRANSFORM_LANES))


@jit(inline=True)
def product_error_terms(
    transform: Transform, summary: PointSummary, errors: SumErrors, slack: float, scale: float
) -> ErrorTerms:
    """Give the error terms of a row whose products are off by at most a product of slacks."""
    margin = errors.float32 * summary.own_magnitude
    floor = errors.underflow + transform.floor
    offset = summary.own_term - errors.float64 * summary.own_magnitude + transform.shift - floor
    spread = 2.01 * (margin + floor)
    slack += _MIN_SLACK
    if summary.is_clipped:
        # Clipping shortens a distance, so only the upper bound is lost.
        spread = math.inf
        if transform.is_product:
            slack = math.inf  # but it can move a product either way
    return ErrorTerms(summary.own_term - margin, slack, scale, spread, offset)


class FloatProductCoding(NamedTuple):
    """Stores the coordinates as float32. The tile needs no scale, so that term holds the length."""

    errors: SumErrors

    def layout(self, n_features: int) -> Layout:
        """Give a word to each feature."""
        return Layout(n_features, np.float32)


@encodes(FloatProductCoding)
@jit(inline=True)
def _encode(
    coding: FloatProductCoding,
    transform: Transform,
    point: Array,
    summary: PointSummary,
    words: Array,
) -> ErrorTerms:
    copy_point(point, words)
    slack = math.sqrt(coding.errors.float32 * summary.squared_length)
    length = math.sqrt(summary.squared_length)
    return product_error_terms(transform, summary, coding.errors, slack, length)


def transformed_sample(table: Table, count: int, n_threads: int) -> Array:
    """Give the float32 points of some of the distinct rows."""
    assert table.transform is not None
    ids = in_lanes(table.distinct(count), 1)
    coding = FloatProductCoding(sum_errors(table.n_features))
    packed = pack(as_raw_rows(table.matrix), ids, table.transform, coding, n_threads)
    return packed.words.view(np.float32)


def product_bound(transform: Transform) -> Bound:
    """Give the bound of a scan by products, whose totals are half of the sums of squares."""
    power = transform.distance_power
    return Bound(transform.scale * 0.5 ** (1 / power), power, transform.growth)


def float_plans(name: str, build: Any, table: Table, term: int) -> Iterator[Plan]:
    """Yield the plan of a scan of float32 panels, if one applies."""
    if table.transform is None or table.n_features > _MAX_FEATURES:
        return
    has_byte_products = table.transform.difference_power == 2
    yield scan_plan(
        name,
        build,
        per_query=costs.scanning(term, table.n_distinct, table.n_features),
        setup=costs.packing(table.n_distinct, table.n_features),
        can_keep=table.n_features <= _MAX_FEATURES_TO_KEEP or not has_byte_products,
    )


class FloatProductScan(Scan):
    """A scan of float32 products."""

    term = PRODUCT

    def __init__(self, table: Table, n_threads: int) -> None:
        super().__init__(table, n_threads)
        self.bound = product_bound(self.transform)
        self._coding = FloatProductCoding(sum_errors(table.n_features))

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Offer a plan wherever there is a transform."""
        return float_plans("full scan", cls, table, cls.term)

    def coding(self, for_queries: bool) -> FloatProductCoding:
        """Give the same coding for rows and queries."""
        return self._coding
