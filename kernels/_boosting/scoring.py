"""Scores rows under an ensemble of stumps, which is a sum of one step function for each feature."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._runtime import (
    CHUNK_BYTES,
    Array,
    Parallel,
    aligned_zeros,
    ceil_div,
    check_finite,
    claim,
    jit,
    lossless_float,
    paced,
    plain,
    unsigned,
    worth_waking,
)
from .._runtime.simd import convert, exceeds, load, prefetch, splat, store

_BLOCK = 64  # rows, whose values of one feature fill a vector
_BLOCKS_PER_TASK = 32


class _Tables(NamedTuple):
    """Table t covers `thresholds` from ``starts[t]``, and `scores` from ``starts[t] + 2 t``.

    It has a row for each number of thresholds that a value can exceed, and then one for NaN.
    """

    features: Array
    starts: Array
    thresholds: Array
    scores: Array  # (n_thresholds + 2 n_tables, n_outputs)


@jit(inline=True)
def _has_infinity(X: Array, first: int, size: int) -> bool:
    found = False
    for row in X[first : first + size]:
        for j in range(row.size):
            found |= abs(row[j]) == math.inf
    return found


@Parallel
@jit(internal=True)
def _score(
    worker: int,
    queue: Array,
    X: Array,
    tables: _Tables,
    columns: Array,
    steps: Array,
    out: Array,
    infinite: Array,
) -> None:
    column, step, n_features = columns[worker], steps[worker], X.shape[1]
    share = _BLOCK * n_features // tables.features.size + 1
    for task in claim(queue):
        stop = min((task + 1) * _BLOCKS_PER_TASK * _BLOCK, len(X))
        for first in range(task * _BLOCKS_PER_TASK * _BLOCK, stop, _BLOCK):
            block, totals = X[first : first + _BLOCK], out[first : first + _BLOCK]
            if _has_infinity(X, first, _BLOCK):
                infinite[0] = True
            for t in range(tables.features.size):
                ahead = (first + _BLOCK) * n_features + t * share
                for offset in range(ahead, min(ahead + share, X.size), 16):
                    prefetch(X, offset)  # the next block, a share with each table

                feature = unsigned(tables.features[t])
                start, end = tables.starts[t], tables.starts[t + 1]
                has_nan = False
                for i in range(len(block)):
                    column[i] = block[i, feature]
                    has_nan |= math.isnan(block[i, feature])
                values = load(column, 0, _BLOCK)
                exceeded = splat(0, values)
                for threshold in tables.thresholds[start:end]:
                    exceeded = exceeded + exceeds(values, threshold)
                store(step, 0, convert(exceeded, np.int32))
                if has_nan:
                    for i in range(len(block)):
                        step[i] = end - start + 1 if math.isnan(column[i]) else step[i]

                scores = tables.scores[start + 2 * t :]
                if out.shape[1] == 1:
                    for i in range(len(block)):
                        totals[i, 0] += scores[unsigned(step[i]), 0]
                else:
                    for i in range(len(block)):
                        for output in range(out.shape[1]):
                            totals[i, output] += scores[unsigned(step[i]), output]


def goes_right(column: Array, threshold: float, missing_left: bool) -> Array:
    """Say which values a stump sends right."""
    values = np.asarray(column, np.float64)
    return values > threshold if missing_left else ~(values <= threshold)


def _on_common_grid(votes: Array) -> Array:
    """Round votes by about 1e-16 of their total, after which they add exactly in any order."""
    exponent = math.frexp(float(np.abs(votes).max(axis=(1, 2)).sum()))[1] - 51
    return np.ldexp(np.rint(np.ldexp(votes, -exponent)), exponent)


class Ensemble:
    """Stumps, whose `votes` are shaped (n_stumps, 2, n_outputs), left first."""

    def __init__(
        self, features: Array, thresholds: Array, missing_left: Array, votes: Array
    ) -> None:
        self._stumps = features, thresholds, missing_left, _on_common_grid(votes)
        self.n_outputs = votes.shape[2]
        self._tables: dict[type, _Tables] = {}

    def _fold(self, dtype: type) -> _Tables:
        features, thresholds, missing_left, votes = self._stumps
        order = np.lexsort((thresholds, features))
        used, firsts = np.unique(features[order], return_index=True)
        cuts, scores = [], []
        for members in np.split(order, firsts[1:]):
            left, right = votes[members, 0], votes[members, 1]
            distinct, n_copies = np.unique(thresholds[members], return_counts=True)
            gains = np.cumsum(right - left, axis=0)[np.cumsum(n_copies) - 1]
            missing = np.where(missing_left[members, np.newaxis], left, right).sum(axis=0)
            cuts.append(distinct)
            scores += [left.sum(axis=0), left.sum(axis=0) + gains, missing]
        exact = np.concatenate(cuts)
        with np.errstate(over="ignore", under="ignore"):
            # Rounded down, a threshold is exceeded by the very same values of that dtype.
            near: Array = exact.astype(dtype)
            rounded = np.where(near > exact, np.nextafter(near, -np.inf), near)
        starts = np.cumsum([0, *map(len, cuts)])
        return _Tables(used.astype(np.int64), starts, rounded, np.vstack(scores))

    def stream(self, X: Array, n_threads: int) -> Iterator[tuple[slice, Array]]:
        """Yield each chunk of rows with its summed votes. Infinity is refused on the way."""
        dtype = lossless_float(X.dtype)
        if dtype not in self._tables:
            self._tables[dtype] = self._fold(dtype)
        tables = self._tables[dtype]
        work = X.shape[1] + len(tables.features) * self.n_outputs + len(tables.thresholds) // 8
        most = CHUNK_BYTES // (8 * self.n_outputs + 2 * X.shape[1])
        for chunk in paced(len(X), 10**7 // work, most):
            with np.errstate(over="ignore"):
                rows = plain(X[chunk], dtype)
            n_workers = worth_waking(n_threads, len(rows) * work)
            columns = aligned_zeros((n_workers, _BLOCK), dtype)
            steps = aligned_zeros((n_workers, _BLOCK), np.int32)
            out, infinite = np.zeros((len(rows), self.n_outputs)), np.zeros(1, np.bool_)
            n_tasks = ceil_div(len(rows), _BLOCKS_PER_TASK * _BLOCK)
            _score(n_tasks, n_workers, rows, tables, columns, steps, out, infinite)
            if infinite[0]:
                check_finite(X, "X", allow_nan=True)
            yield chunk, out

    def staged(self, X: Array) -> Iterator[Array]:
        """Yield the summed votes after each stump."""
        check_finite(X, "X", allow_nan=True)
        totals = np.zeros((len(X), self.n_outputs))
        for feature, threshold, missing_left, votes in zip(*self._stumps, strict=True):
            sides = goes_right(X[:, feature], threshold, missing_left).view(np.uint8)
            totals = totals + votes[sides]
            yield totals
