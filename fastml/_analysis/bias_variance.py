"""Splits an estimator's loss into bias, variance and noise."""

from collections.abc import Callable, Iterator
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from .._base import Estimator, fitting
from .._learners import MAX_SEED
from ..kernels._runtime import Array
from .data import checked_sample, estimate_noise, prepare
from .decomposition import Decomposition, SquaredTotals, Totals, ZeroOneTotals
from .engine import play_fresh, run_resamples, run_rounds
from .predictors import Draw, has_shortcut, settings_of
from .simulation import Simulation


class BiasVariance(Estimator):
    """Splits a loss so that ``loss_ == bias_ + variance_ + noise_``.

    **Under squared loss, `bias_` is the squared bias.** Under 0-1 loss the three terms are the
    signed contributions of Domingos's decomposition.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Cloned, never fitted. fastml's kNN and stumps are not refitted for each round either.
    loss : {"auto", "squared", "zero_one"}, default="auto"
        "auto" is "zero_one" for a classifier and "squared" for a regressor.
    n_rounds : int, default=200
    resample : {"bootstrap", "subsample"}, default="bootstrap"
        How `fit` draws a training set: n rows with replacement, or n / 2 without. The bootstrap
        understates the variance of a model that hangs on single rows, 1-NN's by about half.
    noise : float or "estimate", optional
        For `fit` under squared loss: the known variance of the noise, or an estimate from the
        differences between nearest neighbours. By default, noise stays inside `bias_`.
    param_name : str, optional
    param_range : sequence, optional
        A parameter of `estimator` and its values, all of which see the same training sets.
    random_state : int or RandomState, optional
    n_jobs : int, optional
        By default, all threads for fastml's kNN and stumps, and joblib's default for others.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    loss_, bias_, variance_, noise_ : float, or ndarray along `param_range`
    disagreement_ : float, or ndarray along `param_range`
        Only under 0-1 loss: how often a prediction differs from the most common one.
    standard_errors_ : Decomposition
        From the sampling of both the test points and the rounds.
    per_point_ : Decomposition
        Arrays of shape (n_points,), or (len(param_range), n_points). A row that was never out
        of bag has NaN.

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
        "resample": [StrOptions({"bootstrap", "subsample"})],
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
        "_notes",
    )

    def __init__(
        self,
        estimator: Any,
        *,
        loss: str = "auto",
        n_rounds: int = 200,
        resample: str = "bootstrap",
        noise: float | str | None = None,
        param_name: str | None = None,
        param_range: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator, self.loss, self.noise = estimator, loss, noise
        self.n_rounds, self.resample = n_rounds, resample
        self.param_name, self.param_range = param_name, param_range
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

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

    def _draws(self, n_rows: int, n_drawn: int, out_of_bag: bool) -> Iterator[Draw]:
        rng = np.random.default_rng(check_random_state(self.random_state).randint(MAX_SEED))
        for _ in range(self.n_rounds):
            rows = rng.choice(n_rows, n_drawn, replace=self.resample == "bootstrap", shuffle=False)
            points = (
                np.flatnonzero(np.bincount(rows, minlength=n_rows) == 0) if out_of_bag else None
            )
            yield Draw(rows, points, int(rng.integers(MAX_SEED)))

    @fitting
    def fit(self, X: Any, y: Any, X_test: Any = None, y_test: Any = None) -> Self:
        """Decompose the loss over resamples of one data set.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        X_test : array-like of shape (n_points, n_features), optional
        y_test : array-like of shape (n_points,), optional
            Without a test set, each row is scored in the rounds that did not draw it.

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
        n_rows = len(train[1])
        if n_rows < 2:
            raise ValueError("Resampling needs at least 2 rows, got 1 sample.")
        n_drawn = n_rows if self.resample == "bootstrap" else n_rows // 2
        problem, totals = prepare(
            train, test, squared=squared, n_drawn=n_drawn, n_settings=len(values), fit_params={}
        )
        noise_error, note = 0.0, "Noise cannot be read from one sample: it is inside the bias."
        if isinstance(totals, SquaredTotals) and self.noise is not None:
            if isinstance(self.noise, str):
                totals.noise_inside, noise_error = estimate_noise(*train, self.n_jobs)
                note = "Noise is estimated from nearest neighbours, and may be too high."
            else:
                totals.noise_inside, note = float(self.noise), "Noise is as given."

        n_classes = 0 if squared else len(set(train[1].tolist()))
        settings = settings_of(self.estimator, self.param_name, values, n_classes)
        draws = self._draws(n_rows, n_drawn, out_of_bag=X_test is None)
        name, n_rounds = self.param_name, self.n_rounds
        run_resamples(settings, name, problem, draws, n_rounds, totals, self.n_jobs, self.verbose)
        if not totals.n_scored.any():
            raise ValueError("No row was ever out of bag: use more rows or more rounds.")
        where = "out of bag" if X_test is None else "on the test set"
        self._record(totals, noise_error, "bias", f"{self.resample} rounds, scored {where}", note)
        return self

    @fitting
    def simulate(
        self,
        sample: Callable[[int, np.random.Generator], tuple[Any, Any]],
        target: Callable[[Any], Any],
        *,
        n_train: int,
        n_test: int,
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

        Returns
        -------
        self
        """
        squared, values = self._is_squared(), self._values()
        rng = np.random.default_rng(check_random_state(self.random_state).randint(MAX_SEED))
        world = Simulation(sample, target, n_train, n_test, squared, rng)
        totals = (SquaredTotals if squared else ZeroOneTotals)(world.truth, len(values))
        n_classes = 0 if world.classes is None else len(world.classes)
        settings = settings_of(self.estimator, self.param_name, values, n_classes)
        run_rounds(
            partial(play_fresh, settings, self.param_name),
            (world.next_round() for _ in range(self.n_rounds)),
            self.n_rounds,
            totals,
            on_threads=has_shortcut(settings, classifies=not squared),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        noise_error = 0.0
        if isinstance(totals, SquaredTotals):
            totals.noise_outside, noise_error = world.noise()
        note = "Noise is measured against the target."
        self._record(totals, noise_error, "loss", "fresh training sets", note)
        return self

    def _record(
        self, totals: Totals, noise_error: float, carrier: str, rounds: str, note: str
    ) -> None:
        """Set the results. The `carrier` term shares the error of an estimated noise."""

        def along_range(values: Array) -> Any:
            if self.param_name is not None:
                return values.T
            return values[:, 0] if values.ndim == 2 else float(values[0])

        per_point = totals.per_point()
        errors = totals.standard_errors(per_point)._asdict()
        errors.update({name: np.hypot(errors[name], noise_error) for name in ("noise", carrier)})
        means = (along_range(np.nanmean(term, axis=0)) for term in per_point)
        self.loss_, self.bias_, self.variance_, self.noise_ = means
        self.per_point_ = Decomposition(*map(along_range, per_point))
        self.standard_errors_ = Decomposition(*map(along_range, errors.values()))
        if isinstance(totals, ZeroOneTotals):
            self.disagreement_ = along_range(totals.disagreement())
        loss = "0-1" if isinstance(totals, ZeroOneTotals) else "Squared"
        self._notes = f"{loss} loss over {self.n_rounds} {rounds}.", note

    def summary(self) -> str:
        """Lay out the results as a table, with their standard errors.

        Returns
        -------
        str
        """
        self._check_fitted()
        is_squared = not hasattr(self, "disagreement_")
        means = (self.loss_, self.bias_, self.variance_, self.noise_)
        headings = ("loss", "bias^2" if is_squared else "bias", "variance", "noise")
        columns = [] if self.param_name is None else [[self.param_name, *map(str, self._values())]]
        for heading, mean, error in zip(headings, means, self.standard_errors_, strict=True):
            pairs = zip(np.atleast_1d(mean), np.atleast_1d(error), strict=True)
            columns.append([heading, *(f"{m:.4g} +/- {e:.2g}" for m, e in pairs)])
        widths = [max(map(len, column)) for column in columns]
        lines = [
            "  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)
        ]
        if self.param_name is not None:
            lines[1 + int(np.argmin(self.loss_))] += "  <- best"
        return "\n".join([self._notes[0], *lines, self._notes[1]])
