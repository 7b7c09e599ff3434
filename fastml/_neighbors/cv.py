"""Chooses k, p and the weights by cross-validation, with one search for each p and fold."""

from collections.abc import Iterator
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from .._base import Classifier, Estimator, documented, fitting, require, twin_of
from .._groups import ByGroup
from .._sklearn import check_params
from .._validation import (
    class_row_weights,
    encode_labels,
    group_codes,
    label_codes,
    query_rows,
    targets_for,
    without_column_axis,
)
from ..kernels._neighbors import elect
from ..kernels._runtime import Array, thread_count
from .metrics import with_metric_tags
from .replay import Replay
from .supervised import KNeighborsClassifier, KNeighborsRegressor, with_first_ties
from .weighting import check_weights, weigh_neighbors

_GRID = ("n_neighbors", "p", "weights")
_DEFAULT_MAX_K = 30

_PARAMETERS = """
    n_neighbors : sequence of int, optional
        By default 1 to 30, or as many as the folds allow.
    p : sequence of float, default=(2,)
    weights : sequence of {"uniform", "distance"} or callable, default=("uniform",)
    cv : int, splitter or iterable of splits, optional
        As in scikit-learn. By default, exact leave-one-out, scored over all rows at once.
    scoring : str or callable, optional
        As in scikit-learn. By default, the estimator's `score`, weighted by any `class_weight`.
    algorithm, metric, metric_params, n_jobs, copy
        As in `NearestNeighbors`.
    distance_ties : {"share", "first"}, default="share"
        As in `KNeighborsClassifier`."""

_ATTRIBUTES = """
    best_params_ : dict
        Among ties, the first in the order of `cv_results_`.
    best_score_ : float
    best_index_ : int
    best_estimator_ : estimator
        Fitted on all rows with `best_params_`.
    cv_results_ : dict
        The parameters, scores and ranks, in the layout and order of ``GridSearchCV``."""


def _as_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, str) or not np.iterable(values) else list(values)


def _own_score(model: Any, X: Any, y: Array, sample_weight: Any) -> float:
    return model.score(X, y, sample_weight=sample_weight)


