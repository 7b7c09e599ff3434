"""Predicts the test points from one resample: by refitting, or by an equivalent shortcut."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._base import check_params
from .._boosting.classifier import AdaBoostClassifier
from .._boosting.training import no_better_than_chance, settled_algorithm, tree_rounds
from .._boosting.trees import ensemble_of, winners
from .._learners import seeded_clone
from .._neighbors.ballots import cast_ballots
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._validation import any_rows, label_codes, numeric_targets, query_rows, take
from ..kernels._boosting import Rows, joined, make_rule, presort, select_rows
from ..kernels._neighbors import Neighbors, average, elect, walk
from ..kernels._runtime import Array, check_finite, is_sparse, one_thread


@dataclass(frozen=True)
class Problem:
    """The data from which rounds draw, and the points that they predict."""

    X: Any
    y: Array
    X_test: Any
    classes: Array | None  # None under squared loss
    n_drawn: int
    fit_params: dict[str, Any] = field(default_factory=dict)


class Draw(NamedTuple):
    """One round."""

    rows: Array
    points: Array | None  # the test points to predict, or None for all
    seed: int | None  # for an estimator that has none; None leaves it be, and the rows unsorted


class Predictor(ABC):
    """Stands for an estimator under one or more settings."""

    @abstractmethod
    def predict(self, draw: Draw) -> Array:
        """Give numbers, or class numbers, shaped (points, settings)."""


class _Refitting(Predictor):
    def __init__(self, estimator: Any, problem: Problem) -> None:
        self._estimator, self._problem = estimator, problem

    def predict(self, draw: Draw) -> Array:
        problem = self._problem
        if draw.seed is None:
            model, rows = clone(self._estimator, safe=False), draw.rows
        else:
            model = seeded_clone(self._estimator, np.random.RandomState(draw.seed), keep_set=True)
            rows = np.sort(draw.rows)  # so that ties between rows break as on the shortcuts
        model.fit(take(problem.X, rows), problem.y[rows], **problem.fit_params)
        points = take(problem.X_test, draw.points)
        predictions = np.asarray(model.predict(points))
        if predictions.size != points.shape[0]:
            raise ValueError(
                f"The estimator must predict one value for each row, got {predictions.shape}."
            )
        if problem.classes is None:
            return numeric_targets(predictions.reshape(-1, 1), "The prediction")
        return label_codes(problem.classes, predictions)[:, np.newaxis]


class _Walking(Predictor):
    """Our kNN: one deep search, then a walk along it with each round's row counts."""

    def __init__(self, estimator: Any, ks: list[int], problem: Problem, n_threads: int) -> None:
        self._ks, self._places = np.unique(np.array(ks, np.int64), return_inverse=True)
        k, n_rows = int(self._ks[-1]), len(problem.y)
        if k > problem.n_drawn:
            raise ValueError(f"n_neighbors is {k}, but a resample has only {problem.n_drawn} rows.")
        self._model = clone(estimator).set_params(n_jobs=n_threads)
        rows = query_rows(self._model, problem.X, estimator.metric, reset=True)
        self._queries = query_rows(self._model, problem.X_test, estimator.metric, reset=False)
        self._model.fit(rows, problem.y)
        # Deep enough that about one list in 100,000 runs out.
        depth = min(n_rows, int((k + 4 * math.sqrt(k) + 8) * n_rows / problem.n_drawn))
        self._deep = Neighbors(*self._model.kneighbors(self._queries, depth))
        self._classes = problem.classes
        if self._classes is None:
            self._targets = numeric_targets(problem.y)[:, np.newaxis]
        else:
            self._labels = label_codes(self._classes, problem.y).astype(np.int32)

    def _neighbors(self, points: Array, counts: Array) -> Neighbors:
        k, depth = int(self._ks[-1]), self._deep.indices.shape[1]
        neighbors, short = walk(self._deep, points, counts, k)
        (pending,) = np.nonzero(short)
        while pending.size:
            depth = min(4 * depth, len(counts))
            with one_thread():
                deeper = Neighbors(*self._model.kneighbors(self._queries[points[pending]], depth))
            found, short = walk(deeper, np.arange(len(pending)), counts, k)
            neighbors.distances[pending], neighbors.indices[pending] = found
            pending = pending[short]
        return neighbors

    def predict(self, draw: Draw) -> Array:
        model = self._model
        points = np.arange(self._queries.shape[0]) if draw.points is None else draw.points
        counts = np.bincount(draw.rows, minlength=model.n_samples_fit_).astype(np.int32)
        ballots = cast_ballots(self._neighbors(points, counts), model.weights)
        if self._classes is None:
            by_k = average(ballots, self._targets, self._ks, 1)[:, :, 0]
        else:
            by_k = elect(ballots, self._labels, len(self._classes), self._ks, model.tie_break, 1)
        return by_k if np.array_equal(self._places, range(len(self._ks))) else by_k[:, self._places]


