"""The scan's parallel kernel, which takes the queries over the panels, tile by tile.

A task is a block of queries. It goes over the panels a *slab* at a time, and every tile of the
block passes over one slab before the next is read, so that the slab stays in the L2 cache. The hits
of a tile go to the queries' shortlists.
"""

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
from ..exact.rows import prefetch_row
from ..exact.ties import first_allowed_copy
from .packing import N_ERROR_TERMS, SCALE, SLACK, SPREAD, START, WIDTH, Packed
from .shortlist import (
    ConfirmSpace,
    ExactInputs,
    Shortlists,
    add_hit,
    allocate_confirm_space,
    confirm_space_of,
    settle,
)
from .tile import TILE_QUERIES, Hits, Tile, call_screen

FINE_LANES = 16  # fine codes are padded to a multiple of so many words
N_HITS, N_CONFIRMED = range(2)  # the columns of `SweepScratch.counters`

# The tile returns after so many hits, so that its limits can be lowered. A second check wants more
# of them, since it prefetches the rows of later hits.
_ENOUGH_HITS = 14
_ENOUGH_HITS_FOR_SECOND_CHECK = 48
_MAX_HITS = _ENOUGH_HITS_FOR_SECOND_CHECK + TILE_QUERIES * WIDTH
_HITS_PREFETCHED = 4
_BIAS = ARITHMETIC.bias


class Codes(NamedTuple):
    """Packed rows, or packed queries."""

    coarse: Packed  # for the tile
    fine: Packed  # byte codes of width 1, for a second check of each hit; or NOT_PACKED


class Itinerary(NamedTuple):
    """The panels to visit, in order."""

    panels: Array
    # Empty if every query visits all of them. Otherwise, tile t visits only
    # ``panels[starts[t]:starts[t + 1]]``, and each task is one tile.
    starts: Array = np.empty(0, np.int32)


class SweepJob(NamedTuple):
    """Task t takes query block ``t // n_parts`` over part ``t % n_parts`` of the panels."""

    rows: Codes
    queries: Codes
    itinerary: Itinerary
    screen_address: int
    power: float  # to which the tile raises differences
    queries_per_task: int
    n_parts: int  # each part has lists of its own
    panels_per_slab: int
    is_last: bool  # whether no launch follows


# The arrays of `Hits` and `Tile` share two allocations, which keeps a small search quick to start.
_TOTALS, _WIDTHS, _PANEL_TOTALS, _LIMITS, _TIE_LIMITS = range(5)  # in `SweepScratch.floats`
_POSITIONS, _ROWS, _QUERIES, _LANE_BITS, _KTH_ROWS = range(5)  # in `SweepScratch.integers`


class SweepScratch(NamedTuple):
    """Space to work in, with a leading axis over the workers."""

    floats: Array  # float32
    integers: Array  # int64
    confirming: ConfirmSpace
    counters: Array  # N_HITS and N_CONFIRMED


def allocate_scratch(n_workers: int, n_features: int, lists: Shortlists) -> SweepScratch:
    """Allocate the space, with padding that keeps workers off each other's cache lines."""
    return SweepScratch(
        floats=aligned_zeros((n_workers, 5, ceil_div(_MAX_HITS + 1, 16) * 16), np.float32),
        integers=np.zeros((n_workers, 5, _MAX_HITS + 8), np.int64),
        confirming=allocate_confirm_space(n_workers, n_features, lists),
        counters=np.zeros((n_workers, 16), np.int64),
    )


@jit(inline=True)
def _set_limits(tile: Tile, offsets: Array, lists: Shortlists, indices: Array, slot: int) -> None:
    """Turn the thresholds of a tile's queries, from `slot` on, into limits on their totals.

    Rounding a limit to float32 loses no row, since the totals are float32 too.
    """
    for i in range(TILE_QUERIES):
        if i < offsets.size:
            threshold = lists.thresholds[slot + i]
            tile.limits[i] = threshold - offsets[i]
            tile.tie_limits[i] = min(threshold, lists.tie_thresholds[slot + i]) - offsets[i]
            tile.kth_rows[i] = indices[slot + i, -1]
        else:
            tile.limits[i] = math.nan
            tile.tie_limits[i] = math.nan


