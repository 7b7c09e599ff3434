"""What each row adds to the sums of a node or of a bin.

A *channel* is one such sum: the weight of one class, for example, or the hessian. A row's part of
a channel is a whole number that is not negative, and a booster scales these so that no channel
adds up to more than 2 ** 52. Every sum and difference is then exact, in int64 and in float64. That
is why a tree depends on neither the order in which rows are added, nor the bins, nor the threads.

The *common* channels come first, and every row has a number for each of them. The class channels
follow, and a row adds its weight only to that of its own class.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import Array, aligned_zeros, ceil_div, jit, signed, unsigned
from ..._runtime.vectors.float_bits import bits_of
from ..._runtime.vectors.simd import load, store

CHANNELS_PER_VECTOR = 4
WEIGHT_TOLERANCE = 1e-9  # two weights are tied if they differ by less than this share of a node's

# The common channels of gradient statistics. A gradient is kept as two parts that are never
# negative, because the bound in `criteria` needs sums that only grow.
POSITIVE_GRADIENT = 0
NEGATIVE_GRADIENT = 1  # its size
HESSIAN = 2
COUNT = 3

_ROUNDER = 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))


class RowStatistics(NamedTuple):
    """The statistics of all the rows, which a booster writes before each tree."""

    common: Array  # (n_rows, common_width) int64
    class_weights: Array  # (n_rows,) or empty: each row's weight and class, by `pack_class_weight`
    # (n_rows,) or empty: how each weight has changed since the last tree. If these are given, the
    # root's histogram is kept from tree to tree, and only the rows that changed are added to it.
    weight_changes: Array
    n_common: int  # the common channels that the criterion reads
    common_width: int  # those, padded to whole vectors. It is also the first class channel
    n_channels: int
    weight_bits: int  # of a packed weight and class
    has_counts: bool  # whether the last common channel counts how often each row is used
    has_unused_rows: bool  # whether that count may be 0


def allocate_statistics(
    n_rows: int, *, n_common: int, n_classes: int, has_counts: bool, tracks_changes: bool = False
) -> RowStatistics:
    """Allocate statistics with so many common channels and so many class channels."""
    n_used = n_common + 1 if has_counts else n_common
    common_width = CHANNELS_PER_VECTOR * ceil_div(n_used, CHANNELS_PER_VECTOR)
    return RowStatistics(
        common=aligned_zeros((n_rows, common_width), np.int64),
        class_weights=np.zeros(n_rows if n_classes else 0, np.int64),
        weight_changes=np.zeros(n_rows if tracks_changes else 0, np.int64),
        n_common=n_common,
        common_width=common_width,
        n_channels=common_width + n_classes,
        weight_bits=min(53, 63 - (n_classes - 1).bit_length()),
        has_counts=has_counts,
        has_unused_rows=False,
    )


def allocate_gradient_statistics(n_rows: int, *, has_unused_rows: bool) -> RowStatistics:
    """Allocate the four channels of gradient statistics."""
    statistics = allocate_statistics(n_rows, n_common=3, n_classes=0, has_counts=True)
    return statistics._replace(has_unused_rows=has_unused_rows)


@jit(inline=True)
def round_to_whole(value: float) -> int:
    """Round a number from 0 to 2 ** 52.

    Adding 2 ** 52 leaves the nearest whole number in the low bits of the sum. This avoids a
    conversion from float64 to int64, which AVX2 cannot do on a vector.
    """
    return bits_of(value + _ROUNDER) - _ROUNDER_BITS


@jit(inline=True)
def pack_class_weight(weight: int, label: int, weight_bits: int) -> int:
    """Put a weight and a class into one word, so that reading a row costs one cache miss."""
    return weight | signed(label) << weight_bits


@jit(inline=True)
def unpack_class_weight(word: int, weight_bits: int) -> tuple[int, int]:
    """Give the weight and the class that `pack_class_weight` packed."""
    return word & ((1 << weight_bits) - 1), word >> weight_bits


@jit(inline=True)
def add_vector(sums: Array, at: int, values: Array) -> None:
    """Add a vector of channels to the sums that start at a position."""
    store(sums, at, load(sums, at, CHANNELS_PER_VECTOR) + values)


@jit(inline=True)
def add_row(sums: Array, at: int, statistics: RowStatistics, row: int) -> None:
    """Add one row to the channels that start at a position."""
    width = statistics.common_width
    for channel in range(0, width, CHANNELS_PER_VECTOR):
        values = load(statistics.common, row * width + channel, CHANNELS_PER_VECTOR)
        add_vector(sums, at + channel, values)
    if statistics.class_weights.size:
        word = statistics.class_weights[unsigned(row)]
        weight, label = unpack_class_weight(word, statistics.weight_bits)
        sums[unsigned(at + width + label)] += weight


# Assigning to a slice would need Numba's runtime, which the kernels are built without.


@jit(inline=True)
def clear(sums: Array) -> None:
    """Do ``sums[:] = 0``."""
    for i in range(sums.size):
        sums[i] = 0


@jit(inline=True)
def add_sums(sums: Array, others: Array) -> None:
    """Do ``sums += others[: len(sums)]``."""
    for i in range(sums.size):
        sums[i] += others[i]
