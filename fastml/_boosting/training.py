"""Runs AdaBoost's rounds, on built-in stumps or on any classifier."""

from typing import Any

import numpy as np

from .._host.progress import Progress
from .._learners import fit_weighted
from .._validation import label_codes
from ..kernels._boosting import (
    CONFIDENCE,
    ERROR,
    GINI,
    MULTILABEL,
    Presorted,
    Stumps,
    boost_stumps,
    make_rule,
    play_discrete,
    tally_cells,
)
from ..kernels._runtime import Array


def settled_algorithm(model: Any, n_classes: int) -> str:
    """Give the algorithm that an AdaBoost `model` runs on so many classes."""
    if model.algorithm != "auto":
        return model.algorithm
    return "real" if model.estimator is None and n_classes > 2 else "discrete"


def _progress(model: Any) -> Progress:
    is_quiet = not model.verbose
    return Progress(total=model.n_estimators, desc="Boosting", unit="round", disable=is_quiet)


def fit_stumps(
    model: Any,
    X: Array,
    rows: Array | None,
    table: Presorted,
    codes: Array,
    sample_weight: Array,
    real: bool,
    n_threads: int,
) -> Stumps:
    """Boost on ``X[rows]``, presorted as `table`, with the settings of an AdaBoost `model`."""
    criterion = GINI if model.criterion == "gini" else ERROR
    if real:
        criterion = MULTILABEL if codes.max() > 1 else CONFIDENCE
    rule = make_rule(codes, sample_weight, model.learning_rate, criterion == MULTILABEL)
    with _progress(model) as bar:
        stumps = boost_stumps(
            X, rows, table, rule, criterion, int(model.n_estimators), n_threads, bar.update
        )
    if stumps.weights[0] == 0:
        raise ValueError("No stump beats chance on this data. Pass a deeper learner as estimator=.")
    return Stumps(*(column[: np.count_nonzero(stumps.weights)] for column in stumps))


def fit_learners(
    model: Any,
    X: Any,
    classes: Array,
    codes: Array,
    sample_weight: Array,
    rng: np.random.RandomState,
) -> tuple[list[Any], Array]:
    """Boost clones of a `model`'s estimator; give them, and their votes, errors and normalisers."""
    y, rule = classes[codes], make_rule(codes, sample_weight, model.learning_rate)
    second_is_wrong = np.repeat([[False], [True]], len(classes), axis=1)
    learners, outcomes = [], []
    with _progress(model) as bar:
        for _ in range(model.n_estimators):
            learner = fit_weighted(model.estimator, X, y, rule.weights[:, 0], rng)
            guesses = label_codes(classes, learner.predict(X))
            wrong = (guesses.reshape(codes.shape) != codes).view(np.uint8)
            tally_cells(rule, wrong)
            vote, error, normalizer = play_discrete(rule, wrong, second_is_wrong)
            if vote > 0:
                learners.append(learner)
                outcomes.append((vote, error, normalizer))
                bar.update()
            if vote == 0 or error == 0:
                break
    if not learners:
        name = type(model.estimator).__name__
        raise ValueError(f"{name} is no better than chance, or worse than random, on this data.")
    return learners, np.transpose(outcomes)
