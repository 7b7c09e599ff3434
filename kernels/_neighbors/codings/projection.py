"""8-bit codes of the leading principal components alone, with a second check on all features.

Let the m axes V lengthen no vector. Then ``M = I - V'V`` is positive semidefinite, and

    q.x = Vq.Vx + q'Mx, where |q'Mx| <= r_q r_x with the residual r = sqrt(|z|^2 - |Vz|^2).

This holds for any such V: good axes only make the residuals small. `byte_products` bounds the
first product to within two slacks, and by Cauchy-Schwarz the residual joins its slack as one more
square.

The rotation runs in float32, so the components y are within ``c |z|`` of Vz, where c is sqrt(m)
times the error g of `floats`. That moves both the first product and the squared residual by at most
``(2 c + c^2) |q| |x|``, so ``5 c |z|^2`` more covers both, and the rounding of z itself.
"""

import math
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from ..._runtime import Array, aligned_empty, ceil_div, in_chunks, jit, paced
from .. import costs
from ..collectors import Collector
from ..exact.rows import RawRows, as_rows
from ..scan.accumulation import BYTE_PRODUCTS
from ..scan.packing import NOTHING, SCALE, SLACK, SPREAD, START, WIDTH, Packed, in_lanes, pack
from ..scan.searcher import Batch, scan_plan
from ..scan.sweep import Side, Visits
from ..scan.tile import TILE
from ..searcher import Plan
from ..table import Table
from ..transform import identity_transform
from .axes import as_panels, mixed, principal_axes, products
from .byte_products import MAX_FEATURES, ByteProductScan, Bytes, byte_coding
from .cells import Cells, panels_for_tiles
from .floats import Products, placed_sample, rounding_for

# The counts in each family are prefixes of one set of axes. They fill the panels of `products`.
_FAMILIES = ((32, 64, 96), (128, 160, 192), (256, 384, 512))
_SAMPLE_PER_AXIS = 12
_MAX_ERROR = 0.1  # as c
_ROWS_PER_CELL, _MAX_CELLS, _SAMPLE_PER_CELL = 384, 256, 16
_CELLS_PROBED = 2
_MAX_K_PROBED = 64
_VALUES_PER_CHUNK = 1 << 19


def _rotation_error(n_features: int, n_axes: int) -> float:
    return math.sqrt(n_axes) * rounding_for(n_features).single


@jit()
def _join_errors(whole: Array, short: Array, error: float, out: Array) -> None:
    """Give rows the error terms of their whole, with the residual and the slack of their codes."""
    for i in range(len(out)):
        length, slack = np.float64(whole[i, SCALE, 0]), np.float64(whole[i, SLACK, 0])
        # A start is at most half of the squared length.
        left_out = max(length * length * (1 + 5 * error) - 2 * short[i, START, 0], 0.0)
        out[i, SLACK, 0] = math.sqrt(np.float64(short[i, SLACK, 0]) ** 2 + left_out + slack * slack)
        out[i, START, 0], out[i, SPREAD, 0] = whole[i, START, 0], whole[i, SPREAD, 0]
        out[i, SCALE, 0] = short[i, SCALE, 0]


