"""The searcher that every coding extends: it shares a scan out among threads, and paces it."""

import math
from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from ..._runtime import CHUNK_BYTES, Array, ceil_div, paced, worth_waking
from .. import costs
from ..collectors import (
    Collector,
    clear_all,
    gather_parts,
    k_best,
    some_lists,
    split,
    within_radius,
)
from ..exact.direct import Direct
from ..exact.rows import RawRows, as_rows
from ..searcher import Bound, Plan, Searcher, is_over
from ..table import Table, scattered
from ..transform import beyond_edge
from .packing import NOTHING, WIDTH, Packed, in_lanes, pack
from .shortlist import Exact, empty_shortlists
from .sweep import N_CONFIRMED, N_HITS, Side, Tasks, Visits, empty_scratch, sweep
from .tile import TILE, screen_for

_SLAB_BYTES = 128 << 10
_SPAN_BYTES = 2 << 20  # of panels that are not kept, packed at a time for each worker
_MIN_TILES = 3  # for each worker; with fewer, a scan waits for memory, so they split the rows
_FEW_TILES, _MAX_TILES = 6, 96  # in a block
_PACKING = 100  # queries, whose scan of a row costs as much
_MIN_K_TO_PROBE = 48
_PROBED_SHARE = 1 / 16  # of the panels
_PROBED_MARGIN = 3.5  # standard deviations


class Batch(NamedTuple):
    """The queries of a pass."""

    queries: RawRows
    picks: Array  # which of them, in the order of their lists
    packed: Side
    radii: Array = np.full(1, math.inf)  # beyond which each wants no row; or one for all


