"""The tasks that run on workers: index a shard, search it, and merge the lists."""

from typing import Any, NamedTuple

import numpy as np

from .._neighbors.unsupervised import NearestNeighbors
from .._validation import encode_labels, numeric_targets
from ..kernels._runtime import Array, as_real, check_finite, one_thread


class Candidates(NamedTuple):
    """Each query's nearest rows so far, ordered by (distance, global row), and their targets."""

    distances: Array
    indices: Array
    targets: Array


def _checked(X: Any, first_row: int) -> Array:
    rows = as_real(X, "X", 2)
    check_finite(rows, "X", first_row=first_row)
    return rows


class Shard:
    """Consecutive training rows, from `first_row`, with their own index."""

    def __init__(
        self, X: Any, y: Array, first_row: int, params: dict[str, Any], classifies: bool
    ) -> None:
        self._first_row = first_row
        self.classes = encode_labels(y)[0] if classifies else None
        self._y = np.array(y) if classifies else numeric_targets(y)
        with one_thread():
            self._search = NearestNeighbors(**params).fit(_checked(X, first_row))

    def __sizeof__(self) -> int:
        """Tell Dask what moving a shard would cost, so that it moves the queries."""
        return int(2 * self._search._fit_X.nbytes + self._y.nbytes)


def classes_of(shard: Shard) -> Array | None:
    """Give the classes in a shard, if it has any."""
    return shard.classes


def search(shard: Shard, queries: Any, first_query: int, k: int) -> Candidates:
    """Find each query's k nearest rows in a shard, or all of its rows if it has fewer."""
    with one_thread():
        distances, indices = shard._search.kneighbors(
            _checked(queries, first_query), min(k, len(shard._y))
        )
    return Candidates(distances, indices + shard._first_row, shard._y[indices])


def merge(k: int, *lists: Candidates) -> Candidates:
    """Keep the k best of some lists, which come in the order of their shards."""
    joined = [np.concatenate(parts, axis=1) for parts in zip(*lists, strict=True)]
    # Tied rows already stand in rising order, which a stable sort keeps.
    best = np.argsort(joined[0], axis=1, kind="stable")[:, :k]
    queries = np.arange(len(best))[:, np.newaxis]
    return Candidates(*(values[queries, best] for values in joined))
