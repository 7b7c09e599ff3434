"""Takes a block of rows down trees, with no branch on the data.

A small tree is swept: every split is tested on all the rows at once, and moves those that have
reached it. In a large tree eight rows walk abreast, so that their steps overlap.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    aligned_zeros,
    ceil_div,
    claim,
    jit,
    signed,
    unsigned,
    worth_waking,
)
from ..._runtime.vectors.folds import fold_sum
from ..._runtime.vectors.simd import (
    convert,
    load,
    multiply_add,
    splat,
    store,
    where_above,
    where_at_most,
    where_equal,
)
from .median import find_medians

BLOCK = 64  # rows
_MAX_SWEPT = 127  # splits, so that the number of a node fits a byte
_SHALLOW = 12  # levels, above which nobody looks whether all eight rows have arrived
_BLOCKS_PER_TASK = 4
_CELLS_PER_TASK = 1 << 15


class Paths(NamedTuple):
    """Trees as they are walked. A leaf leads to itself."""

    used: Array  # the features that they read
    roots: Array  # (n_trees + 1,)
    splits: Array  # uint32: the nodes that are not leaves
    start: Array  # uint32: of each node's feature in a block, which holds the used ones in turn
    threshold: Array  # in the rows' dtype
    left: Array  # uint32; the right child follows
    missing_right: Array
    column: Array  # uint32: of the scores, to which a leaf with one vote adds it
    votes: Array  # (n_nodes, n_votes)


@jit(inline=True)
def has_infinity(block: Array) -> bool:
    """Say whether C-contiguous rows hold infinity."""
    found = False
    for i in range(block.size):
        found |= abs(block.flat[i]) == math.inf
    return found


@jit(inline=True)
def _is_finite(block: Array) -> bool:
    n_vectorised, zeros = block.size // BLOCK * BLOCK, splat(block.dtype.type(0), BLOCK)
    for i in range(0, n_vectorised, BLOCK):
        zeros = multiply_add(load(block, i, BLOCK), 0, zeros)
    zero = fold_sum(zeros)
    for i in range(n_vectorised, block.size):
        zero += block.flat[i] * 0
    return zero == 0


@jit(inline=True)
def _sweep(
    paths: Paths, root: int, splits: Array, cells: Array, has_nan: bool, ends: Array
) -> None:
    at = splat(np.uint8(0), BLOCK)
    left = at + 1
    for i in range(splits.size):
        node, right = splits[i], left + 1
        values, threshold = load(cells, paths.start[node], BLOCK), paths.threshold[node]
        if has_nan and paths.missing_right[node]:
            child = where_at_most(values, threshold, left, right)
        else:
            child = where_above(values, threshold, right, left)
        at, left = where_equal(at, signed(node) - root, child, at), right + 1
    store(ends, 0, convert(at, np.int32) + root)


@jit(inline=True)
def _depth(root: int, splits: Array) -> int:
    """Climb from the last node."""
    depth, node = 0, 2 * splits.size
    while node:
        depth, node = depth + 1, signed(splits[(node - 1) // 2]) - root
    return depth


@jit(internal=True)
def _descend(
    start: Array,
    threshold: Array,
    left: Array,
    missing_right: Array,
    root: int,
    depth: int,
    cells: Array,
    ends: Array,
) -> None:
    """`missing_right` is empty if the cells hold no NaN."""

    def step(node: int, lane: int, rows: Array, has_nan: bool) -> int:
        value = rows[unsigned(start[node]) + unsigned(lane)]
        goes_right = value > threshold[node]
        if has_nan:
            goes_right |= math.isnan(value) & missing_right[node]
        return unsigned(left[node]) + unsigned(goes_right)

    def descend(has_nan: bool) -> None:
        for i in range(0, BLOCK, 8):
            rows, out, before = cells[i:], ends[i:], unsigned(0)
            a = b = c = d = e = f = g = h = unsigned(root)
            for level in range(depth):
                a, b = step(a, 0, rows, has_nan), step(b, 1, rows, has_nan)
                c, d = step(c, 2, rows, has_nan), step(d, 3, rows, has_nan)
                e, f = step(e, 4, rows, has_nan), step(f, 5, rows, has_nan)
                g, h = step(g, 6, rows, has_nan), step(h, 7, rows, has_nan)
                if level >= _SHALLOW:
                    if a + b + c + d + e + f + g + h == before:
                        break
                    before = a + b + c + d + e + f + g + h
            out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7] = a, b, c, d, e, f, g, h

    if missing_right.size:
        descend(True)
    else:
        descend(False)


@jit(inline=True)
def _add_votes(paths: Paths, ends: Array, scores: Array) -> None:
    votes = paths.votes
    if scores.shape[1] == 1:
        for i in range(scores.size):
            scores.flat[i] += votes.flat[ends[i]]
    elif votes.shape[1] == 1:
        for i in range(len(scores)):
            scores[i, paths.column[ends[i]]] += votes.flat[ends[i]]
    else:
        for i in range(len(scores)):
            for output in range(votes.shape[1]):
                scores[i, output] += votes[ends[i], output]


@Parallel
@jit(internal=True)
def _walk(
    worker: int,
    queue: Array,
    X: Array,
    paths: Paths,
    scratch: tuple[Array, Array, Array],
    weights: Array,
    n_values: int,
    out: Array,
    infinite: Array,
) -> None:
    blocks, ends, roots = scratch[0][worker], scratch[1][worker], paths.roots
    size = BLOCK * len(blocks)
    for task in claim(queue):
        rows, results = X[task * size : (task + 1) * size], out[task * size : (task + 1) * size]
        scores = scratch[2][worker][: len(rows)] if weights.size else results
        has_nan = not _is_finite(rows)
        if has_nan and has_infinity(rows):
            infinite[0] = True
            continue
        for i in range(len(rows)):
            row, cells = rows[i], blocks[i // BLOCK, i % BLOCK :]
            for j in range(paths.used.size):
                cells[BLOCK * j] = row[paths.used[j]]
        for i in range(scores.size):
            scores.flat[i] = 0.0
        nan_sides = paths.missing_right[: paths.missing_right.size * has_nan]
        for tree in range(roots.size - 1):
            root = roots[tree]
            splits = paths.splits[(root - tree) // 2 : (roots[tree + 1] - tree - 1) // 2]
            depth = _depth(root, splits) if splits.size > _MAX_SWEPT else 0
            for first in range(0, len(rows), BLOCK):
                block = blocks[first // BLOCK]
                if splits.size <= _MAX_SWEPT:
                    _sweep(paths, root, splits, block, has_nan, ends)
                else:
                    _descend(
                        paths.start,
                        paths.threshold,
                        paths.left,
                        nan_sides,
                        root,
                        depth,
                        block,
                        ends,
                    )
                _add_votes(paths, ends, scores[first : first + BLOCK])
        if weights.size:
            find_medians(scores, weights, n_values, results[:, 0])


def walk(X: Array, paths: Paths, out: Array, n_threads: int, weights: Array, n_values: int) -> bool:
    """Write the summed votes, or with `weights` their median; say whether X is free of infinity."""
    n_cells, n_trees = BLOCK * len(paths.used), len(paths.roots) - 1
    is_swept = len(paths.splits) <= _MAX_SWEPT * n_trees  # large trees stay in cache for more rows
    n_blocks = (
        1 if is_swept or weights.size else min(ceil_div(_CELLS_PER_TASK, n_cells), _BLOCKS_PER_TASK)
    )
    n_workers = worth_waking(n_threads, len(X) * (X.shape[1] + (2 if is_swept else 20) * n_trees))
    scratch = (
        aligned_zeros((n_workers, n_blocks, n_cells), X.dtype),
        aligned_zeros((n_workers, BLOCK), np.uint32),
        np.empty((n_workers, n_blocks * BLOCK, len(weights))),
    )
    n_tasks, infinite = ceil_div(len(X), n_blocks * BLOCK), np.zeros(1, np.bool_)
    _walk(n_tasks, n_workers, X, paths, scratch, weights, n_values, out, infinite)
    return not infinite[0]
