"""The scan: passes blocks of queries over every panel, a cache-sized slab at a time."""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from .._runtime import (
    CHUNK_BYTES,
    Array,
    Parallel,
    aligned_zeros,
    ceil_div,
    claim,
    jit,
    worth_waking,
)
from .._runtime.simd import at_most, load_panel, lowest_bit
from . import costs
from .screen import Screen
from .selection import Found, empty_found, merge
from .shortlist import (
    Bound,
    Exact,
    Place,
    Shortlists,
    admit,
    begin,
    conclude,
    confirm,
    empty_shortlists,
    shifted,
)
from .tile import TILE, Panels, next_hit, panel_width

_SLAB_BYTES = 128 << 10  # of panels, which stay in L2 while a block of queries passes
_MAX_TILES = 48  # in a block
_MIN_TILES = 3  # below this, a scan waits for memory, so threads had better split the rows


class _Tasks(NamedTuple):
    """Task t searches block ``t // n_parts`` of the queries in part ``t % n_parts`` of the rows."""

    block: int
    n_parts: int
    slab: int


@jit(inline=True)
def _scan_slab(
    panels: Panels,
    order: Array,
    slab: tuple[int, int],
    tile: Array,
    top: Place,
    bound: Bound,
    exact: Exact,
    lists: Shortlists,
    totals: Array,
    found: Found,
) -> None:
    """Pass one tile, whose first query is at `top`, over a range of panels."""
    (panel, stop), width, limits = slab, panels.data.shape[2], lists.limits[top.slot :]
    while True:
        panel = next_hit(panels, panel, stop, tile, limits, totals)
        if panel == stop:
            return
        real_lanes = (1 << min(width, order.size - panel * width)) - 1
        for i in range(min(TILE, len(exact.queries) - top.query)):
            hits = at_most(load_panel(totals[i], 0), limits[i]) & real_lanes
            while hits:
                lane, place = lowest_bit(hits), shifted(top, i)
                hits &= hits - 1
                n_due = admit(lists, place, bound, totals[i, lane], order[panel * width + lane])
                if n_due:
                    confirm(lists, place, bound, exact, found, n_due)
        panel += 1


@Parallel
@jit()
def _scan(
    worker: int,
    queue: Array,
    tasks: _Tasks,
    panels: Panels,
    order: Array,
    tiles: Array,
    bound: Bound,
    exact: Exact,
    lists: Shortlists,
    scratch: Array,
    found: Found,
) -> None:
    n_panels, n_queries = len(panels.data), len(exact.queries)
    for task in claim(queue):
        part, query = task % tasks.n_parts, task // tasks.n_parts * tasks.block
        first = Place(query, worker * tasks.block, part * n_queries + query)
        size = min(tasks.block, n_queries - query)
        for i in range(size):
            begin(lists, shifted(first, i), bound, found)
        for i in range(size, tasks.block):
            lists.limits[first.slot + i] = -math.inf  # padding never hits

        stop = n_panels * (part + 1) // tasks.n_parts
        for start in range(n_panels * part // tasks.n_parts, stop, tasks.slab):
            slab = start, min(start + tasks.slab, stop)
            for i in range(0, size, TILE):
                tile, top = tiles[(query + i) // TILE], shifted(first, i)
                _scan_slab(
                    panels, order, slab, tile, top, bound, exact, lists, scratch[worker], found
                )

        for i in range(size):
            conclude(lists, shifted(first, i), bound, exact, found)


class Scan(Screen):
    """A screen that computes a total for every row."""

    is_two_sided = False  # see `shortlist`
    panels: Panels
    order: Array  # the row in each lane of each panel

    @abstractmethod
    def _scanning_cost(self, n_rows: int) -> float: ...

    def cost(self, effort: float, n_rows: int, k: int) -> float:
        """Estimate the nanoseconds on one core for a query that confirms `effort` rows."""
        confirming = effort * costs.confirming(self.metric, self.rows.shape[1])
        return self._scanning_cost(n_rows) + costs.selecting(n_rows, k) + confirming

    def forecast(self, probes: Array, radii: Array, n_rows: int, k: int) -> float:
        """Scale up the rows confirmed. A limit that is still falling lets some more through."""
        passing = 1.3 * self._effort_within(probes, radii) * n_rows / len(self.rows)
        return max(k, passing) + (0 if self.is_two_sided else costs.n_displaced(n_rows, k))

    def _run(
        self, queries: Array, tiles: Array, bound: Bound, found: Found, n_threads: int
    ) -> None:
        """Fill a list for each query, given its packed form and the `bound` on its totals."""
        n_queries, k = found.indices.shape
        n_workers = worth_waking(n_threads, len(tiles) * self.panels.data.size / 4)
        tasks = self._divide(len(tiles), k, n_workers)
        parts = found
        if tasks.n_parts > 1:
            parts = empty_found(tasks.n_parts * n_queries, k, np.tile(found.radii, tasks.n_parts))
        _scan(
            ceil_div(n_queries, tasks.block) * tasks.n_parts,
            n_workers,
            tasks,
            self.panels,
            self.order,
            tiles,
            bound,
            Exact(self.rows, queries, self.metric),
            empty_shortlists(n_workers * tasks.block, k, bound.two_sided),
            aligned_zeros((n_workers, TILE, panel_width(np.float32)), np.float32),
            parts,
        )
        if tasks.n_parts > 1:
            distances, indices = (np.hstack(list(a.reshape(-1, n_queries, k))) for a in parts[:2])
            found.distances[:], found.indices[:] = merge(distances, indices, k)
            found.n_within[:] = parts.n_within.reshape(-1, n_queries).sum(axis=0)
            found.effort[:] = parts.effort.reshape(-1, n_queries).sum(axis=0)

    def _divide(self, n_tiles: int, k: int, n_workers: int) -> _Tasks:
        slab = max(1, _SLAB_BYTES // self.panels.data.strides[0])
        most = max(1, min(_MAX_TILES, CHUNK_BYTES // (n_workers * TILE * 28 * k)))
        if n_tiles < _MIN_TILES * n_workers and len(self.order) > 256 * k * n_workers:
            return _Tasks(TILE * ceil_div(n_tiles, ceil_div(n_tiles, most)), n_workers, slab)
        n_blocks = n_workers * ceil_div(n_tiles, most * n_workers)
        return _Tasks(TILE * ceil_div(n_tiles, n_blocks), 1, slab)
