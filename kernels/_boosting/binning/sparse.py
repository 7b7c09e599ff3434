"""Builds the binned table of a sparse matrix, in time and memory that follow its stored cells."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, Parallel, claim, jit, paced, unsigned, worth_waking
from ..._runtime.sorting import sort
from .bins import allocate_table, cut_into_bins, without_unused_bins
from .table import ROW_BITS, STARTS_RUN, BinnedTable, SparseCells


class _Columns(NamedTuple):
    """A CSC matrix in which each column has one more entry, which stands for all its zeros."""

    starts: Array
    values: Array  # with infinity in place of NaN, so that missing values sort last
    rows: Array


def _columns_of(X: Any) -> _Columns:
    n_rows, n_features = X.shape
    by_column = X.tocsc()
    first_entries = by_column.indptr[:-1]
    values = np.insert(by_column.data.astype(np.float64), first_entries, 0)
    values[np.isnan(values)] = math.inf
    rows = np.insert(by_column.indices.astype(np.int64), first_entries, n_rows)
    return _Columns(by_column.indptr + np.arange(n_features + 1), values, rows)


@Parallel
@jit(internal=True)
def _sort_and_cut(
    worker: int, queue: Array, first_feature: int, columns: _Columns, table: BinnedTable
) -> None:
    """Sort and bin the features from `first_feature` on. Each task is one feature."""
    for task in claim(queue):
        feature = first_feature + task
        entries = slice(columns.starts[feature], columns.starts[feature + 1])
        values = columns.values[entries]
        rows = columns.rows[entries]
        sorted_rows = table.sorted_rows[entries]
        sort(values, rows)
        n_present = 0
        n_negative = 0
        for i in range(values.size):
            sorted_rows[i] = rows[i]
            if i == 0 or values[i] != values[i - 1]:
                sorted_rows[i] |= STARTS_RUN
            n_present += values[i] < math.inf
            n_negative += values[i] < 0
        bins = slice(table.first_bins[feature], table.first_bins[feature + 1])
        present = sorted_rows[:n_present]
        starts = table.bin_starts[bins]
        cut_into_bins(present, entries.start, n_negative, starts, table.is_mixed[bins])


@jit()
def _index_by_row(table: BinnedTable, next_cells: Array) -> None:
    """Write each stored cell's rank and bin. `next_cells` starts as where each row's cells do."""
    for feature in range(table.n_features):
        offset = table.bin_starts[table.first_bins[feature]]
        rank = 0
        for bin_number in range(table.first_bins[feature], table.first_bins[feature + 1]):
            for position in range(table.bin_starts[bin_number], table.bin_starts[bin_number + 1]):
                entry = table.sorted_rows[unsigned(position)]
                row = unsigned(entry & ROW_BITS)
                if entry >= STARTS_RUN:
                    rank = position - offset
                if row == table.n_rows:
                    table.sparse.zero_bins[feature] = bin_number
                    continue
                cell = unsigned(next_cells[row])
                table.ranks[cell] = rank
                table.sparse.bins[cell] = bin_number
                next_cells[row] += 1


def bin_sparse(X: Any, n_classes: int, n_threads: int) -> BinnedTable:
    """Sort and bin the features of a matrix that `as_csr` gave."""
    n_rows, n_features = X.shape
    columns = _columns_of(X)
    ranks = np.empty(X.nnz, np.uint32)
    table = allocate_table(n_rows, np.diff(columns.starts), n_classes, ranks, is_sparse=True)
    n_workers = worth_waking(n_threads, 20 * len(columns.values))
    first_chunk = 10**6 * n_features // len(columns.values)
    for features in paced(n_features, first_chunk, n_features):
        _sort_and_cut(features.stop - features.start, n_workers, features.start, columns, table)
    cells = SparseCells(
        row_starts=X.indptr.astype(np.int64),
        bins=np.empty(X.nnz, np.uint32),
        zero_bins=np.empty(n_features, np.int64),
    )
    table = without_unused_bins(table)._replace(sparse=cells)
    _index_by_row(table, cells.row_starts.copy())
    return table
