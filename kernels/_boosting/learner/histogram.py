"""Adds up the statistics of a node's rows in each bin.

A histogram is a flat array of *cells*, each of which is one sum. The cell of a bin's channel is at
``bin * n_channels + channel``.

Dense rows are added one after another. A row's statistics are read once, and stay in registers
while they are added to the bins of many features. Only how they are read and added depends on the
layout of the statistics.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.team import call
from ..._runtime.vectors.simd import load, load_like, prefetch
from ..binning.table import MAX_GROUP_SIZE, BinnedTable
from .records import NONE, ROOT, ZERO, Learner
from .statistics import (
    CHANNELS_PER_VECTOR,
    COUNT,
    RowStatistics,
    add_row,
    add_sums,
    add_vector,
    clear,
    unpack_class_weight,
)
from .workspace import ROWS_PER_BLOCK

FillKernel = Callable[[Learner, int, int], None]
_ROWS_AHEAD = 12  # whose bin codes and statistics are prefetched before they are needed
_CHANNELS_PER_LINE = 8  # of the cache


@jit(inline=True)
def _cells_of_task(learner: Learner, task: Any) -> slice:
    """Give the cells of a task's range of features."""
    first_bin = learner.table.first_bins[task.first_feature]
    stop_bin = learner.table.first_bins[task.stop_feature]
    n_channels = learner.statistics.n_channels
    return slice(first_bin * n_channels, stop_bin * n_channels)


@jit(inline=True)
def complete_histogram(learner: Learner, worker: int, task_number: int) -> None:
    """Finish a task's features in its node's histogram, and in that of a derived sibling."""
    task = learner.tasks.histogram[task_number]
    node = learner.queue.batch[task.position]
    pool = learner.histograms
    histogram = pool.of_node[node]
    span = _cells_of_task(learner, task)
    cells = pool.slots[histogram.slot, span]
    if histogram.n_parts == 0:
        call(learner.kernels.fill_histogram, learner, worker, task_number)
    for part in range(1, histogram.n_parts):
        add_sums(cells, pool.slots[histogram.second_part_slot + part - 1, span])
    if node == ROOT and pool.kept_root.size:  # the cells hold only the changes since the last tree
        kept = pool.kept_root[span]
        for i in range(cells.size):
            kept[i] += cells[i]
            cells[i] = kept[i]
    if histogram.derived_sibling != NONE:
        sibling_cells = pool.slots[pool.of_node[histogram.derived_sibling].slot, span]
        for i in range(cells.size):
            sibling_cells[i] -= cells[i]


@jit(inline=True)
def _start_task(learner: Learner, task: Any) -> tuple[Array, Array]:
    """Give a task's rows, and the histogram to add them to, with the task's features cleared."""
    node = learner.queue.batch[task.position]
    histogram = learner.histograms.of_node[node]
    slot = histogram.slot
    if task.part > 0:
        slot = histogram.second_part_slot + task.part - 1
    cells = learner.histograms.slots[slot]
    clear(cells[_cells_of_task(learner, task)])

    record = learner.tree.nodes[node]
    n_rows = record.stop - record.start
    n_parts = max(histogram.n_parts, 1)
    start = record.start + n_rows * task.part // n_parts
    stop = record.start + n_rows * (task.part + 1) // n_parts
    return learner.partition.sample_indices[start:stop], cells


@jit(inline=True)
def _list_where_not_zero(rows: Array, values: Array, listed: Array) -> int:
    """List the rows whose value is not 0, and count them."""
    count = unsigned(0)
    for i in range(rows.size):
        # Every row is written, and only the wanted ones advance. A branch would be mispredicted.
        listed[count] = rows[i]
        count += unsigned(values[rows[i]] != 0)
    return signed(count)


# Each layout has two functions. One reads a row's statistics, and prefetches those of a coming row.
# The other adds what was read to some bins, of different features.


@jit(inline=True)
def _read_class_weight(statistics: RowStatistics, row: int, coming: int, adds_changes: bool) -> Any:
    prefetch(statistics.class_weights, coming)
    word = statistics.class_weights[unsigned(row)]
    weight, label = unpack_class_weight(word, statistics.weight_bits)
    if adds_changes:
        weight = statistics.weight_changes[unsigned(row)]
    return weight, label, statistics.n_channels


@jit(inline=True)
def _add_class_weight(of_row: Any, bins: Any, cells: Array) -> None:
    weight, label, n_channels = of_row
    for bin_number in bins:
        cells[unsigned(bin_number * n_channels + label)] += weight


@jit(inline=True)
def _read_gradient(statistics: RowStatistics, row: int, coming: int, adds_changes: bool) -> Any:
    prefetch(statistics.common, CHANNELS_PER_VECTOR * coming)
    return load(statistics.common, CHANNELS_PER_VECTOR * row, CHANNELS_PER_VECTOR)


@jit(inline=True)
def _add_gradient(of_row: Any, bins: Any, cells: Array) -> None:
    for bin_number in bins:
        add_vector(cells, CHANNELS_PER_VECTOR * bin_number, of_row)


@jit(inline=True)
def _read_whole_row(statistics: RowStatistics, row: int, coming: int, adds_changes: bool) -> Any:
    width = statistics.common_width
    for channel in range(0, width, _CHANNELS_PER_LINE):
        prefetch(statistics.common, coming * width + channel)
    return statistics.common[row], _read_class_weight(statistics, row, coming, adds_changes)


