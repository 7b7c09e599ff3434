"""The microkernel: six queries against one panel, held in twelve registers.

It runs from panel to panel, and lists the pairs whose total is within the query's limit. No matrix
of distances is ever written.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64, int32, int64, typeof, types, uint8

from ..._runtime import Array, Routines, jit, signed, unsigned
from ..._runtime.vectors.byte_ops import ARITHMETIC, whole_total
from ..._runtime.vectors.folds import fold_min, narrow_min
from ..._runtime.vectors.simd import (
    at_most,
    convert,
    exceeds,
    load,
    load_like,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
)
from .packing import NOTHING, SCALE, SLACK, SPREAD, START, WIDTH, Packed
from .terms import (
    BYTE_GAPS,
    BYTE_PRODUCTS,
    HIGHER,
    LARGEST,
    PRODUCT,
    add_word,
)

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
    marks: Array
    limits: Array  # float32: on the totals; NaN for a missing query
    tie_limits: Array  # float32: on the totals of rows above `last_rows`
    last_rows: Array
    offsets: Array  # float32, rounded down: for `mirror`


class Mirror(NamedTuple):
    """In a self-join, a pair also hits if its low is within the row's own ceiling."""

    ceilings: Array  # empty otherwise
    places: Array  # where each panel stands among all of them


class Hits(NamedTuple):
    """Pairs that got past the screen."""

    totals: Array  # float32
    widths: Array  # float32: how far above its low a pair's high lies
    spots: Array  # the row's lane, counted through all the panels
    queries: Array  # its place in the tile
    panel: Array  # float32: the latest panel's totals, query by query
    masks: Array  # the lanes of that panel that hit, for each query


