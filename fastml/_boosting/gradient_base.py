"""What the two gradient-boosting estimators share: fitting, scoring and the stored state.

Everything that depends on the loss is in `kernels/_boosting/losses`.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from .._base import require
from .._sklearn import Interval, StrOptions
from ..kernels._boosting import (
    Ensemble,
    Forest,
    GradientBooster,
    Limits,
    Loss,
    Settings,
    on_common_grid,
    presort,
    tree_of_each_leaf,
)
from ..kernels._runtime import Array, thread_count
from .dataset import Dataset
from .folds import row_hashes
from .frames.estimator import TakesFrames
from .importances import importances_by_gain
from .node_statistics import regression_nodes
from .rounds import Rounds
from .trees import checked_forest, min_leaf_rows
from .views import as_encoded_tree, as_value_tree

_ROWS_PER_LEAF = 20


class GradientBoosting(TakesFrames):
    """Scores that start from a constant. Each round adds a tree to each, or one tree to all."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TakesFrames._parameter_constraints,
        "min_samples_leaf": [*TakesFrames._parameter_constraints["min_samples_leaf"], None],
        "l2_regularization": [Interval(Real, 0, None, closed="left")],
        "subsample": [Interval(Real, 0, 1, closed="right")],
        "random_strength": [Interval(Real, 0, 1e6, closed="both")],
        "max_features": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Real, 0, 1, closed="right"),
            StrOptions({"sqrt", "log2"}),
            None,
        ],
    }
    _round_attributes = ("train_score_",)
    _learned = (*TakesFrames._learned, "baseline_", "train_score_", "chosen_params_")
    # What a parameter that is left open means, unless a value was chosen for it on held-out rows.
    _fixed_params: ClassVar[dict[str, Any]]
    baseline_: Array
    chosen_params_: dict[str, Any]

    @abstractmethod
    def _make_loss(self) -> Loss:
        """Give the loss that the parameters name."""

    @abstractmethod
    def _with_numeric_targets(self, dataset: Dataset) -> Dataset:
        """Give the rows that a loss can score, with their targets as numbers."""

    @abstractmethod
    def _score_of_loss(self, loss: Any, baseline_loss: float) -> Any:
        """Turn mean losses into the scores that `train_score_` and `validation_score_` report."""

    @abstractmethod
    def _n_scores(self) -> int:
        """Count the scores: one, or one for each of more than two classes."""

    def _n_outputs(self) -> int:
        """Count the scores that each new tree adds to."""
        return 1

    # Fitting

    def _is_left_open(self, name: str) -> bool:
        value = getattr(self, name)
        return value is None if name == "min_samples_leaf" else value == "auto"

    def _param(self, name: str) -> Any:
        """Give the value in use for one of the parameters that can be left open."""
        if self._is_left_open(name):
            return self.chosen_params_.get(name, self._fixed_params[name])
        return getattr(self, name)

    def _limits(self, n_rows: int) -> Limits:
        min_samples_leaf = self._param("min_samples_leaf")
        if min_samples_leaf is None:
            min_samples_leaf = min(_ROWS_PER_LEAF, max(n_rows // 20, 1))
        return Limits(
            max_depth=self._param("max_depth"),
            min_samples_leaf=min_leaf_rows(min_samples_leaf, n_rows),
            max_features=self._max_features(),
            monotonic=self._monotonic_directions(),
        )

    def _monotonic_directions(self) -> Array:
        directions = self._monotonic_features()
        if directions.any() and len(self.baseline_) > 1:
            raise ValueError(
                f"monotonic_cst needs a target with two classes, but y has {len(self.baseline_)}. "
                "Remove the constraints, or fit one class against the rest."
            )
        return directions

    def _max_features(self) -> int | None:
        """Count the features that each node draws."""
        max_features = self._param("max_features")
        if max_features is None:
            return None
        if isinstance(max_features, Integral):
            return int(max_features)
        n_features = len(self._column_of_feature())
        if max_features == "sqrt":
            count = math.sqrt(n_features)
        elif max_features == "log2":
            count = math.log2(n_features)
        else:
            count = max_features * n_features
        return max(int(count), 1)

    def _start_from_constant(self, training: Dataset) -> None:
        """Check the targets, and set `baseline_` unless earlier rounds build on it."""
        loss = self._make_loss()
        y = self._with_numeric_targets(training).y
        loss.check_targets(y)
        if not self.__sklearn_is_fitted__():
            self.baseline_ = loss.starting_scores(y, training.weights)

    def _start_booster(self, training: Dataset) -> GradientBooster:
        """Set up a booster that goes on from the rounds of a warm start, if there are any."""
        self._start_from_constant(training)
        loss = self._make_loss()
        y = self._with_numeric_targets(training).y
        random_strength = float(self._param("random_strength"))
        settings = Settings(
            learning_rate=float(self._param("learning_rate")),
            l2_regularization=float(self._param("l2_regularization")),
            subsample=float(self.subsample),
            random_strength=random_strength,
            # Noise follows a row's values, so that neither its place nor repeating it matters.
            row_keys=row_hashes(training.X) if random_strength else np.empty(0, np.uint64),
            is_multi_output=self._n_outputs() > 1,
            seed=self._seed(),
        )
        n_threads = thread_count(self.n_jobs)
        binned = presort(training.X, 2, n_threads)
        limits = self._limits(len(y))
        booster = GradientBooster(
            binned, y, training.weights, loss, self.baseline_, settings, limits, n_threads
        )
        for earlier in self._fitted_rounds():
            # The values are not put on a common grid, so that they round as they did in the fit.
            forest = earlier.learners
            trees = self._ensemble_of(forest, forest.output / booster.unit)
            booster.resume(trees.scores(training.X, n_threads).T, earlier.n_rounds)
        return booster

    def _fit(self, training: Dataset, validation: Dataset | None) -> None:
        booster = self._start_booster(training)

        def fit_rounds(n_rounds: int) -> Iterator[Rounds]:
            for forest, losses in booster.rounds(n_rounds):
                scores = self._score_of_loss(losses, booster.baseline_loss)
                yield Rounds(forest, scores[:, np.newaxis])

        self._boost(fit_rounds, validation)
        worst_loss = 2 * booster.baseline_loss + 1e-9
        if not self.train_score_[-1] >= self._score_of_loss(worst_loss, booster.baseline_loss):
            raise ValueError(
                "The training loss diverged. Lower learning_rate, or raise l2_regularization."
            )

    def _staged_validation(self, batches: Iterable[Rounds], validation: Dataset) -> Iterator[float]:
        validation = self._with_numeric_targets(validation)
        if len(validation.y) == 0:
            yield from (0.0 for batch in batches for _ in range(batch.n_rounds))
            return
        yield from map(self._scorer(validation), self._staged_scores(batches, validation.X))

    def _scorer(self, validation: Dataset) -> Callable[[Array], float]:
        """Give a function from the rows' raw scores to their validation score."""
        loss = self._make_loss()
        loss.check_targets(validation.y)
        targets = loss.link.standardize(validation.y, self.baseline_)
        weights = validation.weights / validation.weights.max()

        def mean_loss(scores: Array) -> float:
            with np.errstate(all="ignore"):  # a diverging fit is reported once it has ended
                added = scores / targets.unit - self.baseline_ / targets.unit
                return loss.held_out_loss(targets.y, added + targets.offsets, weights)

        baseline_loss = mean_loss(np.tile(self.baseline_, (len(weights), 1)))
        return lambda scores: self._score_of_loss(mean_loss(scores), baseline_loss)

    # The fitted state

    def _ensemble_of(self, forest: Forest, leaf_values: Array) -> Ensemble:
        if leaf_values.shape[1] > 1:  # every tree adds to all the scores
            return Ensemble(forest, leaf_values)
        n_scores = len(self.baseline_)
        return Ensemble(forest, leaf_values, tree_of_each_leaf(forest) % n_scores, n_scores)

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "_learners" in learned:  # format 4 added it
            learned.setdefault("chosen_params_", {})
        super()._upgrade(learned)

    def _rebuild(self) -> None:
        self._rebuild_encoder()
        n_scores = self._n_scores()
        is_multi_output = np.shape(self._learners.get("output"))[1:] == (n_scores,)
        n_outputs = n_scores if is_multi_output else 1
        forest = checked_forest(self._learners, len(self._column_of_feature()), n_outputs, 2)
        is_complete = self.baseline_.shape == (n_scores,) and np.isfinite(self.baseline_).all()
        require(is_complete, "its baseline is incomplete")
        n_rounds, n_extra_trees = divmod(self._n_learners(), n_scores // n_outputs)
        self._set_n_rounds(n_rounds)
        require(n_extra_trees == 0, "its last round is incomplete")
        self._ensemble = self._ensemble_of(forest, on_common_grid(forest, forest.output))

    def _sklearn_tree(self, tree: Forest) -> Any:
        nodes = regression_nodes(tree)
        limits = {name: self._param(name) for name in ("max_depth", "min_samples_leaf")}
        if self._encoder is None:
            return as_value_tree(tree, nodes, self).set_params(**limits)
        names = self._encoder.feature_names(self._column_names())
        return as_encoded_tree(tree, nodes, names, self._feature_reader()).set_params(**limits)

    @property
    def estimators_(self) -> list[Any]:
        """The same trees as `trees_`."""
        return self.trees_

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the loss that the splits removed."""
        forest: Any = self._forest
        largest = np.abs(forest.output).max() or 1  # dividing by it keeps the squares finite
        forest = forest._replace(output=forest.output / largest)
        tree_weights = np.ones(self._n_learners())
        columns = self._column_of_feature()
        of_features = importances_by_gain(forest, regression_nodes, tree_weights, len(columns))
        return np.bincount(columns, of_features)

    # Predicting

    def _scores_by_chunk(self, rows: Any) -> Iterator[tuple[slice, Array]]:
        for chunk, scores in self._tree_scores_by_chunk(rows):
            scores += self.baseline_
            yield chunk, scores

    def _staged_scores(self, batches: Iterable[Rounds], rows: Any) -> Iterator[Array]:
        n_threads = thread_count(self.n_jobs)
        scores = self.baseline_
        for batch in batches:
            trees = self._ensemble_of(batch.learners, batch.learners.output)
            for added in trees.stages(rows, n_threads, len(trees) // batch.n_rounds):
                scores = scores + added
                yield scores
