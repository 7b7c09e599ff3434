"""Consecutive training rows, which never change, and the searchers that they have earned."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._runtime import CHUNK_BYTES, Array, Lock, dense, is_sparse
from . import costs, planner
from .cellwise import Cellwise
from .collectors import ALL_ROWS, Collector, merge
from .exact.direct import Direct
from .exact.rows import is_mapped
from .given import Selector
from .metrics import Counted, Foreign, Metric, Precomputed
from .planner import Demand
from .searcher import Plan, Searcher
from .sparse.inverted import InvertedIndex
from .table import Table
from .tree.search import TREE

_BLOCK_BYTES = 2 * CHUNK_BYTES  # of rows that are copied at one time
_MAX_DENSE_FEATURES = 1024  # beyond which sparse rows are made dense only if they must be
_SMALL_BYTES = 8 << 20  # a first call, which may be the only one, keeps no larger copy
_FOR_EVER = Demand(1e12, 256e12, 0)
_MIN_QUERIES_TO_GATHER = 64
_REST = 10  # batches, for which a searcher that went over its budget is passed by


class InBlocks(Searcher):
    """Copies the allowed rows a block at a time, dense, and searches each as a segment."""

    def __init__(self, table: Table, n_threads: int) -> None:
        self._table = table

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Apply to any rows."""
        per_query = costs.dense_search(table.metric.p, *table.matrix.shape)
        per_call = costs.densifying(*table.matrix.shape)
        yield Plan("search of dense blocks", cls, per_query, per_call, collecting=0)

    def search(
        self, queries: Any, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query."""
        matrix, metric, allowed = self._table.matrix, self._table.metric, collector.allowed
        rows = np.flatnonzero(allowed) if allowed.size else np.arange(matrix.shape[0])
        cell_bytes = 24 if metric.is_prepared else matrix.dtype.itemsize
        step = _BLOCK_BYTES // (matrix.shape[1] * cell_bytes) + 1

        def block(start: int) -> Collector:
            lists = collector.like(allowed=ALL_ROWS)
            segment = Segment(dense(matrix[rows[start : start + step]]), metric, "auto", n_threads)
            segment.search(queries, lists, len(lists.counts), lists.k or 1, n_threads)
            return lists

        merge(collector, map(block, range(0, len(rows), step)), range(0, len(rows), step))
        if allowed.size:
            collector.indices[:] = rows.take(collector.indices, mode="clip")
        return 0.0


class Segment:
    """Rows, dense or CSR. All that changes is which searchers are built, never an answer."""

    def __init__(self, rows: Any, metric: Metric, algorithm: str, n_threads: int) -> None:
        self.rows, self._algorithm, self._lock = rows, algorithm, Lock()
        self.n_rows: int = rows.shape[0]
        is_large = 8 * math.prod(rows.shape) > _BLOCK_BYTES
        kinds: list[type[Searcher]] = [Direct]
        if isinstance(metric, Foreign | Precomputed):
            kinds = [Selector]
        elif isinstance(metric, Counted):
            kinds = [Cellwise]
        elif metric.is_prepared and is_large and (is_sparse(rows) or is_mapped(rows)):
            kinds = [InBlocks]
        elif metric.is_prepared:
            rows = metric.prepared(dense(rows))
        elif is_sparse(rows):
            kinds = [InvertedIndex, *[InBlocks] * (rows.shape[1] <= _MAX_DENSE_FEATURES)]
        self._table, self._is_dense = Table(rows, metric), kinds == [Direct]
        self._plans = [plan for kind in kinds for plan in kind.plans(self._table)]
        self._built: dict[str, Searcher] = {}
        self._routes: dict[tuple[int, int, bool], list[tuple[Plan, float]]] = {}
        self._resting: dict[str, int] = {}  # until so many queries
        self._n_calls = self._n_queries = 0
        self._next_review = 0.0 if self._is_dense else math.inf
        self._is_surveyed, self.description = False, self._plans[0].name
        if algorithm == "kd_tree":
            self.prepare(1, n_threads)

    def prepare(self, k: int, n_threads: int) -> None:
        """Set up the best searcher whatever it costs, and no other from then on."""
        with self._lock:
            if self._next_review < math.inf:
                demand = _FOR_EVER._replace(k=min(k, self.n_rows))
                self._review(demand, self._table.matrix[:0], np.empty(0), True, n_threads)
                self._next_review = math.inf
            self._searcher(next(p for p in self._plans if p.name == self.description), n_threads)

    def search(
        self, queries: Any, collector: Collector, n_waiting: int, length: int, n_threads: int
    ) -> None:
        """Fill lists of about a `length`, for the first of so many queries that are waiting."""
        size, allowed = len(collector.counts), collector.allowed
        if self._is_dense:
            # Where few rows are allowed, screening all of them would cost more than reading those.
            are_few = allowed.size and np.count_nonzero(allowed) * (4 + 32 / size) < allowed.size
            if are_few and size >= _MIN_QUERIES_TO_GATHER:
                blocks = InBlocks(Table(self.rows, self._table.metric), n_threads)
                blocks.search(queries, collector, n_threads)
                return
            queries = self._table.metric.prepared(dense(queries))
            if are_few:
                self._searcher(self._plans[-1], n_threads).search(queries, collector, n_threads)
                return
        if self._n_queries + n_waiting >= self._next_review:
            n_calls, n_queries = self._n_calls + n_waiting / size, self._n_queries + n_waiting
            demand = Demand(n_calls, n_queries, length, not collector.k)
            keeps = self._n_queries > 0 or self._table.matrix.nbytes <= _SMALL_BYTES
            with self._lock:
                self._review(demand, queries, collector.radii, keeps, n_threads)
                self._next_review = max(self._next_review, 1.25 * demand.n_queries)
        self._n_calls, self._n_queries = self._n_calls + 1, self._n_queries + size
        for plan, per_query in self._route(size, length, not collector.k):
            if self._resting.get(plan.name, 0) < self._n_queries:
                budget = size * per_query
                cost = self._searcher(plan, n_threads).search(queries, collector, n_threads, budget)
                if cost > budget:
                    self._resting[plan.name] = self._n_queries + _REST * size
                if cost < math.inf:
                    self.description = plan.name
                    return

    def _route(self, size: int, length: int, has_radius: bool) -> list[tuple[Plan, float]]:
        """Look up the searchers to try. Batches within a factor of two share their route."""
        key, routes = (size.bit_length(), length.bit_length(), has_radius), self._routes
        if key not in routes:
            batch = Demand(1, 1 << key[0] - 1, 3 << key[1] >> 2, has_radius)
            ready = [plan for plan in self._plans if plan.streams or not plan.setup]
            routes[key] = planner.route(ready, self._table, batch)
        return routes[key]

    def _searcher(self, plan: Plan, n_threads: int) -> Searcher:
        if (searcher := self._built.get(plan.name)) is None:
            with self._lock:
                searcher = self._built.get(plan.name) or plan.build(self._table, n_threads)
                self._built[plan.name] = searcher
        return searcher

    def _review(
        self, demand: Demand, queries: Array, radii: Array, keeps: bool, n_threads: int
    ) -> None:
        """Set up what the demand has paid for."""
        if not self._is_surveyed:
            if not planner.is_worth_surveying(self._plans[-1], self._table, demand):
                return
            self._survey()
        self._plans = planner.after_trials(
            self._plans, self._table, demand, queries, radii, n_threads
        )
        awake = [plan for plan in self._plans if self._resting.get(plan.name, 0) <= self._n_queries]
        best = planner.cheapest(awake, self._table, demand)
        if best.setup and best.lasts and (keeps or not best.streams):
            self._keep(best, n_threads)
        self._routes, self.description = {}, best.name

    def _survey(self) -> None:
        table = self._table.surveyed()
        plans = [
            p for p in planner.plans_for(table) if (self._algorithm, p.name) != ("brute", TREE)
        ]
        if (self._algorithm, plans[0].name) == ("kd_tree", TREE):
            plans[0] = replace(plans[0], per_query=0, per_call=0, collecting=0, trial=None)
            plans[1:] = [plan for plan in plans[1:] if plan.trial is None]
        self._table, self._plans, self._is_surveyed = table, plans, True

    def _keep(self, plan: Plan, n_threads: int) -> None:
        """Pay a setup for good. There is memory for one, so the surer searchers lose theirs."""
        place, unpaid = self._plans.index(plan), planner.plans_for(self._table)
        setups = {each.name: each.setup for each in unpaid}
        surer = [replace(each, setup=setups[each.name]) for each in self._plans[place + 1 :]]
        self._plans, self._routes = [*self._plans[: place + 1], *surer], {}
        self._built = {
            name: each for name, each in self._built.items() if all(p.name != name for p in surer)
        }
        try:
            self._searcher(plan, n_threads).keep(n_threads)
            paid = [replace(plan, setup=0)]
        except MemoryError:  # such as for a mapped file that is larger than memory
            paid = [replace(plan, lasts=False)] * plan.streams
        self._plans = [*self._plans[:place], *paid, *surer]
