"""Copies rows into feature-major panels, moved into a frame where float32 serves them well."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._runtime import Array, Parallel, aligned_zeros, ceil_div, claim, jit, worth_waking
from .metrics import Metric, peak_and_length

_PANELS_PER_TASK = 32
_ROWS_PER_TASK = 1024
_CENTRE_SAMPLE = 129
_HUGE = 1e280


class Frame(NamedTuple):
    """Maps a row x to ``(x - centre) * factors``, after scaling it to length 1 if `unit`."""

    centre: Array
    factors: Array
    scale: float  # distance in the frame over true distance; 0 if no frame can hold the data
    unit: bool


def identity_frame(n_features: int) -> Frame:
    """Give the frame that changes nothing."""
    return Frame(np.zeros(n_features), np.ones(n_features), 1.0, False)


def scattered(n_rows: int, count: int | None = None) -> Array:
    """Order the rows, or pick `count` of them, so that every prefix is spread over all of them.

    In sorted data, each row would otherwise displace the nearest one so far.
    """
    stride = int(n_rows * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, n_rows) != 1:
        stride += 1
    steps = np.arange(n_rows if count is None else min(count, n_rows), dtype=np.int64)
    return (steps * stride % n_rows).astype(np.int32)


@Parallel
@jit()
def _measure(worker: int, queue: Array, rows: Array, centre: Array, extents: Array) -> None:
    extent = extents[worker]
    for task in claim(queue):
        for row in rows[task * _ROWS_PER_TASK : (task + 1) * _ROWS_PER_TASK]:
            for j in range(row.size):
                gap = abs(row[j] - centre[j])
                extent[j] = gap if gap > extent[j] else extent[j]


def fit_frame(rows: Array, metric: Metric, power: float, n_threads: int) -> Frame:
    """Centre the rows, fold in the weights, and scale so that sums of `power` fit float32."""
    n_rows, n_features = rows.shape
    sample = scattered(n_rows, _CENTRE_SAMPLE)
    identity = identity_frame(n_features)
    if metric.cosine:
        units = pack(rows, sample, identity._replace(unit=True), 1, np.float64, 1).panels
        return Frame(units.mean(axis=(0, 2)), identity.factors, 1.0, True)

    # A median, because one outlier would drag a mean away from all the other rows.
    centre = np.sort(rows[sample], axis=0)[len(sample) // 2].astype(np.float64)
    extents = np.zeros((n_threads, n_features + 16))  # padded: threads share no cache line
    n_tasks = ceil_div(n_rows, _ROWS_PER_TASK)
    _measure(n_tasks, worth_waking(n_threads, rows.size), rows, centre, extents)
    extent = extents.max(axis=0)[:n_features]

    weights = metric.weights if metric.weights.size else identity.factors
    with np.errstate(all="ignore"):
        roots = weights if metric.p == math.inf else weights ** (1 / metric.p)
        span = (extent * roots).max() or np.float64(1)
        scale = 2.0 ** min(20, 90 / power - 1) / span
        factors = roots * scale
        diameter = span * np.float64(n_features) ** (1 / metric.p)
        sizes = np.r_[roots[weights > 0], factors[weights > 0], span, diameter, extent.max() + 1]
    # Near the ends of float64, distances tie by overflow or underflow, which no bound foresees.
    if not ((sizes > 1 / _HUGE) & (sizes < _HUGE)).all():
        return Frame(centre, np.zeros(n_features), 0.0, False)
    return Frame(centre, factors, float(scale), False)


class Packed(NamedTuple):
    """Rows in panels. The last panel is filled up with copies of the last row."""

    panels: Array  # (n_panels, n_features, width)
    squares: Array  # (n_panels * width,) the squared length of each row as stored


@Parallel
@jit()
def _pack(worker: int, queue: Array, rows: Array, order: Array, frame: Frame, out: Packed) -> None:
    n_panels, n_features, width = out.panels.shape
    for task in claim(queue):
        for p in range(task * _PANELS_PER_TASK, min((task + 1) * _PANELS_PER_TASK, n_panels)):
            panel, squares = out.panels[p], out.squares[p * width : (p + 1) * width]
            for lane in range(width):
                row = rows[order[min(p * width + lane, order.size - 1)]]
                peak, length = peak_and_length(row) if frame.unit else (0.0, 0.0)
                for j in range(n_features):
                    value = row[j] / peak / length if peak else row[j]
                    panel[j, lane] = (value - frame.centre[j]) * frame.factors[j]
            for j in range(n_features):
                for lane in range(width):
                    squares[lane] += np.float64(panel[j, lane]) * panel[j, lane]


def pack(
    rows: Array, order: Array, frame: Frame, width: int, dtype: DTypeLike, n_threads: int
) -> Packed:
    """Pack ``rows[order]`` into panels of `width` rows."""
    n_panels, n_features = ceil_div(len(order), width), rows.shape[1]
    out = Packed(aligned_zeros((n_panels, n_features, width), dtype), np.zeros(n_panels * width))
    n_workers = worth_waking(n_threads, out.panels.size)
    _pack(ceil_div(n_panels, _PANELS_PER_TASK), n_workers, rows, order, frame, out)
    return out


def in_order(n_rows: int) -> Array:
    """Give the order that leaves rows where they are."""
    return np.arange(n_rows, dtype=np.int32)
