"""The weighted median, by which AdaBoost.R2 combines its learners.

The median is the lowest prediction at which the running weight reaches half of the total.
"""

import math

import numpy as np

from ..._runtime import Array, Parallel, ceil_div, claim, jit, worth_waking
from ..._runtime.vectors.folds import fold_sum
from ..._runtime.vectors.simd import exceeds, load, splat

_LANES = 16
_ROWS_PER_TASK = 256


def whole_weights(weights: Array) -> Array:
    """Scale the learners' weights to whole numbers, so that their sums are exact.

    They are padded with zeros to whole vectors. A lone learner may have a weight of zero, and then
    counts as 1.
    """
    if not weights.any():
        weights = np.ones(len(weights))
    _, exponent = math.frexp(weights.sum())
    whole = np.rint(np.ldexp(weights, 51 - exponent))
    return np.pad(whole, (0, -len(weights) % _LANES))


@jit(inline=True)
def _weight_below(ranks: Array, weights: Array, limit: float) -> float:
    limits = splat(limit, _LANES)
    total = splat(0.0, _LANES)
    for first in range(0, weights.size, _LANES):
        is_below = exceeds(limits, load(ranks, first, _LANES))
        total = total + is_below * load(weights, first, _LANES)
    return fold_sum(total)


@jit(internal=True)
def find_medians(ranks: Array, weights: Array, n_values: int, out: Array) -> None:
    """Give each row's median, where predictions are ranks among `n_values` possible values.

    It is found by bisection, one bit at a time. Unlike a sort, that has no branch on the data.
    """
    half = _weight_below(ranks[0], weights, float(n_values)) / 2
    for row in range(len(ranks)):
        out[row] = 0
    step = 1
    while 2 * step < n_values:
        step *= 2
    while step:
        for row in range(len(ranks)):  # the inner loop, so that the rows' sums overlap
            is_higher = _weight_below(ranks[row], weights, out[row] + step) < half
            out[row] += step * is_higher
        step //= 2


@jit(inline=True)
def _running_medians_of_row(
    values: Array, order: Array, weights: Array, places: Array, added: Array, out: Array
) -> None:
    """Add a row's values one by one, and move the median along their sorted order."""
    for place in range(values.size):
        places[order[place]] = place
        added[place] = 0  # the weight at each place, so far
    median = places[0]
    weight_below = 0
    total = 0
    for learner in range(values.size):
        added[places[learner]] = weights[learner]
        total += weights[learner]
        weight_below += weights[learner] * (places[learner] < median)
        while median > 0 and 2 * weight_below >= total:
            median -= 1
            weight_below -= added[median]
        while 2 * (weight_below + added[median]) < total:
            weight_below += added[median]
            median += 1
        out[learner] = values[order[median]]


@Parallel
@jit(internal=True)
def _running_medians(
    worker: int,
    queue: Array,
    values: Array,
    order: Array,
    weights: Array,
    buffers: tuple[Array, Array],
    out: Array,
) -> None:
    places, added = buffers
    for task in claim(queue):
        for row in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, len(values))):
            _running_medians_of_row(
                values[row], order[row], weights, places[worker], added[worker], out[:, row]
            )


def running_medians(values: Array, weights: Array, n_threads: int) -> Array:
    """Give the weighted median of each row's first 1, 2, ... values, shaped like ``values.T``."""
    n_rows, n_learners = values.shape
    n_workers = worth_waking(n_threads, 10 * values.size)
    shape = (n_workers, n_learners + 8)  # which keeps the threads on different cache lines
    buffers = (np.empty(shape, np.int64), np.empty(shape, np.int64))
    whole = whole_weights(weights).astype(np.int64)
    out = np.empty((n_learners, n_rows))
    n_tasks = ceil_div(n_rows, _ROWS_PER_TASK)
    _running_medians(n_tasks, n_workers, values, np.argsort(values), whole, buffers, out)
    return out
