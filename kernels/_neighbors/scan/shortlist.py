"""Holds each query's hits until it is worth confirming them with the exact distance.

A hit comes with a lower and an upper bound on the threshold of its distance. At least k rows are
within the k-th lowest upper bound, so that bound is itself a valid threshold for the query. It
falls as the scan goes on, and rules out most waiting rows before they are ever confirmed.

For a small k, the k lowest upper bounds are *tracked* as hits arrive. For a larger k, the k-th is
found by bisection whenever the shortlist is full.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, aligned_empty, aligned_zeros, ceil_div, jit, signed, unsigned
from ..._runtime.vectors.simd import load, maximum, minimum, prefetch, slide, splat, store
from ..collectors import Collector, current_radius, finish
from ..exact.distance import Formula, distances_to_rows
from ..exact.minkowski import SUM_LANES
from ..exact.rows import CACHE_LINE, RawRows, prefetch_half_row, read_row, read_rows
from ..exact.ties import Ties, collect_with_copies, next_lower_distance, squared_length_in_steps
from ..searcher import Bound, threshold_of

_TRACKED_LANES = 8
_MAX_TRACKED = 32
_MAX_BISECTIONS = 16
_VALUES_PER_GROUP = 512  # of the rows that are confirmed together
_MAX_ROWS_PER_GROUP = 16
_MIN_ROWS_PREFETCHED = 4
_PADDING = 8  # spare entries, which keep workers off each other's cache lines
_LOWER, _UPPER, _ROW = range(3)  # the last axis of `Shortlists.waiting`
_BYTES_PER_HIT = 24
_DROP_ONLY, _CONFIRM_BEST, _CONFIRM_ALL = range(3)  # the stages of `settle`


class ExactInputs(NamedTuple):
    """What it takes to compute a hit's exact distance, and to turn that into a threshold."""

    rows: RawRows
    queries: RawRows
    query_ids: Array  # the slot s belongs to the query ``query_ids[s % len(query_ids)]``
    formula: Formula
    ties: Ties
    bound: Bound


class Shortlists(NamedTuple):
    """The hits that wait. Each list of a collector has a shortlist, in the same slot."""

    thresholds: Array  # (n_slots,) a row whose lower bound exceeds this is not wanted
    tie_thresholds: Array  # (n_slots,) the same, for rows that would lose a tie with the k-th
    tracked: Array  # (n_slots, padded k) the lowest upper bounds, descending; or (n_slots, 1)
    waiting: Array  # (n_slots, capacity, 3) float64: _LOWER, _UPPER and _ROW
    counts: Array  # (n_slots,)


class ConfirmSpace(NamedTuple):
    """A worker's space for confirming. As allocated, each array has a leading axis over them."""

    due_lowers: Array  # the lower bounds of the hits that are due to be confirmed
    due_rows: Array  # their row numbers
    query: Array  # float64, padded with zeros
    group_rows: Array  # the numbers of a few due rows, which are confirmed together
    group_values: Array  # those rows, as float64
    group_distances: Array


