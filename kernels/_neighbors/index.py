"""Holds training rows as segments, and streams queries through them in bounded chunks."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .._runtime import CHUNK_BYTES, MAX_ROWS, Array, ceil_div, check_finite, check_fits
from .candidates import Batch
from .exact.rows import NotFiniteError
from .metrics import Metric
from .planner import Planner
from .radius import ListSpace, Ragged, drop_selves, empty_ragged, take
from .scan.shortlist import slot_bytes
from .segment import Segment
from .selection import NO_RADII, Found, Neighbors, empty_found, merge

_CHUNK_BYTES = 3 * CHUNK_BYTES
_FIRST_LISTS = 24  # of a radius search, which show how long the others will be
_MIN_LENGTH = 96
_MAX_GROWTH = 128  # from one such chunk to the next


class SegmentedIndex:
    """Exact search over `rows`, a borrowable matrix that the caller must no longer write to.

    Queries are finite matrices of the same width. None stands for the rows themselves, each left
    out of its own answer. The rows need not have been checked: the first search does that in
    passing.
    """

    def __init__(self, rows: Array, metric: Metric, algorithm: str, n_threads: int) -> None:
        self.rows, self.metric = rows, metric
        self._first_rows = range(0, len(rows), MAX_ROWS)
        segments = [Segment(rows[first : first + MAX_ROWS], metric) for first in self._first_rows]
        with self._naming_faults():
            self._planners = [Planner(segment, algorithm, n_threads) for segment in segments]

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except NotFiniteError:
            self._refuse_rows()

    def _refuse_rows(self) -> None:
        check_finite(self.rows, "X")
        raise ValueError("The borrowed training rows have changed. Fit again, or use copy=True.")

    @property
    def description(self) -> str:
        """Name the screen in use."""
        return self._planners[0].description

    def prepare(self, k: int, n_threads: int) -> None:
        """Build the best screen for queries like the rows."""
        with self._naming_faults():
            for planner in self._planners:
                planner.prepare(k, n_threads)

    def _search(self, queries: Array, radii: Array, k: int, found: Found, n_threads: int) -> None:
        """Fill the lists of the first queries; the others are yet to come."""
        batch = Batch(queries, len(found.counts), k, radii, n_threads)
        with self._naming_faults():
            if len(self._planners) == 1:
                self._planners[0].search(batch, found)
            else:
                parts = [
                    empty_found(batch.size, found.indices.shape[1], found.radii)
                    for _ in self._planners
                ]
                for planner, part in zip(self._planners, parts, strict=True):
                    planner.search(batch, part)
                merge(found, parts, self._first_rows)
        if not radii.size and found.counts.min() < k:  # only NaN leaves a list short
            self._refuse_rows()

    def _n_lists(self, length: int, k: int) -> int:
        n_features = self.rows.shape[1]
        return max(_CHUNK_BYTES // (16 * length + slot_bytes(k, n_features) + 4 * n_features), 1)

    def _chunks(self, n_queries: int, k: int) -> Iterator[slice]:
        size = ceil_div(n_queries, ceil_div(n_queries, self._n_lists(k, k)))
        return (slice(start, min(start + size, n_queries)) for start in range(0, n_queries, size))

    def nearest(self, queries: Array | None, k: int, n_threads: int) -> Neighbors:
        """Find the k nearest rows to each query."""
        if queries is None:
            return _without_self(self.nearest(self.rows, k + 1, n_threads), 0)
        _check_lists_fit(len(queries), k)
        out = empty_found(len(queries), k)
        if not (queries is self.rows and self._join(out, n_threads)):
            for chunk in self._chunks(len(queries), k):
                found = Found(*(array[chunk] for array in out))
                self._search(queries[chunk.start :], NO_RADII, k, found, n_threads)
        return Neighbors(out.distances, out.indices)

    def _join(self, found: Found, n_threads: int) -> bool:
        """Search the rows among themselves by computing each pair once, if that can be done."""
        batch = Batch(self.rows, len(self.rows), found.indices.shape[1], NO_RADII, n_threads)
        with self._naming_faults():
            is_done = len(self._planners) == 1 and self._planners[0].join(batch, found)
        return is_done and found.counts.min() == batch.k

    def stream(
        self, queries: Array | None, k: int, n_threads: int
    ) -> Iterator[tuple[slice, Neighbors]]:
        """Yield each chunk of the queries with its k nearest rows."""
        if queries is None and 16 * len(self.rows) * (k + 1) <= 2 * CHUNK_BYTES:
            yield slice(None), self.nearest(None, k, n_threads)
            return
        points, length = (self.rows, k + 1) if queries is None else (queries, k)
        for chunk in self._chunks(len(points), length):
            found = empty_found(chunk.stop - chunk.start, length)
            self._search(points[chunk.start :], NO_RADII, length, found, n_threads)
            lists = Neighbors(found.distances, found.indices)
            yield chunk, _without_self(lists, chunk.start) if queries is None else lists

    def nearest_indices(self, queries: Array | None, k: int, n_threads: int) -> Array:
        """Find the k nearest rows to each query, without keeping their distances."""
        n_queries = len(self.rows if queries is None else queries)
        _check_lists_fit(n_queries, k)
        out = np.empty((n_queries, k), np.int64)
        for chunk, neighbors in self.stream(queries, k, n_threads):
            out[chunk] = neighbors.indices
        return out

    def within(
        self, queries: Array | None, radius: object, by_row: bool, n_threads: int
    ) -> Iterator[Ragged]:
        """Yield, chunk by chunk, the rows within a radius, in order of row or of (distance, row).

        Each chunk gets lists twice as long as the last one needed, so that one pass fills them.
        Only a query that outgrows its list is searched again.
        """
        points, n_rows = self.rows if queries is None else queries, len(self.rows)
        radii = np.asarray(radius, np.float64)
        if radii.shape not in ((), (len(points),)) or not (radii >= self.metric.least).all():
            kind = "a number" + (" that is not negative" if self.metric.least == 0 else "")
            raise ValueError(f"radius must be {kind}, or one for each query.")
        radii, start, n_found, space = np.full(len(points), radii), 0, 0, ListSpace()
        length, size = min(CHUNK_BYTES // (16 * _FIRST_LISTS), n_rows), _FIRST_LISTS
        while start < len(points):
            stop, typical = min(start + size, len(points)), n_found // max(start, 1) + 1
            found = space.lists(length, radii[start:stop])
            self._search(points[start:], radii[start:], typical, found, n_threads)
            counts, longest = found.counts, int(found.counts.max())
            n_found += int(counts.sum())
            check_fits(
                16 * n_found + 2 * _CHUNK_BYTES, f"Listing over {n_found:,} rows within the radius"
            )
            lists = empty_ragged(counts)
            take(found, np.arange(len(counts)), by_row, lists, n_threads)
            (again,), step = np.nonzero(counts > length), self._n_lists(longest, 0)
            for some in (again[first : first + step] for first in range(0, len(again), step)):
                found = space.lists(longest, radii[start + some])
                self._search(points[start + some], found.radii, length, found, n_threads)
                take(found, some, by_row, lists, n_threads)
            if queries is None:
                drop_selves(lists, start)
            yield lists
            start, length = stop, min(max(2 * longest, _MIN_LENGTH), n_rows)
            size = min(self._n_lists(length, 0), _MAX_GROWTH * size)


def _check_lists_fit(n_queries: int, k: int) -> None:
    check_fits(16 * n_queries * k, f"Listing {k:,} neighbours of {n_queries:,} rows")


def _without_self(lists: Neighbors, first_row: int) -> Neighbors:
    """Take each row out of its own list, in place."""
    n_lists, k = lists.indices.shape
    step = ceil_div(CHUNK_BYTES, 64 * k)
    for start in range(0, n_lists, step):
        stop = min(start + step, n_lists)
        others = lists.indices[start:stop] != first_row + np.arange(start, stop)[:, np.newaxis]
        others[others.all(axis=1), -1] = False  # nearer rows, or earlier copies, crowded it out
        for array in lists:
            array.ravel()[start * (k - 1) : stop * (k - 1)] = array[start:stop][others]
    return Neighbors(*(array.ravel()[: n_lists * (k - 1)].reshape(-1, k - 1) for array in lists))
