"""The searcher of sparse rows, which keeps for each column its *postings*: the rows that use it.

A query goes through the postings of its own columns. It adds up, in float32 and for all rows at
once, its *overlap* with each row. Let `own` be half of a row's squared length, or for p = 1 half of
its Manhattan length. For cosine, the rows are first scaled to length 1. Then:

    distance             its threshold                one column's overlap
    Euclidean, cosine    own[q] + own[x] - overlap    q x
    inner product        -overlap                     q x
    Manhattan            own[q] + own[x] - overlap    min(|q|, |x|) if the signs agree, or else 0

The bound. The magnitudes of the columns' overlaps add up to at most ``own[q] + own[x]``. So the
error of the sum is at most that, times float32's relative error for as many terms as the query has.
Subtracting this gives a lower bound. Rows are confirmed in ascending order, so a row that only ties
with the k-th neighbour never matters.

For other powers, and for values near the ends of float64, there is no bound. Every row is then
confirmed.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    aligned_empty,
    ceil_div,
    claim,
    jit,
    like,
    paced,
    plain,
    signed,
    unsigned,
    worth_waking,
)
from ..._runtime.vectors.simd import at_most, load, lowest_bit, splat, store
from .. import costs
from ..collectors import RUN_LENGTH, Collector, clear, collect, current_radius, finish, is_allowed
from ..exact.distance import COSINE, INNER_PRODUCT, SQEUCLIDEAN, Formula
from ..exact.ties import (
    Ties,
    lattice_step_of,
    next_lower_distance,
    squared_length_in_steps,
    sums_are_exact,
)
from ..searcher import Bound, Plan, Searcher, threshold_of
from ..table import Table
from .distance import Csr, allocate_dense_space, as_kernel_rows, next_in_lane, sparse_distance

_MAX_MODERATE = 1e60  # between its inverse and this, no distance needs rescaling
_PEAK_BITS = 40  # the rows are scaled so that their largest value has so many bits
_MAX_SCALED = 2.0**50  # a query with a larger value is not screened
# Smaller values are raised to this, so that no product underflows. An overlap that is still minus
# zero, as it starts, then shows that the query and the row have no column in common.
_MIN_SCALED = 2.0**-60
_FLOOR = 2.0**-70  # an absolute error that every lower bound allows for
_UNSCREENED = math.inf  # the own term of a query that has no bound
_VALUES_SAMPLED = 1024
_MAX_WORK_PER_LAUNCH = 10**8


class _Postings(NamedTuple):
    """Column c is used by ``rows[starts[c]:starts[c + 1]]``."""

    values: Array  # float32, scaled
    rows: Array  # uint32
    starts: Array


class _IndexedRows(NamedTuple):
    """The rows, as they are screened and as they are confirmed."""

    exact: Csr
    postings: _Postings
    own_terms: Array  # float32, padded to whole runs with NaN, which never passes the screen
    formula: Formula
    bound: Bound
    ties: Ties


class _SparseQueries(NamedTuple):
    """The queries, as they are screened and as they are confirmed."""

    exact: Csr
    values: Array  # for each stored value: that value in float32, scaled
    columns: Array  # for each stored value: its column of the postings, or -1 if no row uses it
    own_terms: Array


class _SparseScratch(NamedTuple):
    """Space to work in, with a leading axis over the workers."""

    overlaps: Array  # float32, for each row
    dense: Array  # for `sparse_distance`


@jit(inline=True)
def _add_column(
    postings: _Postings, column: int, value: float, is_manhattan: bool, overlaps: Array
) -> None:
    """Add the overlaps of a query's value with the rows that use its column."""
    listed = slice(postings.starts[column], postings.starts[column + 1])
    rows = postings.rows[listed]
    values = postings.values[listed]
    if is_manhattan:
        sign = np.float32(math.copysign(1, value))
        magnitude = abs(value)
        for i in range(rows.size):
            overlaps[rows[i]] += max(min(sign * values[i], magnitude), np.float32(0))
        return
    # A column's rows all differ, which LLVM cannot know. So four are loaded before any is stored.
    n_unrolled = rows.size // 4 * 4
    for start in range(0, n_unrolled, 4):
        i = unsigned(start)
        row0 = rows[i]
        row1 = rows[i + unsigned(1)]
        row2 = rows[i + unsigned(2)]
        row3 = rows[i + unsigned(3)]
        sum0 = overlaps[row0] + value * values[i]
        sum1 = overlaps[row1] + value * values[i + unsigned(1)]
        sum2 = overlaps[row2] + value * values[i + unsigned(2)]
        sum3 = overlaps[row3] + value * values[i + unsigned(3)]
        overlaps[row0] = sum0
        overlaps[row1] = sum1
        overlaps[row2] = sum2
        overlaps[row3] = sum3
    for rest in range(n_unrolled, rows.size):
        overlaps[rows[unsigned(rest)]] += value * values[unsigned(rest)]


