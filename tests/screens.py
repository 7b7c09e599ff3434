"""Forces a screen, which users cannot do and auto does only where it pays."""

import numpy as np

from fastml.kernels._neighbors.metrics import make_metric
from fastml.kernels._neighbors.planner import every_screen
from fastml.kernels._neighbors.selection import empty_found


def named(word, rows, p=2):
    return next(
        s for s in every_screen(rows, make_metric(rows.shape[1], p)) if word in s.description
    )


def search(screen, queries, k, n_threads=1, radii=np.empty(0)):  # noqa: B008
    found = empty_found(len(queries), k, radii)
    screen.search(np.array(queries, np.float64), found, n_threads)
    return found
