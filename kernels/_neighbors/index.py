"""Holds training rows, and streams queries through their screen in bounded chunks."""

import os
import threading
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._runtime import CHUNK_BYTES, MAX_ROWS, Array, check_fits, lossless_float, paced, plain
from .metrics import Metric
from .planner import Planner
from .selection import NO_RADII, Found, Neighbors, empty_found

# Hard data can take a hundred times the estimate, and Ctrl-C must still get through.
_FIRST_CHUNK_NANOSECONDS = 1e7
_FIRST_LIST_LENGTH = 32

_indexes: "weakref.WeakSet[Index]" = weakref.WeakSet()


def _unlock_after_fork() -> None:
    for index in _indexes:
        index._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_after_fork)


class Ragged(NamedTuple):
    """Lists of unequal length: query i owns ``starts[i]:starts[i + 1]``."""

    distances: Array
    indices: Array
    starts: Array


class Index:
    """Exact search over `rows`, a finite matrix that the caller must no longer write to.

    Queries are finite matrices of the same width. None stands for the rows themselves, each
    left out of its own answer.
    """

    def __init__(self, rows: Array, metric: Metric, algorithm: str, n_threads: int) -> None:
        if len(rows) > MAX_ROWS:
            raise ValueError(f"At most {MAX_ROWS:,} training rows are supported.")
        self.rows, self.metric = plain(rows, lossless_float(rows.dtype)), metric
        self._planner = Planner(self.rows, metric, algorithm, n_threads)
        self._lock = threading.Lock()
        _indexes.add(self)

    @property
    def description(self) -> str:
        """Name the screen in use."""
        return self._planner.screen.description

    def _search(
        self,
        queries: Array,
        k: int,
        n_threads: int,
        radii: Array = NO_RADII,
        out: Neighbors | None = None,
    ) -> Iterator[tuple[slice, Found]]:
        with self._lock:
            screen = self._planner.choose(queries, k, n_threads)
        n_rows, n_features = self.rows.shape
        first = int(n_threads * _FIRST_CHUNK_NANOSECONDS / screen.cost(k, n_rows, k))
        for chunk in paced(len(queries), first, CHUNK_BYTES // (16 * k + 12 * n_features + 64)):
            found = empty_found(chunk.stop - chunk.start, k, radii[chunk])
            if out is not None:
                found = Found(out.distances[chunk], out.indices[chunk], *found[2:])
            screen.search(plain(queries[chunk], np.float64), found, n_threads)
            yield chunk, found
            with self._lock:
                screen = self._planner.review(screen, found, queries[chunk.stop :], n_threads)

    def stream(
        self, queries: Array | None, k: int, n_threads: int
    ) -> Iterator[tuple[slice, Neighbors]]:
        """Yield each chunk of the queries with its k nearest rows."""
        if queries is not None:
            for chunk, found in self._search(queries, k, n_threads):
                yield chunk, Neighbors(found.distances, found.indices)
            return
        for chunk, found in self._search(self.rows, k + 1, n_threads):
            others = found.indices != np.arange(chunk.start, chunk.stop)[:, np.newaxis]
            others[others.all(axis=1), -1] = False  # its earlier copies crowded the row out
            yield chunk, Neighbors(*(lists[others].reshape(-1, k) for lists in found[:2]))

    def nearest(self, queries: Array | None, k: int, n_threads: int) -> Neighbors:
        """Find the k nearest rows to each query."""
        out = Neighbors(*(self._allocate(queries, k, dtype) for dtype in (np.float64, np.int64)))
        if queries is None:
            for chunk, neighbors in self.stream(None, k, n_threads):
                out.distances[chunk], out.indices[chunk] = neighbors
        else:
            for _ in self._search(queries, k, n_threads, out=out):
                pass
        return out

    def nearest_indices(self, queries: Array | None, k: int, n_threads: int) -> Array:
        """Find the k nearest rows to each query, without keeping their distances."""
        out = self._allocate(queries, k, np.int64)
        for chunk, neighbors in self.stream(queries, k, n_threads):
            out[chunk] = neighbors.indices
        return out

    def _allocate(self, queries: Array | None, k: int, dtype: type) -> Array:
        n_queries = len(self.rows if queries is None else queries)
        check_fits(16 * n_queries * k, f"Listing {k:,} neighbours of {n_queries:,} rows")
        return np.empty((n_queries, k), dtype)

    def within(self, queries: Array | None, radii: Array, n_threads: int) -> Ragged:
        """Find the rows within each query's radius, ordered by (distance, row).

        A first search counts them and keeps the short lists. Queries with more are searched again.
        """
        points = self.rows if queries is None else queries
        counts, short_lists = np.empty(len(points), np.int64), []
        k = min(_FIRST_LIST_LENGTH, len(self.rows))
        n_found = 0
        for chunk, found in self._search(points, k, n_threads, radii):
            counts[chunk] = found.n_within
            n_found += int(found.n_within.sum())
            check_fits(16 * n_found, f"Listing over {n_found:,} rows within the radius")
            short_lists.append(_complete_lists(np.arange(chunk.start, chunk.stop), found))

        starts = np.concatenate([[0], np.cumsum(counts)])
        out = Ragged(np.empty(n_found), np.empty(n_found, np.int64), starts)
        while short_lists:
            _place(out, *short_lists.pop())
        while k < counts.max():
            (again,) = np.nonzero((counts > k) & (counts <= 4 * k))
            k *= 4
            if again.size:
                longest = int(counts[again].max())
                for chunk, found in self._search(points[again], longest, n_threads, radii[again]):
                    _place(out, *_complete_lists(again[chunk], found))
        return _without_self(out) if queries is None else out


def _complete_lists(queries: Array, found: Found) -> tuple[Array, Array, Array]:
    """Give the queries whose lists hold all that is within the radius, and the joined lists."""
    k = found.indices.shape[1]
    complete = found.n_within <= k
    filled = np.arange(k) < (found.n_within * complete)[:, np.newaxis]
    return queries[complete], found.distances[filled], found.indices[filled]


def _place(out: Ragged, queries: Array, distances: Array, indices: Array) -> None:
    stops = out.starts[queries + 1]
    counts = stops - out.starts[queries]
    places = np.repeat(stops - np.cumsum(counts), counts) + np.arange(len(indices))
    out.distances[places], out.indices[places] = distances, indices


def _without_self(lists: Ragged) -> Ragged:
    others = lists.indices != np.repeat(np.arange(len(lists.starts) - 1), np.diff(lists.starts))
    starts = lists.starts - np.searchsorted(np.flatnonzero(~others), lists.starts)
    return Ragged(lists.distances[others], lists.indices[others], starts)
