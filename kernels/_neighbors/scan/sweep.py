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
from ..exact.rows import fetch
from ..selection import Found
from .packing import SCALE, SLACK, SPREAD, START, WIDTH, Packed
from .shortlist import Desk, Exact, Shortlists, admit, empty_desks, settle
from .tile import FEW_HITS, MANY_HITS, MAX_HITS, TILE, Hits, Mirror, Tile, collect, kth_best

FINE_LANES = 16  # words, to a multiple of which fine codes are padded
_BIAS = ARITHMETIC.bias
N_HITS, N_CONFIRMED = range(2)
NO_TURN = -1
_HITS_AHEAD = 4


class Side(NamedTuple):
    """Packed rows, or packed queries."""

    coarse: Packed
    fine: Packed  # byte codes, lane by lane, for a second check of each hit; or empty


class Visits(NamedTuple):
    """The panels to visit."""

    panels: Array
    places: Array  # where each packed panel stands among all of them
    starts: Array  # in `panels`, if each block of queries visits panels of its own; or empty


class Tasks(NamedTuple):
    """Task t takes block ``t // n_parts`` of the queries over part ``t % n_parts`` of the panels.

    Each part has lists of its own. In a turn of a self-join, task t takes block t over part
    ``(t + turn) % n_parts`` instead, so that no two tasks touch one list from either side.
    """

    n_queries: int
    block: int
    n_parts: int = 1
    first_slot: int = 0
    turn: int = NO_TURN
    is_last: bool = False
    only_seeds: bool = False  # whether to set the ceilings from these panels, and list no row


class Scratch(NamedTuple):
    """Space to work in, with a leading axis over the workers."""

    floats: Array  # float32, for `Tile` and `Hits`
    whole: Array  # int64, for the same
    desks: Desk
    tallies: Array  # N_HITS and N_CONFIRMED


def empty_scratch(n_workers: int, n_features: int, lists: Shortlists) -> Scratch:
    """Allocate the space, padded so that workers share no cache line."""
    return Scratch(
        aligned_zeros((n_workers, 6, ceil_div(MAX_HITS + 1, 16) * 16), np.float32),
        np.zeros((n_workers, 4, MAX_HITS + 8), np.int64),
        empty_desks(n_workers, n_features, lists),
        np.zeros((n_workers, 16), np.int64),
    )


@jit(inline=True)
def _set_limits(
    tile: Tile, offsets: Array, size: int, lists: Shortlists, found: Found, slot: int
) -> None:
    """Rounding a limit to float32 loses nothing, since the totals are float32 too."""
    for i in range(TILE):
        if i < size:
            ceiling, offset = lists.ceilings[slot + i], offsets[i]
            tile.limits[i], tile.last_rows[i] = ceiling - offset, found.indices[slot + i, -1]
            tile.tie_limits[i] = min(ceiling, lists.tie_ceilings[slot + i]) - offset
            tile.offsets[i] = offset - abs(offset) * 2.0**-22 - 2.0**-120
        else:
            tile.limits[i] = tile.tie_limits[i] = tile.offsets[i] = math.nan


