"""The searcher for Hamming, Jaccard and nan_euclidean distance, which also defines them.

Each is a sum over the columns, divided by a count of columns. Nothing is screened: a query is
compared with a *run* of 32 rows at once, one in each vector lane.

Values that are 0 or 1 are packed into 64-bit words, and compared by population count. For
nan_euclidean, the bits mark the values that are present, and the squares are summed in the order of
the columns.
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
    RUN_LENGTH,
    Collector,
    clear_all,
    collect,
    current_radius,
    finish,
    is_allowed,
    lists_for_parts,
    merge_parts,
)
from .exact.minkowski import MIN_SAFE_SUM
from .exact.rows import NotFiniteError, is_mapped
from .metrics.counting import Jaccard, NanEuclidean
from .searcher import Plan, Searcher
from .table import Table

# The ways to compare a query with a row.
_HAMMING_BITS = 0  # if both hold only 0 and 1
_HAMMING_VALUES = 1
_JACCARD = 2
_NAN_EUCLIDEAN = 3

_QUERIES_PER_TASK = 64
_BYTES_IN_L1 = 16 << 10
_MAX_SAFE_SUM = 1e280
_MAX_SPARSE_WIDTH = 4096  # of wider sparse rows, only the columns that queries use are laid out
_SUM, _COUNT = range(2)  # the rows of a worker's scratch


class _Runs(NamedTuple):
    """Rows, laid out run by run. A run of queries has only one lane."""

    bits: Array  # (n_runs, n_words, n_lanes) int64; no words for _HAMMING_VALUES
    values: Array  # (n_runs, n_columns, n_lanes) float64; no columns if the bits suffice
    # (n_runs, 1, n_lanes) how many of a row's values are not zero, among those that are not in
    # `values`. That includes any columns that were not laid out.
    n_nonzero: Array
    n_rows: int


class _CountingJob(NamedTuple):
    """Task t compares query block ``t // n_parts`` with part ``t % n_parts`` of the rows."""

    comparison: int
    queries: _Runs
    rows: _Runs
    n_features: int  # whether laid out or not
    first_row: int  # the number of the first of `rows`
    is_last: bool  # whether no more rows follow
    queries_per_task: int
    runs_per_step: int  # these stay in L1 while the task's queries pass over them


def _transposed_runs(matrix: Array, n_lanes: int, dtype: Any) -> Array:
    padded = np.pad(matrix, ((0, -len(matrix) % n_lanes), (0, 0)))
    n_runs = len(padded) // n_lanes
    out = aligned_zeros((n_runs, matrix.shape[1], n_lanes), dtype)
    out[:] = padded.reshape(n_runs, n_lanes, -1).transpose(0, 2, 1)
    return out


def _as_words(flags: Array) -> Array:
    packed = np.packbits(flags, axis=1)
    padded = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))
    return plain(padded, np.uint8).view(np.int64)


def _lay_out(rows: Any, comparison: int, n_lanes: int, columns: Array | None) -> _Runs:
    """Lay out the given columns of dense or sparse rows, or all columns."""
    matrix = dense(rows if columns is None else rows[:, columns])
    n_nonzero = np.zeros(len(matrix))
    if comparison == _NAN_EUCLIDEAN:
        flags = ~np.isnan(matrix)
        values = matrix
    elif comparison == _HAMMING_VALUES:
        flags = np.empty((len(matrix), 0), bool)
        values = matrix
    else:
        flags = matrix.astype(bool, copy=False)
        values = matrix[:, :0]
        n_nonzero += np.count_nonzero(flags, axis=1)
    if columns is not None:
        # Every query is zero in the other columns, so only their count of nonzero values matters.
        n_nonzero += np.ravel((rows != 0).sum(axis=1)) - np.count_nonzero(matrix, axis=1)
    return _Runs(
        bits=_transposed_runs(_as_words(flags), n_lanes, np.int64),
        values=_transposed_runs(values, n_lanes, np.float64),
        n_nonzero=_transposed_runs(n_nonzero[:, np.newaxis], n_lanes, np.float64),
        n_rows=len(matrix),
    )


