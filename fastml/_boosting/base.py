"""What all boosters share: warm starts, early stopping, progress and staged prediction."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_random_state

from .._base import Estimator, fitting, require
from .._host.progress import Progress
from .._learners import MAX_SEED, adopt_input_tags
from .._sklearn import Interval
from .._validation import (
    any_rows,
    checked_weights,
    encode_labels,
    group_codes,
    natural_labels,
    numeric_targets,
    take,
    targets_for,
    weighted_rows,
)
from ..kernels._boosting import Ensemble, Forest, bounds_of, leaves_before, some_trees
from ..kernels._runtime import Array, check_finite, lossless_float, thread_count
from .anatomy import each_tree
from .stopping import Patience, Sample, best_length, held_out_rows
from .training import Batch, Play, first_rounds
from .weights import leaf_weight_sums, mean_weight, scaled_up

SHARED_PARAMETERS = """
    warm_start : bool, default=False
        Keep the rounds of the last fit, and add more up to `n_estimators`.
    n_iter_no_change : int, optional
        Hold some rows out, stop once so many rounds in a row have not lowered the loss on them,
        and keep the rounds up to the best.
    validation_fraction : float, default=0.1
        The share of the rows to hold out for that, unless `fit` is given `X_val`.
    tol : float, default=1e-4
        The least rise of `validation_score_` that counts.
    n_jobs : int, optional
        Threads for built-in trees. By default, all that Numba may use.
    verbose : bool, default=False
        Show a progress bar.
