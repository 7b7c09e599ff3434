"""Finds the leaf of every tree for a block of rows, and adds the leaves up.

There are two ways down a tree. The `bitwise` one is far faster for many rows, unless the tree is
very large, and a `walk` serves the rest. Both number a tree's leaves from left to right.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    aligned_empty,
    ceil_div,
    check_fits,
    claim,
    jit,
    plain,
    signed,
    worth_waking,
)
from ..._runtime.vectors.simd import load, store
from ..forest import LEAF, Forest, leaf_bounds, left_children, tree_bounds
from .bitwise import MAX_LEAVES, N_WORKING_MASKS, SPLIT, find_leaves_bitwise
from .cells import has_infinity, is_finite, rounded_down
from .masks import BLOCK, LANES, Masker, make_masker, write_masks
from .median import find_medians
from .walk import Nodes, walk

_MIN_ROWS_FOR_MASKS = 32  # which take as long to write for fewer rows as for a whole block
_STEPS_PER_SPLIT = 4  # a bitwise split takes as long as so many steps of one row's walk
_ROWS_PER_WALK = 1024  # where there are no masks: enough to repay loading a large tree into cache
_VALUES_PER_VECTOR = 4  # a leaf with several values has them padded with zeros to whole vectors

_TREE = np.dtype(
    [
        ("root", "i8"),  # in `Trees.nodes`
        ("depth", "i8"),
        ("n_splits", "i8"),
        ("min_rows", "i8"),  # fewer rows walk it. Beyond BLOCK, it is always walked
        ("first_split", "i8"),  # in `Trees.splits`, unless it is always walked
        ("first_leaf", "i8"),  # in `Trees.values`
    ]
)


class Trees(NamedTuple):
    """A forest, prepared for rows of one dtype."""

    trees: Array  # _TREE
    nodes: Nodes
    min_rows: int  # for fewer rows, masks would serve too few trees to be worth writing
    masker: Masker
    splits: Array  # SPLIT, of the trees that are not always walked
    values: Array  # (n_leaves, any) what each leaf adds. A tree's leaves are from left to right
    columns: Array  # (n_leaves,) the first of the scores that it adds to


class Median(NamedTuple):
    """Asks for each row's weighted median in place of its scores, as `find_medians` takes it."""

    weights: Array
    n_values: int


NO_MEDIAN = Median(np.empty(0), 0)


class _Buffers(NamedTuple):
    """Space for the rows of one task, with a leading axis over the threads."""

    masks: Array  # int16: a block's digits, its masks, and those of one tree; or empty
    per_row: Array  # uint32: first each cell's rank, and then each row's leaf
    # (rows, any): the scores, if their median is wanted or if they need padding; or empty.
    scores: Array


@jit()
def _number_leaves(nodes: Nodes, trees: Array, n_leaves: Array) -> None:
    """Write each node's first leaf and its number of leaves, and each tree's depth."""
    for tree in trees:
        last_node = tree.root + 2 * tree.n_splits
        for node in range(last_node, tree.root - 1, -1):
            left = nodes.left_child[node]
            n_leaves[node] = 1 if left == node else n_leaves[left] + n_leaves[left + 1]
        nodes.first_leaf[tree.root] = 0
        end_of_level = tree.root
        last_child = tree.root
        for node in range(tree.root, last_node + 1):
            if node > end_of_level:
                tree.depth += 1
                end_of_level = last_child
            left = nodes.left_child[node]
            if left != node:
                nodes.first_leaf[left] = nodes.first_leaf[node]
                nodes.first_leaf[left + 1] = nodes.first_leaf[node] + n_leaves[left]
                last_child = left + 1


