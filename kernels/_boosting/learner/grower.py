"""Grows one tree: search the open nodes, split them, and open their children, until none is left.

One thread runs this loop. The steps that it takes from `scheduling` use all the threads, and
return when their work is done.
"""

import math

from ..._runtime import jit
from ..._runtime.team import call, is_stopped
from ..random_numbers import derived_seed
from . import node_queue, scheduling
from .records import NONE, ROOT, ZERO, Learner, batch_size
from .tree_buffer import write_tree


@jit()
def grow_tree(learner: Learner, worker: int, seed: int) -> None:
    """Grow the tree for the learner's statistics, and write it to the buffer.

    The `seed` draws the features that each node may split on.
    """
    _make_root(learner, seed)
    while learner.queue.counts[0].n_waiting:
        node_queue.take_batch(learner)
        scheduling.build_and_screen_histograms(learner)
        scheduling.find_best_splits(learner)
        if is_stopped(learner.tasks.team):  # by Ctrl-C, which leaves the steps unfinished
            return
        batch = learner.queue.batch[: batch_size(learner)]
        for position in range(batch.size):
            if learner.tree.splits[batch[position]].cut != NONE:
                _make_children(learner, batch[position], position)
        scheduling.partition_rows(learner)
        if is_stopped(learner.tasks.team):
            return
        for node in batch:
            left_child = learner.tree.nodes[node].left_child
            if left_child != NONE:
                _decide_whether_to_search(learner, left_child)
                _decide_whether_to_search(learner, left_child + 1)
        node_queue.add_children(learner)
    write_tree(learner)
    scheduling.assign_rows_to_leaves(learner)


@jit(internal=True)
def _make_node(learner: Learner, parent: int, depth: int, seed: int) -> int:
    """Add a leaf to the tree, and give its number."""
    counts = learner.tree.counts[0]
    node = counts.n_nodes
    counts.n_nodes += 1
    record = learner.tree.nodes[node]
    record.parent = parent
    record.depth = depth
    record.seed = seed
    record.left_child = NONE
    learner.tree.splits[node].cut = NONE
    return node


@jit(inline=True)
def _make_root(learner: Learner, seed: int) -> None:
    learner.tree.counts[0].n_nodes = 0
    _make_node(learner, NONE, ZERO, seed)
    scheduling.put_all_rows_in_root(learner)
    _decide_whether_to_search(learner, ROOT)
    node_queue.add_root(learner)


@jit(inline=True)
def _make_children(learner: Learner, node: int, position: int) -> None:
    """Give a node two children, with the sums that its split sends to each."""
    parent = learner.tree.nodes[node]
    left = _make_node(learner, node, parent.depth + 1, derived_seed(parent.seed, ZERO))
    right = _make_node(learner, node, parent.depth + 1, derived_seed(parent.seed, ZERO + 1))
    parent.left_child = left
    sent_left = learner.candidates.left_sums[position]
    parent_sums = learner.tree.sums[node]
    left_sums = learner.tree.sums[left]
    right_sums = learner.tree.sums[right]
    for channel in range(sent_left.size):
        left_sums[channel] = sent_left[channel]
        right_sums[channel] = parent_sums[channel] - sent_left[channel]


@jit(internal=True)
def _decide_whether_to_search(learner: Learner, node: int) -> None:
    """Open a node unless it is too deep, too small, or beyond improving."""
    call(learner.kernels.assess_node, learner, 0, node)
    record = learner.tree.nodes[node]
    n_samples = record.stop - record.start
    if learner.statistics.has_counts:
        n_samples = learner.tree.sums[node, learner.statistics.common_width - 1]
    record.is_open = (
        record.depth < learner.rules.max_depth
        and n_samples >= 2 * learner.rules.min_samples_leaf
        and record.max_cost > -math.inf
    )
