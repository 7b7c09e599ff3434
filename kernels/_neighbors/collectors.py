"""Collects (distance, row) pairs into a list for each query: the k nearest, or all in a radius.

Every searcher calls `clear` on a list, offers it rows through `collect`, and then calls `finish`.
Meanwhile `current_radius` says how near a row must be to matter. The number of a list in its
collector is its *slot*. A list's *size* counts the rows that it holds, and its *capacity* those
that it has room for. A caller that wants k neighbours may ask for a few more, such as to skip a
row's own entry. It calls that number the *depth*, and the search takes it as its k.

Keeping the k nearest is a partial sort. A list is two arrays of length k. Its last entry is
infinitely far until the list is full, and from then on it is the worst row that is kept. How the
other entries are held depends on k:

- Up to `_ALWAYS_SORTED`, they are always sorted, by insertion.
- Up to `_MAX_SORTED`, rows are appended until the list is full. It is then sorted, and kept so.
- Above that, the full list becomes a max-heap with its root at the end, which `finish` sorts.

A list within a radius keeps its rows in the order in which they come.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from .._runtime import Array, jit, signed, unsigned
from .._runtime.sorting import insert, precedes, sort
from .._runtime.vectors.simd import at_most, load, lowest_bit

NO_ROW = np.iinfo(np.int64).max  # loses every tie, even at an infinite distance
ALL_ROWS = np.empty(0, np.bool_)  # the mask that allows every row
RUN_LENGTH = 32  # a run is so many consecutive rows, which one vector comparison covers
BYTES_PER_NEIGHBOR = 16  # a distance and an index

_NO_RADII = np.empty(0)
_ALWAYS_SORTED = 16
_MAX_SORTED = 96


class Neighbors(NamedTuple):
    """The nearest rows to each query, ordered by (distance, row index).

    Attributes
    ----------
    distances : ndarray of shape (n_queries, k)
    indices : ndarray of shape (n_queries, k)
        From a radius search, each is of shape (n_queries,) and holds an array for each query.
    """

    distances: Array
    indices: Array


class Collector(NamedTuple):
    """A list of neighbours for each query."""

    distances: Array  # (n_lists, capacity)
    indices: Array  # (n_lists, capacity)
    counts: Array  # (n_lists,) the rows held; a radius search also counts those that did not fit
    k: int  # 0 in a radius search
    radii: Array  # (n_lists,) in a radius search, and otherwise empty
    allowed: Array  # a flag for each row, or ALL_ROWS; searchers offer only allowed rows

    def view(self, slots: slice) -> "Collector":
        """Give consecutive lists, which share their memory with these."""
        return Collector(
            self.distances[slots],
            self.indices[slots],
            self.counts[slots],
            self.k,
            self.radii[slots],
            self.allowed,
        )

    def new_lists(self, slots: Array | slice = slice(None)) -> "Collector":
        """Allocate lists for the same search as some of these."""
        if self.k:
            return k_best(len(self.counts[slots]), self.k, self.allowed)
        return within_radius(self.radii[slots], self.indices.shape[1], self.allowed)


def _allocate(n_lists: int, capacity: int, k: int, radii: Array, allowed: Array) -> Collector:
    distances = np.empty((n_lists, capacity))
    indices = np.empty((n_lists, capacity), np.int64)
    return Collector(distances, indices, np.zeros(n_lists, np.int64), k, radii, allowed)


def k_best(n_lists: int, k: int, allowed: Array = ALL_ROWS) -> Collector:
    """Allocate lists for the k nearest rows."""
    return _allocate(n_lists, k, k, _NO_RADII, allowed)


def within_radius(radii: Array, capacity: int, allowed: Array = ALL_ROWS) -> Collector:
    """Allocate a list for the rows within each radius."""
    return _allocate(len(radii), capacity, 0, radii, allowed)


@jit(inline=True)
def is_allowed(collector: Collector, row: int) -> bool:
    """Say whether a row may be in an answer."""
    return collector.allowed.size == 0 or collector.allowed[unsigned(row)]


def clear_all(collector: Collector) -> None:
    """Empty every list."""
    collector.distances[:, -1] = math.inf
    collector.indices[:, -1] = NO_ROW
    collector.counts[:] = 0


@jit(inline=True)
def clear(collector: Collector, slot: int) -> None:
    """Empty one list."""
    collector.distances[slot, -1] = math.inf
    collector.indices[slot, -1] = NO_ROW
    collector.counts[slot] = 0


@jit(inline=True)
def current_radius(collector: Collector, slot: int) -> float:
    """Give the distance beyond which no row matters to a list any more."""
    if collector.k:
        return collector.distances[slot, -1]
    return collector.radii[slot]


@jit(internal=True)
def _sift_down(distances: Array, indices: Array, node: int, distance: float, row: int) -> None:
    """Put a pair at a node of the heap, and move it down until no child is worse.

    Nodes count from 1, and backwards: node i is at position ``k - i``.
    """
    k = distances.size
    while 2 * node <= k:
        child = k - 2 * node
        if child > 0 and precedes(
            distances[child], indices[child], distances[child - 1], indices[child - 1]
        ):
            child -= 1  # the other child is the worse one
        if not precedes(distance, row, distances[child], indices[child]):
            break
        distances[k - node] = distances[child]
        indices[k - node] = indices[child]
        node = k - child
    distances[k - node] = distance
    indices[k - node] = row


@jit(internal=True)
def _sort_or_heapify(distances: Array, indices: Array) -> None:
    """Arrange a list that has just become full."""
    k = distances.size
    if k <= _MAX_SORTED:
        sort(distances, indices)
        return
    for node in range(k // 2, 0, -1):
        _sift_down(distances, indices, node, distances[k - node], indices[k - node])


@jit(inline=True)
def collect(collector: Collector, slot: int, distance: float, row: int) -> bool:
    """Offer a list a row with its exact distance, and say whether the list took it."""
    distances = collector.distances[slot]
    indices = collector.indices[slot]
    count = collector.counts[slot]
    capacity = distances.size
    if not collector.k:
        if not distance <= collector.radii[slot]:
            return False
        # A list that overflows goes on counting, so that the caller can try again with room.
        position = unsigned(min(count, capacity - 1))
        distances[position] = distance
        indices[position] = row
        collector.counts[slot] = count + 1
        return True

    if not precedes(distance, row, distances[capacity - 1], indices[capacity - 1]):
        return False
    collector.counts[slot] = min(count + 1, capacity)
    is_full = count == capacity
    if capacity <= _ALWAYS_SORTED or (is_full and capacity <= _MAX_SORTED):
        insert(distances, indices, min(count, capacity - 1), distance, row)
    elif is_full:
        _sift_down(distances, indices, signed(1), distance, row)
    else:
        distances[count] = distance
        indices[count] = row
        if count + 1 == capacity:
            _sort_or_heapify(distances, indices)
    return True


@jit(inline=True)
def collect_ascending_rows(collector: Collector, slot: int, distances: Array, rows: Array) -> None:
    """Offer a list many rows, whose numbers are higher than any that it has had.

    `distances` is padded to a multiple of `RUN_LENGTH`. Testing a whole run at once avoids a branch
    for each row, which the CPU could not predict in a radius search.
    """
    list_distances = collector.distances[slot]
    list_indices = collector.indices[slot]
    count = collector.counts[slot]
    can_append = not collector.k and count + rows.size <= list_indices.size
    for start in range(0, rows.size, RUN_LENGTH):
        run = load(distances, start, RUN_LENGTH)
        radius = current_radius(collector, slot)
        near_bits = at_most(run, radius)
        if near_bits and collector.k and collector.counts[slot] == collector.k:
            near_bits &= ~at_most(-run, -radius)  # these rows lose a tie with the earlier k-th
        near_bits &= (1 << min(rows.size - start, RUN_LENGTH)) - 1  # drop the padding
        while near_bits:
            i = unsigned(start + lowest_bit(near_bits))
            near_bits &= near_bits - 1
            if can_append:
                list_distances[unsigned(count)] = distances[i]
                list_indices[unsigned(count)] = rows[i]
                count += 1
            else:
                collect(collector, slot, distances[i], rows[i])
    if can_append:
        collector.counts[slot] = count


@jit(inline=True)
def finish(collector: Collector, slot: int) -> None:
    """Sort a list of the k nearest rows, unless it is sorted already."""
    count = collector.counts[slot]
    is_heap = collector.k > _MAX_SORTED
    is_still_appending = collector.k > _ALWAYS_SORTED and count < collector.k
    if is_heap or is_still_appending:
        sort(collector.distances[slot, :count], collector.indices[slot, :count])


@jit()
def _add_part(collector: Collector, part: Collector, first_row: int, is_last: bool) -> None:
    for slot in range(collector.counts.size):
        n_held = min(part.counts[slot], part.indices.shape[1])
        for i in range(n_held):
            collect(collector, slot, part.distances[slot, i], part.indices[slot, i] + first_row)
        n_overflowed = part.counts[slot] - n_held
        collector.counts[slot] += n_overflowed
        if is_last:
            finish(collector, slot)


def merge(collector: Collector, parts: Iterable[Collector], first_rows: Sequence[int]) -> None:
    """Fill lists from those that threads, segments or shards found, each among its own rows.

    Each part's entry in `first_rows` is added to its row numbers.
    """
    clear_all(collector)
    for i, (part, first_row) in enumerate(zip(parts, first_rows, strict=True)):
        _add_part(collector, part, first_row, i == len(first_rows) - 1)


@contextmanager
def lists_for_subset(collector: Collector, is_chosen: Array) -> Iterator[Collector]:
    """Give new lists for the chosen queries, and copy them into the collector afterwards."""
    lists = collector.new_lists(is_chosen)
    yield lists
    collector.distances[is_chosen] = lists.distances
    collector.indices[is_chosen] = lists.indices
    collector.counts[is_chosen] = lists.counts


def lists_for_parts(collector: Collector, n_parts: int) -> Collector:
    """Give lists for threads that divide the rows into parts. Pass them to `merge_parts` after.

    The list of a query in a part has the slot ``part * n_queries + query``.
    """
    if n_parts == 1:
        return collector
    return collector.new_lists(np.tile(np.arange(len(collector.counts)), n_parts))


def merge_parts(collector: Collector, parts: Collector) -> None:
    """Fill a collector from the lists that `lists_for_parts` gave for it."""
    if parts is collector:
        return
    n_queries = len(collector.counts)
    starts = range(0, len(parts.counts), n_queries)
    views = [parts.view(slice(start, start + n_queries)) for start in starts]
    merge(collector, views, [0] * len(views))
