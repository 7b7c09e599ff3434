"""Chooses the screen for ``algorithm="auto"``, as one decides between renting and buying.

A model starts with the full scan, which costs little to prepare. Another screen is looked at only
once the queries so far, with the batch in hand, cost more than building it would. The look runs a
few queries through that screen on a sample of the rows. It is built if it would have paid for
itself by then. So a one-off prediction does not wait for a screen that it cannot use.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from .._arrays import Array, plain
from . import costs
from .codes import MAX_FEATURES, CodeScan, fit_grid
from .floats import FloatScan
from .metrics import Metric
from .packing import Frame, fit_frame, scattered
from .projection import ProjectedScan, principal_axes
from .screen import Screen
from .selection import Found, empty_found
from .terms import term_for
from .tree import TreeScreen

_N_PROBES = 24
_SAMPLE_SHARE = 24
_MIN_SAMPLE = 1024
_PATIENCE = 1.5  # how many times a screen's price is spent before it is looked at
_MIN_GAIN = 0.9
_TREE_ALWAYS_WINS = 4  # features
_COMPONENTS = (15, 31, 63, 127)  # with the residual, whole numbers of cache lines


@dataclass(eq=False)
class _Option:
    """A screen that could be built."""

    make: Callable[[Array, int], Screen]  # from rows and a number of threads
    price: float  # of building it
    cost: float | None = None  # of a query, once looked at


class Planner:
    """Holds a model's screens. Not thread-safe: the index calls it under a lock."""

    def __init__(self, rows: Array, metric: Metric, algorithm: str, n_threads: int) -> None:
        self._rows, self._metric = rows, metric
        frame = fit_frame(rows, metric, term_for(metric.p)[1], n_threads)
        self._tree = _tree(rows, metric, frame)
        self._options: list[_Option] = []
        self._n_queries = 0
        # The full scan stays beside a screen that leans on the data, for queries unlike it.
        self.fallback: Screen
        if algorithm == "kd_tree" and self._tree:
            self.fallback = self._tree.make(rows, n_threads)
        else:
            self.fallback = scan = FloatScan(rows, metric, frame, n_threads)
            if algorithm not in ("brute", "kd_tree"):
                self._options = list(filter(None, [self._tree, *_scans(rows, metric, frame, scan)]))
        self.screen = self.fallback
        self._cost: float | None = None

    def choose(self, queries: Array, k: int, n_threads: int) -> Screen:
        """Give the screen for a batch, building a better one first if that now pays."""
        if not self._options:
            return self.screen
        n_rows = len(self._rows)
        self._n_queries += len(queries)
        cost = self._cost or self.screen.cost(k, n_rows, k)
        spent = self._n_queries * cost / _PATIENCE - _N_PROBES * cost
        due = [option for option in self._options if option.cost is None and option.price < spent]
        if due:
            cost = self._cost = self._look(due, queries, k, n_threads) or cost

        def saving(option: _Option) -> float:
            return self._n_queries * (_MIN_GAIN * cost - (option.cost or math.inf)) - option.price

        best = max(self._options, key=saving)
        if saving(best) > 0:
            self.screen, self._cost = best.make(self._rows, n_threads), best.cost
            self._n_queries = len(queries)
            if best is self._tree:  # there is no memory for both
                self.fallback, self._options = self.screen, []
        self._options = [
            o for o in self._options if (o.cost or 0) < _MIN_GAIN * (self._cost or cost)
        ]
        return self.screen

    def review(self, screen: Screen, found: Found) -> Screen:
        """Give the screen for the rest of a batch, seeing how `screen` did on a part of it."""
        n_rows, k = len(self._rows), found.indices.shape[1]
        fallback = self.fallback
        if screen is fallback:
            return screen
        needed = max(k, found.n_within.mean())
        failing = screen.cost(found.effort.mean(), n_rows, k) > 1.5 * fallback.cost(
            needed, n_rows, k
        )
        return (
            fallback if failing and (self._cost or 0) < fallback.cost(needed, n_rows, k) else screen
        )

    def _look(self, due: list[_Option], queries: Array, k: int, n_threads: int) -> float | None:
        """Estimate what a query costs with each option; return what it costs now, if measured."""
        n_rows, n_features = self._rows.shape
        if self._tree and self._tree in due and n_features <= _TREE_ALWAYS_WINS:
            self._tree.cost = costs.searching_tree(term_for(self._metric.p)[0], n_features, 16, k)
            self._options = [self._tree]
            return None

        picked = scattered(n_rows, max(n_rows // _SAMPLE_SHARE, _MIN_SAMPLE) + _N_PROBES)
        if len(queries) >= _N_PROBES:
            probes = queries[scattered(len(queries), _N_PROBES)]
        else:  # training rows stand in; each finds itself too
            probes, k = self._rows[picked[:_N_PROBES]], min(k + 1, n_rows)
        probes, sample = (
            plain(probes, np.float64),
            self._rows[picked[-max(len(picked) - _N_PROBES, 1) :]],
        )
        nearest = empty_found(len(probes), k)
        self.screen.search(probes, nearest, n_threads)
        for option in due:
            trial, found = (
                option.make(sample, n_threads),
                empty_found(len(probes), 1, nearest.distances[:, -1].copy()),
            )
            trial.search(probes, found, n_threads)
            option.cost = trial.cost(trial.extrapolate(found.effort.mean(), n_rows, k), n_rows, k)
        return self.screen.cost(nearest.effort.mean(), n_rows, k)


def every_screen(rows: Array, metric: Metric, n_threads: int = 1) -> Iterator[Screen]:
    """Build each screen that could be chosen for some rows, whether or not it would pay."""
    frame = fit_frame(rows, metric, term_for(metric.p)[1], n_threads)
    scan = FloatScan(rows, metric, frame, n_threads)
    yield scan
    for option in filter(None, [_tree(rows, metric, frame), *_scans(rows, metric, frame, scan)]):
        yield option.make(rows, n_threads)


def _tree(rows: Array, metric: Metric, frame: Frame) -> _Option | None:
    if frame.scale == 0 or metric.cosine:
        return None
    price = costs.building_tree(*rows.shape)
    return _Option(lambda some, n_threads: TreeScreen(some, metric, frame, n_threads), price)


def _scans(rows: Array, metric: Metric, frame: Frame, scan: FloatScan) -> list[_Option]:
    """List the other scans that suit a metric and a shape."""
    n_rows, n_features = rows.shape
    if frame.scale == 0:
        return []
    if metric.p == 1 and 8 <= n_features < MAX_FEATURES:
        grid = cache(lambda: fit_grid(rows, frame))

        def coded(rows: Array, n_threads: int) -> Screen:
            return CodeScan(rows, metric, grid(), n_threads)

        return [_Option(coded, costs.building_codes(n_rows, n_features))]
    if metric.p != 2:
        return []

    counts = [count for count in _COMPONENTS if 3 * (count + 1) <= n_features]
    axes = cache(lambda: principal_axes(rows, frame, counts[-1]))

    def projected(count: int, rows: Array, n_threads: int) -> Screen:
        return ProjectedScan(rows, metric, frame, axes()[:count], n_threads)

    def subtracting(some: Array, n_threads: int) -> Screen:
        return (
            scan if some is rows else FloatScan(some, metric, frame, n_threads)
        ).by_differences()

    return [_Option(subtracting, costs.LOOKING)] + [
        _Option(
            partial(projected, count),
            costs.building_projection(n_rows, n_features, count, counts[-1]),
        )
        for count in counts
    ]
