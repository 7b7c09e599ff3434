"""Float32 differences: slower than an expansion, but nothing cancels, and any power will do.

Let z be a transformed row, D its distance from the transformed query q, and D' that between the
two as stored.

1. Each stored coordinate is off by at most ``e |z_j|``, and ``|z| <= |q| + D``. So D' is within
   ``e D + s`` of D, with ``s = 2 e |q|``: the error depends on the query and the distance alone.
2. For p > 1 and any t > 0, convexity gives
   ``(a + s)^p <= (1 + t)^(p-1) a^p + (1 + 1/t)^(p-1) s^p``, which splits that error into a growth
   and a floor. For p <= 1, ``(a + s)^p <= a^p + s^p`` holds feature by feature.
3. Summing the terms adds the relative error of `growth_of`.

A clipped row, a zero row among unit ones, the largest gap in place of a high power and a chord in
place of its arc all understate the distance, so they have no upper bound.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, jit
from ..scan.accumulation import LARGEST, ROUNDING, UNDERFLOW, accumulation_for, growth_of
from ..scan.packing import ErrorTerms, Layout, encodes
from ..scan.searcher import Scan
from ..searcher import Bound, Plan, raised
from ..table import Table
from ..transform import Placed, Transform
from .floats import copy_point, float_plans

_TINY = 2.0**-120  # covers subnormal coordinates and distances


class _Gaps(NamedTuple):
    """A query's floor is ``factor * (2 e |q| + intercept) ** power + underflow``."""

    factor: float
    intercept: float
    underflow: float
    understates: bool

    def layout(self, n_features: int) -> Layout:
        return Layout(n_features, np.float32)


@encodes(_Gaps)
@jit(inline=True)
def _encode(
    coding: _Gaps, transform: Transform, point: Array, placed: Placed, words: Array
) -> ErrorTerms:
    copy_point(point, words)
    error = 2.01 * ROUNDING * math.sqrt(placed.squares) + coding.intercept
    floor = coding.factor * raised(error, transform.power) + coding.underflow
    understates = coding.understates or placed.is_clipped or placed.is_blank
    return ErrorTerms(0.0, 0.0, 1.0, math.inf if understates else 2.01 * floor, -floor)


class GapScan(Scan):
    """A scan of float32 differences."""

    def __init__(self, table: Table, n_threads: int) -> None:
        super().__init__(table, n_threads)
        n_features, p = table.n_features, table.metric.p
        self.accumulation, power = accumulation_for(p)
        arithmetic = growth_of(self.accumulation, power, n_features)
        t, excess = 2.0**-13 / power, max(power - 1, 0)
        growth = arithmetic * (1 + t) ** excess / (1 - 2 * ROUNDING) ** power
        self.bound = Bound(
            self.transform.scale, self.transform.reach_power, growth * self.transform.growth
        )
        # The error is known in the Euclidean norm, which bounds the others up to this.
        norms = 1.0 if self.accumulation == LARGEST else n_features ** max(1 - power / 2, 0)
        self._coding = _Gaps(
            factor=norms * (1 + 1 / t) ** excess * arithmetic,
            intercept=math.sqrt(n_features) * _TINY,
            underflow=n_features * UNDERFLOW + 2 * self.transform.floor,
            understates=table.metric.is_understated
            or (self.accumulation == LARGEST and p < math.inf),
        )

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Apply wherever there is a transform."""
        return float_plans(
            "full scan by differences", cls, table, accumulation_for(table.metric.p)[0]
        )

    def coding(self, are_queries: bool) -> _Gaps:
        """Give the same coding for rows and queries."""
        return self._coding
