"""Predicts the test points from one resample: by refitting, or by an equivalent shortcut."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from .._boosting.regressor import AdaBoostRegressor
from .._boosting.stopping import best_length
from .._boosting.training import first_rounds, tree_booster, tree_rounds
from .._boosting.trees import ensemble_of, winners
from .._groups import fit_grouped
from .._learners import seeded_clone
from .._neighbors.sharing import completed, distinct_rows, some_of
from .._neighbors.weighting import weigh_neighbors
from .._validation import any_rows, label_codes, numeric_targets, query_rows, take
from ..kernels._boosting import presort, select_rows
from ..kernels._neighbors import Neighbors, average, elect, walk
from ..kernels._runtime import Array, check_finite, one_thread


class Draw(NamedTuple):
    """One round."""

    rows: Array
    points: Array | None  # the test points to predict, or None for all
    seed: int | None  # for an estimator that has none; None leaves it be, and the rows unsorted


@dataclass(frozen=True)
class Problem:
    """The data from which rounds draw, and the points that they predict."""

    X: Any
    y: Array
    X_test: Any
    classes: Array | None  # None under squared loss
    n_drawn: int | None  # None if the one draw is the `whole`
    fit_params: dict[str, Any] = field(default_factory=dict)
    groups: Array | None = None

    def whole(self, seed: int | None) -> Draw:
        """Give the round that trains on each row once, and predicts every point."""
        return Draw(np.arange(len(self.y)), None, seed)


class Predictor(ABC):
    """Stands for an estimator under some `values` of the one parameter that its kind covers."""

    def __init__(self, estimator: Any, values: list[int], problem: Problem, n_threads: int) -> None:
        self._estimator, self._values, self._problem = estimator, values, problem

    @abstractmethod
    def predict(self, draw: Draw) -> Array:
        """Give numbers, or class numbers, shaped (points, values)."""


class Refitting(Predictor):
    """Any estimator, as it is."""

    def _inputs(self, draw: Draw) -> tuple[Any, Any, Array, Any]:
        """Give a round's unfitted model, its training rows and targets, and its points."""
        problem = self._problem
        if draw.seed is None:
            model, rows = clone(self._estimator, safe=False), draw.rows
        else:
            model = seeded_clone(self._estimator, np.random.RandomState(draw.seed), keep_set=True)
            rows = np.sort(draw.rows)  # so that ties between rows break as on the shortcuts
        X, points = take(problem.X, rows), take(problem.X_test, draw.points)
        if hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.pairwise:
            X, points = take(X, rows, axis=1), take(points, rows, axis=1)
        return model, X, problem.y[rows], points

    def _fit(self, model: Any, X: Any, y: Array, draw: Draw) -> None:
        if self._problem.groups is None:
            model.fit(X, y, **self._problem.fit_params)
        else:
            fit_grouped(model, X, y, self._problem.groups[np.sort(draw.rows)])

    def _column(self, predictions: Any, n_points: int) -> Array:
        values, classes = np.asarray(predictions), self._problem.classes
        if values.size != n_points:
            raise ValueError(
                f"The estimator must predict one value for each row, got {values.shape}."
            )
        if classes is None:
            return numeric_targets(values.reshape(-1, 1), "The prediction")
        return label_codes(classes, values)[:, np.newaxis]

    def predict(self, draw: Draw) -> Array:
        """Fit, and predict."""
        model, X, y, points = self._inputs(draw)
        self._fit(model, X, y, draw)
        return self._column(model.predict(points), points.shape[0])


class Truncating(Refitting):
    """Boosting whose rounds do not take counts for weights: every length from one refit."""

    def predict(self, draw: Draw) -> Array:
        """Fit the longest, and read the others off its stages."""
        model, X, y, points = self._inputs(draw)
        model.set_params(n_estimators=max(self._values), n_jobs=1, verbose=False).fit(X, y)
        lengths = np.minimum(self._values, len(model)).tolist()
        if isinstance(model, AdaBoostRegressor):  # a shorter fit would keep its own best rounds
            lengths = [best_length(model.train_score_[:length]) for length in lengths]
        stages = (
            enumerate(model.staged_predict(points), 1) if set(lengths) != {len(model)} else None
        )
        columns = {
            length: self._column(stage, points.shape[0])
            for length, stage in stages or [(len(model), model.predict(points))]
            if length in lengths
        }
        return np.hstack([columns[length] for length in lengths])


