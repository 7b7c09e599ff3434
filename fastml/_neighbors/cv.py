"""The estimators that choose k, p and the weights by cross-validation."""

import warnings
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from .._base import Classifier, Estimator, documented, fitting, require
from .._equal_rows import distinct_rows
from .._groups import ByGroup
from .._sklearn import check_params
from .._validation import group_codes, query_rows, targets_for, without_column_axis
from ..kernels._runtime import Array, is_sparse
from .metrics import with_metric_tags
from .scoring import CrossValidation, Fold, Grid
from .supervised import KNeighborsClassifier, KNeighborsRegressor, upgrade_distance_ties
from .weighting import check_weights

_GRID_PARAMS = ("n_neighbors", "p", "weights")
_DEFAULT_MAX_K = 30
_FEW_COPIES = 0.01  # as a share of the rows, up to which copies are not looked into
_SMALL_INFLATION = 0.01  # as a share of the score, up to which copies get no warning

_PARAMETERS = """
    n_neighbors : sequence of int, optional
        By default 1 to 30, or as many as the folds allow.
    p : sequence of float, default=(2,)
        The Minkowski powers to try.
    weights : sequence of {"uniform", "distance"} or callable, default=("uniform",)
        The ways of weighting neighbours to try.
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
        The cross-validated score of the best candidate.
    best_index_ : int
        The position of the best candidate in `cv_results_`.
    best_estimator_ : estimator
        Fitted on all rows with `best_params_`.
    cv_results_ : dict
        The parameters, scores and ranks, in the layout and order of ``GridSearchCV``."""


class CopiesWarning(UserWarning):
    """Copies of rows have inflated a cross-validated score. `score` is the score without them."""

    score: float


def _as_list(values: Any) -> list[Any]:
    if isinstance(values, str) or not np.iterable(values):
        return [values]
    return list(values)


