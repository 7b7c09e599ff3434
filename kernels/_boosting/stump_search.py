"""Finds the best stump exactly, with a histogram as the screen.

One pass tallies each bin of a feature. That prices every threshold between bins, and bounds those
inside each bin. Only a bin whose bound can still win is scanned row by row.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime import Array, Parallel, ceil_div, claim, jit, signed, unsigned, worth_waking
from .criteria import ERROR, MULTILABEL, lower_bound, split_cost, two_class_cost
from .presort import NEW_VALUE, ROW, Presorted, presort
from .tallies import (
    GROUP,
    HISTOGRAM_WIDTH,
    Weighted,
    accumulate_histogram,
    accumulate_rows,
    add_row,
    combine,
    rounded,
    tally_all,
    tally_group,
)

TOLERANCE = 1e-9  # costs this close are tied, as a share of the total weight
NO_SPLIT = -1  # as the number of values on the left
_PADDING = 16  # keeps the workers' scratch space on different cache lines


class _Scratch(NamedTuple):
    """One worker's space; from Python, each array has a leading axis over the workers."""

    histograms: Array  # (n_channels, HISTOGRAM_WIDTH)
    below: Array  # (most bins + 2, n_channels) the tally of all earlier bins
    tallies: Array  # of the missing values, and two to work in
    costs: Array  # (most bins,) of the best threshold in each bin or at its end


class Search(NamedTuple):
    """A search of one presorted table, under weights that the caller changes in place."""

    criterion: int
    table: Presorted
    rows: Weighted
    features: Array  # those that suit a histogram first
    n_dense: int
    groups: Array  # (n_groups + 1,) where each task starts in `features`
    spaces: _Scratch
    to_beat: Array  # (1,) some cost that has been reached; workers may overwrite each other
    results: Array  # (3, n_features) each one's cost, values on the left, and side for NaN


@jit(inline=True)
def _price(
    criterion: int, left: Array, total: Array, has_missing: bool, work: Array
) -> tuple[float, bool]:
    """Give the cost of a threshold, and whether missing values, ``work[0]``, had better go left."""
    cost = split_cost(criterion, left, total)
    if not has_missing:
        return cost, False
    combine(work[1], left, work[0], 1.0)
    other = split_cost(criterion, work[1], total)
    return min(cost, other), other < cost - TOLERANCE


@jit(internal=True)
def _scan_bin(
    criterion: int,
    order: Array,
    rows: Weighted,
    before: Array,
    has_missing: bool,
    work: Array,
    enough: float,
) -> tuple[float, int, bool]:
    """Price the thresholds inside a bin, stopping at the first whose cost is low `enough`.

    Return the lowest cost and, if it stopped, the rows passed and the side for missing values.
    """
    left, best = work[2], math.inf
    if left.size == 2 and not has_missing:  # the common case, kept in registers
        a, b, total_a, total_b = before[0], before[1], rows.total[0], rows.total[1]
        for i in range(order.size - 1):
            row = unsigned(order[i] & ROW)
            weight = rounded(rows.weights.flat[row])
            second = weight * rows.labels[row]
            a, b = a + (weight - second), b + second
            cost = two_class_cost(criterion, a, b, total_a, total_b)
            cost = cost if order[i + 1] & NEW_VALUE else math.inf
            if cost <= enough:
                return cost, i + 1, False
            best = cost if cost < best else best
        return best, order.size, False

    combine(left, before, before, 0.0)
    for i in range(order.size - 1):
        add_row(left, rows, unsigned(order[i] & ROW))
        if order[i + 1] & NEW_VALUE:
            cost, missing_left = _price(criterion, left, rows.total, has_missing, work)
            if cost <= enough:
                return cost, i + 1, missing_left
            best = min(best, cost)
    return best, order.size, False


