"""Prepares a forest for prediction, and streams rows through it in chunks of bounded size."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..._runtime import (
    Array,
    check_finite,
    chunk_bytes,
    dense,
    is_sparse,
    lossless_float,
    paced,
    plain,
)
from ..forest import LEAF, Forest, leaf_bounds, select_trees, tree_bounds, tree_of_each_leaf
from .median import whole_weights
from .stumps import StumpTables, predict_stumps, prepare_stumps
from .trees import NO_MEDIAN, Median, Trees, predict_trees, prepare_trees

_WORK_IN_FIRST_CHUNK = 10**7  # simple operations. Later chunks are sized by the time they take
_STAGES_AT_ONCE = 32
_FEW_ROWS = 16


def on_common_grid(forest: Forest, values: Array) -> Array:
    """Round the leaves' values by about 1e-16 of the largest possible sum.

    After that they add up exactly, and so to the same score in any order.
    """
    first_leaves = leaf_bounds(tree_bounds(forest.feature))[:-1]
    largest_of_tree = np.maximum.reduceat(np.abs(values).max(axis=1), first_leaves)
    exponent = math.frexp(float(largest_of_tree.sum()))[1] - 51
    return np.ldexp(np.rint(np.ldexp(values, -exponent)), exponent)


class Ensemble:
    """Trees whose leaves each add a row of `values` to the scores, from one of `columns` on.

    By default the values are added to all the scores. If a leaf has several values, its column is
    that of its whole tree. X is an array, or a matrix from `as_csr`. Infinity in it raises
    ValueError.
    """

    def __init__(
        self, forest: Forest, values: Array, columns: Array | None = None, n_outputs: int = 0
    ) -> None:
        self.forest = forest
        self.values = values
        self.columns = np.zeros(len(values), np.uint32) if columns is None else columns
        self.n_outputs = n_outputs or values.shape[1]
        self._bounds = tree_bounds(forest.feature)
        self._is_all_stumps = bool((np.diff(self._bounds) == 3).all())
        # Both are by the dtype of the rows, and are prepared when they are first needed.
        self._trees: dict[type, Trees] = {}
        self._tables: dict[type, StumpTables] = {}

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def part(self, start: int, stop: int) -> "Ensemble":
        """Give the ensemble of a range of the trees."""
        first_leaves = leaf_bounds(self._bounds)
        leaves = slice(first_leaves[start], first_leaves[stop])
        forest = select_trees(self.forest, self._bounds, start, stop)
        return Ensemble(forest, self.values[leaves], self.columns[leaves], self.n_outputs)

    def leaf_scores(self) -> Array:
        """Give what each leaf adds to each of the scores."""
        scores = np.zeros((len(self.values), self.n_outputs))
        columns = self.columns[:, np.newaxis] + np.arange(self.values.shape[1])
        np.put_along_axis(scores, columns, self.values, axis=1)
        return scores

    def stream(self, X: Any, n_threads: int) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive slices of the rows, each with its scores."""
        if self._is_all_stumps and not is_sparse(X):
            return self._stream_stumps(X, n_threads)
        return self._stream_trees(X, n_threads)

    def scores(self, X: Any, n_threads: int) -> Array:
        """Give all the rows' scores. The trees are added one by one, in their order."""
        chunks = [scores for _, scores in self._stream_trees(X, n_threads)]
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)

    def stages(self, X: Any, n_threads: int, trees_per_stage: int = 1) -> Iterator[Array]:
        """Yield what each run of so many trees adds to the scores.

        Several stages share one pass over the rows, in which each has scores of its own.
        """
        n_affordable = chunk_bytes() // (8 * X.shape[0] * self.n_outputs)
        trees_per_pass = trees_per_stage * min(max(n_affordable, 1), _STAGES_AT_ONCE)
        for start in range(0, len(self), trees_per_pass):
            part = self.part(start, min(start + trees_per_pass, len(self)))
            n_stages = len(part) // trees_per_stage
            stage_of_leaf = tree_of_each_leaf(part.forest) // trees_per_stage
            columns = stage_of_leaf * self.n_outputs + part.columns
            by_stage = Ensemble(part.forest, part.values, columns, n_stages * self.n_outputs)
            yield from np.hsplit(by_stage.scores(X, n_threads), n_stages)

    def _stream_stumps(self, X: Array, n_threads: int) -> Iterator[tuple[slice, Array]]:
        dtype = lossless_float(X.dtype)
        if dtype not in self._tables:
            self._tables[dtype] = prepare_stumps(self.forest, self.leaf_scores(), dtype)
        tables = self._tables[dtype]
        work_per_row = len(tables.features) * self.n_outputs + len(tables.thresholds) // 8
        for chunk, rows in _chunks(X, dtype, work_per_row, self.n_outputs):
            scores = np.empty((len(rows), self.n_outputs))
            if not predict_stumps(rows, tables, scores, n_threads):
                check_finite(X, "X", allow_nan=True)
            yield chunk, scores

    def _stream_trees(
        self, X: Any, n_threads: int, median: Median = NO_MEDIAN
    ) -> Iterator[tuple[slice, Array]]:
        dtype = lossless_float(X.dtype)
        if is_sparse(X):  # only the columns that the trees read are made dense
            columns, narrowed = self._without_unused_features
            yield from narrowed._stream_dense_trees(X[:, columns], dtype, n_threads, median)
        else:
            yield from self._stream_dense_trees(X, dtype, n_threads, median)

    @cached_property
    def _without_unused_features(self) -> tuple[Array, "Ensemble"]:
        """The features that the trees read, and the ensemble for rows that have only those."""
        is_leaf = self.forest.feature == LEAF
        used, numbers = np.unique(np.where(is_leaf, 0, self.forest.feature), return_inverse=True)
        forest = self.forest._replace(feature=np.where(is_leaf, LEAF, numbers))
        return used, Ensemble(forest, self.values, self.columns, self.n_outputs)

    def _stream_dense_trees(
        self, X: Any, dtype: type, n_threads: int, median: Median
    ) -> Iterator[tuple[slice, Array]]:
        if dtype not in self._trees:
            self._trees[dtype] = prepare_trees(self.forest, self.values, self.columns, dtype)
        trees = self._trees[dtype]
        width = self.n_outputs if median is NO_MEDIAN else 1
        for chunk, rows in _chunks(X, dtype, len(self) * (8 + self.values.shape[1]), width):
            results = np.empty((len(rows), width))
            if not predict_trees(rows, trees, median, results, n_threads):
                check_finite(X, "X", allow_nan=True)
            yield chunk, results


