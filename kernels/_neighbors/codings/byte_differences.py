"""Screens Manhattan distance by 8-bit codes, of which one instruction compares 32 or more.

All features share one step size, since their differences are added up. Each feature has its own
*window* of 256 steps. A value is clipped to that window, and rounded to a whole step.

The bound. Let a row's `rounding` be the sum of its rounding errors, in steps. Clipping never makes
a difference larger, so by the triangle inequality

    sum of the codes' differences - rounding[q] - rounding[x] <= the distance in steps.

The row's start and the query's offset subtract the two roundings. The distance exceeds that lower
bound by at most twice the roundings, plus what was clipped off, which gives the spread. An outlier
is clipped, so it neither stretches the steps nor adds to the rounding.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, ceil_div, jit
from ..._runtime.vectors.folds import fold_sum
from ..._runtime.vectors.simd import convert, load, maximum, minimum, splat, store
from .. import costs
from ..scan.accumulation import BYTE_DIFFERENCES
from ..scan.packing import ErrorTerms, Layout, encodes
from ..scan.searcher import Scan, scan_plan
from ..searcher import Bound, Plan
from ..table import Table
from ..transform import TRANSFORM_LANES, PointSummary, Transform, padded
from .float_products import transformed_sample

_SAMPLE_SIZE = 256
_MAX_CODE = 255.0
_CODES_PER_WORD = 8
_MAX_FEATURES = 1 << 16
_FLOAT32_ERROR = 2e-4  # the steps by which float32 may misplace a value within its window


class Grid(NamedTuple):
    """The coding, which maps a point z to the codes ``round(z * steps_per_unit + shifts)``."""

    steps_per_unit: float
    shifts: Array  # float32

    def layout(self, n_features: int) -> Layout:
        """Give a word to every eight features."""
        return Layout(ceil_div(n_features, _CODES_PER_WORD), np.int64)


def _fit_grid(sample: Array) -> Grid:
    """Choose the window width that loses least on a sample, to rounding and clipping together."""
    n_trimmed = len(sample) // 200
    lows, highs = np.sort(sample, axis=0)[[n_trimmed, -1 - n_trimmed]]
    widest_range = max(float((highs - lows).max()), 2.0**-20)

    def window_starts(width: float) -> Array:
        """Centre a window on its feature's range if that fits, and else on its median, 0."""
        around_median = np.clip(-width / 2, lows, highs - width)
        return np.where(highs - lows > width, around_median, (lows + highs - width) / 2)

    def typical_loss(width: float) -> float:
        starts = window_starts(width)
        clipping = np.abs(sample - np.clip(sample, starts, starts + width)).sum(axis=1)
        rounding = sample.shape[1] * width / _MAX_CODE / 4  # a quarter step for each feature
        return float(np.median(clipping) + rounding)

    width = min(widest_range * 0.5 ** np.arange(8, dtype=np.float32), key=typical_loss)
    steps_per_unit = float(np.float32(_MAX_CODE / width))
    # Whole shifts put the median on a code, which suits integer and mostly constant features.
    shifts = np.rint(np.clip(-window_starts(width) * steps_per_unit, 0, _MAX_CODE))
    return Grid(steps_per_unit, padded(shifts).astype(np.float32))


@encodes(Grid)
@jit(inline=True)
def _encode(
    grid: Grid, transform: Transform, point: Array, summary: PointSummary, words: Array
) -> ErrorTerms:
    rounded_off = clipped_off = splat(np.float32(0), TRANSFORM_LANES)
    for j in range(0, point.size, TRANSFORM_LANES):
        shifts = load(grid.shifts, j, TRANSFORM_LANES)
        steps = load(point, j, TRANSFORM_LANES) * grid.steps_per_unit + shifts
        in_window = minimum(maximum(steps, 0.0), _MAX_CODE)
        codes = round(in_window)
        rounded_off = rounded_off + abs(in_window - codes)
        clipped_off = clipped_off + abs(steps - in_window)
        store(words, j, convert(convert(codes, np.int32), np.int8))
    rounding = 1.001 * fold_sum(rounded_off) + _FLOAT32_ERROR * point.size
    spread = math.inf if summary.is_clipped else 2.01 * rounding + 1.01 * fold_sum(clipped_off)
    return ErrorTerms(start=-rounding, slack=0.0, scale=1.0, spread=spread, offset=-rounding)


class ByteDifferenceScan(Scan):
    """A scan of the differences between 8-bit codes."""

    term = BYTE_DIFFERENCES

    def __init__(self, table: Table, n_threads: int) -> None:
        super().__init__(table, n_threads)
        self._grid = _fit_grid(transformed_sample(table, _SAMPLE_SIZE, n_threads))
        self.bound = Bound(self.transform.scale * self._grid.steps_per_unit, 1.0, 1 + 1e-6)

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Offer a plan for rows that fill at least one word."""
        n_features = table.n_features
        if table.transform is None or not _CODES_PER_WORD <= n_features <= _MAX_FEATURES:
            return
        yield scan_plan(
            "scan of 8-bit codes",
            cls,
            per_query=costs.scanning(cls.term, table.n_distinct, n_features),
            setup=costs.fitting_grid(n_features) + costs.packing(table.n_distinct, n_features),
            collect_factor=1.5,
        )

    def coding(self, for_queries: bool) -> Grid:
        """Give the same grid for rows and queries."""
        return self._grid
