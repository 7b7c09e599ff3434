"""Splits an estimator's loss into bias, variance and noise."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import check_random_state

from .._base import Estimator, fitting
from .._learners import MAX_SEED
from .._sklearn import HasMethods, Interval, RealNotInt, StrOptions
from .._validation import group_codes
from ..kernels._runtime import Array
from .data import checked_sample, noise_bound, prepare
from .decomposition import Decomposition, Totals, between_halves, totals_for
from .engine import Resampled, play_fresh, run_rounds
from .predictors import Problem
from .reading import caption, reading, table
from .recipes import are_compiled, cap_neighbors, recipes_of, settings_of
from .resampling import Pool
from .simulation import Simulation

_PAIRS_PER_HALF, _MIN_HALVINGS = 4, 4


class BiasVariance(Estimator):
    """Splits a loss so that ``loss_ == bias_ + variance_ + noise_``.

    **Under squared loss, `bias_` is the squared bias.** Under 0-1 loss, see `terms_`.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Cloned, never fitted. fastml's kNN and AdaBoost are not refitted for each round either.
    loss : {"auto", "squared", "zero_one"}, default="auto"
        "auto" is "zero_one" for a classifier and "squared" for a regressor.
    n_rounds : int, default=200
        The training sets. Where they come in pairs, an odd number is rounded up.
    train_size : int or float, optional
        For `fit`: the rows in each training set, or their share of all. The sets come in pairs that
        share no row, so the default is the most: half of the rows, or 45% without a test set.
    noise : float or "estimate", optional
        For `fit` under squared loss: the known variance of the noise, or an upper bound from the
        differences between nearest neighbours. By default, noise stays inside `bias_`.
    param_name : str, optional
    param_range : sequence, optional
        A parameter of `estimator` and its values, all of which see the same training sets.
    random_state : int or RandomState, optional
    n_jobs : int, optional
        By default, all threads for fastml's kNN and AdaBoost, and joblib's default for others.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    loss_, bias_, variance_, noise_ : float, or ndarray along `param_range`
    disagreement_ : float, or ndarray along `param_range`
        Only under 0-1 loss: how often a prediction differs from that of an independent training
        set or, with Domingos's terms, from the most common one.
    terms_ : {"squared", "kohavi_wolpert", "domingos"}
        For classes, Kohavi and Wolpert's unless `simulate` is asked for Domingos's.
    train_size_ : int
        The rows in each training set.
    has_noise_ : bool
        Whether the noise was told apart. If not, it is inside `bias_`.
    noise_is_bound_ : bool
        Whether `noise_` is only an upper bound, and `bias_` a lower one.
    standard_errors_ : Decomposition
        From the sampling of the test points, the rounds and the training rows.
    per_point_ : Decomposition
        Arrays of shape (n_points,), or (len(param_range), n_points). A row that was never held
        out has NaN.

    Examples
    --------
    >>> from fastml import KNeighborsRegressor
    >>> def sample(n, rng):
    ...     X = rng.random((n, 1))
    ...     return X, X[:, 0] + rng.normal(0, 0.5, n)
    >>> study = BiasVariance(KNeighborsRegressor(1), random_state=0)
    >>> study = study.simulate(sample, lambda X: X[:, 0], n_train=500, n_test=500)
    >>> round(study.bias_, 2), round(study.variance_, 2), round(study.noise_, 2)
    (0.0, 0.25, 0.25)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "predict"])],
        "loss": [StrOptions({"auto", "squared", "zero_one"})],
        "n_rounds": [Interval(Integral, 2, None, closed="left")],
        "train_size": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
            None,
        ],
        "noise": [Interval(Real, 0, None, closed="left"), StrOptions({"estimate"}), None],
        "param_name": [str, None],
        "param_range": ["array-like", None],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }
    _learned = (
        "loss_",
        "bias_",
        "variance_",
        "noise_",
        "disagreement_",
        "standard_errors_",
        "per_point_",
        "terms_",
        "train_size_",
        "has_noise_",
        "noise_is_bound_",
        "_notes",
        "_overlaps",  # only in studies from format versions 1 and 2
    )

    def __init__(
        self,
        estimator: Any,
        *,
        loss: str = "auto",
        n_rounds: int = 200,
        train_size: float | None = None,
        noise: float | str | None = None,
        param_name: str | None = None,
        param_range: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator, self.loss, self.noise = estimator, loss, noise
        self.n_rounds, self.train_size = n_rounds, train_size
        self.param_name, self.param_range = param_name, param_range
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        learned.pop("resample", None)
        if "loss_" in learned and "terms_" not in learned:
            learned.update(
                terms_="domingos" if "disagreement_" in learned else "squared",
                train_size_=None,
                has_noise_="inside the bias" not in learned["_notes"][1],
                _overlaps="fresh" not in learned["_notes"][0],
            )
        if "loss_" in learned:
            learned.setdefault("noise_is_bound_", "estimated" in learned["_notes"][1])

    def _is_squared(self) -> bool:
        classifies, regresses = is_classifier(self.estimator), is_regressor(self.estimator)
        if self.loss == "auto" and not (classifies or regresses):
            raise ValueError("The estimator is neither a classifier nor a regressor: pass loss=.")
        if (self.loss == "squared" and classifies) or (self.loss == "zero_one" and regresses):
            kind = "classifier" if classifies else "regressor"
            raise ValueError(f'loss="{self.loss}" does not fit a {kind}: use loss="auto".')
        return self.loss == "squared" or regresses

    def _values(self) -> list[Any]:
        if (self.param_name is None) != (self.param_range is None):
            raise ValueError("param_name and param_range must be given together.")
        values = [None] if self.param_range is None else list(self.param_range)
        if not values:
            raise ValueError("param_range is empty.")
        return values

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(MAX_SEED))

    def _rounds_for(self, totals: Totals) -> int:
        return self.n_rounds + -self.n_rounds % totals.rounds_at_once

    @fitting
    def fit(
        self, X: Any, y: Any, X_test: Any = None, y_test: Any = None, *, groups: Any = None
    ) -> Self:
        """Decompose the loss over resamples of one data set.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        X_test : array-like of shape (n_points, n_features), optional
        y_test : array-like of shape (n_points,), optional
            Without a test set, rows are scored in the rounds that hold them out.
        groups : array-like of shape (n_samples,), optional
            Related rows, such as copies, never meet across a pair or as training and test rows.

        Returns
        -------
        self
        """
        squared, values = self._is_squared(), self._values()
        if self.noise is not None and not squared:
            raise ValueError("noise applies to squared loss only: use simulate for 0-1 loss.")
        if (X_test is None) != (y_test is None):
            raise ValueError("X_test and y_test must be given together.")
        train = checked_sample(X, y)
        test = train if X_test is None else checked_sample(X_test, y_test, "y_test")
        n_rows, has_test_set = len(train[1]), X_test is not None
        groups = group_codes(groups, n_rows)
        pool, rng = Pool(n_rows, groups, has_test_set), self._rng()
        n_drawn = pool.training_size(self.train_size)
        problem, truth = prepare(
            train, test, squared=squared, n_drawn=n_drawn, fit_params={}, groups=groups
        )
        totals = totals_for(truth, len(values), paired=True)
        n_classes = 0 if squared else len(set(train[1].tolist()))
        settings = settings_of(self.estimator, self.param_name, values, n_classes)
        if cap_neighbors(settings, n_drawn, n_rows):
            message = (
                f"Each training set has {n_drawn} rows, so a larger n_neighbors takes them all."
            )
            warnings.warn(message, stacklevel=3)
        problem = replace(problem, n_fewest=max(min(n_drawn, pool.most(4)), 0))
        rounds = Resampled(recipes_of(settings, self.param_name, not squared), problem, self.n_jobs)
        rounds.run(pool.pairs(n_drawn, rng), self._rounds_for(totals), totals, self.verbose)
        errors = totals.squared_errors(totals.per_point(), None if has_test_set else groups)
        by_pair = totals.by_round()
        errors += self._errors_of_rows(settings, problem, rounds, truth, pool, by_pair, rng)

        note = "Noise cannot be read from one sample: it is inside the bias."
        if isinstance(self.noise, str):
            least_rest = np.nanmean(totals.per_point().bias, axis=0).min().clip(0)
            totals.noise_inside = min(noise_bound(*train, groups, self.n_jobs), least_rest)
            note = (
                "Nearest neighbours give only an upper bound for the noise, which may be far off."
            )
        elif self.noise is not None:
            totals.noise_inside, note = float(self.noise), "Noise is as given."
        self._overlaps, self.has_noise_ = False, self.noise is not None
        self.noise_is_bound_ = isinstance(self.noise, str)
        points = "the test set" if has_test_set else "held-out rows"
        self._record(totals, n_drawn, errors, f"disjoint rounds, scored on {points}", note)
        return self

    def _errors_of_rows(
        self,
        settings: list[Any],
        problem: Problem,
        rounds: Resampled,
        truth: Array,
        pool: Pool,
        by_pair: Array,
        rng: np.random.Generator,
    ) -> Array:
        """Give the squared errors that come from having just these training rows."""
        size, bound = problem.n_fewest or 0, by_pair.var(axis=1)
        if size < 2:
            return bound
        if cap_neighbors(settings, size, len(problem.y)):
            recipes = recipes_of(settings, self.param_name, problem.classes is not None)
            rounds = Resampled(recipes, replace(problem, n_drawn=size), self.n_jobs)
        totals, per_halving = totals_for(truth, len(settings), paired=True), 4 * _PAIRS_PER_HALF
        n_rounds = per_halving * max(self.n_rounds // (2 * per_halving), _MIN_HALVINGS)
        try:
            rounds.run(pool.halves(size, _PAIRS_PER_HALF, rng), n_rounds, totals, self.verbose)
        except ValueError:  # the estimator needs more rows
            return bound
        halved = totals.by_round()
        errors = between_halves(halved, _PAIRS_PER_HALF)
        there = halved[2].mean(axis=0)  # the variance, whose error keeps its proportion
        errors[2] *= (by_pair[2].mean(axis=0) / np.where(there > 0, there, np.inf)) ** 2
        return errors

    @fitting
    def simulate(
        self,
        sample: Callable[[int, np.random.Generator], tuple[Any, Any]],
        target: Callable[[Any], Any],
        *,
        n_train: int,
        n_test: int,
        terms: str = "kohavi_wolpert",
    ) -> Self:
        """Decompose the loss over fresh training sets from a known distribution.

        Parameters
        ----------
        sample : callable
            ``sample(n, rng)`` returns `X, y` with n rows, drawn with a NumPy Generator.
        target : callable
            ``target(X)`` returns E[y|x], or the class probabilities in sorted class order.
        n_train, n_test : int
            The rows in each training set, and the test points.
        terms : {"kohavi_wolpert", "domingos"}, default="kohavi_wolpert"
            Under 0-1 loss. Kohavi and Wolpert's are those that `fit` reports.

        Returns
        -------
        self
        """
        squared, values = self._is_squared(), self._values()
        if terms not in ("domingos", "kohavi_wolpert"):
            raise ValueError(f'terms must be "domingos" or "kohavi_wolpert", got {terms!r}.')
        world = Simulation(sample, target, n_train, n_test, squared, self._rng())
        totals = totals_for(world.truth, len(values), paired=not squared and terms != "domingos")
        n_classes = 0 if world.classes is None else len(world.classes)
        settings = settings_of(self.estimator, self.param_name, values, n_classes)
        recipes = recipes_of(settings, self.param_name, not squared)
        n_rounds = self._rounds_for(totals)
        run_rounds(
            partial(play_fresh, recipes),
            (world.next_round() for _ in range(n_rounds)),
            n_rounds,
            totals,
            on_threads=are_compiled(recipes),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        totals.noise_outside, noise_error = world.noise() if squared else (0.0, 0.0)
        self._overlaps, self.has_noise_, self.noise_is_bound_ = False, True, False
        note = "Noise is measured against the target."
        errors = totals.squared_errors(totals.per_point())
        errors[[0, 3]] += noise_error**2
        self._record(totals, n_train, errors, "fresh training sets", note)
        return self

    def _record(self, totals: Totals, size: int, errors: Array, rounds: str, note: str) -> None:
        def along_range(values: Array) -> Any:
            if self.param_name is not None:
                return values.T
            return values[:, 0] if values.ndim == 2 else float(values[0])

        per_point = totals.per_point()
        means = (along_range(np.nanmean(term, axis=0)) for term in per_point)
        self.loss_, self.bias_, self.variance_, self.noise_ = means
        self.per_point_ = Decomposition(*map(along_range, per_point))
        self.standard_errors_ = Decomposition(*map(along_range, np.sqrt(errors)))
        self.terms_, self.train_size_ = "squared", int(size)
        if not totals.is_squared:
            self.terms_ = "kohavi_wolpert" if totals.rounds_at_once == 2 else "domingos"
            self.disagreement_ = along_range(totals.disagreement())
        loss = "Squared" if totals.is_squared else "0-1"
        self._notes = f"{loss} loss over {self._rounds_for(totals)} {rounds}.", note

    def summary(self) -> str:
        """Lay out the results with their standard errors, and say what they suggest.

        Returns
        -------
        str
        """
        self._check_fitted()
        rounds, noise = self._notes
        terms = f"These are {caption(self)}."
        return "\n".join([rounds, *table(self), terms, noise, *reading(self, self._overlaps)])
