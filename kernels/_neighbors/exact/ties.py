"""Spares the work on ties, which no error bound can tell apart.

Equal rows are searched as one, the lowest, and the others follow it into a list.

Where all cells are whole multiples of one *lattice step*, as flags are, distances come in steps.
A row that cannot be a whole step nearer than the k-th is at best tied with it, and then matters
only if its row number is lower.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, ceil_div, jit, paced, signed, unsigned
from ..._runtime.vectors.folds import fold_max, fold_sum
from ..._runtime.vectors.simd import load, load_like, maximum, multiply_add, splat
from ..collectors import Collector, collect, is_allowed
from .distance import COSINE, INNER_PRODUCT, NEARLY_PARALLEL, OF_GAPS, SQEUCLIDEAN, Formula
from .rows import RawRows, as_rows, read

LANES = 8  # a row that is checked for its lattice step must be padded with zeros to a multiple
_FINEST = 1 / 16  # every lattice step is a multiple of this, so that float64 holds its multiples
_EXACT = 2.0**45  # whole numbers up to here survive a root and its power
_MAX_STEPS = 1e5  # between two rows, beyond which ties are rare and no bound sees one step
_MAX_PROBES = 16
_MIN_COPIES = 0.005  # as a share of a sample, below which looking for all of them would not pay
_CELLS_AT_FIRST = 1 << 22
_CELLS_SAMPLED = 1 << 14
_NONE = np.empty(0, np.int32)


class Ties(NamedTuple):
    """What is known about the ties among some rows."""

    distinct: Array = _NONE  # the lowest of each set of equal rows; empty for all the rows
    next_copy: Array = _NONE  # for each row, the next one that equals it, or -1
    lattice_step: float = 0.0  # 0 if there is none
    longest: float = 0.0  # the greatest squared length of a row, in lattice steps


@jit(inline=True)
def _hash(values: Array, salts: Array) -> int:
    for j in range(values.size):
        values[j] += 0.0  # which turns minus zero into zero
    mixed = unsigned(0)
    for j in range(values.size):
        bits = load_like(values, j, mixed)
        mixed += (bits ^ bits >> unsigned(32)) * salts[j]
    return signed(mixed >> unsigned(32))


@jit(inline=True)
def _equal(a: Array, b: Array) -> bool:
    n_different = 0
    for j in range(a.size):
        n_different += a[j] != b[j]
    return n_different == 0


@jit()
def _link(
    rows: RawRows, picks: Array, wide: Array, salts: Array, table: Array, next_copy: Array
) -> None:
    """Chain equal rows, through a table of the hash and the latest of each set.

    A row that finds no place there counts as distinct.
    """
    values, other = wide[0], wide[1]
    for i in range(picks.size):
        row = signed(picks[i])
        read(rows, row, values)
        code = _hash(values, salts)
        for probe in range(_MAX_PROBES):
            entry = table[(code + probe) & len(table) - 1]
            if entry[1] >= 0:
                if entry[0] != np.int32(code):
                    continue
                read(rows, signed(entry[1]), other)
                if not _equal(values, other):
                    continue
                next_copy[entry[1]] = row
            entry[0], entry[1] = code, row
            break


def _next_copies(rows: RawRows, picks: Array) -> Array:
    n_rows, n_features = len(rows.data), rows.n_features
    salts = np.random.default_rng(0).integers(2**63, size=n_features, dtype=np.uint64) * 2 + 1
    table = np.full((1 << (3 * n_rows // 2).bit_length(), 2), -1, np.int32)
    next_copy, wide = np.full(n_rows, -1, np.int32), np.empty((2, n_features))
    for chunk in paced(len(picks), _CELLS_AT_FIRST // n_features, n_rows):
        _link(rows, picks[chunk], wide, salts, table, next_copy)
    return next_copy


@jit(inline=True)
def squared_lattice_steps(padded: Array, lattice_step: float) -> float:
    """Give a row's squared length in lattice steps, or infinity if it is off the lattice."""
    squares = misfit = splat(0.0, LANES)
    inverse = 1 / lattice_step if lattice_step else 0.0
    for j in range(0, padded.size, LANES):
        cells = load(padded, j, LANES)
        whole = round(cells * inverse)
        squares = multiply_add(whole, whole, squares)
        misfit = maximum(abs(whole * lattice_step - cells), misfit)
    total = fold_sum(squares)
    is_small = total * (lattice_step / _FINEST) ** 2 < _EXACT
    return total if fold_max(misfit) == 0 and is_small else math.inf


@jit()
def _longest(rows: RawRows, start: int, stop: int, lattice_step: float, padded: Array) -> float:
    longest = 0.0
    for row in range(start, stop):
        read(rows, row, padded)
        longest = max(longest, squared_lattice_steps(padded, lattice_step))
    return longest


