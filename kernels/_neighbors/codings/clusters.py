"""Groups similar rows by k-means, so that a query can search the most likely panels first.

Clusters change how soon a threshold becomes tight. They never change an answer. So they need not
be the same on every CPU, unlike the cells of ``approximate/kmeans.py``. This module therefore uses
the float32 products that a projection has already compiled, where that one has kernels of its own.
"""

import numpy as np

from ..._runtime import Array, ceil_div, jit
from ..scan.sweep import Itinerary
from ..scan.tile import TILE_QUERIES
from .axes import as_float_panels, dot_products

_N_ITERATIONS = 2


class Clusters:
    """The centres from a few steps of k-means on a sample of points."""

    def __init__(self, sample: Array, n_clusters: int, n_threads: int) -> None:
        self.n_clusters = n_clusters
        self._set_centres(sample[:n_clusters])
        columns = as_float_panels(sample.T, n_threads)
        for _ in range(_N_ITERATIONS):
            labels = self.nearest(sample, 1, n_threads)[:, 0]
            is_member = np.arange(n_clusters)[:, np.newaxis] == labels
            weights = is_member / np.maximum(is_member.sum(axis=1, keepdims=True), 1)
            self._set_centres(dot_products(weights, columns, n_threads))

    def _set_centres(self, centres: Array) -> None:
        self._centres = as_float_panels(centres, 1)
        self._half_squared_lengths = np.einsum("ij,ij->i", centres, centres) / 2

    def nearest(self, points: Array, count: int, n_threads: int) -> Array:
        """Give the `count` nearest clusters of each point, nearest first."""
        # The nearest centre c has the highest z.c - |c|^2 / 2.
        scores = dot_products(points, self._centres, n_threads)
        scores -= self._half_squared_lengths
        clusters = np.empty((len(points), count), int)
        for rank in range(count):
            best = scores.argmax(axis=1)
            clusters[:, rank] = best
            scores[np.arange(len(points)), best] = -np.inf
        return clusters


@jit()
def _list_panels(wanted: Array, first_panels: Array, latest_tiles: Array, out: Itinerary) -> None:
    n_listed = 0
    for query in range(len(wanted)):
        tile = query // TILE_QUERIES
        for cluster in wanted[query]:
            if latest_tiles[cluster] == tile:
                continue  # another query of this tile has asked for it
            latest_tiles[cluster] = tile
            for panel in range(first_panels[cluster], first_panels[cluster + 1]):
                out.panels[n_listed] = panel
                n_listed += 1
        out.starts[tile + 1] = n_listed


def itinerary_through_clusters(wanted: Array, first_panels: Array) -> Itinerary:
    """Send each tile to the panels of the clusters that any of its queries wants.

    `wanted` has a row of clusters for each query. Cluster c has the panels from
    ``first_panels[c]`` up to ``first_panels[c + 1]``.
    """
    out = Itinerary(
        panels=np.empty(np.diff(first_panels)[wanted].sum(), np.int32),
        starts=np.zeros(ceil_div(len(wanted), TILE_QUERIES) + 1, np.int32),
    )
    _list_panels(wanted, first_panels, np.full(len(first_panels), -1), out)
    return Itinerary(out.panels[: out.starts[-1]], out.starts)
