"""Pictures of the loss and its terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from .._analysis.bias_variance import BiasVariance
from .._analysis.reading import are_numbers, caption, means_of, short_name, term_names
from ..kernels._runtime import Array
from ._style import axes, finish

_N_SIZES = 6
_SMALLEST_SHARE = 1 / 20  # of the largest training size


def _is_geometric(x: Array) -> bool:
    """Say whether values span a wide range, and lie more evenly on a log axis."""
    if len(x) < 3 or x.min() <= 0 or x.max() < 16 * x.min():
        return False
    linear, logarithmic = (np.diff(each).max() / np.ptp(each) for each in (x, np.log(x)))
    return bool(logarithmic < linear)


def _draw_terms(ax: Axes, x: Array, means: Any, errors: Any, study: Any) -> None:
    terms = list(zip(term_names(study, "²"), means, errors, strict=True))
    for label, mean, error in terms[: 3 + study.has_noise_]:
        (line,) = ax.plot(x, mean, label=label)
        ax.fill_between(x, mean - error, mean + error, color=line.get_color(), alpha=0.2, lw=0)
    if x.dtype.kind in "iuf" and _is_geometric(x):
        ax.set_xscale("log")
        if x.max() < 100 * x.min():  # or one power of ten might be the only label
            ax.xaxis.set_major_locator(LogLocator(subs=[1, 2, 5]))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    elif x.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _finish(ax: Axes, xlabel: str, title: str, study: Any) -> Axes:
    ylabel = "squared loss" if study.terms_ == "squared" else "0-1 loss"
    taken = finish(ax, xlabel, ylabel, title=title, loc="upper center")
    low, high = ax.get_ylim()
    ax.set_ylim(top=low + (high - low) / max(0.97 - taken, 0.4))  # so that it covers no curve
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
    ax, values = axes(ax), list(study.param_range)
    is_numeric = are_numbers(values)
    x = np.array(values if is_numeric else [str(value) for value in values])
    order = np.argsort(x) if is_numeric else np.arange(len(x))
    means, errors = np.array([means_of(study), study.standard_errors_])[..., order]
    _draw_terms(ax, x[order], means, errors, study)
    best, name = int(np.argmin(study.loss_)), short_name(study)
    value = f"{values[best]:.4g}" if isinstance(values[best], float) else values[best]
    ax.plot(x[[best]], study.loss_[[best]], "ko", label=f"best: {name} = {value}")
    return _finish(ax, name, caption(study), study)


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
    """Draw the loss and its terms against the training size. If the loss still falls, rows help.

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

    Returns
    -------
    matplotlib.axes.Axes
    """
    is_study = isinstance(estimator, BiasVariance)
    study = estimator if is_study else BiasVariance(estimator, n_rounds=40, random_state=0)
    if study.param_name is not None:
        raise ValueError("A learning curve varies the training size: leave param_name unset.")
    if train_sizes is not None and not len(train_sizes):
        raise ValueError("train_sizes is empty.")

    def at(size: float | None) -> BiasVariance:
        return clone(study).set_params(train_size=size).fit(X, y, X_test, y_test)

    studies = [at(size) for size in ([study.train_size] if train_sizes is None else train_sizes)]
    if train_sizes is None:
        most = studies[0].train_size_
        ks = [k for name, k in study.get_params().items() if name.endswith("n_neighbors")]
        least = min(most, max(most * _SMALLEST_SHARE, 20, *(k for k in ks if isinstance(k, int))))
        sizes = np.unique(np.geomspace(least, most, _N_SIZES).round().astype(int))
        studies += [at(size) for size in sizes[:-1].tolist()]
    studies.sort(key=lambda each: each.train_size_)
    ax, x = axes(ax), np.array([each.train_size_ for each in studies])
    errors = np.transpose([each.standard_errors_ for each in studies])
    _draw_terms(ax, x, np.hstack([means_of(each) for each in studies]), errors, studies[0])
    return _finish(ax, "training rows", caption(studies[0]).partition(" at ")[0], studies[0])
