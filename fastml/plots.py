"""Pictures of what the estimators measure. Needs the ``plot`` extra.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._host.extras import needs_extra
from .dimensionality import distance_contrast
from .kernels._runtime import as_matrix

with needs_extra("plot"):
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator

__all__ = ["bias_variance_curve", "boosting_error", "contrast_curve", "margin_distribution"]


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(figsize=(6.4, 4), layout="constrained")[1] if ax is None else ax


def _finish(ax: Axes, xlabel: str, ylabel: str, **legend: Any) -> Axes:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.25)
    ax.legend(**legend)
    return ax


def bias_variance_curve(study: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the loss and its terms along a parameter, and mark the best value.

    Parameters
    ----------
    study : BiasVariance
        Fitted, with `param_name` and `param_range`. Bands show one standard error.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_is_fitted(study)
    if study.param_name is None:
        raise ValueError("A curve needs a BiasVariance with param_name and param_range.")
    ax, values = _axes(ax), list(study.param_range)
    is_numeric = all(isinstance(value, Real) and np.isfinite(float(value)) for value in values)
    x = np.array(values if is_numeric else [str(value) for value in values])
    order = np.argsort(x) if is_numeric else np.arange(len(x))
    is_squared, has_noise = not hasattr(study, "disagreement_"), bool(np.any(study.noise_))
    bias = ("bias²" if is_squared else "bias") + ("" if has_noise else " + noise")
    terms = [("loss", study.loss_), (bias, study.bias_), ("variance", study.variance_)]
    terms += [("noise", study.noise_)] * has_noise
    for (label, mean), error in zip(terms, study.standard_errors_, strict=False):
        (line,) = ax.plot(x[order], mean[order], label=label)
        low, high = (mean - error)[order], (mean + error)[order]
        ax.fill_between(x[order], low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    best = int(np.argmin(study.loss_))
    ax.plot(
        x[[best]], study.loss_[[best]], "ko", label=f"best: {study.param_name} = {values[best]}"
    )
    if x.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    low, high = ax.get_ylim()
    ax.set_ylim(top=high + 0.15 * (high - low))  # room for the legend
    ylabel = "squared loss" if is_squared else "0-1 loss"
    return _finish(ax, study.param_name, ylabel, ncols=3, loc="upper center")


def boosting_error(
    model: Any, X: Any, y: Any, X_test: Any = None, y_test: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the error after each round and, for two classes, the bound on the training error.

    Parameters
    ----------
    model : AdaBoostClassifier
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
    curves = {"training error": 1 - np.array(list(model.staged_score(X, y)))}
    if X_test is not None:
        curves["test error"] = 1 - np.array(list(model.staged_score(X_test, y_test)))
    ax, rounds = _axes(ax), np.arange(1, len(model) + 1)
    for label, errors in curves.items():
        ax.plot(rounds, errors, label=label)
    if model.n_classes_ == 2:
        with np.errstate(over="ignore", invalid="ignore"):
            bound = np.fmin(np.cumprod(model.normalizers_[: len(model)]), 1)
        ax.plot(rounds, bound, "k--", label="bound on the training error")
    ax.set_ylim(bottom=0)
    return _finish(ax, "round", "error")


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
    ax = _axes(ax)
    ax.ecdf(margins, label=label or f"{len(model)} rounds")
    ax.axvline(0, color="grey", linewidth=0.8)
    return _finish(ax, "margin (wrong below 0)", "share of rows at or below")


def contrast_curve(
    X: Any, dimensions: Sequence[int] | None = None, *, p: float = 2, ax: Axes | None = None
) -> Axes:
    """Draw the distance contrast of the first d columns of `X` against d.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    dimensions : sequence of int, optional
        By default, about a dozen, up to all the columns.
    p : float, default=2
        The Minkowski power.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    rows = as_matrix(X, "X")
    if dimensions is None:
        first = int(np.argmax((rows != rows[0]).any(axis=0))) + 1  # constant columns have none
        dimensions = np.unique(np.geomspace(first, rows.shape[1], 12).round().astype(int)).tolist()
    if not all(1 <= count <= rows.shape[1] for count in dimensions):
        raise ValueError(f"dimensions must be from 1 to {rows.shape[1]}, the columns of X.")
    contrasts = [distance_contrast(rows[:, :count], p) for count in dimensions]
    ax = _axes(ax)
    ax.loglog(dimensions, contrasts, "o-", label=f"p = {p:g}")
    return _finish(ax, "dimensions", "(farthest - nearest) / nearest")
