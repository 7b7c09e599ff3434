"""The tasks that run on workers: indexing a shard, searching it, and merging the results.

A worker already runs a task on each of its cores, so every task stays on one thread.
"""

from typing import Any, NamedTuple

import numpy as np

from .._equal_rows import distinct_rows
from .._neighbors.base import index_of
from .._neighbors.unsupervised import NearestNeighbors
from .._validation import encode_labels, label_codes, numeric_targets
from ..kernels._runtime import Array, as_csr, as_real, check_finite, is_sparse, one_thread


class Candidates(NamedTuple):
    """Each query's nearest rows among some shards, ordered by (distance, index)."""

    distances: Array  # (n_queries, k)
    indices: Array  # into the whole training set
    targets: Array  # of those rows


class TieSums(NamedTuple):
    """Sums over the rows that lie exactly at each query's k-th distance.

    They are zero for a query whose tie ends within its k neighbours.
    """

    n_rows: Array  # (n_queries, 1)
    targets: Array  # (n_queries, n_outputs), or a count for each class


def _checked_chunk(X: Any, first_row: int, metric: Any) -> Any:
    """Check a chunk of rows. An error counts rows from the start of the whole array."""
    rows = as_csr(X, "X") if is_sparse(X) else as_real(X, "X", 2)
    check_finite(rows, "X", allow_nan=metric == "nan_euclidean", first_row=first_row)
    return rows


class Shard:
    """Consecutive training rows, starting at `first_row`, with their own index."""

    def __init__(
        self, X: Any, y: Array, first_row: int, search_params: dict[str, Any], has_classes: bool
    ) -> None:
        self._first_row = first_row
        self._classes = None
        if has_classes:
            self._classes, _ = encode_labels(y)
            self._y = np.array(y)
        else:
            self._y = numeric_targets(y)
        rows = _checked_chunk(X, first_row, search_params["metric"])
        # A rough size of the rows together with their index.
        self._n_bytes = 4 * rows.data.nbytes if is_sparse(rows) else 2 * rows.nbytes
        with one_thread():
            self._search = NearestNeighbors(**search_params).fit(rows)

    def __sizeof__(self) -> int:
        """Tell Dask what moving a shard would cost, so that it moves the queries instead."""
        return int(self._n_bytes + self._y.nbytes)

    def get_classes(self) -> Array | None:
        """Give the classes that occur in the shard, or None for regression."""
        return self._classes

    def prepare(self) -> None:
        """Build the fastest way to search."""
        with one_thread():
            self._search.prepare()

    def search(self, queries: Any, first_query: int, k: int) -> Candidates:
        """Find each query's k nearest rows, or all the rows if there are fewer."""
        queries = _checked_chunk(queries, first_query, self._search.metric)
        with one_thread():
            distances, indices = self._search.kneighbors(queries, min(k, len(self._y)))
        return Candidates(distances, indices + self._first_row, self._y[indices])

    def sum_ties(self, queries: Any, nearest: Candidates, k: int, classes: Array | None) -> TieSums:
        """Sum this shard's part of each tie that goes past the k-th place.

        `nearest` is the result from all the shards, with one neighbour more than k if there is one.
        """
        n_queries = len(nearest.indices)
        n_columns = self._y[0].size if classes is None else len(classes)
        sums = TieSums(np.zeros((n_queries, 1)), np.zeros((n_queries, n_columns)))
        kth_distances = nearest.distances[:, k - 1]
        has_tie = (nearest.distances[:, k:] == kth_distances[:, np.newaxis]).any(axis=1)
        tied = np.flatnonzero(has_tie)
        if tied.size:
            tied_queries = _checked_chunk(queries, 0, self._search.metric)[tied]
            # Data with many ties has many equal queries too, and each is searched only once.
            distinct = distinct_rows(tied_queries)
            radii = kth_distances[tied[distinct.first_rows]]
            found = self._sum_rows_at(tied_queries[distinct.first_rows], radii, classes, n_columns)
            sums.n_rows[tied] = found.n_rows[distinct.codes]
            sums.targets[tied] = found.targets[distinct.codes]
        return sums

    def _sum_rows_at(
        self, queries: Any, radii: Array, classes: Array | None, n_columns: int
    ) -> TieSums:
        """Sum over the rows whose distance from each query is exactly its radius.

        The distance of the tie is known, so one search by radius finds it. `complete_ties` would
        search ever deeper, which takes several times as long.
        """
        sums = TieSums(np.zeros((len(radii), 1)), np.zeros((len(radii), n_columns)))
        if classes is None:
            targets = self._y.reshape(len(self._y), n_columns)
        else:
            targets = label_codes(classes, self._y)
        first_query = 0
        for lists in index_of(self._search).within(queries, radii, True, 1, are_held=False):
            lengths = np.diff(lists.starts)
            query_of_hit = first_query + np.repeat(np.arange(len(lengths)), lengths)
            first_query += len(lengths)
            is_at_radius = lists.distances == radii[query_of_hit]
            query_of_hit = query_of_hit[is_at_radius]
            rows = lists.indices[is_at_radius]
            np.add.at(sums.n_rows[:, 0], query_of_hit, 1)
            if classes is None:
                np.add.at(sums.targets, query_of_hit, targets[rows])
            else:
                np.add.at(sums.targets, (query_of_hit, targets[rows]), 1)
        return sums


def merge_candidates(k: int, *parts: Candidates) -> Candidates:
    """Keep each query's k nearest candidates. The parts must be in the order of their shards."""
    distances = np.concatenate([part.distances for part in parts], axis=1)
    indices = np.concatenate([part.indices for part in parts], axis=1)
    targets = np.concatenate([part.targets for part in parts], axis=1)
    # Among equal distances the indices rise already, and a stable sort keeps them so.
    columns = np.argsort(distances, axis=1, kind="stable")[:, :k]
    chosen = (np.arange(len(columns))[:, np.newaxis], columns)
    return Candidates(distances[chosen], indices[chosen], targets[chosen])
