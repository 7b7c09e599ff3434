"""Sends a node's rows to its children, and keeps each side in rising order.

Blocks of rows are split apart in buffers, in parallel. Once the size of every block's sides is
known, the sides are copied back, again in parallel::

    sample_indices   3 5 6 | 8 9      ->      5 9 | 3 6 8
                     two blocks               left  right
"""

from typing import Any

import numpy as np

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.team import call
from ..._runtime.vectors.compress import ALL_LANES, COMPRESSED_LANES, append_lanes
from ..._runtime.vectors.simd import at_most, load, store
from ..binning.table import ROW_BITS, BinnedTable, first_rank, missing_rank
from .records import NONE, ROOT, Learner, n_rows_in, row_block
from .statistics import CHANNELS_PER_VECTOR, unpack_class_weight

_ABOVE_ALL_RANKS = ROW_BITS


@jit()
def add_to_root(learner: Learner, worker: int, block: int) -> None:
    """Put a block of rows into the root, and add them to this thread's running sums."""
    rows = row_block(learner, block)
    sample_indices = learner.partition.sample_indices[rows]
    for i in range(sample_indices.size):
        sample_indices[i] = rows.start + i

    statistics = learner.statistics
    sums = learner.workspace.sums.running[worker]
    width = statistics.common_width
    for channel in range(0, width, CHANNELS_PER_VECTOR):
        total = load(sums, channel, CHANNELS_PER_VECTOR)
        for row in range(rows.start, rows.stop):
            total = total + load(statistics.common, row * width + channel, CHANNELS_PER_VECTOR)
        store(sums, channel, total)

    words = statistics.class_weights[rows]
    if statistics.n_channels == 2:
        # Two classes are summed in registers, so that no addition waits for the last one's store.
        both = 0
        second = 0
        for i in range(words.size):
            weight, label = unpack_class_weight(words[i], statistics.weight_bits)
            both += weight
            second += weight * (label != 0)
        sums[0] += both - second
        sums[1] += second
    else:
        for i in range(words.size):
            weight, label = unpack_class_weight(words[i], statistics.weight_bits)
            sums[unsigned(width + label)] += weight


@jit(inline=True)
def _sparse_rank(table: BinnedTable, row: int, feature: int) -> int:
    """Find a cell's rank by bisection. A row's cells are sorted by feature, and so by bin."""
    cells = table.sparse
    row_stop = cells.row_starts[row + 1]
    low = cells.row_starts[row]
    high = row_stop
    while low < high:
        middle = (low + high) // 2
        if cells.bins[middle] < table.first_bins[feature]:
            low = middle + 1
        else:
            high = middle
    if low < row_stop and cells.bins[low] < table.first_bins[feature + 1]:
        return signed(table.ranks[low])
    return first_rank(table, feature, cells.zero_bins[feature])


@jit(inline=True)
def _gather_ranks(table: BinnedTable, feature: int, rows: Array, ranks: Array) -> None:
    if table.is_sparse:
        for i in range(rows.size):
            ranks[i] = _sparse_rank(table, signed(rows[i]), feature)
    else:
        feature_ranks = table.ranks[feature * table.n_rows :]
        for i in range(rows.size):
            ranks[i] = feature_ranks[rows[i]]


@jit(inline=True)
def _note_ranks_around(cut: int, missing: int, ranks: Array, task: Any) -> None:
    """Write a block's `rank_below`, `rank_above` and `saw_missing`, as `SPLIT` defines them."""
    # A rank on the wrong side of the cut wraps around to a huge distance. With no condition in it,
    # the loop vectorises.
    distance_below = np.uint32(_ABOVE_ALL_RANKS)
    distance_above = np.uint32(_ABOVE_ALL_RANKS)
    highest_rank = np.uint32(0)
    for i in range(ranks.size):
        distance_below = min(distance_below, np.uint32(cut - ranks[i]))
        distance_above = min(distance_above, np.uint32(ranks[i] - (cut + 1)))
        highest_rank = max(highest_rank, ranks[i])
    task.rank_below = max(cut - distance_below, 0)
    task.rank_above = min(cut + 1 + distance_above, missing)
    task.saw_missing = highest_rank >= missing


