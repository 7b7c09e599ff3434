"""Metrics that can be screened once the rows are prepared.

Correlation is the cosine of centred rows. For the other two, a prepared row starts with
coordinates among which the distance is Euclidean, which only screening reads. It ends with the row
itself, from whose differences the distance is then computed, so that nothing cancels.
"""

from typing import Any

import numpy as np

from ..._runtime import Array, dense
from ..exact import distance
from ..transform import Transform, fit_transform, rounding_of
from .plain import Cosine, Metric

_SLACK = 1e-6  # t in (a + s)^2 <= (1 + t) a^2 + (1 + 1/t) s^2
_MAX_DISTORTION = 1e-9  # of a coordinate, as a share of the row's length: far below float32's
_MAX_ANGLES = np.pi * np.array([0.5, 2]) + 1e-6  # which float32 rounds up
_ROWS_AT_ONCE = 128  # they stay in cache, and narrow ones wake no BLAS thread to spin against ours


class Correlation(Cosine):
    """One minus Pearson's r. A constant row is at 1 from everything."""

    is_prepared = True

    def prepared(self, rows: Array) -> Array:
        """Centre each row. It is first moved by one of its cells, which makes a constant row 0."""
        with np.errstate(under="ignore", invalid="ignore"):
            quarters = np.multiply(rows, 0.25, dtype=np.float64, order="C")  # lest any overflow
            quarters -= quarters[:, :1].copy()
            return quarters - (quarters / rows.shape[1]).sum(axis=1, keepdims=True)


def _widened(transform: Transform | None, error: float) -> Transform | None:
    """Allow for coordinates, and a distance, that are off by an `error` in the rows' own units."""
    if transform is None:
        return None
    floor = 4 * (error * transform.scale) ** 2 / _SLACK
    growth = transform.growth * (1 + 4 * _SLACK)
    return transform._replace(growth=growth, floor=floor) if floor < 1 else None


class Mahalanobis(Metric):
    """The length of ``roots @ (a - b)``, where ``roots.T @ roots`` is an inverse covariance."""

    is_prepared = True

    def __init__(self, inverse: Array) -> None:
        # With a unit diagonal, the columns' units cost no accuracy.
        units = np.sqrt(np.abs(np.diag(inverse))) + (np.diag(inverse) == 0)
        values, axes = np.linalg.eigh((inverse + inverse.T) / 2 / units / units[:, np.newaxis])
        if values[0] < -1e-8 * values[-1]:
            raise np.linalg.LinAlgError("VI is not positive semi-definite.")
        self._roots = np.sqrt(values.clip(0))[:, np.newaxis] * axes.T * units
        super().__init__(2.0, self._roots.ravel())
        condition = np.sqrt(len(values) * values[-1] / values[0]) if values[0] > 0 else np.inf
        self._distortion = rounding_of(len(values)) * condition
        self._origin: Array | None = None

    def _kind(self, weights: Array) -> int:
        return distance.MAHALANOBIS

    def prepared(self, rows: Array) -> Array:
        """Put whitened coordinates before each row. Their origin is among the first rows seen."""
        if self._origin is None:
            self._origin = np.median(rows[:: len(rows) // 129 + 1].astype(np.float64), axis=0)
        out = np.empty((len(rows), 2, rows.shape[1]))
        with np.errstate(all="ignore"):
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                some = slice(start, start + _ROWS_AT_ONCE)
                out[some, 0], out[some, 1] = (rows[some] - self._origin) @ self._roots.T, rows[some]
        if not np.isfinite(out).all() and np.isfinite(rows).all():
            raise ValueError("X holds values that are too large for the mahalanobis metric.")
        return out.reshape(len(rows), -1)

    def transform(self, sample: Array) -> Transform | None:
        """Transform the whitened half, unless VI is so near singular that it cannot be trusted."""
        if not self._distortion < _MAX_DISTORTION:
            return None
        transform = fit_transform(sample, np.repeat([1.0, 0.0], len(self._roots)), 2.0, 2.0)
        centre = 0 if transform is None else np.abs(transform.centre[: len(self._roots)]).sum()
        return _widened(transform, self._distortion * float(centre))


class Haversine(Metric):
    """The angle between points on a sphere, which is at least the chord between them."""

    is_understated = is_prepared = True

    def _kind(self, weights: Array) -> int:
        return distance.HAVERSINE

    def check(self, rows: Any) -> None:
        """Refuse what is no point on the sphere."""
        if (is_off := np.abs(dense(rows)) > _MAX_ANGLES).any():
            row, column = np.argwhere(is_off)[0]
            raise ValueError(
                "The haversine metric takes (latitude, longitude) in radians, but the "
                f"{('latitude', 'longitude')[column]} of row {row} is {rows[row, column]:g}. If "
                "these are degrees, use np.radians; and check the order of the columns."
            )

    def prepared(self, rows: Array) -> Array:
        """Put the point in space before each row, and its latitude's cosine after it."""
        angles = rows.astype(np.float64)
        north, east = np.ascontiguousarray(angles.T)
        across = np.cos(north)
        return np.column_stack(
            [across * np.cos(east), across * np.sin(east), np.sin(north), angles, across]
        )

    def transform(self, sample: Array) -> Transform | None:
        """Transform the points. Beyond a pole, the squared chord's terms cancel to about 1e-15."""
        return _widened(fit_transform(sample, np.repeat([1.0, 0.0], 3), 2.0, 2.0), 1e-10)
