"""Lets a fitted model vote on neighbours that were found earlier."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels._neighbors import Neighbors
from ..kernels._runtime import Array, is_sparse, like, thread_count
from .base import index_of
from .sharing import Search, among_strangers, completed, is_open, nearest_strangers, some_of


def _are_equal(a: Any, b: Any) -> bool:
    if not is_sparse(b):
        return a.shape == b.shape and np.array_equal(like(b, a), b, equal_nan=True)
    return a.shape == b.shape and (like(b, a) != b).nnz == 0


class Replay:
    """Stands in for a model's index, and searches for the `held_out` rows only once.

    With `leaves_one_out`, those are the training rows, each left out with its group.
    """

    def __init__(
        self, model: Any, held_out: Any, depth: int, leaves_one_out: bool, groups: Array | None
    ) -> None:
        self._index, self._held_out = index_of(model), held_out
        self._leaves_one_out = leaves_one_out
        self.metric, self.mask, n_threads = self._index.metric, None, thread_count(model.n_jobs)
        self._n_threads, self._search = n_threads, among_strangers(self._index, groups, n_threads)
        most = self.deepest(held_out)
        depth = min(int(depth) + (model.distance_ties == "share"), max(most, depth))
        self.known = (
            nearest_strangers(self._index, groups, depth, n_threads)
            if leaves_one_out
            else self._index.nearest(held_out, depth, n_threads)
        )

    def deepest(self, queries: Any) -> int:
        """Give the most neighbours that a query can have."""
        return self._index.deepest(None if self._leaves_one_out else queries)

    def among(self, allowed: Array) -> Any:
        """Give the index among the rows that have a vote."""
        if self._leaves_one_out:
            raise ValueError("Leave-one-out (cv=None) takes no class_weight of 0. Pass cv=5.")
        return self._index.among(allowed)

    def search_of(self, queries: Any) -> Search:
        """Make a search for some of the queries."""
        if self._leaves_one_out:
            return self._search
        return lambda some, depth: self._index.nearest(queries[some], depth, self._n_threads)

    def nearest(
        self, queries: Any, k: int, n_threads: int, with_distances: bool = True
    ) -> Neighbors:
        """Find the k nearest rows to each query."""
        queries = self._held_out if queries is None and self._leaves_one_out else queries
        is_held_out = queries is not None and (
            queries is self._held_out or _are_equal(queries, self._held_out)
        )
        if is_held_out and k <= self.known.indices.shape[1]:
            return Neighbors(*(np.array(lists[:, :k], order="C") for lists in self.known))
        if not self._leaves_one_out:
            return self._index.nearest(queries, k, n_threads)
        if not is_held_out:
            raise ValueError(
                "With leave-one-out (cv=None), the scorer must predict on X as it was given. "
                "For changed, reordered or selected rows it cannot be told which training "
                "row to leave out, and each would find itself. Pass cv=5, or LeaveOneOut()."
            )
        return self._search(np.arange(queries.shape[0]), k)

    def stream(self, queries: Any, k: int, n_threads: int) -> Iterator[tuple[slice, Neighbors]]:
        """Yield the queries, as one chunk, with their k nearest rows."""
        lists = self.nearest(queries, k, n_threads)
        yield slice(0, len(lists.indices)), lists

    def lists(self, k: int, shares: bool) -> Iterator[tuple[Array, Neighbors]]:
        """Yield the held-out rows with lists that serve every number of neighbours up to k."""
        most = self.deepest(self._held_out) if shares else k
        are_open = is_open(self.known, k, most)
        yield np.flatnonzero(~are_open), some_of(self.known, ~are_open)
        search = self.search_of(self._held_out)
        yield from completed(search, np.flatnonzero(are_open), k, 2 * k + 16, most)
