"""Fitted boosting rounds, and the loop that fits more of them.

Rounds are fitted and scored in batches, because a call to a compiled kernel costs more than a round
on a small table.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._host.progress import Progress
from ..kernels._boosting import Forest, join_forests
from ..kernels._runtime import Array
from .stopping import EarlyStopping
from .trees import count_trees, slice_trees

_SHORT_BATCH = 16  # rounds


class Rounds(NamedTuple):
    """A batch of consecutive rounds."""

    learners: Any  # a Forest of built-in trees, or a list of fitted estimators
    statistics: Array  # a row for each round, and a column for each of the `_round_attributes`

    @property
    def n_rounds(self) -> int:
        """The number of rounds."""
        return len(self.statistics)

    @property
    def votes(self) -> Array:
        """Each learner's weight in AdaBoost, whose first statistic it is."""
        return self.statistics[:, 0]


# Fits the next n rounds, and yields them in batches. It yields fewer if boosting cannot go on.
RoundFitter = Callable[[int], Iterator[Rounds]]


def one_at_a_time(single_rounds: Iterator[Rounds]) -> RoundFitter:
    """Make a `RoundFitter` of a generator that fits and yields one round at each step."""
    return lambda n_rounds: itertools.islice(single_rounds, n_rounds)


def first_rounds(batches: list[Rounds], count: int | None = None) -> Rounds:
    """Join batches into one, and keep its first `count` rounds. None keeps all."""
    statistics = np.concatenate([batch.statistics for batch in batches])
    kept = statistics[:count]
    if not isinstance(batches[0].learners, Forest):
        estimators = [estimator for batch in batches for estimator in batch.learners]
        return Rounds(estimators[:count], kept)
    forest = join_forests([batch.learners for batch in batches])
    trees_per_round = count_trees(forest) // len(statistics)
    return Rounds(slice_trees(forest, 0, trees_per_round * len(kept)), kept)


class BoostingLoop:
    """Adds batches of rounds to the `earlier` ones of a warm start, up to `max_rounds` in all."""

    def __init__(
        self, fit_rounds: RoundFitter, earlier: list[Rounds], max_rounds: int, progress: Progress
    ) -> None:
        self._fit_rounds = fit_rounds
        self._max_rounds = max_rounds
        self._progress = progress
        self._n_rounds = sum(batch.n_rounds for batch in earlier)
        self._is_finished = self._n_rounds >= max_rounds
        self.batches = list(earlier)

    def fit_all(self) -> None:
        """Fit all the remaining rounds."""
        if not self._is_finished:
            self._fit_batch(self._max_rounds)

    def fit_on_demand(self, stopping: EarlyStopping) -> Iterator[Rounds]:
        """Yield every batch from the first, and fit a new one only when it is asked for."""
        yield from self.batches.copy()
        while not self._is_finished:
            # A batch is short, so that few rounds are fitted past the stopping point. It still
            # grows with the model, because AdaBoost.R2 scores all its rounds again for each batch.
            size = max(min(stopping.rounds_left, _SHORT_BATCH), self._n_rounds // 4)
            batch = self._fit_batch(size)
            if batch is not None:
                yield batch

    def _fit_batch(self, size: int) -> Rounds | None:
        """Fit up to `size` more rounds. Give them, or None if not even one could be fitted."""
        goal = min(self._n_rounds + size, self._max_rounds)
        parts = []
        for part in self._fit_rounds(goal - self._n_rounds):
            parts.append(part)
            self._n_rounds += part.n_rounds
            self._progress.update(part.n_rounds)
        self._is_finished = self._n_rounds < goal or self._n_rounds == self._max_rounds
        if not parts:
            return None
        batch = first_rounds(parts)
        self.batches.append(batch)
        return batch
