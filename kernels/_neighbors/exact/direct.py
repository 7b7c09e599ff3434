"""The searcher that computes the exact distance to every allowed row, with no screening.

It needs no set-up, so it answers the first few queries. Its speed does not depend on the data, so
it is also the last resort when every other searcher has given up.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    aligned_empty,
    ceil_div,
    claim,
    jit,
    paced,
    unsigned,
    worth_waking,
)
from .. import costs
from ..collectors import (
    RUN_LENGTH,
    Collector,
    clear_all,
    collect_ascending_rows,
    finish,
    lists_for_parts,
    merge_parts,
)
from ..searcher import Plan, Searcher
from ..table import Table
from .distance import EUCLIDEAN, MANHATTAN, Formula, distances_to_rows
from .minkowski import GROUP_ROWS, VALUES_IN_L1, distances_to_groups, interleave
from .rows import (
    NotFiniteError,
    RawRows,
    all_finite,
    as_raw_rows,
    prefetch_row,
    read_row,
    read_rows,
)

_QUERY_VALUES_PER_TASK = 1 << 14
_MAX_ROWS_PER_STEP = 256
_MIN_QUERIES_TO_INTERLEAVE = 8  # in a task; fewer would not repay transposing the rows
_MIN_QUERIES_PER_WORKER = 4  # with fewer, the workers divide the rows instead
_BATCH_DISCOUNT = 0.7  # the cost of a distance in a batch, relative to a single one


class _DirectJob(NamedTuple):
    """Task t compares query block ``t // n_parts`` with part ``t % n_parts`` of the rows."""

    rows: RawRows
    queries: RawRows
    formula: Formula
    allowed_rows: Array  # their numbers; empty means all rows
    start: int  # this launch covers the allowed rows from `start` to `stop`
    stop: int
    is_last: bool  # whether no launch follows
    queries_per_task: int
    rows_per_step: int  # these stay in L1 while the task's queries pass over them


class _DirectScratch(NamedTuple):
    """Space to work in. Each array but the last has a leading axis over the workers."""

    values: Array  # a task's queries, followed by a step's rows, as float64
    groups: Array  # those rows, interleaved; no groups if that does not apply
    distances: Array  # from one query to those rows
    row_numbers: Array
    found_non_finite: Array  # one flag for all


@jit(inline=True)
def _read_step(rows: RawRows, allowed_rows: Array, start: int, numbers: Array, out: Array) -> None:
    """Fill `numbers` and `out` with the allowed rows from `start` on, and prefetch the next."""
    for j in range(numbers.size):
        numbers[j] = allowed_rows[start + j] if allowed_rows.size else start + j
    read_rows(rows, numbers, out)
    for upcoming in allowed_rows[start + numbers.size : start + 2 * numbers.size]:
        prefetch_row(rows.data, upcoming)


@Parallel
@jit(internal=True)
def _compare(
    worker: int, queue: Array, job: _DirectJob, scratch: _DirectScratch, collector: Collector
) -> None:
    """Offer each query's list every row of this launch, a few rows at a time."""
    n_queries = len(job.queries.data)
    n_parts = len(collector.counts) // n_queries
    queries = scratch.values[worker, : job.queries_per_task]
    row_space = scratch.values[worker, job.queries_per_task :]
    distances = scratch.distances[worker]
    for task in claim(queue):
        part = task % n_parts
        first_query = task // n_parts * job.queries_per_task
        first_slot = part * n_queries + first_query
        n_in_task = min(job.queries_per_task, n_queries - first_query)
        for i in range(n_in_task):
            read_row(job.queries, first_query + i, queries[i])

        part_start = job.start + (job.stop - job.start) * part // n_parts
        part_stop = job.start + (job.stop - job.start) * (part + 1) // n_parts
        for start in range(part_start, part_stop, job.rows_per_step):
            stop = min(start + job.rows_per_step, part_stop)
            rows = row_space[: stop - start]
            numbers = scratch.row_numbers[worker, : stop - start]
            _read_step(job.rows, job.allowed_rows, start, numbers, rows)
            if not all_finite(rows):
                scratch.found_non_finite[0] = True

            n_groups = interleave(rows, scratch.groups[worker])
            groups = scratch.groups[worker, :n_groups]
            for i in range(n_in_task):
                n_done = distances_to_groups(queries[i], groups, job.formula.p, distances)
                if n_done < len(rows):
                    distances_to_rows(queries[i], rows[n_done:], job.formula, distances[n_done:])
                collect_ascending_rows(collector, unsigned(first_slot + i), distances, numbers)
        if job.is_last:
            for i in range(n_in_task):
                finish(collector, first_slot + i)


