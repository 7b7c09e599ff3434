"""Holds the answer of a radius search, in which each query's list has a length of its own."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._runtime import Array, Parallel, ceil_div, claim, jit, worth_waking
from .._runtime.sorting import sort
from .collectors import Collector, Neighbors

_LISTS_PER_TASK = 4


class Ragged(NamedTuple):
    """Lists of unequal length, one after another. Query i has ``starts[i]:starts[i + 1]``."""

    distances: Array
    indices: Array
    starts: Array


def empty_ragged(sizes: Array) -> Ragged:
    """Allocate lists of the given sizes."""
    starts = np.concatenate([[0], np.cumsum(sizes)])
    return Ragged(np.empty(starts[-1]), np.empty(starts[-1], np.int64), starts)


@jit(inline=True)
def _is_ascending(indices: Array) -> bool:
    n_descents = 0
    for i in range(1, indices.size):
        n_descents += indices[i] < indices[i - 1]  # with no early exit, this loop is vectorised
    return n_descents == 0


@Parallel
@jit(internal=True)
def _copy_and_sort(
    worker: int, queue: Array, collector: Collector, queries: Array, by_row: bool, out: Ragged
) -> None:
    capacity = collector.indices.shape[1]
    for task in claim(queue):
        start = task * _LISTS_PER_TASK
        for slot in range(start, min(start + _LISTS_PER_TASK, queries.size)):
            if collector.counts[slot] > capacity:
                continue
            destination = slice(out.starts[queries[slot]], out.starts[queries[slot] + 1])
            distances = out.distances[destination]
            indices = out.indices[destination]
            for i in range(indices.size):
                distances[i] = collector.distances[slot, i]
                indices[i] = collector.indices[slot, i]
            if not by_row:
                sort(distances, indices)
            elif not _is_ascending(indices):
                sort(indices, distances)


def copy_lists(
    collector: Collector, queries: Array, by_row: bool, out: Ragged, n_threads: int
) -> None:
    """Copy list i of a collector to list ``queries[i]`` of `out`, unless it has overflowed.

    Each is sorted by row number if `by_row`, and otherwise by (distance, row number).
    """
    n_tasks = ceil_div(len(queries), _LISTS_PER_TASK)
    n_workers = worth_waking(n_threads, 5 * int(collector.counts.sum()))
    _copy_and_sort(n_tasks, n_workers, collector, queries, by_row, out)


@jit()
def drop_own_rows(lists: Ragged, first_row: int) -> None:
    """Remove the row ``first_row + i`` from list i, in place. The arrays keep their size."""
    n_kept = old_start = 0
    for query in range(lists.starts.size - 1):
        old_stop = lists.starts[query + 1]
        for i in range(old_start, old_stop):
            if lists.indices[i] != first_row + query:
                lists.distances[n_kept] = lists.distances[i]
                lists.indices[n_kept] = lists.indices[i]
                n_kept += 1
        lists.starts[query + 1] = n_kept
        old_start = old_stop


def as_arrays(chunks: Iterable[Ragged]) -> Neighbors:
    """Give the distances and the indices, each as an object array with an array for each query."""
    distances: list[Array] = []
    indices: list[Array] = []
    for chunk in chunks:
        for start, stop in pairwise(chunk.starts.tolist()):
            distances.append(chunk.distances[start:stop])
            indices.append(chunk.indices[start:stop])
    return Neighbors(np.fromiter(distances, object), np.fromiter(indices, object))


def joined(chunks: Iterable[Ragged], n_rows: int) -> Ragged:
    """Join chunks into the three arrays of a CSR matrix with `n_rows` columns.

    The arrays grow in place, so that the answer is never held twice.
    """
    distances = np.empty(0)
    indices = np.empty(0, np.int32 if n_rows < 2**31 else np.int64)
    starts = [np.zeros(1, np.int64)]
    for chunk in chunks:
        n_before = len(indices)
        n_new = chunk.starts[-1]
        distances.resize(n_before + n_new, refcheck=False)
        distances[n_before:] = chunk.distances[:n_new]
        indices.resize(n_before + n_new, refcheck=False)
        indices[n_before:] = chunk.indices[:n_new]
        starts.append(n_before + chunk.starts[1:])
    starts_dtype = indices.dtype if len(indices) < 2**31 else np.int64
    return Ragged(distances, indices, np.concatenate(starts).astype(starts_dtype))
