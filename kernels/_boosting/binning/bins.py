"""Chooses where the bins of a sorted feature start.

Bins affect only the speed of the split search, never its result: the search also looks inside any
bin that might hold the best threshold.
"""

import math

import numpy as np

from ..._runtime import Array, jit
from .table import MAX_GROUP_SIZE, STARTS_RUN, BinnedTable

NO_ZEROS = -1  # in place of the position of a sparse feature's zeros
_UNUSED = -1  # the start of a bin for which there was room, but no need
_ROOM_FACTOR = 3  # a feature gets up to so many times the usual bins, if each value then has one
_MAX_BINS = 16000  # for one feature, so that a group has at least four features
_BINS_IN_CACHE = 24_000  # which take 750 KiB, with the four channels of gradient boosting


def allocate_table(
    n_rows: int, n_entries: Array, n_classes: int, ranks: Array, *, is_sparse: bool
) -> BinnedTable:
    """Allocate a table whose features have so many entries each, with room for their bins.

    A feature with n entries gets about √n bins, which keeps the bins' bounds equally tight at any
    size. It gets up to 30% fewer if more of a group's histogram then stays in the cache. Any fewer
    would cost more in late rounds, whose small gains rule out few bins. With many classes it gets
    fewer too, so that a histogram is no larger than the table.
    """
    n_features = len(n_entries)
    affordable = np.maximum(n_entries // (2 * n_classes), 16)
    usual = np.sqrt(n_entries)
    cached = np.maximum(_BINS_IN_CACHE // min(n_features, MAX_GROUP_SIZE), 0.7 * usual)
    wanted = np.minimum.reduce([usual, cached, affordable]).astype(np.int64)
    room = np.minimum(_ROOM_FACTOR * (3 + wanted), _MAX_BINS)
    # Every feature has a bin for its missing values.
    n_bins = room + 1
    first_bins = np.concatenate([[0], n_bins.cumsum()])
    total_entries = int(n_entries.sum())
    return BinnedTable(
        n_rows=n_rows,
        n_features=n_features,
        is_sparse=is_sparse,
        sorted_rows=np.empty(total_entries, np.uint32),
        ranks=ranks,
        first_bins=first_bins,
        bin_starts=np.full(first_bins[-1] + 1, total_entries),
        is_mixed=np.zeros(first_bins[-1], np.bool_),
    )


@jit(inline=True)
def _try_bins(entries: Array, share: float, zeros_at: int, starts: Array, is_mixed: Array) -> int:
    """Group runs into bins that hold a `share` of the entries on average.

    Return the number of bins, or -1 if they leave no room for the bin of missing values. Bins
    narrow towards both ends, where a few rows change a split's cost the most.
    """
    n_entries = entries.size
    n_bins = 0
    start = 0
    while start < n_entries:
        if n_bins + 1 == is_mixed.size:
            return -1
        size = math.pi * share * math.sqrt((start + share * n_entries) * (n_entries - start))
        stop = min(start + int(size) + 1, n_entries)
        if start <= zeros_at:  # a sparse feature's zeros get a bin of their own
            stop = min(stop, max(zeros_at, start + 1))
        while start < stop < n_entries and entries[stop] < STARTS_RUN:  # never cut a run
            stop -= 1
        second_run = start + 1
        while second_run < n_entries and entries[second_run] < STARTS_RUN:
            second_run += 1
        starts[n_bins] = start
        is_mixed[n_bins] = second_run < stop
        n_bins += 1
        start = max(stop, second_run)
    return n_bins


@jit()
def cut_into_bins(
    entries: Array, offset: int, zeros_at: int, starts: Array, is_mixed: Array
) -> None:
    """Write the bins of one feature.

    `entries` are its sorted rows that have a value, and start at `offset` in the whole table.
    `starts` and `is_mixed` are the room that `allocate_table` gave to the feature.
    """
    n_usual = (is_mixed.size - 1) // _ROOM_FACTOR
    # The first try has a bin for each value, which leaves nothing to search inside the bins.
    share = 0.0
    room = is_mixed
    n_bins = -1
    while n_bins < 0:
        n_bins = _try_bins(entries, share, zeros_at, starts, room)
        share = max(1.1 * share, 1.02 / n_usual)
        room = is_mixed[: n_usual + 1]
    starts[n_bins] = entries.size  # the bin of missing values
    is_mixed[n_bins] = False
    for bin_number in range(starts.size):
        if bin_number <= n_bins:
            starts[bin_number] += offset
        else:
            starts[bin_number] = _UNUSED


def without_unused_bins(table: BinnedTable) -> BinnedTable:
    """Remove the room that `cut_into_bins` did not need."""
    is_used = table.bin_starts != _UNUSED
    return table._replace(
        first_bins=is_used.cumsum()[table.first_bins] - 1,
        bin_starts=table.bin_starts[is_used],
        is_mixed=table.is_mixed[is_used[:-1]],
        has_mixed_bins=np.logical_or.reduceat(table.is_mixed & is_used[:-1], table.first_bins[:-1]),
    )
