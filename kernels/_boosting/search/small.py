"""Searches a node of few rows by eight features at once.

Each row's value is a threshold, whose left tally is a sum over all the rows. That is quadratic, but
has no branch, no sorting and nothing to set up for each feature. Lanes are features.
"""

import math

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.vectors.simd import exceeds, load, maximum, minimum, splat, store
from .criteria import LANES, Pricing, price
from .presort import Presorted
from .tallies import SHARED, Weighted, unpacked

MAX_ROWS = 32  # a ledger has a column for each row and lane
_FAR = 2.0**40  # beyond every rank


@jit(inline=True)
def _gather(table: Presorted, first: int, members: Array, ranks: Array) -> bool:
    """Write the ranks, row by row; say whether no value is missing."""
    n_missing = 0
    for lane in range(LANES):
        feature = unsigned(min(first + lane, len(table.ranks) - 1))
        column, bins = table.ranks[feature], table.first_bins[feature:]
        n_present = table.starts[unsigned(bins[1] - 1)] - table.starts[unsigned(bins[0])]
        for i in range(members.size):
            ranks[LANES * i + lane] = rank = signed(column[members[i]])
            n_missing += rank >= n_present
    return n_missing == 0


@jit(inline=True)
def _add_from(sums: Array, ranks: Array, end: int, own: int, amount: float) -> None:
    """Add an amount to each threshold that is not below a row's own."""
    below = load(ranks, own, LANES) - 0.5
    for at in range(0, end, LANES):
        store(sums, at, load(sums, at, LANES) + exceeds(load(ranks, at, LANES), below) * amount)


@jit(internal=True)
def search_small(
    table: Presorted,
    members: Array,
    rows: Weighted,
    pricing: Pricing,
    first: int,
    ledger: Array,
    costs: Array,
    ranks: Array,
    results: Array,
) -> bool:
    """Write the results of eight features, unless some of their values are missing."""
    if not _gather(table, first, members, ranks):
        return False
    channels, last, end = pricing.channels, pricing.channels.size, LANES * members.size
    zero = splat(0.0, LANES)
    for row in range(last + 1):
        pricing.missing[row] = 0.0
        for at in range(0, end, LANES):
            store(ledger[row], at, zero)
    for i in range(members.size):
        if rows.kind == SHARED:
            _add_from(ledger[0], ranks, end, LANES * i, rows.stakes[members[i], 0])
            row, stake = 1, rows.stakes[members[i], 1]
        else:
            (stake, label), row = unpacked(rows.stakes.flat[members[i]], rows.shift), 0
            for c in range(last):
                row += c * (channels[c] == signed(label))
        _add_from(ledger[row], ranks, end, LANES * i, stake)
        if rows.copies.size:
            _add_from(ledger[last], ranks, end, LANES * i, rows.copies[members[i]])
    for row in range(0 if rows.copies.size else last):
        for at in range(0, end, LANES):
            store(ledger[last], at, load(ledger[last], at, LANES) + load(ledger[row], at, LANES))
    price(pricing, ledger, end, costs, 0)

    best = cut = splat(math.inf, LANES)
    for at in range(0, end, LANES):
        best = minimum(load(costs, at, LANES), best)
    for at in range(0, end, LANES):
        is_worse = exceeds(load(costs, at, LANES), best + pricing.tolerance)
        cut = minimum(maximum(load(ranks, at, LANES), is_worse * _FAR), cut)
    store(costs, 0, best)
    store(costs, LANES, cut)
    for lane in range(min(LANES, results.shape[1] - first)):
        cost = costs[0, lane] if first + lane < len(table.ranks) else math.inf
        result = results[:, first + lane]
        result[0], result[1], result[2] = cost, costs[0, LANES + lane], False
    return True
