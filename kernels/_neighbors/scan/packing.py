"""Encodes rows, and lays them out for the tile.

A *coding* turns a transformed row into *words*. A word is a float32, or a few 8-bit codes. A
*panel* holds `WIDTH` rows, word by word, so that one vector load reads the same word of all of
them. Each row is in one *lane* of the panel. Queries are packed in the same way, six together.

A coding also gives each row its `ErrorTerms`. From a query q and a row x, the tile computes a
`total`. For the distance D between them, and the `Bound` that its scan states, every coding
promises that

    lower = total + offset[q]                                                   <= threshold(D)
    upper = (lower + 2 slack[q] slack[x] + spread[q] + spread[x]) * growth ** 2 >= threshold(D)

The lower bound makes it safe to skip a row. The upper bound lets a query's threshold fall before
any exact distance is known, so that almost no row is confirmed until the scan ends. A coding that
has no upper bound for a row gives it an infinite spread.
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
from ..exact.rows import NotFiniteError, RawRows, all_finite, prefetch_row, read_row
from ..transform import PointSummary, Transform, apply_transform

WIDTH = 2 * VECTOR_BITS // 32  # the rows in a panel: two registers of 32-bit lanes
N_ERROR_TERMS = 4
START, SLACK, SCALE, SPREAD = range(N_ERROR_TERMS)  # the second axis of `Packed.error_terms`

_VALUES_PER_TASK = 1 << 15
_VALUES_IN_FIRST_CHUNK = 1 << 25
_PREFETCHED_BYTES = 2048
_WORD_PADDING = 32  # a coding stores whole vectors, and so may write past its last word


class ErrorTerms(NamedTuple):
    """One row's part in the bounds."""

    start: float  # the value from which its totals are summed
    slack: float  # the error in a pair's total is at most the product of their slacks
    scale: float  # what one unit of its 8-bit codes stands for
    spread: float  # its share of the distance from the lower bound to the upper bound
    offset: float  # if it is the query, this is added to a total to give the lower bound


class Packed(NamedTuple):
    """Encoded rows in panels. The width is `WIDTH` for rows, 6 for queries, or 1 for either."""

    words: Array  # (n_panels, n_bytes) uint8; each panel is a matrix of shape (n_words, width)
    error_terms: Array  # (n_panels, N_ERROR_TERMS, width) float32
    offsets: Array  # (n_panels * width,) float64; only queries need them
    ids: Array  # (n_panels, width) int32: the row in each lane, the lowest first; or -1


NOT_PACKED = Packed(
    words=np.empty((0, 0), np.uint8),
    error_terms=np.empty((0, 0, 0), np.float32),
    offsets=np.empty(0),
    ids=np.empty((0, 0), np.int32),
)


class Layout(NamedTuple):
    """How many words a coding writes for a row, and of what type."""

    n_words: int
    dtype: type


def encode(
    coding: Any, transform: Transform, point: Array, summary: PointSummary, words: Array
) -> ErrorTerms:
    """Write the words of one transformed row, and give its error terms.

    This exists only in compiled code. The class of `coding` selects the function that `encodes`
    has registered: the `_encode` of ``codings/float_differences.py``, ``float_products.py`` or
    ``byte_differences.py``, or `encode_bytes` in ``byte_products.py``.
    """
    raise NotImplementedError


def encodes(coding_class: type) -> Callable[[Any], Any]:
    """Make a decorator that registers a kernel as `encode` for one class of coding."""

    def register(function: Any) -> Any:
        @overload(encode, strict=False, jit_options={"forceinline": True, "_nrt": False})
        def choose(coding, transform, point, summary, words):  # type: ignore[no-untyped-def]
            def forward(coding, transform, point, summary, words):  # type: ignore[no-untyped-def]
                return function(coding, transform, point, summary, words)

            return forward if coding.instance_class is coding_class else None

        return function

    return register


@jit(inline=True)
def _write_strided(words: Array, panel: Array, lane: int, n_lanes: int) -> None:
    for j in range(len(panel)):
        panel.flat[unsigned(j * n_lanes + lane)] = words[j]


@jit(inline=True)
def _write_lane(words: Array, panel: Array, lane: int) -> None:
    """Write a row's words into its lane of a panel."""
    # With a constant stride, LLVM unrolls or vectorises the loop.
    if panel.shape[1] == 1:
        _write_strided(words, panel, signed(0), signed(1))
    elif panel.shape[1] == WIDTH:
        _write_strided(words, panel, lane, signed(WIDTH))
    else:
        _write_strided(words, panel, lane, panel.shape[1])


