"""Distances that come from outside: from a function, or as the queries themselves."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from ..._runtime import Array
from .plain import Metric


class Foreign(Metric):
    """A metric whose ``measure(queries, rows)`` yields consecutive blocks of their distances."""

    least = -math.inf

    def __init__(self, measure: Callable[[Any, Any], Iterator[Array]], takes_nan: bool) -> None:
        super().__init__()
        self.measure, self.takes_nan = measure, takes_nan


class Precomputed(Metric):
    """A query is its distances to all the rows, or as a row of a sparse graph to some of them."""
