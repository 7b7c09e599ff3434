"""Checks stored built-in trees, and prepares those of an AdaBoost classifier for scoring.

In the discrete algorithm, a leaf's output is the number of a class. In the real algorithm it is a
vote: one for two classes, and otherwise one for each class.
"""

import math
from numbers import Integral
from typing import Any

import numpy as np

from .._base import require
from ..kernels._boosting import (
    LEAF,
    Ensemble,
    Forest,
    from_stumps,
    leaf_bounds,
    on_common_grid,
    select_trees,
    tree_bounds,
)
from ..kernels._runtime import Array, as_indices

NODES_PER_STUMP = 3
_MAX_NODES = 2**32  # the kernels number nodes in 32 bits


def min_leaf_rows(min_samples_leaf: float, n_rows: int) -> int:
    """Give the fewest rows in a leaf. A fraction is of `n_rows`, and is rounded up."""
    if isinstance(min_samples_leaf, Integral):
        return int(min_samples_leaf)
    return math.ceil(min_samples_leaf * n_rows)


def count_trees(forest: Forest) -> int:
    """Count the trees of a forest, each of which has one more leaf than it has splits."""
    n_leaves = len(forest.output)
    n_splits = len(forest.feature) - n_leaves
    return n_leaves - n_splits


def leaves_per_tree(forest: Forest) -> Array:
    """Count the leaves of each tree."""
    return np.diff(leaf_bounds(tree_bounds(forest.feature)))


def slice_trees(forest: Forest, start: int, stop: int) -> Forest:
    """Give the trees from `start` up to `stop`."""
    return select_trees(forest, tree_bounds(forest.feature), start, stop)


def checked_forest(fields: Any, n_features: int, n_outputs: int, n_leaf_sums: int) -> Forest:
    """Make a forest of its stored fields, and refuse one that no fit could have produced.

    The kernels have no bounds checks, so this is what keeps a damaged file from crashing them.
    """
    require(set(fields) == set(Forest._fields), "its trees are incomplete")
    forest = Forest(**fields)
    _require_kind("i", forest.feature, forest.n_rows)
    _require_kind("f", forest.threshold, forest.output, forest.leaf_sums)
    _require_kind("b", forest.missing_left)
    # Shifted so that LEAF is 0, each entry must be an index into the features and that one more.
    as_indices(forest.feature.astype(np.int64) - LEAF, "The stored features", 1, n_features - LEAF)

    n_nodes = len(forest.feature)
    n_leaves = int((forest.feature == LEAF).sum())
    is_complete = (
        0 < n_nodes < _MAX_NODES
        and tree_bounds(forest.feature)[-1] == n_nodes  # the last tree ends with the last node
        and forest.threshold.shape == (n_nodes,)
        and forest.missing_left.shape == (n_nodes,)
        and forest.output.shape == (n_leaves, n_outputs)
        and forest.n_rows.shape == (n_leaves,)
        and forest.leaf_sums.shape == (n_leaves, n_leaf_sums)
    )
    require(is_complete, "its trees are incomplete")
    require(not np.isnan(forest.threshold).any(), "a threshold is NaN")
    require(np.isfinite(forest.output).all(), "a leaf's output is not finite")
    has_valid_weights = forest.leaf_sums.min() >= 0 and forest.n_rows.min() >= 0
    require(has_valid_weights, "a leaf's weight is negative or NaN")
    return forest


def _require_kind(kind: str, *arrays: Array) -> None:
    require(all(array.dtype.kind == kind for array in arrays), "a tree is mistyped")


def has_vote_per_class(n_classes: int, real: bool) -> bool:
    """Say whether the algorithm is AdaBoost.MH, whose leaves vote on every class."""
    return real and n_classes > 2


def count_leaf_sums(n_classes: int, real: bool) -> int:
    """Count the sums of weights that a leaf of an AdaBoost classifier stores."""
    if has_vote_per_class(n_classes, real):
        return 2 * n_classes  # the weight against each class, and the weight for it
    return max(n_classes, 2)


def from_version_1(stumps: dict[str, Array], n_classes: int, real: bool) -> dict[str, Array]:
    """Convert the stumps of format 1, which stored two outputs each and no sums of weights."""
    sides = stumps["sides"]
    feature = stumps["feature"]
    threshold = stumps["threshold"]
    missing_left = stumps["missing_left"]
    side_shape = (n_classes,) if has_vote_per_class(n_classes, real) else ()
    has_all_splits = feature.shape == threshold.shape == missing_left.shape == sides.shape[:1]
    require(has_all_splits and sides.shape[1:] == (2, *side_shape), "its stumps are incomplete")
    forest = from_stumps(feature, threshold, missing_left, sides)
    leaf_sums = np.zeros((len(forest.output), count_leaf_sums(n_classes, real)))
    return forest._replace(leaf_sums=leaf_sums)._asdict()


def class_scores(codes: Array, n_classes: int) -> Array:
    """Give what a vote of 1 for each of the class numbers adds to the scores, on a new axis."""
    if n_classes == 2:
        return 2.0 * codes[..., np.newaxis] - 1
    return (codes[..., np.newaxis] == np.arange(n_classes)).astype(np.float64)


def _leaf_votes(forest: Forest, tree_votes: Array, n_classes: int, real: bool) -> Array:
    """Give what each leaf adds to the scores, on the log-odds scale."""
    votes = np.repeat(tree_votes, leaves_per_tree(forest))[:, np.newaxis]
    if real:
        return votes * (2 * forest.output)  # an output is half of the log-odds
    if n_classes == 2:
        return votes * (2 * forest.output - 1)  # classes 0 and 1 become -1 and +1
    return votes  # which go to the column of the leaf's class


def ensemble_of(forest: Forest, tree_votes: Array, n_classes: int, real: bool) -> Ensemble:
    """Prepare the trees of an AdaBoost classifier for scoring."""
    votes = on_common_grid(forest, _leaf_votes(forest, tree_votes, n_classes, real))
    if real or n_classes == 2:
        return Ensemble(forest, votes)
    leaf_classes = forest.output[:, 0].astype(np.uint32)
    return Ensemble(forest, votes, leaf_classes, n_classes)


def max_margin_changes(forest: Forest, tree_votes: Array, n_classes: int, real: bool) -> Array:
    """Give the most that each tree can change the difference between two classes' scores."""
    votes = _leaf_votes(forest, tree_votes, n_classes, real)
    leaf_changes = np.ptp(votes, axis=1) if votes.shape[1] > 1 else np.abs(votes[:, 0])
    first_leaves = leaf_bounds(tree_bounds(forest.feature))[:-1]
    return np.maximum.reduceat(leaf_changes, first_leaves)


def best_classes(scores: Array) -> Array:
    """Give the number of each row's class with the highest score. A tie goes to the lowest."""
    if scores.shape[1] == 1:  # two classes share one score, in favour of the second
        return (scores[:, 0] > 0).view(np.uint8)
    return scores.argmax(axis=1)