class _NeighborsCV(MultiOutputMixin, Estimator):
    _model: ClassVar[Any]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_neighbors": ["array-like", Integral, None],
        "p": ["array-like", Real],
        "weights": ["array-like", str, callable],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
    }
    _learned = ("best_estimator_", "best_params_", "best_score_", "best_index_", "cv_results_")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(with_first_ties(state))

    def _make(self, **params: Any) -> Any:
        shared = self.get_params(deep=False).items()
        fixed = {name: value for name, value in shared if name not in (*_GRID, "cv", "scoring")}
        return self._model(**fixed, **params)

    def _grid(self, most: int) -> dict[str, list[Any]]:
        default = range(1, min(most, _DEFAULT_MAX_K) + 1)
        grid = {name: _as_list(getattr(self, name)) for name in _GRID}
        if self.n_neighbors is None:
            grid["n_neighbors"] = list(default) or [1]
        for name, values in grid.items():
            if not values or (name != "weights" and None in values):
                raise ValueError(f"{name} must list at least one value, and not None.")
            for value in values:
                check_params(self._make(**{name: value}))
        for weights in grid["weights"]:
            check_weights(weights, self.metric)
        if max(grid["n_neighbors"]) > most:
            raise ValueError(
                f"n_neighbors goes up to {max(grid['n_neighbors'])}, but a fold trains on only "
                f"{most} rows (n_samples={most + 1} with leave-one-out)."
            )
        return grid

    def _score_fold(
        self,
        model: Any,
        taught: Array,
        replay: Replay,
        test: tuple[Any, Array, Any],
        grid: dict[str, list[Any]],
    ) -> Iterator[Any]:
        """Yield, for each of the weights, the score of each k. `taught` holds the model's y."""
        X, y, row_weights = test
        scorer = partial(_own_score, sample_weight=row_weights)
        if self.scoring is not None:
            scorer = check_scoring(model, self.scoring)
        for weights in grid["weights"]:
            counts_hits = is_classifier(model) and self.scoring in (None, "accuracy")
            is_plain = not callable(weights) and getattr(model, "class_weight", None) is None
            if counts_hits and y.ndim == 1 and is_plain:  # one walk serves every k
                ks, places = np.unique(grid["n_neighbors"], return_inverse=True)
                classes, ks = model.classes_, ks.astype(np.int64)
                n_threads = thread_count(self.n_jobs)
                codes = label_codes(classes, taught).astype(np.int32)
                shares = self.distance_ties == "share"
                winners = np.empty((len(y), len(ks)), np.int32)
                for some, lists in replay.lists(ks[-1], shares):
                    votes = weigh_neighbors(lists, weights, ks[-1] * shares)
                    winners[some] = elect(
                        votes, codes, len(classes), ks, model.tie_break, n_threads
                    )
                truth = np.minimum(np.searchsorted(classes, y), len(classes) - 1)
                truth[classes[truth] != y] = -1  # a class that this fold never saw
                yield (winners == truth[:, np.newaxis]).mean(axis=0)[places]
            else:
                yield [
                    scorer(twin_of(model, _index=replay, n_neighbors=k, weights=weights), X, y)
                    for k in grid["n_neighbors"]
                ]

    def _folds(self, rows: Any, y: Array, groups: Any) -> list[Any]:
        if self.cv is None:
            return [(slice(None), slice(None))]
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        if groups is not None and isinstance(self.cv, Integral):
            splitter = ByGroup(self.cv, is_classifier(self))
        if not (folds := list(splitter.split(rows, y, groups))):
            raise ValueError("cv gave no splits.")
        return folds

    def _row_weights(self, y: Array) -> Array | None:
        if getattr(self, "class_weight", None) is None:
            return None
        classes, codes = zip(*map(encode_labels, y.reshape(len(y), -1).T), strict=True)
        return class_row_weights(self.class_weight, list(classes), list(codes), np.ones(len(y)))

    @fitting
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Score every setting, and fit the best on all rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        groups : array-like of shape (n_samples,), optional
            Related rows are left out together. A splitter of your own decides for itself.

        Returns
        -------
        self
        """
        rows = query_rows(self, X, self.metric, reset=True)
        targets = targets_for(rows, y, multi_output=True)
        if is_classifier(self):
            targets = without_column_axis(targets)
        folds, codes = self._folds(rows, targets, groups), group_codes(groups, len(targets))
        n_left_out = 0 if self.cv is not None else 1 if codes is None else np.bincount(codes).max()
        grid = self._grid(min(len(targets[train]) for train, _ in folds) - int(n_left_out))
        row_weights, depth = self._row_weights(targets), max(grid["n_neighbors"])

        scores = np.empty((*map(len, grid.values()), len(folds)))
        for fold, (train, test) in enumerate(folds):
            columns = train if self.metric == "precomputed" else slice(None)
            taught, held_out = rows[train][:, columns], rows[test][:, columns]
            for place, p in enumerate(grid["p"]):
                model = self._make(p=p).fit(taught, targets[train])
                replay = Replay(model, held_out, depth, self.cv is None, codes)
                tested = held_out, targets[test], None if row_weights is None else row_weights[test]
                by_weights = list(self._score_fold(model, targets[train], replay, tested, grid))
                scores[:, place, :, fold] = np.transpose(by_weights)

        self._record(list(ParameterGrid(grid)), scores.reshape(-1, len(folds)))
        self.best_estimator_ = self._make(**self.best_params_).fit(X, targets)
        return self

    def get_metadata_routing(self) -> Any:
        """Ask for `groups` unless a splitter that does not ask for them is in charge.

        Returns
        -------
        MetadataRequest
        """
        request = get_routing_for_object(super().get_metadata_routing())  # a copy
        if request.fit.requests["groups"] is None:
            wanted = get_routing_for_object(self.cv).split.requests.get("groups", False)
            wanted = wanted or self.cv is None or isinstance(self.cv, Integral)
            request.fit.add_request(param="groups", alias=wanted)
        return request

    def _record(self, settings: list[dict[str, Any]], scores: Array) -> None:
        means = scores.mean(axis=1)
        ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), method="min").astype(np.int32)
        self.cv_results_ = {
            "params": settings,
            **{f"param_{name}": np.array([each[name] for each in settings]) for name in _GRID},
            **{f"split{fold}_test_score": column.copy() for fold, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": ranks,
        }
        self.best_index_ = int(ranks.argmin())
        self.best_params_ = settings[self.best_index_]
        self.best_score_ = float(means[self.best_index_])

    def __sklearn_tags__(self) -> Any:
        return with_metric_tags(super().__sklearn_tags__(), self.metric)

    def _rebuild(self) -> None:
        require(isinstance(self.best_estimator_, self._model), "it holds the wrong kind of model")

    @property
    def _best(self) -> Any:
        self._check_fitted()
        return self.best_estimator_

    def predict(self, X: Any, *, allowed: Any = None) -> Array:
        """Predict with `best_estimator_`.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or None
        allowed : array-like of bool, of shape (n_samples,), optional
            Only these training rows vote.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        return self._best.predict(X, allowed=allowed)

    def remove(self, rows: Any) -> Self:
        """Take rows out of `best_estimator_`, as `NearestNeighbors.remove` does."""
        self._best.remove(rows)
        return self

    def prepare(self) -> Self:
        """Prepare `best_estimator_`, as `NearestNeighbors.prepare` does."""
        self._best.prepare()
        return self

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        allowed: Any = None,
    ) -> Any:
        """Find neighbours with `best_estimator_`, as `NearestNeighbors.kneighbors` does."""
        return self._best.kneighbors(X, n_neighbors, return_distance, allowed=allowed)


