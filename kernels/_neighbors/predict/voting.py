"""Turns lists of neighbours into predictions.

`weights` has the shape of `indices`, or is empty if all count alike. `ks` lists, in rising order,
the numbers of neighbours to predict with, so that one walk along a list serves every k.

If votes carry their distances, the t rows that tie for the last m of k places each get m / t of a
vote. Their lists must then reach past that tie, or hold all the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, Parallel, ceil_div, claim, jit, signed, unsigned, worth_waking

_UNIFORM = np.empty((0, 0))
_QUERIES_PER_TASK = 1024
_SAFE_SUM = 1e-280  # a sum above this has lost nothing that matters to underflow


class Votes(NamedTuple):
    """Who votes for each query, nearest first, and with what weight."""

    indices: Array  # (n_queries, k)
    weights: Array = _UNIFORM
    distances: Array = _UNIFORM  # empty if no places are shared

    def some(self, queries: Array) -> "Votes":
        """Select queries."""
        return Votes(*(each[queries] if each.size else each for each in self))


def weighted_votes(indices: Array, weights: Array) -> Votes:
    """Bring each query's finite weights near 1, by a power of two, so that no sum overflows."""
    exponents = np.frexp(weights.max(axis=1, keepdims=True))[1]
    with np.errstate(under="ignore"):
        return Votes(indices, np.ldexp(weights, -exponents))


def scaled_votes(votes: Votes, factors: Array) -> Votes:
    """Multiply each vote by a finite factor."""
    weights = weighted_votes(votes.indices, factors).weights
    if votes.weights.size:
        with np.errstate(under="ignore"):
            weights = weighted_votes(votes.indices, weights * votes.weights).weights
    return votes._replace(weights=weights)


@jit(inline=True)
def _queries_of(task: int, votes: Votes) -> range:
    first = task * _QUERIES_PER_TASK
    return range(first, min(first + _QUERIES_PER_TASK, len(votes.indices)))


@jit(inline=True)
def _weight(votes: Votes, query: int, i: int) -> float:
    return votes.weights[query, i] if votes.weights.size else 1.0


@jit(inline=True)
def _tie_around(votes: Votes, query: int, place: int) -> tuple[int, int]:
    """Give the places that are shared with one."""
    start, stop = place, place + 1
    if votes.distances.size:
        distances = votes.distances[query]
        while start and distances[start - 1] == distances[place]:
            start -= 1
        while stop < distances.size and distances[stop] == distances[place]:
            stop += 1
    return start, stop


@jit(inline=True)
def _share(place: int, k: int, tie: tuple[int, int]) -> int:
    """Give a place's share of a vote, times t if any are shared."""
    start, stop = tie
    return 1 if stop == k else stop - start if place < start else k - start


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
    """Tallies are compared times t, which keeps those of equal weights whole."""
    tallies, ranks, tied = scratch[worker, 0], scratch[worker, 1], scratch[worker, 2]
    by_place = ties_to_nearest * len(ranks)
    for task in claim(queue):
        for query in _queries_of(task, votes):
            neighbors = votes.indices[query]
            for i in range(_tie_around(votes, query, ks[-1] - 1)[1]):
                label = labels[neighbors[i]]
                tallies[label], tied[label], ranks[label] = 0.0, 0.0, math.inf
            winner, most, column, start = 0, -1.0, 0, 0
            while column < ks.size:
                stop, n_labels = _tie_around(votes, query, start)[1], 0
                if stop == start + 1:  # which is the same as below, and twice as fast
                    label = unsigned(labels[unsigned(neighbors[start])])
                    ranks[label] = rank = min(ranks[label], start * by_place + signed(label))
                    tallies[label] = tally = tallies[label] + _weight(votes, query, start)
                    wins = (tally > most) | ((tally == most) & (rank < ranks[unsigned(winner)]))
                    winner, most = (signed(label), tally) if wins else (winner, most)
                    out[query, column] = winner
                    start, column = stop, column + (stop == ks[column])
                    continue
                for i in range(start, stop):
                    label = labels[neighbors[i]]
                    scratch[worker, 3, n_labels] = label  # listed at most twice
                    is_first_vote = tied[label] == 0 and _weight(votes, query, i) > 0
                    n_labels += is_first_vote or ranks[label] == math.inf
                    ranks[label] = min(ranks[label], start * by_place + label)
                    tied[label] += _weight(votes, query, i)
                while True:  # for each k within the tie, and then for all of it
                    k = min(ks[column], stop) if column < ks.size else stop
                    size, places = (stop - start, k - start) if k < stop else (1, 1)
                    leader, peak = winner, most * size
                    for j in range(n_labels):
                        label = int(scratch[worker, 3, j])
                        tally = tallies[label] * size + tied[label] * places
                        if tally > peak or (tally == peak and ranks[label] < ranks[leader]):
                            leader, peak = label, tally
                    if column < ks.size and k == ks[column]:
                        out[query, column], column = leader, column + 1
                    if k == stop:
                        break
                winner, most, start = leader, peak, stop
                for j in range(n_labels):
                    label = int(scratch[worker, 3, j])
                    tallies[label], tied[label] = tallies[label] + tied[label], 0.0


