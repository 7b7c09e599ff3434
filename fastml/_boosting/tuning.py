"""The rules by which gradient boosting chooses its rounds and its "auto" parameters.

Each candidate set of parameters gets a *trial*. It fits a model for each of a few folds, all in
step, and scores their predictions of the held-out rows together after each round. The candidate and
the round with the best score win.

A small table gets several folds, because one would be noisy, and two candidates, because they are
cheap. A large table gets one of each. The rules count a row and its copies as one row.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..kernels._runtime import Array
from .related_rows import deal_into_folds
from .stopping import EarlyStopping, best_length, without_whole_strata

MAX_ROUNDS = 3000
ROUNDS_WITHOUT_TRIAL = 100  # if no row can be held out

_N_FOLDS = 5
_FEW_ROWS = 5000
# How many rows to hold out.
_ENOUGH_ROWS = 2000
_ENOUGH_RARE_ROWS = 150  # outside the most common class
_ENOUGH_ROWS_FOR_QUANTILE = 5000  # which fix its cover to about a percentage point
_MOST_ROWS = 20_000
# Fewer rows cannot tell two candidates apart. On more, the deep trees nearly always win.
_ROWS_FOR_TWO_CANDIDATES = range(200, 20_000)
# Patience, times the learning rate. A model changes about equally in that time, at any rate.
_PATIENCE = 2.0
_MULTI_OUTPUT_PATIENCE = 6.0  # one such tree helps only some of the classes
_MORE_ROUNDS_FOR_ALL_ROWS = 1.1  # more rows bear more rounds than a fold does


class Trial(NamedTuple):
    """The result of one candidate."""

    params: dict[str, Any]
    validation_scores: Array  # after each of the rounds to fit on all the rows
    best_raw_scores: Array  # what the best round gave the held-out rows


def candidates(n_rows: int, n_columns: int, n_scores: int) -> list[dict[str, Any]]:
    """List the values to try for the parameters that are "auto". The usual winner comes first."""
    # A large table needs longer steps to finish in time, and so do many classes.
    learning_rate = 0.06 * max(n_rows / _FEW_ROWS, 1) ** 0.25
    if n_scores > 1 or n_rows < _ROWS_FOR_TWO_CANDIDATES.start:
        learning_rate *= 2.5

    def params(depth: int, leaf_rows: int, share: float, noise: float = 0.0) -> dict[str, Any]:
        values: dict[str, Any] = {
            "learning_rate": round(min(learning_rate, 0.25), 3),
            "max_depth": depth,
            "min_samples_leaf": min(leaf_rows, max(n_rows // 20, 1)),
            "max_features": round(min(share, 1.0), 3),
            "l2_regularization": 1.0,
            "random_strength": noise,
        }
        if n_scores > 1:
            values["multi_strategy"] = "multi_output_tree"
        return values

    share_of_two_columns = 2.1 / n_columns  # a node with one column has no choice
    if n_scores > 1:
        share = max(0.3, share_of_two_columns)
        usual = params(depth=6, leaf_rows=10, share=share)
        # Nearly random splits give smoother boundaries, where every column tells something. Larger
        # leaves keep them from cutting off a few rows at a time.
        other = params(depth=8, leaf_rows=40, share=share, noise=10.0)
    else:
        usual = params(depth=8, leaf_rows=10, share=max(0.5, share_of_two_columns))
        # Shallow trees suit a smooth or a noisy target. On few rows the best threshold owes much
        # to chance, and noise makes the trees average over several.
        noise = 1.0 if n_rows < _FEW_ROWS else 0.0
        other = params(depth=4, leaf_rows=5, share=min(max(6 / n_columns, 0.2), 0.7), noise=noise)
    return [usual, other] if n_rows in _ROWS_FOR_TWO_CANDIDATES else [usual]


def patience_at(learning_rate: float, is_multi_output: bool) -> int:
    """Count the rounds without improvement after which to stop."""
    patience = _MULTI_OUTPUT_PATIENCE if is_multi_output else _PATIENCE
    return math.ceil(min(max(patience / learning_rate, 10), 200))


def least_improvement(n_rows: int) -> float:
    """Give the gain in score below which so many rows show nothing, and more rounds waste time."""
    return 0.2 / n_rows


def held_out_masks(sets: Array, strata: Array, seed: int, *, is_quantile: bool) -> list[Array]:
    """Mark the rows of each fold that a trial uses. The list is empty if none can be held out."""
    n_sets = int(sets.max()) + 1
    share = (_ENOUGH_ROWS_FOR_QUANTILE if is_quantile else _ENOUGH_ROWS) / n_sets
    is_rare = strata != np.bincount(strata).argmax()
    if is_rare.any():
        share = max(share, _ENOUGH_RARE_ROWS / len(np.unique(sets[is_rare])))
    n_folds = max(min(n_sets // _MOST_ROWS, int(1 / share)), _N_FOLDS)
    n_used = min(math.ceil(share * n_folds), n_folds)

    fold_of_row = deal_into_folds(sets, strata, n_folds, seed)
    masks = (without_whole_strata(fold_of_row == fold, strata, sets) for fold in range(n_used))
    return [is_held_out for is_held_out in masks if is_held_out.any()]


def run_trial(
    params: dict[str, Any], stages: Iterable[tuple[float, Array]], stopping: EarlyStopping
) -> Trial:
    """Take each round's validation score and raw scores, until the former stops improving."""
    best_score = -math.inf
    for score, raw_scores in stages:
        stopping.record(-math.inf if math.isnan(score) else score)  # a fit may diverge
        if stopping.scores[-1] >= best_score:
            best_score = stopping.scores[-1]
            best_raw_scores = raw_scores
        if stopping.should_stop():
            break
    n_rounds = round(_MORE_ROUNDS_FOR_ALL_ROWS * best_length(stopping.scores))
    return Trial(params, np.array(stopping.scores[:n_rounds]), best_raw_scores)
