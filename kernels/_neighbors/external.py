"""The searcher for distances that are computed outside the kernels. It only collects them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._runtime import Array, is_sparse, jit, plain
from .collectors import Collector, clear, collect, current_radius, finish, is_allowed
from .metrics import Foreign
from .searcher import Plan, Searcher
from .table import Table

_DISTANCES_PER_BLOCK = 1 << 20
_EVERY_ROW = np.empty(0, np.int64)


@jit()
def _collect_matrix(distances: Array, rows: Array, starts: Array, collector: Collector) -> None:
    """Fill lists from a CSR matrix of distances. If `rows` is empty, the matrix is dense."""
    for query in range(starts.size - 1):
        clear(collector, query)
        for i in range(starts[query], starts[query + 1]):
            distance = math.inf if math.isnan(distances[i]) else distances[i]
            row = rows[i] if rows.size else i - starts[query]
            if distance <= current_radius(collector, query) and is_allowed(collector, row):
                collect(collector, query, distance, row)
        finish(collector, query)


def _collect_block(block: Any, collector: Collector) -> None:
    if is_sparse(block):
        distances = block.data
        rows = plain(block.indices, np.int64)
        starts = block.indptr
    else:
        distances = block.ravel()
        rows = _EVERY_ROW
        starts = np.arange(len(block) + 1) * block.shape[1]
    _collect_matrix(plain(distances, np.float64), rows, plain(starts, np.int64), collector)


class ExternalSearcher(Searcher):
    """Collects the distances of a `Foreign` or a `Precomputed` metric."""

    def __init__(self, table: Table, n_threads: int) -> None:
        self._table = table

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Offer a plan for any rows. It has no rival, so its cost does not matter."""
        yield Plan("selection among given distances", cls, per_query=0, collect_factor=0)

    def _distance_blocks(self, queries: Any) -> Iterator[Any]:
        """Yield the distance matrix, for a block of queries at a time."""
        metric = self._table.metric
        if isinstance(metric, Foreign):
            yield from metric.measure(queries, self._table.matrix)
        elif is_sparse(queries):
            yield queries
        else:
            step = _DISTANCES_PER_BLOCK // queries.shape[1] + 1
            for start in range(0, len(queries), step):
                yield queries[start : start + step]

    def search(
        self, queries: Any, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query. It never gives up."""
        start = 0
        for block in self._distance_blocks(queries):
            stop = start + block.shape[0]
            _collect_block(block, collector.view(slice(start, stop)))
            start = stop
        return 0.0