@jit(inline=True)
def _sums_and_counts(job: _CountingJob, query: int, run: int) -> tuple[Any, Any]:
    """Give the numerator and the denominator of the distance, for each row of a run."""
    rows = job.rows
    query_bits = job.queries.bits[query]
    query_values = job.queries.values[query]
    shared = splat(0, RUN_LENGTH)
    for j in range(len(query_bits)):
        row_bits = load(rows.bits[run], RUN_LENGTH * j, RUN_LENGTH)
        shared = shared + common_bits(row_bits, query_bits[j, 0])
    n_shared = convert(convert(shared, np.int32), np.float64)
    totals = load(rows.n_nonzero, RUN_LENGTH * run, RUN_LENGTH) + job.queries.n_nonzero[query, 0, 0]

    if job.comparison == _JACCARD:
        n_in_union = totals - n_shared
        return n_in_union - n_shared, n_in_union
    if job.comparison == _NAN_EUCLIDEAN:
        for j in range(len(query_values)):
            differences = load(rows.values[run], RUN_LENGTH * j, RUN_LENGTH) - query_values[j, 0]
            totals = totals + maximum(differences * differences, 0.0)  # this turns NaN into 0
        return totals, n_shared
    for j in range(len(query_values)):
        differences = load(rows.values[run], RUN_LENGTH * j, RUN_LENGTH) - query_values[j, 0]
        totals = totals + minimum(abs(differences) * 1e300 * 1e300, 1.0)  # 1 unless it is zero
    return totals - n_shared - n_shared, splat(float(job.n_features), RUN_LENGTH)


@jit(internal=True)
def _rescaled_nan_euclidean(query: Array, row: Array, factor: float) -> float:
    """Compute in units of the largest difference, where squares would overflow or underflow."""
    unit = 0.0
    for j in range(query.size):
        if abs(row[j] - query[j]) > unit:  # which is false for NaN
            unit = abs(row[j] - query[j])
    if unit == 0 or unit == math.inf:
        return unit
    unit = math.ldexp(0.5, math.frexp(unit)[1])
    total = 0.0
    for j in range(query.size):
        difference = (row[j] - query[j]) / unit
        if not math.isnan(difference):
            total += difference * difference
    return unit * math.sqrt(total * factor)


@jit(inline=True)
def _nan_euclidean(total: float, count: float, n_features: int, query: Array, row: Array) -> float:
    """Give the distance, from the sum of the squares over the `count` columns that both have."""
    if count == 0:
        return math.inf
    if MIN_SAFE_SUM < total / count < _MAX_SAFE_SUM:
        return math.sqrt(total / count * n_features)
    return _rescaled_nan_euclidean(query, row, n_features / count)


@jit(inline=True)
def _offer_run(
    job: _CountingJob, query: int, run: int, scratch: Array, collector: Collector, slot: int
) -> None:
    """Offer a list those rows of a run that may be within its radius."""
    sums, counts = _sums_and_counts(job, query, run)
    # Test sum <= count * max_ratio, with a margin, so that only near rows need a division.
    max_ratio = current_radius(collector, slot)
    if job.comparison == _NAN_EUCLIDEAN:
        max_ratio = max_ratio * max_ratio / job.n_features
    max_ratio *= 1 + 1e-9
    first_in_run = RUN_LENGTH * signed(run)
    near_bits = (1 << min(job.rows.n_rows - first_in_run, RUN_LENGTH)) - 1
    if max_ratio < _MAX_SAFE_SUM:
        near_bits &= at_most(sums - counts * max_ratio, MIN_SAFE_SUM)
    if near_bits:
        store(scratch, _SUM * RUN_LENGTH, sums)
        store(scratch, _COUNT * RUN_LENGTH, counts)
    while near_bits:
        lane = lowest_bit(near_bits)
        near_bits &= near_bits - 1
        row = job.first_row + first_in_run + lane
        if not is_allowed(collector, row):
            continue
        total = scratch[_SUM, lane]
        count = scratch[_COUNT, lane]
        if job.comparison == _NAN_EUCLIDEAN:
            query_values = job.queries.values[query, :, 0]
            row_values = job.rows.values[run, :, lane]
            distance = _nan_euclidean(total, count, job.n_features, query_values, row_values)
        else:
            distance = total / max(count, 1.0)  # two empty sets are at distance 0
        collect(collector, slot, distance, row)


