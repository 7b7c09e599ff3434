"""Gives each neighbour's vote its weight."""

from collections.abc import Callable

import numpy as np

from ..kernels._neighbors import Neighbors, Votes, inverse_distances, scaled_votes, weighted_votes
from ..kernels._runtime import Array, as_weights

Weights = str | Callable[[Array], Array] | None


def check_weights(weights: Weights, metric: str) -> None:
    """Refuse to weigh by the inverse of a distance that may be negative."""
    if weights == "distance" and metric == "inner_product":
        raise ValueError(
            'weights="distance" does not fit metric="inner_product", whose distances may be '
            'negative. Use "uniform" or a function, or metric="cosine".'
        )


def weigh_votes(
    neighbors: Neighbors,
    weights: Weights,
    k: int,
    shares_ties: bool,
    row_weights: Array | None = None,
) -> Votes:
    """Turn lists of neighbours into the votes that the kernels count.

    `weights` is the estimators' parameter, and `row_weights` has a further factor for each training
    row. With `shares_ties`, each list must hold all the rows that tie with its k-th.
    """
    distances, indices = neighbors
    if callable(weights):
        result = weights(distances[:, :k].copy())
        votes = weighted_votes(indices, checked_function_weights(result, distances[:, :k]))
        if shares_ties:
            votes = Votes(indices, _mean_weights_of_ties(distances, votes.weights))
    elif weights == "distance":
        votes = Votes(indices, inverse_distances(distances))
    elif weights in ("uniform", None):
        votes = Votes(indices)
    else:
        raise ValueError(f'weights must be "uniform", "distance" or a function, got {weights!r}.')

    if row_weights is not None:
        # Rows beyond the tie have no vote, and their weights must not set the scale of the others.
        has_vote = distances <= distances[:, [k - 1]]
        votes = scaled_votes(votes, np.where(has_vote, row_weights[indices], 0))
    if shares_ties:
        votes = votes._replace(distances=distances)
    return votes


def checked_vote_weights(result: object, shape: tuple[int, ...]) -> Array:
    """Check what a weights function returned, and give it as finite weights of this shape."""
    name = "The result of the weights function"
    try:
        weights = np.broadcast_to(np.asarray(result), shape).astype(np.float64, order="C")
    except ValueError as error:
        raise ValueError(
            f"{name} must be numbers that broadcast to shape {shape}: {error}"
        ) from error
    # As with "distance", neighbours of infinite weight outvote all the others.
    is_infinite = np.isposinf(weights)
    has_infinite = is_infinite.any(axis=1)
    weights[has_infinite] = is_infinite[has_infinite]
    return as_weights(weights, name, shape)


def checked_function_weights(result: object, distances: Array) -> Array:
    """Do as `checked_vote_weights`, and refuse a query whose neighbours all got the weight 0."""
    weights = checked_vote_weights(result, distances.shape)
    has_weight = weights.any(axis=1)
    if not has_weight.all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights: the weights function gave only "
            f"zeros for the distances {distances[has_weight.argmin()]}. Change that function."
        )
    return weights


def _mean_weights_of_ties(distances: Array, first_weights: Array) -> Array:
    """Spread the weights of the first k places over the whole lists.

    A function may weigh by rank, but tied rows have no order. So each gets the mean weight of
    those of the first k places that its tie covers. Rows beyond the last such tie get 0.
    """
    finite = np.minimum(distances, np.finfo(float).max)  # so that infinite distances tie as well
    starts_tie = np.diff(finite, prepend=np.nan) != 0
    tie_numbers = np.cumsum(starts_tie).reshape(distances.shape)  # distinct across the lists
    n_ties = tie_numbers[-1, -1] + 1

    first_ties = tie_numbers[:, : first_weights.shape[1]].ravel()
    totals = np.bincount(first_ties, first_weights.ravel(), minlength=n_ties)
    counts = np.bincount(first_ties, minlength=n_ties)
    return (totals / counts.clip(1))[tie_numbers]
