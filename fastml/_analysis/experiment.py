"""Carries out a study, on resamples of one data set or on a simulation."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..kernels._runtime import Array
from .data import LabelledRows, StudyData, classes_and_truth
from .decomposition import Decomposition, map_terms
from .engine import FreshDataRunner, ResampleRunner
from .resampling import DisjointSampler
from .settings import cap_n_neighbors, make_settings
from .shortcuts import choose_predictors
from .simulation import Simulation
from .standard_errors import (
    error_bound_of_data_set,
    errors_of_data_set,
    errors_of_points_and_rounds,
)
from .totals import PairedTotals, Totals, unpaired_totals

# For the standard errors, the rows are split into two halves several times.
_PAIRS_PER_HALF = 4
_ROUNDS_PER_SPLIT = 2 * 2 * _PAIRS_PER_HALF
_MIN_SPLITS = 4


class Measurement(NamedTuple):
    """The result of an experiment."""

    totals: Totals
    squared_errors: Decomposition  # the squares of the standard errors
    train_size: int


@dataclass(frozen=True)
class Experiment:
    """What a study trains, and how often. The fields are the checked ones of `BiasVariance`."""

    estimator: Any
    param_name: str | None
    values: list[Any]  # one for each setting: a single None if no parameter varies
    is_squared_loss: bool
    n_rounds: int
    n_jobs: int | None
    verbose: bool

    def run_on_resamples(
        self,
        train: LabelledRows,
        test: LabelledRows | None,
        groups: Array | None,
        train_size: float | None,
        rng: np.random.Generator,
    ) -> Measurement:
        """Train on disjoint pairs of samples from `train`. Without `test`, score held-out rows."""
        n_rows = len(train.y)
        sampler = DisjointSampler(n_rows, groups, has_test_set=test is not None)
        size = sampler.training_size(train_size)
        # The rounds for the standard errors draw two training sets from each half of the rows.
        size_in_halves = min(size, sampler.max_size(4))
        points = train if test is None else test
        classes, truth = classes_and_truth(train, points, self.is_squared_loss)
        data = StudyData(train.X, train.y, points.X, classes, size, size_in_halves, groups)

        n_classes = 0 if self.is_squared_loss else len(set(train.y.tolist()))
        settings = make_settings(self.estimator, self.param_name, self.values, n_classes)
        if cap_n_neighbors(settings, size, n_rows):
            warnings.warn(
                f"Each training set has {size} rows, so any larger n_neighbors was lowered "
                f"to {size}. To avoid this, use at most that many neighbours.",
                stacklevel=5,  # past `BiasVariance.fit`, and the two wrappers of `fitting`
            )

        totals = PairedTotals(truth, len(settings))
        runner = self._resample_runner(settings, data)
        runner.run(sampler.pairs(size, rng), totals.round_up(self.n_rounds), totals)

        of_halves = PairedTotals(truth, len(settings))
        if self._run_in_halves(runner, settings, data, sampler, rng, of_halves):
            of_data_set = errors_of_data_set(totals, of_halves, _PAIRS_PER_HALF)
        else:
            of_data_set = error_bound_of_data_set(totals)
        of_sampling = errors_of_points_and_rounds(totals, groups if test is None else None)
        return Measurement(totals, map_terms(np.add, of_sampling, of_data_set), size)

    def _resample_runner(self, settings: list[Any], data: StudyData) -> ResampleRunner:
        specs = choose_predictors(settings, self.param_name, not self.is_squared_loss)
        return ResampleRunner(specs, data, self.n_jobs, self.verbose)

    def _run_in_halves(
        self,
        runner: ResampleRunner,
        settings: list[Any],
        data: StudyData,
        sampler: DisjointSampler,
        rng: np.random.Generator,
        totals: Totals,
    ) -> bool:
        """Run the rounds for `errors_of_data_set`, and say whether there were enough rows."""
        size = data.min_train_size
        if size is None or size < 2:
            return False
        if cap_n_neighbors(settings, size, len(data.y)):
            runner = self._resample_runner(settings, replace(data, train_size=size))
        # About half as many rounds as the study itself has.
        n_splits = max(self.n_rounds // (2 * _ROUNDS_PER_SPLIT), _MIN_SPLITS)
        resamples = sampler.pairs_in_halves(size, _PAIRS_PER_HALF, rng)
        try:
            runner.run(resamples, n_splits * _ROUNDS_PER_SPLIT, totals)
        except ValueError:  # the estimator cannot be fitted on so few rows
            return False
        return True

    def run_on_simulation(self, simulation: Simulation, terms: str) -> Measurement:
        """Train on fresh data in each round. `terms` is as in `BiasVariance.simulate`."""
        if self.is_squared_loss or terms == "domingos":
            totals = unpaired_totals(simulation.truth, len(self.values))
        else:
            totals = PairedTotals(simulation.truth, len(self.values))
        n_classes = 0 if simulation.classes is None else len(simulation.classes)
        settings = make_settings(self.estimator, self.param_name, self.values, n_classes)
        specs = choose_predictors(settings, self.param_name, not self.is_squared_loss)
        runner = FreshDataRunner(specs, self.n_jobs, self.verbose)
        runner.run(simulation.training_sets(), totals.round_up(self.n_rounds), totals)

        noise_error = 0.0
        if self.is_squared_loss:
            totals.noise_variance, noise_error = simulation.noise_variance()
        squared_errors = errors_of_points_and_rounds(totals)
        squared_errors = squared_errors._replace(
            loss=squared_errors.loss + noise_error**2, noise=squared_errors.noise + noise_error**2
        )
        return Measurement(totals, squared_errors, simulation.n_train)
