"""The built-in trees, as they are stored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._runtime import Array

LEAF = -1  # the feature of a node that is a leaf


class Forest(NamedTuple):
    """Trees one after another, each level by level and from left to right.

    That order fixes their shape: within one tree, the children of the i-th split, counted from 0,
    are the nodes 2 i + 1 and 2 i + 2. No child is stored, so no stored number can point outside a
    tree, or form a loop.
    """

    feature: Array  # (n_nodes,) or LEAF
    threshold: Array  # (n_nodes,) a value that is at most this goes left
    missing_left: Array  # (n_nodes,)
    output: Array  # (n_leaves, n_outputs) a class's number, real votes, a mean, or a step
    n_rows: Array  # (n_leaves,) the training rows that reached each leaf
    # (n_leaves, any) of those rows: each class's weight, or their weight and their squared error.
    leaf_sums: Array


def tree_bounds(feature: Array) -> Array:
    """Give the node at which each tree starts, and the one after the last complete tree.

    A tree ends as soon as it has one more leaf than it has splits.
    """
    leaves_less_splits = np.append(0, np.where(feature == LEAF, 1, -1).cumsum())
    n_complete = np.maximum.accumulate(leaves_less_splits)
    return n_complete.searchsorted(np.arange(n_complete[-1] + 1))


def leaf_bounds(bounds: Array) -> Array:
    """Give the leaf at which each tree starts, and the number of leaves."""
    return (bounds + np.arange(len(bounds))) // 2


def tree_of_each_leaf(forest: Forest) -> Array:
    """Give the number of the tree that each leaf belongs to."""
    leaves_per_tree = np.diff(leaf_bounds(tree_bounds(forest.feature)))
    return np.repeat(np.arange(len(leaves_per_tree)), leaves_per_tree)


def left_children(feature: Array, bounds: Array) -> Array:
    """Give the left child of each split, and for each leaf the leaf itself."""
    is_split = feature != LEAF
    tree_of_node = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    # Every earlier split has added two nodes, and every earlier tree a root.
    children = 2 * np.cumsum(is_split) - 1 + tree_of_node
    return np.where(is_split, children, np.arange(len(feature)))


def splits_by_depth(feature: Array, bounds: Array) -> list[Array]:
    """List the splits at each depth, in all the trees together."""
    left = left_children(feature, bounds)
    levels: list[Array] = []
    nodes = bounds[:-1]
    while True:
        splits = nodes[feature[nodes] != LEAF]
        if splits.size == 0:
            return levels
        levels.append(splits)
        nodes = np.column_stack([left[splits], left[splits] + 1]).ravel()


def select_trees(forest: Forest, bounds: Array, start: int, stop: int) -> Forest:
    """Give a range of the trees."""
    nodes = slice(bounds[start], bounds[stop])
    leaves = slice((nodes.start + start) // 2, (nodes.stop + stop) // 2)  # as in `leaf_bounds`
    return Forest(
        feature=forest.feature[nodes],
        threshold=forest.threshold[nodes],
        missing_left=forest.missing_left[nodes],
        output=forest.output[leaves],
        n_rows=forest.n_rows[leaves],
        leaf_sums=forest.leaf_sums[leaves],
    )


def join_forests(forests: Sequence[Forest]) -> Forest:
    """Put forests one after another."""
    if len(forests) == 1:
        return forests[0]
    return Forest(*map(np.concatenate, zip(*forests, strict=True)))


def from_stumps(feature: Array, threshold: Array, missing_left: Array, sides: Array) -> Forest:
    """Make a forest of stumps whose outputs are `sides`, shaped (n_stumps, 2, ...), left first."""

    def with_two_leaves(of_roots: Array, of_leaves: object) -> Array:
        return np.column_stack([of_roots, np.full((len(of_roots), 2), of_leaves)]).ravel()

    n_leaves = 2 * len(sides)
    return Forest(
        feature=with_two_leaves(feature, LEAF),
        threshold=with_two_leaves(threshold, 0.0),
        missing_left=with_two_leaves(missing_left, False),
        output=sides.reshape(n_leaves, -1).astype(np.float64),
        n_rows=np.zeros(n_leaves, np.int64),
        leaf_sums=np.zeros((n_leaves, 0)),
    )
