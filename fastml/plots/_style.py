"""Creates and labels axes, and fits a legend into them."""

from itertools import product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

_FONT_SIZES = ("medium", "small", "x-small", "xx-small")
_COLUMN_COUNTS = (1, 2, 3)
# The largest legend, as shares of the axes' width and height.
_MAX_LEGEND_WIDTH = 0.9
_MAX_LEGEND_HEIGHT = 0.36


def axes_or_new(ax: Axes | None) -> Axes:
    """Return `ax` or, if it is None, the axes of a new figure."""
    if ax is None:
        _, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
    return ax


def label_axes(ax: Axes, xlabel: str, ylabel: str) -> None:
    """Name both axes, and draw a faint grid."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.25)


def draw_legend(ax: Axes, **options: Any) -> float:
    """Draw the legend in the largest font that fits, and return its share of the axes' height."""
    options.update(columnspacing=1, handlelength=1.4, labelspacing=0.3)
    for font_size, n_columns in product(_FONT_SIZES, _COLUMN_COUNTS):
        legend = ax.legend(fontsize=font_size, title_fontsize=font_size, ncols=n_columns, **options)
        width, height = np.divide(legend.get_window_extent().size, ax.get_window_extent().size)
        if width <= _MAX_LEGEND_WIDTH and height <= _MAX_LEGEND_HEIGHT:
            break
    # Otherwise a constrained layout would shrink the axes to make room for the legend.
    legend.set_in_layout(False)
    return float(height)
