"""The parallel kernel of a search with a recall.

A task is a block of queries. In each pass, every query first marks the cells that it wants. The
task then goes from cell to cell, and takes the queries that want it through the tile, six at a
time. So a block reads a cell only once in a pass, and a single query is just a small block.

Within a cell, the search is that of `scan`: the same codes, bounds and shortlists. It is therefore
exact, and the order in which the cells are visited does not matter.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, boolean, ceil_div, claim, jit, signed, unsigned
from ..._runtime.vectors.simd import at_most, load, lowest_bit, prefetch, store
from ..codings.byte_products import encode_bytes, share_of_slack
from ..collectors import Collector, clear, current_radius, is_allowed
from ..exact.rows import CACHE_LINE, prefetch_row, read_row
from ..scan.packing import N_ERROR_TERMS, SCALE, SLACK, SPREAD, START, WIDTH, Packed
from ..scan.shortlist import (
    ConfirmSpace,
    ExactInputs,
    Shortlists,
    add_hit,
    confirm_space_of,
    prefetch_waiting_hits,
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

# The `ErrorTerms` of a query, and the squared length of its point.
QUERY_TERMS = np.dtype(
    [
        ("offset", np.float64),
        ("slack", np.float32),
        ("scale", np.float32),
        ("spread", np.float64),
        ("squared_length", np.float64),
    ]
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
    wanted: Array  # (n_words, n_cells) int64: a bit for each query of the task; zero between passes
    cells: Array  # int64: those that are wanted in one pass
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
def _list_wanted_cells(wanted: Array, cells: Array) -> int:
    """List the cells that any query wants, and count them."""
    n_words, n_cells = wanted.shape
    any_bits = cells  # the list overwrites these only after they have been read
    any_bits[:] = 0
    for word in range(n_words):
        for cell in range(n_cells):
            any_bits[cell] |= wanted[word, cell]
    n_listed = 0
    for cell in range(n_cells):
        is_wanted = any_bits[cell] != 0
        cells[unsigned(n_listed)] = cell
        n_listed += is_wanted  # avoids a branch: the next cell overwrites one that is not wanted
    return n_listed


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
def _prefetch_words(words: Array, slots: Array) -> None:
    for slot in slots:
        for j in range(0, words.shape[1], WORD_LANES):
            prefetch(words, slot * words.shape[1] + j)


@jit(inline=True)
def _prefetch_terms(panels: Packed, panel: int) -> None:
    """Ask for what will be read of a panel's rows once their products are known."""
    for offset in range(0, N_ERROR_TERMS * WIDTH, _FLOATS_PER_LINE):
        prefetch(panels.error_terms, panel * N_ERROR_TERMS * WIDTH + offset)
    for offset in range(0, WIDTH, _FLOATS_PER_LINE):
        prefetch(panels.ids, panel * WIDTH + offset)


@jit(inline=True)
def _start_query(job: VisitJob, slot: int, tile: TileSpace, position_in_tile: int) -> None:
    """Empty a query's lists, and encode it: for the router into the tile, and for the screen."""
    index = job.cells
    space = job.space
    clear(job.collector, slot)
    restart(space.lists, slot, job.collector.k)
    read_row(job.exact.queries, slot, tile.row)
    space.routes[slot].length = length_of(tile.row)
    add_to_tile(index.router, tile, position_in_tile)
    summary = apply_transform(tile.row, index.transform, tile.point)
    words = space.words[slot]
    terms = encode_bytes(index.router.coding, index.transform, tile.point, summary, words)
    space.terms[slot].offset = terms.offset
    space.terms[slot].slack = terms.slack
    space.terms[slot].scale = terms.scale
    space.terms[slot].spread = terms.spread
    space.terms[slot].squared_length = summary.squared_length


@jit(internal=True)
def _start_block(job: VisitJob, worker: int, block: range) -> None:
    """Score the cells for each query of a block, and mark those of its first pass."""
    rule = job.cells.rule
    collector = job.collector
    space = job.space
    tile = tile_space_of(space.tiles, worker)
    wanted = space.wanted[worker]
    for tile_start in range(block.start, block.stop, TILE_QUERIES):
        tile_stop = min(tile_start + TILE_QUERIES, block.stop)
        for slot in range(tile_start, tile_stop):
            _start_query(job, slot, tile, slot - tile_start)
        score_cells(job.cells.router, tile, space.scores[tile_start:tile_stop])
        for slot in range(tile_start, tile_stop):
            scores = space.scores[slot]
            route = space.routes[slot]
            position = slot - block.start
            choose_first_cells(
                rule, scores, collector.k, collector.allowed, route, wanted, position
            )


@jit(internal=True)
def _settle(job: VisitJob, worker: int, slot: int, is_last: bool) -> None:
    confirming = confirm_space_of(job.space.confirming, worker)
    settle(job.space.lists, slot, job.exact, job.collector, confirming, is_last)


