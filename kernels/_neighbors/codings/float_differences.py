"""Screens by powers of float32 differences.

This is slower than a scan of products, but nothing cancels, and it works for any Minkowski power.

The bound. Let x be a transformed row and q a transformed query. Let D be their distance, and D' the
distance between the two as they are stored in float32. Let e be float32's relative rounding error.

1. Each stored coordinate is off by at most e times its size, and ``|x| <= |q| + D``. So D' is
   within ``e D + s`` of D, where ``s = 2 e |q|``. This depends on the query and on D, not on x.
2. For p > 1 and any t > 0, convexity gives
   ``(a + s)^p <= (1 + t)^(p-1) a^p + (1 + 1/t)^(p-1) s^p``.
   The first factor becomes part of the growth, and the second term is the query's *floor*, which
   its offset subtracts. For p <= 1, ``(a + s)^p <= a^p + s^p`` holds for each feature.
3. Summing the terms in float32 adds the relative error of `summation_growth`.

In four cases the total only understates the distance, and so gives no upper bound: for a clipped
row, for a zero row among unit vectors, for the largest difference in place of a high power, and for
a chord in place of its arc.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, jit
from ..scan.accumulation import (
    LARGEST,
    ROUNDING,
    UNDERFLOW,
    summation_growth,
    summed_power,
    term_for,
)
from ..scan.packing import ErrorTerms, Layout, encodes
from ..scan.searcher import Scan
from ..searcher import Bound, Plan, fast_power
from ..table import Table
from ..transform import PointSummary, Transform
from .float_products import copy_point, float_plans

_SUBNORMAL_ERROR = 2.0**-120  # covers subnormal coordinates and distances


class FloatDifferenceCoding(NamedTuple):
    """Stores the coordinates as float32.

    A query's floor is ``factor * (s + subnormal_error) ** power + underflow``.
    """

    factor: float
    subnormal_error: float
    underflow: float
    always_understates: bool

    def layout(self, n_features: int) -> Layout:
        """Give a word to each feature."""
        return Layout(n_features, np.float32)


@encodes(FloatDifferenceCoding)
@jit(inline=True)
def _encode(
    coding: FloatDifferenceCoding,
    transform: Transform,
    point: Array,
    summary: PointSummary,
    words: Array,
) -> ErrorTerms:
    copy_point(point, words)
    error = 2.01 * ROUNDING * math.sqrt(summary.squared_length) + coding.subnormal_error
    floor = coding.factor * fast_power(error, transform.difference_power) + coding.underflow
    understates = coding.always_understates or summary.is_clipped or summary.is_zero
    spread = math.inf if understates else 2.01 * floor
    return ErrorTerms(start=0.0, slack=0.0, scale=1.0, spread=spread, offset=-floor)


class FloatDifferenceScan(Scan):
    """A scan of float32 differences."""

    def __init__(self, table: Table, n_threads: int) -> None:
        super().__init__(table, n_threads)
        transform = self.transform
        n_features = table.n_features
        p = table.metric.p
        power = summed_power(p)
        self.term = term_for(p)

        summation = summation_growth(p, n_features)  # step 3
        t = 2.0**-13 / power  # step 2
        excess_power = max(power - 1, 0)
        growth = summation * (1 + t) ** excess_power / (1 - 2 * ROUNDING) ** power
        self.bound = Bound(transform.scale, transform.distance_power, growth * transform.growth)

        # The error s is measured in the Euclidean norm. For p < 2, the p-norm can be larger.
        norm_factor = 1.0 if self.term == LARGEST else n_features ** max(1 - power / 2, 0)
        replaces_high_power = self.term == LARGEST and p < math.inf
        self._coding = FloatDifferenceCoding(
            factor=norm_factor * (1 + 1 / t) ** excess_power * summation,
            subnormal_error=math.sqrt(n_features) * _SUBNORMAL_ERROR,
            underflow=n_features * UNDERFLOW + 2 * transform.floor,
            always_understates=table.metric.transform_underestimates or replaces_high_power,
        )

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Offer a plan wherever there is a transform."""
        return float_plans("full scan by differences", cls, table, term_for(table.metric.p))

    def coding(self, for_queries: bool) -> FloatDifferenceCoding:
        """Give the same coding for rows and queries."""
        return self._coding
