"""The affine transform that centres, weights and scales rows before they are screened.

Screens compute in float32 or in bytes, which serve best near the origin and at a moderate scale.
A transform is fitted to typical rows, and it clips the coordinates of extreme ones. Clipping never
makes a difference larger, so lower bounds still hold, and an outlier costs the other rows nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array, ceil_div, jit
from .._runtime.vectors.folds import fold_max, fold_sum
from .._runtime.vectors.simd import convert, load, maximum, minimum, multiply_add, splat, store
from .exact.distance import peak_and_length

TRANSFORM_LANES = 16  # a transform's arrays and its rows are padded with zeros to a multiple
_MAX_MAGNITUDE = 1e250


class Transform(NamedTuple):
    """Maps a row x to the *point* ``z = (x - centre) * factors``.

    For two rows at the distance D, the transform promises that

        (scale * D) ** distance_power = sum(|z_q - z_x| ** difference_power).

    With `is_product`, the right side is instead minus twice the dot product of the uncentred
    points. D is itself rounded, so the two sides agree only up to the factor `growth` and the
    absolute error `floor`. If the metric sets `transform_underestimates`, the promise is only that
    the right side is at most the left.
    """

    centre: Array
    factors: Array
    clip_at: float  # the largest magnitude of a coordinate
    difference_power: float
    scale: float
    distance_power: float
    growth: float
    floor: float = 0.0
    normalises: bool = False  # whether x is first scaled to length 1
    is_product: bool = False
    shift: float = 0.0  # the part of a negated product that is the same for all pairs


def float64_sum_error(n_features: int) -> float:
    """Bound the relative error of a float64 sum over the features, with a wide margin."""
    return (n_features + 8) * 2.0**-50


def padded(values: Array) -> Array:
    """Append zeros up to a multiple of `TRANSFORM_LANES`."""
    out = np.zeros(ceil_div(len(values), TRANSFORM_LANES) * TRANSFORM_LANES)
    out[: len(values)] = values
    return out


def identity_transform(n_features: int) -> Transform:
    """Give the transform for Euclidean distance that changes nothing."""
    return Transform(
        centre=padded(np.zeros(n_features)),
        factors=padded(np.ones(n_features)),
        clip_at=2.0**62,
        difference_power=2.0,
        scale=1.0,
        distance_power=2.0,
        growth=1.0,
    )


def _typical_extent(offsets: Array, max_ratio: float) -> Any:
    """Give the largest offset from the centre in any row that is no outlier.

    A row is an outlier if it lies `max_ratio` times farther out than the nearest tenth do.
    """
    extents = offsets.max(axis=1)
    if not extents.any():
        return np.float64(1)
    extents = np.sort(extents[extents != 0])
    is_typical = extents <= extents[len(extents) // 10] * max_ratio
    return extents[is_typical].max(initial=0)


def fit_transform(sample: Array, multipliers: Array, p: float, power: float) -> Transform | None:
    """Fit a transform to float64 rows, for the Minkowski distance of ``rows * multipliers``.

    The screen will sum the differences to the given `power`. Near the ends of float64 there is no
    transform, because distances there become equal by overflow or underflow, which no bound covers.
    """
    n_features = sample.shape[1]
    clip_bits = min(50, 100 / power - 1)  # so that the power of a difference fits float32
    # This is a median, because one outlier would drag a mean away from all the other rows.
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    with np.errstate(all="ignore"):
        extent = _typical_extent(np.abs(sample - centre) * multipliers, 2.0 ** (clip_bits * 0.6))
        scale = 2.0 ** (clip_bits / 5) / extent
        factors = multipliers * scale
        diameter = 2.0**clip_bits / scale * np.float64(n_features) ** (1 / p)
        is_used = multipliers != 0
        magnitudes = np.r_[
            multipliers[is_used], factors[is_used], extent, diameter, np.abs(centre).max() + 1
        ]
    if not ((magnitudes > 1 / _MAX_MAGNITUDE) & (magnitudes < _MAX_MAGNITUDE)).all():
        return None
    return Transform(
        centre=padded(centre),
        factors=padded(factors),
        clip_at=2.0**clip_bits,
        difference_power=power,
        scale=float(scale),
        distance_power=power,
        growth=1 + float64_sum_error(n_features) * max(power, 1),
    )


def would_be_clipped(rows: Array, transform: Transform) -> Array | None:
    """Mark the rows that the transform would clip, or give None if there is none."""
    if transform.normalises:
        return None
    centre = transform.centre[: rows.shape[1]]
    factors = transform.factors[: rows.shape[1]]
    # The extremes of the whole matrix usually settle the question, at less cost.
    max_offset = max(-float(rows.min()), float(rows.max())) + float(np.abs(centre).max())
    if max_offset * float(factors.max()) < transform.clip_at:
        return None
    with np.errstate(over="ignore", under="ignore"):
        is_clipped = (np.abs(rows - centre) * factors >= transform.clip_at).any(axis=1)
    return is_clipped if is_clipped.any() else None


class PointSummary(NamedTuple):
    """What a coding needs to know about a transformed row, besides its coordinates.

    For sums of squares and for products, a distance D expands into a term for each row and the dot
    product of their points:

        (scale * D) ** distance_power / 2 = own_term[q] + own_term[x] + shift - z_q . z_x
    """

    squared_length: float
    own_term: float
    own_magnitude: float  # the sum of the magnitudes in `own_term`, which bounds its rounding
    is_clipped: bool
    is_zero: bool  # set only if the transform normalises, which it cannot do to this row


@jit(internal=True)
def _divide_by_peak(row: Array) -> float:
    """Scale a row in place so that its largest magnitude is 1, and give its new length."""
    peak, length = peak_and_length(row)
    if peak > 0:
        for j in range(row.size):
            row[j] /= peak
    return length


@jit(inline=True)
def _length_after_rescaling(row: Array) -> float:
    """Give a row's length. If its squares overflow or underflow, the row is rescaled first."""
    squares = splat(0.0, TRANSFORM_LANES)
    for j in range(0, row.size, TRANSFORM_LANES):
        values = load(row, j, TRANSFORM_LANES)
        squares = multiply_add(values, values, squares)
    total = fold_sum(squares)
    if 1e-260 < total < 1e260:
        return math.sqrt(total)
    return _divide_by_peak(row)


