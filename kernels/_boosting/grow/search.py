"""Finds a node's best split by one feature, exactly, with a histogram as the screen.

The histogram prices every threshold between bins, and bounds those inside each bin. Only a bin
whose bound can still win is scanned row by row. Where a node has few rows for its bins and classes,
all of them are sorted and scanned instead.
"""

import math
from typing import NamedTuple

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.simd import at_most, load, lowest_bit, splat, store
from .criteria import LANES, Pricing, bound, first_tied, price
from .histograms import Node
from .presort import Presorted
from .scans import Lineup, line_up_bins, line_up_by_sorting, scan
from .tallies import Weighted, tally_rows

NO_SPLIT = -1
_SORTING_COST = 20  # of lining up one row by sorting, over that of passing one in a bin


class Desk(NamedTuple):
    """A worker's space for a search."""

    ledger: Array  # a column for the start of each bin, and for the end of the last
    costs: Array  # (2, columns) of the splits there
    bounds: Array  # (columns,) for the splits inside each bin; after its scan, their lowest cost
    hopeful: Array  # the columns whose bins may hold the best split
    running: Array
    lineup: Lineup


@jit(inline=True)
def lining_up_cost(table: Presorted, size: int) -> int:
    """Price putting all of a node's rows in order."""
    return min(_SORTING_COST * size, table.n_rows)


@jit(inline=True)
def _note_missing(pricing: Pricing, rows: Weighted, tally: Array) -> None:
    size = 0
    for row in range(pricing.channels.size):
        pricing.missing[row] = tally[unsigned(pricing.channels[row])]
        size += tally[unsigned(pricing.channels[row])]
    if pricing.is_multilabel:
        size = tally[pricing.channels[1]]
    pricing.missing[pricing.channels.size] = tally[-1] if rows.copies.size else size


@jit(inline=True)
def _is_empty(tally: Array, channels: Array) -> bool:
    for row in range(channels.size):  # noqa: SIM110
        if tally[unsigned(channels[row])]:
            return False
    return True


@jit(inline=True)
def _accumulate(pricing: Pricing, rows: Weighted, bins: Array, ledger: Array) -> None:
    """Write the tally before each bin, and after the last."""
    channels, last = pricing.channels, pricing.channels.size
    for row in range(0, last, 2):  # two running sums hide each other's latency
        twin = min(row + 1, last - 1)
        first, second, a, b = unsigned(channels[row]), unsigned(channels[twin]), 0, 0
        upper, lower = ledger[row], ledger[twin]
        upper[0] = lower[0] = 0.0
        for i in range(len(bins)):
            a, b = a + bins[i, first], b + bins[i, second]
            upper[i + 1], lower[i + 1] = a, b
    if rows.copies.size:
        ledger[last, 0] = size = 0
        for i in range(len(bins)):
            size += bins[i, -1]
            ledger[last, i + 1] = size
        return
    for column in range(0, len(bins) + 1, LANES):
        sizes = splat(0.0, LANES)
        for row in range(1 if pricing.is_multilabel else 0, 2 if pricing.is_multilabel else last):
            sizes = sizes + load(ledger[row], column, LANES)
        store(ledger[last], column, sizes)


@jit(inline=True)
def _find_hopeful(pricing: Pricing, mixed: Array, limit: float, desk: Desk) -> int:
    """List the bins that hold rows of several values, and whose bound is within a limit."""
    n_hopeful, sizes = 0, desk.ledger[pricing.channels.size]
    for start in range(0, mixed.size, LANES):
        bounds = bound(pricing, desk.ledger, start)
        store(desk.bounds, start, bounds)
        lanes = at_most(bounds, limit) & (1 << min(mixed.size - start, LANES)) - 1
        while lanes:
            column = start + lowest_bit(lanes)
            desk.hopeful[n_hopeful] = column
            n_hopeful += mixed[column] and sizes[column + 1] > sizes[column]
            lanes &= lanes - 1
    return n_hopeful


