"""Sorts each feature once, and cuts it into bins."""

import math
import threading
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import (
    MAX_ROWS,
    Array,
    Parallel,
    ceil_div,
    claim,
    is_sparse,
    jit,
    lossless_float,
    on_threads,
    paced,
    signed,
    unsigned,
    worth_waking,
)
from ..._runtime.sorting import sort

MAX_BINS = 255  # and one more for missing values, so that a bin's number fits a byte
GROUP = 4  # features, whose codes share a word and one pass over the weights
NEW_VALUE = 1 << 31  # set in `order` where a row's value differs from the one before
ROW = NEW_VALUE - 1
_UNUSED = -1
_ROWS_IN_CACHE = 4096


class Presorted(NamedTuple):
    """Each feature's rows in rising order, with missing values last.

    Feature f has the bins from ``first_bins[f]`` to ``first_bins[f + 1]``, of which the last holds
    its missing values. A run of equal values is never cut. Empty features fill up the last group.

    A sparse table has neither codes nor ranks. The zeros of each of its features are one entry, the
    row `n_rows`, which has a bin to itself.
    """

    order: Array  # uint32, feature after feature: a row, and the NEW_VALUE bit
    starts: Array  # (n_bins + 1,) where each bin starts in `order`
    mixed: Array  # (n_bins,) whether a bin holds more than one value
    has_mixed: Array  # (n_features,) whether any of its bins does
    first_bins: Array  # (n_features + 1,)
    largest: Array  # (n_features,) the bin with the most rows, counted from the feature's first
    codes: Array  # (n_groups, n_rows, GROUP) uint8: the bin of each cell, counted likewise
    ranks: Array  # (n_features, n_rows) uint32: where each cell's run starts in the feature's order
    n_rows: int


@jit()
def _make_keys(column: Array, bits: Array, keys: Array) -> None:
    """Join each float32, as an integer that sorts like it, with its row."""
    for row in range(keys.size):
        key = signed(bits[row])
        key = ROW if math.isnan(column[row]) else key if key >= 0 else -(key & ROW)
        keys[row] = key << 32 | row


@jit()
def _mark_keys(keys: Array, order: Array) -> int:
    """Copy the rows of sorted keys with their NEW_VALUE bits; count the values that are present."""
    n_present, previous = 0, signed(ROW)
    for i in range(keys.size):
        value = keys[i] >> 32
        order[i] = keys[i] & ROW | (NEW_VALUE if value != previous else 0)
        n_present, previous = n_present + (value != ROW), value
    return n_present


@jit()
def _mark(values: Array, rows: Array, order: Array) -> int:
    """Do as `_mark_keys` for sorted float64 values and their rows."""
    n_present, previous = 0, math.nan
    for i in range(values.size):
        order[i] = rows[i] | (NEW_VALUE if values[i] != previous else 0)
        n_present, previous = n_present + (values[i] == values[i]), values[i]
    return n_present


def _sort_column(column: Array, order: Array) -> int:
    if column.dtype == np.float64:
        rows = np.argsort(column)
        return _mark(column[rows], rows, order)
    keys = np.empty(len(column), np.int64)
    _make_keys(column, column.view(np.int32), keys)
    keys.sort()  # several times faster than argsort
    return _mark_keys(keys, order)


@jit(inline=True)
def _pack_runs(order: Array, share: float, zeros: int, starts: Array, mixed: Array) -> int:
    """Group runs into bins of about a `share` of the rows, or of one run; -1 if they are too many.

    Bins narrow towards both ends, where a few rows move a split's cost most, so that the bound of
    each is about equally tight.
    """
    n_bins = start = 0
    while start < order.size:
        if n_bins + 1 == mixed.size:
            return -1
        size = (
            int(math.pi * share * math.sqrt((start + share * order.size) * (order.size - start)))
            + 1
        )
        end = min(start + size, order.size, max(zeros, start + 1) if start <= zeros else order.size)
        while start < end < order.size and order[end] <= ROW:  # back to where a run starts
            end -= 1
        first_run = start + 1
        while first_run < order.size and order[first_run] <= ROW:
            first_run += 1
        starts[n_bins], mixed[n_bins] = start, first_run < end
        n_bins, start = n_bins + 1, max(end, first_run)
    return n_bins


