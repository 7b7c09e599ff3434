"""The records that the threads share while a tree grows.

Kernels are built without Numba's runtime and cannot allocate, so every list is an array with a
counter beside it. A named tuple cannot change, so counters live in an array of one record.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import Array, jit, signed
from ..._runtime.team import Team
from ..binning.table import BinnedTable
from .statistics import RowStatistics
from .workspace import ROWS_PER_BLOCK, Workspace

# These are int64, since a plain integer as an argument makes Numba compile the callee once more.
NONE: int = signed(-1)  # in place of the number of a node, a feature, a rank or a histogram
ZERO: int = signed(0)
ROOT: int = signed(0)

NODE = np.dtype(
    [
        ("start", "i8"),  # the node's rows are sample_indices[start:stop]
        ("stop", "i8"),
        ("depth", "i8"),
        ("seed", "i8"),  # draws the features that the node may split on
        ("parent", "i8"),  # or NONE
        ("left_child", "i8"),  # or NONE. The right child has the next number
        ("is_open", "i8"),  # whether a split is still to be searched for
        # The criterion sets the rest.
        ("weight", "f8"),
        ("tolerance", "f8"),  # two costs that differ by less than this are tied
        ("min_cost", "f8"),  # a lower bound on the cost of any split
        ("max_cost", "f8"),  # a split that costs more than this is not worth making
        ("lowest_value", "f8"),  # under monotonic constraints, the interval of its leaves' values
        ("highest_value", "f8"),
    ]
)
SPLIT = np.dtype(
    [
        ("feature", "i8"),
        ("cut", "i8"),  # ranks up to this one go left. It is NONE if the node is not split
        ("missing_left", "i8"),
        ("cost", "f8"),
        # The partition sets the rest. The threshold will lie midway between the first two.
        ("rank_below", "i8"),  # the highest rank among the node's rows that is at most `cut`
        ("rank_above", "i8"),  # the lowest one above it
        ("saw_missing", "i8"),  # whether any of the node's rows lacks the feature
    ]
)
TREE_COUNTS = np.dtype([("n_nodes", "i8"), ("n_leaves", "i8")])


class Tree(NamedTuple):
    """The tree that is growing. Nodes are numbered in the order in which they are made."""

    counts: Array  # one TREE_COUNTS
    nodes: Array  # NODE
    splits: Array  # SPLIT, one for each node
    sums: Array  # (nodes, channels) the statistics of each node's rows
    leaves: Array  # once the tree is finished, the leaves' node numbers, level by level
    leaf_of_node: Array  # uint32: the position of each of those nodes in `leaves`


class Limits(NamedTuple):
    """Where a tree stops, and which splits a node may choose from. None means no limit."""

    max_depth: int | None
    min_samples_leaf: int = 1
    max_features: int | None = None
    monotonic: Array | None = None  # for each feature: 1 for rising, -1 for falling, or 0


class Rules(NamedTuple):
    """Which splits are allowed, and how they are penalised. These are `Limits` with no None."""

    max_depth: int
    min_samples_leaf: int
    max_features: int
    monotonic: Array  # int8
    l2_regularization: Array  # one number, in the units of the hessian channel


class Partition(NamedTuple):
    """Which rows each node has. All of these are uint32."""

    sample_indices: Array  # the rows, grouped by node, and in rising order within each node
    leaf_of_row: Array  # once the tree is finished, the position of each row's leaf in `leaves`
    left_rows: Array  # buffers for the two sides of a split
    right_rows: Array


NODE_HISTOGRAM = np.dtype(
    [
        ("slot", "i8"),  # in `Histograms.slots`, or NONE
        ("is_derived", "i8"),  # the slot holds the parent's, from which the sibling's is taken
        ("derived_sibling", "i8"),  # the sibling, if that is derived from this node; or NONE
        ("is_marked", "i8"),  # whether the slot's bitmap has been written for this node
        ("n_parts", "i8"),  # blocks of rows that are added up ahead of the search, or 0
        ("second_part_slot", "i8"),  # the first part uses `slot`, and the others those from here
    ]
)


class Histograms(NamedTuple):
    """A pool of histograms. In each, the channels of a bin lie side by side."""

    slots: Array  # (n_slots, bins * channels): those of the pool, then of parts, then the workers'
    bitmaps: Array  # (n_slots, words) uint64, as `membership` describes
    free_slots: Array
    of_node: Array  # NODE_HISTOGRAM
    kept_root: Array  # the last root's, if the statistics have `weight_changes`; or empty
    min_rows: int  # a node with fewer rows sorts them, which costs less than a histogram
    min_derived_rows: int  # for fewer rows, adding them up costs less than a subtraction
    first_worker_slot: int  # if a histogram fits the cache, each worker has a slot from here on


QUEUE_COUNTS = np.dtype([("n_waiting", "i8"), ("n_batched", "i8"), ("n_free_slots", "i8")])


class NodeQueue(NamedTuple):
    """The open nodes. A *batch* of them is searched together, to give every thread work."""

    counts: Array  # one QUEUE_COUNTS
    waiting: Array  # a stack
    batch: Array


class Candidates(NamedTuple):
    """What the search has found so far, with a row for each node of the batch."""

    costs: Array  # (batch, features) the lowest cost of the thresholds that have been evaluated
    bounds: Array  # (batch, features) a lower bound on the cost of the other thresholds
    limits: Array  # (batch, features) a feature whose bound is at most this can still win
    first_tied_bins: Array  # (batch, features) inside no earlier bin does a threshold tie the best
    left_sums: Array  # (batch, channels) what the chosen split sends left


HISTOGRAM_TASK = np.dtype(
    [
        ("position", "i8"),  # of the node in the batch
        ("first_feature", "i8"),
        ("stop_feature", "i8"),
        ("part", "i8"),  # of the node's rows
    ]
)
REFINE_TASK = np.dtype(
    [
        ("position", "i8"),
        ("feature", "i8"),
        ("part", "i8"),  # of the feature's bins that can still win
        ("n_parts", "i8"),
        # The task sets the rest, as in `Candidates`, but for its part alone.
        ("cost", "f8"),
        ("first_tied_bin", "i8"),
    ]
)
PARTITION_TASK = np.dtype(
    [
        ("node", "i8"),
        ("start", "i8"),  # a block of the node's `sample_indices`
        ("stop", "i8"),
        ("n_left", "i8"),
        ("rank_below", "i8"),  # as in SPLIT, for this block alone
        ("rank_above", "i8"),
        ("saw_missing", "i8"),
        ("left_target", "i8"),  # where the block's two sides go in `sample_indices`
        ("right_target", "i8"),
    ]
)


class Tasks(NamedTuple):
    """The pieces of work that threads take during one step of the grower."""

    team: Team
    histogram: Array  # HISTOGRAM_TASK
    refine: Array  # REFINE_TASK
    partition: Array  # PARTITION_TASK


class Kernels(NamedTuple):
    """The addresses of the kernels that are called by address. `setup` chooses them.

    Calling by address lets any thread run a step, compiles each kernel once however many others
    call it, and compiles only the variant that a fit needs.
    """

    grow_tree: int = 0  # in `grower`
    add_to_root: int = 0  # in `partition`, as are the next three
    partition_block: int = 0
    move_block: int = 0
    write_leaves_of_rows: int = 0
    fill_histogram: int = 0  # from `histogram.fill_kernel`
    screen_features: int = 0  # in `splitter`, as are the next two
    refine_feature: int = 0
    choose_split: int = 0
    search_feature: int = 0  # in `sorted_thresholds`
    evaluate_sorted_rows: int = 0  # from `split_costs.sorted_rows_kernel`
    assess_node: int = 0  # the criterion's own
    edge_costs: int = 0  # both from `criteria.cost_kernel`
    bin_bounds: int = 0


BUFFER_COUNTS = np.dtype([("n_nodes", "i8"), ("n_leaves", "i8"), ("n_rounds", "i8")])
STORED_NODE = np.dtype(
    [
        ("feature", "i8"),  # or NONE in a leaf
        ("rank_below", "i8"),
        ("rank_above", "i8"),  # or NONE, if only missing values go right
        ("missing_left", "i8"),
    ]
)


class TreeBuffer(NamedTuple):
    """Finished trees, each level by level, until Python collects them."""

    counts: Array  # one BUFFER_COUNTS
    nodes: Array  # STORED_NODE
    leaf_sizes: Array  # (leaves,) rows
    leaf_values: Array  # (leaves, any). The booster writes this and the next
    leaf_sums: Array  # (leaves, any)


class Learner(NamedTuple):
    """Everything that growing a tree needs. Kernels pass it as one pointer."""

    table: BinnedTable
    statistics: RowStatistics
    rules: Rules
    tree: Tree
    partition: Partition
    histograms: Histograms
    queue: NodeQueue
    candidates: Candidates
    tasks: Tasks
    workspace: Workspace
    kernels: Kernels
    buffer: TreeBuffer


@jit(inline=True)
def n_row_blocks(learner: Learner) -> int:
    """Count the blocks that all the rows are cut into."""
    return (learner.table.n_rows + ROWS_PER_BLOCK - 1) // ROWS_PER_BLOCK


@jit(inline=True)
def row_block(learner: Learner, block: int) -> slice:
    """Give the rows of one of those blocks."""
    return slice(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, learner.table.n_rows))


@jit(inline=True)
def n_rows_in(learner: Learner, node: int) -> int:
    """Count a node's rows, including any whose statistics are zero."""
    record = learner.tree.nodes[node]
    return record.stop - record.start


@jit(inline=True)
def batch_size(learner: Learner) -> int:
    """Count the nodes that are being searched, which are the first in ``queue.batch``."""
    return learner.queue.counts[0].n_batched
