"""Sorts each feature once, and cuts it into bins of about equal size."""

import math
from typing import NamedTuple

import numpy as np

from .._runtime import (
    MAX_ROWS,
    Array,
    Parallel,
    claim,
    jit,
    lossless_float,
    on_threads,
    signed,
    worth_waking,
)

MAX_BINS = 255  # and one more for missing values, so that a bin's number fits a byte
NEW_VALUE = 1 << 31  # set in `order` where a row's value differs from the one before
ROW = NEW_VALUE - 1


class Presorted(NamedTuple):
    """Each feature's rows in rising order, with missing values last.

    Bin b of a feature holds places ``starts[b]`` to ``starts[b + 1]`` of its order, and bin
    ``n_bins`` the missing values. A run of equal values is never cut.
    """

    order: Array  # (n_features, n_rows) uint32: a row, and the NEW_VALUE bit
    codes: Array  # (n_features, n_rows) uint8: the bin of each row
    starts: Array  # (n_features, most bins + 2) int32
    mixed: Array  # (n_features, most bins) whether a bin holds more than one value
    n_bins: Array  # (n_features,)
    largest: Array  # (n_features,) the bin with the most rows


@jit()
def _make_keys(column: Array, bits: Array, keys: Array) -> None:
    """Join each float32, as an integer that sorts like it, with its row."""
    for row in range(keys.size):
        key = signed(bits[row])
        key = ROW if math.isnan(column[row]) else key if key >= 0 else -(key & ROW)
        keys[row] = key << 32 | row


def _ranking(column: Array) -> Array:
    """Give the rows in rising order of their values, NaN last."""
    if column.dtype == np.float64:
        return np.argsort(column)
    keys = np.empty(len(column), np.int64)
    _make_keys(column, column.view(np.int32), keys)
    keys.sort()  # several times faster than argsort
    keys &= ROW
    return keys


@jit()
def _mark(column: Array, ranking: Array, order: Array) -> int:
    """Copy a ranking into `order` with its NEW_VALUE bits; count the values that are present."""
    n_present, previous = 0, math.nan
    for i, row in enumerate(ranking):
        value = column[row]
        order[i] = row | (NEW_VALUE if value != previous else 0)
        n_present += value == value
        previous = value
    return n_present


@jit(inline=True)
def _pack_runs(order: Array, size: int, starts: Array, mixed: Array) -> int:
    """Group runs into bins of at most `size` rows, or of one run; -1 if they are too many."""
    n_bins, run = 0, 0
    for i in range(1, order.size + 1):
        if i == order.size or order[i] & NEW_VALUE:
            if n_bins and i - starts[n_bins - 1] <= size:
                mixed[n_bins - 1] = True
            elif n_bins < mixed.size:
                starts[n_bins], mixed[n_bins] = run, False
                n_bins += 1
            else:
                return -1
            run = i
    return n_bins


@jit()
def _cut(table: Presorted, feature: int, n_present: int) -> None:
    """Bin a feature whose order is known."""
    order, starts, mixed = table.order[feature], table.starts[feature], table.mixed[feature]
    n_bins, size = -1, n_present // mixed.size * 21 // 20 + 1
    while n_bins < 0:
        n_bins = _pack_runs(order[:n_present], size, starts, mixed)
        size += size // 4 + 1
    starts[n_bins], starts[n_bins + 1] = n_present, order.size
    largest = 0
    for code in range(n_bins + 1):
        if starts[code + 1] - starts[code] > starts[largest + 1] - starts[largest]:
            largest = code
        for entry in order[starts[code] : starts[code + 1]]:
            table.codes[feature, entry & ROW] = code
    table.n_bins[feature], table.largest[feature] = n_bins, largest


def _allocate(n_rows: int, n_features: int) -> Presorted:
    most = min(MAX_BINS, 3 + int(math.sqrt(n_rows)))
    return Presorted(
        np.empty((n_features, n_rows), np.uint32),
        np.empty((n_features, n_rows), np.uint8),
        np.empty((n_features, most + 2), np.int32),
        np.empty((n_features, most), np.bool_),
        np.empty(n_features, np.int64),
        np.empty(n_features, np.int64),
    )


def presort(X: Array, rows: Array | None, n_threads: int) -> Presorted:
    """Sort the features of ``X[rows]``, or of all of `X`, which may hold NaN."""
    n_rows, n_features = len(X if rows is None else rows), X.shape[1]
    if n_rows > MAX_ROWS:
        raise ValueError(f"At most {MAX_ROWS:,} training rows are supported.")
    table, dtype = _allocate(n_rows, n_features), lossless_float(X.dtype)
    # Each worker holds 16 bytes a row, which must stay below the size of X.
    n_workers = worth_waking(min(n_threads, max(n_features // 4, 1)), table.order.size * 10)

    def sort_share(worker: int) -> None:
        for feature in range(worker, n_features, n_workers):
            column = X[slice(None) if rows is None else rows, feature].astype(dtype)
            _cut(table, feature, _mark(column, _ranking(column), table.order[feature]))

    on_threads(sort_share, n_workers)
    return table


@Parallel
@jit(internal=True)
def _filter(worker: int, queue: Array, table: Presorted, renumbered: Array, out: Presorted) -> None:
    for feature in claim(queue):
        kept, n_present, new_value = 0, 0, 0
        present, order = table.starts[feature, table.n_bins[feature]], out.order[feature]
        for i, entry in enumerate(table.order[feature]):
            if kept == order.size:
                break
            row = renumbered[entry & ROW]
            new_value |= entry & NEW_VALUE
            order[kept] = row | new_value
            kept += row >= 0
            n_present += (row >= 0) & (i < present)
            new_value *= row < 0
        _cut(out, feature, n_present)


def select_rows(table: Presorted, rows: Array, n_threads: int) -> Presorted:
    """Give the table of some rows, listed in rising order, without sorting again."""
    n_features, n_rows = table.order.shape
    renumbered = np.full(n_rows, -1, np.int64)
    renumbered[rows] = np.arange(len(rows))
    out = _allocate(len(rows), n_features)
    _filter(n_features, worth_waking(n_threads, table.order.size), table, renumbered, out)
    return out
