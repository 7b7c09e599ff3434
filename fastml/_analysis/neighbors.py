"""Predicts every round of a kNN study, for every k, from one search of all the rows.

The neighbours of a point within a resample are its neighbours among all the rows, less those that
were not drawn. So each point is searched once, for many more than k neighbours, and each round
filters that *deep list*.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import bdtrin
from sklearn.base import clone

from .._equal_rows import distinct_rows
from .._neighbors.ties import complete_ties, deepen
from .._neighbors.weighting import weigh_votes
from .._validation import label_codes, numeric_targets, query_rows, take
from ..kernels._neighbors import Neighbors, average, elect, walk
from ..kernels._runtime import Array, one_thread
from .data import Resample, StudyData
from .predictors import Predictor

_ROOM_FOR_TIES = 7  # places after the k-th, which hold most ties without a second pass
_SECOND_SEARCH_FACTOR = 4  # how much deeper to search a list that has too few drawn rows
_BOOTSTRAP_SHARE = 0.63  # of the rows that a bootstrap sample holds at least once


def _search_depth(k: int, n_queries: int, data: StudyData) -> int:
    """Choose a depth at which about one list among all the queries has fewer than k drawn rows."""
    n_rows = len(data.y)
    if data.train_size is None:  # every row is drawn
        return min(k + 1, n_rows)
    share_drawn = min(data.smallest_share, _BOOTSTRAP_SHARE)
    # The number of trials at which the binomial distribution has this much mass below k.
    depth = int(bdtrin(k - 1, 1 / (n_queries + 1), share_drawn)) + 1
    return max(min(depth, n_rows), k)


class DeepSearchPredictor(Predictor):
    """Serves fastml's kNN estimators, for all the `values` of `n_neighbors`.

    Equal test points are searched once, as one *query*.
    """

    def __init__(self, estimator: Any, values: list[int], data: StudyData, n_threads: int) -> None:
        self._ks, self._column_of_value = np.unique(np.array(values, np.int64), return_inverse=True)
        self._max_k = int(self._ks[-1])
        train_size = data.train_size or len(data.y)
        if self._max_k > train_size:
            raise ValueError(
                f"n_neighbors is {self._max_k}, but each training set has only {train_size} rows. "
                f"Use at most {train_size} neighbours."
            )
        self._shares_ties = estimator.distance_ties == "share"

        self._model = clone(estimator).set_params(n_jobs=n_threads)
        rows = query_rows(self._model, data.X, estimator.metric, reset=True)
        points = query_rows(self._model, data.X_test, estimator.metric, reset=False)
        distinct = distinct_rows(points)
        self._queries = points[distinct.first_rows]
        self._n_queries = len(distinct.first_rows)
        self._query_of_point = distinct.codes
        self._model.fit(rows, data.y)
        depth = _search_depth(self._max_k, self._n_queries, data)
        self._deep_lists = Neighbors(*self._model.kneighbors(self._queries, depth))

        self._classes = data.classes
        if data.classes is None:
            self._targets = numeric_targets(data.y)[:, np.newaxis]
        else:
            self._targets = label_codes(data.classes, data.y).astype(np.int32)

    def _drawn_neighbors(self, row_counts: Array, cells: Array, width: int) -> Neighbors:
        """List up to `width` neighbours for each cell of the (resample, query) grid.

        ``row_counts[resample, row]`` is how often a row was drawn.
        """
        resamples, queries = np.divmod(cells, self._n_queries)
        k = self._max_k
        neighbors, ran_out = walk(self._deep_lists, queries, resamples, row_counts, k, width)

        def search_deeper(positions: Array, depth: int) -> tuple[Neighbors, Array]:
            to_search, list_of_cell = np.unique(queries[positions], return_inverse=True)
            with one_thread():
                deeper = Neighbors(*self._model.kneighbors(self._queries[to_search], depth))
            return walk(deeper, list_of_cell, resamples[positions], row_counts, k, width)

        depth = _SECOND_SEARCH_FACTOR * max(self._deep_lists.indices.shape[1], width)
        n_rows = self._model.n_samples_fit_
        for positions, found in deepen(search_deeper, np.flatnonzero(ran_out), depth, n_rows):
            neighbors.distances[positions] = found.distances
            neighbors.indices[positions] = found.indices
        return neighbors

    def _vote(self, neighbors: Neighbors) -> Array:
        """Give each list's prediction for each k."""
        votes = weigh_votes(neighbors, self._model.weights, self._max_k, self._shares_ties)
        if self._classes is None:
            return average(votes, self._targets, self._ks, 1)[:, :, 0]
        return elect(votes, self._targets, len(self._classes), self._ks, self._model.tie_break, 1)

    def predict(self, resamples: list[Resample]) -> Iterator[Array]:
        """Predict a batch of resamples together, as one grid of (resample, query) cells."""
        n_rows = self._model.n_samples_fit_
        row_counts = np.empty((len(resamples), n_rows), np.int32)
        is_needed = np.zeros((len(resamples), self._n_queries), bool)
        queries_of_resample = [take(self._query_of_point, each.points) for each in resamples]
        for i, resample in enumerate(resamples):
            row_counts[i] = np.bincount(resample.rows, minlength=n_rows)
            is_needed[i][queries_of_resample[i]] = True

        dtype = np.float64 if self._classes is None else np.int32
        predictions = np.empty((is_needed.size, len(self._ks)), dtype)
        k = self._max_k
        search = partial(self._drawn_neighbors, row_counts)
        max_width = len(resamples[0].rows) if self._shares_ties else k
        needed = np.flatnonzero(is_needed)
        for cells, neighbors in complete_ties(search, needed, k, k + _ROOM_FOR_TIES, max_width):
            predictions[cells] = self._vote(neighbors)

        grid = predictions.reshape(len(resamples), self._n_queries, len(self._ks))
        for by_query, queries in zip(grid, queries_of_resample, strict=True):
            yield by_query.take(queries, axis=0).take(self._column_of_value, axis=1)
