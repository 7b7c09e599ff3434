"""Bounds the noise in a regression target from one data set."""

import numpy as np

from .._neighbors.base import index_of
from .._neighbors.search import Search
from .._neighbors.unsupervised import NearestNeighbors
from .._validation import numeric_targets
from ..kernels._runtime import Array, thread_count
from .data import LabelledRows


def noise_upper_bound(train: LabelledRows, groups: Array | None, n_jobs: int | None) -> float:
    """Give half the mean squared difference between the targets of nearest neighbours.

    That is the variance of the noise, plus whatever the true function changes between neighbours.
    Rows of one group may share their noise, so each row is compared with one of another group.
    """
    try:
        model = NearestNeighbors(n_neighbors=1, n_jobs=n_jobs).fit(train.X)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f'noise="estimate" needs finite, numeric rows to search for neighbours. {error} '
            "Pass the variance of the noise as a number, or leave noise unset."
        ) from error
    search = Search(index_of(model), None, thread_count(n_jobs), row_groups=groups)
    nearest = search.nearest(1)
    targets = numeric_targets(train.y)
    differences = targets - targets[nearest.indices[:, 0]]
    return float(np.mean(differences**2) / 2)
