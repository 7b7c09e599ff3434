"""Turns the levels of a category into statistics of the target.

A level's statistic is how far the mean target of its rows lies from that of all rows. It is shrunk
towards 0, which is also what a level that was never seen gets.

A tree that saw a mean which includes a row's own target would trust that mean far too much. So the
statistics are *cross-fitted*: the training rows are split into folds, and the rows of each fold get
statistics from the other folds alone. Later rows get those of all the training rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...kernels._runtime import Array

N_FOLDS = 5
_PRIOR_WEIGHT = 10.0  # each level is given so many more rows, whose target is the overall mean
_MAX_CLASSES = 32  # with a statistic each
_SIGNIFICANT_BITS = 24
# These keep every sum finite.
_MAX_WEIGHT = 1e50
_MAX_TARGET = 1e200


class Summary(NamedTuple):
    """The quantities whose means describe a level."""

    names: list[str]
    # Takes the rows' weights, and gives each quantity for each row. A row of weight zero has no
    # effect on the others' quantities.
    quantities: Callable[[Array], list[Array]]


def summary_of_mean(y: Array) -> Summary:
    """Describe a level by its mean target."""
    return Summary(["mean"], lambda weights: [y.clip(-_MAX_TARGET, _MAX_TARGET)])


def summary_of_ranks(y: Array, quantile: float | None) -> Summary:
    """Describe a level by its mean rank, which outliers cannot sway.

    For a quantile, add the share of its rows above the overall one. Two levels with the same centre
    may differ in that.
    """
    _, positions = np.unique(y, return_inverse=True)

    def quantities(weights: Array) -> list[Array]:
        shares = np.bincount(positions, weights) / weights.sum()
        ranks = (shares.cumsum() - shares / 2)[positions]
        if quantile is None:
            return [ranks]
        return [ranks, ranks > quantile]

    names = ["mean rank"] if quantile is None else ["mean rank", "share above the quantile"]
    return Summary(names, quantities)


def summary_of_classes(codes: Array, labels: Array) -> Summary:
    """Describe a level by the share of each class in it.

    Many classes are laid out in a square, each of whose rows and columns gets one share.
    """
    n_classes = len(labels)
    if n_classes <= _MAX_CLASSES:
        described = range(n_classes)[-1:] if n_classes <= 2 else range(n_classes)
        names = [f"share of {labels[code]}" for code in described]
        members = [codes == code for code in described]
    else:
        side = math.ceil(math.sqrt(n_classes))
        members = [codes // side == row for row in range(math.ceil(n_classes / side))]
        members += [codes % side == column for column in range(side)]
        names = [f"share of class set {number}" for number in range(len(members))]
    return Summary(names, lambda weights: members)


class CrossFitter:
    """Computes the statistics of any category column of one set of training rows."""

    def __init__(self, summary: Summary, weights: Array, fold_of_row: Array) -> None:
        self.names = summary.names
        self.weights = weights / max(weights.max() / _MAX_WEIGHT, 1.0)
        self._summary = summary
        self._fold_of_row = fold_of_row

    def of_all_rows(self, columns: list[Array], n_codes: list[int]) -> list[Array]:
        """Give, for each column of codes, a table with a row of statistics for each code."""
        return self._tables(columns, n_codes, self.weights)

    def cross_fitted(self, columns: list[Array], n_codes: list[int]) -> list[Array]:
        """Give, for each column of codes, each training row's statistics from the other folds."""
        tables_by_fold = []
        for fold in range(N_FOLDS):
            weights = np.where(self._fold_of_row == fold, 0.0, self.weights)
            tables_by_fold.append(self._tables(columns, n_codes, weights))
        tables_by_column = zip(*tables_by_fold, strict=True)
        return [
            np.stack(tables)[self._fold_of_row, codes]
            for tables, codes in zip(tables_by_column, columns, strict=True)
        ]

    def _tables(self, columns: list[Array], n_codes: list[int], weights: Array) -> list[Array]:
        tables = [np.zeros((size, len(self.names))) for size in n_codes]
        if not tables or not weights.any():  # all the rows may be in one fold
            return tables
        for position, quantity in enumerate(self._summary.quantities(weights)):
            deviations = weights * (quantity - np.average(quantity, weights=weights))
            for table, codes in zip(tables, columns, strict=True):
                table[:, position] = np.bincount(codes, deviations, len(table))
        for table, codes in zip(tables, columns, strict=True):
            table /= np.bincount(codes, weights, len(table))[:, np.newaxis] + _PRIOR_WEIGHT
        return [rounded(table) for table in tables]


def rounded(values: Array) -> Array:
    """Drop the last bits, so that no tree splits two levels by the rounding errors of sums."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.rint(np.ldexp(fractions, _SIGNIFICANT_BITS)), exponents - _SIGNIFICANT_BITS)