@jit(internal=True)
def _second_check(rows: Packed, queries: Packed, first_query: int, hits: Hits, n_hits: int) -> None:
    """Replace the total and the width of each hit by tighter ones, from the fine codes."""
    zero = splat(np.int32(0), FINE_LANES)
    n_words = rows.words.shape[1] // 4
    # The products come first, while the rows' error terms are on their way to the cache.
    for hit in range(n_hits):
        prefetch_row(rows.words, hits.positions[min(hit + _HITS_PREFETCHED, n_hits - 1)])
        position = hits.positions[hit]
        query = first_query + hits.queries[hit]
        products = zero
        for j in range(n_words // FINE_LANES):
            row_words = load_like(rows.words, position * n_words + j * FINE_LANES, zero)
            query_words = load_like(queries.words, query * n_words + j * FINE_LANES, zero)
            products = products + whole_total(add_byte_products(zero, row_words, query_words))
        prefetch(rows.error_terms, N_ERROR_TERMS * position)
        # In fine codes, a query's start is the sum of its codes, which cancels the rows' bias.
        sum_of_codes = int(queries.error_terms[unsigned(query), START, 0])
        hits.totals[hit] = fold_sum(products) - _BIAS * sum_of_codes
    for hit in range(n_hits):
        row_terms = rows.error_terms[unsigned(hits.positions[hit])]
        query_terms = queries.error_terms[unsigned(first_query + hits.queries[hit])]
        slack = row_terms.flat[SLACK] * query_terms.flat[SLACK]
        product = hits.totals[hit] * row_terms.flat[SCALE] * query_terms.flat[SCALE]
        hits.totals[hit] = row_terms.flat[START] - slack - product
        hits.widths[hit] = slack + slack + row_terms.flat[SPREAD] + query_terms.flat[SPREAD]


@jit(inline=True)
def _keep_allowed(hits: Hits, n_hits: int, collector: Collector, next_copy: Array) -> int:
    """Drop the hits whose row has no allowed copy, and count the others."""
    n_kept = unsigned(0)
    for hit in range(n_hits):
        row = first_allowed_copy(collector, hits.rows[hit], next_copy)
        hits.totals[n_kept] = hits.totals[hit]
        hits.widths[n_kept] = hits.widths[hit]
        hits.positions[n_kept] = hits.positions[hit]
        hits.queries[n_kept] = hits.queries[hit]
        hits.rows[n_kept] = row
        n_kept += unsigned(row >= 0)  # avoids a branch: the next hit overwrites a dropped one
    return signed(n_kept)


@jit(inline=True)
def _panels_of_task(itinerary: Itinerary, block: int, part: int, n_parts: int) -> slice:
    if itinerary.starts.size:
        return slice(itinerary.starts[block], itinerary.starts[block + 1])
    n_panels = itinerary.panels.size
    return slice(n_panels * part // n_parts, n_panels * (part + 1) // n_parts)


class _Worker(NamedTuple):
    """The arguments of `sweep`, with one worker's part of the scratch space."""

    job: SweepJob
    exact: ExactInputs
    lists: Shortlists
    collector: Collector
    floats: Array
    integers: Array
    confirming: ConfirmSpace
    counters: Array


@jit(inline=True)
def _hits_in(floats: Array, integers: Array) -> Hits:
    return Hits(
        totals=floats[_TOTALS],
        widths=floats[_WIDTHS],
        positions=integers[_POSITIONS],
        rows=integers[_ROWS],
        queries=integers[_QUERIES],
        panel_totals=floats[_PANEL_TOTALS],
        lane_bits=integers[_LANE_BITS],
    )


@jit(inline=True)
def _tile_at(job: SweepJob, first_query: int, floats: Array, integers: Array) -> Tile:
    tiles = job.queries.coarse
    return Tile(
        words=tiles.words[first_query // TILE_QUERIES],
        error_terms=tiles.error_terms[first_query // TILE_QUERIES],
        power=job.power,
        limits=floats[_LIMITS],
        tie_limits=floats[_TIE_LIMITS],
        kth_rows=integers[_KTH_ROWS],
    )


@jit(inline=True)
def _pass_tile_over_slab(worker: _Worker, first_query: int, first_slot: int, slab: Array) -> None:
    """Screen some panels for the tile that starts at a query, and shortlist the hits."""
    job = worker.job
    collector = worker.collector
    hits = _hits_in(worker.floats, worker.integers)
    tile = _tile_at(job, first_query, worker.floats, worker.integers)
    offsets = job.queries.coarse.offsets[first_query : worker.exact.query_ids.size]
    has_second_check = job.rows.fine.ids.size > 0
    enough_hits = _ENOUGH_HITS_FOR_SECOND_CHECK if has_second_check else _ENOUGH_HITS
    upper_growth = worker.exact.bound.growth**2
    while slab.size:
        _set_limits(tile, offsets, worker.lists, collector.indices, first_slot)
        # This calls `screen` in tile.py, as compiled for the term of this scan.
        n_visited, n_hits = call_screen(
            job.screen_address, job.rows.coarse, slab, tile, hits, enough_hits
        )
        slab = slab[n_visited:]
        if collector.allowed.size:
            n_hits = _keep_allowed(hits, n_hits, collector, worker.exact.ties.next_copy)
        if n_hits and has_second_check:
            _second_check(job.rows.fine, job.queries.fine, first_query, hits, n_hits)

        worker.counters[N_HITS] += n_hits
        for hit in range(unsigned(n_hits)):
            query = unsigned(hits.queries[hit])
            slot = first_slot + signed(query)
            lower = hits.totals[hit] + offsets[query]
            upper = (lower + hits.widths[hit]) * upper_growth
            if add_hit(worker.lists, slot, lower, upper, hits.rows[hit]):
                worker.counters[N_CONFIRMED] += settle(
                    worker.lists, slot, worker.exact, collector, worker.confirming, boolean(False)
                )


@Parallel
@jit(internal=True)
def sweep(
    number: int,
    queue: Array,
    job: SweepJob,
    exact: ExactInputs,
    lists: Shortlists,
    collector: Collector,
    scratch: SweepScratch,
) -> None:
    """Take blocks of queries over their panels until no task is left.

    As for any `Parallel` kernel, the caller passes the numbers of tasks and of workers in place of
    the first two arguments, which are this worker's number and the queue.
    """
    worker = _Worker(
        job=job,
        exact=exact,
        lists=lists,
        collector=collector,
        floats=scratch.floats[number],
        integers=scratch.integers[number],
        confirming=confirm_space_of(scratch.confirming, number),
        counters=scratch.counters[number],
    )
    n_queries = exact.query_ids.size

    def finish_lists(first_slot: int, n_lists: int) -> None:
        for slot in range(first_slot, first_slot + n_lists):
            n_confirmed = settle(lists, slot, exact, collector, worker.confirming, boolean(True))
            worker.counters[N_CONFIRMED] += n_confirmed

    for task in claim(queue):
        block, part = divmod(task, job.n_parts)
        start = block * job.queries_per_task
        stop = min(start + job.queries_per_task, n_queries)
        panels = job.itinerary.panels[_panels_of_task(job.itinerary, block, part, job.n_parts)]
        # A task with no panels still gets one empty slab, after which its lists are finished.
        for slab_start in range(0, max(panels.size, 1), job.panels_per_slab):
            slab_stop = slab_start + job.panels_per_slab
            for first_query in range(start, stop, TILE_QUERIES):
                first_slot = part * n_queries + first_query
                _pass_tile_over_slab(worker, first_query, first_slot, panels[slab_start:slab_stop])
                if job.is_last and slab_stop >= panels.size:
                    # Now, while the tile's shortlists are still in the cache.
                    finish_lists(first_slot, min(TILE_QUERIES, stop - first_query))
