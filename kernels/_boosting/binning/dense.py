"""Builds the binned table of a dense array.

Each cell becomes a 32-bit key that sorts as its float32 value does. A key and its row number share
one int64, so that NumPy's fast sort of plain integers orders both. Where float32 rounds two values
to one key, their rows are then put in order by the true values.
"""

import numpy as np

from ..._runtime import (
    Array,
    ceil_div,
    in_chunks,
    jit,
    lossless_float,
    plain,
    signed,
    unsigned,
    worth_waking,
)
from .bins import NO_ZEROS, allocate_table, cut_into_bins, without_unused_bins
from .table import MAX_GROUP_SIZE, ROW_BITS, STARTS_RUN, BinnedTable

_ZERO_KEY = 1 << 31
_NAN_KEY = 2**32 - 1
_MAGNITUDE_BITS = 2**31 - 1  # of a float32
_INFINITY_BITS = 0x7F800000
_CELLS_PER_TASK = 1 << 18
_ROWS_IN_CACHE = 256  # a block of so many rows stays in cache while it is transposed
_ROWS_PER_SORT = 1 << 22  # a longer sort would delay the answer to Ctrl-C
_LOOKUP_BITS = 12  # a feature's table from ranks to bins has about 2 ** 12 entries


@jit()
def _write_keys(float_bits: Array, keys: Array, first_row: int) -> None:
    """Turn rows of float32 cells, given as int32 bits, into keys, one feature after another."""
    for start in range(0, len(float_bits), _ROWS_IN_CACHE):
        n_rows = min(_ROWS_IN_CACHE, len(float_bits) - start)
        for feature in range(float_bits.shape[1]):
            feature_keys = keys[feature, first_row + start :]
            for i in range(n_rows):
                bits = signed(float_bits[unsigned(start + i), feature])
                magnitude = bits & _MAGNITUDE_BITS
                key = _ZERO_KEY + magnitude
                if bits < 0:
                    key = _ZERO_KEY - magnitude
                if magnitude > _INFINITY_BITS:
                    key = _NAN_KEY
                feature_keys[i] = key


@jit()
def _pair_keys_with_rows(keys: Array, low: int, high: int, pairs: Array) -> tuple[int, int]:
    """List the keys in ``[low, high)`` with their rows. Count the keys below, and those listed."""
    n_below = 0
    n_listed = 0
    for row in range(keys.size):
        key = signed(keys[row])
        # Every pair is written, and only those in range are kept, which avoids a branch.
        pairs[unsigned(n_listed)] = (key - _ZERO_KEY) << 32 | row
        n_below += key < low
        n_listed += (key >= low) & (key < high)
    return n_below, n_listed


@jit()
def _write_sorted_rows(pairs: Array, sorted_rows: Array) -> int:
    """Copy the rows of sorted pairs, mark where runs start, and count the missing values."""
    n_missing = 0
    previous_key = -1
    for i in range(pairs.size):
        key = (pairs[i] >> 32) + _ZERO_KEY
        entry = pairs[i] & ROW_BITS
        if key != previous_key:
            entry |= STARTS_RUN
        sorted_rows[i] = entry
        n_missing += key == _NAN_KEY
        previous_key = key
    return n_missing


def _sort_runs_by_true_value(sorted_rows: Array, column: Array) -> None:
    """Put in order the rows whose values were rounded to the same key."""
    starts_run = sorted_rows >= STARTS_RUN
    is_alone = starts_run & np.append(starts_run[1:], True)
    positions = np.flatnonzero(~is_alone)
    rows = sorted_rows[positions] & ROW_BITS
    values = column[rows].astype(np.float64)
    order = np.argsort(values, kind="stable")
    starts_run = np.ones(len(rows), bool)
    starts_run[1:] = values[order[1:]] != values[order[:-1]]
    sorted_rows[positions] = rows[order] | starts_run * np.uint32(STARTS_RUN)


