"""Plots of a boosted model's errors and margins."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier
from sklearn.metrics import root_mean_squared_error

from ._style import axes_or_new, draw_legend, label_axes


def _staged_errors(model: Any, X: Any, y: Any) -> list[float]:
    """Give the error after each round."""
    if is_classifier(model):
        return [1 - accuracy for accuracy in model.staged_score(X, y)]
    return [root_mean_squared_error(y, predictions) for predictions in model.staged_predict(X)]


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
        The axes to draw on.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if (X_test is None) != (y_test is None):
        raise ValueError("X_test and y_test must be given together, but only one of them was.")
    curves = {"training error": _staged_errors(model, X, y)}
    if X_test is not None:
        curves["test error"] = _staged_errors(model, X_test, y_test)
    ax = axes_or_new(ax)
    rounds = np.arange(1, len(model) + 1)
    for label, errors in curves.items():
        ax.plot(rounds, errors, label=label)
    if hasattr(model, "normalizers_") and model.n_classes_ == 2:
        # The training error is at most the product of the rounds' normalizers, and at most 1.
        with np.errstate(over="ignore", invalid="ignore"):
            bound = np.fmin(np.cumprod(model.normalizers_), 1)
        ax.plot(rounds, bound, "k--", label="training bound")
    ax.set_ylim(bottom=0)
    label_axes(ax, "round", "error" if is_classifier(model) else "root mean squared error")
    draw_legend(ax)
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
        The axes to draw on.

    Returns
    -------
    matplotlib.axes.Axes
    """
    margins = model.margins(X, y)
    ax = axes_or_new(ax)
    ax.ecdf(margins, label=label or f"{len(model)} rounds")
    ax.axvline(0, color="grey", linewidth=0.8)
    label_axes(ax, "margin (wrong below 0)", "share of rows at or below")
    draw_legend(ax)
    return ax
