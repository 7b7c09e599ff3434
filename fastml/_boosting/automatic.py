"""Gradient boosting with ``n_estimators="auto"``. The rules that it follows are in `tuning`."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._base import require, shallow_copy
from .._host.progress import Progress
from .._sklearn import StrOptions, validate_parameter_constraints
from ..kernels._boosting import GradientBooster
from ..kernels._runtime import Array
from . import tuning
from .dataset import Dataset
from .gradient_base import GradientBoosting
from .related_rows import in_order_of_rows, related_sets
from .rounds import Rounds
from .stopping import EarlyStopping, Schedule

_AUTOMATIC = (
    "n_estimators",
    "learning_rate",
    "max_depth",
    "l2_regularization",
    "max_features",
    "random_strength",
)
_ROUNDS_PER_BATCH = 32  # the fixed cost of a batch is that of several small trees


class _Fold(NamedTuple):
    """An unfitted copy of the model with its own encoder, and its rows as the trees read them."""

    model: "AutomaticBoosting"
    training: Dataset
    held_out: Dataset


class AutomaticBoosting(GradientBoosting):
    """Chooses its rounds and its parameters on held-out rows, and then fits all the rows."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        name: [*constraints, StrOptions({"auto"})] if name in _AUTOMATIC else constraints
        for name, constraints in GradientBoosting._parameter_constraints.items()
    }

    def _strata(self, training: Dataset) -> Array:
        """Number the kinds of row of which every model needs some."""
        return np.zeros(len(training.y), int)

    def _quantile(self) -> float | None:
        """Give the quantile that the predictions must cover, if there is one."""
        return None

    def _schedule(self) -> Schedule:
        if self.n_estimators != "auto":
            return super()._schedule()
        patience = tuning.patience_at(self._param("learning_rate"), self._n_outputs() > 1)
        return Schedule(tuning.MAX_ROUNDS, self.n_iter_no_change or patience)

    def _fit_datasets(self, training: Dataset, validation: Dataset | None) -> None:
        is_warm_start = self.__sklearn_is_fitted__()
        if not is_warm_start:
            self.chosen_params_ = {}
        if self.n_estimators != "auto":
            super()._fit_datasets(training, validation)
        elif validation is not None:
            if not is_warm_start:
                self.chosen_params_ = self._candidates(len(training.y))[0]
            self._fit_until_validation_stops(training, validation)
        elif is_warm_start:  # no row is left on which to judge further rounds
            self._rebuild()
        else:
            self._fit_after_trials(training)

    def _fit_until_validation_stops(self, training: Dataset, validation: Dataset) -> None:
        super()._fit_datasets(training, validation)
        if self._quantile() is not None:
            rows = validation.X if self._encoder is None else self._encoder.features(validation.X)
            scores = np.concatenate([scores for _, scores in self._scores_by_chunk(rows)])
            self._shift_to_cover(validation, scores)

    def _fit_after_trials(self, training: Dataset) -> None:
        sets = related_sets(training)
        if self._encoder is not None:
            sets = in_order_of_rows(sets)
        n_rows = int(sets.max()) + 1 if training.groups is None else len(sets)
        candidates = self._candidates(n_rows)
        is_quantile = self._quantile() is not None
        strata = self._strata(training)
        masks = tuning.held_out_masks(sets, strata, self._seed(), is_quantile=is_quantile)
        if not masks:
            self.chosen_params_ = candidates[0]
            self._fit_exactly(tuning.ROUNDS_WITHOUT_TRIAL, training)
            return

        held_out_rows = np.concatenate([np.flatnonzero(mask) for mask in masks])
        held_out = Dataset(None, training.y[held_out_rows], training.weights[held_out_rows])
        best = self._best_trial(candidates, training, masks, held_out, n_rows)
        self.chosen_params_ = best.params
        self._fit_exactly(len(best.validation_scores), training)
        self.validation_score_ = best.validation_scores[: self.n_estimators_]
        if is_quantile:
            self._shift_to_cover(held_out, best.best_raw_scores)

    def _fit_exactly(self, n_rounds: int, training: Dataset) -> None:
        """Fit so many rounds. `fit` works on a copy, so nobody sees the parameter change."""
        self.n_estimators: int | str = n_rounds
        super()._fit_datasets(training, None)
        self.n_estimators = "auto"

    def _candidates(self, n_rows: int) -> list[dict[str, Any]]:
        """List the distinct choices for the parameters that the user left open."""
        distinct = []
        for params in tuning.candidates(n_rows, self.n_features_in_, self._n_scores()):
            choice = {name: value for name, value in params.items() if self._is_left_open(name)}
            if choice not in distinct:
                distinct.append(choice)
        return distinct

    def _shift_to_cover(self, held_out: Dataset, scores: Array) -> None:
        """Move every prediction by the quantile of the held-out residuals.

        Trees fit their training rows too closely, so other rows pass an outer quantile too often.
        """
        with np.errstate(all="ignore"):
            residuals = held_out.y - scores[:, 0]
            shifted = self.baseline_ + self._make_loss().starting_scores(
                residuals, held_out.weights
            )
        if np.isfinite(shifted).all():
            self.baseline_ = shifted

    # Trials

    def _best_trial(
        self,
        candidates: list[dict[str, Any]],
        training: Dataset,
        masks: list[Array],
        held_out: Dataset,
        n_rows: int,
    ) -> tuning.Trial:
        """Try each candidate. `held_out` has the targets of the masks' rows, fold after fold."""
        self._start_from_constant(training)
        score_of = self._scorer(self._with_numeric_targets(held_out))
        folds = [self._fold(training, is_held_out) for is_held_out in masks]
        tol = max(self.tol, tuning.least_improvement(n_rows))
        trials = []
        with Progress(desc="Choosing rounds", unit="round", disable=not self.verbose) as progress:
            for params in candidates:
                self.chosen_params_ = params
                stopping = EarlyStopping(self._schedule().patience, tol, min_rounds=0)
                pooled = _pooled_stages(folds, params, progress)
                stages = ((score_of(raw_scores), raw_scores) for raw_scores in pooled)
                trials.append(tuning.run_trial(params, stages, stopping))
        return max(trials, key=lambda trial: trial.validation_scores.max())

    def _fold(self, dataset: Dataset, is_held_out: Array) -> _Fold:
        model = shallow_copy(self)
        training = dataset.subset(np.flatnonzero(~is_held_out))
        held_out = dataset.subset(np.flatnonzero(is_held_out))
        return _Fold(model, *model._learn_features(training, held_out))

    def _learn_features(self, training: Dataset, held_out: Dataset) -> tuple[Dataset, Any]:
        return self._with_features(training, held_out)

    def _held_out_stages(self, fold: _Fold, params: dict[str, Any]) -> Iterator[Array]:
        """Boost on a fold, and yield the raw scores of its held-out rows after each round."""
        self.chosen_params_ = params
        booster = self._start_booster(fold.training)
        batch_size = min(_ROUNDS_PER_BATCH, self._schedule().patience or _ROUNDS_PER_BATCH)
        return self._staged_scores(_batches(booster, batch_size), fold.held_out.X)

    # The fitted state

    def _rebuild(self) -> None:
        chosen = self.chosen_params_
        is_known = isinstance(chosen, dict) and set(chosen) <= set(self._fixed_params)
        require(is_known, "a chosen parameter is unknown")
        if chosen:
            validate_parameter_constraints(
                GradientBoosting._parameter_constraints, chosen, "a stored model"
            )
        super()._rebuild()


def _pooled_stages(
    folds: list[_Fold], params: dict[str, Any], progress: Progress
) -> Iterator[Array]:
    """Yield the raw scores of all the folds' held-out rows after each round."""
    stages = [fold.model._held_out_stages(fold, params) for fold in folds]
    for of_folds in zip(*stages, strict=False):  # a fold that diverges ends early
        progress.update(1)
        yield np.concatenate(of_folds)


def _batches(booster: GradientBooster, size: int) -> Iterator[Rounds]:
    """Fit batches of rounds as they are asked for."""
    for _ in range(tuning.MAX_ROUNDS // size):
        for forest, losses in booster.rounds(size):
            yield Rounds(forest, losses[:, np.newaxis])
