"""The parallel kernel of a search with a recall.

A task is a block of queries. In each pass, every query first marks the cells that it wants. The
task then goes from cell to cell, and takes the queries that want it through the tile, six at a
time. So a block reads a cell only once in a pass, and a single query is just a small block.

Within a cell, the search is that of `scan`: the same codes, bounds and shortlists. It is therefore
exact, and the order in which the cells are visited does not matter.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import Array, boolean, ceil_div, claim, jit, signed, unsigned
from ..._runtime.vectors.simd import at_most, load, lowest_bit, prefetch, store
from ..codings.byte_products import encode_bytes
from ..collectors import Collector, clear, current_radius, is_allowed
from ..exact.rows import CACHE_LINE, read_row
from ..scan.packing import N_ERROR_TERMS, SLACK, SPREAD, WIDTH, Packed
from ..scan.shortlist import (
    ConfirmSpace,
    ExactInputs,
    Shortlists,
    add_hit,
    confirm_space_of,
    restart,
    settle,
)
from ..scan.tile import TILE_QUERIES, load_row_terms, totals_from_products
from ..transform import Transform, apply_transform
from .choosing import SLOTS_PER_WORD, Rule, choose_first_cells, choose_further_cells
from .routing import (
    WORD_LANES,
    Router,
    TileSpace,
    add_to_tile,
    length_of,
    multiply_tile,
    score_cells,
    tile_space_of,
)

_FLOATS_PER_LINE = CACHE_LINE // 4

# The `ErrorTerms` of a query.
QUERY_TERMS = np.dtype(
    [("offset", np.float64), ("slack", np.float32), ("scale", np.float32), ("spread", np.float64)]
)


class CellIndex(NamedTuple):
    """The rows, packed cell by cell, and the way to their cells."""

    panels: Packed
    transform: Transform
    router: Router
    rule: Rule


class Workspace(NamedTuple):
    """All that a launch writes to, apart from the collector."""

    queries_per_task: int
    # Each of these has an entry for each query.
    lists: Shortlists
    words: Array  # its codes, for the screen
    terms: Array  # of QUERY_TERMS
    scores: Array  # for each cell
    routes: Array  # of ROUTE
    # Each of these has an entry for each worker.
    tiles: TileSpace
    confirming: ConfirmSpace
    wanted: Array  # (n_cells, n_words) int64: a bit for each query of the task; zero between passes
    slots: Array  # the queries that want one cell
    totals: Array  # float32: of one query and one panel


class VisitJob(NamedTuple):
    """The arguments of the kernel."""

    cells: CellIndex
    exact: ExactInputs
    collector: Collector
    space: Workspace


def words_per_cell(queries_per_task: int) -> int:
    """Count the words that `Workspace.wanted` needs for each cell."""
    return ceil_div(queries_per_task, SLOTS_PER_WORD)


@jit(inline=True)
def _take_slots(wanted: Array, first_slot: int, slots: Array) -> int:
    """List the queries whose bits are set for one cell, clear the bits, and count the queries."""
    n_slots = 0
    for word in range(wanted.size):
        bits = wanted[word]
        wanted[word] = 0
        while bits:
            slots[unsigned(n_slots)] = first_slot + word * SLOTS_PER_WORD + lowest_bit(bits)
            bits &= bits - 1
            n_slots += 1
    return n_slots


@jit(inline=True)
def _gather_words(words: Array, slots: Array, out: Array) -> None:
    for position in range(slots.size):
        source = words[unsigned(slots[position])]
        for j in range(0, source.size, WORD_LANES):
            store(out[position], j, load(source, j, WORD_LANES))


@jit(inline=True)
def _prefetch_terms(panels: Packed, panel: int) -> None:
    """Ask for what will be read of a panel's rows once their products are known."""
    for offset in range(0, N_ERROR_TERMS * WIDTH, _FLOATS_PER_LINE):
        prefetch(panels.error_terms, panel * N_ERROR_TERMS * WIDTH + offset)
    for offset in range(0, WIDTH, _FLOATS_PER_LINE):
        prefetch(panels.ids, panel * WIDTH + offset)


