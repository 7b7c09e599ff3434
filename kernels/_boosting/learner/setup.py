"""Allocates a learner, and runs a booster's rounds on it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import CHUNK_BYTES, aligned_empty, ceil_div, check_fits, paced, worth_waking
from ..._runtime.team import address_of, lead, team_of
from ..binning.table import SPARE_BINS, BinnedTable
from ..binning.training_rows import TrainingRows
from ..forest import Forest
from . import grower, partition, records, sorted_thresholds, splitter
from .criteria import Criterion, cost_kernel
from .histogram import fill_kernel
from .membership import ROWS_PER_WORD
from .records import Learner, Limits
from .scheduling import TASKS_PER_WORKER
from .split_costs import sorted_rows_kernel
from .statistics import RowStatistics
from .tree_buffer import read_forest
from .workspace import ROWS_PER_BLOCK, allocate_workspace

_NODES_PER_WORKER = 32  # in a batch. With fewer, the workers wait for each other more often
_CACHE_BYTES = 1 << 20
_MIN_POOL_BYTES = 12 << 20  # that the histograms of even a small table may take
_BUFFERED_CELLS = 1 << 16  # of finished trees, beyond the room for one round
_SHORT_WORK = 1.2e7  # cells that take too little time to delay Ctrl-C, even if no bin is skipped


class TreeShape(NamedTuple):
    """What a booster writes for each leaf, and how many trees it grows in a round."""

    n_values: int
    n_sums: int
    trees_per_round: int = 1


def _rules(limits: Limits, table: BinnedTable) -> records.Rules:
    monotonic = np.zeros(table.n_features, np.int8)
    if limits.monotonic is not None:
        monotonic[:] = limits.monotonic
    return records.Rules(
        max_depth=min(int(limits.max_depth or table.n_rows), table.n_rows),
        min_samples_leaf=min(int(limits.min_samples_leaf), 2**40),
        max_features=min(int(limits.max_features or table.n_features), table.n_features),
        monotonic=monotonic,
        l2_regularization=np.zeros(1),
    )


def _histograms(
    table: BinnedTable, statistics: RowStatistics, max_depth: int, n_nodes: int, n_workers: int
) -> records.Histograms:
    """Allocate a pool that holds two levels of the tree, if that is no larger than the table."""
    n_bins = len(table.is_mixed)
    n_cells = 8 * ceil_div((n_bins + SPARE_BINS) * statistics.n_channels, 8)
    n_words = ceil_div(table.n_rows, ROWS_PER_WORD)
    slot_bytes = 8 * (n_cells + n_words)
    n_affordable = max(2 * table.sorted_rows.size, _MIN_POOL_BYTES) // slot_bytes
    n_wanted = 2 ** min(max_depth - 1, 6)
    if max_depth > 2:
        n_wanted += 2 ** min(max_depth - 2, 6)
    n_slots = max(min(n_affordable, n_wanted), min(max_depth, 2))
    n_parts = 0
    if n_workers > 1:
        n_parts = min(TASKS_PER_WORKER * n_workers, n_affordable)
    n_worker_slots = n_workers if slot_bytes <= _CACHE_BYTES else 0
    n_all_slots = n_slots + n_parts + n_worker_slots
    check_fits(n_all_slots * slot_bytes, "A histogram of each bin and class")
    cells_per_row = table.sorted_rows.size / table.n_rows
    min_rows = 0  # the rows of a sparse table are never sorted
    if not table.is_sparse:
        min_rows = int(n_bins * (2 + statistics.n_channels / 10) / (12 * table.n_features))
    return records.Histograms(
        slots=aligned_empty((n_all_slots, n_cells), np.int64),
        bitmaps=np.empty((n_all_slots, n_words), np.uint64),
        free_slots=np.arange(n_slots),
        of_node=np.empty(n_nodes, records.NODE_HISTOGRAM),
        kept_root=np.zeros(n_cells if statistics.weight_changes.size else 0, np.int64),
        min_rows=min_rows,
        min_derived_rows=max(min_rows, int(n_cells / (3 * cells_per_row))),
        first_worker_slot=n_slots + n_parts,
    )


def _batch_size(table: BinnedTable, n_leaves: int, n_workers: int) -> int:
    """Count the nodes that are searched together. There must be room for a pair of siblings."""
    n_affordable = CHUNK_BYTES // (32 * table.n_features)
    return max(min(_NODES_PER_WORKER * n_workers, n_leaves, n_affordable), 2)


def _tree(n_nodes: int, n_leaves: int, n_channels: int) -> records.Tree:
    return records.Tree(
        counts=np.zeros(1, records.TREE_COUNTS),
        nodes=np.empty(n_nodes, records.NODE),
        splits=np.empty(n_nodes, records.SPLIT),
        sums=np.empty((n_nodes, n_channels), np.int64),
        leaves=np.empty(n_leaves, np.int64),
        leaf_of_node=np.empty(n_nodes, np.uint32),
    )


def _partition(n_rows: int) -> records.Partition:
    return records.Partition(
        sample_indices=np.empty(n_rows, np.uint32),
        leaf_of_row=np.empty(n_rows, np.uint32),
        left_rows=np.empty(n_rows, np.uint32),
        right_rows=np.empty(n_rows, np.uint32),
    )


def _tasks(
    table: BinnedTable, histograms: records.Histograms, batch_size: int, n_workers: int
) -> records.Tasks:
    n_slots = len(histograms.free_slots)
    n_parts = histograms.first_worker_slot - n_slots
    n_ranges = TASKS_PER_WORKER * n_workers
    n_refinements = min(batch_size, n_slots) * (table.n_features + n_ranges)
    return records.Tasks(
        team=team_of(n_workers),
        histogram=np.empty(batch_size * n_ranges + n_parts, records.HISTOGRAM_TASK),
        refine=np.empty(n_refinements, records.REFINE_TASK),
        partition=np.empty(batch_size + table.n_rows // ROWS_PER_BLOCK, records.PARTITION_TASK),
    )


def _buffer(n_leaves: int, shape: TreeShape) -> records.TreeBuffer:
    return records.TreeBuffer(
        counts=np.zeros(1, records.BUFFER_COUNTS),
        nodes=np.empty(2 * n_leaves, records.STORED_NODE),
        leaf_sizes=np.empty(n_leaves, np.int64),
        leaf_values=np.empty((n_leaves, shape.n_values)),
        leaf_sums=np.empty((n_leaves, shape.n_sums)),
    )


def _kernels(learner: Learner, criterion: Criterion) -> records.Kernels:
    """Compile or load the kernels that suit a learner's statistics and a criterion."""
    return records.Kernels(
        grow_tree=address_of(grower.grow_tree, learner),
        add_to_root=address_of(partition.add_to_root, learner),
        partition_block=address_of(partition.partition_block, learner),
        move_block=address_of(partition.move_block, learner),
        write_leaves_of_rows=address_of(partition.write_leaves_of_rows, learner),
        fill_histogram=address_of(fill_kernel(learner.table, learner.statistics), learner),
        screen_features=address_of(splitter.screen_features, learner),
        refine_feature=address_of(splitter.refine_feature, learner),
        choose_split=address_of(splitter.choose_split, learner),
        search_feature=address_of(sorted_thresholds.search_feature, learner, evaluates=True),
        evaluate_sorted_rows=address_of(sorted_rows_kernel(criterion), learner, evaluates=True),
        assess_node=address_of(criterion.assess_node, learner),
        edge_costs=address_of(cost_kernel(criterion, bounds=False), learner),
        bin_bounds=address_of(cost_kernel(criterion, bounds=True), learner),
    )


