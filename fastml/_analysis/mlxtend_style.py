"""The decomposition under mlxtend's signature and meanings."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from .data import checked_sample, prepare
from .decomposition import totals_for
from .engine import Resampled
from .predictors import Draw
from .recipes import recipes_of, settings_of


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
    """Decompose a loss over bootstrap samples, with mlxtend's draws and meanings.

    The samples overlap, which understates the variance, and a warning says so. Noise stays inside
    the bias, and under 0-1 loss the terms do not add up. `BiasVariance` has none of these limits.

    Parameters
    ----------
    estimator : estimator
        Cloned, never fitted.
    X_train, X_test : array-like of shape (n_rows, n_features)
    y_train, y_test : array-like of shape (n_rows,)
    loss : {"0-1_loss", "mse"}, default="0-1_loss"
    num_rounds : int, default=200
    random_seed : int, optional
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
        raise ValueError('The 0-1 loss does not fit a regressor: pass loss="mse".')
    if not isinstance(num_rounds, Integral) or num_rounds < 2:
        raise ValueError(f"num_rounds must be an integer of at least 2, got {num_rounds!r}.")
    train, test = checked_sample(X_train, y_train), checked_sample(X_test, y_test, "y_test")
    n_rows, rng = len(train[1]), np.random.RandomState(random_seed)
    problem, truth = prepare(
        train, test, squared=loss == "mse", n_drawn=n_rows, fit_params=fit_params
    )
    warnings.warn(
        "These are mlxtend's numbers. Its bootstrap samples overlap, so they understate the "
        "variance, often by half. fastml.BiasVariance does not.",
        stacklevel=2,
    )
    totals = totals_for(truth, 1, paired=False)
    settings = settings_of(estimator, None, None, len(set(train[1].tolist())))
    draws = (Draw(rng.randint(n_rows, size=n_rows), None, None) for _ in range(num_rounds))
    recipes = recipes_of(settings, None, loss != "mse", refits=bool(fit_params))
    Resampled(recipes, problem).run(draws, num_rounds, totals, False)
    terms = totals.per_point()
    variance = terms.variance if totals.is_squared else totals.disagreement()
    return float(terms.loss.mean()), float(terms.bias.mean()), float(variance.mean())
