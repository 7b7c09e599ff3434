"""Finds the leaf of every tree for a block of rows, and adds the leaves up.

There are two ways down a tree. A `sweep` is far faster for a small tree and many rows, and a `walk`
serves the rest.

Both give each row the *label* of its leaf. The root has the label 0. A left child keeps its
parent's label, and the right child of a tree's i-th split, counted from 1, has the label i. The
leaves of a tree thus have the labels from 0 up to its number of splits.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    aligned_empty,
    ceil_div,
    claim,
    jit,
    plain,
    signed,
    worth_waking,
)
from ..._runtime.vectors.simd import load, store
from ..forest import LEAF, Forest, leaf_bounds, left_children, tree_bounds
from .cells import has_infinity, is_finite, rounded_down
from .median import find_medians
from .ranks import BLOCK, Ranker, write_bytes
from .sweep import MAX_SPLITS, prepare_splits, sweep
from .walk import Nodes, walk

_MIN_SWEPT_ROWS = BLOCK // 8  # a sweep takes as long for fewer rows as for a whole block
_ROWS_PER_WALK = 1024  # where no tree is swept: enough to repay loading a large tree into cache
_LANES = 4  # a leaf with several values has them padded with zeros to vectors of so many

_TREE = np.dtype(
    [
        ("root", "i8"),  # in `Trees.nodes`
        ("depth", "i8"),
        ("n_splits", "i8"),
        ("first_split", "i8"),  # in `Trees.splits`, if the tree is small enough to be swept
        ("first_leaf", "i8"),  # in `Trees.values`
    ]
)


class Trees(NamedTuple):
    """A forest, prepared for rows of one dtype."""

    trees: Array  # _TREE
    nodes: Nodes
    ranker: Ranker
    splits: Array  # of the small trees, from `prepare_splits`
    values: Array  # (n_leaves, any) what each leaf adds. A tree's leaves are in order of label
    columns: Array  # (n_leaves,) the first of the scores that it adds to


class Median(NamedTuple):
    """Asks for each row's weighted median in place of its scores, as `find_medians` takes it."""

    weights: Array
    n_values: int


NO_MEDIAN = Median(np.empty(0), 0)


class _Buffers(NamedTuple):
    """Space for the rows of one task, with a leading axis over the threads."""

    bytes: Array  # the columns of bytes and their twins, one after another; or empty
    per_row: Array  # uint32: first each cell's rank, and then each row's label
    # (rows, any): the scores, if their median is wanted or if they need padding; or empty.
    scores: Array


@jit()
def _label_nodes(left_child: Array, trees: Array, labels: Array, depths: Array) -> None:
    """Write each node's label and depth, which start as zeros, and each tree's depth."""
    for tree in trees:
        n_splits = 0
        for node in range(tree.root, tree.root + 2 * tree.n_splits + 1):
            left = left_child[node]
            if left == node:
                tree.depth = depths[node]  # the last leaf is the deepest
                continue
            n_splits += 1
            labels[left] = labels[node]
            labels[left + 1] = n_splits
            depths[left] = depths[node] + 1
            depths[left + 1] = depths[node] + 1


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
        label=np.zeros(len(is_leaf), np.uint32),
    )
    _label_nodes(nodes.left_child, trees, nodes.label, np.zeros(len(is_leaf), np.int64))

    is_small = trees["n_splits"] <= MAX_SPLITS
    n_swept = np.where(is_small, trees["n_splits"], 0)
    trees["first_split"] = n_swept.cumsum() - n_swept
    swept = np.flatnonzero(np.repeat(is_small, np.diff(bounds)) & ~is_leaf)
    ranker, splits = prepare_splits(nodes, swept)

    places = np.repeat(trees["first_leaf"], trees["n_splits"] + 1) + nodes.label[is_leaf]
    by_label = np.empty(len(places), np.int64)
    by_label[places] = np.arange(len(places))
    values = plain(values[by_label], np.float64)
    if values.shape[1] > 1:
        values = np.pad(values, [(0, 0), (0, -values.shape[1] % _LANES)])
    return Trees(trees, nodes, ranker, splits, values, plain(columns[by_label], np.uint32))


@jit(inline=True)
def _add_leaves(values: Array, columns: Array, labels: Array, scores: Array) -> None:
    """Add each row's leaf to its scores. A tree's leaves with several values share one column."""
    if scores.shape[1] == 1:
        for i in range(labels.size):
            scores.flat[i] += values.flat[labels[i]]
    elif values.shape[1] == 1:
        for i in range(labels.size):
            scores[i, columns[labels[i]]] += values.flat[labels[i]]
    else:
        width = values.shape[1]
        first_column = signed(columns[0])
        for j in range(0, width, _LANES):
            for i in range(labels.size):
                at = i * scores.shape[1] + first_column + j
                added = load(values, labels[i] * width + j, _LANES)
                store(scores, at, load(scores, at, _LANES) + added)


@jit(inline=True)
def _add_trees(
    forest: Trees, rows: Array, has_missing: bool, block: Array, buffer: Array, scores: Array
) -> None:
    """Add every tree to the scores of some rows. If the `block` is empty, none is swept."""
    labels = buffer[: len(rows)]
    if block.size:
        write_bytes(forest.ranker, rows, has_missing, labels, block)
    splits = forest.splits[int(has_missing)]
    for tree in forest.trees:
        if block.size and tree.n_splits <= MAX_SPLITS:
            sweep(splits[tree.first_split : tree.first_split + tree.n_splits], block, buffer)
        else:
            walk(forest.nodes, tree.root, tree.depth, rows, has_missing, labels)
        values = forest.values[tree.first_leaf :]
        _add_leaves(values, forest.columns[tree.first_leaf :], labels, scores)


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
        _add_trees(forest, rows, has_missing, buffers.bytes[worker], per_row, scores)
        if median.weights.size:
            find_medians(scores, median.weights, median.n_values, results[:, 0])
        elif buffers.scores.size:
            _copy_without_padding(scores, results)


def predict_trees(X: Array, forest: Trees, median: Median, out: Array, n_threads: int) -> bool:
    """Write each row's scores, or their median, to `out`. Say whether X is free of infinity."""
    n_rows, n_features = X.shape
    n_workers = worth_waking(n_threads, n_rows * 3 * (n_features + len(forest.trees)))
    if forest.ranker.n_columns and n_rows >= _MIN_SWEPT_ROWS:
        rows_per_task = BLOCK
        block = aligned_empty((n_workers, 2 * forest.ranker.n_columns * BLOCK), np.int8)
    else:
        rows_per_task = min(_ROWS_PER_WALK, ceil_div(n_rows, n_workers))
        block = np.empty((n_workers, 0), np.int8)
    n_buffered_scores = len(median.weights)
    if forest.values.shape[1] > 1:  # the last vector of a leaf may reach beyond the last score
        n_buffered_scores = _LANES * (ceil_div(out.shape[1], _LANES) + 1)
    buffers = _Buffers(
        bytes=block,
        per_row=np.empty((n_workers, rows_per_task), np.uint32),
        scores=np.empty((n_workers, min(rows_per_task, n_rows), n_buffered_scores)),
    )
    saw_infinity = np.zeros(1, np.bool_)
    n_tasks = ceil_div(n_rows, rows_per_task)
    _predict_blocks(n_tasks, n_workers, X, forest, median, buffers, out, saw_infinity)
    return not saw_infinity[0]
