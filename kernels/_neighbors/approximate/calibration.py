"""Learns the cells of some rows, and the limits with which a search reaches a recall.

A random sample of the rows is held out: it has no part in k-means, and is masked out while it
serves as the queries. An exact search gives their true neighbours. A search finds such a neighbour
if it visits its cell, so each has a lowest limit that would find it. The limit for a recall is a
quantile of those.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array
from ..collectors import k_best
from ..exact.rows import RawRows, as_raw_rows
from ..metrics import Metric
from ..metrics.standard import Cosine
from ..table import Table
from .cells import Cells, is_inner_product
from .kmeans import assign_all, learn_centres, max_length, points_of
from .searcher import CellSearcher, frame_of

_CELLS_PER_ROOT = 4  # times the square root of the number of rows
_MIN_ROWS_PER_CELL = 64  # on average; smaller cells would leave much of their panels empty
_SAMPLED_PER_CELL = 40
_ROWS_FOR_FRAME = 257
_MAX_QUERIES = 1536
_MIN_ROWS_PER_QUERY = 12
_MAX_K = 1024
_MIN_ROWS_PER_NEIGHBOR = 128  # a longer list is searched exactly
_STANDARD_ERRORS = 3  # by which the measured recall must exceed the one that was asked for
_MIN_MISSES = 3  # a sample can vouch for no recall at which it expects fewer missed neighbours
_MISSES_PER_STEP = 0.97
_MIN_LIMIT_RATIO = 0.88  # of the limit for k to that for 2 k
_QUERIES_FOR_SHARE = 128
_MAX_VISITED_SHARE = 0.4  # of the rows; beyond this an exact search is about as fast
_USUAL_K = 8  # if approximating does not pay for this k, there are no cells


class _Level(NamedTuple):
    """The result of calibrating for one k."""

    k: int
    limit: float
    recall: float
    visited_share: float


class _Targets(NamedTuple):
    """Some cells for each query."""

    scores: Array
    reaches: Array


class _Trial:
    """Searches for the held-out rows, and compares the results with their true neighbours."""

    def __init__(
        self,
        searcher: CellSearcher,
        queries: Array,
        allowed: Array,
        cells_of_rows: Array,
        n_threads: int,
    ) -> None:
        self._queries = queries
        self._allowed = allowed
        n_rows = np.count_nonzero(allowed)
        self._n_threads = n_threads
        self.max_k = min(2 ** int(math.log2(n_rows / _MIN_ROWS_PER_NEIGHBOR)), _MAX_K)
        # With limits of zero, a search ends after its first pass. With none, it is exact.
        self._first_pass = searcher.with_limits(np.zeros(4 * self.max_k))
        exact = searcher.with_limits(np.empty(0))

        truth = k_best(len(queries), self.max_k, self._allowed)
        chunks = exact.search_in_chunks(self._queries, truth, n_threads)
        scores = np.concatenate([space.scores for space in chunks])
        true_cells = cells_of_rows[truth.indices]
        sizes = np.bincount(cells_of_rows[allowed], minlength=scores.shape[1])
        reaches = _reaches(scores)
        self._neighbors = _Targets(
            np.take_along_axis(scores, true_cells, axis=1),
            np.take_along_axis(reaches, true_cells, axis=1),
        )
        self._cells = _Targets(scores[:_QUERIES_FOR_SHARE], reaches[:_QUERIES_FOR_SHARE])
        self._shares = sizes / n_rows

    def level(self, k: int, recall: float, min_limit: float) -> _Level | None:
        """Find the lowest limit that reaches a recall for one k. Give None if none surely does."""
        lists = k_best(len(self._queries), k, self._allowed)
        chunks = self._first_pass.search_in_chunks(self._queries, lists, self._n_threads)
        routes = np.concatenate([space.routes for space in chunks])
        needed = _needed_limits(
            self._neighbors.scores[:, :k], self._neighbors.reaches[:, :k], routes
        )
        limit = max(_lowest_limit(needed, recall), min_limit)
        if limit == math.inf:
            return None
        is_visited = _needed_limits(*self._cells, routes[:_QUERIES_FOR_SHARE]) <= limit
        visited_share = (is_visited.mean(axis=0) * self._shares).sum()
        return _Level(k, limit, float(np.mean(needed <= limit)), float(visited_share))


def _reaches(scores: Array) -> Array:
    """Give ``(score - lowest score) * rank ** 0.25`` for each query and cell."""
    rank_factors = np.arange(1, scores.shape[1] + 1, dtype=np.float32) ** 0.25
    factors = np.empty_like(scores)
    np.put_along_axis(factors, np.argsort(scores, axis=1), rank_factors, axis=1)
    return (scores - scores.min(axis=1, keepdims=True)) * factors


def _needed_limits(scores: Array, reaches: Array, routes: Array) -> Array:
    """Give the lowest limit at which each query would visit each of some cells."""
    with np.errstate(all="ignore"):
        limits = reaches / routes["span"][:, np.newaxis]
    limits[np.isnan(limits)] = math.inf
    limits[scores <= routes["first_cutoff"][:, np.newaxis]] = 0
    return limits


def _lowest_limit(needed: Array, recall: float) -> float:
    """Give the lowest limit whose recall in the sample is safely above the one that is wanted."""
    n_queries = len(needed)
    ascending = np.sort(needed, axis=None)
    # Each step allows a few percent fewer misses.
    n_missed = int((1 - recall) * needed.size)
    while n_missed >= _MIN_MISSES:
        limit = ascending[-n_missed - 1]
        recalls = np.mean(needed <= limit, axis=1)
        # One more query, which finds nothing, keeps a sample with few misses from looking certain.
        variance = recalls.var() + 1 / n_queries
        if recalls.mean() - _STANDARD_ERRORS * math.sqrt(variance / n_queries) >= recall:
            return float(limit)
        n_missed = int(_MISSES_PER_STEP * n_missed)
    return math.inf


def _fit_frame(rows: RawRows, sample: Array, matrix: Array, metric: Metric) -> tuple[Array, float]:
    """Give the origin and the scale that put typical points around zero, at a moderate size."""
    if isinstance(metric, Cosine):
        unit_rows = points_of(rows, sample, frame_of(np.zeros(rows.n_features), 1.0, metric))
        return unit_rows.mean(axis=0, dtype=np.float64), 1.0
    values = matrix[sample].astype(np.float64)
    origin = np.sort(values, axis=0)[len(values) // 2]
    with np.errstate(all="ignore"):
        extent = np.median(np.abs(values - origin).max(axis=1))
        return origin, float(1 / extent)


def learn_cells(
    table: Table, is_used: Array, recall: float, n_threads: int
) -> tuple[Cells, CellSearcher] | None:
    """Learn and calibrate the cells of a surveyed table. Give None if they would not pay.

    Nothing is learned from a row that is not marked in `is_used`, such as a removed one.
    """
    if table.transform is None:
        return None
    matrix = table.matrix
    used = np.flatnonzero(is_used).astype(np.int32)
    n_rows = len(used)
    rows = as_raw_rows(matrix)
    n_cells = min(_CELLS_PER_ROOT * math.isqrt(n_rows), n_rows // _MIN_ROWS_PER_CELL)
    n_queries = min(_MAX_QUERIES, n_rows // _MIN_ROWS_PER_QUERY)
    n_drawn = n_queries + _SAMPLED_PER_CELL * n_cells
    drawn = np.random.default_rng(0).choice(used, n_drawn, replace=False)
    held_out = drawn[:n_queries]
    sample = drawn[n_queries:]

    origin, scale = _fit_frame(rows, sample[:_ROWS_FOR_FRAME], matrix, table.metric)
    longest = max_length(rows, used) if is_inner_product(table.metric) else 0.0
    if not (0 < scale < math.inf and longest < math.inf):
        return None  # most rows are equal, or their values are extreme
    frame = frame_of(origin, scale, table.metric)
    centres = learn_centres(rows, sample, n_cells, frame, n_threads)
    cells_of_rows = assign_all(rows, centres, frame, n_threads)
    sizes = np.bincount(cells_of_rows[used], minlength=len(centres))
    cells = Cells(origin, scale, longest, centres, sizes, limits=np.empty(0), recalls=np.empty(0))
    searcher = CellSearcher(table, cells, cells_of_rows, n_threads)

    is_searched = is_used.copy()
    is_searched[held_out] = False
    trial = _Trial(searcher, matrix[held_out], is_searched, cells_of_rows, n_threads)
    levels = _calibrate(trial, recall)
    if not levels or levels[-1].k < _USUAL_K:
        return None
    ks, limits, recalls, _ = zip(*levels, strict=True)
    every_k = np.arange(ks[-1] + 1)
    cells = cells._replace(
        limits=np.interp(every_k, ks, limits), recalls=np.interp(every_k, ks, recalls)
    )
    return cells, searcher.with_limits(cells.limits)


def _calibrate(trial: _Trial, recall: float) -> list[_Level]:
    """Calibrate for each power of two, up to the largest k for which approximating pays."""
    levels: list[_Level] = []
    k = trial.max_k
    while k >= 1:
        # Where rows come with near copies, a held-out row's first neighbours are far easier to find
        # than a new query's. So a limit may fall only slowly from that of the next larger k.
        min_limit = _MIN_LIMIT_RATIO * levels[0].limit if levels else 0.0
        level = trial.level(k, recall, min_limit)
        if level is not None and (levels or level.visited_share <= _MAX_VISITED_SHARE):
            levels.insert(0, level)
        k //= 2
    return levels
