"""The scan's kernel: takes blocks of queries over the panels, a cache-sized slab at a time."""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    aligned_zeros,
    boolean,
    ceil_div,
    claim,
    jit,
    signed,
    unsigned,
)
from ..._runtime.vectors.byte_ops import ARITHMETIC, add_byte_products, whole_total
from ..._runtime.vectors.folds import fold_sum
from ..._runtime.vectors.simd import load_like, prefetch, splat
from ..collectors import Collector
from ..exact.rows import fetch
from ..exact.ties import first_allowed
from .packing import SCALE, SLACK, SPREAD, START, Packed
from .shortlist import Buffers, Exact, Shortlists, admit, empty_buffers, settle
from .tile import FEW_HITS, MANY_HITS, MAX_HITS, TILE, Hits, Tile, screen

FINE_LANES = 16  # words, to a multiple of which fine codes are padded
_BIAS = ARITHMETIC.bias
N_HITS, N_CONFIRMED = range(2)
_HITS_AHEAD = 4


class Side(NamedTuple):
    """Packed rows, or packed queries."""

    coarse: Packed
    fine: Packed  # byte codes, lane by lane, for a second check of each hit; or empty


class Visits(NamedTuple):
    """The panels to visit."""

    panels: Array
    starts: Array = np.empty(0, np.int32)  # in `panels`, if each tile has its own


class Tasks(NamedTuple):
    """Task t takes block ``t // n_parts`` of the queries over part ``t % n_parts`` of the panels.

    Each part has lists of its own.
    """

    block: int
    n_parts: int
    routine: int  # the address at which to `screen`
    power: float
    slab: int  # panels, which stay in L2 while a block passes
    is_last: bool = True


class Scratch(NamedTuple):
    """Space to work in, with a leading axis over the workers."""

    floats: Array  # float32, for `Tile` and `Hits`
    whole: Array  # int64, for the same
    buffers: Buffers
    tallies: Array  # N_HITS and N_CONFIRMED


def empty_scratch(n_workers: int, n_features: int, lists: Shortlists) -> Scratch:
    """Allocate the space, padded so that workers share no cache line."""
    return Scratch(
        aligned_zeros((n_workers, 5, ceil_div(MAX_HITS + 1, 16) * 16), np.float32),
        np.zeros((n_workers, 5, MAX_HITS + 8), np.int64),
        empty_buffers(n_workers, n_features, lists),
        np.zeros((n_workers, 16), np.int64),
    )


@jit(inline=True)
def _set_limits(
    tile: Tile, offsets: Array, size: int, lists: Shortlists, collector: Collector, slot: int
) -> None:
    """Rounding a limit to float32 loses nothing, since the totals are float32 too."""
    for i in range(TILE):
        if i < size:
            threshold, offset = lists.thresholds[slot + i], offsets[i]
            tile.limits[i], tile.last_rows[i] = threshold - offset, collector.indices[slot + i, -1]
            tile.tie_limits[i] = min(threshold, lists.tie_thresholds[slot + i]) - offset
        else:
            tile.limits[i] = tile.tie_limits[i] = math.nan


