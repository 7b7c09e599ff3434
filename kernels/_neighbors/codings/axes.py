"""Finds principal axes and rotates rows onto them.

BLAS is not used: its idle threads would spin against ours for longer than a small search takes.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    aligned_empty,
    ceil_div,
    claim,
    in_chunks,
    jit,
    plain,
    signed,
    worth_waking,
)
from ..._runtime.vectors.simd import splat, store
from ..scan.accumulation import PRODUCT
from ..scan.packing import WIDTH
from ..scan.tile import TILE, sums

_ITERATIONS = 2
_CELLS_PER_TASK = 1 << 16
_ROWS_PER_TASK = 4 * TILE


class Panels(NamedTuple):
    """The right-hand rows of `products`."""

    data: Array  # (n_panels, n_features, WIDTH) float32
    n_rows: int


def as_panels(matrix: Array, n_threads: int) -> Panels:
    """Lay out some rows for `products`."""
    n_rows, n_features = matrix.shape
    out = aligned_empty((ceil_div(n_rows, WIDTH), n_features, WIDTH), np.float32)

    def fill(some: slice) -> None:
        rows = matrix[np.minimum(np.arange(WIDTH * some.start, WIDTH * some.stop), n_rows - 1)]
        out[some] = rows.reshape(-1, WIDTH, n_features).transpose(0, 2, 1)

    in_chunks(fill, len(out), ceil_div(_CELLS_PER_TASK, out[0].size), n_threads)
    return Panels(out, n_rows)


@Parallel
@jit(internal=True)
def _multiply(worker: int, queue: Array, rows: Array, panels: Array, out: Array) -> None:
    zero, (n_rows, n_features) = splat(np.float32(0), WIDTH), rows.shape
    for task in claim(queue):
        # The last task takes any rows that are left, and its last tile overlaps the one before.
        first, stop = task * _ROWS_PER_TASK, (task + 1) * _ROWS_PER_TASK
        stop = n_rows if stop + _ROWS_PER_TASK > n_rows else stop
        for p in range(len(panels)):
            for start in range(first, stop, TILE):
                top = min(start, stop - TILE)
                steps = top * n_features, signed(1), n_features
                job = panels[p], range(n_features), signed(WIDTH), rows, steps
                negated = sums(signed(PRODUCT), 2.0, *job, (zero, zero, zero, zero, zero, zero))
                for i in range(TILE):
                    store(out[top + i], p * WIDTH, -negated[i])


def products(rows: Array, panels: Panels, n_threads: int) -> Array:
    """Multiply each of `rows` with each row in `panels`, in float32."""
    left = plain(rows if len(rows) >= TILE else rows.take(range(TILE), 0, mode="clip"), np.float32)
    out = aligned_empty((len(left), len(panels.data) * WIDTH), np.float32)
    n_workers = worth_waking(n_threads, left.size * len(panels.data))
    _multiply(max(len(left) // _ROWS_PER_TASK, 1), n_workers, left, panels.data, out)
    return out[: len(rows), : panels.n_rows]


@jit(inline=True, fastmath={"reassoc", "contract"})
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(a.size):
        total += a[j] * b[j]
    return total


@jit()
def _gram_schmidt(axes: Array) -> None:
    """A row that the earlier ones all but span becomes zero."""
    for i in range(len(axes)):
        axis = axes[i]
        before = _dot(axis, axis)
        for e in range(i):
            earlier = axes[e]
            overlap = _dot(axis, earlier)
            for j in range(axis.size):
                axis[j] -= overlap * earlier[j]
        after = _dot(axis, axis)
        factor = 1 / math.sqrt(after) if after > 1e-13 * before + 1e-280 else 0.0
        for j in range(axis.size):
            axis[j] *= factor


def _orthonormal(axes: Array) -> Array:
    out = np.array(axes, np.float64, order="C")
    _gram_schmidt(out)
    return out


def principal_axes(sample: Array, n_axes: int, n_threads: int) -> Array:
    """Estimate the leading principal axes of placed rows, strongest first.

    Rough axes cost speed, never correctness.
    """
    # Cap the lengths, so that a few outliers do not take an axis each.
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    sample = sample / np.maximum(lengths, np.median(lengths) or 1)[:, np.newaxis]
    by_row, by_column = as_panels(sample, n_threads), as_panels(sample.T, n_threads)
    axes = sample.take(range(n_axes), 0, mode="wrap")
    for _ in range(_ITERATIONS):  # of subspace iteration
        scores = products(axes, by_row, n_threads)
        axes = _orthonormal(products(scores, by_column, n_threads))
    return axes


@jit()
def _squared_norm(axes: Array, overlaps: Array) -> float:
    """Bound the largest eigenvalue of the Gram matrix, by Gershgorin's discs."""
    largest = 0.0
    for i in range(len(axes) - 1, -1, -1):
        for j in range(i):
            overlap = abs(_dot(axes[i], axes[j]))
            overlaps[i], overlaps[j] = overlaps[i] + overlap, overlaps[j] + overlap
        largest = max(largest, overlaps[i] + _dot(axes[i], axes[i]))
    return largest


def mixed(axes: Array, n_threads: int) -> Array:
    """Give float32 axes of the same span that share the variance evenly, and lengthen no vector.

    Even components make the best use of a byte each.
    """
    n_axes = len(axes)
    turn = _orthonormal(np.random.default_rng(0).standard_normal((n_axes, n_axes)))
    turned = products(turn, as_panels(axes.T, n_threads), n_threads).astype(np.float64)
    if not axes.any(axis=1).all():  # the bound below is only tight for orthogonal rows
        turned = _orthonormal(turned)
    # Rounding to float32 adds at most 2 ** -24 of the Frobenius norm.
    norm = math.sqrt(_squared_norm(turned, np.zeros(n_axes))) + math.sqrt(n_axes) * 2.0**-22
    return (turned / norm).astype(np.float32)
