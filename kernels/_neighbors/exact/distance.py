"""The exact distance of each metric, and `distance`, through which a searcher calls any of them.

Each is computed in float64, and has one fixed order in which it sums over the features. So a
distance has the same bits whichever searcher found the row. `minkowski` describes its own order.

"Adding a metric" in docs/design.md says how to add one.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float64

from ..._runtime import Array, Routines, jit, unsigned
from ..._runtime.vectors.folds import fold_sum
from ..._runtime.vectors.simd import splat
from .minkowski import (
    MIN_SAFE_SUM,
    SUM_LANES,
    finite_minkowski,
    largest_difference,
    load_float64,
    minkowski,
    power_sum,
    root,
)

# The kinds of distance.
MINKOWSKI = 0  # any p, with or without weights
EUCLIDEAN = 1
MANHATTAN = 2
CHEBYSHEV = 3
SQEUCLIDEAN = 4
COSINE = 5
INNER_PRODUCT = 6
MAHALANOBIS = 7
HAVERSINE = 8
EXTREME_WEIGHTS = 9  # Minkowski, with weights that are very far from 1

NEARLY_PARALLEL = 1e-3  # below this cosine distance, 1 - cos has cancelled too many digits

# Each routine is ``function(a, b, p, parameters) -> distance``.
_ROUTINES = Routines(float64, float64[::1], float64[::1], float64, float64[::1])
_call_routine = _ROUTINES.call


class Formula(NamedTuple):
    """A metric's exact distance, in the form that kernels take."""

    kind: int
    p: float
    parameters: Array  # Minkowski's feature weights, or Mahalanobis's matrix, flattened; or empty
    address: int  # of the function for this kind, or 0 if `distance` inlines it


@jit()
def _minkowski(a: Array, b: Array, p: float, weights: Array) -> float:
    return minkowski(a, b, p, weights)


@jit()
def _minkowski_with_extreme_weights(a: Array, b: Array, p: float, weights: Array) -> float:
    """Give the Minkowski distance where a power may be out of range until it is weighted."""
    total = power_sum(a, b, p, weights)
    heaviest = 1.0
    for j in range(a.size):
        heaviest = max(heaviest, weights[j])
    if MIN_SAFE_SUM * heaviest < total < math.inf:
        return root(total, p)

    def log_weighted_difference(j: int) -> float:
        if weights[j] == 0:
            return -math.inf
        return math.log(abs(a[j] - b[j])) + math.log(weights[j]) / p

    # Sum the terms by their logarithms, as log-sum-exp does.
    largest = -math.inf
    for j in range(a.size):
        largest = max(largest, log_weighted_difference(j))
    if not math.isfinite(largest):
        return math.exp(largest)
    total = 0.0
    for j in range(a.size):
        total += math.exp(p * (log_weighted_difference(j) - largest))
    return math.exp(largest + math.log(total) / p)


@jit()
def _squared_euclidean(a: Array, b: Array, p: float, parameters: Array) -> float:
    return power_sum(a, b, 2.0, a[:0])


@jit(inline=True)
def peak_and_length(row: Array) -> tuple[float, float]:
    """Give a row's largest magnitude, and its length in units of that. Neither can overflow."""
    peak = 0.0
    for value in row:
        peak = max(peak, abs(np.float64(value)))
    squares = 0.0
    if peak > 0:
        for value in row:
            squares += (value / peak) * (value / peak)
    return peak, math.sqrt(squares)


@jit(internal=True)
def _cosine_by_differences(a: Array, b: Array) -> float:
    """Give 1 - cos as half the squared distance of the unit vectors, in which nothing cancels."""
    a_peak, a_length = peak_and_length(a)
    b_peak, b_length = peak_and_length(b)
    if a_peak == 0 or b_peak == 0:
        return 1.0
    total = 0.0
    for j in range(a.size):
        difference = a[j] / a_peak / a_length - b[j] / b_peak / b_length
        total += difference * difference
    return min(total / 2, 2.0)


@jit()
def _cosine(a: Array, b: Array, p: float, parameters: Array) -> float:
    """Give one minus the cosine. A row of zeros is at distance 1 from every row."""
    n_vectorised = a.size // SUM_LANES * SUM_LANES
    ab_sums = aa_sums = bb_sums = splat(0.0, SUM_LANES)
    for j in range(0, n_vectorised, SUM_LANES):
        a_values = load_float64(a, j)
        b_values = load_float64(b, j)
        ab_sums = ab_sums + a_values * b_values
        aa_sums = aa_sums + a_values * a_values
        bb_sums = bb_sums + b_values * b_values
    ab = fold_sum(ab_sums)
    aa = fold_sum(aa_sums)
    bb = fold_sum(bb_sums)
    for j in range(n_vectorised, a.size):
        ab += a[j] * b[j]
        aa += a[j] * a[j]
        bb += b[j] * b[j]
    if 1e-130 < aa < 1e130 and 1e-130 < bb < 1e130:
        # On small integers this quotient is the first rounding, so equal angles tie exactly.
        squared_cosine = ab * ab / (aa * bb)
        result = 1 - math.copysign(min(math.sqrt(squared_cosine), 1.0), ab)
        if result > NEARLY_PARALLEL:
            return result
    return _cosine_by_differences(a, b)


