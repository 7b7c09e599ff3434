"""Finds principal axes and rotates rows onto them.

BLAS is not used: its idle threads would spin against ours for longer than a small search takes.
"""

import math

import numpy as np

from ..._runtime import Array, Parallel, aligned_zeros, ceil_div, claim, jit, signed, worth_waking
from ..._runtime.simd import splat, store
from ..scan.packing import WIDTH
from ..scan.terms import PRODUCT
from ..scan.tile import TILE, sums

_ITERATIONS = 2
_TILES_PER_TASK = 8


def as_panels(matrix: Array, width: int = WIDTH) -> Array:
    """Lay out float32 rows for `products`, as `pack` would."""
    n_rows, n_features = matrix.shape
    out = aligned_zeros((ceil_div(n_rows, width), n_features, width), np.float32)
    n_whole = n_rows // width
    out[:n_whole] = matrix[: n_whole * width].reshape(n_whole, width, n_features).transpose(0, 2, 1)
    out[n_whole:, :, : n_rows % width] = matrix[n_whole * width :].T
    return out.view(np.uint8).reshape(len(out), -1)


@Parallel
@jit()
def _multiply(worker: int, queue: Array, tiles: Array, panels: Array, out: Array) -> None:
    zero, words = splat(np.float32(0), WIDTH), range(panels.shape[1] // (4 * WIDTH))
    for task in claim(queue):
        for p in range(len(panels)):
            for t in range(task * _TILES_PER_TASK, min((task + 1) * _TILES_PER_TASK, len(tiles))):
                job = panels[p], words, signed(WIDTH), tiles[t], signed(0)
                negated = sums(signed(PRODUCT), 2.0, *job, (zero, zero, zero, zero, zero, zero))
                for i in range(TILE):
                    store(out[t * TILE + i], p * WIDTH, -negated[i])


def products(tiles: Array, panels: Array, n_threads: int) -> Array:
    """Multiply each float32 row in `tiles` with each in `panels`, their padding included."""
    out = np.empty((len(tiles) * TILE, len(panels) * WIDTH), np.float32)
    n_workers = worth_waking(n_threads, tiles.size * len(panels) / 4)
    _multiply(ceil_div(len(tiles), _TILES_PER_TASK), n_workers, tiles, panels, out)
    return out


def _times(left: Array, right: Array, n_columns: int, n_threads: int) -> Array:
    return products(as_panels(left, TILE), right, n_threads)[: len(left), :n_columns]


@jit(inline=True, fastmath={"reassoc", "contract"})
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(a.size):
        total += a[j] * b[j]
    return total


@jit()
def _gram_schmidt(axes: Array) -> None:
    """A row that the earlier ones all but span becomes zero."""
    for i, axis in enumerate(axes):
        before = _dot(axis, axis)
        for earlier in axes[:i]:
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
    n_rows, n_features = sample.shape
    # Cap the lengths, so that a few outliers do not take an axis each.
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    sample = sample / np.maximum(lengths, np.median(lengths) or 1)[:, np.newaxis]
    by_row, by_column = as_panels(sample), as_panels(sample.T)
    axes = np.resize(sample, (n_axes, n_features))
    for _ in range(_ITERATIONS):  # of subspace iteration
        scores = _times(axes, by_row, n_rows, n_threads)
        axes = _orthonormal(_times(scores, by_column, n_features, n_threads))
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
    n_axes, n_features = axes.shape
    turn = _orthonormal(np.random.default_rng(0).standard_normal((n_axes, n_axes)))
    turned = _times(turn, as_panels(axes.T), n_features, n_threads).astype(np.float64)
    if not axes.any(axis=1).all():  # the bound below is only tight for orthogonal rows
        turned = _orthonormal(turned)
    # Rounding to float32 adds at most 2 ** -24 of the Frobenius norm.
    norm = math.sqrt(_squared_norm(turned, np.zeros(n_axes))) + math.sqrt(n_axes) * 2.0**-22
    return (turned / norm).astype(np.float32)
