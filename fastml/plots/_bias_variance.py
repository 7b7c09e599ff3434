"""Plots of the loss and its terms, against a parameter or against the training size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from .._analysis.bias_variance import BiasVariance
from .._analysis.summary import Term, are_numbers, caption, parameter_name, terms_of, terms_title
from ..kernels._runtime import Array
from ._style import axes_or_new, draw_legend, label_axes

# The defaults of a learning curve.
_N_ROUNDS = 40
_N_SIZES = 6
_MIN_SIZE = 20
_MIN_SHARE_OF_LARGEST_SIZE = 1 / 20


def _largest_step(x: Array) -> float:
    """Give the largest step between sorted values, as a share of their range."""
    return float(np.diff(x).max() / np.ptp(x))


def _suits_log_scale(x: Array) -> bool:
    """Say whether sorted values span a wide range, and lie more evenly on a log axis."""
    if len(x) < 3 or x.min() <= 0 or x.max() < 16 * x.min():
        return False
    return _largest_step(np.log(x)) < _largest_step(x)


def _choose_x_scale(ax: Axes, x: Array) -> None:
    if x.dtype.kind in "iuf" and _suits_log_scale(x):
        ax.set_xscale("log")
        if x.max() < 100 * x.min():  # so short a range may hold just one power of ten
            ax.xaxis.set_major_locator(LogLocator(subs=[1, 2, 5]))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    elif x.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _draw_term(ax: Axes, x: Array, term: Term) -> None:
    """Draw a line, in a band of one standard error."""
    (line,) = ax.plot(x, term.means, label=term.name.replace("^2", "²"))
    low = term.means - term.errors
    high = term.means + term.errors
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.2, lw=0)


def _add_labels(ax: Axes, xlabel: str, title: str, study: BiasVariance) -> None:
    """Label the axes, and make room above the curves for the legend."""
    label_axes(ax, xlabel, "squared loss" if study.terms_ == "squared" else "0-1 loss")
    legend_share = draw_legend(ax, title=title, loc="upper center")
    curves_share = max(0.97 - legend_share, 0.4)
    bottom, top = ax.get_ylim()
    ax.set_ylim(top=bottom + (top - bottom) / curves_share)


def bias_variance_curve(study: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the loss and its terms along a parameter, and mark the best value.

    Parameters
    ----------
    study : BiasVariance
        Fitted, with `param_name` and `param_range`. Bands show one standard error.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_is_fitted(study)
    if study.param_name is None:
        raise ValueError(
            "A curve needs a parameter to vary, but this study has none. Fit a BiasVariance with "
            "param_name and param_range, or print study.summary()."
        )
    values = list(study.param_range)
    if are_numbers(values):
        x = np.array(values)
        order = np.argsort(x)
    else:
        x = np.array([str(value) for value in values])
        order = np.arange(len(x))

    ax = axes_or_new(ax)
    for term in terms_of(study):
        _draw_term(ax, x[order], Term(term.name, term.means[order], term.errors[order]))
    _choose_x_scale(ax, x[order])

    name = parameter_name(study)
    best = int(np.argmin(study.loss_))
    best_value = f"{values[best]:.4g}" if isinstance(values[best], float) else values[best]
    ax.plot(x[[best]], study.loss_[[best]], "ko", label=f"best: {name} = {best_value}")
    _add_labels(ax, name, caption(study), study)
    return ax


def _smaller_sizes(study: BiasVariance, largest: int) -> list[int]:
    """Choose training sizes below `largest`, evenly spaced on a log axis."""
    smallest = max(largest * _MIN_SHARE_OF_LARGEST_SIZE, _MIN_SIZE)
    for name, value in study.get_params().items():
        if name.endswith("n_neighbors") and isinstance(value, int):
            smallest = max(smallest, value)
    spaced = np.geomspace(min(smallest, largest), largest, _N_SIZES)
    return np.unique(spaced.round().astype(int))[:-1].tolist()


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    train_sizes: Sequence[float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the loss and its terms against the training size.

    If the loss is still falling at the largest size, more rows would help.

    Parameters
    ----------
    estimator : estimator or BiasVariance
        Cloned, never fitted. A `BiasVariance`, with no `param_name`, sets the rounds, the noise
        and the seed; otherwise there are 40 rounds at each size.
    X, y : array-like
    X_test, y_test : array-like, optional
    train_sizes : sequence of int or float, optional
        Counts of rows, or shares of all. By default six, up to the most that disjoint sets allow.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on.

    Returns
    -------
    matplotlib.axes.Axes
    """
    study = estimator
    if not isinstance(estimator, BiasVariance):
        study = BiasVariance(estimator, n_rounds=_N_ROUNDS, random_state=0)
    if study.param_name is not None:
        raise ValueError(
            f"The study has param_name={study.param_name!r}, but a learning curve varies only the "
            "training size: leave param_name unset."
        )
    if train_sizes is not None and len(train_sizes) == 0:
        raise ValueError("train_sizes is empty. Pass at least one size, or None for the default.")

    def fit_at(size: float | None) -> BiasVariance:
        return clone(study).set_params(train_size=size).fit(X, y, X_test, y_test)

    if train_sizes is None:
        largest = fit_at(study.train_size)
        studies = [largest, *map(fit_at, _smaller_sizes(study, largest.train_size_))]
    else:
        studies = [fit_at(size) for size in train_sizes]
    studies.sort(key=lambda fitted: fitted.train_size_)
    sizes = np.array([fitted.train_size_ for fitted in studies])

    ax = axes_or_new(ax)
    for at_each_size in zip(*map(terms_of, studies), strict=True):
        means = np.concatenate([term.means for term in at_each_size])
        errors = np.concatenate([term.errors for term in at_each_size])
        _draw_term(ax, sizes, Term(at_each_size[0].name, means, errors))
    _choose_x_scale(ax, sizes)
    _add_labels(ax, "training rows", terms_title(studies[0]), studies[0])
    return ax
