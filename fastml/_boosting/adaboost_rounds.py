"""Fits the rounds of AdaBoost for classification, on built-in trees or on any other estimator."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._learners import fit_weighted, skip_fit
from .._validation import label_codes
from ..kernels._boosting import AdaBooster, Limits, TrainingRows, discrete_vote, reweight
from ..kernels._runtime import Array
from .dataset import Dataset
from .rounds import RoundFitter, Rounds, first_rounds
from .trees import min_leaf_rows

# SAMME beats AdaBoost.MH only if its trees have room to tell all the classes apart.
_SAMME_LEAVES_PER_CLASS = 16


def resolve_algorithm(model: Any, n_classes: int) -> str:
    """Give the algorithm that an AdaBoost classifier runs: "discrete" or "real", never "auto"."""
    if model.algorithm != "auto":
        return model.algorithm
    if model.estimator is not None or n_classes <= 2 or model.criterion != "auto":
        return "discrete"
    depth_for_samme = math.log2(_SAMME_LEAVES_PER_CLASS * n_classes)
    is_shallow = model.max_depth is not None and model.max_depth < depth_for_samme
    return "real" if is_shallow else "discrete"


def _discrete_criterion(model: Any) -> str:
    if model.criterion != "auto":
        return model.criterion
    return "error" if model.max_depth == 1 else "gini"


def _no_better_than_chance(model: Any) -> ValueError:
    """Make the error for a classifier that could not fit even its first round."""
    if model.estimator is None:
        kind = "stump" if model.max_depth == 1 else "tree"
        return ValueError(f"No {kind} beats chance on this data. Try a greater max_depth.")
    return ValueError(
        f"{type(model.estimator).__name__} is no better than chance, or worse than random, on this "
        "data, so it cannot be boosted. Try a more flexible estimator."
    )


def tree_booster(
    model: Any,
    training: TrainingRows,
    codes: Array,
    weights: Array,
    real: bool,
    n_threads: int,
    copies: Array | int = 1,
) -> AdaBooster:
    """Set up the kernel that boosts built-in trees with the settings of an AdaBoost classifier.

    `copies` says how many rows each row stands for in `min_samples_leaf`, as in a bootstrap sample.
    """
    criterion = None if real else _discrete_criterion(model)
    n_rows = int(np.broadcast_to(copies, len(codes)).sum())
    limits = Limits(model.max_depth, min_leaf_rows(model.min_samples_leaf, n_rows))
    return AdaBooster(
        training, codes, weights, criterion, model.learning_rate, limits, n_threads, copies
    )


def tree_rounds(model: Any, booster: AdaBooster, n_earlier: int = 0) -> RoundFitter:
    """Give the function that fits a booster's rounds, after `n_earlier` rounds of a warm start."""
    n_fitted = n_earlier

    def fit_rounds(n_rounds: int) -> Iterator[Rounds]:
        nonlocal n_fitted
        for forest, statistics in booster.rounds(n_rounds):
            batch = Rounds(forest, statistics)
            # A tree that is no better than chance gets no vote, and is the booster's last.
            n_useful = int(np.count_nonzero(batch.votes))
            n_fitted += n_useful
            if n_fitted == 0:
                raise _no_better_than_chance(model)
            if n_useful == batch.n_rounds:
                yield batch
            elif n_useful > 0:
                yield first_rounds([batch], n_useful)

    return fit_rounds


def estimator_rounds(
    model: Any, training: Dataset, labels: Array, weights: Array, earlier_votes: Array
) -> Iterator[Rounds]:
    """Boost clones of the model's `estimator` by SAMME, and yield one round at a time.

    `labels` are the sorted classes. `weights` are the rows' weights for the next round, which sum
    to 1, and are updated in place.
    """
    X = training.X
    y = training.y
    codes = label_codes(labels, y)
    learning_rate = float(model.learning_rate)
    total_vote = earlier_votes.sum()
    rng = check_random_state(model.random_state)
    for _ in earlier_votes:  # so that a warm start draws the numbers that one long fit would
        skip_fit(model.estimator, len(y), rng)

    while True:
        learner = fit_weighted(model.estimator, X, y, weights, rng)
        is_wrong = label_codes(labels, learner.predict(X)).reshape(y.shape) != codes
        error = float(weights[is_wrong].sum() / weights.sum())
        vote = discrete_vote(error, len(labels), learning_rate, total_vote)
        if vote == 0:  # the learner is no better than chance
            if total_vote == 0:
                raise _no_better_than_chance(model)
            return
        normalizer = reweight(weights, np.where(is_wrong, vote, -vote) / 2)
        total_vote += vote
        yield Rounds([learner], np.array([[vote, error, normalizer]]))
        if error == 0:
            return
