"""A screen for Euclidean and cosine search that scans only the leading principal components.

With the axes V orthonormal or zero, a row z becomes ``(V z, |z - V'V z|)``. The components of a
difference are the differences of the components, and by the triangle inequality two residuals are
at least as far apart as their lengths. So the distance between two short rows never exceeds the
true one, for any V, and the short rows are scanned as `floats` scans long ones.

The rotation runs in float64. With m components of d features, and V orthonormal to within w, the
squared residual ``|z|^2 - |V z|^2`` is off by at most ``c |z|^2``, where
``c = w + 4 (d + m) sqrt(m) 2^-53``. The residual is then off by ``sqrt(c) |z|`` and the components
by far less, so twice that is added to the error of the coordinates.

With many components, a short row also gets a *preview*: its first few numbers, and the length of
the others. By Cauchy-Schwarz, two previews have at least the product of their rows, and so at most
their total, with fewer roundings. Similar rows share a panel and similar queries a tile, so that
most pairs of a panel and a tile end at the preview.
"""

import math

import numpy as np

from .._runtime import CHUNK_BYTES, Array, aligned_zeros, paced
from . import costs
from .axes import as_panels, products, skew
from .floats import Rounding, pack_queries
from .metrics import Metric
from .packing import Frame, identity_frame, in_order, pack, scattered
from .scan import Scan
from .selection import Found, empty_found
from .terms import PRODUCT, ROUNDING
from .tile import TILE, Panels, panel_width
from .tree_build import partition

_PREVIEW = 16


def _similar_together(short: Array, n_threads: int) -> Array:
    with np.errstate(over="ignore"):  # the order matters only to speed
        leading = np.ascontiguousarray(short[:, :_PREVIEW], np.float32)
    return partition(leading, np.ones(_PREVIEW), n_threads)[0]


def _with_preview(panels: Array, size: int) -> Array:
    if size == 0:
        return panels
    n_panels, n_features, width = panels.shape
    out = aligned_zeros((n_panels, size + n_features, width), np.float32)
    others = panels[:, size - 1 :]
    out[:, : size - 1], out[:, size:] = panels[:, : size - 1], panels
    out[:, size - 1] = np.sqrt(np.einsum("pjw,pjw->pw", others, others, dtype=np.float64))
    return out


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
        self._axes = as_panels(axes)
        residual_error = skew(axes) + 4 * (n_features + n_axes) * math.sqrt(n_axes) * 2.0**-53
        error = ROUNDING + 2 * math.sqrt(residual_error)
        self._rounding = Rounding(PRODUCT, metric, frame, n_axes + 1, error)

        short = np.empty((len(rows), n_axes + 1), np.float32)
        step = CHUNK_BYTES // (32 * n_features)
        for chunk in paced(len(rows), step, step):
            short[chunk] = self._shorten(rows[chunk], n_threads)
        width = panel_width(np.float32)
        self.order = _similar_together(short, n_threads)
        whole = self.order[: len(rows) // width * width].reshape(-1, width)
        whole[:] = whole[scattered(len(whole))]
        data, squares = pack(short, self.order, self._identity, width, np.float32, n_threads)
        size = _PREVIEW if n_axes + 1 >= 4 * _PREVIEW else 0
        starts = (squares / 2).astype(np.float32)
        self.panels = Panels(_with_preview(data, size), starts, PRODUCT, 2.0, size)

    def _shorten(self, rows: Array, n_threads: int) -> Array:
        tiles, squares = pack(rows, in_order(len(rows)), self._frame, TILE, np.float64, n_threads)
        components = products(tiles, self._axes, n_threads)[: len(rows), : self._n_axes]
        with np.errstate(over="ignore", invalid="ignore"):  # such a query is left unscreened
            left_out = squares[: len(rows)] - np.einsum("ij,ij->i", components, components)
            return np.column_stack([components, np.sqrt(np.maximum(left_out, 0))])

    def search(self, queries: Array, found: Found, n_threads: int) -> None:
        """Fill a list for each query."""
        short = self._shorten(queries, n_threads)
        visits = _similar_together(short, n_threads)
        tiles, bound = pack_queries(short[visits], self._identity, self._rounding, False, n_threads)
        tiles = _with_preview(tiles, self.panels.n_preview)
        radii = found.radii[visits] if found.radii.size else found.radii
        visited = empty_found(len(queries), found.indices.shape[1], radii)
        self._run(queries[visits], tiles, bound, visited, n_threads)
        found.distances[visits], found.indices[visits] = visited.distances, visited.indices
        found.n_within[visits], found.effort[visits] = visited.n_within, visited.effort

    def _scanning_cost(self, n_rows: int) -> float:
        rotating = 3 * costs.scanning(PRODUCT, self._n_axes, self.rows.shape[1])
        # About half of the tiles get past a preview.
        n_preview, n_short = self.panels.n_preview, self._n_axes + 1
        n_scanned = n_preview + n_short / 2 if n_preview else n_short
        return rotating + costs.scanning(PRODUCT, n_rows, n_scanned)
