"""Allocates a learner, calls an objective's rounds on it, and collects their trees."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import (
    CHUNK_BYTES,
    Array,
    aligned_empty,
    aligned_zeros,
    ceil_div,
    check_fits,
    paced,
    worth_waking,
)
from ..._runtime.team import address_of, lead, team_of
from ..forest import Forest
from ..presort import GROUP, Table, Training
from . import gains, grower, histogram, partition, scan, search
from .gains import Gain
from .job import (
    COUNTS,
    FOCUS,
    LANES,
    NODE,
    NONE,
    ROWS_PER_TASK,
    SPLIT,
    TASK,
    Job,
    Log,
    Scratch,
    Statistics,
    Steps,
)

_BATCH = 8  # nodes for each worker, few enough for their histograms to stay in cache
_HISTOGRAM_BYTES = 12 << 20  # that even a small table may take
_LOGGED_CELLS = 1 << 16
_SHORT_WORK = 1.2e7  # cells, which take well under Ctrl-C's time even if every bin is scanned


class Limits(NamedTuple):
    """Where a tree stops, and how many features each of its nodes may use. None is no limit."""

    max_depth: int | None
    min_leaf: int = 1
    max_features: int | None = None


def statistics_for(
    n_rows: int, n_dense: int, n_classes: int, is_counted: bool, has_changes: bool = False
) -> Statistics:
    """Allocate so many dense channels for each row, and one of so many classes if there are any."""
    width = 4 * ceil_div(n_dense + is_counted, 4)
    dense = aligned_zeros((n_rows, width), np.int64)
    single, changes = (np.zeros(n_rows * has, np.int64) for has in (n_classes > 0, has_changes))
    shift = min(53, 63 - (n_classes - 1).bit_length())
    return Statistics(dense, single, changes, n_dense, width + n_classes, shift, is_counted)


def _padded(size: int) -> int:
    """Leave room for a last vector, and keep workers on different cache lines."""
    return (size // 16 + 2) * 16


def _scratch(table: Table, n_channels: int, min_binned: int, n_workers: int) -> Scratch:
    n_columns = _padded(max(int(np.diff(table.first_bins).max()), 64) + LANES)
    largest_bin = int((np.diff(table.starts) * table.mixed).max())
    n_gathered = _padded(min(table.n_rows, histogram.BLOCK))
    n_sorted = max(largest_bin, table.n_rows // search.SORTING_COST, min_binned, n_gathered)
    n_lined_up, n_groups = _padded(n_sorted), min(histogram.STRIP, table.codes.shape[1] // GROUP)
    return Scratch(
        np.zeros(n_workers, FOCUS),
        np.zeros((n_workers, _padded(n_channels)), np.int64),
        np.zeros((n_workers, 4 + 16 // n_channels, n_channels), np.int64),
        np.zeros((n_workers, _padded(n_channels))),
        aligned_zeros((n_workers, n_channels + 4, n_columns), np.float64),
        aligned_zeros((n_workers, n_columns), np.float64),
        aligned_zeros((n_workers, 3, n_columns), np.float64),
        np.empty((n_workers, n_lined_up), np.int64),
        np.zeros((n_workers, 3, n_lined_up)),
        aligned_zeros((n_workers, (64 + scan.OVERHANG) * n_channels), np.int64),
        aligned_empty((n_workers, n_groups, GROUP * (n_gathered + 4)), np.uint32),
        aligned_empty((n_workers, max(4 * n_gathered, n_lined_up)), np.int64),
    )


def _steps(job: Job, gain: Gain) -> Steps:
    by_class = {gains.CLASS_ERROR: True, gains.CLASS_GINI: False}.get(gain)
    scanning = scan.scan_values if by_class is None else scan.scanning_classes(by_class)
    kernels = {
        "grow": grower.grow,
        "begin": grower.begin,
        "fill": histogram.filling(job.statistics, job.table.row_starts.size > 0),
        "screen": search.screen,
        "refine": search.refine,
        "partition": partition.partition,
        "move": partition.move,
        "assess": gain.assess,
        "price": gains.pricing(gain, False),
        "bound": gains.pricing(gain, True),
    }
    addresses = {name: address_of(kernel, job) for name, kernel in kernels.items()}
    return Steps(**addresses, scan=address_of(scanning, job, evaluates=True))


def make_job(
    table: Table,
    statistics: Statistics,
    gain: Gain,
    limits: Limits,
    widths: tuple[int, int, int],
    n_threads: int,
    n_trees: int = 1,
) -> Job:
    """Allocate a learner, whose log has the `widths` of outputs, tallies and outcomes."""
    n_rows, n_features, n_channels = table.n_rows, table.n_features, statistics.n_channels
    depth, min_leaf = min(int(limits.max_depth or n_rows), n_rows), min(int(limits.min_leaf), 2**40)
    n_leaves, n_bins = min(2 ** min(depth, 31), n_rows), len(table.mixed)
    n_workers = worth_waking(n_threads, table.order.size * (1 + statistics.dense.shape[1] // 4))
    # Below this, sorting a node's rows costs less than clearing and pricing its bins.
    min_binned = (
        0 if table.row_starts.size else int(n_bins * (2 + n_channels / 2.5) / (12 * n_features))
    )

    n_cells = 8 * ceil_div((n_bins + scan.OVERHANG) * n_channels, 8)
    n_affordable = max(2 * table.order.size, _HISTOGRAM_BYTES) // (8 * n_cells)
    n_slots = max(
        min(n_affordable, 2 ** min(depth - 1, 6) + (depth > 2) * 2 ** min(max(depth - 2, 0), 6)),
        min(depth, 2),
    )
    n_parts = min(grower.TASKS_PER_WORKER * n_workers, n_affordable) * (n_workers > 1)
    n_batched = max(min(_BATCH * n_workers, n_leaves, CHUNK_BYTES // (16 * n_features)), 2)
    n_tasks = (
        n_batched * (n_parts + 2 * n_workers + 1)
        + min(n_batched, n_slots) * n_features
        + n_rows // ROWS_PER_TASK
    )
    n_logged = n_trees * n_leaves + _LOGGED_CELLS // (8 + widths[1])
    check_fits(8 * (n_slots + n_parts) * n_cells, "A histogram of each bin and class")
    check_fits(16 * n_leaves * n_channels + 8 * n_logged * sum(widths), "A tree of so many nodes")
    log = Log(
        np.empty(2 * n_logged, SPLIT),
        np.empty(n_logged, np.int64),
        *(np.empty((n_logged, width)) for width in widths),
    )
    counts = np.zeros(1, COUNTS)
    counts["n_free"] = n_slots
    job = Job(
        table=table,
        statistics=statistics,
        max_depth=depth,
        min_leaf=min_leaf,
        n_drawn=min(limits.max_features or n_features, n_features),
        min_binned=min_binned,
        team=team_of(n_workers),
        steps=Steps(),
        counts=counts,
        nodes=np.empty(2 * n_leaves + 1, NODE),
        totals=np.empty((2 * n_leaves + 1, n_channels), np.int64),
        leaves=np.empty(n_leaves, np.int64),
        leaf_of=np.empty(2 * n_leaves + 1, np.uint32),
        stack=np.empty(2 * n_leaves + 1, np.int64),
        batch=np.empty(n_batched, np.int64),
        tasks=np.empty(n_tasks, TASK),
        results=np.zeros((n_batched, 2, n_features)),
        histograms=aligned_empty((n_slots + n_parts, n_cells), np.int64),
        free=np.arange(n_slots),
        last_root=np.zeros(n_cells * (statistics.changes.size > 0), np.int64),
        members=np.empty((3, n_rows), np.uint32),
        owners=np.full(n_rows + 1, 2**32 - 1, np.uint32),
        scratch=_scratch(table, n_channels, min_binned, n_workers),
        log=log,
    )
    return job._replace(steps=_steps(job, gain))


def _forest(training: Training, job: Job) -> Forest:
    log, (counts,) = job.log, job.counts
    splits, n_leaves = log.splits[: counts["n_logged_splits"]], counts["n_logged_leaves"]
    is_split, thresholds = splits["feature"] != NONE, np.zeros(len(splits))
    features, *ranks = (splits[name][is_split] for name in ("feature", "low", "high"))
    low, high = training.values(features, np.maximum(ranks, 0))
    with np.errstate(under="ignore"):
        middle = low / 2 + high / 2
    is_between = (low <= middle) & (middle < high)  # adjacent floats have nothing between them
    thresholds[is_split] = np.where(ranks[1] == NONE, math.inf, np.where(is_between, middle, low))
    leaves = (column[:n_leaves].copy() for column in (log.outputs, log.sizes, log.tallies))
    return Forest(
        splits["feature"].astype(np.int32),
        thresholds,
        is_split & (splits["missing_left"] == 1),
        *leaves,
    )


def play(
    training: Training,
    rounds: Callable[[Any, int, int], None],
    state: Any,
    n_rounds: int,
    n_trees: int = 1,
) -> Iterator[tuple[Forest, Array]]:
    """Yield the trees and outcomes of so many rounds, a few at a time, until a call plays none.

    ``rounds(state, 0, n)`` plays up to n while the log `has_room`. The state has a field `job`.
    """
    job = state.job
    work = n_trees * job.table.order.size * job.statistics.n_channels / 2 * min(job.max_depth, 8)
    for chunk in paced(n_rounds, int(5 * _SHORT_WORK / work) + 1, n_rounds):  # for progress
        n_left = chunk.stop - chunk.start
        while n_left:
            job.counts[["n_rounds", "n_logged_splits", "n_logged_leaves"]] = 0
            lead(job.team, rounds, state, n_left, n_left * work > _SHORT_WORK)
            if not (n_played := int(job.counts["n_rounds"][0])):
                return
            n_left -= n_played
            yield _forest(training, job), job.log.outcomes[:n_played].copy()