class _NeighborsCV(MultiOutputMixin, Estimator):
    """Scores a grid of settings, and hands every later call to the best model."""

    _model_class: ClassVar[Any]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_neighbors": ["array-like", Integral, None],
        "p": ["array-like", Real],
        "weights": ["array-like", str, callable],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
    }
    _learned = ("best_estimator_", "best_params_", "best_score_", "best_index_", "cv_results_")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgrade_distance_ties(state))

    def _make_model(self, **setting: Any) -> Any:
        """Make an unfitted model with one setting of the grid, and all the other parameters."""
        params = self.get_params(deep=False)
        for name in (*_GRID_PARAMS, "cv", "scoring"):
            del params[name]
        return self._model_class(**params, **setting)

    def _folds(self, rows: Any, y: Array, groups: Any) -> list[Fold] | None:
        """Split the rows. None stands for leave-one-out."""
        if self.cv is None:
            return None
        if groups is not None and isinstance(self.cv, Integral):
            splitter = ByGroup(self.cv, is_classifier(self))
        else:
            splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        folds = [Fold(train, test) for train, test in splitter.split(rows, y, groups)]
        if not folds:
            raise ValueError("cv gave no splits. Pass a number of folds, or a splitter.")
        return folds

    def _grid(self, max_k: int) -> Grid:
        """Check the values to try. `max_k` is the fewest rows that any fold trains on."""
        ks = self.n_neighbors
        if ks is None:
            ks = range(1, max(min(max_k, _DEFAULT_MAX_K), 1) + 1)
        grid = Grid(_as_list(ks), _as_list(self.p), _as_list(self.weights))
        for name, values in grid._asdict().items():
            if not values or (name != "weights" and None in values):
                raise ValueError(
                    f"{name} must list at least one value, and not None, got {values}."
                )
            for value in values:
                check_params(self._make_model(**{name: value}))
        for weights in grid.weights:
            check_weights(weights, self.metric)
        if max(grid.n_neighbors) > max_k:
            raise ValueError(
                f"n_neighbors goes up to {max(grid.n_neighbors)}, but a fold trains on only "
                f"{max_k} rows (n_samples={max_k + 1} with leave-one-out). List smaller values."
            )
        return grid

    @fitting
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Score every setting, and fit the best on all rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        groups : array-like of shape (n_samples,), optional
            Related rows are left out together. A splitter of your own decides for itself.
            Without groups, there is a warning if copies of rows inflate the score.

        Returns
        -------
        self
        """
        rows = query_rows(self, X, self.metric, reset=True)
        targets = targets_for(rows, y, multi_output=True)
        if is_classifier(self):
            targets = without_column_axis(targets)
        folds = self._folds(rows, targets, groups)
        codes = group_codes(groups, len(targets))
        if folds is not None:
            codes = None  # the splitter has dealt with the groups
        validation = CrossValidation(self._make_model(), rows, targets, folds, self.scoring, codes)

        grid = self._grid(validation.fewest_training_rows())
        scores, n_matched = validation.run(grid)
        self._record(list(ParameterGrid(grid._asdict())), scores)
        # Looking for equal rows sorts a copy of X, so it is done only if the search suggests any.
        if groups is None and n_matched > _FEW_COPIES * len(targets):
            self._warn_if_copies_inflate(validation)
        self.best_estimator_ = self._make_model(**self.best_params_).fit(X, targets)
        return self

    def _warn_if_copies_inflate(self, validation: CrossValidation) -> None:
        """Score the best setting again, with no copy of a row among its neighbours."""
        if self.metric == "precomputed" and is_sparse(validation.X):
            return  # the graph may list no rows beyond the copies
        first_rows, codes = distinct_rows(validation.X)
        n_copies = len(codes) - len(first_rows)
        validation = replace(validation, groups=codes)
        has_enough_rows = validation.fewest_training_rows() >= self.best_params_["n_neighbors"]
        if n_copies <= _FEW_COPIES * len(codes) or not has_enough_rows:
            return

        best = Grid(**{name: [value] for name, value in self.best_params_.items()})
        score = float(validation.run(best).scores.mean())
        if self.best_score_ - score > _SMALL_INFLATION * abs(self.best_score_):
            warning = CopiesWarning(
                f"{n_copies:,} of the {len(codes):,} rows of X are copies of another row, and they "
                f"inflate the score. It is {self.best_score_:.4g}, but {score:.4g} with no copy of "
                "a row among its neighbours. Unless new rows will repeat these as often, keep "
                "copies together: pass groups=np.unique(X, axis=0, return_inverse=True)[1] to fit."
            )
            warning.score = score
            warnings.warn(warning, stacklevel=5)

    def get_metadata_routing(self) -> Any:
        """Ask for `groups` unless a splitter that does not ask for them is in charge.

        Returns
        -------
        MetadataRequest
        """
        request = get_routing_for_object(super().get_metadata_routing())  # a copy
        if request.fit.requests["groups"] is None:
            if self.cv is None or isinstance(self.cv, Integral):
                alias = True
            else:
                alias = get_routing_for_object(self.cv).split.requests.get("groups") or False
            request.fit.add_request(param="groups", alias=alias)
        return request

    def _record(self, settings: list[dict[str, Any]], scores: Array) -> None:
        """Set `cv_results_` and the best setting, from each setting's score in each fold."""
        means = scores.mean(axis=1)
        ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), method="min").astype(np.int32)
        results: dict[str, Any] = {"params": settings}
        for name in _GRID_PARAMS:
            results[f"param_{name}"] = np.array([setting[name] for setting in settings])
        for fold, of_fold in enumerate(scores.T):
            results[f"split{fold}_test_score"] = of_fold.copy()
        results["mean_test_score"] = means
        results["std_test_score"] = scores.std(axis=1)
        results["rank_test_score"] = ranks
        self.cv_results_ = results
        self.best_index_ = int(ranks.argmin())
        self.best_params_ = settings[self.best_index_]
        self.best_score_ = float(means[self.best_index_])

    def __sklearn_tags__(self) -> Any:
        return with_metric_tags(super().__sklearn_tags__(), self.metric)

    def _rebuild(self) -> None:
        is_expected = isinstance(self.best_estimator_, self._model_class)
        require(is_expected, "it holds the wrong kind of model")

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
        Which class wins a tied vote, as in `KNeighborsClassifier`.
    class_weight : dict, list of dicts or "balanced", optional
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    {results}
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> KNeighborsClassifierCV([1, 5]).fit(X, y).best_params_
    {'n_neighbors': 1, 'p': 2, 'weights': 'uniform'}
    """

    _model_class = KNeighborsClassifier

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
        self.n_neighbors = n_neighbors
        self.p = p
        self.weights = weights
        self.cv = cv
        self.scoring = scoring
        self.distance_ties = distance_ties
        self.tie_break = tie_break
        self.class_weight = class_weight
        self.algorithm = algorithm
        self.n_jobs = n_jobs
        self.copy = copy
        self.metric = metric
        self.metric_params = metric_params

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

    _model_class = KNeighborsRegressor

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
        self.n_neighbors = n_neighbors
        self.p = p
        self.weights = weights
        self.cv = cv
        self.scoring = scoring
        self.distance_ties = distance_ties
        self.algorithm = algorithm
        self.n_jobs = n_jobs
        self.copy = copy
        self.metric = metric
        self.metric_params = metric_params
