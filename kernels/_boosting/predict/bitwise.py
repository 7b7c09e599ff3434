"""Finds a block's leaves in a tree by testing every split on all the rows at once, a bit for each.

The time grows with the number of splits, and not with the depth. But a split takes only a few
instructions for the whole block, and there is no branch on the data.

Leaves are numbered from left to right. Let ``reached[j]`` be the mask of the rows whose leaf is j
or a later one. A node's leaves are a range from `first` up to `stop`, and its split lies between
two of them, before the leaf `middle`. Going from the root down::

    reached[middle] = reached[stop] | (reached[first] & rows that the split sends right)

A row in leaf j has reached j // 2 ** b of the multiples of 2 ** b. So bit b of its leaf's number is
the exclusive or of the masks at those multiples.
"""

from typing import Any

import numpy as np

from ..._runtime import Array, jit
from ..._runtime.vectors.simd import convert, splat, store, where_equal
from .masks import LANES, TEST, mask_at, rows_going_right

MAX_LEAVES = 2048  # so that the masks of a tree stay in the cache
_MAX_LEAF_BITS = MAX_LEAVES.bit_length()
N_WORKING_MASKS = MAX_LEAVES + 1 + _MAX_LEAF_BITS

SPLIT = np.dtype([*TEST.descr, ("first", "u2"), ("middle", "u2"), ("stop", "u2")], align=True)


@jit(inline=True)
def _write_reached(splits: Array, masks: Array, has_missing: bool, reached: Array) -> None:
    store(reached, 0, splat(np.int16(-1), LANES))
    store(reached, (splits.size + 1) * LANES, splat(np.int16(0), LANES))
    for split in splits:
        right = mask_at(reached, split.first) & rows_going_right(masks, split, has_missing)
        store(reached, split.middle * LANES, mask_at(reached, split.stop) | right)


@jit(inline=True)
def _write_leaf_bits(reached: Array, n_leaves: int, leaf_bits: Array) -> int:
    """Write a mask for each bit of the leaves' numbers, from the highest on. Count the bits."""
    n_bits = 0
    while 1 << n_bits < n_leaves:
        n_bits += 1
    parity = splat(np.int16(0), LANES)
    for i in range(n_bits):
        # The even multiples are already in the parity, from the higher bits.
        leaf = 1 << (n_bits - 1 - i)
        step = 2 * leaf
        while leaf < n_leaves:
            parity = parity ^ mask_at(reached, leaf)
            leaf += step
        store(leaf_bits, i * LANES, parity)
    return n_bits


@jit(inline=True)
def _leaves_at_bit(leaf_bits: Array, n_bits: int, bit: int) -> Any:
    """Put together the leaves' numbers of the LANES rows that have one bit of a mask's words."""
    leaves = splat(np.int16(0), LANES)
    for i in range(n_bits):
        leaves = leaves + leaves
        leaves = where_equal(mask_at(leaf_bits, i) & (1 << bit), 0, leaves, leaves + 1)
    return leaves


@jit(inline=True)
def find_leaves_bitwise(
    splits: Array, masks: Array, has_missing: bool, working: Array, n_rows: int, leaves: Array
) -> None:
    """Write the number of each row's leaf. `leaves` must have room for a whole block.

    The `splits` are a tree's, with each parent before its children. `working` is a buffer.
    """
    n_leaves = splits.size + 1
    _write_reached(splits, masks, has_missing, working)
    leaf_bits = working[(n_leaves + 1) * LANES :]
    n_bits = _write_leaf_bits(working, n_leaves, leaf_bits)
    for bit in range((n_rows + LANES - 1) // LANES):
        store(leaves, bit * LANES, convert(_leaves_at_bit(leaf_bits, n_bits, bit), np.uint32))