@Parallel
@jit(internal=True)
def _compare(
    worker: int, queue: Array, job: _CountingJob, scratch: Array, collector: Collector
) -> None:
    """Offer each query's list every run of rows, a few runs at a time."""
    n_queries = job.queries.n_rows
    n_runs = len(job.rows.bits)
    n_parts = len(collector.counts) // n_queries
    own_scratch = scratch[worker]
    for task in claim(queue):
        part = task % n_parts
        first_query = task // n_parts * job.queries_per_task
        queries = range(first_query, min(first_query + job.queries_per_task, n_queries))
        part_stop = n_runs * (part + 1) // n_parts
        for start in range(n_runs * part // n_parts, part_stop, job.runs_per_step):
            for query in queries:
                slot = unsigned(part * n_queries + query)
                for run in range(start, min(start + job.runs_per_step, part_stop)):
                    _offer_run(job, unsigned(query), unsigned(run), own_scratch, collector, slot)
        if job.is_last:
            for query in queries:
                finish(collector, part * n_queries + query)


def _are_binary(rows: Any) -> bool:
    values = rows.data if is_sparse(rows) else rows
    return values.dtype == bool or bool(((values == 0) | (values == 1)).all())


def _is_worth_keeping(runs: _Runs, rows: Any) -> bool:
    """Keep bits always, and float64 values unless they would dwarf sparse or mapped rows."""
    if is_sparse(rows):
        return runs.values.nbytes <= 4 * rows.data.nbytes
    return runs.values.nbytes == 0 or not is_mapped(rows)


class CountingSearcher(Searcher):
    """Computes the distance to every row, a block of rows at a time."""

    def __init__(self, table: Table, n_threads: int) -> None:
        self._rows = table.matrix
        self._metric = table.metric
        # The keys are a block's first row and the comparison that the queries need.
        self._kept_blocks: dict[tuple[int, int], tuple[int, _Runs]] = {}

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Offer a plan for any rows. It has no rival, so its cost does not matter."""
        yield Plan("comparison of bits and cells", cls, per_query=0, collect_factor=0)

    def _comparison_for(self, rows: Any) -> int:
        if isinstance(self._metric, NanEuclidean):
            return _NAN_EUCLIDEAN
        if isinstance(self._metric, Jaccard):
            return _JACCARD
        return _HAMMING_BITS if _are_binary(rows) else _HAMMING_VALUES

    def _block(self, block: slice, for_queries: int, columns: Array | None) -> tuple[int, _Runs]:
        """Lay out a block of rows, for the cheapest comparison that suits it and the queries."""
        key = block.start, for_queries
        if key in self._kept_blocks:
            return self._kept_blocks[key]
        rows = self._rows[block]
        if not (self._metric.takes_nan or is_sparse(rows) or np.isfinite(rows).all()):
            raise NotFiniteError
        comparison = self._comparison_for(rows) if for_queries == _HAMMING_BITS else for_queries
        runs = _lay_out(rows, comparison, RUN_LENGTH, columns)
        if columns is None and _is_worth_keeping(runs, rows):
            self._kept_blocks[key] = comparison, runs
        return comparison, runs

    def _search_chunk(
        self, queries: Any, columns: Array | None, collector: Collector, n_threads: int
    ) -> None:
        n_rows, n_features = self._rows.shape
        n_queries = queries.shape[0]
        n_columns = n_features if columns is None else len(columns)
        n_workers = worth_waking(n_threads, n_queries * n_rows * ceil_div(n_columns, 64))
        n_parts = n_workers if n_queries < n_workers else 1
        queries_per_task = min(_QUERIES_PER_TASK, ceil_div(n_queries, n_workers))
        n_tasks = ceil_div(n_queries, queries_per_task) * n_parts
        rows_per_block = RUN_LENGTH * ceil_div(CHUNK_BYTES // 4, RUN_LENGTH * n_columns)

        scratch = np.empty((n_workers, 3, RUN_LENGTH))  # the third row keeps the workers apart
        parts = lists_for_parts(collector, n_parts)
        clear_all(parts)
        for_queries = self._comparison_for(queries)
        query_layouts = {}
        for start in range(0, n_rows, rows_per_block):
            stop = start + rows_per_block
            comparison, rows = self._block(slice(start, stop), for_queries, columns)
            if comparison not in query_layouts:
                query_layouts[comparison] = _lay_out(queries, comparison, 1, columns)
            job = _CountingJob(
                comparison=comparison,
                queries=query_layouts[comparison],
                rows=rows,
                n_features=n_features,
                first_row=start,
                is_last=stop >= n_rows,
                queries_per_task=queries_per_task,
                runs_per_step=ceil_div(_BYTES_IN_L1, rows.bits[0].nbytes + rows.values[0].nbytes),
            )
            _compare(n_tasks, n_workers, job, scratch, parts)
        merge_parts(collector, parts)

    def search(
        self, queries: Any, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query. It never gives up."""
        n_queries, n_features = queries.shape
        is_wide = is_sparse(self._rows) and n_features > _MAX_SPARSE_WIDTH
        if is_wide and not isinstance(self._metric, NanEuclidean):
            for chunk in paced(n_queries, _QUERIES_PER_TASK, _QUERIES_PER_TASK):
                _, used_columns = queries[chunk].nonzero()
                columns = np.union1d(used_columns, [0])  # at least one, if all queries are empty
                self._search_chunk(queries[chunk], columns, collector.view(chunk), n_threads)
        else:
            max_chunk = CHUNK_BYTES // (8 * n_features) + 1
            for chunk in paced(n_queries, 16 * _QUERIES_PER_TASK, max_chunk):
                self._search_chunk(queries[chunk], None, collector.view(chunk), n_threads)
        return 0.0
