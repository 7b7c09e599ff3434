"""Scores rows under an ensemble of stumps, which is a sum of one step function for each feature."""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    aligned_zeros,
    ceil_div,
    claim,
    jit,
    unsigned,
    worth_waking,
)
from ..._runtime.vectors.simd import convert, exceeds, load, prefetch, splat, store
from .walk import has_infinity

_BLOCK = 64  # rows, whose values of one feature fill a vector
_BLOCKS_PER_TASK = 32


class Tables(NamedTuple):
    """Table t covers `thresholds` from ``starts[t]``, and `scores` from ``starts[t] + 2 t``.

    It has a row for each number of thresholds that a value can exceed, and then one for NaN.
    """

    features: Array
    starts: Array
    thresholds: Array
    scores: Array  # (n_thresholds + 2 n_tables, n_outputs)


@Parallel
@jit(internal=True)
def _score(
    worker: int,
    queue: Array,
    X: Array,
    tables: Tables,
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
            if has_infinity(block):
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


def rounded_down(thresholds: Array, dtype: type) -> Array:
    """Give thresholds in a dtype, so that the very same values of that dtype exceed them."""
    with np.errstate(over="ignore", under="ignore"):
        near: Array = thresholds.astype(dtype)
        return np.where(near > thresholds, np.nextafter(near, -np.inf), near)


def fold(features: Array, thresholds: Array, missing_left: Array, votes: Array) -> Tables:
    """Make the tables of stumps, whose `votes` are shaped (n_stumps, 2, n_outputs), left first."""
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
    starts = np.cumsum([0, *map(len, cuts)])
    return Tables(used.astype(np.int64), starts, np.concatenate(cuts), np.vstack(scores))


def look_up(X: Array, tables: Tables, out: Array, n_threads: int) -> bool:
    """Write the summed votes, and say whether X is free of infinity."""
    work = X.shape[1] + len(tables.features) * out.shape[1] + len(tables.thresholds) // 8
    n_workers, infinite = worth_waking(n_threads, len(X) * work), np.zeros(1, np.bool_)
    columns = aligned_zeros((n_workers, _BLOCK), X.dtype)
    steps = aligned_zeros((n_workers, _BLOCK), np.int32)
    out.fill(0)
    n_tasks = ceil_div(len(X), _BLOCKS_PER_TASK * _BLOCK)
    _score(n_tasks, n_workers, X, tables, columns, steps, out, infinite)
    return not infinite[0]
