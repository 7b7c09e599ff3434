"""Chooses among a segment's screens, as one decides between renting and buying.

Each screen offers itself at a price, and the planner only compares. It moves to a screen once that
would have paid for itself over the queries so far, the batch in hand included. So a few queries
wait for nothing to be built, and a large batch gets what pays within it.

A search may cost only so much more than its fallback would. Beyond that it is given up, and its
screen is set aside for a while.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from .._runtime import Lock
from . import costs
from .candidates import Batch, Candidate
from .exact.direct import Direct
from .scan.sweep import sweep
from .screen import UNLIMITED, Allowance, Screen
from .segment import Segment
from .selection import NO_RADII, Found
from .tree.search import TREE
from .trial import Trial, fee_of

_TRIAL_SHARE = 0.08  # of the time spent so far, the most that one trial may take
_LONG_ODDS = 6  # times its fee, which a trial must stand to win in a call that may be the last
_SMALL_BYTES = 8 << 20
_MIN_GAIN = 0.1  # as a share of the present cost, below which a move is not worth its risk
_PREPARED_BATCH, _FOR_EVER = 256, 1e12  # queries and batches, for which `prepare` chooses
_n_plans = itertools.count()  # in this process


class _Plan(NamedTuple):
    """For how long, and for what batches, the present choice stands without a new comparison."""

    until: float = 0
    sizes: range = range(0)
    fallback: Candidate | None = None


class Planner:
    """Holds a segment and the screens that it has earned."""

    def __init__(self, segment: Segment, algorithm: str, n_threads: int) -> None:
        self._segment, self._algorithm, self._is_surveyed = segment, algorithm, False
        self._candidates = [Candidate(offer, segment) for offer in Direct.offers(segment)]
        (self._current,), self._plan = self._candidates, _Plan()
        self._clock = self._moved_at = 0.0  # in the prices of all searches so far
        self._n_batches = 0  # since it moved
        # A first call, which may be the only one, holds no large copy of the rows.
        self._is_reused, self._is_small = False, segment.matrix.nbytes <= _SMALL_BYTES
        self._is_settled = False  # whether nothing more is to be built
        self._forced: Candidate | None = None
        self._lock = Lock()
        if algorithm == "kd_tree":
            self._survey()
            self._forced = next((c for c in self._candidates if c.offer.name == TREE), None)
        if self._forced:
            self._forced.is_tried = self._is_settled = True
            self._move_to(self._forced, False, n_threads)

    @property
    def description(self) -> str:
        """Name the screen in use."""
        return self._current.offer.name

    def search(self, batch: Batch, found: Found) -> None:
        """Fill a list for each query of a batch."""

        def run(screen: Screen, allowance: Allowance) -> float:
            return screen.search(batch.queries, found, batch.n_threads, allowance)

        while not self._attempt(batch, run):
            pass
        self._is_reused |= batch.size == batch.n_waiting

    def join(self, batch: Batch, found: Found) -> bool:
        """Do as `search` for the rows themselves, each pair once; say whether a screen could."""

        def run(screen: Screen, allowance: Allowance) -> float | None:
            can_join = screen.can_join(batch.n_threads)
            return screen.join(found, batch.n_threads, allowance) if can_join else None

        return self._attempt(batch, run)

    def prepare(self, k: int, n_threads: int) -> None:
        """Build the best screen whatever its price, and no other from then on."""
        with self._lock:
            if not self._is_settled:
                self._survey()
                self._is_reused, no_queries = True, self._segment.matrix[:0]
                batch = Batch(no_queries, _PREPARED_BATCH, 0, k, NO_RADII, n_threads)
                self._compare(batch, _FOR_EVER)
                self._is_settled = True

    def _attempt(self, batch: Batch, run: Callable[[Screen, Allowance], float | None]) -> bool:
        """Run the best screen, outside the lock; say whether it finished."""
        with self._lock:
            is_planned = self._clock < self._plan.until and batch.n_waiting in self._plan.sizes
            if batch.radii.size or not is_planned:
                self._replan(batch)
            chosen, screen, fallback = self._current, self._current.screen, self._plan.fallback
        assert screen is not None
        work = run(screen, chosen.allowance(batch, fallback) if fallback else UNLIMITED)
        if work is None:
            return False
        with self._lock:
            if fallback and not chosen.learn(batch, work, fallback, self._clock):
                self._plan = _Plan()
            self._n_batches += 1
            self._clock += chosen.cost(batch) if work < math.inf else 0
        return work < math.inf

    def _replan(self, batch: Batch) -> None:
        n_chunks, matrix = batch.n_waiting / batch.size, self._segment.matrix
        spent = self._clock + n_chunks * self._current.cost(batch)
        is_hurried = next(_n_plans) == 0 and spent < costs.FIRST_ANSWER and not sweep.is_compiled
        if (
            spent > 2 * (costs.surveying(*matrix.shape) + costs.reading(matrix.nbytes))
            and not is_hurried
        ):
            self._survey()
        if not self._is_settled:
            as_long = (self._clock - self._moved_at) / self._current.cost(batch)
            n_chunks += min(as_long, self._n_batches)  # one odd batch does not stand for them all
        self._compare(batch, n_chunks)

    def _survey(self) -> None:
        if not self._is_surveyed:
            segment = self._segment = self._segment.surveyed()
            offers = [o for o in segment.offers() if self._algorithm != "brute" or o.name != TREE]
            self._candidates = [Candidate(offer, segment) for offer in offers]
            self._current, self._is_surveyed = self._candidates[-1], True

    def _usable(self) -> list[Candidate]:
        usable = [c for c in self._candidates if c.is_usable(self._clock)]
        return [c for c in usable if c.screen or c.offer.streams] if self._is_settled else usable

    def _compare(self, batch: Batch, n_chunks: float) -> None:
        """Move to the screen with the lowest bill for so many chunks, and find its fallback."""
        if not self._is_settled:
            self._give_trials(batch, n_chunks)

        def bill(candidate: Candidate) -> float:
            favour = 1 - _MIN_GAIN if candidate is self._current else 1
            return 0 if candidate is self._forced else favour * candidate.bill(batch, n_chunks)

        usable = self._usable()
        best = min(usable, key=bill)
        keeps = (self._is_reused or self._is_small) and not self._is_settled
        try:
            self._move_to(best, keeps, batch.n_threads)
        except MemoryError:  # such as for a mapped file that is larger than memory
            best.offer = replace(best.offer, lasts=False)
            best.suspended_until = 0 if best.screen else math.inf
            self._compare(batch, n_chunks)
            return
        surer = (c for c in usable[usable.index(best) + 1 :] if c.offer.streams)
        sizes = range(0) if best.price else range(batch.size // 2 + 1, 2 * batch.size)
        fallback = min(surer, key=lambda other: other.bill(batch), default=None)
        self._plan = _Plan(1.25 * self._clock, sizes, fallback)

    def _give_trials(self, batch: Batch, n_chunks: float) -> None:
        """Try each screen that could repay its trial, and its price, on the kindest data."""
        trial = None
        for candidate in self._candidates:
            if candidate.offer.trial is None or candidate.is_tried:
                continue
            to_beat = min(other.bill(batch, n_chunks) for other in self._usable())
            fee = fee_of(candidate.offer, self._segment, batch.n_threads)
            stake = fee if self._is_reused else _LONG_ODDS * fee
            could_pay = candidate.bill(batch, n_chunks) + stake < (1 - _MIN_GAIN) * to_beat
            if could_pay and fee <= _TRIAL_SHARE * to_beat:
                trial = trial or Trial(self._segment, batch)
                candidate.excess = trial.forecast(candidate.offer) - candidate.selecting(batch)
                candidate.is_tried = True

    def _move_to(self, candidate: Candidate, keeps: bool, n_threads: int) -> None:
        keeps = keeps and candidate.offer.lasts
        if candidate.price and (keeps or not candidate.offer.streams):
            self._plan = _Plan()  # in case the building is interrupted
            for other in self._candidates:  # there is memory for one
                if other is not candidate:
                    other.screen = None
        candidate.screen = candidate.screen or candidate.offer.build(self._segment, n_threads)
        if keeps:
            candidate.screen.keep(n_threads)
        if candidate is not self._current:
            self._current, self._moved_at, self._n_batches = candidate, self._clock, 0
