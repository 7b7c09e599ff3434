"""A screen for Manhattan distance on 8-bit codes, of which one instruction compares 32 or more.

All features share one step, since their gaps are added up. A value is clipped to its feature's
256 steps and rounded. Clipping never widens a gap, so by the triangle inequality

    sum of code gaps <= distance in steps + the query's rounding + the row's rounding.

An outlier is clipped, so it neither stretches the grid nor adds to the rounding.
"""

from typing import NamedTuple

import numpy as np

from .._runtime import Array, Parallel, aligned_zeros, ceil_div, claim, jit, worth_waking
from . import costs
from .metrics import Metric
from .packing import Frame, in_order, scattered
from .scan import Scan
from .selection import Found
from .shortlist import Bound
from .terms import ABSOLUTE
from .tile import TILE, Panels, panel_width

_SAMPLE = 512
_TOP_CODE = 255.0
_PANELS_PER_TASK = 64
# Codes are totalled in 31 bits.
MAX_FEATURES = 2**23


class Grid(NamedTuple):
    """Maps a row x to ``(x - centre) * factors + shifts``, measured in steps."""

    centre: Array
    factors: Array
    shifts: Array
    scale: float  # steps in a unit of distance


def fit_grid(rows: Array, frame: Frame) -> Grid:
    """Choose the step that loses least, to rounding and clipping together, on a sample."""
    sample = (rows[scattered(len(rows), _SAMPLE)] - frame.centre) * frame.factors
    trimmed = len(sample) // 200
    low, high = np.sort(sample, axis=0)[[trimmed, -1 - trimmed]]
    widest = (high - low).max() or 1.0

    def lowest(span: float) -> Array:
        """Start each feature's window so that it covers the most values around the median, 0."""
        return np.where(
            high - low > span, np.clip(-span / 2, low, high - span), (low + high - span) / 2
        )

    def loss(span: float) -> float:
        start = lowest(span)
        clipped = np.abs(sample - np.clip(sample, start, start + span)).sum(axis=1)
        return float(np.median(clipped) + sample.shape[1] * span / _TOP_CODE / 4)

    span = min(widest * 0.5 ** np.arange(8), key=loss)
    steps = _TOP_CODE / span
    # Whole shifts put the median on a code, which suits integer and mostly constant features.
    return Grid(
        frame.centre, frame.factors * steps, np.rint(-lowest(span) * steps), frame.scale * steps
    )


@Parallel
@jit()
def _encode(
    worker: int,
    queue: Array,
    rows: Array,
    order: Array,
    grid: Grid,
    codes: Array,
    words: Array,
    out: Array,
    rounding: Array,
) -> None:
    n_panels, n_words, width = out.shape
    for task in claim(queue):
        stop = min((task + 1) * _PANELS_PER_TASK, n_panels)
        for slot in range(task * _PANELS_PER_TASK * width, min(stop * width, order.size)):
            rounding[slot] = _encode_row(rows[order[slot]], grid, codes[worker])
            for word in range(n_words):
                out[slot // width, word, slot % width] = words[worker, word]


@jit(internal=True, fastmath={"reassoc"})
def _encode_row(row: Array, grid: Grid, codes: Array) -> float:
    rounding = 0.0
    for j in range(row.size):
        steps = _in_steps(row[j], grid.centre[j], grid.factors[j], grid.shifts[j])
        code = np.int32(steps + 0.5)
        codes[j] = code
        rounding += abs(steps - code)
    return rounding


@jit(inline=True, fastmath=False)
def _in_steps(value: float, centre: float, factor: float, shift: float) -> float:
    steps = (value - centre) * factor + shift
    steps = steps if steps > 0 else 0.0  # NaN, from a huge value of weight 0, goes to 0 too
    return steps if steps < _TOP_CODE else _TOP_CODE


class CodeScan(Scan):
    """A scan of 8-bit codes."""

    description = "scan of 8-bit codes"

    def __init__(self, rows: Array, metric: Metric, grid: Grid, n_threads: int) -> None:
        super().__init__(rows, metric)
        self._grid = grid
        self.order = scattered(len(rows))
        data, rounding = self._encode(rows, self.order, panel_width(np.int64), n_threads)
        self.panels = Panels(data, np.empty(0, np.int64), ABSOLUTE, 1.0)
        self._row_rounding = rounding.max() + 1e-9 * rows.shape[1]

    def _encode(self, rows: Array, order: Array, width: int, n_threads: int) -> tuple[Array, Array]:
        n_panels, n_words = ceil_div(len(rows), width), ceil_div(rows.shape[1], 8)
        out, rounding = aligned_zeros((n_panels, n_words, width), np.int64), np.empty(len(rows))
        n_workers = worth_waking(n_threads, rows.size)
        scratch = np.zeros((n_workers, 8 * n_words + 128), np.uint8)
        n_tasks, words = ceil_div(n_panels, _PANELS_PER_TASK), scratch.view(np.int64)
        _encode(n_tasks, n_workers, rows, order, self._grid, scratch, words, out, rounding)
        return out, rounding

    def search(self, queries: Array, found: Found, n_threads: int) -> None:
        """Fill a list for each query."""
        tiles, rounding = self._encode(queries, in_order(len(queries)), TILE, n_threads)
        floors = rounding + self._row_rounding
        bound = Bound(self._grid.scale, 1.0, 1 + 1e-6, False, np.zeros(len(queries)), floors)
        self._run(queries, tiles, bound, found, n_threads)

    def _scanning_cost(self, n_rows: int) -> float:
        return costs.scanning_codes(n_rows, self.rows.shape[1])
