"""Finds the leaf of every tree for a block of rows, with no branch on the data, and adds them up.

There are two ways down a tree, and each block takes the one that is faster for each tree.

A *sweep* tests every split on all the block's rows at once. Its time grows with the number of
splits, but is tiny for each row. A *walk* takes each row down its own path. Its time grows with the
depth, and so it suits large trees, and blocks of few rows.

Both give each row the *label* of its leaf. The root has the label 0. A left child keeps its
parent's label, and the right child of a tree's i-th split, counted from 1, has the label i. The
leaves of a tree thus have the labels from 0 up to its number of splits.
"""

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
    unsigned,
    worth_waking,
)
from ..._runtime.vectors.simd import convert, load, splat, store, where_above, where_equal
from ..forest import LEAF, Forest, bounds_of, leaves_before
from .cells import has_infinity, is_finite, rounded_down
from .median import find_medians
from .ranks import BLOCK, HIGHEST_BYTE, Ranker, make_ranker, write_bytes

_MAX_SWEPT_SPLITS = 255  # so that a label fits a byte
_STEPS_PER_SPLIT = 3  # a walk takes so many steps in the time that a sweep needs for one split
_ABREAST = 32  # rows that walk together
_SHALLOW = 10  # levels that rows walk before anyone looks whether they have all arrived

_TREE = np.dtype(
    [
        ("root", "i8"),  # in `Trees.nodes`
        ("first_split", "i8"),  # in `Trees.splits`
        ("n_splits", "i8"),
        ("first_leaf", "i8"),  # in `Trees.values`
        ("depth", "i8"),
    ]
)
_NODE = np.dtype(
    [
        ("column_start", "u4"),  # of the bytes that it tests, in a block
        ("left_child", "u4"),  # the right child follows. A leaf is its own left child
        ("label", "u4"),
        ("threshold", "i1"),  # a row whose byte is higher goes right. None is higher than a leaf's
    ],
    align=True,
)


class Trees(NamedTuple):
    """A forest, prepared for rows of one dtype."""

    ranker: Ranker
    trees: Array  # _TREE
    nodes: Array  # (2, n_nodes) _NODE: for a block without missing values, and for one with them
    splits: Array  # (2, n_splits) the same without the leaves, which a sweep does not visit
    values: Array  # (n_leaves, any) what each leaf adds. A tree's leaves are in order of label
    columns: Array  # (n_leaves,) the first of the scores that it adds to


class Median(NamedTuple):
    """Asks for each row's weighted median in place of its scores, as `find_medians` takes it."""

    weights: Array
    n_values: int


NO_MEDIAN = Median(np.empty(0), 0)


class _Buffers(NamedTuple):
    """Space for one block, with a leading axis over the threads."""

    bytes: Array  # the columns of bytes and their twins, one after another
    per_row: Array  # (BLOCK,) uint32: first each cell's rank, and then each row's label
    scores: Array  # (BLOCK, n_trees), of which the median is taken; or empty


@jit()
def _link_nodes(is_leaf: Array, trees: Array, nodes: Array, depths: Array) -> None:
    """Write each node's left child and label, and each tree's depth. All start as zeros."""
    for tree in trees:
        n_splits = 0
        for node in range(tree.root, tree.root + 2 * tree.n_splits + 1):
            if is_leaf[node]:
                nodes[node].left_child = node
                tree.depth = depths[node]  # the last leaf is the deepest
                continue
            left = tree.root + 2 * n_splits + 1
            n_splits += 1
            nodes[node].left_child = left
            nodes[left].label = nodes[node].label
            nodes[left + 1].label = n_splits
            depths[left] = depths[node] + 1
            depths[left + 1] = depths[node] + 1


def prepare_trees(forest: Forest, values: Array, columns: Array, dtype: type) -> Trees:
    """Prepare a forest whose leaves each add a row of `values` to the scores from a column on."""
    bounds = bounds_of(forest.feature)
    trees = np.zeros(len(bounds) - 1, _TREE)
    trees["root"] = bounds[:-1]
    trees["n_splits"] = np.diff(bounds) // 2
    trees["first_leaf"] = leaves_before(bounds)[:-1]
    trees["first_split"] = trees["root"] - trees["first_leaf"]

    is_leaf = forest.feature == LEAF
    splits = np.flatnonzero(~is_leaf)
    thresholds = rounded_down(forest.threshold[splits], dtype)
    ranker, byte_columns, byte_thresholds = make_ranker(forest.feature[splits], thresholds)
    check_fits(2 * ranker.n_columns * BLOCK, "A block of ranks for so many features")
    nodes = np.zeros((2, len(is_leaf)), _NODE)
    complete, with_missing = nodes
    _link_nodes(is_leaf, trees, complete, np.zeros(len(is_leaf), np.int64))
    complete["threshold"] = HIGHEST_BYTE
    complete["threshold"][splits] = byte_thresholds
    complete["column_start"][splits] = byte_columns * BLOCK
    with_missing[:] = complete
    with_missing["column_start"][~is_leaf & ~forest.missing_left] += ranker.n_columns * BLOCK

    places = np.repeat(trees["first_leaf"], trees["n_splits"] + 1) + complete["label"][is_leaf]
    by_label = np.empty(len(places), np.int64)
    by_label[places] = np.arange(len(places))
    return Trees(
        ranker=ranker,
        trees=trees,
        nodes=nodes,
        splits=nodes.take(splits, axis=1),
        values=plain(values[by_label], np.float64),
        columns=plain(columns[by_label], np.uint32),
    )


