"""Searches a KD-tree, nearest box first.

Gaps to boxes and to rows are taken in float64 from the original coordinates, then scaled and
summed in float32. So a total has only the relative error of `growth_of`, however far the data
lies from the origin. A box's gaps are at most those of any row in it. A box or row is skipped only
if its total is strictly beyond the limit, so a tie on a boundary is always confirmed.

Totals are compared as *keys*: their bits, with the last four replaced by the lane. One minimum then
finds the nearest child and names it. A limit has those four bits set, so it loses nothing.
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
from ..collectors import Collector, clear, finish, radius_of, within_radius
from ..exact.distance import Formula, distance
from ..exact.rows import NotFiniteError
from ..exact.ties import collect_copies, first_allowed
from ..scan.accumulation import UNDERFLOW, accumulation_for, add_gap, growth_of
from ..searcher import Bound, Plan, Searcher, is_over, threshold_of
from ..table import Table
from .build import FAN, Splits, Tree, build_tree, partition

TREE = "KD-tree"
_QUERIES_PER_TASK = 128
_MIN_QUERIES_TO_SORT = 512
_CELL_BITS = 10
_ALWAYS_WINS = 4  # features, up to which a tree needs no trial
_SPENT, _PENDING = 8, 5 * FAN  # words of scratch: a tally, and the keys on each level
_NO_KEY = 1 << 32  # beyond every limit


class _Rules(NamedTuple):
    """How to total gaps, and how to confirm a row. A total, less `floor`, is a lower bound."""

    factors: Array
    accumulation: int
    bound: Bound
    floor: float
    formula: Formula
    next_copy: Array


@jit(inline=True)
def _limit(rules: _Rules, farthest: float) -> int:
    """Give the highest key of anything within a distance."""
    total = np.float32(threshold_of(rules.bound, farthest) + rules.floor)
    return signed(np.float32(total).view(np.uint32)) | FAN - 1


@jit(inline=True)
def _keys(rules: _Rules, lows: Array, highs: Array, query: Array, are_points: bool) -> Any:
    total = splat(np.float32(0), FAN)
    for j in range(query.size):
        if rules.factors[j] > 0:
            gaps = convert(load(lows, j * FAN, FAN), np.float64) - query[j]
            if not are_points:
                beyond = splat(query[j], FAN) - convert(load(highs, j * FAN, FAN), np.float64)
                gaps = maximum(maximum(gaps, beyond), 0.0)
            scaled = convert(gaps * rules.factors[j], np.float32)
            total = add_gap(rules.accumulation, rules.bound.power, total, scaled)
    return sort_keys(total)


@jit(inline=True)
def _next_key(keys: Any, least: int) -> int:
    """Give the first key from `least` on. Earlier ones wrap around, to beyond every limit."""
    return signed(fold_min(keys - least)) + least


@jit(inline=True)
def _search_leaf(
    tree: Tree,
    rules: _Rules,
    query: Array,
    q: int,
    node: int,
    limit: int,
    row: Array,
    collector: Collector,
) -> tuple[int, int]:
    """Confirm rows nearest first, so that they seldom displace each other.

    Give the new limit, and the number confirmed.
    """
    leaf, n_confirmed = tree.leaves[node], 0
    prefetch(tree.order, node * FAN)
    keys = _keys(rules, leaf, leaf, query, True)
    key = _next_key(keys, signed(0))
    while key <= limit:
        lane = key % FAN
        key = _next_key(keys, key + 1)
        place = node * FAN + lane
        number = signed(tree.order[place]) if place < tree.order.size else -1
        number = first_allowed(collector, number, rules.next_copy)
        if number >= 0:
            for j in range(row.size):
                row[j] = leaf[j, unsigned(lane)]
            gap = distance(query, row, rules.formula)
            collect_copies(collector, q, gap, number, rules.next_copy)
            limit, n_confirmed = _limit(rules, radius_of(collector, q)), n_confirmed + 1
    return limit, n_confirmed


@jit(inline=True)
def _search_one(
    tree: Tree,
    rules: _Rules,
    query: Array,
    q: int,
    pending: Array,
    row: Array,
    collector: Collector,
) -> tuple[int, int]:
    """Walk the tree, and count the boxes opened and the rows confirmed.

    `pending` holds, level by level, the keys of the open node's children.
    """
    top, limit = tree.sizes.size - 1, _limit(rules, radius_of(collector, q))
    level, node, n_opened, n_confirmed = top, 0, 0, 0
    while True:
        n_opened += 1
        if level:
            box = tree.starts[level] + node
            keys = _keys(rules, tree.boxes.lows[box], tree.boxes.highs[box], query, False)
            store(pending, level * FAN, keys)
            key = _next_key(keys, signed(0))
        else:
            limit, count = _search_leaf(tree, rules, query, q, node, limit, row, collector)
            key, n_confirmed = _NO_KEY, n_confirmed + count

        while key > limit or node * FAN + key % FAN >= tree.sizes[level - 1]:
            if key > limit:
                if level == top:
                    return n_opened, n_confirmed
                level, node, lane = level + 1, node // FAN, node % FAN
                key = signed(load_like(pending, level * FAN + lane, np.uint32(0)))
            key = _next_key(load_like(pending, level * FAN, splat(np.uint32(0), FAN)), key + 1)
        level, node = level - 1, node * FAN + key % FAN


@jit(inline=True)
def _prefetch_query(queries: Array, collector: Collector, q: int) -> None:
    """Queries are visited out of order, so the CPU cannot foresee where the next one lies."""
    k = collector.indices.shape[1]
    prefetch(queries, q * queries.shape[1])
    prefetch(collector.counts, q)
    for place in (q * k, q * k + k // 2, q * k + k - 1):
        prefetch(collector.distances, place)
        prefetch(collector.indices, place)


@Parallel
@jit(internal=True)
def _search(
    worker: int,
    queue: Array,
    visits: Array,
    tree: Tree,
    rules: _Rules,
    queries: Array,
    prices: tuple[float, float, float],
    scratch: Array,
    collector: Collector,
) -> None:
    """Search the queries listed in `visits`, and mark each with -1, until a budget is spent."""
    spent, own = scratch[worker], scratch[worker, _SPENT:]
    pending, row = own[:_PENDING], own[_PENDING : _PENDING + queries.shape[1]]
    opening, confirming, budget = prices
    for task in claim(queue):
        some = visits[task * _QUERIES_PER_TASK : (task + 1) * _QUERIES_PER_TASK]
        for i, q in enumerate(some):
            _prefetch_query(queries, collector, some[min(i + 1, some.size - 1)])
            clear(collector, q)
            n_opened, n_confirmed = _search_one(tree, rules, queries[q], q, pending, row, collector)
            finish(collector, q)
            some[i] = -1
            spent[0] += n_opened * opening + n_confirmed * confirming
            if spent[0] > budget:
                return


@Parallel
@jit(internal=True)
def _locate(
    worker: int, queue: Array, splits: Splits, queries: Array, depth: int, cells: Array
) -> None:
    """Number the cell in which each query falls, by the tree's first few splits."""
    last, shift = splits.axes.size - 1, max(depth - _CELL_BITS, 0)
    for task in claim(queue):
        span = slice(task * _QUERIES_PER_TASK, (task + 1) * _QUERIES_PER_TASK)
        some, their_cells = queries[span], cells[span]
        for bit in range(depth - shift - 1, -1, -1):  # level by level, so that lookups overlap
            for q in range(len(some)):
                right = (signed(their_cells[q]) + (1 << bit)) << shift
                plane = unsigned(min(right, last))
                beyond = some[q, unsigned(splits.axes[plane])] >= splits.values[plane]
                their_cells[q] |= signed(beyond) << bit


