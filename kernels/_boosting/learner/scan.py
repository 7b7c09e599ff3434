"""Prices the splits between the bins of a histogram, and between the values of sorted rows."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from ..._runtime import Array, boolean, jit, signed, unsigned
from ..._runtime.team import call
from ..._runtime.vectors.float_bits import small_to_float
from ..._runtime.vectors.folds import fold_min
from ..._runtime.vectors.simd import load, maximum, minimum, splat, store, transposed
from ..presort import ROW
from .gains import TINY
from .histogram import add_row, clear
from .job import LANES, Job, unpacked

BEFORE, MISSING, SPARE, PASSED = range(4)  # in `Scratch.sums`
OVERHANG = 8  # bins beyond a histogram's last, which may be read but never count


@jit(inline=True)
def size_of(job: Job, worker: int, sums: Array) -> int:
    """Give the number of rows in some sums if rows are counted, and otherwise their weight."""
    width, size = job.statistics.dense.shape[1], 0
    if job.statistics.is_counted:
        return sums[width - 1]
    for c in job.scratch.active[worker, : job.scratch.focus[worker].n_active]:
        size += sums[c] * (c >= width)
    return size


@jit(inline=True)
def _running_sums(cells: Array, step: int, start: Any, n_bins: int, out: Array) -> None:
    """Write four channels' sums to a row each, four bins at a time."""
    for first in range(0, n_bins + 1, 4):
        second = start + load(cells, first * step, 4)
        third = second + load(cells, (first + 1) * step, 4)
        fourth = third + load(cells, (first + 2) * step, 4)
        for channel, sums in enumerate(transposed(start, second, third, fourth)):
            store(out, channel * out.shape[1] + first, small_to_float(sums))
        start = fourth + load(cells, (first + 3) * step, 4)


@jit(inline=True)
def _accumulate(job: Job, worker: int, cells: Array, n_bins: int) -> None:
    """Write the sums before each bin and after the last, and their sizes."""
    prefix, statistics = job.scratch.prefix[worker], job.statistics
    sums, sizes, width = job.scratch.sums[worker], prefix[-1], statistics.dense.shape[1]
    # `BEFORE` is the first row of the sums, and lanes beyond the channels are ignored.
    active, done = job.scratch.active[worker, : job.scratch.focus[worker].n_active], width
    for c in range(0, width, 4):
        _running_sums(cells[c:], statistics.n_channels, load(sums, c, 4), n_bins, prefix[c:])
    for c in active:
        if c >= done:
            _running_sums(cells[c:], statistics.n_channels, load(sums, c, 4), n_bins, prefix[c:])
            done = c + 4
    for b in range(0, n_bins + 1, LANES):
        if statistics.is_counted:
            size = load(prefix[width - 1], b, LANES)
        else:
            size = splat(0.0, LANES)
            for c in active:
                size = size + load(prefix, c * prefix.shape[1] + b, LANES) if c >= width else size
        store(sizes, b, size)
    store(sizes, n_bins + 1, splat(0.0, LANES))  # which marks no split


@jit(internal=True)
def price_bins(
    job: Job, worker: int, cells: Array, n_bins: int, out: Array, at: int, bounds: bool
) -> float:
    """Write the cost after each bin to ``out[way, at + bin]``, and give the lowest.

    Missing values go right in way 0 and left in way 1. The `bounds` within bins follow as a third.
    """
    scratch, best = job.scratch, splat(math.inf, LANES)
    prefix, priced = scratch.prefix[worker], scratch.priced[worker]
    missing = scratch.sums[worker, MISSING]
    sizes, total, least = prefix[-1], scratch.total[worker, -1], job.min_leaf - 0.5
    _accumulate(job, worker, cells, n_bins)
    for way in range(1 + scratch.focus[worker].has_missing):
        joined = float(size_of(job, worker, missing)) if way else 0.0
        for c in scratch.active[worker, : scratch.focus[worker].n_active * way]:
            for b in range(0, n_bins + 1, LANES):
                store(prefix[c], b, load(prefix[c], b, LANES) + missing[c])
        call(job.steps.price, job, worker, n_bins)
        for b in range(0, n_bins, LANES):
            present = load(sizes, b + 1, LANES)
            spare = minimum(
                minimum(present + joined, -(present + (joined - total))) - least, present - 0.5
            )
            cost = maximum(load(priced, b, LANES), spare * -math.inf)
            store(out[way], at + b, cost)
            best = minimum(cost, best)
        if bounds:
            call(job.steps.bound, job, worker, n_bins)
            for b in range(0, n_bins, LANES):
                low, high = load(sizes, b, LANES), load(sizes, b + 1, LANES)
                # It covers the bin's far edge, so that rows which add nothing never move a cut.
                spare = minimum(high + joined, -(low + (joined - total))) - least
                spare = minimum(spare, high - low - 0.5)
                bound = maximum(load(priced, b, LANES), spare * -math.inf)
                store(out[2], b, minimum(bound, load(out[2], b, LANES)) if way else bound)
    return fold_min(best)


