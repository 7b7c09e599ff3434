"""The neighbours that vote on each query, and their weights.

A *place* is a position in a query's list, from 0 for the nearest row. The first k places vote.
A *tie* is a run of places at the same distance. If a tie of t rows covers the last m of those k
places, its rows may *share* them: each then gets m / t of a vote.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, Parallel, ceil_div, jit, worth_waking

_EMPTY = np.empty((0, 0))
_QUERIES_PER_TASK = 1024


class Votes(NamedTuple):
    """For each query, the training rows that vote, nearest first."""

    indices: Array  # (n_queries, n_places)
    # Of the same shape, or empty if every vote weighs 1.
    weights: Array = _EMPTY
    # Of the same shape if ties are shared, and else empty. Each list must then hold the whole of
    # the tie at its k-th place.
    distances: Array = _EMPTY


def weighted_votes(indices: Array, weights: Array) -> Votes:
    """Make votes with finite weights, scaled so that no sum of them overflows."""
    return Votes(indices, _normalized(weights))


def scaled_votes(votes: Votes, factors: Array) -> Votes:
    """Multiply the weight of each vote by a finite factor."""
    weights = _normalized(factors)
    if votes.weights.size:
        with np.errstate(under="ignore"):
            weights = _normalized(weights * votes.weights)
    return votes._replace(weights=weights)


def _normalized(weights: Array) -> Array:
    """Bring each query's largest weight near 1. Scaling by a power of two changes no ratio."""
    _, exponents = np.frexp(weights.max(axis=1, keepdims=True))
    with np.errstate(under="ignore"):
        return np.ldexp(weights, -exponents)


def inverse_distances(distances: Array) -> Array:
    """Weigh sorted neighbours by 1 / distance. If any are at distance 0, only those count."""
    weights = np.empty_like(distances)
    _invert(distances, weights)
    return weights


@jit()
def _invert(distances: Array, weights: Array) -> None:
    for query in range(len(distances)):
        nearest = distances[query, 0]
        # At extreme distances 1 / distance would overflow, and only the ratios matter.
        numerator = 1.0 if 1e-100 < nearest < 1e100 else nearest
        for place in range(distances.shape[1]):
            distance = distances[query, place]
            if nearest == 0 or nearest == math.inf:
                weights[query, place] = 1.0 if distance == nearest else 0.0
            else:
                weights[query, place] = numerator / distance


def run_on_queries(kernel: Parallel, votes: Votes, n_threads: int, *args: object) -> None:
    """Run ``kernel(worker, queue, votes, *args)`` on several threads, which share the queries."""
    n_tasks = ceil_div(len(votes.indices), _QUERIES_PER_TASK)
    kernel(n_tasks, worth_waking(n_threads, votes.indices.size), votes, *args)


@jit(inline=True)
def queries_of_task(votes: Votes, task: int) -> range:
    """Give the queries of a task that a worker of `run_on_queries` has claimed."""
    first = task * _QUERIES_PER_TASK
    return range(first, min(first + _QUERIES_PER_TASK, len(votes.indices)))


@jit(inline=True)
def weight_at(votes: Votes, query: int, place: int) -> float:
    """Give the weight of one vote."""
    return votes.weights[query, place] if votes.weights.size else 1.0


@jit(inline=True)
def tie_around(votes: Votes, query: int, place: int) -> tuple[int, int]:
    """Give the start and the stop of the tie at a place. If ties are not shared, it is alone."""
    start = place
    stop = place + 1
    if votes.distances.size:
        distances = votes.distances[query]
        while start > 0 and distances[start - 1] == distances[place]:
            start -= 1
        while stop < distances.size and distances[stop] == distances[place]:
            stop += 1
    return start, stop


@jit(inline=True)
def share_of_vote(place: int, k: int, tie_start: int, tie_stop: int) -> int:
    """Give a place's share of a vote, given the tie at the k-th place.

    If that tie goes past k, all shares are multiplied by its size, which keeps them whole numbers.
    """
    if tie_stop == k:
        return 1
    if place < tie_start:
        return tie_stop - tie_start
    return k - tie_start
