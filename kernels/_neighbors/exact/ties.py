"""Avoids work on rows at equal distances, which no error bound can tell apart.

There are two ways to do that:

- Of a set of equal rows, only the one with the lowest number is searched. Its *copies* follow it
  into a list.
- If all values are whole multiples of one *lattice step*, as flags and counts are, then distances
  come in steps too. A row that cannot be a whole step nearer than the k-th neighbour is at best
  tied with it, and then it matters only if its row number is lower.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, ceil_div, jit, paced, signed, unsigned
from ..._runtime.vectors.folds import fold_max, fold_sum
from ..._runtime.vectors.simd import load, load_like, maximum, multiply_add, splat
from ..collectors import Collector, collect, is_allowed
from .distance import (
    CHEBYSHEV,
    COSINE,
    EUCLIDEAN,
    INNER_PRODUCT,
    MANHATTAN,
    MINKOWSKI,
    NEARLY_PARALLEL,
    SQEUCLIDEAN,
    Formula,
)
from .minkowski import SUM_LANES
from .rows import RawRows, as_raw_rows, read_row

_FINEST_STEP = 1 / 16  # every lattice step is a multiple of this, so float64 holds its multiples
_MAX_EXACT = 2.0**45  # whole numbers up to here survive taking a root and raising it again
_MAX_STEPS_APART = 1e5  # if typical rows are farther apart, ties are rare and no bound sees a step
_MAX_COLLISIONS = 16
_MIN_SHARE_OF_COPIES = 0.005  # in a sample; below it, finding all the copies would not pay
_VALUES_IN_FIRST_CHUNK = 1 << 22
_VALUES_SAMPLED = 1 << 14
_NO_ROWS = np.empty(0, np.int32)
_HASH, _LATEST_ROW = range(2)  # the columns of the hash table


class Ties(NamedTuple):
    """What is known about the ties among some rows."""

    distinct: Array = _NO_ROWS  # the lowest row of each set of equal rows; empty means all rows
    next_copy: Array = _NO_ROWS  # for each row, the next row that equals it, or -1; or empty
    lattice_step: float = 0.0  # 0 if the rows lie on no lattice
    max_squared_length: float = 0.0  # of any row, in lattice steps


@jit(inline=True)
def _hash_row(values: Array, multipliers: Array) -> int:
    for j in range(values.size):
        values[j] += 0.0  # turns minus zero into zero, so that equal rows have equal bits
    total = unsigned(0)
    for j in range(values.size):
        bits = load_like(values, j, total)
        total += (bits ^ (bits >> unsigned(32))) * multipliers[j]
    return signed(total >> unsigned(32))


@jit(inline=True)
def _are_equal(a: Array, b: Array) -> bool:
    n_different = 0
    for j in range(a.size):
        n_different += a[j] != b[j]  # with no early exit, this loop is vectorised
    return n_different == 0


class _CopyFinder(NamedTuple):
    """A hash table with linear probing, which has an entry for each set of equal rows."""

    entries: Array  # (a power of two, 2) int32: _HASH and _LATEST_ROW, or -1 if the entry is free
    multipliers: Array  # an odd number for each feature
    row: Array  # space for one float64 row
    earlier_row: Array  # space for another


@jit()
def _link_copies(rows: RawRows, start: int, stop: int, finder: _CopyFinder, out: Array) -> None:
    """Set ``out[earlier] = row`` for each row of a range and the latest earlier row equal to it."""
    for row in range(start, stop):
        read_row(rows, row, finder.row)
        code = _hash_row(finder.row, finder.multipliers)
        for n_collisions in range(_MAX_COLLISIONS):
            entry = finder.entries[(code + n_collisions) & (len(finder.entries) - 1)]
            earlier = signed(entry[_LATEST_ROW])
            if earlier >= 0:
                if entry[_HASH] != np.int32(code):
                    continue
                read_row(rows, earlier, finder.earlier_row)
                if not _are_equal(finder.row, finder.earlier_row):
                    continue
                out[earlier] = row
            entry[_HASH] = code
            entry[_LATEST_ROW] = row
            break


def _find_next_copies(matrix: Array) -> Array:
    """Give for each row the next row that equals it, or -1.

    A row that meets too many collisions counts as distinct, which costs a search only time. In
    return, this takes linear time and never copies the rows, which may be larger than memory. Code
    that must find every copy cannot use it.
    """
    rows = as_raw_rows(matrix)
    n_rows, n_features = matrix.shape
    n_entries = 1 << (3 * n_rows // 2).bit_length()
    random_numbers: Any = np.random.default_rng(0).integers(2**63, size=n_features, dtype=np.uint64)
    finder = _CopyFinder(
        entries=np.full((n_entries, 2), -1, np.int32),
        multipliers=2 * random_numbers + 1,
        row=np.empty(n_features),
        earlier_row=np.empty(n_features),
    )
    next_copy = np.full(n_rows, -1, np.int32)
    for chunk in paced(n_rows, _VALUES_IN_FIRST_CHUNK // n_features, n_rows):
        _link_copies(rows, chunk.start, chunk.stop, finder, next_copy)
    return next_copy


@jit(inline=True)
def squared_length_in_steps(row: Array, lattice_step: float) -> float:
    """Give a row's squared length in lattice steps, or infinity if it is not on the lattice.

    The row must be padded with zeros to a multiple of `SUM_LANES`.
    """
    squares = misfits = splat(0.0, SUM_LANES)
    steps_per_unit = 1 / lattice_step if lattice_step else 0.0
    for j in range(0, row.size, SUM_LANES):
        values = load(row, j, SUM_LANES)
        steps = round(values * steps_per_unit)
        squares = multiply_add(steps, steps, squares)
        misfits = maximum(abs(steps * lattice_step - values), misfits)
    total = fold_sum(squares)
    if fold_max(misfits) == 0 and total * (lattice_step / _FINEST_STEP) ** 2 < _MAX_EXACT:
        return total
    return math.inf


def sums_are_exact(squared_length: float, lattice_step: float) -> bool:
    """Say whether sums over a row of this squared length, in lattice steps, have no rounding."""
    return squared_length * (lattice_step / _FINEST_STEP) ** 2 < _MAX_EXACT


@jit()
def _max_squared_length(rows: RawRows, start: int, stop: int, step: float, space: Array) -> float:
    largest = 0.0
    for row in range(start, stop):
        read_row(rows, row, space)
        largest = max(largest, squared_length_in_steps(space, step))
    return largest


def lattice_step_of(values: Array) -> float:
    """Give the largest lattice step of which all float64 values are whole multiples, or 0."""
    if np.abs(values).max(initial=0) > _MAX_EXACT:
        return 0.0
    if (np.rint(values / _FINEST_STEP) != values / _FINEST_STEP).any():
        return 0.0
    multiples = (np.unique(np.abs(values)) / _FINEST_STEP).astype(np.int64)
    if not multiples.any():
        return 1.0
    return float(np.gcd.reduce(multiples) * _FINEST_STEP)


def _find_lattice(matrix: Array, sample: Array, p: float) -> Ties:
    """Guess the lattice step from a sample, and then check it on all the rows."""
    n_rows, n_features = matrix.shape
    values = sample[: max(_VALUES_SAMPLED // n_features, 2)].astype(np.float64)
    step = lattice_step_of(values)
    if step == 0:
        return Ties()
    differences = np.abs(np.diff(values, axis=0, prepend=0)) / step
    steps_apart = differences.max(axis=1) if p > 3 else (differences**p).sum(axis=1)
    if np.median(steps_apart) > _MAX_STEPS_APART:
        return Ties()

    rows = as_raw_rows(matrix)
    space = np.zeros(ceil_div(n_features, SUM_LANES) * SUM_LANES)
    largest = max(
        _max_squared_length(rows, chunk.start, chunk.stop, step, space)
        for chunk in paced(n_rows, _VALUES_IN_FIRST_CHUNK // n_features, n_rows)
    )
    if largest == math.inf:
        return Ties()
    return Ties(lattice_step=step, max_squared_length=largest)


def find_ties(matrix: Array, sample: Array, p: float) -> Ties:
    """Look through all the rows for those kinds of tie that a finite sample of them shows."""
    ties = _find_lattice(matrix, sample, p)
    if np.mean(_find_next_copies(sample) >= 0) < _MIN_SHARE_OF_COPIES:
        return ties
    next_copy = _find_next_copies(matrix)
    is_lowest = np.ones(len(matrix), bool)
    is_lowest[next_copy[next_copy >= 0]] = False
    distinct = np.arange(len(matrix), dtype=np.int32)[is_lowest]
    return ties._replace(distinct=distinct, next_copy=next_copy)


@jit(inline=True)
def first_allowed_copy(collector: Collector, row: int, next_copy: Array) -> int:
    """Give a row if it is allowed, or else the first of its later copies that is, or else -1."""
    while row >= 0 and not is_allowed(collector, row):
        if next_copy.size == 0:
            return -1
        row = next_copy[row]
    return row


@jit(inline=True)
def collect_with_copies(
    collector: Collector, slot: int, distance: float, row: int, next_copy: Array
) -> None:
    """Offer an allowed row to a list, and then its allowed copies, until the list declines one."""
    while row >= 0:
        is_kept = collect(collector, slot, distance, row)
        if not is_kept or next_copy.size == 0:
            return
        row = first_allowed_copy(collector, signed(next_copy[row]), next_copy)


@jit(inline=True)
def _next_lower_cosine(distance: float, query_squared: float, row_squared: float) -> float:
    """Do as `next_lower_distance`, given bounds Q and R on the squared lengths, in steps.

    A squared cosine is a whole number divided by the product of two squared lengths. So two that
    differ do so by at least ``1 / (Q R^2)``, and their roots by half of that. A cosine that is not
    0 is at least ``1 / sqrt(Q R)``.
    """
    if query_squared == 0:
        return -math.inf  # every row is at distance 1
    if query_squared * row_squared > _MAX_EXACT or row_squared == 0:
        return distance
    if distance < 2 * NEARLY_PARALLEL:
        return distance  # it may come from another formula, in which equal angles need not tie
    if distance == 1:
        step = 1 / math.sqrt(query_squared * row_squared)
    else:
        step = 1 / (2 * query_squared * row_squared**2)
    return max(distance - 0.99 * step, 2 * NEARLY_PARALLEL)


@jit(internal=True)
def next_lower_distance(
    distance: float, query_squared: float, formula: Formula, ties: Ties
) -> float:
    """Give an upper bound on the distance of any row that is strictly nearer than `distance`.

    `distance` is that of some row, and `query_squared` is the query's `squared_length_in_steps`.
    Returning `distance` itself is always correct. Factors such as 0.9 leave room for rounding.
    """
    step = ties.lattice_step
    is_on_lattice = query_squared < math.inf
    if formula.kind == INNER_PRODUCT:
        if query_squared == 0:
            return -math.inf  # every product is 0
        return distance - step**2 if is_on_lattice else distance
    if distance == 0:
        return -math.inf
    if formula.kind == COSINE:
        return _next_lower_cosine(distance, query_squared, ties.max_squared_length)
    if not is_on_lattice or step == 0:
        return distance
    if formula.kind == SQEUCLIDEAN and distance < _MAX_EXACT * _FINEST_STEP**2:
        return distance - 0.9 * step**2
    if formula.kind not in (MINKOWSKI, EUCLIDEAN, MANHATTAN, CHEBYSHEV) or formula.parameters.size:
        return distance
    # For a whole power, (distance / step) ** power is a whole number.
    power = 1.0 if formula.p == math.inf else formula.p
    if power % 1 == 0 and (distance / _FINEST_STEP) ** power < _MAX_EXACT:
        return step * ((distance / step) ** power - 0.9) ** (1 / power)
    return distance
