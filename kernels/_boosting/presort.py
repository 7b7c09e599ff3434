"""Sorts each feature once, and cuts it into bins."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import (
    MAX_ROWS,
    Array,
    Parallel,
    ceil_div,
    claim,
    in_chunks,
    is_sparse,
    jit,
    lossless_float,
    paced,
    plain,
    signed,
    unsigned,
    worth_waking,
)
from .._runtime.sorting import sort

GROUP = 4  # features, whose codes share a word and one pass over the statistics
NEW_VALUE = 1 << 31  # set in `order` where a row's value differs from the one before
ROW = NEW_VALUE - 1
_MAX_BINS = 8192  # so that those of a group can be numbered in 16 bits
_NAN_KEY = 2**32 - 1
_CELLS_PER_TASK = 1 << 18
_GUIDED_BITS = 12


class Table(NamedTuple):
    """Each feature's rows in rising order, with missing values last.

    Feature f has the bins from ``first_bins[f]`` to ``first_bins[f + 1]``, of which the last holds
    its missing values. A run of equal values is never cut. Empty features fill up the last group.
    A cell's *rank* is where its run starts in the feature's order.

    In a sparse table each feature's zeros are one entry, the row `n_rows`, with a bin to itself.
    """

    order: Array  # uint32, feature after feature: a row, and the NEW_VALUE bit
    starts: Array  # (n_bins + 1,) where each bin starts in `order`
    mixed: Array  # (n_bins,) whether a bin holds more than one value
    first_bins: Array
    n_rows: int
    n_features: int
    ranks: Array  # uint32: of each cell, feature after feature; or if sparse of each stored one
    codes: Array = np.empty((0, 0), np.uint16)  # if dense: each cell's bin within its group
    row_starts: Array = np.empty(0, np.int64)  # if sparse: where each row's cells start
    cell_bins: Array = np.empty(0, np.uint32)  # their bins
    zero_bins: Array = np.empty(0, np.int64)  # and that of each feature's zeros


class Training(NamedTuple):
    """Training rows: ``X[picks]``, or all of X, and their table."""

    X: Any
    picks: Array | None
    table: Table

    def values(self, features: Array, ranks: Array) -> Array:
        """Look up the value of each of some ranks."""
        X, picks, table = self
        rows = signed(table.order[table.starts[table.first_bins[features]] + ranks] & ROW)
        if not is_sparse(X):
            return X[rows if picks is None else picks[rows], features].astype(np.float64)
        values, is_stored = np.zeros(rows.shape), rows < table.n_rows
        if is_stored.any():
            columns = np.broadcast_to(features, rows.shape)[is_stored]
            values[is_stored] = np.ravel(X[rows[is_stored], columns])
        return values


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
        size = math.pi * share * math.sqrt((start + share * order.size) * (order.size - start))
        end = min(start + int(size) + 1, max(zeros, start + 1) if start <= zeros else order.size)
        while start < end < order.size and order[end] <= ROW:  # back to where a run starts
            end -= 1
        first_run = start + 1
        while first_run < order.size and order[first_run] <= ROW:
            first_run += 1
        starts[n_bins], mixed[n_bins] = start, first_run < end
        n_bins, start = n_bins + 1, max(end, first_run)
    return n_bins


@jit()
def _cut(order: Array, first: int, n_present: int, zeros: int, starts: Array, mixed: Array) -> None:
    """Bin a feature whose `order` starts at `first`, and mark with -1 the bins that are left."""
    n_bins, share = -1, 1.02 / (mixed.size - 1)
    while n_bins < 0:
        n_bins, share = _pack_runs(order[:n_present], share, zeros, starts, mixed), 1.1 * share
    starts[n_bins], mixed[n_bins] = n_present, False
    for b in range(starts.size):
        starts[b] = first + starts[b] if b <= n_bins else -1


def _unbinned(n_rows: int, n_entries: Array, n_classes: int, ranks: Array) -> Table:
    """Give each feature room for about √n bins, which keeps their bounds as tight at any size.

    With many classes there are fewer, so that a histogram is no larger than the table.
    """
    room, total = np.ones(GROUP * ceil_div(len(n_entries), GROUP), np.int64), int(n_entries.sum())
    most = np.minimum(np.sqrt(n_entries), np.maximum(n_entries // (2 * n_classes), 16))
    room[: len(n_entries)] += np.minimum(3 + most.astype(np.int64), _MAX_BINS)
    first_bins = np.concatenate([[0], room.cumsum()])
    bins = np.full(first_bins[-1] + 1, total), np.zeros(first_bins[-1], np.bool_), first_bins
    return Table(np.empty(total, np.uint32), *bins, n_rows, len(n_entries), ranks)


def _compacted(table: Table) -> Table:
    is_used = table.starts >= 0
    first_bins = is_used.cumsum()[table.first_bins] - 1
    return table._replace(
        starts=table.starts[is_used], mixed=table.mixed[is_used[:-1]], first_bins=first_bins
    )


@jit()
def _transpose(block: Array, keys: Array, top: int) -> None:
    """Write float32 cells, given as their bits, as integers that sort like them."""
    for first in range(0, len(block), 256):  # rows, which stay in cache
        for feature in range(block.shape[1]):
            column = keys[feature, top + first :]
            for i in range(min(256, len(block) - first)):
                bits = signed(block[unsigned(first + i), feature])
                key = NEW_VALUE + (bits if bits >= 0 else -(bits & ROW))
                column[i] = _NAN_KEY if bits & ROW > 0x7F800000 else key


@jit()
def _select(keys: Array, low: int, high: int, out: Array) -> tuple[int, int]:
    """Join the keys in a range with their rows. Count the keys below it, and those within."""
    n_below = count = 0
    for row in range(keys.size):
        key = signed(keys[row])
        out[unsigned(count)] = key - NEW_VALUE << 32 | row
        n_below, count = n_below + (key < low), count + ((key >= low) & (key < high))
    return n_below, count


@jit()
def _mark(pairs: Array, order: Array) -> int:
    """Copy the rows of sorted pairs with their NEW_VALUE bits; count the missing values."""
    n_missing, previous = 0, -(2**32)
    for i in range(pairs.size):
        key = pairs[i] >> 32
        order[i] = pairs[i] & ROW | (NEW_VALUE if key != previous else 0)
        n_missing, previous = n_missing + (key == ROW), key
    return n_missing


@jit()
def _rank(order: Array, ranks: Array) -> None:
    rank = 0
    for i in range(order.size):
        rank = i if order[i] > ROW else rank
        ranks[unsigned(order[i] & ROW)] = rank


@jit()
def _encode(table: Table, guides: Array, shift: int, top: int, bottom: int) -> None:
    """Write the codes of some rows. A guide gives a bin at or before that of a rank."""
    for first in range(top, bottom, 256):
        for feature in range(table.n_features):
            base, place = table.first_bins[feature // GROUP * GROUP], unsigned(feature)
            starts, guide = table.starts[base + 1 :], guides[feature]
            offset = feature * table.n_rows
            for row in range(first, min(first + 256, bottom)):
                rank = signed(table.ranks[unsigned(offset + row)])
                code = unsigned(guide[unsigned(rank >> shift)])
                code += unsigned(starts[code] <= offset + rank)
                while starts[code] <= offset + rank:
                    code += unsigned(1)
                table.codes[unsigned(row), place] = code


def _indexed(table: Table, n_missing: Array, n_threads: int) -> Table:
    """Complete a dense table whose order is known."""
    n_rows, n_features, first_bins = table.n_rows, table.n_features, table.first_bins

    def cut(features: slice) -> None:
        for f in range(features.start, features.stop):
            cells, bins = slice(f * n_rows, (f + 1) * n_rows), slice(*first_bins[f : f + 2])
            _rank(table.order[cells], table.ranks[cells])
            n_present = n_rows - int(n_missing[f])
            _cut(
                table.order[cells],
                cells.start,
                n_present,
                -1,
                table.starts[bins],
                table.mixed[bins],
            )

    in_chunks(cut, n_features, ceil_div(_CELLS_PER_TASK // 4, n_rows), n_threads)
    codes = np.empty((n_rows, len(first_bins) - 1), np.uint16)
    done = _compacted(table)._replace(codes=codes)
    codes[:, n_features:] = done.first_bins[n_features:-1] - done.first_bins[-GROUP - 1]
    shift = max(n_rows.bit_length() - _GUIDED_BITS, n_rows.bit_length() // 2 - 1, 0)
    features = np.arange(n_features)[:, np.newaxis]
    guides = np.searchsorted(
        done.starts, features * n_rows + np.arange(0, n_rows, 1 << shift), "right"
    )
    guides = (guides - 1 - done.first_bins[features // GROUP * GROUP]).astype(np.uint16)
    step = ceil_div(_CELLS_PER_TASK, n_features)
    in_chunks(
        lambda rows: _encode(done, guides, shift, rows.start, rows.stop), n_rows, step, n_threads
    )
    return done


def _presort_dense(X: Array, n_classes: int, n_threads: int) -> Table:
    """Sort by float32 keys, which is fastest, then mend the order where those were rounded."""
    (n_rows, n_features), n_threads = X.shape, worth_waking(n_threads, 10 * X.size)
    keys, is_rounded = np.empty((n_features, n_rows), np.uint32), np.zeros(n_features, bool)
    table = _unbinned(n_rows, np.full(n_features, n_rows), n_classes, keys.ravel())

    def make_keys(rows: slice) -> None:
        with np.errstate(all="ignore"):
            block = plain(X[rows], np.float32)
        if lossless_float(X.dtype) != np.float32:
            is_rounded[((block != X[rows]) & (block == block)).any(axis=0)] = True
        _transpose(block.view(np.int32), keys, rows.start)

    # With few features, or to answer Ctrl-C, ranges of values are sorted apart.
    n_ranges = max(ceil_div(2 * n_threads - 2, n_features), ceil_div(n_rows, 1 << 22))
    n_missing = np.zeros((n_features, n_ranges), np.int64)

    def sort_ranges(tasks: slice) -> None:
        for feature, part in (divmod(task, n_ranges) for task in range(tasks.start, tasks.stop)):
            edges, pairs = [0, 2**32], np.empty(n_rows + 1, np.int64)
            if n_ranges > 1:
                sample = np.sort(keys[feature, :: n_rows // 1000 + 1])
                edges[1:1] = sample[np.arange(1, n_ranges) * len(sample) // n_ranges].tolist()
            first, count = _select(keys[feature], edges[part], edges[part + 1], pairs)
            pairs[:count].sort()
            order = table.order[feature * n_rows + first :][:count]
            n_missing[feature, part] = _mark(pairs[:count], order)
            if is_rounded[feature]:
                _mend(order[: count - n_missing[feature, part]], X[:, feature])

    in_chunks(make_keys, n_rows, ceil_div(_CELLS_PER_TASK, n_features), n_threads)
    # Each worker holds 8 bytes a row, which must stay near the size of X.
    n_sorters = min(n_threads, n_ranges * ceil_div(n_features, 2))
    in_chunks(sort_ranges, n_missing.size, ceil_div(_CELLS_PER_TASK // 16, n_rows), n_sorters)
    return _indexed(table, n_missing.sum(axis=1), n_threads)


def _mend(order: Array, column: Array) -> None:
    """Sort the runs of equal keys by their true values."""
    is_new = order > ROW
    (places,) = np.nonzero(~(is_new & np.append(is_new[1:], True)))
    rows = order[places] & ROW
    values = column[rows].astype(np.float64)
    sorting = np.argsort(values, kind="stable")
    is_new = np.append(True, values[sorting[1:]] != values[sorting[:-1]])[: len(rows)]
    order[places] = rows[sorting] | is_new * np.uint32(NEW_VALUE)


@Parallel
@jit(internal=True)
def _sort_entries(
    worker: int, queue: Array, first: int, columns: tuple[Array, Array, Array], table: Table
) -> None:
    bounds, all_values, all_rows = columns
    for task in claim(queue):
        start, stop = bounds[first + task], bounds[first + task + 1]
        values, rows, order = all_values[start:stop], all_rows[start:stop], table.order[start:stop]
        sort(values, rows)
        n_present = zeros = 0
        for i in range(values.size):
            order[i] = rows[i] | (NEW_VALUE if i == 0 or values[i] != values[i - 1] else 0)
            n_present, zeros = n_present + (values[i] < math.inf), zeros + (values[i] < 0)
        bins = slice(table.first_bins[first + task], table.first_bins[first + task + 1])
        _cut(order, start, n_present, zeros, table.starts[bins], table.mixed[bins])


@jit()
def _index_rows(table: Table, places: Array) -> None:
    """Write each stored cell's rank and bin, row by row. `places` says where each row starts."""
    for feature in range(table.n_features):
        first, rank = table.starts[table.first_bins[feature]], 0
        for b in range(table.first_bins[feature], table.first_bins[feature + 1]):
            for i in range(table.starts[b], table.starts[b + 1]):
                entry = table.order[unsigned(i)]
                row, rank = unsigned(entry & ROW), i - first if entry > ROW else rank
                if row == table.n_rows:
                    table.zero_bins[feature] = b
                    continue
                place, places[row] = unsigned(places[row]), places[row] + 1
                table.ranks[place], table.cell_bins[place] = rank, b


