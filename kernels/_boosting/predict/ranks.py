"""Turns a block of rows into bytes, so that one instruction tests a split on 32 or 64 rows.

A cell's *rank* is the number of its feature's thresholds that it exceeds. The cell exceeds the
k-th of them, counted from 0, exactly if its rank exceeds k. So nothing is rounded, whatever the
width of the floats.

A byte can tell 255 thresholds apart, so a feature has a *column* of bytes for each 255 of its
thresholds, in which the rank is shifted and clipped. A missing value has rank 0, and so goes left.
For the splits that send it right, each column has a twin in which it has the highest byte. The
twins are written only for a block that has missing values.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import VECTOR_BITS, Array, check_fits, jit
from ..._runtime.vectors.simd import count_below, load

BLOCK = VECTOR_BITS // 2  # rows, whose bytes fill four registers
# Bytes are signed, because AVX2 can compare only those.
LOWEST_BYTE = -128
HIGHEST_BYTE = 127
_THRESHOLDS_PER_COLUMN = 255
_FANOUT = 16  # pivots that are compared with a cell at once

_FEATURE = np.dtype(
    [
        ("number", "i8"),  # its column in the rows
        ("first_level", "i8"),  # a range of `Ranker.level_starts`
        ("stop_level", "i8"),
        ("first_column", "i8"),  # a range of the columns of bytes
        ("stop_column", "i8"),
    ]
)


class Ranker(NamedTuple):
    """A search tree over the thresholds of each feature that a forest uses.

    Each node holds 16 pivots: the last threshold under each of its children, or infinity. The
    number of pivots below a cell is the child to go to. On the last level the pivots are the
    thresholds themselves, so the number of the child that is reached there is the rank.
    """

    features: Array  # _FEATURE
    level_starts: Array  # where the nodes of each level start in `pivots`
    pivots: Array  # in the dtype of the rows
    n_columns: int  # without the twins, which follow them


@jit(allocates=True)
def _build_search_trees(thresholds: Array, counts: Array, features: Array) -> tuple[Array, Array]:
    """Give the level starts and the pivots, for features with so many sorted thresholds each."""
    level_starts = np.empty(8 * len(counts), np.int64)
    pivots = np.empty(2 * thresholds.size + 2 * _FANOUT * len(counts), thresholds.dtype)
    n_levels = 0
    n_pivots = 0
    first_threshold = 0
    for i, count in enumerate(counts):
        features[i].first_level = n_levels
        step = 1  # thresholds under each child of a node
        while step * _FANOUT <= count:
            step *= _FANOUT
        while step:
            level_starts[n_levels] = n_pivots
            n_levels += 1
            n_nodes = count // (step * _FANOUT) + 1
            for child in range(n_nodes * _FANOUT):
                last = (child + 1) * step - 1
                pivots[n_pivots] = thresholds[first_threshold + last] if last < count else math.inf
                n_pivots += 1
            step //= _FANOUT
        features[i].stop_level = n_levels
        first_threshold += count
    return level_starts, pivots


def make_ranker(feature: Array, threshold: Array) -> tuple[Ranker, Array, Array]:
    """Give the ranker for some splits, and each split's column and threshold as a byte."""
    order = np.lexsort((threshold, feature))
    sorted_features = feature[order]
    sorted_thresholds = threshold[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = sorted_features[1:] != sorted_features[:-1]
    is_new[1:] |= sorted_thresholds[1:] != sorted_thresholds[:-1]
    numbers, counts = np.unique(sorted_features[is_new], return_counts=True)

    n_columns = -(-counts // _THRESHOLDS_PER_COLUMN)
    features = np.empty(len(numbers), _FEATURE)
    features["number"] = numbers
    features["stop_column"] = n_columns.cumsum()
    features["first_column"] = features["stop_column"] - n_columns
    level_starts, pivots = _build_search_trees(sorted_thresholds[is_new], counts, features)

    position = np.empty(len(order), np.int64)  # of each split among all the distinct thresholds
    position[order] = is_new.cumsum() - 1
    which_feature = np.searchsorted(numbers, feature)
    position_in_feature = position - (counts.cumsum() - counts)[which_feature]
    extra_columns, byte = np.divmod(position_in_feature, _THRESHOLDS_PER_COLUMN)
    columns = features["first_column"][which_feature] + extra_columns
    check_fits(2 * BLOCK * int(n_columns.sum()), "A block of ranks for so many features")
    ranker = Ranker(features, level_starts, pivots, int(n_columns.sum()))
    return ranker, columns, byte + LOWEST_BYTE


@jit(inline=True)
def _find_ranks(
    ranker: Ranker, first_level: int, stop_level: int, cells: Array, ranks: Array
) -> None:
    """Take all the cells down one level at a time, so that their searches overlap."""
    top = load(ranker.pivots, ranker.level_starts[first_level], _FANOUT)
    for i in range(ranks.size):
        ranks[i] = count_below(top, cells[i])
    for level in range(first_level + 1, stop_level):
        pivots = ranker.pivots[ranker.level_starts[level] :]
        for i in range(ranks.size):
            first_child = ranks[i] * _FANOUT
            ranks[i] = first_child + count_below(load(pivots, first_child, _FANOUT), cells[i])


@jit(inline=True)
def write_bytes(ranker: Ranker, rows: Array, has_missing: bool, ranks: Array, out: Array) -> None:
    """Write the columns of up to BLOCK rows to `out`, each BLOCK bytes after the last.

    `ranks` is a buffer with an entry for each row.
    """
    for feature in ranker.features:
        cells = rows[:, feature.number]
        _find_ranks(ranker, feature.first_level, feature.stop_level, cells, ranks)
        for column in range(feature.first_column, feature.stop_column):
            shift = np.int32(LOWEST_BYTE - (column - feature.first_column) * _THRESHOLDS_PER_COLUMN)
            column_bytes = out[column * BLOCK :]
            for i in range(ranks.size):
                shifted = np.int32(ranks[i] + shift)  # in 32 bits, a vector holds twice as many
                column_bytes[i] = min(max(shifted, np.int32(LOWEST_BYTE)), np.int32(HIGHEST_BYTE))
            if has_missing:
                twin = out[(ranker.n_columns + column) * BLOCK :]
                for i in range(ranks.size):
                    twin[i] = HIGHEST_BYTE if math.isnan(cells[i]) else column_bytes[i]
