"""Holds the rows that pass a screen until it is worth confirming them.

A row comes with a low and a high, between which the ceiling of its distance lies. The k-th lowest
high is then a ceiling for the query, and most rows fall behind it before they are ever confirmed.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, aligned_empty, aligned_zeros, ceil_div, jit, signed, unsigned
from ..._runtime.vectors.simd import load, maximum, minimum, slide, splat, store
from ..exact.distance import Formula, distances
from ..exact.rows import Rows, fetch, read, read_each
from ..exact.ties import Ties, next_below, record_copies, squared_grains
from ..screen import Bound, ceiling_of
from ..selection import Found, finish, reach

_LANES = 8
_MAX_TRACKED = 64
_MAX_PIVOTS = 24
_CELLS_AT_ONCE = 512
_LOW, _HIGH, _ROW = range(3)


class Exact(NamedTuple):
    """What confirming a row takes."""

    rows: Rows
    queries: Rows
    picks: Array  # slot s belongs to the query ``picks[s % len(picks)]``
    formula: Formula
    ties: Ties
    bound: Bound


class Shortlists(NamedTuple):
    """The rows that wait, with a slot for each list."""

    ceilings: Array  # (n_slots and padding,)
    tie_ceilings: Array  # (n_slots,) for rows above the list's last, which lose a tie
    lowest: Array  # (n_slots, k and padding) the k lowest highs, the highest first; if k is small
    waiting: Array  # (n_slots, capacity, 3) a low, a high and a row
    counts: Array  # (n_slots,)


class Desk(NamedTuple):
    """A worker's space for confirming; from Python, each array has a leading axis over them."""

    due: Array  # (2, capacity) the lows and the numbers of some rows
    query: Array  # padded with zeros
    picked: Array  # the numbers of a few of them
    wide: Array  # those rows
    gaps: Array  # and their distances