class Direct(Searcher):
    """Computes the distance to every allowed row."""

    def __init__(self, table: Table, n_threads: int = 1) -> None:
        self._table = table
        self._rows = as_raw_rows(table.matrix)

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Offer a plan for any dense rows."""
        per_row = costs.exact_distance(table.metric.p, table.n_features)
        yield Plan(
            "direct comparison",
            cls,
            per_query=_BATCH_DISCOUNT * len(table.matrix) * per_row,
            per_call=costs.STARTING_SEARCH + costs.reading(table.matrix.nbytes),
            collect_factor=0.2,
            per_displaced=costs.INSERTING,
        )

    def _scratch(self, n_workers: int, queries_per_task: int, rows_per_step: int) -> _DirectScratch:
        n_features = self._rows.n_features
        can_interleave = self._table.metric.formula.kind in (EUCLIDEAN, MANHATTAN)
        n_groups = 0
        if can_interleave and queries_per_task >= _MIN_QUERIES_TO_INTERLEAVE:
            n_groups = rows_per_step // GROUP_ROWS
        # The spare row and the spare entries keep the workers off each other's cache lines.
        n_rows = queries_per_task + rows_per_step + 1
        return _DirectScratch(
            values=aligned_empty((n_workers, n_rows, n_features), np.float64),
            groups=aligned_empty((n_workers, n_groups, n_features, GROUP_ROWS), np.float64),
            distances=np.zeros((n_workers, rows_per_step + RUN_LENGTH)),
            row_numbers=np.empty((n_workers, rows_per_step + 8), np.int64),
            found_non_finite=np.zeros(1, np.bool_),
        )

    def search(
        self, queries: Array, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query. It never gives up."""
        n_queries, n_features = queries.shape
        allowed_rows = np.flatnonzero(collector.allowed)
        n_rows = len(allowed_rows) or len(self._rows.data)
        cost = n_queries * n_rows * costs.exact_distance(self._table.metric.p, n_features)
        n_workers = worth_waking(n_threads, cost)
        n_parts = n_workers if n_queries < _MIN_QUERIES_PER_WORKER * n_workers else 1
        queries_per_task = min(
            ceil_div(_QUERY_VALUES_PER_TASK, n_features), ceil_div(n_queries * n_parts, n_workers)
        )
        n_tasks = ceil_div(n_queries, queries_per_task) * n_parts
        groups_in_l1 = ceil_div(VALUES_IN_L1, GROUP_ROWS * n_features)
        rows_per_step = min(GROUP_ROWS * groups_in_l1, _MAX_ROWS_PER_STEP)

        raw_queries = as_raw_rows(queries)
        scratch = self._scratch(n_workers, queries_per_task, rows_per_step)
        parts = lists_for_parts(collector, n_parts)
        clear_all(parts)
        rows_at_first = int(n_rows * n_workers * costs.MAX_PER_LAUNCH / cost)
        for chunk in paced(n_rows, rows_at_first, n_rows):
            job = _DirectJob(
                rows=self._rows,
                queries=raw_queries,
                formula=self._table.metric.formula,
                allowed_rows=allowed_rows,
                start=chunk.start,
                stop=chunk.stop,
                is_last=chunk.stop == n_rows,
                queries_per_task=queries_per_task,
                rows_per_step=rows_per_step,
            )
            _compare(n_tasks, n_workers, job, scratch, parts)
            if scratch.found_non_finite[0]:
                raise NotFiniteError
        merge_parts(collector, parts)
        return 0.0