@jit(internal=True)
def _check_again(rows: Packed, queries: Packed, top: int, hits: Hits, n_hits: int) -> None:
    """Replace the total and the width of each hit by those of its fine codes."""
    zero = splat(np.int32(0), FINE_LANES)
    for hit in range(-_HITS_AHEAD, n_hits):
        if hit + _HITS_AHEAD < n_hits:
            fetch(rows.words, hits.spots[hit + _HITS_AHEAD])
            prefetch(rows.marks, 4 * hits.spots[hit + _HITS_AHEAD])
        if hit < 0:
            continue
        row, query = unsigned(hits.spots[hit]), unsigned(top + hits.queries[hit])
        a, b, products = rows.words[row], queries.words[query], zero
        for j in range(0, a.size // 4, FINE_LANES):
            step = add_byte_products(zero, load_like(a, j, zero), load_like(b, j, zero))
            products = products + whole_total(step)
        ours, theirs = rows.marks[row], queries.marks[query]
        slack = ours[SLACK, 0] * theirs[SLACK, 0]
        whole = fold_sum(products) - _BIAS * int(theirs[START, 0])
        product = np.float32(whole) * ours[SCALE, 0] * theirs[SCALE, 0]
        hits.totals[hit] = ours[START, 0] - slack - product
        hits.widths[hit] = slack + slack + ours[SPREAD, 0] + theirs[SPREAD, 0]


@Parallel
@jit(internal=True)
def sweep(
    worker: int,
    queue: Array,
    tasks: Tasks,
    kernel: tuple[int, float, int],
    rows: Side,
    visits: Visits,
    queries: Side,
    exact: Exact,
    lists: Shortlists,
    found: Found,
    scratch: Scratch,
) -> None:
    """Pass the queries over some panels, by a `kernel`'s collector and power and in its slabs."""
    collector, power, slab_size = kernel
    floats, whole, tallies = scratch.floats[worker], scratch.whole[worker], scratch.tallies[worker]
    d, tiles = scratch.desks, queries.coarse
    desk = Desk(d.due[worker], d.query[worker], d.picked[worker], d.wide[worker], d.gaps[worker])
    hits = Hits(floats[0], floats[1], whole[0], whole[1], floats[2], whole[2])
    is_join, n_parts, growth = tasks.turn != NO_TURN, tasks.n_parts, exact.bound.growth**2
    mirror = Mirror(lists.ceilings[: lists.ceilings.size if is_join else 0], visits.places)
    enough = 0 if tasks.only_seeds else MANY_HITS if rows.fine.ids.size else FEW_HITS
    for task in claim(queue):
        block, part = (task, (task + tasks.turn) % n_parts) if is_join else divmod(task, n_parts)
        base = tasks.first_slot + (0 if is_join else part * tasks.n_queries)
        first, last = block * tasks.block, min((block + 1) * tasks.block, tasks.n_queries)
        n_panels = visits.panels.size
        share = visits.panels[n_panels * part // n_parts : n_panels * (part + 1) // n_parts]
        if visits.starts.size:
            share = visits.panels[visits.starts[block] : visits.starts[block + 1]]
        for start in range(0, share.size, slab_size):
            for top in range(first, last, TILE):
                words, marks = tiles.words[top // TILE], tiles.marks[top // TILE]
                offsets = tiles.offsets[top:]
                tile = Tile(words, marks, floats[3], floats[4], whole[3], floats[5])
                slab = share[start : start + slab_size]
                for lane in range(TILE * WIDTH if tasks.only_seeds else 0):
                    hits.totals[lane] = math.inf
                while slab.size:
                    _set_limits(tile, offsets, last - top, lists, found, base + top)
                    n_visited, n_hits = collect(
                        collector, power, rows.coarse, slab, tile, mirror, hits, enough
                    )
                    slab = slab[n_visited:]
                    tallies[N_HITS] += n_hits
                    if n_hits and rows.fine.ids.size:
                        _check_again(rows.fine, queries.fine, top, hits, n_hits)
                    for hit in range(n_hits):
                        spot, i = unsigned(hits.spots[hit]), unsigned(hits.queries[hit])
                        low, slot = hits.totals[hit] + offsets[i], base + top + signed(i)
                        high, row = (low + hits.widths[hit]) * growth, rows.coarse.ids.flat[spot]
                        for side in range(2 if is_join else 1):
                            if side:
                                place = visits.places[spot // unsigned(WIDTH)]
                                slot, row = place * WIDTH + signed(spot) % WIDTH, exact.picks[slot]
                            if admit(lists, slot, low, high, row):
                                tallies[N_CONFIRMED] += settle(
                                    lists, slot, exact, found, desk, boolean(False)
                                )
                for j in range(min(TILE, last - top) if tasks.only_seeds else 0):
                    high = (kth_best(hits, j, found.indices.shape[1]) + offsets[j]) * growth
                    lists.ceilings[base + top + j] = min(lists.ceilings[base + top + j], high)
        if tasks.is_last:
            for slot in range(base + first, base + last):
                tallies[N_CONFIRMED] += settle(lists, slot, exact, found, desk, tasks.is_last)
