"""Searches by the `Counted` metrics: each query against `RUN` rows at once, a lane each.

Cells that are 0 or 1 are packed into *words* of bits, and compared by population count. Where cells
are missing, the words mark those that are present. Squares are summed in the order of the columns.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._runtime import (
    CHUNK_BYTES,
    Array,
    Parallel,
    aligned_zeros,
    ceil_div,
    claim,
    dense,
    is_sparse,
    jit,
    paced,
    plain,
    signed,
    unsigned,
    worth_waking,
)
from .._runtime.vectors.simd import (
    at_most,
    common_bits,
    convert,
    load,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
)
from .collectors import (
    RUN,
    Collector,
    clear_all,
    collect,
    finish,
    gather_parts,
    is_allowed,
    radius_of,
    split,
)
from .exact.rows import NotFiniteError, is_mapped
from .metrics.counted import Hamming, Jaccard, NanEuclidean
from .searcher import Plan, Searcher
from .table import Table

BITS, SETS, CELLS, GAPS = range(4)  # Hamming on words, Jaccard, Hamming on cells, and nan_euclidean
_QUERIES_PER_TASK = 64
_BYTES_IN_L1 = 16 << 10
_SAFE_SUM = 1e-280  # a sum of squares above this has lost nothing that matters to underflow
_MAX_SPARSE_WIDTH = 4096  # beyond which only the columns that some queries use are laid out


class _Runs(NamedTuple):
    """Rows, with a leading axis over their runs and a last one over the lanes."""

    words: Array  # (runs, words, lanes)
    cells: Array  # (runs, columns, lanes) float64, or no columns
    sizes: Array  # (runs, lanes) the cells that differ from any query whatever its words or cells
    n_rows: int


class _Job(NamedTuple):
    kind: int
    queries: _Runs
    rows: _Runs
    width: int  # columns, whether laid out or not
    first_row: int


def _runs_of(rows: Any, kind: int, lanes: int, columns: Array | None) -> _Runs:
    def laid_out(matrix: Array, dtype: Any) -> Array:
        padded = np.pad(matrix, ((0, -len(matrix) % lanes), (0, 0)))
        out = aligned_zeros((len(padded) // lanes, matrix.shape[1], lanes), dtype)
        out[:] = padded.reshape(len(out), lanes, -1).transpose(0, 2, 1)
        return out

    matrix = dense(rows if columns is None else rows[:, columns])
    flags = ~np.isnan(matrix) if kind == GAPS else matrix.astype(bool, copy=False)
    sizes = np.zeros(len(matrix)) if kind in (CELLS, GAPS) else np.count_nonzero(flags, axis=1)
    if columns is not None:
        sizes = sizes + np.ravel((rows != 0).sum(axis=1)) - np.count_nonzero(flags, axis=1)
    packed = np.packbits(flags[:, : 0 if kind == CELLS else None], axis=1)
    words = plain(np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))), np.uint8).view(np.int64)
    cells = laid_out(matrix[:, : None if kind in (CELLS, GAPS) else 0], np.float64)
    return _Runs(
        laid_out(words, np.int64), cells, laid_out(sizes[:, None], np.float64), len(matrix)
    )


@jit(internal=True)
def _rescaled(query: Array, cells: Array, factor: float) -> float:
    """Sum in units of the largest gap, where squares overflow or vanish."""
    unit = total = 0.0
    for j in range(query.size):
        unit = abs(cells[j] - query[j]) if abs(cells[j] - query[j]) > unit else unit
    if unit == 0 or unit == math.inf:
        return unit
    unit = math.ldexp(0.5, math.frexp(unit)[1])
    for j in range(query.size):
        gap = (cells[j] - query[j]) / unit
        total += gap * gap if gap == gap else 0.0
    return unit * math.sqrt(total * factor)


@jit(inline=True)
def _fractions(job: _Job, query: int, run: int) -> tuple[Any, Any]:
    """Give the sums and the counts of a run's rows."""
    kind, queries, rows, width, _ = job
    words, cells, common = queries.words[query], queries.cells[query], splat(0, RUN)
    for j in range(len(words)):
        common = common + common_bits(load(rows.words[run], RUN * j, RUN), words[j, 0])
    both = convert(convert(common, np.int32), np.float64)
    totals = load(rows.sizes, RUN * run, RUN) + queries.sizes[query, 0, 0]
    if kind == GAPS:
        for j in range(len(cells)):
            gaps = load(rows.cells[run], RUN * j, RUN) - cells[j, 0]
            totals = totals + maximum(gaps * gaps, 0.0)  # which drops NaN
        return totals, both
    if kind == SETS:
        return totals - both - both, totals - both
    for j in range(len(cells)):
        gaps = abs(load(rows.cells[run], RUN * j, RUN) - cells[j, 0])
        totals = totals + minimum(gaps * 1e300 * 1e300, 1.0)
    return totals - both - both, splat(float(width), RUN)


@jit(inline=True)
def _gap_distance(total: float, count: float, width: int, query: Array, cells: Array) -> float:
    if count == 0:
        return math.inf
    is_safe = _SAFE_SUM < total / count < 1e280
    return math.sqrt(total / count * width) if is_safe else _rescaled(query, cells, width / count)