@jit(inline=True)
def _query_length_in_steps(queries: Csr, query: int, lattice_step: float, zeros: Array) -> float:
    """Give a sparse query's `squared_length_in_steps`. `zeros` is scratch, and is left as zeros."""
    values = queries.values[queries.starts[query] : queries.starts[query + 1]]
    for i in range(values.size):
        zeros[i] = values[i]
    result = squared_length_in_steps(zeros[: next_in_lane(values.size, signed(0))], lattice_step)
    for i in range(values.size):
        zeros[i] = 0.0
    return result


@jit(inline=True)
def _sum_overlaps(
    postings: _Postings, queries: _SparseQueries, query: int, is_manhattan: bool, overlaps: Array
) -> None:
    """Write a query's overlap with every row. It is minus zero if they share no column."""
    for start in range(0, overlaps.size, RUN_LENGTH):
        store(overlaps, start, splat(np.float32(-0.0), RUN_LENGTH))
    if not queries.own_terms[query] < _UNSCREENED:
        return
    for i in range(queries.exact.starts[query], queries.exact.starts[query + 1]):
        if queries.columns[i] >= 0:
            _add_column(postings, queries.columns[i], queries.values[i], is_manhattan, overlaps)


@jit(inline=True)
def _distance_if_disjoint(kind: int, overlap: float) -> float:
    """Give the distance if it follows from the two rows sharing no column, and otherwise NaN."""
    if overlap == 0 and math.copysign(1, overlap) < 0:
        if kind == COSINE:
            return 1.0
        if kind == INNER_PRODUCT:
            return 0.0
    return math.nan


@jit(inline=True)
def _confirm_hits(
    rows: _IndexedRows,
    queries: _SparseQueries,
    query: int,
    overlaps: Array,
    space: Array,
    collector: Collector,
) -> None:
    """Go through the rows in order, and confirm those whose lower bound is within the threshold."""
    formula = rows.formula
    is_screened = queries.own_terms[query] < _UNSCREENED
    # A lower bound is own_factor * (own[q] + own[x]) - overlap - _FLOOR.
    n_stored = queries.exact.starts[query + 1] - queries.exact.starts[query]
    own_factor = (0.0 if formula.kind == INNER_PRODUCT else 1.0) - (n_stored + 16) * 2.0**-22
    offset = own_factor * queries.own_terms[query] - _FLOOR
    limit = math.inf
    if is_screened:
        limit = threshold_of(rows.bound, current_radius(collector, query)) - offset
    query_squared = _query_length_in_steps(queries.exact, query, rows.ties.lattice_step, space[0])

    for start in range(0, overlaps.size, RUN_LENGTH):
        own_terms = load(rows.own_terms, start, RUN_LENGTH) * own_factor
        hit_bits = at_most(own_terms - load(overlaps, start, RUN_LENGTH), limit)
        while hit_bits:
            row = start + lowest_bit(hit_bits)
            hit_bits &= hit_bits - 1
            if not is_allowed(collector, row):
                continue
            distance = _distance_if_disjoint(formula.kind, overlaps[unsigned(row)])
            if math.isnan(distance) or not is_screened:
                distance = sparse_distance(queries.exact, query, rows.exact, row, formula, space)
            is_kept = collect(collector, query, distance, row)
            radius = current_radius(collector, query)
            if is_kept and is_screened and collector.k and radius < math.inf:
                to_beat = next_lower_distance(radius, query_squared, formula, rows.ties)
                limit = threshold_of(rows.bound, to_beat) - offset


