"""Adds up rows' weights, in *tallies* of several channels.

| kind of rows | weights of a row | channels |
| --- | --- | --- |
| LABELLED | one | one for each class |
| MULTILABEL | one for each class | what each class gets from its own rows; then, from all rows |
| SHARED | two | two, between which a regression target has shared its row's weight |

Where leaves have a least size, a last channel counts the rows.

Weights sum to 1 and are read as whole *units* of 2 ** -52, so every sum and difference of them is
exact. A tally thus depends on neither the order of summation, the bins, nor the threads.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, jit, unsigned
from ..._runtime.float_bits import bits_of
from ..._runtime.simd import load, store
from .presort import ROW

LABELLED, MULTILABEL, SHARED = range(3)
_BELOW_ONE = int(np.float64(1).view(np.int64)) - 1
_LANES = 4


class Weighted(NamedTuple):
    """The rows' classes and weights."""

    kind: int
    labels: Array  # (n_rows,) uint32
    weights: Array  # (n_rows, n_weights)
    copies: Array  # (n_rows,) int32: how many rows each stands for; empty if they are not counted


@jit(inline=True)
def units(weight: Any) -> Any:
    """Give a weight, or a vector of them, in units, and one more so that no row counts as none."""
    return bits_of(weight + 1.0) - _BELOW_ONE


@jit(inline=True)
def pair_of(rows: Weighted, row: int) -> tuple[int, int]:
    """Give what a row adds to a tally of two channels."""
    if rows.kind == SHARED:
        return units(rows.weights[row, 0]), units(rows.weights[row, 1])
    weight = units(rows.weights.flat[row])
    second = weight * rows.labels[row]
    return weight - second, second


@jit(inline=True)
def add_row(tally: Array, rows: Weighted, row: int) -> None:
    """Add one row to a tally."""
    label, weights = rows.labels[row], rows.weights[row]
    if rows.copies.size:
        tally[unsigned(tally.size - 1)] += rows.copies[row]
    if rows.kind == LABELLED:
        tally[label] += units(weights[0])
        return
    first = weights.size if rows.kind == MULTILABEL else 0
    n_vectorised = weights.size // _LANES * _LANES
    for c in range(0, n_vectorised, _LANES):
        store(tally, first + c, load(tally, first + c, _LANES) + units(load(weights, c, _LANES)))
    for c in range(n_vectorised, weights.size):
        tally[unsigned(first + c)] += units(weights[unsigned(c)])
    if rows.kind == MULTILABEL:
        tally[label] += units(weights[label])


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
    if tally.size == 2:  # in registers, where a sum need not wait for the last one's store
        first = second = 0
        for i in range(members.size):
            a, b = pair_of(rows, unsigned(members[i] & ROW))
            first, second = first + a, second + b
        tally[0], tally[1] = first, second
        return
    clear(tally)
    for i in range(members.size):
        add_row(tally, rows, unsigned(members[i] & ROW))
