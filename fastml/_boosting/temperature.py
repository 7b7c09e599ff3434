"""Temperature scaling (Guo et al., 2017): finds the T for which ``softmax(scores / T)`` fits."""

import math
from typing import NamedTuple

import numpy as np

from ..kernels._runtime import Array

_MIN_TEMPERATURE = 1e-3
_MAX_TEMPERATURE = 1e150
_MAX_ITERATIONS = 100
_TOLERANCE = 1e-3  # relative to the temperature
_MAX_BISECTION_FACTOR = 30  # the most by which one bisection may multiply or divide it


class LabeledScores(NamedTuple):
    """A classifier's scores of some rows, with the truth about those rows."""

    scores: Array  # (n_rows, n_classes)
    codes: Array  # the column of each row's true class
    weights: Array


class _ShiftedScores(NamedTuple):
    """Scores less each row's highest. The softmax stays the same, and cannot overflow."""

    of_classes: Array  # (n_classes, n_rows), since NumPy is slow to reduce a short last axis
    of_true_class: Array
    weights: Array  # which sum to 1


def effective_rows(weights: Array) -> float:
    """Count rows. A weight above 1 repeats its row, but small weights do not make rows fewer."""
    with np.errstate(over="ignore"):
        return max(float(weights.sum()), len(weights))


def log_loss(labeled: LabeledScores, temperature: float) -> float:
    """Give the weighted mean log-loss at a temperature."""
    shifted = _shifted(labeled)
    with np.errstate(under="ignore"):
        log_normalizers = np.log(np.exp(shifted.of_classes / temperature).sum(axis=0))
        return float(shifted.weights @ (log_normalizers - shifted.of_true_class / temperature))


def best_temperature(labeled: LabeledScores, start: float = 1.0) -> float:
    """Give the temperature with the least log-loss.

    The loss is convex in 1 / T, and least where the expected score under the softmax equals the
    true class's score, on average. Newton's method finds that point. Wherever a step would leave
    the interval that is known to hold it, the interval is bisected instead.
    """
    shifted = _shifted(labeled)
    # As in Platt scaling, one row's worth of weight moves to the second-best class. Otherwise rows
    # without any error would ask for a temperature of zero.
    second_best = np.partition(shifted.of_classes, -2, axis=0)[-2]
    smoothing = second_best / (effective_rows(labeled.weights) + 2)
    target_score = shifted.weights @ (shifted.of_true_class + smoothing)

    low = _MIN_TEMPERATURE
    high = _MAX_TEMPERATURE
    temperature = start
    for _ in range(_MAX_ITERATIONS):
        with np.errstate(all="ignore"):
            slope, curvature = _loss_derivatives(shifted, target_score, temperature)
            newton_temperature = temperature / (1 - slope / curvature)
        if slope > 0:  # the probabilities are too confident
            low = temperature
        else:
            high = temperature
        if abs(slope) <= _TOLERANCE * curvature or high < (1 + _TOLERANCE) * low:
            break
        if low < newton_temperature < high:
            temperature = float(newton_temperature)
        else:
            temperature = _bisected(temperature, low, high)
    return temperature


def _shifted(labeled: LabeledScores) -> _ShiftedScores:
    scores = np.array(labeled.scores.T, order="C")
    scores -= scores.max(axis=0)
    weights = labeled.weights / labeled.weights.max()
    of_true_class = scores[labeled.codes, np.arange(len(weights))]
    return _ShiftedScores(scores, of_true_class, weights / weights.sum())


def _loss_derivatives(
    shifted: _ShiftedScores, target_score: Array, temperature: float
) -> tuple[Array, Array]:
    """Give the first two derivatives of the loss by a factor on ``scores / temperature``, at 1."""
    logits = shifted.of_classes / temperature
    probabilities = np.exp(logits)
    probabilities /= probabilities.sum(axis=0)
    means = np.einsum("cr,cr->r", probabilities, logits)
    variances = np.einsum("cr,cr,cr->r", probabilities, logits, logits) - means**2
    slope = shifted.weights @ means - target_score / temperature
    return slope, shifted.weights @ variances


def _bisected(temperature: float, low: float, high: float) -> float:
    """Move towards the geometric middle of the interval, which at first is far too high."""
    middle = math.sqrt(low * high)
    lowest = temperature / _MAX_BISECTION_FACTOR
    highest = temperature * _MAX_BISECTION_FACTOR
    return float(np.clip(middle, lowest, highest))
