"""Holds the rows that pass a screen until it is worth confirming them.

A row comes with a lower and an upper bound on the threshold of its distance. The k-th lowest upper
bound is then a threshold for the query, and most rows fall behind it before they are confirmed.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, aligned_empty, aligned_zeros, ceil_div, jit, signed, unsigned
from ..._runtime.vectors.simd import load, maximum, minimum, slide, splat, store
from ..collectors import Collector, finish, radius_of
from ..exact.distance import Formula, distances
from ..exact.rows import RawRows, fetch, read, read_each
from ..exact.ties import Ties, collect_copies, next_below, squared_lattice_steps
from ..searcher import Bound, threshold_of

_LANES = 8
_MAX_TRACKED = 32
_MAX_HALVINGS = 16
_CELLS_AT_ONCE = 512
_LOWER, _UPPER, _ROW = range(3)


class Exact(NamedTuple):
    """What confirming a row takes."""

    rows: RawRows
    queries: RawRows
    picks: Array  # slot s belongs to the query ``picks[s % len(picks)]``
    formula: Formula
    ties: Ties
    bound: Bound


class Shortlists(NamedTuple):
    """The rows that wait, with a slot for each list."""

    thresholds: Array  # (n_slots,)
    tie_thresholds: Array  # (n_slots,) for rows above the list's last, which lose a tie
    lowest: Array  # (n_slots, k and padding) if k is small, the k lowest uppers, highest first
    waiting: Array  # (n_slots, capacity, 3) a lower bound, an upper bound and a row
    counts: Array  # (n_slots,)


class Buffers(NamedTuple):
    """A worker's space for confirming; from Python, each array has a leading axis over them."""

    due: Array  # (2, capacity) the lower bounds and the numbers of some rows
    query: Array  # padded with zeros
    picked: Array  # the numbers of a few of them
    wide: Array  # those rows
    gaps: Array  # and their distances


