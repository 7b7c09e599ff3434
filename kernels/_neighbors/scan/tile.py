"""The microkernel, which compares a *tile* of six queries with one panel of rows.

The totals of all those pairs stay in twelve vector registers while the features pass. The kernel
goes from panel to panel, and lists only the pairs whose total is within the query's limit. No
matrix of distances is ever written.

The entry is `screen`, at the end of this module, and `accumulate_tile` is the inner loop. Small
changes here can make LLVM spill the totals to the stack, so check that loop's assembly afterwards.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64, int32, int64, typeof, types, uint8

from ..._runtime import Array, Routines, jit, signed, unsigned
from ..._runtime.vectors.byte_ops import ARITHMETIC, whole_total
from ..._runtime.vectors.folds import narrow_min
from ..._runtime.vectors.simd import (
    at_most,
    convert,
    load,
    load_like,
    lowest_bit,
    multiply_add,
    prefetch,
    splat,
    store,
)
from ..exact.rows import CACHE_LINE
from .accumulation import BYTE_DIFFERENCES, BYTE_PRODUCTS, LARGEST, PRODUCT, add_word
from .packing import N_ERROR_TERMS, NOT_PACKED, SCALE, SLACK, SPREAD, START, WIDTH, Packed

# With two registers for the rows and one for a query, six queries use 15 of AVX2's 16 registers.
TILE_QUERIES = 6
# Byte products are summed in blocks of so many words, so that 16-bit totals do not overflow.
WORDS_PER_BLOCK = 32 if ARITHMETIC.total_bits == 16 else 1 << 14
_HALF_WIDTH = WIDTH // 2


class Tile(NamedTuple):
    """Six packed queries, and the limit that a row's total must meet for each."""

    words: Array
    error_terms: Array  # (N_ERROR_TERMS, TILE_QUERIES)
    power: float  # to which differences are raised
    limits: Array  # float32; NaN, which nothing meets, where the tile has fewer than six queries
    tie_limits: Array  # float32; stricter limits, for rows that would lose a tie
    kth_rows: Array  # the last row of each query's list; a row above it would lose a tie


class Hits(NamedTuple):
    """The pairs that met their limit. The first five arrays have an entry for each pair."""

    totals: Array  # float32
    widths: Array  # float32: the upper bound minus the lower bound, before the growth
    positions: Array  # where the row is packed: ``panel * WIDTH + lane``
    rows: Array  # the row's number
    queries: Array  # the query's position in the tile
    panel_totals: Array  # float32 scratch: the latest panel's totals, query by query
    lane_bits: Array  # scratch: for each query, a bit for each lane of that panel that is a hit


class Strides(NamedTuple):
    """Says where the words of six queries lie in an array."""

    first: int  # the first query's first word
    to_next_word: int
    to_next_query: int


@jit(inline=True)
def accumulate_tile(
    term: int,
    power: float,
    panel: Array,
    words: range,
    queries: Array,
    strides: Strides,
    totals: Any,
    upcoming: Array | None = None,
) -> Any:
    """Add a term, over a range of words, to a tuple of six vectors: the totals of each query.

    It prefetches the same words of any `upcoming` panel. Asking for a whole panel at once would
    stall the CPU, which can wait for only so many cache lines.
    """
    t0, t1, t2, t3, t4, t5 = totals
    n_lanes = _HALF_WIDTH if term == BYTE_DIFFERENCES else WIDTH
    index = strides.first
    step = strides.to_next_query
    for word in words:
        if upcoming is not None:
            for offset in range(0, 4 * WIDTH, CACHE_LINE):
                prefetch(upcoming, word * 4 * WIDTH + offset)
        rows = load_like(panel, word * n_lanes, t0)
        t0 = add_word(term, power, t0, rows, queries, index)
        t1 = add_word(term, power, t1, rows, queries, index + step)
        t2 = add_word(term, power, t2, rows, queries, index + 2 * step)
        t3 = add_word(term, power, t3, rows, queries, index + 3 * step)
        t4 = add_word(term, power, t4, rows, queries, index + 4 * step)
        t5 = add_word(term, power, t5, rows, queries, index + 5 * step)
        index += strides.to_next_word
    return t0, t1, t2, t3, t4, t5


@jit(inline=True)
def _packed_strides(first_word: int) -> Strides:
    """Give the strides of `Tile.words`, from a given word on."""
    return Strides(first_word * TILE_QUERIES, signed(TILE_QUERIES), signed(1))


@jit(inline=True)
def _store_and_test(totals: Any, query: int, limits: Array, out: Array) -> int:
    """Store one query's totals, and give bits that are not all zero if any meets its limit."""
    # If the totals were still needed after the comparison, LLVM would spill them in the inner loop.
    store(out, query * WIDTH, totals)
    return at_most(narrow_min(totals), limits[query])


# Each of the next three functions writes the totals of a tile and a panel to `out`, query by query.
# It gives zero if none of them meets its limit.


