"""Searches a KD-tree depth first, always entering the nearest box first.

The bound. The differences from a query to a box or a row are taken in float64, from the original
values. Only then are they scaled, and summed in float32. So a total has just the relative error of
`summation_growth`, however far the data lies from the origin. A box's differences are at most those
of any row in it. A box or a row is skipped only if its total is strictly above the limit, so a tie
on the boundary is always confirmed.

Totals are compared as *keys*. A key is the bits of a float32 total, with the last four replaced by
the child's lane. One vector minimum then finds the nearest child and also says which it is. A limit
has those four bits set, so the replacement never puts a total above its limit.
"""

import math
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    ceil_div,
    claim,
    jit,
    lossless_float,
    plain,
    signed,
    unsigned,
    worth_waking,
)
from ..._runtime.vectors.float_bits import sort_keys
from ..._runtime.vectors.folds import fold_min
from ..._runtime.vectors.simd import convert, load, load_like, maximum, prefetch, splat, store
from .. import costs
from ..collectors import Collector, clear, current_radius, finish, within_radius
from ..exact.distance import Formula, distance
from ..exact.rows import NotFiniteError
from ..exact.ties import collect_with_copies, first_allowed_copy
from ..scan.accumulation import (
    UNDERFLOW,
    add_differences,
    summation_growth,
    summed_power,
    term_for,
)
from ..searcher import Bound, Plan, Searcher, should_give_up, threshold_of
from ..table import Table
from .build import FAN_OUT, Splits, Tree, build_tree, partition

TREE_PLAN = "KD-tree"
_QUERIES_PER_TASK = 128
_MIN_QUERIES_TO_SORT = 512
_SORTING_DEPTH = 10  # queries are sorted by the side that they take in so many splits
_MAX_FEATURES_WITHOUT_TRIAL = 4
_NO_KEY = 1 << 32  # above every limit
_DONE = -1  # replaces a query's number once it has been searched

# A worker's scratch is one float64 array. Its first entry is the cost that the worker has spent.
_KEYS_START = 8  # then come the uint32 keys of up to ten levels
_ROW_START = _KEYS_START + 5 * FAN_OUT  # and then one row


class _Measure(NamedTuple):
    """How to bound the distance to a box, and how to confirm a row."""

    factors: Array  # from the transform
    term: int
    bound: Bound
    floor: float  # a total, less this, is a lower bound
    formula: Formula
    next_copy: Array


class _Walk(NamedTuple):
    """One query on its way through the tree."""

    query: Array
    slot: int  # of its list
    keys: Array  # for each level, the keys of the children of the node that is open there
    row: Array  # space for one row


class UnitCosts(NamedTuple):
    """What a search counts as its cost."""

    per_node: float
    per_row: float


@jit(inline=True)
def _limit(measure: _Measure, radius: float) -> int:
    """Give the highest key that anything within a radius can have."""
    total = np.float32(threshold_of(measure.bound, radius) + measure.floor)
    return signed(np.float32(total).view(np.uint32)) | (FAN_OUT - 1)


@jit(inline=True)
def _keys_of(measure: _Measure, lows: Array, highs: Array, query: Array, are_rows: bool) -> Any:
    """Give the keys of sixteen boxes, or of the sixteen rows in `lows`."""
    totals = splat(np.float32(0), FAN_OUT)
    for j in range(query.size):
        if measure.factors[j] > 0:
            differences = convert(load(lows, j * FAN_OUT, FAN_OUT), np.float64) - query[j]
            if not are_rows:
                upper_sides = convert(load(highs, j * FAN_OUT, FAN_OUT), np.float64)
                above = splat(query[j], FAN_OUT) - upper_sides
                differences = maximum(maximum(differences, above), 0.0)
            scaled = convert(differences * measure.factors[j], np.float32)
            totals = add_differences(measure.term, measure.bound.power, totals, scaled)
    return sort_keys(totals)


@jit(inline=True)
def _first_key_from(keys: Any, start: int) -> int:
    """Give the lowest key that is at least `start`, or else a number above every limit."""
    # The subtraction is unsigned, so lower keys wrap around and become the highest.
    return signed(fold_min(keys - start)) + start


@jit(inline=True)
def _search_leaf(
    tree: Tree, measure: _Measure, walk: _Walk, leaf: int, limit: int, collector: Collector
) -> tuple[int, int]:
    """Confirm the rows of a leaf that are within the limit. Give the new limit, and their count.

    They go nearest first, so that they seldom displace each other.
    """
    values = tree.leaves[leaf]
    prefetch(tree.order, leaf * FAN_OUT)
    keys = _keys_of(measure, values, values, walk.query, True)
    n_confirmed = 0
    key = _first_key_from(keys, signed(0))
    while key <= limit:
        lane = key % FAN_OUT
        key = _first_key_from(keys, key + 1)
        position = leaf * FAN_OUT + lane
        if position >= tree.order.size:
            continue  # the last leaf may not be full
        row = first_allowed_copy(collector, signed(tree.order[position]), measure.next_copy)
        if row < 0:
            continue
        for j in range(walk.row.size):
            walk.row[j] = values[j, unsigned(lane)]
        exact = distance(walk.query, walk.row, measure.formula)
        collect_with_copies(collector, walk.slot, exact, row, measure.next_copy)
        limit = _limit(measure, current_radius(collector, walk.slot))
        n_confirmed += 1
    return limit, n_confirmed


