"""Statistics of every node of a built-in tree.

A forest stores statistics only for its leaves. Those of the splits are summed from them here, for
feature importances and for the scikit-learn form of a tree.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..kernels._boosting import (
    LEAF,
    Forest,
    left_children,
    select_trees,
    splits_by_depth,
    tree_bounds,
)
from ..kernels._runtime import Array

_SMALLEST_WEIGHT = 1e-300  # so that nothing is divided by zero


class NodeStatistics(NamedTuple):
    """An entry for each node of one tree."""

    weight: Array
    cost: Array  # if it were a leaf: its weight times its Gini impurity or variance, or its Z
    value: Array  # (n_nodes, n_values) the classes' fractions, the votes, or the mean


def each_tree(forest: Forest) -> Iterator[Forest]:
    """Yield each tree as a forest of its own."""
    bounds = tree_bounds(forest.feature)
    for tree in range(len(bounds) - 1):
        yield select_trees(forest, bounds, tree, tree + 1)


def _bounds_of_one(tree: Forest) -> Array:
    return np.array([0, len(tree.feature)])


def left_child_numbers(tree: Forest) -> Array:
    """Give each split's left child, which its right child follows. A leaf gets its own number."""
    return left_children(tree.feature, _bounds_of_one(tree))


def subtree_sums(tree: Forest, leaf_values: Array) -> Array:
    """Give, for each node, the sum of the values of the leaves below it."""
    left = left_child_numbers(tree)
    sums = np.zeros((len(tree.feature), *leaf_values.shape[1:]))
    sums[tree.feature == LEAF] = leaf_values
    for splits in reversed(splits_by_depth(tree.feature, _bounds_of_one(tree))):
        sums[splits] = sums[left[splits]] + sums[left[splits] + 1]
    return sums


def _weights_and_means(tree: Forest, leaf_weights: Array) -> tuple[Array, Array]:
    """Give each node's weight, and the weighted mean of the outputs of its leaves."""
    leaf_weights = np.maximum(leaf_weights, _SMALLEST_WEIGHT)[:, np.newaxis]
    weights = subtree_sums(tree, leaf_weights)
    root_weight = weights[0]
    # The weights are divided by the root's first, so that a sum of huge outputs cannot overflow.
    means = subtree_sums(tree, leaf_weights / root_weight * tree.output) * (root_weight / weights)
    means[tree.feature == LEAF] = tree.output
    return weights[:, 0], means


def discrete_nodes(tree: Forest) -> NodeStatistics:
    """Describe a tree of discrete AdaBoost, whose leaves store the weight of each class."""
    leaf_class_weights = tree.leaf_sums.copy()
    # A leaf's class may have won a tie with slightly less weight, and must still be the heaviest.
    leaves = np.arange(len(tree.output))
    leaf_classes = tree.output[:, 0].astype(np.int64)
    heaviest = np.maximum(leaf_class_weights.max(axis=1), _SMALLEST_WEIGHT)
    leaf_class_weights[leaves, leaf_classes] = heaviest

    class_weights = subtree_sums(tree, leaf_class_weights)
    weight = class_weights.sum(axis=1)
    fractions = class_weights / weight[:, np.newaxis]
    gini = (fractions * (1 - fractions)).sum(axis=1)
    return NodeStatistics(weight, weight * gini, fractions)


def real_nodes(tree: Forest) -> NodeStatistics:
    """Describe a tree of real AdaBoost, whose leaves store the weight against and for each vote."""
    against, in_favour = np.hsplit(subtree_sums(tree, tree.leaf_sums), 2)
    normalizer = 2 * np.sqrt(against * in_favour).sum(axis=1)
    weight, votes = _weights_and_means(tree, tree.leaf_sums.sum(axis=1))
    return NodeStatistics(weight, normalizer, votes)


def regression_nodes(tree: Forest) -> NodeStatistics:
    """Describe a regression tree, whose leaves store their weight and their squared error."""
    leaf_weights, leaf_errors = tree.leaf_sums.T
    weight, means = _weights_and_means(tree, leaf_weights)
    # Squares are taken around the root's mean, which keeps their precision if targets are large.
    leaf_squares = ((tree.output - means[0]) ** 2).sum(axis=1)
    node_squares = ((means - means[0]) ** 2).sum(axis=1)
    squares_around_root = subtree_sums(tree, leaf_errors + leaf_weights * leaf_squares)
    squared_error = np.maximum(squares_around_root - weight * node_squares, 0)
    return NodeStatistics(weight, squared_error, means)
