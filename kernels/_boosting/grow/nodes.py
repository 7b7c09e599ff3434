"""The tree that is growing, and how a node is opened and split.

All nodes share one array of row numbers. A split parts its node's stretch in place, and keeps the
rows of each side in rising order:

    members   3 5 6 8 9      ->      5 9 | 3 6 8
              the node               left  right
"""

import math
from typing import NamedTuple

from ..._runtime import Array, jit, signed, unsigned
from ..search.criteria import CONFIDENCE, ERROR, TINY
from ..search.presort import ROW, Presorted
from ..search.tallies import MULTILABEL, SHARED, Weighted, stake_of, subtract, tally_rows

OUTSIDE, ROOT = 0, 1  # as a row's owner
NONE = -1
TOLERANCE = 1e-9  # costs this close are tied, as a share of the node's weight
_FINE_TOLERANCE = 1e-13  # for regression, whose costs are small beside the targets' range

# What `Tree.nodes` says of each node. Its right child follows its left.
START, STOP, DEPTH, IS_OPEN, CHILD = range(5)
FEATURE, LOW_RANK, HIGH_RANK, NAN_SIDE = range(5, 9)
N_FIELDS = 16  # the others are the agenda's
NAN_RIGHT, NAN_LEFT, NAN_UNSEEN = range(3)


class Limits(NamedTuple):
    """What a tree minimises, and where it stops."""

    criterion: int
    max_depth: int
    min_leaf: int


class Tree(NamedTuple):
    """The nodes so far."""

    nodes: Array  # (capacity, N_FIELDS)
    totals: Array  # (capacity, n_channels) the tally of each node that is not at the last level
    to_beat: Array  # (capacity,) some cost that has been reached; workers may overwrite each other
    members: Array  # (n_rows,) uint32
    stakes: Array  # (n_rows,) of LABELLED members, in their order, while their node is searched
    owners: Array  # (n_rows + 1,) uint32
    spare: Array  # (n_rows,) uint32, to work in
    sides: Array  # likewise
    ranks: Array  # likewise, for a sparse table
    targets: Array  # (n_rows,) for regression
    counts: Array  # (n_rows,) int32, for regression: how often each row was drawn


