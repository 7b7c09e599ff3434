"""The Poisson deviance, for counts. Its best prediction is the mean, which is never negative."""

import math

import numpy as np

from ..._runtime import Array, jit
from .interface import Loss, LossData, LossKernels
from .links import LOG
from .numerics import weighted_mean


@jit()
def _gradients(data: LossData, start: int, stop: int) -> None:
    y = data.y[start:stop]
    scores = data.scores[0, start:stop]
    gradients = data.gradients[0, start:stop]
    hessians = data.hessians[0, start:stop]
    losses = data.losses[start:stop]
    for i in range(y.size):
        mean = math.exp(scores[i])
        gradients[i] = mean - y[i]
        hessians[i] = mean
        losses[i] = mean - y[i]
        if y[i] > 0:
            losses[i] += y[i] * (math.log(y[i]) - scores[i])


class Poisson(Loss):
    """Half the Poisson deviance of the prediction ``exp(score)``."""

    name = "poisson"
    link = LOG
    # The step is y / mean - 1, where log(y / mean) would be right, and so can be far too long.
    max_newton_step = 1.0

    def check_targets(self, y: Array) -> None:
        """Refuse negative targets."""
        if (y < 0).any():
            raise ValueError(
                f"loss='poisson' needs targets that are not negative, but y holds {y.min()}. "
                "Use loss='squared_error' for such targets."
            )

    def starting_scores(self, y: Array, weights: Array) -> Array:
        """Give the logarithm of the mean."""
        mean = weighted_mean(y, weights)
        if mean == 0:
            raise ValueError(
                "loss='poisson' needs a positive target, but every training target is 0."
            )
        return np.log([mean])

    def kernels(self, n_scores: int) -> LossKernels:
        """Give the gradients. The leaves take Newton steps."""
        return LossKernels(_gradients)

    def held_out_loss(self, y: Array, scores: Array, weights: Array) -> float:
        """Give half the mean deviance."""
        log_means = scores[:, 0]
        log_y = np.log(y, where=y > 0, out=np.zeros(len(y)))
        losses = np.exp(log_means) - y + y * (log_y - log_means)
        return float(np.average(losses, weights=weights))
