"""Adds up rows' weights, by class and by bin.

A *tally* has a channel for each class. For AdaBoost.MH, which has a weight for each row and class,
channel c holds the weight that rows of class c give to c, and channel ``n_classes + c`` the weight
that all rows give to it.

Weights sum to 1 and are read as multiples of 2 ** -52, so every sum and difference of them is
exact. A tally thus depends on neither the order of summation, the bins, nor the threads.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array, jit, signed, unsigned
from .._runtime.folds import fold_sum
from .._runtime.simd import convert, load, splat, store
from .presort import MAX_BINS, ROW, Presorted

GROUP = 4  # the most features that share one pass over the weights
_N_CODES = MAX_BINS + 1
HISTOGRAM_WIDTH = GROUP * _N_CODES + 24  # at a power of two, classes would share cache sets
_LANES = 4
_UNIT = 2.0**-52


class Weighted(NamedTuple):
    """The rows' classes and weights."""

    labels: Array  # (n_rows,) uint32
    weights: Array  # (n_rows, 1), or (n_rows, n_classes) for AdaBoost.MH
    total: Array  # the tally of all rows


@jit(inline=True)
def rounded(weight: Any) -> Any:
    """Round a weight, or a vector of them, to a multiple of 2 ** -52."""
    return (weight + 1.0) - 1.0


@jit(inline=True)
def add_row(tally: Array, rows: Weighted, row: int) -> None:
    """Add one row to a tally."""
    label, n_weights = rows.labels[row], rows.weights.shape[1]
    if n_weights == 1:
        tally[label] += rounded(rows.weights[row, 0])
        return
    weights, n_vectorised = rows.weights[row], n_weights // _LANES * _LANES
    for c in range(0, n_vectorised, _LANES):
        sums = load(tally, n_weights + c, _LANES) + rounded(load(weights, c, _LANES))
        store(tally, n_weights + c, sums)
    for c in range(n_vectorised, n_weights):
        tally[n_weights + c] += rounded(weights[c])
    tally[label] += rounded(weights[label])


@jit(inline=True)
def combine(out: Array, a: Array, b: Array, factor: float) -> None:
    """Set `out` to ``a + factor * b``."""
    if out.size == 2:  # a loop's set-up would cost more than its work
        out[0], out[1] = a[0] + factor * b[0], a[1] + factor * b[1]
        return
    for channel in range(out.size):
        out[channel] = a[channel] + factor * b[channel]


@jit(inline=True)
def _zero(values: Array) -> None:
    for i in range(values.size):
        values.flat[i] = 0.0


@jit()
def tally_all(rows: Weighted) -> None:
    """Bring ``rows.total`` up to date."""
    _zero(rows.total)
    n_vectorised = rows.labels.size // _LANES * _LANES if rows.total.size == 2 else 0
    both = second = splat(0.0, _LANES)
    for row in range(0, n_vectorised, _LANES):
        weights = rounded(load(rows.weights, row, _LANES))
        both = both + weights
        second = second + weights * convert(load(rows.labels, row, _LANES), np.float64)
    rows.total[0], rows.total[1] = fold_sum(both - second), fold_sum(second)
    for row in range(n_vectorised, rows.labels.size):
        add_row(rows.total, rows, row)


@jit(internal=True)
def tally_group(table: Presorted, group: Array, rows: Weighted, histograms: Array) -> None:
    """Fill `histograms`, shaped (n_classes, HISTOGRAM_WIDTH), for one weight a row.

    They count in units of 2 ** -52, since CPUs add integers to memory faster than floats.
    """
    for histogram in histograms:
        for place, feature in enumerate(group):
            _zero(histogram[place * _N_CODES : place * _N_CODES + table.n_bins[feature] + 1])
    last = group.size - 1
    a, b = table.codes[group[0]], table.codes[group[min(1, last)]]
    c, d = table.codes[group[min(2, last)]], table.codes[group[last]]
    for row in range(rows.labels.size):
        weight = signed(rounded(rows.weights.flat[row]) / _UNIT)
        histogram = histograms[rows.labels[row]]
        histogram[a[row]] += weight
        if last >= 1:
            histogram[_N_CODES + signed(b[row])] += weight
        if last >= 2:
            histogram[2 * _N_CODES + signed(c[row])] += weight
        if last >= 3:
            histogram[3 * _N_CODES + signed(d[row])] += weight


@jit(internal=True)
def accumulate_histogram(histograms: Array, place: int, n_bins: int, below: Array) -> None:
    """Leave in ``below[b]`` the tally of the bins before b, for one feature of a group."""
    for channel, histogram in enumerate(histograms):
        running = below[0, channel] = 0.0
        for b in range(n_bins):
            running += histogram[place * _N_CODES + b] * _UNIT
            below[b + 1, channel] = running


@jit(internal=True)
def accumulate_rows(table: Presorted, feature: int, rows: Weighted, below: Array) -> None:
    """Leave in ``below[b]`` the tally of the bins before b, without a histogram.

    The largest bin, such as the zeros of a sparse feature, is skipped: it is what the rest leave.
    """
    n_bins, starts, order = table.n_bins[feature], table.starts[feature], table.order[feature]
    largest = table.largest[feature]
    _zero(below[: n_bins + 2])
    for b in range(n_bins + 1):
        if b == largest:
            continue
        tally, members = below[b + 1], order[starts[b] : starts[b + 1]]
        if tally.size == 2:
            both, second = 0.0, 0.0
            for entry in members:
                row = unsigned(entry & ROW)
                weight = rounded(rows.weights.flat[row])
                both, second = both + weight, second + weight * rows.labels[row]
            tally[0], tally[1] = both - second, second
        else:
            for entry in members:
                add_row(tally, rows, unsigned(entry & ROW))
        combine(below[largest + 1], below[largest + 1], tally, -1.0)
    combine(below[largest + 1], below[largest + 1], rows.total, 1.0)
    for b in range(n_bins):
        combine(below[b + 1], below[b + 1], below[b], 1.0)
