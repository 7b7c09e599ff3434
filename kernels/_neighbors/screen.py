"""What every screen offers to the planner."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .._runtime import Array, jit
from .segment import Segment
from .selection import Found


class Bound(NamedTuple):
    """Turns a distance D into a *ceiling*, ``(scale * D) ** power * growth``.

    A screen gives each pair a *low*, which it promises to be at most the ceiling of their distance.
    """

    scale: float
    power: float
    growth: float


@jit(inline=True)
def raised(base: float, power: float) -> float:
    """Give ``base ** power``, without a library call for the usual powers."""
    return base * base if power == 2 else base if power == 1 else base**power


@jit(inline=True)
def ceiling_of(bound: Bound, distance: float) -> float:
    """Give the highest low of any row within a distance."""
    if distance == -math.inf:
        return distance
    return raised(bound.scale * distance, bound.power) * bound.growth


class Allowance(NamedTuple):
    """What the rows that get past a screen may cost, before the next screen is the better bet."""

    at_once: float
    by_the_end: float

    def after(self, share: float) -> float:
        """Give the allowance once a share of the search is done."""
        return self.at_once + share * self.by_the_end


UNLIMITED = Allowance(math.inf, 0.0)


@dataclass(frozen=True, eq=False)
class Offer:
    """A screen that applies to some rows, and its prices, in the units of `costs`."""

    name: str
    build: Callable[[Segment, int], "Screen"]  # on those rows or a sample, with so many threads
    query: float  # for each query, if no row got past it
    overhead: float = 0  # for each batch
    selecting: float = 1  # times what `costs.selecting` asks for each query: more if blunt
    price: float = 0  # of building it
    lasts: bool = True  # whether there is memory to keep it, or each batch pays the price again
    streams: bool = True  # whether it can search with nothing built and kept
    trial: float | None = None  # what a trial costs beyond its sample; None if it needs none


class Screen(ABC):
    """Rows, arranged so that most of them can be discarded cheaply."""

    is_kept = True  # whether its price has been paid for good

    @classmethod
    @abstractmethod
    def offers(cls, segment: Segment) -> Iterator[Offer]:
        """Say whether it applies to a surveyed segment, in what forms, and at what prices."""

    @abstractmethod
    def search(
        self, queries: Array, found: Found, n_threads: int, allowance: Allowance = UNLIMITED
    ) -> float:
        """Fill a list for each query, and price the work that depended on the data.

        If that outgrows the allowance, stop and give infinity: the lists are then worthless.
        """

    def can_join(self, n_threads: int) -> bool:
        """Say whether `join` would beat `search`."""
        return False

    def join(self, found: Found, n_threads: int, allowance: Allowance = UNLIMITED) -> float:
        """Do as `search` with the rows as the queries, but compute each pair only once."""
        raise NotImplementedError

    def keep(self, n_threads: int) -> None:  # noqa: B027
        """Do once what each search would otherwise repeat."""

    def forecast(self, probes: Array, radii: Array, n_rows: int, k: int) -> float:
        """Estimate what `search` gives for a query among `n_rows`, of which these are a sample.

        `radii` holds each probe's k-th distance among all of them.
        """
        raise NotImplementedError
