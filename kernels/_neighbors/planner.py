"""Chooses among the searchers of dense rows, by their estimated costs.

Nothing here keeps state or reads a clock: `Segment` keeps the state, and `costs` has the numbers.
What is worth setting up follows from the queries so far, including those that are waiting. So a few
queries wait for nothing to be built, and a large batch gets whatever pays off within it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from . import costs
from .codings.byte_differences import ByteDifferenceScan
from .codings.byte_products import ByteProductScan
from .codings.float_differences import FloatDifferenceScan
from .codings.float_products import FloatProductScan
from .codings.projection import ProjectedScan
from .collectors import k_best
from .exact.direct import Direct
from .metrics import Metric, preprocessed, standard
from .searcher import Plan, Searcher
from .table import Table, scattered
from .tree.search import TreeSearcher

_BY_PRODUCTS = ProjectedScan, ByteProductScan, FloatProductScan
_BY_DIFFERENCES = FloatDifferenceScan, Direct
# The others also take the transformed distance as an upper bound, and would drop true neighbours.
_NEED_ONLY_LOWER_BOUNDS = TreeSearcher, FloatDifferenceScan, Direct
# The searchers of each metric, from the one that depends most on the data to the one that depends
# least. A searcher that gives up falls back on those after it. A metric that is not listed here
# gets _BY_DIFFERENCES, which suits any transform of distances. Without a transform, only Direct
# offers a plan.
SEARCHERS: dict[type[Metric], tuple[type[Searcher], ...]] = {
    standard.Minkowski: (TreeSearcher, *_BY_DIFFERENCES),
    standard.Manhattan: (TreeSearcher, ByteDifferenceScan, *_BY_DIFFERENCES),
    standard.Euclidean: (TreeSearcher, *_BY_PRODUCTS, *_BY_DIFFERENCES),
    standard.SquaredEuclidean: (TreeSearcher, *_BY_PRODUCTS, *_BY_DIFFERENCES),
    standard.Cosine: (*_BY_PRODUCTS, *_BY_DIFFERENCES),
    standard.InnerProduct: (*_BY_PRODUCTS, Direct),
    preprocessed.Correlation: (*_BY_PRODUCTS, *_BY_DIFFERENCES),
    preprocessed.Mahalanobis: (*_BY_PRODUCTS, *_BY_DIFFERENCES),
    preprocessed.Haversine: (TreeSearcher, *_BY_DIFFERENCES),
}

_MAX_TRIAL_SHARE = 0.08  # of the cost of the best known plan
_MIN_PAYOFF_IN_FIRST_CALL = 6  # times a trial's cost, since a first call may be the only one
_N_TRIAL_QUERIES = 24
_SAMPLED_SHARE = 1 / 32  # of the rows, in a trial
_MIN_SAMPLED_ROWS = 1024
_RANK_RATIO = 8  # between the two ranks from which a k-th distance is extrapolated


class Demand(NamedTuple):
    """The searches for which a plan is chosen."""

    n_calls: float
    n_queries: float  # in all the calls together
    list_size: int  # the rows that a list is expected to hold: k, unless this is a radius search
    has_radius: bool = False


class Attempt(NamedTuple):
    """A plan to try, and what it may spend on the rows that pass its screen."""

    plan: Plan
    budget_per_query: float


class _Trial(NamedTuple):
    """A small search, from which a searcher forecasts its cost on all the rows."""

    sample: Table
    queries: Array
    radii: Array  # the distance at which each query's answer ends, among all the rows


def plans_for(table: Table) -> list[Plan]:
    """List the plans that apply to a surveyed table of dense rows, each before its fallbacks."""
    searchers = SEARCHERS.get(type(table.metric), _BY_DIFFERENCES)
    if table.metric.transform_underestimates:
        searchers = tuple(each for each in searchers if each in _NEED_ONLY_LOWER_BOUNDS)
    return [plan for searcher in searchers for plan in searcher.plans(table)]


def _collecting_cost(plan: Plan, table: Table, demand: Demand) -> float:
    """Estimate what a plan spends, for one query, on the rows that reach its list."""
    size = demand.list_size
    n_rows = size if demand.has_radius else table.n_distinct  # a radius displaces no row
    at_best = costs.collecting(n_rows, size, table.metric.p, table.n_features)
    return plan.collect_factor * at_best + plan.per_displaced * costs.n_displaced(n_rows, size)


def cost(plan: Plan, table: Table, demand: Demand) -> float:
    """Estimate the cost of meeting a demand, including any set-up."""
    per_query = max(plan.per_query + _collecting_cost(plan, table, demand), 0)
    n_setups = 1 if plan.can_keep else demand.n_calls
    return n_setups * plan.setup + demand.n_calls * plan.per_call + demand.n_queries * per_query


def cheapest(plans: Sequence[Plan], table: Table, demand: Demand) -> Plan:
    """Choose the cheapest of the plans that await no trial."""
    known = [plan for plan in plans if plan.trial_cost is None]
    return min(known, key=lambda plan: cost(plan, table, demand))


def attempts_for(plans: Sequence[Plan], table: Table, call: Demand) -> list[Attempt]:
    """List the cheapest plan for one call, then its cheapest fallback, and so on.

    A plan's budget is what its fallback would cost on top, plus an allowance for collecting.
    """
    best = cheapest(plans, table, call)
    fallbacks = plans[plans.index(best) + 1 :]
    if not fallbacks:
        return [Attempt(best, math.inf)]
    later = attempts_for(fallbacks, table, call)
    saving = (cost(later[0].plan, table, call) - cost(best, table, call)) / call.n_queries
    return [Attempt(best, saving + 4 * _collecting_cost(best, table, call)), *later]


def is_worth_surveying(direct: Plan, table: Table, demand: Demand) -> bool:
    """Say whether comparing directly costs enough to look for a better way."""
    survey = costs.surveying(*table.matrix.shape) + costs.reading(table.matrix.nbytes)
    return cost(direct, table, demand) > 2 * survey


def run_trials(
    plans: Sequence[Plan], table: Table, demand: Demand, queries: Any, radii: Array, n_threads: int
) -> list[Plan]:
    """Try on a sample each plan that could repay its trial, and give the plans with the results.

    `radii` is empty unless this is a radius search. There may be no `queries` yet.
    """
    sampled_share = min(max(_SAMPLED_SHARE, _MIN_SAMPLED_ROWS / table.n_distinct), 1)
    # Much of a trial is Python code, during which the other threads are idle.
    overhead = 4 * n_threads * costs.STARTING_SCAN
    updated = list(plans)
    trial = None
    for i, plan in enumerate(plans):
        if plan.trial_cost is None:
            continue
        trial_cost = plan.trial_cost + sampled_share * plan.setup + overhead
        to_beat = cost(cheapest(updated, table, demand), table, demand)
        if not _could_repay(trial_cost, cost(plan, table, demand), to_beat, demand):
            continue
        if trial is None:
            trial = _make_trial(table, sampled_share, queries, radii, demand.list_size, n_threads)
        searcher = plan.build(trial.sample, n_threads)
        forecast = searcher.forecast(trial.queries, trial.radii, table.n_distinct, demand.list_size)
        # The forecast includes collecting, which `cost` will add again.
        per_query = plan.per_query + forecast - _collecting_cost(plan, table, demand)
        updated[i] = replace(plan, per_query=per_query, trial_cost=None)
    return updated


def _could_repay(trial_cost: float, best_case: float, to_beat: float, demand: Demand) -> bool:
    """Say whether a trial is cheap, and whether its plan would win clearly on ideal data."""
    min_payoff = trial_cost if demand.n_calls > 1 else _MIN_PAYOFF_IN_FIRST_CALL * trial_cost
    return best_case + min_payoff < 0.9 * to_beat and trial_cost <= _MAX_TRIAL_SHARE * to_beat


def _make_trial(
    table: Table, sampled_share: float, queries: Array, radii: Array, k: int, n_threads: int
) -> _Trial:
    """Sample the rows and the queries. If queries are too few, rows outside the sample stand in."""
    rows = table.distinct(round(sampled_share * table.n_distinct) + _N_TRIAL_QUERIES)
    n_sampled = max(len(rows) - _N_TRIAL_QUERIES, 1)
    sample = table.sample(rows[-n_sampled:])
    chosen = scattered(max(len(queries), 1), _N_TRIAL_QUERIES)
    if radii.size:
        return _Trial(sample, queries[chosen], radii[chosen])
    if len(queries) < _N_TRIAL_QUERIES:
        trial_queries = table.matrix[rows[:_N_TRIAL_QUERIES]]
    else:
        trial_queries = queries[chosen]
    rank = k * sample.n_distinct / table.n_distinct
    return _Trial(sample, trial_queries, _distances_at_rank(sample, trial_queries, rank, n_threads))


def _distances_at_rank(sample: Table, queries: Array, rank: float, n_threads: int) -> Array:
    """Estimate each query's distance to its neighbour of a given rank, which may be far below 1.

    A distance grows as a power of its rank, so it is extrapolated from two higher ranks.
    """
    near_rank = min(max(round(rank), 2), sample.n_distinct)
    lists = k_best(len(queries), min(_RANK_RATIO * near_rank, sample.n_distinct))
    Direct(sample).search(queries, lists, n_threads)
    near = lists.distances[:, near_rank - 1]
    far = lists.distances[:, -1]
    n_steps = max(math.log(near_rank / rank, _RANK_RATIO), 0)
    with np.errstate(all="ignore"):
        geometric = near * (near / far) ** n_steps
        linear = near - n_steps * (far - near)  # for negated products, which can be below zero
        estimates = np.where(near > 0, geometric, linear)
    return np.where(np.isnan(estimates), near, estimates).clip(sample.metric.min_distance)