@jit()
def visit_cells(worker: int, queue: Array, job: VisitJob) -> int:
    """Fill the lists of blocks of queries until no task is left. The result means nothing."""
    index = job.cells
    exact = job.exact
    collector = job.collector
    space = job.space
    tile = tile_space_of(space.tiles, worker)
    confirming = confirm_space_of(space.confirming, worker)
    wanted = space.wanted[worker]
    slots = space.slots[worker]
    totals = space.totals[worker]
    lists = space.lists
    panels = index.panels
    rule = index.rule
    upper_growth = exact.bound.growth**2

    # These steps are closures, which Numba inlines, because each needs nearly all of the above.
    def start_query(slot: int, position_in_tile: int) -> None:
        clear(collector, slot)
        restart(lists, slot, collector.k)
        read_row(exact.queries, slot, tile.row)
        space.routes[slot].length = length_of(tile.row)
        add_to_tile(index.router, tile, position_in_tile)
        summary = apply_transform(tile.row, index.transform, tile.point)
        terms = encode_bytes(
            index.router.coding, index.transform, tile.point, summary, space.words[slot]
        )
        space.terms[slot].offset = terms.offset
        space.terms[slot].slack = terms.slack
        space.terms[slot].scale = terms.scale
        space.terms[slot].spread = terms.spread

    def start_block(start: int, stop: int) -> None:
        for tile_start in range(start, stop, TILE_QUERIES):
            tile_stop = min(tile_start + TILE_QUERIES, stop)
            for slot in range(tile_start, tile_stop):
                start_query(slot, slot - tile_start)
            score_cells(index.router, tile, space.scores[tile_start:tile_stop])
            for slot in range(tile_start, tile_stop):
                scores = space.scores[slot]
                route = space.routes[slot]
                allowed = collector.allowed
                choose_first_cells(rule, scores, collector.k, allowed, route, wanted, slot - start)

    def shortlist_hits(panel: int, slot: int, position_in_tile: int) -> None:
        query = space.terms[unsigned(slot)]
        row_terms = panels.error_terms[panel]
        panel_totals = totals_from_products(
            tile.products, position_in_tile, load_row_terms(row_terms), query.slack, query.scale
        )
        lanes = at_most(panel_totals, lists.thresholds[unsigned(slot)] - query.offset)
        store(totals, 0, panel_totals)
        while lanes:
            lane = unsigned(lowest_bit(lanes))
            lanes &= lanes - 1
            row = signed(panels.ids[panel, lane])
            if row < 0 or not is_allowed(collector, row):
                continue
            lower = totals[lane] + query.offset
            width = 2 * query.slack * row_terms[SLACK, lane] + row_terms[SPREAD, lane]
            upper = (lower + width + query.spread) * upper_growth
            if add_hit(lists, slot, lower, upper, row):
                settle(lists, slot, exact, collector, confirming, boolean(False))

    def visit(cell: int, visitors: Array) -> None:
        for first in range(0, visitors.size, TILE_QUERIES):
            tile_slots = visitors[first : first + TILE_QUERIES]
            _gather_words(space.words, tile_slots, tile.words)
            for upcoming in visitors[first + TILE_QUERIES : first + 2 * TILE_QUERIES]:
                for j in range(0, space.words.shape[1], WORD_LANES):
                    prefetch(space.words, upcoming * space.words.shape[1] + j)
            for panel in range(rule.first_panels[cell], rule.first_panels[cell + 1]):
                _prefetch_terms(panels, panel)
                multiply_tile(
                    panels.words[unsigned(panel)], tile.words, tile_slots.size, tile.products
                )
                for position in range(tile_slots.size):
                    shortlist_hits(unsigned(panel), tile_slots[position], position)

    for task in claim(queue):
        start = task * space.queries_per_task
        stop = min(start + space.queries_per_task, collector.counts.size)
        start_block(start, stop)
        for is_first_pass in (True, False):
            for cell in range(rule.counts.size):
                n_visitors = _take_slots(wanted[cell], start, slots)
                if n_visitors:
                    visit(cell, slots[:n_visitors])
            for slot in range(start, stop):
                settle(lists, slot, exact, collector, confirming, boolean(True))
                if is_first_pass:
                    scores = space.scores[slot]
                    kind = exact.formula.kind
                    kth = current_radius(collector, slot)
                    route = space.routes[slot]
                    choose_further_cells(rule, scores, kind, kth, route, wanted, slot - start)
    return 0
