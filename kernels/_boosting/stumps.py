"""Turns the best split of a presorted table into a stump on the original values."""

import math
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._jit import jit
from .criteria import MULTILABEL
from .presort import ROW, Presorted
from .reweighting import OWN, tally_cells
from .stump_search import NO_SPLIT, TOLERANCE, Split, StumpSearch, Weighted


@jit(inline=True)
def _first_heaviest(weights: Array) -> int:
    most = 0.0
    for weight in weights:
        most = max(most, weight)
    label = 0
    while weights[label] < most - TOLERANCE:
        label += 1
    return label


@jit()
def _majorities(cells: Array) -> tuple[int, int]:
    return _first_heaviest(cells[0, OWN]), _first_heaviest(cells[1, OWN])


@jit()
def _mark_mistakes(goes_right: Array, labels: Array, left: int, right: int, out: Array) -> None:
    for row in range(labels.size):
        out[row] = labels[row] != (right if goes_right[row] else left)


@jit()
def _partition(order: Array, n_left: int, n_present: int, missing_left: bool, out: Array) -> None:
    for i in range(order.size):
        out[np.uint32(order[i] & ROW)] = i >= n_left if i < n_present else not missing_left


class FittedStump(NamedTuple):
    """A split, and what it does to the training rows."""

    feature: int
    threshold: float
    missing_left: bool
    goes_right: Array
    cells: Array  # as in `reweighting`, with the sides as the groups

    def majorities(self) -> tuple[int, int]:
        """Give the heaviest class on the left and on the right; among ties, the lowest."""
        return _majorities(self.cells)

    def mistakes(self, labels: Array, left: int, right: int) -> Array:
        """Say which rows are wrong when the sides vote for `left` and `right`."""
        wrong = np.empty_like(self.goes_right)
        _mark_mistakes(self.goes_right, labels, left, right, wrong)
        return wrong


class StumpFitter:
    """Fits stumps to ``X[rows]``, presorted as `table`, while the caller changes `weights`."""

    def __init__(
        self,
        X: Array,
        rows: Array | None,
        table: Presorted,
        labels: Array,
        n_classes: int,
        weights: Array,
        criterion: int,
        n_threads: int,
    ) -> None:
        self.labels, self.weights = labels, weights
        self._X, self._rows, self._table, self._n_classes = X, rows, table, n_classes
        n_channels = 2 * n_classes if criterion == MULTILABEL else max(n_classes, 2)
        weighted = Weighted(labels, weights, np.empty(n_channels), criterion)
        self._search = StumpSearch(table, weighted, n_threads)

    def fit(self) -> FittedStump:
        """Find the best stump under the current weights."""
        split, table = self._search.best(), self._table
        goes_right = np.zeros(len(self.labels), np.bool_)
        if split.n_left == NO_SPLIT:  # every feature is constant, so all rows share one leaf
            cells = tally_cells(self.weights, goes_right, self.labels, self._n_classes)
            return FittedStump(0, math.inf, True, goes_right, cells)

        n_present = int(table.starts[split.feature, table.n_bins[split.feature]])
        missing_left = split.missing_left
        _partition(table.order[split.feature], split.n_left, n_present, missing_left, goes_right)
        cells = tally_cells(self.weights, goes_right, self.labels, self._n_classes)
        if n_present == len(self.labels):  # with none to learn from, NaN joins the heavier side
            missing_left = bool(cells[0].sum() > 0.5 - TOLERANCE)
        threshold = self._threshold(split) if split.n_left < n_present else math.inf
        return FittedStump(split.feature, threshold, missing_left, goes_right, cells)

    def _threshold(self, split: Split) -> float:
        entries = self._table.order[split.feature, split.n_left - 1 : split.n_left + 1].tolist()
        rows = (entry & ROW if self._rows is None else self._rows[entry & ROW] for entry in entries)
        low, high = (float(self._X[row, split.feature]) for row in rows)
        middle = low / 2 + high / 2
        return middle if low <= middle < high else low  # adjacent floats have no middle
