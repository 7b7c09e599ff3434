"""Finds the neighbours that vote on a set of queries.

The index finds the k nearest rows. A `Search` adds what voting and cross-validation need: the
rows that tie for the k-th place, and leaving out the training rows that are related to a query.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._equal_rows import distinct_rows
from ..kernels._neighbors import Neighbors, Snapshot
from ..kernels._runtime import Array, is_sparse
from .ties import complete_ties, ends_in_tie, select_lists, split_queries

# A query's own group is skipped in its list if it has up to this many rows, and else masked out.
_MAX_SKIPPED_ROWS = 64
_EVERY = slice(None)


class NeighborLists(NamedTuple):
    """The neighbours of some queries."""

    queries: Array  # their numbers
    neighbors: Neighbors
    list_of_query: Array | slice = _EVERY  # each one's list, since equal queries may share one


@dataclass(frozen=True)
class Search:
    """An index, and the queries to ask it.

    Attributes
    ----------
    index : Snapshot
    queries : matrix or None
        With None, the training rows are the queries, and each is left out of its own answer.
    n_threads : int
    selected : ndarray of int, optional
        The numbers of the queries to answer. By default, all.
    row_groups, query_groups : ndarray of int, optional
        A query never finds a row of its own group. The training rows need no `query_groups`.
    known : Neighbors, optional
        Lists that were found earlier for all the queries. They serve wherever they are deep enough.
    """

    index: Snapshot
    queries: Any
    n_threads: int
    selected: Array | None = None
    row_groups: Array | None = None
    query_groups: Array | None = None
    known: Neighbors | None = None

    @property
    def n_queries(self) -> int:
        """Count the queries, selected or not."""
        return len(self.index) if self.queries is None else self.queries.shape[0]

    def is_selected(self) -> Array:
        """Mark the queries to answer, in a new array."""
        if self.selected is None:
            return np.ones(self.n_queries, bool)
        return np.bincount(self.selected, minlength=self.n_queries) > 0

    def among(self, allowed: Any) -> Self:
        """Search only the training rows of a mask. None changes nothing."""
        if allowed is None:
            return self
        return replace(self, index=self.index.among(allowed), known=None)

    def only(self, selected: Array) -> Self:
        """Answer only the queries of these numbers."""
        return replace(self, selected=selected, known=None)

    def count_candidates(self, numbers: Array) -> Array:
        """Count the training rows that each of these queries could have as neighbours."""
        if not self._leaves_rows_out:
            return np.full(len(numbers), self.index.n_allowed)
        return self.index.n_allowed - self._groups.sizes[self._groups.of_queries[numbers]]

    def remembered(self, k: int, shares_ties: bool) -> Self:
        """Search now, and keep the lists for any later request of up to k neighbours."""
        depth = self._first_depth(k, shares_ties)
        return replace(self, known=self._all_lists(k, depth))

    def nearest(self, k: int, with_distances: bool = True) -> Neighbors:
        """Find the k nearest rows to every query. One that is not selected gets inf and -1."""
        return self._all_lists(k, k, with_distances)

    def lists(self, k: int, shares_ties: bool, at_once: bool = False) -> Iterator[NeighborLists]:
        """Yield the selected queries, in chunks, with their k nearest rows.

        With `shares_ties`, each list also holds every row that ties with its k-th, and may hold
        farther ones. With `at_once`, all the queries that need no second search are in one chunk.
        """
        depth = self._first_depth(k, shares_ties)
        for numbers, neighbors in self._first_pass(k, depth, at_once):
            is_cut_off = ends_in_tie(neighbors, k)
            if not (shares_ties and depth < self._max_depth and is_cut_off.any()):
                yield NeighborLists(numbers, neighbors)
                continue
            if not is_cut_off.all():
                yield NeighborLists(numbers[~is_cut_off], select_lists(neighbors, ~is_cut_off))
            yield from self._lists_with_ties(numbers[is_cut_off], k)

    @property
    def _leaves_rows_out(self) -> bool:
        return self.queries is None or self.row_groups is not None

    @property
    def _is_plain(self) -> bool:
        """Say whether the index can answer by itself."""
        return self.selected is None and self.row_groups is None

    @cached_property
    def _points(self) -> Any:
        """The queries as a matrix."""
        return self.index.rows if self.queries is None else self.queries

    @cached_property
    def _groups(self) -> "_Groups":
        return _make_groups(self.index, self.row_groups, self.query_groups)

    @cached_property
    def _max_depth(self) -> int:
        """The most rows that the index can list for every query. A sparse graph holds only some."""
        if self.queries is None and self.selected is None:
            return self.index.deepest(None) + 1  # a query need not be among the allowed rows
        if self.selected is not None and is_sparse(self._points):
            return self.index.deepest(self._points[self.selected])
        return self.index.deepest(self._points)

    def _first_depth(self, k: int, shares_ties: bool) -> int:
        """Ask for one row more than k, if there is one: it shows whether a tie goes on."""
        if not shares_ties:
            return k
        n_others = self._max_depth - 1 if self.queries is None else self._max_depth
        return k + 1 if k < n_others else k

    def _all_lists(self, k: int, depth: int, with_distances: bool = True) -> Neighbors:
        """List `depth` rows for every query, of which at least k must exist."""
        if self.known is not None and depth <= self.known.indices.shape[1]:
            return Neighbors(*(array[:, :depth].copy() for array in self.known))
        if self._is_plain:
            return self.index.nearest(self.queries, depth, self.n_threads, with_distances)
        distances = np.full((self.n_queries, depth), np.inf)
        indices = np.full((self.n_queries, depth), -1, np.int64)
        for numbers, neighbors in self._search_in_chunks(k, depth):
            distances[numbers] = neighbors.distances
            indices[numbers] = neighbors.indices
        return Neighbors(distances, indices)

    def _first_pass(self, k: int, depth: int, at_once: bool) -> Iterator[tuple[Array, Neighbors]]:
        """Yield the numbers of the selected queries, with `depth` rows for each."""
        if self.selected is None and (at_once or self.known is not None):
            yield np.arange(self.n_queries), self._all_lists(k, depth)
        elif self._is_plain:
            for chunk, neighbors in self.index.stream(self.queries, depth, self.n_threads):
                yield np.arange(chunk.start, chunk.stop), neighbors
        else:
            yield from self._search_in_chunks(k, depth)

    def _search_in_chunks(self, k: int, depth: int) -> Iterator[tuple[Array, Neighbors]]:
        numbers = np.arange(self.n_queries) if self.selected is None else self.selected
        # Each chunk's queries are copied. Eight of their cells take the memory of one neighbour.
        n_cells = 0 if is_sparse(self._points) else self._points.shape[1]
        for chunk in split_queries(numbers, depth + n_cells // 8):
            neighbors = self._search_some(chunk, depth)
            lacks_neighbors = np.isnan(neighbors.distances[:, k - 1])
            if lacks_neighbors.any():
                raise ValueError(
                    f"Row {chunk[lacks_neighbors][0]} has fewer than {k} possible neighbours once "
                    "it is left out, with any rows of its group. Ask for fewer, or allow more rows."
                )
            yield chunk, neighbors

    def _search_some(self, numbers: Array, depth: int) -> Neighbors:
        """List `depth` rows for some queries. A list that runs out of rows ends in NaN."""
        if not self._leaves_rows_out:
            return self.index.nearest(self._points[numbers], depth, self.n_threads)

        shape = (len(numbers), depth)
        out = Neighbors(np.full(shape, np.nan), np.zeros(shape, np.int64))

        def fill(is_asked: Array, index: Snapshot, n_skipped: int) -> None:
            found = self._search_outside_groups(index, numbers[is_asked], depth + n_skipped)
            width = min(depth, found.indices.shape[1])
            out.distances[is_asked, :width] = found.distances[:, :width]
            out.indices[is_asked, :width] = found.indices[:, :width]

        own_groups = self._groups.of_queries[numbers]
        own_sizes = self._groups.sizes[own_groups]
        is_small = own_sizes <= _MAX_SKIPPED_ROWS
        if is_small.any():
            fill(is_small, self.index, n_skipped=int(own_sizes[is_small].max()))
        for group in np.unique(own_groups[~is_small]):
            fill(own_groups == group, self.index.among(self._groups.of_rows != group), n_skipped=0)
        return out

    def _search_outside_groups(self, index: Snapshot, numbers: Array, depth: int) -> Neighbors:
        """List up to `depth` rows, then move those of each query's group to the end, as NaN."""
        points = self._points[numbers]
        depth = min(depth, self._max_depth, index.deepest(points))
        distinct = distinct_rows(points)
        found = index.nearest(points[distinct.first_rows], max(depth, 1), self.n_threads)
        distances, indices = select_lists(found, distinct.codes)

        is_own = self._groups.of_rows[indices] == self._groups.of_queries[numbers, np.newaxis]
        distances[is_own] = np.nan
        order = np.argsort(is_own, kind="stable")
        return Neighbors(
            np.take_along_axis(distances, order, axis=1), np.take_along_axis(indices, order, axis=1)
        )

    def _lists_with_ties(self, numbers: Array, k: int) -> Iterator[NeighborLists]:
        """Complete the ties of some queries. Equal queries are searched, and vote, only once."""
        if self.queries is None and self.row_groups is None:  # each leaves out another row
            first_rows = codes = np.arange(len(numbers))
        else:
            first_rows, codes = distinct_rows(self._points[numbers])
            if self.row_groups is not None:
                own_groups = self._groups.of_queries[numbers]
                first_rows, codes = distinct_rows(np.column_stack([codes, own_groups]))

        def search(sets: Array, depth: int) -> Neighbors:
            return self._search_some(numbers[first_rows[sets]], depth)

        all_sets = np.arange(len(first_rows))
        depth = 2 * k + 16  # holds most ties, and costs little more than the first search did
        for sets, neighbors in complete_ties(search, all_sets, k, depth, self._max_depth):
            is_answered = np.isin(codes, sets)
            list_of_query = np.searchsorted(sets, codes[is_answered])
            yield NeighborLists(numbers[is_answered], neighbors, list_of_query)


class _Groups(NamedTuple):
    of_rows: Array
    of_queries: Array
    sizes: Array  # for each group, its number of allowed training rows


def _make_groups(index: Snapshot, of_rows: Array | None, of_queries: Array | None) -> _Groups:
    if of_rows is None:  # each row is a group of its own
        of_rows = np.arange(len(index))
    if of_queries is None:
        of_queries = of_rows
    mask = index.mask
    allowed = of_rows if mask is None else of_rows[mask]
    return _Groups(of_rows, of_queries, np.bincount(allowed, minlength=of_queries.max() + 1))
