"""Finds principal axes and rotates rows onto them.

BLAS is not used: its idle threads would spin against ours for longer than a small search takes.
"""

import math

import numpy as np

from .._runtime import Array, Parallel, ceil_div, claim, jit, signed, worth_waking
from .._runtime.simd import load_panel, splat, store
from .packing import Frame, identity_frame, in_order, pack, scattered
from .terms import PRODUCT
from .tile import TILE, panel_width, totals

_SAMPLE = 1024
_ITERATIONS = 4
_TILES_PER_TASK = 8


def _packed(matrix: Array, width: int) -> Array:
    rows, unmoved = np.ascontiguousarray(matrix), identity_frame(matrix.shape[1])
    return pack(rows, in_order(len(rows)), unmoved, width, np.float64, 1).panels


def as_panels(matrix: Array) -> Array:
    """Pack the right-hand rows of `products`."""
    return _packed(matrix, panel_width(np.float64))


@Parallel
@jit()
def _multiply(worker: int, queue: Array, tiles: Array, panels: Array, out: Array) -> None:
    width, zero = panels.shape[2], splat(0.0, load_panel(panels, 0))
    for task in claim(queue):
        for p in range(len(panels)):
            for t in range(task * _TILES_PER_TASK, min((task + 1) * _TILES_PER_TASK, len(tiles))):
                negated = totals(signed(PRODUCT), 2.0, panels[p], tiles[t], zero)
                for i in range(TILE):
                    store(out[t * TILE + i], p * width, -negated[i])


def products(tiles: Array, panels: Array, n_threads: int) -> Array:
    """Multiply each float64 row in `tiles` with each in `panels`, their padding included."""
    out = np.empty((len(tiles) * TILE, len(panels) * panels.shape[2]))
    n_workers = worth_waking(n_threads, tiles.size * len(panels))
    _multiply(ceil_div(len(tiles), _TILES_PER_TASK), n_workers, tiles, panels, out)
    return out


@jit(inline=True, fastmath={"reassoc"})
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(a.size):
        total += a[j] * b[j]
    return total


@jit()
def _orthonormalise(axes: Array) -> None:
    """Run Gram-Schmidt. A row that the earlier ones all but span becomes zero."""
    for i, axis in enumerate(axes):
        before = _dot(axis, axis)
        for earlier in axes[:i]:
            overlap = _dot(axis, earlier)
            for j in range(axis.size):
                axis[j] -= overlap * earlier[j]
        after = _dot(axis, axis)
        factor = 1 / math.sqrt(after) if after > 1e-24 * before + 1e-280 else 0.0
        for j in range(axis.size):
            axis[j] *= factor


def principal_axes(rows: Array, frame: Frame, n_axes: int, n_threads: int) -> Array:
    """Estimate the leading principal axes from a sample, strongest first.

    Rough axes cost speed, never correctness.
    """
    packed = pack(rows, scattered(len(rows), _SAMPLE), frame, 1, np.float64, n_threads)
    # Cap the lengths, so that a few outliers do not take an axis each.
    lengths = np.sqrt(packed.squares)
    sample = packed.panels[:, :, 0] / np.maximum(lengths, np.median(lengths) or 1)[:, np.newaxis]
    by_row, by_column = as_panels(sample), as_panels(sample.T)
    axes = np.random.default_rng(0).standard_normal((n_axes, rows.shape[1]))
    for _ in range(_ITERATIONS):  # of subspace iteration
        scores = products(_packed(axes, TILE), by_row, n_threads)[:n_axes, : len(sample)]
        axes[:] = products(_packed(scores, TILE), by_column, n_threads)[:n_axes, : rows.shape[1]]
        _orthonormalise(axes)
    _orthonormalise(axes)  # once more, since rounding skews the weakest axes
    return axes


def skew(axes: Array) -> float:
    """Bound how far the axes that are not zero are from orthonormal."""
    gram = products(_packed(axes, TILE), as_panels(axes), 1)[: len(axes), : len(axes)]
    return float(np.abs(gram - np.diag(axes.any(axis=1))).sum())
