"""Runs a radius search in chunks of queries, without knowing how long its lists will be.

The first chunk is small, and has long lists. Each later chunk gets lists twice as long as the last
one needed, so one pass usually fills them. Only a query that overflows its list is searched again.
"""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from .._runtime import Array, check_fits, chunk_bytes, memory_size
from .collectors import ALL_ROWS, BYTES_PER_NEIGHBOR, Collector, within_radius
from .ragged import Ragged, copy_lists, empty_ragged
from .table import scattered

_QUERIES_IN_FIRST_CHUNK = 24
_QUERIES_SAMPLED = 192  # to estimate the size of the whole answer
_MIN_CAPACITY = 96
_MAX_CHUNK_GROWTH = 128


class Searchable(Protocol):
    """What this module needs of a `Snapshot`, which documents these methods."""

    def __len__(self) -> int: ...

    def fill(
        self, queries: Any, out: Collector, n_waiting: int, list_size: int, n_threads: int
    ) -> None: ...

    def queries_per_chunk(self, queries: Any, capacity: int, k: int, n_threads: int) -> int: ...


class _ListMemory:
    """Memory that the lists of each chunk use in turn, since fresh pages are slow to touch."""

    def __init__(self) -> None:
        self._memory = np.empty((2, 0))

    def lists(self, radii: Array, capacity: int) -> Collector:
        """Give a list for each radius. Those that were given before become invalid."""
        size = len(radii) * capacity
        if self._memory.shape[1] < size:
            del self._memory  # so that the old and the new are not held at once
            self._memory = np.empty((2, size + size // 16))
        distances = self._memory[0, :size].reshape(len(radii), capacity)
        indices = self._memory[1, :size].reshape(len(radii), capacity).view(np.int64)
        return Collector(distances, indices, np.zeros(len(radii), np.int64), 0, radii, ALL_ROWS)


def check_answer_fits(n_found: int) -> None:
    """Raise MemoryError if so many neighbours would not fit in memory beside a search."""
    n_bytes = BYTES_PER_NEIGHBOR * n_found + 6 * chunk_bytes()
    check_fits(n_bytes, f"Listing over {n_found:,} rows within the radius")


def check_expected_answer_fits(
    rows: Searchable, queries: Any, radii: Array, n_threads: int
) -> None:
    """Refuse at once if a sample of the queries shows that the answer cannot fit in memory."""
    if BYTES_PER_NEIGHBOR * len(radii) * len(rows) <= memory_size():
        return
    chosen = scattered(len(radii), _QUERIES_SAMPLED)
    sample = within_radius(radii[chosen], capacity=1)
    rows.fill(queries[chosen], sample, len(chosen), 1, n_threads)
    expected = int(sample.counts.mean() * len(radii))
    check_answer_fits(expected // 2)  # the sample may be unlucky


def search_in_chunks(
    rows: Searchable, queries: Any, radii: Array, by_row: bool, n_threads: int
) -> Iterator[tuple[int, Ragged]]:
    """Yield the number of each chunk's first query, and the chunk's sorted lists."""
    n_queries = len(radii)
    memory = _ListMemory()
    chunk_size = _QUERIES_IN_FIRST_CHUNK
    capacity = min(chunk_bytes() // (BYTES_PER_NEIGHBOR * chunk_size), len(rows))
    start = n_found = 0
    while start < n_queries:
        stop = min(start + chunk_size, n_queries)
        mean_size = n_found // max(start, 1) + 1
        lists = memory.lists(radii[start:stop], capacity)
        rows.fill(queries[start:stop], lists, n_queries - start, mean_size, n_threads)
        sizes = lists.counts
        check_answer_fits(int(sizes.sum()))
        answer = empty_ragged(sizes)
        copy_lists(lists, np.arange(len(sizes)), by_row, answer, n_threads)

        longest = int(sizes.max())
        overflowed = np.flatnonzero(sizes > capacity)
        step = rows.queries_per_chunk(queries, longest, 0, 1)
        for first in range(0, len(overflowed), step):
            again = overflowed[first : first + step]
            lists = memory.lists(radii[start + again], longest)
            rows.fill(queries[start + again], lists, len(again), capacity, n_threads)
            copy_lists(lists, again, by_row, answer, n_threads)
        yield start, answer

        start = stop
        n_found += int(sizes.sum())
        capacity = min(max(2 * longest, _MIN_CAPACITY), len(rows))
        chunk_size = min(
            rows.queries_per_chunk(queries, capacity, 0, n_threads), _MAX_CHUNK_GROWTH * chunk_size
        )
