"""The definition of distance. Every distance that fastml returns comes from `distance`.

Features are summed in float64 in eight interleaved lanes, which are folded in halves, and the
last ``n_features % 8`` are then added one by one. Nothing is fused or reordered, so the result is
the same for every vector width.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import float64

from ..._runtime import Array, Routines, jit, unsigned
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

_LANES = 8
_NO_WEIGHTS = np.empty(0)
_MAX_MULTIPLIED_POWER = 64
# A sum of powers above this has lost nothing that matters to underflow.
_SAFE_SUM = 1e-280
_LARGEST = float(np.finfo(np.float64).max)
# Below this, 1 - cos has cancelled too many digits.
NEARLY_PARALLEL = 1e-3

MINKOWSKI, EUCLIDEAN, MANHATTAN, CHEBYSHEV = OF_GAPS = tuple(range(4))
SQEUCLIDEAN, COSINE, INNER_PRODUCT, MAHALANOBIS, HAVERSINE, FAR_WEIGHTED = range(4, 10)
_ROUTINES = Routines(float64, float64[::1], float64[::1], float64, float64[::1])
_call = _ROUTINES.call


class Formula(NamedTuple):
    """A metric's exact distance, as kernels take it."""

    kind: int
    p: float
    weights: Array  # for MINKOWSKI one for each feature, or none; for MAHALANOBIS a flat matrix
    routine: int  # the address of its function, unless the kind is inlined


@jit(inline=True)
def _integer_power(base: Any, exponent: int) -> Any:
    result = base
    exponent -= 1
    while exponent:
        if exponent & 1:
            result = result * base
        base = base * base
        exponent >>= 1
    return result


@jit(inline=True)
def _is_multiplied(p: float) -> bool:
    return p <= _MAX_MULTIPLIED_POWER and p == math.floor(p)


@jit(inline=True)
def _lanes(row: Array, start: int) -> Any:
    return convert(load(row, start, _LANES), np.float64)


@jit(inline=True)
def _power_sum(a: Array, b: Array, p: float, weights: Array) -> float:
    """Sum ``w * |a - b| ** p`` over the features."""
    multiplied = _is_multiplied(p)
    n_vectorised = a.size // _LANES * _LANES if multiplied else 0
    total = 0.0
    if n_vectorised:
        totals = splat(0.0, _LANES)
        for j in range(0, n_vectorised, _LANES):
            terms = _integer_power(abs(_lanes(a, j) - _lanes(b, j)), int(p))
            totals = totals + (terms * _lanes(weights, j) if weights.size else terms)
        total = fold_sum(totals)
    for j in range(n_vectorised, a.size):
        gap = abs(np.float64(a[unsigned(j)]) - np.float64(b[unsigned(j)]))
        term = _integer_power(gap, int(p)) if multiplied else gap**p
        total += term * weights[j] if weights.size else term
    return total


@jit(inline=True)
def _largest_gap(a: Array, b: Array, weights: Array) -> float:
    n_vectorised = 0 if weights.size else a.size // _LANES * _LANES
    gaps = splat(0.0, _LANES)
    for j in range(0, n_vectorised, _LANES):
        gaps = maximum(abs(_lanes(a, j) - _lanes(b, j)), gaps)
    largest = fold_max(gaps)
    for j in range(n_vectorised, a.size):
        if weights.size == 0 or weights[j] > 0:
            largest = max(largest, abs(np.float64(a[j]) - np.float64(b[j])))
    return largest


@jit(inline=True)
def _root(total: float, p: float) -> float:
    return total if p == 1 else math.sqrt(total) if p == 2 else total ** (1 / p)


@jit(internal=True)
def _rescaled_minkowski(a: Array, b: Array, p: float, weights: Array) -> float:
    """Divide by the largest gap first, so that no power overflows and the largest survives."""
    unit = _largest_gap(a, b, weights)
    if unit == 0 or unit == math.inf:
        return unit
    if p <= _MAX_MULTIPLIED_POWER:
        # Dividing by a power of two is exact, which keeps ties tied.
        unit = math.ldexp(0.5, math.frexp(unit)[1])
    # Where p is a constant, LLVM would multiply, which can differ from pow in the last bit.
    total, power = 0.0, p + 0 * unit
    for j in range(a.size):
        weight = weights[j] if weights.size else 1.0
        if weight > 0:
            total += weight * (abs(np.float64(a[j]) - np.float64(b[j])) / unit) ** power
    return unit * _root(total, p)


@jit(inline=True)
def _finite_minkowski(a: Array, b: Array, p: float, weights: Array) -> float:
    total = _power_sum(a, b, p, weights)
    is_safe = _SAFE_SUM < total < math.inf
    return _root(total, p) if is_safe else _rescaled_minkowski(a, b, p, weights)


@jit(inline=True)
def minkowski(a: Array, b: Array, p: float, weights: Array) -> float:
    """Give the weighted Minkowski distance between two rows of equal length."""
    if p == math.inf:
        return _largest_gap(a, b, weights)
    # Constant exponents let LLVM unroll the power in the common cases.
    if p == 2:
        return _finite_minkowski(a, b, 2.0, weights)
    if p == 1:
        return _finite_minkowski(a, b, 1.0, weights)
    return _finite_minkowski(a, b, 3.0, weights) if p == 3 else _finite_minkowski(a, b, p, weights)


