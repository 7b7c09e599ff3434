"""Searches for queries beyond the frame's edge, where no bound of a scan says anything.

A fill value such as 1e37 swallows the other cells in float64. A distance never falls as a gap
grows, so if the nearest and the farthest corner of the box around the typical rows are equally far,
all those rows tie. Only the first k of them, and the outliers, can then be in the answer.
"""

import math
from dataclasses import replace

import numpy as np

from ..._runtime import Array, Once, ceil_div
from ..exact.direct import Direct
from ..exact.distance import SQEUCLIDEAN
from ..exact.pairwise import pairwise
from ..segment import Segment
from ..selection import Found, some_lists
from .frame import Frame, beyond_edge

_MIN_QUERIES = 16  # for fewer, a direct search costs less than finding the box
_CELLS_PER_STEP = 1 << 18


class FarSearch:
    """Answers the queries that a scan cannot."""

    def __init__(self, segment: Segment, frame: Frame) -> None:
        self._segment, self._frame = segment, frame

    @Once
    def _typical(self) -> tuple[Array, Array, Array]:
        """Mark the rows within the edge, and give the lowest and the highest corner of them."""
        matrix = self._segment.matrix
        is_typical, step = np.ones(len(matrix), bool), ceil_div(_CELLS_PER_STEP, matrix.shape[1])
        low = high = self._frame.centre[: matrix.shape[1]]
        for start in range(0, len(matrix), step):
            block = matrix[start : start + step]
            if (is_outlier := beyond_edge(block, self._frame)) is not None:
                is_typical[start : start + step], block = ~is_outlier, block[~is_outlier]
            if block.size:
                low, high = np.minimum(low, block.min(axis=0)), np.maximum(high, block.max(axis=0))
        return is_typical, low, high

    def _ignores_typical_rows(self, queries: Array, radii: Array) -> Array:
        """Mark the queries for which the typical rows all tie, or are all beyond the radius."""
        if len(queries) < _MIN_QUERIES or self._segment.metric.formula.kind > SQEUCLIDEAN:
            return np.zeros(len(queries), bool)
        (_, low, high), formula = self._typical, self._segment.metric.formula
        with np.errstate(over="ignore"):
            above, below = queries - high, low - queries
        nearest, farthest = (
            pairwise(gaps, np.zeros((1, len(low))), formula, 1)[:, 0]
            for gaps in (np.maximum(above, below).clip(0), np.minimum(above, below))
        )
        return nearest > radii if radii.size else (nearest == farthest) & (nearest < math.inf)

    def search(self, queries: Array, found: Found, n_threads: int) -> None:
        """Fill a list for each query."""
        is_easy = self._ignores_typical_rows(queries, found.radii)
        if not is_easy.all():
            with some_lists(found, ~is_easy) as lists:
                Direct(self._segment).search(queries[~is_easy], lists, n_threads)
        if is_easy.any():
            allowed = self._segment.allowed
            rows = (
                np.arange(len(self._segment.matrix), dtype=np.int32) if allowed is None else allowed
            )
            is_typical = self._typical[0][rows]
            rows = rows[~is_typical | (is_typical.cumsum() <= found.indices.shape[1])]
            with some_lists(found, is_easy) as lists:
                Direct(replace(self._segment, allowed=rows)).search(
                    queries[is_easy], lists, n_threads
                )
