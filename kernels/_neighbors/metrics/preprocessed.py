"""Correlation, Mahalanobis and haversine distance, which can be screened after preprocessing.

Correlation is the cosine of centred rows. For the other two, a preprocessed row has two parts. It
starts with coordinates in which the distance is Euclidean, and only screens read those. It ends
with the original row, from whose differences the exact distance is computed, so that nothing
cancels.
"""

from typing import Any

import numpy as np

from ..._runtime import Array, dense
from ..exact import distance
from ..transform import Transform, fit_transform, float64_sum_error
from .base import Metric
from .standard import Cosine

_MAX_DISTORTION = 1e-9  # of a whitened coordinate, relative to the row; far below float32's error
_MAX_ANGLES = np.pi * np.array([0.5, 2]) + 1e-6  # the margin is for angles that float32 rounded up
_ROWS_FOR_ORIGIN = 129
# So many rows stay in cache. If they are narrow, they also wake no BLAS threads, which would go on
# spinning while ours search.
_ROWS_PER_PRODUCT = 128


class Correlation(Cosine):
    """One minus Pearson's r. A constant row is at distance 1 from every row."""

    preprocesses = True
    suits_inverted_index = False

    def preprocess(self, rows: Array) -> Array:
        """Subtract from each row its mean."""
        with np.errstate(under="ignore", invalid="ignore"):
            # The scale does not matter, and quarters cannot overflow when they are subtracted.
            values = np.multiply(rows, 0.25, dtype=np.float64, order="C")
            # Subtracting one of its values first makes a constant row exactly 0.
            values -= values[:, :1].copy()
            means = (values / rows.shape[1]).sum(axis=1, keepdims=True)
            return values - means


def _allowing_for(error: float, transform: Transform) -> Transform | None:
    """Loosen a transform for coordinates and distances with an `error`, in the rows' own units."""
    # For any t > 0, (a + s)^2 <= (1 + t) a^2 + (1 + 1/t) s^2. That gives a growth and a floor.
    t = 1e-6
    floor = 4 * (error * transform.scale) ** 2 / t
    if not floor < 1:
        return None
    return transform._replace(growth=transform.growth * (1 + 4 * t), floor=floor)


def _fit_to_first_half(sample: Array) -> Transform | None:
    """Fit a Euclidean transform that gives the second half of the columns no weight."""
    return fit_transform(sample, np.repeat([1.0, 0.0], sample.shape[1] // 2), 2.0, 2.0)


class Mahalanobis(Metric):
    """The length of ``W @ (a - b)``. For the whitening W, ``W.T @ W`` is the inverse covariance."""

    preprocesses = True

    def __init__(self, inverse: Array) -> None:
        # The matrix is scaled to a unit diagonal, so that the columns' units cost no accuracy.
        scales = np.sqrt(np.abs(np.diag(inverse)))
        scales[scales == 0] = 1
        symmetric = (inverse + inverse.T) / 2
        eigenvalues, axes = np.linalg.eigh(symmetric / scales / scales[:, np.newaxis])
        smallest = eigenvalues[0]
        largest = eigenvalues[-1]
        if smallest < -1e-8 * largest:
            raise np.linalg.LinAlgError(
                "VI is not positive semi-definite: it has a negative eigenvalue. Pass the inverse "
                "of a covariance matrix, such as np.linalg.pinv(np.cov(X.T))."
            )
        self._whitening = np.sqrt(eigenvalues.clip(0))[:, np.newaxis] * axes.T * scales
        super().__init__(2.0, self._whitening.ravel())
        condition = np.sqrt(len(inverse) * largest / smallest) if smallest > 0 else np.inf
        self._distortion = float64_sum_error(len(inverse)) * condition
        self._origin: Array | None = None

    def distance_kind(self) -> int:
        """Give the kind of the Mahalanobis distance."""
        return distance.MAHALANOBIS

    def preprocess(self, rows: Array) -> Array:
        """Put whitened coordinates before each row. The first rows that are seen set the origin."""
        if self._origin is None:
            sample = rows[:: len(rows) // _ROWS_FOR_ORIGIN + 1]
            self._origin = np.median(sample.astype(np.float64), axis=0)
        n_rows, n_features = rows.shape
        out = np.empty((n_rows, 2 * n_features))
        with np.errstate(all="ignore"):
            for start in range(0, n_rows, _ROWS_PER_PRODUCT):
                chunk = slice(start, start + _ROWS_PER_PRODUCT)
                out[chunk, :n_features] = (rows[chunk] - self._origin) @ self._whitening.T
                out[chunk, n_features:] = rows[chunk]
        if not np.isfinite(out).all() and np.isfinite(rows).all():
            raise ValueError(
                f"X holds values as large as {np.abs(rows).max():g}, which are too large for the "
                "mahalanobis metric: they overflow when they are whitened. Scale X down."
            )
        return out

    def make_transform(self, sample: Array) -> Transform | None:
        """Transform the whitened half, unless VI is so near singular that it cannot be trusted."""
        if not self._distortion < _MAX_DISTORTION:
            return None
        transform = _fit_to_first_half(sample)
        if transform is None:
            return None
        centre_size = float(np.abs(transform.centre[: len(self._whitening)]).sum())
        return _allowing_for(self._distortion * centre_size, transform)


class Haversine(Metric):
    """The angle between points on a sphere. Screens use the chord, which is never longer."""

    preprocesses = True
    transform_underestimates = True

    def distance_kind(self) -> int:
        """Give the kind of the haversine distance."""
        return distance.HAVERSINE

    def check(self, rows: Any) -> None:
        """Refuse angles that are out of range, which are most likely degrees."""
        is_out_of_range = np.abs(dense(rows)) > _MAX_ANGLES
        if is_out_of_range.any():
            row, column = np.argwhere(is_out_of_range)[0]
            angle = ("latitude", "longitude")[column]
            raise ValueError(
                "The haversine metric takes (latitude, longitude) in radians, but the "
                f"{angle} of row {row} is {rows[row, column]:g}. If "
                "these are degrees, use np.radians; and check the order of the columns."
            )

    def preprocess(self, rows: Array) -> Array:
        """Give the columns x, y and z, then latitude, longitude and the cosine of the latitude."""
        latitude, longitude = np.ascontiguousarray(rows.T, np.float64)
        cos_latitude = np.cos(latitude)
        x = cos_latitude * np.cos(longitude)
        y = cos_latitude * np.sin(longitude)
        z = np.sin(latitude)
        return np.column_stack([x, y, z, latitude, longitude, cos_latitude])

    def make_transform(self, sample: Array) -> Transform | None:
        """Transform x, y and z."""
        transform = _fit_to_first_half(sample)
        if transform is None:
            return None
        # Just beyond a pole, the terms of the squared chord cancel to within about 1e-15.
        return _allowing_for(1e-10, transform)
