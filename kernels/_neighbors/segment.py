"""A segment: consecutive training rows that never change, and the searchers built for them.

A segment starts with a searcher that needs no set-up. As queries arrive, it asks the `planner`
whether a better one would pay, and builds that. This changes its speed, but never an answer.

With a recall, a segment may also have an `Approximation`, which gets the first say on each search.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._runtime import CHUNK_BYTES, Array, Lock, dense, is_sparse
from . import costs, planner
from .approximate import Approximation
from .collectors import ALL_ROWS, Collector, merge
from .counting import CountingSearcher
from .exact.direct import Direct
from .exact.rows import is_mapped
from .external import ExternalSearcher
from .metrics import CountingMetric, Foreign, Metric, Precomputed
from .planner import Attempt, Demand
from .searcher import Plan, Searcher
from .sparse.inverted import InvertedIndex
from .table import Table
from .tree.search import TREE_PLAN

_BLOCK_BYTES = 2 * CHUNK_BYTES  # of the rows that `DenseBlocks` copies at one time
_PREPROCESSED_BYTES_PER_VALUE = 24  # at most three float64 values
_MAX_DENSE_FEATURES = 1024  # wider sparse rows are made dense only if there is no other way
_MAX_BYTES_KEPT_AT_FIRST = 8 << 20  # a first call may be the only one, so it keeps no larger copy
_ENDLESS_DEMAND = Demand(n_calls=1e12, n_queries=256e12, list_size=0)
_REVIEW_GROWTH = 1.25  # the plan is reviewed whenever the queries have grown by this factor
_MIN_QUERIES_TO_GATHER = 64
_SUSPENDED_CALLS = 10  # a searcher that went over its budget is left out of so many such calls


class DenseBlocks(Searcher):
    """Copies the allowed rows into dense blocks, and searches each as a temporary segment."""

    def __init__(self, table: Table, n_threads: int) -> None:
        self._table = table

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Offer a plan for any rows."""
        per_query = costs.dense_search(table.metric.p, *table.matrix.shape)
        per_call = costs.densifying(*table.matrix.shape)
        yield Plan("search of dense blocks", cls, per_query, per_call, collect_factor=0)

    def search(
        self, queries: Any, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query. It never gives up."""
        matrix = self._table.matrix
        metric = self._table.metric
        has_mask = collector.allowed.size > 0
        rows = np.flatnonzero(collector.allowed) if has_mask else np.arange(matrix.shape[0])
        itemsize = _PREPROCESSED_BYTES_PER_VALUE if metric.preprocesses else matrix.dtype.itemsize
        rows_per_block = _BLOCK_BYTES // (matrix.shape[1] * itemsize) + 1

        def search_block(start: int) -> Collector:
            block = dense(matrix[rows[start : start + rows_per_block]])
            lists = collector.new_lists()._replace(allowed=ALL_ROWS)
            segment = Segment(block, metric, "auto", n_threads)
            segment.search(queries, lists, len(lists.counts), lists.k or 1, n_threads)
            return lists

        starts = range(0, len(rows), rows_per_block)
        merge(collector, map(search_block, starts), starts)
        if has_mask:
            # Turn positions among the allowed rows into row numbers. Unused entries hold anything.
            collector.indices[:] = rows.take(collector.indices, mode="clip")
        return 0.0


def _first_searchers(rows: Any, metric: Metric) -> list[type[Searcher]]:
    """Give the searchers that a segment starts with. Only `Direct` is ever joined by others."""
    if isinstance(metric, Foreign | Precomputed):
        return [ExternalSearcher]
    if isinstance(metric, CountingMetric):
        return [CountingSearcher]
    if metric.preprocesses:
        is_large = 8 * math.prod(rows.shape) > _BLOCK_BYTES
        if is_large and (is_sparse(rows) or is_mapped(rows)):
            return [DenseBlocks]  # a preprocessed copy of all the rows might not fit in memory
        return [Direct]
    if not is_sparse(rows):
        return [Direct]
    if not metric.suits_inverted_index:
        return [DenseBlocks]
    if rows.shape[1] <= _MAX_DENSE_FEATURES:
        return [InvertedIndex, DenseBlocks]
    return [InvertedIndex]


def _allows_few_rows(allowed: Array, n_queries: int) -> bool:
    """Say whether reading just the allowed rows costs less than screening all of them."""
    return bool(np.count_nonzero(allowed) * (4 + 32 / n_queries) < allowed.size)


class Segment:
    """Dense or CSR rows, with their plans and the searchers that have been built.

    Many threads may search it at once. Building takes a lock, and replaces lists instead of
    changing them. The counters need no lock, since a lost update only delays a review.
    """

    def __init__(
        self,
        rows: Any,
        metric: Metric,
        algorithm: str,
        n_threads: int,
        approximation: Approximation | None = None,
    ) -> None:
        self.rows = rows
        self.approximation = approximation
        self.n_rows: int = rows.shape[0]
        self._algorithm = algorithm
        self._lock = Lock()

        searchers = _first_searchers(rows, metric)
        self._is_dense = searchers == [Direct]
        self.keeps_queries_sparse = is_sparse(rows) and searchers[0] not in (Direct, DenseBlocks)
        if self._is_dense and metric.preprocesses:
            rows = metric.preprocess(dense(rows))
        self._table = Table(rows, metric)
        self._is_surveyed = False
        self._plans = [plan for searcher in searchers for plan in searcher.plans(self._table)]
        self.description = self._plans[0].name  # of the plan that was last chosen or used
        self._searchers: dict[str, Searcher] = {}  # by the name of their plan
        self._attempts: dict[tuple[int, int, bool], list[Attempt]] = {}  # by the kind of call

        self._n_calls = 0
        self._n_queries = 0
        # These two hold values of `_n_queries`.
        self._next_review = 0.0 if self._is_dense else math.inf
        self._suspended_until: dict[str, int] = {}
        if approximation is not None:
            self.description = approximation.description
        if algorithm == "kd_tree":
            self.prepare(1, n_threads)

    def prepare(self, k: int, n_threads: int) -> None:
        """Set up the best searcher whatever that costs, and review the choice no more."""
        approximation = self.approximation
        if (
            approximation
            and approximation.serves(k, self.n_rows)
            and approximation.searcher(n_threads)
        ):
            return
        with self._lock:
            if self._next_review < math.inf:
                demand = _ENDLESS_DEMAND._replace(list_size=min(k, self.n_rows))
                no_queries = self._table.matrix[:0]
                self._review(demand, no_queries, np.empty(0), n_threads, may_keep=True)
                self._next_review = math.inf
            for plan in self._plans:
                if plan.name == self.description:
                    self._searcher(plan, n_threads)

    def search(
        self, queries: Any, collector: Collector, n_waiting: int, list_size: int, n_threads: int
    ) -> None:
        """Fill a list for each query.

        These are the first of `n_waiting` queries, and a list will hold about `list_size` rows.
        """
        if self.approximation and self.approximation.try_search(queries, collector, n_threads):
            self.description = self.approximation.description
            return
        n_queries = len(collector.counts)
        if self._is_dense:
            # There are four ways to apply a mask, because each is the fastest somewhere:
            # 1. A searcher tests the mask on each hit. This needs no set-up, and is the usual way.
            # 2. For a large batch, a scan packs only the allowed rows (`Scan._restricted_to`).
            # 3. If few rows are allowed, Direct reads only those, and screens nothing.
            # 4. If there are also many queries, DenseBlocks gathers those rows and plans for them.
            has_mask = collector.allowed.size > 0
            allows_few = has_mask and _allows_few_rows(collector.allowed, n_queries)
            if allows_few and n_queries >= _MIN_QUERIES_TO_GATHER:
                blocks = DenseBlocks(Table(self.rows, self._table.metric), n_threads)
                blocks.search(queries, collector, n_threads)
                return
            queries = self._table.metric.preprocess(dense(queries))
            if allows_few:
                direct = self._searcher(self._plans[-1], n_threads)
                direct.search(queries, collector, n_threads)
                return

        if self._n_queries + n_waiting >= self._next_review:
            demand = Demand(
                n_calls=self._n_calls + n_waiting / n_queries,
                n_queries=self._n_queries + n_waiting,
                list_size=list_size,
                has_radius=not collector.k,
            )
            may_keep = self._n_queries > 0 or self._table.matrix.nbytes <= _MAX_BYTES_KEPT_AT_FIRST
            with self._lock:
                self._review(demand, queries, collector.radii, n_threads, may_keep=may_keep)
                self._next_review = max(self._next_review, _REVIEW_GROWTH * demand.n_queries)
        self._n_calls += 1
        self._n_queries += n_queries
        self._try_searchers(queries, collector, list_size, n_threads)

    def _try_searchers(
        self, queries: Any, collector: Collector, list_size: int, n_threads: int
    ) -> None:
        """Try the searchers in turn, until one does not give up. The last has no budget."""
        n_queries = len(collector.counts)
        for plan, budget_per_query in self._attempts_for(n_queries, list_size, not collector.k):
            if self._suspended_until.get(plan.name, 0) >= self._n_queries:
                continue
            budget = n_queries * budget_per_query
            cost = self._searcher(plan, n_threads).search(queries, collector, n_threads, budget)
            if cost > budget:
                self._suspended_until[plan.name] = self._n_queries + _SUSPENDED_CALLS * n_queries
            if cost < math.inf:
                self.description = plan.name
                return

    def _attempts_for(self, n_queries: int, list_size: int, has_radius: bool) -> list[Attempt]:
        """Give the searchers to try. Calls whose sizes are within a factor of two share them."""
        known = self._attempts  # another thread may replace the attribute meanwhile
        query_bits = n_queries.bit_length()
        size_bits = list_size.bit_length()
        key = query_bits, size_bits, has_radius
        if key not in known:
            typical_call = Demand(1, 2**query_bits // 2, 3 * 2**size_bits // 4, has_radius)
            ready = [plan for plan in self._plans if plan.can_stream or plan.setup == 0]
            known[key] = planner.attempts_for(ready, self._table, typical_call)
        return known[key]

    def _searcher(self, plan: Plan, n_threads: int) -> Searcher:
        """Give a plan's searcher, building it if need be."""
        searcher = self._searchers.get(plan.name)
        if searcher is None:
            with self._lock:
                searcher = self._searchers.get(plan.name) or plan.build(self._table, n_threads)
                self._searchers[plan.name] = searcher
        return searcher

    def _review(
        self, demand: Demand, queries: Array, radii: Array, n_threads: int, *, may_keep: bool
    ) -> None:
        """Choose the cheapest plan for a demand, and set it up.

        Without `may_keep`, a plan that can stream is left to do that.
        """
        if not self._is_surveyed:
            if not planner.is_worth_surveying(self._plans[-1], self._table, demand):
                return
            self._survey()
        self._plans = planner.run_trials(
            self._plans, self._table, demand, queries, radii, n_threads
        )
        available = [
            plan
            for plan in self._plans
            if self._suspended_until.get(plan.name, 0) <= self._n_queries
        ]
        best = planner.cheapest(available, self._table, demand)
        if best.setup and best.can_keep and (may_keep or not best.can_stream):
            self._keep(best, n_threads)
        self._attempts = {}
        self.description = best.name

    def _survey(self) -> None:
        """Fit the transform, find the ties, and list the plans that `algorithm` permits."""
        table = self._table.surveyed()
        plans = planner.plans_for(table)
        if self._algorithm == "brute":
            plans = [plan for plan in plans if plan.name != TREE_PLAN]
        elif self._algorithm == "kd_tree" and plans[0].name == TREE_PLAN:
            # A tree that costs nothing is always chosen. The others remain as its fallbacks.
            tree = replace(plans[0], per_query=0, per_call=0, collect_factor=0, trial_cost=None)
            plans = [tree, *(plan for plan in plans[1:] if plan.trial_cost is None)]
        self._table = table
        self._plans = plans
        self._is_surveyed = True

    def _keep(self, plan: Plan, n_threads: int) -> None:
        """Set up a plan for good. To bound the memory, its fallbacks first drop what they keep."""
        position = self._plans.index(plan)
        earlier = self._plans[:position]
        full_setups = {each.name: each.setup for each in planner.plans_for(self._table)}
        fallbacks = [
            replace(each, setup=full_setups[each.name]) for each in self._plans[position + 1 :]
        ]
        dropped = {each.name for each in fallbacks}
        self._plans = [*earlier, plan, *fallbacks]
        self._attempts = {}
        self._searchers = {
            name: searcher for name, searcher in self._searchers.items() if name not in dropped
        }
        try:
            self._searcher(plan, n_threads).keep(n_threads)
        except MemoryError:  # such as for a mapped file that is larger than memory
            streamed = [replace(plan, can_keep=False)] if plan.can_stream else []
            self._plans = [*earlier, *streamed, *fallbacks]
        else:
            self._plans = [*earlier, replace(plan, setup=0), *fallbacks]
