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


class _Candidates(NamedTuple):
    """Some cells for each query. Both arrays have a row for each query."""

    scores: Array
    reaches: Array  # ``(score - base score) * rank ** 0.25``


def _candidates(scores: Array, all_scores: Array) -> _Candidates:
    """Find the reaches of some cells, from their scores and those of all the cells."""
    ascending = np.sort(all_scores, axis=1)
    pairs = zip(ascending, scores, strict=True)
    ranks = np.array([row.searchsorted(some) for row, some in pairs], np.float32) + 1
    base_scores = ascending[:, 1:2]
    return _Candidates(scores, np.maximum(scores - base_scores, 0) * ranks**0.25)


class _Truth(NamedTuple):
    """The cells of the true neighbours of the held-out rows, from the nearest neighbour on."""

    long_lists: _Candidates  # for the first queries
    short_lists: _Candidates  # for all the queries
    every_cell: _Candidates  # for the first few queries


def _find_truth(sample: _Sample, max_k: int, n_threads: int) -> _Truth:
    exact = sample.searcher.with_limits(np.empty(0))  # with no limits, a search visits every cell

    def search(queries: Array, k: int) -> tuple[Array, Array]:
        lists = k_best(len(queries), k, sample.is_searched)
        chunks = exact.search_in_chunks(queries, lists, n_threads)
        scores = np.concatenate([space.scores for space in chunks])
        true_cells = sample.cells_of_rows[lists.indices]
        return np.take_along_axis(scores, true_cells, axis=1), scores

    true_scores, scores = search(sample.queries[:_QUERIES_FOR_LONG_LISTS], max_k)
    long_lists = _candidates(true_scores, scores)
    every_cell = _candidates(scores[:_QUERIES_FOR_SHARE], scores[:_QUERIES_FOR_SHARE])
    if len(sample.queries) <= _QUERIES_FOR_LONG_LISTS:
        return _Truth(long_lists, long_lists, every_cell)
    rest = _candidates(*search(sample.queries[_QUERIES_FOR_LONG_LISTS:], _MAX_SHORT_LIST))
    short_lists = _Candidates(
        scores=np.vstack([long_lists.scores[:, :_MAX_SHORT_LIST], rest.scores]),
        reaches=np.vstack([long_lists.reaches[:, :_MAX_SHORT_LIST], rest.reaches]),
    )
    return _Truth(long_lists, short_lists, every_cell)


class _Trials:
    """Searches for the held-out rows, and compares the results with their true neighbours."""

    def __init__(self, sample: _Sample, max_k: int, n_threads: int) -> None:
        self._sample = sample
        self._n_threads = n_threads
        self._truth = _find_truth(sample, max_k, n_threads)
        # With limits of zero, a search ends after its first pass.
        self._first_pass = sample.searcher.with_limits(np.zeros(4 * max_k))
        n_scores = self._truth.every_cell.scores.shape[1]
        sizes = np.bincount(sample.cells_of_rows[sample.is_searched], minlength=n_scores)
        self._shares = sizes / sizes.sum()

    def level(self, k: int, recall: float, min_limit: float) -> _Level | None:
        """Find the lowest limit that reaches a recall for one k. Give None if none surely does."""
        true_cells = self._truth.short_lists if k <= _MAX_SHORT_LIST else self._truth.long_lists
        routes = self._routes(len(true_cells.scores), k)
        needed = _needed_limits(true_cells.scores[:, :k], true_cells.reaches[:, :k], routes)
        limit = max(_lowest_limit(needed, recall), min_limit)
        if limit == math.inf:
            return None
        is_visited = _needed_limits(*self._truth.every_cell, routes[:_QUERIES_FOR_SHARE]) <= limit
        visited_share = (is_visited.mean(axis=0) * self._shares).sum()
        return _Level(k, limit, float(np.mean(needed <= limit)), float(visited_share))

    def _routes(self, n_queries: int, k: int) -> Array:
        queries = self._sample.queries[:n_queries]
        lists = k_best(n_queries, k, self._sample.is_searched)
        chunks = self._first_pass.search_in_chunks(queries, lists, self._n_threads)
        return np.concatenate([space.routes for space in chunks])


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
    shuffled = np.random.default_rng(0).permutation(used)
    held_out = shuffled[:n_queries]
    training = shuffled[n_queries:]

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
    trials = _Trials(sample, max_k, n_threads)
    levels: list[_Level] = []
    for exponent in reversed(range(max_k.bit_length())):
        k = 2**exponent
        # Where rows come with near copies, a held-out row's first neighbours are far easier to find
        # than a new query's. So a limit may fall only slowly from that of the next larger k.
        min_limit = _MIN_LIMIT_RATIO * levels[0].limit if levels else 0.0
        level = trials.level(k, recall, min_limit)
        if level is not None and (levels or level.visited_share <= _MAX_VISITED_SHARE):
            levels.insert(0, level)
    return levels
