"""Searches one share of a node's features, each in the way that suits it."""

import math
from typing import NamedTuple

from ..._runtime import Array, jit
from ..search.criteria import LANES, Pricing
from ..search.features import Bins, Desk, search_bins, search_rows
from ..search.histograms import Node, add_labelled, fill, steps_of, suits_codes
from ..search.presort import GROUP, Presorted
from ..search.scans import Lineup
from ..search.small import MAX_ROWS, search_small
from ..search.tallies import MULTILABEL, Weighted, clear, subtract
from .agenda import FILLED, HEIR, KEEPS, N_SHARES, NOTHING, SLOT, Agenda
from .nodes import IS_OPEN, NONE, ROOT, START, STOP, Limits, Tree, weigh
from .stakes import IS_FRESH, N_RAISED, Raises

_CELLS_PER_ROW = 12  # of a histogram, which cost as much as sorting and scanning one row


class Space(NamedTuple):
    """Space to work in, with a leading axis over the workers."""

    ledgers: Array  # (2, channels + 1, columns)
    figures: Array  # (3, channels + 1)
    costs: Array  # (3, columns)
    whole: Array  # (3, the most of channels and columns) int64
    histogram: Array
    results: Array
    lined_up: Array  # (2, rows) uint32
    row_costs: Array


@jit(inline=True)
def _list_channels(rows: Weighted, total: Array, channels: Array, sums: Array) -> int:
    """List the channels of the classes in a node, at least two, with their totals and its size."""
    n_classes, count, size = rows.stakes.shape[1], 0, 0
    if rows.kind == MULTILABEL:
        for c in range(n_classes):
            channels[count], channels[count + 1] = c, n_classes + c
            count += 2 * (total[c] > 0)
    else:
        for c in range(total.size - (rows.copies.size > 0)):
            channels[count] = c
            count += total[c] > 0
        if count == 1:
            channels[1], count = channels[0] == 0, 2
    for row in range(count):
        sums[row], size = total[channels[row]], size + total[channels[row]]
    sums[count] = total[-1] if rows.copies.size else sums[1] if rows.kind == MULTILABEL else size
    return count


@jit(inline=True)
def _raise_root(
    table: Presorted, group: int, rows: Weighted, raises: Raises, span: slice, cells: Array
) -> None:
    """Bring a group of the root's histogram up to date, and copy it."""
    kept, risen = raises.histogram[span], raises.rows[: int(raises.state[N_RAISED])]
    if raises.state[IS_FRESH]:
        clear(kept)
    firsts = table.first_bins[GROUP * group :]
    add_labelled(table.codes[group], firsts, risen, raises.amounts, rows.shift, kept)
    for i in range(cells.size):
        cells[i] = kept[i]


@jit(inline=True)
def search_share(
    table: Presorted,
    rows: Weighted,
    raises: Raises,
    limits: Limits,
    tree: Tree,
    agenda: Agenda,
    space: Space,
    worker: int,
    number: int,
    share: int,
) -> None:
    """Write the results of some features, and leave their histograms where they are wanted."""
    fields, total = tree.nodes[number], tree.totals[number]
    span = slice(fields[START], fields[STOP])
    node = Node(number, tree.members[span], tree.stakes[span], tree.owners, total)
    ledgers, figures, costs = space.ledgers[worker], space.figures[worker], space.costs[worker]
    whole, lined_up, size = space.whole[worker], space.lined_up[worker], node.members.size
    lineup = Lineup(
        lined_up[0], lined_up[1], space.row_costs[worker], ledgers[1], whole[2][: total.size]
    )
    desk = Desk(ledgers[0], costs[:2], costs[2], whole[1], figures[2], lineup)
    channels = whole[0][: _list_channels(rows, total, whole[0], figures[0])]
    tolerance, is_multilabel = weigh(rows, limits.criterion, total)[1], rows.kind == MULTILABEL
    pricing = Pricing(
        limits.criterion,
        is_multilabel,
        channels,
        figures[0],
        figures[1],
        float(limits.min_leaf),
        tolerance,
    )
    clear(pricing.missing[: channels.size + 1])  # a feature that has no NaN leaves it so
    slot, keeps, heir, n_shares = fields[SLOT], fields[KEEPS], fields[HEIR], fields[N_SHARES]
    results = space.results[worker] if slot == NONE else agenda.results[slot]
    needs_bins = keeps != NOTHING or heir != NONE or table.ranks.size == 0
    is_small = size <= MAX_ROWS and not (needs_bins or is_multilabel or n_shares > 1)
    most_cells = GROUP * _CELLS_PER_ROW * size * (channels.size if is_multilabel else 1)
    n_groups, is_done = results.shape[1] // GROUP, False

    for group in range(n_groups * share // n_shares, n_groups * (share + 1) // n_shares):
        if is_small and GROUP * group % LANES == 0:
            is_done = search_small(
                table,
                node.members,
                rows,
                pricing,
                GROUP * group,
                desk.ledger,
                desk.costs,
                desk.bounds,
                results,
            )
        if is_done:
            continue
        firsts = table.first_bins[GROUP * group :]
        n_bins, span = (
            firsts[GROUP] - firsts[0],
            slice(firsts[0] * total.size, firsts[GROUP] * total.size),
        )
        cells = (
            agenda.histograms[slot][span]
            if keeps
            else space.histogram[worker][: n_bins * total.size]
        )
        has_bins = needs_bins or n_bins * (channels.size + total.size // 8) < most_cells
        if number == ROOT and raises.rows.size and suits_codes(table, group, rows, size):
            _raise_root(table, group, rows, raises, span, cells)
        elif has_bins and keeps != FILLED:
            fill(table, group, node, rows, lineup.members, lineup.tally, cells)
        if heir != NONE:
            inherited = agenda.histograms[tree.nodes[heir, SLOT]][span]
            subtract(inherited, inherited, cells)
        bin_step, channel_step = steps_of(rows, n_bins, total.size)
        for place in range(GROUP if fields[IS_OPEN] else 0):
            feature, cost, cut, nan_left = GROUP * group + place, math.nan, NONE, False
            if firsts[place + 1] - firsts[place] == 1:  # it has no values
                cost = math.inf
            elif has_bins:
                bins = Bins(cells, (firsts[place] - firsts[0]) * bin_step, bin_step, channel_step)
                cost, cut, nan_left = search_bins(
                    table, feature, node, rows, pricing, bins, desk, tree.to_beat[number]
                )
            if math.isnan(cost):
                cost, cut, nan_left = search_rows(table, feature, node, rows, pricing, desk)
            results[0, feature], results[1, feature], results[2, feature] = cost, cut, nan_left
            if cost < tree.to_beat[number]:
                tree.to_beat[number] = cost
