"""The gamma deviance, for positive targets whose noise grows with their size, such as costs."""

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
        log_ratio = math.log(y[i]) - scores[i]
        ratio = math.exp(log_ratio)
        gradients[i] = 1 - ratio
        hessians[i] = ratio
        losses[i] = ratio - 1 - log_ratio


class Gamma(Loss):
    """Half the gamma deviance of the prediction ``exp(score)``, whose best value is the mean."""

    name = "gamma"
    link = LOG
    # The step is 1 - mean / y, where log(y / mean) would be right, and so can be far too long.
    max_newton_step = 1.0

    def check_targets(self, y: Array) -> None:
        """Refuse targets that are not positive."""
        if (y <= 0).any():
            raise ValueError(
                f"loss='gamma' needs positive targets, but y holds {y.min()}. "
                "Use loss='poisson' if they can be zero, or else loss='squared_error'."
            )

    def starting_scores(self, y: Array, weights: Array) -> Array:
        """Give the logarithm of the mean."""
        return np.log([weighted_mean(y, weights)])

    def kernels(self, n_scores: int) -> LossKernels:
        """Give the gradients. The leaves take Newton steps."""
        return LossKernels(_gradients)

    def held_out_loss(self, y: Array, scores: Array, weights: Array) -> float:
        """Give half the mean deviance."""
        log_ratios = np.log(y) - scores[:, 0]
        return float(np.average(np.expm1(log_ratios) - log_ratios, weights=weights))
