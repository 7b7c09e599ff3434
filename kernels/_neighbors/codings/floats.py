"""Float32 products: a distance as a part for each row, less the product of the two.

Each row carries its own share of the rounding, so that neither an outlier nor a far query loosens
the bound for the others. Below, g bounds the relative error of a float32 sum over the features,
the rounding of the coordinates included.

The total is ``own[x] - q.x``, off by at most ``g (size[x] + |q| |x|)``. The row's start
is lowered by the first part, and slacks of ``sqrt(g) |z|`` make up the second.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, jit
from ..._runtime.vectors.simd import load, store
from .. import costs
from ..exact.rows import as_rows
from ..scan.accumulation import PRODUCT, ROUNDING, UNDERFLOW
from ..scan.packing import ErrorTerms, Layout, encodes, in_lanes, pack
from ..scan.searcher import Scan, scan_plan
from ..searcher import Bound, Plan
from ..table import Table
from ..transform import LANES, Placed, Transform, rounding_of

_MAX_FEATURES = 1 << 20  # beyond which g is too large to be of use
_MIN_UNKEPT = 64  # features from which a model of products has no memory for float panels
_LEAST_SLACK = 2.0**-50  # so that an infinite slack is never multiplied by zero


class Rounding(NamedTuple):
    """What rounding can do to a sum over the features."""

    single: float  # g
    double: float  # the same for float64
    underflow: float


def rounding_for(n_features: int) -> Rounding:
    """Bound the errors for so many features."""
    single = (n_features + 12) * ROUNDING
    return Rounding(single / (1 - 2 * single), rounding_of(n_features), n_features * UNDERFLOW)


@jit(inline=True)
def copy_point(point: Array, words: Array) -> None:
    """Take the coordinates as they are."""
    for j in range(0, point.size, LANES):
        store(words, j, load(point, j, LANES))


@jit(inline=True)
def product_error_terms(
    transform: Transform, placed: Placed, rounding: Rounding, slack: float, scale: float
) -> ErrorTerms:
    """Give the error terms of a row whose products are right to within the product of two slacks.

    Clipping shortens a distance, so it waives only the upper bound; in a product, both.
    """
    margin, floor = rounding.single * placed.size, rounding.underflow + transform.floor
    offset = placed.own - rounding.double * placed.size + transform.shift - floor
    spread = math.inf if placed.is_clipped else 2.01 * (margin + floor)
    slack = math.inf if placed.is_clipped and transform.is_product else slack + _LEAST_SLACK
    return ErrorTerms(placed.own - margin, slack, scale, spread, offset)


class Products(NamedTuple):
    """The coding for float32 products. Its scale term is the row's length."""

    rounding: Rounding

    def layout(self, n_features: int) -> Layout:
        """Give a word to each feature."""
        return Layout(n_features, np.float32)


@encodes(Products)
@jit(inline=True)
def _encode_products(
    coding: Products, transform: Transform, point: Array, placed: Placed, words: Array
) -> ErrorTerms:
    copy_point(point, words)
    slack = math.sqrt(coding.rounding.single * placed.squares)
    return product_error_terms(transform, placed, coding.rounding, slack, math.sqrt(placed.squares))


def placed_sample(table: Table, count: int, n_threads: int) -> Array:
    """Give some of the distinct rows as they lie in the transform."""
    assert table.transform is not None
    ids, coding = in_lanes(table.distinct(count), 1), Products(rounding_for(table.n_features))
    packed = pack(as_rows(table.matrix), ids, table.transform, coding, n_threads)
    return packed.words.view(np.float32)


def halved_bound(transform: Transform) -> Bound:
    """Give the bound for an expansion, which sums to half of the powers of the gaps."""
    power = transform.reach_power
    return Bound(transform.scale * 0.5 ** (1 / power), power, transform.growth)


def float_plans(name: str, build: Any, table: Table, accumulation: int) -> Iterator[Plan]:
    """Plan a scan of float32 panels, if one applies."""
    n_rows, n_features = table.n_distinct, table.n_features
    if table.transform is not None and n_features <= _MAX_FEATURES:
        lasts = n_features < _MIN_UNKEPT or table.transform.power != 2
        query = costs.scanning(accumulation, n_rows, n_features)
        price = costs.packing(n_rows, n_features)
        yield scan_plan(name, build, query, setup=price, lasts=lasts)


class ProductScan(Scan):
    """A scan of float32 products."""

    accumulation = PRODUCT

    def __init__(self, table: Table, n_threads: int) -> None:
        super().__init__(table, n_threads)
        self.bound = halved_bound(self.transform)
        self._coding = Products(rounding_for(table.n_features))

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Apply wherever there is a transform."""
        return float_plans("full scan", cls, table, cls.accumulation)

    def coding(self, are_queries: bool) -> Products:
        """Give the same coding for rows and queries."""
        return self._coding
