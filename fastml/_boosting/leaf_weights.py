"""Sums the sample weights in each leaf of a fitted forest.

The learner only counts a leaf's rows. SHAP values need its weight, so that a row of weight 9 is
explained as nine rows would be.
"""

from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from ..kernels._boosting import Ensemble, Forest
from ..kernels._runtime import Array
from .dataset import Dataset
from .trees import count_trees, leaves_per_tree, slice_trees

_LARGEST_SUMMED_WEIGHT = 1e100  # so that no sum of weights overflows
# Trees and rows are taken in blocks, which bounds the memory for their leaf numbers.
_TREES_PER_BLOCK = 32
_ROWS_PER_BLOCK = 16384


def leaf_weights(
    forest: Forest, training: Dataset, n_earlier_trees: int, earlier: Array | None, n_threads: int
) -> Array | None:
    """Give each leaf's sum of sample weights, or None if no tree was fitted with weights.

    After a warm start, the first `n_earlier_trees` keep the weights that they had, `earlier`.
    """
    sample_weights = training.sample_weights
    is_weighted = sample_weights is not None and (sample_weights != 1).any()
    if earlier is None and not is_weighted:
        return None

    sums = forest.n_rows.astype(np.float64)
    if earlier is not None:
        n_kept = min(len(earlier), len(sums))  # early stopping may have dropped some of them
        sums[:n_kept] = earlier[:n_kept]
    n_trees = count_trees(forest)
    if sample_weights is not None and n_earlier_trees < n_trees:
        new_trees = slice_trees(forest, n_earlier_trees, n_trees)
        new_sums = _weight_sums(new_trees, training.X, sample_weights, n_threads)
        sums[-len(new_sums) :] = new_sums
    return sums


def _weight_sums(forest: Forest, X: Any, weights: Array, n_threads: int) -> Array:
    weights = weights / max(weights.max() / _LARGEST_SUMMED_WEIGHT, 1.0)
    sums = []
    for trees in gen_batches(count_trees(forest), _TREES_PER_BLOCK):
        block = slice_trees(forest, trees.start, trees.stop)
        sums.append(_block_weight_sums(block, X, weights, n_threads))
    return np.concatenate(sums)


def _block_weight_sums(forest: Forest, X: Any, weights: Array, n_threads: int) -> Array:
    # Each leaf votes its own number in its tree's column, so the scores name each row's leaves.
    n_trees = count_trees(forest)
    n_leaves = len(forest.output)
    leaf_numbers = np.arange(n_leaves, dtype=np.float64)[:, np.newaxis]
    tree_of_leaf = np.repeat(np.arange(n_trees), leaves_per_tree(forest))
    leaf_finder = Ensemble(forest, leaf_numbers, tree_of_leaf, n_trees)

    sums = np.zeros(n_leaves)
    for rows in gen_batches(X.shape[0], _ROWS_PER_BLOCK):
        leaves = leaf_finder.scores(X[rows], n_threads).astype(np.intp)
        sums += np.bincount(leaves.ravel(), weights[rows].repeat(n_trees), n_leaves)
    return sums
