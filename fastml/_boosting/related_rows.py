"""Finds the rows that must be held out together, and deals them into folds.

Those are the rows of one group, and the copies of one row. A model that had trained on a copy of a
held-out row would look more accurate than it is.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..kernels._runtime import Array, is_sparse
from .dataset import Dataset
from .folds import row_hashes

# With so many rows for each possible combination of values, rows are equal by chance.
_ROWS_PER_COMBINATION = 3


def related_sets(dataset: Dataset) -> Array:
    """Number the sets of related rows from 0, and give each row's set.

    Without groups, the numbers of sets of copies depend only on their values. So neither the order
    of the rows matters, nor whether a row is repeated or has a weight.
    """
    _, first_rows, copies = np.unique(row_hashes(dataset.X), return_index=True, return_inverse=True)
    if _are_equal_by_chance(dataset, first_rows, copies):
        copies = np.arange(len(copies))
    if dataset.groups is None:
        return copies
    sets = _linked(dataset.groups, copies)
    if 2 * np.bincount(sets).max() > len(sets):  # a few equal rows can link most of the groups
        sets = dataset.groups
    return in_order_of_rows(sets)


def _are_equal_by_chance(dataset: Dataset, first_rows: Array, copies: Array) -> bool:
    """Say whether equal rows are separate observations, as they are in a table of few columns.

    Those must not be held out together. Every held-out row would be of a kind that the model has
    never seen, and it could show nothing of what it has learned.
    """
    n_rows = len(copies)
    has_other_target = dataset.y != dataset.y[first_rows][copies]
    has_several_targets = np.bincount(copies, has_other_target) > 0
    if 2 * has_several_targets[copies].sum() > n_rows:
        return True
    max_combinations = n_rows / _ROWS_PER_COMBINATION
    if len(first_rows) > max_combinations:
        return False
    distinct = dataset.X[first_rows]
    n_combinations = 1
    for position in range(distinct.shape[1]):
        column = distinct[:, [position]]
        n_combinations *= len(np.unique(column.toarray() if is_sparse(column) else column))
        if n_combinations > max_combinations:
            return False
    return True


def _linked(first_sets: Array, second_sets: Array) -> Array:
    """Join the sets that share a row."""
    second_nodes = second_sets + first_sets.max() + 1
    n_nodes = second_nodes.max() + 1
    links = coo_array((np.ones(len(first_sets)), (first_sets, second_nodes)), (n_nodes, n_nodes))
    _, components = connected_components(links, directed=False)
    return components[first_sets]


def in_order_of_rows(sets: Array) -> Array:
    """Number the sets anew, by their first rows. The names of levels then have no effect."""
    _, first_rows, positions = np.unique(sets, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[positions]


def deal_into_folds(sets: Array, strata: Array | None, n_folds: int, seed: int) -> Array:
    """Give each row a fold. The sets of each stratum are shuffled, and dealt out in turn."""
    n_sets = sets.max() + 1
    order = np.random.default_rng(seed).permutation(n_sets)
    if strata is not None:
        stratum_of_set = np.zeros(n_sets, strata.dtype)
        np.maximum.at(stratum_of_set, sets, strata)
        order = order[np.argsort(stratum_of_set[order], kind="stable")]
    fold_of_set = np.empty(n_sets, np.intp)
    fold_of_set[order] = np.arange(n_sets) % n_folds
    return fold_of_set[sets]
