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
_MIN_CELLS = 8  # k-means leaves fewer only if nearly all the rows are equal
_SAMPLED_PER_CELL = 40
_ROWS_FOR_FRAME = 257
_MAX_QUERIES = 1536
_MAX_SHORT_LIST = 16
_QUERIES_FOR_LONG_LISTS = 512  # which cost more to search, and whose recall varies less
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


class _Sample(NamedTuple):
    """The held-out rows, and the index in which they are searched."""

    queries: Array
    searcher: CellSearcher
    is_searched: Array  # a flag for each row
    cells_of_rows: Array


class _Trial:
    """Searches for some held-out rows, and compares the results with their true neighbours."""

    def __init__(self, sample: _Sample, n_queries: int, max_k: int, n_threads: int) -> None:
        self._queries = sample.queries[:n_queries]
        self._allowed = sample.is_searched
        self._n_threads = n_threads
        # With limits of zero, a search ends after its first pass. With none, it is exact.
        self._first_pass = sample.searcher.with_limits(np.zeros(4 * max_k))
        exact = sample.searcher.with_limits(np.empty(0))

        truth = k_best(len(self._queries), max_k, self._allowed)
        chunks = exact.search_in_chunks(self._queries, truth, n_threads)
        scores = np.concatenate([space.scores for space in chunks])
        reaches = _reaches(scores)
        true_cells = sample.cells_of_rows[truth.indices]
        self._true_scores = np.take_along_axis(scores, true_cells, axis=1)
        self._true_reaches = np.take_along_axis(reaches, true_cells, axis=1)

        self._some_scores = scores[:_QUERIES_FOR_SHARE]
        self._some_reaches = reaches[:_QUERIES_FOR_SHARE]
        sizes = np.bincount(sample.cells_of_rows[self._allowed], minlength=scores.shape[1])
        self._shares = sizes / sizes.sum()

    def level(self, k: int, recall: float, min_limit: float) -> _Level | None:
        """Find the lowest limit that reaches a recall for one k. Give None if none surely does."""
        lists = k_best(len(self._queries), k, self._allowed)
        chunks = self._first_pass.search_in_chunks(self._queries, lists, self._n_threads)
        routes = np.concatenate([space.routes for space in chunks])
        needed = _needed_limits(self._true_scores[:, :k], self._true_reaches[:, :k], routes)
        limit = max(_lowest_limit(needed, recall), min_limit)
        if limit == math.inf:
            return None
        some_routes = routes[:_QUERIES_FOR_SHARE]
        is_visited = _needed_limits(self._some_scores, self._some_reaches, some_routes) <= limit
        visited_share = (is_visited.mean(axis=0) * self._shares).sum()
        return _Level(k, limit, float(np.mean(needed <= limit)), float(visited_share))


def _reaches(scores: Array) -> Array:
    """Give ``(score - base score) * rank ** 0.25`` for each query and cell."""
    by_score = np.argsort(scores, axis=1)
    base_scores = np.take_along_axis(scores, by_score[:, 1:2], axis=1)
    factors = np.empty_like(scores)
    rank_factors = np.arange(1, scores.shape[1] + 1, dtype=np.float32) ** 0.25
    np.put_along_axis(factors, by_score, rank_factors, axis=1)
    return np.maximum(scores - base_scores, 0) * factors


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
    training = drawn[n_queries:]

    origin, scale = _fit_frame(rows, training[:_ROWS_FOR_FRAME], matrix, table.metric)
    longest = max_length(rows, used) if is_inner_product(table.metric) else 0.0
    if not (0 < scale < math.inf and longest < math.inf):
        return None  # most rows are equal, or their values are extreme
    frame = frame_of(origin, scale, table.metric)
    centres = learn_centres(rows, training, n_cells, frame, n_threads)
    if len(centres) < _MIN_CELLS:
        return None
    cells_of_rows = assign_all(rows, centres, frame, n_threads)
    sizes = np.bincount(cells_of_rows[used], minlength=len(centres))
    cells = Cells(origin, scale, longest, centres, sizes, limits=np.empty(0), recalls=np.empty(0))
    searcher = CellSearcher(table, cells, cells_of_rows, n_threads)

    is_searched = is_used.copy()
    is_searched[held_out] = False
    sample = _Sample(matrix[held_out], searcher, is_searched, cells_of_rows)
    levels = _calibrate(sample, recall, n_threads)
    if not levels or levels[-1].k < _USUAL_K:
        return None
    ks, limits, recalls, _ = zip(*levels, strict=True)
    every_k = np.arange(ks[-1] + 1)
    cells = cells._replace(
        limits=np.interp(every_k, ks, limits), recalls=np.interp(every_k, ks, recalls)
    )
    return cells, searcher.with_limits(cells.limits)


def _calibrate(sample: _Sample, recall: float, n_threads: int) -> list[_Level]:
    """Calibrate for each power of two, up to the largest k for which approximating pays."""
    n_rows = np.count_nonzero(sample.is_searched)
    max_k = min(2 ** int(math.log2(n_rows / _MIN_ROWS_PER_NEIGHBOR)), _MAX_K)
    trial = _Trial(sample, _QUERIES_FOR_LONG_LISTS, max_k, n_threads)
    levels: list[_Level] = []
    for exponent in reversed(range(max_k.bit_length())):
        k = 2**exponent
        if k == _MAX_SHORT_LIST and len(sample.queries) > _QUERIES_FOR_LONG_LISTS:
            trial = _Trial(sample, len(sample.queries), k, n_threads)
        # Where rows come with near copies, a held-out row's first neighbours are far easier to find
        # than a new query's. So a limit may fall only slowly from that of the next larger k.
        min_limit = _MIN_LIMIT_RATIO * levels[0].limit if levels else 0.0
        level = trial.level(k, recall, min_limit)
        if level is not None and (levels or level.visited_share <= _MAX_VISITED_SHARE):
            levels.insert(0, level)
    return levels
