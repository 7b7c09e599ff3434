"""Draws training sets from one data set, in pairs that share no row and no group."""

import math
from collections.abc import Iterator
from itertools import repeat
from numbers import Integral

import numpy as np

from .._learners import MAX_SEED
from ..kernels._runtime import Array
from .data import Resample

_N_FOLDS = 10


class DisjointSampler:
    """Draws from the rows of a data set. Without a test set, each tenth is held out in turn."""

    def __init__(self, n_rows: int, groups: Array | None, has_test_set: bool) -> None:
        self._n_rows = n_rows
        self._groups = groups
        self._has_test_set = has_test_set
        # A cut must fall between two groups, so it may be this many rows from its ideal place.
        self._slack = 0 if groups is None else int(np.bincount(groups).max()) - 1
        self._n_available = n_rows
        if not has_test_set:
            self._n_available -= math.ceil(n_rows / _N_FOLDS) + self._slack

    def max_size(self, n_sets: int) -> int:
        """Give the most rows that each of `n_sets` disjoint sets can have."""
        n_cuts = n_sets - 1
        return max((self._n_available - n_cuts * self._slack) // n_sets, 0)

    def training_size(self, train_size: float | None) -> int:
        """Turn a count of rows, a share of them, or None for the most, into a count."""
        max_size = self.max_size(2)
        if max_size == 0 and self._slack > 0:
            raise ValueError(
                f"The largest group has {self._slack + 1} of the {self._n_rows} rows, which leaves "
                "no room for two training sets that share no group. Use smaller groups."
            )
        if max_size == 0:
            min_rows = 2 if self._has_test_set else 3
            raise ValueError(
                f"Resampling needs at least {min_rows} rows, but X has {self._n_rows} sample(s). "
                "Pass more rows."
            )
        if train_size is None:
            return max_size
        if isinstance(train_size, Integral):
            size = int(train_size)
        else:
            size = max(int(train_size * self._n_rows), 1)
        if size > max_size:
            raise ValueError(
                f"train_size asks for {size} rows, but two disjoint training sets from "
                f"{self._n_rows} rows hold at most {max_size} each. Lower it, or leave it unset."
            )
        return size

    def _shuffled(self, rows: Array, rng: np.random.Generator) -> Array:
        """Put rows in a random order, in which those of one group are adjacent."""
        if self._groups is None:
            return rng.permutation(rows)
        rank_of_group = rng.permutation(self._n_rows)
        return rows[np.argsort(rank_of_group[self._groups[rows]], kind="stable")]

    def _random_folds(self, rng: np.random.Generator) -> Array:
        """Give each row the number of its fold."""
        positions = np.arange(self._n_rows)
        order = self._shuffled(positions, rng)
        if self._groups is not None:
            # Every row of a group takes the position of the group's first row.
            starts_group = np.diff(self._groups[order], prepend=0) != 0
            positions = np.maximum.accumulate(np.where(starts_group, positions, 0))
        folds = np.empty(self._n_rows, int)
        folds[order] = positions * _N_FOLDS // self._n_rows
        return folds

    def _splits(self, rng: np.random.Generator) -> Iterator[tuple[Array, Array | None]]:
        """Yield, without end, the rows to draw from and the points to predict."""
        if self._has_test_set:
            yield from repeat((np.arange(self._n_rows), None))
        while True:
            folds = self._random_folds(rng)
            for fold in np.unique(folds):
                yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def _pair(
        self, rows: Array, size: int, points: Array | None, rng: np.random.Generator
    ) -> list[Resample]:
        """Take `size` rows from each end of a random order."""
        order = self._shuffled(rows, rng)
        ends = [order[:size], order[-size:]]
        return [Resample(end, points, seed=int(rng.random() * MAX_SEED)) for end in ends]

    def pairs(self, size: int, rng: np.random.Generator) -> Iterator[Resample]:
        """Yield resamples without end, in disjoint pairs."""
        for rows, points in self._splits(rng):
            yield from self._pair(rows, size, points, rng)

    def pairs_in_halves(
        self, size: int, pairs_per_half: int, rng: np.random.Generator
    ) -> Iterator[Resample]:
        """Cut the rows into two halves, yield some pairs from each, and repeat without end."""
        for rows, points in self._splits(rng):
            for half in self._pair(rows, self.max_size(2), points, rng):
                for _ in range(pairs_per_half):
                    yield from self._pair(half.rows, size, points, rng)
