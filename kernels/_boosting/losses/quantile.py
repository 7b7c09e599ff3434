"""The pinball loss, whose best prediction is the quantile `alpha`."""

from collections.abc import Sequence

import numpy as np

from ..._runtime import Array, jit
from .interface import Loss, LossData, LossKernels
from .links import IDENTITY
from .numerics import interpolated_quantile, lowest_quantile, repeat_counts


@jit()
def _gradients(data: LossData, start: int, stop: int) -> None:
    alpha, slope_at_zero = data.parameters
    y = data.y[start:stop]
    scores = data.scores[0, start:stop]
    gradients = data.gradients[0, start:stop]
    hessians = data.hessians[0, start:stop]
    losses = data.losses[start:stop]
    for i in range(y.size):
        residual = y[i] - scores[i]
        slope = slope_at_zero
        if residual > 0:
            slope = alpha
        elif residual < 0:
            slope = alpha - 1
        gradients[i] = -slope
        hessians[i] = 1.0  # the loss has no curvature, so the tree fits the gradients' means
        losses[i] = residual * slope


@jit()
def _leaf_value(data: LossData, start: int, stop: int) -> float:
    alpha, _ = data.parameters
    return lowest_quantile(data.residuals[start:stop], data.residual_weights[start:stop], alpha)


class Quantile(Loss):
    """A residual costs `alpha` times its size if it is positive, and otherwise ``1 - alpha``."""

    name = "quantile"
    link = IDENTITY
    predicts_mean = False

    def quantile_to_cover(self) -> float | None:
        """Give `alpha`."""
        return self.alpha

    def starting_scores(self, y: Array, weights: Array) -> Array:
        """Give the quantile."""
        return np.array([interpolated_quantile(y, weights, self.alpha)])

    def parameters(self, y: Array, weights: Array) -> Sequence[float]:
        """Give `alpha`, and the slope of the loss where a prediction is exactly right.

        That slope is `alpha`, as in scikit-learn, unless several targets equal the starting score.
        If those all pulled one way, no split could tell them from the rows that really do.
        """
        is_at_start = y == interpolated_quantile(y, weights, self.alpha)
        if repeat_counts(weights)[is_at_start].sum() > 1.5:
            return self.alpha, 0.0
        return self.alpha, self.alpha

    def kernels(self, n_scores: int) -> LossKernels:
        """Give the gradients, and for a leaf the quantile of its residuals."""
        return LossKernels(_gradients, leaf_value=_leaf_value)

    def held_out_loss(self, y: Array, scores: Array, weights: Array) -> float:
        """Give the mean pinball loss."""
        residuals = y - scores[:, 0]
        slopes = np.where(residuals < 0, self.alpha - 1, self.alpha)
        return float(np.average(residuals * slopes, weights=weights))
