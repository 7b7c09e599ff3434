"""Turns merged candidates into predictions, with the voting kernels of the local estimators.

Those kernels can share a tie at the k-th distance only if they are given a list of all its rows.
A tie may hold most of a training set that fits on no one worker, so the shards send sums instead,
and this module puts the sums in the place of the tied neighbours.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from .._neighbors.weighting import Weights, weigh_votes
from .._validation import label_codes
from ..kernels._neighbors import Neighbors, Votes, average, class_probabilities, elect
from ..kernels._runtime import Array
from .shards import Candidates, TieSums


class VoteSettings(NamedTuple):
    """What a task needs to know of a model, which cannot be sent to a worker whole."""

    k: int
    weights: Weights
    shares_ties: bool


def _weigh(settings: VoteSettings, nearest: Candidates) -> Votes:
    """Weigh the k nearest. Their indices point into ``nearest.targets[:, :k]``, flattened."""
    distances = nearest.distances[:, : settings.k].copy()
    indices = np.arange(distances.size).reshape(distances.shape)
    neighbors = Neighbors(distances, indices)
    return weigh_votes(neighbors, settings.weights, settings.k, settings.shares_ties)


def _whole_ties(of_shards: list[TieSums]) -> TieSums | None:
    """Add up the shards' sums. Give None if no tie goes past the k-th place."""
    if not any(part.n_rows.any() for part in of_shards):
        return None
    return TieSums(
        n_rows=reduce(np.add, [part.n_rows for part in of_shards]),
        targets=reduce(np.add, [part.targets for part in of_shards]),
    )


def _is_in_tie(votes: Votes, ties: TieSums) -> Array:
    """Mark the neighbours that share their places with rows beyond the k-th."""
    return (votes.distances == votes.distances[:, -1:]) & (ties.n_rows > 0)


def _class_votes(
    settings: VoteSettings, classes: Array, nearest: Candidates, of_shards: list[TieSums]
) -> tuple[Votes, Array]:
    """Give votes, and the class codes that their indices point to.

    The neighbours in a tie lose their votes, and one more vote for each class carries its share.
    """
    votes = _weigh(settings, nearest)
    codes = label_codes(classes, nearest.targets[:, : settings.k]).astype(np.int32)
    ties = _whole_ties(of_shards)
    if ties is None:
        return votes, codes

    n_queries = len(votes.indices)
    weights = votes.weights if votes.weights.size else np.ones(votes.indices.shape)
    is_in_tie = _is_in_tie(votes, ties)
    weight_of_tie = weights[:, -1:] * is_in_tie.sum(axis=1, keepdims=True)
    # Everything is multiplied by the size of the tie. Dividing the shares by it would round them,
    # and could then decide a vote that is even.
    neighbor_weights = np.where(is_in_tie, 0, weights) * ties.n_rows.clip(1)
    class_weights = weight_of_tie * ties.targets
    class_codes = np.tile(np.arange(len(classes)), (n_queries, 1))
    extended = Votes(
        indices=np.hstack([codes.reshape(n_queries, -1), class_codes]),
        weights=np.hstack([neighbor_weights, class_weights]),
        distances=np.pad(votes.distances, [(0, 0), (0, len(classes))], mode="edge"),
    )
    return extended, np.arange(len(classes), dtype=np.int32)


def predict_classes(
    settings: VoteSettings, nearest: Candidates, ties: list[TieSums], classes: Array, tie_break: str
) -> Array:
    """Give each query's winning class."""
    votes, codes = _class_votes(settings, classes, nearest, ties)
    n_votes = votes.indices.shape[1]
    winners = elect(votes, codes, len(classes), np.array([n_votes]), tie_break, 1)
    return classes[winners[:, 0]]


def predict_probabilities(
    settings: VoteSettings, nearest: Candidates, ties: list[TieSums], classes: Array
) -> Array:
    """Give each class's share of each query's vote."""
    votes, codes = _class_votes(settings, classes, nearest, ties)
    n_queries, n_votes = votes.indices.shape
    probabilities = np.zeros((n_queries, len(classes)))
    class_probabilities(votes, codes, n_votes, 1, probabilities)
    return probabilities


def predict_targets(settings: VoteSettings, nearest: Candidates, of_shards: list[TieSums]) -> Array:
    """Give each query's mean target. The neighbours in a tie take the mean of the whole tie."""
    votes = _weigh(settings, nearest)
    n_queries, k = votes.indices.shape
    targets = nearest.targets[:, :k].reshape(n_queries, k, -1)
    ties = _whole_ties(of_shards)
    if ties is not None:
        tie_means = ties.targets / ties.n_rows.clip(1)
        is_in_tie = _is_in_tie(votes, ties)
        targets = np.where(is_in_tie[:, :, np.newaxis], tie_means[:, np.newaxis], targets)
    means = average(votes, targets.reshape(n_queries * k, -1), np.array([k]), 1)
    return means.reshape(n_queries, *nearest.targets.shape[2:])
