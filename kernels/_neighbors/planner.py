"""Chooses the screen for ``algorithm="auto"``, as one decides between renting and buying.

A model starts with the full scan, which costs little to prepare. Another screen is looked at only
once the queries so far, with the batch in hand, cost more than building it would, and far more
than the look. The look runs a few queries through that screen on a sample of the rows. It is built
if it would have paid for itself by then. So a one-off prediction does not wait for a screen that
it cannot use.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from .._runtime import Array, plain
from . import costs
from .axes import principal_axes
from .codes import MAX_FEATURES, CodeScan, fit_grid
from .floats import FloatScan
from .metrics import Metric
from .packing import Frame, fit_frame, scattered
from .projection import ProjectedScan
from .screen import Screen
from .selection import Found, empty_found
from .terms import EXPANSIONS, term_for
from .tree import TreeScreen

_N_PROBES = 24
_SAMPLE_SHARE = 24
_MIN_SAMPLE = 1024
_PATIENCE = 1.5  # how many times a screen's price is spent before it is looked at
_CURIOSITY = 0.04  # the share of the time spent so far that a look may take
_MIN_GAIN = 0.9
_FAILURE = 1.5  # times the full scan's cost
_TREE_ALWAYS_WINS = 4  # features
_COMPONENTS = (15, 31, 63, 127)  # with the residual, whole numbers of cache lines


@dataclass(eq=False)
class _Option:
    """A screen that could be built."""

    make: Callable[[Array, int], Screen]  # from rows and a number of threads
    price: float  # of building it
    setup: float = 0  # the part of that price which a look pays in full
    least_cost: float = 0  # of a query, on the kindest data
    cost: float | None = None  # of a query, once looked at


class Planner:
    """Holds a model's screens. Not thread-safe: the index calls it under a lock."""

    def __init__(self, rows: Array, metric: Metric, algorithm: str, n_threads: int) -> None:
        self._rows, self._metric = rows, metric
        frame = fit_frame(rows, metric, term_for(metric.p)[1], n_threads)
        self._tree = _tree(rows, metric, frame)
        self._options: list[_Option] = []
        self._n_queries = 0
        self._n_sampled = min(max(len(rows) // _SAMPLE_SHARE, _MIN_SAMPLE), len(rows))
        # The full scan stays beside a screen that leans on the data, for queries unlike it.
        self._fallback: Screen
        if algorithm == "kd_tree" and self._tree:
            self._fallback = self._tree.make(rows, n_threads)
        else:
            self._fallback = scan = FloatScan(rows, metric, frame, n_threads)
            if algorithm not in ("brute", "kd_tree"):
                self._options = [self._tree] if self._tree else []
                self._options += _scans(rows, metric, frame, scan, n_threads)
        self.screen = self._fallback
        self._cost: float | None = None

    def choose(self, queries: Array, k: int, n_threads: int) -> Screen:
        """Give the screen for a batch, building a better one first if that now pays."""
        self._n_queries += len(queries)
        if self._options:
            self._upgrade(queries, k, n_threads)
        return self.screen

    def review(self, screen: Screen, found: Found, rest: Array, n_threads: int) -> Screen:
        """Give the screen for the `rest` of a batch, seeing how `screen` did on a part of it."""
        n_rows, k = len(self._rows), found.indices.shape[1]
        if found.effort.sum() < 2 * found.indices.size:  # the usual case, settled without pricing
            return screen
        cost = screen.cost(found.effort.mean(), n_rows, k)
        scanning = self._fallback.cost(max(k, found.n_within.mean()), n_rows, k)
        if cost < _FAILURE * scanning:
            return screen
        if screen is not self._fallback:  # unless it was chosen because the scan is worse still
            return self._fallback if (self._cost or 0) < scanning else screen
        if screen is self.screen and self._options:  # time is being spent faster than was thought
            self._cost = cost
            if len(rest):
                self._upgrade(rest, k, n_threads)
            return self.screen
        return screen

    def _upgrade(self, queries: Array, k: int, n_threads: int) -> None:
        cost = self._cost or self.screen.cost(k, len(self._rows), k)
        due = [option for option in self._options if self._is_due(option, cost, n_threads)]
        if due:
            cost = self._cost = self._look(due, queries, k, n_threads) or cost

        def saving(option: _Option) -> float:
            return self._n_queries * (_MIN_GAIN * cost - (option.cost or math.inf)) - option.price

        best = max(self._options, key=saving)
        if saving(best) > 0:
            self.screen, self._cost = best.make(self._rows, n_threads), best.cost
            self._n_queries = len(queries)
            if best is self._tree:  # there is no memory for both
                self._fallback, self._options = self.screen, []
        to_beat = _MIN_GAIN * (self._cost or cost)
        self._options = [option for option in self._options if (option.cost or 0) < to_beat]

    def _needs_no_look(self, option: _Option) -> bool:
        return option is self._tree and self._rows.shape[1] <= _TREE_ALWAYS_WINS

    def _is_due(self, option: _Option, query_cost: float, n_threads: int) -> bool:
        spent = self._n_queries * query_cost
        if option.cost is not None or spent < _PATIENCE * option.price:
            return False
        if option.least_cost >= _MIN_GAIN * query_cost:
            return False
        trial = option.setup + (option.price - option.setup) * self._n_sampled / len(self._rows)
        looking = trial + n_threads * costs.LOOKING + _N_PROBES * query_cost
        return looking < _CURIOSITY * spent or self._needs_no_look(option)

    def _look(self, due: list[_Option], queries: Array, k: int, n_threads: int) -> float | None:
        """Estimate what a query costs with each option; return what it costs now, if measured."""
        n_rows, n_features = self._rows.shape
        if self._tree and any(map(self._needs_no_look, due)):
            term = term_for(self._metric.p)[0]
            self._tree.cost = costs.searching_tree(term, n_rows, n_features, 16, k)
            self._options = [self._tree]
            return None

        picked = scattered(n_rows, self._n_sampled + _N_PROBES)
        sample = self._rows[picked[-max(len(picked) - _N_PROBES, 1) :]]
        if len(queries) >= _N_PROBES:
            probes = plain(queries[scattered(len(queries), _N_PROBES)], np.float64)
        else:  # training rows stand in; each finds itself too
            probes, k = plain(self._rows[picked[:_N_PROBES]], np.float64), min(k + 1, n_rows)
        nearest = empty_found(len(probes), k)
        self.screen.search(probes, nearest, n_threads)
        radii = nearest.distances[:, -1].copy()
        for option in due:
            trial = option.make(sample, n_threads)
            option.cost = trial.cost(trial.forecast(probes, radii, n_rows, k), n_rows, k)
        return self.screen.cost(nearest.effort.mean(), n_rows, k)


def every_screen(rows: Array, metric: Metric, n_threads: int = 1) -> Iterator[Screen]:
    """Build each screen that could be chosen for some rows, whether or not it would pay."""
    frame = fit_frame(rows, metric, term_for(metric.p)[1], n_threads)
    scan = FloatScan(rows, metric, frame, n_threads)
    yield scan
    options = _tree(rows, metric, frame), *_scans(rows, metric, frame, scan, n_threads)
    for option in filter(None, options):
        yield option.make(rows, n_threads)


def _tree(rows: Array, metric: Metric, frame: Frame) -> _Option | None:
    if frame.scale == 0 or metric.cosine:
        return None
    price = costs.building_tree(*rows.shape)
    return _Option(lambda some, n_threads: TreeScreen(some, metric, frame, n_threads), price)


def _scans(
    rows: Array, metric: Metric, frame: Frame, scan: FloatScan, n_threads: int
) -> list[_Option]:
    """List the other scans that suit a metric and a shape."""
    term = term_for(metric.p)[0]
    if frame.scale == 0 or term not in EXPANSIONS:
        return []

    def subtracting(some: Array, n_threads: int) -> Screen:
        expanding = scan if some is rows else FloatScan(some, metric, frame, n_threads)
        return expanding.by_differences()

    by_differences = _Option(
        subtracting, costs.LOOKING, least_cost=costs.scanning(term, *rows.shape)
    )
    if metric.p == 1:
        return [by_differences, *_codes(rows, metric, frame)]
    return [by_differences, *_projections(rows, metric, frame, n_threads)]


def _codes(rows: Array, metric: Metric, frame: Frame) -> Iterator[_Option]:
    n_rows, n_features = rows.shape
    grid = cache(lambda: fit_grid(rows, frame))

    def coded(rows: Array, n_threads: int) -> Screen:
        return CodeScan(rows, metric, grid(), n_threads)

    if 8 <= n_features < MAX_FEATURES:
        setup = costs.fitting_grid(n_features)
        yield _Option(coded, setup + costs.building_codes(n_rows, n_features), setup)


def _projections(rows: Array, metric: Metric, frame: Frame, n_threads: int) -> Iterator[_Option]:
    n_rows, n_features = rows.shape
    counts = [count for count in _COMPONENTS if 3 * (count + 1) <= n_features]
    axes = cache(lambda: principal_axes(rows, frame, counts[-1], n_threads))

    def projected(count: int, rows: Array, n_threads: int) -> Screen:
        return ProjectedScan(rows, metric, frame, axes()[:count], n_threads)

    for count in counts:
        setup = costs.finding_axes(n_features, counts[-1])
        price = setup + costs.building_projection(n_rows, n_features, count)
        yield _Option(partial(projected, count), price, setup)
