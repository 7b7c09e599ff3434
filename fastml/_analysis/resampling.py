"""Draws training sets from one data set, in pairs that share no row and no group."""

import math
from collections.abc import Iterator
from itertools import cycle
from numbers import Integral

import numpy as np

from .._learners import MAX_SEED
from ..kernels._runtime import Array
from .predictors import Draw

_FOLDS = 10


class Pool:
    """The rows to draw from. Without a test set, each tenth of them in turn is held out."""

    def __init__(self, n_rows: int, groups: Array | None, has_test_set: bool) -> None:
        self._n_rows, self._groups, self._has_test_set = n_rows, groups, has_test_set
        # Each cut between groups may miss its place by so many rows.
        self._slack = 0 if groups is None else int(np.bincount(groups).max()) - 1
        n_held_out = 0 if has_test_set else math.ceil(n_rows / _FOLDS) + self._slack
        self._n_free = n_rows - n_held_out

    def most(self, n_sets: int) -> int:
        """Count the rows that each of so many disjoint sets can have."""
        return (self._n_free - (n_sets - 1) * self._slack) // n_sets

    def training_size(self, wanted: float | None) -> int:
        """Give the rows in each training set: a count, a share of all, or by default the most."""
        if (most := self.most(2)) <= 0:
            lacking = "smaller groups" if self._slack else f"at least {3 - self._has_test_set} rows"
            raise ValueError(f"Resampling needs {lacking}, got {self._n_rows} sample(s).")
        if wanted is None:
            return most
        size = int(wanted if isinstance(wanted, Integral) else max(1, wanted * self._n_rows))
        if size > most:
            raise ValueError(
                f"train_size asks for {size} rows, but disjoint training sets from "
                f"{self._n_rows} rows hold at most {most}."
            )
        return size

    def _shuffled(self, rows: Array, rng: np.random.Generator) -> Array:
        """Put rows in a random order, group by group."""
        if self._groups is None:
            return rng.permutation(rows)
        return rows[np.argsort(rng.permutation(self._n_rows)[self._groups[rows]], kind="stable")]

    def _folds(self, rng: np.random.Generator) -> Iterator[tuple[Array, Array | None]]:
        """Yield for ever the rows to draw from, and the points that they predict."""
        every = np.arange(self._n_rows)
        if self._has_test_set:
            yield from cycle([(every, None)])
        while True:
            order, folds = self._shuffled(every, rng), np.empty(self._n_rows, int)
            starts = every
            if self._groups is not None:
                starts = np.maximum.accumulate(
                    every * (np.diff(self._groups[order], prepend=0) != 0)
                )
            folds[order] = starts * _FOLDS // self._n_rows
            for fold in np.unique(folds):
                yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def _pair(
        self, rows: Array, size: int, points: Array | None, rng: np.random.Generator
    ) -> list[Draw]:
        order = self._shuffled(rows, rng)
        return [
            Draw(end, points, int(rng.random() * MAX_SEED)) for end in (order[:size], order[-size:])
        ]

    def pairs(self, size: int, rng: np.random.Generator) -> Iterator[Draw]:
        """Draw pairs for ever."""
        for rows, points in self._folds(rng):
            yield from self._pair(rows, size, points, rng)

    def halves(self, size: int, n_pairs: int, rng: np.random.Generator) -> Iterator[Draw]:
        """Cut the rows in halves again and again, and draw so many pairs from each half."""
        for rows, points in self._folds(rng):
            for half in self._pair(rows, self.most(2), points, rng):
                for _ in range(n_pairs):
                    yield from self._pair(half.rows, size, points, rng)
