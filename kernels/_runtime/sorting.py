"""Sorts and selects inside a kernel, without allocating.

The items are pairs of a key and a payload, such as a distance and a row number, held in two
arrays of one length. Pairs are ordered by key, and equal keys by payload.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from .arrays import Array
from .compiling import jit, signed, unsigned
from .internals import stack_array
from .vectors.folds import fold_sum
from .vectors.simd import exceeds, load, splat, store

_MAX_INSERTED = 5  # a range of up to this many pairs is left to the insertion sort
_MAX_COUNTED = 64  # a range of up to this many is ordered by counting, and not partitioned
_SCRATCH_SIZE = 128  # enough for one counted range, or for both ends of 64 pending ranges


@jit(inline=True)
def precedes(key: Any, payload: Any, other_key: Any, other_payload: Any) -> bool:
    """Say whether one pair comes before another."""
    return key < other_key or (key == other_key and payload < other_payload)


@jit(inline=True)
def _swap(keys: Array, payloads: Array, i: int, j: int) -> None:
    a = unsigned(i)
    b = unsigned(j)
    keys[a], keys[b] = keys[b], keys[a]
    payloads[a], payloads[b] = payloads[b], payloads[a]


@jit(inline=True)
def _next_random(previous: int) -> int:
    """Step a linear congruential generator of 31 bits."""
    return (previous * 1103515245 + 12345) & 0x7FFFFFFF


@jit(inline=True)
def _partition(keys: Array, payloads: Array, first: int, last: int, random_bits: int) -> int:
    """Partition the pairs from `first` to `last` around a pivot, and return the pivot's place."""
    # The pivot is the median of three keys, a third of the range apart, from a random start.
    size = last - first + 1
    third = size // 3
    a = first + (random_bits * (size - 2 * third) >> 31)
    b = a + third
    c = b + third
    a_is_below_b = keys[a] < keys[b]
    if a_is_below_b != (keys[a] < keys[c]):
        median = a
    elif a_is_below_b == (keys[b] < keys[c]):
        median = b
    else:
        median = c
    _swap(keys, payloads, median, last)
    pivot_key = keys[last]
    pivot_payload = payloads[last]

    boundary = first  # the pairs before it precede the pivot
    for i in range(first, last):
        key = keys[unsigned(i)]
        payload = payloads[unsigned(i)]
        # Always swap, and add the comparison: a branch on it would be mispredicted half the time.
        _swap(keys, payloads, i, boundary)
        boundary += (key < pivot_key) | ((key == pivot_key) & (payload < pivot_payload))
    _swap(keys, payloads, boundary, last)
    return boundary


@jit(inline=True)
def select(keys: Array, payloads: Array, rank: int) -> None:
    """Move the pair of a given rank to its sorted place, with all earlier pairs before it."""
    first = 0
    last = keys.size - 1
    random_bits = signed(payloads[0])
    while first < last:
        random_bits = _next_random(random_bits)
        pivot = _partition(keys, payloads, first, last, random_bits)
        if pivot <= rank:
            first = pivot + 1
        if pivot >= rank:
            last = pivot - 1


@jit(inline=True)
def insert(keys: Array, payloads: Array, place: int, key: Any, payload: Any) -> None:
    """Insert a pair among the sorted pairs before `place`. The pair at `place` is overwritten."""
    while place > 0 and precedes(key, payload, keys[place - 1], payloads[place - 1]):
        keys[place] = keys[place - 1]
        payloads[place] = payloads[place - 1]
        place -= 1
    keys[place] = key
    payloads[place] = payload


@intrinsic
def _scratch_like(typing: Any, item: Any) -> Any:
    """Make an array of `_SCRATCH_SIZE` items of this type on the stack."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return stack_array(context, builder, signature.return_type, _SCRATCH_SIZE)

    return types.Array(item, 1, "C")(item), generate


@jit(inline=True)
def _order_by_counting(keys: Array, payloads: Array) -> None:
    """Place each pair by the number of smaller keys, which vectors count with no branch.

    Keys are compared in float32, so those that round to the same value stay in their old order.
    """
    old_keys = _scratch_like(keys[0])
    old_payloads = _scratch_like(payloads[0])
    rounded = _scratch_like(np.float32(0))
    n_placed = _scratch_like(signed(0))  # pairs placed so far, by their number of smaller keys
    store(rounded, 0, splat(np.float32(math.inf), _MAX_COUNTED))  # unused lanes are never smaller
    for i in range(keys.size):
        old_keys[i] = keys[i]
        old_payloads[i] = payloads[i]
        rounded[i] = keys[i]
        n_placed[i] = 0

    all_keys = load(rounded, 0, _MAX_COUNTED)
    for i in range(keys.size):
        n_smaller = int(fold_sum(exceeds(splat(rounded[i], all_keys), all_keys)))
        place = unsigned(n_smaller + n_placed[n_smaller])
        n_placed[n_smaller] += 1
        keys[place] = old_keys[i]
        payloads[place] = old_payloads[i]


@jit(internal=True)
def sort(keys: Array, payloads: Array) -> None:
    """Sort distinct pairs in place.

    Quicksort cuts them into short ranges, and counting puts each range almost in order. One
    insertion sort then makes the order exact, and has little left to move.
    """
    pending = _scratch_like(signed(0))  # a stack with the first and last index of each range
    pending[0] = 0
    pending[1] = keys.size - 1
    top = 2
    random_bits = keys.size
    while top > 0:
        top -= 2
        first = pending[top]
        last = pending[top + 1]
        while last - first >= _MAX_COUNTED:
            random_bits = _next_random(random_bits)
            pivot = _partition(keys, payloads, first, last, random_bits)
            # Go on with the shorter side, so that at most log2(n) ranges are ever pending.
            if pivot - first < last - pivot:
                pending[top] = pivot + 1
                pending[top + 1] = last
                last = pivot - 1
            else:
                pending[top] = first
                pending[top + 1] = pivot - 1
                first = pivot + 1
            top += 2
        if last - first >= _MAX_INSERTED:
            _order_by_counting(keys[first : last + 1], payloads[first : last + 1])
    for i in range(1, keys.size):
        insert(keys, payloads, i, keys[i], payloads[i])
