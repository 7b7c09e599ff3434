"""The screen that every coding extends."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._runtime import Array, ceil_div, worth_waking
from .. import costs
from ..exact.rows import Rows, as_rows
from ..screen import UNLIMITED, Allowance, Bound, Offer, Screen
from ..segment import Segment, scattered
from ..selection import Found, empty_found, gather_parts, some_lists, split
from .far import FarSearch
from .frame import beyond_edge
from .packing import NOTHING, WIDTH, Packed, in_lanes, pack
from .run import JOIN_BLOCK, Run, Wanted
from .sweep import Side
from .tile import TILE

_MIN_TILES = 3  # for each worker; with fewer, a scan waits for memory, so they split the rows
_MIN_JOINED_CELLS = 1 << 18
_MIN_K_TO_GUESS = 48
_GUESSED_SHARE = 1 / 16  # of the panels
_GUESSED_MARGIN = 3.5  # standard deviations


class Scan(Screen):
    """A screen that computes a total for every row.

    Until it is told to `keep` its panels, each search packs them anew, a few at a time.
    """

    is_kept = False
    term: int
    bound: Bound

    def __init__(self, segment: Segment, n_threads: int) -> None:
        assert segment.frame is not None
        self.segment, self.frame = segment, segment.frame
        self.rows, self.fine = as_rows(segment.matrix), NOTHING
        self.ids = in_lanes(segment.distinct(), WIDTH)
        self.in_order = np.arange(len(self.ids), dtype=np.int32)
        # In sorted data, each panel in turn would displace the nearest rows so far.
        self._scattered = scattered(len(self.ids))
        self.panels: Packed | None = None
        self._far = FarSearch(segment, self.frame)

    @abstractmethod
    def coding(self, are_queries: bool) -> Any:
        """Give the coding that `pack` applies."""

    def pack(self, rows: Rows, ids: Array, are_queries: bool, n_threads: int) -> Packed:
        """Pack rows for the tile."""
        return pack(rows, ids, self.frame, self.coding(are_queries), n_threads)

    def pack_queries(self, queries: Rows, picks: Array, n_threads: int) -> Side:
        """Pack some of the queries."""
        return Side(self.pack(queries, in_lanes(picks, TILE), True, n_threads), NOTHING)

    def keep(self, n_threads: int) -> None:
        """Pack all the panels."""
        if not self.is_kept:
            self.panels, self.is_kept = self.pack(self.rows, self.ids, False, n_threads), True

    def scout(self, queries: Rows, picks: Array, k: int, n_workers: int) -> Wanted:
        """Put some queries in a good order, and guess how far the answer of each will reach.

        A good guess spares the hits of a limit that is still falling, and a bad one is noticed.
        For a long list, a rank among a few of the rows is a good guess.
        """
        wanted = Wanted(queries, picks)
        panels = self._scattered[: int(_GUESSED_SHARE * len(self.ids))]
        if k < _MIN_K_TO_GUESS or self.segment.n_distinct < 8 * k or not panels.size:
            return wanted
        expected = k * len(panels) / len(self.ids)
        rank = math.ceil(expected + _GUESSED_MARGIN * (math.sqrt(expected) + 0.5))
        found = empty_found(len(picks), rank)
        Run(self, wanted, found, n_workers).over(panels)
        return wanted._replace(reaches=found.distances[:, -1].copy())

    def search(
        self, queries: Array, found: Found, n_threads: int, allowance: Allowance = UNLIMITED
    ) -> float:
        """Fill a list for each query."""
        is_far = beyond_edge(queries, self.frame)
        if is_far is None:
            return self._search(queries, found, n_threads, allowance)
        cost = 0.0
        if not is_far.all():
            with some_lists(found, ~is_far) as lists:
                cost = self._search(queries[~is_far], lists, n_threads, allowance)
        if is_far.any() and cost < math.inf:
            with some_lists(found, is_far) as lists:
                self._far.search(queries[is_far], lists, n_threads)
        return cost

    def _search(self, queries: Array, found: Found, n_threads: int, allowance: Allowance) -> float:
        rows, picks = as_rows(queries), np.arange(len(queries), dtype=np.int32)
        n_workers = worth_waking(
            n_threads, ceil_div(len(picks), TILE) * self.segment.matrix.size / 4
        )
        if found.radii.size:
            return self._scan(Wanted(rows, picks, found.radii), found, n_workers, allowance)
        wanted = self.scout(rows, picks, found.indices.shape[1], n_workers)
        return self._conclude(
            wanted, found, n_workers, self._scan(wanted, found, n_workers, allowance)
        )

    def _scan(self, wanted: Wanted, found: Found, n_workers: int, allowance: Allowance) -> float:
        has_few_tiles = len(wanted.picks) < _MIN_TILES * TILE * n_workers
        has_many_rows = self.segment.n_distinct > 256 * found.indices.shape[1] * n_workers
        parts = split(found, n_workers if has_few_tiles and has_many_rows else 1)
        # Lists within a radius have no limit that falls, and are wanted in the rows' order.
        panels = self.in_order if found.radii.size else self._scattered
        cost = Run(self, wanted, parts, n_workers).over(panels, allowance)
        if cost < math.inf:
            gather_parts(found, parts)
        return cost

    def _conclude(self, wanted: Wanted, found: Found, n_workers: int, cost: float) -> float:
        """Search again where a reach was too short, and put the lists in the queries' order."""
        if cost == math.inf:
            return cost
        picks, is_short = wanted.picks, found.distances[:, -1] > wanted.reaches
        if is_short.any():
            with some_lists(found, is_short) as lists:
                cost += self._scan(
                    Wanted(wanted.queries, picks[is_short]), lists, n_workers, UNLIMITED
                )
        if (picks[1:] < picks[:-1]).any():
            for array in found[:3]:
                array[picks] = array.copy()
        return cost

    def can_join(self, n_threads: int) -> bool:
        """Join where no copies were set aside, and the rows make many blocks of much work."""
        matrix = self.segment.matrix
        is_large = len(matrix) >= 6 * JOIN_BLOCK * n_threads and matrix.size >= _MIN_JOINED_CELLS
        return is_large and self.segment.n_distinct == len(matrix)

    def join(self, found: Found, n_threads: int, allowance: Allowance = UNLIMITED) -> float:
        """Search the rows among themselves, in the order of the panels."""
        picks, reaches = self.ids.ravel()[: len(self.rows.data)], np.empty(len(self.rows.data))
        for start in range(0, len(picks), 8 * JOIN_BLOCK):
            some = picks[start : start + 8 * JOIN_BLOCK]
            scouted = self.scout(self.rows, some, found.indices.shape[1], n_threads)
            reaches[scouted.picks] = scouted.reaches
        wanted = Wanted(self.rows, picks, reaches[picks])
        cost = Run(self, wanted, found, n_threads).join(allowance)
        return self._conclude(wanted, found, n_threads, cost)

    def forecast(self, probes: Array, radii: Array, n_rows: int, k: int) -> float:
        """Scale up the work on the rows that pass at the final radius."""
        cost = self.search(probes, empty_found(len(probes), 1, radii), 1) / len(probes)
        passing = costs.LOOSENESS * cost * n_rows / self.segment.n_distinct
        return passing + costs.selecting(n_rows, k, self.segment.metric.p, self.rows.n_features)


def offer(name: str, build: Callable[[Segment, int], Screen], query: float, **prices: Any) -> Offer:
    """Offer a scan. Even one query costs a whole tile, and a search costs some Python."""
    return Offer(name, build, query, (TILE - 1) * query + costs.STARTING_SCAN, **prices)
