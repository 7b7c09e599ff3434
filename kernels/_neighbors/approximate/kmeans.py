"""Learns the centres of the cells by k-means, and assigns rows to them.

Rows are assigned by the scores of `routing`, so a row's cell is the same on every CPU, and is the
first cell that the row would visit as a query.
"""

import math

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    ceil_div,
    claim,
    in_chunks,
    jit,
    paced,
    unsigned,
    worth_waking,
)
from ..._runtime.vectors.simd import at_most, load, lowest_bit
from ..exact.rows import RawRows, prefetch_row, read_row
from ..scan.packing import WIDTH
from ..scan.tile import TILE_QUERIES
from .routing import (
    Frame,
    Router,
    TileSpace,
    add_to_tile,
    allocate_tile_space,
    length_of,
    lowest_above,
    make_router,
    score_cells,
    tile_space_of,
    to_point,
)

# For each iteration, the rows that it reads for each cell. Early iterations move the centres so far
# that a few rows show the way.
_BATCH_ROWS_PER_CELL = 10, 10, 20, 20, 20, 40
_MIN_MEMBERS = 3  # a centre with fewer members would be little more than a copy of a row
_ROWS_PER_TASK = 16 * TILE_QUERIES
_CELLS_PER_CHUNK = 128
_ROWS_PREFETCHED = 2
_PRODUCTS_IN_FIRST_CHUNK = 1 << 32


@jit(inline=True)
def _nearest_cell(scores: Array) -> int:
    lowest = lowest_above(scores, np.float32(-math.inf))
    for first_cell in range(0, scores.size, WIDTH):
        lanes = at_most(load(scores, first_cell, WIDTH), lowest)
        if lanes:
            return first_cell + lowest_bit(lanes)
    return 0


@Parallel
@jit(internal=True)
def _assign(
    worker: int,
    queue: Array,
    rows: RawRows,
    ids: Array,
    router: Router,
    tiles: TileSpace,
    all_scores: Array,
    cells: Array,
) -> None:
    tile = tile_space_of(tiles, worker)
    for task in claim(queue):
        stop = min((task + 1) * _ROWS_PER_TASK, ids.size)
        for start in range(task * _ROWS_PER_TASK, stop, TILE_QUERIES):
            scores = all_scores[worker, : stop - start]
            for position in range(len(scores)):
                upcoming = min(start + position + TILE_QUERIES, ids.size - 1)
                prefetch_row(rows.data, ids[upcoming])
                read_row(rows, ids[start + position], tile.row)
                add_to_tile(router, tile, position)
            score_cells(router, tile, scores)
            for position in range(len(scores)):
                cells[start + position] = _nearest_cell(scores[position])


def _nearest_cells(rows: RawRows, ids: Array, router: Router, n_threads: int) -> Array:
    """Give the cell of each listed row."""
    n_workers = worth_waking(n_threads, len(ids) * router.words.size / 32)
    tiles = allocate_tile_space(n_workers, rows.n_features)
    scores = np.empty((n_workers, TILE_QUERIES, router.starts.size), np.float32)
    cells = np.empty(len(ids), np.int32)
    for chunk in paced(len(ids), _PRODUCTS_IN_FIRST_CHUNK // router.words.size, len(ids)):
        n_tasks = ceil_div(chunk.stop - chunk.start, _ROWS_PER_TASK)
        _assign(n_tasks, n_workers, rows, ids[chunk], router, tiles, scores, cells[chunk])
    return cells


def assign_all(rows: RawRows, centres: Array, frame: Frame, n_threads: int) -> Array:
    """Give the cell of every row."""
    every_row = np.arange(len(rows.data), dtype=np.int32)
    return _nearest_cells(rows, every_row, make_router(centres, frame), n_threads)


@jit()
def _add_points(
    rows: RawRows, ids: Array, cells: Array, frame: Frame, tiles: TileSpace, sums: Array
) -> None:
    tile = tile_space_of(tiles, 0)
    for i in range(ids.size):
        prefetch_row(rows.data, ids[min(i + _ROWS_PREFETCHED, ids.size - 1)])
        read_row(rows, ids[i], tile.row)
        to_point(tile.row, frame, tile.point)
        total = sums[cells[i]]
        for j in range(unsigned(total.size)):
            total[j] += tile.point[j]


def _mean_points(
    rows: RawRows, ids: Array, cells: Array, counts: Array, frame: Frame, n_threads: int
) -> Array:
    """Give the mean point of each cell, from the listed rows, their cells, and the counts."""
    starts = np.append(0, np.cumsum(counts))
    by_cell = np.argsort(cells, kind="stable")
    means = np.empty((len(counts), rows.n_features), np.float32)

    def average(some_cells: slice) -> None:
        members = by_cell[starts[some_cells.start] : starts[some_cells.stop]]
        sums = np.zeros(means[some_cells].shape)
        tiles = allocate_tile_space(1, rows.n_features)
        _add_points(rows, ids[members], cells[members] - some_cells.start, frame, tiles, sums)
        means[some_cells] = sums / np.maximum(counts[some_cells], 1)[:, np.newaxis]

    in_chunks(average, len(counts), _CELLS_PER_CHUNK, n_threads)
    return means


def points_of(rows: RawRows, ids: Array, frame: Frame) -> Array:
    """Give the point of each listed row."""
    own_cells = np.arange(len(ids), dtype=np.int32)
    return _mean_points(rows, ids, own_cells, np.ones(len(ids), int), frame, 1)


def learn_centres(
    rows: RawRows, shuffled: Array, n_cells: int, frame: Frame, n_threads: int
) -> Array:
    """Give up to `n_cells` centres for the listed rows, which are in random order.

    Each iteration takes the next batch of them, as in mini-batch k-means.
    """
    centres = points_of(rows, shuffled[:n_cells], frame)
    start = n_cells
    for rows_per_cell in _BATCH_ROWS_PER_CELL:
        stop = start + min(rows_per_cell * n_cells, len(shuffled))
        batch = np.sort(shuffled.take(np.arange(start, stop), mode="wrap"))  # read faster in order
        start = stop
        cells = _nearest_cells(rows, batch, make_router(centres, frame), n_threads)
        counts = np.bincount(cells, minlength=n_cells)
        means = _mean_points(rows, batch, cells, counts, frame, n_threads)
        # The old centre counts as one more member, so that a small batch cannot wipe a cell out.
        shares = (counts / (counts + 1)).astype(np.float32)
        centres += shares[:, np.newaxis] * (means - centres)
    return means[counts >= _MIN_MEMBERS]


@jit()
def _max_length(rows: RawRows, ids: Array, row: Array) -> float:
    longest = 0.0
    for i in range(ids.size):
        read_row(rows, ids[i], row)
        longest = max(longest, length_of(row))
    return longest


def max_length(rows: RawRows, ids: Array) -> float:
    """Give the length of the longest listed row."""
    return _max_length(rows, ids, allocate_tile_space(1, rows.n_features).row[0])
