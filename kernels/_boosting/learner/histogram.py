"""Adds up the statistics of a node's rows in each bin.

A histogram is a flat array of *cells*, each of which is one sum. The cell of a bin's channel is at
``bin * n_channels + channel``. Dense rows are added a block at a time, in three passes:

1. *Gather* the block's statistics, leaving out the rows that add nothing.
2. *Locate* the cells that each row adds to, from its bin codes.
3. *Add* the statistics to those cells, one group of features at a time, so that the cells being
   written stay in the fastest cache.

Gathering and adding have a variant for each layout of the statistics.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.team import call
from ..._runtime.vectors.simd import convert, load, prefetch, store
from ..binning.table import FEATURES_PER_GROUP, ROW_BITS, BinnedTable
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
from .workspace import GROUPS_PER_PASS, ROWS_PER_GATHER

FillKernel = Callable[[Learner, int, int], None]
_CODES_AHEAD = 16  # rows whose bin codes are prefetched before they are needed
_STATISTICS_AHEAD = 4
_CELLS_PER_PAIR = 8192


@jit(inline=True)
def _cells_of_task(learner: Learner, task: Any) -> slice:
    """Give the cells of a task's range of features."""
    first_bin = learner.table.first_bins[FEATURES_PER_GROUP * task.first_group]
    stop_bin = learner.table.first_bins[FEATURES_PER_GROUP * task.stop_group]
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


# Each gather lists rows in `listed` and their statistics in `gathered`, and counts them. It writes
# every row, and advances only past those that add something, which avoids a branch.


@jit(inline=True)
def _gather_class_weights(
    statistics: RowStatistics, is_root: bool, rows: Array, listed: Array, gathered: Array
) -> int:
    adds_changes = is_root and statistics.weight_changes.size > 0
    count = unsigned(0)
    for i in range(rows.size):
        row = rows[i]
        weight, label = unpack_class_weight(statistics.class_weights[row], statistics.weight_bits)
        if adds_changes:
            weight = statistics.weight_changes[row]
        listed[count] = label << 32 | row
        gathered[count] = weight
        count += unsigned(weight != 0)
    return signed(count)


@jit(inline=True)
def _gather_gradients(
    statistics: RowStatistics, is_root: bool, rows: Array, listed: Array, gathered: Array
) -> int:
    common = statistics.common
    count = 0
    for i in range(rows.size):
        at = CHANNELS_PER_VECTOR * signed(rows[i])
        listed[unsigned(count)] = rows[i]
        store(gathered, CHANNELS_PER_VECTOR * count, load(common, at, CHANNELS_PER_VECTOR))
        count += common.flat[unsigned(at + COUNT)] != 0
    return count


@jit(inline=True)
def _gather_row_numbers(
    statistics: RowStatistics, is_root: bool, rows: Array, listed: Array, gathered: Array
) -> int:
    """Rows of any width are not copied. `_add_whole_row` reads them where they are."""
    for i in range(rows.size):
        listed[i] = rows[i]
        gathered[i] = rows[i]
    return rows.size


