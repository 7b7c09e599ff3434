"""The estimator that splits a loss into bias, variance and noise. `experiment` runs its rounds."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor

from .._base import Estimator, fitting
from .._learners import seeded_generator
from .._sklearn import HasMethods, Interval, RealNotInt, StrOptions
from .._validation import group_codes
from ..kernels._runtime import Array
from .data import LabelledRows, checked_rows
from .decomposition import map_terms
from .experiment import Experiment, Measurement
from .noise import noise_upper_bound
from .simulation import Simulation
from .summary import advice, caption, table
from .totals import Totals


class BiasVariance(Estimator):
    """Splits an estimator's loss so that ``loss_ == bias_ + variance_ + noise_``.

    The estimator is trained on many training sets, one in each round, and its predictions are
    compared. **Under squared loss, `bias_` is the squared bias.** Under 0-1 loss, see `terms_`.

    Parameters
    ----------
    estimator : estimator or Pipeline
        It is cloned, and never fitted itself.
    loss : {"auto", "squared", "zero_one"}, default="auto"
        "auto" is "zero_one" for a classifier and "squared" for a regressor.
    n_rounds : int, default=200
        The number of training sets. Where they come in pairs, an odd number is rounded up.
    train_size : int or float, optional
        For `fit`: the number of rows in each training set, or their share of all the rows. The
        sets come in pairs that share no row. The default is the largest size that allows this:
        half of the rows, or 45% without a test set.
    noise : float or "estimate", optional
        For `fit` under squared loss: the known variance of the noise, or "estimate" for an upper
        bound from the differences between nearest neighbours. By default the noise stays inside
        `bias_`.
    param_name : str, optional
        A parameter of `estimator` to vary.
    param_range : sequence, optional
        Its values. All of them are trained on the same training sets.
    random_state : int or RandomState, optional
        Seeds the training sets, and the estimator if it has no seed of its own.
    n_jobs : int, optional
        By default, all threads for fastml's kNN and boosting, and joblib's default for others.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    loss_, bias_, variance_, noise_ : float, or ndarray along `param_range`
        The expected loss, and the parts that it splits into.
    disagreement_ : float, or ndarray along `param_range`
        Only under 0-1 loss: how often a prediction differs from that of an independent training
        set or, with Domingos's terms, from the most common prediction.
    terms_ : {"squared", "kohavi_wolpert", "domingos"}
        Which decomposition was used. For classes it is Kohavi and Wolpert's, unless `simulate`
        was asked for Domingos's.
    train_size_ : int
        The number of rows in each training set.
    has_noise_ : bool
        Whether the noise was separated from the bias. If not, it is inside `bias_`.
    noise_is_bound_ : bool
        Whether `noise_` is only an upper bound, and `bias_` only a lower bound.
    standard_errors_ : Decomposition
        They cover the sampling of the test points, of the rounds and of the training rows.
    per_point_ : Decomposition
        The terms of each test point, as arrays of shape (n_points,) or (len(param_range),
        n_points). A row that was never held out has NaN.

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
        "_notes",  # the summary's sentences on the rounds and on the noise
        "_overlaps",  # whether the training sets shared rows, as in formats 1 and 2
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
        self.estimator = estimator
        self.loss = loss
        self.n_rounds = n_rounds
        self.train_size = train_size
        self.noise = noise
        self.param_name = param_name
        self.param_range = param_range
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        learned.pop("resample", None)
        if "loss_" not in learned:
            return
        # Earlier formats recorded these facts only in the summary's sentences.
        rounds_note, noise_note = learned["_notes"]
        if "terms_" not in learned:
            learned.update(
                terms_="domingos" if "disagreement_" in learned else "squared",
                train_size_=None,
                has_noise_="inside the bias" not in noise_note,
                _overlaps="fresh" not in rounds_note,
            )
        learned.setdefault("noise_is_bound_", "estimated" in noise_note)

    def _is_squared_loss(self) -> bool:
        if is_classifier(self.estimator):
            kind = "classifier"
            its_loss = "zero_one"
        elif is_regressor(self.estimator):
            kind = "regressor"
            its_loss = "squared"
        elif self.loss == "auto":
            raise ValueError(
                f"{type(self.estimator).__name__} is neither a classifier nor a regressor, so its "
                'loss is unknown. Pass loss="squared" or loss="zero_one".'
            )
        else:
            return self.loss == "squared"
        if self.loss not in ("auto", its_loss):
            raise ValueError(f'loss="{self.loss}" does not fit a {kind}. Use loss="auto".')
        return its_loss == "squared"

    def _param_values(self) -> list[Any]:
        """Give a value for each setting: a single None if no parameter varies."""
        if (self.param_name is None) != (self.param_range is None):
            raise ValueError(
                "param_name and param_range must be given together, but only one of them was."
            )
        if self.param_range is None:
            return [None]
        values = list(self.param_range)
        if not values:
            raise ValueError(f"param_range is empty. List the values of {self.param_name} to try.")
        return values

    def _experiment(self) -> Experiment:
        """Check the parameters that `fit` and `simulate` share."""
        return Experiment(
            estimator=self.estimator,
            is_squared_loss=self._is_squared_loss(),
            param_name=self.param_name,
            values=self._param_values(),
            n_rounds=self.n_rounds,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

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
            Without a test set, each tenth of the rows is held out and scored in turn.
        groups : array-like of shape (n_samples,), optional
            Marks related rows, such as copies. A group is never split between the two training
            sets of a pair, or between training and test rows.

        Returns
        -------
        self
        """
        experiment = self._experiment()
        if self.noise is not None and not experiment.is_squared_loss:
            raise ValueError(
                f"noise={self.noise!r} applies to squared loss only. Leave it unset, or use "
                "simulate, which measures the noise under 0-1 loss."
            )
        if (X_test is None) != (y_test is None):
            raise ValueError("X_test and y_test must be given together, but only one of them was.")
        train = checked_rows(X, y)
        test = None if X_test is None else checked_rows(X_test, y_test, "y_test")
        groups = group_codes(groups, len(train.y))
        rng = seeded_generator(self.random_state)
        measurement = experiment.run_on_resamples(train, test, groups, self.train_size, rng)

        noise_note = self._separate_noise(train, groups, measurement.totals)
        points = "held-out rows" if test is None else "the test set"
        self._store_results(measurement, f"disjoint rounds, scored on {points}", noise_note)
        return self

    def _separate_noise(self, train: LabelledRows, groups: Array | None, totals: Totals) -> str:
        """Take the noise out of the bias, as `noise` asks. Give a sentence for the summary."""
        self.has_noise_ = self.noise is not None
        self.noise_is_bound_ = isinstance(self.noise, str)
        if self.noise is None:
            return "Noise cannot be read from one sample: it is inside the bias."
        if self.noise_is_bound_:
            # The noise is a part of every setting's bias term, so the smallest bounds it too.
            smallest_bias = np.nanmean(totals.per_point().bias, axis=0).min().clip(0)
            totals.noise_variance = min(
                noise_upper_bound(train, groups, self.n_jobs), smallest_bias
            )
            return (
                "Nearest neighbours give only an upper bound for the noise, which may be far off."
            )
        totals.noise_variance = float(self.noise)
        return "Noise is as given."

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
            The number of rows in each training set, and the number of test points.
        terms : {"kohavi_wolpert", "domingos"}, default="kohavi_wolpert"
            The decomposition to use under 0-1 loss. `fit` always uses Kohavi and Wolpert's.

        Returns
        -------
        self
        """
        experiment = self._experiment()
        if terms not in ("domingos", "kohavi_wolpert"):
            raise ValueError(f'terms must be "domingos" or "kohavi_wolpert", got {terms!r}.')
        rng = seeded_generator(self.random_state)
        simulation = Simulation(sample, target, n_train, n_test, experiment.is_squared_loss, rng)
        measurement = experiment.run_on_simulation(simulation, terms)

        self.has_noise_ = True
        self.noise_is_bound_ = False
        noise_note = "Noise is measured against the target."
        self._store_results(measurement, "fresh training sets", noise_note)
        return self

    def _public_shape(self, values: Array) -> Any:
        """Move the settings' axis from last to first, or drop it if no parameter varies."""
        if self.param_name is not None:
            return values.T
        if values.ndim == 1:
            return float(values[0])
        return values[:, 0]

    def _store_results(self, measurement: Measurement, rounds_note: str, noise_note: str) -> None:
        totals, squared_errors, train_size = measurement
        per_point = totals.per_point()
        means = map_terms(lambda term: self._public_shape(np.nanmean(term, axis=0)), per_point)
        self.loss_, self.bias_, self.variance_, self.noise_ = means
        self.per_point_ = map_terms(self._public_shape, per_point)
        self.standard_errors_ = map_terms(self._public_shape, map_terms(np.sqrt, squared_errors))
        self.terms_ = totals.terms_name
        self.train_size_ = int(train_size)
        if not totals.is_squared_loss:
            self.disagreement_ = self._public_shape(totals.disagreement())
        loss_name = "Squared" if totals.is_squared_loss else "0-1"
        n_rounds = totals.round_up(self.n_rounds)
        self._notes = (f"{loss_name} loss over {n_rounds} {rounds_note}.", noise_note)
        self._overlaps = False

    def summary(self) -> str:
        """Lay out the results with their standard errors, and say what they suggest.

        Returns
        -------
        str
        """
        self._check_fitted()
        rounds_note, noise_note = self._notes
        lines = [
            rounds_note,
            *table(self),
            f"These are {caption(self)}.",
            noise_note,
            *advice(self, self._overlaps),
        ]
        return "\n".join(lines)
