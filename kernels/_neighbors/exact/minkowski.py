"""The Minkowski distance, ``sum(w * |a - b| ** p) ** (1 / p)``, for one pair or as a matrix.

The public functions reach this module as follows:

- ``kernels.minkowski`` computes one distance: by `short_power_sum` for p = 1 or 2, and otherwise
  by `minkowski`.
- ``kernels.minkowski_distances`` calls `minkowski_matrix`, which launches `_fill_matrix` through
  `Parallel`. Its workers run in `_prange_loop`, in ``kernels/_runtime/parallel.py``.
- Every neighbour search calls `minkowski` or one of its parts, through `distance.distance`.

All of them add the terms in one order, so they give the same bits on every CPU. Feature j goes to
the partial sum ``j % 8``. The eight partial sums are folded in halves, and the last
``n_features % 8`` terms are then added one by one. Nothing is fused or reordered. A power that
needs ``pow`` is summed one term at a time.
"""

import math
from typing import Any, NamedTuple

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
    unsigned,
    worth_waking,
)
from ..._runtime.vectors.folds import fold_max, fold_sum, fold_to_eight
from ..._runtime.vectors.simd import (
    at_most,
    convert,
    load,
    maximum,
    splat,
    square_root,
    store,
    stretch,
)

SUM_LANES = 8  # the number of partial sums
GROUP_ROWS = 8  # rows that `interleave` puts side by side
NO_WEIGHTS = np.empty(0)
MIN_SAFE_SUM = 1e-280  # a sum of powers above this has lost nothing that matters to underflow
VALUES_IN_L1 = 1024  # float64 values that stay in the L1 cache while many queries pass over them

_MAX_MULTIPLIED_POWER = 64
_MAX_FLOAT = float(np.finfo(np.float64).max)
_WHOLE_GROUP = (1 << GROUP_ROWS) - 1  # a mask with a bit for each row of a group
_X_ROWS_PER_TASK = 64
_Y_VALUES_PER_TASK = 1 << 16
_TERMS_IN_FIRST_CHUNK = 1 << 24


@jit(inline=True)
def load_float64(row: Array, start: int) -> Any:
    """Load a value for each partial sum, as float64."""
    return convert(load(row, start, SUM_LANES), np.float64)


@jit(inline=True)
def _integer_power(base: Any, exponent: int) -> Any:
    """Raise a number or a vector to a positive whole power, by repeated squaring."""
    result = base
    exponent -= 1
    while exponent:
        if exponent & 1:
            result = result * base
        base = base * base
        exponent >>= 1
    return result


@jit(inline=True)
def power_sum(a: Array, b: Array, p: float, weights: Array) -> float:
    """Sum ``w * |a - b| ** p`` over the features. Empty `weights` stand for ones."""
    is_whole_power = p <= _MAX_MULTIPLIED_POWER and p == math.floor(p)
    n_vectorised = 0
    total = 0.0
    if is_whole_power and a.size >= SUM_LANES:
        n_vectorised = a.size // SUM_LANES * SUM_LANES
        partial_sums = splat(0.0, SUM_LANES)
        for j in range(0, n_vectorised, SUM_LANES):
            terms = _integer_power(abs(load_float64(a, j) - load_float64(b, j)), int(p))
            if weights.size:
                terms = terms * load_float64(weights, j)
            partial_sums = partial_sums + terms
        total = fold_sum(partial_sums)
    for j in range(n_vectorised, a.size):
        difference = abs(np.float64(a[unsigned(j)]) - np.float64(b[unsigned(j)]))
        term = _integer_power(difference, int(p)) if is_whole_power else difference**p
        if weights.size:
            term *= weights[j]
        total += term
    return total


@jit(inline=True)
def largest_difference(a: Array, b: Array, weights: Array) -> float:
    """Give the Chebyshev distance, over the features whose weight is not zero."""
    n_vectorised = 0 if weights.size else a.size // SUM_LANES * SUM_LANES
    maxima = splat(0.0, SUM_LANES)
    for j in range(0, n_vectorised, SUM_LANES):
        maxima = maximum(abs(load_float64(a, j) - load_float64(b, j)), maxima)
    largest = fold_max(maxima)
    for j in range(n_vectorised, a.size):
        if weights.size == 0 or weights[j] > 0:
            largest = max(largest, abs(np.float64(a[j]) - np.float64(b[j])))
    return largest