@jit(inline=True)
def _sweep(splits: Array, block: Array, labels: Array) -> None:
    """Move the rows that have a split's label, and exceed its threshold, to its right child."""
    current = splat(np.uint8(0), BLOCK)
    right_label = current
    for split in splits:
        right_label = right_label + 1
        cells = load(block, split.column_start, BLOCK)
        after_split = where_above(cells, split.threshold, right_label, current)
        current = where_equal(current, split.label, after_split, current)
    store(labels, 0, convert(current, np.uint32))


@jit(inline=True)
def _walk(nodes: Array, root: int, depth: int, block: Array, labels: Array) -> None:
    """Take several rows down a level at a time, so that no step waits for the one before."""
    for first in range(0, labels.size, _ABREAST):
        current = labels[first : first + _ABREAST]  # which holds node numbers until the end
        cells = block[first:]
        for i in range(current.size):
            current[i] = root
        last_total = 0
        for level in range(depth):
            total = 0
            for i in range(current.size):
                node = nodes[current[i]]
                goes_right = cells[unsigned(node.column_start + i)] > node.threshold
                child = node.left_child + goes_right
                current[i] = child
                total += signed(child)
            if level >= _SHALLOW and total == last_total:  # children have higher numbers
                break
            last_total = total
        for i in range(current.size):
            current[i] = nodes[current[i]].label


@jit(inline=True)
def _add_leaves(values: Array, columns: Array, labels: Array, scores: Array) -> None:
    """Add each row's leaf to its scores. The first two cases are the third with fewer loops."""
    if scores.shape[1] == 1:
        for i in range(labels.size):
            scores.flat[i] += values.flat[labels[i]]
    elif values.shape[1] == 1:
        for i in range(labels.size):
            scores[i, columns[labels[i]]] += values.flat[labels[i]]
    else:
        for i in range(labels.size):
            row_scores = scores[i, columns[labels[i]] :]
            for j in range(values.shape[1]):
                row_scores[j] += values[labels[i], j]


@jit(inline=True)
def _add_trees(
    forest: Trees, has_missing: bool, block: Array, buffer: Array, scores: Array
) -> None:
    """Add every tree to the scores of a block of rows."""
    nodes = forest.nodes[int(has_missing)]
    splits = forest.splits[int(has_missing)]
    labels = buffer[: len(scores)]
    for tree in forest.trees:
        n_steps = labels.size * tree.depth
        if tree.n_splits <= _MAX_SWEPT_SPLITS and _STEPS_PER_SPLIT * tree.n_splits <= n_steps:
            _sweep(splits[tree.first_split : tree.first_split + tree.n_splits], block, buffer)
        else:
            _walk(nodes, tree.root, tree.depth, block, labels)
        values = forest.values[tree.first_leaf :]
        _add_leaves(values, forest.columns[tree.first_leaf :], labels, scores)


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
    block = buffers.bytes[worker]
    per_row = buffers.per_row[worker]
    for task in claim(queue):
        rows = X[task * BLOCK : (task + 1) * BLOCK]
        results = out[task * BLOCK : (task + 1) * BLOCK]
        has_missing = not is_finite(rows)
        if has_missing and has_infinity(rows):
            saw_infinity[0] = True
            continue
        write_bytes(forest.ranker, rows, has_missing, per_row[: len(rows)], block)
        scores = results
        if median.weights.size:
            scores = buffers.scores[worker, : len(rows)]
        for i in range(scores.size):
            scores.flat[i] = 0.0
        _add_trees(forest, has_missing, block, per_row, scores)
        if median.weights.size:
            find_medians(scores, median.weights, median.n_values, results[:, 0])


def predict_trees(X: Array, forest: Trees, median: Median, out: Array, n_threads: int) -> bool:
    """Write each row's scores, or their median, to `out`. Say whether X is free of infinity."""
    n_workers = worth_waking(n_threads, len(X) * (3 * X.shape[1] + 3 * len(forest.trees)))
    buffers = _Buffers(
        bytes=aligned_empty((n_workers, 2 * forest.ranker.n_columns * BLOCK), np.int8),
        per_row=np.empty((n_workers, BLOCK), np.uint32),
        scores=np.empty((n_workers, BLOCK, len(median.weights))),
    )
    saw_infinity = np.zeros(1, np.bool_)
    _predict_blocks(
        ceil_div(len(X), BLOCK), n_workers, X, forest, median, buffers, out, saw_infinity
    )
    return not saw_infinity[0]
