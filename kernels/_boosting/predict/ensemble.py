"""Prepares a forest for prediction, and streams rows through it in bounded chunks."""

import math
from collections.abc import Iterator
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
from ..forest import LEAF, Forest, bounds_of, leaves_before, left_children
from .median import usable_weights
from .tables import Tables, fold, look_up, rounded_down
from .walk import BLOCK, Paths, walk

_NO_WEIGHTS = np.empty(0)


def on_common_grid(forest: Forest, votes: Array) -> Array:
    """Round votes by about 1e-16 of their total, after which they add exactly in any order."""
    first_leaves = leaves_before(bounds_of(forest.feature))
    peaks = np.maximum.reduceat(np.abs(votes).max(axis=1), first_leaves[:-1])
    exponent = math.frexp(float(peaks.sum()))[1] - 51
    return np.ldexp(np.rint(np.ldexp(votes, -exponent)), exponent)


class Ensemble:
    """Trees whose leaves each add a row of `votes` to the scores, from one of their `columns` on.

    X is an array, or what `as_csr` gave. Infinity in it is refused on the way.
    """

    def __init__(
        self, forest: Forest, votes: Array, columns: Array | None = None, n_outputs: int = 0
    ) -> None:
        self.forest, self._bounds = forest, bounds_of(forest.feature)
        self.votes = votes
        self.columns = np.zeros(len(votes), np.uint32) if columns is None else columns
        self.n_outputs = n_outputs or votes.shape[1]
        self._has_stumps = (np.diff(self._bounds) == 3).all()
        self._prepared: dict[tuple[str, type], Any] = {}

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def _paths(self, trees: slice, dtype: type) -> Paths:
        first, stop, _ = trees.indices(len(self))
        is_whole = stop - first == len(self)
        if is_whole and ("paths", dtype) in self._prepared:
            return self._prepared["paths", dtype]
        bounds = self._bounds[first : stop + 1]
        feature, threshold, missing_left = (
            array[bounds[0] : bounds[-1]] for array in self.forest[:3]
        )
        roots, is_leaf = bounds - bounds[0], feature == LEAF
        is_used = np.bincount(feature.clip(0)) > 0
        leaves = ((bounds[0] + first) // 2 + np.cumsum(is_leaf) - 1).clip(0)
        paths = Paths(
            np.flatnonzero(is_used).astype(np.uint32),
            roots,
            np.flatnonzero(~is_leaf).astype(np.uint32),
            (BLOCK * (is_used.cumsum() - 1)).astype(np.uint32)[feature.clip(0)],
            rounded_down(np.where(is_leaf, math.inf, threshold), dtype),
            left_children(feature, roots).astype(np.uint32),
            ~(is_leaf | missing_left),
            self.columns[leaves].astype(np.uint32),
            self.votes[leaves],
        )
        return self._prepared.setdefault(("paths", dtype), paths) if is_whole else paths

    def _tables(self, dtype: type) -> Tables:
        if ("tables", dtype) not in self._prepared:
            votes, width = np.zeros((2 * len(self), self.n_outputs)), self.votes.shape[1]
            np.put_along_axis(votes, self.columns[:, None] + np.arange(width), self.votes, axis=1)
            feature, threshold, missing_left = (column[::3] for column in self.forest[:3])
            sides = votes.reshape(len(self), 2, -1)
            self._prepared["tables", dtype] = fold(
                feature, rounded_down(threshold, dtype), missing_left, sides
            )
        return self._prepared["tables", dtype]

    def _chunks(self, X: Any, work: int, width: int) -> Iterator[tuple[slice, Array, Array]]:
        """Yield each chunk, its rows as a kernel takes them, and space for `width` results."""
        most = chunk_bytes() // (8 * width + (8 if is_sparse(X) else 2) * X.shape[1])
        for chunk in paced(X.shape[0], 10**7 // (X.shape[1] + work), most):
            with np.errstate(over="ignore"):
                rows = plain(dense(X[chunk]), lossless_float(X.dtype))
            yield chunk, rows, np.empty((len(rows), width))

    def _walk(
        self, X: Any, trees: slice, n_threads: int, weights: Array = _NO_WEIGHTS, n_values: int = 0
    ) -> Iterator[tuple[slice, Array]]:
        paths = self._paths(trees, lossless_float(X.dtype))
        if is_sparse(X):  # only the columns that these trees read are made dense
            X = X[:, paths.used]
            paths = paths._replace(used=np.arange(len(paths.used), dtype=np.uint32))
        work = len(paths.roots) * (8 + paths.votes.shape[1])
        for chunk, rows, out in self._chunks(X, work, 1 if weights.size else self.n_outputs):
            if not walk(rows, paths, out, n_threads, weights, n_values):
                check_finite(X, "X", allow_nan=True)
            yield chunk, out

    def stream(self, X: Any, n_threads: int) -> Iterator[tuple[slice, Array]]:
        """Yield each chunk of rows with its summed votes."""
        if is_sparse(X) or not self._has_stumps:
            yield from self._walk(X, slice(None), n_threads)
            return
        tables = self._tables(lossless_float(X.dtype))
        work = len(tables.features) * self.n_outputs + len(tables.thresholds) // 8
        for chunk, rows, out in self._chunks(X, work, self.n_outputs):
            if not look_up(rows, tables, out, n_threads):
                check_finite(X, "X", allow_nan=True)
            yield chunk, out

    def votes_of(self, X: Any, trees: slice, n_threads: int) -> Array:
        """Give the summed votes of consecutive trees."""
        parts = [out for _, out in self._walk(X, trees, n_threads)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class MedianEnsemble(Ensemble):
    """Regression trees. Each votes in a column of its own, for the rank of its leaf's value."""

    def __init__(self, forest: Forest) -> None:
        self._values, ranks = np.unique(forest.output[:, 0], return_inverse=True)
        n_leaves = np.diff(leaves_before(bounds_of(forest.feature)))
        columns = np.repeat(np.arange(len(n_leaves)), n_leaves)
        super().__init__(forest, ranks[:, np.newaxis].astype(np.float64), columns, len(n_leaves))

    def values(self, X: Any, n_threads: int) -> Array:
        """Give each tree's prediction for each row."""
        return self._values[self.votes_of(X, slice(None), n_threads).astype(np.int64)]

    def median(self, X: Any, weights: Array, n_threads: int) -> Array:
        """Give the weighted median of as many of the first trees as there are weights."""
        out, trees = np.empty(X.shape[0]), slice(len(weights))
        for chunk, ranks in self._walk(
            X, trees, n_threads, usable_weights(weights), len(self._values)
        ):
            out[chunk] = self._values[ranks[:, 0].astype(np.int64)]
        return out
