"""Tallies a node's rows in each bin of a group of features.

A histogram is shaped (bins of the group, channels).
"""

from typing import NamedTuple

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.simd import load, store
from .presort import GROUP, ROW, Presorted
from .tallies import LABELLED, Weighted, add_row, clear, subtract, tally_rows, units

_LISTING_COST = 3  # of a row that is reached through a feature's order, over one of its codes


class Node(NamedTuple):
    """The rows that have reached one node."""

    number: int
    members: Array  # uint32, in rising order
    owners: Array  # (n_rows + 1,) the node that each row of the table is in
    total: Array  # their tally


@jit(inline=True)
def _by_codes(codes: Array, firsts: Array, node: Node, rows: Weighted, histogram: Array) -> None:
    clear(histogram)
    a, b = histogram, histogram[firsts[1] - firsts[0] :]
    c, d = histogram[firsts[2] - firsts[0] :], histogram[firsts[3] - firsts[0] :]
    width, members = unsigned(histogram.shape[1]), node.members

    def add_labelled(row: int, width: int) -> None:
        weight, label = units(rows.weights.flat[row]), unsigned(rows.labels[row])
        i, j, k, m = codes[row, 0], codes[row, 1], codes[row, 2], codes[row, 3]
        a.flat[i * width + label] += weight
        b.flat[j * width + label] += weight
        c.flat[k * width + label] += weight
        d.flat[m * width + label] += weight

    def add_pair(part: Array, code: int, pair: object) -> None:
        store(part, 2 * signed(code), load(part, 2 * signed(code), 2) + pair)

    if rows.kind == LABELLED and width == 2 and members.size == len(codes):
        for row in range(members.size):
            add_labelled(unsigned(row), unsigned(2))
    elif rows.kind == LABELLED and rows.copies.size == 0:
        for at in range(members.size):
            add_labelled(members[at], width)
    elif width == 2:
        for at in range(members.size):
            row = members[at]
            pair = units(load(rows.weights, 2 * signed(row), 2))
            add_pair(a, codes[row, 0], pair)
            add_pair(b, codes[row, 1], pair)
            add_pair(c, codes[row, 2], pair)
            add_pair(d, codes[row, 3], pair)
    else:
        for at in range(members.size):
            for place in range(GROUP):
                spot = firsts[place] - firsts[0] + codes[members[at], place]
                add_row(histogram[unsigned(spot)], rows, members[at])


@jit(inline=True)
def _by_order(
    table: Presorted, feature: int, node: Node, rows: Weighted, kept: Array, histogram: Array
) -> None:
    """Skip the largest bin, such as the zeros of a sparse feature: it is what the rest leave."""
    first, largest = table.first_bins[feature], table.largest[feature]
    rest = histogram[largest]
    for c in range(rest.size):
        rest[c] = node.total[c]
    for b in range(len(histogram)):
        if b == largest:
            continue
        members = table.order[table.starts[first + b] : table.starts[first + b + 1]]
        if node.members.size < table.n_rows:
            n_kept = 0
            for i in range(members.size):
                kept[unsigned(n_kept)] = members[i]
                n_kept += node.owners[unsigned(members[i] & ROW)] == node.number
            members = kept[:n_kept]
        if members.size:
            tally_rows(histogram[b], rows, members)
            subtract(rest, rest, histogram[b])
        else:
            clear(histogram[b])


@jit(inline=True)
def n_listed(table: Presorted, group: int) -> int:
    """Count the entries of a group that lie outside its features' largest bins."""
    firsts, starts = table.first_bins[GROUP * group :], table.starts
    count = starts[firsts[GROUP]] - starts[firsts[0]]
    for place in range(GROUP):
        largest = firsts[place] + table.largest[GROUP * group + place]
        count -= starts[largest + 1] - starts[largest]
    return count


@jit(internal=True)
def fill(
    table: Presorted, group: int, node: Node, rows: Weighted, kept: Array, histogram: Array
) -> None:
    """Fill the histogram of a group. `kept` has room for the node's rows, and one more."""
    firsts = table.first_bins[GROUP * group :]
    listing = _LISTING_COST if rows.weights.shape[1] <= 2 else 1
    if table.codes.size and listing * n_listed(table, group) > GROUP * node.members.size:
        _by_codes(table.codes[group], firsts, node, rows, histogram)
        return
    for place in range(GROUP):
        bins = histogram[firsts[place] - firsts[0] : firsts[place + 1] - firsts[0]]
        _by_order(table, GROUP * group + place, node, rows, kept, bins)
