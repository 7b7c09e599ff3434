"""The searcher that visits only the cells near each query."""

import math
from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np

from ..._runtime import CHUNK_BYTES, Array, aligned_empty, aligned_zeros, ceil_div, paced
from ..codings.byte_products import byte_coding
from ..codings.float_products import product_bound
from ..collectors import Collector, Neighbors, k_best
from ..exact.rows import as_raw_rows
from ..exact.ties import Ties
from ..metrics import Metric, standard
from ..scan.packing import WIDTH, pack
from ..scan.shortlist import ExactInputs, allocate_confirm_space, allocate_shortlists
from ..table import Table
from ..transform import padded
from .cells import Cells, is_inner_product
from .choosing import ROUTE, Rule
from .kmeans import assign_all
from .launching import Launch, kernel_address_for
from .routing import Frame, allocate_tile_space, by_products, make_router, padded_words
from .visiting import QUERY_TERMS, CellIndex, VisitJob, Workspace, words_per_cell

_CELLS_IN_FIRST_PASS = 2  # of average size, besides the rows that depend on k
_MAX_QUERIES_PER_TASK = 2048
_MIN_QUERIES_PER_TASK = 4  # fewer would not repay waking a thread
_PRODUCTS_IN_FIRST_CHUNK = 1 << 36  # for each thread, if every query visited every cell
_SHORTLIST_BYTES = 2048  # for each query, besides those for each neighbour
_SHORTLIST_BYTES_PER_NEIGHBOR = 64
_NO_RADIUS = np.full(1, math.inf)


def frame_of(origin: Array, scale: float, metric: Metric) -> Frame:
    """Give the map from rows to the points among which the centres lie."""
    return Frame(padded(origin), scale, isinstance(metric, standard.Cosine))


