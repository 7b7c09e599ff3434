"""Keeps the k best of a stream of (distance, row) pairs.

A list is a pair of arrays of length k. Until it is full its last entry is infinitely far, and from
then on the worst one kept. Short lists are held sorted. Long ones are filled, then held as a heap
that grows from the end, and sorted last. With a radius, a list only takes what comes.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from .._runtime import Array, jit, unsigned
from .._runtime.sorting import insert, precedes, sort
from .._runtime.vectors.simd import at_most, load, lowest_bit

NO_ROW = np.iinfo(np.int64).max  # loses every tie, even at an infinite distance
NO_RADII = np.empty(0)
RUN = 32
_MAX_SORTED = 64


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


class Found(NamedTuple):
    """What a search writes: a list for each query."""

    distances: Array  # (n_lists, k)
    indices: Array  # (n_lists, k)
    counts: Array  # (n_lists,) rows held; with a radius, all within it, even if they did not fit
    radii: Array  # (n_lists,) or empty


def empty_found(n_lists: int, k: int, radii: Array = NO_RADII) -> Found:
    """Allocate lists for a search to clear and fill."""
    lists = np.empty((n_lists, k)), np.empty((n_lists, k), np.int64)
    return Found(*lists, np.zeros(n_lists, np.int64), radii)


def clear_all(found: Found) -> None:
    """Empty every list."""
    found.distances[:, -1], found.indices[:, -1], found.counts[:] = math.inf, NO_ROW, 0


@jit(inline=True)
def clear(found: Found, at: int) -> None:
    """Empty one list."""
    found.distances[at, -1], found.indices[at, -1], found.counts[at] = math.inf, NO_ROW, 0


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


@jit(inline=True)
def record(found: Found, at: int, distance: float, row: int) -> bool:
    """Hand a confirmed row to the list `at`, and say whether it counted."""
    distances, indices, count = found.distances[at], found.indices[at], found.counts[at]
    k = distances.size
    if found.radii.size:
        if not distance <= found.radii[at]:
            return False
        place = unsigned(min(count, k - 1))
        distances[place], indices[place] = distance, row
        found.counts[at] = count + 1
        return True
    if not precedes(distance, row, distances[k - 1], indices[k - 1]):
        return False
    found.counts[at] = min(count + 1, k)
    if k <= _MAX_SORTED:
        insert(distances, indices, min(count, k - 1), distance, row)
        return True
    distances[min(count, k - 1)], indices[min(count, k - 1)] = distance, row
    if count >= k - 1:
        for node in range(1 if count == k else k // 2, 0, -1):
            _sift(distances, indices, node, distances[k - node], indices[k - node])
    return True


@jit(inline=True)
def record_run(found: Found, at: int, distances: Array, rows: Array) -> None:
    """Hand some rows to a list. Their distances are padded to a multiple of `RUN`."""
    for start in range(0, rows.size, RUN):
        near = at_most(load(distances, start, RUN), reach(found, at))
        near &= (1 << min(rows.size - start, RUN)) - 1
        while near:  # one branch for many rows, since a radius would make each one random
            i = unsigned(start + lowest_bit(near))
            record(found, at, distances[i], rows[i])
            near &= near - 1


@jit(inline=True)
def reach(found: Found, at: int) -> float:
    """Give the distance beyond which no row matters to the list `at`."""
    return found.radii[at] if found.radii.size else found.distances[at, -1]


@jit(inline=True)
def finish(found: Found, at: int) -> None:
    """Leave a list of the k nearest sorted."""
    if found.distances.shape[1] > _MAX_SORTED and found.radii.size == 0:
        sort(found.distances[at, : found.counts[at]], found.indices[at, : found.counts[at]])


@jit()
def _absorb(found: Found, part: Found, first_row: int, is_last: bool) -> None:
    for at in range(found.counts.size):
        n_held = min(part.counts[at], part.indices.shape[1])
        for i in range(n_held):
            record(found, at, part.distances[at, i], part.indices[at, i] + first_row)
        found.counts[at] += part.counts[at] - n_held
        if is_last:
            finish(found, at)


def merge(found: Found, parts: Iterable[Found], first_rows: Sequence[int]) -> None:
    """Fill lists from those that threads, segments or shards found among rows of their own."""
    clear_all(found)
    for i, (part, first_row) in enumerate(zip(parts, first_rows, strict=True), 1):
        _absorb(found, part, first_row, i == len(first_rows))


@contextmanager
def some_lists(found: Found, chosen: Array) -> Iterator[Found]:
    """Lend lists for the queries that a mask has chosen, and then put them in their places."""
    radii = found.radii[chosen] if found.radii.size else found.radii
    lists = empty_found(int(chosen.sum()), found.indices.shape[1], radii)
    yield lists
    found.distances[chosen], found.indices[chosen], found.counts[chosen] = lists[:3]


def split(found: Found, n_parts: int) -> Found:
    """Give lists for threads that share out the rows: those of each part, one after another."""
    if n_parts == 1:
        return found
    n_lists, k = found.indices.shape
    return empty_found(n_parts * n_lists, k, np.tile(found.radii, n_parts))


def gather_parts(found: Found, parts: Found) -> None:
    """Undo `split`."""
    if parts is not found:
        size = len(found.counts)
        starts = range(0, len(parts.counts), size)
        pieces = [Found(*(array[start : start + size] for array in parts)) for start in starts]
        merge(found, pieces, [0] * len(pieces))
