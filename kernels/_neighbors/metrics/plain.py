"""The metrics that read rows as they are. Each gives its distance, its frame and its screens."""

import math
from typing import Any, ClassVar

import numpy as np

from ..._runtime import Array
from ..codings.byte_gaps import ByteGapScan
from ..codings.byte_products import ByteProductScan
from ..codings.floats import MaximumScan, ProductScan
from ..codings.gaps import GapScan
from ..codings.projection import ProjectedScan
from ..exact import distance
from ..exact.direct import Direct
from ..scan.frame import Frame, fit_frame, identity_frame, padded, rounding_of
from ..scan.terms import term_for
from ..screen import Screen
from ..tree.search import TreeScreen

NO_WEIGHTS = np.empty(0)
_PLAIN_KINDS = {1: distance.MANHATTAN, 2: distance.EUCLIDEAN, math.inf: distance.CHEBYSHEV}
ON_PRODUCTS = (ProjectedScan, ByteProductScan, ProductScan)


class Metric:
    """Minkowski distance, of any power."""

    # From the most daring to the surest: each falls back on those after it.
    screens: ClassVar[tuple[type[Screen], ...]] = (TreeScreen, GapScan, Direct)
    least: ClassVar[float] = 0.0  # no distance is below this
    is_understated: ClassVar[bool] = False  # whether the frame may put rows nearer than they are
    is_prepared: ClassVar[bool] = False
    takes_nan = False

    def __init__(self, p: float = 2.0, weights: Array = NO_WEIGHTS) -> None:
        self.p, self._weights = p, weights

    @property
    def formula(self) -> distance.Formula:
        """The distance, as kernels take it."""
        return distance.formula_of(self._kind(self._weights), self.p, self._weights)

    def _kind(self, weights: Array) -> int:
        return distance.MINKOWSKI if weights.size else _PLAIN_KINDS.get(self.p, distance.MINKOWSKI)

    def check(self, rows: Any) -> None:
        """Refuse new rows or queries that lie outside the metric's domain."""

    def prepared(self, rows: Array) -> Array:
        """Give dense rows or queries as the distance and the screens read them."""
        return rows

    def frame(self, sample: Array) -> Frame | None:
        """Say how to prepare rows like a float64 sample for screening, if they can be."""
        weights = self._weights if self._weights.size else np.ones(sample.shape[1])
        with np.errstate(all="ignore"):
            roots = weights if self.p == math.inf else weights ** (1 / self.p)
        if (roots[weights > 0] == 0).any():
            return None
        return fit_frame(sample, roots, self.p, term_for(self.p)[1])


class Euclidean(Metric):
    """Minkowski distance with p = 2."""

    screens = (TreeScreen, *ON_PRODUCTS, GapScan, Direct)


class SquaredEuclidean(Euclidean):
    """The same, with no root."""

    def _kind(self, weights: Array) -> int:
        return distance.SQEUCLIDEAN

    def frame(self, sample: Array) -> Frame | None:
        """Fit a frame within which no square of a typical gap overflows or vanishes."""
        frame = super().frame(sample)
        if frame is None or not 1e-100 < frame.scale < 1e100:
            return None
        return frame._replace(scale=frame.scale**2, reach_power=1.0)


class Manhattan(Metric):
    """Minkowski distance with p = 1."""

    screens = (TreeScreen, ByteGapScan, MaximumScan, GapScan, Direct)


class Cosine(Metric):
    """Half the squared Euclidean distance between unit vectors."""

    screens = (*ON_PRODUCTS, GapScan, Direct)

    def _kind(self, weights: Array) -> int:
        return distance.COSINE

    def frame(self, sample: Array) -> Frame:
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
        return identity_frame(sample.shape[1])._replace(
            centre=centre, scale=2.0, reach_power=1.0, growth=growth, floor=floor, unit=True
        )


class InnerProduct(Metric):
    """Minus the product. Around a centre c, that is ``-q.x - c.q - c.x - c.c``."""

    screens = (*ON_PRODUCTS, Direct)
    least = -math.inf

    def _kind(self, weights: Array) -> int:
        return distance.INNER_PRODUCT

    def frame(self, sample: Array) -> Frame | None:
        """Centre the rows, and keep what that does to their products."""
        frame = super().frame(sample)
        # Within these, products of rows that are not clipped neither overflow nor vanish.
        if frame is None or not 1e-100 < frame.scale < 1e100:
            return None
        with np.errstate(over="ignore", under="ignore"):
            squares = float(np.square(frame.centre * frame.factors).sum())
        if not squares < frame.edge**2:
            return None
        floor, scale = rounding_of(sample.shape[1]) * squares, 2 * frame.scale**2
        return frame._replace(
            scale=scale, reach_power=1.0, growth=1.0, floor=floor, is_product=True, shift=-squares
        )