@jit(inline=True)
def _add_whole_row(of_row: Any, bins: Any, cells: Array) -> None:
    common, (weight, label, n_channels) = of_row
    for channel in range(0, common.size, CHANNELS_PER_VECTOR):
        values = load(common, channel, CHANNELS_PER_VECTOR)
        for bin_number in bins:
            add_vector(cells, bin_number * n_channels + channel, values)
    _add_class_weight((weight, common.size + label, n_channels), bins, cells)


@jit(inline=True)
def _four_bins(row_codes: Array, four: int) -> tuple[int, int, int, int]:
    """Read four bins as one word, since filling is limited by the number of reads."""
    word = load_like(row_codes, four, unsigned(0))
    return (
        signed(word) & 0xFFFF,
        signed(word >> 16) & 0xFFFF,
        signed(word >> 32) & 0xFFFF,
        signed(word >> 48) & 0xFFFF,
    )


@cache
def _dense_fill_kernel(read: Any, add: Any, features_per_pass: int) -> FillKernel:
    @jit(internal=True)
    def add_rows(
        learner: Learner, rows: Array, start: int, stop: int, adds_changes: bool, cells: Array
    ) -> None:
        """Add rows for a range of one group's features. `cells` starts at the group's first."""
        codes = learner.table.bin_codes
        n_features = codes.shape[1]
        n_fours = (stop - start) // 4
        for i in range(rows.size):
            row = signed(rows[i])
            coming = signed(rows[unsigned(min(i + _ROWS_AHEAD, rows.size - 1))])
            prefetch(rows, i + 4 * _ROWS_AHEAD)  # amid so many misses, the CPU's prefetcher lags
            # A pass reads at most 128 bytes of a row, which lie on up to three cache lines.
            prefetch(codes, coming * n_features + start)
            prefetch(codes, coming * n_features + (start + stop) // 2)
            prefetch(codes, coming * n_features + stop - 1)
            of_row = read(learner.statistics, row, coming, adds_changes)
            row_codes = codes[rows[i]][start:stop]
            for four in range(n_fours):
                add(of_row, _four_bins(row_codes, four), cells)
            for feature in range(4 * n_fours, stop - start):
                add(of_row, (signed(row_codes[unsigned(feature)]),), cells)

    @jit()
    def fill(learner: Learner, worker: int, task_number: int) -> None:
        """Fill the histogram of a task's rows, for its range of features."""
        table = learner.table
        statistics = learner.statistics
        task = learner.tasks.histogram[task_number]
        rows, cells = _start_task(learner, task)
        is_root = learner.queue.batch[task.position] == ROOT
        adds_changes = is_root and statistics.weight_changes.size > 0
        listed = learner.workspace.listed_rows[worker]
        for first_row in range(0, rows.size, ROWS_PER_BLOCK):
            block = rows[first_row : first_row + ROWS_PER_BLOCK]
            if adds_changes:
                block = listed[: _list_where_not_zero(block, statistics.weight_changes, listed)]
            elif statistics.has_unused_rows:
                block = listed[: _list_where_not_zero(block, statistics.common[:, COUNT], listed)]
            start = task.first_feature
            while start < task.stop_feature:
                group = start - start % table.group_size
                stop = min(start + features_per_pass, group + table.group_size, task.stop_feature)
                group_cells = cells[table.first_bins[group] * statistics.n_channels :]
                add_rows(learner, block, start, stop, adds_changes, group_cells)
                start = stop

    return fill


@jit()
def _fill_sparse(learner: Learner, worker: int, task_number: int) -> None:
    """Add a task's stored cells. Each feature's zeros get what its other bins leave of the sums."""
    rows, cells = _start_task(learner, learner.tasks.histogram[task_number])
    table = learner.table
    sparse = table.sparse
    statistics = learner.statistics
    n_channels = statistics.n_channels
    sums = learner.workspace.sums.running[worker]
    clear(sums)
    for row in rows:
        add_row(sums, ZERO, statistics, signed(row))
        for bin_number in sparse.bins[sparse.row_starts[row] : sparse.row_starts[row + 1]]:
            add_row(cells, signed(bin_number) * n_channels, statistics, signed(row))
    for feature in range(table.n_features):
        for channel in range(n_channels):
            rest = sums[channel]
            for other_bin in range(table.first_bins[feature], table.first_bins[feature + 1]):
                rest -= cells[unsigned(other_bin * n_channels + channel)]
            cells[sparse.zero_bins[feature] * n_channels + channel] = rest


def fill_kernel(table: BinnedTable, statistics: RowStatistics) -> FillKernel:
    """Choose the kernel that fills histograms."""
    if table.is_sparse:
        return _fill_sparse
    if statistics.common_width == 0:
        return _dense_fill_kernel(_read_class_weight, _add_class_weight, MAX_GROUP_SIZE)
    if statistics.class_weights.size == 0:
        return _dense_fill_kernel(_read_gradient, _add_gradient, MAX_GROUP_SIZE)
    # These bins are so wide that only a few features' cells stay in the cache.
    return _dense_fill_kernel(_read_whole_row, _add_whole_row, 8)
