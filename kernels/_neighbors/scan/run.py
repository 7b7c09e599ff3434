"""One pass of a scan: shares out the work, paces it, and gives it up if it goes badly."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._runtime import CHUNK_BYTES, Array, ceil_div, paced
from .. import costs
from ..exact.rows import Rows
from ..screen import UNLIMITED, Allowance
from ..segment import scattered
from ..selection import Found, clear_all
from .packing import NOTHING, SLACK, WIDTH, Packed
from .shortlist import Exact, empty_shortlists
from .sweep import N_CONFIRMED, N_HITS, Side, Tasks, Visits, empty_scratch, sweep
from .tile import TILE, collector

if TYPE_CHECKING:
    from .base import Scan

JOIN_BLOCK = 2 * TILE * 32  # queries; a whole number of tiles and of panels
_SLAB_BYTES = 128 << 10  # of panels, which stay in L2 while a block of queries passes
_SPAN_BYTES = 2 << 20  # of panels that are not kept, packed at a time for each worker
_MAX_TILES = 48  # in a block
_FEW_TILES = 6
_TILES_TO_SEED, _SEED_BYTES = 4, 64 << 10
_SHORTLIST_BYTES = 3 * CHUNK_BYTES
_PROBED = 2 * TILE  # shortlists, which show how many of the rows that wait will be confirmed
_NONE = np.empty(0, np.int32)


class Wanted(NamedTuple):
    """The queries of a pass."""

    queries: Rows
    picks: Array  # which of them, in the order of their lists
    reaches: Array = np.full(1, math.inf)  # beyond which each wants no row; or one for all
    packed: Side | None = None  # if that has been done


class Run:
    """A search. `found` has a list for each query, or one in each part that threads share out."""

    def __init__(self, scan: "Scan", wanted: Wanted, found: Found, n_workers: int) -> None:
        segment, (queries, picks, reaches, self._packed) = scan.segment, wanted
        self._scan, self._found, self._n_workers = scan, found, n_workers
        formula = segment.metric.formula
        self._exact = Exact(scan.rows, queries, picks, formula, segment.ties, scan.bound)
        self._lists = empty_shortlists(found, reaches, self._exact, _SHORTLIST_BYTES, WIDTH)
        self._span = 0  # the panels that a call has been seen to take in good time
        self._share_due = 0.5  # of the rows that wait
        self._scratch = empty_scratch(n_workers, segment.n_features, self._lists)
        self._confirming = costs.confirming(segment.metric.p, segment.n_features)
        clear_all(found)

    def _cost(self) -> float:
        """Price the hits so far, less those that any search within a radius must confirm."""
        tallies = self._scratch.tallies.sum(axis=0).tolist()
        needed = int(self._found.counts.sum()) if self._found.radii.size else 0
        n_hits, n_confirmed = (max(tallies[kind] - needed, 0) for kind in (N_HITS, N_CONFIRMED))
        hitting = costs.hitting(self._scan.fine.words.shape[1])
        return n_hits * hitting + n_confirmed * self._confirming

    def _debt(self) -> float:
        """Price confirming the rows that wait, as far as it is known how many will need it."""
        n_waiting = 0 if self._found.radii.size else int(self._lists.counts.sum())
        return self._share_due * n_waiting * self._confirming

    def _exceeds(self, limit: float, rows: Side, queries: Side) -> bool:
        """Say whether the search has cost more than a limit, with the rows that wait.

        Those may be ties that are about to be dropped, so a few shortlists are settled to see.
        """
        n_probed = min(_PROBED, len(self._exact.picks))
        n_waiting = int(self._lists.counts[:n_probed].sum())
        if n_waiting and self._cost() <= limit < self._cost() + self._debt():
            confirmed = self._scratch.tallies[:, N_CONFIRMED]
            before, nowhere = confirmed.sum(), Visits(_NONE, _NONE, _NONE)
            self._sweep(1, Tasks(n_probed, _PROBED, is_last=True), rows, nowhere, queries)
            self._share_due = (confirmed.sum() - before) / n_waiting
        return self._cost() + self._debt() > limit

    def _pack(self, some: slice) -> Side:
        return self._scan.pack_queries(
            self._exact.queries, self._exact.picks[some], self._n_workers
        )

    def _spans(
        self, panels: Array, queries: Side, allowance: Allowance
    ) -> Iterator[tuple[Side, Visits, float]]:
        """Yield packed rows, which of them to visit, and the share of `panels` that is then done.

        The first span is short enough for the allowance, and for Ctrl-C, even if every row hits.
        """
        kept, tiles = self._scan.panels, queries.coarse
        bearable = min(
            max(allowance.at_once / self._n_workers, costs.SAFE_STEP / 4), costs.SAFE_STEP * 2
        )
        first = int(bearable * self._n_workers / (tiles.ids.size * WIDTH * self._confirming))
        panel_bytes = tiles.words.shape[1] * WIDTH // TILE
        most = len(panels) if kept else ceil_div(_SPAN_BYTES, panel_bytes) * self._n_workers
        spent = self._cost() + self._debt()

        def longest(n_done: int) -> int:
            """Go no farther than the allowance, or Ctrl-C, would bear at the rate so far."""
            work = max(self._cost() + self._debt() - spent, 1)
            in_time = 4 * costs.SAFE_STEP * self._n_workers / work
            in_budget = max(allowance.after(n_done / len(panels)) / work - 1, 1)
            return int(min(most, n_done * min(in_time, in_budget))) if n_done else most

        for span in paced(len(panels), max(first, self._span), longest):
            self._span = span.stop - span.start if span.stop < len(panels) else self._span
            yield *self._visit(panels[span]), span.stop / len(panels)

    def _visit(self, panels: Array) -> tuple[Side, Visits]:
        scan, kept = self._scan, self._scan.panels
        if kept:
            return Side(kept, scan.fine), Visits(panels, scan.in_order, _NONE)
        packed = scan.pack(scan.rows, scan.ids[panels], False, self._n_workers)
        return Side(packed, NOTHING), Visits(scan.in_order[: len(panels)], panels, _NONE)

    def _n_seeds(self, n_panels: int, queries: Side) -> int:
        """Count the panels that are worth a first look, which spares the flood of early hits."""
        found, tiles = self._found, queries.coarse
        is_short = found.radii.size == 0 and found.indices.shape[1] <= 0.75 * WIDTH
        if not is_short or queries.fine.ids.size or len(tiles.ids) < _TILES_TO_SEED:
            return 0
        return min(n_panels // 6, _SEED_BYTES // (tiles.words.shape[1] * WIDTH // TILE), 16)

    def _sweep(self, n_tasks: int, tasks: Tasks, rows: Side, visits: Visits, queries: Side) -> None:
        slab = max(1, _SLAB_BYTES // rows.coarse.words.shape[1])
        kernel = collector(self._scan.term), self._scan.frame.power, slab
        state = self._exact, self._lists, self._found, self._scratch
        sweep(n_tasks, self._n_workers, tasks, kernel, rows, visits, queries, *state)

    def over(self, panels: Array, allowance: Allowance = UNLIMITED) -> float:
        """Pass every query over some panels, and give what `Screen.search` does."""
        n_queries = len(self._exact.picks)
        n_parts, n_tiles = len(self._found.counts) // n_queries, ceil_div(n_queries, TILE)
        n_blocks = ceil_div(n_tiles, _MAX_TILES)
        if n_parts == 1 and self._n_workers > 1:  # small tasks at the end keep every worker busy
            n_blocks = max(n_blocks, min(n_tiles // _FEW_TILES, 4 * self._n_workers))
        if n_parts == 1:
            n_blocks = ceil_div(n_blocks, self._n_workers) * self._n_workers
        block, queries = TILE * ceil_div(n_tiles, n_blocks), self._packed or self._pack(slice(None))
        n_tasks = ceil_div(n_queries, block) * n_parts
        tasks = Tasks(n_queries, block, n_parts)
        if n_seeds := self._n_seeds(len(panels), queries):
            rows, visits = self._visit(panels[:n_seeds])
            self._sweep(n_tasks, tasks._replace(only_seeds=True), rows, visits, queries)
        for rows, visits, share in self._spans(panels, queries, allowance):
            self._sweep(n_tasks, tasks._replace(is_last=share == 1), rows, visits, queries)
            if share < 1 and self._exceeds(allowance.after(share), rows, queries):
                return math.inf
        return self._cost()

    def roughly(self, tiles: Packed, panels: Array, starts: Array) -> None:
        """Pass each tile over kept panels of its own, and confirm the rows that look nearest.

        With no slack the totals are estimates, so the lists are of true but not the best rows.
        """
        scan = self._scan
        n_queries = len(self._exact.picks)
        tiles = tiles._replace(marks=tiles.marks.copy())
        assert scan.panels is not None
        tiles.marks[:, SLACK] = 0
        rows, visits = Side(scan.panels, NOTHING), Visits(panels, scan.in_order, starts)
        tasks = Tasks(n_queries, TILE, is_last=True)
        self._sweep(len(tiles.ids), tasks, rows, visits, Side(tiles, NOTHING))

    def join(self, allowance: Allowance) -> float:
        """Pass each block of the rows over itself, and over the later ones for both sides."""
        n_rows, n_turns, panels = len(self._exact.picks), 2 * self._n_workers, self._scan.in_order
        for first in range(0, n_rows, n_turns * JOIN_BLOCK):
            stop = min(first + n_turns * JOIN_BLOCK, n_rows)
            queries = self._pack(slice(first, stop))
            tasks = Tasks(stop - first, JOIN_BLOCK, first_slot=first)
            own, later = np.split(panels[first // WIDTH :], [n_turns * JOIN_BLOCK // WIDTH])
            for rows, visits, share in self._spans(own[scattered(len(own))], queries, allowance):
                is_last = share == 1 and stop == n_rows
                self._sweep(n_turns, tasks._replace(is_last=is_last), rows, visits, queries)
            if stop == n_rows:
                break
            later = later[scattered(len(later))]
            for rows, visits, share in self._spans(later, queries, allowance):
                for turn in range(n_turns):
                    is_last = share == 1 and turn == n_turns - 1
                    in_turn = tasks._replace(n_parts=n_turns, turn=turn, is_last=is_last)
                    self._sweep(n_turns, in_turn, rows, visits, queries)
                if self._cost() + self._debt() > allowance.after(1 - (1 - stop / n_rows) ** 2):
                    return math.inf
        return self._cost()
