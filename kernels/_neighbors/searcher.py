"""The one interface of every way to search a table, and how it states its costs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._runtime import Array, jit
from .collectors import Collector
from .table import Table


class Bound(NamedTuple):
    """Turns a distance D into a *threshold*, ``(scale * D) ** power * growth``.

    Screening gives each pair a *lower bound*, which is at most the threshold of their distance.
    """

    scale: float
    power: float
    growth: float


@jit(inline=True)
def raised(base: float, power: float) -> float:
    """Give ``base ** power``, without a library call for the usual powers."""
    return base * base if power == 2 else base if power == 1 else base**power


@jit(inline=True)
def threshold_of(bound: Bound, distance: float) -> float:
    """Give the highest lower bound of any row within a distance."""
    if distance == -math.inf:
        return distance
    return raised(bound.scale * distance, bound.power) * bound.growth


def is_over(cost: float, budget: float, done: float) -> bool:
    """Say whether a search that has `done` a share of its work had better give up."""
    return cost > budget * (1 / 3 + done)


@dataclass(frozen=True)
class Plan:
    """A searcher that applies to a table, and what it takes, in the units of `costs`."""

    name: str
    build: Callable[[Table, int], "Searcher"]  # on that table or a sample, with so many threads
    per_query: float  # if no row passed
    per_call: float = 0
    collecting: float = 1  # times what `costs.collecting` asks for each query: more if it is blunt
    per_displaced: float = 0  # for each row that a list takes, only to drop it later
    setup: float = 0
    lasts: bool = True  # whether there is memory to keep what it sets up
    streams: bool = True  # whether it can search with nothing kept, by setting up in each call
    trial: float | None = None  # the cost of a trial beyond its sample; None if it needs none


class Searcher(ABC):
    """Rows, arranged so that most of them can be ruled out cheaply."""

    @classmethod
    @abstractmethod
    def plans(cls, table: Table) -> Iterator[Plan]:
        """Say whether it applies to a table, in what forms, and at what cost."""

    @abstractmethod
    def search(
        self, queries: Any, collector: Collector, n_threads: int, budget: float = math.inf
    ) -> float:
        """Fill a list for each query, and give the cost of the rows that passed.

        If that `is_over` the budget, stop and give infinity: the lists are then worthless.
        """

    def keep(self, n_threads: int) -> None:  # noqa: B027
        """Set up once what each search would otherwise repeat."""

    def forecast(self, probes: Array, radii: Array, n_rows: int, k: int) -> float:
        """Estimate what `search` gives for a query among `n_rows`, of which these are a sample.

        `radii` holds each probe's k-th distance among all of them.
        """
        raise NotImplementedError
