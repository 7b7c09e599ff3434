"""The weighted median, by which AdaBoost.R2 combines its learners."""

import numpy as np

from .._runtime import Array, Parallel, ceil_div, claim, jit, plain, worth_waking

_ROWS_PER_TASK = 256


@Parallel
@jit(internal=True)
def _medians(
    worker: int, queue: Array, values: Array, ranking: Array, weights: Array, out: Array
) -> None:
    for task in claim(queue):
        for row in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, len(values))):
            total = 0.0
            for learner in ranking[row]:
                total += weights[learner]
            running = 0.0
            for learner in ranking[row]:
                running += weights[learner]
                out[row] = values[row, learner]
                if running >= total / 2:
                    break


def weighted_median(values: Array, weights: Array, n_threads: int) -> Array:
    """Give each row's lowest value at which the running weight reaches half of the total."""
    values, out = plain(values, np.float64), np.empty(len(values))
    ranking = np.argsort(values, axis=1)
    n_tasks, n_workers = ceil_div(len(values), _ROWS_PER_TASK), worth_waking(n_threads, values.size)
    _medians(n_tasks, n_workers, values, ranking, plain(weights, np.float64), out)
    return out
