"""The boosting rules: from a learner's mistakes to its vote and the next round's weights.

`weights` is shaped (n_rows, 1), or (n_rows, n_classes) for AdaBoost.MH, sums to 1, and is updated
in place. A rule returns None for a learner that is no better than chance.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..kernels._arrays import Array
from ..kernels._boosting.reweighting import OTHER, OWN, reweight, tally_cells
from ..kernels._boosting.stump_search import TOLERANCE
from ..kernels._boosting.stumps import FittedStump

_EPSILON = float(np.finfo(np.float64).eps)  # stands in for an error of 0, to keep votes finite


class Round(NamedTuple):
    """What one round adds to the ensemble."""

    learner: Any
    weight: float
    error: float
    normalizer: float


def initial_weights(sample_weight: Array, n_columns: int = 1) -> Array:
    """Spread a total weight of 1 in proportion to `sample_weight`."""
    weights = np.repeat(sample_weight[:, np.newaxis], n_columns, axis=1)
    weights /= weights.max()  # first, so that the sum cannot overflow
    weights /= weights.sum()
    return weights


class DiscreteRule:
    """Textbook AdaBoost for two classes, and SAMME for more. A vote is 2 alpha."""

    def __init__(self, weights: Array, labels: Array, n_classes: int, learning_rate: float) -> None:
        self._weights, self._labels, self._n_classes = weights, labels, n_classes
        self._learning_rate = learning_rate
        self._total_vote = 0.0

    def play(self, learner: Any, wrong: Array) -> Round | None:
        """Give a vote to a learner that errs on the rows marked `wrong`."""
        n_classes = self._n_classes
        cells = tally_cells(self._weights, wrong, self._labels, n_classes)
        right_weight, wrong_weight = map(sum, cells[:, OWN].tolist())
        error = wrong_weight / (right_weight + wrong_weight)
        if error > 0 and error >= 1 - 1 / n_classes - TOLERANCE:
            return None
        odds = (1 - error) / max(error, _EPSILON) * max(n_classes - 1, 1)
        vote = self._learning_rate * math.log(odds)
        if error == 0:  # a perfect learner outvotes all before it
            vote += self._total_vote
        self._total_vote += vote
        exponents = np.empty_like(cells)
        exponents[0], exponents[1] = -vote / 2, vote / 2
        return Round(
            learner, vote, error, reweight(self._weights, wrong, self._labels, cells, exponents)
        )


def play_real(
    stump: FittedStump, weights: Array, labels: Array, smoothing: float, learning_rate: float
) -> Round | None:
    """Apply Schapire and Singer's rule; the round's learner is the votes of the two sides."""
    cells, is_multilabel = stump.cells, weights.shape[1] > 1
    if is_multilabel:
        positive, negative = cells[:, OWN], cells[:, OTHER]
    else:
        positive, negative = cells[:, OWN, 1:], cells[:, OWN, :1]
    error = float(np.minimum(positive, negative).sum())
    if error >= 0.5 - TOLERANCE:
        return None
    if error == 0:
        smoothing = min(smoothing, _EPSILON)
    votes = (np.log(positive + smoothing) - np.log(negative + smoothing)) / 2
    steps, exponents = learning_rate * votes, np.zeros_like(cells)
    if is_multilabel:
        exponents[:, OWN], exponents[:, OTHER] = -steps, steps
    else:
        exponents[:, OWN, 1:], exponents[:, OWN, :1] = -steps, steps
    normalizer = reweight(weights, stump.goes_right, labels, cells, exponents)
    return Round(votes if is_multilabel else votes[:, 0], learning_rate, error, normalizer)