@jit(inline=True)
def _far_weighted(a: Array, b: Array, p: float, weights: Array) -> float:
    """Do as `minkowski` under weights so far from 1 that a power alone may not be representable."""
    total, heaviest, largest = _power_sum(a, b, p, weights), 1.0, -math.inf
    for j in range(a.size):
        heaviest = max(heaviest, weights[j])
    if _SAFE_SUM * heaviest < total < math.inf:
        return _root(total, p)

    def logarithm(j: int) -> float:
        return math.log(abs(a[j] - b[j])) + math.log(weights[j]) / p if weights[j] else -math.inf

    for j in range(a.size):
        largest = max(largest, logarithm(j))
    total = 0.0
    for j in range(a.size):
        total += math.exp(p * (logarithm(j) - largest))
    return math.exp(largest + (math.log(total) / p if math.isfinite(largest) else 0.0))


@jit(inline=True)
def peak_and_length(row: Array) -> tuple[float, float]:
    """Give a row's largest magnitude and its length in that unit, neither of which overflows."""
    peak = 0.0
    for value in row:
        peak = max(peak, abs(np.float64(value)))
    squares = 0.0
    if peak > 0:
        for value in row:
            squares += (value / peak) * (value / peak)
    return peak, math.sqrt(squares)


@jit(internal=True)
def _half_squared_chord(a: Array, b: Array) -> float:
    """Give 1 - cos from the differences of the unit vectors, which do not cancel."""
    a_peak, a_length = peak_and_length(a)
    b_peak, b_length = peak_and_length(b)
    if a_peak == 0 or b_peak == 0:
        return 1.0
    total = 0.0
    for j in range(a.size):
        gap = a[j] / a_peak / a_length - b[j] / b_peak / b_length
        total += gap * gap
    return min(total / 2, 2.0)


@jit(internal=True)
def _cosine(a: Array, b: Array) -> float:
    n_vectorised = a.size // _LANES * _LANES
    ab_lanes = aa_lanes = bb_lanes = splat(0.0, _LANES)
    for j in range(0, n_vectorised, _LANES):
        x, y = _lanes(a, j), _lanes(b, j)
        ab_lanes, aa_lanes, bb_lanes = ab_lanes + x * y, aa_lanes + x * x, bb_lanes + y * y
    ab, aa, bb = fold_sum(ab_lanes), fold_sum(aa_lanes), fold_sum(bb_lanes)
    for j in range(n_vectorised, a.size):
        u, v = np.float64(a[j]), np.float64(b[j])
        ab, aa, bb = ab + u * v, aa + u * u, bb + v * v
    if 1e-130 < aa < 1e130 and 1e-130 < bb < 1e130:
        # On small integers the quotient is the first rounding, so equal angles tie exactly.
        result = 1 - math.copysign(min(math.sqrt(ab * ab / (aa * bb)), 1.0), ab)
        if result > NEARLY_PARALLEL:
            return result
    return _half_squared_chord(a, b)


@jit(internal=True)
def _rescaled_product(a: Array, b: Array) -> float:
    """Scale each row by a power of two first, so that no product overflows."""
    a_shift, b_shift = math.frexp(peak_and_length(a)[0])[1], math.frexp(peak_and_length(b)[0])[1]
    total = 0.0
    for j in range(a.size):
        total += math.ldexp(a[j], -a_shift) * math.ldexp(b[j], -b_shift)
    return math.ldexp(total, a_shift + b_shift)


@jit(inline=True)
def _product(a: Array, b: Array) -> float:
    n_vectorised, totals = a.size // _LANES * _LANES, splat(0.0, _LANES)
    for j in range(0, n_vectorised, _LANES):
        totals = totals + _lanes(a, j) * _lanes(b, j)
    total = fold_sum(totals)
    for j in range(n_vectorised, a.size):
        total += a[j] * b[j]
    return total if math.isfinite(total) else _rescaled_product(a, b)


@jit(inline=True)
def _mahalanobis(a: Array, b: Array, roots: Array) -> float:
    """Give the length of ``roots @ (a - b)``, in units of the largest gap."""
    unit, total = _largest_gap(a, b, a[:0]), 0.0
    if unit == 0 or unit == math.inf:
        return unit
    unit = math.ldexp(0.5, max(math.frexp(unit)[1], -1000))  # whose inverse is exact
    n_vectorised = a.size // _LANES * _LANES
    for first in range(0, roots.size, a.size):
        row, sums = roots[first:], splat(0.0, _LANES)
        for j in range(0, n_vectorised, _LANES):
            sums = sums + (_lanes(a, j) - _lanes(b, j)) * (1 / unit) * _lanes(row, j)
        along = fold_sum(sums)
        for j in range(n_vectorised, a.size):
            along += (a[j] - b[j]) * (1 / unit) * row[j]
        total += along * along
    return unit * math.sqrt(total)


