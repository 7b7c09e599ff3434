"""What every screen offers to the index and the planner."""

from abc import ABC, abstractmethod

from .._runtime import Array
from .metrics import Metric
from .selection import Found, empty_found


class Screen(ABC):
    """Training rows, arranged so that most of them can be discarded cheaply."""

    description: str

    def __init__(self, rows: Array, metric: Metric) -> None:
        self.rows, self.metric = rows, metric

    @abstractmethod
    def search(self, queries: Array, found: Found, n_threads: int) -> None:
        """Fill a list for each row of `queries`, which is float64 and C-contiguous."""

    @abstractmethod
    def cost(self, effort: float, n_rows: int, k: int) -> float:
        """Estimate the nanoseconds on one core for a query that takes a given `Found.effort`."""

    @abstractmethod
    def forecast(self, probes: Array, radii: Array, n_rows: int, k: int) -> float:
        """Estimate the effort among `n_rows`, of which these are a sample in scattered order.

        `radii` holds each probe's k-th distance among all of them.
        """

    def _effort_within(self, probes: Array, radii: Array) -> float:
        found = empty_found(len(probes), 1, radii)
        self.search(probes, found, 1)
        return float(found.effort.mean())
