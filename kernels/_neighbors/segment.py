"""Consecutive training rows, and what has been learned about them."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from .._runtime import Array
from .exact.rows import NotFiniteError
from .exact.ties import Ties, find_ties
from .scan.frame import Frame

if TYPE_CHECKING:
    from .metrics import Metric
    from .screen import Offer

_FRAME_SAMPLE, _FRAME_CELLS = 129, 1 << 16


def scattered(n_rows: int, count: int | None = None) -> Array:
    """Order the rows, or pick `count` of them, so that every prefix is spread over all of them."""
    stride = int(n_rows * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, n_rows) != 1:
        stride += 1
    steps = np.arange(n_rows if count is None else min(count, n_rows), dtype=np.int64)
    return (steps * stride % n_rows).astype(np.int32)


@dataclass(frozen=True)
class Segment:
    """Rows, owned or borrowed, that are searched together and numbered from 0 while they are."""

    matrix: Array
    metric: "Metric"
    allowed: Array | None = None  # int32, rising: the only rows to search; None for all
    frame: Frame | None = None  # None until surveyed, and for data at the ends of float64
    ties: Ties = field(default_factory=Ties)

    @property
    def n_features(self) -> int:
        """Count the columns."""
        return self.matrix.shape[1]

    @property
    def n_allowed(self) -> int:
        """Count the rows that may be in an answer."""
        return len(self.matrix if self.allowed is None else self.allowed)

    @property
    def n_distinct(self) -> int:
        """Count the rows that a screen must look at."""
        return len(self.ties.distinct) or self.n_allowed

    def distinct(self, count: int | None = None) -> Array:
        """Number the rows that a screen must look at: all in order, or so many, scattered."""
        n_rows = self.n_distinct
        places = np.arange(n_rows, dtype=np.int32) if count is None else scattered(n_rows, count)
        return self.ties.distinct[places] if self.ties.distinct.size else places

    def surveyed(self) -> Self:
        """Learn what screens need: the frame, and the ties."""
        n_rows = self.n_allowed
        # Among this many rows, some are copies of each other if that is common among all.
        picks = np.random.default_rng(0).choice(
            n_rows, min(8 * math.isqrt(n_rows), 64 + n_rows // 16, n_rows), False
        )
        sample = self.matrix[picks if self.allowed is None else self.allowed[picks]]
        if not np.isfinite(sample).all():
            raise NotFiniteError
        known = replace(self, ties=find_ties(self.matrix, self.allowed, sample, self.metric.p))
        typical = self.matrix[
            known.distinct(min(_FRAME_SAMPLE, 15 + _FRAME_CELLS // self.n_features))
        ].astype(np.float64)
        if not np.isfinite(typical).all():
            raise NotFiniteError
        return replace(known, frame=self.metric.frame(typical))

    def offers(self) -> list["Offer"]:
        """List the screens that apply, from the most daring to the surest."""
        return [offer for kind in self.metric.screens for offer in kind.offers(self)]

    def sample(self, rows: Array) -> Self:
        """Give some of the distinct rows, in the same frame."""
        return replace(self, matrix=self.matrix[rows], allowed=None, ties=Ties())