"""
SHARED_ATTRIBUTES = """
    trees_ : list of scikit-learn trees
        The built-in trees, of any depth, for ``export_text`` and ``plot_tree``.
    n_estimators_ : int
        The rounds that were kept.
    validation_score_ : ndarray of shape (n_estimators_,)
        On the held-out rows after each round: minus the log-loss, or for regression the share of
        a constant's loss that was removed. Empty without such rows.
    feature_importances_ : ndarray of shape (n_features_in_,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has column names.
"""


class Boosting(Estimator):
    """A sequence of learners, each of which makes up for those before it."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "learning_rate": [Interval(Real, 0, 1e100, closed="right")],
        "max_depth": [Interval(Integral, 1, None, closed="left"), None],
        "min_samples_leaf": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Real, 0, 1, closed="neither"),
        ],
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
        "validation_score_",
        "_split",
        "_input_dtype",
        "_leaf_weights",
    )
    _derived: ClassVar[tuple[str, ...]] = ("estimators_", "trees_", "n_estimators_", "_ensemble")
    _outcomes: ClassVar[tuple[str, ...]]  # the attributes that hold a batch's columns
    _learners: Any  # the columns of a Forest, or a list of estimators
    _split: list[Any] | None  # the seed and the fraction, if no round has seen the rows they mark
    _input_dtype: np.dtype[Any]  # the narrowest float that holds the training rows
    _leaf_weights: Array | None  # each leaf's sum of sample weights, or None without weights
    _is_additive: ClassVar[bool] = True  # whether the scores are a sum over the learners

    @abstractmethod
    def _fit(self, training: Sample, held_out: Sample | None) -> None:
        """Boost, after any earlier rounds."""

    @abstractmethod
    def _staged_predictions(self, batches: Iterable[Batch], rows: Any) -> Iterator[Array]:
        """Yield the predictions after each round, and ask for a batch only when it is due."""

    @abstractmethod
    def _staged_validation(self, batches: Iterable[Batch], sample: Sample) -> Iterator[float]:
        """Yield `validation_score_` likewise."""

    @abstractmethod
    def _view(self, tree: Forest) -> Any:
        """Give a built-in tree as one of scikit-learn's."""

    @property
    def _forest(self) -> Forest | None:
        self._check_fitted()
        return Forest(**self._learners) if isinstance(self._learners, dict) else None

    def _checked_rows(self, X: Any, *, reset: bool) -> Any:
        rows = any_rows(self, X, reset=reset, allow_nan=True)
        check_finite(rows, "X", allow_nan=True)
        return rows

    def _rows(self, X: Any) -> Any:
        """Check rows to predict. Infinity is refused later, in passing."""
        self._check_fitted()
        return any_rows(self, X, reset=False, allow_nan=True)

    def _sample(self, X: Any, y: Any, sample_weight: Any, groups: Any, is_training: bool) -> Sample:
        """Check the targets of checked rows, and leave out those that weigh nothing."""
        y = targets_for(X, y)
        counts = None if sample_weight is None else checked_weights(sample_weight, len(y))
        y, factors = self._checked_targets(y, counts, is_training)
        is_kept = counts
        if factors is not None:
            is_kept = factors if counts is None else (factors > 0) & (counts > 0)
        rows, _ = weighted_rows(is_kept, len(y))
        sample = Sample(X, y, np.empty(len(y)), group_codes(groups, len(y)), counts).some(rows)
        weights = np.broadcast_to(1.0, len(sample.y))
        if sample.counts is not None:
            weights = scaled_up(sample.counts, 1.0)
            sample = sample._replace(counts=weights)
        if factors is not None:
            products = checked_weights(weights * take(factors, rows), len(weights))
            weights = scaled_up(products, mean_weight(weights))
        return sample._replace(weights=weights)

    def _checked_targets(self, y: Array, weights: Any, is_training: bool) -> tuple[Array, Any]:
        """Give the targets, and each row's class weight if there are any."""
        return numeric_targets(y), None

    def _seed(self) -> int:
        """With no `random_state`, a fit is still repeatable."""
        return int(check_random_state(self.random_state or 0).randint(MAX_SEED))

    def _hold_out(self, sample: Sample) -> tuple[Sample, Sample]:
        if not self.__sklearn_is_fitted__():
            self._split = [self._seed(), float(self.validation_fraction)]
        elif self._split is None:
            raise ValueError(
                "A warm start cannot hold out rows that earlier rounds may have trained on. "
                "Pass X_val and y_val."
            )
        strata = encode_labels(sample.y)[1] if is_classifier(self) else np.zeros(len(sample.y), int)
        is_held = held_out_rows(strata, group_codes(sample.groups, len(strata)), *self._split)
        return sample.some(np.flatnonzero(~is_held)), sample.some(np.flatnonzero(is_held))

    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Boost.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Zero leaves a row out.
        groups : array-like of shape (n_samples,), optional
            Rows of one group are held out together, or not at all.
        X_val, y_val, sample_weight_val : array-like, optional
            Rows to watch in place of held-out ones. The rounds up to their best loss are kept.

        Returns
        -------
        self
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("X_val and y_val must be given together.")
        X = self._checked_rows(X, reset=not self.__sklearn_is_fitted__())
        training, held_out = self._sample(X, y, sample_weight, groups, True), None
        if X_val is None and self.n_iter_no_change is not None:
            training, held_out = self._hold_out(training)
        else:
            self._split = None
        if X_val is not None:
            X_val = self._checked_rows(X_val, reset=False)
            held_out = self._sample(X_val, y_val, sample_weight_val, None, False)
        earlier_forest = self._forest if self.__sklearn_is_fitted__() else None
        self._learn_input_dtype(X)
        self._fit(training, held_out)
        self._leaf_weights = self._weigh_leaves(training, earlier_forest)
        return self

    def _learn_input_dtype(self, X: Any) -> None:
        dtype = np.dtype(np.float64)
        if getattr(self, "estimator", None) is None:
            dtype = np.dtype(lossless_float(X.dtype))
        if self.__sklearn_is_fitted__():
            dtype = np.promote_types(dtype, self._input_dtype)
        self._input_dtype = dtype

    def _weigh_leaves(self, training: Sample, earlier_forest: Forest | None) -> Array | None:
        """Give `_leaf_weights`. The trees that a warm start kept keep their weights."""
        forest = self._forest
        if forest is None or not self._is_additive:
            return None
        earlier_weights = None if earlier_forest is None else self._leaf_weights
        is_weighted = training.counts is not None and (training.counts != 1).any()
        if earlier_weights is None and not is_weighted:
            return None

        weights = forest.n_rows.astype(np.float64)
        if earlier_weights is not None:
            weights[: len(earlier_weights)] = earlier_weights[: len(weights)]
        bounds = bounds_of(forest.feature)
        n_trees = len(bounds) - 1
        n_earlier = 0 if earlier_forest is None else len(bounds_of(earlier_forest.feature)) - 1
        if training.counts is not None and n_earlier < n_trees:
            new_trees = some_trees(forest, bounds, n_earlier, n_trees)
            weights[leaves_before(bounds)[n_earlier] :] = leaf_weight_sums(
                new_trees, training.X, training.counts, thread_count(self.n_jobs)
            )
        return weights

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "_learners" in learned:  # before format 4
            learned.setdefault("_input_dtype", np.dtype(np.float64))
            learned.setdefault("_leaf_weights", None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if not self.__sklearn_is_fitted__():
            return
        dtype = self._input_dtype
        is_float = isinstance(dtype, np.dtype) and dtype in (np.float32, np.float64)
        require(is_float, "its input dtype is neither float32 nor float64")
        weights = self._leaf_weights
        if weights is not None:
            forest = self._forest
            is_complete = forest is not None and weights.shape == forest.n_rows.shape
            require(is_complete, "it lacks a weight for each leaf")
            is_valid = np.isfinite(weights) & (weights >= 0)
            require(is_valid.all(), "a leaf's weight is negative or not finite")

    def _played(self) -> list[Batch]:
        """Give the rounds so far as one batch, if there are any."""
        if not self.__sklearn_is_fitted__():
            return []
        outcomes = np.column_stack([getattr(self, name) for name in self._outcomes])
        return [Batch(self._forest or self._learners, outcomes)]

    def _boost(self, play: Play, held_out: Sample | None) -> None:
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
            while n_played == n_due < self.n_estimators:
                # Batches grow, since staged medians start afresh with each.
                ahead = patience.left if held_out is None else min(patience.left, 16)
                n_due = min(int(self.n_estimators), n_played + max(ahead, n_played // 4))
                played = []
                for batch in play(n_due - n_played):
                    played.append(batch)
                    n_played += len(batch.outcomes)
                    bar.update(len(batch.outcomes))
                if played:
                    batches.append(first_rounds(played))
                    yield batches[-1]

        options = {"desc": "Boosting", "unit": "round", "disable": not self.verbose}
        with Progress(total=self.n_estimators, initial=n_earlier, **options) as bar:
            if held_out is None:
                list(each_batch(bar))
            else:
                for score in self._staged_validation(each_batch(bar), held_out):
                    patience.note(score)
                    if patience.left <= 0 and len(patience.scores) >= n_earlier:
                        break
        n_kept = best_length(patience.scores) if patience.scores else None
        self.validation_score_ = np.array(patience.scores[:n_kept])
        self._keep(first_rounds(batches, n_kept))

    def _keep(self, rounds: Batch) -> None:
        learners, outcomes = rounds
        self._learners = learners._asdict() if isinstance(learners, Forest) else learners
        self.__dict__.update(zip(self._outcomes, outcomes.T.copy(), strict=True))
        self._rebuild()

    def _check_outcomes(self, n_learners: int) -> None:
        self.n_estimators_ = n_learners
        for values in (getattr(self, name) for name in self._outcomes):
            is_whole = values.shape == (n_learners,)
            require(is_whole and np.isfinite(values).all(), "it lacks some rounds' figures")

    def _n_learners(self) -> int:
        forest = self._forest
        return len(self._learners) if forest is None else len(bounds_of(forest.feature)) - 1

    @cached_property
    def trees_(self) -> list[Any]:
        """The built-in trees as scikit-learn's, which are made when they are first asked for."""
        if (forest := self._forest) is None:
            raise AttributeError("trees_ holds built-in trees only: see estimators_.")
        with np.errstate(all="ignore"):
            return [self._view(tree) for tree in each_tree(forest)]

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
        metric, y = accuracy_score if is_classifier(self) else r2_score, natural_labels(y)
        for predictions in self.staged_predict(X):
            yield metric(y, natural_labels(predictions), sample_weight=sample_weight)

    def _sums(self) -> "Sums":
        if (forest := self._forest) is None:
            raise TypeError("This model boosts its own estimator, not the built-in trees.")
        if not self._is_additive:
            raise TypeError("A weighted median is no sum of trees. Use GradientBoostingRegressor.")
        each = np.eye(self._ensemble.n_outputs)
        spread = self._by_class(each, 0.0) if is_classifier(self) else each
        baseline = getattr(self, "baseline_", np.zeros(len(each)))
        is_taught = np.abs(spread).max(axis=0) > 0
        weights = forest.n_rows if self._leaf_weights is None else self._leaf_weights
        weights = weights.astype(np.float64)
        return Sums(self._ensemble, baseline, spread, is_taught, self._input_dtype, weights)

    def __sklearn_tags__(self) -> Any:
        return adopt_input_tags(super().__sklearn_tags__(), getattr(self, "estimator", None))

    def __len__(self) -> int:
        return self.n_estimators_

    def __bool__(self) -> bool:
        return True  # or an unfitted model would fail on its length

    def __getitem__(self, index: int) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)


class Sums(NamedTuple):
    """A model's scores, as a baseline plus the votes of its trees."""

    ensemble: Ensemble
    baseline: Array
    spread: Array  # (n_scores, n_classes) turns them into a score for each class
    is_taught: Array
    input_dtype: np.dtype[Any]  # float32 if that holds every training value, or else float64
    leaf_weights: Array  # (n_leaves,) sums of sample weights, or without weights counts of rows


def sums_of(model: Any) -> Sums:
    """Describe a model that adds up built-in trees, or say why it does not."""
    if not isinstance(model, Boosting):
        advice = " Pass its last step, with transformed rows." * hasattr(model, "steps")
        raise TypeError(f"A {type(model).__name__} is no sum of trees.{advice}")
    return model._sums()