class _PackingJob(NamedTuple):
    """The panels that one launch fills."""

    rows: RawRows
    transform: Transform
    start: int
    stop: int
    panels_per_task: int
    # `Packed.words` in the coding's own type: (n_panels, n_words, width). A vector holds half as
    # many 64-bit words, so a panel of those is two such matrices, each with half of its rows.
    words: Array


class _PackingScratch(NamedTuple):
    """Space for one row. Each array but the last has a leading axis over the workers."""

    row: Array  # float64
    point: Array  # float32
    words: Array
    found_non_finite: Array  # one flag for all


@Parallel
@jit(internal=True)
def _pack_panels(
    worker: int, queue: Array, job: _PackingJob, coding: Any, scratch: _PackingScratch, out: Packed
) -> None:
    """Read, transform and encode each row that `out.ids` lists, and write it into its lane."""
    row = scratch.row[worker]
    point = scratch.point[worker]
    words = scratch.words[worker]
    width = out.ids.shape[1]
    n_lanes = job.words.shape[2]
    rows_ahead = _PREFETCHED_BYTES // job.rows.data.shape[1] + 1
    for task in claim(queue):
        start = job.start + task * job.panels_per_task
        for panel in range(start, min(start + job.panels_per_task, job.stop)):
            for lane in range(width):
                position = panel * width + lane
                upcoming = out.ids.flat[min(position + rows_ahead, out.ids.size - 1)]
                prefetch_row(job.rows.data, max(upcoming, 0))
                read_row(job.rows, max(out.ids[panel, lane], 0), row)  # an empty lane gets row 0
                summary = apply_transform(row, job.transform, point)
                if summary.is_clipped and not all_finite(row):
                    scratch.found_non_finite[0] = True

                terms = encode(coding, job.transform, point, summary, words)
                out.error_terms[panel, START, lane] = terms.start
                out.error_terms[panel, SLACK, lane] = terms.slack
                out.error_terms[panel, SCALE, lane] = terms.scale
                out.error_terms[panel, SPREAD, lane] = terms.spread
                if out.offsets.size:
                    out.offsets[position] = terms.offset
                half = 1 if lane >= n_lanes else 0
                matrix = job.words[panel * (width // n_lanes) + half]
                _write_lane(words, matrix, lane - half * n_lanes)


def in_lanes(ids: Array, width: int) -> Array:
    """Group row numbers into panels of a `width`, and fill up the last panel with -1."""
    out = np.full((ceil_div(len(ids), width), width), -1, np.int32)
    out.ravel()[: len(ids)] = ids
    return out


def pack(rows: RawRows, ids: Array, transform: Transform, coding: Any, n_threads: int) -> Packed:
    """Pack the rows that `in_lanes` has grouped. Raise NotFiniteError if one is not finite."""
    n_panels, width = ids.shape
    n_words, dtype = coding.layout(rows.n_features)
    are_row_panels = width == WIDTH
    n_lanes = 4 * WIDTH // np.dtype(dtype).itemsize if are_row_panels else width
    words = aligned_empty((n_panels * width // n_lanes, n_words, n_lanes), dtype)
    out = Packed(
        words=words.view(np.uint8).reshape(n_panels, -1),
        error_terms=aligned_empty((n_panels, N_ERROR_TERMS, width), np.float32),
        offsets=np.empty(0 if are_row_panels else ids.size),
        ids=ids,
    )

    n_padded_features = len(transform.centre)
    n_padded_words = (ceil_div(n_words, _WORD_PADDING) + 1) * _WORD_PADDING
    values_per_panel = width * n_padded_features
    n_workers = worth_waking(n_threads, 2 * n_panels * values_per_panel)
    scratch = _PackingScratch(
        row=aligned_zeros((n_workers, n_padded_features), np.float64),
        point=aligned_zeros((n_workers, n_padded_features), np.float32),
        words=aligned_zeros((n_workers, n_padded_words), dtype),
        found_non_finite=np.zeros(1, np.bool_),
    )
    panels_per_task = ceil_div(_VALUES_PER_TASK, values_per_panel)
    for chunk in paced(n_panels, _VALUES_IN_FIRST_CHUNK // values_per_panel, n_panels):
        job = _PackingJob(rows, transform, chunk.start, chunk.stop, panels_per_task, words)
        n_tasks = ceil_div(chunk.stop - chunk.start, panels_per_task)
        _pack_panels(n_tasks, n_workers, job, coding, scratch, out)
    if scratch.found_non_finite[0]:
        raise NotFiniteError
    return out
