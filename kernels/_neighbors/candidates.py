"""A screen's offer, what has been learned about it, and what it would charge for a batch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from .._runtime import Array
from . import costs
from .screen import Allowance, Offer, Screen
from .segment import Segment

_FAILURE = 1.2  # times the cost of the fallback
_SUSPENSION = 10  # batches, for which a screen that failed is set aside
_MEMORY = 50  # queries, which what was known of a screen counts as beside what is seen


class Batch(NamedTuple):
    """Queries that are searched together."""

    queries: Any
    size: int
    n_waiting: int  # these, and the rest of the call's
    k: int  # with radii, the length of a list as far as is known
    radii: Array
    n_threads: int


@dataclass(eq=False)
class Candidate:
    """One way to search a segment."""

    offer: Offer
    segment: Segment
    excess: float = 0  # what a query costs beyond the offer and `selecting`
    is_tried: bool = False
    screen: Screen | None = None
    suspended_until: float = 0

    @property
    def price(self) -> float:
        """Give what is still to be paid for good."""
        is_paid = self.screen is not None and self.screen.is_kept
        return self.offer.price if self.offer.lasts and not is_paid else 0

    def is_usable(self, now: float) -> bool:
        """Say whether its cost is known, and it has not failed of late."""
        return (self.offer.trial is None or self.is_tried) and self.suspended_until <= now

    def selecting(self, batch: Batch) -> float:
        """Price what a query takes on kind data, beyond the offer."""
        segment = self.segment
        n_rows = batch.k if batch.radii.size else segment.n_distinct  # a radius never falls
        perfect = costs.selecting(n_rows, batch.k, segment.metric.p, segment.n_features)
        return self.offer.selecting * perfect

    def cost(self, batch: Batch) -> float:
        """Price the search of one chunk, apart from building what lasts."""
        offer = self.offer
        query = offer.query + max(self.selecting(batch) + self.excess, 0)
        return offer.overhead + batch.size * query + (0 if offer.lasts else offer.price)

    def bill(self, batch: Batch, n_chunks: float = 1) -> float:
        """Price some chunks, and whatever must be built for them."""
        return n_chunks * self.cost(batch) + self.price

    def allowance(self, batch: Batch, fallback: "Candidate") -> Allowance:
        """Allow for what is expected, and for what the fallback would cost on top."""
        expected = batch.size * (self.selecting(batch) + max(self.excess, 0))
        gain = max(fallback.bill(batch) - self.cost(batch), 0)
        return Allowance(1.5 * expected + gain / 4, expected + gain)

    def learn(self, batch: Batch, work: float, fallback: "Candidate", now: float) -> bool:
        """Note the work that a search reported, and say whether it was worth doing this way."""
        before, otherwise = self.excess, fallback.bill(batch)
        seen = work / batch.size - (0 if batch.radii.size else self.selecting(batch))
        self.excess += (seen - before) * batch.size / (batch.size + _MEMORY)
        if self.cost(batch) <= _FAILURE * otherwise:
            return True
        # Later queries may suit it again, so the failure is forgotten in time.
        self.excess, self.suspended_until = before, now + _SUSPENSION * otherwise
        return False