@jit(inline=True)
def _offer(job: _Job, query: int, run: int, held: Array, collector: Collector, at: int) -> None:
    """Hand a list those rows of a run that are near enough."""
    kind, queries, rows, width, first_row = job
    (sums, counts), radius = _fractions(job, query, run), radius_of(collector, at)
    reach = (radius * radius / width if kind == GAPS else radius) * (1 + 1e-9)
    near = at_most(sums - counts * reach, _SAFE_SUM) if reach < 1e280 else -1
    near &= (1 << min(rows.n_rows - RUN * signed(run), RUN)) - 1
    if near:
        store(held, 0, sums)
        store(held, RUN, counts)
    while near:
        i, near = lowest_bit(near), near & near - 1
        row, total, count = first_row + RUN * signed(run) + i, held[0, i], held[1, i]
        if is_allowed(collector, row):
            distance = total / max(count, 1.0)
            if kind == GAPS:
                cells = queries.cells[query, :, 0], rows.cells[run, :, i]
                distance = _gap_distance(total, count, width, *cells)
            collect(collector, at, distance, row)


@Parallel
@jit(internal=True)
def _compare(
    worker: int,
    queue: Array,
    job: _Job,
    block: int,
    step: int,
    is_last: bool,
    scratch: Array,
    collector: Collector,
) -> None:
    """Task t compares query block ``t // n_parts`` with part ``t % n_parts`` of the rows."""
    n_queries, n_runs, held = job.queries.n_rows, len(job.rows.words), scratch[worker]
    n_parts = len(collector.counts) // n_queries
    for task in claim(queue):
        part, top = task % n_parts, task // n_parts * block
        some, base = range(top, min(top + block, n_queries)), part * n_queries
        stop = n_runs * (part + 1) // n_parts
        for start in range(n_runs * part // n_parts, stop, step):
            for query in some:
                at = unsigned(base + query)
                for run in range(start, min(start + step, stop)):
                    _offer(job, unsigned(query), unsigned(run), held, collector, at)
        if is_last:
            for query in some:
                finish(collector, base + query)


def _are_flags(rows: Any) -> bool:
    cells = rows.data if is_sparse(rows) else rows
    return cells.dtype == bool or bool(((cells == 0) | (cells == 1)).all())


class Cellwise(Searcher):
    """A distance to every row. Blocks of rows are laid out, and kept unless they are large."""

    def __init__(self, table: Table, n_threads: int) -> None:
        self._rows, self._metric, self._kept = table.matrix, table.metric, dict[Any, Any]()

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Apply to any rows. There is no other way, so its cost does not matter."""
        yield Plan("comparison of bits and cells", cls, 0, collecting=0)

    def _kind(self, rows: Any) -> int:
        if isinstance(self._metric, Hamming):
            return BITS if _are_flags(rows) else CELLS
        return SETS if isinstance(self._metric, Jaccard) else GAPS

    def _block(self, span: slice, least: int, columns: Array | None) -> tuple[int, _Runs]:
        """Lay out rows for queries that need at `least` some kind."""
        if (block := self._kept.get((span.start, least))) is None:
            rows = self._rows[span]
            if least != GAPS and not (is_sparse(rows) or np.isfinite(rows).all()):
                raise NotFiniteError
            kind = max(self._kind(rows), least)
            block = kind, _runs_of(rows, kind, RUN, columns)
            size = 4 * rows.data.nbytes if is_sparse(rows) else 0 if is_mapped(rows) else math.inf
            if columns is None and block[1].cells.nbytes <= size:
                self._kept[span.start, least] = block
        return block

    def _search(self, queries: Any, columns: Array | None, out: Collector, n_threads: int) -> None:
        (n_rows, width), n_queries = self._rows.shape, queries.shape[0]
        n_columns, least = width if columns is None else len(columns), self._kind(queries)
        n_workers = worth_waking(n_threads, n_queries * n_rows * ceil_div(n_columns, 64))
        parts, laid_out = split(out, n_workers if n_queries < n_workers else 1), {}
        block = min(_QUERIES_PER_TASK, ceil_div(n_queries, n_workers))
        n_tasks = ceil_div(n_queries, block) * (len(parts.counts) // n_queries)
        held = np.empty((n_workers, 3, RUN))
        size = RUN * ceil_div(CHUNK_BYTES // 4, RUN * n_columns)
        clear_all(parts)
        for first in range(0, n_rows, size):
            kind, rows = self._block(slice(first, first + size), least, columns)
            if kind not in laid_out:
                laid_out[kind] = _runs_of(queries, kind, 1, columns)
            step = ceil_div(_BYTES_IN_L1, rows.words[0].nbytes + rows.cells[0].nbytes)
            job = _Job(kind, laid_out[kind], rows, width, first)
            _compare(n_tasks, n_workers, job, block, step, first + size >= n_rows, held, parts)
        gather_parts(out, parts)

    def search(
        self, queries: Any, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query."""
        n_queries, width = queries.shape
        is_wide = is_sparse(self._rows) and width > _MAX_SPARSE_WIDTH
        is_wide = is_wide and not isinstance(self._metric, NanEuclidean)
        most = _QUERIES_PER_TASK if is_wide else CHUNK_BYTES // (8 * width) + 1
        for some in paced(n_queries, most if is_wide else 16 * _QUERIES_PER_TASK, most):
            columns = np.union1d(queries[some].nonzero()[1], [0]) if is_wide else None
            self._search(queries[some], columns, collector.some(some), n_threads)
        return 0.0