@jit(inline=True)
def _search_tree(
    tree: Tree, measure: _Measure, walk: _Walk, collector: Collector
) -> tuple[int, int]:
    """Fill one query's list. Count the nodes that were visited, and the rows confirmed."""
    root_level = tree.level_sizes.size - 1
    limit = _limit(measure, current_radius(collector, walk.slot))
    level = root_level
    node = n_visited = n_confirmed = 0
    while True:
        # Visit the node. `key` becomes that of its nearest child.
        n_visited += 1
        if level > 0:
            box = tree.level_starts[level] + node
            keys = _keys_of(measure, tree.boxes.lows[box], tree.boxes.highs[box], walk.query, False)
            store(walk.keys, level * FAN_OUT, keys)
            key = _first_key_from(keys, signed(0))
        else:
            limit, n_in_leaf = _search_leaf(tree, measure, walk, node, limit, collector)
            n_confirmed += n_in_leaf
            key = _NO_KEY

        # Find the next child that is within the limit and exists, here or in an ancestor.
        while key > limit or node * FAN_OUT + key % FAN_OUT >= tree.level_sizes[level - 1]:
            if key > limit:
                if level == root_level:
                    return n_visited, n_confirmed
                lane = node % FAN_OUT
                node //= FAN_OUT
                level += 1
                key = signed(load_like(walk.keys, level * FAN_OUT + lane, np.uint32(0)))
            siblings = load_like(walk.keys, level * FAN_OUT, splat(np.uint32(0), FAN_OUT))
            key = _first_key_from(siblings, key + 1)
        node = node * FAN_OUT + key % FAN_OUT
        level -= 1