class ProjectedScan(ByteProductScan):
    """A scan of the leading components. It keeps its panels from the start, cell by cell."""

    def __init__(self, axes: Array, table: Table, n_threads: int) -> None:
        super().__init__(table, n_threads)
        self._n_axes, self._axes = len(axes), as_panels(mixed(axes, n_threads), 1)
        self._identity = identity_transform(len(axes))
        n_cells = max(min(table.n_distinct // _ROWS_PER_CELL, _MAX_CELLS), 1)
        _, sample = self._rotate(self.rows, table.distinct(_SAMPLE_PER_CELL * n_cells), n_threads)
        self._cells = Cells(sample, n_cells, n_threads)

        distinct = table.distinct()
        codes, cells = self._encode(self.rows, distinct, False, 1, n_threads)
        order = np.argsort(cells[:, 0], kind="stable")
        starts = np.searchsorted(cells[order, 0], np.arange(n_cells + 1))
        self._cell_edges = (starts + WIDTH // 2) // WIDTH  # each panel goes to one cell
        for whole in np.split(order, [len(order) // WIDTH * WIDTH]):
            whole.reshape(-1, min(len(whole), WIDTH) or 1).sort()  # the lowest row first
        self.ids = in_lanes(distinct[order], WIDTH)
        self.panels = _interleaved(codes, order, self.ids, n_threads)._replace(offsets=np.empty(0))
        del codes
        fine = self._finely(self.rows, distinct[order], False, n_threads)
        self.fine = fine._replace(offsets=np.empty(0))

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Apply with up to half as many components as there are features, if a trial agrees."""
        n_rows, n_features = table.n_distinct, table.n_features
        if table.transform is None or n_features > MAX_FEATURES:
            return

        @cache
        def axes(n_axes: int, n_threads: int) -> Array:
            sample = placed_sample(table, _SAMPLE_PER_AXIS * n_axes, n_threads)
            return principal_axes(sample, n_axes, n_threads)

        def build(count: int, most: int, rows: Table, n_threads: int) -> ProjectedScan:
            return cls(axes(most, n_threads)[:count], rows, n_threads)

        for family in _FAMILIES:
            counts = [m for m in family if 2 * m <= n_features]
            counts = [m for m in counts if _rotation_error(n_features, m) < _MAX_ERROR]
            for count in counts:
                finding = costs.finding_axes(n_features, counts[-1], _SAMPLE_PER_AXIS * counts[-1])
                yield scan_plan(
                    f"scan of {count} principal components",
                    partial(build, count, counts[-1]),
                    costs.scanning(BYTE_PRODUCTS, n_rows, count)
                    + 2 * costs.projecting(1, n_features, count),
                    setup=costs.projecting(n_rows, n_features, count),
                    streams=False,
                    trial=finding / len(counts),
                )

    def coding(self, are_queries: bool) -> Bytes:
        """Give the coding of the components."""
        return byte_coding(self._n_axes, are_queries)

    def _rotate(self, rows: RawRows, picks: Array, n_threads: int) -> tuple[Packed, Array]:
        """Give some rows in float32, and their components."""
        floats = Products(rounding_for(rows.n_features))
        whole = pack(rows, in_lanes(picks, 1), self.transform, floats, n_threads)
        return whole, products(whole.words.view(np.float32), self._axes, n_threads)

    def _encode(
        self, rows: RawRows, picks: Array, are_queries: bool, n_cells: int, n_threads: int
    ) -> tuple[Packed, Array]:
        """Code the components of some rows one by one. Find the cells nearest to each."""
        coding, error = self.coding(are_queries), _rotation_error(rows.n_features, self._n_axes)
        n_bytes = 4 * coding.layout(self._n_axes).n_words
        cells = np.empty((len(picks), n_cells), np.uint8)
        words = np.empty((len(picks), n_bytes), np.uint8)
        error_terms = np.empty((len(picks), 4, 1), np.float32)
        offsets = np.empty(len(picks))
        step = ceil_div(_VALUES_PER_CHUNK, rows.n_features + self._n_axes)

        def encode(chunk: slice) -> None:
            whole, components = self._rotate(rows, picks[chunk], 1)
            ids = in_lanes(np.arange(len(components)), 1)
            short = pack(as_rows(components), ids, self._identity, coding, 1)
            _join_errors(whole.error_terms, short.error_terms, error, error_terms[chunk])
            words[chunk], offsets[chunk] = short.words, whole.offsets
            if n_cells:
                cells[chunk] = self._cells.nearest(components, n_cells, 1)

        in_chunks(encode, len(picks), step, n_threads)
        return Packed(words, error_terms, offsets, picks), cells

    def _finely(self, rows: RawRows, picks: Array, are_queries: bool, n_threads: int) -> Packed:
        coding = byte_coding(rows.n_features, are_queries, is_fine=True)
        return pack(rows, in_lanes(picks, 1), self.transform, coding, n_threads)

    def pack(self, rows: RawRows, ids: Array, are_queries: bool, n_threads: int) -> Packed:
        """Pack the components."""
        picks = ids[ids >= 0]
        codes, _ = self._encode(rows, picks, are_queries, 0, n_threads)
        return _interleaved(codes, np.arange(len(picks)), ids, n_threads)

    def pack_queries(self, queries: RawRows, picks: Array, n_threads: int) -> Side:
        """Pack some of the queries, and code all their features for the second check."""
        tiles = super().pack_queries(queries, picks, n_threads).coarse
        return Side(tiles, self._finely(queries, picks, True, n_threads))

    def probe(self, queries: RawRows, collector: Collector, n_workers: int) -> Batch:
        """Put similar queries together, and search the cells nearest to each for a first answer."""
        if collector.k > _MAX_K_PROBED or self._cells.count < 4 * _CELLS_PROBED:
            return super().probe(queries, collector, n_workers)
        every = np.arange(len(queries.data), dtype=np.int32)
        codes, cells = self._encode(queries, every, True, _CELLS_PROBED, n_workers)
        picks = np.lexsort(cells.T[::-1]).astype(np.int32)
        tiles = _interleaved(codes, picks, in_lanes(picks, TILE), n_workers)
        # With no slack the totals are estimates, so the lists are of true but not the best rows.
        rough = tiles._replace(error_terms=tiles.error_terms.copy())
        rough.error_terms[:, SLACK] = 0
        first = collector.like()
        for chunk in paced(len(tiles.ids), 10**8 // self.table.n_distinct + 1, len(tiles.ids)):
            some = slice(TILE * chunk.start, TILE * chunk.stop)
            part = Packed(
                rough.words[chunk], rough.error_terms[chunk], rough.offsets[some], rough.ids[chunk]
            )
            visits = Visits(*panels_for_tiles(cells[picks[some]], self._cell_edges))
            batch = Batch(queries, picks[some], Side(part, NOTHING))
            self.visit(batch, visits, first.some(some), n_workers)
        packed = Side(tiles, self._finely(queries, picks, True, n_workers))
        return Batch(queries, picks, packed, first.distances[:, -1].copy())


def _interleaved(codes: Packed, order: Array, ids: Array, n_threads: int) -> Packed:
    """Lay out rows that were packed one by one, in some order, as the panels of `ids`."""
    (n_panels, width), lanes = ids.shape, in_lanes(order, ids.shape[1])
    words = aligned_empty((n_panels, codes.words.shape[1] // 4, width), np.int32)
    error_terms = aligned_empty((n_panels, 4, width), np.float32)

    def fill(some: slice) -> None:
        words[some] = codes.words.view(np.int32)[lanes[some]].transpose(0, 2, 1)
        error_terms[some] = codes.error_terms[lanes[some], :, 0].transpose(0, 2, 1)

    in_chunks(fill, n_panels, 256, n_threads)
    return Packed(
        words.view(np.uint8).reshape(n_panels, -1), error_terms, codes.offsets[lanes.ravel()], ids
    )
