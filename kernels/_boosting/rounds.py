"""Plays rounds of boosting on stumps: search, part the rows, apply the rule."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._runtime import Array, jit, paced, signed, unsigned
from .criteria import CONFIDENCE, MULTILABEL
from .presort import ROW, Presorted
from .rules import OWN, Rule, play_discrete, play_real, tally_cells
from .stump_search import NO_SPLIT, TOLERANCE, Search, pick, prepare_search, search, search_serially
from .tallies import tally_all


class _Log(NamedTuple):
    """A row for each round, and space to work in."""

    splits: Array  # the feature, and the rows on either side of the threshold, or -1
    missing_left: Array
    sides: Array  # (n_rounds, 2, n_outputs) class numbers or votes
    outcomes: Array  # the weight, the error and Z
    goes_right: Array  # (n_rows,)
    is_wrong: Array  # (2, n_classes)


class Stumps(NamedTuple):
    """Boosted stumps. A last one with no weight was no better than chance."""

    feature: Array
    threshold: Array
    missing_left: Array
    sides: Array  # (n_stumps, 2) class numbers or votes; (n_stumps, 2, n_classes) for MULTILABEL
    weights: Array
    errors: Array
    normalizers: Array


@jit(inline=True)
def _first_heaviest(weights: Array) -> int:
    most = 0.0
    for weight in weights:
        most = max(most, weight)
    label = 0
    while weights[label] < most - TOLERANCE:
        label += 1
    return label


@jit(inline=True)
def _part_rows(
    table: Presorted, feature: int, n_left: int, missing_left: bool, goes_right: Array
) -> None:
    """Go by each row's bin, and by the sorted order only in the bin that the threshold cuts."""
    starts, codes, missing = table.starts[feature], table.codes[feature], table.n_bins[feature]
    cut = 0
    while starts[cut + 1] < n_left:
        cut += 1
    last_left, also_left = np.uint8(cut), np.uint8(missing if missing_left else 0)
    for row in range(codes.size):
        goes_right[row] = (codes[row] > last_left) & (codes[row] != also_left)
    for entry in table.order[feature, n_left : min(starts[cut + 1], starts[missing])]:
        goes_right[unsigned(entry & ROW)] = True


@jit()
def _conclude(job: Search, rule: Rule, log: _Log, t: int) -> bool:
    """Turn a finished search into round t; say whether boosting goes on."""
    table, goes_right = job.table, log.goes_right
    feature, n_left, missing_left = pick(job.results)
    order, n_present = table.order[feature], table.starts[feature, table.n_bins[feature]]
    if n_left == NO_SPLIT:  # every feature is constant, so all rows share one leaf
        n_left, missing_left = n_present, True
    _part_rows(table, feature, n_left, missing_left, goes_right)
    tally_cells(rule, goes_right)
    if n_present == order.size:  # with none to learn from, NaN joins the heavier side
        left_weight = 0.0
        for weight in rule.cells[0].flat:
            left_weight += weight
        missing_left = left_weight > 0.5 - TOLERANCE
    log.missing_left[t], log.splits[t, 0] = missing_left, feature
    for side in range(2):
        log.splits[t, 1 + side] = order[n_left - 1 + side] & ROW if n_left < n_present else -1

    if job.criterion in (CONFIDENCE, MULTILABEL):
        weight, error, normalizer = play_real(rule, goes_right, log.sides[t])
    else:
        for side in range(2):
            majority = _first_heaviest(rule.cells[side, OWN])
            log.sides[t, side, 0] = majority
            for c in range(rule.n_classes):
                log.is_wrong[side, c] = c != majority
        weight, error, normalizer = play_discrete(rule, goes_right, log.is_wrong)
    log.outcomes[t, 0], log.outcomes[t, 1], log.outcomes[t, 2] = weight, error, normalizer
    tally_all(job.rows)
    job.to_beat[0] = math.inf
    return weight > 0 and error > 0


@jit()
def _play_serially(job: Search, queue: Array, rule: Rule, log: _Log, start: int, stop: int) -> int:
    """Play rounds without returning to Python, where small fits would queue for the GIL."""
    for t in range(start, stop):
        queue[0], queue[1] = 0, len(job.groups) - 1
        search_serially(signed(0), queue, job)
        if not _conclude(job, rule, log, t):
            return t
    return stop


def _play(job: Search, rule: Rule, log: _Log, start: int, stop: int) -> int:
    """Give the round that ended boosting, or `stop`."""
    n_workers = len(job.spaces.costs)
    if n_workers == 1:
        return _play_serially(job, np.empty(2, np.int64), rule, log, start, stop)
    for t in range(start, stop):
        search(len(job.groups) - 1, n_workers, job)
        if not _conclude(job, rule, log, t):
            return t
    return stop


def _thresholds(X: Array, rows: Array | None, splits: Array) -> Array:
    around = splits[:, 1:] if rows is None else rows[splits[:, 1:]]
    low, high = X[around, splits[:, :1]].astype(np.float64).T
    with np.errstate(under="ignore"):
        middle = low / 2 + high / 2
    is_between = (low <= middle) & (middle < high)  # adjacent floats have nothing between them
    return np.where(splits[:, 1] < 0, math.inf, np.where(is_between, middle, low))


def boost_stumps(
    X: Array,
    rows: Array | None,
    table: Presorted,
    rule: Rule,
    criterion: int,
    n_rounds: int,
    n_threads: int,
    on_progress: Callable[[int], object] = lambda n_played: None,
) -> Stumps:
    """Boost on ``X[rows]``, presorted as `table`, telling `on_progress` of the rounds played."""
    job = prepare_search(table, rule.labels, rule.n_classes, rule.weights, criterion, n_threads)
    log = _Log(
        np.empty((n_rounds, 3), np.int64),
        np.empty(n_rounds, np.bool_),
        np.zeros((n_rounds, 2, rule.weights.shape[1])),
        np.empty((n_rounds, 3)),
        np.empty(len(rule.labels), np.uint8),
        np.empty((2, rule.n_classes), np.bool_),
    )
    for chunk in paced(n_rounds, 10**7 // (len(table.order) * rule.weights.size), n_rounds):
        reached = _play(job, rule, log, chunk.start, chunk.stop)
        n_played = min(reached + 1, chunk.stop)
        on_progress(n_played - chunk.start)
        if reached < chunk.stop:
            break
    splits, missing_left, sides, outcomes = (array[:n_played].copy() for array in log[:4])
    if criterion != MULTILABEL:
        sides = sides[:, :, 0].astype(np.float64 if criterion == CONFIDENCE else np.int64)
    return Stumps(
        splits[:, 0].copy(), _thresholds(X, rows, splits), missing_left, sides, *outcomes.T
    )