def elect(
    votes: Votes, labels: Array, n_classes: int, ks: Array, tie_break: str, n_threads: int
) -> Array:
    """Give the winning class, shaped (n_queries, len(ks))."""
    out = np.empty((len(votes.indices), len(ks)), np.int32)
    scratch = np.empty((n_threads, 4, 2 * n_classes + 8))
    _run(_elect, votes, n_threads, labels, ks, tie_break == "nearest", scratch, out)
    return out


@Parallel
@jit(internal=True)
def _class_probabilities(
    worker: int, queue: Array, votes: Votes, labels: Array, k: int, out: Array
) -> None:
    for task in claim(queue):
        for query in _queries_of(task, votes):
            total, tie = 0.0, _tie_around(votes, query, k - 1)
            for i in range(tie[1]):
                weight = _weight(votes, query, i) * _share(i, k, tie)
                out[query, labels[votes.indices[query, i]]] += weight
                total += weight
            for label in range(out.shape[1]):
                out[query, label] /= total


def class_probabilities(votes: Votes, labels: Array, k: int, n_threads: int, out: Array) -> None:
    """Write each class's share of the vote into `out`, which holds zeros."""
    _run(_class_probabilities, votes, n_threads, labels, k, out)


@jit(internal=True)
def _rescaled_mean(votes: Votes, query: int, k: int, targets: Array) -> float:
    """Average in units of the largest target, where products overflow or underflow."""
    neighbors, peak, tie = votes.indices[query], 0.0, _tie_around(votes, query, k - 1)
    for i in range(tie[1]):
        if _weight(votes, query, i) > 0:
            peak = max(peak, abs(targets[neighbors[i]]))
    if peak == 0:
        return 0.0
    unit, weighted, total = math.ldexp(0.5, math.frexp(peak)[1]), 0.0, 0.0
    for i in range(tie[1]):
        weight = _weight(votes, query, i) * _share(i, k, tie)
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
                weighted, total, column, start = 0.0, 0.0, 0, 0
                while column < ks.size:
                    stop, more, weights = _tie_around(votes, query, start)[1], 0.0, 0.0
                    for i in range(start, stop):
                        more += _weight(votes, query, i) * targets[votes.indices[query, i], output]
                        weights += _weight(votes, query, i)
                    while column < ks.size and ks[column] <= stop:
                        share = (ks[column] - start) / (stop - start)
                        mean = (weighted + share * more) / (total + share * weights)
                        if not (abs(weighted + share * more) > _SAFE_SUM and math.isfinite(mean)):
                            mean = _rescaled_mean(votes, query, ks[column], targets[:, output])
                        out[query, column, output], column = mean, column + 1
                    weighted, total, start = weighted + more, total + weights, stop


def average(votes: Votes, targets: Array, ks: Array, n_threads: int) -> Array:
    """Give the weighted mean of 2D `targets`, shaped (n_queries, len(ks), n_outputs)."""
    out = np.empty((len(votes.indices), len(ks), targets.shape[1]))
    _run(_average, votes, n_threads, targets, ks, out)
    return out
