"""The full matrix of distances between two sets of rows."""

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    aligned_empty,
    ceil_div,
    check_fits,
    chunk_bytes,
    claim,
    jit,
    paced,
    plain,
    worth_waking,
)
from .distance import Formula, interleave, interleaved_distances

_ROWS_PER_TASK = 64
_CELLS_IN_L1 = 1024
_CELLS_PER_TASK = 1 << 16


@Parallel
@jit(internal=True)
def _fill(
    worker: int,
    queue: Array,
    X: Array,
    Y: Array,
    formula: Formula,
    span: int,
    woven: Array,
    out: Array,
) -> None:
    n_spans, step = (len(Y) + span - 1) // span, 8 * woven.shape[1]
    for task in claim(queue):
        top, left = task // n_spans * _ROWS_PER_TASK, task % n_spans * span
        rows, results = X[top : top + _ROWS_PER_TASK], out[top : top + _ROWS_PER_TASK]
        right = min(left + span, len(Y))
        for start in range(left, right, step):
            others = Y[start : min(start + step, right)]
            groups = woven[worker][: interleave(others, formula, woven[worker])]
            for i in range(len(rows)):
                interleaved_distances(rows[i], others, groups, formula, results[i, start:])


def pairwise(X: Array, Y: Array, formula: Formula, n_threads: int) -> Array:
    """Give the distance from each row of `X` to each row of `Y`."""
    check_fits(8 * len(X) * len(Y), f"A {len(X):,} x {len(Y):,} distance matrix")
    out = np.empty((len(X), len(Y)))
    Y = plain(Y, np.float64)
    span = 8 * ceil_div(_CELLS_PER_TASK, 8 * X.shape[1])
    n_groups = ceil_div(_CELLS_IN_L1, 8 * X.shape[1])
    for chunk in paced(len(X), first=2**24 // Y.size, most=chunk_bytes() // (8 * X.shape[1])):
        rows = plain(X[chunk], np.float64)
        n_tasks = ceil_div(len(rows), _ROWS_PER_TASK) * ceil_div(len(Y), span)
        n_workers = worth_waking(n_threads, len(rows) * Y.size)
        woven = aligned_empty((n_workers, n_groups, X.shape[1], 8), np.float64)
        _fill(n_tasks, n_workers, rows, Y, formula, span, woven, out[chunk])
    return out
