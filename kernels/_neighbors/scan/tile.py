"""The microkernel: six queries against one panel, held in twelve registers.

It runs from panel to panel, and lists the pairs whose total is within the query's limit. No matrix
of distances is ever written.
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
from .accumulation import BYTE_GAPS, BYTE_PRODUCTS, LARGEST, PRODUCT, add_word
from .packing import NOTHING, SCALE, SLACK, SPREAD, START, WIDTH, Packed

TILE = 6  # queries; with two registers of rows and one of query, 15 of AVX2's 16 are in use
# Byte products are summed a block of words at a time, each from a start word in the tile.
BLOCK = 32 if ARITHMETIC.total_bits == 16 else 1 << 14
# Hits after which the limits are worth renewing. More are wanted for a second check, which
# fetches ahead.
FEW_HITS, MANY_HITS = 14, 48
MAX_HITS = MANY_HITS + TILE * WIDTH
_HALF = WIDTH // 2


class Tile(NamedTuple):
    """Six packed queries, and what gets a row past each."""

    words: Array
    error_terms: Array
    limits: Array  # float32: on the totals; NaN for a missing query
    tie_limits: Array  # float32: on the totals of rows above `last_rows`
    last_rows: Array


class Hits(NamedTuple):
    """Pairs that got past the screen."""

    totals: Array  # float32
    widths: Array  # float32: how far above its lower bound a pair's high lies
    spots: Array  # the row's lane, counted through all the panels
    rows: Array  # its number
    queries: Array  # its place in the tile
    panel: Array  # float32: the latest panel's totals, query by query
    masks: Array  # the lanes of that panel that hit, for each query


@jit(inline=True)
def sums(
    accumulation: int,
    power: float,
    panel: Array,
    words: range,
    lanes: int,
    tile: Array,
    steps: tuple[int, int, int],
    t: Any,
) -> Any:
    """Add a term over a range of a panel's words to six totals.

    `steps` says where in the tile the first word lies, the next word, and the next query's.
    """
    t0, t1, t2, t3, t4, t5 = t
    place, to_next_word, to_next_query = steps
    for j in words:
        rows = load_like(panel, j * lanes, t0)
        t0 = add_word(accumulation, power, t0, rows, tile, place)
        t1 = add_word(accumulation, power, t1, rows, tile, place + to_next_query)
        t2 = add_word(accumulation, power, t2, rows, tile, place + 2 * to_next_query)
        t3 = add_word(accumulation, power, t3, rows, tile, place + 3 * to_next_query)
        t4 = add_word(accumulation, power, t4, rows, tile, place + 4 * to_next_query)
        t5 = add_word(accumulation, power, t5, rows, tile, place + 5 * to_next_query)
        place += to_next_word
    return t0, t1, t2, t3, t4, t5


@jit(inline=True)
def _from_word(top: int) -> tuple[int, int, int]:
    return top * TILE, signed(TILE), signed(1)


@jit(inline=True)
def _save(total: Any, query: int, tile: Tile, out: Array) -> int:
    """Store first: totals that outlived the comparison would be spilled in the inner loop."""
    store(out, query * WIDTH, total)
    return at_most(narrow_min(total), tile.limits[query])


@jit(inline=True)
def _floats(
    accumulation: Any, power: float, panel: Array, error_terms: Array, tile: Tile, out: Array
) -> int:
    start, slack = load(error_terms, START * WIDTH, WIDTH), load(error_terms, SLACK * WIDTH, WIDTH)

    def begin(query: int) -> Any:
        lowered = multiply_add(-slack, tile.error_terms[SLACK, query], start)
        return lowered if accumulation == PRODUCT else start

    starts = begin(0), begin(1), begin(2), begin(3), begin(4), begin(5)
    job = panel, range(panel.size // (4 * WIDTH)), signed(WIDTH), tile.words, _from_word(0), starts
    t = sums(accumulation, power, *job)
    hits = _save(t[0], 0, tile, out) | _save(t[1], 1, tile, out) | _save(t[2], 2, tile, out)
    if accumulation == LARGEST:
        # It needs spare registers. In each of two passes, LLVM drops the unused totals.
        t = sums(accumulation, power, *job)
    return hits | _save(t[3], 3, tile, out) | _save(t[4], 4, tile, out) | _save(t[5], 5, tile, out)


@jit(inline=True)
def _byte_gaps(
    accumulation: int, power: float, panel: Array, error_terms: Array, tile: Tile, out: Array
) -> int:
    """A lane takes eight bytes, so a panel is two halves of its rows, one after the other."""
    n_words, zero, hits = panel.size // (8 * WIDTH), splat(np.int64(0), _HALF), 0
    for half in range(2):
        words = range(half * n_words, (half + 1) * n_words)
        zeros = zero, zero, zero, zero, zero, zero
        t = sums(accumulation, power, panel, words, signed(_HALF), tile.words, _from_word(0), zeros)
        start = load(error_terms, START * WIDTH + half * _HALF, _HALF)
        for query in range(TILE):
            total = convert(t[query], np.float32) + start
            store(out, query * WIDTH + half * _HALF, total)
            hits |= at_most(total, tile.limits[query])
    return hits


@jit(inline=True)
def _byte_products(
    accumulation: int, power: float, panel: Array, error_terms: Array, tile: Tile, out: Array
) -> int:
    n_words, zero = panel.size // (4 * WIDTH), splat(np.int32(0), WIDTH)
    for first in range(0, n_words, BLOCK):
        top, words = first + first // BLOCK, range(first, min(first + BLOCK, n_words))

        def begin(query: int, top: int) -> Any:
            return splat(load_like(tile.words, top * TILE + query, np.int32(0)), zero)

        t = begin(0, top), begin(1, top), begin(2, top), begin(3, top), begin(4, top), begin(5, top)
        t = sums(
            accumulation, power, panel, words, signed(WIDTH), tile.words, _from_word(top + 1), t
        )
        for query in range(TILE):
            earlier = load_like(out, query * WIDTH, zero) if first else zero
            store(out, query * WIDTH, earlier + whole_total(t[query]))

    start, slack = load(error_terms, START * WIDTH, WIDTH), load(error_terms, SLACK * WIDTH, WIDTH)
    scale, hits = load(error_terms, SCALE * WIDTH, WIDTH), 0
    for query in range(TILE):
        products = convert(load_like(out, query * WIDTH, zero), np.float32) * scale
        total = multiply_add(-slack, tile.error_terms[SLACK, query], start)
        hits |= _save(
            multiply_add(-products, tile.error_terms[SCALE, query], total), query, tile, out
        )
    return hits


@jit(inline=True)
def _next_hit(
    totals: Any,
    accumulation: int,
    power: float,
    rows: Packed,
    visits: Array,
    tile: Tile,
    out: Array,
) -> int:
    for step in range(visits.size):
        index, ahead = unsigned(visits[step]), visits[unsigned(min(step + 1, visits.size - 1))]
        # Panels come in a scattered order, which the CPU cannot foresee.
        for line in range(4):
            prefetch(rows.words, ahead * rows.words.shape[1] + 64 * line)
            prefetch(rows.error_terms, (4 * ahead + line) * WIDTH)
        prefetch(rows.ids, ahead * WIDTH)
        if totals(accumulation, power, rows.words[index], rows.error_terms[index], tile, out):
            return step
    return visits.size


@jit(inline=True)
def _mark_hits(rows: Packed, index: int, tile: Tile, hits: Hits) -> int:
    """Fill in the masks of the latest panel, with no branch; give a bit for each that is set."""
    lowest_row, queries = rows.ids[index, 0], 0
    for query in range(TILE):
        limit, tie_limit = tile.limits[query], tile.tie_limits[query]
        limit = tie_limit if lowest_row > tile.last_rows[query] else limit
        hits.masks[query] = lanes = at_most(load(hits.panel, query * WIDTH, WIDTH), limit)
        queries |= signed(lanes != 0) << query
    return queries


@jit(inline=True)
def _screen(
    totals: Any,
    accumulation: int,
    power: float,
    rows: Packed,
    visits: Array,
    tile: Tile,
    hits: Hits,
    enough: int,
) -> tuple[int, int]:
    """Visit panels until `enough` pairs have hit; count the panels visited, and the hits."""
    step = n_hits = 0
    while n_hits < enough:
        step += _next_hit(totals, accumulation, power, rows, visits[step:], tile, hits.panel)
        if step == visits.size:
            break
        index, step = unsigned(visits[step]), step + 1
        ids = rows.ids[index]
        error_terms = rows.error_terms[index]
        queries = _mark_hits(rows, index, tile, hits)
        while queries:
            query, queries = unsigned(lowest_bit(queries)), queries & queries - 1
            slack = np.float32(2) * tile.error_terms[SLACK, query]
            spread = tile.error_terms[SPREAD, query]
            lanes = hits.masks[query]
            while lanes:
                lane, lanes, hit = unsigned(lowest_bit(lanes)), lanes & lanes - 1, unsigned(n_hits)
                hits.totals[hit] = hits.panel[query * unsigned(WIDTH) + lane]
                hits.widths[hit] = (
                    slack * error_terms[SLACK, lane] + error_terms[SPREAD, lane] + spread
                )
                hits.spots[hit], hits.queries[hit] = index * unsigned(WIDTH) + lane, query
                hits.rows[hit] = ids[lane]
                n_hits += ids[lane] >= 0
    return step, n_hits


_FLOATS, _WHOLE = float32[::1], int64[::1]
_SCREENS = Routines(
    types.UniTuple(int64, 2),
    float64,
    typeof(NOTHING),
    int32[::1],
    types.NamedTuple([uint8[::1], float32[:, ::1], _FLOATS, _FLOATS, _WHOLE], Tile),
    types.NamedTuple([_FLOATS, _FLOATS, _WHOLE, _WHOLE, _WHOLE, _FLOATS, _WHOLE], Hits),
    int64,
)
screen = _SCREENS.call


@cache
def screen_for(accumulation: int) -> int:
    """Give the address at which to `screen`, in a loop that is compiled for this term alone."""
    totals = {BYTE_PRODUCTS: _byte_products, BYTE_GAPS: _byte_gaps}.get(accumulation, _floats)

    def routine(
        power: float, rows: Packed, visits: Array, tile: Tile, hits: Hits, enough: int
    ) -> tuple[int, int]:
        return _screen(totals, signed(accumulation), power, rows, visits, tile, hits, enough)

    routine.__qualname__ = f"screen_{accumulation}"
    return _SCREENS.address_of(jit()(routine))