def empty_buffers(n_workers: int, n_features: int, lists: Shortlists) -> Buffers:
    """Allocate the space, padded so that workers share no cache line."""
    size = min(max(_CELLS_AT_ONCE // n_features // 4 * 4, 1), 16)
    return Buffers(
        np.empty((n_workers, 2, lists.waiting.shape[1] + _LANES)),
        aligned_zeros((n_workers, ceil_div(n_features, _LANES) * _LANES), np.float64),
        np.empty((n_workers, size + _LANES), np.int64),
        aligned_empty((n_workers, size, n_features), np.float64),
        np.empty((n_workers, size + _LANES)),
    )


def _capacity(k: int, n_features: int) -> int:
    """Let more rows wait where confirming one costs more."""
    return 2 * k + min(32 + n_features, 640)


def slot_bytes(k: int, n_features: int) -> int:
    """Count the bytes that a shortlist takes when memory allows."""
    return 24 * _capacity(k, n_features) + 8 * (min(k, _MAX_TRACKED) + _LANES)


def empty_shortlists(collector: Collector, radii: Array, exact: Exact, n_bytes: int) -> Shortlists:
    """Start a shortlist for each list, with no row wanted beyond its radius.

    Where they would outgrow `n_bytes`, fewer rows wait.
    """
    n_slots, k = len(collector.counts), collector.k
    capacity = max(min(n_bytes // n_slots // 28, _capacity(k, exact.rows.n_features)), 1)
    n_tracked = k if k <= min(_MAX_TRACKED, capacity // 2) else 0
    lowest = aligned_empty((n_slots, ceil_div(n_tracked, _LANES) * _LANES or 1), np.float64)
    lowest[:] = np.where(np.arange(lowest.shape[1]) < n_tracked, math.inf, -math.inf)
    thresholds, (scale, power, growth) = np.empty(n_slots), exact.bound
    with np.errstate(over="ignore", under="ignore"):
        thresholds.reshape(-1, len(radii))[:] = (scale * radii) ** power * growth
    waiting, counts = np.empty((n_slots, capacity, 3)), np.zeros(n_slots, np.int64)
    return Shortlists(thresholds, np.full(n_slots, math.inf), lowest, waiting, counts)


@jit(inline=True)
def _track(lowest: Array, upper: float) -> float:
    """Insert an upper bound, with no branch on the data, and give the highest that remains."""
    following = splat(-math.inf, _LANES)
    for i in range(lowest.size - _LANES, -1, -_LANES):
        here = load(lowest, i, _LANES)
        store(lowest, i, maximum(slide(here, following), minimum(here, upper)))
        following = here
    return lowest[0]


@jit(inline=True)
def admit(lists: Shortlists, slot: int, lower: float, upper: float, row: int) -> bool:
    """Let a row wait if it still matters, and say whether the shortlist is now full."""
    at = unsigned(slot)
    if not lower <= lists.thresholds[at]:
        return False
    count, lowest = lists.counts[at], lists.lowest[at]
    entry = lists.waiting[at, unsigned(count)]
    entry[_LOWER], entry[_UPPER], entry[_ROW], lists.counts[at] = lower, upper, row, count + 1
    if lowest.size > 1:
        highest = _track(lowest, upper if upper < math.inf else math.inf)  # never NaN
        lists.thresholds[at] = min(lists.thresholds[at], highest)
    return count + 1 == lists.waiting.shape[1]


@jit(inline=True)
def _about_kth(uppers: Array, k: int, above: float) -> float:
    """Lower a value to one that k or a few more of the bounds do not exceed, by bisection."""
    low, high = math.inf, -math.inf
    for upper in uppers:
        low, high = min(low, upper), max(high, upper if upper < math.inf else high)
    value = min(high, above)
    for _ in range(_MAX_HALVINGS):
        count = 0
        for i in range(uppers.size):
            count += uppers[i] <= value
        low, above = (low, value) if count >= k else (value, above)
        value = low / 2 + above / 2
        if k <= count <= k + k // 32 or not value < above:
            break
    return above


@jit(inline=True)
def _keep_up_to(lists: Shortlists, slot: int, due_up_to: float, due: Array) -> int:
    """Drop the rows that the threshold rules out; move to `due` those with a low upper bound."""
    waiting, threshold, n_kept, n_due = lists.waiting[slot], lists.thresholds[slot], 0, 0
    for i in range(unsigned(lists.counts[slot])):
        lower, upper, row = waiting[i, _LOWER], waiting[i, _UPPER], waiting[i, _ROW]
        kept = unsigned(n_kept)
        waiting[kept, _LOWER], waiting[kept, _UPPER], waiting[kept, _ROW] = lower, upper, row
        due[0, unsigned(n_due)], due[1, unsigned(n_due)] = lower, row
        is_due = not upper > due_up_to
        n_kept += (lower <= threshold) & (not is_due)
        n_due += (lower <= threshold) & is_due
    lists.counts[slot] = n_kept
    return n_due


@jit(inline=True)
def _confirm(
    lists: Shortlists, slot: int, exact: Exact, collector: Collector, buffers: Buffers, n_due: int
) -> int:
    """Confirm the rows that are due, a few at a time, if they still matter by then; count them."""
    rows, ties, bound = exact.rows, exact.ties, exact.bound
    due, query, picked, wide, gaps = buffers
    read(exact.queries, exact.picks[slot % exact.picks.size], query)
    farthest, lattice_steps, n_confirmed, i = radius_of(collector, slot), -1.0, 0, 0
    for ahead in range(min(len(wide), n_due)):
        fetch(rows.data, int(due[1, ahead]))
    while i < n_due:
        threshold, tie_threshold, n_picked = lists.thresholds[slot], lists.tie_thresholds[slot], 0
        while i < n_due and n_picked < len(wide):
            lower, row = due[0, unsigned(i)], int(due[1, unsigned(i)])
            ahead = unsigned(i + len(wide))
            if signed(ahead) < n_due and due[0, ahead] <= threshold:
                fetch(rows.data, int(due[1, ahead]))
            picked[unsigned(n_picked)], i = row, i + 1
            loses_ties = row > collector.indices[slot, -1]
            n_picked += lower <= (min(threshold, tie_threshold) if loses_ties else threshold)
        read_each(rows, picked[:n_picked], wide)
        distances(query[: rows.n_features], wide[:n_picked], exact.formula, gaps)
        is_tied = False
        for j in range(n_picked):
            is_tied |= gaps[j] == radius_of(collector, slot)
            collect_copies(collector, unsigned(slot), gaps[j], picked[j], ties.next_copy)
        n_confirmed += n_picked
        if radius_of(collector, slot) < farthest:
            farthest = radius_of(collector, slot)
            lists.thresholds[slot] = min(threshold, threshold_of(bound, farthest))
        if is_tied and farthest < math.inf and collector.k:  # more may follow
            if lattice_steps < 0:
                lattice_steps = squared_lattice_steps(query, ties.lattice_step)
            nearer = next_below(farthest, lattice_steps, exact.formula, ties)
            lists.tie_thresholds[slot] = threshold_of(bound, nearer)
    return n_confirmed


@jit(internal=True)
def settle(
    lists: Shortlists,
    slot: int,
    exact: Exact,
    collector: Collector,
    buffers: Buffers,
    is_last: bool,
) -> int:
    """Make room in a shortlist, or at the end empty it; count the rows confirmed.

    Rows that are surely among the best go first, since their distances rule out many others.
    """
    k, capacity, n_confirmed = collector.k, lists.waiting.shape[1], 0
    if lists.lowest.shape[1] == 1 and lists.counts[slot] >= k > 0:
        uppers = buffers.due[0, : lists.counts[slot]]
        for i in range(uppers.size):
            uppers[i] = lists.waiting[slot, i, _UPPER]
        lists.thresholds[slot] = _about_kth(uppers, k, lists.thresholds[slot])
    for stage in range(2 if not k else 1 if is_last else 0, 3):
        due_up_to = (-math.inf, lists.thresholds[slot], math.inf)[stage]
        n_due = _keep_up_to(lists, slot, due_up_to, buffers.due)
        if n_due:
            n_confirmed += _confirm(lists, slot, exact, collector, buffers, n_due)
        if not is_last and 3 * lists.counts[slot] < 2 * capacity:
            break
    if is_last:
        finish(collector, slot)
    return n_confirmed
