"""Collectors take a stream of (distance, row) pairs, and keep the k best or those within a radius.

Every searcher uses one protocol: `clear`, `radius_of`, `collect` and `finish`.

A list of the k best is a pair of arrays of length k. Until it is full its last entry is infinitely
far, and from then on the worst one kept. Short lists are held sorted. Others are first filled,
and then held sorted too or, if long, as a heap that grows from the end. Within a radius, a list
takes what comes.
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
ALL_ROWS = np.empty(0, np.bool_)
_NO_RADII = np.empty(0)
RUN = 32
_ALWAYS_SORTED, _MAX_SORTED = 16, 96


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
    """A list for each query."""

    distances: Array  # (n_lists, capacity)
    indices: Array
    counts: Array  # (n_lists,) rows held; with a radius, all within it, even if they did not fit
    k: int  # or 0 to take all the rows within the radii
    radii: Array  # (n_lists,) or empty
    allowed: Array  # a flag for each row, or ALL_ROWS; searchers offer no others

    def some(self, lists: slice) -> "Collector":
        """View consecutive lists."""
        distances, indices, counts, k, radii, allowed = self
        return Collector(distances[lists], indices[lists], counts[lists], k, radii[lists], allowed)

    def like(self, lists: Array | slice = slice(None), allowed: Array | None = None) -> "Collector":
        """Allocate new lists for some of the queries."""
        shape = len(self.counts[lists]), self.indices.shape[1]
        radii = self.radii if self.k else self.radii[lists]
        return _empty(*shape, self.k, radii, self.allowed if allowed is None else allowed)


def _empty(n_lists: int, capacity: int, k: int, radii: Array, allowed: Array) -> Collector:
    distances, indices = np.empty((n_lists, capacity)), np.empty((n_lists, capacity), np.int64)
    return Collector(distances, indices, np.zeros(n_lists, np.int64), k, radii, allowed)


def k_best(n_lists: int, k: int, allowed: Array = ALL_ROWS) -> Collector:
    """Allocate lists of the k nearest rows."""
    return _empty(n_lists, k, k, _NO_RADII, allowed)


def within_radius(radii: Array, capacity: int, allowed: Array = ALL_ROWS) -> Collector:
    """Allocate lists of the rows within some radii."""
    return _empty(len(radii), capacity, 0, radii, allowed)


@jit(inline=True)
def is_allowed(collector: Collector, row: int) -> bool:
    """Say whether a row may be in an answer."""
    return collector.allowed.size == 0 or collector.allowed[unsigned(row)]


def clear_all(collector: Collector) -> None:
    """Empty every list."""
    collector.distances[:, -1], collector.indices[:, -1], collector.counts[:] = math.inf, NO_ROW, 0


@jit(inline=True)
def clear(collector: Collector, at: int) -> None:
    """Empty one list."""
    collector.distances[at, -1], collector.indices[at, -1] = math.inf, NO_ROW
    collector.counts[at] = 0


@jit(internal=True)
def _sift(distances: Array, indices: Array, node: int, distance: float, row: int) -> None:
    """Sift a pair down from a node of the heap. Node i is i from the end."""
    end = distances.size
    while 2 * node <= end:
        child = end - 2 * node
        if child > 0 and precedes(
            distances[child], indices[child], distances[child - 1], indices[child - 1]
        ):
            child -= 1
        if not precedes(distance, row, distances[child], indices[child]):
            break
        distances[end - node], indices[end - node] = distances[child], indices[child]
        node = end - child
    distances[end - node], indices[end - node] = distance, row


@jit(internal=True)
def _arrange(distances: Array, indices: Array) -> None:
    """Sort a list that has just become full, or make a heap of it."""
    k = distances.size
    if k <= _MAX_SORTED:
        sort(distances, indices)
        return
    for node in range(k // 2, 0, -1):
        _sift(distances, indices, node, distances[k - node], indices[k - node])


@jit(inline=True)
def collect(collector: Collector, at: int, distance: float, row: int) -> bool:
    """Hand a confirmed row to the list `at`, and say whether it counted."""
    distances, indices, count = collector.distances[at], collector.indices[at], collector.counts[at]
    k = distances.size
    if not collector.k:
        if not distance <= collector.radii[at]:
            return False
        place = unsigned(min(count, k - 1))
        distances[place], indices[place] = distance, row
        collector.counts[at] = count + 1
        return True
    if not precedes(distance, row, distances[k - 1], indices[k - 1]):
        return False
    collector.counts[at] = min(count + 1, k)
    if k <= _ALWAYS_SORTED or count == k <= _MAX_SORTED:
        insert(distances, indices, min(count, k - 1), distance, row)
    elif count == k:
        _sift(distances, indices, signed(1), distance, row)
    else:
        distances[count], indices[count] = distance, row
        if count == k - 1:
            _arrange(distances, indices)
    return True


@jit(inline=True)
def collect_run(collector: Collector, at: int, distances: Array, rows: Array) -> None:
    """Hand a list some rows, all above any it has had. Their distances are padded to `RUN`s."""
    kept, indices, count = collector.distances[at], collector.indices[at], collector.counts[at]
    fits = not collector.k and count + rows.size <= indices.size
    for start in range(0, rows.size, RUN):
        run, radius = load(distances, start, RUN), radius_of(collector, at)
        near = at_most(run, radius)
        if near and collector.counts[at] == collector.k > 0:  # a tie goes to the earlier row
            near &= ~at_most(-run, -radius)
        near &= (1 << min(rows.size - start, RUN)) - 1
        while near:  # one branch for many rows, since a radius would make each one random
            i, near = unsigned(start + lowest_bit(near)), near & near - 1
            if fits:
                kept[unsigned(count)], indices[unsigned(count)] = distances[i], rows[i]
                count += 1
            else:
                collect(collector, at, distances[i], rows[i])
    if fits:
        collector.counts[at] = count


@jit(inline=True)
def radius_of(collector: Collector, at: int) -> float:
    """Give the distance beyond which no row matters to the list `at`."""
    return collector.distances[at, -1] if collector.k else collector.radii[at]


@jit(inline=True)
def finish(collector: Collector, at: int) -> None:
    """Leave a list of the k nearest sorted."""
    k, count = collector.k, collector.counts[at]
    if k > _MAX_SORTED or max(count, _ALWAYS_SORTED) < k:
        sort(collector.distances[at, :count], collector.indices[at, :count])


@jit()
def _absorb(collector: Collector, part: Collector, first_row: int, is_last: bool) -> None:
    for at in range(collector.counts.size):
        n_held = min(part.counts[at], part.indices.shape[1])
        for i in range(n_held):
            collect(collector, at, part.distances[at, i], part.indices[at, i] + first_row)
        collector.counts[at] += part.counts[at] - n_held
        if is_last:
            finish(collector, at)


def merge(collector: Collector, parts: Iterable[Collector], first_rows: Sequence[int]) -> None:
    """Fill lists from those that threads, segments or shards found among rows of their own."""
    clear_all(collector)
    for i, (part, first_row) in enumerate(zip(parts, first_rows, strict=True), 1):
        _absorb(collector, part, first_row, i == len(first_rows))


@contextmanager
def some_lists(collector: Collector, chosen: Array) -> Iterator[Collector]:
    """Lend lists for the queries that a mask has chosen, and then put them in their places."""
    lists = collector.like(chosen)
    yield lists
    collector.distances[chosen], collector.indices[chosen], collector.counts[chosen] = lists[:3]


def split(collector: Collector, n_parts: int) -> Collector:
    """Give lists for threads that share out the rows: those of each part, one after another."""
    if n_parts == 1:
        return collector
    return collector.like(np.tile(np.arange(len(collector.counts)), n_parts))


def gather_parts(collector: Collector, parts: Collector) -> None:
    """Undo `split`."""
    if parts is not collector:
        size = len(collector.counts)
        pieces = [parts.some(slice(i, i + size)) for i in range(0, len(parts.counts), size)]
        merge(collector, pieces, [0] * len(pieces))
