"""Turns a block of rows into *masks*, from which three reads answer any split for all the rows.

A mask has a bit for each row. One mask for every threshold would take too long to write, so a
cell's rank, which `ranks` defines, is cut into a high and a low digit. There is a mask of the rows
whose digit is at least d, for each digit and each d. A rank is at least (h, l) exactly in::

    high[h + 1] | (high[h] & low[l])

So a feature with t thresholds has about 2 √t masks. A missing value has rank 0, and so goes left.
For the splits that send it right, each feature has one more mask, of its missing values.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, jit
from ..._runtime.vectors.simd import load, splat, store, where_above
from .ranks import Ranker, find_ranks, make_ranker

# A mask is a vector of 16-bit words. Row i is bit i // LANES of word i % LANES, so that writing and
# reading it need only operations within a lane.
LANES = 32
WORD_BITS = 16
BLOCK = LANES * WORD_BITS  # rows
NO_ROWS = 0  # the number of a mask that is always empty

_LAYOUT = np.dtype(
    [
        ("low_bits", "i8"),  # of a rank, which make its low digit
        ("first_high", "i8"),  # the number of the mask high[0]
        ("first_low", "i8"),
        ("missing", "i8"),  # the feature's last mask
    ]
)
TEST = np.dtype([("high", "u4"), ("low", "u4"), ("missing", "u4")])  # the masks that a split reads


class Masker(NamedTuple):
    """Says which masks a forest needs."""

    ranker: Ranker
    layouts: Array  # _LAYOUT, for each of the ranker's features
    n_masks: int


def make_masker(feature: Array, threshold: Array, missing_right: Array) -> tuple[Masker, Array]:
    """Give the masker for some splits, and each split's TEST."""
    ranker, which_feature, lowest_rank_right = make_ranker(feature, threshold)
    highest_ranks = ranker.features["n_thresholds"]
    _, rank_bits = np.frexp(highest_ranks)
    layouts = np.empty(len(highest_ranks), _LAYOUT)
    layouts["low_bits"] = rank_bits // 2
    n_high = (highest_ranks >> layouts["low_bits"]) + 2  # the last of them is empty
    n_low = 1 << layouts["low_bits"]
    layouts["missing"] = NO_ROWS + np.cumsum(n_high + n_low + 1)
    layouts["first_low"] = layouts["missing"] - n_low
    layouts["first_high"] = layouts["first_low"] - n_high

    layout = layouts[which_feature]
    high, low = np.divmod(lowest_rank_right, n_low[which_feature])
    tests = np.empty(len(feature), TEST)
    tests["high"] = layout["first_high"] + high
    tests["low"] = layout["first_low"] + low
    tests["missing"] = np.where(missing_right, layout["missing"], NO_ROWS)
    return Masker(ranker, layouts, int(layouts["missing"].max(initial=NO_ROWS)) + 1), tests


@jit(inline=True)
def mask_at(masks: Array, number: int) -> Any:
    """Read one of the masks, which lie one after another."""
    return load(masks, number * LANES, LANES)


@jit(inline=True)
def rows_going_right(masks: Array, test: Any, has_missing: bool) -> Any:
    """Give the mask of the block's rows that a split would send right."""
    right = mask_at(masks, test.high + 1) | (mask_at(masks, test.high) & mask_at(masks, test.low))
    if has_missing:
        right = right | mask_at(masks, test.missing)
    return right


@jit(inline=True)
def _rows_above(digits: Array, limit: int) -> Any:
    mask = splat(np.int16(0), LANES)
    for bit in range(WORD_BITS):
        mask = where_above(load(digits, bit * LANES, LANES), limit, mask | (1 << bit), mask)
    return mask


@jit(internal=True)
def _write_digit_masks(digits: Array, masks: Array, start: int, stop: int) -> None:
    """Write a range of masks: the rows whose digit is at least 0, at least 1, and so on."""
    for number in range(start, stop):
        store(masks, number * LANES, _rows_above(digits, number - start - 1))


@jit(inline=True)
def write_masks(
    masker: Masker, rows: Array, has_missing: bool, ranks: Array, digits: Array, masks: Array
) -> None:
    """Write the masks of up to BLOCK rows. The bits of any further rows mean nothing.

    The buffer `ranks` has an entry for each row, and `digits` has BLOCK of int16.
    """
    store(masks, NO_ROWS * LANES, splat(np.int16(0), LANES))
    for position in range(masker.layouts.size):
        layout = masker.layouts[position]
        feature = masker.ranker.features[position]
        cells = rows[:, feature.number]
        find_ranks(masker.ranker, feature, cells, ranks)
        low_bits = np.uint32(layout.low_bits)
        for i in range(ranks.size):
            digits[i] = ranks[i] >> low_bits
        _write_digit_masks(digits, masks, layout.first_high, layout.first_low)
        for i in range(ranks.size):
            digits[i] = ranks[i] & ((1 << low_bits) - 1)
        _write_digit_masks(digits, masks, layout.first_low, layout.missing)
        if has_missing:
            for i in range(ranks.size):
                digits[i] = math.isnan(cells[i])
            store(masks, layout.missing * LANES, _rows_above(digits, 0))
