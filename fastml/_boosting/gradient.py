"""Gradient boosting on exactly searched trees."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from .._base import documented, require
from .._sklearn import Interval, StrOptions
from .._validation import label_codes
from ..kernels._boosting import (
    Ensemble,
    Forest,
    GradientBooster,
    Limits,
    Settings,
    bounds_of,
    leaves_before,
    on_common_grid,
    presort,
)
from ..kernels._runtime import Array, thread_count
from .anatomy import regression_nodes
from .base import Boosting
from .dataset import Dataset
from .docstrings import SHARED_ATTRIBUTES, SHARED_PARAMETERS
from .importances import importances_by_gain
from .rounds import Rounds
from .scores import ScoredClassifier
from .temperature import log_loss
from .trees import checked_forest, min_leaf_rows
from .views import as_value_tree

_ROWS_PER_LEAF = 20
_PARAMETERS = f"""
    n_estimators : int, default={{0}}
        The most rounds.
    learning_rate : float, default=0.1
    max_depth : int or None, default={{1}}
        None sets no limit.
    min_samples_leaf : int or float, optional
        The fewest rows in a leaf, whatever they weigh, as a count or as a fraction of the rows.
        By default 20, or a twentieth of the rows if that is less.
    l2_regularization : float, default={{2}}
        Added to the sum of each leaf's hessians.
    subsample : float, default=1.0
        The chance that a round uses a row.
    max_features : int, float, "sqrt", "log2" or None, default={{3}}
        How many features, or what share of them, each node draws to choose from. A share is
        rounded down, to no fewer than one. None is all.
    {SHARED_PARAMETERS.strip()}
    random_state : int or RandomState, optional
        Seeds the drawn rows and features, and the held-out rows. None is the same as 0.
"""
_ATTRIBUTES = f"""
    baseline_ : ndarray of shape (n_trees_per_round,)
        The best constant scores, to which the trees' values are added.
    train_score_ : ndarray of shape (n_estimators_,)
        As `validation_score_`, on the training rows.
    estimators_ : list of scikit-learn trees
        `trees_`, round after round. Their values include the learning rate.
    {SHARED_ATTRIBUTES.strip()}
