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


def weigh_neighbors(neighbors: Neighbors, weights: Weights) -> Votes:
    """Weigh each neighbour's vote."""
    if callable(weights):
        return weighted_votes(neighbors.indices, _custom_weights(weights, neighbors.distances))
    if weights == "distance":
        return Votes(neighbors.indices, inverse_distances(neighbors.distances))
    if weights in ("uniform", None):
        return Votes(neighbors.indices)
    raise ValueError(f'weights must be "uniform", "distance" or a function, got {weights!r}.')