@Parallel
@jit(internal=True)
def _search_queries(
    worker: int,
    queue: Array,
    first_query: int,
    rows: _IndexedRows,
    queries: _SparseQueries,
    scratch: _SparseScratch,
    collector: Collector,
) -> None:
    """Search one query for each task."""
    overlaps = scratch.overlaps[worker]
    for task in claim(queue):
        query = first_query + task
        clear(collector, query)
        _sum_overlaps(rows.postings, queries, query, rows.formula.p == 1, overlaps)
        _confirm_hits(rows, queries, query, overlaps, scratch.dense[worker], collector)
        finish(collector, query)


def _row_sums(values: Array, starts: Array) -> Array:
    """Sum values that follow a CSR matrix's stored ones, row by row."""
    sums = np.add.reduceat(np.append(values, 0), starts[:-1])
    return np.where(np.diff(starts) > 0, sums, 0)  # reduceat gives an empty row the next value


def _are_moderate(values: Array) -> Array:
    magnitudes = np.abs(values, dtype=np.float64)
    return (magnitudes < _MAX_MODERATE) & ((magnitudes > 1 / _MAX_MODERATE) | (magnitudes == 0))


def _find_lattice(rows: Csr) -> Ties:
    values = rows.values.astype(np.float64)
    if lattice_step_of(values[:_VALUES_SAMPLED]) == 0:
        return Ties()
    step = lattice_step_of(values)
    if step == 0:
        return Ties()
    max_squared_length = float(_row_sums((values / step) ** 2, rows.starts).max())
    if not sums_are_exact(max_squared_length, step):
        return Ties()
    return Ties(lattice_step=step, max_squared_length=max_squared_length)


def _bound_for(formula: Formula, scale: float) -> Bound:
    """Give the bound for rows that were multiplied by `scale`, as the table above has it."""
    if formula.kind == COSINE:
        return Bound(1.0, 1.0, 1.0)
    if formula.kind == INNER_PRODUCT:
        return Bound(scale**2, 1.0, 1.0)
    if formula.kind == SQEUCLIDEAN:
        return Bound(scale**2 / 2, 1.0, 1.0)
    return Bound(scale / 2 ** (1 / formula.p), formula.p, 1.0)


