"""Takes rows down trees, eight at a time and with no branch, so that their steps overlap."""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, Parallel, aligned_zeros, ceil_div, claim, jit, unsigned, worth_waking
from .median import find_medians

_ABREAST = 8
_BLOCK_BYTES = 16 << 10  # of rows, which stay in L1 while every tree passes
_MIN_BLOCK, _MAX_BLOCK = 64, 256
_SHALLOW = 8  # levels, below which nobody looks whether all rows have arrived


class Paths(NamedTuple):
    """Trees as they are walked. A leaf leads to itself."""

    roots: Array
    depths: Array
    feature: Array  # uint32
    threshold: Array  # in the rows' dtype
    left: Array  # uint32; the right child follows
    missing_right: Array
    leaf: Array  # uint32: each node's row of `column` and `votes`
    column: Array  # uint32: of the scores, from which a leaf's votes are added
    votes: Array


@jit(inline=True)
def has_extremes(block: Array) -> tuple[bool, bool]:
    """Say whether C-contiguous rows hold NaN, and whether they hold infinity."""
    has_nan = has_infinity = False
    for i in range(block.size):
        has_nan |= math.isnan(block.flat[i])
        has_infinity |= abs(block.flat[i]) == math.inf
    return has_nan, has_infinity


@jit(inline=True)
def _descend(paths: Paths, tree: int, block: Array, has_nan: bool, nodes: Array) -> None:
    """Write the node at which each row ends. Past the last row, the last one is repeated."""
    feature, threshold, left, last = paths.feature, paths.threshold, paths.left, len(block) - 1

    def step(node: int, row: Array) -> int:
        value = row[feature[node]]
        goes_right = value > threshold[node]
        if has_nan:
            goes_right |= math.isnan(value) & paths.missing_right[node]
        return unsigned(left[node]) + unsigned(goes_right)

    for i in range(0, len(block), _ABREAST):
        r0, r1 = block[unsigned(i)], block[unsigned(min(i + 1, last))]
        r2, r3 = block[unsigned(min(i + 2, last))], block[unsigned(min(i + 3, last))]
        r4, r5 = block[unsigned(min(i + 4, last))], block[unsigned(min(i + 5, last))]
        r6, r7 = block[unsigned(min(i + 6, last))], block[unsigned(min(i + 7, last))]
        root, before = unsigned(paths.roots[tree]), unsigned(0)
        a, b, c, d = step(root, r0), step(root, r1), step(root, r2), step(root, r3)
        e, f, g, h = step(root, r4), step(root, r5), step(root, r6), step(root, r7)
        for level in range(1, paths.depths[tree]):
            a, b, c, d = step(a, r0), step(b, r1), step(c, r2), step(d, r3)
            e, f, g, h = step(e, r4), step(f, r5), step(g, r6), step(h, r7)
            if level >= _SHALLOW:
                if a + b + c + d + e + f + g + h == before:
                    break
                before = a + b + c + d + e + f + g + h
        out = nodes[i:]
        out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7] = a, b, c, d, e, f, g, h


@jit(inline=True)
def _add_votes(paths: Paths, nodes: Array, scores: Array) -> None:
    if paths.votes.shape[1] == 1:
        for i in range(len(scores)):
            leaf = paths.leaf[nodes[i]]
            scores[i, paths.column[leaf]] += paths.votes.flat[leaf]
        return
    for i in range(len(scores)):
        votes = paths.votes[paths.leaf[nodes[i]]]
        for output in range(votes.size):
            scores[i, output] += votes[output]


@Parallel
@jit(internal=True)
def _walk(
    worker: int,
    queue: Array,
    X: Array,
    paths: Paths,
    ends: Array,
    median: tuple[Array, int, Array],
    out: Array,
    infinite: Array,
) -> None:
    nodes, size, (weights, n_values, all_ranks) = ends[worker], ends.shape[1], median
    for task in claim(queue):
        block, results = X[task * size : (task + 1) * size], out[task * size : (task + 1) * size]
        scores = all_ranks[worker][: len(block)] if weights.size else results
        has_nan, has_infinity = has_extremes(block)
        if has_infinity:
            infinite[0] = True
            continue
        for i in range(scores.size):
            scores.flat[i] = 0.0
        for tree in range(paths.roots.size):
            if has_nan:
                _descend(paths, tree, block, True, nodes)
            else:
                _descend(paths, tree, block, False, nodes)
            _add_votes(paths, nodes, scores)
        if weights.size:
            find_medians(scores, weights, n_values, results[:, 0])


def walk(X: Array, paths: Paths, out: Array, n_threads: int, weights: Array, n_values: int) -> bool:
    """Write the summed votes, or with `weights` their median; say whether X is free of infinity."""
    size = min(max(_BLOCK_BYTES // X.strides[0] // 16 * 16, _MIN_BLOCK), _MAX_BLOCK)
    size = _MIN_BLOCK if weights.size else size
    n_workers = worth_waking(n_threads, 4 * len(X) * int(paths.depths.sum()))
    ends, infinite = aligned_zeros((n_workers, size), np.uint32), np.zeros(1, np.bool_)
    median = weights, n_values, np.empty((n_workers, size, len(weights)))
    _walk(ceil_div(len(X), size), n_workers, X, paths, ends, median, out, infinite)
    return not infinite[0]
