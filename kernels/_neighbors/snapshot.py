"""The rows of an index at one moment. Every search starts here.

A snapshot cuts the queries into chunks that fit in memory, searches each chunk in every segment,
and merges the segments' lists.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from .._runtime import (
    MAX_ROWS,
    Array,
    Once,
    ceil_div,
    check_finite,
    check_fits,
    chunk_bytes,
    is_sparse,
    like,
    stacked,
)
from .approximate import Approximation
from .collectors import (
    ALL_ROWS,
    BYTES_PER_NEIGHBOR,
    Collector,
    Neighbors,
    k_best,
    merge,
    within_radius,
)
from .exact.rows import NotFiniteError, as_borrowable, is_mapped
from .metrics import Metric, Precomputed
from .radius import check_answer_fits, check_expected_answer_fits, search_in_chunks
from .ragged import Ragged, drop_own_rows
from .scan.shortlist import shortlist_bytes
from .segment import Segment
from .selection import checked_mask, checked_row_numbers, refuse_removed

_MIN_SIZE_RATIO = 4  # a segment has so many times the rows of the next, or else the two are merged
_MAX_REMOVED_SHARE = 0.25  # beyond this, a segment is worth rebuilding without its removed rows


class _Entry(NamedTuple):
    """A segment, with its place and its mask in one snapshot."""

    segment: Segment
    first_row: int
    allowed: Array  # a flag for each row, or ALL_ROWS; never written to
    n_allowed: int

    @property
    def mask(self) -> Array:
        """A flag for each row, even if all are allowed."""
        if self.allowed.size:
            return self.allowed
        return np.ones(self.segment.n_rows, bool)

    @property
    def allowed_rows(self) -> Any:
        """The allowed rows, which are a copy unless that is all of them."""
        if self.allowed.size:
            return self.segment.rows[self.allowed]
        return self.segment.rows

    def lists_for(self, out: Collector) -> Collector:
        """Allocate this segment's lists, which are to be merged into `out`."""
        capacity = min(out.indices.shape[1], self.n_allowed)
        if out.k:
            return k_best(len(out.counts), capacity, self.allowed)
        return within_radius(out.radii, capacity, self.allowed)


def _make_entry(segment: Segment, first_row: int, allowed: Array = ALL_ROWS) -> _Entry:
    n_allowed = int(np.count_nonzero(allowed))
    if allowed.size == 0 or n_allowed == segment.n_rows:
        return _Entry(segment, first_row, ALL_ROWS, segment.n_rows)
    return _Entry(segment, first_row, allowed, n_allowed)