@jit(inline=True)
def _locate(learner: Learner, listed: Array, first_group: int, n_groups: int, out: Array) -> None:
    """Write a row of `out` for each group: the cells of each listed row's features, in turn.

    Cells are counted from the group's first.
    """
    codes = learner.table.bin_codes
    codes_per_row = codes.shape[1]
    first_code = FEATURES_PER_GROUP * first_group
    last_code = first_code + FEATURES_PER_GROUP * n_groups - 1
    n_channels = learner.statistics.n_channels
    for i in range(unsigned(listed.size)):
        coming_row = listed[min(i + unsigned(_CODES_AHEAD), unsigned(listed.size - 1))] & ROW_BITS
        # A pass reads at most 128 bytes of a row, which lie on up to three cache lines.
        prefetch(codes, coming_row * codes_per_row + first_code)
        prefetch(codes, coming_row * codes_per_row + (first_code + last_code) // 2)
        prefetch(codes, coming_row * codes_per_row + last_code)
        source = (listed[i] & ROW_BITS) * codes_per_row + first_code
        target = FEATURES_PER_GROUP * signed(i)
        label = listed[i] >> 32
        for group in range(unsigned(n_groups)):
            bins = load(codes, source + FEATURES_PER_GROUP * signed(group), FEATURES_PER_GROUP)
            cells = convert(bins, np.uint32) * n_channels + label
            store(out, target + signed(group) * out.shape[1], cells)


@jit(inline=True)
def _cells_of_row(located: Array, group: int, i: int) -> tuple[int, int, int, int]:
    """Read a row's four cells together, since a read after a store would wait for its address."""
    at = unsigned(group * located.shape[1] + FEATURES_PER_GROUP * i)
    return (
        located.flat[at],
        located.flat[at + unsigned(1)],
        located.flat[at + unsigned(2)],
        located.flat[at + unsigned(3)],
    )


# Each add takes the i-th gathered row, and adds it at four cells of a group's histogram.


@jit(inline=True)
def _add_class_weight(
    statistics: RowStatistics, gathered: Array, i: int, row_cells: Any, cells: Array
) -> None:
    weight = gathered[unsigned(i)]
    for cell in row_cells:
        cells[cell] += weight


@jit(inline=True)
def _add_gradient(
    statistics: RowStatistics, gathered: Array, i: int, row_cells: Any, cells: Array
) -> None:
    values = load(gathered, CHANNELS_PER_VECTOR * i, CHANNELS_PER_VECTOR)
    for cell in row_cells:
        add_vector(cells, signed(cell), values)


@jit(inline=True)
def _add_whole_row(
    statistics: RowStatistics, gathered: Array, i: int, row_cells: Any, cells: Array
) -> None:
    """Do as `add_row`, but read the row's statistics once for all four features."""
    width = statistics.common_width
    coming_row = gathered[unsigned(i + _STATISTICS_AHEAD)]  # beyond the block, any row does
    for channel in range(0, width, 8):  # channels on one cache line
        prefetch(statistics.common, coming_row * width + channel)
    prefetch(statistics.class_weights, coming_row)
    row = gathered[unsigned(i)]
    for channel in range(0, width, CHANNELS_PER_VECTOR):
        values = load(statistics.common, row * width + channel, CHANNELS_PER_VECTOR)
        for cell in row_cells:
            add_vector(cells, cell + channel, values)
    word = statistics.class_weights[unsigned(row)]
    weight, label = unpack_class_weight(word, statistics.weight_bits)
    for cell in row_cells:
        cells[unsigned(cell + width + label)] += weight


@jit(inline=True)
def _first_cell(learner: Learner, group: int) -> int:
    first_bin = learner.table.first_bins[unsigned(FEATURES_PER_GROUP * group)]
    return first_bin * learner.statistics.n_channels


@jit(inline=True)
def _is_small_pair(learner: Learner, group: int) -> bool:
    """Say whether a group and the next have so few cells that they are filled in one pass.

    With few bins, one row after another adds to the same cell, and must wait for the last sum to be
    stored. A second group gives the CPU other work meanwhile.
    """
    return _first_cell(learner, group + 2) - _first_cell(learner, group) <= _CELLS_PER_PAIR


@cache
def _dense_fill_kernel(gather: Any, add: Any) -> FillKernel:
    @jit(inline=True)
    def add_located(
        learner: Learner, worker: int, n_rows: int, first_group: int, n_groups: int, cells: Array
    ) -> None:
        """Add the gathered rows to the cells that were located for them."""
        statistics = learner.statistics
        gathered = learner.workspace.gather.statistics[worker]
        located = learner.workspace.gather.cells[worker]
        group = 0
        while group < n_groups:
            group_cells = cells[_first_cell(learner, first_group + group) :]
            if group + 1 < n_groups and _is_small_pair(learner, first_group + group):
                next_cells = cells[_first_cell(learner, first_group + group + 1) :]
                for i in range(unsigned(n_rows)):
                    in_group = _cells_of_row(located, group, signed(i))
                    in_next = _cells_of_row(located, group + 1, signed(i))
                    add(statistics, gathered, signed(i), in_group, group_cells)
                    add(statistics, gathered, signed(i), in_next, next_cells)
                group += 2
            else:
                for i in range(unsigned(n_rows)):
                    in_group = _cells_of_row(located, group, signed(i))
                    add(statistics, gathered, signed(i), in_group, group_cells)
                group += 1

    @jit()
    def fill(learner: Learner, worker: int, task_number: int) -> None:
        """Fill the histogram of a task's rows, for its range of features."""
        task = learner.tasks.histogram[task_number]
        rows, cells = _start_task(learner, task)
        is_root = learner.queue.batch[task.position] == ROOT
        listed = learner.workspace.gather.rows[worker]
        gathered = learner.workspace.gather.statistics[worker]
        located = learner.workspace.gather.cells[worker]
        for start in range(0, rows.size, ROWS_PER_GATHER):
            block = rows[start : start + ROWS_PER_GATHER]
            n_listed = gather(learner.statistics, is_root, block, listed, gathered)
            for first_group in range(task.first_group, task.stop_group, GROUPS_PER_PASS):
                n_groups = min(GROUPS_PER_PASS, task.stop_group - first_group)
                _locate(learner, listed[:n_listed], first_group, n_groups, located)
                add_located(learner, worker, n_listed, first_group, n_groups, cells)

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
        return _dense_fill_kernel(_gather_class_weights, _add_class_weight)
    if statistics.class_weights.size == 0:
        return _dense_fill_kernel(_gather_gradients, _add_gradient)
    return _dense_fill_kernel(_gather_row_numbers, _add_whole_row)
