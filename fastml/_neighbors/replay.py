"""Lets a fitted model vote on neighbours that were found earlier."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels._neighbors import Neighbors
from ..kernels._runtime import Array, chunk_bytes, is_sparse, like
from .base import index_of

_MAX_SKIPPED = 64  # rows of a group; a larger one is masked out


def _are_equal(a: Any, b: Any) -> bool:
    if not is_sparse(b):
        return a.shape == b.shape and np.array_equal(like(b, a), b, equal_nan=True)
    return a.shape == b.shape and (like(b, a) != b).nnz == 0


def nearest_strangers(model: Any, rows: Any, k: int, groups: Array | None) -> Neighbors:
    """Find the k nearest to each of a model's training rows, outside its own group."""
    if groups is None:
        return Neighbors(*model.kneighbors(None, k))
    out = Neighbors(np.empty((len(groups), k)), np.empty((len(groups), k), np.int64))
    sizes = np.bincount(groups)
    for group in np.flatnonzero(sizes > _MAX_SKIPPED):
        is_own = groups == group
        own = np.flatnonzero(is_own)
        out.distances[own], out.indices[own] = model.kneighbors(rows[own], k, allowed=~is_own)
    others = np.flatnonzero(sizes[groups] <= _MAX_SKIPPED)
    step = chunk_bytes() // (32 * (k + _MAX_SKIPPED)) + 1
    for some in (others[start : start + step] for start in range(0, len(others), step)):
        lists = model.kneighbors(rows[some], k + int(sizes[groups[some]].max()))
        places = np.argsort(groups[lists[1]] == groups[some, np.newaxis], kind="stable")[:, :k]
        out.distances[some], out.indices[some] = (np.take_along_axis(a, places, 1) for a in lists)
    return out


class Replay:
    """Stands in for a model's index, and searches for the `held_out` rows only once.

    With `leaves_one_out`, those are the training rows, each left out with its group.
    """

    def __init__(
        self, model: Any, held_out: Any, depth: int, leaves_one_out: bool, groups: Array | None
    ) -> None:
        self._model, self._held_out, self._leaves_one_out = model, held_out, leaves_one_out
        self._groups, self.metric, self.mask = groups, index_of(model).metric, None
        self.known = self._search(held_out, depth)

    def _search(self, queries: Any, k: int) -> Neighbors:
        if self._leaves_one_out:
            return nearest_strangers(self._model, self._held_out, k, self._groups)
        return Neighbors(*self._model.kneighbors(queries, k))

    def nearest(
        self, queries: Any, k: int, n_threads: int, with_distances: bool = True
    ) -> Neighbors:
        """Find the k nearest rows to each query."""
        if queries is not None:
            is_held_out = queries is self._held_out or _are_equal(queries, self._held_out)
            if is_held_out and k <= self.known.indices.shape[1]:
                return Neighbors(*(np.array(lists[:, :k], order="C") for lists in self.known))
            if self._leaves_one_out and not is_held_out:
                raise ValueError(
                    "With leave-one-out (cv=None), the scorer must predict on X as it was given. "
                    "For changed, reordered or selected rows it cannot be told which training "
                    "row to leave out, and each would find itself. Pass cv=5, or LeaveOneOut()."
                )
        return self._search(queries, k)

    def stream(self, queries: Any, k: int, n_threads: int) -> Iterator[tuple[slice, Neighbors]]:
        """Yield the queries, as one chunk, with their k nearest rows."""
        lists = self.nearest(queries, k, n_threads)
        yield slice(0, len(lists.indices)), lists
