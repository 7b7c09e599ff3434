"""Evaluates consecutive thresholds: those between a histogram's bins, or between sorted rows.

Each threshold gets a cost with the missing values on the right, and if the node has any, another
with them on the left. A threshold that leaves too few rows on either side costs infinity.
"""

import math
from collections.abc import Callable

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.team import call
from ..._runtime.vectors.float_bits import small_to_float
from ..._runtime.vectors.folds import fold_min
from ..._runtime.vectors.simd import load, minimum, prefetch, splat, store, transposed, where_above
from ..binning.table import ROW_BITS
from .class_criteria import MANY_CLASS_ERROR, MANY_CLASS_GINI
from .criteria import Criterion, Vector, right_sum
from .records import ZERO, Learner
from .row_by_row import row_by_row_kernel
from .statistics import CHANNELS_PER_VECTOR, add_vector, clear, unpack_class_weight
from .workspace import COARSE_BINS, LANES, MISSING_LEFT, VALUES_PER_PASS

SortedRowsKernel = Callable[[Learner, int, int], float]
_ROWS_AHEAD = 32  # whose statistics are prefetched. A CPU drops requests if many more come at once


@jit(internal=True)
def size_of(learner: Learner, worker: int, sums: Array) -> int:
    """Give what `min_samples_leaf` limits: the count of rows, or without counts their weight.

    Without counts that limit is 1, and every row weighs at least 1.
    """
    first_class = learner.statistics.common_width
    if learner.statistics.has_counts:
        return sums[first_class - 1]
    n_active = learner.workspace.search[worker].n_active
    active = learner.workspace.sums.active_channels[worker, :n_active]
    size = 0
    for channel in active:
        if channel >= first_class:
            size += sums[channel]
    return size


@jit(inline=True)
def _accumulate_channels(learner: Learner, worker: int, cells: Array, n_bins: int, at: int) -> None:
    """Write the running sums of the four channels from `at` on, each to its row of `left_sums`.

    A histogram has a bin's channels side by side, and the criteria want a channel's bins side by
    side. So four bins at a time are added up and transposed in registers.
    """
    left_sums = learner.workspace.costs.left_sums[worker]
    step = learner.statistics.n_channels
    first = load(learner.workspace.sums.before[worker], at, CHANNELS_PER_VECTOR)
    for column in range(0, n_bins + 1, 4):
        cell = column * step + at
        second = first + load(cells, cell, CHANNELS_PER_VECTOR)
        third = second + load(cells, cell + step, CHANNELS_PER_VECTOR)
        fourth = third + load(cells, cell + 2 * step, CHANNELS_PER_VECTOR)
        for i, sums in enumerate(transposed(first, second, third, fourth)):
            store(left_sums, (at + i) * left_sums.shape[1] + column, small_to_float(sums))
        first = fourth + load(cells, cell + 3 * step, CHANNELS_PER_VECTOR)


@jit(inline=True)
def _accumulate(learner: Learner, worker: int, cells: Array, n_bins: int) -> None:
    """Write the sums and the sizes before each bin, and after the last."""
    statistics = learner.statistics
    first_class = statistics.common_width
    n_active = learner.workspace.search[worker].n_active
    active = learner.workspace.sums.active_channels[worker, :n_active]
    for channel in range(0, first_class, CHANNELS_PER_VECTOR):
        _accumulate_channels(learner, worker, cells, n_bins, channel)
    next_channel = first_class
    for channel in active:
        if channel >= next_channel:
            _accumulate_channels(learner, worker, cells, n_bins, channel)
            next_channel = channel + CHANNELS_PER_VECTOR

    left_sums = learner.workspace.costs.left_sums[worker]
    left_sizes = learner.workspace.costs.left_sizes[worker]
    n_columns = left_sums.shape[1]
    for column in range(0, n_bins + 1, LANES):  # as in `size_of`
        sizes = splat(0.0, LANES)
        if statistics.has_counts:
            sizes = load(left_sums, (first_class - 1) * n_columns + column, LANES)
        else:
            for channel in active:
                if channel >= first_class:
                    sizes = sizes + load(left_sums, channel * n_columns + column, LANES)
        store(left_sizes, column, sizes)
    # The lanes beyond the last bin get an empty left side, and so an infinite cost.
    store(left_sizes, n_bins + 1, splat(0.0, LANES))


