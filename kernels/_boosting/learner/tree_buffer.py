"""Writes finished trees to the buffer, and turns the buffer into a `Forest`."""

import math

import numpy as np

from ..._runtime import Array, jit
from ..._runtime.team import is_stopped
from ..binning.table import missing_rank
from ..binning.training_rows import TrainingRows
from ..forest import Forest
from .records import NONE, ROOT, Learner, TreeBuffer
from .statistics import WEIGHT_TOLERANCE


@jit(inline=True)
def write_tree(learner: Learner) -> None:
    """Append the tree's nodes to the buffer level by level, and list its leaves in that order."""
    tree = learner.tree
    buffer = learner.buffer
    counts = buffer.counts[0]
    in_level_order = learner.queue.waiting  # which is empty by now
    in_level_order[0] = ROOT
    n_listed = 1
    n_leaves = 0
    i = 0
    while i < n_listed:
        node = in_level_order[i]
        record = tree.nodes[node]
        stored = buffer.nodes[counts.n_nodes + i]
        i += 1
        if record.left_child == NONE:
            stored.feature = NONE
            tree.leaves[n_leaves] = node
            tree.leaf_of_node[node] = n_leaves
            buffer.leaf_sizes[counts.n_leaves + n_leaves] = record.stop - record.start
            n_leaves += 1
            continue
        split = tree.splits[node]
        stored.feature = split.feature
        stored.rank_below = split.rank_below
        stored.rank_above = split.rank_above
        if split.rank_above >= missing_rank(learner.table, split.feature):
            stored.rank_above = NONE
        if split.saw_missing:
            stored.missing_left = split.missing_left
        else:  # missing values that turn up later follow the greater weight
            left_weight = tree.nodes[record.left_child].weight
            stored.missing_left = left_weight > (0.5 - WEIGHT_TOLERANCE) * record.weight
        in_level_order[n_listed] = record.left_child
        in_level_order[n_listed + 1] = record.left_child + 1
        n_listed += 2
    tree.counts[0].n_leaves = n_leaves
    counts.n_nodes += n_listed
    counts.n_leaves += n_leaves


@jit(inline=True)
def last_leaves(learner: Learner) -> slice:
    """Give the place of the last tree's leaves in the buffer."""
    stop = learner.buffer.counts[0].n_leaves
    return slice(stop - learner.tree.counts[0].n_leaves, stop)


@jit(inline=True)
def can_start_round(learner: Learner, n_trees: int) -> bool:
    """Say whether the buffer has room for so many trees of any size, and Ctrl-C has not come."""
    n_needed = learner.buffer.counts[0].n_leaves + n_trees * learner.tree.leaves.size
    return n_needed <= learner.buffer.leaf_sizes.size and not is_stopped(learner.tasks.team)


def _thresholds(training: TrainingRows, splits: Array) -> Array:
    """Put each threshold midway between the values on its two sides."""
    below = training.values_at(splits["feature"], splits["rank_below"])
    above = training.values_at(splits["feature"], np.maximum(splits["rank_above"], 0))
    with np.errstate(under="ignore"):
        middle = below / 2 + above / 2
    is_between = (below <= middle) & (middle < above)  # adjacent floats have nothing between them
    thresholds = np.where(is_between, middle, below)
    thresholds[splits["rank_above"] == NONE] = math.inf
    return thresholds


def read_forest(buffer: TreeBuffer, training: TrainingRows) -> Forest:
    """Copy the buffer's trees, with thresholds in place of ranks."""
    (counts,) = buffer.counts
    nodes = buffer.nodes[: counts["n_nodes"]]
    leaves = slice(counts["n_leaves"])
    is_split = nodes["feature"] != NONE
    thresholds = np.zeros(len(nodes))
    thresholds[is_split] = _thresholds(training, nodes[is_split])
    return Forest(
        feature=nodes["feature"].astype(np.int32),
        threshold=thresholds,
        missing_left=is_split & (nodes["missing_left"] == 1),
        output=buffer.leaf_values[leaves].copy(),
        n_rows=buffer.leaf_sizes[leaves].copy(),
        leaf_sums=buffer.leaf_sums[leaves].copy(),
    )
