"""Searches a KD-tree, nearest box first.

Gaps to boxes and to rows are taken in float64 from the original coordinates, then scaled and
summed in float32. So a total has only the relative error of `growth_of`, however far the data
lies from the origin. A box's gaps are at most those of any row in it. A box or row is skipped only
if its total is strictly beyond the limit, so a tie on a boundary is always confirmed.

Totals are compared as *keys*: their bits, with the last four replaced by the lane. One minimum then
finds the nearest child and names it. A limit has those four bits set, so it loses nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import (
    Array,
    Parallel,
    aligned_zeros,
    ceil_div,
    claim,
    jit,
    signed,
    unsigned,
    worth_waking,
)
from .._runtime.simd import convert, fold_min, load, maximum, prefetch, sort_keys, splat, store
from . import costs
from .metrics import Metric, minkowski
from .packing import Frame
from .screen import Screen
from .selection import Found, clear, finish, reach, record
from .shortlist import Exact, raised
from .terms import UNDERFLOW, add_gap, growth_of, term_for
from .tree_build import FAN, Splits, Tree, build_tree, partition

_QUERIES_PER_TASK = 128
_MIN_QUERIES_TO_SORT = 512
_CELL_BITS = 10
_NO_KEY = 1 << 32  # beyond every limit


class _Gauge(NamedTuple):
    """A row at distance D has a total of at most ``(scale * D) ** power * growth + floor``."""

    factors: Array
    term: int
    scale: float
    power: float
    growth: float
    floor: float


@jit(inline=True)
def _limit(gauge: _Gauge, distance: float) -> int:
    """Give the highest key of anything within a distance."""
    total = np.float32(raised(gauge.scale * distance, gauge.power) * gauge.growth + gauge.floor)
    return signed(np.float32(total).view(np.uint32)) | FAN - 1


@jit(inline=True)
def _keys(gauge: _Gauge, lows: Array, highs: Array, query: Array, are_points: bool) -> Any:
    total = splat(np.float32(0), FAN)
    for j in range(query.size):
        if gauge.factors[j] > 0:
            gaps = convert(load(lows, j * FAN, FAN), np.float64) - query[j]
            if not are_points:
                beyond = splat(query[j], FAN) - convert(load(highs, j * FAN, FAN), np.float64)
                gaps = maximum(maximum(gaps, beyond), 0.0)
            scaled = convert(gaps * gauge.factors[j], np.float32)
            total = add_gap(gauge.term, gauge.power, total, scaled)
    return sort_keys(total)


@jit(internal=True)
def _distance(query: Array, row: Array, metric: Metric) -> float:
    return minkowski(query, row, metric.p, metric.weights)


@jit(inline=True)
def _next_key(keys: Any, least: int) -> int:
    """Give the first key from `least` on. Earlier ones wrap around, to beyond every limit."""
    return signed(fold_min(keys - least)) + least


@jit(inline=True)
def _search_leaf(
    tree: Tree, gauge: _Gauge, exact: Exact, q: int, node: int, limit: int, found: Found
) -> int:
    """Confirm rows nearest first, so that they seldom displace each other; give the new limit."""
    query, leaf = exact.queries[q], tree.leaves[node]
    prefetch(tree.order, node * FAN)
    keys = _keys(gauge, leaf, leaf, query, True)
    key = _next_key(keys, signed(0))
    while key <= limit:
        lane = key % FAN
        key = _next_key(keys, key + 1)
        if node * FAN + lane < tree.order.size:
            distance = minkowski(query, leaf[:, lane], exact.metric.p, exact.metric.weights)
            record(found, q, distance, tree.order[node * FAN + lane])
            limit = _limit(gauge, reach(found, q))
    return limit


@jit(inline=True)
def _is_useless(
    tree: Tree, exact: Exact, q: int, level: int, node: int, lane: int, found: Found
) -> bool:
    """Say whether a child is padding, or holds only copies of a row that can no longer be kept."""
    if node * FAN + lane >= tree.sizes[level - 1]:
        return True
    box = tree.starts[level] + node
    if tree.boxes.points[box, lane] <= found.indices[q, -1] or found.radii.size:
        return False
    point = tree.boxes.lows[box, :, lane]
    return _distance(exact.queries[q], point, exact.metric) >= found.distances[q, -1]


@jit(inline=True)
def _search_one(
    tree: Tree, gauge: _Gauge, exact: Exact, q: int, pending: Array, found: Found
) -> None:
    """Walk the tree; ``pending[level]`` holds the keys of the open node's children."""
    query, top = exact.queries[q], tree.sizes.size - 1
    limit = _limit(gauge, reach(found, q))
    level, node = top, 0
    while True:
        found.effort[q] += 1
        if level:
            box = tree.starts[level] + node
            keys = _keys(gauge, tree.boxes.lows[box], tree.boxes.highs[box], query, False)
            store(pending, level * FAN, keys)
            key = _next_key(keys, signed(0))
        else:
            key, limit = _NO_KEY, _search_leaf(tree, gauge, exact, q, node, limit, found)

        while key > limit or _is_useless(tree, exact, q, level, node, key % FAN, found):
            if key > limit:
                if level == top:
                    return
                level, node, key = level + 1, node // FAN, signed(pending[level + 1, node % FAN])
            key = _next_key(load(pending, level * FAN, FAN), key + 1)
        level, node = level - 1, node * FAN + key % FAN


