"""Plots of the feature space: its distance contrast, and a model's decision regions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap, Normalize
from sklearn.base import is_regressor

from .._validation import label_codes, numeric_matrix, numeric_targets, targets_for
from ..augment._copies import as_frame_like
from ..dimensionality import distance_contrast
from ..kernels._runtime import Array
from ._style import axes_or_new, draw_legend, label_axes

_N_DEFAULT_DIMENSIONS = 12
# With this few columns the contrast depends much on which ones are drawn, so it is the median of
# several samples.
_FEW_COLUMNS = 32
_N_COLUMN_SAMPLES = 5

_GRID_SIZE = 300  # points along each axis at which the model predicts
_N_DISTINCT_COLORS = 10  # in the "tab10" palette; more classes get a gradient, and no legend


def _random_column_orders(rows: Array) -> Array:
    """Give several seeded orders of the columns, in which those that vary more tend to lead."""
    deviations = np.array([column.std(dtype=np.float64) for column in rows.T])
    # Sorting by weight over an exponential variate is weighted sampling without replacement.
    variates = np.random.default_rng(0).exponential(size=(_N_COLUMN_SAMPLES, len(deviations)))
    return np.argsort(-deviations / variates)


def _contrast_of_sample(rows: Array, column_orders: Array, n_columns: int, p: float) -> float:
    """Give the median contrast over the first `n_columns` columns of each order."""
    if n_columns > _FEW_COLUMNS:
        column_orders = column_orders[:1]
    samples = np.unique(np.sort(column_orders[:, :n_columns]), axis=0)
    return float(np.median([distance_contrast(rows[:, columns], p) for columns in samples]))


def contrast_curve(
    X: Any, dimensions: Sequence[int] | None = None, *, p: float = 2, ax: Axes | None = None
) -> Axes:
    """Draw the distance contrast of d columns of `X` against d.

    The d columns are sampled with a fixed seed, and those that vary more are more likely to be
    drawn. The first d columns would be a poor sample: in an image they are a blank corner.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    dimensions : sequence of int, optional
        The values of d. By default about a dozen, from two to all the columns.
    p : float, default=2
        The Minkowski power.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on.

    Returns
    -------
    matplotlib.axes.Axes
    """
    rows = numeric_matrix(X)
    n_columns = rows.shape[1]
    if dimensions is None:
        spaced = np.geomspace(min(2, n_columns), n_columns, _N_DEFAULT_DIMENSIONS)
        dimensions = np.unique(spaced.round().astype(int)).tolist()
    if not all(1 <= d <= n_columns for d in dimensions):
        raise ValueError(
            f"dimensions must be from 1 to {n_columns}, the number of columns of X, "
            f"got {dimensions!r}."
        )
    column_orders = _random_column_orders(rows)
    contrasts = [_contrast_of_sample(rows, column_orders, d, p) for d in dimensions]

    ax = axes_or_new(ax)
    ax.loglog(dimensions, contrasts, "o-", label=f"p = {p:g}")
    label_axes(ax, "dimensions", "farthest / nearest - 1")
    draw_legend(ax)
    return ax


def _grid_coordinates(column: Array) -> Array:
    """Give evenly spaced values that cover a column, with a margin at each end."""
    low = float(np.nanmin(column))
    high = float(np.nanmax(column))
    margin = (high - low) / 20 if high > low else 0.5
    return np.linspace(low - margin, high + margin, _GRID_SIZE)


def _class_colors(n_classes: int) -> Colormap:
    if n_classes <= _N_DISTINCT_COLORS:
        return ListedColormap(colormaps["tab10"](range(n_classes)))
    return ListedColormap(colormaps["turbo"](np.linspace(0, 1, n_classes)))


def _draw_regions(
    ax: Axes, xs: Array, ys: Array, predictions: Array, colors: Colormap, norm: Normalize
) -> None:
    ax.imshow(
        predictions.reshape(len(ys), len(xs)),
        extent=(xs[0], xs[-1], ys[0], ys[-1]),
        origin="lower",
        aspect="auto",
        alpha=0.3,
        interpolation="nearest",
        cmap=colors,
        norm=norm,
    )


def _draw_rows(ax: Axes, rows: Array, values: Array, colors: Colormap, norm: Normalize) -> Any:
    dot_size = float(np.clip(8000 / len(rows), 2, 16))  # so that many rows do not hide the regions
    return ax.scatter(
        rows[:, 0],
        rows[:, 1],
        s=dot_size,
        c=values,
        edgecolors="white",
        linewidths=dot_size / 40,
        cmap=colors,
        norm=norm,
    )


def decision_regions(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Colour the plane by what a model predicts, and draw the rows on it.

    Parameters
    ----------
    model : estimator
        A classifier or a regressor, fitted on two columns.
    X : array-like of shape (n_samples, 2)
    y : array-like of shape (n_samples,)
    ax : matplotlib.axes.Axes, optional
        The axes to draw on.

    Returns
    -------
    matplotlib.axes.Axes
    """
    rows = numeric_matrix(X, allow_nan=True)
    if rows.shape[1] != 2:
        raise ValueError(
            f"decision_regions needs two columns, but X has {rows.shape[1]}. Fit the model on "
            "two columns, or on two principal components, and pass those."
        )
    targets = targets_for(rows, y)
    xs = _grid_coordinates(rows[:, 0])
    ys = _grid_coordinates(rows[:, 1])
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    predictions = np.asarray(model.predict(as_frame_like(X, grid)))

    if is_regressor(model):
        values = numeric_targets(targets)
        colors = colormaps["viridis"]
        norm = Normalize(values.min(), values.max())
    else:
        classes = np.union1d(model.classes_, targets)
        values = label_codes(classes, targets)
        predictions = label_codes(classes, predictions)
        colors = _class_colors(len(classes))
        norm = Normalize(-0.5, len(classes) - 0.5)

    ax = axes_or_new(ax)
    _draw_regions(ax, xs, ys, predictions, colors, norm)
    dots = _draw_rows(ax, rows, values, colors, norm)
    xlabel, ylabel = getattr(X, "column_names", getattr(X, "columns", ("column 0", "column 1")))
    ax.set(xlabel=xlabel, ylabel=ylabel)
    if is_regressor(model):
        ax.figure.colorbar(dots, ax=ax)
    elif len(classes) <= _N_DISTINCT_COLORS:
        handles = [ax.scatter([], [], s=16, color=colors(code)) for code in range(len(classes))]
        labels = [str(label) for label in classes.tolist()]
        draw_legend(ax, handles=handles, labels=labels, loc="upper right")
    return ax
