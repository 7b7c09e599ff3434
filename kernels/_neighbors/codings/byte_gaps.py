"""8-bit codes for Manhattan distance, of which one instruction compares 32 or more.

All features share one step, since their gaps are added up. A value is clipped to its feature's
256 steps and rounded. Clipping never widens a gap, so by the triangle inequality

    sum of code gaps <= distance in steps + the query's rounding + the row's rounding,

and the distance exceeds that sum by at most the roundings and what was clipped off. An outlier is
clipped, so it neither stretches the grid nor adds to the rounding.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, ceil_div, jit
from ..._runtime.vectors.folds import fold_sum
from ..._runtime.vectors.simd import convert, load, maximum, minimum, splat, store
from .. import costs
from ..scan.accumulation import BYTE_GAPS
from ..scan.packing import ErrorTerms, Layout, encodes
from ..scan.searcher import Scan, scan_plan
from ..searcher import Bound, Plan
from ..table import Table
from ..transform import LANES, Placed, Transform, padded
from .floats import placed_sample

_SAMPLE = 256
_TOP_CODE = 255.0
_MIN_FEATURES, _MAX_FEATURES = 8, 1 << 16
_ARITHMETIC = 2e-4  # steps by which float32 may misplace a value within its window


class _Grid(NamedTuple):
    """Maps a point z to ``z * steps + shifts``."""

    steps: float
    shifts: Array  # float32

    def layout(self, n_features: int) -> Layout:
        return Layout(ceil_div(n_features, 8), np.int64)


def _fit_grid(sample: Array) -> _Grid:
    """Choose the step that loses least, to rounding and clipping together, on a sample."""
    trimmed = len(sample) // 200
    low, high = np.sort(sample, axis=0)[[trimmed, -1 - trimmed]]
    widest = max(float((high - low).max()), 2.0**-20)

    def lowest(span: float) -> Array:
        """Start each feature's window so that it covers the most values around the median, 0."""
        return np.where(
            high - low > span, np.clip(-span / 2, low, high - span), (low + high - span) / 2
        )

    def loss(span: float) -> float:
        start = lowest(span)
        clipped = np.abs(sample - np.clip(sample, start, start + span)).sum(axis=1)
        return float(np.median(clipped) + sample.shape[1] * span / _TOP_CODE / 4)

    span = min(widest * 0.5 ** np.arange(8, dtype=np.float32), key=loss)
    steps = float(np.float32(_TOP_CODE / span))
    # Whole shifts put the median on a code, which suits integer and mostly constant features.
    shifts = np.rint(np.clip(-lowest(span) * steps, 0, _TOP_CODE))
    return _Grid(steps, padded(shifts).astype(np.float32))


@encodes(_Grid)
@jit(inline=True)
def _encode(
    grid: _Grid, transform: Transform, point: Array, placed: Placed, words: Array
) -> ErrorTerms:
    rounded = clipped = splat(np.float32(0), LANES)
    for j in range(0, point.size, LANES):
        values = load(point, j, LANES) * grid.steps + load(grid.shifts, j, LANES)
        inside = minimum(maximum(values, 0.0), _TOP_CODE)
        codes = round(inside)
        rounded, clipped = rounded + abs(inside - codes), clipped + abs(values - inside)
        store(words, j, convert(convert(codes, np.int32), np.int8))
    rounding = 1.001 * fold_sum(rounded) + _ARITHMETIC * point.size
    spread = math.inf if placed.is_clipped else 2.01 * rounding + 1.01 * fold_sum(clipped)
    return ErrorTerms(-rounding, 0.0, 1.0, spread, -rounding)


class ByteGapScan(Scan):
    """A scan of the gaps between 8-bit codes."""

    accumulation = BYTE_GAPS

    def __init__(self, table: Table, n_threads: int) -> None:
        super().__init__(table, n_threads)
        self._grid = _fit_grid(placed_sample(table, _SAMPLE, n_threads))
        self.bound = Bound(self.transform.scale * self._grid.steps, 1.0, 1 + 1e-6)

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Apply to rows that fill a word."""
        n_rows, n_features = table.n_distinct, table.n_features
        if table.transform is not None and _MIN_FEATURES <= n_features <= _MAX_FEATURES:
            price = costs.fitting_grid(n_features) + costs.packing(n_rows, n_features)
            query = costs.scanning(BYTE_GAPS, n_rows, n_features)
            yield scan_plan("scan of 8-bit codes", cls, query, setup=price, collecting=1.5)

    def coding(self, are_queries: bool) -> _Grid:
        """Give the same grid for rows and queries."""
        return self._grid
