"""Searches sparse rows through their inverted index, or if they are narrow as dense rows."""

import math
from typing import Any

import numpy as np

from ..._runtime import CHUNK_BYTES, Array, Once, dense, like
from .. import costs
from ..candidates import Batch
from ..metrics import Metric
from ..planner import Planner
from ..segment import Segment
from ..selection import Found, empty_found, merge
from .inverted import InvertedIndex

_BLOCK_BYTES = 2 * CHUNK_BYTES  # of rows that are dense at one time
_MAX_DENSE_FEATURES = 1024


class _Shared:
    """What searches among different rows of one matrix have in common."""

    def __init__(self, matrix: Any, metric: Metric) -> None:
        self.matrix, self.metric = matrix, metric

    @Once
    def index(self) -> InvertedIndex:
        return InvertedIndex(self.matrix, self.metric.formula)

    @Once
    def column_counts(self) -> Array:
        return np.bincount(self.matrix.indices, minlength=self.matrix.shape[1])


class SparseSearch:
    """Takes each batch the cheaper way. Dense rows outlast a call only if they are as small."""

    def __init__(self, matrix: Any, metric: Metric, algorithm: str) -> None:
        self._shared, self._algorithm = _Shared(matrix, metric), algorithm
        self._allowed: Array | None = None
        self._planner: Planner | None = None
        self.description = "inverted index"

    def among(self, allowed: Array) -> "SparseSearch":
        """Give the search among the rows of a mask."""
        twin = SparseSearch(self._shared.matrix, self._shared.metric, self._algorithm)
        twin._shared, twin._allowed = self._shared, allowed
        return twin

    def prepare(self, k: int, n_threads: int) -> None:
        """Build the inverted index."""
        _ = self._shared.index

    def _prefers_dense(self, queries: Any, n_waiting: int) -> bool:
        matrix, p = self._shared.matrix, self._shared.metric.p
        if matrix.shape[1] > _MAX_DENSE_FEATURES:
            return False
        n_listed = self._shared.column_counts[queries.indices].sum() / queries.shape[0]
        inverted = costs.inverted(p, matrix.shape[0], matrix.nnz, n_listed)
        price = 0 if self._planner else costs.densifying(*matrix.shape)
        return n_waiting * costs.dense_search(p, *matrix.shape) + price < n_waiting * inverted

    def _dense_planner(self, rows: Array, n_threads: int) -> Planner:
        segment = Segment(self._shared.matrix[rows].toarray(), self._shared.metric)
        return Planner(segment, self._algorithm, n_threads)

    def _search_dense(self, batch: Batch, found: Found) -> None:
        matrix, batch = self._shared.matrix, batch._replace(queries=dense(batch.queries))
        rows = (
            np.arange(matrix.shape[0]) if self._allowed is None else np.flatnonzero(self._allowed)
        )
        row_bytes = matrix.shape[1] * matrix.dtype.itemsize
        step = _BLOCK_BYTES // row_bytes
        if len(rows) <= step:
            planner = self._planner or self._dense_planner(rows, batch.n_threads)
            is_small = len(rows) * row_bytes <= matrix.data.nbytes + matrix.indices.nbytes
            self._planner = planner if is_small or batch.n_waiting > batch.size else None
            planner.search(batch, found)
        else:

            def part(start: int) -> Found:
                lists = empty_found(batch.size, found.indices.shape[1], found.radii)
                planner = self._dense_planner(rows[start : start + step], batch.n_threads)
                planner.search(batch._replace(n_waiting=batch.size), lists)
                return lists

            merge(found, map(part, range(0, len(rows), step)), range(0, len(rows), step))
        if self._allowed is not None:
            found.indices[:] = rows.take(found.indices, mode="clip")

    def search(self, batch: Batch, found: Found) -> None:
        """Fill a list for each query."""
        queries = like(self._shared.matrix, batch.queries)
        if self._prefers_dense(queries, batch.n_waiting):
            self.description = "search of the rows made dense"
            self._search_dense(batch, found)
            return
        self.description, self._planner = "inverted index", None
        own = self._shared.index.own
        if self._allowed is not None:
            own = own.copy()
            own[: len(self._allowed)][~self._allowed] = math.nan
        self._shared.index.search(queries, own, found, batch.n_threads)
