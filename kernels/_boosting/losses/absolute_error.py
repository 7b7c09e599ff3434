"""The absolute error, whose best prediction is the median."""

from .quantile import Quantile


class AbsoluteError(Quantile):
    """Half the size of the residual, which is the pinball loss of the median."""

    name = "absolute_error"

    def __init__(self, alpha: float) -> None:
        super().__init__(alpha=0.5)

    def quantile_to_cover(self) -> float | None:
        """Give None: this loss is chosen for its small errors, and promises no cover."""
        return None
