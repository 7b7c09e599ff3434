"""The log-loss of two classes, with one score, or of more, with a score for each."""

import math

import numpy as np

from ..._runtime import Array, jit
from .interface import Loss, LossData, LossKernels
from .links import LOGIT, log_probabilities
from .numerics import fast_exp, fast_log1p


@jit(inline=True)
def _hessian(gradient: float) -> float:
    """Give ``p (1 - p)``. The size of the gradient is either p or 1 - p."""
    size = abs(gradient)
    return size * (1 - size) + 1e-16


@jit()
def _two_class_gradients(data: LossData, start: int, stop: int) -> None:
    offset = data.offsets[0]
    y = data.y[start:stop]
    scores = data.scores[0, start:stop]
    gradients = data.gradients[0, start:stop]
    hessians = data.hessians[0, start:stop]
    losses = data.losses[start:stop]
    for i in range(y.size):
        sign = 2 * y[i] - 1
        margin = sign * (scores[i] + offset)  # the log-odds of the row's own class
        odds = fast_exp(-abs(margin))  # of the less likely class, so that they cannot overflow
        wrong_probability = (odds if margin > 0 else 1.0) / (1 + odds)
        gradients[i] = -sign * wrong_probability
        hessians[i] = _hessian(wrong_probability)
        losses[i] = fast_log1p(odds) + (0.0 if margin > 0 else -margin)


@jit()
def _many_class_gradients(data: LossData, start: int, stop: int) -> None:
    """Go through the classes one at a time, so that the loops over the rows vectorise."""
    n_classes = data.offsets.size
    y = data.y[start:stop]
    highest = data.residuals[start:stop]  # each row's highest score
    totals = data.residual_weights[start:stop]  # the denominator of its softmax
    for i in range(y.size):
        highest[i] = -math.inf
        totals[i] = 0.0
    for label in range(n_classes):
        scores = data.scores[label, start:stop]
        offset = data.offsets[label]
        for i in range(y.size):
            highest[i] = max(highest[i], scores[i] + offset)
    for label in range(n_classes):
        scores = data.scores[label, start:stop]
        numerators = data.gradients[label, start:stop]
        offset = data.offsets[label]
        for i in range(y.size):
            numerators[i] = fast_exp(scores[i] + offset - highest[i])
            totals[i] += numerators[i]
    for label in range(n_classes):
        gradients = data.gradients[label, start:stop]
        hessians = data.hessians[label, start:stop]
        for i in range(y.size):
            gradients[i] = gradients[i] / totals[i] - (y[i] == label)
            hessians[i] = _hessian(gradients[i])
    for i in range(y.size):
        own_score = data.scores[int(y[i]), start + i] + data.offsets[int(y[i])]
        data.losses[start + i] = highest[i] + (math.log(totals[i]) - own_score)


class LogLoss(Loss):
    """Minus the logarithm of the probability of a row's own class."""

    name = "log_loss"
    link = LOGIT
    max_newton_step = 10.0  # in log-odds. The hessians of a rare class are close to zero

    def starting_scores(self, y: Array, weights: Array) -> Array:
        """Give the log-odds of the second of two classes, or each class's centred log-share."""
        class_weights = np.bincount(y, weights / weights.max())
        logs = np.log(np.maximum(class_weights, 1e-300))
        if len(logs) == 2:
            return np.diff(logs)
        return logs - logs.mean()

    def kernels(self, n_scores: int) -> LossKernels:
        """Give the gradients for so many scores."""
        if n_scores == 1:
            return LossKernels(_two_class_gradients)
        return LossKernels(_many_class_gradients)

    def held_out_loss(self, y: Array, scores: Array, weights: Array) -> float:
        """Give the mean log-loss."""
        by_class = np.asfortranarray(scores)  # in which NumPy sums over a few classes faster
        own = log_probabilities(by_class)[np.arange(len(y)), y]
        return float(-np.average(own, weights=weights))