def _in_panels(cells_of_rows: Array, counts: Array) -> tuple[Array, Array]:
    """Give each cell whole panels. Return the rows in each panel, and each cell's first panel."""
    first_panels = np.append(0, np.cumsum(-(-counts // WIDTH)))
    first_rows = np.cumsum(counts) - counts
    padding_before = np.repeat(first_panels[:-1] * WIDTH - first_rows, counts)
    ids = np.full((first_panels[-1], WIDTH), -1, np.int32)
    by_cell = np.argsort(cells_of_rows, kind="stable")
    ids.ravel()[np.arange(len(by_cell)) + padding_before] = by_cell
    return ids, first_panels


class CellSearcher:
    """Finds exactly the k nearest rows in the cells that each query chooses.

    Unlike a `Searcher`, it can change an answer, so the planner never chooses it by its cost.
    """

    def __init__(self, table: Table, cells: Cells, cells_of_rows: Array, n_threads: int) -> None:
        """Pack the rows of a surveyed table, cell by cell."""
        assert table.transform is not None
        self._metric = table.metric
        self._rows = as_raw_rows(table.matrix)
        self._bound = product_bound(table.transform)
        self._n_cells = len(cells.centres)
        self._kernel_address = 0  # until the first launch
        self._spare_launches: list[tuple[Launch, Array]] = []  # each with the row of its one query

        counts = np.bincount(cells_of_rows, minlength=self._n_cells)
        ids, first_panels = _in_panels(cells_of_rows, counts)
        coding = byte_coding(table.n_features, for_queries=False)
        panels = pack(self._rows, ids, table.transform, coding, n_threads)
        router = make_router(cells.centres, frame_of(cells.origin, cells.scale, table.metric))
        if is_inner_product(table.metric):
            router = by_products(router)
        rule = Rule(
            limits=cells.limits,
            sizes=cells.sizes,
            scale=cells.scale,
            max_length=cells.max_length,
            min_first_rows=_CELLS_IN_FIRST_PASS * int(cells.sizes.sum()) // self._n_cells,
            counts=counts,
            first_panels=first_panels,
            ids=ids,
        )
        self._index = CellIndex(panels, table.transform, router, rule)

    @classmethod
    def for_cells(cls, table: Table, cells: Cells, n_threads: int) -> Self:
        """Assign the rows of a surveyed table to cells that were learned earlier, and pack them."""
        frame = frame_of(cells.origin, cells.scale, table.metric)
        cells_of_rows = assign_all(as_raw_rows(table.matrix), cells.centres, frame, n_threads)
        return cls(table, cells, cells_of_rows, n_threads)

    def with_limits(self, limits: Array) -> Self:
        """Give a searcher of the same packed rows, with other `Cells.limits`."""
        searcher = copy(self)
        searcher._index = self._index._replace(rule=self._index.rule._replace(limits=limits))
        searcher._spare_launches = []
        return searcher

    def search(self, queries: Array, collector: Collector, n_threads: int) -> None:
        """Fill a list of the k nearest rows for each query."""
        if len(queries) == 1 and (found := self.nearest(queries, collector.k, collector.allowed)):
            collector.distances[:] = found.distances
            collector.indices[:] = found.indices
            collector.counts[:] = collector.k
            return
        for _ in self.search_in_chunks(queries, collector, n_threads):
            pass

    def search_in_chunks(
        self, queries: Array, collector: Collector, n_threads: int
    ) -> Iterator[Workspace]:
        """Do as `search`, and yield the scores and routes of each chunk of the queries."""
        max_bytes = 2 * CHUNK_BYTES * ceil_div(n_threads, 4)
        most = min(_MAX_QUERIES_PER_TASK * n_threads, max_bytes // (4 * self._n_cells))
        first = _PRODUCTS_IN_FIRST_CHUNK * n_threads // self._index.panels.words.size
        for chunk in paced(len(queries), first, most):
            lists = collector.view(chunk)
            n_queries = len(lists.counts)
            n_workers = min(n_threads, ceil_div(n_queries, _MIN_QUERIES_PER_TASK))
            launch = self._launch_for(queries[chunk], lists, n_workers)
            launch.run()
            yield launch.job.space

    def nearest(self, query: Array, k: int, allowed: Array) -> Neighbors | None:
        """Find the k nearest rows to one query. Give None if distances of NaN leave fewer.

        It reuses the launch of an earlier query, since making one takes longer than searching.
        """
        try:
            launch, row = self._spare_launches.pop()  # which is atomic, so no two threads share one
        except IndexError:
            launch = None
        if launch is None or launch.job.collector.k != k:
            row = np.empty(query.shape)
            launch = self._launch_for(row, k_best(1, k, allowed), 1)
        elif launch.job.collector.allowed is not allowed:
            masked = launch.job.collector._replace(allowed=allowed)
            launch = Launch(launch.job._replace(collector=masked), self._kernel_address)
        row[...] = query
        launch.run()
        lists = launch.job.collector
        if lists.counts.item() < k:
            return None
        found = Neighbors(lists.distances.copy(), lists.indices.copy())
        self._spare_launches.append((launch, row))
        return found

    def _launch_for(self, queries: Array, collector: Collector, n_workers: int) -> Launch:
        ids = np.arange(len(queries), dtype=np.int32)
        raw = as_raw_rows(queries)
        exact = ExactInputs(self._rows, raw, ids, self._metric.formula, Ties(), self._bound)
        job = VisitJob(self._index, exact, collector, self._allocate(collector, exact, n_workers))
        if not self._kernel_address:
            self._kernel_address = kernel_address_for(job)
        return Launch(job, self._kernel_address)

    def _allocate(self, collector: Collector, exact: ExactInputs, n_workers: int) -> Workspace:
        n_queries = len(collector.counts)
        n_features = self._rows.n_features
        queries_per_task = ceil_div(n_queries, n_workers)
        list_bytes = _SHORTLIST_BYTES + _SHORTLIST_BYTES_PER_NEIGHBOR * collector.k
        lists = allocate_shortlists(collector, _NO_RADIUS, exact, n_queries * list_bytes)
        wanted_shape = (n_workers, words_per_cell(queries_per_task), self._n_cells)
        return Workspace(
            queries_per_task=queries_per_task,
            lists=lists,
            words=aligned_zeros((n_queries, padded_words(n_features)), np.int32),
            terms=np.empty(n_queries, QUERY_TERMS),
            scores=aligned_empty((n_queries, self._index.router.starts.size), np.float32),
            routes=np.empty(n_queries, ROUTE),
            tiles=allocate_tile_space(n_workers, n_features),
            confirming=allocate_confirm_space(n_workers, n_features, lists),
            wanted=np.zeros(wanted_shape, np.int64),
            cells=np.empty((n_workers, self._n_cells), np.int64),
            slots=np.empty((n_workers, queries_per_task + 8), np.int64),
            totals=aligned_zeros((n_workers, 2 * WIDTH), np.float32),
        )
