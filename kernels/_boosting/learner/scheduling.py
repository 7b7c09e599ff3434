"""Cuts each step of the grower into tasks, and has the team of threads run them.

A large node is shared out by blocks of rows, a middling one by features, and a small one is a
single task. `run` returns once all the tasks of a step are done.
"""

import math

from ..._runtime import Array, jit
from ..._runtime.team import is_stopped, run
from .partition import place_blocks
from .records import (
    NONE,
    ROOT,
    ZERO,
    Learner,
    batch_size,
    n_row_blocks,
    n_rows_in,
)
from .sorted_thresholds import uses_histogram
from .splitter import can_still_win, combine_refined_parts, set_limits
from .statistics import add_sums, clear
from .workspace import ROWS_PER_BLOCK

TASKS_PER_WORKER = 2
_WORK_PER_TASK = 8000  # in cells: the least that is worth handing to another thread
_MIN_FEATURES_PER_TASK = 4  # fewer would not repay reading the rows' statistics
_ROWS_PER_REFINED_PART = 16_000  # fewer would not repay bounding the feature's bins again


@jit(inline=True)
def put_all_rows_in_root(learner: Learner) -> None:
    """Give the root its rows and their sums. Each thread adds up its own blocks first."""
    root = learner.tree.nodes[ROOT]
    root.start = 0
    root.stop = learner.table.n_rows
    thread_sums = learner.workspace.sums.running
    for worker in range(len(thread_sums)):
        clear(thread_sums[worker])
    run(learner.tasks.team, learner.kernels.add_to_root, learner, n_row_blocks(learner))
    clear(learner.tree.sums[ROOT])
    for worker in range(len(thread_sums)):
        add_sums(learner.tree.sums[ROOT], thread_sums[worker])


@jit(inline=True)
def build_and_screen_histograms(learner: Learner) -> None:
    """Build the batch's histograms, and evaluate the thresholds between their bins.

    One task does both for a range of features, while that part of the histogram is in cache. Only
    the histograms of large nodes are filled ahead of that, in parts.
    """
    n_batch_rows = 0
    for node in learner.queue.batch[: batch_size(learner)]:
        if not learner.histograms.of_node[node].is_derived:
            n_batch_rows += n_rows_in(learner, node)
    team = learner.tasks.team
    run(team, learner.kernels.fill_histogram, learner, _list_parts(learner, n_batch_rows))
    run(team, learner.kernels.screen_features, learner, _list_feature_ranges(learner, n_batch_rows))


@jit(inline=True)
def _n_wanted_tasks(learner: Learner) -> int:
    if learner.tasks.team.size == 1:
        return 1
    return TASKS_PER_WORKER * learner.tasks.team.size


