"""The training features, sorted and cut into bins.

The learner never sees a feature's values, only their order. The *rank* of a value is the position
at which its run of equal values starts in the sorted feature. Missing values sort last::

    sorted values    1.5  2.0  2.0 | 3.1  4.7 | NaN  NaN
    ranks            0    1    1   | 3    4   | 5    5
    bins             0             | 1        | 2, which is always the bin of missing values
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import Array, jit

MAX_GROUP_SIZE = 64
SPARE_BINS = 32  # follow every histogram. A last vector may read them, but they never count
STARTS_RUN = 1 << 31  # set in `sorted_rows` where the value differs from the one before
ROW_BITS = STARTS_RUN - 1  # the rest of such an entry, which is the row's number


class SparseCells(NamedTuple):
    """The bins of a sparse table's stored cells, row by row as in a CSR matrix."""

    row_starts: Array = np.empty(0, np.int64)  # (n_rows + 1,) where each row's cells start
    bins: Array = np.empty(0, np.uint32)  # (n_stored,) the bin of each stored cell
    zero_bins: Array = np.empty(0, np.int64)  # (n_features,) the bin of each feature's zeros


class BinnedTable(NamedTuple):
    """Each feature's rows in rising order of value, and the bins that they fall into.

    Bins are numbered through all the features. Feature f has those from ``first_bins[f]`` up to
    ``first_bins[f + 1]``. A run of equal values is never cut.

    In a sparse table, all of a feature's zeros are one entry of `sorted_rows`, with the row number
    `n_rows` and a bin of its own.
    """

    n_rows: int
    n_features: int
    is_sparse: bool
    sorted_rows: Array  # uint32, one feature after another: a row, and the STARTS_RUN bit
    ranks: Array  # uint32: of every cell, one feature after another; if sparse, in CSR order
    first_bins: Array  # (n_features + 1,)
    bin_starts: Array  # (n_bins + 1,) where each bin starts in `sorted_rows`
    is_mixed: Array  # (n_bins,) whether a bin holds several values, and so has thresholds inside
    has_mixed_bins: Array = np.empty(0, np.bool_)  # (n_features,)
    # If dense, (n_rows, n_features): each cell's bin, counted from the first bin of its *group*.
    # A group is so many consecutive features as can have their bins numbered in 16 bits.
    bin_codes: Array = np.empty((0, 0), np.uint16)
    group_size: int = MAX_GROUP_SIZE
    sparse: SparseCells = SparseCells()


@jit(inline=True)
def first_rank(table: BinnedTable, feature: int, bin_number: int) -> int:
    """Give the rank at which one of a feature's bins starts."""
    return table.bin_starts[bin_number] - table.bin_starts[table.first_bins[feature]]


@jit(inline=True)
def missing_rank(table: BinnedTable, feature: int) -> int:
    """Give the rank of a feature's missing values, which is above that of every other value."""
    return first_rank(table, feature, table.first_bins[feature + 1] - 1)
