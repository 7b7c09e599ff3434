"""Each thread's private buffers. Every array here has a leading axis over the threads."""

from typing import NamedTuple

import numpy as np

from ..._runtime import Array, aligned_empty, aligned_zeros
from ..binning.table import SPARE_BINS, BinnedTable
from .statistics import CHANNELS_PER_VECTOR

LANES = 8  # thresholds whose costs are computed in one vector
ROWS_PER_BLOCK = 4096  # a pass over many rows is shared among the threads in such blocks
COARSE_BINS = 32  # into which bins or rows are merged, to bound many thresholds at once
MIN_ROWS_PER_SEARCH = 40  # of neighbouring bins that are searched together
VALUES_PER_PASS = 64  # distinct values among sorted rows that are evaluated together

# Each threshold has two costs, one for each side that the missing values can go to.
MISSING_RIGHT = 0
MISSING_LEFT = 1

SEARCH = np.dtype(
    {
        "names": [
            "node",
            "feature",
            "node_size",  # its count of rows if there are counts, and otherwise its weight
            "n_active",  # the length of `active_channels`
            "has_missing",  # whether any of the node's rows lacks the feature in hand
            "is_screening",  # whether a bound will do for the thresholds inside bins
            "cost_limit",  # a bin is searched only if its bound is at most this
            "accepted_cost",  # the first threshold that costs at most this becomes the split
            "lowest_bound",  # of the feature's bins
            "first_tied_bin",  # inside no earlier bin does a threshold tie with the feature's best
            "part",  # of the bins within `cost_limit`, only this share is searched
            "n_parts",
        ],
        "formats": ["i8", "i8", "f8", "i8", "i8", "i8", "f8", "f8", "f8", "i8", "i8", "i8"],
        "itemsize": 128,  # so that no two threads write to one cache line
    }
)


class SearchSums(NamedTuple):
    """Sums of each channel, for the node and the feature that are being searched."""

    active_channels: Array  # the channels that the criterion must read for this node
    node: Array  # float64: of the whole node
    missing: Array  # of the rows that lack the feature
    before: Array  # of the rows that sort before those being evaluated
    passed_bins: Array  # of the bins that the search has passed
    running: Array  # for a sum that is needed only within one function


class CostBuffers(NamedTuple):
    """Consecutive thresholds that are being evaluated, with one column for each."""

    left_sums: Array  # (channels, columns) float64: column b sums everything before bin b
    left_sizes: Array  # the same for the size that `min_samples_leaf` limits
    criterion: Array  # what the criterion computed from them
    edge_costs: Array  # (2, columns) of the threshold after each of the feature's bins
    bin_bounds: Array  # of the thresholds inside each of the feature's bins


class SortedRows(NamedTuple):
    """Some of a node's rows, in the order of one feature, and the thresholds between them."""

    keys: Array  # each row's number, with its rank above the low 32 bits
    costs: Array  # (2, thresholds)
    cuts: Array  # the highest rank that each threshold sends left
    histogram: Array  # of few bins: one for each distinct value, or coarse ones
    bin_of_row: Array  # in that histogram
    bounds: Array  # of its bins, when they are coarse


class Workspace(NamedTuple):
    """All the buffers."""

    search: Array  # SEARCH
    listed_rows: Array  # uint32: those of a block that add to a histogram
    sums: SearchSums
    costs: CostBuffers
    sorted: SortedRows


def _padded(size: int) -> int:
    """Leave room for a last vector, and keep the threads on different cache lines."""
    return (size // 16 + 2) * 16


def allocate_workspace(
    table: BinnedTable, n_channels: int, n_sortable: int, n_workers: int
) -> Workspace:
    """Allocate buffers in which any one bin, or a node of `n_sortable` rows, can be sorted."""

    def zeros(*shape: int, dtype: type = np.float64) -> Array:
        return aligned_zeros((n_workers, *shape), dtype)

    def empty(*shape: int, dtype: type = np.int64) -> Array:
        return aligned_empty((n_workers, *shape), dtype)

    n_block_rows = min(table.n_rows, ROWS_PER_BLOCK)
    listed_rows = empty(_padded(n_block_rows), dtype=np.uint32)

    width = _padded(n_channels)
    sums = SearchSums(
        active_channels=zeros(width, dtype=np.int64),
        node=zeros(width),
        missing=zeros(width, dtype=np.int64),
        before=zeros(width, dtype=np.int64),
        passed_bins=zeros(width, dtype=np.int64),
        running=zeros(width, dtype=np.int64),
    )

    most_bins = int(np.diff(table.first_bins).max())
    n_columns = _padded(max(most_bins, VALUES_PER_PASS) + LANES)
    costs = CostBuffers(
        left_sums=zeros(n_channels + CHANNELS_PER_VECTOR, n_columns),
        left_sizes=zeros(n_columns),
        criterion=zeros(n_columns),
        edge_costs=zeros(2, n_columns),
        bin_bounds=zeros(n_columns),
    )

    largest_mixed_bin = int((np.diff(table.bin_starts) * table.is_mixed).max())
    n_sorted = _padded(max(largest_mixed_bin + MIN_ROWS_PER_SEARCH, n_sortable, n_block_rows))
    sorted_rows = SortedRows(
        keys=empty(n_sorted),
        costs=zeros(2, n_sorted),
        cuts=zeros(n_sorted, dtype=np.int64),
        histogram=zeros((VALUES_PER_PASS + SPARE_BINS) * n_channels, dtype=np.int64),
        bin_of_row=empty(n_sorted),
        bounds=zeros(_padded(COARSE_BINS)),
    )
    return Workspace(np.zeros(n_workers, SEARCH), listed_rows, sums, costs, sorted_rows)