@dataclass(frozen=True)
class Snapshot:
    """Segments of rows, and which of those rows are allowed. Every change gives a new snapshot.

    `queries` is always a checked matrix of the right width, dense or CSR. None stands for the rows
    themselves, each of which is left out of its own answer.

    Dense rows need not have been checked for NaN and infinity. The first search notices those as
    it reads the rows.
    """

    metric: Metric
    algorithm: str
    n_features: int
    entries: tuple[_Entry, ...] = ()
    prepared_k: int = 0  # if not 0, every segment is prepared for so many neighbours
    recall: float | None = None  # that each new segment is calibrated for; None means exact

    @classmethod
    def of(
        cls, rows: Any, metric: Metric, algorithm: str, n_threads: int, recall: float | None = None
    ) -> Self:
        """Hold a CSR matrix, or a borrowable dense one that nobody writes to any more."""
        empty = cls(metric, algorithm, rows.shape[1], recall=recall)
        entries = []
        for start in range(0, rows.shape[0], MAX_ROWS):
            # Slicing would copy a sparse matrix, so it is done only if it must be.
            piece = rows if rows.shape[0] <= MAX_ROWS else rows[start : start + MAX_ROWS]
            entries.append(_make_entry(empty._new_segment(piece, n_threads), start))
        return replace(empty, entries=tuple(entries))

    def with_segments(self, segments: list[Segment]) -> Self:
        """Hold these segments instead, with all their rows allowed."""
        entries = []
        first_row = 0
        for segment in segments:
            entries.append(_make_entry(segment, first_row))
            first_row += segment.n_rows
        return replace(self, entries=tuple(entries))

    def __len__(self) -> int:
        """Count the rows, whether they are allowed or not."""
        if not self.entries:
            return 0
        last = self.entries[-1]
        return last.first_row + last.segment.n_rows

    @Once
    def n_allowed(self) -> int:
        """The number of allowed rows."""
        return sum(entry.n_allowed for entry in self.entries)

    @property
    def matrices(self) -> list[Any]:
        """The rows of each segment, whether they are allowed or not."""
        return [entry.segment.rows for entry in self.entries]

    @property
    def rows(self) -> Any:
        """All the rows as one matrix, whether they are allowed or not."""
        return _stack(self.matrices)

    @property
    def mask(self) -> Array | None:
        """A flag for each row that says whether it is allowed, or None if all are."""
        if self.n_allowed == len(self):
            return None
        return np.concatenate([entry.mask for entry in self.entries])

    @property
    def description(self) -> str:
        """The name of the plan that the oldest segment uses."""
        return self.entries[0].segment.description

    def recall_for(self, k: int) -> float:
        """Give the lowest recall that any segment measured for k neighbours. If exact, it is 1."""
        approximations = [entry.segment.approximation for entry in self.entries if entry.n_allowed]
        return min((each.recall_for(k) for each in approximations if each), default=1.0)

    def deepest(self, queries: Any) -> int:
        """Give the largest k for which every query has k neighbours."""
        max_k = self.n_allowed
        matrix = self.entries[0].segment.rows if queries is None else queries
        if isinstance(self.metric, Precomputed) and is_sparse(matrix):
            # A sparse graph has only the neighbours that it lists.
            n_allowed_before = np.append(0, self.entries[0].mask[matrix.indices].cumsum())
            max_k = int(np.diff(n_allowed_before[matrix.indptr]).min())
        return max_k - 1 if queries is None else max_k

    def with_rows(self, rows: Any, n_threads: int) -> Self:
        """Append checked rows, which the snapshot then owns.

        They are merged with the last segments as long as those are of similar size. So there are
        only logarithmically many segments, and each row is copied only logarithmically often.
        """
        if isinstance(self.metric, Precomputed):
            raise ValueError(
                'Rows cannot be added with metric="precomputed", because the earlier rows have no '
                "distances to them. Fit again on the distances between all the rows."
            )
        if not self.entries:
            return replace(self, entries=(_make_entry(self._new_segment(rows, n_threads), 0),))
        kept = list(self.entries)
        matrices = [like(kept[0].segment.rows, rows)]
        masks = [np.ones(rows.shape[0], bool)]
        first_row = len(self)
        n_rows = rows.shape[0]
        while kept and _should_merge(kept[-1].segment, n_rows):
            last = kept.pop()
            matrices.insert(0, last.segment.rows)
            masks.insert(0, last.mask)
            first_row = last.first_row
            n_rows += last.segment.n_rows
        mask = np.concatenate(masks)
        entry = _make_entry(self._new_segment(_stack(matrices), n_threads, mask), first_row, mask)
        return replace(self, entries=(*kept, entry))

    def among(self, allowed: Any) -> Self:
        """Disallow the rows that a user's mask leaves out. None leaves out no row."""
        if allowed is None:
            return self
        mask = checked_mask(allowed, len(self))
        entries = []
        for entry in self.entries:
            still_allowed = entry.mask & mask[entry.first_row :][: entry.segment.n_rows]
            entries.append(_make_entry(entry.segment, entry.first_row, still_allowed))
        return replace(self, entries=tuple(entries))

    def without(self, rows: Any) -> Self:
        """Disallow the rows whose numbers a user has given."""
        numbers = checked_row_numbers(rows, len(self))
        if numbers.size == 0:
            return self
        was_allowed = self.mask
        if was_allowed is not None:
            refuse_removed(numbers, was_allowed[numbers])
        mask = np.ones(len(self), bool)
        mask[numbers] = False
        return self.among(mask)

    def compacted(self, n_threads: int) -> tuple[Self, Array | None]:
        """Drop disallowed rows for good, if there are enough to pay for copying the others.

        Later rows move up. Also give a flag for each row that says whether it is still held, or
        None if all are.
        """
        is_wasteful = self.n_allowed < (1 - _MAX_REMOVED_SHARE) * len(self)
        if not is_wasteful or not any(map(_should_compact, self.entries)):
            return self, None
        entries = []
        is_held = []
        first_row = 0
        for entry in self.entries:
            if _should_compact(entry):
                is_held.append(entry.mask)
                if entry.n_allowed == 0:
                    continue
                moved = _make_entry(self._new_segment(entry.allowed_rows, n_threads), first_row)
            else:
                is_held.append(np.ones(entry.segment.n_rows, bool))
                moved = entry._replace(first_row=first_row)
            entries.append(moved)
            first_row += moved.segment.n_rows
        return replace(self, entries=tuple(entries)), np.concatenate(is_held)

    def prepared(self, k: int, n_threads: int) -> Self:
        """Set up the best searchers for queries like the rows, now and whenever rows are added."""
        for entry in self.entries:
            entry.segment.prepare(k, n_threads)
        return replace(self, prepared_k=k)

    def nearest(
        self, queries: Any, k: int, n_threads: int, with_distances: bool = True
    ) -> Neighbors:
        """Find the k nearest rows to each query. Without `with_distances`, those may be empty."""
        n_queries = self._count_queries(queries, k)
        if queries is not None and (
            n_queries == 1 or n_queries <= self.queries_per_chunk(queries, k, k, n_threads)
        ):
            return self._nearest_in_chunk(queries, k, n_queries, n_threads)

        n_bytes = BYTES_PER_NEIGHBOR * n_queries * k
        check_fits(n_bytes, f"Listing {k:,} neighbours of {n_queries:,} rows")
        distances = np.empty((n_queries, k if with_distances else 0))
        indices = np.empty((n_queries, k), np.int64)
        for chunk, lists in self.stream(queries, k, n_threads):
            indices[chunk] = lists.indices
            if with_distances:
                distances[chunk] = lists.distances
        return Neighbors(distances, indices)

    def stream(self, queries: Any, k: int, n_threads: int) -> Iterator[tuple[slice, Neighbors]]:
        """Yield each chunk of the queries, as a slice, with its k nearest rows."""
        n_queries = self._count_queries(queries, k)
        length = k + 1 if queries is None else k
        for first_query, matrix in self._query_matrices(queries):
            n_rows = matrix.shape[0]
            n_chunks = ceil_div(n_rows, self.queries_per_chunk(matrix, length, length, n_threads))
            chunk_size = ceil_div(n_rows, n_chunks)
            for offset in range(0, n_rows, chunk_size):
                chunk = matrix if n_chunks == 1 else matrix[offset : offset + chunk_size]
                start = first_query + offset
                lists = self._nearest_in_chunk(chunk, length, n_queries - start, n_threads)
                if queries is None:
                    lists = _without_own_rows(lists, start)
                yield slice(start, start + chunk.shape[0]), lists

    def within(
        self, queries: Any, radius: object, by_row: bool, n_threads: int, *, are_held: bool = True
    ) -> Iterator[Ragged]:
        """Yield the rows within a radius of the queries, a chunk of queries at a time.

        Each list is sorted by row number if `by_row`, and otherwise by (distance, row number).
        `are_held` says that the caller keeps all the chunks, which must then fit in memory.
        """
        all_radii = self.checked_radii(radius, len(self) if queries is None else queries.shape[0])
        n_held = 0
        for first_query, matrix in self._query_matrices(queries):
            radii = all_radii[first_query : first_query + matrix.shape[0]]
            if are_held:
                check_expected_answer_fits(self, matrix, radii, n_threads)
            for offset, lists in search_in_chunks(self, matrix, radii, by_row, n_threads):
                if are_held:
                    n_held += len(lists.indices)
                    check_answer_fits(n_held)
                if queries is None:
                    drop_own_rows(lists, first_query + offset)
                yield lists

    def fill(
        self, queries: Any, out: Collector, n_waiting: int, length: int, n_threads: int
    ) -> None:
        """Fill a list for each query of one chunk. The arguments are those of `Segment.search`."""

        def search(entry: _Entry, lists: Collector) -> Collector:
            entry.segment.search(queries, lists, n_waiting, min(length, entry.n_allowed), n_threads)
            return lists

        try:
            if len(self.entries) == 1 and self.n_allowed:
                (entry,) = self.entries
                search(entry, out._replace(allowed=entry.allowed) if entry.allowed.size else out)
            else:
                entries = [entry for entry in self.entries if entry.n_allowed]
                parts = (search(entry, entry.lists_for(out)) for entry in entries)
                merge(out, parts, [entry.first_row for entry in entries])
        except NotFiniteError:
            self._refuse_rows()

        shortest = min(out.counts.tolist())
        if shortest >= out.k:
            return
        if not isinstance(self.metric, Precomputed):
            self._refuse_rows()  # only a distance of NaN can leave a list short
        raise ValueError(
            f"{out.k} neighbors per samples are required, but some samples have only {shortest} "
            "neighbors in precomputed graph matrix. Ask for fewer, or compute a larger graph."
        )

    def queries_per_chunk(self, queries: Any, capacity: int, k: int, n_threads: int) -> int:
        """Count the queries that may be searched together, with lists of a given capacity."""
        n_values = self.n_features
        value_bytes = 4
        if is_sparse(queries):
            value_bytes = 8
            if self.entries[0].segment.keeps_queries_sparse:
                n_values = min(n_values, max(8 * queries.nnz // queries.shape[0], 1024))
        list_bytes = BYTES_PER_NEIGHBOR * capacity + shortlist_bytes(k, n_values)
        max_bytes = 3 * chunk_bytes() * ceil_div(n_threads, 4)
        return max(max_bytes // (list_bytes + value_bytes * n_values), 1)

    def _new_segment(self, rows: Any, n_threads: int, allowed: Array = ALL_ROWS) -> Segment:
        approximation = None
        if self.recall is not None:
            approximation = Approximation.learn(rows, allowed, self.metric, self.recall, n_threads)
        segment = Segment(rows, self.metric, self.algorithm, n_threads, approximation)
        if self.prepared_k:
            segment.prepare(self.prepared_k, n_threads)
        return segment

    def _nearest_in_chunk(self, queries: Any, k: int, n_waiting: int, n_threads: int) -> Neighbors:
        lists = k_best(queries.shape[0], k)
        self.fill(queries, lists, n_waiting, k, n_threads)
        return Neighbors(lists.distances, lists.indices)

    def _query_matrices(self, queries: Any) -> list[tuple[int, Any]]:
        """Give the queries as one or more matrices, each with the number of its first query."""
        if queries is None:
            return [(entry.first_row, entry.segment.rows) for entry in self.entries]
        return [(0, queries)]

    def _count_queries(self, queries: Any, k: int) -> int:
        """Count the queries, and refuse a k that the allowed rows cannot supply."""
        n_needed = k + 1 if queries is None else k
        if self.n_allowed < n_needed:
            caveat = ", and a row is not its own neighbour" if queries is None else ""
            raise ValueError(
                f"Only {self.n_allowed} rows are allowed{caveat}, but k is {k}. Ask for fewer "
                "neighbours, or leave out fewer rows."
            )
        return len(self) if queries is None else queries.shape[0]

    def checked_radii(self, radius: object, n_queries: int) -> Array:
        """Give a radius for each query, from what a user has given."""
        radii = np.asarray(radius, float)
        if radii.shape not in ((), (n_queries,)):
            raise ValueError(
                f"radius must be a number, or one for each of the {n_queries} queries, got an "
                f"array of shape {radii.shape}."
            )
        is_valid = radii >= self.metric.min_distance
        if not is_valid.all():
            condition = " that is not negative" if self.metric.min_distance == 0 else ""
            raise ValueError(f"radius must be a number{condition}, got {radii[~is_valid][0]}.")
        return np.full(n_queries, radii)

    def _refuse_rows(self) -> NoReturn:
        """Say where the rows hold NaN or infinity, after a search has met one."""
        for entry in self.entries:
            check_finite(entry.segment.rows, "X", first_row=entry.first_row)
        raise ValueError(
            "The training rows were borrowed with copy=False, and have changed since. Fit again, "
            "or use copy=True."
        )


def _should_compact(entry: _Entry) -> bool:
    if is_mapped(entry.segment.rows):
        return entry.n_allowed == 0  # a copy of the others might not fit in memory
    return entry.n_allowed < (1 - _MAX_REMOVED_SHARE) * entry.segment.n_rows


def _should_merge(segment: Segment, n_new_rows: int) -> bool:
    is_similar = segment.n_rows < _MIN_SIZE_RATIO * n_new_rows
    return is_similar and segment.n_rows + n_new_rows < MAX_ROWS and not is_mapped(segment.rows)


def _stack(matrices: list[Any]) -> Any:
    rows = stacked(matrices)
    return rows if is_sparse(rows) else as_borrowable(rows)


def _without_own_rows(lists: Neighbors, first_row: int) -> Neighbors:
    """Remove the row ``first_row + i`` from list i, which makes every list one shorter."""
    n_lists = len(lists.indices)
    is_kept = lists.indices != first_row + np.arange(n_lists)[:, np.newaxis]
    # Earlier copies of a row may keep it out of its own list. The last entry then goes instead.
    is_kept[is_kept.all(axis=1), -1] = False
    distances = lists.distances[is_kept].reshape(n_lists, -1)
    return Neighbors(distances, lists.indices[is_kept].reshape(n_lists, -1))
