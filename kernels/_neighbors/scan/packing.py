"""Codes rows, and lays them out in feature-major panels.

Rows and queries are packed alike. Each gets *error terms*, its part of the error bound. From
a query q and a row x the tile computes a `total`, and the coding promises, for the `Bound` that
it states and the distance D between them:

    lower = total + offset[q] <= threshold(D)
    threshold(D) <= (lower + 2 slack[q] slack[x] + spread[q] + spread[x]) * growth ** 2

The second line lets bounds alone tighten the threshold, so that almost nothing is confirmed until
the scan ends. An infinite spread waives it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from ..._runtime import (
    VECTOR_BITS,
    Array,
    Parallel,
    aligned_empty,
    aligned_zeros,
    ceil_div,
    claim,
    jit,
    paced,
    signed,
    unsigned,
    worth_waking,
)
from ..exact.rows import NotFiniteError, RawRows, all_finite, fetch, read
from ..transform import Placed, Transform, place

WIDTH = 2 * VECTOR_BITS // 32  # rows in a panel, which is two registers wide
START, SLACK, SCALE, SPREAD = range(4)
_CELLS_PER_TASK = 1 << 15
_CELLS_AT_FIRST = 1 << 25
_BYTES_AHEAD = 2048


class ErrorTerms(NamedTuple):
    """One row's part of the bound."""

    start: float  # from which its totals are summed
    slack: float
    scale: float  # of its codes
    spread: float
    offset: float  # when it is the query


class Packed(NamedTuple):
    """Rows in panels."""

    words: Array  # (n_panels, n_bytes) uint8, each panel a matrix of (n_words, width)
    error_terms: Array  # (n_panels, 4, width) float32
    offsets: Array  # (n_panels * width,) float64, for queries only
    ids: Array  # (n_panels, width) int32: the row in each lane, the lowest first; or -1


NOTHING = Packed(
    np.empty((0, 0), np.uint8),
    np.empty((0, 0, 0), np.float32),
    np.empty(0),
    np.empty((0, 0), np.int32),
)


class Layout(NamedTuple):
    """How many words a coding writes for a row, and of what type."""

    n_words: int
    dtype: type


def encode(
    coding: Any, transform: Transform, point: Array, placed: Placed, words: Array
) -> ErrorTerms:
    """Write the words of one placed row, by the function of that coding. Compiled code only."""
    raise NotImplementedError


def encodes(kind: type) -> Callable[[Any], None]:
    """Make a kernel the `encode` for codings of a given class."""

    def register(function: Any) -> None:
        @overload(encode, strict=False, jit_options={"forceinline": True, "_nrt": False})
        def choose(coding, transform, point, placed, words):  # type: ignore[no-untyped-def]
            def forward(coding, transform, point, placed, words):  # type: ignore[no-untyped-def]
                return function(coding, transform, point, placed, words)

            return forward if coding.instance_class is kind else None

    return register


@jit(inline=True)
def _scatter(words: Array, panel: Array, lane: int, n_lanes: int) -> None:
    for j in range(len(panel)):
        panel.flat[unsigned(j * n_lanes + lane)] = words[j]


@jit(inline=True)
def _deposit(words: Array, panel: Array, lane: int) -> None:
    """Write a row's words down a column. With a constant stride, LLVM unrolls or vectorises."""
    if panel.shape[1] == 1:
        _scatter(words, panel, signed(0), signed(1))
    elif panel.shape[1] == WIDTH:
        _scatter(words, panel, lane, signed(WIDTH))
    else:
        _scatter(words, panel, lane, panel.shape[1])


@Parallel
@jit(internal=True)
def _pack(
    worker: int,
    queue: Array,
    rows: RawRows,
    span: tuple[int, int, int],
    transform: Transform,
    coding: Any,
    scratch: tuple[Array, Array, Array],
    panels: Array,
    out: Packed,
    is_faulty: Array,
) -> None:
    wide, point, words = scratch[0][worker], scratch[1][worker], scratch[2][worker]
    (first, last, step), ids = span, out.ids
    ahead, width = _BYTES_AHEAD // rows.data.shape[1] + 1, out.ids.shape[1]
    n_lanes = panels.shape[2]  # wide words take two panels for one of error terms
    for task in claim(queue):
        for group in range(first + task * step, min(first + (task + 1) * step, last)):
            for lane in range(width):
                spot = group * width + lane
                fetch(rows.data, max(ids.flat[min(spot + ahead, ids.size - 1)], 0))
                read(rows, max(ids[group, lane], 0), wide)
                placed = place(wide, transform, point)
                if placed.is_clipped and not all_finite(wide):
                    is_faulty[0] = True
                error_terms = encode(coding, transform, point, placed, words)
                for mark in range(4):
                    out.error_terms[group, mark, lane] = error_terms[mark]
                if out.offsets.size:
                    out.offsets[spot] = error_terms.offset
                half = lane >= n_lanes
                _deposit(words, panels[group * (width // n_lanes) + half], lane - half * n_lanes)


def in_lanes(ids: Array, width: int) -> Array:
    """Group row numbers into panels of `width`, and fill the last one up with -1."""
    out = np.full((ceil_div(len(ids), width), width), -1, np.int32)
    out.ravel()[: len(ids)] = ids
    return out


def pack(rows: RawRows, ids: Array, transform: Transform, coding: Any, n_threads: int) -> Packed:
    """Pack the rows that `in_lanes` has grouped."""
    (n_groups, width), (n_words, dtype) = ids.shape, coding.layout(rows.n_features)
    n_lanes = 4 * WIDTH // np.dtype(dtype).itemsize if width == WIDTH else width
    panels = aligned_empty((n_groups * width // n_lanes, n_words, n_lanes), dtype)
    error_terms = aligned_empty((n_groups, 4, width), np.float32)
    offsets = np.empty(0 if width == WIDTH else ids.size)
    out = Packed(panels.view(np.uint8).reshape(n_groups, -1), error_terms, offsets, ids)

    size, cells = len(transform.centre), width * len(transform.centre)
    n_workers = worth_waking(n_threads, 2 * n_groups * cells)
    scratch = (
        aligned_zeros((n_workers, size), np.float64),
        aligned_zeros((n_workers, size), np.float32),
        aligned_zeros((n_workers, ceil_div(n_words, 32) * 32 + 32), dtype),
    )
    step, is_faulty = ceil_div(_CELLS_PER_TASK, cells), np.zeros(1, np.bool_)
    for chunk in paced(n_groups, _CELLS_AT_FIRST // cells, n_groups):
        n_tasks, span = ceil_div(chunk.stop - chunk.start, step), (chunk.start, chunk.stop, step)
        _pack(n_tasks, n_workers, rows, span, transform, coding, scratch, panels, out, is_faulty)
    if is_faulty[0]:
        raise NotFiniteError
    return out
