"""Built-in trees, as columns for storing and as an ensemble for scoring."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from .._base import require
from ..kernels._boosting import (
    LEAF,
    Ensemble,
    Forest,
    bounds_of,
    from_stumps,
    leaves_before,
    on_common_grid,
)
from ..kernels._runtime import Array, as_indices


def min_leaf_rows(min_samples_leaf: float, n_rows: int) -> int:
    """Give the fewest rows in a leaf. A fraction is of `n_rows`, and is rounded up."""
    if isinstance(min_samples_leaf, Integral):
        return int(min_samples_leaf)
    return math.ceil(min_samples_leaf * n_rows)


def tally_width(n_classes: int, real: bool) -> int:
    """Count the weights that a leaf of a classifier holds."""
    return 2 * n_classes if real and n_classes > 2 else max(n_classes, 2)


def from_version_1(stumps: dict[str, Array], n_classes: int, real: bool) -> dict[str, Array]:
    """Convert stumps that were stored with their `sides` alone, and no tallies."""
    sides, splits = stumps["sides"], [stumps[name] for name in Forest._fields[:3]]
    per_class = (n_classes,) * (real and n_classes > 2)
    is_whole = all(column.shape == sides.shape[:1] for column in splits)
    require(is_whole and sides.shape[1:] == (2, *per_class), "its stumps are incomplete")
    forest = from_stumps(splits[0], splits[1], splits[2], sides)
    tally = np.zeros((len(forest.output), tally_width(n_classes, real)))
    return forest._replace(tally=tally)._asdict()


def checked_forest(columns: Any, n_features: int, n_outputs: int, width: int) -> Forest:
    """Refuse stored trees that could not have come from a fit."""
    require(set(columns) == set(Forest._fields), "its trees are incomplete")
    forest = Forest(**columns)
    kinds = [column.dtype.kind for column in forest]
    require(kinds == list("ifbfif"), "a tree is mistyped")
    as_indices(forest.feature.astype(np.int64) - LEAF, "The stored features", 1, n_features - LEAF)
    n_nodes, n_leaves = len(forest.feature), int((forest.feature == LEAF).sum())
    shapes = [(n_nodes,)] * 3 + [(n_leaves, n_outputs), (n_leaves,), (n_leaves, width)]
    is_whole = 0 < n_nodes == bounds_of(forest.feature)[-1] < 2**32
    require(is_whole and [column.shape for column in forest] == shapes, "its trees are incomplete")
    require(not np.isnan(forest.threshold).any(), "a threshold is NaN")
    require(np.isfinite(forest.output).all(), "a leaf's output is not finite")
    require(forest.tally.min() >= 0 and forest.n_rows.min() >= 0, "a leaf's weight is not a weight")
    return forest


def class_scores(codes: Array, n_classes: int) -> Array:
    """Give what a vote of 1 for each of `codes` adds to the scores, along a new last axis."""
    if n_classes == 2:
        return 2.0 * codes[..., np.newaxis] - 1
    return (codes[..., np.newaxis] == np.arange(n_classes)).astype(np.float64)


def _leaf_votes(forest: Forest, weights: Array, n_classes: int, real: bool) -> Array:
    """Give what each leaf adds to the scores, on the log-odds scale."""
    n_leaves = np.diff(leaves_before(bounds_of(forest.feature)))
    votes = np.repeat(weights[: len(n_leaves)], n_leaves)[:, np.newaxis]
    return votes * (2 * forest.output if real else 2 * forest.output - 1 if n_classes == 2 else 1)


def ensemble_of(forest: Forest, weights: Array, n_classes: int, real: bool) -> Ensemble:
    """Prepare a classifier's trees for scoring."""
    votes = on_common_grid(forest, _leaf_votes(forest, weights, n_classes, real))
    if real or n_classes == 2:
        return Ensemble(forest, votes)
    return Ensemble(forest, votes, forest.output[:, 0].astype(np.uint32), n_classes)


def swings_of(forest: Forest, weights: Array, n_classes: int, real: bool) -> Array:
    """Give the most that each tree can move a margin."""
    votes = _leaf_votes(forest, weights, n_classes, real)
    reach = np.ptp(votes, axis=1) if votes.shape[1] > 1 else np.abs(votes[:, 0])
    return np.maximum.reduceat(reach, leaves_before(bounds_of(forest.feature))[:-1])


def winners(scores: Array) -> Array:
    """Give the class number that scores choose; among ties, the lowest."""
    return (scores[:, 0] > 0).view(np.uint8) if scores.shape[1] == 1 else scores.argmax(axis=1)