@jit(inline=True)
def root(total: float, p: float) -> float:
    """Give ``total ** (1 / p)``."""
    if p == 1:
        return total
    if p == 2:
        return math.sqrt(total)
    return total ** (1 / p)


@jit(internal=True)
def _rescaled_minkowski(a: Array, b: Array, p: float, weights: Array) -> float:
    """Compute in units of the largest difference, whose power neither overflows nor underflows."""
    unit = largest_difference(a, b, weights)
    if unit == 0 or unit == math.inf:
        return unit
    if p <= _MAX_MULTIPLIED_POWER:
        # Dividing by a power of two is exact, so equal distances stay equal.
        unit = math.ldexp(0.5, math.frexp(unit)[1])
    # This hides a constant p from LLVM. It would multiply, which can differ from pow in one bit.
    power = p + 0 * unit
    total = 0.0
    for j in range(a.size):
        weight = weights[j] if weights.size else 1.0
        if weight > 0:
            total += weight * (abs(np.float64(a[j]) - np.float64(b[j])) / unit) ** power
    return unit * root(total, p)


@jit(inline=True)
def finite_minkowski(a: Array, b: Array, p: float, weights: Array) -> float:
    """Give the Minkowski distance for a finite p."""
    total = power_sum(a, b, p, weights)
    if MIN_SAFE_SUM < total < math.inf:
        return root(total, p)
    return _rescaled_minkowski(a, b, p, weights)


@jit(inline=True)
def minkowski(a: Array, b: Array, p: float, weights: Array) -> float:
    """Give the weighted Minkowski distance between two finite rows of equal length."""
    if p == math.inf:
        return largest_difference(a, b, weights)
    # A constant exponent lets LLVM unroll the power.
    if p == 2:
        return finite_minkowski(a, b, 2.0, weights)
    if p == 1:
        return finite_minkowski(a, b, 1.0, weights)
    if p == 3:
        return finite_minkowski(a, b, 3.0, weights)
    return finite_minkowski(a, b, p, weights)


@jit(inline=True)
def short_power_sum(a: Array, b: Array, p: float) -> float:
    """Do as `power_sum` for a whole p and no weights, with less overhead on very short rows."""
    if a.size >= SUM_LANES:
        return power_sum(a, b, p, NO_WEIGHTS)
    total = 0.0
    for j in range(SUM_LANES - 1):  # LLVM unrolls a loop of constant length completely
        if j == a.size:
            break
        total += _integer_power(abs(np.float64(a[j]) - np.float64(b[j])), int(p))
    return total


