"""Prepares a forest for prediction, and streams rows through it in bounded chunks."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..._runtime import (
    CHUNK_BYTES,
    Array,
    check_finite,
    dense,
    is_sparse,
    lossless_float,
    paced,
    plain,
)
from ..forest import LEAF, Forest, bounds_of, leaves_before, left_children, levels_of
from .median import usable_weights
from .tables import Tables, fold, look_up, rounded_down
from .walk import Paths, walk

_NO_WEIGHTS = np.empty(0)


def on_common_grid(votes: Array, first_leaves: Array) -> Array:
    """Round votes by about 1e-16 of their total, after which they add exactly in any order."""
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
        self._forest, self._bounds = forest, bounds_of(forest.feature)
        self._votes = on_common_grid(votes, leaves_before(self._bounds))
        self._columns = np.zeros(len(votes), np.uint32) if columns is None else columns
        self.n_outputs = n_outputs or votes.shape[1]
        self._thresholds: dict[tuple[bool, type], Array] = {}

    def __len__(self) -> int:
        return len(self._bounds) - 1

    @cached_property
    def _paths(self) -> Paths:
        (feature, threshold, missing_left), bounds = self._forest[:3], self._bounds
        is_leaf, depths = feature == LEAF, np.zeros(len(self), np.int64)
        for depth, splits in enumerate(levels_of(feature, bounds), 1):
            depths[np.searchsorted(bounds, splits, "right") - 1] = depth
        return Paths(
            bounds[:-1],
            depths,
            feature.clip(0).astype(np.uint32),
            np.where(is_leaf, math.inf, threshold),
            left_children(feature, bounds).astype(np.uint32),
            ~(is_leaf | missing_left),
            (np.cumsum(is_leaf) - 1).astype(np.uint32),
            self._columns.astype(np.uint32),
            self._votes,
        )

    @cached_property
    def _tables(self) -> Tables | None:
        if (np.diff(self._bounds) != 3).any():
            return None
        votes, width = np.zeros((2 * len(self), self.n_outputs)), self._votes.shape[1]
        np.put_along_axis(votes, self._columns[:, None] + np.arange(width), self._votes, axis=1)
        splits = (column[::3] for column in self._forest[:3])
        return fold(*splits, votes.reshape(len(self), 2, -1))

    def _typed(self, is_folded: bool, thresholds: Array, dtype: type) -> Array:
        if (is_folded, dtype) not in self._thresholds:
            self._thresholds[is_folded, dtype] = rounded_down(thresholds, dtype)
        return self._thresholds[is_folded, dtype]

    def _chunks(self, X: Any, work: int, width: int) -> Iterator[tuple[slice, Array, Array]]:
        """Yield each chunk, its rows as a kernel takes them, and space for `width` results."""
        most = CHUNK_BYTES // (8 * width + (8 if is_sparse(X) else 2) * X.shape[1])
        for chunk in paced(X.shape[0], 10**7 // (X.shape[1] + work), most):
            with np.errstate(over="ignore"):
                rows = plain(dense(X[chunk]), lossless_float(X.dtype))
            yield chunk, rows, np.empty((len(rows), width))

    def _walk(
        self, X: Any, trees: slice, n_threads: int, weights: Array = _NO_WEIGHTS, n_values: int = 0
    ) -> Iterator[tuple[slice, Array]]:
        paths, (first, stop, _) = self._paths, trees.indices(len(self))
        threshold = self._typed(False, paths.threshold, lossless_float(X.dtype))
        paths = paths._replace(
            roots=paths.roots[trees], depths=paths.depths[trees], threshold=threshold
        )
        if is_sparse(X):  # only the columns that these trees read are made dense
            nodes, feature = (
                slice(self._bounds[first], self._bounds[stop]),
                np.empty_like(paths.feature),
            )
            used, feature[nodes] = np.unique(paths.feature[nodes], return_inverse=True)
            X, paths = X[:, used], paths._replace(feature=feature)
        work = 2 * int(paths.depths.sum()) + len(paths.roots) * paths.votes.shape[1]
        for chunk, rows, out in self._chunks(X, work, 1 if weights.size else self.n_outputs):
            if not walk(rows, paths, out, n_threads, weights, n_values):
                check_finite(X, "X", allow_nan=True)
            yield chunk, out

    def stream(self, X: Any, n_threads: int) -> Iterator[tuple[slice, Array]]:
        """Yield each chunk of rows with its summed votes."""
        tables = None if is_sparse(X) else self._tables
        if tables is None:
            yield from self._walk(X, slice(None), n_threads)
            return
        tables = tables._replace(
            thresholds=self._typed(True, tables.thresholds, lossless_float(X.dtype))
        )
        work = len(tables.features) * self.n_outputs + len(tables.thresholds) // 8
        for chunk, rows, out in self._chunks(X, work, self.n_outputs):
            if not look_up(rows, tables, out, n_threads):
                check_finite(X, "X", allow_nan=True)
            yield chunk, out

    def votes_of(self, X: Any, trees: slice, n_threads: int) -> Array:
        """Give the summed votes of consecutive trees."""
        return np.concatenate([out for _, out in self._walk(X, trees, n_threads)])


class MedianEnsemble(Ensemble):
    """Regression trees. Each votes in a column of its own, for the rank of its leaf's value."""

    def __init__(self, forest: Forest) -> None:
        self._values, ranks = np.unique(forest.output[:, 0], return_inverse=True)
        n_leaves = np.diff(leaves_before(bounds_of(forest.feature)))
        columns = np.repeat(np.arange(len(n_leaves)), n_leaves)
        super().__init__(forest, ranks[:, np.newaxis].astype(np.float64), columns, len(n_leaves))

    def median(self, X: Any, weights: Array, n_threads: int) -> Array:
        """Give the weighted median of as many of the first trees as there are weights."""
        out, trees = np.empty(X.shape[0]), slice(len(weights))
        for chunk, ranks in self._walk(
            X, trees, n_threads, usable_weights(weights), len(self._values)
        ):
            out[chunk] = self._values[ranks[:, 0].astype(np.int64)]
        return out


def leaves_of(tree: Forest, X: Any, n_threads: int) -> Array:
    """Give the leaf of one tree that each row ends in."""
    numbers = np.arange(len(tree.output), dtype=np.float64)[:, np.newaxis]
    return Ensemble(tree, numbers).votes_of(X, slice(None), n_threads)[:, 0].astype(np.int64)
