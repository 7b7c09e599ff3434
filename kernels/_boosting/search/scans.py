"""Prices every threshold among some of a node's rows, which are in the order of one feature."""

import math
from typing import NamedTuple

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.sorting import sort
from .criteria import ERROR, LANES, TINY, Pricing, n_ways, price
from .histograms import Node
from .presort import ROW, Presorted
from .tallies import LABELLED, SHARED, Weighted, add_row, clear, unpacked


class Lineup(NamedTuple):
    """A worker's space for a scan."""

    members: Array  # uint32: rows
    ranks: Array  # uint32: theirs, which are equal where their values are
    costs: Array  # (2, rows) of the split after each
    ledger: Array
    tally: Array


@jit(internal=True)
def _filter(
    entries: Array, first: int, owners: Array, number: int, members: Array, ranks: Array
) -> int:
    count, rank = unsigned(0), first
    for i in range(entries.size):
        row = unsigned(entries[i] & ROW)
        rank = first + i if entries[i] > ROW else rank
        members[count], ranks[count] = row, rank
        count += unsigned(owners.size == 0 or owners[row] == number)
    return signed(count)


@jit(inline=True)
def line_up_bins(table: Presorted, feature: int, bins: slice, node: Node, out: Lineup) -> int:
    """Pick a node's rows from some bins, and count them."""
    start, stop = table.starts[bins.start], table.starts[bins.stop]
    first = start - table.starts[table.first_bins[feature]]
    owners = node.owners[: 0 if node.members.size == table.n_rows else table.n_rows + 1]
    return _filter(table.order[start:stop], first, owners, node.number, out.members, out.ranks)


@jit(inline=True)
def line_up_by_sorting(table: Presorted, feature: int, node: Node, out: Lineup) -> None:
    """Line up all of a node's rows."""
    size, ranks = node.members.size, table.ranks[feature]
    for i in range(size):
        out.members[i], out.ranks[i] = node.members[i], ranks[node.members[i]]
    sort(out.ranks[:size], out.members[:size])


@jit(inline=True)
def _is_boundary(lineup: Lineup, i: int, count: int) -> bool:
    return (lineup.ranks[unsigned(i)] != lineup.ranks[unsigned(i + 1)]) | (i + 1 == count)


@jit(inline=True)
def _enter_pairs(
    pricing: Pricing, rows: Weighted, lineup: Lineup, span: slice, count: int, running: Array
) -> None:
    members, ranks, second = lineup.members[span], lineup.ranks[span.start :], pricing.channels[1]
    firsts, seconds, sizes = lineup.ledger[0], lineup.ledger[1], lineup.ledger[2]
    a, b = signed(running[0]), signed(running[1])
    if rows.kind == SHARED:
        for i in range(members.size):
            a, b = a + rows.stakes[members[i], 0], b + rows.stakes[members[i], 1]
            firsts[i], seconds[i] = a, b
    else:
        for i in range(members.size):
            stake, label = unpacked(rows.stakes.flat[members[i]], rows.shift)
            share = stake & -signed(signed(label) == second)
            a, b = a + (stake - share), b + share
            firsts[i], seconds[i] = a, b
    running[0], running[1] = a, b
    for i in range(members.size if rows.copies.size else 0):
        sizes[i] = running[2] = running[2] + rows.copies[members[i]]
    n_inside = members.size - (span.stop == count)
    for i in range(members.size):
        size = sizes[i] if rows.copies.size else firsts[i] + seconds[i]
        sizes[i] = size * ((ranks[i] != ranks[i + 1]) | (i == n_inside))


@jit(inline=True)
def _enter_multilabel(
    pricing: Pricing, rows: Weighted, lineup: Lineup, span: slice, count: int, before: Array
) -> None:
    channels, ledger, tally = pricing.channels, lineup.ledger, lineup.tally
    for i in range(span.start, span.stop):
        add_row(tally, rows, lineup.members[unsigned(i)])
        column, size = unsigned(i - span.start), 0.0
        if _is_boundary(lineup, i, count):
            for row in range(channels.size):
                ledger[row, column] = before[row] + tally[unsigned(channels[row])]
            size = before[channels.size] + tally[-1] if rows.copies.size else ledger[1, column]
        ledger[channels.size, column] = size


@jit(inline=True)
def _price_one_side(
    pricing: Pricing,
    rows: Weighted,
    lineup: Lineup,
    count: int,
    step: int,
    size: float,
    costs: Array,
) -> float:
    """Add the cost of the left side at each split, or with a `step` of -1 set that of the right.

    `lineup.tally` holds what the side has beyond the lineup. Adding a row changes one class, so the
    work does not grow with the classes. Nothing is subtracted, so nothing cancels.
    """
    tally, total, peak, best = lineup.tally, 0.0, 0.0, math.inf
    is_error = pricing.criterion == ERROR
    for channel in pricing.channels:
        weight = float(tally[channel])
        total, peak = total + weight, max(peak, weight) if is_error else peak + weight * weight

    def cost(total: float, peak: float, size: float) -> float:
        is_allowed = size >= pricing.least
        return total - (peak if is_error else peak / (total + TINY)) if is_allowed else math.inf

    for i in range(0 if step > 0 else count - 1, count if step > 0 else -1, step):
        if step < 0:
            costs[unsigned(i)] = (
                cost(total, peak, size) if _is_boundary(lineup, i, count) else math.inf
            )
        row = lineup.members[unsigned(i)]
        weight, label = unpacked(rows.stakes.flat[row], rows.shift)
        held = tally[label]
        tally[label], total = held + weight, total + weight
        peak = max(peak, held + weight) if is_error else peak + float(weight) * (2 * held + weight)
        size += rows.copies[row] if rows.copies.size else weight
        if step > 0:
            costs[unsigned(i)] += cost(total, peak, size)
            best = costs[unsigned(i)] if costs[unsigned(i)] < best else best
    return best


@jit(inline=True)
def _scan_classes(
    pricing: Pricing, rows: Weighted, lineup: Lineup, count: int, ledger: Array, column: int
) -> float:
    best, last = math.inf, pricing.channels.size
    for way in range(n_ways(pricing)):
        for step in range(-1, 2, 2):
            size = 0.0
            for row in range(last + 1):
                left = ledger[row, column + (step < 0)] + way * pricing.missing[row]
                size = left if step > 0 else pricing.total[row] - left
                if row < last:
                    lineup.tally[pricing.channels[row]] = size
            least = _price_one_side(pricing, rows, lineup, count, step, size, lineup.costs[way])
            best = min(best, least)
    return best


@jit(internal=True)
def scan(
    pricing: Pricing,
    rows: Weighted,
    lineup: Lineup,
    count: int,
    ledger: Array,
    column: int,
    running: Array,
) -> float:
    """Price the splits after each row of a lineup, which leads from one column to the next."""
    if rows.kind == LABELLED and pricing.channels.size > 2:
        return _scan_classes(pricing, rows, lineup, count, ledger, column)
    for row in range(pricing.channels.size + 1):
        running[row] = ledger[row, column]
    if pricing.is_multilabel:
        clear(lineup.tally)
    best, step = math.inf, lineup.ledger.shape[1] - 2 * LANES
    for start in range(0, count, step):
        span = slice(start, min(start + step, count))
        if pricing.is_multilabel:
            _enter_multilabel(pricing, rows, lineup, span, count, running)
        else:
            _enter_pairs(pricing, rows, lineup, span, count, running)
        best = min(best, price(pricing, lineup.ledger, span.stop - start, lineup.costs, start))
    return best
