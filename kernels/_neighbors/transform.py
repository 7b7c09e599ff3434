"""An affine transform that centres, weighs and scales rows, so that float32 serves them well.

A transform is fitted to typical rows. A coordinate beyond its edge is clipped, which never widens a
gap, so a few extreme cells cost the other rows nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array, ceil_div, jit
from .._runtime.vectors.folds import fold_max, fold_sum
from .._runtime.vectors.simd import convert, load, maximum, minimum, multiply_add, splat, store
from .exact.distance import peak_and_length

LANES = 16  # a transform's arrays, and rows on their way in, are padded with zeros to a multiple
_HUGE = 1e250


class Transform(NamedTuple):
    """Maps a row x to ``z = (x - centre) * factors``, after scaling it to length 1 if `unit`.

    For two rows at a distance D, ``(scale * D) ** reach_power`` is the sum of their mapped
    gaps, each to the `power`. With `is_product` it is ``-2 q.x`` in the mapped units. Rounding in
    D itself makes that uncertain by a factor `growth`, and by `floor`.
    """

    centre: Array
    factors: Array
    edge: float
    power: float
    scale: float
    reach_power: float
    growth: float
    floor: float = 0.0
    unit: bool = False
    is_product: bool = False
    shift: float = 0.0  # the part of a product that is the same for all pairs


def rounding_of(n_features: int) -> float:
    """Bound the relative error of a float64 sum over the features, several times over."""
    return (n_features + 8) * 2.0**-50


def padded(values: Array) -> Array:
    """Add zeros up to a multiple of `LANES`."""
    out = np.zeros(ceil_div(len(values), LANES) * LANES)
    out[: len(values)] = values
    return out


def identity_transform(n_features: int) -> Transform:
    """Give the transform that changes nothing."""
    return Transform(
        padded(np.zeros(n_features)), padded(np.ones(n_features)), 2.0**62, 2.0, 1.0, 2.0, 1.0
    )


def fit_transform(sample: Array, roots: Array, p: float, power: float) -> Transform | None:
    """Fit a transform for sums of `power`, to float64 rows whose features are weighted by `roots`.

    Near the ends of float64 there is none: distances tie there by overflow or underflow, which no
    bound foresees.
    """
    n_features, edge_bits = sample.shape[1], min(50, 100 / power - 1)
    # A median, because one outlier would drag a mean away from all the other rows.
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    with np.errstate(all="ignore"):
        extents = (np.abs(sample - centre) * roots).max(axis=1)
        extents = np.sort(extents[extents != 0]) if extents.any() else np.ones(1)
        typical = extents <= extents[len(extents) // 10] * 2.0 ** (edge_bits * 0.6)
        span = extents[typical].max(initial=0)
        scale = 2.0 ** (edge_bits / 5) / span
        factors = roots * scale
        diameter = 2.0**edge_bits / scale * np.float64(n_features) ** (1 / p)
        used = roots != 0
        sizes = np.r_[roots[used], factors[used], span, diameter, np.abs(centre).max() + 1]
    if not ((sizes > 1 / _HUGE) & (sizes < _HUGE)).all():
        return None
    growth = 1 + rounding_of(n_features) * max(power, 1)
    return Transform(
        padded(centre), padded(factors), 2.0**edge_bits, power, float(scale), power, growth
    )


def beyond_edge(rows: Array, transform: Transform) -> Array | None:
    """Mark the rows that would be clipped, or give None if their extremes show that none is."""
    centre, factors = transform.centre[: rows.shape[1]], transform.factors[: rows.shape[1]]
    if transform.unit:
        return None
    largest = max(-float(rows.min()), float(rows.max())) + float(np.abs(centre).max())
    if largest * float(factors.max()) < transform.edge:
        return None
    with np.errstate(over="ignore", under="ignore"):
        return (np.abs(rows - centre) * factors >= transform.edge).any(axis=1)


class Placed(NamedTuple):
    """A row in a transform.

    For sums of squares, and for products, ``(scale * D) ** reach_power / 2`` is the `own` parts
    of the two rows, plus the transform's `shift`, less the product of their coordinates.
    """

    squares: float  # its squared length
    own: float
    size: float  # of the terms in `own`, which bounds its rounding
    is_clipped: bool
    is_blank: bool  # zero, where rows are scaled to length 1


@jit(internal=True)
def _shrink(wide: Array) -> float:
    """Bring a row whose squares overflow or underflow to a peak of 1; give its length."""
    peak, length = peak_and_length(wide)
    if peak > 0:
        for j in range(wide.size):
            wide[j] /= peak
    return length


@jit(inline=True)
def _length(wide: Array) -> float:
    squares = splat(0.0, LANES)
    for j in range(0, wide.size, LANES):
        values = load(wide, j, LANES)
        squares = multiply_add(values, values, squares)
    total = fold_sum(squares)
    return math.sqrt(total) if 1e-260 < total < 1e260 else _shrink(wide)


@jit(inline=True)
def _moved(wide: Array, j: int, gain: float, transform: Transform) -> Any:
    centred = load(wide, j, LANES) * gain - load(transform.centre, j, LANES)
    return centred * load(transform.factors, j, LANES)


@jit(inline=True)
def place(wide: Array, transform: Transform, point: Array) -> Placed:
    """Write the float64 row `wide`, in the transform, to the float32 `point`.

    A row with NaN or infinity counts as clipped.
    """
    length = _length(wide) if transform.unit else 1.0
    gain, is_blank, is_clipped = 1 / length if length else 1.0, length == 0, False
    sums = zeros = splat(0.0, LANES)
    for j in range(0, wide.size, LANES):
        z = _moved(wide, j, gain, transform)
        sums = multiply_add(z, z, sums)
        store(point, j, convert(z, np.float32))
    squares = fold_sum(sums)
    if not squares < transform.edge * transform.edge:
        sums = peaks = zeros
        for j in range(0, wide.size, LANES):
            z = minimum(maximum(_moved(wide, j, gain, transform), -transform.edge), transform.edge)
            sums, peaks = multiply_add(z, z, sums), maximum(abs(z), peaks)
            store(point, j, convert(z, np.float32))
        squares, is_clipped = fold_sum(sums), fold_max(peaks) == transform.edge
    if not transform.is_product:
        own = (squares + is_blank) / 2  # a zero row is at 1 from everything, twice the origin's 1/2
        return Placed(squares, own, own, is_clipped, is_blank)

    sums = sizes = zeros
    if not is_clipped:
        for j in range(0, wide.size, LANES):
            centre = load(transform.centre, j, LANES) * load(transform.factors, j, LANES)
            terms = centre * _moved(wide, j, gain, transform)
            sums, sizes = sums - terms, sizes + abs(terms)
    return Placed(squares, fold_sum(sums), fold_sum(sizes), is_clipped, is_blank)
