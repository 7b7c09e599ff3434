"""The tasks that run on workers: index a shard, search it, and merge the lists."""

from typing import Any, NamedTuple

import numpy as np

from .._neighbors.base import index_of
from .._neighbors.sharing import distinct_rows
from .._neighbors.unsupervised import NearestNeighbors
from .._validation import encode_labels, label_codes, numeric_targets
from ..kernels._neighbors import k_best, merge
from ..kernels._runtime import Array, as_csr, as_real, check_finite, is_sparse, one_thread


class Candidates(NamedTuple):
    """Each query's nearest rows so far, ordered by (distance, global row), and their targets."""

    distances: Array
    indices: Array
    targets: Array


def _checked(X: Any, first_row: int, metric: Any) -> Any:
    rows = as_csr(X, "X") if is_sparse(X) else as_real(X, "X", 2)
    check_finite(rows, "X", allow_nan=metric == "nan_euclidean", first_row=first_row)
    return rows


class Shard:
    """Consecutive training rows, from `first_row`, with their own index."""

    def __init__(
        self, X: Any, y: Array, first_row: int, params: dict[str, Any], classifies: bool
    ) -> None:
        self._first_row = first_row
        self._classes = encode_labels(y)[0] if classifies else None
        self._y = np.array(y) if classifies else numeric_targets(y)
        rows = _checked(X, first_row, params["metric"])
        self._n_bytes = 4 * rows.data.nbytes if is_sparse(rows) else 2 * rows.nbytes
        with one_thread():
            self._search = NearestNeighbors(**params).fit(rows)

    def __sizeof__(self) -> int:
        """Tell Dask what moving a shard would cost, so that it moves the queries."""
        return int(self._n_bytes + self._y.nbytes)

    def get_classes(self) -> Array | None:
        """Give the classes in the shard, if it has any."""
        return self._classes

    def prepare(self) -> None:
        """Build the fastest way to search."""
        with one_thread():
            self._search.prepare()

    def search(self, queries: Any, first_query: int, k: int) -> Candidates:
        """Find each query's k nearest rows, or all the rows if there are fewer."""
        with one_thread():
            distances, indices = self._search.kneighbors(
                _checked(queries, first_query, self._search.metric), min(k, len(self._y))
            )
        return Candidates(distances, indices + self._first_row, self._y[indices])

    def tied(self, queries: Any, found: Candidates, k: int, classes: Array | None) -> Array:
        """Add up the classes or targets, and last the number, of the rows at each k-th distance.

        Only the queries whose tie goes past k places get any.
        """
        values = (
            self._y.reshape(len(self._y), -1) if classes is None else label_codes(classes, self._y)
        )
        out = np.zeros(
            (len(found.indices), 1 + (values.shape[1] if classes is None else len(classes)))
        )
        (tied,) = np.nonzero((found.distances[:, k:] == found.distances[:, [k - 1]]).any(axis=1))
        if not tied.size:
            return out
        rows, first = _checked(queries, 0, self._search.metric)[tied], 0
        firsts, sets = distinct_rows(rows)
        radii, sums = found.distances[tied[firsts], k - 1], out[firsts]
        for lists in index_of(self._search).within(rows[firsts], radii, True, 1, are_held=False):
            owners = first + np.repeat(np.arange(len(lists.starts) - 1), np.diff(lists.starts))
            is_tied, first = lists.distances == radii[owners], first + len(lists.starts) - 1
            owners, members = owners[is_tied], lists.indices[is_tied]
            np.add.at(sums[:, -1], owners, 1)
            if classes is None:
                np.add.at(sums[:, :-1], owners, values[members])
            else:
                np.add.at(sums, (owners, values[members]), 1)
        out[tied] = sums[sets]
        return out


def best_of(k: int, *lists: Candidates) -> Candidates:
    """Keep the k best of some lists, which come in the order of their shards."""
    distances, indices, targets = (
        np.concatenate(parts, axis=1) for parts in zip(*lists, strict=True)
    )
    n_queries, n_places = indices.shape
    # Among tied rows the places rise as the row numbers do, so places can stand for them.
    places = np.tile(np.arange(n_places), (n_queries, 1))
    best, every = k_best(n_queries, min(k, n_places)), np.full(n_queries, n_places)
    merge(best, [best._replace(distances=distances, indices=places, counts=every)], [0])
    chosen = np.arange(n_queries)[:, np.newaxis], best.indices
    return Candidates(best.distances, indices[chosen], targets[chosen])