@jit(internal=True)
def search_rows(
    table: Presorted, feature: int, node: Node, rows: Weighted, pricing: Pricing, desk: Desk
) -> tuple[float, int, bool]:
    """Give a feature's lowest cost, the highest rank on the left, and whether NaN goes left."""
    lineup, count = desk.lineup, node.members.size
    bins = slice(table.first_bins[feature], table.first_bins[feature + 1])
    if lining_up_cost(table, count) < table.n_rows:
        line_up_by_sorting(table, feature, node, lineup)
    else:
        line_up_bins(table, feature, bins, node, lineup)
    n_present = table.starts[bins.stop - 1] - table.starts[bins.start]
    while count and lineup.ranks[count - 1] >= n_present:
        count -= 1
    tally_rows(lineup.tally, rows, lineup.members[count : node.members.size])
    _note_missing(pricing, rows, lineup.tally)
    for row in range(pricing.channels.size + 1):
        desk.ledger[row, 0], desk.ledger[row, 1] = 0.0, pricing.total[row] - pricing.missing[row]
    best = scan(pricing, rows, lineup, count, desk.ledger, signed(0), desk.running)
    if best == math.inf:
        return best, NO_SPLIT, False
    place, missing_left = first_tied(pricing, lineup.costs, count, best)
    return best, signed(lineup.ranks[place]), missing_left


@jit(inline=True)
def search_bins(
    table: Presorted,
    feature: int,
    node: Node,
    rows: Weighted,
    pricing: Pricing,
    histogram: Array,
    desk: Desk,
    to_beat: float,
) -> tuple[float, int, bool]:
    """Do as `search_rows` from the feature's histogram, unless `to_beat` is clearly lower.

    A cost of NaN says that too many bins remain, so that `search_rows` had better do it.
    """
    low, high, lineup = 0, len(histogram) - 1, desk.lineup
    while low < high and _is_empty(histogram[low], pricing.channels):
        low += 1
    while low < high and _is_empty(histogram[high - 1], pricing.channels):
        high -= 1
    first, margin = table.first_bins[feature] + low, 3 * pricing.tolerance
    mixed, starts, n_mixed = table.mixed[first : first + high - low], table.starts[first:], 0
    for i in range(mixed.size):
        n_mixed += mixed[i]
    if high - low <= 1 and not n_mixed and _is_empty(histogram[-1], pricing.channels):
        return math.inf, NO_SPLIT, False
    _note_missing(pricing, rows, histogram[-1])
    _accumulate(pricing, rows, histogram[low:high], desk.ledger)
    best = price(pricing, desk.ledger, high - low + 1, desk.costs, signed(0))

    n_hopeful = _find_hopeful(pricing, mixed, min(best, to_beat) + margin, desk) if n_mixed else 0
    hopeful, n_entries = desk.hopeful[:n_hopeful], 0
    for column in hopeful:
        n_entries += starts[column + 1] - starts[column]
    if table.ranks.size and n_entries > 2 * lining_up_cost(table, node.members.size):
        return math.nan, NO_SPLIT, False

    def scan_bin(column: int) -> tuple[float, int]:
        count = line_up_bins(
            table, feature, slice(first + column, first + column + 1), node, lineup
        )
        return scan(pricing, rows, lineup, count, desk.ledger, column, desk.running), count

    for column in hopeful:
        is_hopeful = desk.bounds[column] <= min(best, to_beat) + margin
        desk.bounds[column] = scan_bin(column)[0] if is_hopeful else math.inf
        best = min(best, desk.bounds[column])
    if best == math.inf or best > to_beat + pricing.tolerance:
        return best, NO_SPLIT, False

    edge, missing_left = first_tied(pricing, desk.costs, high - low + 1, best)
    for column in hopeful:
        if column < edge and desk.bounds[column] <= best + pricing.tolerance:
            place, missing_left = first_tied(pricing, lineup.costs, scan_bin(column)[1], best)
            return best, signed(lineup.ranks[place]), missing_left
    return best, starts[edge] - 1 - table.starts[table.first_bins[feature]], missing_left
