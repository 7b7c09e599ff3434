"""Pictures of what the estimators measure. Needs the ``plot`` extra.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from .._host.extras import needs_extra

with needs_extra("plot"):
    from ._boosting import boosting_error, margin_distribution
    from ._space import contrast_curve, decision_regions
    from ._terms import bias_variance_curve, learning_curve

__all__ = [
    "bias_variance_curve",
    "boosting_error",
    "contrast_curve",
    "decision_regions",
    "learning_curve",
    "margin_distribution",
]
