"""The Huber loss: squared for ordinary residuals, and linear for outliers.

As in scikit-learn, the change from one to the other is at `delta`, the quantile `alpha` of the
residuals' sizes. It is found anew for each round (Friedman, 2001, section 4.4).
"""

from collections.abc import Sequence

import numpy as np

from ..._runtime import Array, jit
from .interface import Loss, LossData, LossKernels
from .links import IDENTITY
from .numerics import interpolated_quantile, lowest_quantile

_ALPHA = 0  # positions in `LossData.parameters`
_DELTA = 1


@jit()
def _update_delta(data: LossData, start: int, stop: int) -> None:
    """Rows that are predicted exactly are left out, or mostly zero targets would make it zero."""
    n_inexact = 0
    for row in range(start, stop):
        size = abs(data.y[row] - data.scores[0, row])
        if size > 0:
            data.residuals[n_inexact] = size
            data.residual_weights[n_inexact] = data.weights[row]
            n_inexact += 1
    if n_inexact:
        sizes = data.residuals[:n_inexact]
        weights = data.residual_weights[:n_inexact]
        data.parameters[_DELTA] = lowest_quantile(sizes, weights, data.parameters[_ALPHA])


@jit()
def _gradients(data: LossData, start: int, stop: int) -> None:
    delta = data.parameters[_DELTA]
    y = data.y[start:stop]
    scores = data.scores[0, start:stop]
    gradients = data.gradients[0, start:stop]
    hessians = data.hessians[0, start:stop]
    losses = data.losses[start:stop]
    for i in range(y.size):
        residual = y[i] - scores[i]
        clipped = min(max(residual, -delta), delta)
        gradients[i] = -clipped
        hessians[i] = 1.0  # an outlier has no curvature, so the tree fits the gradients' means
        losses[i] = clipped * (residual - clipped / 2)


@jit()
def _leaf_value(data: LossData, start: int, stop: int) -> float:
    """Take one step from the median towards the minimum of the loss."""
    delta = data.parameters[_DELTA]
    residuals = data.residuals[start:stop]
    weights = data.residual_weights[start:stop]
    median = lowest_quantile(residuals, weights, 0.5)
    total = 0.0
    total_weight = 0.0
    for i in range(residuals.size):
        total += weights[i] * min(max(residuals[i] - median, -delta), delta)
        total_weight += weights[i]
    return median + total / total_weight


class Huber(Loss):
    """Half the squared residual up to `delta`, and a straight line beyond."""

    name = "huber"
    link = IDENTITY
    predicts_mean = False

    def starting_scores(self, y: Array, weights: Array) -> Array:
        """Give the median."""
        return np.array([interpolated_quantile(y, weights, 0.5)])

    def parameters(self, y: Array, weights: Array) -> Sequence[float]:
        """Give `alpha`, and room for `delta`."""
        return self.alpha, 0.0

    def kernels(self, n_scores: int) -> LossKernels:
        """Give all three."""
        return LossKernels(_gradients, leaf_value=_leaf_value, start_round=_update_delta)

    def held_out_loss(self, y: Array, scores: Array, weights: Array) -> float:
        """Give the mean loss, with the `delta` of these residuals."""
        sizes = np.abs(y - scores[:, 0])
        if not sizes.any():
            return 0.0
        delta = np.quantile(sizes, self.alpha, weights=weights * (sizes > 0), method="inverted_cdf")
        clipped = np.minimum(sizes, delta)
        return float(np.average(clipped * (sizes - clipped / 2), weights=weights))