@jit(internal=True)
def _rescaled_product(a: Array, b: Array) -> float:
    """Give the dot product after scaling each row by a power of two, so that no term overflows."""
    a_peak, _ = peak_and_length(a)
    b_peak, _ = peak_and_length(b)
    _, a_exponent = math.frexp(a_peak)
    _, b_exponent = math.frexp(b_peak)
    total = 0.0
    for j in range(a.size):
        total += math.ldexp(a[j], -a_exponent) * math.ldexp(b[j], -b_exponent)
    return math.ldexp(total, a_exponent + b_exponent)


@jit()
def _negated_product(a: Array, b: Array, p: float, parameters: Array) -> float:
    """Give minus the dot product, so that the largest product is the nearest."""
    n_vectorised = a.size // SUM_LANES * SUM_LANES
    partial_sums = splat(0.0, SUM_LANES)
    for j in range(0, n_vectorised, SUM_LANES):
        partial_sums = partial_sums + load_float64(a, j) * load_float64(b, j)
    total = fold_sum(partial_sums)
    for j in range(n_vectorised, a.size):
        total += a[j] * b[j]
    if not math.isfinite(total):
        total = _rescaled_product(a, b)
    return 0.0 - total  # unlike -total, this is never minus zero


@jit()
def _mahalanobis(a_preprocessed: Array, b_preprocessed: Array, p: float, whitening: Array) -> float:
    """Give the length of ``whitening @ (a - b)``, computed in units of the largest difference."""
    # The first half of a preprocessed row is only for screening.
    n_features = a_preprocessed.size // 2
    a = a_preprocessed[n_features:]
    b = b_preprocessed[n_features:]
    unit = largest_difference(a, b, a[:0])
    if unit == 0 or unit == math.inf:
        return unit
    unit = math.ldexp(0.5, max(math.frexp(unit)[1], -1000))  # a power of two with an exact inverse
    n_vectorised = n_features // SUM_LANES * SUM_LANES
    total = 0.0
    for start in range(0, whitening.size, n_features):
        axis = whitening[start:]
        partial_sums = splat(0.0, SUM_LANES)
        for j in range(0, n_vectorised, SUM_LANES):
            differences = (load_float64(a, j) - load_float64(b, j)) * (1 / unit)
            partial_sums = partial_sums + differences * load_float64(axis, j)
        component = fold_sum(partial_sums)
        for j in range(n_vectorised, n_features):
            component += (a[j] - b[j]) * (1 / unit) * axis[j]
        total += component * component
    return unit * math.sqrt(total)


# A row that is preprocessed for the haversine distance ends in these values.
_LATITUDE = -3
_LONGITUDE = -2
_COS_LATITUDE = -1


@jit()
def _haversine(a: Array, b: Array, p: float, parameters: Array) -> float:
    """Give the angle between two points on a sphere."""
    north = math.sin((a[_LATITUDE] - b[_LATITUDE]) / 2)
    east = math.sin((a[_LONGITUDE] - b[_LONGITUDE]) / 2)
    haversine = north * north + a[_COS_LATITUDE] * b[_COS_LATITUDE] * (east * east)
    return 2 * math.asin(math.sqrt(min(max(haversine, 0), 1)))


# A kernel compiles every function that it names. These are called by address instead, so that each
# is compiled only if it is used, and only once for all the searchers.
_CALLED_BY_ADDRESS = {
    MINKOWSKI: _minkowski,
    EXTREME_WEIGHTS: _minkowski_with_extreme_weights,
    SQEUCLIDEAN: _squared_euclidean,
    COSINE: _cosine,
    INNER_PRODUCT: _negated_product,
    MAHALANOBIS: _mahalanobis,
    HAVERSINE: _haversine,
}


def make_formula(kind: int, p: float, parameters: Array) -> Formula:
    """Describe a distance to the kernels. The result is valid only in this process."""
    if kind in (EUCLIDEAN, MANHATTAN, CHEBYSHEV):
        return Formula(kind, p, parameters, 0)
    return Formula(kind, p, parameters, _ROUTINES.address_of(_CALLED_BY_ADDRESS[kind]))


@jit(inline=True)
def distance(a: Array, b: Array, formula: Formula) -> float:
    """Give the distance between two float64 rows of equal length."""
    no_weights = a[:0]
    # On short rows a call would cost as much as the sum, so the commonest kinds are inlined.
    if formula.kind == EUCLIDEAN:
        return finite_minkowski(a, b, 2.0, no_weights)
    if formula.kind == MANHATTAN:
        return finite_minkowski(a, b, 1.0, no_weights)
    if formula.kind == CHEBYSHEV:
        return largest_difference(a, b, no_weights)
    # This calls one of the functions in _CALLED_BY_ADDRESS, just above.
    return _call_routine(formula.address, a, b, formula.p, formula.parameters)


@jit(internal=True)
def distances_to_rows(query: Array, rows: Array, formula: Formula, out: Array) -> None:
    """Write the `distance` from a query to each of some float64 rows."""
    for i in range(len(rows)):
        out[unsigned(i)] = distance(query, rows[unsigned(i)], formula)
