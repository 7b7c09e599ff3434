"""Plots of bias and variance, boosting, decision regions and distance contrast.

Each function draws on `ax`, or on a new figure, and returns the axes. Needs the ``plot`` extra.
"""

from .._host.extras import needs_extra

with needs_extra("plot"):
    from ._bias_variance import bias_variance_curve, learning_curve
    from ._boosting import boosting_error, margin_distribution
    from ._space import contrast_curve, decision_regions

__all__ = [
    "bias_variance_curve",
    "boosting_error",
    "contrast_curve",
    "decision_regions",
    "learning_curve",
    "margin_distribution",
]
