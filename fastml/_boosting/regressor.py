"""AdaBoost.R2 (Drucker, 1997)."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import gen_batches

from .._base import documented, fitting
from .._sklearn import StrOptions
from .._validation import numeric_targets, take, targets_for, weighted_rows
from ..kernels._boosting import Forest, MedianEnsemble, joined, weighted_median
from ..kernels._runtime import Array, chunk_bytes, thread_count
from .anatomy import each_tree, of_means
from .base import SHARED_ATTRIBUTES, SHARED_PARAMETERS, BoostingBase
from .importances import by_votes
from .stopping import hold_out
from .training import Batch, one_by_one, regression_rounds
from .trees import checked_forest
from .views import view_of


@documented(parameters=SHARED_PARAMETERS, attributes=SHARED_ATTRIBUTES)
class AdaBoostRegressor(RegressorMixin, BoostingBase):
    """AdaBoost.R2: learners on weighted resamples, combined by their weighted median.

    Parameters
    ----------
    estimator : regressor, optional
        By default, built-in least-squares trees, which take sparse input, and NaN as a missing
        value.
    n_estimators : int, default=50
        The most rounds. A learner that is perfect, or has a mean loss of 0.5, ends the fit.
    learning_rate : float, default=1.0
    loss : {"linear", "square", "exponential"}, default="linear"
        Applied to each error as a share of the round's largest.
    max_depth : int or None, default=3
        Of the built-in trees. None sets no limit.
    {parameters}
    random_state : int or RandomState, optional

    Attributes
    ----------
    estimators_ : list of regressors
        `trees_`, or fitted clones of `estimator`.
    estimator_ : regressor
        `estimator`, or scikit-learn's tree with the settings of the built-in ones.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BoostingBase._parameter_constraints,
        "loss": [StrOptions({"linear", "square", "exponential"})],
    }
    _learned = (*BoostingBase._learned, "_seeds")
    _derived = (*BoostingBase._derived, "estimator_")
    _third_outcome = "_seeds"

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        max_depth: int | None = 3,
        min_samples_leaf: int = 1,
        warm_start: bool = False,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator, self.loss, self.warm_start = estimator, loss, warm_start
        self.n_estimators, self.learning_rate = n_estimators, learning_rate
        self.max_depth, self.min_samples_leaf = max_depth, min_samples_leaf
        self.n_iter_no_change, self.tol = n_iter_no_change, tol
        self.validation_fraction = validation_fraction
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Zero leaves a row out.

        Returns
        -------
        self
        """
        X = self._training_rows(X)
        y = numeric_targets(targets_for(X, y))
        rows, weights, held_out = hold_out(self, X, y, *weighted_rows(sample_weight, len(y)))
        earlier = [
            Batch(one, outcome[np.newaxis])
            for learners, outcomes in self._played()
            for one, outcome in zip(_singly(learners), outcomes, strict=True)
        ]
        rounds = regression_rounds(
            self, take(X, rows), take(y, rows), weights, earlier, thread_count(self.n_jobs)
        )
        self._boost(one_by_one(rounds), held_out)
        return self

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "estimators_" in learned:
            learned["_learners"], learned["validation_score_"] = (
                learned.pop("estimators_"),
                np.empty(0),
            )
            learned["_seeds"] = np.zeros(len(learned["_learners"]))

    def _rebuild(self) -> None:
        self.estimator_ = self.estimator
        if self.estimator is None:
            self.estimator_ = DecisionTreeRegressor(
                max_depth=self.max_depth, min_samples_leaf=self.min_samples_leaf
            )
        if not isinstance(self._learners, list):
            self._ensemble = MedianEnsemble(
                checked_forest(self._learners, self.n_features_in_, 1, 2)
            )
        self._check_outcomes()

    @cached_property
    def estimators_(self) -> list[Any]:
        """The learners, in order."""
        return self._learners if self._forest is None else self.trees_

    def _view(self, tree: Forest, number: int) -> Any:
        return view_of(tree, of_means(tree), self, None, random_state=int(self._seeds[number]))

    def predict(self, X: Any) -> Array:
        """Predict the weighted median of the learners' predictions.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        rows, n_threads = self._rows(X), thread_count(self.n_jobs)
        weights = self.estimator_weights_[: len(self)]
        if not isinstance(self._learners, list):
            return self._ensemble.median(rows, weights, n_threads)
        out, size = np.empty(rows.shape[0]), max(1, chunk_bytes() // (16 * len(self)))
        for chunk in gen_batches(len(out), size):
            some = rows if len(out) <= size else take(rows, np.arange(chunk.start, chunk.stop))
            each = np.column_stack([learner.predict(some) for learner in self._learners])
            out[chunk] = weighted_median(each, weights, n_threads)
        return out

    def _staged_predictions(self, batches: Iterable[Batch], rows: Any) -> Iterator[Array]:
        parts: list[Any] = []  # forests, or the predictions of other learners
        weights, n_threads = np.empty(0), thread_count(self.n_jobs)
        for learners, outcomes in batches:
            lengths = range(len(weights) + 1, len(weights) + len(outcomes) + 1)
            weights = np.concatenate([weights, outcomes[:, 0]])
            if isinstance(learners, Forest):
                parts = [joined([*parts, learners])]
                ensemble = MedianEnsemble(parts[0])
                yield from (ensemble.median(rows, weights[:n], n_threads) for n in lengths)
                continue
            for learner, length in zip(learners, lengths, strict=True):
                parts.append(learner.predict(rows))
                yield weighted_median(np.column_stack(parts), weights[:length], n_threads)

    @property
    def feature_importances_(self) -> Array:
        """The weighted mean of the learners' feature importances."""
        if (forest := self._forest) is None:
            return self._learner_importances()
        weights = self.estimator_weights_ if self.estimator_weights_.any() else np.ones(1)
        return by_votes(forest, of_means, weights, self.n_features_in_)


def _singly(learners: Any) -> Iterable[Any]:
    return each_tree(learners) if isinstance(learners, Forest) else ([each] for each in learners)
