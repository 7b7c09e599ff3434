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
_TALLY, _RANK, _TIED, _LISTED = range(4)  # rows of scratch, each with a cell for every label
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


@jit(inline=True)
def _start_count(votes: Votes, query: int, labels: Array, end: int, step: int, out: Array) -> None:
    """Clear the tallies of the first places' labels, and rank those by `step` times their place."""
    place = end
    for i in range(end - 1, -1, -1):
        at, label = unsigned(i), labels[unsigned(votes.indices[query, unsigned(i)])]
        is_tied = step and votes.distances.size and i + 1 < end
        is_tied = is_tied and votes.distances[query, at] == votes.distances[query, i + 1]
        place = place if is_tied else i
        out[_TALLY, unsigned(label)], out[_RANK, unsigned(label)] = 0.0, place * step + label


@jit(internal=True)
def _count_tie(votes: Votes, query: int, labels: Array, tie: tuple[int, int], out: Array) -> int:
    """Add up the weight of each label within a tie. List those labels, and count them."""
    n_labels, neighbors = 0, votes.indices[query]
    for i in range(*tie):
        out[_TIED, labels[neighbors[i]]] = -1.0
    for i in range(*tie):
        label = labels[neighbors[i]]
        out[_LISTED, n_labels], n_labels = label, n_labels + (out[_TIED, label] < 0)
        out[_TIED, label] = max(out[_TIED, label], 0.0) + _weight(votes, query, i)
    return n_labels


@jit(inline=True)
def _winner_of_shares(counts: Array, n_labels: int, leader: int, size: int, n_places: int) -> int:
    """Share so many places among a tie. Comparing tallies times its size keeps them whole."""
    most = counts[_TALLY, leader] * size
    for j in range(n_labels):
        label = int(counts[_LISTED, j])
        tally = counts[_TALLY, label] * size + counts[_TIED, label] * n_places
        if tally > most or (tally == most and counts[_RANK, label] < counts[_RANK, leader]):
            leader, most = label, tally
    return leader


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
    counts = scratch[worker]
    tallies, ranks, step = counts[_TALLY], counts[_RANK], ties_to_nearest * counts.shape[1]
    for task in claim(queue):
        for query in _queries_of(task, votes):
            neighbors, end = votes.indices[query], _tie_around(votes, query, ks[-1] - 1)[1]
            _start_count(votes, query, labels, end, step, counts)
            leader, most, rank = signed(labels[neighbors[0]]), -1.0, 0.0
            n_counted = n_labels = start = stop = 0
            for column, k in enumerate(ks):
                if k > stop:
                    start, stop = _tie_around(votes, query, k - 1)
                    if k < stop:
                        n_labels = _count_tie(votes, query, labels, (start, stop), counts)
                for i in range(unsigned(n_counted), unsigned(start if k < stop else k)):
                    label = labels[unsigned(neighbors[i])]
                    at, n_counted = unsigned(label), n_counted + 1
                    tallies[at] = tally = tallies[at] + _weight(votes, query, i)
                    if (tally > most) | ((tally == most) & (ranks[at] < rank)):
                        leader, most, rank = label, tally, ranks[at]
                out[query, column] = _winner_of_shares(
                    counts, n_labels * (k < stop), leader, stop - start, k - start
                )


def elect(
    votes: Votes, labels: Array, n_classes: int, ks: Array, tie_break: str, n_threads: int
) -> Array:
    """Give the winning class, shaped (n_queries, len(ks))."""
    out = np.empty((len(votes.indices), len(ks)), np.int32)
    scratch = np.empty((n_threads, 4, n_classes + 8))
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
