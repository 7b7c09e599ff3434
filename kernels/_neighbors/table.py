"""The rows that a searcher reads, and what a survey has learned about them."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._runtime import Array
from .exact.rows import NotFiniteError
from .exact.ties import Ties, find_ties
from .metrics import Metric
from .transform import Transform

_TRANSFORM_SAMPLE, _TRANSFORM_CELLS = 129, 1 << 16


def scattered(n_rows: int, count: int | None = None) -> Array:
    """Order the rows, or pick `count` of them, so that every prefix is spread over all of them."""
    stride = int(n_rows * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, n_rows) != 1:
        stride += 1
    steps = np.arange(n_rows if count is None else min(count, n_rows), dtype=np.int64)
    return (steps * stride % n_rows).astype(np.int32)


@dataclass(frozen=True)
class Table:
    """Rows as their metric has prepared them, numbered from 0."""

    matrix: Any  # dense, except for the searchers of sparse rows and of given distances
    metric: Metric
    transform: Transform | None = None  # None until surveyed, and for data at the ends of float64
    ties: Ties = field(default_factory=Ties)

    @property
    def n_features(self) -> int:
        """Count the columns."""
        return self.matrix.shape[1]

    @property
    def n_distinct(self) -> int:
        """Count the rows that a searcher must look at."""
        return len(self.ties.distinct) or self.matrix.shape[0]

    def distinct(self, count: int | None = None) -> Array:
        """Number the rows that a searcher must look at: all in order, or so many, scattered."""
        n_rows = self.n_distinct
        places = np.arange(n_rows, dtype=np.int32) if count is None else scattered(n_rows, count)
        return self.ties.distinct[places] if self.ties.distinct.size else places

    def surveyed(self) -> Self:
        """Learn what screening needs: the transform, and the ties."""
        n_rows = self.matrix.shape[0]
        # Among this many rows, some are copies of each other if that is common among all.
        picks = np.random.default_rng(0).choice(
            n_rows, min(8 * math.isqrt(n_rows), 64 + n_rows // 16, n_rows), False
        )
        sample = self.matrix[picks]
        if not np.isfinite(sample).all():
            raise NotFiniteError
        known = replace(self, ties=find_ties(self.matrix, sample, self.metric.p))
        typical = self.matrix[
            known.distinct(min(_TRANSFORM_SAMPLE, 15 + _TRANSFORM_CELLS // self.n_features))
        ].astype(np.float64)
        if not np.isfinite(typical).all():
            raise NotFiniteError
        return replace(known, transform=self.metric.transform(typical))

    def sample(self, rows: Array) -> Self:
        """Give some of the distinct rows, in the same transform."""
        return replace(self, matrix=self.matrix[rows], ties=Ties())
