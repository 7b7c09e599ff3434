"""The metrics whose distances are computed outside the kernels. `ExternalSearcher` reads them."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from ..._runtime import Array
from .base import Metric


class Foreign(Metric):
    """A metric from another library, or a user's function.

    ``measure(queries, rows)`` yields their distance matrix, for a block of queries at a time.
    """

    min_distance = -math.inf

    def __init__(self, measure: Callable[[Any, Any], Iterator[Array]], takes_nan: bool) -> None:
        super().__init__()
        self.measure = measure
        self.takes_nan = takes_nan


class Precomputed(Metric):
    """Each query is a row of distances: to all the rows, or in a sparse graph to some of them."""
