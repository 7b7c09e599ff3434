"""Finds the best stump exactly, with a histogram as the screen.

One pass tallies each bin of a feature. That prices every threshold between bins, and bounds those
inside each bin. Only a bin whose bound can still win is scanned row by row.

Weights sum to 1 and are read as multiples of 2 ** -52, so every sum and difference of them is
exact. The result thus depends on neither the order of summation, the bins, nor the threads.
"""

import math
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._jit import jit
from .._threads import Parallel, claim, worth_waking
from .criteria import MULTILABEL, lower_bound, split_cost
from .presort import NEW_VALUE, ROW, Presorted

TOLERANCE = 1e-9  # costs this close are tied, as a share of the total weight
NO_SPLIT = -1


class Weighted(NamedTuple):
    """The rows' classes and weights."""

    labels: Array  # (n_rows,) uint32
    weights: Array  # (n_rows, 1), or (n_rows, n_classes) for MULTILABEL
    total: Array  # the tally of all rows
    criterion: int


class _Scratch(NamedTuple):
    """A set for each worker."""

    below: Array  # (n_workers, most bins + 2, n_channels) the tally of all earlier bins
    tallies: Array  # (n_workers, 3 and padding, n_channels)
    costs: Array  # (n_workers, most bins) of the best threshold in each bin or at its end


class Split(NamedTuple):
    """A stump, as places in a feature's order."""

    feature: int
    n_left: int  # of the values present; NO_SPLIT if no feature has two different values
    missing_left: bool


@jit(inline=True)
def _rounded(weight: float) -> float:
    return (weight + 1.0) - 1.0


@jit(inline=True)
def _add_row(tally: Array, rows: Weighted, row: int) -> None:
    label = rows.labels[row]
    if rows.criterion == MULTILABEL:
        weights, others = rows.weights[row], tally[rows.weights.shape[1] :]
        for c in range(weights.size):
            others[c] += _rounded(weights[c]) if c != label else 0.0
        tally[label] += _rounded(weights[label])
    else:
        tally[label] += _rounded(rows.weights[row, 0])


@jit(inline=True)
def _fill(tally: Array, value: float) -> None:
    for channel in range(tally.size):
        tally[channel] = value


@jit(inline=True)
def _combine(out: Array, a: Array, b: Array, sign: float) -> None:
    for channel in range(out.size):
        out[channel] = a[channel] + sign * b[channel]


@jit(internal=True)
def _tally_bins(table: Presorted, feature: int, rows: Weighted, below: Array) -> None:
    """Leave in ``below[b]`` the tally of the bins before b."""
    n_bins, starts, bins = table.n_bins[feature] + 1, table.starts[feature], below[1:]
    largest = 0
    for b in range(n_bins + 1):
        _fill(below[b], 0.0)
    for b in range(n_bins):
        if starts[b + 1] - starts[b] > starts[largest + 1] - starts[largest]:
            largest = b
    # A bin with most of the rows, such as the zeros of a sparse feature, is what the rest leave.
    skips = 2 * (starts[largest + 1] - starts[largest]) > rows.labels.size
    if skips:
        for b in range(n_bins):
            if b != largest:
                for entry in table.order[feature, starts[b] : starts[b + 1]]:
                    _add_row(bins[b], rows, np.uint32(entry & ROW))
                _combine(bins[largest], bins[largest], bins[b], -1.0)
        _combine(bins[largest], bins[largest], rows.total, 1.0)
    elif rows.criterion == MULTILABEL:
        for row in range(rows.labels.size):
            _add_row(bins[table.codes[feature, row]], rows, row)
    else:  # the hot loop, spelled out so that it holds nothing else
        codes, labels, weights = table.codes[feature], rows.labels, rows.weights
        for row in range(labels.size):
            bins[codes[row], labels[row]] += _rounded(weights[row, 0])
    for b in range(n_bins):
        _combine(bins[b], bins[b], below[b], 1.0)


@jit(inline=True)
def _price(rows: Weighted, left: Array, has_missing: bool, work: Array) -> tuple[float, bool]:
    """Give the cost of a threshold, and whether missing values, ``work[0]``, had better go left."""
    cost = split_cost(rows.criterion, left, rows.total)
    if not has_missing:
        return cost, False
    _combine(work[1], left, work[0], 1.0)
    other = split_cost(rows.criterion, work[1], rows.total)
    return min(cost, other), other < cost - TOLERANCE


