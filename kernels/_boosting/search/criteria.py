"""What splits cost, eight at a time. Lower is better, and a cost is concave in the left tally.

A *ledger* has a column for each split: the tally of the present values on its left. It has a row
for each channel that the node uses, and a last one for the *size*, which is the number of rows
where they are counted, and otherwise the weight.
"""

import math
from typing import Any, NamedTuple

from ..._runtime import Array, jit
from ..._runtime.vectors.folds import fold_min
from ..._runtime.vectors.simd import load, maximum, minimum, splat, square_root, store

ERROR, GINI, CONFIDENCE = range(3)
LANES = 8  # a ledger and its costs have room for this many more columns
TINY = 1e-30  # units, in place of an empty side


class Pricing(NamedTuple):
    """How one node prices the splits of one feature. Its arrays follow a ledger's rows."""

    criterion: int
    is_multilabel: bool  # if so, the rows come in pairs, one for each class
    channels: Array
    total: Array
    missing: Array  # the tally of the missing values
    least: float  # size of a side
    tolerance: float  # costs this close are tied


@jit(inline=True)
def _pair_cost(criterion: int, a: Any, b: Any, total_a: float, total_b: float) -> Any:
    c, d = -(a - total_a), -(b - total_b)
    if criterion == ERROR:
        return minimum(a, b) + minimum(c, d)
    if criterion == GINI:
        left, right = a + b + TINY, c + d + TINY
        return (a * b * right + c * d * left) * 2.0 / (left * right)
    return (square_root(a * b) + square_root(c * d)) * 2.0


@jit(inline=True)
def _pair(pricing: Pricing, ledger: Array, row: int, column: int, joined: float) -> Any:
    """Give two opposed weights on the left, with the missing values if `joined` is 1."""
    a = load(ledger[row], column, LANES) + joined * pricing.missing[row]
    b = load(ledger[row + 1], column, LANES) + joined * pricing.missing[row + 1]
    return a, b - a if pricing.is_multilabel else b


@jit(inline=True)
def _cost_of_pairs(pricing: Pricing, ledger: Array, low: int, high: int, joined: float) -> Any:
    """Between two tallies, a concave function of two channels is least at one of four corners."""
    criterion, cost = pricing.criterion, splat(0.0, LANES)
    for row in range(0, pricing.channels.size, 2):
        first, second = pricing.total[row], pricing.total[row + 1]
        second -= first if pricing.is_multilabel else 0.0
        a, b = _pair(pricing, ledger, row, low, joined)
        least = _pair_cost(criterion, a, b, first, second)
        if high != low:
            c, d = _pair(pricing, ledger, row, high, joined)
            least = minimum(least, _pair_cost(criterion, c, d, first, second))
            least = minimum(least, _pair_cost(criterion, a, d, first, second))
            least = minimum(least, _pair_cost(criterion, c, b, first, second))
        cost = cost + least
    return cost


@jit(inline=True)
def _cost_of_classes(pricing: Pricing, ledger: Array, low: int, high: int, joined: float) -> Any:
    """With more channels, leaving out the rows between two tallies can only lower the cost."""
    left = right = left_peak = right_peak = splat(0.0, LANES)
    for row in range(pricing.channels.size):
        missing = joined * pricing.missing[row]
        a = load(ledger[row], low, LANES) + missing
        b = -(load(ledger[row], high, LANES) + (missing - pricing.total[row]))
        left, right = left + a, right + b
        if pricing.criterion == ERROR:
            left_peak, right_peak = maximum(a, left_peak), maximum(b, right_peak)
        else:
            left_peak, right_peak = left_peak + a * a, right_peak + b * b
    if pricing.criterion == GINI:
        left_peak, right_peak = left_peak / (left + TINY), right_peak / (right + TINY)
    return (left - left_peak) + (right - right_peak)


@jit(inline=True)
def _cost(pricing: Pricing, ledger: Array, low: int, high: int, joined: float) -> Any:
    """Bound the cost of the splits between two columns; at one column, give it."""
    if pricing.is_multilabel or pricing.channels.size == 2:
        return _cost_of_pairs(pricing, ledger, low, high, joined)
    return _cost_of_classes(pricing, ledger, low, high, joined)


@jit(inline=True)
def n_ways(pricing: Pricing) -> int:
    """Count the ways that missing values can go: right, and if there are any, left."""
    return 1 + (pricing.missing[pricing.channels.size] > 0)


@jit(inline=True)
def price(pricing: Pricing, ledger: Array, n_columns: int, costs: Array, first: int) -> float:
    """Write ``costs[way, first + column]``, and give the lowest. A size of 0 marks no split."""
    last, best = pricing.channels.size, splat(math.inf, LANES)
    store(ledger[last], n_columns, splat(0.0, LANES))
    for way in range(n_ways(pricing)):
        for column in range(0, n_columns, LANES):
            present = load(ledger[last], column, LANES)
            left = present + way * pricing.missing[last]
            spare = minimum(
                minimum(left, -(left - pricing.total[last])) - pricing.least, present - 1
            )
            cost = _cost(pricing, ledger, column, column, float(way))
            cost = maximum(cost, (spare + 0.5) * -math.inf)
            store(costs[way], first + column, cost)
            best = minimum(cost, best)
    return fold_min(best)


@jit(inline=True)
def bound(pricing: Pricing, ledger: Array, column: int) -> Any:
    """Bound the cost of the splits between each of eight columns and the next."""
    least = splat(math.inf, LANES)
    for way in range(n_ways(pricing)):
        least = minimum(_cost(pricing, ledger, column, column + 1, float(way)), least)
    return least


@jit(inline=True)
def first_tied(pricing: Pricing, costs: Array, n_columns: int, limit: float) -> tuple[int, bool]:
    """Give the first split whose cost is within a limit, and whether missing values go left."""
    has_missing, tolerance = n_ways(pricing) > 1, pricing.tolerance
    for column in range(n_columns):
        right, left = costs[0, column], costs[1, column] if has_missing else math.inf
        if min(left, right) <= limit:
            return column, left < right - tolerance
    return n_columns, False
