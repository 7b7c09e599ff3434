"""The metrics that read rows as they are. Each gives its distance and its transform."""

import math
from typing import Any, ClassVar

import numpy as np

from ..._runtime import Array, Once
from ..exact import distance
from ..scan.accumulation import accumulation_for
from ..transform import Transform, fit_transform, identity_transform, padded, rounding_of

NO_WEIGHTS = np.empty(0)
_PLAIN_KINDS = {1: distance.MANHATTAN, 2: distance.EUCLIDEAN, math.inf: distance.CHEBYSHEV}
_MODEST = 1e12  # within which, and its inverse, a weight hides no underflow


class Metric:
    """Minkowski distance, of any power."""

    least: ClassVar[float] = 0.0  # no distance is below this
    is_understated: ClassVar[bool] = False  # whether the transform may put rows too near
    is_prepared: ClassVar[bool] = False
    takes_nan = False

    def __init__(self, p: float = 2.0, weights: Array = NO_WEIGHTS) -> None:
        self.p, self._weights = p, weights

    @Once
    def formula(self) -> distance.Formula:
        """The distance, as kernels take it."""
        return distance.formula_of(self._kind(self._weights), self.p, self._weights)

    def _kind(self, weights: Array) -> int:
        if ((weights > _MODEST) | ((weights > 0) & (weights < 1 / _MODEST))).any():
            return distance.FAR_WEIGHTED
        return distance.MINKOWSKI if weights.size else _PLAIN_KINDS.get(self.p, distance.MINKOWSKI)

    def check(self, rows: Any) -> None:
        """Refuse new rows or queries that lie outside the metric's domain."""

    def prepared(self, rows: Array) -> Array:
        """Give dense rows or queries as the distance and the searchers read them."""
        return rows

    def transform(self, sample: Array) -> Transform | None:
        """Say how to prepare rows like a float64 sample for screening, if they can be."""
        weights = self._weights if self._weights.size else np.ones(sample.shape[1])
        with np.errstate(all="ignore"):
            roots = weights if self.p == math.inf else weights ** (1 / self.p)
        if (roots[weights > 0] == 0).any():
            return None
        return fit_transform(sample, roots, self.p, accumulation_for(self.p)[1])


class Euclidean(Metric):
    """Minkowski distance with p = 2."""


class SquaredEuclidean(Euclidean):
    """The same, with no root."""

    def _kind(self, weights: Array) -> int:
        return distance.SQEUCLIDEAN

    def transform(self, sample: Array) -> Transform | None:
        """Fit a transform within which no square of a typical gap overflows or vanishes."""
        transform = super().transform(sample)
        if transform is None or not 1e-100 < transform.scale < 1e100:
            return None
        return transform._replace(scale=transform.scale**2, reach_power=1.0)


class Manhattan(Metric):
    """Minkowski distance with p = 1."""


class Cosine(Metric):
    """Half the squared Euclidean distance between unit vectors."""

    def _kind(self, weights: Array) -> int:
        return distance.COSINE

    def transform(self, sample: Array) -> Transform:
        """Centre the unit vectors."""
        with np.errstate(under="ignore"):
            peaks = np.abs(sample).max(axis=1, keepdims=True)
            units = sample / np.where(peaks > 0, peaks, 1)
            units /= np.maximum(np.linalg.norm(units, axis=1, keepdims=True), 1)
            centre = padded(units.mean(axis=0))
        # Unit vectors are off by some s, and (a + s)^2 <= (1 + t) a^2 + (1 + 1/t) s^2. The
        # distance, where it comes from 1 - cos, is off by s too, and is not small.
        error, t = rounding_of(sample.shape[1]), 1e-6
        growth, floor = 1 + 2 * t + 2 * error / distance.NEARLY_PARALLEL, 4 * error**2 / t
        return identity_transform(sample.shape[1])._replace(
            centre=centre, scale=2.0, reach_power=1.0, growth=growth, floor=floor, unit=True
        )


class InnerProduct(Metric):
    """Minus the product. Around a centre c, that is ``-q.x - c.q - c.x - c.c``."""

    least = -math.inf

    def _kind(self, weights: Array) -> int:
        return distance.INNER_PRODUCT

    def transform(self, sample: Array) -> Transform | None:
        """Centre the rows, and keep what that does to their products."""
        transform = super().transform(sample)
        # Within these, products of rows that are not clipped neither overflow nor vanish.
        if transform is None or not 1e-100 < transform.scale < 1e100:
            return None
        with np.errstate(over="ignore", under="ignore"):
            squares = float(np.square(transform.centre * transform.factors).sum())
        if not squares < transform.edge**2:
            return None
        floor, scale = rounding_of(sample.shape[1]) * squares, 2 * transform.scale**2
        return transform._replace(
            scale=scale, reach_power=1.0, growth=1.0, floor=floor, is_product=True, shift=-squares
        )
