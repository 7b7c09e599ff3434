"""Groups similar rows into cells, so that a query can visit the likely panels first.

Cells change how soon a limit is tight, never an answer.
"""

import numpy as np

from ..._runtime import Array
from ..scan.packing import WIDTH
from ..scan.tile import TILE
from .axes import as_panels, products

_ITERATIONS = 2


class Cells:
    """Centres from a few steps of k-means on a sample of points."""

    def __init__(self, sample: Array, count: int, n_threads: int) -> None:
        self.count = count
        centres = sample[: self.count]
        for _ in range(_ITERATIONS):
            self._set_centres(centres)
            members = (
                self.nearest(sample, 1, n_threads)[:, 0] == np.arange(self.count)[:, np.newaxis]
            )
            shares = members / np.maximum(members.sum(axis=1, keepdims=True), 1)
            centres = products(shares, as_panels(sample.T), n_threads)
        self._set_centres(centres)

    def _set_centres(self, centres: Array) -> None:
        self._centres = as_panels(centres)
        self._halves = np.einsum("ij,ij->i", centres, centres) / 2

    def nearest(self, points: Array, count: int, n_threads: int) -> Array:
        """List the nearest few cells for each point."""
        scores = products(points, self._centres, n_threads)
        cells = np.empty((count, len(points)), int)
        scores -= self._halves
        for best in cells:
            best[:] = scores.argmax(axis=1)
            scores[np.arange(len(points)), best] = -np.inf
        return cells.T


def panels_for_tiles(wanted: Array, starts: Array) -> tuple[Array, Array]:
    """List the panels of the cells that each tile's queries want, and where each tile's begin.

    `wanted` has a row of cells for each query, and cell c holds lanes ``starts[c]:starts[c + 1]``.
    """
    n_cells, tiles = len(starts) - 1, np.arange(len(wanted))[:, np.newaxis] // TILE
    tile, cell = np.divmod(np.unique(tiles * n_cells + wanted), n_cells)
    edges = (starts + WIDTH // 2) // WIDTH  # each panel goes to one cell
    sizes = np.diff(edges)[cell]
    stops = np.cumsum(sizes)
    panels = np.repeat(edges[cell + 1] - stops, sizes) + np.arange(stops[-1])
    firsts = np.r_[0, stops][np.searchsorted(tile, np.arange(tile[-1] + 2))]
    return panels.astype(np.int32), firsts.astype(np.int32)