@jit(inline=True)
def _float_totals(term: Any, panel: Array, error_terms: Array, tile: Tile, out: Array) -> int:
    """Compare a tile with a panel of float32 words."""
    row_starts = load(error_terms, START * WIDTH, WIDTH)
    row_slacks = load(error_terms, SLACK * WIDTH, WIDTH)

    def start(query: int) -> Any:
        lowered = multiply_add(-row_slacks, tile.error_terms[SLACK, query], row_starts)
        return lowered if term == PRODUCT else row_starts  # differences have no slack

    starts = start(0), start(1), start(2), start(3), start(4), start(5)
    words = range(panel.size // (4 * WIDTH))
    strides = _packed_strides(0)
    totals = accumulate_tile(term, tile.power, panel, words, tile.words, strides, starts)
    hit_bits = _store_and_test(totals[0], 0, tile.limits, out)
    hit_bits |= _store_and_test(totals[1], 1, tile.limits, out)
    hit_bits |= _store_and_test(totals[2], 2, tile.limits, out)
    if term == LARGEST:
        # This term needs spare registers, so it takes two passes of three queries each. In each
        # pass, LLVM drops the totals that are not used.
        totals = accumulate_tile(term, tile.power, panel, words, tile.words, strides, starts)
    hit_bits |= _store_and_test(totals[3], 3, tile.limits, out)
    hit_bits |= _store_and_test(totals[4], 4, tile.limits, out)
    hit_bits |= _store_and_test(totals[5], 5, tile.limits, out)
    return hit_bits


@jit(inline=True)
def _byte_difference_totals(
    term: int, panel: Array, error_terms: Array, tile: Tile, out: Array
) -> int:
    """Compare a tile with a panel of 64-bit words, which holds each half of its rows in turn."""
    n_words = panel.size // (8 * WIDTH)
    zero = splat(np.int64(0), _HALF_WIDTH)
    zeros = zero, zero, zero, zero, zero, zero
    hit_bits = 0
    for half in range(2):
        words = range(half * n_words, (half + 1) * n_words)
        strides = _packed_strides(0)
        sums = accumulate_tile(term, tile.power, panel, words, tile.words, strides, zeros)
        row_starts = load(error_terms, START * WIDTH + half * _HALF_WIDTH, _HALF_WIDTH)
        for query in range(TILE_QUERIES):
            totals = convert(sums[query], np.float32) + row_starts
            store(out, query * WIDTH + half * _HALF_WIDTH, totals)
            hit_bits |= at_most(totals, tile.limits[query])
    return hit_bits


@jit(inline=True)
def sum_byte_products(
    panel: Array,
    queries: Array,
    strides: Strides,
    n_queries: int,
    out: Array,
    upcoming: Array | None,
) -> None:
    """Write the integer products of a panel's codes with those of some queries, query by query.

    `n_queries` must be a constant. LLVM then drops the work for the rest of the tile.
    """
    n_words = panel.size // (4 * WIDTH)
    zero = splat(np.int32(0), WIDTH)
    step = strides.to_next_query

    def start(index: int, query: int) -> Any:
        return splat(load_like(queries, index + query * step, np.int32(0)), zero)

    for first in range(0, n_words, WORDS_PER_BLOCK):
        # A query has an extra word before each block, from which the block's sum starts.
        i = strides.first + (first + first // WORDS_PER_BLOCK) * strides.to_next_word
        starts = start(i, 0), start(i, 1), start(i, 2), start(i, 3), start(i, 4), start(i, 5)
        words = range(first, min(first + WORDS_PER_BLOCK, n_words))
        in_block = Strides(i + strides.to_next_word, strides.to_next_word, step)
        sums = accumulate_tile(
            signed(BYTE_PRODUCTS), 2.0, panel, words, queries, in_block, starts, upcoming
        )
        for query in range(n_queries):
            earlier = load_like(out, query * WIDTH, zero) if first else zero
            store(out, query * WIDTH, earlier + whole_total(sums[query]))


@jit(inline=True)
def load_row_terms(error_terms: Array) -> Any:
    """Give the starts, the slacks and the scales of a panel's rows, as three vectors."""
    starts = load(error_terms, START * WIDTH, WIDTH)
    slacks = load(error_terms, SLACK * WIDTH, WIDTH)
    scales = load(error_terms, SCALE * WIDTH, WIDTH)
    return starts, slacks, scales


@jit(inline=True)
def totals_from_products(
    products: Array, query: int, row_terms: Any, slack: float, scale: float
) -> Any:
    """Give ``start[x] - slack[x] slack[q] - product * scale[x] scale[q]`` for a panel's rows x."""
    row_starts, row_slacks, row_scales = row_terms
    integers = load_like(products, query * WIDTH, splat(np.int32(0), WIDTH))
    scaled = convert(integers, np.float32) * row_scales
    return multiply_add(-scaled, scale, multiply_add(-row_slacks, slack, row_starts))


@jit(inline=True)
def _byte_product_totals(
    term: int, panel: Array, error_terms: Array, tile: Tile, out: Array
) -> int:
    """Compare a tile with a panel of 32-bit words, each of which holds four codes."""
    sum_byte_products(panel, tile.words, _packed_strides(0), signed(TILE_QUERIES), out, None)
    row_terms = load_row_terms(error_terms)
    hit_bits = 0
    for query in range(TILE_QUERIES):
        slack = tile.error_terms[SLACK, query]
        scale = tile.error_terms[SCALE, query]
        totals = totals_from_products(out, query, row_terms, slack, scale)
        hit_bits |= _store_and_test(totals, query, tile.limits, out)
    return hit_bits


@jit(inline=True)
def _count_panels_without_hits(
    compare: Any, term: int, rows: Packed, panels: Array, tile: Tile, out: Array
) -> int:
    """Compare panels until one may have a hit, and leave that one's totals in `out`."""
    for i in range(panels.size):
        # The panels come in a scattered order, which the CPU's own prefetcher cannot predict.
        upcoming = panels[unsigned(min(i + 1, panels.size - 1))]
        for line in range(N_ERROR_TERMS):
            prefetch(rows.words, upcoming * rows.words.shape[1] + CACHE_LINE * line)
            prefetch(rows.error_terms, (N_ERROR_TERMS * upcoming + line) * WIDTH)
        prefetch(rows.ids, upcoming * WIDTH)

        # `compare` is _float_totals, _byte_difference_totals or _byte_product_totals.
        panel = unsigned(panels[i])
        if compare(term, rows.words[panel], rows.error_terms[panel], tile, out):
            return i
    return panels.size


@jit(inline=True)
def _append_hits(rows: Packed, panel: int, tile: Tile, hits: Hits, n_hits: int) -> int:
    """List the hits of the latest panel after `n_hits` earlier ones, and give the new count."""
    ids = rows.ids[panel]
    error_terms = rows.error_terms[panel]
    lowest_row = ids[0]
    query_bits = 0
    for query in range(TILE_QUERIES):
        # This loop compiles without branches, which the CPU could not predict here.
        usual_limit = tile.limits[query]
        tie_limit = tile.tie_limits[query]
        limit = tie_limit if lowest_row > tile.kth_rows[query] else usual_limit
        lane_bits = at_most(load(hits.panel_totals, query * WIDTH, WIDTH), limit)
        hits.lane_bits[query] = lane_bits
        query_bits |= signed(lane_bits != 0) << query

    while query_bits:
        hit_query = unsigned(lowest_bit(query_bits))
        query_bits &= query_bits - 1
        twice_slack = np.float32(2) * tile.error_terms[SLACK, hit_query]
        spread = tile.error_terms[SPREAD, hit_query]
        lane_bits = hits.lane_bits[hit_query]
        while lane_bits:
            lane = unsigned(lowest_bit(lane_bits))
            lane_bits &= lane_bits - 1
            hit = unsigned(n_hits)
            hits.totals[hit] = hits.panel_totals[hit_query * unsigned(WIDTH) + lane]
            hits.widths[hit] = (
                twice_slack * error_terms[SLACK, lane] + error_terms[SPREAD, lane] + spread
            )
            hits.positions[hit] = panel * unsigned(WIDTH) + lane
            hits.queries[hit] = hit_query
            hits.rows[hit] = ids[lane]
            n_hits += ids[lane] >= 0  # the next hit overwrites that of an empty lane
    return n_hits


_FLOATS = float32[::1]
_INTEGERS = int64[::1]
_TILE_TYPE = types.NamedTuple(
    [uint8[::1], float32[:, ::1], float64, _FLOATS, _FLOATS, _INTEGERS], Tile
)
_HITS_TYPE = types.NamedTuple(
    [_FLOATS, _FLOATS, _INTEGERS, _INTEGERS, _INTEGERS, _FLOATS, _INTEGERS], Hits
)
_SCREENS = Routines(
    types.UniTuple(int64, 2), typeof(NOT_PACKED), int32[::1], _TILE_TYPE, _HITS_TYPE, int64
)
# In a kernel: ``call_screen(screen_address(term), rows, panels, tile, hits, enough_hits)``.
call_screen = _SCREENS.call


@cache
def screen_address(term: int) -> int:
    """Compile the screen for one term, which is a constant in it, and give its address.

    Calling screens by address lets one compiled `sweep` serve all the terms.
    """
    compare = _float_totals
    if term == BYTE_PRODUCTS:
        compare = _byte_product_totals
    elif term == BYTE_DIFFERENCES:
        compare = _byte_difference_totals

    def screen(
        rows: Packed, panels: Array, tile: Tile, hits: Hits, enough_hits: int
    ) -> tuple[int, int]:
        """Visit panels until there are enough hits. Count the panels visited, and the hits."""
        n_visited = n_hits = 0
        while n_hits < enough_hits:
            n_visited += _count_panels_without_hits(
                compare, signed(term), rows, panels[n_visited:], tile, hits.panel_totals
            )
            if n_visited == panels.size:
                break
            n_hits = _append_hits(rows, unsigned(panels[n_visited]), tile, hits, signed(n_hits))
            n_visited += 1
        return n_visited, n_hits

    screen.__qualname__ = f"screen_{term}"  # the cache tells kernels apart by their names
    return _SCREENS.address_of(jit()(screen))
