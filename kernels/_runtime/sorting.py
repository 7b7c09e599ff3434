"""Selects among pairs of a key and a payload, and sorts them, by key and then by payload."""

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

_FEW, _SHORT = 5, 64  # pairs that insertion alone sorts, and that counting does
_DEPTH = 128  # two numbers for each halving


@jit(inline=True)
def precedes(key: Any, payload: Any, other_key: Any, other_payload: Any) -> bool:
    """Compare two pairs."""
    return key < other_key or (key == other_key and payload < other_payload)


@jit(inline=True)
def _swap(keys: Array, payloads: Array, i: int, j: int) -> None:
    a, b = unsigned(i), unsigned(j)  # unsigned indices need no wraparound check
    keys[a], keys[b] = keys[b], keys[a]
    payloads[a], payloads[b] = payloads[b], payloads[a]


@jit(inline=True)
def _partition(keys: Array, payloads: Array, low: int, last: int, seed: int) -> int:
    """Part a range around the median of three, with no branch on the data; give its place."""
    size = last - low + 1
    third = size // 3
    a = low + (seed * (size - 2 * third) >> 31)
    b, c = a + third, a + 2 * third
    below_b, below_c = keys[a] < keys[b], keys[a] < keys[c]
    median = a if below_b != below_c else b if below_b == (keys[b] < keys[c]) else c
    _swap(keys, payloads, median, last)
    pivot, pivot_payload, boundary = keys[last], payloads[last], low
    for i in range(low, last):
        key, payload = keys[unsigned(i)], payloads[unsigned(i)]
        _swap(keys, payloads, i, boundary)
        boundary += (key < pivot) | ((key == pivot) & (payload < pivot_payload))
    _swap(keys, payloads, boundary, last)
    return boundary


@jit(inline=True)
def _next_seed(seed: int) -> int:
    return (seed * 1103515245 + 12345) & 0x7FFFFFFF


@jit(inline=True)
def select(keys: Array, payloads: Array, rank: int) -> None:
    """Put the pair of a given rank in its place, with the earlier ones before it."""
    low, last, seed = 0, keys.size - 1, signed(payloads[0])
    while low < last:
        seed = _next_seed(seed)
        boundary = _partition(keys, payloads, low, last, seed)
        low = boundary + 1 if boundary <= rank else low
        last = boundary - 1 if boundary >= rank else last


@jit(inline=True)
def insert(keys: Array, payloads: Array, place: int, key: Any, payload: Any) -> None:
    """Add a pair to the sorted ones before `place`, which is overwritten."""
    while place > 0 and precedes(key, payload, keys[place - 1], payloads[place - 1]):
        keys[place], payloads[place] = keys[place - 1], payloads[place - 1]
        place -= 1
    keys[place], payloads[place] = key, payload


@intrinsic
def _stack_space(typing: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return stack_array(context, builder, signature.return_type, _DEPTH)

    return types.Array(like, 1, "C")(like), generate


@jit(inline=True)
def _sort_by_counting(keys: Array, payloads: Array) -> None:
    """Order a few pairs by their keys in float32, with no branch on the data."""
    old_keys, old_payloads = _stack_space(keys[0]), _stack_space(payloads[0])
    rounded, n_equal = _stack_space(np.float32(0)), _stack_space(signed(0))
    store(rounded, 0, splat(np.float32(math.inf), _SHORT))
    for i in range(keys.size):
        old_keys[i], old_payloads[i], rounded[i], n_equal[i] = keys[i], payloads[i], keys[i], 0
    every = load(rounded, 0, _SHORT)
    for i in range(keys.size):
        n_below = int(fold_sum(exceeds(splat(rounded[i], every), every)))
        place, n_equal[n_below] = unsigned(n_below + n_equal[n_below]), n_equal[n_below] + 1
        keys[place], payloads[place] = old_keys[i], old_payloads[i]


@jit(internal=True)
def sort(keys: Array, payloads: Array) -> None:
    """Sort distinct pairs in place."""
    pending, depth, seed = _stack_space(signed(0)), 2, keys.size
    pending[0], pending[1] = 0, keys.size - 1
    while depth:
        low, last, depth = pending[depth - 2], pending[depth - 1], depth - 2
        while last - low >= _SHORT:
            seed = _next_seed(seed)
            middle = _partition(keys, payloads, low, last, seed)
            if middle - low < last - middle:  # the longer side waits, so that few ever do
                pending[depth], pending[depth + 1], last = middle + 1, last, middle - 1
            else:
                pending[depth], pending[depth + 1], low = low, middle - 1, middle + 1
            depth += 2
        if last - low >= _FEW:
            _sort_by_counting(keys[low : last + 1], payloads[low : last + 1])
    for i in range(1, keys.size):
        insert(keys, payloads, i, keys[i], payloads[i])
