"""Scores the cells for a query. The lower a cell's score, the nearer its centre is.

The score of a centre c for a point z is ``|c|^2 / 2 - z.c``, which is half their squared distance,
less a part that all the cells share. For the inner product it is ``-q.c``, for the unit query q.

Scores decide answers, so they must have the same bits on every CPU. They come from 8-bit codes
that keep to the limits of every byte instruction at once, so their products are the same integers
everywhere. The floating-point steps fuse no operations, and sum over a fixed number of lanes.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, aligned_zeros, ceil_div, jit, signed
from ..._runtime.vectors.byte_ops import ARITHMETICS
from ..._runtime.vectors.folds import fold_max, fold_min, fold_pairs, fold_sum
from ..._runtime.vectors.simd import (
    convert,
    load,
    load_like,
    maximum,
    minimum,
    splat,
    store,
    where_above,
)
from ..codings.byte_products import (
    MAX_LENGTH,
    MIN_SCALE,
    ByteProductCoding,
    byte_coding,
    write_codes,
)
from ..exact.distance import peak_and_length
from ..scan.packing import WIDTH, in_lanes
from ..scan.tile import TILE_QUERIES, Strides, sum_byte_products
from ..transform import TRANSFORM_LANES, padded
from .cells import MAX_COORDINATE

WORD_LANES = 16  # a query's words are padded to a multiple of this

# The narrowest arithmetic sets the limits. See "16-bit totals" in `byte_products`.
_MAX_CODE = float(ARITHMETICS["pairs"].top)
_FEATURES_PER_BLOCK = 128


class Frame(NamedTuple):
    """Maps a row x to its point, ``(x - origin) * scale``."""

    origin: Array  # padded
    scale: float
    normalises: bool  # whether x is first scaled to length 1


class Router(NamedTuple):
    """The centres, packed for the tile. Each lane of a panel is one cell."""

    frame: Frame  # for the queries
    coding: ByteProductCoding  # for the queries
    words: Array  # (n_panels, n_bytes) uint8
    scales: Array  # (n_panels * WIDTH,) float32
    starts: Array  # the same shape: the score of a product of 0, or infinity for an empty lane


class TileSpace(NamedTuple):
    """Space for one tile of queries. As allocated, each array has a leading axis over workers."""

    row: Array  # float64
    point: Array  # float32
    words: Array  # (TILE_QUERIES, padded words) int32
    scales: Array  # of those words
    products: Array  # int32: of the tile and one panel, query by query


def padded_words(n_features: int) -> int:
    """Count the words to allocate for one query, including those that a coding writes beyond it."""
    n_words = byte_coding(n_features, for_queries=True).layout(n_features).n_words
    return ceil_div(n_words + TRANSFORM_LANES // 4, WORD_LANES) * WORD_LANES


def allocate_tile_space(n_workers: int, n_features: int) -> TileSpace:
    """Allocate the space of all workers."""
    n_padded = ceil_div(n_features, TRANSFORM_LANES) * TRANSFORM_LANES
    return TileSpace(
        row=aligned_zeros((n_workers, n_padded), np.float64),
        point=aligned_zeros((n_workers, n_padded), np.float32),
        words=aligned_zeros((n_workers, TILE_QUERIES, padded_words(n_features)), np.int32),
        scales=aligned_zeros((n_workers, 16), np.float32),
        products=aligned_zeros((n_workers, TILE_QUERIES * WIDTH), np.int32),
    )


@jit(inline=True)
def tile_space_of(spaces: TileSpace, worker: int) -> TileSpace:
    """Give one worker's part of the space."""
    return TileSpace(
        spaces.row[worker],
        spaces.point[worker],
        spaces.words[worker],
        spaces.scales[worker],
        spaces.products[worker],
    )


@jit(internal=True)
def length_of(row: Array) -> float:
    """Give the length of a padded float64 row."""
    squares = splat(0.0, TRANSFORM_LANES)
    for j in range(0, row.size, TRANSFORM_LANES):
        values = load(row, j, TRANSFORM_LANES)
        squares = squares + values * values
    total = fold_sum(squares)
    if 1e-260 < total < 1e260:
        return math.sqrt(total)
    peak, length = peak_and_length(row)
    return peak * length


@jit(internal=True)
def to_point(row: Array, frame: Frame, point: Array) -> None:
    """Write the point of a padded float64 row."""
    factor = 1.0
    if frame.normalises:
        factor = 1 / max(length_of(row), 1e-300)
    for j in range(0, row.size, TRANSFORM_LANES):
        centred = load(row, j, TRANSFORM_LANES) * factor - load(frame.origin, j, TRANSFORM_LANES)
        clipped = minimum(maximum(centred * frame.scale, -MAX_COORDINATE), MAX_COORDINATE)
        store(point, j, convert(clipped, np.float32))


