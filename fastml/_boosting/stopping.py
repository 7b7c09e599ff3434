"""Early stopping: holds some rows out, and watches the loss on them."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._validation import take
from ..kernels._runtime import Array


class Sample(NamedTuple):
    """Rows with their targets and their weights, none of which is zero."""

    X: Any
    y: Array
    weights: Array
    groups: Array | None = None
    counts: Array | None = None  # the sample weights alone, without class weights

    def some(self, rows: Array | None) -> "Sample":
        """Select rows; None selects all."""
        return Sample(*(None if part is None else take(part, rows) for part in self))  # type: ignore[arg-type]


def held_out_rows(strata: Array, groups: Array | None, seed: int, fraction: float) -> Array:
    """Mark a fraction of each stratum's groups, but never a stratum's last rows.

    One is drawn from each run of ``1 / fraction``, so appending rows moves none of the others.
    """
    groups = np.arange(len(strata)) if groups is None else groups
    firsts = np.sort(np.unique(groups, return_index=True)[1])
    is_held = np.zeros(len(strata), bool)
    for stratum in range(strata.max() + 1):
        members = groups[firsts[strata[firsts] == stratum]]
        offsets = np.random.default_rng([seed, stratum]).random(math.ceil(fraction * len(members)))
        places = ((np.arange(len(offsets)) + offsets) / fraction).astype(int)
        is_held[members[places[places < len(members)]]] = True
    is_lost = np.bincount(strata, ~is_held[groups]) == 0
    is_held[groups[is_lost[strata]]] = False
    if not is_held.any():
        raise ValueError(
            "n_iter_no_change needs rows to hold out: raise validation_fraction, or pass X_val."
        )
    return is_held[groups]


class Patience:
    """Runs out after so many rounds in a row that did not beat the best score by `tol`."""

    def __init__(self, n_rounds: int | None, tol: float) -> None:
        self._n_rounds, self._tol = n_rounds or 2**62, tol
        self._best, self.left = -math.inf, self._n_rounds
        self.scores: list[float] = []

    def note(self, score: float) -> None:
        """Count one round."""
        self.scores.append(score)
        if score > self._best + self._tol:
            self._best, self.left = score, self._n_rounds
        else:
            self.left -= 1


def best_length(scores: Any) -> int:
    """Count the rounds up to the best score; among ties, the last."""
    return len(scores) - int(np.argmax(scores[::-1]))