def allocate_confirm_space(n_workers: int, n_features: int, lists: Shortlists) -> ConfirmSpace:
    """Allocate the space of all workers."""
    capacity = lists.waiting.shape[1]
    group_size = min(max(_VALUES_PER_GROUP // n_features // 4 * 4, 1), _MAX_ROWS_PER_GROUP)
    return ConfirmSpace(
        due_lowers=np.empty((n_workers, capacity + _PADDING)),
        due_rows=np.empty((n_workers, capacity + _PADDING), np.int64),
        query=aligned_zeros((n_workers, ceil_div(n_features, SUM_LANES) * SUM_LANES), np.float64),
        group_rows=np.empty((n_workers, group_size + _PADDING), np.int64),
        group_values=aligned_empty((n_workers, group_size, n_features), np.float64),
        group_distances=np.empty((n_workers, group_size + _PADDING)),
    )


def _ideal_capacity(k: int, n_features: int) -> int:
    """Let more hits wait where confirming one costs more."""
    return 2 * k + min(32 + n_features, 640)


def shortlist_bytes(k: int, n_features: int) -> int:
    """Count the bytes that one shortlist takes, if memory allows."""
    tracked_bytes = 8 * (min(k, _MAX_TRACKED) + _TRACKED_LANES)
    return _BYTES_PER_HIT * _ideal_capacity(k, n_features) + tracked_bytes


def allocate_shortlists(
    collector: Collector, radii: Array, exact: ExactInputs, max_bytes: int
) -> Shortlists:
    """Start a shortlist for each list. `radii` holds a first radius for each query, or one for all.

    If the shortlists would take more than `max_bytes`, they are made shorter.
    """
    n_slots = len(collector.counts)
    k = collector.k
    affordable = max_bytes // n_slots // (_BYTES_PER_HIT + 4)  # the 4 is for tracked bounds
    capacity = max(min(affordable, _ideal_capacity(k, exact.rows.n_features)), 1)

    n_tracked = k if k <= min(_MAX_TRACKED, capacity // 2) else 0
    n_columns = max(ceil_div(n_tracked, _TRACKED_LANES) * _TRACKED_LANES, 1)
    tracked = aligned_empty((n_slots, n_columns), np.float64)
    tracked[:] = np.where(np.arange(n_columns) < n_tracked, math.inf, -math.inf)

    bound = exact.bound
    thresholds = np.empty(n_slots)
    with np.errstate(over="ignore", under="ignore"):
        thresholds.reshape(-1, len(radii))[:] = (bound.scale * radii) ** bound.power * bound.growth
    return Shortlists(
        thresholds=thresholds,
        tie_thresholds=np.full(n_slots, math.inf),
        tracked=tracked,
        waiting=np.empty((n_slots, capacity, 3)),
        counts=np.zeros(n_slots, np.int64),
    )


@jit(inline=True)
def confirm_space_of(spaces: ConfirmSpace, worker: int) -> ConfirmSpace:
    """Give one worker's part of the space."""
    return ConfirmSpace(
        spaces.due_lowers[worker],
        spaces.due_rows[worker],
        spaces.query[worker],
        spaces.group_rows[worker],
        spaces.group_values[worker],
        spaces.group_distances[worker],
    )


@jit(inline=True)
def restart(lists: Shortlists, slot: int, k: int) -> None:
    """Make a shortlist ready for another query."""
    lists.thresholds[slot] = math.inf
    lists.tie_thresholds[slot] = math.inf
    lists.counts[slot] = 0
    if lists.tracked.shape[1] > 1:
        for i in range(k):
            lists.tracked[slot, i] = math.inf


@jit(inline=True)
def prefetch_waiting_hits(lists: Shortlists, slot: int) -> None:
    """Ask the cache for a shortlist that will be settled soon."""
    waiting = lists.waiting[slot]
    for offset in range(0, lists.counts[slot] * _BYTES_PER_HIT, CACHE_LINE):
        prefetch(waiting, offset // waiting.itemsize)


@jit(inline=True)
def _track(tracked: Array, upper: float) -> float:
    """Insert a bound among the descending `tracked`, drop the highest, and give the new highest.

    Entry i becomes ``max(tracked[i + 1], min(tracked[i], upper))``, which needs no branch.
    """
    following = splat(-math.inf, _TRACKED_LANES)
    for i in range(tracked.size - _TRACKED_LANES, -1, -_TRACKED_LANES):
        current = load(tracked, i, _TRACKED_LANES)
        store(tracked, i, maximum(slide(current, following), minimum(current, upper)))
        following = current
    return tracked[0]


@jit(inline=True)
def add_hit(lists: Shortlists, slot: int, lower: float, upper: float, row: int) -> bool:
    """Let a hit wait if it still matters, and say whether its shortlist is now full."""
    index = unsigned(slot)
    if not lower <= lists.thresholds[index]:
        return False
    count = lists.counts[index]
    entry = lists.waiting[index, unsigned(count)]
    entry[_LOWER] = lower
    entry[_UPPER] = upper
    entry[_ROW] = row
    lists.counts[index] = count + 1
    if lists.tracked.shape[1] > 1:
        upper_without_nan = upper if upper < math.inf else math.inf
        kth_upper = _track(lists.tracked[index], upper_without_nan)
        lists.thresholds[index] = min(lists.thresholds[index], kth_upper)
    return count + 1 == lists.waiting.shape[1]


@jit(inline=True)
def _lower_by_bisection(threshold: float, uppers: Array, k: int) -> float:
    """Lower a threshold as far as k, or a few more, of the upper bounds are still within it."""
    too_low = math.inf
    highest_finite = -math.inf
    for upper in uppers:
        too_low = min(too_low, upper)
        if upper < math.inf:
            highest_finite = max(highest_finite, upper)
    guess = min(highest_finite, threshold)
    for _ in range(_MAX_BISECTIONS):
        n_within = 0
        for i in range(uppers.size):
            n_within += uppers[i] <= guess  # with no branch, this loop is vectorised
        if n_within >= k:
            threshold = guess
        else:
            too_low = guess
        guess = too_low / 2 + threshold / 2
        if k <= n_within <= k + k // 32 or not guess < threshold:
            break
    return threshold


@jit(inline=True)
def _take_due_hits(lists: Shortlists, slot: int, max_upper: float, space: ConfirmSpace) -> int:
    """Drop the hits beyond the threshold. Move those within `max_upper` to `space`; count them."""
    waiting = lists.waiting[slot]
    threshold = lists.thresholds[slot]
    n_kept = n_due = 0
    for i in range(unsigned(lists.counts[slot])):
        lower = waiting[i, _LOWER]
        upper = waiting[i, _UPPER]
        row = waiting[i, _ROW]
        # To avoid branches, each hit is written to both places, and the counts decide.
        kept = unsigned(n_kept)
        waiting[kept, _LOWER] = lower
        waiting[kept, _UPPER] = upper
        waiting[kept, _ROW] = row
        space.due_lowers[unsigned(n_due)] = lower
        space.due_rows[unsigned(n_due)] = row
        matters = lower <= threshold
        can_wait = upper > max_upper
        n_kept += matters & can_wait
        n_due += matters & (not can_wait)
    lists.counts[slot] = n_kept
    return n_due


@jit(inline=True)
def _n_prefetched(space: ConfirmSpace) -> int:
    """Count the rows that are on their way to the cache while one is confirmed."""
    return max(len(space.group_values), _MIN_ROWS_PREFETCHED)


@jit(inline=True)
def _fill_group(
    lists: Shortlists,
    slot: int,
    rows: RawRows,
    kth_row: int,
    space: ConfirmSpace,
    unseen: range,
) -> tuple[int, int]:
    """Fill a group with the next due hits that still matter. Give its size, and the next hit."""
    max_size = len(space.group_values)
    threshold = lists.thresholds[slot]
    tie_threshold = min(threshold, lists.tie_thresholds[slot])
    hit = unseen.start
    size = 0
    while hit < unseen.stop and size < max_size:
        upcoming = unsigned(hit + _n_prefetched(space))
        if signed(upcoming) < unseen.stop and space.due_lowers[upcoming] <= threshold:
            prefetch_half_row(rows.data, space.due_rows[upcoming], signed(0))
        row = space.due_rows[unsigned(hit)]
        limit = tie_threshold if row > kth_row else threshold
        space.group_rows[unsigned(size)] = row
        size += space.due_lowers[unsigned(hit)] <= limit  # avoids a branch
        hit += 1
    return size, hit


@jit(inline=True)
def _collect_group(
    exact: ExactInputs,
    collector: Collector,
    slot: int,
    space: ConfirmSpace,
    size: int,
    next_rows: Array,
) -> bool:
    """Offer a list a group's rows at their exact distances. Say whether one tied with its k-th."""
    values = space.group_values[:size]
    distances = space.group_distances
    read_rows(exact.rows, space.group_rows[:size], values)
    for row in next_rows:  # `_fill_group` has asked for their first halves
        prefetch_half_row(exact.rows.data, row, signed(1))
    distances_to_rows(space.query[: exact.rows.n_features], values, exact.formula, distances)
    has_tie = False
    for j in range(size):
        has_tie |= distances[j] == current_radius(collector, slot)
        collect_with_copies(
            collector, unsigned(slot), distances[j], space.group_rows[j], exact.ties.next_copy
        )
    return has_tie


@jit(inline=True)
def _confirm_due_hits(
    lists: Shortlists,
    slot: int,
    exact: ExactInputs,
    collector: Collector,
    space: ConfirmSpace,
    n_due: int,
) -> int:
    """Confirm the due hits in groups, unless an earlier group rules them out. Count them."""
    read_row(exact.queries, exact.query_ids[slot % exact.query_ids.size], space.query)
    for i in range(min(_n_prefetched(space), n_due)):
        prefetch_half_row(exact.rows.data, space.due_rows[i], signed(0))
    radius = current_radius(collector, slot)
    query_squared = -1.0  # its squared length in lattice steps, computed at the first tie
    hit = n_confirmed = signed(0)
    while hit < n_due:
        kth_row = collector.indices[slot, -1]
        size, hit = _fill_group(lists, slot, exact.rows, kth_row, space, range(hit, n_due))
        next_rows = space.due_rows[hit : min(hit + len(space.group_values), n_due)]
        has_tie = _collect_group(exact, collector, slot, space, size, next_rows)
        n_confirmed += size

        if current_radius(collector, slot) < radius:
            radius = current_radius(collector, slot)
            lists.thresholds[slot] = min(lists.thresholds[slot], threshold_of(exact.bound, radius))
        # One tie with the k-th neighbour suggests that more will follow.
        if has_tie and radius < math.inf and collector.k:
            if query_squared < 0:
                query_squared = squared_length_in_steps(space.query, exact.ties.lattice_step)
            to_beat = next_lower_distance(radius, query_squared, exact.formula, exact.ties)
            lists.tie_thresholds[slot] = threshold_of(exact.bound, to_beat)
    return n_confirmed


@jit(internal=True)
def settle(
    lists: Shortlists,
    slot: int,
    exact: ExactInputs,
    collector: Collector,
    space: ConfirmSpace,
    is_last: bool,
) -> int:
    """Make room in a shortlist or, the last time, empty it. Count the rows that were confirmed.

    It goes through three stages, and stops as soon as a third of the shortlist is free:

    1. Drop the hits that the threshold rules out.
    2. Confirm the hits whose upper bound is within the threshold. They are surely among the best,
       so their exact distances rule out many others.
    3. Confirm all that remain.
    """
    count = lists.counts[slot]
    is_tracked = lists.tracked.shape[1] > 1
    if not is_tracked and 0 < collector.k <= count:
        uppers = space.due_lowers[:count]  # which is free at this point
        for i in range(count):
            uppers[i] = lists.waiting[slot, i, _UPPER]
        lists.thresholds[slot] = _lower_by_bisection(lists.thresholds[slot], uppers, collector.k)

    first_stage = _DROP_ONLY
    if not collector.k:
        first_stage = _CONFIRM_ALL  # a radius never falls, so no hit rules out another
    elif is_last:
        first_stage = _CONFIRM_BEST
    n_confirmed = 0
    for stage in range(first_stage, _CONFIRM_ALL + 1):
        max_upper = math.inf
        if stage == _DROP_ONLY:
            max_upper = -math.inf
        elif stage == _CONFIRM_BEST:
            max_upper = lists.thresholds[slot]
        n_due = _take_due_hits(lists, slot, max_upper, space)
        if n_due:
            n_confirmed += _confirm_due_hits(lists, slot, exact, collector, space, n_due)
        if not is_last and 3 * lists.counts[slot] < 2 * lists.waiting.shape[1]:
            break
    if is_last:
        finish(collector, slot)
    return n_confirmed
