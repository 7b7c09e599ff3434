"""Estimates how uncertain a decomposition is.

Three things are sampled: the test points, the rounds, and the data set that the training rows come
from. Each adds its own *squared* standard error, which is what the functions here return.
"""

from functools import partial

import numpy as np

from ..kernels._runtime import Array
from .decomposition import Decomposition, map_terms
from .totals import Totals


def _squared_error_of_mean(values: Array, groups: Array | None = None) -> Array:
    """Give the squared standard error of the mean over axis 0. A group is one observation."""
    shifted = values - values[:1]  # so that equal values give exactly 0
    deviations = shifted - shifted.mean(axis=0)
    if groups is not None:
        distinct, codes = np.unique(groups, return_inverse=True)
        group_sums = np.zeros((len(distinct), *values.shape[1:]))
        np.add.at(group_sums, codes, deviations)
        deviations = group_sums
    n_independent = len(deviations)
    sum_of_squares = (deviations**2).sum(axis=0)
    return sum_of_squares * n_independent / max(n_independent - 1, 1) / len(values) ** 2


def errors_of_points_and_rounds(totals: Totals, point_groups: Array | None = None) -> Decomposition:
    """Give the squared errors that come from sampling the test points and the rounds."""
    is_scored = totals.n_observations > 0
    if point_groups is not None:
        point_groups = point_groups[is_scored]

    def squared_error(by_point: Array, by_observation: Array) -> Array:
        of_points = _squared_error_of_mean(by_point[is_scored], point_groups)
        return of_points + _squared_error_of_mean(by_observation)

    return map_terms(squared_error, totals.per_point(), totals.per_observation())


def _squared_error_between_halves(by_pair: Array, pairs_per_half: int) -> Array:
    by_half = by_pair.reshape(-1, 2, pairs_per_half, by_pair.shape[-1])
    n_splits = len(by_half)
    between = by_half.mean(axis=2).var(axis=1, ddof=1).mean(axis=0)
    # Each half's mean is itself noisy, which explains a part of the difference between them.
    within = by_half.var(axis=2, ddof=1).mean(axis=(0, 1)) / pairs_per_half
    # That subtraction is uncertain too, so the result is kept above half of its standard error.
    floor = within / np.sqrt(2 * n_splits)
    # All the rows are twice as many as a half, so their squared error is half as large.
    return np.maximum(between - within, floor) / 2


def errors_of_data_set(totals: Totals, of_halves: Totals, pairs_per_half: int) -> Decomposition:
    """Give the squared errors that come from having this data set and not another.

    Two halves of the rows are independent data sets, so the difference between their terms shows
    that error. `totals` holds the study's rounds, and `of_halves` those of
    `DisjointSampler.pairs_in_halves`.
    """
    by_pair = of_halves.per_observation()
    errors = map_terms(
        partial(_squared_error_between_halves, pairs_per_half=pairs_per_half), by_pair
    )
    # The smaller training sets have another variance, and its error is in proportion to it.
    variance = totals.per_observation().variance.mean(axis=0)
    variance_of_halves = by_pair.variance.mean(axis=0)
    ratio = variance / np.where(variance_of_halves > 0, variance_of_halves, np.inf)
    return errors._replace(variance=errors.variance * ratio**2)


def error_bound_of_data_set(totals: Totals) -> Decomposition:
    """Bound `errors_of_data_set` by the spread of single pairs, where halves are too small."""
    return map_terms(partial(np.var, axis=0), totals.per_observation())