@jit(internal=True)
def _search_feature(
    criterion: int,
    table: Presorted,
    feature: int,
    rows: Weighted,
    scratch: _Scratch,
    to_beat: float,
) -> tuple[float, int, bool]:
    """Give a feature's lowest cost, and its first tied threshold, unless `to_beat` is lower."""
    n_bins, starts, order = table.n_bins[feature], table.starts[feature], table.order[feature]
    below, work, costs, total = scratch.below, scratch.tallies, scratch.costs, rows.total
    has_missing = starts[n_bins] < order.size
    combine(work[0], total, below[n_bins], -1.0)

    best = math.inf
    for b in range(n_bins):
        # The end of the last bin parts the present values from the missing, if there are any.
        is_split = b + 1 < n_bins or has_missing
        costs[b] = (
            _price(criterion, below[b + 1], total, has_missing, work)[0] if is_split else math.inf
        )
        best = min(best, costs[b])
    for b in range(n_bins):
        if not table.mixed[feature, b]:
            continue
        bound = lower_bound(criterion, below[b], below[b + 1], total)
        if has_missing:
            combine(work[1], below[b], work[0], 1.0)
            combine(work[2], below[b + 1], work[0], 1.0)
            bound = min(bound, lower_bound(criterion, work[1], work[2], total))
        if bound <= min(best, to_beat) + 3 * TOLERANCE:
            members = order[starts[b] : starts[b + 1]]
            inside = _scan_bin(criterion, members, rows, below[b], has_missing, work, -1.0)[0]
            costs[b] = min(costs[b], inside)
            best = min(best, inside)
    if best == math.inf or best > to_beat + TOLERANCE:
        return best, NO_SPLIT, False

    b, tied = 0, best + TOLERANCE
    while costs[b] > tied:
        b += 1
    if table.mixed[feature, b]:
        members = order[starts[b] : starts[b + 1]]
        _, passed, missing_left = _scan_bin(
            criterion, members, rows, below[b], has_missing, work, tied
        )
        if passed < members.size:
            return best, starts[b] + passed, missing_left
    missing_left = b + 1 < n_bins and _price(criterion, below[b + 1], total, has_missing, work)[1]
    return best, signed(starts[b + 1]), missing_left


@jit(internal=True)
def search_serially(worker: int, queue: Array, job: Search) -> None:
    """Search the features of each group that this worker claims."""
    criterion, table, rows, features, n_dense, groups, spaces, to_beat, out = job
    scratch = _Scratch(spaces[0][worker], spaces[1][worker], spaces[2][worker], spaces[3][worker])
    for task in claim(queue):
        group, is_dense = features[groups[task] : groups[task + 1]], groups[task] < n_dense
        if is_dense:
            tally_group(table, group, rows, scratch.histograms)
        for place, feature in enumerate(group):
            if is_dense:
                accumulate_histogram(
                    scratch.histograms, place, table.n_bins[feature], scratch.below
                )
            else:
                accumulate_rows(table, feature, rows, scratch.below)
            cost, n_left, missing_left = _search_feature(
                criterion, table, feature, rows, scratch, to_beat[0]
            )
            out[0, feature], out[1, feature], out[2, feature] = cost, n_left, missing_left
            to_beat[0] = min(to_beat[0], cost)


search = Parallel(search_serially)


@jit(inline=True)
def pick(results: Array) -> tuple[int, int, bool]:
    """Give the best feature and its split. Ties go to the lowest feature and threshold."""
    best = math.inf
    for cost in results[0]:
        best = min(best, cost)
    feature = 0
    while results[0, feature] > best + TOLERANCE:
        feature += 1
    return feature, int(results[1, feature]), results[2, feature] > 0


def prepare_search(
    table: Presorted, labels: Array, n_classes: int, weights: Array, criterion: int, n_threads: int
) -> Search:
    """Allocate a search, with space for as many workers as it can keep busy."""
    n_features, most = table.mixed.shape
    n_channels = 2 * n_classes if criterion == MULTILABEL else max(n_classes, 2)
    rows = Weighted(labels, weights, np.empty(n_channels))
    tally_all(rows)
    # A histogram pass suits features whose rows are spread over the bins.
    in_largest = np.diff(table.starts)[np.arange(n_features), table.largest]
    is_dense = (in_largest < 0.7 * len(labels)) & (criterion != MULTILABEL)
    features, n_dense = np.argsort(~is_dense, kind="stable"), int(is_dense.sum())
    n_workers = worth_waking(min(n_threads, n_features), n_features * weights.size / 2)
    # Every worker gets as many groups, so that none waits for a last one.
    n_groups = ceil_div(n_features, GROUP * n_workers) * n_workers
    groups = np.arange(n_groups + 1) * n_features // n_groups
    spaces = _Scratch(
        np.empty((n_workers, n_channels * is_dense.any(), HISTOGRAM_WIDTH), np.int64),
        np.empty((n_workers, most + _PADDING, n_channels)),
        np.empty((n_workers, _PADDING, n_channels)),
        np.empty((n_workers, most + _PADDING)),
    )
    to_beat, results = np.full(1, math.inf), np.empty((3, n_features))
    return Search(criterion, table, rows, features, n_dense, groups, spaces, to_beat, results)


def compile_search() -> None:
    """Run the threaded search once, which a small fit or a machine of one core never does."""
    table, labels = presort(np.eye(2), None, 1), np.arange(2, dtype=np.uint32)
    search(1, 1, prepare_search(table, labels, 2, np.full((2, 1), 0.5), ERROR, 1))
