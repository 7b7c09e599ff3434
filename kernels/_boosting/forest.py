"""Built-in trees, as they are stored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._runtime import Array

LEAF = -1


class Forest(NamedTuple):
    """Trees one after another, each level by level and from left to right.

    That order fixes their shape: in one tree, the children of the i-th split, counted from 0, are
    the nodes 2 i + 1 and 2 i + 2. So no stored number can point outside a tree, or form a loop.
    """

    feature: Array  # (n_nodes,) or LEAF
    threshold: Array  # (n_nodes,) a value that does not exceed it goes left
    missing_left: Array  # (n_nodes,)
    output: Array  # (n_leaves, n_outputs) a class's number, votes, or a mean
    n_rows: Array  # (n_leaves,) of those in training
    tally: Array  # (n_leaves, width) their weights; for regression, their weight and squared error


def bounds_of(feature: Array) -> Array:
    """Give the node at which each tree starts, and the one after the last whole tree."""
    surplus = np.maximum.accumulate(np.append(0, np.where(feature == LEAF, 1, -1).cumsum()))
    return surplus.searchsorted(np.arange(surplus[-1] + 1))


def leaves_before(bounds: Array) -> Array:
    """Give the leaf at which each tree starts: each has one more than it has splits."""
    return (bounds + np.arange(len(bounds))) // 2


def left_children(feature: Array, bounds: Array) -> Array:
    """Give the left child of each split, and each leaf itself."""
    is_split, trees = feature != LEAF, np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    return np.where(is_split, 2 * np.cumsum(is_split) - 1 + trees, np.arange(len(feature)))


def levels_of(feature: Array, bounds: Array) -> list[Array]:
    """List the splits at each depth, in all the trees together."""
    levels, nodes, left = [], bounds[:-1], left_children(feature, bounds)
    while (nodes := nodes[feature[nodes] != LEAF]).size:
        levels.append(nodes)
        nodes = (left[nodes, np.newaxis] + [0, 1]).ravel()
    return levels


def some_trees(forest: Forest, bounds: Array, start: int, stop: int) -> Forest:
    """Give consecutive trees."""
    nodes = slice(bounds[start], bounds[stop])
    leaves = slice((nodes.start + start) // 2, (nodes.stop + stop) // 2)
    return Forest(*(array[nodes] for array in forest[:3]), *(array[leaves] for array in forest[3:]))


def joined(forests: Sequence[Forest]) -> Forest:
    """Put forests one after another."""
    return Forest(*map(np.concatenate, zip(*forests, strict=True)))


def from_stumps(feature: Array, threshold: Array, missing_left: Array, sides: Array) -> Forest:
    """Make a forest of stumps whose `sides` are shaped (n_stumps, 2, ...), with no tallies."""

    def with_leaves(splits: Array, filler: object) -> Array:
        return np.column_stack([splits, np.full((len(splits), 2), filler)]).ravel()

    outputs = sides.reshape(2 * len(sides), -1).astype(np.float64)
    nodes = (
        with_leaves(feature, LEAF),
        with_leaves(threshold, 0.0),
        with_leaves(missing_left, False),
    )
    return Forest(*nodes, outputs, np.zeros(len(outputs), np.int64), np.zeros((len(outputs), 0)))
