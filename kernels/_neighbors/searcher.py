"""The interface that every searcher has, and the plan in which it states its costs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._runtime import Array, jit
from .collectors import Collector
from .table import Table


class Bound(NamedTuple):
    """Converts a distance D to a screen's own units: ``(scale * D) ** power * growth``.

    That value is the *threshold* of D. A screen computes a *lower bound* for each pair of a query
    and a row, which is at most the threshold of their distance. So a row whose lower bound exceeds
    the threshold of the current radius can be skipped.
    """

    scale: float
    power: float
    growth: float  # at least 1; it covers relative rounding errors


@jit(inline=True)
def fast_power(base: float, power: float) -> float:
    """Give ``base ** power``, without a library call for the usual powers."""
    if power == 2:
        return base * base
    if power == 1:
        return base
    return base**power


@jit(inline=True)
def threshold_of(bound: Bound, distance: float) -> float:
    """Give the highest lower bound that a row within a distance can have."""
    if distance == -math.inf:
        return distance
    return fast_power(bound.scale * distance, bound.power) * bound.growth


def should_give_up(cost: float, budget: float, share_done: float) -> bool:
    """Say whether a search spends its budget too fast. It gets a third of it in advance."""
    return cost > budget * (1 / 3 + share_done)


@dataclass(frozen=True)
class Plan:
    """A searcher that applies to a table, with its costs in the units of `costs`."""

    name: str  # as `describe_search` shows it
    build: Callable[[Table, int], "Searcher"]  # takes the table or a sample, and n_threads
    per_query: float  # if no row passed the screen
    per_call: float = 0
    collect_factor: float = 1  # multiplies `costs.collecting`; higher for a looser screen
    per_displaced: float = 0  # for each row that a list takes and later drops
    setup: float = 0  # 0 once it has been paid
    can_keep: bool = True  # whether there is memory to keep what it sets up
    can_stream: bool = True  # whether it can search with nothing kept, by setting up in each call
    # If `per_query` depends on the data, a trial on a sample must measure it first. This is what
    # the trial costs, apart from setting up the sample. It is None if no trial is outstanding.
    trial_cost: float | None = None


class Searcher(ABC):
    """One way to find the neighbours of queries among the rows of a table."""

    @classmethod
    @abstractmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Yield a plan for each form in which this searcher applies to a table, if any."""

    @abstractmethod
    def search(
        self, queries: Any, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query, and give the cost of the rows that passed the screen.

        A searcher that `should_give_up` stops and gives infinity. The lists are then invalid.
        """

    def keep(self, n_threads: int) -> None:  # noqa: B027
        """Set up, once and for all, what each search would otherwise repeat."""

    def forecast(self, queries: Array, radii: Array, n_rows: int, k: int) -> float:
        """Estimate what `search` gives for one query among `n_rows`, of which these are a sample.

        `radii` holds each query's k-th distance among all the rows. Only a searcher whose plan
        has a `trial_cost` needs this method.
        """
        raise NotImplementedError
