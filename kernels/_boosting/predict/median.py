"""The weighted median, by which AdaBoost.R2 combines its learners.

Predictions come as their ranks among all that are possible, so a median is a bisection, each step
of which is a sum with no branch.
"""

import math

import numpy as np

from ..._runtime import Array, Parallel, ceil_div, claim, jit, worth_waking
from ..._runtime.vectors.folds import fold_sum
from ..._runtime.vectors.simd import exceeds, load, splat

_LANES = 16
_ROWS_PER_TASK = 256


@jit(inline=True)
def _weight_below(ranks: Array, weights: Array, limit: float) -> float:
    total, limits = splat(0.0, _LANES), splat(limit, _LANES)
    for j in range(0, weights.size, _LANES):
        total = total + exceeds(limits, load(ranks, j, _LANES)) * load(weights, j, _LANES)
    return fold_sum(total)


@jit(internal=True)
def find_medians(ranks: Array, weights: Array, n_values: int, out: Array) -> None:
    """Give each row's lowest rank at which the running weight reaches half of the total."""
    half, step = _weight_below(ranks[0], weights, float(n_values)) / 2, 1
    for row in range(len(ranks)):
        out[row] = 0
    while 2 * step < n_values:
        step *= 2
    while step:
        for row in range(len(ranks)):  # inside, so that the rows' sums overlap
            out[row] += step * (_weight_below(ranks[row], weights, out[row] + step) < half)
        step //= 2


def usable_weights(weights: Array) -> Array:
    """Make learners' weights whole, so that sums are exact, and pad them to whole vectors.

    A lone learner may have come with none.
    """
    usable = weights if weights.any() else np.ones(len(weights))
    whole = np.rint(np.ldexp(usable, 51 - math.frexp(usable.sum())[1]))
    return np.pad(whole, (0, -len(weights) % _LANES))


@Parallel
@jit(internal=True)
def _running_medians(
    worker: int, queue: Array, values: Array, order: Array, weights: Array, space: Array, out: Array
) -> None:
    """Add each row's values one by one, and move a place along their sorted order."""
    places, added = space[worker, 0], space[worker, 1]
    for task in claim(queue):
        for row in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, len(values))):
            for place in range(values.shape[1]):
                places[order[row, place]], added[place] = place, 0
            at = places[0]
            below = total = 0
            for t in range(values.shape[1]):
                added[places[t]], total = weights[t], total + weights[t]
                below += weights[t] * (places[t] < at)
                while at > 0 and 2 * below >= total:
                    at -= 1
                    below -= added[at]
                while 2 * (below + added[at]) < total:
                    below += added[at]
                    at += 1
                out[t, row] = values[row, order[row, at]]


def running_medians(values: Array, weights: Array, n_threads: int) -> Array:
    """Give the weighted median of each row's first 1, 2, ... values, shaped like ``values.T``."""
    out, space = np.empty(values.shape[::-1]), np.empty((n_threads, 2, len(weights) + 8), np.int64)
    job = values, np.argsort(values), usable_weights(weights).astype(np.int64), space, out
    n_workers = worth_waking(n_threads, 10 * values.size)
    _running_medians(ceil_div(len(values), _ROWS_PER_TASK), n_workers, *job)
    return out