class TreeSearcher(Searcher):
    """A KD-tree."""

    def __init__(self, table: Table, n_threads: int) -> None:
        assert table.transform is not None
        transform, ties, n_features = table.transform, table.ties, table.n_features
        accumulation, power = accumulation_for(table.metric.p)
        growth = growth_of(accumulation, power, n_features) * transform.growth
        bound = Bound(transform.scale, transform.reach_power, growth)
        floor = 2 * n_features * (UNDERFLOW + 2.0 ** (-120 * power)) + 2 * transform.floor
        self._table = table
        self.prices = self._costs(accumulation, table.n_distinct)
        self._rules = _Rules(
            transform.factors, accumulation, bound, floor, table.metric.formula, ties.next_copy
        )
        rows = table.matrix[ties.distinct] if ties.distinct.size else table.matrix
        rows = plain(rows, lossless_float(rows.dtype))
        if not np.isfinite([rows.min(), rows.max()]).all():
            raise NotFiniteError
        order, self._splits = partition(rows, transform.factors, n_threads)
        self._tree = build_tree(rows, order, n_threads)
        if ties.distinct.size:
            order[:] = ties.distinct[order]

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Apply wherever there is a transform; beyond a few features, if a trial agrees."""
        n_rows, n_features = table.n_distinct, table.n_features
        if table.transform is not None:
            opening = costs.opening(accumulation_for(table.metric.p)[0], n_rows, n_features)
            yield Plan(
                TREE,
                cls,
                per_query=opening,
                per_call=costs.STARTING,
                setup=costs.building_tree(n_rows, n_features),
                streams=False,
                trial=None if np.count_nonzero(table.transform.factors) <= _ALWAYS_WINS else 0.0,
            )

    def _costs(self, accumulation: int, n_rows: int) -> tuple[float, float]:
        p, n_features = self._table.metric.p, self._table.n_features
        return costs.opening(accumulation, n_rows, n_features), costs.listing(p, n_features)

    def search(
        self, queries: Array, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query."""
        points, n_workers = plain(queries, np.float64), worth_waking(n_threads, 1000 * len(queries))
        scratch = np.empty((n_workers, _SPENT + _PENDING + points.shape[1] + 8))
        visits, cost = self._visiting_order(points, n_workers), 0.0
        # Each launch ends in time for Ctrl-C, whatever its queries hold.
        step = min(max(budget / 3 / n_workers, costs.SAFE_STEP / 8), 2 * costs.SAFE_STEP)
        job = self._tree, self._rules, points, (*self.prices, step), scratch, collector
        while True:
            scratch[:, 0], n_tasks = 0, ceil_div(len(visits), _QUERIES_PER_TASK)
            _search(n_tasks, n_workers, visits, *job)
            spent = scratch[:, 0].tolist()
            cost += sum(spent)
            if max(spent) <= step or not len(visits := visits[visits >= 0]):
                return cost
            if is_over(cost, budget, 1 - len(visits) / len(points)):
                return math.inf

    def _visiting_order(self, queries: Array, n_workers: int) -> Array:
        """Put nearby queries together, so that they find their leaves in the cache."""
        if len(queries) < _MIN_QUERIES_TO_SORT:
            return np.arange(len(queries))
        depth = (len(self._splits.axes) - 1).bit_length()
        cells = np.zeros(len(queries), np.uint16)  # which NumPy sorts by radix
        n_tasks = ceil_div(len(queries), _QUERIES_PER_TASK)
        _locate(n_tasks, n_workers, self._splits, queries, depth, cells)
        return np.argsort(cells, kind="stable")

    def forecast(self, probes: Array, radii: Array, n_rows: int, k: int) -> float:
        """Scale up the boxes opened, by the power law through this tree and a smaller one."""
        n_sampled = self._table.n_distinct
        eighth = self._table.sample(np.arange(ceil_div(n_sampled, 8)))
        trees, lists = (copy(self), TreeSearcher(eighth, 1)), within_radius(radii, 1)
        trees[0].prices = trees[1].prices = 1.0, 0.0  # so that their costs count boxes
        n_here, n_there = (tree.search(probes, lists, 1) for tree in trees)
        exponent = min(max(math.log(n_here / n_there, 8), 0), 1)
        n_boxes = n_here / len(probes) * (n_rows / n_sampled) ** exponent
        opening, listing = self._costs(self._rules.accumulation, n_rows)
        return n_boxes * opening + k * math.log2(n_boxes + 1) * listing