@jit(inline=True)
def _coordinates(row: Array, j: int, inverse_length: float, transform: Transform) -> Any:
    """Give a vector of the row's transformed coordinates, from feature j on, before clipping."""
    values = load(row, j, TRANSFORM_LANES) * inverse_length
    centred = values - load(transform.centre, j, TRANSFORM_LANES)
    return centred * load(transform.factors, j, TRANSFORM_LANES)


@jit(inline=True)
def apply_transform(row: Array, transform: Transform, point: Array) -> PointSummary:
    """Transform a padded float64 row into the float32 `point`.

    A row that holds NaN or infinity counts as clipped.
    """
    length = _length_after_rescaling(row) if transform.normalises else 1.0
    is_zero = length == 0
    inverse_length = 1.0 if is_zero else 1 / length
    squares = zeros = splat(0.0, TRANSFORM_LANES)
    for j in range(0, row.size, TRANSFORM_LANES):
        z = _coordinates(row, j, inverse_length, transform)
        squares = multiply_add(z, z, squares)
        store(point, j, convert(z, np.float32))
    squared_length = fold_sum(squares)

    # Only a long point can have a coordinate to clip, so most rows skip this second pass.
    is_clipped = False
    if not squared_length < transform.clip_at * transform.clip_at:
        squares = peaks = zeros
        for j in range(0, row.size, TRANSFORM_LANES):
            z = _coordinates(row, j, inverse_length, transform)
            z = minimum(maximum(z, -transform.clip_at), transform.clip_at)
            squares = multiply_add(z, z, squares)
            peaks = maximum(abs(z), peaks)
            store(point, j, convert(z, np.float32))
        squared_length = fold_sum(squares)
        is_clipped = fold_max(peaks) == transform.clip_at

    if not transform.is_product:
        own_term = squared_length / 2
        if is_zero:
            # The origin is at 1/2 from a unit vector, but a zero row's cosine distance is 1.
            own_term = (squared_length + 1) / 2
        return PointSummary(squared_length, own_term, own_term, is_clipped, is_zero)

    # For products, the row's own term is minus its product with the centre.
    own_terms = magnitudes = zeros
    if not is_clipped:
        for j in range(0, row.size, TRANSFORM_LANES):
            factors = load(transform.factors, j, TRANSFORM_LANES)
            centre = load(transform.centre, j, TRANSFORM_LANES) * factors
            products = centre * _coordinates(row, j, inverse_length, transform)
            own_terms = own_terms - products
            magnitudes = magnitudes + abs(products)
    return PointSummary(
        squared_length, fold_sum(own_terms), fold_sum(magnitudes), is_clipped, is_zero
    )