@jit(inline=True)
def weigh(rows: Weighted, criterion: int, total: Array) -> tuple[float, float]:
    """Give the cost of a node as a leaf, and how close two of its costs must be to tie."""
    n_classes = total.size - (rows.copies.size > 0)
    weight = peak = roots = 0.0
    if rows.kind == MULTILABEL:
        for c in range(n_classes // 2):
            own, whole = float(total[c]), float(total[n_classes // 2 + c])
            weight, roots = weight + whole, roots + math.sqrt(own * (whole - own))
        return 2 * roots, TOLERANCE * weight
    for c in range(n_classes):
        part = float(total[c])
        weight, peak = weight + part, max(peak, part) if criterion == ERROR else peak + part * part
    cost = weight - (peak if criterion == ERROR else peak / (weight + TINY))
    if criterion == CONFIDENCE:
        cost = 2 * math.sqrt(float(total[0]) * total[1])
    return cost, (_FINE_TOLERANCE if rows.kind == SHARED else TOLERANCE) * weight


@jit(inline=True)
def _share_out(tree: Tree, members: Array, rows: Weighted, total: Array) -> bool:
    """Share each row's weight between two channels, by where its target lies in the node's range.

    Their Gini impurity is then the squared error, plus a constant. Say whether the targets differ.
    """
    low, high, n_drawn = math.inf, -math.inf, 0
    for i in range(members.size):
        half = tree.targets[members[i]] / 2  # so that no range overflows
        low, high = half if half < low else low, half if half > high else high
        n_drawn += tree.counts[members[i]]
    if low >= high:
        return False
    scale, first, second = 2.0 ** (rows.shift - 1) / n_drawn, 0, 0
    for i in range(members.size):
        row = members[i]
        count = float(tree.counts[row])
        part = count * ((tree.targets[row] / 2 - low) / (high - low))
        a, b = stake_of(count - part, scale), stake_of(part, scale)
        rows.stakes[row, 0], rows.stakes[row, 1], first, second = a, b, first + a, second + b
    total[0], total[1] = first, second
    if rows.copies.size:
        total[2] = n_drawn
    return True


@jit(internal=True)
def open_node(tree: Tree, rows: Weighted, limits: Limits, number: int, parent: int) -> None:
    """Tally a node, and note whether it is to be split. With a parent, its sibling was tallied."""
    node, total = tree.nodes[number], tree.totals[number]
    members, may_split = tree.members[node[START] : node[STOP]], True
    if rows.kind == SHARED:
        may_split = _share_out(tree, members, rows, total)
    elif parent != NONE:
        subtract(
            total, tree.totals[parent], tree.totals[2 * tree.nodes[parent, CHILD] + 1 - number]
        )
    else:
        tally_rows(total, rows, members)
    cost, tolerance = weigh(rows, limits.criterion, total)
    size = total[-1] if rows.copies.size else members.size
    is_mixed = may_split and (cost > tolerance or limits.max_depth == 1)  # a stump always splits
    node[IS_OPEN], tree.to_beat[number] = is_mixed and size >= 2 * limits.min_leaf, math.inf


@jit(inline=True)
def start_node(tree: Tree, number: int, start: int, stop: int, depth: int) -> None:
    """Make a leaf of some of the members."""
    node = tree.nodes[number]
    node[START], node[STOP], node[DEPTH], node[IS_OPEN], node[CHILD] = start, stop, depth, 0, NONE


@jit(inline=True)
def pick(tree: Tree, rows: Weighted, limits: Limits, number: int, results: Array) -> int:
    """Give the feature to split a node by, or NONE. Ties go to the lowest."""
    best, feature = tree.to_beat[number], 0
    for i in range(results.shape[1]):
        best = results[0, i] if results[0, i] < best else best
    cost, tolerance = weigh(rows, limits.criterion, tree.totals[number])
    # Least error often ties everywhere, and would then peel off one value after another.
    is_idle = limits.criterion == ERROR and number != ROOT and best >= cost - tolerance
    if best == math.inf or is_idle:
        return NONE
    while results[0, feature] > best + tolerance:
        feature += 1
    return feature


@jit(inline=True)
def _rank_sparse(table: Presorted, feature: int, tree: Tree, number: int, members: Array) -> None:
    first, starts = table.first_bins[feature], table.starts
    for i in range(members.size):
        tree.ranks[members[i]] = starts[first + table.largest[feature]] - starts[first]
    order = table.order[starts[first] : starts[table.first_bins[feature + 1]]]
    rank = 0
    for i in range(order.size):
        rank = i if order[i] > ROW else rank
        if tree.owners[order[i] & ROW] == number:
            tree.ranks[order[i] & ROW] = rank


@jit(internal=True)
def _choose_sides(
    ranks: Array, cut: int, n_present: int, nan_left: bool, sides: Array
) -> tuple[int, int, int, int]:
    """Write 1 for each rank that goes right.

    Give their number, the ranks on either side of the cut, and the highest of all.
    """
    also_left, n_right, low, high, highest = n_present if nan_left else ROW, 0, 0, n_present, 0
    for i in range(sides.size):
        rank = signed(ranks[i])
        low, high = max(low, 0 if rank > cut else rank), min(high, rank if rank > cut else ROW)
        sides[i] = is_right = (rank > cut) & (rank < also_left)
        highest, n_right = max(highest, rank), n_right + is_right
    return n_right, low, high, highest


@jit(internal=True)
def _part(members: Array, sides: Array, spare: Array) -> None:
    n_left = n_right = unsigned(0)
    for i in range(members.size):
        row, side = members[i], unsigned(sides[i])
        members[n_left] = spare[n_right] = row
        n_left, n_right = n_left + (unsigned(1) - side), n_right + side
    right = members[n_left:]
    for i in range(right.size):
        right[i] = spare[i]


@jit(inline=True)
def split(
    table: Presorted,
    tree: Tree,
    number: int,
    child: int,
    result: Array,
    feature: int,
    is_last: bool,
) -> None:
    """Send the rows that a search's result puts on the left to `child`, the others to the next."""
    node, cut, nan_left = tree.nodes[number], int(result[1]), result[2] > 0
    start, stop, owners = node[START], node[STOP], tree.owners
    members, spare, sides = tree.members[start:stop], tree.spare[start:stop], tree.sides[start:stop]
    if table.ranks.size == 0:
        _rank_sparse(table, feature, tree, number, members)
    ranks, has_all = (
        table.ranks[feature] if table.ranks.size else tree.ranks,
        members.size == table.n_rows,
    )
    for i in range(0 if has_all else members.size):
        spare[i] = ranks[members[i]]
    n_present = (
        table.starts[table.first_bins[feature + 1] - 1] - table.starts[table.first_bins[feature]]
    )
    n_right, low, high, highest = _choose_sides(
        ranks if has_all else spare, cut, n_present, nan_left, sides
    )
    for i in range(members.size):
        owners[unsigned(i if has_all else members[i])] = child + sides[i]
    if not is_last:
        _part(members, sides, spare)
    node[CHILD], node[FEATURE], node[LOW_RANK] = child, feature, low
    node[HIGH_RANK] = high if high < n_present else NONE
    node[NAN_SIDE] = NAN_UNSEEN if highest < n_present else NAN_LEFT if nan_left else NAN_RIGHT
    start_node(tree, child, start, stop - n_right, node[DEPTH] + 1)
    start_node(tree, child + 1, stop - n_right, stop, node[DEPTH] + 1)
