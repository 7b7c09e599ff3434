"""How boosters read weights, and how much weight each leaf of a fitted forest holds.

A weight says how many times its row counts. That matters wherever a sum of weights meets a fixed
number, such as `l2_regularization`. Weights that average less than 1 cannot be counts, so they are
read as relative, and scaled up.
"""

from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from ..kernels._boosting import Ensemble, Forest, bounds_of, leaves_before, some_trees
from ..kernels._runtime import Array

_LARGEST_SUMMED_WEIGHT = 1e100  # so that no sum of weights overflows
# Trees and rows are taken in blocks, whose leaf numbers fit in the cache.
_TREES_PER_BLOCK = 32
_ROWS_PER_BLOCK = 16384


def mean_weight(weights: Array) -> float:
    """Give the mean, even of weights whose sum would overflow."""
    heaviest = weights.max()
    with np.errstate(under="ignore"):
        return float(heaviest * (weights / heaviest).mean())


def scaled_up(weights: Array, min_mean: float) -> Array:
    """Scale weights up to a mean of `min_mean`, unless they already reach it."""
    if mean_weight(weights) >= min_mean:
        return weights
    relative = weights / weights.max()
    return relative * (min_mean / relative.mean())


def leaf_weight_sums(forest: Forest, X: Any, weights: Array, n_threads: int) -> Array:
    """Give, for each leaf of the forest, the summed weights of the rows of `X` that reach it."""
    weights = weights / max(weights.max() / _LARGEST_SUMMED_WEIGHT, 1.0)
    bounds = bounds_of(forest.feature)
    sums = []
    for trees in gen_batches(len(bounds) - 1, _TREES_PER_BLOCK):
        block = some_trees(forest, bounds, trees.start, trees.stop)
        sums.append(_block_weight_sums(block, X, weights, n_threads))
    return np.concatenate(sums)


def _block_weight_sums(forest: Forest, X: Any, weights: Array, n_threads: int) -> Array:
    # Each leaf votes its own number in its tree's column, so the scores name each row's leaves.
    leaves_per_tree = np.diff(leaves_before(bounds_of(forest.feature)))
    n_trees = len(leaves_per_tree)
    n_leaves = len(forest.output)
    leaf_numbers = np.arange(n_leaves, dtype=np.float64)[:, np.newaxis]
    tree_of_leaf = np.repeat(np.arange(n_trees), leaves_per_tree)
    finder = Ensemble(forest, leaf_numbers, tree_of_leaf, n_trees)

    sums = np.zeros(n_leaves)
    for rows in gen_batches(X.shape[0], _ROWS_PER_BLOCK):
        leaves = finder.votes_of(X[rows], slice(None), n_threads).astype(np.intp)
        sums += np.bincount(leaves.ravel(), weights[rows].repeat(n_trees), n_leaves)
    return sums
