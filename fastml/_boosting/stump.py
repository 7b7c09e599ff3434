"""Built-in stumps, one by one for reading and as columns for storing and scoring."""

import numpy as np

from .._base import require
from ..kernels._boosting import Ensemble, Stump, Stumps
from ..kernels._runtime import Array, as_indices


def to_columns(stumps: Stumps) -> dict[str, Array]:
    """Give stumps as they are stored. Their `sides` hold two class numbers, or two votes."""
    return {
        name: getattr(stumps, name) for name in ("feature", "threshold", "missing_left", "sides")
    }


def check_columns(columns: dict[str, Array], n_features: int, n_classes: int, real: bool) -> None:
    """Refuse stored stumps that could not have come from a fit."""
    shape = as_indices(columns["feature"], "The stored features", 1, n_features).shape
    threshold, missing_left, sides = (columns[n] for n in ("threshold", "missing_left", "sides"))
    is_whole = shape[0] and threshold.shape == missing_left.shape == shape
    require(is_whole, "its stumps are incomplete")
    require(threshold.dtype == np.float64 and missing_left.dtype == bool, "a stump is mistyped")
    require(not np.isnan(threshold).any(), "a threshold is NaN")
    per_class = (n_classes,) * (real and n_classes > 2)
    require(sides.shape == (*shape, 2, *per_class), "its votes and classes do not match")
    if real:
        require(np.isfinite(sides).all(), "a vote is not finite")
    else:
        as_indices(sides, "The stored votes", 2, n_classes)


def readable(columns: dict[str, Array], classes: Array, real: bool) -> list[Stump]:
    """Give the stumps one by one."""
    sides = columns["sides"] if real else classes[columns["sides"]]
    is_plain = sides.ndim == 2 and sides.dtype.kind not in "mM"
    places = (columns[name].tolist() for name in ("feature", "threshold", "missing_left"))
    return [
        Stump(feature, threshold, left, right, missing_left)
        for feature, threshold, missing_left, (left, right) in zip(
            *places, sides.tolist() if is_plain else sides, strict=True
        )
    ]


def class_scores(codes: Array, n_classes: int) -> Array:
    """Give what a vote of 1 for each of `codes` adds to the scores, along a new last axis."""
    if n_classes == 2:
        return 2.0 * codes[..., np.newaxis] - 1
    return (codes[..., np.newaxis] == np.arange(n_classes)).astype(np.float64)


def stump_votes(columns: dict[str, Array], weights: Array, n_classes: int, real: bool) -> Array:
    """Give what each side of each stump adds to the scores, on the log-odds scale."""
    sides = columns["sides"]
    votes = 2 * sides.reshape(len(sides), 2, -1) if real else class_scores(sides, n_classes)
    return votes * weights[: len(sides), np.newaxis, np.newaxis]


def ensemble_of(columns: dict[str, Array], votes: Array) -> Ensemble:
    """Prepare stumps for scoring."""
    return Ensemble(columns["feature"], columns["threshold"], columns["missing_left"], votes)


def winners(scores: Array) -> Array:
    """Give the class number that scores choose; among ties, the lowest."""
    return (scores[:, 0] > 0).view(np.uint8) if scores.shape[1] == 1 else scores.argmax(axis=1)