@jit(inline=True)
def interleave(rows: Array, groups: Array) -> int:
    """Transpose each eight rows into a group of shape (n_features, 8), and count the full groups.

    One vector then holds one feature of eight rows, so that no distance needs a horizontal sum.
    """
    n_groups = min(len(rows) // GROUP_ROWS, len(groups))
    for group in range(n_groups):
        for j in range(rows.shape[1]):
            column = load(rows[GROUP_ROWS * group :, j], 0, GROUP_ROWS)
            store(groups[group], GROUP_ROWS * j, column)
    return n_groups


@jit(inline=True)
def _distances_to_group(query: Array, group: Array, p: float, out: Array) -> bool:
    """Write the distances to the rows of a group. Give False if any of them needs rescaling."""
    n_vectorised = query.size // SUM_LANES * SUM_LANES

    def four_partial_sums(first: int) -> Any:
        """Do half of the partial sums of eight rows, since all would not fit AVX2's registers."""
        sums = splat(0.0, 32)
        for j in range(first, n_vectorised, SUM_LANES):
            differences = stretch(load(query, j, 4)) - load(group, GROUP_ROWS * j, 32)
            sums = sums + _integer_power(abs(differences), int(p))
        return sums

    totals = fold_to_eight(four_partial_sums(0) + four_partial_sums(4))
    for j in range(n_vectorised, query.size):
        differences = load(group, GROUP_ROWS * j, GROUP_ROWS) - query[unsigned(j)]
        totals = totals + _integer_power(abs(differences), int(p))
    store(out, 0, square_root(totals) if p == 2 else totals)
    return at_most(totals, MIN_SAFE_SUM) == 0 and at_most(totals, _MAX_FLOAT) == _WHOLE_GROUP


@jit(inline=True)
def distances_to_groups(query: Array, groups: Array, p: float, out: Array) -> int:
    """Write the unweighted distances to interleaved rows, for p = 1 or 2, and count them.

    It stops at a group that needs rescaling. The caller computes the remaining rows one by one.
    """
    n_done = 0
    for group in range(len(groups)):
        if p == 2:
            is_safe = _distances_to_group(query, groups[group], 2.0, out[n_done:])
        else:
            is_safe = _distances_to_group(query, groups[group], 1.0, out[n_done:])
        if not is_safe:
            break
        n_done += GROUP_ROWS
    return n_done


@jit(internal=True)
def _distances_to_rows(query: Array, rows: Array, p: float, out: Array) -> None:
    for i in range(len(rows)):
        out[unsigned(i)] = minkowski(query, rows[unsigned(i)], p, query[:0])


class _MatrixJob(NamedTuple):
    """The distances to compute. A task is one rectangle of their matrix."""

    X: Array
    Y: Array
    p: float
    y_rows_per_task: int
    y_rows_per_step: int  # these stay in L1 while the task's rows of X pass over them


@Parallel
@jit(internal=True)
def _fill_matrix(worker: int, queue: Array, job: _MatrixJob, scratch: Array, out: Array) -> None:
    """Fill rectangles of `out` until none is left. Each thread runs this once."""
    n_tasks_across = (len(job.Y) + job.y_rows_per_task - 1) // job.y_rows_per_task
    for task in claim(queue):
        x_start = task // n_tasks_across * _X_ROWS_PER_TASK
        x_rows = job.X[x_start : x_start + _X_ROWS_PER_TASK]
        y_start = task % n_tasks_across * job.y_rows_per_task
        y_stop = min(y_start + job.y_rows_per_task, len(job.Y))
        for start in range(y_start, y_stop, job.y_rows_per_step):
            y_rows = job.Y[start : min(start + job.y_rows_per_step, y_stop)]
            n_groups = interleave(y_rows, scratch[worker])
            groups = scratch[worker, :n_groups]
            for i in range(len(x_rows)):
                distances = out[unsigned(x_start + i), start:]
                n_done = distances_to_groups(x_rows[i], groups, job.p, distances)
                if n_done < len(y_rows):
                    _distances_to_rows(x_rows[i], y_rows[n_done:], job.p, distances[n_done:])


def minkowski_matrix(X: Array, Y: Array, p: float, n_threads: int) -> Array:
    """Give the distance from each row of `X` to each row of `Y`, both of which are finite."""
    check_fits(8 * len(X) * len(Y), f"A {len(X):,} x {len(Y):,} distance matrix")
    out = np.empty((len(X), len(Y)))
    Y = plain(Y, np.float64)
    n_features = X.shape[1]
    values_per_group = GROUP_ROWS * n_features
    y_rows_per_task = GROUP_ROWS * ceil_div(_Y_VALUES_PER_TASK, values_per_group)
    y_rows_per_step = GROUP_ROWS * ceil_div(VALUES_IN_L1, values_per_group)
    n_groups = y_rows_per_step // GROUP_ROWS if p in (1, 2) else 0

    max_chunk = chunk_bytes() // (8 * n_features)
    for chunk in paced(len(X), _TERMS_IN_FIRST_CHUNK // Y.size, max_chunk):
        job = _MatrixJob(plain(X[chunk], np.float64), Y, p, y_rows_per_task, y_rows_per_step)
        n_tasks = ceil_div(len(job.X), _X_ROWS_PER_TASK) * ceil_div(len(Y), y_rows_per_task)
        n_workers = worth_waking(n_threads, len(job.X) * Y.size)
        scratch = aligned_empty((n_workers, n_groups, n_features, GROUP_ROWS), np.float64)
        _fill_matrix(n_tasks, n_workers, job, scratch, out[chunk])
    return out