def _chunks(
    X: Any, dtype: type, work_per_row: int, n_results: int
) -> Iterator[tuple[slice, Array]]:
    """Yield slices of the rows, each with those rows as the kernels take them."""
    n_rows, n_features = X.shape
    if n_rows <= _FEW_ROWS and X.dtype == dtype:  # sizing chunks would take longer than predicting
        yield slice(0, n_rows), plain(dense(X), dtype)
        return
    bytes_per_cell = 8 if is_sparse(X) else 2  # dense rows are seldom copied
    most_rows = chunk_bytes() // (8 * n_results + bytes_per_cell * n_features)
    for chunk in paced(n_rows, _WORK_IN_FIRST_CHUNK // (n_features + work_per_row), most_rows):
        with np.errstate(over="ignore"):  # a long double may become infinity, which is refused
            rows = plain(dense(X[chunk]), dtype)
        yield chunk, rows


class MedianEnsemble(Ensemble):
    """Regression trees that are combined by a weighted median.

    Each tree has a score of its own, which is the rank of its leaf's value among all the leaves'.
    """

    def __init__(self, forest: Forest) -> None:
        self._distinct_values, ranks = np.unique(forest.output[:, 0], return_inverse=True)
        trees = tree_of_each_leaf(forest)
        super().__init__(forest, ranks[:, np.newaxis].astype(np.float64), trees, trees[-1] + 1)

    def predictions(self, X: Any, n_threads: int) -> Array:
        """Give each tree's prediction for each row."""
        return self._distinct_values[self.scores(X, n_threads).astype(np.int64)]

    def median(self, X: Any, weights: Array, n_threads: int) -> Array:
        """Give the weighted median of the trees' predictions. Each tree has one weight."""
        medians = np.empty(X.shape[0])
        request = Median(whole_weights(weights), len(self._distinct_values))
        for chunk, ranks in self._stream_trees(X, n_threads, request):
            medians[chunk] = self._distinct_values[ranks[:, 0].astype(np.int64)]
        return medians
