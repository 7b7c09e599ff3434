"""Holds the rows that pass a screen until it is worth confirming them.

Every screen promises, for a row at distance D with ``P = (scale * D) ** power``, that

    total + offset <= P * growth + floor

where `offset` and `floor` belong to the query. That turns the k-th distance into a limit on the
totals. A *two-sided* screen also promises ``P <= (total + offset + floor) * growth``, so its k-th
lowest total gives a limit by itself, and almost nothing is confirmed until the scan ends. With a
one-sided screen, a row is confirmed at once if its total is among the lowest so far, and the
others wait for the limit that those set.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime import Array, jit, signed
from .._runtime.simd import load, maximum, minimum, prefetch, store
from .metrics import Metric, distance
from .selection import Found, clear, finish, reach, record

_SPARE_PLACES = 64
_LANES = 8
_PREFETCHED = 1024  # features of a row
_MAX_SORTED = 512


class Bound(NamedTuple):
    """A screen's promise, as in this module's description."""

    scale: float
    power: float
    growth: float
    two_sided: bool
    offsets: Array  # (n_queries,)
    floors: Array  # (n_queries,) infinite where the screen says nothing


class Exact(NamedTuple):
    """What confirming a row takes."""

    rows: Array
    queries: Array  # float64
    metric: Metric


class Place(NamedTuple):
    """Where one query's state is kept."""

    query: int  # in `Bound` and `Exact`
    slot: int  # in `Shortlists`
    at: int  # in `Found`


class Shortlists(NamedTuple):
    """Scratch space, with a slot for each query that is being searched."""

    limits: Array  # (n_slots,) float32
    lowest: Array  # (n_slots, k and padding) the k lowest totals, the highest of them first
    totals: Array  # (n_slots, capacity) of the rows that wait
    rows: Array  # (n_slots, capacity)
    counts: Array  # (n_slots,)


def empty_shortlists(n_slots: int, k: int, two_sided: bool) -> Shortlists:
    """Allocate the scratch space."""
    capacity = 3 * k + (_SPARE_PLACES if two_sided else 16 * _SPARE_PLACES)
    return Shortlists(
        np.empty(n_slots, np.float32),
        np.empty((n_slots, k + _LANES), np.float32),
        np.empty((n_slots, capacity), np.float32),
        np.empty((n_slots, capacity), np.int32),
        np.empty(n_slots, np.int64),
    )


@jit(inline=True)
def raised(base: float, power: float) -> float:
    """Give ``base ** power``, without a library call for the usual powers."""
    return base * base if power == 2 else base if power == 1 else base**power


@jit(inline=True)
def shifted(place: Place, by: int) -> Place:
    """Give the place of a later query in the same block."""
    return Place(place.query + by, place.slot + by, place.at + by)


@jit(inline=True)
def _tighten(lists: Shortlists, place: Place, bound: Bound, most: float) -> None:
    """Lower the limit, given that no row with P above `most` matters."""
    limit = most * bound.growth + bound.floors[place.query] - bound.offsets[place.query]
    if limit < lists.limits[place.slot]:  # false for NaN, where the screen says nothing
        lists.limits[place.slot] = limit


@jit(inline=True)
def _tighten_to_found(lists: Shortlists, place: Place, bound: Bound, found: Found) -> None:
    _tighten(lists, place, bound, raised(bound.scale * reach(found, place.at), bound.power))


@jit(internal=True)
def begin(lists: Shortlists, place: Place, bound: Bound, found: Found) -> None:
    """Prepare for a new query."""
    clear(found.distances[place.at], found.indices[place.at])
    lists.counts[place.slot] = 0
    lists.limits[place.slot] = math.inf
    k = 0 if found.radii.size else found.indices.shape[1]  # low totals cannot shrink a radius
    for i in range(lists.lowest.shape[1]):
        lists.lowest[place.slot, i] = math.inf if i < k else -math.inf
    _tighten_to_found(lists, place, bound, found)


@jit(inline=True)
def _replace_highest(heap: Array, total: float) -> None:
    """Keep a short list sorted, without a branch on the data, and a long one as a max-heap."""
    node, last = 0, heap.size - _LANES - 1
    if last < _MAX_SORTED:
        for i in range(0, last + 1, _LANES):
            here, after = load(heap, i, _LANES), load(heap, i + 1, _LANES)
            store(heap, i, maximum(after, minimum(here, total)))
        return
    while 2 * node < last:
        child = 2 * node + 1
        child += heap[min(child + 1, last)] > heap[child]
        if heap[child] <= total:
            break
        heap[node] = heap[child]
        node = child
    heap[node] = total


@jit(internal=True)
def _drop_beyond_limit(lists: Shortlists, slot: int) -> None:
    """Forget the waiting rows that the limit has since ruled out."""
    totals, rows, kept = lists.totals[slot], lists.rows[slot], 0
    for i in range(lists.counts[slot]):
        total = totals[i]
        totals[kept], rows[kept] = total, rows[i]
        kept += total <= lists.limits[slot]
    lists.counts[slot] = kept


@jit(inline=True)
def admit(lists: Shortlists, place: Place, bound: Bound, total: float, row: int) -> int:
    """Add a row that passed the screen; say how many of the last rows are due to be confirmed."""
    query, slot = place.query, place.slot
    count, capacity = lists.counts[slot], lists.totals.shape[1]
    lists.totals[slot, count], lists.rows[slot, count] = total, row
    lists.counts[slot] = count + 1
    lowest = lists.lowest[slot]
    if total < lowest[0]:
        _replace_highest(lowest, total)
        if not bound.two_sided:
            return 1
        most = (lowest[0] + bound.offsets[query] + bound.floors[query]) * bound.growth
        _tighten(lists, place, bound, most)
    if count + 1 == capacity:
        _drop_beyond_limit(lists, slot)
        if 2 * lists.counts[slot] > capacity:
            return lists.counts[slot]
    return 0


@jit(internal=True)
def confirm(
    lists: Shortlists, place: Place, bound: Bound, exact: Exact, found: Found, n_due: int
) -> None:
    """Confirm the last `n_due` waiting rows, or those of them that still matter by then."""
    slot, query, n_features = place.slot, exact.queries[place.query], exact.rows.shape[1]
    stop = lists.counts[slot]
    lists.counts[slot] = stop - n_due
    for i in range(stop - n_due, stop):
        upcoming = signed(lists.rows[slot, min(i + 1, stop - 1)]) * n_features
        for j in range(0, min(n_features, _PREFETCHED), 16):
            prefetch(exact.rows, upcoming + j)
        if lists.totals[slot, i] <= lists.limits[slot]:
            row = lists.rows[slot, i]
            record(found, place.at, distance(query, exact.rows[row], exact.metric), row)
            found.effort[place.at] += 1
            _tighten_to_found(lists, place, bound, found)


@jit(inline=True)
def conclude(lists: Shortlists, place: Place, bound: Bound, exact: Exact, found: Found) -> None:
    """Confirm whatever still waits, and leave the query's list sorted."""
    _drop_beyond_limit(lists, place.slot)
    confirm(lists, place, bound, exact, found, lists.counts[place.slot])
    finish(found.distances[place.at], found.indices[place.at])
