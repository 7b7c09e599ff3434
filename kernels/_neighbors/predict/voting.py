"""kNN voting by partial sort: the class that wins among each query's k nearest rows.

Neither the distances nor the classes are ever sorted in full. As a search runs, `collectors.py`
keeps only the k smallest distances so far, in order (`kernels.top_k` is that step on its own).
This module then makes one pass along those k rows, and keeps the leading class as it goes.

From the public function to the threads::

    kernels.vote, or an estimator's predict
      elect                  allocates the result, and scratch space for each thread
        run_on_queries       cuts the queries into tasks (votes.py)
          Parallel           starts the workers from its prange loop (_runtime/parallel.py)
            _elect           one worker, which claims tasks until none is left
              _elect_query   counts the votes on one query

`votes.py` defines places, ties and sharing. A *label* is a class's number, from 0.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import Array, Parallel, claim, jit, signed, unsigned
from .votes import Votes, queries_of_task, run_on_queries, share_of_vote, tie_around, weight_at

# What a worker knows about one class, while it counts the votes on one query.
_TALLY = np.dtype(
    [
        ("total", np.float64),  # the weight of its whole votes so far
        ("tied", np.float64),  # the weight of its rows in the tie that is being shared
        ("rank", np.int64),  # of two classes with equal totals, the one of lower rank wins
    ]
)
_NOT_LISTED = -1.0  # as "tied", marks a class that has not been met in the tie yet
_PADDING = 16  # entries after each worker's scratch, so that two workers share no cache line


class _Election(NamedTuple):
    """The arguments of `elect` that are the same for every query."""

    labels: Array
    ks: Array
    to_nearest: bool  # whether a tied vote goes to the class that has the nearest row


class _Leader(NamedTuple):
    """The class that is winning so far, with a copy of its tally."""

    label: int
    total: float
    rank: int


def elect(
    votes: Votes, labels: Array, n_classes: int, ks: Array, tie_break: str, n_threads: int
) -> Array:
    """Give each query's winning label for each k, shaped (n_queries, len(ks)).

    `labels` holds the training rows' labels, as int32. `ks` must rise. A tied vote goes to the
    lowest label or, with ``tie_break="nearest"``, to the class that has the nearest row.
    """
    winners = np.empty((len(votes.indices), len(ks)), np.int32)
    tallies = np.empty((n_threads, n_classes + _PADDING), _TALLY)
    tied_labels = np.empty((n_threads, n_classes + _PADDING), np.int32)
    election = _Election(labels, ks, to_nearest=tie_break == "nearest")
    run_on_queries(_elect, votes, n_threads, election, tallies, tied_labels, winners)
    return winners


@jit(inline=True)
def _clear_tallies(
    votes: Votes, query: int, labels: Array, n_places: int, to_nearest: bool, tallies: Array
) -> None:
    """Clear and rank the classes of the first places. There may be far more classes than that."""
    # Going backwards leaves each class with the rank of its nearest row. Tied rows have no order,
    # so they all count as being at the last place of their tie.
    end_of_tie = n_places - 1
    for place in range(n_places - 1, -1, -1):
        label = labels[unsigned(votes.indices[query, unsigned(place)])]
        tally = tallies[unsigned(label)]
        tally.total = 0.0
        tally.rank = label
        if to_nearest:
            distances = votes.distances
            if distances.size == 0 or distances[query, place] != distances[query, end_of_tie]:
                end_of_tie = place
            tally.rank += end_of_tie * tallies.size


@jit(internal=True)
def _tally_tie(
    votes: Votes,
    query: int,
    labels: Array,
    start: int,
    stop: int,
    tallies: Array,
    tied_labels: Array,
) -> int:
    """Add up each class's weight within a tie. List those classes, and give their number."""
    rows = votes.indices[query]
    for place in range(start, stop):
        tallies[labels[rows[place]]].tied = _NOT_LISTED
    n_listed = 0
    for place in range(start, stop):
        label = labels[rows[place]]
        tally = tallies[label]
        if tally.tied == _NOT_LISTED:
            tally.tied = 0.0
            tied_labels[n_listed] = label
            n_listed += 1
        tally.tied += weight_at(votes, query, place)
    return n_listed


