"""Chooses among searchers. Nothing here keeps state or reads a clock: costs come from `costs`.

What is worth setting up follows from the queries so far, the batch in hand included. So a few
queries wait for nothing to be built, and a large batch gets what pays within it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from . import costs
from .codings.byte_gaps import ByteGapScan
from .codings.byte_products import ByteProductScan
from .codings.floats import ProductScan
from .codings.gaps import GapScan
from .codings.projection import ProjectedScan
from .collectors import k_best
from .exact.direct import Direct
from .metrics import Metric, plain, prepared
from .searcher import Plan, Searcher
from .table import Table, scattered
from .tree.search import TreeSearcher

_ON_PRODUCTS = ProjectedScan, ByteProductScan, ProductScan
# From the most daring to the surest: each falls back on those after it.
SEARCHERS: dict[type[Metric], tuple[type[Searcher], ...]] = {
    Metric: (TreeSearcher, GapScan, Direct),
    plain.Euclidean: (TreeSearcher, *_ON_PRODUCTS, GapScan, Direct),
    plain.SquaredEuclidean: (TreeSearcher, *_ON_PRODUCTS, GapScan, Direct),
    plain.Manhattan: (TreeSearcher, ByteGapScan, GapScan, Direct),
    plain.Cosine: (*_ON_PRODUCTS, GapScan, Direct),
    plain.InnerProduct: (*_ON_PRODUCTS, Direct),
    prepared.Correlation: (*_ON_PRODUCTS, GapScan, Direct),
    prepared.Mahalanobis: (*_ON_PRODUCTS, GapScan, Direct),
    prepared.Haversine: (TreeSearcher, GapScan, Direct),
}

_TRIAL_SHARE = 0.08  # of the cost so far, the most that one trial may take
_LONG_ODDS = 6  # times its cost, which a trial must stand to win in a call that may be the last
_N_PROBES, _ROWS_PER_SAMPLED, _MIN_SAMPLE, _RANK_RATIO = 24, 32, 1024, 8


class Demand(NamedTuple):
    """Some calls to a searcher."""

    n_calls: float
    n_queries: float
    k: int  # with a radius, the length of a list as far as is known
    has_radius: bool = False


def plans_for(table: Table) -> list[Plan]:
    """List what applies to a surveyed table of dense rows."""
    return [plan for kind in SEARCHERS[type(table.metric)] for plan in kind.plans(table)]


def _collecting(plan: Plan, table: Table, demand: Demand) -> float:
    n_rows = demand.k if demand.has_radius else table.n_distinct  # a radius never falls
    least = costs.collecting(n_rows, demand.k, table.metric.p, table.n_features)
    return plan.collecting * least + plan.per_displaced * costs.n_displaced(n_rows, demand.k)


def cost(plan: Plan, table: Table, demand: Demand) -> float:
    """Price a demand, with the setup: once if it lasts, and otherwise in each call."""
    per_query = max(plan.per_query + _collecting(plan, table, demand), 0)
    n_setups = 1 if plan.lasts else demand.n_calls
    return n_setups * plan.setup + demand.n_calls * plan.per_call + demand.n_queries * per_query


def cheapest(plans: Sequence[Plan], table: Table, demand: Demand) -> Plan:
    """Choose among the plans whose cost is known."""
    return min((p for p in plans if p.trial is None), key=lambda plan: cost(plan, table, demand))


def route(plans: Sequence[Plan], table: Table, batch: Demand) -> list[tuple[Plan, float]]:
    """Give the cheapest plan for one call and its fallbacks, each with its budget for a query.

    A search may spend on the rows that pass what its fallback would cost on top.
    """
    best = cheapest(plans, table, batch)
    if not (surer := plans[plans.index(best) + 1 :]):
        return [(best, math.inf)]
    rest = route(surer, table, batch)
    gain = (cost(rest[0][0], table, batch) - cost(best, table, batch)) / batch.n_queries
    return [(best, gain + 4 * _collecting(best, table, batch)), *rest]


def is_worth_surveying(direct: Plan, table: Table, demand: Demand) -> bool:
    """Say whether comparing directly has cost enough to look for a better way."""
    survey = costs.surveying(*table.matrix.shape) + costs.reading(table.matrix.nbytes)
    return cost(direct, table, demand) > 2 * survey


def after_trials(
    plans: Sequence[Plan], table: Table, demand: Demand, queries: Any, radii: Array, n_threads: int
) -> list[Plan]:
    """Try on a sample each plan that could repay its trial, and its setup, on the kindest data."""
    share = min(max(1 / _ROWS_PER_SAMPLED, _MIN_SAMPLE / table.n_distinct), 1)
    out, trial = list(plans), None
    for place, plan in enumerate(plans):
        if plan.trial is None:
            continue
        to_beat = cost(cheapest(out, table, demand), table, demand)
        # Much of a trial is Python, during which the other threads idle.
        fee = plan.trial + share * plan.setup + 4 * n_threads * costs.STARTING_SCAN
        stake = fee if demand.n_calls > 1 else _LONG_ODDS * fee
        if cost(plan, table, demand) + stake < 0.9 * to_beat and fee <= _TRIAL_SHARE * to_beat:
            trial = trial or _trial(table, share, queries, radii, demand.k, n_threads)
            seen = plan.build(trial[0], n_threads).forecast(*trial[1:], table.n_distinct, demand.k)
            per_query = plan.per_query + seen - _collecting(plan, table, demand)
            out[place] = replace(plan, per_query=per_query, trial=None)
    return out


def _trial(
    table: Table, share: float, queries: Array, radii: Array, k: int, n_threads: int
) -> tuple[Table, Array, Array]:
    """Give a sample of the rows, and a few queries with the distance at which their answers end."""
    picked = table.distinct(round(share * table.n_distinct) + _N_PROBES)
    sample = table.sample(picked[-max(len(picked) - _N_PROBES, 1) :])
    some = scattered(max(len(queries), 1), _N_PROBES)
    if radii.size:
        return sample, queries[some], radii[some]
    probes = table.matrix[picked[:_N_PROBES]] if len(queries) < _N_PROBES else queries[some]
    # Extrapolate from two ranks in the sample: a distance grows as a power of its rank.
    rank = k * sample.n_distinct / table.n_distinct
    near = min(max(round(rank), 2), sample.n_distinct)
    lists = k_best(len(probes), min(_RANK_RATIO * near, sample.n_distinct))
    Direct(sample).search(probes, lists, n_threads)
    nearer, farther = lists.distances[:, near - 1], lists.distances[:, -1]
    steps = max(math.log(near / rank, _RANK_RATIO), 0)
    with np.errstate(all="ignore"):
        by_ratio = nearer * (nearer / farther) ** steps
        radii = np.where(nearer > 0, by_ratio, nearer - steps * (farther - nearer))
    return sample, probes, np.where(np.isnan(radii), nearer, radii).clip(table.metric.least)
