"""The searcher of sparse rows: for each column, the rows that use it.

A query adds up, in float32 and for every row at once, what the two have in common. With `own` half
a row's squared length, or for p = 1 half its Manhattan length, and rows of length 1 for cosine:

| distance | its threshold | in common |
| --- | --- | --- |
| Euclidean, cosine | ``own[q] + own[x] - common`` | ``q x`` |
| inner product | ``-common`` | ``q x`` |
| Manhattan | ``own[q] + own[x] - common`` | the smaller size, where the signs agree |

The terms' sizes add up to at most ``own[q] + own[x]``, so that, times g, bounds all the rounding.
Rows are confirmed in rising order, so one that only ties with the k-th never matters.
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
    unsigned,
    worth_waking,
)
from ..._runtime.vectors.simd import at_most, load, lowest_bit, splat, store
from .. import costs
from ..collectors import Collector, clear, collect, finish, is_allowed, radius_of
from ..exact.distance import COSINE, INNER_PRODUCT, SQEUCLIDEAN, Formula
from ..exact.ties import Ties, is_exact, lattice_step_of, next_below, squared_lattice_steps
from ..searcher import Bound, Plan, Searcher, threshold_of
from ..table import Table
from .exact import LANES, Csr, as_kernel_rows, room_for, sparse_distance

_RUN = 32
_TAME = 1e60  # within this and its inverse, no distance needs rescaling
_PEAK_BITS, _MAX_VALUE = 40, 2.0**50
_LEAST_VALUE = 2.0**-60  # so that no product vanishes, and a sum of -0 means no column in common
_FLOOR = 2.0**-70
_UNSCREENED = math.inf  # as a query's own part


class _Lists(NamedTuple):
    """Column c is used by ``rows[starts[c]:starts[c + 1]]``."""

    values: Array  # float32
    rows: Array  # uint32
    starts: Array


class _Query(NamedTuple):
    """The queries as they are screened. The first two follow their stored cells."""

    values: Array  # float32
    columns: Array  # of the lists, or -1
    own: Array


class _Rules(NamedTuple):
    formula: Formula
    bound: Bound
    ties: Ties


@jit(inline=True)
def _accumulate(
    lists: _Lists, column: int, value: float, is_manhattan: bool, common: Array
) -> None:
    span = slice(lists.starts[column], lists.starts[column + 1])
    rows, values = lists.rows[span], lists.values[span]
    if is_manhattan:
        sign, size = np.float32(math.copysign(1, value)), abs(value)
        for i in range(rows.size):
            common[rows[i]] += max(min(sign * values[i], size), np.float32(0))
        return
    n_paired = rows.size // 4 * 4
    for k in range(0, n_paired, 4):  # a column's rows differ, so all four are read before any store
        i, one = unsigned(k), unsigned(1)
        a, b, c, d = rows[i], rows[i + one], rows[i + one + one], rows[i + unsigned(3)]
        common[a], common[b], common[c], common[d] = (
            common[a] + value * values[i],
            common[b] + value * values[i + one],
            common[c] + value * values[i + one + one],
            common[d] + value * values[i + unsigned(3)],
        )
    for i in range(n_paired, rows.size):
        common[rows[unsigned(i)]] += value * values[unsigned(i)]


@jit(inline=True)
def _lattice_steps(queries: Csr, query: int, lattice_step: float, zeros: Array) -> float:
    values = queries.values[queries.starts[query] : queries.starts[query + 1]]
    for i in range(values.size):
        zeros[i] = values[i]
    result = squared_lattice_steps(zeros[: values.size + (-values.size & LANES - 1)], lattice_step)
    for i in range(values.size):
        zeros[i] = 0.0
    return result


@Parallel
@jit(internal=True)
def _search(
    worker: int,
    queue: Array,
    first: int,
    rows: Csr,
    lists: _Lists,
    own: Array,
    queries: Csr,
    screened: _Query,
    rules: _Rules,
    scratch: tuple[Array, Array],
    collector: Collector,
) -> None:
    common, space, (formula, bound, ties) = scratch[0][worker], scratch[1][worker], rules
    is_angular = formula.kind == COSINE or formula.kind == INNER_PRODUCT
    for task in claim(queue):
        query = first + task
        is_screened = screened.own[query] < _UNSCREENED
        span = range(queries.starts[query], queries.starts[query + 1])
        for start in range(0, own.size, _RUN):
            store(common, start, splat(np.float32(-0.0), _RUN))
        for i in span:
            if is_screened and screened.columns[i] >= 0:
                _accumulate(lists, screened.columns[i], screened.values[i], formula.p == 1, common)
        share = (formula.kind != INNER_PRODUCT) - (len(span) + 16) * 2.0**-22
        lattice_steps = _lattice_steps(queries, query, ties.lattice_step, space[0])
        clear(collector, query)
        offset = share * screened.own[query] - _FLOOR if is_screened else 0.0
        limit = threshold_of(bound, radius_of(collector, query)) - offset
        limit = limit if is_screened else math.inf
        for start in range(0, own.size, _RUN):
            near = at_most(load(own, start, _RUN) * share - load(common, start, _RUN), limit)
            while near:
                row, near = start + lowest_bit(near), near & near - 1
                if not is_allowed(collector, row):
                    continue
                total = common[unsigned(row)]
                if is_screened and is_angular and total == 0 and math.copysign(1, total) < 0:
                    gap = 1.0 if formula.kind == COSINE else 0.0
                else:
                    gap = sparse_distance(queries, query, rows, row, formula, space)
                if collect(collector, query, gap, row) and is_screened and collector.k:
                    nearer = radius_of(collector, query)
                    if nearer < math.inf:
                        nearer = next_below(nearer, lattice_steps, formula, ties)
                    limit = threshold_of(bound, nearer) - offset
        finish(collector, query)


def _row_sums(values: Array, starts: Array, combine: np.ufunc = np.add) -> Array:
    sums = combine.reduceat(np.append(values, 0), starts[:-1])
    return np.where(np.diff(starts) > 0, sums, 0)


class InvertedIndex(Searcher):
    """Sparse rows by column. Where no bound applies, every row is confirmed."""

    def __init__(self, table: Table, n_threads: int) -> None:
        self._matrix, matrix, formula = table.matrix, table.matrix, table.metric.formula
        self._rows, self._formula = as_kernel_rows(matrix, matrix.dtype), formula
        values, n_rows, kind = self._rows.values.astype(np.float64), matrix.shape[0], formula.kind
        sizes = np.abs(self._weighted(self._rows))
        self._is_bounded = formula.p in (1, 2) and _are_tame(np.r_[values, formula.weights]).all()
        peak = float(sizes.max(initial=0)) if self._is_bounded else 1.0
        self._scale = 2.0 ** (_PEAK_BITS - math.frexp(peak)[1])
        screened, own = self._screened(self._rows)
        self._own = np.full(ceil_div(n_rows, _RUN) * _RUN, math.nan, np.float32)  # NaN never passes
        self._own[:n_rows] = own if self._is_bounded else 0

        self._used, columns = None, self._rows.columns
        if matrix.shape[1] > matrix.nnz:  # a list for every column would outweigh the rows
            self._used, columns = np.unique(columns, return_inverse=True)
        shape = n_rows, matrix.shape[1] if self._used is None else len(self._used) + 1
        by_column = type(matrix)((screened, columns, matrix.indptr), shape).tocsc()
        self._lists = _Lists(
            by_column.data, by_column.indices.astype(np.uint32), plain(by_column.indptr, np.int64)
        )

        step, ties = lattice_step_of(values[:1024]) and lattice_step_of(values), Ties()
        longest = float(_row_sums((values / step) ** 2, self._rows.starts).max()) if step else 0.0
        if is_exact(longest, step):
            ties = Ties(lattice_step=step, longest=longest)
        factor, power = self._scale / 2 ** (1 / formula.p), formula.p
        if kind in (COSINE, INNER_PRODUCT, SQEUCLIDEAN):
            squared = self._scale**2
            factor = {COSINE: 1.0, INNER_PRODUCT: squared, SQEUCLIDEAN: squared / 2}[kind]
            power = 1.0
        self._rules = _Rules(formula, Bound(factor, power, 1.0), ties)

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Apply to any sparse rows, and expect queries like them."""
        (n_rows, n_features), stored = table.matrix.shape, table.matrix.indices
        counts = np.bincount(stored) if n_features <= len(stored) else np.zeros(1)
        cost = costs.inverted(table.metric.p, n_rows, len(stored), float(counts @ counts) / n_rows)
        yield Plan("inverted index", cls, cost, collecting=0)

    def _weighted(self, rows: Csr) -> Array:
        values, (_, p, weights, _) = rows.values.astype(np.float64), self._formula
        with np.errstate(all="ignore"):
            return values * weights[rows.columns] ** (1 / p) if weights.size else values

    def _screened(self, rows: Csr) -> tuple[Array, Array]:
        """Give the cells as they are screened, and each row's own part."""
        values, starts = self._weighted(rows), rows.starts
        with np.errstate(all="ignore"):
            if self._formula.kind == COSINE:
                values /= np.repeat(np.sqrt(_row_sums(values**2, starts)), np.diff(starts))
                own = np.full(len(starts) - 1, 0.5)  # an empty row is at 1 from everything
            else:
                values *= self._scale
                own = _row_sums(np.abs(values) if self._formula.p == 1 else values**2, starts) / 2
            is_wild = ~(_are_tame(rows.values) & (np.abs(values) < _MAX_VALUE))
            if is_wild.any() or not self._is_bounded:
                own[(_row_sums(is_wild, starts) > 0) | (not self._is_bounded)] = _UNSCREENED
            sizes = np.maximum(np.abs(values), _LEAST_VALUE)
            return np.copysign(sizes, values).astype(np.float32), own

    def _columns(self, queries: Csr) -> Array:
        if self._used is None:
            return queries.columns.astype(np.int64)
        places = np.searchsorted(self._used, queries.columns)
        return np.where(np.append(self._used, -1)[places] == queries.columns, places, -1)

    def search(
        self, queries: Any, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query."""
        matrix, own = like(self._matrix, queries), self._own
        queries, n_queries = as_kernel_rows(matrix, np.float64), matrix.shape[0]
        values, their_own = self._screened(queries)
        n_workers = worth_waking(min(n_threads, n_queries), n_queries * len(own))
        scratch = (
            aligned_empty((n_workers, len(own)), np.float32),
            np.zeros((n_workers, 3, room_for(self._rows, queries))),
        )
        screened = _Query(values, self._columns(queries), their_own)
        job = self._rows, self._lists, own, queries, screened, self._rules, scratch, collector
        # A query may have to confirm every row, so no chunk is longer than that would allow.
        most = max(8 * n_workers, 10**8 // (len(own) + len(self._rows.values)))
        for chunk in paced(n_queries, n_workers, most):
            _search(chunk.stop - chunk.start, n_workers, chunk.start, *job)
        return 0.0


def _are_tame(values: Array) -> Array:
    sizes = np.abs(values, dtype=np.float64)
    return (sizes < _TAME) & ((sizes > 1 / _TAME) | (sizes == 0))