@jit(internal=True)
def _scan_bin(
    order: Array, rows: Weighted, before: Array, has_missing: bool, work: Array, enough: float
) -> tuple[float, int, bool]:
    """Price the thresholds inside a bin, stopping at the first whose cost is low `enough`.

    Return the lowest cost and, if it stopped, the rows passed and the side for missing values.
    """
    left, best = work[2], math.inf
    _combine(left, before, before, 0.0)
    for i in range(order.size - 1):
        _add_row(left, rows, np.uint32(order[i] & ROW))
        if order[i + 1] & NEW_VALUE:
            cost, missing_left = _price(rows, left, has_missing, work)
            if cost <= enough:
                return cost, i + 1, missing_left
            best = min(best, cost)
    return best, order.size, False


@jit(internal=True)
def _search_feature(
    table: Presorted,
    feature: int,
    rows: Weighted,
    below: Array,
    work: Array,
    costs: Array,
    to_beat: float,
) -> tuple[float, int, bool]:
    """Give a feature's lowest cost, and its first tied threshold, unless `to_beat` is lower."""
    n_bins, starts, order = table.n_bins[feature], table.starts[feature], table.order[feature]
    has_missing = starts[n_bins] < order.size
    _tally_bins(table, feature, rows, below)
    _combine(work[0], rows.total, below[n_bins], -1.0)

    best = math.inf
    for b in range(n_bins):
        # The end of the last bin parts the present values from the missing, if there are any.
        is_split = b + 1 < n_bins or has_missing
        costs[b] = _price(rows, below[b + 1], has_missing, work)[0] if is_split else math.inf
        best = min(best, costs[b])
    for b in range(n_bins):
        if not table.mixed[feature, b]:
            continue
        bound = lower_bound(rows.criterion, below[b], below[b + 1], rows.total)
        if has_missing:
            _combine(work[1], below[b], work[0], 1.0)
            _combine(work[2], below[b + 1], work[0], 1.0)
            bound = min(bound, lower_bound(rows.criterion, work[1], work[2], rows.total))
        if bound <= min(best, to_beat) + 3 * TOLERANCE:
            members = order[starts[b] : starts[b + 1]]
            costs[b] = min(costs[b], _scan_bin(members, rows, below[b], has_missing, work, -1.0)[0])
            best = min(best, costs[b])
    if best == math.inf or best > to_beat + TOLERANCE:
        return best, NO_SPLIT, False

    b = 0
    while costs[b] > best + TOLERANCE:
        b += 1
    if table.mixed[feature, b]:
        members = order[starts[b] : starts[b + 1]]
        _, passed, missing_left = _scan_bin(
            members, rows, below[b], has_missing, work, best + TOLERANCE
        )
        if passed < members.size:
            return best, starts[b] + passed, missing_left
    missing_left = b + 1 < n_bins and _price(rows, below[b + 1], has_missing, work)[1]
    return best, np.int64(starts[b + 1]), missing_left


@Parallel
@jit()
def _search(
    worker: int, queue: Array, table: Presorted, rows: Weighted, scratch: _Scratch, out: Array
) -> None:
    below, work, costs = scratch.below[worker], scratch.tallies[worker], scratch.costs[worker]
    to_beat = math.inf
    for feature in claim(queue):
        cost, n_left, missing_left = _search_feature(
            table, feature, rows, below, work, costs, to_beat
        )
        out[0, feature], out[1, feature], out[2, feature] = cost, n_left, missing_left
        to_beat = min(to_beat, cost)


@jit()
def _tally_all(rows: Weighted) -> None:
    _fill(rows.total, 0.0)
    for row in range(rows.labels.size):
        _add_row(rows.total, rows, row)


@jit()
def _pick(results: Array) -> Split:
    best = math.inf
    for cost in results[0]:
        best = min(best, cost)
    feature = 0
    while results[0, feature] > best + TOLERANCE:
        feature += 1
    return Split(feature, int(results[1, feature]), results[2, feature] > 0)


class StumpSearch:
    """Searches one presorted table, under weights that the caller changes in place."""

    def __init__(self, table: Presorted, rows: Weighted, n_threads: int) -> None:
        self._table, self._rows = table, rows
        n_features, n_channels = len(table.order), len(rows.total)
        self._n_workers = worth_waking(min(n_threads, n_features), n_features * rows.weights.size)
        most = table.mixed.shape[1]
        self._scratch = _Scratch(
            np.empty((self._n_workers, most + 10, n_channels)),
            np.empty((self._n_workers, 3 + 8, n_channels)),
            np.empty((self._n_workers, most + 16)),
        )
        self._results = np.empty((3, n_features))

    def best(self) -> Split:
        """Find the best split. Ties go to the lowest feature, then to the lowest threshold."""
        _tally_all(self._rows)
        n_features = self._results.shape[1]
        _search(n_features, self._n_workers, self._table, self._rows, self._scratch, self._results)
        return _pick(self._results)
