"""Searches the rows of an index, as they were at one moment. Every search starts here.

A snapshot cuts the queries into chunks that fit in memory, searches each chunk in every segment,
and merges the segments' lists.
"""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from .._runtime import Array, ceil_div, check_finite, check_fits, chunk_bytes, is_sparse
from .collectors import BYTES_PER_NEIGHBOR, Collector, Neighbors, k_best, merge, within_radius
from .exact.rows import NotFiniteError
from .metrics import Precomputed
from .radius import check_answer_fits, check_expected_answer_fits, search_in_chunks
from .ragged import Ragged, drop_own_rows
from .scan.shortlist import shortlist_bytes
from .segment_list import Entry, SegmentList


class Snapshot(SegmentList):
    """Segments of rows that can be searched. Every change gives a new snapshot.

    `queries` is always a checked matrix of the right width, dense or CSR. None stands for the rows
    themselves, each of which is left out of its own answer.

    Dense rows need not have been checked for NaN and infinity. The first search notices those as
    it reads the rows.
    """

    def deepest(self, queries: Any) -> int:
        """Give the largest k for which every query has k neighbours."""
        max_k = self.n_allowed
        matrix = self.entries[0].segment.rows if queries is None else queries
        if isinstance(self.metric, Precomputed) and is_sparse(matrix):
            # A sparse graph has only the neighbours that it lists.
            n_allowed_before = np.append(0, self.entries[0].mask[matrix.indices].cumsum())
            max_k = int(np.diff(n_allowed_before[matrix.indptr]).min())
        return max_k - 1 if queries is None else max_k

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

    def try_one_query(self, queries: Any, k: int) -> Neighbors | None:
        """Do as `nearest` if there is one query, and it only visits one segment's cells.

        Such a search is so short that counting threads and preparing chunks would add a fifth.
        """
        if queries.shape[0] != 1 or len(self.entries) != 1:
            return None
        segment, _, allowed, n_allowed = self.entries[0]
        if segment.approximation is None:
            return None
        return segment.approximation.try_one_query(queries, k, allowed, n_allowed)

    def stream(self, queries: Any, k: int, n_threads: int) -> Iterator[tuple[slice, Neighbors]]:
        """Yield each chunk of the queries, as a slice, with its k nearest rows."""
        n_queries = self._count_queries(queries, k)
        depth = k + 1 if queries is None else k
        for first_query, matrix in self._query_matrices(queries):
            n_rows = matrix.shape[0]
            n_chunks = ceil_div(n_rows, self.queries_per_chunk(matrix, depth, depth, n_threads))
            chunk_size = ceil_div(n_rows, n_chunks)
            for offset in range(0, n_rows, chunk_size):
                chunk = matrix if n_chunks == 1 else matrix[offset : offset + chunk_size]
                start = first_query + offset
                lists = self._nearest_in_chunk(chunk, depth, n_queries - start, n_threads)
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
        self, queries: Any, out: Collector, n_waiting: int, list_size: int, n_threads: int
    ) -> None:
        """Fill a list for each query of one chunk. The arguments are those of `Segment.search`."""

        def search(entry: Entry, lists: Collector) -> Collector:
            size_in_segment = min(list_size, entry.n_allowed)
            entry.segment.search(queries, lists, n_waiting, size_in_segment, n_threads)
            return lists

        try:
            if len(self.entries) == 1 and self.n_allowed:
                (entry,) = self.entries
                search(entry, out._replace(allowed=entry.allowed) if entry.allowed.size else out)
            else:
                entries = [entry for entry in self.entries if entry.n_allowed]
                parts = (search(entry, _lists_for(entry, out)) for entry in entries)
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
        depth = k + 1 if queries is None else k
        if self.n_allowed < depth:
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


def _lists_for(entry: Entry, out: Collector) -> Collector:
    """Allocate one segment's lists, which are to be merged into `out`."""
    capacity = min(out.indices.shape[1], entry.n_allowed)
    if out.k:
        return k_best(len(out.counts), capacity, entry.allowed)
    return within_radius(out.radii, capacity, entry.allowed)


def _without_own_rows(lists: Neighbors, first_row: int) -> Neighbors:
    """Remove the row ``first_row + i`` from list i, which makes every list one shorter."""
    n_lists = len(lists.indices)
    is_kept = lists.indices != first_row + np.arange(n_lists)[:, np.newaxis]
    # Earlier copies of a row may keep it out of its own list. The last entry then goes instead.
    is_kept[is_kept.all(axis=1), -1] = False
    distances = lists.distances[is_kept].reshape(n_lists, -1)
    return Neighbors(distances, lists.indices[is_kept].reshape(n_lists, -1))
