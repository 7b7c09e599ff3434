"""The search that discards nothing: a distance to every row, read where it lies.

It needs no preparation, so it answers the first few queries. No data can slow it, so it is also
what remains when every other searcher has failed.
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
from ..collectors import RUN, Collector, clear_all, collect_run, finish, gather_parts, split
from ..searcher import Plan, Searcher
from ..table import Table
from .distance import Formula, interleave, interleaved_distances
from .rows import NotFiniteError, RawRows, all_finite, as_rows, fetch, read, read_each

_CELLS_IN_L1 = 1024
_CELLS_PER_BLOCK = 1 << 14  # of queries
_MAX_STEP = 256
_BATCHED = 0.7  # of the cost of single distances
_MIN_TO_INTERLEAVE = 8  # queries in a block


class _Span(NamedTuple):
    """The rows of one call: some of those that are listed, or of all if none is."""

    listed: Array
    first: int
    last: int
    is_last: bool


class _Scratch(NamedTuple):
    """Space to work in, with a leading axis over the workers."""

    wide: Array  # a block of queries, and then a few rows
    groups: Array  # those rows, interleaved
    distances: Array  # to them
    places: Array  # their numbers
    is_faulty: Array  # one flag for all


@Parallel
@jit(internal=True)
def _compare(
    worker: int,
    queue: Array,
    span: _Span,
    rows: RawRows,
    queries: RawRows,
    block: int,
    formula: Formula,
    scratch: _Scratch,
    collector: Collector,
) -> None:
    """Task t compares block ``t // n_parts`` of the queries with part ``t % n_parts`` of a span."""
    n_queries, (listed, first, last, is_last), wide = len(queries.data), span, scratch.wide[worker]
    n_parts, step = len(collector.counts) // n_queries, len(wide) - block - 1
    points, near, woven = wide[:block], wide[block:], scratch.groups[worker]
    out, places = scratch.distances[worker], scratch.places[worker]
    for task in claim(queue):
        part, top = task % n_parts, task // n_parts * block
        size, base = min(block, n_queries - top), part * n_queries + top
        for i in range(size):
            read(queries, top + i, points[i])
        stop = first + (last - first) * (part + 1) // n_parts
        for start in range(first + (last - first) * part // n_parts, stop, step):
            others = near[: min(step, stop - start)]
            for j in range(len(others)):
                places[j] = listed[start + j] if listed.size else start + j
            read_each(rows, places[: len(others)], others)
            for row in listed[start + step : min(start + 2 * step, stop)]:
                fetch(rows.data, row)
            if not all_finite(others):
                scratch.is_faulty[0] = True
            groups = woven[: interleave(others, formula, woven)]
            for i in range(size):
                interleaved_distances(points[i], others, groups, formula, out)
                collect_run(collector, unsigned(base + i), out, places[: len(others)])
        if is_last:
            for i in range(size):
                finish(collector, base + i)


class Direct(Searcher):
    """A distance to every row."""

    def __init__(self, table: Table, n_threads: int = 1) -> None:
        self._table, self._rows = table, as_rows(table.matrix)

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Apply to any rows."""
        per_query = _BATCHED * len(table.matrix) * costs.comparing(table.metric.p, table.n_features)
        per_call = costs.STARTING + costs.reading(table.matrix.nbytes)
        name = "direct comparison"
        yield Plan(name, cls, per_query, per_call, collecting=0.2, per_displaced=costs.INSERTING)

    def search(
        self, queries: Array, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query."""
        listed, (n_queries, n_features) = np.flatnonzero(collector.allowed), queries.shape
        n_rows = len(listed) or len(self._rows.data)
        cost = n_queries * n_rows * costs.comparing(self._table.metric.p, n_features)
        n_workers = worth_waking(n_threads, cost)
        parts = split(collector, n_workers if n_queries < 4 * n_workers else 1)
        n_parts = len(parts.counts) // n_queries
        block = min(
            ceil_div(_CELLS_PER_BLOCK, n_features), ceil_div(n_queries * n_parts, n_workers)
        )
        step = min(8 * ceil_div(_CELLS_IN_L1, 8 * n_features), _MAX_STEP)
        n_groups = step // 8 if block >= _MIN_TO_INTERLEAVE else 0
        # A spare row and spare results keep the workers' scratch space apart.
        scratch = _Scratch(
            aligned_empty((n_workers, block + step + 1, n_features), np.float64),
            aligned_empty((n_workers, n_groups, n_features, 8), np.float64),
            np.zeros((n_workers, step + RUN)),
            np.empty((n_workers, step + 8), np.int64),
            np.zeros(1, np.bool_),
        )
        job = self._rows, as_rows(queries), block, self._table.metric.formula, scratch, parts
        n_tasks = ceil_div(n_queries, block) * n_parts
        first = int(n_rows * n_workers * costs.SAFE_STEP / cost)
        clear_all(parts)
        for span in paced(n_rows, first, n_rows):
            where = _Span(listed, span.start, span.stop, span.stop == n_rows)
            _compare(n_tasks, n_workers, where, *job)
            if scratch.is_faulty[0]:
                raise NotFiniteError
        gather_parts(collector, parts)
        return 0.0
