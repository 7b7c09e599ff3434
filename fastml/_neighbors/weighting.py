"""Weighs the neighbours' votes."""

from collections.abc import Callable

import numpy as np

from ..kernels._neighbors import Neighbors, Votes, inverse_distances, weighted_votes
from ..kernels._runtime import Array, as_weights

Weights = str | Callable[[Array], Array] | None


def checked_result(result: object, shape: tuple[int, ...]) -> Array:
    """Check what a weights function gave for some lists of neighbours."""
    name = "The result of the weights function"
    try:
        weights = np.broadcast_to(np.asarray(result), shape).astype(np.float64, order="C")
    except ValueError as error:
        raise ValueError(
            f"{name} must be numbers that broadcast to shape {shape}: {error}"
        ) from error
    infinite = np.isposinf(weights)  # as with "distance", such weights outvote the rest
    rows = infinite.any(axis=1)
    weights[rows] = infinite[rows]
    return as_weights(weights, name, shape)


def _custom_weights(function: Callable[[Array], Array], distances: Array) -> Array:
    weights = checked_result(function(distances), distances.shape)
    if not weights.any(axis=1).all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Change the weights function."
        )
    return weights


def check_weights(weights: Weights, metric: str) -> None:
    """Refuse to weigh by the inverse of a distance that may be negative."""
    if weights == "distance" and metric == "inner_product":
        raise ValueError(
            'weights="distance" does not fit metric="inner_product", whose distances may be '
            'negative. Use "uniform" or a function, or metric="cosine".'
        )


def _shared_weights(distances: Array, places: Array) -> Array:
    """Give tied rows the mean weight of the first places, as far as their tie has any."""
    ties = np.cumsum(np.diff(distances, prepend=np.nan) != 0).reshape(distances.shape)
    firsts, size = ties[:, : places.shape[1]].ravel(), ties[-1, -1] + 1
    counts = np.bincount(firsts, minlength=size).clip(1)
    return (np.bincount(firsts, places.ravel(), size) / counts)[ties]


def weigh_neighbors(neighbors: Neighbors, weights: Weights, n_shared: int = 0) -> Votes:
    """Weigh each neighbour's vote. If so many places are shared, a function sees only those."""
    distances, votes = neighbors.distances, Votes(neighbors.indices)
    if callable(weights):
        given = _custom_weights(weights, distances[:, : n_shared or None].copy())
        votes = weighted_votes(votes.indices, given)
        if n_shared:
            finite = np.minimum(distances, np.finfo(float).max)
            votes = Votes(votes.indices, _shared_weights(finite, votes.weights))
    elif weights == "distance":
        votes = Votes(votes.indices, inverse_distances(distances))
    elif weights not in ("uniform", None):
        raise ValueError(f'weights must be "uniform", "distance" or a function, got {weights!r}.')
    return votes._replace(distances=distances) if n_shared else votes