@jit(inline=True)
def _split_rows(
    rows: Array, ranks: Array, cut: int, highest_right: int, left_rows: Array, right_rows: Array
) -> int:
    """List the rows of each side, and count those on the left. `ranks` may be `right_rows`.

    A row goes right if its rank is above the cut, and at most `highest_right`.
    """
    n_left = 0
    n_right = 0
    n_in_vectors = rows.size - rows.size % COMPRESSED_LANES
    for i in range(0, n_in_vectors, COMPRESSED_LANES):
        some_rows = load(rows, i, COMPRESSED_LANES)
        some_ranks = load(ranks, i, COMPRESSED_LANES)
        go_right = at_most(some_ranks, highest_right) & ~at_most(some_ranks, cut)
        n_left = append_lanes(left_rows, n_left, some_rows, go_right ^ ALL_LANES)
        n_right = append_lanes(right_rows, n_right, some_rows, go_right)
    for i in range(n_in_vectors, rows.size):
        # A row is written to both sides, and only its own advances. A branch would be mispredicted.
        goes_right = (ranks[i] > cut) & (ranks[i] <= highest_right)
        left_rows[n_left] = rows[i]
        right_rows[n_right] = rows[i]
        n_left += not goes_right
        n_right += goes_right
    return n_left


@jit()
def partition_block(learner: Learner, worker: int, task_number: int) -> None:
    """Split a block of a node's rows into the two buffers, and note the ranks around the cut."""
    task = learner.tasks.partition[task_number]
    split = learner.tree.splits[task.node]
    partition = learner.partition
    rows = partition.sample_indices[task.start : task.stop]
    left_rows = partition.left_rows[task.start : task.stop]
    right_rows = partition.right_rows[task.start : task.stop]

    ranks = right_rows  # each rank is read before a row takes its place
    _gather_ranks(learner.table, split.feature, rows, ranks)
    missing = missing_rank(learner.table, split.feature)
    _note_ranks_around(split.cut, missing, ranks, task)
    highest_right = missing - 1 if split.missing_left else _ABOVE_ALL_RANKS
    task.n_left = _split_rows(rows, ranks, split.cut, highest_right, left_rows, right_rows)

    if rows.size == n_rows_in(learner, task.node):  # there is no other block to wait for
        place_blocks(learner, learner.tasks.partition[task_number : task_number + 1])
        call(learner.kernels.move_block, learner, worker, task_number)


@jit(inline=True)
def place_blocks(learner: Learner, blocks: Array) -> None:
    """Combine the partitioned blocks of one node: give each its targets, and the children rows."""
    node = learner.tree.nodes[blocks[0].node]
    split = learner.tree.splits[blocks[0].node]
    split.rank_below = 0
    split.rank_above = _ABOVE_ALL_RANKS
    split.saw_missing = False
    middle = node.start
    for block in blocks:
        block.left_target = middle
        middle += block.n_left
        split.rank_below = max(split.rank_below, block.rank_below)
        split.rank_above = min(split.rank_above, block.rank_above)
        split.saw_missing |= block.saw_missing
    for block in blocks:
        n_right_before = block.start - block.left_target
        block.right_target = middle + n_right_before

    left = learner.tree.nodes[node.left_child]
    left.start = node.start
    left.stop = middle
    right = learner.tree.nodes[node.left_child + 1]
    right.start = middle
    right.stop = node.stop


@jit(inline=True)
def _copy(source: Array, target: Array, n_rows: int) -> None:
    for i in range(n_rows):
        target[i] = source[i]


@jit()
def move_block(learner: Learner, worker: int, task_number: int) -> None:
    """Copy a block's two sides from the buffers to their places among the children's rows."""
    task = learner.tasks.partition[task_number]
    partition = learner.partition
    n_right = task.stop - task.start - task.n_left
    sample_indices = partition.sample_indices
    _copy(partition.left_rows[task.start :], sample_indices[task.left_target :], task.n_left)
    _copy(partition.right_rows[task.start :], sample_indices[task.right_target :], n_right)


@jit(inline=True)
def _leaf_at(learner: Learner, position: int) -> int:
    """Find the leaf whose rows include a position of `sample_indices`."""
    nodes = learner.tree.nodes
    node = ROOT
    while nodes[node].left_child != NONE:
        node = nodes[node].left_child
        if position >= nodes[node].stop:
            node += 1
    return node


@jit()
def write_leaves_of_rows(learner: Learner, worker: int, block: int) -> None:
    """Write the leaf of each row in a block of `sample_indices`."""
    positions = row_block(learner, block)
    leaf_of_row = learner.partition.leaf_of_row
    start = positions.start
    while start < positions.stop:
        node = _leaf_at(learner, start)
        stop = min(learner.tree.nodes[node].stop, positions.stop)
        leaf = learner.tree.leaf_of_node[node]
        rows = learner.partition.sample_indices[start:stop]
        for i in range(rows.size):
            leaf_of_row[rows[i]] = leaf
        start = stop