@jit(inline=True)
def sums(
    term: int,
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
        t0 = add_word(term, power, t0, rows, tile, place)
        t1 = add_word(term, power, t1, rows, tile, place + to_next_query)
        t2 = add_word(term, power, t2, rows, tile, place + 2 * to_next_query)
        t3 = add_word(term, power, t3, rows, tile, place + 3 * to_next_query)
        t4 = add_word(term, power, t4, rows, tile, place + 4 * to_next_query)
        t5 = add_word(term, power, t5, rows, tile, place + 5 * to_next_query)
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
def _floats(term: Any, power: float, panel: Array, marks: Array, tile: Tile, out: Array) -> int:
    start, slack = load(marks, START * WIDTH, WIDTH), load(marks, SLACK * WIDTH, WIDTH)

    def begin(query: int) -> Any:
        return multiply_add(-slack, tile.marks[SLACK, query], start) if term == PRODUCT else start

    starts = begin(0), begin(1), begin(2), begin(3), begin(4), begin(5)
    job = panel, range(panel.size // (4 * WIDTH)), signed(WIDTH), tile.words, _from_word(0), starts
    t = sums(term, power, *job)
    hits = _save(t[0], 0, tile, out) | _save(t[1], 1, tile, out) | _save(t[2], 2, tile, out)
    if term in (HIGHER, LARGEST):
        # These need spare registers. In each of two passes, LLVM drops the unused totals.
        t = sums(term, power, *job)
    return hits | _save(t[3], 3, tile, out) | _save(t[4], 4, tile, out) | _save(t[5], 5, tile, out)


@jit(inline=True)
def _byte_gaps(term: int, power: float, panel: Array, marks: Array, tile: Tile, out: Array) -> int:
    """A lane takes eight bytes, so a panel is two halves of its rows, one after the other."""
    n_words, zero, hits = panel.size // (8 * WIDTH), splat(np.int64(0), _HALF), 0
    for half in range(2):
        words = range(half * n_words, (half + 1) * n_words)
        zeros = zero, zero, zero, zero, zero, zero
        t = sums(term, power, panel, words, signed(_HALF), tile.words, _from_word(0), zeros)
        start = load(marks, START * WIDTH + half * _HALF, _HALF)
        for query in range(TILE):
            total = convert(t[query], np.float32) + start
            store(out, query * WIDTH + half * _HALF, total)
            hits |= at_most(total, tile.limits[query])
    return hits


@jit(inline=True)
def _byte_products(
    term: int, power: float, panel: Array, marks: Array, tile: Tile, out: Array
) -> int:
    n_words, zero = panel.size // (4 * WIDTH), splat(np.int32(0), WIDTH)
    for query in range(TILE):
        store(out, query * WIDTH, zero)
    for first in range(0, n_words, BLOCK):
        top, words = first + first // BLOCK, range(first, min(first + BLOCK, n_words))

        def begin(query: int, top: int) -> Any:
            return splat(load_like(tile.words, top * TILE + query, np.int32(0)), zero)

        t = begin(0, top), begin(1, top), begin(2, top), begin(3, top), begin(4, top), begin(5, top)
        t = sums(term, power, panel, words, signed(WIDTH), tile.words, _from_word(top + 1), t)
        for query in range(TILE):
            store(out, query * WIDTH, load_like(out, query * WIDTH, zero) + whole_total(t[query]))

    start, slack = load(marks, START * WIDTH, WIDTH), load(marks, SLACK * WIDTH, WIDTH)
    scale, hits = load(marks, SCALE * WIDTH, WIDTH), 0
    for query in range(TILE):
        products = convert(load_like(out, query * WIDTH, zero), np.float32) * scale
        total = multiply_add(-slack, tile.marks[SLACK, query], start)
        hits |= _save(multiply_add(-products, tile.marks[SCALE, query], total), query, tile, out)
    return hits


@jit(inline=True)
def _mirrored(out: Array, query: int, tile: Tile, ceilings: Any) -> int:
    return at_most(load(out, query * WIDTH, WIDTH) + tile.offsets[query], ceilings)


@jit(inline=True)
def _ceilings(mirror: Mirror, index: int) -> Any:
    return convert(load(mirror.ceilings, mirror.places[index] * WIDTH, WIDTH), np.float32)


@jit(inline=True)
def _next_hit(
    totals: Any,
    term: int,
    power: float,
    rows: Packed,
    visits: Array,
    tile: Tile,
    mirror: Mirror,
    out: Array,
) -> int:
    for step in range(visits.size):
        index = unsigned(visits[step])
        hits = totals(term, power, rows.words[index], rows.marks[index], tile, out)
        if mirror.ceilings.size:
            ceilings = _ceilings(mirror, index)
            for query in range(TILE):
                hits |= _mirrored(out, query, tile, ceilings)
        if hits:
            return step
    return visits.size


@jit(inline=True)
def _mark_hits(rows: Packed, index: int, tile: Tile, mirror: Mirror, hits: Hits) -> int:
    """Fill in the masks of the latest panel, with no branch; give a bit for each that is set."""
    lowest_row, queries = rows.ids[index, 0], 0
    for query in range(TILE):
        limit, tie_limit = tile.limits[query], tile.tie_limits[query]
        limit = tie_limit if lowest_row > tile.last_rows[query] else limit
        lanes = at_most(load(hits.panel, query * WIDTH, WIDTH), limit)
        if mirror.ceilings.size:
            lanes |= _mirrored(hits.panel, query, tile, _ceilings(mirror, index))
        hits.masks[query] = lanes
        queries |= signed(lanes != 0) << query
    return queries


@jit(inline=True)
def _note_best(rows: Packed, index: int, tile: Tile, hits: Hits) -> None:
    """Keep each lane's lowest sum of a total and its width, for each query."""
    marks = rows.marks[index]
    if rows.ids[index, WIDTH - 1] < 0:  # padding repeats a row
        return
    slack, spread = load(marks, SLACK * WIDTH, WIDTH), load(marks, SPREAD * WIDTH, WIDTH)
    for query in range(TILE):
        widths = multiply_add(
            slack + slack, tile.marks[SLACK, query], spread + tile.marks[SPREAD, query]
        )
        highs = load(hits.panel, query * WIDTH, WIDTH) + widths
        store(hits.totals, query * WIDTH, minimum(highs, load(hits.totals, query * WIDTH, WIDTH)))


@jit(inline=True)
def kth_best(hits: Hits, query: int, k: int) -> float:
    """Give the k-th lowest of what `collect` noted, rounded up. Each lane stands for a row."""
    best = load(hits.totals, query * WIDTH, WIDTH)
    n_above = splat(0, best)
    for lane in range(WIDTH):
        n_above = n_above + exceeds(splat(hits.totals[query * WIDTH + lane], best), best)
    kth = fold_min(maximum((exceeds(n_above, WIDTH - k) - 0.5) * math.inf, best))
    return kth + abs(kth) * 2.0**-21


@jit(inline=True)
def _collect(
    totals: Any,
    term: int,
    power: float,
    rows: Packed,
    visits: Array,
    tile: Tile,
    mirror: Mirror,
    hits: Hits,
    enough: int,
) -> tuple[int, int]:
    """Visit panels until `enough` pairs have hit; count the panels visited, and the hits.

    If none are wanted, visit all and only note the best of each lane.
    """
    step = n_hits = 0
    while n_hits < max(enough, 1):
        step += _next_hit(totals, term, power, rows, visits[step:], tile, mirror, hits.panel)
        if step == visits.size:
            break
        index, step = unsigned(visits[step]), step + 1
        if enough == 0:
            _note_best(rows, index, tile, hits)
            continue
        ids = rows.ids[index]
        marks = rows.marks[index]
        queries = _mark_hits(rows, index, tile, mirror, hits)
        while queries:
            query, queries = unsigned(lowest_bit(queries)), queries & queries - 1
            slack, spread = np.float32(2) * tile.marks[SLACK, query], tile.marks[SPREAD, query]
            lanes = hits.masks[query]
            while lanes:
                lane, lanes, hit = unsigned(lowest_bit(lanes)), lanes & lanes - 1, unsigned(n_hits)
                hits.totals[hit] = hits.panel[query * unsigned(WIDTH) + lane]
                hits.widths[hit] = slack * marks[SLACK, lane] + marks[SPREAD, lane] + spread
                hits.spots[hit], hits.queries[hit] = index * unsigned(WIDTH) + lane, query
                n_hits += ids[lane] >= 0
    return step, n_hits


_FLOATS, _WHOLE = float32[::1], int64[::1]
_COLLECTORS = Routines(
    types.UniTuple(int64, 2),
    float64,
    typeof(NOTHING),
    int32[::1],
    types.NamedTuple([uint8[::1], float32[:, ::1], _FLOATS, _FLOATS, _WHOLE, _FLOATS], Tile),
    types.NamedTuple([float64[::1], int32[::1]], Mirror),
    types.NamedTuple([_FLOATS, _FLOATS, _WHOLE, _WHOLE, _FLOATS, _WHOLE], Hits),
    int64,
)
collect = _COLLECTORS.call


@cache
def collector(term: int) -> int:
    """Give the address at which to `collect`, in a loop that is compiled for this term alone."""
    totals = {BYTE_PRODUCTS: _byte_products, BYTE_GAPS: _byte_gaps}.get(term, _floats)

    def routine(
        power: float,
        rows: Packed,
        visits: Array,
        tile: Tile,
        mirror: Mirror,
        hits: Hits,
        enough: int,
    ) -> tuple[int, int]:
        return _collect(totals, signed(term), power, rows, visits, tile, mirror, hits, enough)

    routine.__qualname__ = f"collect_{term}"
    return _COLLECTORS.address_of(jit()(routine))