class Walking(Predictor):
    """Our kNN: one deep search, then a walk along it with each round's row counts."""

    def __init__(self, estimator: Any, ks: list[int], problem: Problem, n_threads: int) -> None:
        self._ks, self._places = np.unique(np.array(ks, np.int64), return_inverse=True)
        k, n_rows = int(self._ks[-1]), len(problem.y)
        if k > (n_drawn := problem.n_drawn or n_rows):
            raise ValueError(f"n_neighbors is {k}, but a resample has only {n_drawn} rows.")
        self._model = clone(estimator).set_params(n_jobs=n_threads)
        rows = query_rows(self._model, problem.X, estimator.metric, reset=True)
        queries = query_rows(self._model, problem.X_test, estimator.metric, reset=False)
        firsts, self._sets = distinct_rows(queries)
        self._queries, self._shares = queries[firsts], estimator.distance_ties == "share"
        self._model.fit(rows, problem.y)
        # Deep enough that about one list in 100,000 runs out.
        depth = int((k + 4 * math.sqrt(k) + 8) * n_rows / n_drawn) if problem.n_drawn else k
        for some in (self._queries[:: len(firsts) // 64 + 1], self._queries):
            deep = Neighbors(*self._model.kneighbors(some, min(depth + 1, n_rows)))
            self._has_ties = self._shares & (deep.distances[:, 1:] == deep.distances[:, :-1]).any(1)
            depth *= 1 + bool(problem.n_drawn and self._has_ties.any())  # as the sample shows
        width = deep.indices.shape[1]
        self._deep = Neighbors(*(each[:, : width - (width < n_rows)].copy() for each in deep))
        self._classes = problem.classes
        if self._classes is None:
            self._targets = numeric_targets(problem.y)[:, np.newaxis]
        else:
            self._labels = label_codes(self._classes, problem.y).astype(np.int32)

    def _neighbors(self, counts: Array, points: Array, k: int) -> Neighbors:
        (neighbors, short), depth = walk(self._deep, points, counts, k), self._deep.indices.shape[1]
        (pending,) = np.nonzero(short)
        while pending.size:
            depth = min(max(4 * depth, 2 * k), len(counts))
            with one_thread():
                deeper = Neighbors(*self._model.kneighbors(self._queries[points[pending]], depth))
            found, short = walk(deeper, np.arange(len(pending)), counts, k)
            neighbors.distances[pending], neighbors.indices[pending] = found
            pending = pending[short]
        return neighbors

    def _vote(self, neighbors: Neighbors, n_shared: int) -> Array:
        votes = weigh_neighbors(neighbors, self._model.weights, n_shared)
        if self._classes is None:
            return average(votes, self._targets, self._ks, 1)[:, :, 0]
        return elect(votes, self._labels, len(self._classes), self._ks, self._model.tie_break, 1)

    def predict(self, draw: Draw) -> Array:
        """Vote among the drawn rows. Copies of one row need not share places."""
        sets, k = take(self._sets, draw.points), int(self._ks[-1])
        counts = np.bincount(draw.rows, minlength=self._model.n_samples_fit_).astype(np.int32)
        is_asked = np.bincount(sets, minlength=len(self._has_ties)) > 0
        out = np.empty((len(is_asked), len(self._ks)), float if self._classes is None else np.int32)
        plain = np.flatnonzero(is_asked & ~self._has_ties)
        neighbors, short = walk(self._deep, plain, counts, k)
        out[plain[~short]] = self._vote(some_of(neighbors, ~short) if short.any() else neighbors, 0)
        is_asked[plain[~short]], most = False, len(draw.rows) if self._shares else k
        search = partial(self._neighbors, counts)
        for some, lists in completed(search, np.flatnonzero(is_asked), k, k + 8 + k // 4, most):
            out[some] = self._vote(lists, k * self._shares)
        return (
            out[sets]
            if np.array_equal(self._places, range(len(self._ks)))
            else out[sets][:, self._places]
        )


class Staging(Predictor):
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
        self._training = presort(self._X, len(problem.classes), n_threads)

    def predict(self, draw: Draw) -> Array:
        """Boost on the drawn rows, and add up the votes in stages."""
        counts, real = np.bincount(draw.rows), self._model.algorithm == "real"
        rows = np.flatnonzero(counts)
        present, codes = np.unique(self._codes[rows], return_inverse=True)
        training, copies = select_rows(self._training, rows, len(present)), counts[rows]
        booster = tree_booster(self._model, training, codes, copies.astype(float), real, 1, copies)
        play = tree_rounds(self._model, booster)
        forest, outcomes = first_rounds(list(play(int(self._lengths.max()))))
        ensemble = ensemble_of(forest, outcomes[:, 0], len(present), real)
        queries = take(self._queries, draw.points)
        lengths = np.minimum(self._lengths, len(ensemble))
        out, scores, done = np.empty((queries.shape[0], len(lengths)), np.int32), np.zeros(1), 0
        for length in np.unique(lengths).tolist():
            scores, done = scores + ensemble.votes_of(queries, slice(done, length), 1), length
            out[:, lengths == length] = present.take(winners(scores), mode="clip")[:, np.newaxis]
        return out