@jit(inline=True)
def _prefetch_query(exact: Exact, found: Found, q: int) -> None:
    """Queries are visited out of order, so the CPU cannot foresee where the next one lies."""
    k = found.indices.shape[1]
    prefetch(exact.queries, q * exact.queries.shape[1])
    prefetch(found.effort, q)
    for place in (q * k, q * k + k // 2, q * k + k - 1):
        prefetch(found.distances, place)
        prefetch(found.indices, place)


@Parallel
@jit()
def _search(
    worker: int,
    queue: Array,
    tree: Tree,
    gauge: _Gauge,
    exact: Exact,
    visits: Array,
    scratch: Array,
    found: Found,
) -> None:
    for task in claim(queue):
        some = visits[task * _QUERIES_PER_TASK : (task + 1) * _QUERIES_PER_TASK]
        for i, q in enumerate(some):
            _prefetch_query(exact, found, some[min(i + 1, some.size - 1)])
            clear(found.distances[q], found.indices[q])
            _search_one(tree, gauge, exact, q, scratch[worker], found)
            finish(found.distances[q], found.indices[q])


@Parallel
@jit()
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


class TreeScreen(Screen):
    """A KD-tree, for any Minkowski metric whose data has a usable `frame`."""

    description = "KD-tree"

    def __init__(self, rows: Array, metric: Metric, frame: Frame, n_threads: int) -> None:
        super().__init__(rows, metric)
        self._frame, n_features = frame, rows.shape[1]
        term, power = term_for(metric.p)
        growth = growth_of(term, power, n_features)
        floor = 2 * n_features * (UNDERFLOW + 2.0 ** (-120 * power))
        self._gauge = _Gauge(frame.factors, term, frame.scale, power, growth, floor)
        order, self._splits = partition(rows, frame.factors, n_threads)
        self._tree = build_tree(rows, order, n_threads)

    def search(self, queries: Array, found: Found, n_threads: int) -> None:
        """Fill a list for each query."""
        n_workers = worth_waking(n_threads, 1000 * len(queries))
        _search(
            ceil_div(len(queries), _QUERIES_PER_TASK),
            n_workers,
            self._tree,
            self._gauge,
            Exact(self.rows, queries, self.metric),
            self._visiting_order(queries, n_workers),
            aligned_zeros((n_workers, len(self._tree.sizes) + 2, FAN), np.uint32),
            found,
        )

    def _visiting_order(self, queries: Array, n_workers: int) -> Array:
        """Put nearby queries together, so that they find their leaves in the cache."""
        if len(queries) < _MIN_QUERIES_TO_SORT:
            return np.arange(len(queries))
        depth = (len(self._splits.axes) - 1).bit_length()
        cells = np.zeros(len(queries), np.uint16)  # which NumPy sorts by radix
        n_tasks = ceil_div(len(queries), _QUERIES_PER_TASK)
        _locate(n_tasks, n_workers, self._splits, queries, depth, cells)
        return np.argsort(cells, kind="stable")

    def cost(self, effort: float, n_rows: int, k: int) -> float:
        """Estimate the nanoseconds on one core for a query that opens `effort` boxes."""
        return costs.searching_tree(self._gauge.term, n_rows, self.rows.shape[1], effort, k)

    def forecast(self, probes: Array, radii: Array, n_rows: int, k: int) -> float:
        """Scale up the boxes opened, by the power law through this tree and a smaller one."""
        smaller = TreeScreen(self.rows[: ceil_div(len(self.rows), 8)], self.metric, self._frame, 1)
        effort = self._effort_within(probes, radii)
        growth = self._tree.sizes.sum() / smaller._tree.sizes.sum()
        exponent = math.log(effort / smaller._effort_within(probes, radii), max(growth, 2))
        return effort * (n_rows / len(self.rows)) ** min(max(exponent, 0), 1)
