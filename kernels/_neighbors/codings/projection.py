"""Screens by 8-bit codes of the leading principal components, and then of all the features.

The tile sees only m components of each row. Its hits get a second check on *fine* codes of all the
features, before they are shortlisted.

The bound. Let V be a matrix of m axes that lengthens no vector. Then ``M = I - V'V`` is positive
semidefinite, and

    q.x = Vq.Vx + q'Mx.

By the Cauchy-Schwarz inequality, ``|q'Mx| <= r_q r_x``, where the *residual* of a point z is
``r = sqrt(|z|^2 - |Vz|^2)``. This holds for any such V: good axes only make the residuals small.
`byte_products` gives ``Vq.Vx`` to within ``u_q u_x``, for its slacks u. By Cauchy-Schwarz again,
``u_q u_x + r_q r_x`` is at most the product of the new slacks ``sqrt(u^2 + r^2)``.

The projection is computed in float32, so the components are only within ``c |z|`` of Vz, where c is
``sqrt(m)`` times the error g of `float_products`. That moves the product of the components, and
likewise a squared residual, by at most ``(2 c + c^2) |q| |x|``. Adding ``5 c |z|^2`` to a squared
slack covers both, and also the rounding of z itself.
"""

import math
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from ..._runtime import Array, aligned_empty, ceil_div, in_chunks, jit, paced
from .. import costs
from ..collectors import Collector
from ..exact.rows import RawRows, as_raw_rows
from ..scan.packing import (
    N_ERROR_TERMS,
    NOT_PACKED,
    SCALE,
    SLACK,
    SPREAD,
    START,
    WIDTH,
    Packed,
    in_lanes,
    pack,
)
from ..scan.searcher import PackedQueries, scan_plan
from ..scan.sweep import Codes
from ..scan.tile import TILE_QUERIES
from ..searcher import Plan
from ..table import Table
from ..transform import identity_transform
from .axes import as_float_panels, balanced_axes, dot_products, principal_axes
from .byte_products import (
    CODES_PER_WORD,
    MAX_FEATURES,
    ByteProductCoding,
    ByteProductScan,
    byte_coding,
)
from .clusters import Clusters, itinerary_through_clusters
from .float_products import FloatProductCoding, sum_errors, transformed_sample

# The numbers of axes to try. Those of a family are prefixes of one set of axes, which is found only
# once. Each is a multiple of WIDTH, so that it fills the panels of `dot_products`.
_FAMILIES = ((32, 64, 96), (128, 160, 192), (256, 384, 512))
_SAMPLED_PER_AXIS = 12
_MAX_PROJECTION_ERROR = 0.1  # for c
_ROWS_PER_CLUSTER = 384
_MAX_CLUSTERS = 256  # so that a cluster's number fits a byte
_SAMPLED_PER_CLUSTER = 16
_CLUSTERS_PER_GUESS = 2
_MAX_K_FOR_CLUSTERS = 64
_VALUES_PER_CHUNK = 1 << 19
_PANELS_PER_CHUNK = 256
_NO_OFFSETS = np.empty(0)


def _projection_error(n_features: int, n_axes: int) -> float:
    """Give c."""
    return math.sqrt(n_axes) * sum_errors(n_features).float32


@jit()
def _combine_error_terms(full: Array, projected: Array, error: float, out: Array) -> None:
    """Combine the error terms of points in float32 with those of their components' codes."""
    for i in range(len(out)):
        length = np.float64(full[i, SCALE, 0])
        # A start is at most half of the squared length, so this is at least r^2 + 5 c |z|^2.
        squared_residual = max(length * length * (1 + 5 * error) - 2 * projected[i, START, 0], 0.0)
        code_slack = np.float64(projected[i, SLACK, 0])
        float_slack = np.float64(full[i, SLACK, 0])
        out[i, SLACK, 0] = math.sqrt(code_slack**2 + squared_residual + float_slack * float_slack)
        out[i, START, 0] = full[i, START, 0]
        out[i, SPREAD, 0] = full[i, SPREAD, 0]
        out[i, SCALE, 0] = projected[i, SCALE, 0]


def _into_panels(codes: Packed, order: Array, ids: Array, n_threads: int) -> Packed:
    """Take codes of width 1 in a given order, and lay them out as the panels that `ids` lists."""
    n_panels, width = ids.shape
    sources = in_lanes(order, width)
    source_words = codes.words.view(np.int32)
    words = aligned_empty((n_panels, source_words.shape[1], width), np.int32)
    error_terms = aligned_empty((n_panels, N_ERROR_TERMS, width), np.float32)

    def fill(panels: slice) -> None:
        words[panels] = source_words[sources[panels]].transpose(0, 2, 1)
        error_terms[panels] = codes.error_terms[sources[panels], :, 0].transpose(0, 2, 1)

    in_chunks(fill, n_panels, _PANELS_PER_CHUNK, n_threads)
    offsets = codes.offsets[sources.ravel()]
    return Packed(words.view(np.uint8).reshape(n_panels, -1), error_terms, offsets, ids)