def make_learner(
    table: BinnedTable,
    statistics: RowStatistics,
    criterion: Criterion,
    limits: Limits,
    shape: TreeShape,
    n_threads: int,
) -> Learner:
    """Allocate all that growing trees will need, so that the kernels allocate nothing."""
    rules = _rules(limits, table)
    n_channels = statistics.n_channels
    n_leaves = min(2 ** min(rules.max_depth, 31), table.n_rows)
    n_nodes = 2 * n_leaves - 1
    n_per_leaf = shape.n_values + shape.n_sums
    n_buffered = shape.trees_per_round * n_leaves + _BUFFERED_CELLS // (7 + n_per_leaf)
    n_cells = n_nodes * n_channels + n_buffered * n_per_leaf
    check_fits(8 * n_cells, "A tree of so many nodes")

    n_workers = worth_waking(n_threads, table.sorted_rows.size * (1 + statistics.common_width // 4))
    histograms = _histograms(table, statistics, rules.max_depth, n_nodes, n_workers)
    batch_size = _batch_size(table, n_leaves, n_workers)
    queue_counts = np.zeros(1, records.QUEUE_COUNTS)
    queue_counts["n_free_slots"] = len(histograms.free_slots)
    n_sortable = max(table.n_rows // sorted_thresholds.SORTING_TIME, histograms.min_rows)
    learner = Learner(
        table=table,
        statistics=statistics,
        rules=rules,
        tree=_tree(n_nodes, n_leaves, n_channels),
        partition=_partition(table.n_rows),
        histograms=histograms,
        queue=records.NodeQueue(
            counts=queue_counts,
            waiting=np.empty(n_nodes, np.int64),
            batch=np.empty(batch_size, np.int64),
        ),
        candidates=records.Candidates(
            costs=np.empty((batch_size, table.n_features)),
            bounds=np.empty((batch_size, table.n_features)),
            limits=np.empty((batch_size, table.n_features)),
            first_tied_bins=np.empty((batch_size, table.n_features), np.int64),
            left_sums=np.empty((batch_size, n_channels), np.int64),
        ),
        tasks=_tasks(table, histograms, batch_size, n_workers),
        workspace=allocate_workspace(table, n_channels, n_sortable, n_workers),
        kernels=records.Kernels(),
        buffer=_buffer(n_buffered, shape),
    )
    return learner._replace(kernels=_kernels(learner, criterion))


def run_rounds(
    training: TrainingRows,
    learner: Learner,
    fit_rounds: Callable[[Any, int, int], None],
    booster: Any,
    n_rounds: int,
    trees_per_round: int = 1,
) -> Iterator[tuple[Forest, int]]:
    """Yield the trees of so many rounds, a few rounds at a time, and how many rounds those are.

    `booster` is a named tuple that holds the learner. The kernel ``fit_rounds(booster, 0, n)``
    fits up to n rounds while `can_start_round` allows, and counts them in the buffer. Boosting
    ends early if it fits none.
    """
    cells_per_level = learner.table.sorted_rows.size * learner.statistics.n_channels / 2
    work_per_round = trees_per_round * cells_per_level * min(learner.rules.max_depth, 8)
    first_chunk = int(5 * _SHORT_WORK / work_per_round) + 1
    for chunk in paced(n_rounds, first_chunk, n_rounds):  # so that a progress bar moves
        n_left = chunk.stop - chunk.start
        while n_left:
            learner.buffer.counts.fill(0)
            is_long = n_left * work_per_round > _SHORT_WORK
            lead(learner.tasks.team, fit_rounds, booster, n_left, is_long)
            n_fitted = int(learner.buffer.counts["n_rounds"][0])
            if n_fitted == 0:
                return
            n_left -= n_fitted
            yield read_forest(learner.buffer, training), n_fitted
