"""The rows that a searcher reads, with their metric and what is known about them."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._runtime import Array
from .exact.rows import NotFiniteError
from .exact.ties import Ties, find_ties
from .metrics import Metric
from .scan.accumulation import summed_power
from .transform import Transform

_MAX_ROWS_FOR_TRANSFORM = 129
_MIN_ROWS_FOR_TRANSFORM = 15
_VALUES_FOR_TRANSFORM = 1 << 16


def scattered(n_rows: int, count: int | None = None) -> Array:
    """Give the first `count` numbers of a permutation whose every prefix is evenly spread.

    It steps through ``range(n_rows)`` by the golden ratio.
    """
    stride = int(n_rows * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, n_rows) != 1:
        stride += 1
    if count is None or count > n_rows:
        count = n_rows
    return (np.arange(count, dtype=np.int64) * stride % n_rows).astype(np.int32)


@dataclass(frozen=True)
class Table:
    """Rows as their metric has preprocessed them, numbered from 0."""

    matrix: Any  # dense or CSR
    metric: Metric
    transform: Transform | None = None  # None until surveyed, or if the rows cannot be screened
    ties: Ties = field(default_factory=Ties)

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.matrix.shape[1]

    @property
    def n_distinct(self) -> int:
        """The number of rows that a searcher must look at, which leaves out known copies."""
        return len(self.ties.distinct) or self.matrix.shape[0]

    def distinct(self, count: int | None = None) -> Array:
        """Give the numbers of those rows: all of them in order, or a scattered sample."""
        if count is None:
            positions = np.arange(self.n_distinct, dtype=np.int32)
        else:
            positions = scattered(self.n_distinct, count)
        if self.ties.distinct.size:
            return self.ties.distinct[positions]
        return positions

    def surveyed(self) -> Self:
        """Give this table with its ties and its transform, which screening needs."""
        n_rows = self.matrix.shape[0]
        # By the birthday paradox, a sample this large holds copies if copies are common.
        n_sampled = min(8 * math.isqrt(n_rows), 64 + n_rows // 16, n_rows)
        sampled_rows = np.random.default_rng(0).choice(n_rows, n_sampled, replace=False)
        ties = find_ties(self.matrix, self._finite_rows(sampled_rows), self.metric.p)
        table = replace(self, ties=ties)

        n_typical = _MIN_ROWS_FOR_TRANSFORM + _VALUES_FOR_TRANSFORM // self.n_features
        typical = self._finite_rows(table.distinct(min(n_typical, _MAX_ROWS_FOR_TRANSFORM)))
        transform = self.metric.make_transform(typical.astype(np.float64))
        if transform is not None and transform.difference_power != summed_power(self.metric.p):
            # A scan takes its arithmetic from the one and its bound from the other.
            raise ValueError(
                f"{type(self.metric).__name__} has p={self.metric.p}, but its transform is for the "
                f"power {transform.difference_power}. Pass that power to Metric.__init__."
            )
        return replace(table, transform=transform)

    def sample(self, rows: Array) -> Self:
        """Give a table of some of the distinct rows, with the same transform."""
        return replace(self, matrix=self.matrix[rows], ties=Ties())

    def _finite_rows(self, rows: Array) -> Array:
        values = self.matrix[rows]
        if not np.isfinite(values).all():
            raise NotFiniteError
        return values