@jit(inline=True)
def _most_ranges(learner: Learner) -> int:
    return max(learner.table.n_features // _MIN_FEATURES_PER_TASK, 1)


@jit(inline=True)
def _work_of_rows(learner: Learner, node: int) -> float:
    """Estimate what a pass over a node's rows costs, in cells."""
    cells_per_row = learner.table.sorted_rows.size / learner.table.n_rows
    return n_rows_in(learner, node) * cells_per_row * (1 + learner.statistics.common_width // 8)


@jit(inline=True)
def _list_parts(learner: Learner, n_batch_rows: int) -> int:
    """Cut the large nodes' rows into parts, each with a histogram of its own. Count the tasks."""
    batch = learner.queue.batch[: batch_size(learner)]
    n_slots = learner.histograms.first_worker_slot
    n_cells = learner.histograms.slots.shape[1]
    n_features = learner.table.n_features
    next_slot = learner.histograms.free_slots.size
    n_tasks = 0
    for position in range(batch.size):
        histogram = learner.histograms.of_node[batch[position]]
        histogram.n_parts = 0
        if histogram.is_derived or histogram.slot == NONE:
            continue
        fair_share = _n_wanted_tasks(learner) * n_rows_in(learner, batch[position]) / n_batch_rows
        # Each part must repay the clearing and adding of its histogram.
        n_repaid = _work_of_rows(learner, batch[position]) / (8 * n_cells + _WORK_PER_TASK)
        n_parts = min(math.ceil(fair_share), int(n_repaid), n_slots - next_slot + 1)
        beats_sharing_by_features = n_parts > 1 and (
            2 * n_parts >= fair_share or n_parts > _most_ranges(learner)
        )
        # A sparse row cannot be read for a range of features alone.
        if not (beats_sharing_by_features or learner.table.is_sparse):
            continue
        histogram.n_parts = max(n_parts, 1)
        histogram.second_part_slot = next_slot
        next_slot += histogram.n_parts - 1
        for part in range(histogram.n_parts):
            task = learner.tasks.histogram[n_tasks]
            task.position = position
            task.first_feature = 0
            task.stop_feature = n_features
            task.part = part
            n_tasks += 1
    return n_tasks


@jit(inline=True)
def _list_feature_ranges(learner: Learner, n_batch_rows: int) -> int:
    """Cut each node's features into ranges. Count the tasks."""
    batch = learner.queue.batch[: batch_size(learner)]
    n_features = learner.table.n_features
    n_tasks = 0
    for position in range(batch.size):
        node = batch[position]
        histogram = learner.histograms.of_node[node]
        if histogram.is_derived:  # its sibling's tasks include it
            continue
        work = _work_of_rows(learner, node)
        if histogram.slot != NONE:
            work += 4 * learner.histograms.slots.shape[1]
        share = max(n_rows_in(learner, node) / n_batch_rows, 1 / batch.size)
        n_ranges = math.ceil(_n_wanted_tasks(learner) * share)
        n_ranges = min(n_ranges, _most_ranges(learner), int(work / _WORK_PER_TASK) + 1)
        for i in range(n_ranges):
            task = learner.tasks.histogram[n_tasks]
            task.position = position
            task.first_feature = n_features * i // n_ranges
            task.stop_feature = n_features * (i + 1) // n_ranges
            task.part = 0
            n_tasks += 1
    return n_tasks


@jit(inline=True)
def find_best_splits(learner: Learner) -> None:
    """Finish the nodes that are still open, which are those that several tasks have screened.

    Search inside the bins of each feature that can still win, and then choose each node's split.
    """
    batch = learner.queue.batch[: batch_size(learner)]
    n_tasks = 0
    is_any_open = False
    for position in range(batch.size):
        node = batch[position]
        if not learner.tree.nodes[node].is_open:
            continue
        is_any_open = True
        if not uses_histogram(learner, node):
            continue
        set_limits(learner, position)
        n_tasks += _list_refinements(learner, position, learner.tasks.refine[n_tasks:])
    if not is_any_open:
        return
    run(learner.tasks.team, learner.kernels.refine_feature, learner, n_tasks)
    if is_stopped(learner.tasks.team):
        return
    combine_refined_parts(learner, learner.tasks.refine[:n_tasks])
    run(learner.tasks.team, learner.kernels.choose_split, learner, batch.size)


@jit(inline=True)
def _list_refinements(learner: Learner, position: int, tasks: Array) -> int:
    """List a node's features that can still win, and count the tasks.

    One feature often has most of the bins to search, so in a large node each is cut into parts.
    """
    n_features = learner.table.n_features
    n_open_features = 0
    for feature in range(n_features):
        n_open_features += can_still_win(learner, position, feature)
    if n_open_features == 0:
        return 0
    n_rows = n_rows_in(learner, learner.queue.batch[position])
    room = n_features + _n_wanted_tasks(learner)  # as `setup` has allocated it for each node
    n_parts = min(_n_wanted_tasks(learner), n_rows // _ROWS_PER_REFINED_PART + 1)
    n_parts = min(n_parts, room // n_open_features)
    n_tasks = 0
    for feature in range(n_features):
        if not can_still_win(learner, position, feature):
            continue
        for part in range(n_parts):
            task = tasks[n_tasks]
            task.position = position
            task.feature = feature
            task.part = part
            task.n_parts = n_parts
            n_tasks += 1
    return n_tasks


@jit(inline=True)
def partition_rows(learner: Learner) -> None:
    """Send the rows of each node that was split to its children, a block at a time."""
    tasks = learner.tasks.partition
    n_tasks = 0
    for node in learner.queue.batch[: batch_size(learner)]:
        record = learner.tree.nodes[node]
        if record.left_child == NONE:
            continue
        for start in range(record.start, record.stop, ROWS_PER_BLOCK):
            task = tasks[n_tasks]
            task.node = node
            task.start = start
            task.stop = min(start + ROWS_PER_BLOCK, record.stop)
            n_tasks += 1
    run(learner.tasks.team, learner.kernels.partition_block, learner, n_tasks)
    if is_stopped(learner.tasks.team):
        return
    # A node of one block is finished by now.
    n_moves = ZERO
    for i in range(n_tasks):
        if n_rows_in(learner, tasks[i].node) > ROWS_PER_BLOCK:
            tasks[n_moves] = tasks[i]
            n_moves += 1
    first = ZERO
    while first < n_moves:
        n_blocks = (n_rows_in(learner, tasks[first].node) - 1) // ROWS_PER_BLOCK + 1
        place_blocks(learner, tasks[first : first + n_blocks])
        first += n_blocks
    run(learner.tasks.team, learner.kernels.move_block, learner, n_moves)


@jit(inline=True)
def assign_rows_to_leaves(learner: Learner) -> None:
    """Write the partition's `leaf_of_row`, once the leaves are numbered."""
    run(learner.tasks.team, learner.kernels.write_leaves_of_rows, learner, n_row_blocks(learner))