"""


class GradientBoosting(Boosting):
    """Scores that start from a constant, to which each round adds a tree for each of them."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Boosting._parameter_constraints,
        "min_samples_leaf": [*Boosting._parameter_constraints["min_samples_leaf"], None],
        "l2_regularization": [Interval(Real, 0, None, closed="left")],
        "subsample": [Interval(Real, 0, 1, closed="right")],
        "max_features": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Real, 0, 1, closed="right"),
            StrOptions({"sqrt", "log2"}),
            None,
        ],
    }
    _round_attributes = ("train_score_",)
    _learned = (*Boosting._learned, "baseline_", "train_score_")
    baseline_: Array

    @abstractmethod
    def _best_constant(self, sample: Dataset) -> Array:
        """Give `baseline_`."""

    @abstractmethod
    def _problem(self, sample: Dataset) -> tuple[str, Array, float, tuple[float, float]]:
        """Give the booster's loss, its targets, their unit, and a quantile's settings."""

    @abstractmethod
    def _scored_loss(self, losses: Array, constant_loss: float) -> Array:
        """Turn mean losses into `train_score_`."""

    def _n_drawn(self) -> int | None:
        wanted, n_features = self.max_features, self.n_features_in_
        if isinstance(wanted, str):
            return max(int(getattr(math, wanted)(n_features)), 1)
        if wanted is None:
            return None
        if isinstance(wanted, Integral):
            return int(wanted)
        return max(int(wanted * n_features), 1)

    def _fit(self, training: Dataset, validation: Dataset | None) -> None:
        n_threads, heaviest = thread_count(self.n_jobs), float(training.weights.max())
        if not self.__sklearn_is_fitted__():
            self.baseline_ = self._best_constant(training)
        loss, y, unit, quantile = self._problem(training)
        weights = training.weights / heaviest
        rate, penalty = float(self.learning_rate), self.l2_regularization / heaviest
        min_leaf = self.min_samples_leaf or min(_ROWS_PER_LEAF, max(len(y) // 20, 1))
        booster = GradientBooster(
            presort(training.X, 2, n_threads),
            loss,
            (y, weights, self.baseline_ if loss == "log_loss" else np.empty(0)),
            len(self.baseline_),
            Settings(rate, penalty, float(self.subsample), *quantile, self._seed()),
            Limits(self.max_depth, min_leaf_rows(min_leaf, len(y)), self._n_drawn()),
            n_threads,
        )
        for (
            forest,
            _,
        ) in self._fitted_rounds():  # tree by tree, so that the scores round as in one fit
            trees = self._ensemble_of(forest, forest.output / unit)
            booster.resume(
                trees.votes_of(training.X, slice(None), n_threads).T, len(self.train_score_)
            )

        def fit_rounds(n_rounds: int) -> Iterator[Rounds]:
            for forest, losses in booster.rounds(n_rounds):
                forest = forest._replace(output=forest.output * unit)
                yield Rounds(forest, self._scored_loss(losses, booster.constant_loss))

        self._boost(fit_rounds, validation)
        worst = self._scored_loss(np.array(2 * booster.constant_loss + 1e-9), booster.constant_loss)
        if not self.train_score_[-1] >= worst:
            raise ValueError("The loss diverged: lower learning_rate, or raise l2_regularization.")

    def _ensemble_of(self, forest: Forest, votes: Array) -> Ensemble:
        n_leaves, n_columns = np.diff(leaves_before(bounds_of(forest.feature))), len(self.baseline_)
        columns = np.repeat(np.arange(len(n_leaves)) % n_columns, n_leaves)
        return Ensemble(forest, votes, columns, n_columns)

    def _rebuild(self) -> None:
        forest = checked_forest(self._learners, self.n_features_in_, 1, 2)
        is_whole = self.baseline_.shape == (self._n_columns(),)
        require(is_whole and np.isfinite(self.baseline_).all(), "its baseline is incomplete")
        self._set_n_rounds(self._n_learners() // len(self.baseline_))
        require(self._n_learners() % len(self.baseline_) == 0, "its last round is incomplete")
        self._ensemble = self._ensemble_of(forest, on_common_grid(forest, forest.output))

    def _n_columns(self) -> int:
        return 1

    def _scores_by_chunk(self, rows: Any) -> Iterator[tuple[slice, Array]]:
        for chunk, scores in self._ensemble.stream(rows, thread_count(self.n_jobs)):
            yield chunk, np.add(scores, self.baseline_, out=scores)

    def _staged_scores(self, batches: Iterable[Rounds], rows: Any) -> Iterator[Array]:
        scores, step, n_threads = self.baseline_, len(self.baseline_), thread_count(self.n_jobs)
        for forest, _ in batches:
            trees = self._ensemble_of(forest, forest.output)
            for first in range(0, len(trees), step):
                scores = scores + trees.votes_of(rows, slice(first, first + step), n_threads)
                yield scores

    def _sklearn_tree(self, tree: Forest) -> Any:
        return as_value_tree(tree, regression_nodes(tree), self)

    @property
    def estimators_(self) -> list[Any]:
        """The trees."""
        return self.trees_

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the loss that the splits removed."""
        forest: Any = self._forest
        forest = forest._replace(output=forest.output / (np.abs(forest.output).max() or 1))
        return importances_by_gain(
            forest, regression_nodes, np.ones(self._n_learners()), self.n_features_in_
        )


@documented(parameters=_PARAMETERS.format(150, 8, 0.1, 0.3), attributes=_ATTRIBUTES)
class GradientBoostingClassifier(GradientBoosting, ScoredClassifier):
    """Gradient boosting of the log-loss, by Newton steps on exactly searched trees.

    It takes sparse input, and NaN as a missing value. A round grows one tree for two classes, and
    otherwise one for each class.

    Parameters
    ----------
    loss : {"log_loss"}, default="log_loss"
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes_,)
    n_classes_ : int
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **GradientBoosting._parameter_constraints,
        **ScoredClassifier._class_constraints,
        "loss": [StrOptions({"log_loss"})],
    }
    _learned = (*GradientBoosting._learned, "classes_", "_trained_classes")
    _derived = (*GradientBoosting._derived, "n_classes_")

    def __init__(
        self,
        *,
        loss: str = "log_loss",
        n_estimators: int = 150,
        learning_rate: float = 0.1,
        max_depth: int | None = 8,
        min_samples_leaf: float | None = None,
        l2_regularization: float = 0.1,
        subsample: float = 1.0,
        max_features: float | str | None = 0.3,
        class_weight: Any = None,
        warm_start: bool = False,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.loss, self.n_estimators, self.learning_rate = loss, n_estimators, learning_rate
        self.max_depth, self.min_samples_leaf = max_depth, min_samples_leaf
        self.l2_regularization, self.subsample = l2_regularization, subsample
        self.max_features, self.class_weight = max_features, class_weight
        self.warm_start, self.n_iter_no_change = warm_start, n_iter_no_change
        self.validation_fraction, self.tol = validation_fraction, tol
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def _n_columns(self) -> int:
        self._check_classes()
        return self._n_score_columns()

    def _best_constant(self, sample: Dataset) -> Array:
        totals = np.bincount(
            label_codes(self._trained_labels, sample.y), sample.weights / sample.weights.max()
        )
        logs = np.log(np.maximum(totals, 1e-300))
        return np.diff(logs) if len(logs) == 2 else logs - logs.mean()

    def _problem(self, sample: Dataset) -> tuple[str, Array, float, tuple[float, float]]:
        return "log_loss", label_codes(self._trained_labels, sample.y), 1.0, (0.0, 0.0)

    def _scored_loss(self, losses: Array, constant_loss: float) -> Array:
        return -losses

    def _staged_validation(self, batches: Iterable[Rounds], sample: Dataset) -> Iterator[float]:
        for scores in self._staged_scores(batches, sample.X):
            scored = self._labeled_scores(sample, scores)
            yield -log_loss(scored, 1) if len(scored.codes) else 0.0


def _quantile(y: Array, weights: Array, alpha: float) -> tuple[float, bool]:
    """Interpolate as NumPy would among repeated rows; say whether several have just that value."""
    order, shares = np.argsort(y), weights / weights.max()
    counts = shares * max(min(weights.max(), 1e100), len(y) / shares.sum())
    place, ends = alpha * (counts.sum() - 1), counts[order].cumsum()
    around = np.searchsorted(ends, np.floor(place) + np.array([0.5, 1.5]))
    low, high = y[order[around.clip(max=len(y) - 1)]]
    value = low + 2 * (place % 1 * (high / 2 - low / 2))
    return value, counts[y == value].sum() > 1.5


@documented(parameters=_PARAMETERS.format(200, 6, 3.0, 0.5), attributes=_ATTRIBUTES)
class GradientBoostingRegressor(RegressorMixin, GradientBoosting):
    """Gradient boosting of a mean, a median or a quantile, on exactly searched trees.

    It takes sparse input, and NaN as a missing value.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile"}, default="squared_error"
    alpha : float, default=0.9
        The quantile, for that loss.
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **GradientBoosting._parameter_constraints,
        "loss": [StrOptions({"squared_error", "absolute_error", "quantile"})],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
    }

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        alpha: float = 0.9,
        n_estimators: int = 200,
        learning_rate: float = 0.1,
        max_depth: int | None = 6,
        min_samples_leaf: float | None = None,
        l2_regularization: float = 3.0,
        subsample: float = 1.0,
        max_features: float | str | None = 0.5,
        warm_start: bool = False,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.loss, self.n_estimators, self.learning_rate = loss, n_estimators, learning_rate
        self.max_depth, self.min_samples_leaf = max_depth, min_samples_leaf
        self.l2_regularization, self.subsample = l2_regularization, subsample
        self.max_features, self.alpha = max_features, alpha
        self.warm_start, self.n_iter_no_change = warm_start, n_iter_no_change
        self.validation_fraction, self.tol = validation_fraction, tol
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    @property
    def _alpha(self) -> float:
        return {"squared_error": 0.0, "absolute_error": 0.5}.get(self.loss, float(self.alpha))

    def _best_constant(self, sample: Dataset) -> Array:
        if self._alpha:
            return np.array([_quantile(sample.y, sample.weights, self._alpha)[0]])
        first, shares = sample.y[:1], sample.weights / sample.weights.max()
        return first + 2 * np.sum((sample.y / 2 - first / 2) * (shares / shares.sum()))

    def _problem(self, sample: Dataset) -> tuple[str, Array, float, tuple[float, float]]:
        halves, alpha = sample.y / 2 - self.baseline_ / 2, self._alpha
        unit = math.ldexp(1, min(max(math.frexp(np.abs(halves).max())[1], -1000), 1000))
        # If many rows that are met exactly pulled one way, no split could tell them from others.
        tie = alpha * (alpha and not _quantile(sample.y, sample.weights, alpha)[1])
        return "quantile" if alpha else "squared_error", halves / unit * 2, unit, (alpha, tie)

    def _scored_loss(self, losses: Array, constant_loss: float) -> Array:
        return 1 - losses / (constant_loss or 1)

    def _staged_predictions(self, batches: Iterable[Rounds], rows: Any) -> Iterator[Array]:
        return (scores[:, 0] for scores in self._staged_scores(batches, rows))

    def _staged_validation(self, batches: Iterable[Rounds], sample: Dataset) -> Iterator[float]:
        unit, weights = np.abs(sample.y).max() or 1, sample.weights / sample.weights.max()

        def loss(predictions: Array) -> Any:
            with np.errstate(all="ignore"):
                misses = sample.y / unit - predictions / unit
                return np.sum(
                    weights * misses * (self._alpha - (misses < 0) if self._alpha else misses)
                )

        constant_loss = loss(self.baseline_)
        for predictions in self._staged_predictions(batches, sample.X):
            yield float(self._scored_loss(loss(predictions), constant_loss))

    def predict(self, X: Any) -> Array:
        """Predict the mean, the median or the quantile.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return np.concatenate(
            [scores[:, 0] for _, scores in self._scores_by_chunk(self._rows_for_predict(X))]
        )