class InvertedIndex(Searcher):
    """Screens sparse rows through the postings of each column."""

    def __init__(self, table: Table, n_threads: int) -> None:
        self._matrix = matrix = table.matrix
        self._formula = formula = table.metric.formula
        rows = as_kernel_rows(matrix, matrix.dtype)
        self._has_bound = bool(
            formula.p in (1, 2)
            and _are_moderate(rows.values).all()
            and _are_moderate(formula.parameters).all()
        )
        peak = float(np.abs(self._weighted(rows)).max(initial=0)) if self._has_bound else 1.0
        self._scale = 2.0 ** (_PEAK_BITS - math.frexp(peak)[1])

        values, own_terms = self._scaled(rows)
        n_rows = matrix.shape[0]
        padded_own_terms = np.full(ceil_div(n_rows, RUN_LENGTH) * RUN_LENGTH, np.nan, np.float32)
        padded_own_terms[:n_rows] = own_terms if self._has_bound else 0

        self._used_columns: Array | None = None
        columns = rows.columns
        n_columns = matrix.shape[1]
        if n_columns > matrix.nnz:
            # A start for every column would outweigh the rows, so the used ones are renumbered.
            self._used_columns, columns = np.unique(columns, return_inverse=True)
            n_columns = len(self._used_columns) + 1
        csc = type(matrix)((values, columns, matrix.indptr), (n_rows, n_columns)).tocsc()
        self._rows = _IndexedRows(
            exact=rows,
            postings=_Postings(
                csc.data, csc.indices.astype(np.uint32), plain(csc.indptr, np.int64)
            ),
            own_terms=padded_own_terms,
            formula=formula,
            bound=_bound_for(formula, self._scale),
            ties=_find_lattice(rows),
        )

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Offer a plan for any sparse rows. It expects the queries to be like them."""
        n_rows, n_features = table.matrix.shape
        columns = table.matrix.indices
        n_postings = 0.0  # that a query goes through; few if the matrix is very wide
        if n_features <= len(columns):
            column_sizes = np.bincount(columns)
            n_postings = float(column_sizes @ column_sizes) / n_rows
        per_query = costs.inverted_index_query(table.metric.p, n_rows, len(columns), n_postings)
        yield Plan("inverted index", cls, per_query, collect_factor=0)

    def _weighted(self, rows: Csr) -> Array:
        """Give the stored values in a float64 copy, times the p-th roots of any weights."""
        values = rows.values.astype(np.float64)
        weights = self._formula.parameters
        if weights.size:
            with np.errstate(all="ignore"):
                values *= weights[rows.columns] ** (1 / self._formula.p)
        return values

    def _scaled(self, rows: Csr) -> tuple[Array, Array]:
        """Give the stored values as they are screened, and each row's own term."""
        values = self._weighted(rows)
        with np.errstate(all="ignore"):
            if self._formula.kind == COSINE:
                lengths = np.sqrt(_row_sums(values**2, rows.starts))
                values /= np.repeat(lengths, np.diff(rows.starts))
                own_terms = np.full(len(lengths), 0.5)  # an empty row too is at distance 1
            else:
                values *= self._scale
                powers = np.abs(values) if self._formula.p == 1 else values**2
                own_terms = _row_sums(powers, rows.starts) / 2
            is_extreme = ~(_are_moderate(rows.values) & (np.abs(values) < _MAX_SCALED))
            if not self._has_bound:
                own_terms[:] = _UNSCREENED
            elif is_extreme.any():
                own_terms[_row_sums(is_extreme, rows.starts) > 0] = _UNSCREENED
            magnitudes = np.maximum(np.abs(values), _MIN_SCALED)
            return np.copysign(magnitudes, values).astype(np.float32), own_terms

    def _posting_columns(self, queries: Csr) -> Array:
        if self._used_columns is None:
            return queries.columns.astype(np.int64)
        positions = np.searchsorted(self._used_columns, queries.columns)
        is_used = np.append(self._used_columns, -1)[positions] == queries.columns
        return np.where(is_used, positions, -1)

    def search(
        self, queries: Any, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query. It never gives up."""
        n_queries = queries.shape[0]
        exact = as_kernel_rows(like(self._matrix, queries), np.float64)
        values, own_terms = self._scaled(exact)
        screened = _SparseQueries(exact, values, self._posting_columns(exact), own_terms)
        n_rows = len(self._rows.own_terms)
        n_workers = worth_waking(min(n_threads, n_queries), n_queries * n_rows)
        scratch = _SparseScratch(
            overlaps=aligned_empty((n_workers, n_rows), np.float32),
            dense=allocate_dense_space(n_workers, self._rows.exact, exact),
        )
        # Any query may have to confirm every row, and a launch must end soon even then.
        worst_case = n_rows + len(self._rows.exact.values)
        max_chunk = max(8 * n_workers, _MAX_WORK_PER_LAUNCH // worst_case)
        for chunk in paced(n_queries, n_workers, max_chunk):
            n_tasks = chunk.stop - chunk.start
            _search_queries(
                n_tasks, n_workers, chunk.start, self._rows, screened, scratch, collector
            )
        return 0.0
