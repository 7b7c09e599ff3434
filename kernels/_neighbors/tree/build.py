"""Builds a KD-tree by median splits, and groups its nodes sixteen at a time.

The tree is implicit. Leaf i holds places ``16 i`` to ``16 i + 15`` of `order`, and node i of a
level has children ``16 i`` to ``16 i + 15`` on the level below, so that one vector operation
bounds them all. Splits are by count, with ties going by row, so no data can make the tree deep.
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

FAN = 16
_AXIS_SAMPLE = 32
_NODES_PER_TASK = 64
_LEAVES_PER_TASK = 1 << 13  # so that Ctrl-C is answered


class Splits(NamedTuple):
    """The plane that parts leaf i from the leaves before it, for each i from 1."""

    axes: Array
    values: Array


class Boxes(NamedTuple):
    """The bounding boxes of each node's children. Missing children copy the last one."""

    lows: Array  # (n_nodes, n_features, FAN)
    highs: Array


class Tree(NamedTuple):
    """A finished tree. Level 0 holds the leaves, and the last level the root."""

    leaves: Array  # (n_leaves, n_features, FAN)
    order: Array  # (n_rows,)
    boxes: Boxes
    sizes: Array  # (n_levels,) nodes on each level
    starts: Array  # (n_levels,) where each level above the leaves starts in `boxes`


@jit(inline=True)
def _widest_axis(rows: Array, members: Array, factors: Array) -> int:
    step = members.size // _AXIS_SAMPLE + 1
    best, widest = 0, -1.0
    for j in range(rows.shape[1]):
        low = high = rows[members[0], j]
        for i in range(step, members.size, step):
            value = rows[unsigned(members[i]), j]
            low, high = value if value < low else low, value if value > high else high
        width = (np.float64(high) - low) * factors[j]
        best, widest = (j, width) if width > widest else (best, widest)
    return best


@Parallel
@jit(internal=True)
def _split(
    worker: int,
    queue: Array,
    first: int,
    rows: Array,
    factors: Array,
    size: int,
    smallest: int,
    order: Array,
    all_keys: Array,
    splits: Splits,
) -> None:
    """Halve each run of `size` leaves, depth first, down to runs of `smallest`."""
    n_leaves = splits.axes.size
    for task in claim(queue):
        for leaf in range(
            (first + task) * size, min((first + task + 1) * size, n_leaves), smallest
        ):
            half = min(leaf & -leaf, size) if leaf else size
            while half > smallest:
                half //= 2
                if leaf + half < n_leaves:
                    members = order[leaf * FAN : (leaf + 2 * half) * FAN]
                    keys = all_keys[leaf * FAN : (leaf + 2 * half) * FAN]
                    axis = _widest_axis(rows, members, factors)
                    for i in range(members.size):
                        keys[i] = rows[unsigned(members[i]), axis]
                    select(keys, members, half * FAN)
                    splits.axes[leaf + half], splits.values[leaf + half] = axis, keys[half * FAN]


@Parallel
@jit(internal=True)
def _enclose(worker: int, queue: Array, below: Boxes, above: Boxes) -> None:
    n_nodes, n_features, _ = above.lows.shape
    for task in claim(queue):
        for node in range(task * _NODES_PER_TASK, min((task + 1) * _NODES_PER_TASK, n_nodes)):
            for lane in range(FAN):
                child = min(node * FAN + lane, len(below.lows) - 1)
                for j in range(n_features):
                    low = fold_min(load(below.lows[child, j], 0, FAN))
                    high = fold_max(load(below.highs[child, j], 0, FAN))
                    above.lows[node, j, lane], above.highs[node, j, lane] = low, high


@Parallel
@jit(internal=True)
def _fill_leaves(worker: int, queue: Array, rows: Array, order: Array, leaves: Array) -> None:
    for task in claim(queue):
        for leaf in range(task * _NODES_PER_TASK, min((task + 1) * _NODES_PER_TASK, len(leaves))):
            for lane in range(FAN):
                row = rows[unsigned(order[min(leaf * FAN + lane, order.size - 1)])]
                for j in range(row.size):
                    leaves[leaf, j, lane] = row[j]


def partition(rows: Array, factors: Array, n_threads: int) -> tuple[Array, Splits]:
    """Order the rows into leaves, splitting the axis that is widest after scaling by `factors`."""
    n_rows, n_leaves = len(rows), ceil_div(len(rows), FAN)
    n_workers = worth_waking(n_threads, 50 * n_rows)
    order, keys = np.arange(n_rows, dtype=np.int32), np.empty(n_rows, rows.dtype)
    splits = Splits(np.zeros(n_leaves, np.int64), np.zeros(n_leaves))
    size = 1 << (n_leaves - 1).bit_length()
    while size > 1:  # one level at a time, until there are subtrees enough to share out
        n_runs = ceil_div(n_leaves, size)
        is_large = size > _LEAVES_PER_TASK or (n_runs < 8 * n_workers and n_rows > 1 << 14)
        smallest = size // 2 if is_large else 1
        for runs in paced(n_runs, n_workers * ceil_div(_LEAVES_PER_TASK, size), n_runs):
            job = runs.start, rows, factors, size, smallest, order, keys, splits
            _split(runs.stop - runs.start, n_workers, *job)
        size = smallest
    return order, splits


def build_tree(rows: Array, order: Array, n_threads: int) -> Tree:
    """Pack the leaves that `partition` gave, and enclose them in boxes."""
    n_rows, n_features = rows.shape
    n_workers = worth_waking(n_threads, 50 * n_rows)
    sizes = [ceil_div(n_rows, FAN)]
    while len(sizes) == 1 or sizes[-1] > 1:
        sizes.append(ceil_div(sizes[-1], FAN))

    leaves = aligned_empty((sizes[0], n_features, FAN), rows.dtype)
    for some in paced(len(leaves), _LEAVES_PER_TASK * n_workers, len(leaves)):
        job = rows, order[some.start * FAN : some.stop * FAN], leaves[some]
        _fill_leaves(ceil_div(some.stop - some.start, _NODES_PER_TASK), n_workers, *job)
    starts = np.cumsum([0, 0, *sizes[1:]])
    boxes = Boxes(*aligned_empty((2, int(starts[-1]), n_features, FAN), rows.dtype))
    below = Boxes(leaves, leaves)
    for start, stop in pairwise(starts[1:]):
        above = Boxes(*(array[start:stop] for array in boxes))
        _enclose(ceil_div(len(above.lows), _NODES_PER_TASK), n_workers, below, above)
        below = above
    return Tree(leaves, order, boxes, np.array(sizes), starts[:-1])