def lattice_step_of(cells: Array) -> float:
    """Give the largest lattice step of which all float64 cells are whole multiples, or 0."""
    if np.abs(cells).max(initial=0) > _EXACT or (np.rint(cells / _FINEST) != cells / _FINEST).any():
        return 0.0
    units = (np.unique(np.abs(cells)) / _FINEST).astype(np.int64)
    return float(np.gcd.reduce(units) * _FINEST or 1)


def is_exact(squared_length: float, lattice_step: float) -> bool:
    """Say whether sums over a row of this squared length, in lattice steps, are exact."""
    return squared_length * (lattice_step / _FINEST) ** 2 < _EXACT


def _lattice_step(rows: RawRows, sample: Array, p: float) -> tuple[float, float]:
    cells = sample[: max(_CELLS_SAMPLED // rows.n_features, 2)].astype(np.float64)
    if not (lattice_step := lattice_step_of(cells)):
        return 0.0, 0.0
    gaps = np.abs(np.diff(cells, axis=0, prepend=0)) / lattice_step
    steps = gaps.max(axis=1) if p > 3 else (gaps**p).sum(axis=1)
    if np.median(steps) > _MAX_STEPS:
        return 0.0, 0.0
    n_rows, padded = len(rows.data), np.zeros(ceil_div(rows.n_features, LANES) * LANES)
    chunks = paced(n_rows, _CELLS_AT_FIRST // rows.n_features, n_rows)
    longest = max(_longest(rows, chunk.start, chunk.stop, lattice_step, padded) for chunk in chunks)
    return (lattice_step, longest) if longest < math.inf else (0.0, 0.0)


def find_ties(matrix: Array, sample: Array, p: float) -> Ties:
    """Look through the rows for the kinds of tie that a finite sample of them shows."""
    rows, distinct, next_copy = as_rows(matrix), _NONE, _NONE
    sampled = np.arange(len(sample), dtype=np.int32)
    if np.mean(_next_copies(as_rows(sample), sampled) >= 0) >= _MIN_COPIES:
        picks = np.arange(len(matrix), dtype=np.int32)
        next_copy, is_lowest = _next_copies(rows, picks), np.ones(len(matrix) + 1, bool)
        is_lowest[next_copy] = False  # the spare last place takes each -1
        distinct = picks[is_lowest[picks]]
    return Ties(distinct, next_copy, *_lattice_step(rows, sample, p))


@jit(inline=True)
def first_allowed(collector: Collector, row: int, next_copy: Array) -> int:
    """Give a row if it is allowed, or else the first of its later copies that is, or -1."""
    while row >= 0 and not is_allowed(collector, row):
        row = next_copy[row] if next_copy.size else -1
    return row


@jit(inline=True)
def collect_copies(
    collector: Collector, at: int, distance: float, row: int, next_copy: Array
) -> None:
    """Hand an allowed row to a list, and after it as many of its copies as are kept."""
    while row >= 0 and collect(collector, at, distance, row) and next_copy.size:
        row = first_allowed(collector, signed(next_copy[row]), next_copy)


@jit(inline=True)
def _cosine_below(distance: float, query: float, longest: float) -> float:
    """A squared cosine is a whole number over the product of two squared lengths."""
    if query == 0:
        return -math.inf  # every row is at 1
    if query * longest > _EXACT or longest == 0 or distance < 2 * NEARLY_PARALLEL:
        return distance
    step = 1 / math.sqrt(query * longest) if distance == 1 else 1 / (2 * query * longest**2)
    return max(distance - 0.99 * step, 2 * NEARLY_PARALLEL)


@jit(internal=True)
def next_below(distance: float, query: float, formula: Formula, ties: Ties) -> float:
    """Bound the distance of any row that is strictly nearer than a row at `distance`.

    `query` is its `squared_lattice_steps`: infinite if it is off the lattice, but 0 if it is zero.
    """
    if formula.kind == INNER_PRODUCT:
        return -math.inf if query == 0 else distance - ties.lattice_step**2 * (query < math.inf)
    if distance == 0:
        return -math.inf
    if formula.kind == COSINE:
        return _cosine_below(distance, query, ties.longest)
    if formula.kind == SQEUCLIDEAN:
        is_whole = query < math.inf and distance < _EXACT * _FINEST**2
        return distance - 0.9 * ties.lattice_step**2 * is_whole
    if formula.kind not in OF_GAPS:
        return distance
    power = 1.0 if formula.p == math.inf else formula.p
    is_whole = (
        ties.lattice_step > 0 and query < math.inf and formula.weights.size == 0 and power % 1 == 0
    )
    if not is_whole or not (distance / _FINEST) ** power < _EXACT:
        return distance
    return ties.lattice_step * ((distance / ties.lattice_step) ** power - 0.9) ** (1 / power)
