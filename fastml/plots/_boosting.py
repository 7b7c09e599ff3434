"""Pictures of a boosted model."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier
from sklearn.metrics import root_mean_squared_error

from ._style import axes, finish


def _errors(model: Any, X: Any, y: Any) -> list[float]:
    if is_classifier(model):
        return [1 - accuracy for accuracy in model.staged_score(X, y)]
    return [root_mean_squared_error(y, guesses) for guesses in model.staged_predict(X)]


def boosting_error(
    model: Any, X: Any, y: Any, X_test: Any = None, y_test: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the error after each round and, for two classes, AdaBoost's training bound.

    A regressor's error is the root of its mean squared error.

    Parameters
    ----------
    model : boosted classifier or regressor
        Fitted on `X` and `y`.
    X, y : array-like
    X_test, y_test : array-like, optional
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if (X_test is None) != (y_test is None):
        raise ValueError("X_test and y_test must be given together.")
    curves = {"training error": _errors(model, X, y)}
    if X_test is not None:
        curves["test error"] = _errors(model, X_test, y_test)
    ax, rounds = axes(ax), np.arange(1, len(model) + 1)
    for label, errors in curves.items():
        ax.plot(rounds, errors, label=label)
    if hasattr(model, "normalizers_") and model.n_classes_ == 2:
        with np.errstate(over="ignore", invalid="ignore"):
            bound = np.fmin(np.cumprod(model.normalizers_), 1)
        ax.plot(rounds, bound, "k--", label="training bound")
    ax.set_ylim(bottom=0)
    finish(ax, "round", "error" if is_classifier(model) else "root mean squared error")
    return ax


def margin_distribution(
    model: Any, X: Any, y: Any, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the cumulative distribution of a boosted model's margins.

    Parameters
    ----------
    model : AdaBoostClassifier
        Fitted.
    X, y : array-like
    label : str, optional
        For the legend. By default, the number of rounds.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    margins = model.margins(X, y)
    ax = axes(ax)
    ax.ecdf(margins, label=label or f"{len(model)} rounds")
    ax.axvline(0, color="grey", linewidth=0.8)
    finish(ax, "margin (wrong below 0)", "share of rows at or below")
    return ax
