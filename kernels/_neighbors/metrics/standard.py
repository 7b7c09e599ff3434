"""Minkowski distances, cosine distance and the inner product, which read rows as they are."""

import math

import numpy as np

from ..._runtime import Array
from ..exact import distance
from ..scan.accumulation import summed_power
from ..transform import Transform, fit_transform, float64_sum_error, identity_transform, padded
from .base import Metric

_UNWEIGHTED_KINDS = {1: distance.MANHATTAN, 2: distance.EUCLIDEAN, math.inf: distance.CHEBYSHEV}
_MAX_MODERATE_WEIGHT = 1e12  # between its inverse and this, a weight cannot hide an underflow


class Minkowski(Metric):
    """Minkowski distance of any power. Its parameters are the feature weights, if it has any."""

    suits_inverted_index = True

    def distance_kind(self) -> int:
        """Choose the fastest function that is right for this power and these weights."""
        if self.parameters.size == 0:
            return _UNWEIGHTED_KINDS.get(self.p, distance.MINKOWSKI)
        weights = self.parameters[self.parameters > 0]
        if ((weights > _MAX_MODERATE_WEIGHT) | (weights < 1 / _MAX_MODERATE_WEIGHT)).any():
            return distance.EXTREME_WEIGHTS
        return distance.MINKOWSKI

    def make_transform(self, sample: Array) -> Transform | None:
        """Centre the rows, and multiply each feature by the p-th root of its weight."""
        weights = self.parameters if self.parameters.size else np.ones(sample.shape[1])
        with np.errstate(all="ignore"):
            multipliers = weights if self.p == math.inf else weights ** (1 / self.p)
        if (multipliers[weights > 0] == 0).any():
            return None  # a root has underflowed, so a screen would ignore a feature that counts
        return fit_transform(sample, multipliers, self.p, summed_power(self.p))


class Manhattan(Minkowski):
    """Minkowski distance with p = 1. It has a class because it has searchers of its own."""


class Euclidean(Minkowski):
    """Minkowski distance with p = 2. It has a class because it has searchers of its own."""


def _transform_for_squares(sample: Array) -> Transform | None:
    """Fit a Euclidean transform, unless products of typical values might overflow or underflow."""
    transform = fit_transform(sample, np.ones(sample.shape[1]), 2.0, 2.0)
    if transform is None or not 1e-100 < transform.scale < 1e100:
        return None
    return transform


class SquaredEuclidean(Metric):
    """The square of the Euclidean distance."""

    suits_inverted_index = True

    def distance_kind(self) -> int:
        """Give the kind of the sum of squares."""
        return distance.SQEUCLIDEAN

    def make_transform(self, sample: Array) -> Transform | None:
        """Transform as for Euclidean distance. The distance is already a square."""
        transform = _transform_for_squares(sample)
        if transform is None:
            return None
        return transform._replace(scale=transform.scale**2, distance_power=1.0)


class Cosine(Metric):
    """One minus the cosine, which is half the squared Euclidean distance between unit vectors."""

    suits_inverted_index = True

    def distance_kind(self) -> int:
        """Give the kind of the cosine distance."""
        return distance.COSINE

    def make_transform(self, sample: Array) -> Transform:
        """Scale the rows to length 1, and centre them."""
        n_features = sample.shape[1]
        with np.errstate(under="ignore"):
            peaks = np.abs(sample).max(axis=1, keepdims=True)
            units = sample / np.where(peaks > 0, peaks, 1)
            units /= np.maximum(np.linalg.norm(units, axis=1, keepdims=True), 1)
            centre = padded(units.mean(axis=0))
        # The difference of two unit vectors is off by a small s, and for any t > 0
        # (a + s)^2 <= (1 + t) a^2 + (1 + 1/t) s^2. That gives a growth and a floor. An exact
        # distance that comes from 1 - cos is also off by s, but it is at least NEARLY_PARALLEL,
        # so its error is a further growth.
        error = float64_sum_error(n_features)
        t = 1e-6
        return identity_transform(n_features)._replace(
            centre=centre,
            scale=2.0,
            distance_power=1.0,
            growth=1 + 2 * t + 2 * error / distance.NEARLY_PARALLEL,
            floor=4 * error**2 / t,
            normalises=True,
        )


class InnerProduct(Metric):
    """Minus the dot product.

    For rows ``c + q`` and ``c + x`` around a centre c, that is ``-q.x - c.q - c.x - c.c``.
    """

    min_distance = -math.inf
    suits_inverted_index = True

    def distance_kind(self) -> int:
        """Give the kind of the negated product."""
        return distance.INNER_PRODUCT

    def make_transform(self, sample: Array) -> Transform | None:
        """Centre the rows, and keep the term ``-c.c`` as the shift."""
        transform = _transform_for_squares(sample)
        if transform is None:
            return None
        with np.errstate(over="ignore", under="ignore"):
            squared_centre = float(np.square(transform.centre * transform.factors).sum())
        if not squared_centre < transform.clip_at**2:
            return None
        return transform._replace(
            scale=2 * transform.scale**2,
            distance_power=1.0,
            growth=1.0,
            floor=float64_sum_error(sample.shape[1]) * squared_centre,
            is_product=True,
            shift=-squared_centre,
        )
