"""Runs AdaBoost's rounds, on built-in stumps or on any classifier."""

from typing import Any

import numpy as np

from .._learners import fit_weighted
from .._validation import label_codes
from ..kernels._arrays import Array
from ..kernels._boosting.criteria import CONFIDENCE, ERROR, GINI, MULTILABEL
from ..kernels._boosting.presort import Presorted
from ..kernels._boosting.stumps import StumpFitter
from .base import play_rounds
from .rules import DiscreteRule, Round, initial_weights, play_real


def boost_stumps(
    model: Any,
    X: Array,
    rows: Array | None,
    table: Presorted,
    codes: Array,
    sample_weight: Array,
    real: bool,
    n_threads: int,
) -> list[Round]:
    """Boost on ``X[rows]``, presorted as `table`, with the settings of an AdaBoost `model`.

    `codes` numbers the classes that are present. A round's learner is as `to_columns` takes it.
    """
    labels, n_classes = codes.astype(np.uint32), int(codes.max()) + 1
    is_multilabel = real and n_classes > 2
    weights = initial_weights(sample_weight, n_classes if is_multilabel else 1)
    criterion = GINI if model.criterion == "gini" else ERROR
    if real:
        criterion = MULTILABEL if is_multilabel else CONFIDENCE
    fitter = StumpFitter(X, rows, table, labels, max(n_classes, 2), weights, criterion, n_threads)
    rule = DiscreteRule(weights, labels, n_classes, model.learning_rate)
    total = float(sample_weight.max()) * float((sample_weight / sample_weight.max()).sum())
    smoothing = min(max(1 / (n_classes * total), 1e-300), 1e300)

    def play() -> Round | None:
        stump = fitter.fit()
        if real:
            played = play_real(stump, weights, labels, smoothing, model.learning_rate)
        else:
            sides = stump.majorities()
            played = rule.play(sides, stump.mistakes(labels, *sides))
        return played and Round((*stump[:3], played.learner), *played[1:])

    rounds = play_rounds(play, model.n_estimators, model.verbose)
    if not rounds:
        raise ValueError("No stump beats chance on this data. Pass a deeper learner as estimator=.")
    return rounds


def boost_learners(
    model: Any,
    X: Any,
    classes: Array,
    codes: Array,
    sample_weight: Array,
    rng: np.random.RandomState,
) -> list[Round]:
    """Boost clones of the estimator of an AdaBoost `model`."""
    y, weights = classes[codes], initial_weights(sample_weight)
    rule = DiscreteRule(weights, codes.astype(np.uint32), len(classes), model.learning_rate)

    def play() -> Round | None:
        learner = fit_weighted(model.estimator, X, y, weights[:, 0], rng)
        return rule.play(learner, label_codes(classes, learner.predict(X)) != codes)

    rounds = play_rounds(play, model.n_estimators, model.verbose)
    if not rounds:
        name = type(model.estimator).__name__
        raise ValueError(f"{name} is no better than chance, or worse than random, on this data.")
    return rounds
