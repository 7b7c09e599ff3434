"""Gathers the lists of a radius search, which have no length in common."""

from typing import NamedTuple

import numpy as np

from .._runtime import CHUNK_BYTES, Array, Parallel, ceil_div, check_fits, claim, jit, worth_waking
from .selection import Found
from .sorting import sort

_LISTS_PER_TASK = 4
_GROWTH = 1.125


class Ragged(NamedTuple):
    """Lists of unequal length: query i owns ``starts[i]:starts[i + 1]``."""

    distances: Array
    indices: Array
    starts: Array

    def split(self) -> tuple[Array, Array]:
        """Give the distances and the indices, each as an array of the queries' arrays."""
        spans = list(map(slice, self.starts.tolist(), self.starts[1:].tolist()))
        distances, indices = (np.fromiter(map(a.__getitem__, spans), object) for a in self[:2])
        return distances, indices


@Parallel
@jit()
def _copy(
    worker: int, queue: Array, found: Found, queries: Array, by_row: bool, out: Ragged
) -> None:
    for task in claim(queue):
        for at in range(task * _LISTS_PER_TASK, min((task + 1) * _LISTS_PER_TASK, queries.size)):
            if found.counts[at] > found.indices.shape[1]:
                continue
            span = slice(out.starts[queries[at]], out.starts[queries[at] + 1])
            distances, indices, n_falls = out.distances[span], out.indices[span], 0
            for i in range(indices.size):
                distances[i], indices[i] = found.distances[at, i], found.indices[at, i]
            for i in range(1, indices.size):
                n_falls += indices[i] < indices[i - 1]
            if not by_row:
                sort(distances, indices)
            elif n_falls:
                sort(indices, distances)


@jit()
def _drop_selves(lists: Ragged) -> None:
    n_kept = start = 0
    for query in range(lists.starts.size - 1):
        for i in range(start, lists.starts[query + 1]):
            lists.distances[n_kept], lists.indices[n_kept] = lists.distances[i], lists.indices[i]
            n_kept += lists.indices[i] != query
        start, lists.starts[query + 1] = lists.starts[query + 1], n_kept


class Gatherer:
    """Grows one `Ragged` in place, so that it never holds much more than its result."""

    def __init__(self, n_queries: int, by_row: bool, n_threads: int) -> None:
        self._out = Ragged(np.empty(0), np.empty(0, np.int64), np.zeros(n_queries + 1, np.int64))
        self._by_row, self._n_threads = by_row, n_threads

    def _resize(self, size: int) -> None:
        for array in self._out[:2]:
            array.resize(size, refcheck=False)

    def reserve(self, chunk: slice, counts: Array) -> None:
        """Make room for the lists of the next queries."""
        starts = self._out.starts
        starts[chunk.start + 1 : chunk.stop + 1] = starts[chunk.start] + np.cumsum(counts)
        n_found = int(starts[chunk.stop])
        if n_found > len(self._out.indices):
            size = int(_GROWTH * n_found)
            check_fits(
                16 * size + 3 * CHUNK_BYTES, f"Listing over {n_found:,} rows within the radius"
            )
            self._resize(size)

    def take(self, found: Found, queries: Array) -> None:
        """Copy and sort the lists of some queries, apart from those that overflowed."""
        n_workers = worth_waking(self._n_threads, 5 * int(found.counts.sum()))
        n_tasks = ceil_div(len(queries), _LISTS_PER_TASK)
        _copy(n_tasks, n_workers, found, queries, self._by_row, self._out)

    def result(self, omits_self: bool) -> Ragged:
        """Give the lists, if asked without the row that has the query's own number."""
        if omits_self:
            _drop_selves(self._out)
        self._resize(int(self._out.starts[-1]))
        return self._out