@jit(inline=True)
def _put_missing_values_left(learner: Learner, worker: int, n_bins: int) -> float:
    """Add the missing values to all the left sums, and give their size."""
    left_sums = learner.workspace.costs.left_sums[worker]
    missing = learner.workspace.sums.missing[worker]
    n_active = learner.workspace.search[worker].n_active
    active = learner.workspace.sums.active_channels[worker, :n_active]
    for channel in active:
        for column in range(0, n_bins + 1, LANES):
            at = channel * left_sums.shape[1] + column
            store(left_sums, at, load(left_sums, at, LANES) + missing[channel])
    return float(size_of(learner, worker, missing))


@jit(inline=True)
def _where_allowed(costs: Vector, smaller_side: Vector, moved: Vector, min_size: int) -> Vector:
    """Make a cost infinite if a side is too small, or if no row with a value has `moved` left."""
    slack = minimum(smaller_side - (min_size - 1), moved)
    return where_above(slack, 0.5, costs, splat(math.inf, LANES))


@jit(internal=True)
def evaluate_bins(
    learner: Learner, worker: int, cells: Array, n_bins: int, costs: Array, at: int, bounds: Array
) -> float:
    """Write the cost of the threshold after each bin to ``costs[side, at + bin]``.

    The left sums start from the workspace's sums `before`. Also write each bin's bound to
    `bounds`, unless that is empty. Return the lowest cost.
    """
    search = learner.workspace.search[worker]
    left_sizes = learner.workspace.costs.left_sizes[worker]
    criterion = learner.workspace.costs.criterion[worker]
    min_size = learner.rules.min_samples_leaf
    lowest = splat(math.inf, LANES)
    missing_size = 0.0
    _accumulate(learner, worker, cells, n_bins)
    for side in range(1 + search.has_missing):
        if side == MISSING_LEFT:
            missing_size = _put_missing_values_left(learner, worker, n_bins)
        shared_size = search.node_size - missing_size  # what the thresholds divide between sides

        call(learner.kernels.edge_costs, learner, worker, n_bins)
        for first in range(0, n_bins, LANES):
            present = load(left_sizes, first + 1, LANES)
            smaller_side = minimum(present + missing_size, right_sum(present, shared_size))
            cost = _where_allowed(load(criterion, first, LANES), smaller_side, present, min_size)
            store(costs, side * costs.shape[1] + at + first, cost)
            lowest = minimum(cost, lowest)
        if bounds.size == 0:
            continue

        call(learner.kernels.bin_bounds, learner, worker, n_bins)
        for first in range(0, n_bins, LANES):
            # The sizes are the largest that any threshold in the bin can give each side. That
            # includes the threshold after its last row: if the bin ends with rows outside the
            # subsample, a threshold inside the bin gives the same sums, and must be found first.
            low = load(left_sizes, first, LANES)
            high = load(left_sizes, first + 1, LANES)
            smaller_side = minimum(high + missing_size, right_sum(low, shared_size))
            bound = _where_allowed(
                load(criterion, first, LANES), smaller_side, high - low, min_size
            )
            if side == MISSING_LEFT:
                bound = minimum(bound, load(bounds, first, LANES))
            store(bounds, first, bound)
    return fold_min(lowest)


@jit(inline=True)
def lowest_of(bounds: Array, n_bins: int) -> float:
    """Give the lowest of so many bounds, and put infinity after them."""
    lowest = splat(math.inf, LANES)
    store(bounds, n_bins, lowest)
    for first in range(0, n_bins, LANES):
        lowest = minimum(load(bounds, first, LANES), lowest)
    return fold_min(lowest)


@jit(inline=True)
def _number_values(keys: Array, start: int, bin_of_row: Array, cuts: Array) -> tuple[int, int]:
    """Give a bin to each distinct rank from `start` on, until a pass is full.

    Write each bin's rank to `cuts`. Return where the rows stop, and the number of bins.
    """
    stop = unsigned(start)
    n_bins = unsigned(0)
    while stop < unsigned(keys.size) and n_bins < unsigned(VALUES_PER_PASS):
        rank = keys[stop] >> 32
        cuts[n_bins] = rank
        bin_of_row[stop] = n_bins
        stop += unsigned(1)
        following = keys[min(stop, unsigned(keys.size - 1))] >> 32
        n_bins += unsigned((stop == unsigned(keys.size)) | (following != rank))  # with no branch
    return signed(stop), signed(n_bins)


