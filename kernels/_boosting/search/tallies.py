"""Adds up rows' weights, in *tallies* of several channels.

| kind of rows | weights of a row | channels |
| --- | --- | --- |
| LABELLED | one | one for each class |
| MULTILABEL | one for each class | what each class gets from its own rows; then, from all rows |
| SHARED | two | two, between which a regression target has shared its row's weight |

Where leaves have a least size, a last channel counts the rows.

Weights are read as *stakes*: whole numbers that add up to about 2 ** 52, so every sum and
difference of them is exact. A tally thus depends on neither the order of summation, the bins, nor
the threads.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import Array, jit, unsigned
from ..._runtime.vectors.float_bits import bits_of
from ..._runtime.vectors.simd import load, store
from .presort import ROW

LABELLED, MULTILABEL, SHARED = range(3)
STAKE_BITS = 53
_WHOLE = 2.0**52  # added to a smaller number, it leaves that number's nearest whole in the low bits
_BELOW_WHOLE = int(np.float64(_WHOLE).view(np.int64)) - 1
_LANES = 4


class Weighted(NamedTuple):
    """The rows' classes and stakes."""

    kind: int
    labels: Array  # (n_rows,) uint32
    stakes: Array  # (n_rows, n_weights) int64
    shift: int  # a LABELLED row's stake has its label above so many bits, which saves a load
    copies: Array  # (n_rows,) int32: how many rows each stands for; empty if they are not counted


@jit(inline=True)
def stake_of(weight: float, scale: float) -> int:
    """Round a scaled weight, and add 1 so that no row counts as none."""
    return bits_of(weight * scale + _WHOLE) - _BELOW_WHOLE


@jit(inline=True)
def unpacked(word: int, shift: int) -> tuple[int, int]:
    """Give the stake and the label of a LABELLED row."""
    return word & (1 << shift) - 1, unsigned(word >> shift)


@jit(inline=True)
def add_row(tally: Array, rows: Weighted, row: int) -> None:
    """Add one row to a tally."""
    if rows.copies.size:
        tally[unsigned(tally.size - 1)] += rows.copies[row]
    if rows.kind == LABELLED:
        stake, label = unpacked(rows.stakes.flat[row], rows.shift)
        tally[label] += stake
        return
    stakes = rows.stakes[row]
    first = stakes.size if rows.kind == MULTILABEL else 0
    n_vectorised = stakes.size // _LANES * _LANES
    for c in range(0, n_vectorised, _LANES):
        store(tally, first + c, load(tally, first + c, _LANES) + load(stakes, c, _LANES))
    for c in range(n_vectorised, stakes.size):
        tally[unsigned(first + c)] += stakes[unsigned(c)]
    if rows.kind == MULTILABEL:
        tally[rows.labels[row]] += stakes[rows.labels[row]]


@jit(inline=True)
def clear(values: Array) -> None:
    """Fill a C-contiguous array with zeros."""
    for i in range(values.size):
        values.flat[i] = 0


@jit(inline=True)
def subtract(out: Array, whole: Array, part: Array) -> None:
    """Set `out` to ``whole - part``, for C-contiguous arrays of one size."""
    for i in range(out.size):
        out.flat[i] = whole.flat[i] - part.flat[i]


@jit(internal=True)
def tally_rows(tally: Array, rows: Weighted, members: Array) -> None:
    """Set a tally to that of some rows, whose numbers may carry the NEW_VALUE bit."""
    if tally.size == 2 and rows.kind == LABELLED:  # in registers, where no sum waits for a store
        both = second = 0
        for i in range(members.size):
            row = unsigned(i if members.size == len(rows.stakes) else members[i] & ROW)
            stake, label = unpacked(rows.stakes.flat[row], rows.shift)
            both, second = both + stake, second + (stake if label else 0)
        tally[0], tally[1] = both - second, second
        return
    clear(tally)
    for i in range(members.size):
        add_row(tally, rows, unsigned(members[i] & ROW))
