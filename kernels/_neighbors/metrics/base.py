"""The class that every metric extends."""

from typing import Any, ClassVar

from ..._runtime import Array, Once
from ..exact.distance import Formula, make_formula
from ..exact.minkowski import NO_WEIGHTS
from ..transform import Transform


class Metric:
    """Says which exact distance to use, and what searchers may assume about it.

    By default they assume nothing. So a subclass that defines only `distance_kind` gives right
    answers, by comparing each query with every row. `make_transform` lets searchers skip rows.
    """

    min_distance: ClassVar[float] = 0.0
    # Whether the distance between transformed rows is only a lower bound on the true one.
    transform_underestimates: ClassVar[bool] = False
    # Whether `preprocess` changes the rows, which it does in a dense float64 copy.
    preprocesses: ClassVar[bool] = False
    # Whether `InvertedIndex` has a bound for this distance. If not, sparse rows are made dense.
    suits_inverted_index: ClassVar[bool] = False
    takes_nan = False

    def __init__(self, p: float = 2.0, parameters: Array = NO_WEIGHTS) -> None:
        # The Minkowski power of the distance between transformed rows. The planner also takes the
        # time of one exact distance to be that of this power.
        self.p = p
        self.parameters = parameters  # a flat float64 array, which the distance function receives

    def distance_kind(self) -> int:
        """Give one of the kinds in ``exact/distance.py``."""
        raise NotImplementedError

    @Once
    def formula(self) -> Formula:
        """The exact distance, in the form that kernels take."""
        return make_formula(self.distance_kind(), self.p, self.parameters)

    def check(self, rows: Any) -> None:
        """Raise ValueError if new rows or queries lie outside the metric's domain."""

    def preprocess(self, rows: Array) -> Array:
        """Give dense rows or queries in the form that the distance and the searchers read."""
        return rows

    def make_transform(self, sample: Array) -> Transform | None:
        """Fit the transform for screening to a float64 sample, or give None to screen nothing."""
        return None
