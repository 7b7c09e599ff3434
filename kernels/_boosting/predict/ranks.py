"""Finds each cell's *rank*: the number of its feature's thresholds that it exceeds.

A cell exceeds the k-th threshold, counted from 1, exactly if its rank is at least k. So splits can
be tested on ranks, and nothing is rounded, whatever the width of the floats. NaN has rank 0.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, jit
from ..._runtime.vectors.simd import count_below, load

_FANOUT = 16  # pivots that are compared with a cell at once

_FEATURE = np.dtype(
    [
        ("number", "i8"),  # its column in the rows
        ("n_thresholds", "i8"),  # that are distinct
        ("first_level", "i8"),  # a range of `Ranker.level_starts`
        ("stop_level", "i8"),
    ]
)


class Ranker(NamedTuple):
    """A search tree over the thresholds of each feature that a forest uses.

    Each node holds 16 pivots: the last threshold under each of its children, or infinity. The
    number of pivots below a cell is the child to go to. On the last level the pivots are the
    thresholds themselves, so the number of the child that is reached there is the rank.
    """

    features: Array  # _FEATURE
    level_starts: Array  # where the nodes of each level start in `pivots`
    pivots: Array  # in the dtype of the rows


@jit(allocates=True)
def _build_search_trees(thresholds: Array, counts: Array, features: Array) -> tuple[Array, Array]:
    """Give the level starts and the pivots, for features with so many sorted thresholds each."""
    level_starts = np.empty(8 * len(counts), np.int64)
    pivots = np.empty(2 * thresholds.size + 2 * _FANOUT * len(counts), thresholds.dtype)
    n_levels = 0
    n_pivots = 0
    first_threshold = 0
    for i, count in enumerate(counts):
        features[i].first_level = n_levels
        step = 1  # thresholds under each child of a node
        while step * _FANOUT <= count:
            step *= _FANOUT
        while step:
            level_starts[n_levels] = n_pivots
            n_levels += 1
            n_nodes = count // (step * _FANOUT) + 1
            for child in range(n_nodes * _FANOUT):
                last = (child + 1) * step - 1
                pivots[n_pivots] = thresholds[first_threshold + last] if last < count else math.inf
                n_pivots += 1
            step //= _FANOUT
        features[i].stop_level = n_levels
        first_threshold += count
    return level_starts, pivots


def make_ranker(feature: Array, threshold: Array) -> tuple[Ranker, Array, Array]:
    """Give the ranker for some splits, and two numbers for each split.

    Those are its feature's position in the ranker, and the lowest rank that it sends right.
    """
    order = np.lexsort((threshold, feature))
    sorted_features = feature[order]
    sorted_thresholds = threshold[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = sorted_features[1:] != sorted_features[:-1]
    is_new[1:] |= sorted_thresholds[1:] != sorted_thresholds[:-1]
    numbers, counts = np.unique(sorted_features[is_new], return_counts=True)

    features = np.empty(len(numbers), _FEATURE)
    features["number"] = numbers
    features["n_thresholds"] = counts
    level_starts, pivots = _build_search_trees(sorted_thresholds[is_new], counts, features)

    position = np.empty(len(order), np.int64)  # of each split among all the distinct thresholds
    position[order] = is_new.cumsum() - 1
    which_feature = np.searchsorted(numbers, feature)
    position_in_feature = position - (counts.cumsum() - counts)[which_feature]
    return Ranker(features, level_starts, pivots), which_feature, position_in_feature + 1


@jit(inline=True)
def find_ranks(ranker: Ranker, feature: Any, cells: Array, ranks: Array) -> None:
    """Take one feature's cells down one level at a time, so that their searches overlap."""
    top = load(ranker.pivots, ranker.level_starts[feature.first_level], _FANOUT)
    for i in range(ranks.size):
        ranks[i] = count_below(top, cells[i])
    for level in range(feature.first_level + 1, feature.stop_level):
        pivots = ranker.pivots[ranker.level_starts[level] :]
        for i in range(ranks.size):
            first_child = ranks[i] * _FANOUT
            ranks[i] = first_child + count_below(load(pivots, first_child, _FANOUT), cells[i])
