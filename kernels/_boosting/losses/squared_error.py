"""The squared error, whose best prediction is the mean."""

import numpy as np

from ..._runtime import Array, jit
from .interface import Loss, LossData, LossKernels
from .links import IDENTITY
from .numerics import weighted_mean


@jit()
def _gradients(data: LossData, start: int, stop: int) -> None:
    y = data.y[start:stop]
    scores = data.scores[0, start:stop]
    gradients = data.gradients[0, start:stop]
    hessians = data.hessians[0, start:stop]
    losses = data.losses[start:stop]
    for i in range(y.size):
        residual = y[i] - scores[i]
        gradients[i] = -residual
        hessians[i] = 1.0
        losses[i] = residual * residual / 2


class SquaredError(Loss):
    """Half the squared residual."""

    name = "squared_error"
    link = IDENTITY

    def starting_scores(self, y: Array, weights: Array) -> Array:
        """Give the mean."""
        return np.array([weighted_mean(y, weights)])

    def kernels(self, n_scores: int) -> LossKernels:
        """Give the gradients alone, since the Newton step is exact."""
        return LossKernels(_gradients)

    def held_out_loss(self, y: Array, scores: Array, weights: Array) -> float:
        """Give half the mean squared error."""
        return float(np.average((y - scores[:, 0]) ** 2 / 2, weights=weights))
