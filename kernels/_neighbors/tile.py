"""The microkernel: six queries against one panel, held in twelve registers.

It runs from panel to panel until some total is within its query's limit.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array, jit, signed, unsigned
from .._runtime.simd import PANEL_BYTES, at_most, convert, load_panel, narrow_min, splat, store
from .terms import ABSOLUTE, CUBE, HIGHER, LARGEST, POWER, PRODUCT, SQUARE, add_feature

TILE = 6  # queries; with two registers of rows and one of query, 15 of AVX2's 16 are in use
_STRIDE = PANEL_BYTES // 4


def panel_width(dtype: Any) -> int:
    """Count the rows in a panel."""
    return PANEL_BYTES // np.dtype(dtype).itemsize


class Panels(NamedTuple):
    """Training rows, packed for the tile."""

    data: Array  # (n_panels, n_features, width) float32, or eight codes in each int64
    starts: Array  # (n_panels * width,) the row's part of an expansion; otherwise unused
    term: int
    power: float
    n_preview: int = 0  # leading features whose total, at most that of the rest, is tried first


@jit(inline=True)
def totals(term: int, power: float, panel: Array, tile: Array, start: Any) -> Any:
    """Sum a term over the features, for each query of `tile`, shaped (n_features, TILE)."""
    t0 = t1 = t2 = t3 = t4 = t5 = start
    n_features, width = panel.shape
    for j in range(n_features):
        rows = load_panel(panel, j * width)
        t0 = add_feature(term, power, t0, rows, tile[j, 0])
        t1 = add_feature(term, power, t1, rows, tile[j, 1])
        t2 = add_feature(term, power, t2, rows, tile[j, 2])
        t3 = add_feature(term, power, t3, rows, tile[j, 3])
        t4 = add_feature(term, power, t4, rows, tile[j, 4])
        t5 = add_feature(term, power, t5, rows, tile[j, 5])
    return t0, t1, t2, t3, t4, t5


@jit(inline=True)
def _within(total: Any, limit: float) -> int:
    return at_most(narrow_min(convert(total, np.float32)), limit)


@jit(inline=True)
def _any_within(t: Any, limits: Array) -> int:
    some = _within(t[0], limits[0]) | _within(t[1], limits[1]) | _within(t[2], limits[2])
    return some | _within(t[3], limits[3]) | _within(t[4], limits[4]) | _within(t[5], limits[5])


@jit(inline=True)
def _save(t: Any, query: int, limits: Array, out: Array) -> int:
    """Store first: totals that outlived the comparison would be spilled in the inner loop."""
    store(out, query * _STRIDE, convert(t[query], np.float32))
    return _within(t[query], limits[query])


@jit(inline=True)
def _sweep(
    term: Any,
    n_preview: int,
    panels: Panels,
    first: int,
    stop: int,
    tile: Array,
    limits: Array,
    out: Array,
) -> int:
    data, starts, _, power, _ = panels
    for index in range(first, stop):
        panel = data[unsigned(index)]
        if term in (PRODUCT, HIGHER):
            start = load_panel(starts, index * data.shape[2])
        else:
            start = splat(0, load_panel(panel, 0))
        if n_preview and not _any_within(
            totals(term, power, panel[:n_preview], tile, start), limits
        ):
            continue
        rest = panel[n_preview:], tile[n_preview:], start
        t = totals(term, power, *rest)
        hits = _save(t, 0, limits, out) | _save(t, 1, limits, out) | _save(t, 2, limits, out)
        if term in (HIGHER, LARGEST):
            # These need spare registers. In each of two passes, LLVM drops the unused totals.
            t = totals(term, power, *rest)
        if hits | _save(t, 3, limits, out) | _save(t, 4, limits, out) | _save(t, 5, limits, out):
            return index
    return stop


@jit(internal=True)
def next_hit(panels: Panels, first: int, stop: int, tile: Array, limits: Array, out: Array) -> int:
    """Find the first panel in ``range(first, stop)`` with a total within its query's limit.

    Return `stop` if there is none. Otherwise ``out[query, lane]`` holds that panel's totals, where
    `out` is float32, shaped (TILE, panel_width(float32)).
    """
    # Each call gets constants, and so a loop of its own without branches.
    job, none = (panels, first, stop, tile, limits, out), signed(0)
    if panels.n_preview:
        return _sweep(signed(PRODUCT), panels.n_preview, *job)
    if panels.term == PRODUCT:
        return _sweep(signed(PRODUCT), none, *job)
    if panels.term == HIGHER:
        return _sweep(signed(HIGHER), none, *job)
    if panels.term == SQUARE:
        return _sweep(signed(SQUARE), none, *job)
    if panels.term == ABSOLUTE:
        return _sweep(signed(ABSOLUTE), none, *job)
    if panels.term == CUBE:
        return _sweep(signed(CUBE), none, *job)
    if panels.term == LARGEST:
        return _sweep(signed(LARGEST), none, *job)
    return _sweep(signed(POWER), none, *job)