def _sort_within_panels(rows: Array) -> None:
    """Sort each `WIDTH` consecutive row numbers in place, as `Packed.ids` requires."""
    n_in_full_panels = len(rows) // WIDTH * WIDTH
    rows[:n_in_full_panels].reshape(-1, WIDTH).sort()
    rows[n_in_full_panels:].sort()


class ProjectedScan(ByteProductScan):
    """A scan of the leading components. It always keeps its panels, ordered by cluster."""

    def __init__(self, axes: Array, table: Table, n_threads: int) -> None:
        super().__init__(table, n_threads)
        self._n_axes = len(axes)
        self._axes = as_float_panels(balanced_axes(axes, n_threads), 1)
        self._identity = identity_transform(len(axes))

        n_clusters = max(min(table.n_distinct // _ROWS_PER_CLUSTER, _MAX_CLUSTERS), 1)
        sampled_rows = table.distinct(_SAMPLED_PER_CLUSTER * n_clusters)
        _, sample = self._project(self.rows, sampled_rows, n_threads)
        self._clusters = Clusters(sample, n_clusters, n_threads)

        distinct = table.distinct()
        codes, clusters = self._encode(self.rows, distinct, False, 1, n_threads)
        order = np.argsort(clusters[:, 0], kind="stable")
        first_rows = np.searchsorted(clusters[order, 0], np.arange(n_clusters + 1))
        # A panel that straddles clusters belongs to the one that has its middle row.
        self._first_panels = (first_rows + WIDTH // 2) // WIDTH
        _sort_within_panels(order)
        self.ids = in_lanes(distinct[order], WIDTH)
        self.panels = _into_panels(codes, order, self.ids, n_threads)._replace(offsets=_NO_OFFSETS)
        del codes  # before the fine codes are allocated
        fine_codes = self._fine_codes(self.rows, distinct[order], False, n_threads)
        self.fine_codes = fine_codes._replace(offsets=_NO_OFFSETS)

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Offer a plan for each number of axes up to half the features. Each needs a trial."""
        n_rows = table.n_distinct
        n_features = table.n_features
        if table.transform is None or n_features > MAX_FEATURES:
            return

        @cache
        def find_axes(n_axes: int, n_threads: int) -> Array:
            sample = transformed_sample(table, _SAMPLED_PER_AXIS * n_axes, n_threads)
            return principal_axes(sample, n_axes, n_threads)

        def build(n_axes: int, n_found: int, rows: Table, n_threads: int) -> ProjectedScan:
            return cls(find_axes(n_found, n_threads)[:n_axes], rows, n_threads)

        def applies(n_axes: int) -> bool:
            is_accurate = _projection_error(n_features, n_axes) < _MAX_PROJECTION_ERROR
            return is_accurate and 2 * n_axes <= n_features

        for family in _FAMILIES:
            counts = list(filter(applies, family))
            for n_axes in counts:
                n_found = counts[-1]
                finding = costs.finding_axes(n_features, n_found, _SAMPLED_PER_AXIS * n_found)
                scanning = costs.scanning(cls.term, n_rows, n_axes)
                yield scan_plan(
                    f"scan of {n_axes} principal components",
                    partial(build, n_axes, n_found),
                    per_query=scanning + 2 * costs.projecting(1, n_features, n_axes),
                    setup=costs.projecting(n_rows, n_features, n_axes),
                    can_stream=False,
                    trial_cost=finding / len(counts),
                )

    def coding(self, for_queries: bool) -> ByteProductCoding:
        """Give the coding of the components."""
        return byte_coding(self._n_axes, for_queries)

    def _project(self, rows: RawRows, ids: Array, n_threads: int) -> tuple[Packed, Array]:
        """Give the listed rows as float32 points with their error terms, and their components."""
        coding = FloatProductCoding(sum_errors(rows.n_features))
        points = pack(rows, in_lanes(ids, 1), self.transform, coding, n_threads)
        return points, dot_products(points.words.view(np.float32), self._axes, n_threads)

    def _encode(
        self, rows: RawRows, ids: Array, for_queries: bool, n_nearest: int, n_threads: int
    ) -> tuple[Packed, Array]:
        """Give the components' codes, of width 1, and the `n_nearest` clusters of each row."""
        coding = self.coding(for_queries)
        error = _projection_error(rows.n_features, self._n_axes)
        n_bytes = CODES_PER_WORD * coding.layout(self._n_axes).n_words
        out = Packed(
            words=np.empty((len(ids), n_bytes), np.uint8),
            error_terms=np.empty((len(ids), N_ERROR_TERMS, 1), np.float32),
            offsets=np.empty(len(ids)),
            ids=ids,
        )
        clusters = np.empty((len(ids), n_nearest), np.uint8)

        def encode(chunk: slice) -> None:
            points, components = self._project(rows, ids[chunk], 1)
            every_row = in_lanes(np.arange(len(components)), 1)
            codes = pack(as_raw_rows(components), every_row, self._identity, coding, 1)
            out.words[chunk] = codes.words
            out.offsets[chunk] = points.offsets
            combined = out.error_terms[chunk]
            _combine_error_terms(points.error_terms, codes.error_terms, error, combined)
            if n_nearest:
                clusters[chunk] = self._clusters.nearest(components, n_nearest, 1)

        rows_per_chunk = ceil_div(_VALUES_PER_CHUNK, rows.n_features + self._n_axes)
        in_chunks(encode, len(ids), rows_per_chunk, n_threads)
        return out, clusters

    def _fine_codes(self, rows: RawRows, ids: Array, for_queries: bool, n_threads: int) -> Packed:
        coding = byte_coding(rows.n_features, for_queries, is_fine=True)
        return pack(rows, in_lanes(ids, 1), self.transform, coding, n_threads)

    def pack_queries(self, queries: RawRows, ids: Array, n_threads: int) -> PackedQueries:
        """Pack the listed queries' components, and all their features for the second check."""
        codes, _ = self._encode(queries, ids, True, 0, n_threads)
        tiles = _into_panels(codes, np.arange(len(ids)), in_lanes(ids, TILE_QUERIES), n_threads)
        fine_codes = self._fine_codes(queries, ids, True, n_threads)
        return PackedQueries(queries, ids, Codes(tiles, fine_codes))

    def guess_radii(self, raw: RawRows, collector: Collector, n_workers: int) -> PackedQueries:
        """Guess each query's k-th distance from a search of its nearest clusters.

        This works for a small k, where the sample of `Scan.guess_radii` does not. A large k would
        reach beyond the nearest clusters, so it is left to that method.
        """
        has_few_clusters = self._clusters.n_clusters < 4 * _CLUSTERS_PER_GUESS
        if collector.k > _MAX_K_FOR_CLUSTERS or has_few_clusters:
            return super().guess_radii(raw, collector, n_workers)
        every_query = np.arange(len(raw.data), dtype=np.int32)
        codes, clusters = self._encode(raw, every_query, True, _CLUSTERS_PER_GUESS, n_workers)
        # Queries that want the same clusters share a tile.
        ids = np.lexsort(clusters.T[::-1]).astype(np.int32)
        tiles = _into_panels(codes, ids, in_lanes(ids, TILE_QUERIES), n_workers)
        lists = collector.new_lists()
        self._search_clusters(raw, tiles, clusters[ids], lists, n_workers)
        fine_codes = self._fine_codes(raw, ids, True, n_workers)
        return PackedQueries(raw, ids, Codes(tiles, fine_codes), lists.distances[:, -1].copy())

    def _search_clusters(
        self, raw: RawRows, tiles: Packed, clusters: Array, collector: Collector, n_workers: int
    ) -> None:
        """Fill a list for each packed query with near rows from its clusters.

        The slacks are set to zero, so the totals are estimates instead of bounds, and there are few
        hits. The lists may miss a nearer row, but their distances are exact.
        """
        error_terms = tiles.error_terms.copy()
        error_terms[:, SLACK] = 0
        ids = tiles.ids.ravel()[: len(clusters)]
        n_tiles = len(tiles.ids)
        for chunk in paced(n_tiles, 10**8 // self.table.n_distinct + 1, n_tiles):
            slots = slice(TILE_QUERIES * chunk.start, TILE_QUERIES * chunk.stop)
            some_tiles = Packed(
                tiles.words[chunk], error_terms[chunk], tiles.offsets[slots], tiles.ids[chunk]
            )
            queries = PackedQueries(raw, ids[slots], Codes(some_tiles, NOT_PACKED))
            itinerary = itinerary_through_clusters(clusters[slots], self._first_panels)
            self.scan_panels(queries, itinerary, collector.view(slots), n_workers)
