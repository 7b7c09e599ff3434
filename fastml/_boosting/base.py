"""The base class of every booster.

`Boosting.fit` checks the input, sets the validation rows aside, and calls the subclass's `_fit`.
That sets up a function that fits rounds, and passes it to `Boosting._boost`, which runs it until
there are `n_estimators` rounds or early stopping ends the fit.

Early stopping and the `staged_*` methods are one mechanism: a subclass turns batches of rounds into
a result after each round. For early stopping, the batches are fitted as they are asked for.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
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
    targets_for,
)
from ..kernels._boosting import Ensemble, Forest
from ..kernels._runtime import Array, check_finite, lossless_float, thread_count
from .dataset import Dataset, weighted_dataset
from .drift import warn_if_far_apart
from .frames.encoder import TableEncoder
from .leaf_weights import leaf_weights
from .node_statistics import each_tree
from .related_rows import in_order_of_rows, related_sets
from .rounds import BoostingLoop, RoundFitter, Rounds, first_rounds
from .stopping import EarlyStopping, Schedule, best_length, validation_mask
from .trees import count_trees


class Boosting(Estimator):
    """A sequence of learners, each of which corrects the errors of those before it."""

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
    # The attributes with a number for each round, in the order of `Rounds.statistics`.
    _round_attributes: ClassVar[tuple[str, ...]]
    _is_additive: ClassVar[bool] = True  # whether the scores are a sum over the learners

    _encoder: TableEncoder | None = None  # makes the trees' features, unless the columns are those

    _learners: Any  # the fields of a Forest as a dict, or a list of fitted estimators
    _split: list[Any] | None  # the seed and fraction of the held-out rows, or None if none were
    _input_dtype: np.dtype[Any]  # the narrowest float that holds the training rows
    _leaf_weights: Array | None  # each leaf's sum of sample weights, or None without weights

    @abstractmethod
    def _fit(self, training: Dataset, validation: Dataset | None) -> None:
        """Set up a `RoundFitter` that continues from any earlier rounds, and call `_boost`."""

    @abstractmethod
    def _staged_predictions(self, batches: Iterable[Rounds], rows: Any) -> Iterator[Array]:
        """Yield the predictions after each round."""

    @abstractmethod
    def _staged_validation(self, batches: Iterable[Rounds], validation: Dataset) -> Iterator[float]:
        """Yield the score after each round. Take a batch only when its first round is due."""

    @abstractmethod
    def _sklearn_tree(self, tree: Forest) -> Any:
        """Convert one built-in tree to a scikit-learn tree."""

    # Fitting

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
        """Fit the boosted model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For gradient boosting, a frame may have columns of text, categories and dates.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts. A weight of zero leaves its row out. Weights that
            average less than 1 are scaled up to a mean of 1.
        groups : array-like of shape (n_samples,), optional
            Wherever rows are held out, the rows of one group are held out together, as copies of
            a row always are.
        X_val, y_val, sample_weight_val : array-like, optional
            Validation rows, which are scored after each round. No training rows are then held
            out. They end the fit early if `n_iter_no_change` is set or `n_estimators` is "auto".

        Returns
        -------
        self
        """
        has_validation = any(part is not None for part in (X_val, y_val, sample_weight_val))
        if has_validation and (X_val is None or y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        is_warm_start = self.__sklearn_is_fitted__()

        X = self._rows_for_fit(X, reset=not is_warm_start)
        training = self._dataset(X, y, sample_weight, groups, is_training=True)
        validation = None
        if has_validation:
            self._split = None
            X_val = self._rows_for_fit(X_val, reset=False)
            validation = self._dataset(X_val, y_val, sample_weight_val, None, is_training=False)
            warn_if_far_apart(training.X, validation.X)
        elif self.n_iter_no_change is not None:
            training, validation = self._hold_out(training)
        else:
            self._split = None

        self._fit_datasets(training, validation)
        self._learn_input_dtype(X, is_warm_start)
        return self

    def _fit_datasets(self, training: Dataset, validation: Dataset | None) -> None:
        training, validation = self._with_features(training, validation)
        n_earlier_learners = self._n_learners() if self.__sklearn_is_fitted__() else 0
        self._fit(training, validation)
        self._learn_leaf_weights(training, n_earlier_learners)

    def _schedule(self) -> Schedule:
        return Schedule(int(self.n_estimators), self.n_iter_no_change)

    def _numeric_rows(self, X: Any, *, reset: bool) -> Any:
        return any_rows(self, X, reset=reset, allow_nan=True)

    def _rows_for_fit(self, X: Any, *, reset: bool) -> Any:
        rows = self._numeric_rows(X, reset=reset)
        check_finite(rows, "X", allow_nan=True)
        return rows

    def _with_features(
        self, training: Dataset, validation: Dataset | None
    ) -> tuple[Dataset, Dataset | None]:
        """Turn the rows into what the learners read. Only the training targets may be used."""
        return training, validation

    def _dataset(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, *, is_training: bool
    ) -> Dataset:
        """Check the targets, weights and groups of rows that came from `_rows_for_fit`."""
        y = targets_for(X, y)
        if sample_weight is not None:
            sample_weight = checked_weights(sample_weight, len(y))
        y, class_weights = self._checked_targets(y, sample_weight, is_training)
        return weighted_dataset(X, y, sample_weight, class_weights, group_codes(groups, len(y)))

    def _checked_targets(
        self, y: Array, sample_weight: Array | None, is_training: bool
    ) -> tuple[Array, Array | None]:
        """Give the targets, and each row's class weight if there are class weights."""
        return numeric_targets(y), None

    def _seed(self) -> int:
        """Draw a seed. A `random_state` of None counts as 0, so that every fit is repeatable."""
        return int(check_random_state(self.random_state or 0).randint(MAX_SEED))

    def _hold_out(self, dataset: Dataset) -> tuple[Dataset, Dataset]:
        """Split rows into training and validation rows. A warm start keeps the earlier split."""
        if not self.__sklearn_is_fitted__():
            self._split = [self._seed(), float(self.validation_fraction)]
        elif self._split is None:
            raise ValueError(
                "A warm start cannot hold out rows for early stopping, because the earlier rounds "
                "may have trained on them. Pass X_val and y_val."
            )
        seed, fraction = self._split
        n_rows = len(dataset.y)
        strata = encode_labels(dataset.y)[1] if is_classifier(self) else np.zeros(n_rows, int)
        groups: Array | None
        if getattr(self, "estimator", None) is None:
            groups = in_order_of_rows(related_sets(dataset))
        else:  # another estimator's rows may be anything, so they cannot be compared
            groups = group_codes(dataset.groups, n_rows)  # some groups may have had no weight
        is_held_out = validation_mask(strata, groups, seed, fraction)
        training = dataset.subset(np.flatnonzero(~is_held_out))
        return training, dataset.subset(np.flatnonzero(is_held_out))

    def _boost(self, fit_rounds: RoundFitter, validation: Dataset | None) -> None:
        """Add rounds until there are `n_estimators` or they stop helping, and keep the best."""
        earlier = self._fitted_rounds()
        n_earlier = sum(batch.n_rounds for batch in earlier)
        schedule = self._schedule()
        if n_earlier > schedule.max_rounds:
            raise ValueError(
                f"n_estimators={self.n_estimators} is less than the {n_earlier} rounds that "
                "warm_start keeps. Raise n_estimators, or set warm_start=False."
            )

        stopping = EarlyStopping(schedule.patience, self.tol, min_rounds=n_earlier)
        with self._progress_bar(n_earlier, schedule.max_rounds) as progress:
            loop = BoostingLoop(fit_rounds, earlier, schedule.max_rounds, progress)
            if validation is None:
                loop.fit_all()
            else:
                for score in self._staged_validation(loop.fit_on_demand(stopping), validation):
                    stopping.record(score)
                    if stopping.should_stop():
                        break

        n_kept = None
        if stopping.scores and schedule.patience is not None:
            n_kept = best_length(stopping.scores)
        self.validation_score_ = np.array(stopping.scores[:n_kept])
        self._store_rounds(first_rounds(loop.batches, n_kept))

    def _progress_bar(self, n_earlier: int, max_rounds: int) -> Progress:
        return Progress(
            desc="Boosting",
            unit="round",
            initial=n_earlier,
            total=max_rounds,
            disable=not self.verbose,
        )

    def _learn_input_dtype(self, X: Any, is_warm_start: bool) -> None:
        dtype: np.dtype[Any] = np.dtype(np.float64)
        if self._forest is not None:  # another estimator's rows may be anything, such as text
            dtype = np.dtype(lossless_float(X.dtype))
        if is_warm_start:
            dtype = np.promote_types(dtype, self._input_dtype)
        self._input_dtype = dtype

    def _learn_leaf_weights(self, training: Dataset, n_earlier_trees: int) -> None:
        forest = self._forest
        if forest is None or not self._is_additive:
            self._leaf_weights = None
            return
        earlier = self._leaf_weights if n_earlier_trees else None
        n_threads = thread_count(self.n_jobs)
        self._leaf_weights = leaf_weights(forest, training, n_earlier_trees, earlier, n_threads)

    # The fitted state

    @property
    def _forest(self) -> Forest | None:
        """The built-in trees, or None if the model boosts another estimator."""
        self._check_fitted()
        return Forest(**self._learners) if isinstance(self._learners, dict) else None

    def _n_learners(self) -> int:
        forest = self._forest
        return len(self._learners) if forest is None else count_trees(forest)

    def _fitted_rounds(self) -> list[Rounds]:
        """Give a list with one batch of all the rounds, or an empty list before the first fit."""
        if not self.__sklearn_is_fitted__():
            return []
        statistics = np.column_stack([getattr(self, name) for name in self._round_attributes])
        forest = self._forest
        return [Rounds(self._learners if forest is None else forest, statistics)]

    def _store_rounds(self, rounds: Rounds) -> None:
        if isinstance(rounds.learners, Forest):
            self._learners = rounds.learners._asdict()
        else:
            self._learners = rounds.learners
        for name, values in zip(self._round_attributes, rounds.statistics.T, strict=True):
            setattr(self, name, values.copy())
        self._rebuild()

    def _set_n_rounds(self, n_rounds: int) -> None:
        """Set `n_estimators_`, and check that every round has its statistics."""
        self.n_estimators_ = n_rounds
        for name in self._round_attributes:
            values = getattr(self, name)
            is_complete = values.shape == (n_rounds,) and np.isfinite(values).all()
            require(is_complete, f"{name} lacks a finite number for some rounds")

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "_learners" in learned:  # format 4 added these two
            learned.setdefault("_input_dtype", np.dtype(np.float64))
            learned.setdefault("_leaf_weights", None)
        trees = learned.get("_learners")
        if isinstance(trees, dict) and "tally" in trees:  # its name before format 4
            trees["leaf_sums"] = trees.pop("tally")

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

    # Using the model

    def _rows_for_predict(self, X: Any) -> Any:
        """Check the rows. The kernels refuse infinity as they read them, which saves a pass."""
        self._check_fitted()
        return self._numeric_rows(X, reset=False)

    def _tree_scores_by_chunk(self, rows: Any) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive slices of the rows, each with the sums of the built-in trees."""
        # Asking the host for its limits on threads would take a tenth of one row's time.
        n_threads = 1 if rows.shape[0] == 1 else thread_count(self.n_jobs)
        return self._ensemble.stream(rows, n_threads)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the result of `predict` after each round."""
        rows = self._rows_for_predict(X)
        yield from self._staged_predictions(self._fitted_rounds(), rows)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the result of `score` after each round.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row. By default, all are equal.

        Yields
        ------
        float
            The accuracy of a classifier, or the R² of a regressor.
        """
        metric = accuracy_score if is_classifier(self) else r2_score
        y = natural_labels(y)
        for predictions in self.staged_predict(X):
            yield metric(y, natural_labels(predictions), sample_weight=sample_weight)

    @cached_property
    def trees_(self) -> list[Any]:
        """The built-in trees as scikit-learn trees, which are made on first use."""
        forest = self._forest
        if forest is None:
            raise AttributeError(
                "trees_ holds built-in trees only, and this model boosts another estimator. "
                "Use estimators_."
            )
        with np.errstate(all="ignore"):
            return [self._sklearn_tree(tree) for tree in each_tree(forest)]

    def _as_additive_model(self) -> "AdditiveModel":
        forest = self._forest
        if forest is None:
            raise TypeError(
                "This model boosts its own estimator, and only the built-in trees can be exported. "
                "Fit it with estimator=None."
            )
        if not self._is_additive:
            raise TypeError(
                "AdaBoostRegressor predicts a weighted median, and only a sum of trees can be "
                "exported. Use GradientBoostingRegressor."
            )
        n_scores = self._ensemble.n_outputs
        to_classes = np.eye(n_scores)
        if is_classifier(self):
            to_classes = self._scores_of_all_classes(to_classes, untrained=0.0)
        weights = forest.n_rows if self._leaf_weights is None else self._leaf_weights
        return AdditiveModel(
            ensemble=self._ensemble,
            baseline=getattr(self, "baseline_", np.zeros(n_scores)),
            to_class_scores=to_classes,
            is_trained=np.abs(to_classes).max(axis=0) > 0,
            link=getattr(self, "_link", None),
            input_dtype=self._input_dtype,
            leaf_weights=weights.astype(np.float64),
            encoder=self._encoder,
            features_of=self._rows_for_predict,
        )

    def __sklearn_tags__(self) -> Any:
        return adopt_input_tags(super().__sklearn_tags__(), getattr(self, "estimator", None))

    def __len__(self) -> int:
        return self.n_estimators_

    def __bool__(self) -> bool:
        return True  # Python would otherwise ask for the length, which an unfitted model lacks

    def __getitem__(self, index: int) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)


class AdditiveModel(NamedTuple):
    """What an export needs of a model whose scores are a baseline plus the sum of its trees."""

    ensemble: Ensemble
    baseline: Array  # (n_scores,)
    to_class_scores: Array  # (n_scores, n_classes) turns scores into one for each class
    is_trained: Array  # (n_classes,) whether the class had any weight in training
    link: str | None  # a regressor's score is this function of its prediction: "identity" or "log"
    input_dtype: np.dtype[Any]  # float32 if that holds every training value, or else float64
    leaf_weights: Array  # (n_leaves,) sums of sample weights, or without weights counts of rows
    encoder: TableEncoder | None  # makes the trees' features, or None if the columns are those
    features_of: Callable[[Any], Any]  # checks a table as `predict` does, and gives its features


def additive_model(model: Any) -> AdditiveModel:
    """Describe a model that adds up built-in trees, or raise an error that says why it does not."""
    if isinstance(model, Boosting):
        return model._as_additive_model()
    name = type(model).__name__
    message = f"Only a boosted model can be exported, but got a {name}, which is no sum of trees."
    if hasattr(model, "steps"):
        message += " Pass its last step, and the transformed rows."
    raise TypeError(message)
