"""Chooses among a segment's screens, as one decides between renting and buying.

Each screen offers itself at a price, and the planner only compares. It moves to a screen once that
would have paid for itself over the queries so far, the batch in hand included. So a few queries
wait for nothing to be built, and a large batch gets what pays within it.

A search may cost only so much more than its fallback would. Beyond that it is given up, and its
screen is set aside for a while.
"""

import math
import os
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from .._runtime import CHUNK_BYTES, Array
from . import costs
from .exact.direct import Direct
from .screen import UNLIMITED, Allowance, Offer, Screen
from .segment import Segment
from .selection import NO_RADII, Found
from .tree.search import TREE
from .trial import Trial, sampled_share

_TRIAL_SHARE = 0.08  # of the time spent so far, the most that one trial may take
_MIN_GAIN = 0.1  # as a share of the present cost, below which a move is not worth its risk
_FAILURE = 1.2  # times the cost of the fallback
_SUSPENSION = 10  # batches, for which a screen that failed is set aside
_MEMORY = 50  # queries, which what was known of a screen counts as beside what is seen
_BATCH = 256  # queries, for which `prepare` chooses

_planners: "weakref.WeakSet[Planner]" = weakref.WeakSet()


class Batch(NamedTuple):
    """Queries that wait for an answer. The first `size` of them are searched together."""

    queries: Array
    size: int
    k: int  # with radii, the length of a list as far as is known
    radii: Array
    n_threads: int


@dataclass(eq=False)
class _Candidate:
    """An offer, and what has been learned about it."""

    offer: Offer
    excess: float | None  # of a query over the offer and a perfect selection; None until tried
    screen: Screen | None = None
    suspended_until: float = 0

    @property
    def price(self) -> float:
        return 0 if self.screen and self.screen.is_kept else self.offer.price


class _Plan(NamedTuple):
    """How long the present choice stands without another comparison."""

    until: float
    batch_sizes: range
    fallback: _Candidate | None


_NO_PLAN = _Plan(0.0, range(0), None)


def _candidates(offers: Iterable[Offer]) -> list[_Candidate]:
    return [_Candidate(offer, 0.0 if offer.look is None else None) for offer in offers]


