"""The rows of an index at one moment, and the searches that stream queries through them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from .._runtime import (
    MAX_ROWS,
    Array,
    Once,
    as_indices,
    ceil_div,
    check_finite,
    check_fits,
    chunk_bytes,
    is_sparse,
    like,
    memory_size,
    stacked,
)
from .collectors import ALL_ROWS, Collector, Neighbors, k_best, merge, within_radius
from .exact.rows import NotFiniteError, borrowable, is_mapped
from .metrics import Metric, Precomputed
from .ragged import ListSpace, Ragged, drop_selves, empty_ragged, take
from .scan.shortlist import slot_bytes
from .segment import Segment
from .table import scattered

_FIRST_LISTS = 24  # of a radius search, which show how long the others will be
_MIN_LENGTH = 96
_MAX_GROWTH = 128  # from one such chunk to the next
_MIN_RATIO = 4  # of one segment's rows to the next one's, below which the two are merged


class _Entry(NamedTuple):
    segment: Segment
    first: int  # the number of its first row
    allowed: Array  # never written to
    n_allowed: int

    @property
    def mask(self) -> Array:
        return self.allowed if self.allowed.size else np.ones(self.segment.n_rows, bool)

    def lists_like(self, out: Collector) -> Collector:
        capacity = min(out.indices.shape[1], self.n_allowed)
        if out.k:
            return k_best(len(out.counts), capacity, self.allowed)
        return within_radius(out.radii, capacity, self.allowed)

    def search(
        self, queries: Any, lists: Collector, n_waiting: int, length: int, n_threads: int
    ) -> Collector:
        self.segment.search(queries, lists, n_waiting, min(length, self.n_allowed), n_threads)
        return lists


def _entry(segment: Segment, first: int, allowed: Array = ALL_ROWS) -> _Entry:
    count = int(np.count_nonzero(allowed)) if allowed.size else segment.n_rows
    return _Entry(segment, first, allowed if count < segment.n_rows else ALL_ROWS, count)


@dataclass(frozen=True)
class Snapshot:
    """Segments of rows, and which of those are allowed. Every change gives a new snapshot.

    Queries are checked matrices of the same width, dense or CSR. None stands for the rows
    themselves, each left out of its own answer. Dense rows need not have been checked: the first
    search does that in passing.
    """

    metric: Metric
    algorithm: str
    n_features: int
    entries: tuple[_Entry, ...] = ()
    prepared_k: int = 0  # if not 0, every segment is prepared for so many neighbours

    @classmethod
    def of(cls, rows: Any, metric: Metric, algorithm: str, n_threads: int) -> Self:
        """Hold a borrowable matrix that is no longer written to, or a CSR one."""
        starts = range(0, rows.shape[0], MAX_ROWS)
        pieces = [rows[first : first + MAX_ROWS] for first in starts] if len(starts) > 1 else [rows]
        segments = (Segment(piece, metric, algorithm, n_threads) for piece in pieces)
        return cls(metric, algorithm, rows.shape[1], tuple(map(_entry, segments, starts)))

    def __len__(self) -> int:
        return self.entries[-1].first + self.entries[-1].segment.n_rows

    @property
    def matrices(self) -> list[Any]:
        """Give the rows, allowed or not, segment by segment."""
        return [entry.segment.rows for entry in self.entries]

    @property
    def rows(self) -> Any:
        """Give them as one matrix."""
        return _joined(self.matrices)

    @property
    def mask(self) -> Array | None:
        """Mark the allowed rows, unless all are."""
        is_masked = any(entry.allowed.size for entry in self.entries)
        return np.concatenate([entry.mask for entry in self.entries]) if is_masked else None

    @Once
    def n_allowed(self) -> int:
        """Count them."""
        return sum(entry.n_allowed for entry in self.entries)

    def deepest(self, queries: Any) -> int:
        """Give the most neighbours that all queries have. A sparse graph lists only some."""
        rows = self.entries[0].segment.rows if queries is None else queries
        most = self.n_allowed
        if isinstance(self.metric, Precomputed) and is_sparse(rows):
            listed = np.append(0, self.entries[0].mask[rows.indices].cumsum())
            most = int(np.diff(listed[rows.indptr]).min())
        return most - (queries is None)

    @property
    def description(self) -> str:
        """Name the searcher of the oldest rows."""
        return self.entries[0].segment.description

    def with_rows(self, rows: Any, n_threads: int) -> Self:
        """Append checked rows, which the snapshot then owns.

        Segments of similar size are merged, so there are few, and each row is copied few times.
        """
        if isinstance(self.metric, Precomputed):
            raise ValueError('Rows cannot be added with metric="precomputed".')
        kept, size = list(self.entries), rows.shape[0]
        matrices, masks = [like(kept[0].segment.rows, rows)], [np.ones(size, bool)]
        while kept and kept[-1].segment.n_rows < min(_MIN_RATIO * size, MAX_ROWS - size):
            if is_mapped(kept[-1].segment.rows):
                break
            last = kept.pop()
            matrices, masks = [last.segment.rows, *matrices], [last.mask, *masks]
            size += last.segment.n_rows
        segment = Segment(_joined(matrices), self.metric, self.algorithm, n_threads)
        if self.prepared_k:
            segment.prepare(self.prepared_k, n_threads)
        entry = _entry(segment, len(self) + rows.shape[0] - size, np.concatenate(masks))
        return replace(self, entries=(*kept, entry))

    def among(self, allowed: Any) -> Self:
        """Allow only the rows of a mask, and of those only the ones that were allowed."""
        if allowed is None:
            return self
        mask = np.asarray(allowed)
        if mask.dtype != bool or mask.shape != (len(self),):
            raise ValueError(
                f"allowed must be a boolean mask of shape {(len(self),)}, "
                f"got {mask.dtype} of shape {mask.shape}."
            )
        entries = [
            _entry(e.segment, e.first, e.mask & mask[e.first : e.first + e.segment.n_rows])
            for e in self.entries
        ]
        return replace(self, entries=tuple(entries))

    def without(self, rows: Any) -> Self:
        """Take rows out by their numbers."""
        numbers = np.atleast_1d(rows)
        if numbers.dtype == bool:
            raise ValueError("rows must hold row numbers. For a mask, pass np.flatnonzero(mask).")
        mask, is_there = np.ones(len(self), bool), self.mask
        numbers = as_indices(numbers if numbers.size else np.empty(0, int), "rows", 1, len(self))
        if is_there is not None and (gone := numbers[~is_there[numbers]]).size:
            raise ValueError(f"Row {gone[0]} has already been removed.")
        mask[numbers] = False
        return self.among(mask)

    def prepared(self, k: int, n_threads: int) -> Self:
        """Set up the best searchers for queries like the rows, also among rows added later."""
        for entry in self.entries:
            entry.segment.prepare(k, n_threads)
        return replace(self, prepared_k=k)

    def _refuse_rows(self) -> NoReturn:
        for entry in self.entries:
            check_finite(entry.segment.rows, "X", first_row=entry.first)
        raise ValueError("The borrowed training rows have changed. Fit again, or use copy=True.")

    def _search(
        self, queries: Any, out: Collector, n_waiting: int, length: int, n_threads: int
    ) -> None:
        """Fill a list for each query of a chunk."""
        try:
            if len(self.entries) == 1 and (only := self.entries[0]).n_allowed:
                lists = out._replace(allowed=only.allowed) if only.allowed.size else out
                only.search(queries, lists, n_waiting, length, n_threads)
            else:
                entries = [entry for entry in self.entries if entry.n_allowed]
                job = n_waiting, length, n_threads
                parts = (each.search(queries, each.lists_like(out), *job) for each in entries)
                merge(out, parts, [entry.first for entry in entries])
        except NotFiniteError:
            self._refuse_rows()
        if (fewest := min(out.counts.tolist())) < out.k:
            if not isinstance(self.metric, Precomputed):
                self._refuse_rows()
            raise ValueError(
                f"{out.k} neighbors per samples are required, but some samples have only {fewest} "
                "neighbors in precomputed graph matrix. Ask for fewer, or compute a larger graph."
            )

    def _n_lists(self, length: int, k: int, queries: Any, n_threads: int) -> int:
        """Count the queries that may be searched together."""
        width = self.n_features
        if is_sparse(queries) and is_sparse(self.matrices[0]) and not self.metric.is_prepared:
            width = min(width, max(8 * queries.nnz // queries.shape[0], 1024))  # they stay sparse
        each = 16 * length + slot_bytes(k, width) + (8 if is_sparse(queries) else 4) * width
        return max(3 * chunk_bytes() * ceil_div(n_threads, 4) // each, 1)

    def _queries(self, queries: Any) -> list[tuple[int, Any]]:
        """Give the queries in pieces, each with the number of its first."""
        if queries is None:
            return [(entry.first, entry.segment.rows) for entry in self.entries]
        return [(0, queries)]

    def _count(self, queries: Any, k: int) -> int:
        """Count the queries, and refuse a k that the allowed rows cannot supply."""
        if (n_allowed := self.n_allowed) < k + (queries is None):
            why = ", and a row is not its own neighbour" * (queries is None)
            raise ValueError(f"Only {n_allowed} rows are allowed{why}, but k is {k}.")
        return len(self) if queries is None else queries.shape[0]

    def _nearest(self, chunk: Any, k: int, n_waiting: int, n_threads: int) -> Neighbors:
        self._search(chunk, out := k_best(chunk.shape[0], k), n_waiting, k, n_threads)
        return Neighbors(out.distances, out.indices)

    def stream(self, queries: Any, k: int, n_threads: int) -> Iterator[tuple[slice, Neighbors]]:
        """Yield each chunk of the queries with its k nearest rows."""
        n_queries, length = self._count(queries, k), k + (queries is None)
        for first, points in self._queries(queries):
            n_points = points.shape[0]
            n_chunks = ceil_div(n_points, self._n_lists(length, length, points, n_threads))
            for start in range(0, n_points, size := ceil_div(n_points, n_chunks)):
                chunk, top = points[start : start + size] if n_chunks > 1 else points, first + start
                lists = self._nearest(chunk, length, n_queries - top, n_threads)
                span = slice(top, top + chunk.shape[0])
                yield span, _without_self(lists, top) if queries is None else lists

    def nearest(
        self, queries: Any, k: int, n_threads: int, with_distances: bool = True
    ) -> Neighbors:
        """Find the k nearest rows to each query."""
        n_queries = self._count(queries, k)
        if n_queries == 1 or (
            queries is not None and n_queries <= self._n_lists(k, k, queries, n_threads)
        ):
            return self._nearest(queries, k, n_queries, n_threads)
        check_fits(16 * n_queries * k, f"Listing {k:,} neighbours of {n_queries:,} rows")
        distances = np.empty((n_queries, k * with_distances))
        indices = np.empty((n_queries, k), np.int64)
        for chunk, lists in self.stream(queries, k, n_threads):
            distances[chunk] = lists.distances[:, : k * with_distances]
            indices[chunk] = lists.indices
        return Neighbors(distances, indices)

    def within(
        self, queries: Any, radius: object, by_row: bool, n_threads: int, *, are_held: bool = True
    ) -> Iterator[Ragged]:
        """Yield, chunk by chunk, the rows within a radius, in order of row or of (distance, row).

        If the caller holds them all, an answer that outgrows memory is refused.
        """
        n_queries = len(self) if queries is None else queries.shape[0]
        radii = np.asarray(radius, float)
        if radii.shape not in ((), (n_queries,)) or not (radii >= self.metric.least).all():
            kind = "a number" + (" that is not negative" if self.metric.least == 0 else "")
            raise ValueError(f"radius must be {kind}, or one for each query.")
        n_held, radii = 0, np.full(n_queries, radii)
        for first, points in self._queries(queries):
            own = radii[first : first + points.shape[0]]
            if are_held and 16 * len(own) * len(self) > memory_size():
                sample = within_radius(own[some := scattered(len(own), 8 * _FIRST_LISTS)], 1)
                self._search(points[some], sample, len(some), 1, n_threads)
                _check_lists_fit(int(sample.counts.mean() * len(own)) // 2)  # allowing for luck
            for start, lists in self._within(points, own, by_row, n_threads):
                _check_lists_fit(n_held := n_held + are_held * len(lists.indices))
                if queries is None:
                    drop_selves(lists, first + start)
                yield lists

    def _within(
        self, points: Any, radii: Array, by_row: bool, n_threads: int
    ) -> Iterator[tuple[int, Ragged]]:
        """Give each chunk lists twice as long as the last one needed, so that one pass fills them.

        Only a query that outgrows its list is searched again.
        """
        start, n_found, space, n_rows = 0, 0, ListSpace(), len(self)
        length, size = min(chunk_bytes() // (16 * _FIRST_LISTS), n_rows), _FIRST_LISTS
        while start < len(radii):
            stop, typical = min(start + size, len(radii)), n_found // max(start, 1) + 1
            out = space.lists(length, radii[start:stop])
            self._search(points[start:stop], out, len(radii) - start, typical, n_threads)
            counts, longest = out.counts, int(out.counts.max())
            _check_lists_fit(int(counts.sum()))
            n_found, lists = n_found + int(counts.sum()), empty_ragged(counts)
            take(out, np.arange(len(counts)), by_row, lists, n_threads)
            (again,), step = np.nonzero(counts > length), self._n_lists(longest, 0, points, 1)
            for some in (again[first : first + step] for first in range(0, len(again), step)):
                out = space.lists(longest, radii[start + some])
                self._search(points[start + some], out, len(some), length, n_threads)
                take(out, some, by_row, lists, n_threads)
            yield start, lists
            start, length = stop, min(max(2 * longest, _MIN_LENGTH), n_rows)
            size = min(self._n_lists(length, 0, points, n_threads), _MAX_GROWTH * size)


def _joined(matrices: list[Any]) -> Any:
    rows = stacked(matrices)
    return rows if is_sparse(rows) else borrowable(rows)


def _check_lists_fit(n_rows: int) -> None:
    check_fits(16 * n_rows + 6 * chunk_bytes(), f"Listing over {n_rows:,} rows within the radius")


def _without_self(lists: Neighbors, first_row: int) -> Neighbors:
    """Take each row out of its own list."""
    others = lists.indices != first_row + np.arange(len(lists.indices))[:, np.newaxis]
    others[others.all(axis=1), -1] = False  # nearer rows, or earlier copies, crowded it out
    return Neighbors(*(array[others].reshape(len(others), -1) for array in lists))
