"""Plays AdaBoost's rounds, on built-in trees or on any learner."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from .._learners import fit_weighted, seeded_clone, skip_fit
from .._validation import label_codes, numeric_targets, take
from ..kernels._boosting import (
    AdaBooster,
    Ensemble,
    Forest,
    LeastSquares,
    Limits,
    Resampler,
    Training,
    bounds_of,
    discrete_vote,
    initial_weights,
    joined,
    presort,
    reweight,
    some_trees,
)
from ..kernels._runtime import Array
from .stopping import Sample
from .trees import min_leaf_rows

_LEAVES_PER_CLASS = 16


class Batch(NamedTuple):
    """Consecutive rounds."""

    learners: Any  # a Forest, or a list of estimators
    outcomes: Array  # a row of figures for each round, such as its vote and its error


Play = Callable[[int], Iterator[Batch]]  # plays so many more rounds, or fewer if boosting ends


def first_rounds(batches: list[Batch], count: int | None = None) -> Batch:
    """Join batches, and keep so many of their rounds, or all."""
    learners, outcomes = zip(*batches, strict=True)
    every = np.concatenate(outcomes)
    kept = every[:count]
    if not isinstance(learners[0], Forest):
        return Batch([*itertools.chain(*learners)][:count], kept)
    forest = joined(learners)
    bounds = bounds_of(forest.feature)
    return Batch(some_trees(forest, bounds, 0, (len(bounds) - 1) // len(every) * len(kept)), kept)


def one_by_one(rounds: Iterator[Batch]) -> Play:
    """Play from an iterator of single rounds."""
    return lambda n_rounds: itertools.islice(rounds, n_rounds)


def settled_algorithm(model: Any, n_classes: int) -> str:
    """Give the algorithm that an AdaBoost `model` runs on so many classes."""
    if model.algorithm != "auto":
        return model.algorithm
    if model.estimator is not None or n_classes <= 2:
        return "discrete"
    # SAMME wins only with trees that have room to tell all the classes apart.
    is_shallow = (model.max_depth or math.inf) < math.log2(_LEAVES_PER_CLASS * n_classes)
    return "real" if is_shallow and model.criterion == "auto" else "discrete"


def _no_better_than_chance(model: Any) -> ValueError:
    """Say why a classifier has not even a first round."""
    if model.estimator is None:
        kind = "stump" if model.max_depth == 1 else "tree"
        return ValueError(f"No {kind} beats chance on this data. Try a greater max_depth.")
    name = type(model.estimator).__name__
    return ValueError(f"{name} is no better than chance, or worse than random, on this data.")


def tree_booster(
    model: Any,
    training: Training,
    codes: Array,
    weights: Array,
    real: bool,
    n_threads: int,
    copies: Array | int = 1,
) -> AdaBooster:
    """Set up built-in trees with the settings of an AdaBoost `model`."""
    by_default = "error" if model.max_depth == 1 else "gini"
    criterion = None if real else by_default if model.criterion == "auto" else model.criterion
    n_rows = int(np.broadcast_to(copies, len(codes)).sum())
    limits = Limits(model.max_depth, min_leaf_rows(model.min_samples_leaf, n_rows))
    return AdaBooster(
        training, codes, weights, criterion, model.learning_rate, limits, n_threads, copies
    )


def tree_rounds(model: Any, booster: AdaBooster, n_played: int = 0) -> Play:
    """Play a booster's rounds, after so many earlier ones."""

    def play(n_rounds: int) -> Iterator[Batch]:
        nonlocal n_played
        for forest, outcomes in booster.rounds(n_rounds):
            n_voting = int(np.count_nonzero(outcomes[:, 0]))
            if not (n_played := n_played + n_voting):
                raise _no_better_than_chance(model)
            if n_voting < len(outcomes):
                forest = some_trees(forest, bounds_of(forest.feature), 0, n_voting)
            if n_voting:
                yield Batch(forest, outcomes[:n_voting])

    return play


def learner_rounds(
    model: Any, training: Sample, labels: Array, weights: Array, votes: Array
) -> Iterator[Batch]:
    """Boost clones of a `model`'s estimator, after rounds with some votes that left the weights."""
    X, y, rng, total = training.X, training.y, check_random_state(model.random_state), votes.sum()
    for _ in votes:
        skip_fit(model.estimator, len(y), rng)
    codes, error = label_codes(labels, y), 1.0
    while error:
        learner = fit_weighted(model.estimator, X, y, weights, rng)
        is_wrong = label_codes(labels, learner.predict(X)).reshape(y.shape) != codes
        error = float(weights[is_wrong].sum() / weights.sum())
        if not (vote := discrete_vote(error, len(labels), float(model.learning_rate), total)):
            if not total:
                raise _no_better_than_chance(model)
            return
        normalizer, total = reweight(weights, np.where(is_wrong, vote, -vote) / 2), total + vote
        yield Batch([learner], np.array([[vote, error, normalizer]]))


def predictions_of(learners: Any, X: Any, n_threads: int) -> Array:
    """Give what one regressor predicts."""
    if isinstance(learners, Forest):
        return Ensemble(learners, learners.output).votes_of(X, slice(None), n_threads)[:, 0]
    return numeric_targets(np.ravel(learners[0].predict(X)), "The prediction")


def regression_rounds(
    model: Any, training: Sample, earlier: list[tuple[Any, float]], seed: int, n_threads: int
) -> Iterator[Batch]:
    """Play AdaBoost.R2, after some earlier learners with their votes."""
    X, y, weights = training[:3]
    resampler = Resampler(y, initial_weights(weights)[:, 0], model.loss)
    if model.estimator is None:
        limits = Limits(model.max_depth, min_leaf_rows(model.min_samples_leaf, len(y)))
        trees = LeastSquares(presort(X, 2, n_threads), y, limits, n_threads)

    def learn(t: int, sees_all: bool) -> tuple[Any, float]:
        rng = np.random.default_rng([seed, t])
        drawn = resampler.spread() if sees_all else resampler.draw(rng)
        if model.estimator is None:
            tree, predictions = trees.grow(drawn)
            return tree, resampler.error_of(predictions)
        learner = seeded_clone(model.estimator, np.random.RandomState(rng.bit_generator))
        learner.fit(take(X, drawn), y[drawn])
        return [learner], resampler.error_of(predictions_of([learner], X, n_threads))

    for learners, vote in earlier:
        error = resampler.error_of(predictions_of(learners, X, n_threads))
        if error == 0 or vote == 0:
            return
        resampler.reweight(vote)
    total = sum(vote for _, vote in earlier)
    for t in itertools.count(len(earlier)):
        learners, error = learn(t, t == 0)
        if t == 0 and error == 0:  # it may only have memorised the rows, which resamples will show
            learners, error = learn(t, False)
        if error >= 0.5:
            if t == 0:  # a poor first learner beats having none
                yield Batch(learners, np.array([[0.0, 1.0]]))
            return
        # A resample's learner that is perfect on all the rows outvotes the others.
        vote = model.learning_rate * math.log((1 - error) / error) if error else 1.0 + total
        total += vote
        yield Batch(learners, np.array([[vote, error]]))
        if error == 0:
            return
        resampler.reweight(vote)
