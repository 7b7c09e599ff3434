"""The axes and the legend of every picture."""

from itertools import product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

_FONT_SIZES = "medium", "small", "x-small", "xx-small"
_MAX_WIDTH, _MAX_HEIGHT = 0.9, 0.36  # of the legend, as shares of the axes


def axes(ax: Axes | None) -> Axes:
    """Give `ax`, or those of a new figure."""
    return plt.subplots(figsize=(6.4, 4), layout="constrained")[1] if ax is None else ax


def fitted_legend(ax: Axes, **options: Any) -> float:
    """Draw the largest legend that fits, and give its share of the axes' height."""
    options.update(columnspacing=1, handlelength=1.4, labelspacing=0.3)
    for size, n_columns in product(_FONT_SIZES, (1, 2, 3)):
        legend = ax.legend(fontsize=size, title_fontsize=size, ncols=n_columns, **options)
        width, height = np.divide(legend.get_window_extent().size, ax.get_window_extent().size)
        if width <= _MAX_WIDTH and height <= _MAX_HEIGHT:
            break
    legend.set_in_layout(False)
    return float(height)


def finish(ax: Axes, xlabel: str, ylabel: str, **legend: Any) -> float:
    """Label the axes, and do as `fitted_legend`."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.25)
    return fitted_legend(ax, **legend)
