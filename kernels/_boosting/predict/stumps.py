"""Predicts from trees of one split.

All the stumps on one feature add up to a step function of that feature. So they are merged into
one table for each feature, and a row costs one look-up for each feature, however many stumps there
are.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, Parallel, aligned_zeros, ceil_div, claim, jit, unsigned, worth_waking
from ..._runtime.vectors.simd import convert, exceeds, load, prefetch, splat, store
from ..forest import Forest
from .cells import has_infinity, rounded_down

_BLOCK = 64  # rows, whose values of one feature are compared with a threshold together
_ROWS_PER_TASK = 32 * _BLOCK
_FLOATS_PER_CACHE_LINE = 16


class StumpTables(NamedTuple):
    """One table for each feature that a stump uses.

    A table with n thresholds has n + 2 rows of scores: one for each number of thresholds that a
    value can exceed, and a last one for a missing value.
    """

    features: Array
    starts: Array  # of each table's thresholds. Its scores start at that + 2 * table
    thresholds: Array  # sorted within each table, in the dtype of the rows
    scores: Array  # (n_thresholds + 2 * n_tables, n_outputs)


class _Buffers(NamedTuple):
    """Space for one feature of one block, with a leading axis over the threads."""

    cells: Array
    table_rows: Array


def prepare_stumps(forest: Forest, leaf_scores: Array, dtype: type) -> StumpTables:
    """Merge stumps into tables. `leaf_scores` has a row for each leaf, with all that it adds."""
    roots = slice(None, None, 3)
    features = forest.feature[roots]
    thresholds = rounded_down(forest.threshold[roots], dtype)
    missing_left = forest.missing_left[roots]
    order = np.lexsort((thresholds, features))
    used_features, firsts = np.unique(features[order], return_index=True)
    table_thresholds = []
    table_scores = []
    for stumps in np.split(order, firsts[1:]):
        left = leaf_scores[2 * stumps]
        right = leaf_scores[2 * stumps + 1]
        distinct, n_copies = np.unique(thresholds[stumps], return_counts=True)
        below_all = left.sum(axis=0)
        above_each = below_all + np.cumsum(right - left, axis=0)[np.cumsum(n_copies) - 1]
        missing = np.where(missing_left[stumps, np.newaxis], left, right).sum(axis=0)
        table_thresholds.append(distinct)
        table_scores += [below_all, above_each, missing]
    return StumpTables(
        features=used_features.astype(np.int64),
        starts=np.cumsum([0, *map(len, table_thresholds)]),
        thresholds=np.concatenate(table_thresholds),
        scores=np.vstack(table_scores),
    )


@jit(inline=True)
def _find_table_rows(column: Array, thresholds: Array, cells: Array, table_rows: Array) -> None:
    """Count the thresholds that each cell of a column exceeds. NaN gets the last row."""
    has_missing = False
    for i in range(column.size):
        cells[i] = column[i]
        has_missing |= math.isnan(column[i])
    values = load(cells, 0, _BLOCK)
    n_exceeded = splat(0, values)
    for threshold in thresholds:
        n_exceeded = n_exceeded + exceeds(values, threshold)
    store(table_rows, 0, convert(n_exceeded, np.int32))
    if has_missing:
        for i in range(column.size):
            if math.isnan(cells[i]):
                table_rows[i] = thresholds.size + 1


@jit(inline=True)
def _add_table_rows(table: Array, table_rows: Array, scores: Array) -> None:
    if scores.shape[1] == 1:  # the common case, without the inner loop
        for i in range(len(scores)):
            scores[i, 0] += table[unsigned(table_rows[i]), 0]
    else:
        for i in range(len(scores)):
            for output in range(scores.shape[1]):
                scores[i, output] += table[unsigned(table_rows[i]), output]


@Parallel
@jit(internal=True)
def _predict_blocks(
    worker: int,
    queue: Array,
    X: Array,
    tables: StumpTables,
    buffers: _Buffers,
    out: Array,
    saw_infinity: Array,
) -> None:
    table_rows = buffers.table_rows[worker]
    # The next block is prefetched a part with each table, so that no burst of requests stalls.
    cells_per_part = _BLOCK * X.shape[1] // tables.features.size + 1
    for task in claim(queue):
        for first in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, len(X)), _BLOCK):
            rows = X[first : first + _BLOCK]
            if has_infinity(rows):
                saw_infinity[0] = True
            for table in range(tables.features.size):
                part = (first + _BLOCK) * X.shape[1] + table * cells_per_part
                for cell in range(part, min(part + cells_per_part, X.size), _FLOATS_PER_CACHE_LINE):
                    prefetch(X, cell)
                start = tables.starts[table]
                thresholds = tables.thresholds[start : tables.starts[table + 1]]
                column = rows[:, tables.features[table]]
                _find_table_rows(column, thresholds, buffers.cells[worker], table_rows)
                scores = tables.scores[start + 2 * table :]
                _add_table_rows(scores, table_rows, out[first : first + _BLOCK])


def predict_stumps(X: Array, tables: StumpTables, out: Array, n_threads: int) -> bool:
    """Write each row's scores to `out`. Say whether X is free of infinity."""
    work_per_row = X.shape[1] + len(tables.features) * out.shape[1] + len(tables.thresholds) // 8
    n_workers = worth_waking(n_threads, len(X) * work_per_row)
    buffers = _Buffers(
        cells=aligned_zeros((n_workers, _BLOCK), X.dtype),
        table_rows=aligned_zeros((n_workers, _BLOCK), np.int32),
    )
    saw_infinity = np.zeros(1, np.bool_)
    out.fill(0)
    _predict_blocks(
        ceil_div(len(X), _ROWS_PER_TASK), n_workers, X, tables, buffers, out, saw_infinity
    )
    return not saw_infinity[0]