class Planner:
    """Holds a segment and the screens that it has earned."""

    def __init__(self, segment: Segment, algorithm: str, n_threads: int) -> None:
        self._segment, self._algorithm, self._is_surveyed = segment, algorithm, False
        self._candidates = _candidates(Direct.offers(segment))
        (self._current,) = self._candidates
        self._clock = self._moved_at = 0.0  # in the prices of all searches so far
        self._may_keep, self._is_settled = False, False
        self._plan = _NO_PLAN
        self.unlock()
        _planners.add(self)
        if algorithm == "kd_tree":
            self._survey()
            for candidate in self._candidates:
                if candidate.offer.name == TREE:
                    candidate.excess, self._is_settled = 0.0, True
                    self._move_to(candidate, True, n_threads)

    def unlock(self) -> None:
        """Start with a new lock, since a forked child lacks the thread that held the old one."""
        self._lock = threading.Lock()

    @property
    def description(self) -> str:
        """Name the screen in use."""
        return self._current.offer.name

    def search(self, batch: Batch, found: Found) -> None:
        """Fill a list for each of the first queries of a batch."""
        queries, cost = batch.queries[: batch.size], math.inf
        while cost == math.inf:
            with self._lock:
                candidate, screen, allowance = self._choose(batch)
            cost = screen.search(queries, found, batch.n_threads, allowance)
            with self._lock:
                self._learn(candidate, batch, cost)
        # A first call, which may be the only one, holds no large copy of the rows.
        is_small = self._segment.matrix.nbytes <= CHUNK_BYTES
        self._may_keep |= is_small or batch.size == len(batch.queries)

    def join(self, batch: Batch, found: Found) -> bool:
        """Do as `search` for the rows themselves, each pair once; say whether the screen could."""
        with self._lock:
            candidate, screen, allowance = self._choose(batch)
        if not screen.can_join(batch.n_threads):
            return False
        cost = screen.join(found, batch.n_threads, allowance)
        with self._lock:
            self._learn(candidate, batch, cost)
        return cost < math.inf

    def prepare(self, k: int, n_threads: int) -> None:
        """Build the best screen whatever its price, and no other from then on."""
        with self._lock:
            if self._is_settled:
                return
            self._survey()
            batch = Batch(self._segment.matrix[:0], _BATCH, k, NO_RADII, n_threads)
            self._try(batch, math.inf)
            best = min(self._usable(), key=lambda candidate: self._cost(candidate, batch))
            self._move_to(best, True, n_threads)
            self._is_settled, self._plan = True, _NO_PLAN

    def _survey(self) -> None:
        if not self._is_surveyed:
            self._segment = self._segment.surveyed()
            found = _candidates(self._segment.offers())
            allowed = [c for c in found if self._algorithm != "brute" or c.offer.name != TREE]
            self._candidates, self._current, self._is_surveyed = allowed, allowed[-1], True

    def _usable(self) -> list[_Candidate]:
        return [
            c for c in self._candidates if c.excess is not None and c.suspended_until <= self._clock
        ]

    def _selecting(self, batch: Batch) -> float:
        segment = self._segment
        n_rows = batch.k if batch.radii.size else segment.n_distinct  # a radius never falls
        return costs.selecting(n_rows, batch.k, segment.metric.p, segment.n_features)

    def _cost(self, candidate: _Candidate, batch: Batch) -> float:
        """Price the search of one chunk, apart from building what lasts."""
        offer = candidate.offer
        query = max(offer.selecting * self._selecting(batch) + (candidate.excess or 0), 0)
        return (
            offer.overhead
            + batch.size * (offer.query + query)
            + (0 if offer.lasts else offer.price)
        )

    def _bill(self, candidate: _Candidate, batch: Batch, n_chunks: float) -> float:
        return n_chunks * self._cost(candidate, batch) + (
            candidate.price if candidate.offer.lasts else 0
        )

    def _try(self, batch: Batch, n_chunks: float) -> None:
        """Give a trial to each screen that could repay it, and its price, on the kindest data."""
        trial, share = None, sampled_share(self._segment)
        for candidate in self._candidates:
            offer = candidate.offer
            if offer.look is None or candidate.excess is not None:
                continue
            best = min(
                self._usable(), key=lambda other: self._bill(other, batch, min(n_chunks, 1e9))
            )
            spent, kindest = n_chunks * self._cost(best, batch), self._cost(candidate, batch)
            gain = n_chunks * ((1 - _MIN_GAIN) * self._cost(best, batch) - kindest)
            fee = offer.look + share * offer.price + batch.n_threads * 4 * costs.STARTING_SCAN
            if gain + best.price > offer.price + fee and fee <= _TRIAL_SHARE * spent:
                trial = trial or Trial(
                    self._segment, batch.queries, batch.k, batch.radii, batch.n_threads
                )
                candidate.excess = trial.forecast(offer) - self._selecting(batch)

    def _move_to(self, candidate: _Candidate, keeps: bool, n_threads: int) -> None:
        keeps = keeps and candidate.offer.lasts
        if candidate.price and (keeps or candidate.offer.look is not None):
            for other in self._candidates:  # there is memory for one
                if other.offer.price and other is not candidate:
                    other.screen = None
        candidate.screen = candidate.screen or candidate.offer.build(self._segment, n_threads)
        if keeps:
            candidate.screen.keep(n_threads)
        if candidate is not self._current:
            self._current, self._moved_at = candidate, self._clock

    def _replan(self, batch: Batch) -> None:
        n_ahead = len(batch.queries) / batch.size
        spent = self._clock + n_ahead * self._cost(self._current, batch)
        segment = self._segment
        if spent > 2 * costs.surveying(*segment.matrix.shape) + 2 * costs.reading(
            segment.matrix.nbytes
        ):
            self._survey()
        n_chunks = n_ahead
        if not self._is_settled:
            n_chunks += (self._clock - self._moved_at) / self._cost(self._current, batch)
            self._try(batch, n_chunks)

        def bill(candidate: _Candidate) -> float:
            if self._algorithm == "kd_tree" and candidate.offer.name == TREE:
                return 0
            favour = 1 - _MIN_GAIN if candidate is self._current else 1
            return favour * self._bill(candidate, batch, n_chunks)

        usable = self._usable()
        if self._is_settled:  # only what is built, and scans that need nothing built
            usable = [
                c for c in usable if c.screen or (c.offer.name != TREE and c.offer.look is None)
            ]
        best = min(usable, key=bill)
        try:
            self._move_to(best, self._may_keep and not self._is_settled, batch.n_threads)
        except MemoryError:  # such as for a mapped file that is larger than memory
            if best is self._candidates[-1]:
                raise
            best.offer = replace(best.offer, lasts=False)
            best.suspended_until = 0 if best.screen else math.inf
            return self._replan(batch)
        surer = [c for c in usable[usable.index(best) + 1 :] if c.offer.look is None]
        fallback = min(surer, key=lambda other: self._bill(other, batch, 1), default=None)
        sizes = range(batch.size // 2 + 1, 2 * batch.size) if not best.price else range(0)
        self._plan = _Plan(1.25 * self._clock, sizes, fallback)

    def _choose(self, batch: Batch) -> tuple[_Candidate, Screen, Allowance]:
        valid_until, sizes, _ = self._plan
        if self._clock >= valid_until or len(batch.queries) not in sizes or batch.radii.size:
            self._replan(batch)
        current, fallback = self._current, self._plan.fallback
        assert current.screen is not None
        if fallback is None:
            return current, current.screen, UNLIMITED
        expected = batch.size * (self._selecting(batch) + max(current.excess or 0, 0))
        gain = max(self._bill(fallback, batch, 1) - self._cost(current, batch), 0)
        return current, current.screen, Allowance(2 * expected + gain / 2, expected + gain)

    def _learn(self, candidate: _Candidate, batch: Batch, cost: float) -> None:
        fallback, before = self._plan.fallback or self._candidates[-1], candidate.excess or 0
        if cost:
            seen = cost / batch.size - (0 if batch.radii.size else self._selecting(batch))
            candidate.excess = before + (seen - before) * batch.size / (batch.size + _MEMORY)
        spent, otherwise = self._cost(candidate, batch), self._bill(fallback, batch, 1)
        if cost and spent > _FAILURE * otherwise:  # other queries may suit it again
            candidate.excess, candidate.suspended_until = (
                before,
                self._clock + _SUSPENSION * otherwise,
            )
            self._plan = _NO_PLAN
        self._clock += spent if cost < math.inf else 0


def _unlock_after_fork() -> None:
    for planner in _planners:
        planner.unlock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_after_fork)