def _prepare_splits(nodes: Nodes, n_leaves: Array, chosen: Array) -> tuple[Masker, Array]:
    """Give the masker for the splits with some node numbers, and those as SPLIT records."""
    masker, tests = make_masker(
        nodes.feature[chosen], nodes.threshold[chosen], nodes.missing_right[chosen]
    )
    check_fits(BLOCK // 8 * masker.n_masks, "A block of masks for so many features")
    splits = np.empty(len(chosen), SPLIT)
    splits[["high", "low", "missing"]] = tests
    splits["first"] = nodes.first_leaf[chosen]
    splits["middle"] = nodes.first_leaf[nodes.left_child[chosen] + 1]
    splits["stop"] = splits["first"] + n_leaves[chosen]
    return masker, splits


def prepare_trees(forest: Forest, values: Array, columns: Array, dtype: type) -> Trees:
    """Prepare a forest whose leaves each add a row of `values` to the scores from a column on."""
    bounds = tree_bounds(forest.feature)
    trees = np.zeros(len(bounds) - 1, _TREE)
    trees["root"] = bounds[:-1]
    trees["n_splits"] = np.diff(bounds) // 2
    trees["first_leaf"] = leaf_bounds(bounds)[:-1]

    is_leaf = forest.feature == LEAF
    nodes = Nodes(
        feature=np.where(is_leaf, 0, forest.feature).astype(np.uint32),
        threshold=rounded_down(np.where(is_leaf, math.inf, forest.threshold), dtype),
        left_child=left_children(forest.feature, bounds).astype(np.uint32),
        missing_right=~(is_leaf | forest.missing_left),
        first_leaf=np.empty(len(is_leaf), np.uint32),
    )
    n_leaves = np.empty(len(is_leaf), np.int64)
    _number_leaves(nodes, trees, n_leaves)

    trees["min_rows"] = _STEPS_PER_SPLIT * trees["n_splits"] // np.maximum(trees["depth"], 1)
    trees["min_rows"][trees["n_splits"] >= MAX_LEAVES] = BLOCK + 1
    min_rows = max(int(np.median(trees["min_rows"])), _MIN_ROWS_FOR_MASKS)
    is_bitwise = np.maximum(trees["min_rows"], min_rows) <= BLOCK
    n_prepared = np.where(is_bitwise, trees["n_splits"], 0)
    trees["first_split"] = n_prepared.cumsum() - n_prepared
    chosen = np.flatnonzero(np.repeat(is_bitwise, np.diff(bounds)) & ~is_leaf)
    masker, splits = _prepare_splits(nodes, n_leaves, chosen)

    places = np.repeat(trees["first_leaf"], trees["n_splits"] + 1) + nodes.first_leaf[is_leaf]
    in_order = np.empty(len(places), np.int64)
    in_order[places] = np.arange(len(places))
    values = plain(values[in_order], np.float64)
    if values.shape[1] > 1:
        values = np.pad(values, [(0, 0), (0, -values.shape[1] % _VALUES_PER_VECTOR)])
    return Trees(
        trees, nodes, min_rows, masker, splits, values, plain(columns[in_order], np.uint32)
    )


@jit(inline=True)
def _add_leaves(values: Array, columns: Array, leaves: Array, scores: Array) -> None:
    """Add each row's leaf to its scores. A tree's leaves with several values share one column."""
    if scores.shape[1] == 1:
        for i in range(leaves.size):
            scores.flat[i] += values.flat[leaves[i]]
    elif values.shape[1] == 1:
        for i in range(leaves.size):
            scores[i, columns[leaves[i]]] += values.flat[leaves[i]]
    else:
        width = values.shape[1]
        first_column = signed(columns[0])
        for i in range(leaves.size):
            for j in range(0, width, _VALUES_PER_VECTOR):
                at = i * scores.shape[1] + first_column + j
                added = load(values, leaves[i] * width + j, _VALUES_PER_VECTOR)
                store(scores, at, load(scores, at, _VALUES_PER_VECTOR) + added)


@jit(inline=True)
def _add_trees(
    forest: Trees, rows: Array, has_missing: bool, block: Array, buffer: Array, scores: Array
) -> None:
    """Add every tree to the scores of some rows. If the `block` is empty, all are walked."""
    leaves = buffer[: len(rows)]
    masks = block[BLOCK:]
    working = masks[forest.masker.n_masks * LANES :]
    if block.size:
        write_masks(forest.masker, rows, has_missing, leaves, block[:BLOCK], masks)
    for tree in forest.trees:
        if block.size and len(rows) >= tree.min_rows:
            splits = forest.splits[tree.first_split : tree.first_split + tree.n_splits]
            find_leaves_bitwise(splits, masks, has_missing, working, len(rows), buffer)
        else:
            walk(forest.nodes, tree.root, tree.depth, rows, has_missing, leaves)
        values = forest.values[tree.first_leaf :]
        _add_leaves(values, forest.columns[tree.first_leaf :], leaves, scores)


@jit(inline=True)
def _copy_without_padding(scores: Array, results: Array) -> None:
    for i in range(len(results)):
        for j in range(results.shape[1]):
            results[i, j] = scores[i, j]


@Parallel
@jit(internal=True)
def _predict_blocks(
    worker: int,
    queue: Array,
    X: Array,
    forest: Trees,
    median: Median,
    buffers: _Buffers,
    out: Array,
    saw_infinity: Array,
) -> None:
    per_row = buffers.per_row[worker]
    for task in claim(queue):
        rows = X[task * per_row.size : (task + 1) * per_row.size]
        results = out[task * per_row.size : (task + 1) * per_row.size]
        has_missing = not is_finite(rows)
        if has_missing and has_infinity(rows):
            saw_infinity[0] = True
            continue
        scores = results
        if buffers.scores.size:
            scores = buffers.scores[worker, : len(rows)]
        for i in range(scores.size):
            scores.flat[i] = 0.0
        _add_trees(forest, rows, has_missing, buffers.masks[worker], per_row, scores)
        if median.weights.size:
            find_medians(scores, median.weights, median.n_values, results[:, 0])
        elif buffers.scores.size:
            _copy_without_padding(scores, results)


def predict_trees(X: Array, forest: Trees, median: Median, out: Array, n_threads: int) -> bool:
    """Write each row's scores, or their median, to `out`. Say whether X is free of infinity."""
    n_rows, n_features = X.shape
    n_workers = worth_waking(n_threads, n_rows * 3 * (n_features + len(forest.trees)))
    if forest.min_rows <= min(n_rows, BLOCK):
        rows_per_task = BLOCK
        n_masks = forest.masker.n_masks + N_WORKING_MASKS
        block = aligned_empty((n_workers, BLOCK + n_masks * LANES), np.int16)
    else:
        rows_per_task = min(_ROWS_PER_WALK, ceil_div(n_rows, n_workers))
        block = np.empty((n_workers, 0), np.int16)
    n_buffered_scores = len(median.weights)
    if forest.values.shape[1] > 1:  # the last vector of a leaf may reach beyond the last score
        n_buffered_scores = _VALUES_PER_VECTOR * (ceil_div(out.shape[1], _VALUES_PER_VECTOR) + 1)
    buffers = _Buffers(
        masks=block,
        per_row=np.empty((n_workers, rows_per_task), np.uint32),
        scores=np.empty((n_workers, min(rows_per_task, n_rows), n_buffered_scores)),
    )
    saw_infinity = np.zeros(1, np.bool_)
    n_tasks = ceil_div(n_rows, rows_per_task)
    _predict_blocks(n_tasks, n_workers, X, forest, median, buffers, out, saw_infinity)
    return not saw_infinity[0]
