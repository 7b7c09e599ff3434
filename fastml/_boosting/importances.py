"""Feature importances of built-in trees. They sum to 1, or are all 0 if no split helped."""

from collections.abc import Callable

import numpy as np

from ..kernels._boosting import LEAF, Forest
from ..kernels._runtime import Array
from .node_statistics import NodeStatistics, each_tree, left_child_numbers
from .trees import NODES_PER_STUMP

NodeDescriber = Callable[[Forest], NodeStatistics]


def importances_by_vote(
    forest: Forest, describe: NodeDescriber, votes: Array, n_features: int
) -> Array:
    """Divide each tree's vote among its splits by their gains, as scikit-learn's AdaBoost does."""
    totals = np.zeros(n_features)
    for tree, vote in zip(each_tree(forest), votes, strict=True):
        if len(tree.feature) == NODES_PER_STUMP:
            # Its one feature gets the whole vote, unless the stump ignores that feature.
            sends_all_left = tree.threshold[0] == np.inf and tree.missing_left[0]
            if not sends_all_left:
                totals[tree.feature[0]] += vote
        else:
            features, gains = _split_gains(tree, describe)
            np.add.at(totals, features, vote * _normalized(gains))
    return _normalized(totals)


def importances_by_gain(
    forest: Forest, describe: NodeDescriber, tree_weights: Array, n_features: int
) -> Array:
    """Add up the gains of each feature's splits, each times the weight of its tree."""
    totals = np.zeros(n_features)
    for tree, weight in zip(each_tree(forest), tree_weights, strict=True):
        features, gains = _split_gains(tree, describe)
        with np.errstate(under="ignore"):
            np.add.at(totals, features, weight * gains)
    return _normalized(totals)


def _split_gains(tree: Forest, describe: NodeDescriber) -> tuple[Array, Array]:
    """Give each split's feature, and its gain: the cost of its node less that of its children."""
    splits = np.flatnonzero(tree.feature != LEAF)
    left = left_child_numbers(tree)[splits]
    with np.errstate(all="ignore"):
        cost = describe(tree).cost
        gains = cost[splits] - cost[left] - cost[left + 1]
    return tree.feature[splits], np.nan_to_num(gains).clip(0)


def _normalized(values: Array) -> Array:
    return values / (values.sum() or 1)
