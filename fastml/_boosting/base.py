"""What the AdaBoost classifier and regressor share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from inspect import signature
from itertools import chain
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score

from .._base import Estimator, require
from .._host.progress import Progress
from .._learners import adopt_input_tags
from .._sklearn import HasMethods, Interval
from .._validation import any_rows, learner_rows
from ..kernels._boosting import Forest, bounds_of, joined
from ..kernels._runtime import Array, check_finite
from .anatomy import each_tree
from .stopping import HeldOut, Patience
from .training import Batch, Play, no_better_than_chance

SHARED_PARAMETERS = """
    min_samples_leaf : int, default=1
        The fewest rows in a leaf of a built-in tree.
    warm_start : bool, default=False
        Keep the rounds of the last fit, and add more up to `n_estimators`.
    n_iter_no_change : int, optional
        Hold some rows out, and stop once so many rounds in a row have not raised `score` on them.
    validation_fraction : float, default=0.1
        The share of the rows to hold out for that.
    tol : float, default=1e-4
        The least rise of the score that counts.
    n_jobs : int, optional
        Threads for built-in trees. By default, all that Numba may use.
    verbose : bool, default=False
        Show a progress bar.
"""
SHARED_ATTRIBUTES = """
    trees_ : list of scikit-learn trees
        The built-in trees, of any depth, for ``export_text`` and ``plot_tree``.
    n_estimators_ : int
        The rounds that were played.
    validation_score_ : ndarray of shape (n_estimators_,)
        The score on the held-out rows after each round. Empty without early stopping.
    feature_importances_ : ndarray of shape (n_features_in_,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has column names.
"""


class BoostingBase(MetaEstimatorMixin, Estimator):
    """A weighted sequence of learners."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "learning_rate": [Interval(Real, 0, 1e100, closed="right")],
        "max_depth": [Interval(Integral, 1, None, closed="left"), None],
        "min_samples_leaf": [Interval(Integral, 1, None, closed="left")],
        "warm_start": ["boolean"],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left"), None],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }
    _learned: ClassVar[tuple[str, ...]] = (
        "_learners",
        "estimator_weights_",
        "estimator_errors_",
        "validation_score_",
    )
    _derived: ClassVar[tuple[str, ...]] = ("estimators_", "trees_", "n_estimators_", "_ensemble")
    _learners: Any  # the columns of a Forest, or a list of estimators
    _third_outcome: ClassVar[str]  # the attribute that holds the last column of a batch's outcomes

    @abstractmethod
    def _staged_predictions(self, batches: Iterable[Batch], rows: Any) -> Iterator[Array]:
        """Yield the predictions after each round, and ask for a batch only when it is due."""

    @abstractmethod
    def _view(self, tree: Forest, number: int) -> Any:
        """Give a built-in tree as one of scikit-learn's."""

    @property
    def _forest(self) -> Forest | None:
        self._check_fitted()
        return Forest(**self._learners) if isinstance(self._learners, dict) else None

    def _rows(self, X: Any) -> Any:
        self._check_fitted()
        if isinstance(self._learners, list):
            return learner_rows(self, X, reset=False)
        return any_rows(self, X, reset=False, allow_nan=True)

    def _training_rows(self, X: Any) -> Any:
        is_warm = self.__sklearn_is_fitted__()
        if is_warm and (self.estimator is None) != isinstance(self._learners, dict):
            raise ValueError("A warm start cannot mix built-in trees with another estimator.")
        if self.estimator is None:
            rows = any_rows(self, X, reset=not is_warm, allow_nan=True)
            check_finite(rows, "X", allow_nan=True)
            return rows
        defaults = signature(type(self)).parameters
        for name in {"max_depth", "min_samples_leaf"} & set(defaults):
            if getattr(self, name) != defaults[name].default:
                raise ValueError(
                    f"{name} is for the built-in trees: set it on the estimator instead."
                )
        return learner_rows(self, X, reset=not is_warm)

    def _count(self) -> int:
        forest = self._forest
        return len(self._learners) if forest is None else len(bounds_of(forest.feature)) - 1

    def _played(self) -> list[Batch]:
        """Give the rounds so far as one batch, if there are any."""
        if not self.__sklearn_is_fitted__():
            return []
        columns = (
            self.estimator_weights_,
            self.estimator_errors_,
            getattr(self, self._third_outcome),
        )
        outcomes = np.column_stack([column[: self._count()] for column in columns])
        return [Batch(self._forest or self._learners, outcomes)]

    def _boost(self, play: Play, held_out: HeldOut | None) -> None:
        """Play rounds after any earlier ones, until there are enough or they no longer help."""
        batches, patience = self._played(), Patience(self.n_iter_no_change, self.tol)
        n_earlier = sum(len(batch.outcomes) for batch in batches)
        if n_earlier > self.n_estimators:
            raise ValueError(
                f"n_estimators={self.n_estimators} is less than the {n_earlier} rounds that "
                "warm_start keeps."
            )

        def each_batch(bar: Progress) -> Iterator[Batch]:
            yield from batches.copy()
            n_played = n_due = n_earlier
            while n_played == n_due < self.n_estimators and patience.left > 0:
                n_due += min(int(self.n_estimators) - n_played, int(patience.left))
                for batch in play(n_due - n_played):
                    batches.append(batch)
                    n_played += len(batch.outcomes)
                    bar.update(len(batch.outcomes))
                    yield batch

        with Progress(
            total=self.n_estimators,
            initial=n_earlier,
            desc="Boosting",
            unit="round",
            disable=not self.verbose,
        ) as bar:
            if held_out is None:
                list(each_batch(bar))
            else:
                for predictions in self._staged_predictions(each_batch(bar), held_out.X):
                    patience.note(self._score(held_out.y, predictions, held_out.weights))
        self._record(batches)
        self.validation_score_ = np.array(patience.scores)
        self._rebuild()

    def _record(self, batches: list[Batch]) -> None:
        if not batches:
            raise no_better_than_chance(self)
        learners = [batch.learners for batch in batches]
        is_built_in = isinstance(learners[0], Forest)
        self._learners = joined(learners)._asdict() if is_built_in else [*chain(*learners)]
        outcomes = np.concatenate([batch.outcomes for batch in batches])
        # After an early stop, scikit-learn still has a value for each of n_estimators.
        padding = np.tile([0.0, 1.0, 1.0], (self.n_estimators - len(outcomes), 1))
        self.estimator_weights_, self.estimator_errors_, third = np.vstack(
            [outcomes, padding]
        ).T.copy()
        setattr(self, self._third_outcome, third)

    def _check_outcomes(self) -> None:
        self.n_estimators_ = self._count()
        for name in ("estimator_weights_", "estimator_errors_", self._third_outcome):
            values = getattr(self, name)
            is_whole = values.ndim == 1 and len(values) >= self.n_estimators_
            require(is_whole and np.isfinite(values).all(), "it lacks some rounds' figures")
        require(self.estimator_weights_.min() >= 0, "a round's vote is negative")

    @cached_property
    def trees_(self) -> list[Any]:
        """The built-in trees as scikit-learn's, which are made when they are first asked for."""
        if (forest := self._forest) is None:
            raise AttributeError("trees_ holds built-in trees only: see estimators_.")
        with np.errstate(all="ignore"):
            return [self._view(tree, number) for number, tree in enumerate(each_tree(forest))]

    def _learner_importances(self) -> Array:
        weights = self.estimator_weights_[: len(self)]
        try:
            importances = [learner.feature_importances_ for learner in self._learners]
        except AttributeError as error:
            raise AttributeError(
                "Unable to compute feature importances since estimator does not have a "
                "feature_importances_ attribute"
            ) from error
        return np.average(importances, axis=0, weights=weights if weights.any() else None)

    def _score(self, y: Any, predictions: Array, sample_weight: Any) -> float:
        metric = accuracy_score if is_classifier(self) else r2_score
        return metric(y, predictions, sample_weight=sample_weight)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        rows = self._rows(X)
        yield from self._staged_predictions(self._played(), rows)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield `score` after each round.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Yields
        ------
        float
        """
        for predictions in self.staged_predict(X):
            yield self._score(y, predictions, sample_weight)

    def __sklearn_tags__(self) -> Any:
        return adopt_input_tags(super().__sklearn_tags__(), self.estimator)

    def __len__(self) -> int:
        return self.n_estimators_

    def __bool__(self) -> bool:
        return True  # or an unfitted model would fail on its length

    def __getitem__(self, index: int) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)
