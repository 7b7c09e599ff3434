"""Tallies a node's rows in each bin of a group of features.

A histogram is a flat block of cells. LABELLED rows each touch one channel, so there it goes channel
by channel; the others touch many, so it goes bin by bin.
"""

from typing import NamedTuple

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.vectors.simd import load, prefetch, store
from .presort import GROUP, ROW, Presorted
from .tallies import LABELLED, Weighted, add_row, clear, tally_rows, unpacked

_AHEAD = 16  # rows, whose codes are asked for before they are needed
_ROWS_IN_CACHE = 1 << 15
_LISTING_COST = 3  # of a row that is reached through a feature's order, over one of its codes


class Node(NamedTuple):
    """The rows that have reached one node."""

    number: int
    members: Array  # uint32, in rising order
    stakes: Array  # theirs, in the same order, if they are LABELLED
    owners: Array  # (n_rows + 1,) the node that each row of the table is in
    total: Array  # their tally


@jit(internal=True)
def add_labelled(
    codes: Array, firsts: Array, members: Array, stakes: Array, shift: int, cells: Array
) -> None:
    """Add LABELLED rows to the histogram of a group, whose features' bins start at `firsts`."""
    a, b = cells, cells[firsts[1] - firsts[0] :]
    c, d = cells[firsts[2] - firsts[0] :], cells[firsts[3] - firsts[0] :]
    n_bins = unsigned(firsts[GROUP] - firsts[0])

    def add(i: int) -> None:
        stake, label = unpacked(stakes[i], shift)
        at, channel = unsigned(GROUP) * members[i], label * n_bins
        # All four are read first, since a read that follows a store would wait for its address.
        p, q = codes.flat[at], codes.flat[at + unsigned(1)]
        r, s = codes.flat[at + unsigned(2)], codes.flat[at + unsigned(3)]
        a[channel + p] += stake
        b[channel + q] += stake
        c[channel + r] += stake
        d[channel + s] += stake

    is_scattered = 8 * members.size < len(codes) and len(codes) > _ROWS_IN_CACHE
    n_fetched = max(members.size - _AHEAD, 0) if is_scattered else 0
    for i in range(n_fetched):
        prefetch(codes, GROUP * members[i + _AHEAD])
        add(i)
    for i in range(n_fetched, members.size):
        add(unsigned(i))


@jit(internal=True)
def _add_pairs(codes: Array, firsts: Array, members: Array, stakes: Array, cells: Array) -> None:
    starts = firsts[1] - firsts[0], firsts[2] - firsts[0], firsts[3] - firsts[0]

    def add(b: int, pair: object) -> None:
        store(cells, 2 * b, load(cells, 2 * b, 2) + pair)

    for i in range(members.size):
        pair, row = load(stakes, 2 * signed(members[i]), 2), unsigned(GROUP) * members[i]
        p, q = codes.flat[row], codes.flat[row + unsigned(1)]
        r, s = codes.flat[row + unsigned(2)], codes.flat[row + unsigned(3)]
        add(p, pair)
        add(starts[0] + q, pair)
        add(starts[1] + r, pair)
        add(starts[2] + s, pair)


@jit(inline=True)
def _by_codes(codes: Array, firsts: Array, node: Node, rows: Weighted, cells: Array) -> None:
    n_bins, members = firsts[GROUP] - firsts[0], node.members
    n_channels = cells.size // n_bins
    if rows.kind == LABELLED:
        add_labelled(codes, firsts, members, node.stakes, rows.shift, cells)
    elif n_channels == 2:
        _add_pairs(codes, firsts, members, rows.stakes, cells)
    if n_channels > 2 and (rows.kind != LABELLED or rows.copies.size):
        for i in range(members.size):
            for place in range(GROUP):
                spot = firsts[place] - firsts[0] + codes[members[i], place]
                if rows.kind == LABELLED:
                    cells[cells.size - n_bins + spot] += rows.copies[members[i]]
                else:
                    add_row(cells[spot * n_channels : (spot + 1) * n_channels], rows, members[i])


@jit(inline=True)
def steps_of(rows: Weighted, n_bins: int, n_channels: int) -> tuple[int, int]:
    """Give the cells from one bin of a histogram to the next, and from one channel to the next."""
    return (1, n_bins) if rows.kind == LABELLED else (n_channels, 1)


@jit(inline=True)
def _by_order(
    table: Presorted,
    group: int,
    node: Node,
    rows: Weighted,
    kept: Array,
    tally: Array,
    cells: Array,
) -> None:
    """Skip each largest bin, such as the zeros of a sparse feature: it is what the rest leave."""
    firsts = table.first_bins[GROUP * group :]
    bin_step, channel_step = steps_of(rows, firsts[GROUP] - firsts[0], tally.size)
    for place in range(GROUP):
        largest = firsts[place] + table.largest[GROUP * group + place]
        rest = (largest - firsts[0]) * bin_step
        for c in range(tally.size):
            cells[unsigned(rest + c * channel_step)] = node.total[c]
        for b in range(firsts[place], firsts[place + 1]):
            members = table.order[table.starts[b] : table.starts[b + (b != largest)]]
            if node.members.size < table.n_rows:
                n_kept = 0
                for i in range(members.size):
                    kept[unsigned(n_kept)] = members[i]
                    n_kept += node.owners[unsigned(members[i] & ROW)] == node.number
                members = kept[:n_kept]
            if members.size:
                tally_rows(tally, rows, members)
                for c in range(tally.size):
                    cells[unsigned((b - firsts[0]) * bin_step + c * channel_step)] = tally[c]
                    cells[unsigned(rest + c * channel_step)] -= tally[c]


@jit(inline=True)
def suits_codes(table: Presorted, group: int, rows: Weighted, size: int) -> bool:
    """Say whether a node's codes are a shorter way than the entries outside the largest bins."""
    firsts, starts = table.first_bins[GROUP * group :], table.starts
    n_listed = starts[firsts[GROUP]] - starts[firsts[0]]
    for place in range(GROUP):
        largest = firsts[place] + table.largest[GROUP * group + place]
        n_listed -= starts[largest + 1] - starts[largest]
    listing = _LISTING_COST if rows.stakes.shape[1] <= 2 else 1
    return table.codes.size > 0 and listing * n_listed > GROUP * size


@jit(inline=True)
def fill(
    table: Presorted,
    group: int,
    node: Node,
    rows: Weighted,
    kept: Array,
    tally: Array,
    cells: Array,
) -> None:
    """Fill the histogram of a group. `kept` has room for the node's rows, and one more."""
    clear(cells)
    if suits_codes(table, group, rows, node.members.size):
        _by_codes(table.codes[group], table.first_bins[GROUP * group :], node, rows, cells)
    else:
        _by_order(table, group, node, rows, kept, tally, cells)