@jit(internal=True)
def encode_portably(coding: ByteProductCoding, point: Array, words: Array) -> np.float32:
    """Write codes that are the same on every CPU, and give their scale."""
    peaks = splat(np.float32(0), TRANSFORM_LANES)
    max_squares = np.float32(0)
    for block in range(0, point.size, _FEATURES_PER_BLOCK):
        squares = splat(np.float32(0), TRANSFORM_LANES)
        for j in range(block, min(block + _FEATURES_PER_BLOCK, point.size), TRANSFORM_LANES):
            values = load(point, j, TRANSFORM_LANES)
            peaks = maximum(abs(values), peaks)
            squares = squares + values * values
        first_pairs, second_pairs = fold_pairs(squares)
        max_squares = max(max_squares, first_pairs, second_pairs)
    for_peak = fold_max(peaks) / _MAX_CODE
    for_length = math.sqrt(max_squares) / MAX_LENGTH
    scale = np.float32(max(for_peak, for_length, MIN_SCALE))
    write_codes(coding, point, scale, words)
    return scale


@jit()
def _encode_centres(
    coding: ByteProductCoding, centres: Array, words: Array, scales: Array, starts: Array
) -> None:
    for cell in range(len(centres)):
        centre = centres[cell]
        scales[cell] = encode_portably(coding, centre, words[cell])
        squares = splat(np.float32(0), TRANSFORM_LANES)
        for j in range(0, centre.size, TRANSFORM_LANES):
            values = load(centre, j, TRANSFORM_LANES)
            squares = squares + values * values
        starts[cell] = fold_sum(squares) / 2


def make_router(centres: Array, frame: Frame) -> Router:
    """Pack centres, so as to score them by their distance from a point."""
    n_cells, n_features = centres.shape
    padded_centres = np.zeros((n_cells, len(frame.origin)), np.float32)
    padded_centres[:, :n_features] = centres
    lanes = in_lanes(np.arange(n_cells), WIDTH)
    words = np.zeros((n_cells, padded_words(n_features)), np.int32)
    scales = aligned_zeros((lanes.size,), np.float32)
    starts = aligned_zeros((lanes.size,), np.float32)
    starts[n_cells:] = math.inf
    coding = byte_coding(n_features, for_queries=False)
    _encode_centres(coding, padded_centres, words, scales, starts)

    n_words = coding.layout(n_features).n_words
    panels = aligned_zeros((len(lanes), n_words, WIDTH), np.int32)
    panels[:] = words[lanes, :n_words].transpose(0, 2, 1)
    panel_bytes = panels.view(np.uint8).reshape(len(lanes), -1)
    return Router(frame, byte_coding(n_features, for_queries=True), panel_bytes, scales, starts)


def by_products(router: Router) -> Router:
    """Give a router that scores the same centres by their product with a unit query."""
    unit_frame = Frame(padded(np.zeros(len(router.frame.origin))), 1.0, True)
    starts = np.where(router.starts < math.inf, np.float32(0), router.starts)
    return router._replace(frame=unit_frame, starts=starts)


@jit(internal=True)
def _multiply(panel: Array, upcoming: Array, words: Array, n_queries: int, out: Array) -> None:
    strides = Strides(signed(0), signed(1), words.shape[1])
    # Few queries want any one cell, so many tiles are not full.
    if n_queries <= 2:
        sum_byte_products(panel, words, strides, signed(2), out, upcoming)
    elif n_queries <= 4:
        sum_byte_products(panel, words, strides, signed(4), out, upcoming)
    else:
        sum_byte_products(panel, words, strides, signed(TILE_QUERIES), out, upcoming)


@jit(inline=True)
def multiply_tile(panel: Array, upcoming: Array, tile: TileSpace, n_queries: int) -> None:
    """Write the products of a panel with the tile's first queries, and prefetch another panel."""
    _multiply(panel, upcoming, tile.words, n_queries, tile.products)


@jit(inline=True)
def add_to_tile(router: Router, tile: TileSpace, position: int) -> None:
    """Encode the query in `tile.row`, at a position in the tile."""
    to_point(tile.row, router.frame, tile.point)
    tile.scales[position] = encode_portably(router.coding, tile.point, tile.words[position])


@jit(internal=True)
def score_cells(router: Router, tile: TileSpace, scores: Array) -> None:
    """Fill each row of `scores` for the query at that position in the tile."""
    zero = splat(np.int32(0), WIDTH)
    for panel in range(len(router.words)):
        upcoming = min(panel + 1, len(router.words) - 1)
        multiply_tile(router.words[panel], router.words[upcoming], tile, len(scores))
        starts = load(router.starts, panel * WIDTH, WIDTH)
        scales = load(router.scales, panel * WIDTH, WIDTH)
        for query in range(len(scores)):
            products = convert(load_like(tile.products, query * WIDTH, zero), np.float32)
            store(scores[query], panel * WIDTH, starts - products * scales * tile.scales[query])


@jit(inline=True)
def lowest_above(scores: Array, floor: np.float32) -> np.float32:
    """Give the lowest of a query's scores that exceeds a floor, or infinity."""
    lowest = infinity = splat(np.float32(math.inf), WIDTH)
    for j in range(0, scores.size, WIDTH):
        values = load(scores, j, WIDTH)
        lowest = minimum(where_above(values, floor, values, infinity), lowest)
    return fold_min(lowest)
