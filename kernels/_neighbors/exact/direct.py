"""The search that discards nothing: a distance to every row, read where it lies.

It needs no preparation, so it answers the first few queries. No data can slow it, so it is also
what remains when every screen has failed.
"""

from collections.abc import Iterator

import numpy as np

from ..._runtime import (
    Array,
    Parallel,
    aligned_empty,
    ceil_div,
    claim,
    jit,
    paced,
    unsigned,
    worth_waking,
)
from .. import costs
from ..screen import UNLIMITED, Allowance, Offer, Screen
from ..segment import Segment
from ..selection import RUN, Found, clear_all, finish, gather_parts, record_run, split
from .distance import Formula, interleave, interleaved_distances
from .rows import NotFiniteError, Rows, all_finite, as_rows, fetch, read, read_each

_CELLS_IN_L1 = 1024
_CELLS_PER_BLOCK = 1 << 14  # of queries
_MAX_STEP = 256
_MIN_TO_INTERLEAVE = 8  # queries in a block


@Parallel
@jit(internal=True)
def _compare(
    worker: int,
    queue: Array,
    rows: Rows,
    allowed: Array,
    span: tuple[int, int, bool],
    queries: Rows,
    block: int,
    formula: Formula,
    wide: Array,
    woven: Array,
    results: Array,
    chosen: Array,
    found: Found,
    is_faulty: Array,
) -> None:
    """Task t compares block ``t // n_parts`` of the queries with part ``t % n_parts`` of a span."""
    n_queries, (first, last, is_last) = len(queries.data), span
    n_parts, step = len(found.counts) // n_queries, wide.shape[1] - block - 1
    points, near, out = wide[worker, :block], wide[worker, block:], results[worker]
    places = chosen[worker]
    for task in claim(queue):
        part, top = task % n_parts, task // n_parts * block
        size, base = min(block, n_queries - top), part * n_queries + top
        for i in range(size):
            read(queries, top + i, points[i])
        stop = first + (last - first) * (part + 1) // n_parts
        for start in range(first + (last - first) * part // n_parts, stop, step):
            others = near[: min(step, stop - start)]
            for j in range(len(others)):
                places[j] = allowed[start + j] if allowed.size else start + j
            read_each(rows, places[: len(others)], others)
            for row in range(start + step, min(start + 2 * step, stop)):
                fetch(rows.data, allowed[row] if allowed.size else row)
            if not all_finite(others):
                is_faulty[0] = True
            groups = woven[worker][: interleave(others, formula, woven[worker])]
            for i in range(size):
                interleaved_distances(points[i], others, groups, formula, out)
                record_run(found, unsigned(base + i), out, places[: len(others)])
        if is_last:
            for i in range(size):
                finish(found, base + i)


class Direct(Screen):
    """A distance to every row."""

    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._rows = as_rows(segment.matrix)
        self._allowed = np.empty(0, np.int32) if segment.allowed is None else segment.allowed
        self._cost = self._query_cost(segment)

    @staticmethod
    def _query_cost(segment: Segment) -> float:
        return segment.n_allowed * costs.comparing(segment.metric.p, segment.n_features)

    @classmethod
    def offers(cls, segment: Segment) -> Iterator[Offer]:
        """Apply to any rows."""
        screen = cls(segment)
        reading = costs.STARTING + costs.reading(segment.n_allowed * segment.matrix[0].nbytes)
        yield Offer(
            "direct comparison",
            lambda *_: screen,
            cls._query_cost(segment),
            overhead=reading,
            selecting=0.2,
        )

    def search(
        self, queries: Array, found: Found, n_threads: int, allowance: Allowance = UNLIMITED
    ) -> float:
        """Fill a list for each query."""
        (n_queries, n_features), n_rows = queries.shape, self._segment.n_allowed
        n_workers = worth_waking(n_threads, n_queries * self._cost)
        parts = split(found, n_workers if n_queries < 4 * n_workers else 1)
        n_parts = len(parts.counts) // n_queries
        block = min(
            ceil_div(_CELLS_PER_BLOCK, n_features), ceil_div(n_queries * n_parts, n_workers)
        )
        step = min(8 * ceil_div(_CELLS_IN_L1, 8 * n_features), _MAX_STEP)
        n_groups = step // 8 if block >= _MIN_TO_INTERLEAVE else 0
        # A spare row and spare results keep the workers' scratch space apart.
        scratch = (
            aligned_empty((n_workers, block + step + 1, n_features), np.float64),
            aligned_empty((n_workers, n_groups, n_features, 8), np.float64),
            np.zeros((n_workers, step + RUN)),
            np.empty((n_workers, step + 8), np.int64),
        )
        job = as_rows(queries), block, self._segment.metric.formula, *scratch, parts
        n_tasks, is_faulty = ceil_div(n_queries, block) * n_parts, np.zeros(1, np.bool_)
        first = int(n_rows * n_workers * costs.SAFE_STEP / (n_queries * self._cost))
        clear_all(parts)
        for span in paced(n_rows, first, n_rows):
            where = self._allowed, (span.start, span.stop, span.stop == n_rows)
            _compare(n_tasks, n_workers, self._rows, *where, *job, is_faulty)
            if is_faulty[0]:
                raise NotFiniteError
        gather_parts(found, parts)
        return 0.0