@jit(inline=True)
def _prefetch_query(queries: Array, collector: Collector, query: int) -> None:
    """Ask the cache for a query and its list, since queries are not visited in order."""
    k = collector.indices.shape[1]
    prefetch(queries, query * queries.shape[1])
    prefetch(collector.counts, query)
    for position in (query * k, query * k + k // 2, query * k + k - 1):
        prefetch(collector.distances, position)
        prefetch(collector.indices, position)


class _TreeJob(NamedTuple):
    """The queries of one launch."""

    queries: Array
    pending: Array  # the numbers of those to search; each is then replaced by _DONE
    cost_per_node: float
    cost_per_row: float
    max_cost: float  # a worker stops once it has spent this much


@Parallel
@jit(internal=True)
def _search_queries(
    worker: int,
    queue: Array,
    job: _TreeJob,
    tree: Tree,
    measure: _Measure,
    scratch: Array,
    collector: Collector,
) -> None:
    """Search pending queries, until none is left or this worker has spent `max_cost`."""
    keys = scratch[worker, _KEYS_START:_ROW_START]
    row = scratch[worker, _ROW_START : _ROW_START + job.queries.shape[1]]
    for task in claim(queue):
        pending = job.pending[task * _QUERIES_PER_TASK : (task + 1) * _QUERIES_PER_TASK]
        for i, query in enumerate(pending):
            _prefetch_query(job.queries, collector, pending[min(i + 1, pending.size - 1)])
            clear(collector, query)
            walk = _Walk(job.queries[query], query, keys, row)
            n_visited, n_confirmed = _search_tree(tree, measure, walk, collector)
            finish(collector, query)
            pending[i] = _DONE
            scratch[worker, 0] += n_visited * job.cost_per_node + n_confirmed * job.cost_per_row
            if scratch[worker, 0] > job.max_cost:
                return


@Parallel
@jit(internal=True)
def _locate(
    worker: int, queue: Array, splits: Splits, queries: Array, depth: int, regions: Array
) -> None:
    """Set a bit in each query's region for each of the top splits whose upper side it takes."""
    last_leaf = splits.axes.size - 1
    n_skipped_levels = max(depth - _SORTING_DEPTH, 0)
    for task in claim(queue):
        chunk = slice(task * _QUERIES_PER_TASK, (task + 1) * _QUERIES_PER_TASK)
        task_queries = queries[chunk]
        task_regions = regions[chunk]
        # All the task's queries take one level together, so that their lookups overlap.
        for bit in range(depth - n_skipped_levels - 1, -1, -1):
            for i in range(len(task_queries)):
                upper_leaf = (signed(task_regions[i]) + (1 << bit)) << n_skipped_levels
                split = unsigned(min(upper_leaf, last_leaf))
                is_above = task_queries[i, unsigned(splits.axes[split])] >= splits.values[split]
                task_regions[i] |= signed(is_above) << bit


def _unit_costs(table: Table, n_rows: int) -> UnitCosts:
    p = table.metric.p
    return UnitCosts(
        per_node=costs.visiting_node(term_for(p), n_rows, table.n_features),
        per_row=costs.confirming_in_leaf(p, table.n_features),
    )


class TreeSearcher(Searcher):
    """A KD-tree of the distinct rows."""

    def __init__(self, table: Table, n_threads: int) -> None:
        assert table.transform is not None
        transform = table.transform
        p = table.metric.p
        growth = summation_growth(p, table.n_features) * transform.growth
        # A term may underflow, and so may a scaled difference before it is raised to the power.
        underflow = UNDERFLOW + 2.0 ** (-120 * summed_power(p))
        self._measure = _Measure(
            factors=transform.factors,
            term=term_for(p),
            bound=Bound(transform.scale, transform.distance_power, growth),
            floor=2 * table.n_features * underflow + 2 * transform.floor,
            formula=table.metric.formula,
            next_copy=table.ties.next_copy,
        )
        self._table = table
        self.unit_costs = _unit_costs(table, table.n_distinct)

        distinct = table.ties.distinct
        rows = table.matrix[distinct] if distinct.size else table.matrix
        rows = plain(rows, lossless_float(rows.dtype))
        if not np.isfinite([rows.min(), rows.max()]).all():
            raise NotFiniteError
        order, self._splits = partition(rows, transform.factors, n_threads)
        self._tree = build_tree(rows, order, n_threads)
        if distinct.size:
            self._tree.order[:] = distinct[order]

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Offer a plan wherever there is a transform. Beyond a few features, it needs a trial."""
        if table.transform is None:
            return
        n_used_features = np.count_nonzero(table.transform.factors)
        yield Plan(
            TREE_PLAN,
            cls,
            per_query=_unit_costs(table, table.n_distinct).per_node,
            per_call=costs.STARTING_SEARCH,
            setup=costs.building_tree(table.n_distinct, table.n_features),
            can_stream=False,
            trial_cost=None if n_used_features <= _MAX_FEATURES_WITHOUT_TRIAL else 0.0,
        )

    def search(
        self, queries: Array, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query, and give the cost of the nodes and rows that it visited."""
        queries = plain(queries, np.float64)
        n_workers = worth_waking(n_threads, 1000 * len(queries))
        scratch = np.zeros((n_workers, _ROW_START + queries.shape[1] + 8))
        pending = self._visiting_order(queries, n_workers)
        # A launch ends in time to check the budget and to answer Ctrl-C, whatever the queries are.
        max_cost = max(budget / 3 / n_workers, costs.MAX_PER_LAUNCH / 8)
        max_cost = min(max_cost, 2 * costs.MAX_PER_LAUNCH)
        cost = 0.0
        while True:
            job = _TreeJob(queries, pending, *self.unit_costs, max_cost)
            n_tasks = ceil_div(len(pending), _QUERIES_PER_TASK)
            _search_queries(n_tasks, n_workers, job, self._tree, self._measure, scratch, collector)
            spent = scratch[:, 0].tolist()
            cost += sum(spent)
            if max(spent) <= max_cost:
                return cost  # no worker stopped early
            pending = pending[pending != _DONE]
            if pending.size == 0:
                return cost
            if should_give_up(cost, budget, 1 - len(pending) / len(queries)):
                return math.inf
            scratch[:, 0] = 0

    def _visiting_order(self, queries: Array, n_workers: int) -> Array:
        """Put nearby queries together, so that they find their leaves in the cache."""
        if len(queries) < _MIN_QUERIES_TO_SORT:
            return np.arange(len(queries))
        depth = (len(self._splits.axes) - 1).bit_length()
        regions = np.zeros(len(queries), np.uint16)  # NumPy sorts this dtype by radix
        n_tasks = ceil_div(len(queries), _QUERIES_PER_TASK)
        _locate(n_tasks, n_workers, self._splits, queries, depth, regions)
        return np.argsort(regions, kind="stable")

    def _count_nodes(self, queries: Array, radii: Array) -> float:
        counting = copy(self)
        counting.unit_costs = UnitCosts(per_node=1.0, per_row=0.0)
        return counting.search(queries, within_radius(radii, 1), 1)

    def forecast(self, queries: Array, radii: Array, n_rows: int, k: int) -> float:
        """Extrapolate the nodes visited, by a power law through this tree and a smaller one."""
        n_sampled = self._table.n_distinct
        eighth = TreeSearcher(self._table.sample(np.arange(ceil_div(n_sampled, 8))), 1)
        in_sample = self._count_nodes(queries, radii)
        in_eighth = eighth._count_nodes(queries, radii)
        exponent = min(max(math.log(in_sample / in_eighth, 8), 0), 1)
        n_nodes = in_sample / len(queries) * (n_rows / n_sampled) ** exponent
        unit_costs = _unit_costs(self._table, n_rows)
        return n_nodes * unit_costs.per_node + k * math.log2(n_nodes + 1) * unit_costs.per_row
