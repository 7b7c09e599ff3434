"""Builds a KD-tree by median splits, and groups its nodes sixteen at a time.

`partition` orders the rows by binary splits. `build_tree` then turns every four levels of those
into one, so that one vector operation can bound all the children of a node.

The tree has no pointers. Leaf i holds the rows at positions ``16 i`` to ``16 i + 15`` of `order`.
Node i of a level has the children ``16 i`` to ``16 i + 15`` on the level below. Splits go by count,
with equal values ordered by row number, so no data can make the tree deep.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    aligned_empty,
    ceil_div,
    claim,
    jit,
    paced,
    unsigned,
    worth_waking,
)
from ..._runtime.sorting import select
from ..._runtime.vectors.folds import fold_max, fold_min
from ..._runtime.vectors.simd import load

FAN_OUT = 16  # the children of a node, and the rows of a leaf
_ROWS_TO_CHOOSE_AXIS = 32
_NODES_PER_TASK = 64
_MAX_LEAVES_PER_TASK = 1 << 13  # so that Ctrl-C is answered soon
_SUBTREES_PER_WORKER = 8
_MIN_ROWS_TO_SHARE = 1 << 14
_WORK_PER_ROW = 50


class Splits(NamedTuple):
    """The binary splits. Entry i is the plane whose upper side starts with leaf i."""

    axes: Array
    values: Array


class Boxes(NamedTuple):
    """The bounding boxes of each node's children. A missing child repeats the last one's box."""

    lows: Array  # (n_nodes, n_features, FAN_OUT)
    highs: Array


class Tree(NamedTuple):
    """A finished tree. Level 0 holds the leaves, and the last level holds the root."""

    leaves: Array  # (n_leaves, n_features, FAN_OUT) the rows' values
    order: Array  # (n_rows,) the rows' numbers
    boxes: Boxes
    level_sizes: Array  # the number of nodes on each level
    level_starts: Array  # where each level above the leaves starts in `boxes`


class _Partition(NamedTuple):
    """Rows that are being ordered into leaves."""

    rows: Array
    factors: Array  # the weight of each axis
    order: Array
    keys: Array  # scratch: for each entry of `order`, its value on the axis that is being split
    splits: Splits


@jit(inline=True)
def _widest_axis(rows: Array, subset: Array, factors: Array) -> int:
    """Give the axis on which a sample of the listed rows has the widest weighted range."""
    step = subset.size // _ROWS_TO_CHOOSE_AXIS + 1
    best_axis = 0
    best_width = -1.0
    for axis in range(rows.shape[1]):
        low = high = rows[subset[0], axis]
        for i in range(step, subset.size, step):
            value = rows[unsigned(subset[i]), axis]
            # Unlike min and max, these compile to one instruction each.
            low = value if value < low else low
            high = value if value > high else high
        width = (np.float64(high) - low) * factors[axis]
        if width > best_width:
            best_axis = axis
            best_width = width
    return best_axis


@jit(inline=True)
def _split_subtree(state: _Partition, first_leaf: int, half: int) -> None:
    """Split a subtree of up to ``2 * half`` leaves, so that the lower side fills `half` leaves."""
    positions = slice(first_leaf * FAN_OUT, (first_leaf + 2 * half) * FAN_OUT)
    subset = state.order[positions]
    keys = state.keys[positions]
    axis = _widest_axis(state.rows, subset, state.factors)
    for i in range(subset.size):
        keys[i] = state.rows[unsigned(subset[i]), axis]
    select(keys, subset, half * FAN_OUT)
    state.splits.axes[first_leaf + half] = axis
    state.splits.values[first_leaf + half] = keys[half * FAN_OUT]


@Parallel
@jit(internal=True)
def _split_subtrees(
    worker: int, queue: Array, state: _Partition, first_subtree: int, size: int, final_size: int
) -> None:
    """Split subtrees of `size` leaves, depth first, into subtrees of `final_size` leaves.

    Both sizes are powers of two. Each task is one subtree.
    """
    n_leaves = state.splits.axes.size
    for task in claim(queue):
        start = (first_subtree + task) * size
        for leaf in range(start, min(start + size, n_leaves), final_size):
            # The largest unsplit subtree that starts at a leaf has the size of its lowest set bit.
            unsplit = size if leaf == start else leaf & -leaf
            while unsplit > final_size:
                unsplit //= 2
                if leaf + unsplit < n_leaves:
                    _split_subtree(state, leaf, unsplit)


def partition(rows: Array, factors: Array, n_threads: int) -> tuple[Array, Splits]:
    """Order the rows into leaves. Each split is on the widest axis, as weighted by `factors`."""
    n_rows = len(rows)
    n_leaves = ceil_div(n_rows, FAN_OUT)
    n_workers = worth_waking(n_threads, _WORK_PER_ROW * n_rows)
    state = _Partition(
        rows=rows,
        factors=factors,
        order=np.arange(n_rows, dtype=np.int32),
        keys=np.empty(n_rows, rows.dtype),
        splits=Splits(np.zeros(n_leaves, np.int64), np.zeros(n_leaves)),
    )
    size = 1 << (n_leaves - 1).bit_length()
    while size > 1:
        # Go one level at a time, until the subtrees are small and many enough to share out whole.
        n_subtrees = ceil_div(n_leaves, size)
        are_too_few = n_subtrees < _SUBTREES_PER_WORKER * n_workers and n_rows > _MIN_ROWS_TO_SHARE
        final_size = size // 2 if size > _MAX_LEAVES_PER_TASK or are_too_few else 1
        at_first = n_workers * ceil_div(_MAX_LEAVES_PER_TASK, size)
        for chunk in paced(n_subtrees, at_first, n_subtrees):
            n_tasks = chunk.stop - chunk.start
            _split_subtrees(n_tasks, n_workers, state, chunk.start, size, final_size)
        size = final_size
    return state.order, state.splits


@Parallel
@jit(internal=True)
def _fill_leaves(worker: int, queue: Array, rows: Array, order: Array, leaves: Array) -> None:
    """Copy the rows into the leaves. Copies of the last row fill up the last leaf."""
    for task in claim(queue):
        start = task * _NODES_PER_TASK
        for leaf in range(start, min(start + _NODES_PER_TASK, len(leaves))):
            for lane in range(FAN_OUT):
                row = rows[unsigned(order[min(leaf * FAN_OUT + lane, order.size - 1)])]
                for j in range(row.size):
                    leaves[leaf, j, lane] = row[j]


@Parallel
@jit(internal=True)
def _fill_boxes(worker: int, queue: Array, below: Boxes, level: Boxes) -> None:
    """Give each node of a level the boxes that enclose its children, from the level below."""
    n_nodes, n_features, _ = level.lows.shape
    for task in claim(queue):
        start = task * _NODES_PER_TASK
        for node in range(start, min(start + _NODES_PER_TASK, n_nodes)):
            for lane in range(FAN_OUT):
                child = min(node * FAN_OUT + lane, len(below.lows) - 1)
                for j in range(n_features):
                    level.lows[node, j, lane] = fold_min(load(below.lows[child, j], 0, FAN_OUT))
                    level.highs[node, j, lane] = fold_max(load(below.highs[child, j], 0, FAN_OUT))


def build_tree(rows: Array, order: Array, n_threads: int) -> Tree:
    """Copy rows into leaves in the `order` that `partition` gave, and enclose them in boxes."""
    n_rows, n_features = rows.shape
    n_workers = worth_waking(n_threads, _WORK_PER_ROW * n_rows)
    n_leaves = ceil_div(n_rows, FAN_OUT)
    leaves = aligned_empty((n_leaves, n_features, FAN_OUT), rows.dtype)
    for chunk in paced(n_leaves, _MAX_LEAVES_PER_TASK * n_workers, n_leaves):
        n_tasks = ceil_div(chunk.stop - chunk.start, _NODES_PER_TASK)
        chunk_order = order[chunk.start * FAN_OUT : chunk.stop * FAN_OUT]
        _fill_leaves(n_tasks, n_workers, rows, chunk_order, leaves[chunk])

    level_sizes = [n_leaves, ceil_div(n_leaves, FAN_OUT)]  # the root is never a leaf
    while level_sizes[-1] > 1:
        level_sizes.append(ceil_div(level_sizes[-1], FAN_OUT))
    level_starts = np.cumsum([0, 0, *level_sizes[1:]])
    lows, highs = aligned_empty((2, int(level_starts[-1]), n_features, FAN_OUT), rows.dtype)
    below = Boxes(leaves, leaves)  # a row is a box of no size
    for start, stop in pairwise(level_starts[1:].tolist()):
        level = Boxes(lows[start:stop], highs[start:stop])
        _fill_boxes(ceil_div(stop - start, _NODES_PER_TASK), n_workers, below, level)
        below = level
    return Tree(leaves, order, Boxes(lows, highs), np.array(level_sizes), level_starts[:-1])