@jit(inline=True)
def _needed_share(index: CellIndex, query: Any, row_terms: Array, product_of_codes: int) -> float:
    """Give the `share_of_slack` of a query and a row."""
    if index.transform.is_product:  # otherwise a row's start is half its squared length
        return 1.0
    product = np.float64(query.scale) * row_terms[SCALE] * product_of_codes
    squared_lengths = query.squared_length * 2 * row_terms[START]
    return share_of_slack(index.router.coding, product, squared_lengths)


@jit(inline=True)
def _shortlist_hits(job: VisitJob, worker: int, panel: int, slot: int, position: int) -> None:
    """Turn the products of a panel with the query at a position in the tile into its hits."""
    space = job.space
    query = space.terms[unsigned(slot)]
    row_terms = job.cells.panels.error_terms[panel]
    products = space.tiles.products[unsigned(worker)]
    panel_totals = totals_from_products(
        products, position, load_row_terms(row_terms), query.slack, query.scale
    )
    lanes = at_most(panel_totals, space.lists.thresholds[unsigned(slot)] - query.offset)
    if not lanes:
        return
    totals = space.totals[unsigned(worker)]
    store(totals, 0, panel_totals)
    upper_growth = job.exact.bound.growth**2
    while lanes:
        lane = unsigned(lowest_bit(lanes))
        lanes &= lanes - 1
        row = signed(job.cells.panels.ids[panel, lane])
        if row < 0 or not is_allowed(job.collector, row):
            continue
        # The tile has subtracted the whole product of the slacks, and a share of it is enough.
        slacks = np.float64(query.slack) * row_terms[SLACK, lane]
        product = products[unsigned(position * WIDTH) + lane]
        error = slacks * _needed_share(job.cells, query, row_terms[:, lane], product)
        lower = totals[lane] + query.offset
        if error < slacks:  # which is false if both are infinite
            lower += slacks - error
        upper = (lower + 2 * error + row_terms[SPREAD, lane] + query.spread) * upper_growth
        if add_hit(space.lists, slot, lower, upper, row):
            _settle(job, worker, slot, boolean(False))


@jit(inline=True)
def _visit_cell(job: VisitJob, worker: int, cell: int, visitors: Array, next_cell: int) -> None:
    """Take some queries over the panels of one cell, a tile at a time."""
    panels = job.cells.panels
    first_panels = job.cells.rule.first_panels
    words = job.space.words
    tile = tile_space_of(job.space.tiles, worker)
    stop = first_panels[cell + 1]
    # The cells lie scattered in memory, where the CPU's own prefetcher cannot foresee the next.
    panel_after_cell = min(first_panels[next_cell], len(panels.words) - 1)
    for first in range(0, visitors.size, TILE_QUERIES):
        slots = visitors[first : first + TILE_QUERIES]
        _gather_words(words, slots, tile.words)
        _prefetch_words(words, visitors[first + TILE_QUERIES : first + 2 * TILE_QUERIES])
        for panel in range(first_panels[cell], stop):
            upcoming = unsigned(panel + 1 if panel + 1 < stop else panel_after_cell)
            _prefetch_terms(panels, signed(upcoming))
            multiply_tile(panels.words[unsigned(panel)], panels.words[upcoming], tile, slots.size)
            for position in range(slots.size):
                _shortlist_hits(job, worker, unsigned(panel), slots[position], position)


@jit(internal=True)
def _visit_wanted_cells(job: VisitJob, worker: int, first_slot: int) -> None:
    """Make one pass: take each cell that is wanted, with all the queries that want it."""
    wanted = job.space.wanted[worker]
    slots = job.space.slots[worker]
    cells = job.space.cells[worker]
    n_wanted = _list_wanted_cells(wanted, cells)
    for i in range(n_wanted):
        n_visitors = _take_slots(wanted[:, cells[i]], first_slot, slots)
        next_cell = cells[min(i + 1, n_wanted - 1)]
        _visit_cell(job, worker, cells[i], slots[:n_visitors], next_cell)


@jit(inline=True)
def _prefetch_query(job: VisitJob, slot: int) -> None:
    """Ask for what `settle` reads first. A block's queries do not all stay in the cache."""
    prefetch_row(job.exact.queries.data, slot)
    prefetch_waiting_hits(job.space.lists, slot)


@jit(inline=True)
def _plan_second_pass(job: VisitJob, worker: int, slot: int, position: int) -> None:
    space = job.space
    kind = job.exact.formula.kind
    kth = current_radius(job.collector, slot)
    scores = space.scores[slot]
    route = space.routes[slot]
    choose_further_cells(job.cells.rule, scores, kind, kth, route, space.wanted[worker], position)


@jit()
def visit_cells(worker: int, queue: Array, job: VisitJob) -> int:
    """Fill the lists of blocks of queries until no task is left. The result means nothing."""
    for task in claim(queue):
        start = task * job.space.queries_per_task
        block = range(start, min(start + job.space.queries_per_task, job.collector.counts.size))
        _start_block(job, worker, block)
        for is_first_pass in (True, False):
            _visit_wanted_cells(job, worker, start)
            for slot in block:
                _prefetch_query(job, min(slot + 1, block.stop - 1))
                _settle(job, worker, slot, boolean(True))
                if is_first_pass:
                    _plan_second_pass(job, worker, slot, slot - start)
    return 0
