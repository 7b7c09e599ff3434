"""The bias-variance decomposition with mlxtend's signature, samples and definitions."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from .data import Resample, StudyData, checked_rows, classes_and_truth
from .engine import ResampleRunner
from .predictors import RefitPredictor
from .settings import make_settings
from .shortcuts import PredictorSpec, choose_predictors
from .totals import unpaired_totals


def bias_variance_decomp(
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    loss: str = "0-1_loss",
    num_rounds: int = 200,
    random_seed: int | None = None,
    **fit_params: Any,
) -> tuple[float, float, float]:
    """Decompose a loss over bootstrap samples, as mlxtend's function of this name does.

    The samples overlap, which understates the variance, and a warning says so. Noise stays inside
    the bias, and under 0-1 loss the terms do not add up. `BiasVariance` has none of these limits.

    Parameters
    ----------
    estimator : estimator
        Cloned, never fitted.
    X_train, X_test : array-like of shape (n_rows, n_features)
        The rows to resample and fit, and those on which the loss is measured.
    y_train, y_test : array-like of shape (n_rows,)
        Their targets.
    loss : {"0-1_loss", "mse"}, default="0-1_loss"
        The loss to decompose.
    num_rounds : int, default=200
        The number of bootstrap samples.
    random_seed : int, optional
        Seeds the bootstrap samples.
    **fit_params
        Passed to the estimator's `fit`.

    Returns
    -------
    loss : float
    bias : float
        The loss of the main prediction: the most common class, or the mean.
    variance : float
        The mean loss of a prediction against the main one.
    """
    if loss not in ("0-1_loss", "mse"):
        raise NotImplementedError(f'loss must be "0-1_loss" or "mse", got {loss!r}.')
    if loss == "0-1_loss" and hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator):
        raise ValueError(
            f'The 0-1 loss does not fit {type(estimator).__name__}, a regressor. Pass loss="mse".'
        )
    if not isinstance(num_rounds, Integral) or num_rounds < 2:
        raise ValueError(f"num_rounds must be an integer of at least 2, got {num_rounds!r}.")
    is_squared_loss = loss == "mse"
    train = checked_rows(X_train, y_train)
    test = checked_rows(X_test, y_test, "y_test")
    classes, truth = classes_and_truth(train, test, is_squared_loss)
    n_rows = len(train.y)
    data = StudyData(train.X, train.y, test.X, classes, train_size=n_rows, fit_params=fit_params)
    warnings.warn(
        "These are mlxtend's numbers. Its bootstrap samples overlap, so they understate the "
        "variance, often by half. Use fastml.BiasVariance for an unbiased estimate.",
        stacklevel=2,
    )

    (setting,) = make_settings(estimator, None, [None], n_classes=len(set(train.y.tolist())))
    if fit_params:  # no shortcut knows what they would do
        specs = [PredictorSpec(RefitPredictor, setting, [])]
    else:
        specs = choose_predictors([setting], None, is_classification=not is_squared_loss)
    rng = np.random.RandomState(random_seed)
    resamples = (
        Resample(rng.randint(n_rows, size=n_rows), points=None, seed=None)
        for _ in range(num_rounds)
    )
    totals = unpaired_totals(truth, n_settings=1)
    ResampleRunner(specs, data, n_jobs=None, verbose=False).run(resamples, num_rounds, totals)

    terms = totals.per_point()
    variance = terms.variance if is_squared_loss else totals.disagreement()
    return float(terms.loss.mean()), float(terms.bias.mean()), float(variance.mean())
