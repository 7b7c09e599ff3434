"""Keeps the k best of a stream of (distance, row) pairs.

A list is a pair of arrays of length k whose last entry is always the worst one kept. Short lists
are held sorted. Long ones are held as a heap that grows from the end, so that k = n costs
O(n log n).
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime import Array, jit

NO_ROW = np.iinfo(np.int64).max  # loses every tie, even at an infinite distance
NO_RADII = np.empty(0)
_MAX_SORTED = 128


class Neighbors(NamedTuple):
    """The nearest rows to each query, ordered by (distance, row index).

    Attributes
    ----------
    distances : ndarray of shape (n_queries, k)
    indices : ndarray of shape (n_queries, k)
    """

    distances: Array
    indices: Array


class Found(NamedTuple):
    """What a search writes: a list for each query, and what it had to look at."""

    distances: Array  # (n_lists, k)
    indices: Array  # (n_lists, k)
    radii: Array  # (n_lists,) to keep only the rows within them, or empty
    n_within: Array  # (n_lists,) rows within the radius, kept or not
    effort: Array  # (n_lists,) rows confirmed by a scan, or boxes opened in a tree


def empty_found(n_lists: int, k: int, radii: Array = NO_RADII) -> Found:
    """Allocate lists for a search to fill."""
    counts = np.zeros((2, n_lists), np.int64)
    return Found(np.empty((n_lists, k)), np.empty((n_lists, k), np.int64), radii, *counts)


@jit(inline=True)
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance < other_distance or (distance == other_distance and row < other_row)


@jit(inline=True)
def clear(distances: Array, indices: Array) -> None:
    """Empty a list."""
    for i in range(distances.size):
        distances[i], indices[i] = math.inf, NO_ROW


@jit(internal=True)
def _replace_root(distances: Array, indices: Array, size: int, distance: float, row: int) -> None:
    """Sift a pair down the heap held in the last `size` places; node i is i from the end."""
    end, node = distances.size, 1
    while 2 * node <= size:
        child = end - 2 * node
        if 2 * node < size and _precedes(
            distances[child], indices[child], distances[child - 1], indices[child - 1]
        ):
            child -= 1
        if not _precedes(distance, row, distances[child], indices[child]):
            break
        distances[end - node], indices[end - node] = distances[child], indices[child]
        node = end - child
    distances[end - node], indices[end - node] = distance, row


@jit(inline=True)
def offer(distances: Array, indices: Array, distance: float, row: int) -> bool:
    """Keep a pair if it precedes the worst one kept, and say whether it did."""
    i = distances.size - 1
    if not _precedes(distance, row, distances[i], indices[i]):
        return False
    if distances.size > _MAX_SORTED:
        _replace_root(distances, indices, distances.size, distance, row)
        return True
    while i > 0 and _precedes(distance, row, distances[i - 1], indices[i - 1]):
        distances[i], indices[i] = distances[i - 1], indices[i - 1]
        i -= 1
    distances[i], indices[i] = distance, row
    return True


@jit(internal=True)
def finish(distances: Array, indices: Array) -> None:
    """Leave a list sorted."""
    k = distances.size
    if k <= _MAX_SORTED:
        return
    for i in range(k - 1):  # heapsort, which leaves the worst first
        distance, row = distances[i], indices[i]
        distances[i], indices[i] = distances[k - 1], indices[k - 1]
        _replace_root(distances, indices, k - 1 - i, distance, row)
    for i in range(k // 2):
        j = k - 1 - i
        distances[i], distances[j] = distances[j], distances[i]
        indices[i], indices[j] = indices[j], indices[i]


@jit(inline=True)
def record(found: Found, at: int, distance: float, row: int) -> None:
    """Hand a confirmed row to the list `at`."""
    if found.radii.size:
        if distance > found.radii[at]:
            return
        found.n_within[at] += 1
    offer(found.distances[at], found.indices[at], distance, row)


@jit(inline=True)
def reach(found: Found, at: int) -> float:
    """Give the distance beyond which no row matters to the list `at`."""
    return found.radii[at] if found.radii.size else found.distances[at, -1]


def merge(distances: Array, indices: Array, k: int) -> Neighbors:
    """Select the k best from each row of candidates, such as several lists side by side."""
    best = np.lexsort((indices, distances))[:, :k]
    queries = np.arange(len(best))[:, np.newaxis]
    return Neighbors(distances[queries, best], indices[queries, best])