def _make_keys(X: Array, n_threads: int) -> tuple[Array, Array]:
    """Give the keys, shaped like ``X.T``, and say for each feature whether any was rounded."""
    n_rows, n_features = X.shape
    keys = np.empty((n_features, n_rows), np.uint32)
    is_rounded = np.zeros(n_features, bool)

    def convert(rows: slice) -> None:
        with np.errstate(all="ignore"):
            block = plain(X[rows], np.float32)
        if lossless_float(X.dtype) != np.float32:
            has_changed = (block != X[rows]) & ~np.isnan(block)
            is_rounded[has_changed.any(axis=0)] = True
        _write_keys(block.view(np.int32), keys, rows.start)

    in_chunks(convert, n_rows, ceil_div(_CELLS_PER_TASK, n_features), n_threads)
    return keys, is_rounded


def _range_edges(keys: Array, n_ranges: int) -> list[int]:
    """Cut all possible keys into ranges that each hold about as many of one feature's keys."""
    if n_ranges == 1:
        return [0, 2**32]
    sample = np.sort(keys[:: len(keys) // 1000 + 1])
    quantiles = sample[np.arange(1, n_ranges) * len(sample) // n_ranges]
    return [0, *quantiles.tolist(), 2**32]


def bin_dense(X: Array, n_classes: int, n_threads: int) -> BinnedTable:
    """Sort and bin the features of an array."""
    n_rows, n_features = X.shape
    n_threads = worth_waking(n_threads, 10 * X.size)
    keys, is_rounded = _make_keys(X, n_threads)
    # The ranks are written once the keys are no longer needed, and take over their memory.
    n_entries = np.full(n_features, n_rows)
    table = allocate_table(n_rows, n_entries, n_classes, keys.ravel(), is_sparse=False)
    # With fewer features than threads, ranges of one feature's values are sorted apart.
    n_ranges = max(ceil_div(2 * n_threads - 2, n_features), ceil_div(n_rows, _ROWS_PER_SORT))
    n_missing = np.zeros((n_features, n_ranges), np.int64)

    def sort_ranges(tasks: slice) -> None:
        pairs = np.empty(n_rows + 1, np.int64)
        for task in range(tasks.start, tasks.stop):
            feature, part = divmod(task, n_ranges)
            low, high = _range_edges(keys[feature], n_ranges)[part : part + 2]
            n_below, n_listed = _pair_keys_with_rows(keys[feature], low, high, pairs)
            pairs[:n_listed].sort()
            start = feature * n_rows + n_below
            sorted_rows = table.sorted_rows[start : start + n_listed]
            n_missing[feature, part] = _write_sorted_rows(pairs[:n_listed], sorted_rows)
            if is_rounded[feature]:
                n_present = n_listed - n_missing[feature, part]
                _sort_runs_by_true_value(sorted_rows[:n_present], X[:, feature])

    # Each sorting thread holds 8 bytes a row. Together they must stay near the size of X.
    n_sorters = min(n_threads, n_ranges * ceil_div(n_features, 2))
    in_chunks(sort_ranges, n_missing.size, ceil_div(_CELLS_PER_TASK // 16, n_rows), n_sorters)
    return _complete(table, n_missing.sum(axis=1), n_threads)


@jit()
def _write_ranks(sorted_rows: Array, ranks: Array) -> None:
    rank = 0
    for position in range(sorted_rows.size):
        if sorted_rows[position] >= STARTS_RUN:
            rank = position
        ranks[unsigned(sorted_rows[position] & ROW_BITS)] = rank


@jit()
def _write_bin_codes(table: BinnedTable, lookup: Array, shift: int, start: int, stop: int) -> None:
    """Find the bin of each cell in a range of rows.

    ``lookup[feature, rank >> shift]`` is the code of the right bin, or of one shortly before it.
    """
    for first_row in range(start, stop, _ROWS_IN_CACHE):
        for feature in range(table.n_features):
            group_first_bin = table.first_bins[feature - feature % table.group_size]
            bin_stops = table.bin_starts[group_first_bin + 1 :]
            feature_lookup = lookup[feature]
            offset = feature * table.n_rows
            for row in range(first_row, min(first_row + _ROWS_IN_CACHE, stop)):
                rank = signed(table.ranks[unsigned(offset + row)])
                code = unsigned(feature_lookup[unsigned(rank >> shift)])
                # One step is common and hard to predict, so it is taken without a branch.
                code += unsigned(bin_stops[code] <= offset + rank)
                while bin_stops[code] <= offset + rank:
                    code += unsigned(1)
                table.bin_codes[unsigned(row), unsigned(feature)] = code


def _with_bin_codes(table: BinnedTable, n_threads: int) -> BinnedTable:
    n_rows = table.n_rows
    n_features = table.n_features
    first_bins = table.first_bins
    most_bins = int(np.diff(first_bins).max())
    table = table._replace(
        bin_codes=np.empty((n_rows, n_features), np.uint16),
        group_size=min(2**16 // most_bins, MAX_GROUP_SIZE),
    )

    shift = max(n_rows.bit_length() - _LOOKUP_BITS, n_rows.bit_length() // 2 - 1, 0)
    features = np.arange(n_features)[:, np.newaxis]
    positions = features * n_rows + np.arange(0, n_rows, 1 << shift)
    bins = np.searchsorted(table.bin_starts, positions, "right") - 1
    lookup = (bins - first_bins[features - features % table.group_size]).astype(np.uint16)

    def write(rows: slice) -> None:
        _write_bin_codes(table, lookup, shift, rows.start, rows.stop)

    in_chunks(write, n_rows, ceil_div(_CELLS_PER_TASK, n_features), n_threads)
    return table


def _complete(table: BinnedTable, n_missing: Array, n_threads: int) -> BinnedTable:
    """Add the ranks, the bins and the bin codes to a table whose rows are sorted."""
    n_rows = table.n_rows

    def rank_and_cut(features: slice) -> None:
        for feature in range(features.start, features.stop):
            cells = slice(feature * n_rows, (feature + 1) * n_rows)
            _write_ranks(table.sorted_rows[cells], table.ranks[cells])
            present = table.sorted_rows[cells.start : cells.stop - n_missing[feature]]
            bins = slice(table.first_bins[feature], table.first_bins[feature + 1])
            starts = table.bin_starts[bins]
            cut_into_bins(present, cells.start, NO_ZEROS, starts, table.is_mixed[bins])

    in_chunks(rank_and_cut, table.n_features, ceil_div(_CELLS_PER_TASK // 4, n_rows), n_threads)
    return _with_bin_codes(without_unused_bins(table), n_threads)


@jit()
def _copy_kept_rows(
    table: BinnedTable, new_numbers: Array, subset: BinnedTable, n_missing: Array
) -> None:
    """Copy the sorted rows that have a new number, and count their missing values."""
    for feature in range(table.n_features):
        target = feature * subset.n_rows
        target_stop = target + subset.n_rows
        first_missing = table.bin_starts[table.first_bins[feature + 1] - 1]
        run_bit = 0  # set once a run has started since the last row that was kept
        for position in range(feature * table.n_rows, (feature + 1) * table.n_rows):
            if target == target_stop:
                break
            entry = table.sorted_rows[unsigned(position)]
            row = new_numbers[unsigned(entry & ROW_BITS)]
            run_bit |= entry & STARTS_RUN
            # Every row is written, and only the kept ones advance, which avoids a branch.
            is_kept = row >= 0
            subset.sorted_rows[unsigned(target)] = row | run_bit
            target += is_kept
            run_bit *= not is_kept
            if position >= first_missing:
                n_missing[feature] += is_kept


def bin_dense_subset(table: BinnedTable, rows: Array, n_classes: int) -> BinnedTable:
    """Give the table of some rows, listed in rising order, without sorting again."""
    new_numbers = np.full(table.n_rows, -1)
    new_numbers[rows] = np.arange(len(rows))
    ranks = np.empty(len(rows) * table.n_features, np.uint32)
    n_entries = np.full(table.n_features, len(rows))
    subset = allocate_table(len(rows), n_entries, n_classes, ranks, is_sparse=False)
    n_missing = np.zeros(table.n_features, np.int64)
    _copy_kept_rows(table, new_numbers, subset, n_missing)
    return _complete(subset, n_missing, n_threads=1)
