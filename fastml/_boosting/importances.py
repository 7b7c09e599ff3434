"""How much each feature matters to built-in trees."""

from collections.abc import Callable

import numpy as np

from ..kernels._boosting import LEAF, Forest
from ..kernels._runtime import Array
from .anatomy import Nodes, children_of, each_tree


def _shares(values: Array) -> Array:
    return values / (values.sum() or 1)


def _gains(tree: Forest, describe: Callable[[Forest], Nodes]) -> tuple[Array, Array]:
    """Give each split's feature, and the cost that it removed."""
    splits, left = np.flatnonzero(tree.feature != LEAF), children_of(tree)
    with np.errstate(all="ignore"):
        cost = describe(tree).cost
        removed = cost[splits] - cost[left[splits]] - cost[left[splits] + 1]
    return tree.feature[splits], np.nan_to_num(removed).clip(0)


def by_votes(
    forest: Forest, describe: Callable[[Forest], Nodes], votes: Array, n_features: int
) -> Array:
    """Share each tree's vote among its splits by the impurity removed, as scikit-learn does."""
    totals = np.zeros(n_features)
    for tree, vote in zip(each_tree(forest), votes, strict=False):
        if len(tree.feature) == 3:  # a stump's is all one feature's, unless everything goes left
            totals[tree.feature[0]] += vote * (
                tree.threshold[0] < np.inf or not tree.missing_left[0]
            )
        else:
            features, gains = _gains(tree, describe)
            np.add.at(totals, features, vote * _shares(gains))
    return _shares(totals)


def by_gains(
    forest: Forest, describe: Callable[[Forest], Nodes], weights: Array, n_features: int
) -> Array:
    """Add up the cost that each split removed, times its tree's weight."""
    totals = np.zeros(n_features)
    for tree, weight in zip(each_tree(forest), weights, strict=False):
        features, gains = _gains(tree, describe)
        with np.errstate(under="ignore"):
            np.add.at(totals, features, weight * gains)
    return _shares(totals)
