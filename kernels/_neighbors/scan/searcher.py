"""The searcher that every coding extends. It packs the queries, and launches `sweep`.

A search goes through `Scan.search`, `_search_unclipped`, `_scan_all_panels` and `scan_panels`. On
the way, `guess_radii` packs the queries, and for a large k gives each a first threshold.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from ..._runtime import CHUNK_BYTES, Array, ceil_div, paced, worth_waking
from .. import costs
from ..collectors import (
    Collector,
    clear_all,
    k_best,
    lists_for_parts,
    lists_for_subset,
    merge_parts,
    within_radius,
)
from ..exact.direct import Direct
from ..exact.rows import RawRows, as_raw_rows
from ..searcher import Bound, Plan, Searcher, should_give_up
from ..table import Table, scattered
from ..transform import would_be_clipped
from .packing import NOT_PACKED, WIDTH, Packed, in_lanes, pack
from .shortlist import ExactInputs, allocate_shortlists
from .sweep import N_CONFIRMED, N_HITS, Codes, Itinerary, SweepJob, allocate_scratch, sweep
from .tile import TILE_QUERIES, screen_address

_SLAB_BYTES = 128 << 10
_STREAMED_BYTES = 2 << 20  # if panels are not kept, so many are packed at a time for each worker
# With fewer tiles for each worker, a scan waits for memory, so the workers divide the rows instead.
_MIN_TILES_PER_WORKER = 3
_MIN_ROWS_PER_NEIGHBOR = 256  # in each part of the rows; with fewer, merging would not pay
_MIN_TILES_PER_TASK = 6
_MAX_TILES_PER_TASK = 96
_PACKING_IN_QUERIES = 100  # packing a row costs as much as screening it for so many queries
_MIN_K_TO_GUESS = 48
_SAMPLED_SHARE = 1 / 16  # of the panels, from which a radius is guessed
_GUESS_MARGIN = 3.5  # standard deviations


class PackedQueries(NamedTuple):
    """The queries of one scan."""

    raw: RawRows
    ids: Array  # which rows of `raw` they are, in the order of their lists
    codes: Codes
    radii: Array = np.full(1, math.inf)  # beyond which each wants no row; or one radius for all


def _queries_per_task(n_queries: int, n_parts: int, n_workers: int) -> int:
    """Cut the queries into blocks of whole tiles, so that every worker has several tasks."""
    n_tiles = ceil_div(n_queries, TILE_QUERIES)
    n_blocks = ceil_div(n_tiles, _MAX_TILES_PER_TASK)
    if n_parts == 1 and n_workers > 1:
        n_blocks = max(n_blocks, min(n_tiles // _MIN_TILES_PER_TASK, 4 * n_workers))
        n_blocks = ceil_div(n_blocks, n_workers) * n_workers
    return TILE_QUERIES * ceil_div(n_tiles, n_blocks)


class Scan(Searcher):
    """Screens every row for every query.

    A subclass sets `term` and `bound`, and defines `plans` and `coding`. Until `keep` is called,
    each search packs the rows anew, a few panels at a time.
    """

    term: int  # from `accumulation`
    bound: Bound

    def __init__(self, table: Table, n_threads: int) -> None:
        assert table.transform is not None
        self.table = table
        self.transform = table.transform
        self.rows = as_raw_rows(table.matrix)
        self.panels: Packed | None = None  # None unless they are kept
        self.fine_codes = NOT_PACKED
        self._set_rows(table.distinct())

    def _set_rows(self, rows: Array) -> None:
        self.ids = in_lanes(rows, WIDTH)
        self._ascending_panels = np.arange(len(self.ids), dtype=np.int32)
        self._scattered_panels = scattered(len(self.ids))

    @abstractmethod
    def coding(self, for_queries: bool) -> Any:
        """Give a named tuple with a `layout` method, for whose class a function `encodes`."""

    def _pack_rows(self, ids: Array, n_threads: int) -> Packed:
        return pack(self.rows, ids, self.transform, self.coding(for_queries=False), n_threads)

    def pack_queries(self, queries: RawRows, ids: Array, n_threads: int) -> PackedQueries:
        """Pack the listed queries."""
        coding = self.coding(for_queries=True)
        tiles = pack(queries, in_lanes(ids, TILE_QUERIES), self.transform, coding, n_threads)
        return PackedQueries(queries, ids, Codes(tiles, NOT_PACKED))

    def keep(self, n_threads: int) -> None:
        """Pack all the panels, and keep them."""
        if self.panels is None:
            self.panels = self._pack_rows(self.ids, n_threads)

    def search(
        self, queries: Array, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query, and give the cost of the hits."""
        scan = self._restricted_to(collector.allowed, len(queries))
        is_clipped = would_be_clipped(queries, self.transform)
        if is_clipped is None:
            return scan._search_unclipped(queries, collector, n_threads, budget)
        # The bounds of a clipped query would rule out no row.
        with lists_for_subset(collector, is_clipped) as lists:
            Direct(self.table).search(queries[is_clipped], lists, n_threads)
        if is_clipped.all():
            return 0.0
        with lists_for_subset(collector, ~is_clipped) as lists:
            return scan._search_unclipped(queries[~is_clipped], lists, n_threads, budget)

    def _restricted_to(self, allowed: Array, n_queries: int) -> Self:
        """Give a scan of only the allowed rows, if that saves more than packing them anew costs.

        Otherwise give this scan, which tests the mask on each hit. `Segment.search` compares all
        the ways to apply a mask.
        """
        if allowed.size == 0 or n_queries < _PACKING_IN_QUERIES:
            return self
        if self.fine_codes is not NOT_PACKED or self.table.ties.distinct.size:
            return self  # its panels are not simply the rows in order
        rows = np.flatnonzero(allowed)
        if n_queries * (allowed.size - len(rows)) <= _PACKING_IN_QUERIES * len(rows):
            return self
        scan = copy(self)
        scan.panels = None
        scan._set_rows(rows)
        return scan

    def _search_unclipped(
        self, matrix: Array, collector: Collector, n_threads: int, budget: float
    ) -> float:
        raw = as_raw_rows(matrix)
        n_tiles = ceil_div(len(matrix), TILE_QUERIES)
        n_workers = worth_waking(n_threads, n_tiles * self.table.matrix.size / 4)
        if not collector.k:
            queries = self.pack_queries(raw, np.arange(len(matrix), dtype=np.int32), n_workers)
            queries = queries._replace(radii=collector.radii)
            return self._scan_all_panels(queries, collector, n_workers, budget)

        queries = self.guess_radii(raw, collector, n_workers)
        cost = self._scan_all_panels(queries, collector, n_workers, budget)
        if cost == math.inf:
            return cost
        # If a query's k-th distance exceeds the guess, the guess may have ruled out nearer rows.
        was_too_small = collector.distances[:, -1] > queries.radii
        if was_too_small.any():
            with lists_for_subset(collector, was_too_small) as lists:
                again = self.pack_queries(raw, queries.ids[was_too_small], n_workers)
                cost += self._scan_all_panels(again, lists, n_workers, math.inf)
        if (queries.ids[1:] < queries.ids[:-1]).any():  # put the lists back in the caller's order
            for array in collector.distances, collector.indices, collector.counts:
                array[queries.ids] = array.copy()
        return cost

    def guess_radii(self, raw: RawRows, collector: Collector, n_workers: int) -> PackedQueries:
        """Pack all the queries, in any order, each with a guess at its k-th distance.

        Starting from a good guess avoids the many hits of a threshold that is still falling. For a
        large k, the guess comes from searching a sample of the panels. For a small k a sample
        holds too few of the neighbours to tell, so the radius starts at infinity, unless the
        subclass knows where they are likely to be, as `ProjectedScan` does.
        """
        queries = self.pack_queries(raw, np.arange(len(raw.data), dtype=np.int32), n_workers)
        k = collector.k
        sample = self._scattered_panels[: int(_SAMPLED_SHARE * len(self.ids))]
        if k < _MIN_K_TO_GUESS or self.table.n_distinct < 8 * k or sample.size == 0:
            return queries
        # The number of the true neighbours that fall into the sample is about Poisson.
        expected = k * len(sample) / len(self.ids)
        rank = math.ceil(expected + _GUESS_MARGIN * (math.sqrt(expected) + 0.5))
        lists = k_best(len(queries.ids), rank, collector.allowed)
        self.scan_panels(queries, Itinerary(sample), lists, n_workers)
        return queries._replace(radii=lists.distances[:, -1].copy())

    def _scan_all_panels(
        self, queries: PackedQueries, collector: Collector, n_workers: int, budget: float
    ) -> float:
        panels = self._ascending_panels
        if collector.k and queries.radii.max() == math.inf:
            # If the rows are sorted, each panel in turn could displace the nearest rows so far.
            panels = self._scattered_panels
        capacity = collector.indices.shape[1]
        has_few_tiles = len(queries.ids) < _MIN_TILES_PER_WORKER * TILE_QUERIES * n_workers
        has_many_rows = self.table.n_distinct > _MIN_ROWS_PER_NEIGHBOR * capacity * n_workers
        parts = lists_for_parts(collector, n_workers if has_few_tiles and has_many_rows else 1)
        cost = self.scan_panels(queries, Itinerary(panels), parts, n_workers, budget)
        if cost < math.inf:
            merge_parts(collector, parts)
        return cost

    def scan_panels(
        self,
        queries: PackedQueries,
        itinerary: Itinerary,
        collector: Collector,
        n_workers: int,
        budget: float = math.inf,
    ) -> float:
        """Take the queries over some panels, and give the cost of the hits, as `search` does.

        `collector` has a list for each query, or comes from `lists_for_parts`.
        """
        table = self.table
        exact = ExactInputs(
            self.rows, queries.raw, queries.ids, table.metric.formula, table.ties, self.bound
        )
        max_bytes = 3 * CHUNK_BYTES * ceil_div(n_workers, 4)
        lists = allocate_shortlists(collector, queries.radii, exact, max_bytes)
        scratch = allocate_scratch(n_workers, table.n_features, lists)
        clear_all(collector)

        n_queries = len(queries.ids)
        n_panels = len(itinerary.panels)
        n_parts = len(collector.counts) // n_queries
        panel_bytes = queries.codes.coarse.words.shape[1] * WIDTH // TILE_QUERIES
        if itinerary.starts.size:
            queries_per_task = TILE_QUERIES
            chunks: Iterable[slice] = [slice(0, n_panels)]
        else:
            queries_per_task = _queries_per_task(n_queries, n_parts, n_workers)
            chunks = self._chunks_of_panels(n_panels, panel_bytes, n_queries, n_workers)
        n_tasks = ceil_div(n_queries, queries_per_task) * n_parts

        cost = 0.0
        for chunk in chunks:
            rows, panels = self._row_codes(itinerary.panels[chunk], queries.codes, n_workers)
            job = SweepJob(
                rows=rows,
                queries=queries.codes,
                itinerary=Itinerary(panels, itinerary.starts),
                screen_address=screen_address(self.term),
                power=self.transform.difference_power,
                queries_per_task=queries_per_task,
                n_parts=n_parts,
                panels_per_slab=ceil_div(_SLAB_BYTES, panel_bytes),
                is_last=chunk.stop == n_panels,
            )
            sweep(n_tasks, n_workers, job, exact, lists, collector, scratch)
            cost = self._cost_of_hits(scratch.counters, queries.codes, collector)
            if not job.is_last and should_give_up(cost, budget, chunk.stop / n_panels):
                return math.inf
        return cost

    def _chunks_of_panels(
        self, n_panels: int, panel_bytes: int, n_queries: int, n_workers: int
    ) -> Iterable[slice]:
        """Cut the panels into launches. The first answers Ctrl-C in time even if every row hits."""
        confirming = costs.confirming(self.table.metric.p, self.table.n_features)
        first = int(2 * costs.MAX_PER_LAUNCH * n_workers / (n_queries * WIDTH * confirming))
        if self.panels is None:
            return paced(n_panels, first, ceil_div(_STREAMED_BYTES, panel_bytes) * n_workers)
        return paced(n_panels, first, n_panels)

    def _row_codes(self, panels: Array, queries: Codes, n_workers: int) -> tuple[Codes, Array]:
        """Give packed rows that include some panels, and where those panels are among them."""
        if self.panels is None:
            packed = self._pack_rows(self.ids[panels], n_workers)
            return Codes(packed, NOT_PACKED), self._ascending_panels[: len(panels)]
        if queries.fine is NOT_PACKED:
            return Codes(self.panels, NOT_PACKED), panels
        return Codes(self.panels, self.fine_codes), panels

    def _cost_of_hits(self, counters: Array, queries: Codes, collector: Collector) -> float:
        counts = counters.sum(axis=0)
        if not collector.k:
            counts -= collector.counts.sum()  # any searcher must confirm the rows in the radius
        per_hit = costs.handling_hit(queries.fine.words.shape[1])
        per_confirmed = costs.confirming(self.table.metric.p, self.table.n_features)
        return max(float(counts[N_HITS] * per_hit + counts[N_CONFIRMED] * per_confirmed), 0)

    def forecast(self, queries: Array, radii: Array, n_rows: int, k: int) -> float:
        """Count the hits at the final radii in this sample, and scale their cost up."""
        in_sample = self.search(queries, within_radius(radii, 1), 1) / len(queries)
        hits = costs.FALLING_THRESHOLD_FACTOR * in_sample * n_rows / self.table.n_distinct
        return hits + costs.collecting(n_rows, k, self.table.metric.p, self.table.n_features)


def scan_plan(
    name: str, build: Callable[[Table, int], Searcher], per_query: float, **fields: Any
) -> Plan:
    """Make the plan of a scan, in which even one query costs a whole tile."""
    per_call = (TILE_QUERIES - 1) * per_query + costs.STARTING_SCAN
    return Plan(name, build, per_query, per_call, **fields)