def _block(n_queries: int, n_parts: int, n_workers: int) -> int:
    """Give the queries in a task. Small tasks at the end keep every worker busy."""
    n_tiles = ceil_div(n_queries, TILE)
    n_blocks = ceil_div(n_tiles, _MAX_TILES)
    if n_parts == 1 and n_workers > 1:
        n_blocks = max(n_blocks, min(n_tiles // _FEW_TILES, 4 * n_workers))
        n_blocks = ceil_div(n_blocks, n_workers) * n_workers
    return TILE * ceil_div(n_tiles, n_blocks)


class Scan(Searcher):
    """Computes a total for every row.

    Until it is told to `keep` its panels, each search packs them anew, a few at a time.
    """

    accumulation: int
    bound: Bound

    def __init__(self, table: Table, n_threads: int) -> None:
        assert table.transform is not None
        self.table, self.transform = table, table.transform
        self.rows, self.fine = as_rows(table.matrix), NOTHING
        self.ids = in_lanes(table.distinct(), WIDTH)
        self._in_order = np.arange(len(self.ids), dtype=np.int32)
        self._scattered = scattered(len(self.ids))
        self.panels: Packed | None = None

    @abstractmethod
    def coding(self, are_queries: bool) -> Any:
        """Give the coding that `pack` applies."""

    def pack(self, rows: RawRows, ids: Array, are_queries: bool, n_threads: int) -> Packed:
        """Pack rows for the tile."""
        return pack(rows, ids, self.transform, self.coding(are_queries), n_threads)

    def pack_queries(self, queries: RawRows, picks: Array, n_threads: int) -> Side:
        """Pack some of the queries."""
        return Side(self.pack(queries, in_lanes(picks, TILE), True, n_threads), NOTHING)

    def keep(self, n_threads: int) -> None:
        """Pack all the panels."""
        self.panels = self.panels or self.pack(self.rows, self.ids, False, n_threads)

    def _among(self, collector: Collector) -> Self:
        """Pack only the allowed rows, if a batch spares more than that costs."""
        allowed, n_queries = collector.allowed, len(collector.counts)
        if n_queries < _PACKING or self.fine is not NOTHING or self.table.ties.distinct.size:
            return self
        rows, scan = np.flatnonzero(allowed), copy(self)
        if n_queries * (allowed.size - len(rows)) <= _PACKING * len(rows):
            return self
        scan.ids, scan.panels = in_lanes(rows, WIDTH), None
        scan._in_order, scan._scattered = self._in_order[: len(scan.ids)], scattered(len(scan.ids))
        return scan

    def _batch(self, queries: RawRows, picks: Array, n_workers: int) -> Batch:
        return Batch(queries, picks, self.pack_queries(queries, picks, n_workers))

    def probe(self, queries: RawRows, collector: Collector, n_workers: int) -> Batch:
        """Guess how far each answer will reach, from a search of a few panels.

        A good guess spares the hits of a threshold that is still falling, and a bad one is noticed.
        """
        batch = self._batch(queries, np.arange(len(queries.data), dtype=np.int32), n_workers)
        panels, k = self._scattered[: int(_PROBED_SHARE * len(self.ids))], collector.k
        if k < _MIN_K_TO_PROBE or self.table.n_distinct < 8 * k or not panels.size:
            return batch
        expected = k * len(panels) / len(self.ids)
        rank = math.ceil(expected + _PROBED_MARGIN * (math.sqrt(expected) + 0.5))
        first = k_best(len(batch.picks), rank, collector.allowed)
        self.visit(batch, Visits(panels), first, n_workers)
        return batch._replace(radii=first.distances[:, -1].copy())

    def search(
        self, queries: Array, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query. Beyond the transform's edge, no bound says anything."""
        is_far, scan = beyond_edge(queries, self.transform), self._among(collector)
        if is_far is None or not is_far.any():
            return scan._search(as_rows(queries), collector, n_threads, budget)
        with some_lists(collector, is_far) as lists:
            Direct(self.table).search(queries[is_far], lists, n_threads)
        if is_far.all():
            return 0.0
        with some_lists(collector, ~is_far) as lists:
            return scan._search(as_rows(queries[~is_far]), lists, n_threads, budget)

    def _search(
        self, queries: RawRows, collector: Collector, n_threads: int, budget: float
    ) -> float:
        n_queries = len(queries.data)
        n_workers = worth_waking(n_threads, ceil_div(n_queries, TILE) * self.table.matrix.size / 4)
        if collector.k:
            batch = self.probe(queries, collector, n_workers)
        else:
            batch = self._batch(queries, np.arange(n_queries, dtype=np.int32), n_workers)
            batch = batch._replace(radii=collector.radii)
        cost = self._scan(batch, collector, n_workers, budget)
        if cost == math.inf or not collector.k:
            return cost
        if (is_short := collector.distances[:, -1] > batch.radii).any():
            with some_lists(collector, is_short) as lists:
                again = self._batch(queries, batch.picks[is_short], n_workers)
                cost += self._scan(again, lists, n_workers, math.inf)
        if (batch.picks[1:] < batch.picks[:-1]).any():
            for array in collector[:3]:
                array[batch.picks] = array.copy()
        return cost

    def _scan(self, batch: Batch, collector: Collector, n_workers: int, budget: float) -> float:
        # With no threshold yet, each panel of sorted data would displace the nearest rows so far.
        is_unbounded = collector.k and batch.radii.max() == math.inf
        panels = self._scattered if is_unbounded else self._in_order
        has_few_tiles = len(batch.picks) < _MIN_TILES * TILE * n_workers
        has_many_rows = self.table.n_distinct > 256 * collector.indices.shape[1] * n_workers
        parts = split(collector, n_workers if has_few_tiles and has_many_rows else 1)
        cost = self.visit(batch, Visits(panels), parts, n_workers, budget)
        if cost < math.inf:
            gather_parts(collector, parts)
        return cost

    def visit(
        self,
        batch: Batch,
        visits: Visits,
        collector: Collector,
        n_workers: int,
        budget: float = math.inf,
    ) -> float:
        """Pass the queries over some panels, a span at a time, and give what `search` does.

        `collector` has a list for each query, or one in each part of the rows.
        """
        table, (queries, picks, packed, radii), n_panels = self.table, batch, len(visits.panels)
        exact = Exact(self.rows, queries, picks, table.metric.formula, table.ties, self.bound)
        lists = empty_shortlists(collector, radii, exact, 3 * CHUNK_BYTES * ceil_div(n_workers, 4))
        scratch = empty_scratch(n_workers, table.n_features, lists)
        n_parts = len(lists.counts) // len(picks)
        panel_bytes = packed.coarse.words.shape[1] * WIDTH // TILE
        block = TILE if visits.starts.size else _block(len(picks), n_parts, n_workers)
        n_tasks, slab = ceil_div(len(picks), block) * n_parts, ceil_div(_SLAB_BYTES, panel_bytes)
        tasks = Tasks(block, n_parts, screen_for(self.accumulation), self.transform.power, slab)
        hitting = costs.hitting(packed.fine.words.shape[1])
        confirming, cost = costs.confirming(table.metric.p, table.n_features), 0.0
        # The first span is short enough for Ctrl-C even if every row passes.
        first = int(2 * costs.SAFE_STEP * n_workers / (len(picks) * WIDTH * confirming))
        most = n_panels if self.panels else ceil_div(_SPAN_BYTES, panel_bytes) * n_workers
        clear_all(collector)
        for span in [slice(n_panels)] if visits.starts.size else paced(n_panels, first, most):
            rows, some = self._packed(visits.panels[span], packed, n_workers)
            step = tasks._replace(is_last=span.stop == n_panels), rows, Visits(some, visits.starts)
            sweep(n_tasks, n_workers, *step, packed, exact, lists, collector, scratch)
            # Any search within a radius must confirm its answer.
            beyond = scratch.tallies.sum(axis=0) - (0 if collector.k else collector.counts.sum())
            cost = max(float(beyond[N_HITS] * hitting + beyond[N_CONFIRMED] * confirming), 0)
            if span.stop < n_panels and is_over(cost, budget, span.stop / n_panels):
                return math.inf
        return cost

    def _packed(self, panels: Array, queries: Side, n_workers: int) -> tuple[Side, Array]:
        """Give packed rows, and where some panels are among them."""
        if kept := self.panels:
            return Side(kept, self.fine if queries.fine.ids.size else NOTHING), panels
        packed = self.pack(self.rows, self.ids[panels], False, n_workers)
        return Side(packed, NOTHING), self._in_order[: len(panels)]

    def forecast(self, probes: Array, radii: Array, n_rows: int, k: int) -> float:
        """Scale up the work on the rows that pass at the final radius."""
        cost = self.search(probes, within_radius(radii, 1), 1) / len(probes)
        passing = costs.LOOSENESS * cost * n_rows / self.table.n_distinct
        return passing + costs.collecting(n_rows, k, self.table.metric.p, self.rows.n_features)


def scan_plan(
    name: str, build: Callable[[Table, int], Searcher], per_query: float, **rest: Any
) -> Plan:
    """Plan a scan. Even one query costs a whole tile, and a search costs some Python."""
    return Plan(name, build, per_query, (TILE - 1) * per_query + costs.STARTING_SCAN, **rest)
