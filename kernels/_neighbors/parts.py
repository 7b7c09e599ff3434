"""Consecutive training rows, with whatever searches them."""

from typing import Any

import numpy as np

from .._runtime import Array, dense, is_sparse
from .candidates import Batch
from .metrics import Foreign, Metric, Precomputed, Selector
from .planner import Planner
from .segment import Segment
from .selection import Found
from .sparse.search import SparseSearch

_MAX_PREPARED_FEATURES = 1024  # of sparse rows, which preparing makes dense

Searcher = Planner | SparseSearch | Selector


class Part:
    """Rows, dense or CSR. The search among the last mask's rows is kept beside that among all."""

    def __init__(self, rows: Any, metric: Metric, algorithm: str, n_threads: int) -> None:
        self.rows, self._metric, self._algorithm = rows, metric, algorithm
        self._last: tuple[Array, Searcher] | None = None
        if is_sparse(rows) and metric.is_prepared and rows.shape[1] > _MAX_PREPARED_FEATURES:
            raise ValueError(
                f"This metric would make sparse rows dense, and takes at most "
                f"{_MAX_PREPARED_FEATURES:,} sparse columns. Use cosine, or pass dense rows."
            )
        self._matrix = metric.prepared(dense(rows)) if metric.is_prepared else rows
        self.searcher = self._searcher(None, n_threads)

    def __len__(self) -> int:
        return self.rows.shape[0]

    def _searcher(self, allowed: Array | None, n_threads: int) -> Searcher:
        if isinstance(self._metric, Foreign | Precomputed):
            return Selector(self.rows, self._metric, allowed)
        if not is_sparse(self._matrix):
            picks = None if allowed is None else np.flatnonzero(allowed).astype(np.int32)
            algorithm = (
                "auto" if picks is not None and self._algorithm == "kd_tree" else self._algorithm
            )
            return Planner(Segment(self._matrix, self._metric, picks), algorithm, n_threads)
        if allowed is None:
            return SparseSearch(self._matrix, self._metric, self._algorithm)
        assert isinstance(self.searcher, SparseSearch)
        return self.searcher.among(allowed)

    def search(self, batch: Batch, found: Found, allowed: Array | None) -> None:
        """Fill a list for each of some prepared queries, among the rows of a mask or all."""
        searcher, last = self.searcher, self._last
        if allowed is not None and not allowed.all():
            if last is None or not np.array_equal(last[0], allowed):
                mask = allowed.copy()
                last = self._last = mask, self._searcher(mask, batch.n_threads)
            searcher = last[1]
        if isinstance(searcher, Planner):
            batch = batch._replace(queries=dense(batch.queries))
        searcher.search(batch, found)

    def join(self, found: Found, n_threads: int) -> bool:
        """Search the rows among themselves by computing each pair once, if that can be done."""
        k = found.indices.shape[1]
        batch = Batch(self._matrix, len(self), len(self), k, found.radii, n_threads)
        return isinstance(self.searcher, Planner) and self.searcher.join(batch, found)

    def prepare(self, k: int, n_threads: int) -> None:
        """Build the best screen for queries like the rows."""
        if not isinstance(self.searcher, Selector):
            self.searcher.prepare(min(k, len(self)), n_threads)
