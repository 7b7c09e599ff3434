"""Turns lists of neighbours into predictions.

`weights` has the shape of `indices`, or is empty if all count alike. `ks` lists, in rising order,
the numbers of neighbours to predict with, so that one walk along a list serves every k.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, Parallel, ceil_div, claim, jit, worth_waking

_UNIFORM = np.empty((0, 0))
_QUERIES_PER_TASK = 1024
_SAFE_SUM = 1e-280  # a sum above this has lost nothing that matters to underflow


class Votes(NamedTuple):
    """Who votes for each query, nearest first, and with what weight."""

    indices: Array  # (n_queries, k)
    weights: Array = _UNIFORM


def weighted_votes(indices: Array, weights: Array) -> Votes:
    """Bring each query's finite weights near 1, by a power of two, so that no sum overflows."""
    exponents = np.frexp(weights.max(axis=1, keepdims=True))[1]
    with np.errstate(under="ignore"):
        return Votes(indices, np.ldexp(weights, -exponents))


def scaled_votes(votes: Votes, factors: Array) -> Votes:
    """Multiply each vote by a finite factor."""
    scaled = weighted_votes(votes.indices, factors)
    if votes.weights.size == 0:
        return scaled
    with np.errstate(under="ignore"):
        return weighted_votes(votes.indices, scaled.weights * votes.weights)


@jit(inline=True)
def _queries_of(task: int, votes: Votes) -> range:
    first = task * _QUERIES_PER_TASK
    return range(first, min(first + _QUERIES_PER_TASK, len(votes.indices)))


@jit(inline=True)
def _weight(votes: Votes, query: int, i: int) -> float:
    return votes.weights[query, i] if votes.weights.size else 1.0


def _run(kernel: Parallel, votes: Votes, n_threads: int, *args: object) -> None:
    n_tasks = ceil_div(len(votes.indices), _QUERIES_PER_TASK)
    kernel(n_tasks, worth_waking(n_threads, votes.indices.size), votes, *args)


@jit()
def _invert(distances: Array, out: Array) -> None:
    for query in range(len(distances)):
        nearest = distances[query, 0]
        unit = 1.0 if 1e-100 < nearest < 1e100 else nearest  # lest 1 / distance overflow
        for i in range(distances.shape[1]):
            if nearest == 0 or nearest == math.inf:
                out[query, i] = distances[query, i] == nearest
            else:
                out[query, i] = unit / distances[query, i]


def inverse_distances(distances: Array) -> Array:
    """Weigh sorted neighbours by 1 / distance. If any are at distance 0, only those count."""
    out = np.empty_like(distances)
    _invert(distances, out)
    return out


@Parallel
@jit(internal=True)
def _elect(
    worker: int,
    queue: Array,
    votes: Votes,
    labels: Array,
    ks: Array,
    ties_to_nearest: bool,
    scratch: Array,
    out: Array,
) -> None:
    tallies, ranks = scratch[worker, 0], scratch[worker, 1]
    for task in claim(queue):
        for query in _queries_of(task, votes):
            neighbors = votes.indices[query]
            for i in range(ks[-1] - 1, -1, -1):
                label = labels[neighbors[i]]
                tallies[label], ranks[label] = 0.0, i if ties_to_nearest else label
            winner, most, rank, column = 0, -1.0, 0.0, 0
            for i in range(ks[-1]):
                label = labels[neighbors[i]]
                tally = tallies[label] + _weight(votes, query, i)
                tallies[label] = tally
                if (tally > most) | ((tally == most) & (ranks[label] < rank)):
                    winner, most, rank = label, tally, ranks[label]
                if i + 1 == ks[column]:
                    out[query, column] = winner
                    column += 1


def elect(
    votes: Votes, labels: Array, n_classes: int, ks: Array, tie_break: str, n_threads: int
) -> Array:
    """Give the winning class, shaped (n_queries, len(ks))."""
    out = np.empty((len(votes.indices), len(ks)), np.int32)
    scratch = np.empty((n_threads, 2, n_classes + 8))
    _run(_elect, votes, n_threads, labels, ks, tie_break == "nearest", scratch, out)
    return out


@Parallel
@jit(internal=True)
def _class_probabilities(
    worker: int, queue: Array, votes: Votes, labels: Array, out: Array
) -> None:
    for task in claim(queue):
        for query in _queries_of(task, votes):
            total = 0.0
            for i, neighbor in enumerate(votes.indices[query]):
                out[query, labels[neighbor]] += _weight(votes, query, i)
                total += _weight(votes, query, i)
            for label in range(out.shape[1]):
                out[query, label] /= total


def class_probabilities(votes: Votes, labels: Array, n_threads: int, out: Array) -> None:
    """Write each class's share of the vote into `out`, which holds zeros."""
    _run(_class_probabilities, votes, n_threads, labels, out)


@jit(internal=True)
def _rescaled_mean(votes: Votes, query: int, k: int, targets: Array) -> float:
    """Average in units of the largest target, where products overflow or underflow."""
    neighbors, peak = votes.indices[query], 0.0
    for i in range(k):
        if _weight(votes, query, i) > 0:
            peak = max(peak, abs(targets[neighbors[i]]))
    if peak == 0:
        return 0.0
    unit, weighted, total = math.ldexp(0.5, math.frexp(peak)[1]), 0.0, 0.0
    for i in range(k):
        weight = _weight(votes, query, i)
        if weight > 0:
            weighted, total = weighted + weight * (targets[neighbors[i]] / unit), total + weight
    return min(max(weighted / total * unit, -peak), peak)


@Parallel
@jit(internal=True)
def _average(
    worker: int, queue: Array, votes: Votes, targets: Array, ks: Array, out: Array
) -> None:
    for task in claim(queue):
        for query in _queries_of(task, votes):
            for output in range(targets.shape[1]):
                weighted, total, column = 0.0, 0.0, 0
                for i in range(ks[-1]):
                    weight = _weight(votes, query, i)
                    weighted += weight * targets[votes.indices[query, i], output]
                    total += weight
                    if i + 1 == ks[column]:
                        mean = weighted / total
                        if not (abs(weighted) > _SAFE_SUM and math.isfinite(mean)):
                            mean = _rescaled_mean(votes, query, i + 1, targets[:, output])
                        out[query, column, output] = mean
                        column += 1


def average(votes: Votes, targets: Array, ks: Array, n_threads: int) -> Array:
    """Give the weighted mean of 2D `targets`, shaped (n_queries, len(ks), n_outputs)."""
    out = np.empty((len(votes.indices), len(ks), targets.shape[1]))
    _run(_average, votes, n_threads, targets, ks, out)
    return out