@documented(grid=_PARAMETERS, results=_ATTRIBUTES)
class KNeighborsClassifierCV(Classifier, _NeighborsCV):
    """A `KNeighborsClassifier` that chooses k, p and the weights by cross-validation.

    Parameters
    ----------
    {grid}
    tie_break : {"lowest", "nearest"}, default="lowest"
    class_weight : dict, list of dicts or "balanced", optional
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    {results}
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> KNeighborsClassifierCV([1, 5]).fit(X, y).best_params_
    {'n_neighbors': 1, 'p': 2, 'weights': 'uniform'}
    """

    _model = KNeighborsClassifier

    def __init__(
        self,
        n_neighbors: Any = None,
        *,
        p: Any = (2,),
        weights: Any = ("uniform",),
        cv: Any = None,
        scoring: Any = None,
        algorithm: str = "auto",
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "lowest",
        class_weight: Any = None,
        copy: bool = True,
        distance_ties: str = "share",
    ) -> None:
        self.n_neighbors, self.p, self.weights = n_neighbors, p, weights
        self.cv, self.scoring, self.distance_ties = cv, scoring, distance_ties
        self.tie_break, self.class_weight = tie_break, class_weight
        self.algorithm, self.n_jobs, self.copy = algorithm, n_jobs, copy
        self.metric, self.metric_params = metric, metric_params

    @property
    def classes_(self) -> Any:
        """The sorted class labels."""
        return self._best.classes_

    def predict_proba(self, X: Any, *, allowed: Any = None) -> Any:
        """Give each class's share of the vote in `best_estimator_`.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or None
        allowed : array-like of bool, of shape (n_samples,), optional
            Only these training rows vote.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of them for several outputs
        """
        return self._best.predict_proba(X, allowed=allowed)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@documented(grid=_PARAMETERS, results=_ATTRIBUTES)
class KNeighborsRegressorCV(RegressorMixin, _NeighborsCV):
    """A `KNeighborsRegressor` that chooses k, p and the weights by cross-validation.

    Parameters
    ----------
    {grid}

    Attributes
    ----------
    {results}
    """

    _model = KNeighborsRegressor

    def __init__(
        self,
        n_neighbors: Any = None,
        *,
        p: Any = (2,),
        weights: Any = ("uniform",),
        cv: Any = None,
        scoring: Any = None,
        algorithm: str = "auto",
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
        distance_ties: str = "share",
    ) -> None:
        self.n_neighbors, self.p, self.weights = n_neighbors, p, weights
        self.cv, self.scoring, self.distance_ties = cv, scoring, distance_ties
        self.algorithm, self.n_jobs, self.copy = algorithm, n_jobs, copy
        self.metric, self.metric_params = metric, metric_params
