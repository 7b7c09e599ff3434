"""What a built-in tree's leaves say about each of its nodes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..kernels._boosting import LEAF, Forest, bounds_of, left_children, levels_of, some_trees
from ..kernels._runtime import Array

_TINY = 1e-300


class Nodes(NamedTuple):
    """The nodes of one tree."""

    weight: Array
    cost: Array  # as a leaf: the weight times the Gini impurity or the variance, or its part of Z
    value: Array  # (n_nodes, n_values) the classes' shares, votes, or a mean


def each_tree(forest: Forest) -> Iterator[Forest]:
    """Yield the trees one by one."""
    bounds = bounds_of(forest.feature)
    return (some_trees(forest, bounds, tree, tree + 1) for tree in range(len(bounds) - 1))


def children_of(tree: Forest) -> Array:
    """Give the left child of each split, and each leaf itself."""
    return left_children(tree.feature, np.array([0, len(tree.feature)]))


def summed(tree: Forest, of_leaves: Array) -> Array:
    """Give each node the sum over the leaves below it."""
    sums, left = np.zeros((len(tree.feature), *of_leaves.shape[1:])), children_of(tree)
    sums[tree.feature == LEAF] = of_leaves
    for splits in reversed(levels_of(tree.feature, np.array([0, len(left)]))):
        sums[splits] = sums[left[splits]] + sums[left[splits] + 1]
    return sums


def _means(tree: Forest, weights: Array) -> tuple[Array, Array]:
    """Give each node's weight, and its weighted mean of the leaves' outputs."""
    leaves = np.maximum(weights, _TINY)[:, np.newaxis]
    weight = summed(tree, leaves)
    means = summed(tree, leaves / weight[0] * tree.output) * (weight[0] / weight)
    means[tree.feature == LEAF] = tree.output
    return weight[:, 0], means


def of_classes(tree: Forest) -> Nodes:
    """Describe a tree of the discrete algorithm."""
    own = np.arange(len(tree.tally)), tree.output[:, 0].astype(np.int64)
    leaves = tree.tally.copy()
    leaves[own] = np.maximum(leaves.max(axis=1), _TINY)  # it may have won a tie by less
    tallies = summed(tree, leaves)
    weight = tallies.sum(axis=1)
    shares = tallies / weight[:, np.newaxis]
    return Nodes(weight, weight * (shares * (1 - shares)).sum(axis=1), shares)


def of_votes(tree: Forest) -> Nodes:
    """Describe a tree of the real algorithm."""
    against, in_favour = np.hsplit(summed(tree, tree.tally), 2)
    weight, votes = _means(tree, tree.tally.sum(axis=1))
    return Nodes(weight, 2 * np.sqrt(against * in_favour).sum(axis=1), votes)


def of_means(tree: Forest) -> Nodes:
    """Describe a regression tree."""
    weight, means = _means(tree, tree.tally[:, 0])
    offsets, leaf_offsets = means[:, 0] - means[0, 0], tree.output[:, 0] - means[0, 0]
    squares = summed(tree, tree.tally[:, 1] + tree.tally[:, 0] * leaf_offsets**2)
    return Nodes(weight, np.maximum(squares - weight * offsets**2, 0), means)