class _Staging(Predictor):
    """Our trees: one presort, counts as weights, and every length from one fit."""

    def __init__(
        self, estimator: Any, lengths: list[int], problem: Problem, n_threads: int
    ) -> None:
        assert problem.classes is not None
        self._model = clone(estimator).set_params(n_estimators=max(lengths), verbose=False)
        self._lengths = np.array(lengths)
        self._X = any_rows(self._model, problem.X, reset=True, allow_nan=True)
        self._queries = any_rows(self._model, problem.X_test, reset=False, allow_nan=True)
        check_finite(self._X, "X", allow_nan=True)
        self._codes = label_codes(problem.classes, problem.y)
        self._table = None if is_sparse(self._X) else presort(self._X, None, n_threads)

    def predict(self, draw: Draw) -> Array:
        counts, real = np.bincount(draw.rows), self._model.algorithm == "real"
        rows = np.flatnonzero(counts)
        present, codes = np.unique(self._codes[rows], return_inverse=True)
        training, copies = (
            Rows(
                self._X,
                rows,
                presort(self._X, rows, 1)
                if self._table is None
                else select_rows(self._table, rows),
            ),
            counts[rows].astype(np.int32),
        )
        rule = make_rule(
            codes, copies.astype(np.float64), self._model.learning_rate, real and len(present) > 2
        )
        play = tree_rounds(self._model, training, rule, real, 1, copies)
        if not (batches := list(play(int(self._lengths.max())))):
            raise no_better_than_chance(self._model)
        forests, outcomes = zip(*batches, strict=True)
        ensemble = ensemble_of(joined(forests), np.vstack(outcomes)[:, 0], len(present), real)
        queries, lengths = (
            take(self._queries, draw.points),
            np.minimum(self._lengths, len(ensemble)),
        )
        out, scores, done = np.empty((queries.shape[0], len(lengths)), np.int32), np.zeros(1), 0
        for length in np.unique(lengths).tolist():
            scores, done = scores + ensemble.votes_of(queries, slice(done, length), 1), length
            out[:, lengths == length] = present.take(winners(scores), mode="clip")[:, np.newaxis]
        return out


class _SideBySide(Predictor):
    def __init__(self, predictors: list[Predictor]) -> None:
        self._predictors = predictors

    def predict(self, draw: Draw) -> Array:
        return np.hstack([predictor.predict(draw) for predictor in self._predictors])


def _shortcut(estimator: Any, classifies: bool) -> tuple[Any, str] | None:
    """Give an estimator's shortcut, and the parameter that it covers in one go."""
    kind, knn = type(estimator), KNeighborsClassifier if classifies else KNeighborsRegressor
    if (
        kind is knn
        and not callable(estimator.weights)
        and getattr(estimator, "class_weight", None) is None
    ):
        return _Walking, "n_neighbors"
    if kind is AdaBoostClassifier and classifies:
        extras = estimator.estimator, estimator.class_weight, estimator.n_iter_no_change
        return (_Staging, "n_estimators") if extras == (None, None, None) else None
    return None


def settings_of(estimator: Any, name: str | None, values: Any, n_classes: int) -> list[Any]:
    """Give a clone for each value, with AdaBoost's "auto" settled once, on all the classes."""
    settings = [clone(estimator, safe=False) for _ in ([None] if name is None else values)]
    for place, setting in enumerate(settings):
        if name is not None:
            setting.set_params(**{name: clone(values[place], safe=False)})
        parts = setting.get_params().values() if hasattr(setting, "get_params") else ()
        for part in (setting, *parts):
            if isinstance(part, AdaBoostClassifier):
                part.algorithm = settled_algorithm(part, n_classes)
    return settings


def has_shortcut(settings: list[Any], classifies: bool) -> bool:
    """Say whether no setting needs refitting."""
    return all(_shortcut(setting, classifies) for setting in settings)


def make_predictor(
    settings: list[Any], name: str | None, problem: Problem, n_threads: int
) -> Predictor:
    """Give the quickest predictor for estimators that differ only in the parameter `name`."""
    shortcut = None if problem.fit_params else _shortcut(settings[0], problem.classes is not None)
    if shortcut is not None and (len(settings) == 1 or name == shortcut[1]):
        kind, covered = shortcut
        for setting in settings:
            check_params(setting)
        values = [getattr(setting, covered) for setting in settings]
        if None in values:
            raise ValueError(f"{covered} must be an integer, got None.")
        return kind(settings[0], values, problem, n_threads)
    if len(settings) == 1:
        return _Refitting(settings[0], problem)
    return _SideBySide([make_predictor([each], name, problem, n_threads) for each in settings])
