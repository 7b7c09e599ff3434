"""Pictures of the space that the rows lie in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from sklearn.base import is_regressor

from .._validation import label_codes, numeric_targets, targets_for
from ..dimensionality import distance_contrast
from ..kernels._runtime import Array, as_matrix
from ._style import axes, finish, fitted_legend

_GRID = 300
_MAX_CLASSES_NAMED = 10
_FEW_COLUMNS = 32  # up to which it matters much which ones are drawn


def contrast_curve(
    X: Any, dimensions: Sequence[int] | None = None, *, p: float = 2, ax: Axes | None = None
) -> Axes:
    """Draw the distance contrast of d columns of `X` against d.

    The columns are a seeded sample, in which those that vary more come first more often. The
    leading columns of a table, such as an image's corner, need not be typical.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    dimensions : sequence of int, optional
        By default, about a dozen, from two to all the columns.
    p : float, default=2
        The Minkowski power.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    rows = as_matrix(X, "X")
    width = rows.shape[1]
    if dimensions is None:
        dimensions = np.unique(np.geomspace(min(2, width), width, 12).round().astype(int)).tolist()
    if not all(1 <= count <= width for count in dimensions):
        raise ValueError(f"dimensions must be from 1 to {width}, the columns of X.")
    spreads = np.array([column.std(dtype=np.float64) for column in rows.T])
    orders = np.argsort(-spreads / np.random.default_rng(0).exponential(size=(5, width)))

    def contrast(count: int) -> float:
        samples = np.sort(orders[: None if count <= _FEW_COLUMNS else 1, :count])
        return float(
            np.median([distance_contrast(rows[:, s], p) for s in np.unique(samples, axis=0)])
        )

    ax = axes(ax)
    ax.loglog(dimensions, [contrast(count) for count in dimensions], "o-", label=f"p = {p:g}")
    finish(ax, "dimensions", "farthest / nearest - 1")
    return ax


def _grid_line(column: Array) -> Array:
    low, high = float(np.nanmin(column)), float(np.nanmax(column))
    margin = (high - low) / 20 or 0.5
    return np.linspace(low - margin, high + margin, _GRID)


def decision_regions(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Colour the plane by what a model predicts, and draw the rows on it.

    Parameters
    ----------
    model : estimator
        A classifier or a regressor, fitted on two columns.
    X : array-like of shape (n_samples, 2)
    y : array-like of shape (n_samples,)
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    rows = as_matrix(X, "X", allow_nan=True)
    if rows.shape[1] != 2:
        raise ValueError(f"Decision regions need two columns, but X has {rows.shape[1]}.")
    targets, names = targets_for(rows, y), list(getattr(X, "columns", ("column 0", "column 1")))
    lines = [_grid_line(column) for column in rows.T]
    grid: Any = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
    if hasattr(X, "columns"):
        grid = type(X)(dict(zip(names, grid.T, strict=True)))
    predicted, classes = np.asarray(model.predict(grid)), []
    if is_regressor(model):
        colours, values = colormaps["viridis"], numeric_targets(targets)
        scale = Normalize(values.min(), values.max())
    else:
        classes = np.union1d(model.classes_, targets).tolist()
        predicted, values = (label_codes(np.array(classes), each) for each in (predicted, targets))
        palette = colormaps["tab10" if len(classes) <= 10 else "turbo"]
        places = range(len(classes)) if len(classes) <= 10 else np.linspace(0, 1, len(classes))
        colours, scale = ListedColormap(palette(places)), Normalize(-0.5, len(classes) - 0.5)
    ax = axes(ax)
    style: dict[str, Any] = {"cmap": colours, "norm": scale}
    extent = (lines[0][0], lines[0][-1], lines[1][0], lines[1][-1])
    picture = predicted.reshape(_GRID, _GRID)
    ax.imshow(
        picture,
        extent=extent,
        origin="lower",
        aspect="auto",
        alpha=0.3,
        interpolation="nearest",
        **style,
    )
    size = float(np.clip(8000 / len(rows), 2, 16))
    dots = ax.scatter(
        rows[:, 0], rows[:, 1], s=size, c=values, edgecolors="white", linewidths=size / 40, **style
    )
    ax.set(xlabel=names[0], ylabel=names[1])
    if not classes:
        ax.figure.colorbar(dots, ax=ax)
    elif len(classes) <= _MAX_CLASSES_NAMED:
        handles = [ax.scatter([], [], s=16, color=colours(code)) for code in range(len(classes))]
        fitted_legend(ax, handles=handles, labels=list(map(str, classes)), loc="upper right")
    return ax
