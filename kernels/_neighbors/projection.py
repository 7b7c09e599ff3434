"""A screen for Euclidean and cosine search that scans only the leading principal components.

With V orthonormal, a row z becomes ``(V z, |z - V'V z|)``. The components of a difference are the
differences of the components, and by the triangle inequality two residuals are at least as far
apart as their lengths. So the distance between two short rows never exceeds the true one, for any
V, and the short rows are scanned as `floats` scans long ones.

The rotation runs in float64. With m components of d features, and V orthonormal to within w, the
squared residual ``|z|^2 - |V z|^2`` is off by at most ``c |z|^2``, where
``c = w + 4 (d + m) sqrt(m) 2^-53``. The residual is then off by ``sqrt(c) |z|`` and the components
by far less, so twice that is added to the error of the coordinates.
"""

import math

import numpy as np

from .._arrays import CHUNK_BYTES, Array, ceil_div
from .._jit import jit, signed
from .._simd import load_panel, splat, store
from .._threads import Parallel, claim, paced, worth_waking
from . import costs
from .floats import Rounding, pack_queries
from .metrics import Metric
from .packing import Frame, identity_frame, in_order, pack, scattered
from .scan import Scan
from .shortlist import Bound
from .terms import PRODUCT, ROUNDING
from .tile import TILE, Panels, panel_width, totals

_SAMPLE = 1024
_TILES_PER_TASK = 8


def principal_axes(rows: Array, frame: Frame, n_components: int) -> Array:
    """Estimate the leading principal axes from a sample, as orthonormal rows, strongest first."""
    packed = pack(rows, scattered(len(rows), _SAMPLE), frame, 1, np.float64, 1)
    # Cap the lengths, so that a few outliers do not take an axis each.
    lengths = np.sqrt(packed.squares)
    sample = packed.panels[:, :, 0] / np.maximum(lengths, np.median(lengths) or 1)[:, np.newaxis]
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], n_components))
    for _ in range(2):  # subspace iteration: rough axes cost speed, never correctness
        axes = np.linalg.qr(sample.T @ (sample @ axes)).Q
    scores = sample @ axes
    return (axes @ np.linalg.eigh(scores.T @ scores).eigenvectors).T[::-1].copy()


@Parallel
@jit()
def _rotate(worker: int, queue: Array, tiles: Array, axes: Array, out: Array) -> None:
    """Write minus the components; a sign changes no distance."""
    width, zero = axes.shape[2], splat(0.0, load_panel(axes, 0))
    for task in claim(queue):
        for panel in range(len(axes)):
            for t in range(task * _TILES_PER_TASK, min((task + 1) * _TILES_PER_TASK, len(tiles))):
                components = totals(signed(PRODUCT), 2.0, axes, panel, tiles[t], zero)
                for i in range(TILE):
                    store(out[t * TILE + i], panel * width, components[i])


class ProjectedScan(Scan):
    """A scan of the leading components and the residual's length."""

    def __init__(
        self, rows: Array, metric: Metric, frame: Frame, axes: Array, n_threads: int
    ) -> None:
        super().__init__(rows, metric)
        n_axes, n_features = axes.shape
        self.description = f"scan of {n_axes} principal components"
        self._frame, self._n_axes = frame, n_axes
        self._identity = identity_frame(n_axes + 1)
        self._axes = pack(
            axes,
            in_order(n_axes),
            identity_frame(n_features),
            panel_width(np.float64),
            np.float64,
            1,
        ).panels
        skew = float(np.abs(axes @ axes.T - np.eye(n_axes)).sum())
        residual_error = skew + 4 * (n_features + n_axes) * math.sqrt(n_axes) * 2.0**-53
        error = ROUNDING + 2 * math.sqrt(residual_error)
        self._rounding = Rounding(PRODUCT, metric, frame, n_axes + 1, error)

        self.order = scattered(len(rows))
        short = np.empty((len(rows), n_axes + 1), np.float32)
        step = CHUNK_BYTES // (32 * n_features)
        for chunk in paced(len(rows), step, step):
            short[chunk] = self._shorten(rows[chunk], n_threads)
        width = panel_width(np.float32)
        data, squares = pack(short, self.order, self._identity, width, np.float32, n_threads)
        self.panels = Panels(data, (squares / 2).astype(np.float32), PRODUCT, 2.0)

    def _shorten(self, rows: Array, n_threads: int) -> Array:
        tiles, squares = pack(rows, in_order(len(rows)), self._frame, TILE, np.float64, n_threads)
        n_panels, _, width = self._axes.shape
        out = np.empty((len(squares), n_panels * width + 1))
        n_workers = worth_waking(n_threads, tiles.size * n_panels)
        _rotate(ceil_div(len(tiles), _TILES_PER_TASK), n_workers, tiles, self._axes, out)
        components = out[:, : self._n_axes]
        with np.errstate(over="ignore", invalid="ignore"):  # such a query is left unscreened
            kept = np.einsum("ij,ij->i", components, components)
            out[:, self._n_axes] = np.sqrt(np.maximum(squares - kept, 0))
        return np.ascontiguousarray(out[: len(rows), : self._n_axes + 1])

    def embed(self, queries: Array, n_threads: int) -> tuple[Array, Bound]:
        """Pack queries into tiles, and bound the totals that they will give."""
        short = self._shorten(queries, n_threads)
        return pack_queries(short, self._identity, self._rounding, False, n_threads)

    def _scanning_cost(self, n_rows: int) -> float:
        rotating = 3 * costs.scanning(PRODUCT, self._n_axes, self.rows.shape[1])
        return rotating + costs.scanning(PRODUCT, n_rows, self._n_axes + 1)
