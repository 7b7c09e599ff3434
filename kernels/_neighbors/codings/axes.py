"""Finds principal axes, and multiplies float32 matrices with the scan's own tile.

BLAS is not used, because its idle threads would go on spinning for longer than a small search
takes, and would compete with ours.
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
from ..scan.tile import TILE_QUERIES, Strides, accumulate_tile

_N_ITERATIONS = 2
_VALUES_PER_CHUNK = 1 << 16
_ROWS_PER_TASK = 4 * TILE_QUERIES


class FloatPanels(NamedTuple):
    """The right-hand matrix of `dot_products`."""

    values: Array  # (n_panels, n_features, WIDTH) float32
    n_rows: int


def as_float_panels(matrix: Array, n_threads: int) -> FloatPanels:
    """Lay out rows for `dot_products`. Copies of the last row fill up the last panel."""
    n_rows, n_features = matrix.shape
    out = aligned_empty((ceil_div(n_rows, WIDTH), n_features, WIDTH), np.float32)

    def fill(panels: slice) -> None:
        rows = np.minimum(np.arange(WIDTH * panels.start, WIDTH * panels.stop), n_rows - 1)
        out[panels] = matrix[rows].reshape(-1, WIDTH, n_features).transpose(0, 2, 1)

    in_chunks(fill, len(out), ceil_div(_VALUES_PER_CHUNK, n_features * WIDTH), n_threads)
    return FloatPanels(out, n_rows)


@Parallel
@jit(internal=True)
def _multiply(worker: int, queue: Array, rows: Array, panels: Array, out: Array) -> None:
    n_rows, n_features = rows.shape
    zero = splat(np.float32(0), WIDTH)
    zeros = zero, zero, zero, zero, zero, zero
    for task in claim(queue):
        start = task * _ROWS_PER_TASK
        stop = start + _ROWS_PER_TASK
        if stop + _ROWS_PER_TASK > n_rows:
            stop = n_rows  # the last task also takes the rows that are left over
        for panel in range(len(panels)):
            for next_row in range(start, stop, TILE_QUERIES):
                first_row = min(next_row, stop - TILE_QUERIES)  # the last tile may overlap
                strides = Strides(first_row * n_features, signed(1), n_features)
                negated = accumulate_tile(
                    signed(PRODUCT), 2.0, panels[panel], range(n_features), rows, strides, zeros
                )
                for i in range(TILE_QUERIES):
                    store(out[first_row + i], panel * WIDTH, -negated[i])


def dot_products(rows: Array, others: FloatPanels, n_threads: int) -> Array:
    """Give ``rows @ others.T`` in float32."""
    n_rows = len(rows)
    if n_rows < TILE_QUERIES:
        rows = rows.take(range(TILE_QUERIES), axis=0, mode="clip")
    rows = plain(rows, np.float32)
    n_panels = len(others.values)
    out = aligned_empty((len(rows), n_panels * WIDTH), np.float32)
    n_tasks = max(len(rows) // _ROWS_PER_TASK, 1)
    _multiply(n_tasks, worth_waking(n_threads, rows.size * n_panels), rows, others.values, out)
    return out[:n_rows, : others.n_rows]


@jit(inline=True, fastmath={"reassoc", "contract"})
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(a.size):
        total += a[j] * b[j]
    return total


@jit()
def _gram_schmidt(axes: Array) -> None:
    """Make rows orthonormal in place. One that the earlier rows nearly span becomes zero."""
    for i in range(len(axes)):
        axis = axes[i]
        squared_before = _dot(axis, axis)
        for earlier in range(i):
            other = axes[earlier]
            overlap = _dot(axis, other)
            for j in range(axis.size):
                axis[j] -= overlap * other[j]
        squared_after = _dot(axis, axis)
        factor = 0.0
        if squared_after > 1e-13 * squared_before + 1e-280:
            factor = 1 / math.sqrt(squared_after)
        for j in range(axis.size):
            axis[j] *= factor


def _orthonormal(axes: Array) -> Array:
    out = np.array(axes, np.float64, order="C")
    _gram_schmidt(out)
    return out


def principal_axes(sample: Array, n_axes: int, n_threads: int) -> Array:
    """Estimate the leading principal axes of centred points by subspace iteration, strongest first.

    Rough axes make a search slower, but never wrong.
    """
    # Cap the lengths at their median, so that a few outliers do not take an axis each.
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    sample = sample / np.maximum(lengths, np.median(lengths) or 1)[:, np.newaxis]
    rows = as_float_panels(sample, n_threads)
    columns = as_float_panels(sample.T, n_threads)
    axes = sample.take(range(n_axes), axis=0, mode="wrap")
    for _ in range(_N_ITERATIONS):
        scores = dot_products(axes, rows, n_threads)
        axes = _orthonormal(dot_products(scores, columns, n_threads))
    return axes


@jit()
def _max_eigenvalue(axes: Array, zeros: Array) -> float:
    """Bound the largest eigenvalue of ``axes @ axes.T`` from above, by Gershgorin's discs."""
    disc_radii = zeros
    largest = 0.0
    for i in range(len(axes) - 1, -1, -1):
        for j in range(i):
            overlap = abs(_dot(axes[i], axes[j]))
            disc_radii[i] += overlap
            disc_radii[j] += overlap
        largest = max(largest, disc_radii[i] + _dot(axes[i], axes[i]))
    return largest


def balanced_axes(axes: Array, n_threads: int) -> Array:
    """Give float32 axes of the same span, which share the variance evenly and lengthen no vector.

    A random rotation evens out the components, and so makes the best use of one byte for each.
    """
    n_axes = len(axes)
    rotation = _orthonormal(np.random.default_rng(0).standard_normal((n_axes, n_axes)))
    rotated = dot_products(rotation, as_float_panels(axes.T, n_threads), n_threads)
    rotated = rotated.astype(np.float64)
    has_zero_axis = not axes.any(axis=1).all()
    if has_zero_axis:
        rotated = _orthonormal(rotated)  # Gershgorin's bound is tight only for orthogonal rows
    # Rounding to float32 adds at most 2 ** -24 of the Frobenius norm to the spectral norm.
    norm = math.sqrt(_max_eigenvalue(rotated, np.zeros(n_axes))) + math.sqrt(n_axes) * 2.0**-22
    return (rotated / norm).astype(np.float32)