@jit(inline=True)
def _haversine(a: Array, b: Array) -> float:
    """Give the angle between rows that end in a latitude, a longitude and the former's cosine."""
    north, east = math.sin((a[-3] - b[-3]) / 2), math.sin((a[-2] - b[-2]) / 2)
    return 2 * math.asin(math.sqrt(min(max(north * north + a[-1] * b[-1] * (east * east), 0), 1)))


_FUNCTIONS = {
    MINKOWSKI: lambda a, b, p, weights: minkowski(a, b, p, weights),
    FAR_WEIGHTED: lambda a, b, p, weights: _far_weighted(a, b, p, weights),
    SQEUCLIDEAN: lambda a, b, p, weights: _power_sum(a, b, 2.0, a[:0]),
    COSINE: lambda a, b, p, weights: _cosine(a, b),
    INNER_PRODUCT: lambda a, b, p, weights: 0.0 - _product(a, b),  # never minus zero
    # The first half of a row is only for screening.
    MAHALANOBIS: lambda a, b, p, roots: _mahalanobis(a[a.size // 2 :], b[a.size // 2 :], roots),
    HAVERSINE: lambda a, b, p, weights: _haversine(a, b),
}


@cache
def _address(kind: int) -> int:
    _FUNCTIONS[kind].__qualname__ = f"distance_{kind}"
    return _ROUTINES.address_of(jit()(_FUNCTIONS[kind]))


def formula_of(kind: int, p: float, weights: Array) -> Formula:
    """Describe a distance to the kernels of this process."""
    return Formula(kind, p, weights, _address(kind) if kind in _FUNCTIONS else 0)


@jit(inline=True)
def distance(a: Array, b: Array, formula: Formula) -> float:
    """Give the distance between two float64 rows of equal length."""
    # On short rows a call would cost as much as the sum, so the commonest kinds are inlined.
    if formula.kind == EUCLIDEAN:
        return _finite_minkowski(a, b, 2.0, a[:0])
    if formula.kind == MANHATTAN:
        return _finite_minkowski(a, b, 1.0, a[:0])
    if formula.kind == CHEBYSHEV:
        return _largest_gap(a, b, a[:0])
    return _call(formula.routine, a, b, formula.p, formula.weights)


@jit(internal=True)
def distances(query: Array, rows: Array, formula: Formula, out: Array) -> None:
    """Write the `distance` to each of some float64 rows."""
    for i in range(len(rows)):
        out[unsigned(i)] = distance(query, rows[unsigned(i)], formula)


@jit(inline=True)
def _eight_distances(query: Array, cells: Array, p: float, out: Array) -> bool:
    """Write the distances for p = 1 or 2 to eight rows, a lane each; say if they are in range."""
    n_vectorised = query.size // _LANES * _LANES

    def half(first: int) -> Any:
        """Sum four of the eight lanes: all of them at once would not fit AVX2's registers."""
        sums = splat(0.0, 32)
        for j in range(first, n_vectorised, _LANES):
            gaps = stretch(load(query, j, 4)) - load(cells, 8 * j, 32)
            sums = sums + _integer_power(abs(gaps), int(p))
        return sums

    totals = fold_to_eight(half(0) + half(4))
    for j in range(n_vectorised, query.size):
        totals = totals + _integer_power(abs(load(cells, 8 * j, 8) - query[unsigned(j)]), int(p))
    store(out, 0, square_root(totals) if p == 2 else totals)
    return at_most(totals, _SAFE_SUM) == 0 and at_most(totals, _LARGEST) == 255


@jit(inline=True)
def interleave(rows: Array, formula: Formula, out: Array) -> int:
    """Lay out each eight of some rows as (n_features, 8), if that pays; count the groups."""
    n_groups = min(len(rows) // 8, len(out)) if formula.kind in (EUCLIDEAN, MANHATTAN) else 0
    for group in range(n_groups):
        for j in range(rows.shape[1]):
            store(out[group], 8 * j, load(rows[8 * group :, j], 0, 8))
    return n_groups


@jit(inline=True)
def interleaved_distances(
    query: Array, rows: Array, groups: Array, formula: Formula, out: Array
) -> None:
    """Do as `distances`, given what `interleave` made of the rows."""
    n_done = 0
    for group in range(len(groups)):
        cells = groups[group]
        if formula.kind == EUCLIDEAN:
            is_safe = _eight_distances(query, cells, 2.0, out[n_done:])
        else:
            is_safe = _eight_distances(query, cells, 1.0, out[n_done:])
        if not is_safe:
            break
        n_done += 8
    if n_done < len(rows):
        distances(query, rows[n_done:], formula, out[n_done:])


@jit(inline=True)
def plain_distance(a: Array, b: Array, p: float) -> float:
    """Give `minkowski` for p = 1 or 2 if it needs no rescaling, and otherwise NaN."""
    total = _power_sum(a, b, 2.0, _NO_WEIGHTS) if p == 2 else _power_sum(a, b, 1.0, _NO_WEIGHTS)
    return (math.sqrt(total) if p == 2 else total) if _SAFE_SUM < total < math.inf else math.nan