@jit(internal=True)
def _check_again(rows: Packed, queries: Packed, top: int, hits: Hits, n_hits: int) -> None:
    """Replace the total and the width of each hit by those of its fine codes."""
    zero, n_words = splat(np.int32(0), FINE_LANES), rows.words.shape[1] // 4
    for hit in range(n_hits):
        fetch(rows.words, hits.spots[min(hit + _HITS_AHEAD, n_hits - 1)])
        row, query, products = hits.spots[hit], top + hits.queries[hit], zero
        for j in range(n_words // FINE_LANES):
            a = load_like(rows.words, row * n_words + j * FINE_LANES, zero)
            b = load_like(queries.words, query * n_words + j * FINE_LANES, zero)
            products = products + whole_total(add_byte_products(zero, a, b))
        prefetch(rows.error_terms, 4 * row)
        sum_of_codes = int(queries.error_terms[unsigned(query), START, 0])
        hits.totals[hit] = fold_sum(products) - _BIAS * sum_of_codes
    for hit in range(n_hits):
        ours = rows.error_terms[unsigned(hits.spots[hit])]
        theirs = queries.error_terms[unsigned(top + hits.queries[hit])]
        slack = ours.flat[SLACK] * theirs.flat[SLACK]
        product = hits.totals[hit] * ours.flat[SCALE] * theirs.flat[SCALE]
        hits.totals[hit] = ours.flat[START] - slack - product
        hits.widths[hit] = slack + slack + ours.flat[SPREAD] + theirs.flat[SPREAD]


@jit(inline=True)
def _drop_disallowed(hits: Hits, n_hits: int, collector: Collector, next_copy: Array) -> int:
    n_kept = unsigned(0)
    for hit in range(n_hits):
        row = first_allowed(collector, hits.rows[hit], next_copy)
        hits.totals[n_kept], hits.widths[n_kept] = hits.totals[hit], hits.widths[hit]
        hits.spots[n_kept], hits.queries[n_kept] = hits.spots[hit], hits.queries[hit]
        hits.rows[n_kept], n_kept = row, n_kept + unsigned(row >= 0)
    return signed(n_kept)


@Parallel
@jit(internal=True)
def sweep(
    worker: int,
    queue: Array,
    tasks: Tasks,
    rows: Side,
    visits: Visits,
    queries: Side,
    exact: Exact,
    lists: Shortlists,
    collector: Collector,
    scratch: Scratch,
) -> None:
    """Pass the queries over some panels."""
    floats, whole, tallies = scratch.floats[worker], scratch.whole[worker], scratch.tallies[worker]
    b, tiles, n_queries = scratch.buffers, queries.coarse, exact.picks.size
    buffers = Buffers(
        b.due[worker], b.query[worker], b.picked[worker], b.wide[worker], b.gaps[worker]
    )
    hits = Hits(floats[0], floats[1], whole[0], whole[1], whole[2], floats[2], whole[3])
    enough, growth = MANY_HITS if rows.fine.ids.size else FEW_HITS, exact.bound.growth**2

    def pass_tile(top: int, slot: int, slab: Array) -> None:
        words, error_terms = tiles.words[top // TILE], tiles.error_terms[top // TILE]
        tile = Tile(words, error_terms, floats[3], floats[4], whole[4])
        offsets = tiles.offsets[top:]
        while slab.size:
            _set_limits(tile, offsets, n_queries - top, lists, collector, slot)
            n_visited, n_hits = screen(
                tasks.routine, tasks.power, rows.coarse, slab, tile, hits, enough
            )
            slab = slab[n_visited:]
            if collector.allowed.size:
                n_hits = _drop_disallowed(hits, n_hits, collector, exact.ties.next_copy)
            if n_hits and rows.fine.ids.size:
                _check_again(rows.fine, queries.fine, top, hits, n_hits)
            tallies[N_HITS] += n_hits
            for hit in range(unsigned(n_hits)):
                i = unsigned(hits.queries[hit])
                lower, own = hits.totals[hit] + offsets[i], slot + signed(i)
                if admit(lists, own, lower, (lower + hits.widths[hit]) * growth, hits.rows[hit]):
                    tallies[N_CONFIRMED] += settle(
                        lists, own, exact, collector, buffers, boolean(False)
                    )

    for task in claim(queue):
        (block, part), n_panels = divmod(task, tasks.n_parts), visits.panels.size
        first, last = block * tasks.block, min((block + 1) * tasks.block, n_queries)
        start, stop = n_panels * part // tasks.n_parts, n_panels * (part + 1) // tasks.n_parts
        if visits.starts.size:
            start, stop = visits.starts[block], visits.starts[block + 1]
        for slab in range(start, max(stop, start + 1), tasks.slab):
            end = min(slab + tasks.slab, stop)
            for top in range(first, last, TILE):
                slot = part * n_queries + top
                pass_tile(top, slot, visits.panels[slab:end])
                is_done = tasks.is_last and end == stop  # and its shortlists are still in cache
                for own in range(slot, slot + min(TILE, last - top) * is_done):
                    tallies[N_CONFIRMED] += settle(lists, own, exact, collector, buffers, is_done)
