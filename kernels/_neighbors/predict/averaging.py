"""kNN regression: the weighted mean of the targets of each query's k nearest rows.

`votes.py` defines places, ties and sharing.
"""

import math

import numpy as np

from ..._runtime import Array, Parallel, claim, jit
from .votes import Votes, queries_of_task, run_on_queries, share_of_vote, tie_around, weight_at

_SAFE_SUM = 1e-280  # a sum above this has lost nothing that matters to underflow


def average(votes: Votes, targets: Array, ks: Array, n_threads: int) -> Array:
    """Give each query's mean target for each k, shaped (n_queries, len(ks), n_outputs).

    `targets` is shaped (n_rows, n_outputs). `ks` must rise.
    """
    means = np.empty((len(votes.indices), len(ks), targets.shape[1]))
    run_on_queries(_average, votes, n_threads, targets, ks, means)
    return means


@jit(internal=True)
def _rescaled_mean(votes: Votes, query: int, k: int, targets: Array) -> float:
    """Average in units of the largest target, for when the plain sums overflow or underflow."""
    rows = votes.indices[query]
    tie_start, tie_stop = tie_around(votes, query, k - 1)
    largest = 0.0
    for place in range(tie_stop):
        if weight_at(votes, query, place) > 0:
            largest = max(largest, abs(targets[rows[place]]))
    if largest == 0:
        return 0.0

    _, exponent = math.frexp(largest)
    unit = math.ldexp(0.5, exponent)  # a power of two, so that dividing by it is exact
    weighted_sum = 0.0
    total_weight = 0.0
    for place in range(tie_stop):
        weight = weight_at(votes, query, place) * share_of_vote(place, k, tie_start, tie_stop)
        if weight > 0:
            weighted_sum += weight * (targets[rows[place]] / unit)
            total_weight += weight
    mean = weighted_sum / total_weight * unit
    return min(max(mean, -largest), largest)  # rounding must not carry it to infinity


@jit(inline=True)
def _average_query(votes: Votes, query: int, targets: Array, ks: Array, means: Array) -> None:
    """Write one query's mean of one output for each k, going along its list a tie at a time."""
    sum_before = 0.0  # the weighted targets of the places before the current tie
    weight_before = 0.0
    tie_start = 0
    column = 0
    while column < ks.size:
        _, tie_stop = tie_around(votes, query, tie_start)
        tie_sum = 0.0
        tie_weight = 0.0
        for place in range(tie_start, tie_stop):
            weight = weight_at(votes, query, place)
            tie_sum += weight * targets[votes.indices[query, place]]
            tie_weight += weight

        while column < ks.size and ks[column] <= tie_stop:  # each k that ends in this tie
            share = (ks[column] - tie_start) / (tie_stop - tie_start)
            weighted_sum = sum_before + share * tie_sum
            mean = weighted_sum / (weight_before + share * tie_weight)
            if not (abs(weighted_sum) > _SAFE_SUM and math.isfinite(mean)):
                mean = _rescaled_mean(votes, query, ks[column], targets)
            means[column] = mean
            column += 1

        sum_before += tie_sum
        weight_before += tie_weight
        tie_start = tie_stop


@Parallel
@jit(internal=True)
def _average(
    worker: int, queue: Array, votes: Votes, targets: Array, ks: Array, means: Array
) -> None:
    for task in claim(queue):
        for query in queries_of_task(votes, task):
            for output in range(targets.shape[1]):
                _average_query(votes, query, targets[:, output], ks, means[query, :, output])