@jit(inline=True)
def _cannot_win(learner: Learner, worker: int, keys: Array) -> bool:
    """Cut sorted rows into small bins, and say whether every bin's bound is above the limit."""
    workspace = learner.workspace
    search = workspace.search[worker]
    if search.is_screening:  # a node without a histogram is screened only once, and exactly
        return False
    statistics = learner.statistics
    n_channels = statistics.n_channels
    width = statistics.common_width
    cells = workspace.sorted.histogram[worker]
    bin_size = (keys.size + COARSE_BINS - 1) // COARSE_BINS
    n_bins = ZERO
    clear(cells[: COARSE_BINS * n_channels])
    for start in range(0, keys.size, bin_size):
        in_bin = keys[start : start + bin_size]
        for channel in range(0, width, CHANNELS_PER_VECTOR):
            total = splat(0, CHANNELS_PER_VECTOR)
            for i in range(start, start + in_bin.size):
                coming = keys[unsigned(min(i + _ROWS_AHEAD, keys.size - 1))]
                prefetch(statistics.common, (coming & ROW_BITS) * width + channel)
                at = (keys[unsigned(i)] & ROW_BITS) * width + channel
                total = total + load(statistics.common, at, CHANNELS_PER_VECTOR)
            store(cells, n_bins * n_channels + channel, total)
        if statistics.class_weights.size:
            for key in in_bin:
                word = statistics.class_weights[unsigned(key & ROW_BITS)]
                weight, label = unpack_class_weight(word, statistics.weight_bits)
                cells[unsigned(n_bins * n_channels + width + label)] += weight
        n_bins += 1
    bounds = workspace.sorted.bounds[worker]
    evaluate_bins(learner, worker, cells, n_bins, workspace.sorted.costs[worker], ZERO, bounds)
    return lowest_of(bounds, n_bins) > search.cost_limit


@jit()
def _evaluate_as_histogram(learner: Learner, worker: int, n_rows: int) -> float:
    """Evaluate sorted rows as a histogram with a bin for each value. Count the thresholds."""
    statistics = learner.statistics
    n_channels = statistics.n_channels
    width = statistics.common_width
    workspace = learner.workspace
    keys = workspace.sorted.keys[worker, :n_rows]
    cells = workspace.sorted.histogram[worker]
    bin_of_row = workspace.sorted.bin_of_row[worker]
    before = workspace.sums.before[worker]
    active = workspace.sums.active_channels[worker, : workspace.search[worker].n_active]
    # The rows lie all over memory. Asking for them in advance lets their cache misses overlap.
    if width:
        for key in keys[:_ROWS_AHEAD]:
            prefetch(statistics.common, (key & ROW_BITS) * width)
    if n_rows >= 2 * COARSE_BINS and _cannot_win(learner, worker, keys):
        return 0
    no_bounds = workspace.sorted.bounds[worker, :0]
    start = ZERO
    n_thresholds = ZERO
    while start < n_rows:
        cuts = workspace.sorted.cuts[worker, n_thresholds:]
        stop, n_bins = _number_values(keys, start, bin_of_row, cuts)
        clear(cells[: n_bins * n_channels])
        # This is `add_row` with its loops turned inside out, which is faster for many rows.
        for channel in range(0, width, CHANNELS_PER_VECTOR):
            for i in range(unsigned(start), unsigned(stop)):
                at = (keys[i] & ROW_BITS) * width + channel
                values = load(statistics.common, at, CHANNELS_PER_VECTOR)
                add_vector(cells, bin_of_row[i] * n_channels + channel, values)
        if statistics.class_weights.size:
            for i in range(unsigned(start), unsigned(stop)):
                word = statistics.class_weights[unsigned(keys[i] & ROW_BITS)]
                weight, label = unpack_class_weight(word, statistics.weight_bits)
                cells[unsigned(bin_of_row[i] * n_channels + width + label)] += weight
        costs = workspace.sorted.costs[worker]
        evaluate_bins(learner, worker, cells, n_bins, costs, n_thresholds, no_bounds)
        start = stop
        n_thresholds += n_bins

        # The next pass starts from the last left sums, less the missing values that were added.
        for channel in active:
            last_sum = int(workspace.costs.left_sums[worker, channel, n_bins])
            before[channel] = last_sum - workspace.sums.missing[worker, channel]
        if statistics.has_counts:
            before[width - 1] = int(workspace.costs.left_sizes[worker, n_bins])
    return n_thresholds


def sorted_rows_kernel(criterion: Criterion) -> SortedRowsKernel:
    """Choose the kernel ``(learner, worker, n_rows)`` that evaluates the workspace's sorted rows.

    It writes their `costs` and `cuts`, and returns how many there are. It may return 0 if none
    of them can cost as little as the search's `cost_limit`.
    """
    if criterion is MANY_CLASS_ERROR:
        return row_by_row_kernel(by_error=True)
    if criterion is MANY_CLASS_GINI:
        return row_by_row_kernel(by_error=False)
    return _evaluate_as_histogram
