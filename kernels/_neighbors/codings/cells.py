"""Groups similar rows into cells, so that a query can visit the likely panels first.

Cells change how soon a limit is tight, never an answer.
"""

import numpy as np

from ..._runtime import Array, ceil_div, jit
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
            members = np.arange(count)[:, np.newaxis] == self.nearest(sample, 1, n_threads).T
            shares = members / np.maximum(members.sum(axis=1, keepdims=True), 1)
            centres = products(shares, as_panels(sample.T, n_threads), n_threads)
        self._set_centres(centres)

    def _set_centres(self, centres: Array) -> None:
        self._centres = as_panels(centres, 1)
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


@jit()
def _list_panels(
    wanted: Array, edges: Array, last_tile: Array, panels: Array, firsts: Array
) -> None:
    count = 0
    for query in range(len(wanted)):
        for cell in wanted[query]:
            if last_tile[cell] < query // TILE:
                for panel in range(edges[cell], edges[cell + 1]):
                    panels[count], count = panel, count + 1
            last_tile[cell], firsts[query // TILE + 1] = query // TILE, count


def panels_for_tiles(wanted: Array, edges: Array) -> tuple[Array, Array]:
    """List the panels of the cells that each tile's queries want, and where each tile's begin.

    `wanted` has a row of cells for each query, and cell c has the panels ``edges[c]:edges[c + 1]``.
    """
    panels = np.empty((edges[1:] - edges[:-1])[wanted].sum(), np.int32)
    firsts = np.zeros(ceil_div(len(wanted), TILE) + 1, np.int32)
    _list_panels(wanted, edges, np.full(len(edges), -1), panels, firsts)
    return panels[: firsts[-1]], firsts