def empty_desks(n_workers: int, n_features: int, lists: Shortlists) -> Desk:
    """Allocate the space, padded so that workers share no cache line."""
    size = min(max(_CELLS_AT_ONCE // n_features // 4 * 4, 1), 16)
    return Desk(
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


def empty_shortlists(
    found: Found, reaches: Array, exact: Exact, n_bytes: int, n_padding: int
) -> Shortlists:
    """Start a shortlist for each list, with no row wanted beyond its reach.

    Where they would outgrow `n_bytes`, fewer rows wait.
    """
    n_slots, k = len(found.counts), 0 if found.radii.size else found.indices.shape[1]
    capacity = max(min(n_bytes // n_slots // 28, _capacity(k, exact.rows.n_features)), 1)
    n_tracked = k if k <= min(_MAX_TRACKED, capacity // 2) else 0
    lowest = aligned_empty((n_slots, ceil_div(n_tracked, _LANES) * _LANES or 1), np.float64)
    lowest[:] = np.where(np.arange(lowest.shape[1]) < n_tracked, math.inf, -math.inf)
    ceilings, (scale, power, growth) = np.full(n_slots + n_padding, -math.inf), exact.bound
    with np.errstate(over="ignore", under="ignore"):
        ceilings[:n_slots].reshape(-1, len(reaches))[:] = (scale * reaches) ** power * growth
    waiting, counts = np.empty((n_slots, capacity, 3)), np.zeros(n_slots, np.int64)
    return Shortlists(ceilings, np.full(n_slots, math.inf), lowest, waiting, counts)


@jit(inline=True)
def _track(lowest: Array, high: float) -> float:
    """Insert a high, with no branch on the data, and give the highest that remains."""
    following = splat(-math.inf, _LANES)
    for i in range(lowest.size - _LANES, -1, -_LANES):
        here = load(lowest, i, _LANES)
        store(lowest, i, maximum(slide(here, following), minimum(here, high)))
        following = here
    return lowest[0]


@jit(inline=True)
def admit(lists: Shortlists, slot: int, low: float, high: float, row: int) -> bool:
    """Let a row wait if it still matters, and say whether the shortlist is now full."""
    at = unsigned(slot)
    if not low <= lists.ceilings[at]:
        return False
    count, lowest = lists.counts[at], lists.lowest[at]
    entry = lists.waiting[at, unsigned(count)]
    entry[_LOW], entry[_HIGH], entry[_ROW], lists.counts[at] = low, high, row, count + 1
    if high < lowest[0]:
        lists.ceilings[at] = min(lists.ceilings[at], _track(lowest, high))
    return count + 1 == lists.waiting.shape[1]


@jit(inline=True)
def _about_kth(highs: Array, k: int, above: float) -> float:
    """Find a value that k or a few more of the highs do not exceed, by counting from pivots."""
    below, n_pivots = -math.inf, 0
    for pivot in highs[::-1]:
        if below < pivot < above:
            count = 0
            for i in range(highs.size):
                count += highs[i] <= pivot
            below, above = (below, pivot) if count >= k else (pivot, above)
            n_pivots += 1
            if k <= count <= k + k // 32 or n_pivots == _MAX_PIVOTS:
                break
    return above


@jit(inline=True)
def _keep_up_to(lists: Shortlists, slot: int, due_up_to: float, due: Array) -> int:
    """Drop the rows that the ceiling rules out, and move those with a low enough high to `due`."""
    waiting, ceiling, n_kept, n_due = lists.waiting[slot], lists.ceilings[slot], 0, 0
    for i in range(lists.counts[slot]):
        low = waiting[i, _LOW]
        high = waiting[i, _HIGH]
        row = waiting[i, _ROW]
        kept = unsigned(n_kept)
        waiting[kept, _LOW], waiting[kept, _HIGH], waiting[kept, _ROW] = low, high, row
        due[0, unsigned(n_due)], due[1, unsigned(n_due)] = low, row
        is_due = not high > due_up_to
        n_kept += (low <= ceiling) & (not is_due)
        n_due += (low <= ceiling) & is_due
    lists.counts[slot] = n_kept
    return n_due


@jit(inline=True)
def _confirm(
    lists: Shortlists, slot: int, exact: Exact, found: Found, desk: Desk, n_due: int
) -> int:
    """Confirm the rows that are due, a few at a time, if they still matter by then; count them."""
    rows, ties, bound, (due, query, picked, wide, gaps) = exact.rows, exact.ties, exact.bound, desk
    read(exact.queries, exact.picks[slot % exact.picks.size], query)
    farthest, grains, n_confirmed, i = reach(found, slot), -1.0, 0, 0
    for ahead in range(min(len(wide), n_due)):
        fetch(rows.data, int(due[1, ahead]))
    while i < n_due:
        ceiling, tie_ceiling, n_picked = lists.ceilings[slot], lists.tie_ceilings[slot], 0
        while i < n_due and n_picked < len(wide):
            low, row, ahead = due[0, unsigned(i)], int(due[1, unsigned(i)]), unsigned(i + len(wide))
            if signed(ahead) < n_due and due[0, ahead] <= ceiling:
                fetch(rows.data, int(due[1, ahead]))
            picked[unsigned(n_picked)], i = row, i + 1
            n_picked += low <= (
                min(ceiling, tie_ceiling) if row > found.indices[slot, -1] else ceiling
            )
        read_each(rows, picked[:n_picked], wide)
        distances(query[: rows.n_features], wide[:n_picked], exact.formula, gaps)
        is_tied = False
        for j in range(n_picked):
            is_tied |= gaps[j] == reach(found, slot)
            record_copies(found, unsigned(slot), gaps[j], picked[j], ties.next_copy)
        n_confirmed += n_picked
        if reach(found, slot) < farthest:
            farthest = reach(found, slot)
            lists.ceilings[slot] = min(ceiling, ceiling_of(bound, farthest))
        if is_tied and farthest < math.inf and found.radii.size == 0:  # more may follow
            grains = squared_grains(query, ties.grain) if grains < 0 else grains
            nearer = next_below(farthest, grains, exact.formula, ties)
            lists.tie_ceilings[slot] = ceiling_of(bound, nearer)
    return n_confirmed


@jit(internal=True)
def settle(
    lists: Shortlists, slot: int, exact: Exact, found: Found, desk: Desk, is_last: bool
) -> int:
    """Make room in a shortlist, or at the end empty it; count the rows confirmed.

    Rows that are surely among the best go first, since their distances rule out many others.
    """
    k, capacity, n_confirmed = found.indices.shape[1], lists.waiting.shape[1], 0
    if lists.lowest.shape[1] == 1 and lists.counts[slot] >= k and found.radii.size == 0:
        highs = desk.due[0, : lists.counts[slot]]
        for i in range(highs.size):
            highs[i] = lists.waiting[slot, i, _HIGH]
        lists.ceilings[slot] = _about_kth(highs, k, lists.ceilings[slot])
    for stage in range(2 if found.radii.size else 1 if is_last else 0, 3):
        due_up_to = (-math.inf, lists.ceilings[slot], math.inf)[stage]
        n_due = _keep_up_to(lists, slot, due_up_to, desk.due)
        if n_due:
            n_confirmed += _confirm(lists, slot, exact, found, desk, n_due)
        if not is_last and 3 * lists.counts[slot] < 2 * capacity:
            break
    if is_last:
        finish(found, slot)
    return n_confirmed
