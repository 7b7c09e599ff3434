"""Distances that come from outside: from a function, or as the queries themselves."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..._runtime import Array, is_sparse, jit, plain
from ..candidates import Batch
from ..selection import Found, clear, finish, reach, record
from .plain import Metric

_CELLS_PER_BLOCK = 1 << 20


class Foreign(Metric):
    """A metric whose ``measure(queries, rows)`` yields consecutive blocks of their distances."""

    least = -math.inf

    def __init__(self, measure: Callable[[Any, Any], Iterator[Array]], takes_nan: bool) -> None:
        super().__init__()
        self.measure, self.takes_nan = measure, takes_nan


class Precomputed(Metric):
    """A query is its distances to all the rows, or as a row of a sparse graph to some of them."""


@jit()
def _select(
    distances: Array, rows: Array, starts: Array, is_allowed: Array, first: int, found: Found
) -> None:
    """Fill lists from the rows of a matrix: in CSR form, or with no `rows` a flat dense one."""
    for query in range(starts.size - 1):
        at = first + query
        clear(found, at)
        for i in range(starts[query], starts[query + 1]):
            distance = math.inf if math.isnan(distances[i]) else distances[i]
            if distance <= reach(found, at):
                row = rows[i] if rows.size else i - starts[query]
                if is_allowed[row]:
                    record(found, at, distance, row)
        finish(found, at)


class Selector:
    """Searches by selecting among all the distances."""

    description = "selection among given distances"

    def __init__(self, rows: Any, metric: Metric, allowed: Array | None) -> None:
        self._rows, self._metric = rows, metric
        self._is_allowed = np.ones(rows.shape[0], bool) if allowed is None else allowed

    def _blocks(self, queries: Any) -> Iterator[Any]:
        if isinstance(self._metric, Foreign):
            return self._metric.measure(queries, self._rows)
        step = queries.shape[0] if is_sparse(queries) else _CELLS_PER_BLOCK // queries.shape[1] + 1
        return (queries[start : start + step] for start in range(0, queries.shape[0], step))

    def search(self, batch: Batch, found: Found) -> None:
        """Fill a list for each query."""
        first = 0
        for block in self._blocks(batch.queries):
            if is_sparse(block):
                cells, rows, starts = block.data, block.indices, block.indptr
            else:
                cells, rows, starts = (
                    block.ravel(),
                    np.empty(0),
                    np.arange(len(block) + 1) * block.shape[1],
                )
            where = plain(rows, np.int64), plain(starts, np.int64), self._is_allowed, first
            _select(plain(cells, np.float64), *where, found)
            first += block.shape[0]
        if not batch.radii.size and found.counts.min() < min(batch.k, self._is_allowed.sum()):
            raise ValueError(
                f"{batch.k} neighbors per samples are required, but some samples have only "
                f"{found.counts.min()} neighbors in precomputed graph matrix. Ask for fewer, or "
                "compute the graph with more."
            )
