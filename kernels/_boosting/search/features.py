"""Finds a node's best split by one feature, exactly, with a histogram as the screen.

The histogram prices every threshold between bins, and bounds those inside each bin. Only a bin
whose bound can still win is scanned row by row. Where a node has few rows for its bins and classes,
all of them are sorted and scanned instead.
"""

import math
from typing import NamedTuple

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.vectors.simd import at_most, load, lowest_bit, splat, store
from .criteria import LANES, Pricing, bound, first_tied, n_ways, price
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


class Bins(NamedTuple):
    """One feature's part of a histogram."""

    cells: Array
    first: int  # the cell of its first bin
    bin_step: int
    channel_step: int


@jit(inline=True)
def _cell(bins: Bins, b: int, channel: int) -> int:
    return bins.cells[unsigned(bins.first + b * bins.bin_step + channel * bins.channel_step)]


@jit(inline=True)
def _note_missing(pricing: Pricing, rows: Weighted, node: Node, bins: Bins, b: int) -> None:
    size = 0
    for row in range(pricing.channels.size):
        pricing.missing[row] = stake = _cell(bins, b, pricing.channels[row])
        size += stake if row == 1 or not pricing.is_multilabel else 0
    pricing.missing[pricing.channels.size] = (
        _cell(bins, b, node.total.size - 1) if rows.copies.size else size
    )


@jit(inline=True)
def _is_empty(bins: Bins, b: int, channels: Array) -> bool:
    for row in range(channels.size):  # noqa: SIM110
        if _cell(bins, b, channels[row]):
            return False
    return True


@jit(inline=True)
def _accumulate(
    pricing: Pricing, rows: Weighted, node: Node, bins: Bins, n_bins: int, ledger: Array
) -> None:
    """Write the tally before each bin, and after the last."""
    channels, last = pricing.channels, pricing.channels.size
    for row in range(last + (rows.copies.size > 0)):
        channel, sums, running = (
            channels[row] if row < last else node.total.size - 1,
            ledger[row],
            0,
        )
        sums[0] = 0.0
        for b in range(n_bins):
            running += _cell(bins, b, channel)
            sums[b + 1] = running
    if rows.copies.size:
        return
    for column in range(0, n_bins + 1, LANES):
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
    _note_missing(pricing, rows, node, Bins(lineup.tally, 0, 0, 1), 0)
    for row in range(pricing.channels.size + 1):
        desk.ledger[row, 0], desk.ledger[row, 1] = 0.0, pricing.total[row] - pricing.missing[row]
    best = scan(pricing, rows, lineup, count, desk.ledger, signed(0), desk.running)
    if best == math.inf:
        return best, NO_SPLIT, False
    place, missing_left = first_tied(pricing, lineup.costs, count, best + pricing.tolerance)
    return best, signed(lineup.ranks[place]), missing_left


@jit(inline=True)
def search_bins(
    table: Presorted,
    feature: int,
    node: Node,
    rows: Weighted,
    pricing: Pricing,
    bins: Bins,
    desk: Desk,
    to_beat: float,
) -> tuple[float, int, bool]:
    """Do as `search_rows` from the feature's histogram, unless `to_beat` is clearly lower.

    A cost of NaN says that too many bins remain, so that `search_rows` had better do it.
    """
    first, margin, lineup = table.first_bins[feature], 3 * pricing.tolerance, desk.lineup
    low, high = 0, table.first_bins[feature + 1] - first - 1
    if table.starts[first + high + 1] > table.starts[first + high] or n_ways(pricing) > 1:
        _note_missing(pricing, rows, node, bins, high)
    while low < high and _is_empty(bins, low, pricing.channels):
        low += 1
    while low < high and _is_empty(bins, high - 1, pricing.channels):
        high -= 1
    first, has_mixed = first + low, table.has_mixed[feature]
    if high - low <= 1 and not table.mixed[first] and n_ways(pricing) == 1:
        return math.inf, NO_SPLIT, False
    mixed, starts = table.mixed[first : first + high - low], table.starts[first:]
    bins = Bins(bins.cells, bins.first + low * bins.bin_step, bins.bin_step, bins.channel_step)
    _accumulate(pricing, rows, node, bins, high - low, desk.ledger)
    best = price(pricing, desk.ledger, high - low + 1, desk.costs, signed(0))

    n_hopeful = _find_hopeful(pricing, mixed, min(best, to_beat) + margin, desk) if has_mixed else 0
    hopeful, n_entries = desk.hopeful[:n_hopeful], 0
    cheapest = first_tied(pricing, desk.costs, high - low + 1, best)[0] if n_hopeful else 0
    for column in hopeful:
        if column >= cheapest and desk.bounds[column] >= best:  # at best a later tie
            desk.bounds[column] = math.inf
            continue
        n_entries += starts[column + 1] - starts[column]
    if table.ranks.size and n_entries > 2 * lining_up_cost(table, node.members.size):
        return math.nan, NO_SPLIT, False

    def scan_bin(column: int) -> tuple[float, int]:
        count = line_up_bins(
            table, feature, slice(first + column, first + column + 1), node, lineup
        )
        return scan(pricing, rows, lineup, count, desk.ledger, column, desk.running), count

    for column in hopeful:
        is_hopeful = desk.bounds[column] < min(best, to_beat) + margin
        desk.bounds[column] = scan_bin(column)[0] if is_hopeful else math.inf
        best = min(best, desk.bounds[column])
    if best == math.inf or best > to_beat + pricing.tolerance:
        return best, NO_SPLIT, False

    tied = best + pricing.tolerance
    edge, missing_left = first_tied(pricing, desk.costs, high - low + 1, tied)
    for column in hopeful:
        if column < edge and desk.bounds[column] <= tied:
            place, missing_left = first_tied(pricing, lineup.costs, scan_bin(column)[1], tied)
            return best, signed(lineup.ranks[place]), missing_left
    return best, starts[edge] - 1 - table.starts[table.first_bins[feature]], missing_left