@jit()
def _cut(table: Presorted, feature: int, first: int, stop: int, n_present: int) -> None:
    """Bin a feature whose order is known, in the room that `_allocate` has left for it."""
    room = slice(table.first_bins[feature], table.first_bins[feature + 1])
    order, starts, mixed = table.order[first:stop], table.starts[room], table.mixed[room]
    zeros = -2
    for i in range(0 if table.ranks.size else order.size):
        zeros = i if order[i] & ROW == table.n_rows else zeros
    n_bins, share = -1, 1.02 / (mixed.size - 1)
    while n_bins < 0:
        n_bins, share = _pack_runs(order[:n_present], share, zeros, starts, mixed), 1.1 * share
    starts[n_bins], mixed[n_bins], most = n_present, False, -1
    for code in range(starts.size):
        if code > n_bins:
            starts[code] = _UNUSED
            continue
        start, end = starts[code], starts[code + 1] if code < n_bins else order.size
        n_rows = MAX_ROWS if start == zeros else end - start
        table.has_mixed[feature] |= mixed[code]
        if n_rows > most:
            table.largest[feature], most = code, n_rows
        if table.ranks.size:
            codes, ranks, rank = table.codes[feature // GROUP], table.ranks[feature], start
            entries, place = order[start:end], unsigned(feature % GROUP)
            for i in range(entries.size):
                row, rank = unsigned(entries[i] & ROW), start + i if entries[i] > ROW else rank
                codes.flat[unsigned(GROUP) * row + place], ranks[row] = code, rank
        starts[code] = first + start


def _allocate(n_rows: int, n_entries: Array, is_dense: bool) -> Presorted:
    n_features, n_groups = len(n_entries), ceil_div(len(n_entries), GROUP)
    room = np.ones(GROUP * n_groups, np.int64)
    room[:n_features] += np.minimum(MAX_BINS, 3 + np.sqrt(n_entries).astype(np.int64))
    first_bins, total = np.concatenate([[0], room.cumsum()]), int(n_entries.sum())
    return Presorted(
        np.empty(total, np.uint32),
        np.full(first_bins[-1] + 1, total),
        np.zeros(first_bins[-1], np.bool_),
        np.zeros(len(room), np.bool_),
        first_bins,
        np.zeros(len(room), np.int64),
        np.zeros((n_groups * is_dense, n_rows, GROUP), np.uint8),
        np.empty((n_features * is_dense, n_rows), np.uint32),
        n_rows,
    )


def _compacted(table: Presorted) -> Presorted:
    is_used = table.starts != _UNUSED
    return table._replace(
        starts=table.starts[is_used],
        mixed=table.mixed[is_used[:-1]],
        first_bins=is_used.cumsum()[table.first_bins] - 1,
    )


def _transposed(group: Array, dtype: type) -> Array:
    """Turn rows into columns a piece at a time, so that each row is fetched from memory once."""
    out: Array = np.empty(group.shape[::-1], dtype)
    for start in range(0, len(group), _ROWS_IN_CACHE):
        out[:, start : start + _ROWS_IN_CACHE] = group[start : start + _ROWS_IN_CACHE].T
    return out


def _presort_dense(X: Array, rows: Array | None, n_threads: int) -> Presorted:
    n_rows, n_features = len(X if rows is None else rows), X.shape[1]
    table, dtype = _allocate(n_rows, np.full(n_features, n_rows), True), lossless_float(X.dtype)
    # Each worker holds 40 bytes a row, which must stay near the size of X.
    n_workers = worth_waking(min(n_threads, n_features // 8 + 1), table.order.size * 10)
    groups, has_ended = iter(range(0, n_features, GROUP)), threading.Event()

    def sort_groups(worker: int) -> None:
        try:
            for first in groups:
                group = X[slice(None) if rows is None else rows, first : first + GROUP]
                for feature, column in enumerate(_transposed(group, dtype), first):
                    if has_ended.is_set():
                        return
                    start, stop = feature * n_rows, (feature + 1) * n_rows
                    _cut(table, feature, start, stop, _sort_column(column, table.order[start:stop]))
        except BaseException:  # such as Ctrl-C, which only one thread sees
            has_ended.set()
            raise

    on_threads(sort_groups, n_workers)
    return _compacted(table)


@Parallel
@jit(internal=True)
def _sort_entries(
    worker: int, queue: Array, first: int, columns: tuple[Array, Array, Array], table: Presorted
) -> None:
    bounds, all_values, all_rows = columns
    for task in claim(queue):
        start, stop = bounds[first + task], bounds[first + task + 1]
        values, rows = all_values[start:stop], all_rows[start:stop]
        sort(values, rows)
        n_present = values.size
        while values[n_present - 1] == math.inf:
            n_present -= 1
        _mark(values, rows, table.order[start:stop])
        _cut(table, first + task, start, stop, n_present)


def _presort_sparse(X: Any, n_threads: int) -> Presorted:
    by_column, (n_rows, n_features) = X.tocsc(), X.shape
    heads, bounds = by_column.indptr[:-1], by_column.indptr + np.arange(n_features + 1)
    values = np.insert(by_column.data.astype(np.float64), heads, 0)
    values[np.isnan(values)] = math.inf  # which sorts last
    columns = bounds, values, np.insert(by_column.indices.astype(np.int64), heads, n_rows)
    table = _allocate(n_rows, np.diff(bounds), False)
    n_workers = worth_waking(n_threads, 20 * len(values))
    for some in paced(n_features, 10**6 * n_features // len(values), n_features):
        _sort_entries(some.stop - some.start, n_workers, some.start, columns, table)
    return _compacted(table)


def presort(X: Any, rows: Array | None, n_threads: int) -> Presorted:
    """Sort the features of ``X[rows]``, or of all of `X`: an array, or what `as_csr` gave."""
    if (X.shape[0] if rows is None else len(rows)) >= MAX_ROWS:
        raise ValueError(f"Fewer than {MAX_ROWS:,} training rows are supported.")
    if is_sparse(X):
        return _presort_sparse(X if rows is None else X[rows], n_threads)
    return _presort_dense(X, rows, n_threads)


@jit()
def _filter(table: Presorted, renumbered: Array, out: Presorted) -> None:
    for feature in range(len(table.ranks)):
        first, stop = feature * out.n_rows, (feature + 1) * out.n_rows
        kept, n_present, new_value = first, 0, 0
        missing = table.starts[table.first_bins[feature + 1] - 1]
        for i in range(feature * table.n_rows, (feature + 1) * table.n_rows):
            if kept == stop:
                break
            row = renumbered[unsigned(table.order[unsigned(i)] & ROW)]
            new_value |= table.order[unsigned(i)] & NEW_VALUE
            out.order[unsigned(kept)] = row | new_value
            kept += row >= 0
            n_present += (row >= 0) & (i < missing)
            new_value *= row < 0
        _cut(out, feature, first, stop, n_present)


def select_rows(table: Presorted, rows: Array) -> Presorted:
    """Give the table of some rows of a dense one, listed in rising order, without sorting again."""
    renumbered = np.full(table.n_rows, -1, np.int64)
    renumbered[rows] = np.arange(len(rows))
    out = _allocate(len(rows), np.full(len(table.ranks), len(rows)), True)
    _filter(table, renumbered, out)
    return _compacted(out)