@jit(inline=True)
def _beats(total: float, rank: int, other_total: float, other_rank: int) -> bool:
    # Bitwise operators make this one branch, where `or` and `and` would make three.
    return (total > other_total) | ((total == other_total) & (rank < other_rank))


@jit(inline=True)
def _count_whole_votes(
    votes: Votes, query: int, labels: Array, places: range, tallies: Array, leader: _Leader
) -> _Leader:
    """Add the votes of some places to their classes, and give the leader after that."""
    rows = votes.indices[query]
    for place in places:
        label = labels[unsigned(rows[place])]
        tally = tallies[unsigned(label)]
        tally.total += weight_at(votes, query, place)
        if _beats(tally.total, tally.rank, leader.total, leader.rank):
            leader = _Leader(signed(label), tally.total, tally.rank)
    return leader


@jit(inline=True)
def _winner_with_tie(
    tallies: Array, leader: int, tied_labels: Array, tie_size: int, n_shared: int
) -> int:
    """Give the winner once a tie has shared its places. Only its classes can pass the leader.

    A class has ``total + tied * n_shared / tie_size`` votes. Comparing that times `tie_size`
    avoids the rounding of the division, so that equal votes stay equal.
    """
    most = tallies[leader].total * tie_size
    for label in tied_labels:
        tally = tallies[label]
        total = tally.total * tie_size + tally.tied * n_shared
        if _beats(total, tally.rank, most, tallies[leader].rank):
            leader = label
            most = total
    return leader


@jit(inline=True)
def _elect_query(
    votes: Votes, query: int, election: _Election, tallies: Array, tied_labels: Array, out: Array
) -> None:
    """Write one query's winner for each k. Each k goes on counting where the last one stopped."""
    labels = election.labels
    _, n_places = tie_around(votes, query, election.ks[-1] - 1)
    _clear_tallies(votes, query, labels, n_places, election.to_nearest, tallies)

    nearest_label = signed(labels[votes.indices[query, 0]])
    leader = _Leader(nearest_label, total=-1.0, rank=signed(0))  # the first vote beats this total
    n_counted = 0
    tie_start = tie_stop = n_tied = 0
    for column, k in enumerate(election.ks):
        if k > tie_stop:  # the k-th place has left the previous tie
            tie_start, tie_stop = tie_around(votes, query, k - 1)
            if k < tie_stop:
                n_tied = _tally_tie(votes, query, labels, tie_start, tie_stop, tallies, tied_labels)
        is_shared = k < tie_stop

        n_whole_votes = tie_start if is_shared else k
        places = range(unsigned(n_counted), unsigned(n_whole_votes))
        leader = _count_whole_votes(votes, query, labels, places, tallies, leader)
        n_counted = n_whole_votes

        out[column] = leader.label
        if is_shared:
            out[column] = _winner_with_tie(
                tallies, leader.label, tied_labels[:n_tied], tie_stop - tie_start, k - tie_start
            )


@Parallel
@jit(internal=True)
def _elect(
    worker: int,
    queue: Array,
    votes: Votes,
    election: _Election,
    all_tallies: Array,
    all_tied_labels: Array,
    winners: Array,
) -> None:
    tallies = all_tallies[worker]
    tied_labels = all_tied_labels[worker]
    for task in claim(queue):
        for query in queries_of_task(votes, task):
            _elect_query(votes, query, election, tallies, tied_labels, winners[query])


def class_probabilities(votes: Votes, labels: Array, k: int, n_threads: int, out: Array) -> None:
    """Write each class's share of the vote into `out`: zeros, shaped (n_queries, n_classes)."""
    run_on_queries(_class_probabilities, votes, n_threads, labels, k, out)


@Parallel
@jit(internal=True)
def _class_probabilities(
    worker: int, queue: Array, votes: Votes, labels: Array, k: int, out: Array
) -> None:
    for task in claim(queue):
        for query in queries_of_task(votes, task):
            tie_start, tie_stop = tie_around(votes, query, k - 1)
            total = 0.0
            for place in range(tie_stop):
                share = share_of_vote(place, k, tie_start, tie_stop)
                weight = weight_at(votes, query, place) * share
                out[query, labels[votes.indices[query, place]]] += weight
                total += weight
            for label in range(out.shape[1]):
                out[query, label] /= total
