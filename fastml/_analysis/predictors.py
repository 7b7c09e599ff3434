"""Predicts the test points from one resample: by refitting, or by an equivalent shortcut."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrin
from sklearn.base import clone
from sklearn.utils import get_tags

from .._boosting.regressor import AdaBoostRegressor
from .._boosting.stopping import best_length
from .._boosting.training import first_rounds, tree_booster, tree_rounds
from .._boosting.trees import ensemble_of, winners
from .._groups import fit_grouped
from .._learners import seeded_clone
from .._neighbors.sharing import completed, distinct_rows
from .._neighbors.weighting import weigh_neighbors
from .._validation import any_rows, label_codes, numeric_targets, query_rows, take
from ..kernels._boosting import presort, select_rows
from ..kernels._neighbors import Neighbors, average, elect, walk
from ..kernels._runtime import Array, check_finite, one_thread

_SPARE = 7  # places for rows that tie with the k-th, which most lists do not outgrow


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
    n_drawn: int | None  # None if the one draw takes each row once
    fit_params: dict[str, Any] = field(default_factory=dict)
    groups: Array | None = None
    n_fewest: int | None = None  # if some rounds draw fewer rows


class Predictor(ABC):
    """Stands for an estimator under some `values` of the one parameter that its kind covers."""

    def __init__(self, estimator: Any, values: list[int], problem: Problem, n_threads: int) -> None:
        self._estimator, self._values, self._problem = estimator, values, problem

    @abstractmethod
    def predict(self, draws: list[Draw]) -> Iterable[Array]:
        """Give numbers, or class numbers, shaped (points, values), for each draw."""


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

    def predict(self, draws: list[Draw]) -> Iterable[Array]:
        """Fit and predict, for each draw in turn."""
        return map(self._refit, draws)

    def _refit(self, draw: Draw) -> Array:
        model, X, y, points = self._inputs(draw)
        self._fit(model, X, y, draw)
        return self._column(model.predict(points), points.shape[0])


class Truncating(Refitting):
    """Boosting whose rounds do not take counts for weights: every length from one refit."""

    def _refit(self, draw: Draw) -> Array:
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
        # At this depth, one list in all lacks k drawn rows. A bootstrap draws 63% of the rows.
        share = min((problem.n_fewest or n_drawn) / n_rows, 0.63)
        depth = bdtrin(k - 1, 1 / (len(firsts) + 1), share) if problem.n_drawn else k
        depth = min(int(depth) + 1, n_rows)
        self._deep = Neighbors(*self._model.kneighbors(self._queries, max(depth, k)))
        self._classes = problem.classes
        if self._classes is None:
            self._targets = numeric_targets(problem.y)[:, np.newaxis]
        else:
            self._labels = label_codes(self._classes, problem.y).astype(np.int32)

    def _neighbors(self, counts: Array, pairs: Array, width: int) -> Neighbors:
        (draws, sets), k = np.divmod(pairs, len(self._deep.indices)), int(self._ks[-1])
        neighbors, short = walk(self._deep, sets, draws, counts, k, width)
        (pending,), depth = np.nonzero(short), self._deep.indices.shape[1]
        while pending.size:
            depth = min(4 * max(depth, width), counts.shape[1])
            asked, lists = np.unique(sets[pending], return_inverse=True)
            with one_thread():
                deeper = Neighbors(*self._model.kneighbors(self._queries[asked], depth))
            found, short = walk(deeper, lists, draws[pending], counts, k, width)
            neighbors.distances[pending], neighbors.indices[pending] = found
            pending = pending[short]
        return neighbors

    def _vote(self, neighbors: Neighbors, n_shared: int) -> Array:
        votes = weigh_neighbors(neighbors, self._model.weights, n_shared)
        if self._classes is None:
            return average(votes, self._targets, self._ks, 1)[:, :, 0]
        return elect(votes, self._labels, len(self._classes), self._ks, self._model.tie_break, 1)

    def predict(self, draws: list[Draw]) -> Iterator[Array]:
        """Vote among the drawn rows, once for each pair of a draw and a distinct point."""
        n_sets, k = len(self._deep.indices), int(self._ks[-1])
        counts = np.empty((len(draws), self._model.n_samples_fit_), np.int32)
        is_asked = np.zeros((len(draws), n_sets), bool)
        sets = [take(self._sets, draw.points) for draw in draws]
        for i, draw in enumerate(draws):
            counts[i] = np.bincount(draw.rows, minlength=counts.shape[1])
            is_asked[i][sets[i]] = True
        out = np.empty((is_asked.size, len(self._ks)), float if self._classes is None else np.int32)
        search, most = partial(self._neighbors, counts), len(draws[0].rows) if self._shares else k
        for some, lists in completed(search, np.flatnonzero(is_asked), k, k + _SPARE, most):
            out[some] = self._vote(lists, k * self._shares)
        for i, each in enumerate(sets):
            yield out[i * n_sets :].take(each, 0).take(self._places, 1)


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

    def predict(self, draws: list[Draw]) -> Iterable[Array]:
        """Boost on the drawn rows, and add up the votes in stages."""
        return map(self._stages, draws)

    def _stages(self, draw: Draw) -> Array:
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
