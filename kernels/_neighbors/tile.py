"""The microkernel: six queries against one panel, held in twelve registers.

Nothing is written to memory until some total is within its query's limit.
"""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._jit import jit, signed
from .._simd import PANEL_BYTES, at_most, convert, load_panel, splat, store
from .terms import ABSOLUTE, CUBE, LARGEST, POWER, PRODUCT, SQUARE, add_feature

TILE = 6  # queries; with two registers of rows and one of query, 15 of AVX2's 16 are in use
_STRIDE = PANEL_BYTES // 4


def panel_width(dtype: Any) -> int:
    """Count the rows in a panel."""
    return PANEL_BYTES // np.dtype(dtype).itemsize


class Panels(NamedTuple):
    """Training rows, packed for the tile."""

    data: Array  # (n_panels, n_features, width) float32, or eight codes in each int64
    starts: Array  # (n_panels * width,) where a PRODUCT total starts; otherwise unused
    term: int
    power: float


@jit(inline=True)
def totals(term: int, power: float, data: Array, panel: int, tile: Array, start: Any) -> Any:
    """Sum a term over the features, for each query of `tile`, shaped (n_features, TILE)."""
    t0 = t1 = t2 = t3 = t4 = t5 = start
    _, n_features, width = data.shape
    for j in range(n_features):
        rows = load_panel(data, (panel * n_features + j) * width)
        t0 = add_feature(term, power, t0, rows, tile[j, 0])
        t1 = add_feature(term, power, t1, rows, tile[j, 1])
        t2 = add_feature(term, power, t2, rows, tile[j, 2])
        t3 = add_feature(term, power, t3, rows, tile[j, 3])
        t4 = add_feature(term, power, t4, rows, tile[j, 4])
        t5 = add_feature(term, power, t5, rows, tile[j, 5])
    return t0, t1, t2, t3, t4, t5


@jit(inline=True)
def _sweep(
    term: Any, panels: Panels, first: int, stop: int, tile: Array, limits: Array, out: Array
) -> int:
    width = panels.data.shape[2]
    for panel in range(first, stop):
        if term == PRODUCT:
            start = load_panel(panels.starts, panel * width)
        else:
            start = splat(0, load_panel(panels.data, 0))
        t = totals(term, panels.power, panels.data, panel, tile, start)
        v0, v1, v2 = convert(t[0], np.float32), convert(t[1], np.float32), convert(t[2], np.float32)
        v3, v4, v5 = convert(t[3], np.float32), convert(t[4], np.float32), convert(t[5], np.float32)
        if (
            at_most(v0, limits[0])
            | at_most(v1, limits[1])
            | at_most(v2, limits[2])
            | at_most(v3, limits[3])
            | at_most(v4, limits[4])
            | at_most(v5, limits[5])
        ):
            store(out, 0, v0)
            store(out, _STRIDE, v1)
            store(out, 2 * _STRIDE, v2)
            store(out, 3 * _STRIDE, v3)
            store(out, 4 * _STRIDE, v4)
            store(out, 5 * _STRIDE, v5)
            return panel
    return stop


@jit(internal=True)
def next_hit(panels: Panels, first: int, stop: int, tile: Array, limits: Array, out: Array) -> int:
    """Find the first panel in ``range(first, stop)`` with a total within its query's limit.

    Return `stop` if there is none. Otherwise ``out[query, lane]`` holds that panel's totals, where
    `out` is float32, shaped (TILE, panel_width(float32)).
    """
    # Each call gets a constant, so each term has a loop of its own without branches.
    if panels.term == PRODUCT:
        return _sweep(signed(PRODUCT), panels, first, stop, tile, limits, out)
    if panels.term == SQUARE:
        return _sweep(signed(SQUARE), panels, first, stop, tile, limits, out)
    if panels.term == ABSOLUTE:
        return _sweep(signed(ABSOLUTE), panels, first, stop, tile, limits, out)
    if panels.term == CUBE:
        return _sweep(signed(CUBE), panels, first, stop, tile, limits, out)
    if panels.term == LARGEST:
        return _sweep(signed(LARGEST), panels, first, stop, tile, limits, out)
    return _sweep(signed(POWER), panels, first, stop, tile, limits, out)
