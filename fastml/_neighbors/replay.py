"""Lets a fitted model vote on neighbours that were found earlier."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels._neighbors import Neighbors
from ..kernels._runtime import Array, is_sparse, like


def _are_equal(a: Any, b: Any) -> bool:
    if not is_sparse(b):
        return a.shape == b.shape and np.array_equal(like(b, a), b, equal_nan=True)
    return a.shape == b.shape and (like(b, a) != b).nnz == 0


class Replay:
    """Stands in for a model's index, and searches for the `held_out` rows only once.

    With `leaves_one_out`, those are the training rows, each left out of its own answer.
    """

    def __init__(self, model: Any, held_out: Any, depth: int, leaves_one_out: bool) -> None:
        self._model, self._held_out, self._leaves_one_out = model, held_out, leaves_one_out
        self.known = Neighbors(*model.kneighbors(None if leaves_one_out else held_out, depth))

    def nearest(self, queries: Any, k: int, n_threads: int, allowed: None = None) -> Neighbors:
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
        return Neighbors(*self._model.kneighbors(None if self._leaves_one_out else queries, k))

    def nearest_indices(self, queries: Any, k: int, n_threads: int, allowed: None = None) -> Array:
        """Find the k nearest rows to each query, without their distances."""
        return self.nearest(queries, k, n_threads).indices

    def stream(self, queries: Any, k: int, n_threads: int) -> Iterator[tuple[slice, Neighbors]]:
        """Yield the queries, as one chunk, with their k nearest rows."""
        lists = self.nearest(queries, k, n_threads)
        yield slice(0, len(lists.indices)), lists
