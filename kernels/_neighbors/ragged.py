"""Gathers the lists of a radius search, which have no length in common."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._runtime import Array, Parallel, ceil_div, claim, jit, worth_waking
from .._runtime.sorting import sort
from .collectors import ALL_ROWS, Collector, Neighbors

_LISTS_PER_TASK = 4


class Ragged(NamedTuple):
    """Lists of unequal length: query i owns ``starts[i]:starts[i + 1]``."""

    distances: Array
    indices: Array
    starts: Array


class ListSpace:
    """Memory for one chunk's lists after another's, since fresh pages are slow to touch."""

    def __init__(self) -> None:
        self._cells = np.empty((2, 0))

    def lists(self, length: int, radii: Array) -> Collector:
        """Give a list for each radius, in place of those given before."""
        shape, size = (len(radii), length), len(radii) * length
        if self._cells.shape[1] < size:
            del self._cells
            self._cells = np.empty((2, size + size // 16))
        distances, indices = (part[:size].reshape(shape) for part in self._cells)
        return Collector(
            distances, indices.view(np.int64), np.zeros(len(radii), np.int64), 0, radii, ALL_ROWS
        )


@Parallel
@jit(internal=True)
def _copy(
    worker: int, queue: Array, collector: Collector, queries: Array, by_row: bool, out: Ragged
) -> None:
    for task in claim(queue):
        for at in range(task * _LISTS_PER_TASK, min((task + 1) * _LISTS_PER_TASK, queries.size)):
            if collector.counts[at] > collector.indices.shape[1]:
                continue
            span = slice(out.starts[queries[at]], out.starts[queries[at] + 1])
            distances, indices, n_falls = out.distances[span], out.indices[span], 0
            for i in range(indices.size):
                distances[i], indices[i] = collector.distances[at, i], collector.indices[at, i]
            for i in range(1, indices.size):
                n_falls += indices[i] < indices[i - 1]
            if not by_row:
                sort(distances, indices)
            elif n_falls:
                sort(indices, distances)


@jit()
def drop_selves(lists: Ragged, first_row: int) -> None:
    """Take from each list the row that is its own query, and close the gaps."""
    n_kept = start = 0
    for query in range(lists.starts.size - 1):
        for i in range(start, lists.starts[query + 1]):
            lists.distances[n_kept], lists.indices[n_kept] = lists.distances[i], lists.indices[i]
            n_kept += lists.indices[i] != first_row + query
        start, lists.starts[query + 1] = lists.starts[query + 1], n_kept


def empty_ragged(counts: Array) -> Ragged:
    """Allocate lists of the given lengths."""
    starts = np.concatenate([[0], np.cumsum(counts)])
    return Ragged(np.empty(starts[-1]), np.empty(starts[-1], np.int64), starts)


def take(collector: Collector, queries: Array, by_row: bool, out: Ragged, n_threads: int) -> None:
    """Copy and sort the lists of some queries, apart from those that overflowed."""
    n_workers = worth_waking(n_threads, 5 * int(collector.counts.sum()))
    _copy(ceil_div(len(queries), _LISTS_PER_TASK), n_workers, collector, queries, by_row, out)


def as_arrays(chunks: Iterable[Ragged]) -> Neighbors:
    """Give the distances and the indices, each as an array of the queries' arrays."""
    distances: list[Array] = []
    indices: list[Array] = []
    for chunk in chunks:
        spans = [slice(*span) for span in pairwise(chunk.starts.tolist())]
        distances += map(chunk.distances.__getitem__, spans)
        indices += map(chunk.indices.__getitem__, spans)
    return Neighbors(np.fromiter(distances, object), np.fromiter(indices, object))


def joined(chunks: Iterable[Ragged], n_rows: int) -> Ragged:
    """Join chunks as a sparse matrix holds them. They grow in place, so nothing is held twice."""
    distances, indices = np.empty(0), np.empty(0, np.int32 if n_rows < 2**31 else np.int64)
    starts = [np.zeros(1, np.int64)]
    for chunk in chunks:
        size = len(indices)
        for whole, part in zip((distances, indices), chunk, strict=False):
            whole.resize(size + chunk.starts[-1], refcheck=False)
            whole[size:] = part[: chunk.starts[-1]]
        starts.append(size + chunk.starts[1:])
    dtype = indices.dtype if len(indices) < 2**31 else np.int64
    return Ragged(distances, indices, np.concatenate(starts).astype(dtype))
