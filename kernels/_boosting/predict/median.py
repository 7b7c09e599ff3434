"""The weighted median, by which AdaBoost.R2 combines its learners.

Predictions come as their ranks among all that are possible, so a median is a bisection, each step
of which is a sum with no branch.
"""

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


@Parallel
@jit(internal=True)
def _medians(
    worker: int, queue: Array, ranks: Array, weights: Array, n_values: int, out: Array
) -> None:
    for task in claim(queue):
        rows = slice(task * _ROWS_PER_TASK, (task + 1) * _ROWS_PER_TASK)
        find_medians(ranks[rows], weights, n_values, out[rows])


def usable_weights(weights: Array) -> Array:
    """Pad the weights of learners to whole vectors. A lone learner may have come with none."""
    usable = weights.astype(np.float64) if weights.any() else np.ones(len(weights))
    return np.pad(usable, (0, -len(weights) % _LANES))


def weighted_median(values: Array, weights: Array, n_threads: int) -> Array:
    """Give the weighted median of each row of predictions."""
    distinct, places = np.unique(values, return_inverse=True)
    weights, out = usable_weights(weights), np.empty(len(values))
    ranks = np.zeros((len(values), len(weights)))
    ranks[:, : values.shape[1]] = places.reshape(values.shape)
    n_tasks, n_workers = ceil_div(len(values), _ROWS_PER_TASK), worth_waking(n_threads, ranks.size)
    _medians(n_tasks, n_workers, ranks, weights, len(distinct), out)
    return distinct[out.astype(np.int64)]
