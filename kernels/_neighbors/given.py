"""Searches among distances that come from outside: from a function, or as the queries."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._runtime import Array, is_sparse, jit, plain
from .collectors import Collector, clear, collect, finish, is_allowed, radius_of
from .metrics import Foreign
from .searcher import Plan, Searcher
from .table import Table

_CELLS_PER_BLOCK = 1 << 20


@jit()
def _select(distances: Array, rows: Array, starts: Array, collector: Collector) -> None:
    """Fill lists from the rows of a matrix: in CSR form, or with no `rows` a flat dense one."""
    for query in range(starts.size - 1):
        clear(collector, query)
        for i in range(starts[query], starts[query + 1]):
            distance = math.inf if math.isnan(distances[i]) else distances[i]
            row = rows[i] if rows.size else i - starts[query]
            if distance <= radius_of(collector, query) and is_allowed(collector, row):
                collect(collector, query, distance, row)
        finish(collector, query)


class Selector(Searcher):
    """Selects among all the distances."""

    def __init__(self, table: Table, n_threads: int) -> None:
        self._table = table

    @classmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Apply to any rows. There is no other way, so its cost does not matter."""
        yield Plan("selection among given distances", cls, 0, collecting=0)

    def _blocks(self, queries: Any) -> Iterator[Any]:
        if isinstance(metric := self._table.metric, Foreign):
            return metric.measure(queries, self._table.matrix)
        step = queries.shape[0] if is_sparse(queries) else _CELLS_PER_BLOCK // queries.shape[1] + 1
        return (queries[start : start + step] for start in range(0, queries.shape[0], step))

    def search(
        self, queries: Any, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query."""
        first = 0
        for block in self._blocks(queries):
            if is_sparse(block):
                cells, *places = block.data, block.indices, block.indptr
            else:
                cells, *places = block.ravel(), [], np.arange(len(block) + 1) * block.shape[1]
            lists = collector.some(slice(first, first := first + block.shape[0]))
            _select(
                plain(cells, np.float64),
                plain(places[0], np.int64),
                plain(places[1], np.int64),
                lists,
            )
        return 0.0
