"""Lets rows keep their numbers while removed rows are dropped from memory.

A `Snapshot` knows a row by its *position*, which falls when earlier rows are dropped. A user knows
it by its *number*, which never changes. Both ascend together, so ties are broken alike in both.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._runtime import Array, thread_count
from .collectors import Neighbors
from .ragged import as_arrays
from .selection import checked_mask, checked_row_numbers, refuse_removed
from .snapshot import Snapshot

_NO_ROW = -1  # stands in a list for a neighbour that does not exist


@dataclass(frozen=True)
class NumberedRows:
    """A snapshot, with the number of each of its rows. Every change gives a new one.

    Only the rows that were there when some were last dropped have their numbers listed. A later
    row's number is its position plus `n_dropped`, so adding rows copies no numbers.
    """

    snapshot: Snapshot
    listed_numbers: Array = field(default_factory=lambda: np.empty(0, np.int64))
    n_dropped: int = 0

    @property
    def n_added(self) -> int:
        """The count of all the numbers that have been given out."""
        return len(self.snapshot) + self.n_dropped

    def numbers(self) -> Array:
        """Give the number of the row at each position."""
        first_unlisted = len(self.listed_numbers) + self.n_dropped
        return np.concatenate([self.listed_numbers, np.arange(first_unlisted, self.n_added)])

    def with_rows(self, rows: Any, n_threads: int) -> Self:
        """Append checked rows, which get the next numbers."""
        return replace(self, snapshot=self.snapshot.with_rows(rows, n_threads))

    def without(self, rows: Any, n_threads: int) -> Self:
        """Remove the rows whose numbers a user has given, and drop them if there are enough."""
        numbers = checked_row_numbers(rows, self.n_added)
        positions = self._positions_of(numbers)
        is_left = positions != _NO_ROW
        mask = self.snapshot.mask
        if mask is not None:
            is_left[is_left] = mask[positions[is_left]]
        refuse_removed(numbers, is_left)

        masked = self.snapshot.without(positions)
        compacted, is_held = masked.compacted(n_threads)
        if is_held is None:
            return replace(self, snapshot=masked)
        return type(self)(compacted, self.numbers()[is_held], self.n_added - len(compacted))

    def nearest(self, queries: Any, k: int, allowed: Any, n_jobs: int | None) -> Neighbors:
        """Find the k nearest allowed rows to each query, or all of them if there are fewer."""
        snapshot = self._among(allowed)
        if queries is None:
            return self._nearest_to_own_rows(snapshot, k, thread_count(n_jobs))
        if snapshot.n_allowed == 0:
            return _no_neighbors(queries.shape[0], 0)
        k = min(k, snapshot.n_allowed)
        found = snapshot.try_one_query(queries, k)
        if found is None:
            found = snapshot.nearest(queries, k, thread_count(n_jobs))
        if self.n_dropped:
            return Neighbors(found.distances, self._numbers_of(found.indices))
        return found

    def within(self, queries: Any, radius: object, allowed: Any, n_threads: int) -> Neighbors:
        """Find the allowed rows within a radius, as an array for each query."""
        snapshot = self._among(allowed)
        n_queries = self.n_added if queries is None else queries.shape[0]
        if snapshot.n_allowed == 0:
            snapshot.checked_radii(radius, n_queries)
            return _empty_lists(n_queries)
        if queries is None:
            radius = snapshot.checked_radii(radius, n_queries)[self.numbers()]
        chunks = snapshot.within(queries, radius, False, n_threads)
        if self.n_dropped:
            chunks = (chunk._replace(indices=self._numbers_of(chunk.indices)) for chunk in chunks)
        found = as_arrays(chunks)
        if queries is None and self.snapshot.n_allowed < self.n_added:
            return self._placed_by_number(found, _empty_lists(n_queries))
        return found

    def _among(self, allowed: Any) -> Snapshot:
        """Disallow the rows that a mask with an entry for each number leaves out."""
        if allowed is None:
            return self.snapshot
        mask = checked_mask(allowed, self.n_added)
        return self.snapshot.among(mask[self.numbers()] if self.n_dropped else mask)

    def _nearest_to_own_rows(self, snapshot: Snapshot, k: int, n_threads: int) -> Neighbors:
        """Give a list for each number, which is empty if that row has been removed."""
        # A row is not its own neighbour, so only one that is not allowed can have all the allowed.
        k = min(k, snapshot.n_allowed, self.snapshot.n_allowed - 1)
        if k <= 0:
            return _no_neighbors(self.n_added, 0)
        if k < snapshot.n_allowed:
            found = snapshot.nearest(None, k, n_threads)
        else:
            found = _all_other_rows(snapshot, n_threads)
        if self.snapshot.n_allowed == self.n_added:
            return found
        numbers = np.where(found.indices == _NO_ROW, _NO_ROW, self._numbers_of(found.indices))
        lists = Neighbors(found.distances, numbers)
        return self._placed_by_number(lists, _no_neighbors(self.n_added, k))

    def _placed_by_number(self, lists: Neighbors, out: Neighbors) -> Neighbors:
        """Copy the list of each row that is left from its position to its number."""
        mask = self.snapshot.mask
        left = slice(None) if mask is None else mask
        numbers = self.numbers()[left]
        out.distances[numbers] = lists.distances[left]
        out.indices[numbers] = lists.indices[left]
        return out

    def _numbers_of(self, positions: Array) -> Array:
        numbers = positions + self.n_dropped
        is_listed = (positions >= 0) & (positions < len(self.listed_numbers))
        numbers[is_listed] = self.listed_numbers[positions[is_listed]]
        return numbers

    def _positions_of(self, numbers: Array) -> Array:
        """Find rows by their numbers. One that has been dropped gets `_NO_ROW`."""
        # The first is right for an unlisted row and the second for a listed one. The other is less.
        positions = np.maximum(numbers - self.n_dropped, self.listed_numbers.searchsorted(numbers))
        return np.where(self._numbers_of(positions) == numbers, positions, _NO_ROW)


def _no_neighbors(n_queries: int, k: int) -> Neighbors:
    return Neighbors(np.full((n_queries, k), np.inf), np.full((n_queries, k), _NO_ROW, np.int64))


def _empty_lists(n_queries: int) -> Neighbors:
    lists = Neighbors(np.empty(n_queries, object), np.empty(n_queries, object))
    lists.distances.fill(np.empty(0))
    lists.indices.fill(np.empty(0, np.int64))
    return lists


def _all_other_rows(snapshot: Snapshot, n_threads: int) -> Neighbors:
    """List all the allowed rows for each row. An allowed row's own list is one short."""
    parts = [snapshot.nearest(rows, snapshot.n_allowed, n_threads) for rows in snapshot.matrices]
    distances = np.concatenate([part.distances for part in parts])
    positions = np.concatenate([part.indices for part in parts])
    is_own = positions == np.arange(len(positions))[:, np.newaxis]
    distances[is_own] = np.inf
    positions[is_own] = _NO_ROW
    own_last = np.argsort(is_own, axis=1, kind="stable")
    return Neighbors(
        np.take_along_axis(distances, own_last, 1), np.take_along_axis(positions, own_last, 1)
    )
