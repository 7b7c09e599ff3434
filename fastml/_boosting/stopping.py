"""Early stopping: chooses the validation rows, and watches the score on them."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..kernels._runtime import Array

_ENDLESS_PATIENCE = 2**62


class Schedule(NamedTuple):
    """How long to boost."""

    max_rounds: int
    patience: int | None  # None keeps every round, even if there are validation rows


def validation_mask(strata: Array, groups: Array | None, seed: int, fraction: float) -> Array:
    """Mark the rows to hold out: a fraction of the groups in each stratum.

    Strata and groups are numbered from 0. A group belongs to the stratum of its first row. Without
    `groups`, each row is a group of its own. Every stratum keeps some rows for training.
    """
    if groups is None:
        groups = np.arange(len(strata))
    first_rows = np.sort(np.unique(groups, return_index=True)[1])

    is_group_held_out = np.zeros(len(strata), bool)
    for stratum in range(strata.max() + 1):
        candidates = groups[first_rows[strata[first_rows] == stratum]]
        rng = np.random.default_rng([seed, stratum])
        is_group_held_out[_evenly_spread_draw(candidates, fraction, rng)] = True

    is_held_out = without_whole_strata(is_group_held_out[groups], strata, groups)
    if not is_held_out.any():
        raise ValueError(
            f"n_iter_no_change needs rows to hold out, but validation_fraction={fraction} selects "
            f"none of the {len(strata)} rows. Raise validation_fraction, or pass X_val and y_val."
        )
    return is_held_out


def without_whole_strata(is_held_out: Array, strata: Array, groups: Array) -> Array:
    """Give back to training the groups of any stratum that would be held out whole."""
    n_training_rows = np.bincount(strata, ~is_held_out)
    is_in_emptied_stratum = n_training_rows[strata] == 0
    return is_held_out & ~np.isin(groups, groups[is_in_emptied_stratum])


def _evenly_spread_draw(items: Array, fraction: float, rng: np.random.Generator) -> Array:
    """Draw one item from each run of ``1 / fraction`` items.

    Appending items changes none of the earlier draws. So a warm start on more rows never
    validates on a row that it has trained on.
    """
    n_runs = math.ceil(fraction * len(items))
    offsets = rng.random(n_runs)
    positions = ((np.arange(n_runs) + offsets) / fraction).astype(int)
    return items[positions[positions < len(items)]]


class EarlyStopping:
    """Records each round's validation score, and says when to stop.

    That is after `patience` rounds in a row that did not beat the best score by more than `tol`,
    but not before `min_rounds` have been scored. A `patience` of None never stops.
    """

    def __init__(self, patience: int | None, tol: float, min_rounds: int) -> None:
        self._patience = patience or _ENDLESS_PATIENCE
        self._tol = tol
        self._min_rounds = min_rounds
        self._best_score = -math.inf
        self.rounds_left = self._patience  # before it stops, unless the score improves
        self.scores: list[float] = []

    def record(self, score: float) -> None:
        """Take the score after one more round."""
        self.scores.append(score)
        if score > self._best_score + self._tol:
            self._best_score = score
            self.rounds_left = self._patience
        else:
            self.rounds_left -= 1

    def should_stop(self) -> bool:
        """Say whether the patience has run out."""
        return self.rounds_left <= 0 and len(self.scores) >= self._min_rounds


def best_length(scores: Any) -> int:
    """Count the rounds up to the best score. If several tie, count up to the last of them."""
    return len(scores) - int(np.argmax(scores[::-1]))