@jit()
def scan_values(job: Job, worker: int, count: int) -> float:
    """Price a lineup as a histogram with a bin for each value. Count the values."""
    scratch, statistics, n_channels = job.scratch, job.statistics, job.statistics.n_channels
    lineup, cuts, cells = scratch.lineup[worker], scratch.cuts[worker], scratch.cells[worker]
    sums, prefix = scratch.sums[worker], scratch.prefix[worker]
    most = cells.size // n_channels - OVERHANG
    places, width, shift = scratch.block[worker], statistics.dense.shape[1], statistics.shift
    start = n_values = 0
    while start < count:
        ranks, stop, n_bins = cuts[2, n_values:], unsigned(start), unsigned(0)
        while stop < unsigned(count) and n_bins < unsigned(most):
            ranks[n_bins] = rank = lineup[stop] >> 32
            places[stop], stop = n_bins, stop + unsigned(1)
            n_bins += unsigned((stop == unsigned(count)) | (lineup[stop] >> 32 != rank))
        clear(cells[: signed(n_bins) * n_channels])
        # Loops this short keep many reads of the statistics in flight.
        for c in range(0, width, 4):
            for i in range(unsigned(start), stop):
                at, row = places[i] * n_channels + c, lineup[i] & ROW
                store(cells, at, load(cells, at, 4) + load(statistics.dense, row * width + c, 4))
        for i in range(unsigned(start), stop if statistics.single.size else unsigned(0)):
            value, label = unpacked(statistics.single[unsigned(lineup[i] & ROW)], shift)
            cells[unsigned(places[i] * n_channels + width) + label] += value
        price_bins(job, worker, cells, signed(n_bins), cuts, n_values, boolean(False))
        start, n_values = signed(stop), n_values + signed(n_bins)
        for c in scratch.active[worker, : scratch.focus[worker].n_active]:
            sums[BEFORE, c] = int(prefix[c, n_bins]) - sums[MISSING, c]
        if statistics.is_counted:
            sums[BEFORE, width - 1] = int(prefix[-1, n_bins])
    return n_values


@cache
def scanning_classes(by_error: bool) -> Callable[[Job, int, int], float]:
    """Make a scan whose work does not grow with the classes, since a row changes only its own."""

    def price_side(job: Job, worker: int, count: int, step: int, costs: Array) -> None:
        """Set the cost on the left of each row's split, or with a `step` of -1 add the right's.

        The spare sums hold what the side has beyond the lineup. Nothing is subtracted or cancels.
        """
        scratch, statistics, width = job.scratch, job.statistics, job.statistics.dense.shape[1]
        lineup, sums, total, peak = scratch.lineup[worker], scratch.sums[worker, SPARE], 0.0, 0.0
        for c in scratch.active[worker, : scratch.focus[worker].n_active]:
            part = float(sums[c])
            total, peak = total + part, max(peak, part) if by_error else peak + part * part

        def cost(total: float, peak: float) -> float:
            size = float(sums[width - 1]) if statistics.is_counted else total
            impurity = total - (peak if by_error else peak / (total + TINY))
            return impurity if size >= job.min_leaf else math.inf

        for i in range(0 if step > 0 else count - 1, count if step > 0 else -1, step):
            at, row = unsigned(i), lineup[unsigned(i)] & ROW
            if step < 0:
                is_end = (i + 1 == count) | (lineup[at + unsigned(1)] >> 32 != lineup[at] >> 32)
                costs[at] += cost(total, peak) if is_end else math.inf
            weight, label = unpacked(statistics.single[unsigned(row)], statistics.shift)
            held = sums[unsigned(width) + label]
            add_row(sums, signed(0), statistics, row)
            peak = (
                max(peak, held + weight) if by_error else peak + float(weight) * (2 * held + weight)
            )
            total += weight
            if step > 0:
                costs[at] = cost(total, peak)

    price_side.__qualname__ = f"price_side_{by_error}"
    one_side = jit(internal=True)(price_side)

    def scan(job: Job, worker: int, count: int) -> float:
        scratch, sums, cuts = job.scratch, job.scratch.sums[worker], job.scratch.cuts[worker]
        for way in range(1 + scratch.focus[worker].has_missing):
            for c in range(job.statistics.n_channels):
                sums[SPARE, c] = sums[BEFORE, c] + way * sums[MISSING, c]
            one_side(job, worker, count, signed(1), cuts[way])
            for c in range(job.statistics.n_channels):
                sums[SPARE, c] = int(scratch.total[worker, c]) - sums[SPARE, c]
            one_side(job, worker, count, signed(-1), cuts[way])
        for i in range(count):
            cuts[2, i] = scratch.lineup[worker, i] >> 32
        return count

    scan.__qualname__ = f"scan_classes_{by_error}"
    return jit()(scan)
