"""Lets a fitted model vote on neighbours that were found earlier, or elsewhere."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels._arrays import Array
from ..kernels._neighbors.selection import Neighbors


class _Replay:
    """Stands in for an index: it knows the answer for one matrix, and passes on any other."""

    def __init__(self, index: Any, queries: Array, known: Neighbors) -> None:
        self._index, self._queries, self._known = index, queries, known

    def nearest(self, queries: Array | None, k: int, n_threads: int) -> Neighbors:
        if queries is not self._queries or k > self._known.indices.shape[1]:
            return self._index.nearest(queries, k, n_threads)
        return Neighbors(*(np.array(lists[:, :k], order="C") for lists in self._known))

    def nearest_indices(self, queries: Array | None, k: int, n_threads: int) -> Array:
        return self.nearest(queries, k, n_threads).indices

    def stream(
        self, queries: Array | None, k: int, n_threads: int
    ) -> Iterator[tuple[slice, Neighbors]]:
        yield slice(None), self.nearest(queries, k, n_threads)


def replaying(model: Any, queries: Array, known: Neighbors, **params: Any) -> Any:
    """Give a shallow copy of `model`, with new `params`, that need not search for `queries`."""
    twin = object.__new__(type(model))
    vars(twin).update(vars(model), _index=_Replay(model._index, queries, known), **params)
    return twin