def _presort_sparse(X: Any, n_classes: int, n_threads: int) -> Table:
    by_column, (n_rows, n_features) = X.tocsc(), X.shape
    heads, bounds = by_column.indptr[:-1], by_column.indptr + np.arange(n_features + 1)
    values = np.insert(by_column.data.astype(np.float64), heads, 0)
    values[np.isnan(values)] = math.inf  # which sorts last
    rows = np.insert(by_column.indices.astype(np.int64), heads, n_rows)
    table = _unbinned(n_rows, np.diff(bounds), n_classes, np.empty(X.nnz, np.uint32))
    n_workers = worth_waking(n_threads, 20 * len(values))
    for some in paced(n_features, 10**6 * n_features // len(values), n_features):
        _sort_entries(some.stop - some.start, n_workers, some.start, (bounds, values, rows), table)
    table = _compacted(table)._replace(
        row_starts=X.indptr.astype(np.int64),
        cell_bins=np.empty(X.nnz, np.uint32),
        zero_bins=np.empty(n_features, np.int64),
    )
    _index_rows(table, table.row_starts.copy())
    return table


def presort(X: Any, n_classes: int, n_threads: int) -> Training:
    """Sort the features of an array, or of what `as_csr` gave, for so many classes."""
    if X.shape[0] >= MAX_ROWS:
        raise ValueError(f"Fewer than {MAX_ROWS:,} training rows are supported.")
    return Training(
        X, None, (_presort_sparse if is_sparse(X) else _presort_dense)(X, n_classes, n_threads)
    )


@jit()
def _filter(table: Table, renumbered: Array, out: Table, n_missing: Array) -> None:
    for feature in range(table.n_features):
        kept, stop, new_value = feature * out.n_rows, (feature + 1) * out.n_rows, 0
        missing = table.starts[table.first_bins[feature + 1] - 1]
        for i in range(feature * table.n_rows, (feature + 1) * table.n_rows):
            if kept == stop:
                break
            row = renumbered[unsigned(table.order[unsigned(i)] & ROW)]
            new_value |= table.order[unsigned(i)] & NEW_VALUE
            out.order[unsigned(kept)] = row | new_value
            kept, new_value = kept + (row >= 0), new_value * (row < 0)
            if i >= missing:
                n_missing[feature] += row >= 0


def select_rows(training: Training, rows: Array, n_classes: int) -> Training:
    """Give some rows, listed in rising order. Dense ones need no sorting again."""
    X, _, table = training
    if is_sparse(X):
        return presort(X[rows], n_classes, 1)
    renumbered, n_missing = np.full(table.n_rows, -1), np.zeros(table.n_features, np.int64)
    renumbered[rows] = np.arange(len(rows))
    ranks = np.empty(len(rows) * table.n_features, np.uint32)
    out = _unbinned(len(rows), np.full(table.n_features, len(rows)), n_classes, ranks)
    _filter(table, renumbered, out, n_missing)
    return Training(X, rows, _indexed(out, n_missing, 1))
