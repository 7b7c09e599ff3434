"""The kernel: grows a tree on all workers, applies the boosting rule, and begins the next.

It never returns to Python between rounds, where small fits would queue for the GIL.
"""

import math
from typing import NamedTuple

from ..._runtime import Array, Parallel, claim, jit, signed, unsigned
from ..._runtime.atomics import fetch_add
from ..rules import Rule, play_discrete, play_real, tally_cells
from .agenda import (
    FILLED,
    HEIR,
    IS_PAUSED,
    KEEPS,
    N_DONE,
    N_NODES,
    N_SHARES,
    N_UNFINISHED,
    NOTHING,
    SLOT,
    WORK,
    Agenda,
    is_worth_keeping,
    post,
    release,
    take,
)
from .criteria import CONFIDENCE, Pricing
from .histograms import Node, fill
from .nodes import (
    CHILD,
    DEPTH,
    FEATURE,
    HIGH_RANK,
    IS_OPEN,
    LOW_RANK,
    NAN_LEFT,
    NAN_SIDE,
    NAN_UNSEEN,
    NONE,
    OUTSIDE,
    ROOT,
    START,
    STOP,
    TOLERANCE,
    Limits,
    Tree,
    open_node,
    pick,
    split,
    start_node,
    weigh,
)
from .presort import GROUP, Presorted
from .scans import Lineup
from .search import Desk, search_bins, search_rows
from .tallies import MULTILABEL, SHARED, Weighted, subtract

N_WANTED, N_TREES, N_SPLITS, N_LEAVES, IS_OVER = range(5)  # the items of `Log.counts`
_CELLS_PER_ROW = 8  # of a histogram, which cost as much as sorting and scanning one row


class Log(NamedTuple):
    """Finished trees, each level by level."""

    counts: Array
    splits: Array  # (nodes, 4) a feature or NONE, the ranks around the threshold, NaN's side
    sizes: Array  # (leaves,) rows
    cells: Array  # (leaves, 1 or 2, classes) as in `rules`
    outputs: Array  # (leaves, outputs) a class, or votes
    outcomes: Array  # (trees, 3) the vote, the error and Z
    exponents: Array  # like `cells`, to work in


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


class Job(NamedTuple):
    """Everything that the workers share."""

    table: Presorted
    rows: Weighted
    limits: Limits
    tree: Tree
    agenda: Agenda
    rule: Rule
    log: Log
    space: Space


@jit(inline=True)
def _list_channels(rows: Weighted, total: Array, channels: Array, sums: Array) -> int:
    """List the channels of the classes in a node, at least two, with their totals and its size."""
    n_classes, count, size = rows.weights.shape[1], 0, 0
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


@jit(internal=True)
def _search_share(
    table: Presorted,
    rows: Weighted,
    limits: Limits,
    tree: Tree,
    agenda: Agenda,
    space: Space,
    worker: int,
    number: int,
    share: int,
) -> None:
    fields, total = tree.nodes[number], tree.totals[number]
    node = Node(number, tree.members[fields[START] : fields[STOP]], tree.owners, total)
    ledgers, figures, costs = space.ledgers[worker], space.figures[worker], space.costs[worker]
    whole, lined_up = space.whole[worker], space.lined_up[worker]
    lineup = Lineup(
        lined_up[0], lined_up[1], space.row_costs[worker], ledgers[1], whole[2][: total.size]
    )
    desk = Desk(ledgers[0], costs[:2], costs[2], whole[1], figures[2], lineup)
    channels = whole[0][: _list_channels(rows, total, whole[0], figures[0])]
    tolerance, least = weigh(rows, limits.criterion, total)[1], float(limits.min_leaf)
    pricing = Pricing(
        limits.criterion,
        rows.kind == MULTILABEL,
        channels,
        figures[0],
        figures[1],
        least,
        tolerance,
    )
    results = space.results[worker] if fields[SLOT] == NONE else agenda.results[fields[SLOT]]
    keeps, heir, n_groups = fields[KEEPS], fields[HEIR], results.shape[1] // GROUP
    needs_bins = keeps != NOTHING or heir != NONE or table.ranks.size == 0
    row_cells = _CELLS_PER_ROW * (channels.size if rows.kind == MULTILABEL else 1)

    for group in range(
        n_groups * share // fields[N_SHARES], n_groups * (share + 1) // fields[N_SHARES]
    ):
        firsts = table.first_bins[GROUP * group :]
        bins, histogram = slice(firsts[0], firsts[GROUP]), space.histogram[worker]
        histogram = (
            agenda.histograms[fields[SLOT]][bins] if keeps else histogram[: bins.stop - bins.start]
        )
        n_cells = len(histogram) * (channels.size + total.size // 8)
        has_bins = needs_bins or n_cells < GROUP * row_cells * node.members.size
        if has_bins and keeps != FILLED:
            fill(table, group, node, rows, lineup.members, histogram)
        if heir != NONE:
            inherited = agenda.histograms[tree.nodes[heir, SLOT]][bins]
            subtract(inherited, inherited, histogram)
        for place in range(GROUP if fields[IS_OPEN] else 0):
            feature, cost, cut, nan_left = GROUP * group + place, math.nan, NONE, False
            if firsts[place + 1] - firsts[place] == 1:  # it has no values
                cost = math.inf
            elif has_bins:
                own = histogram[firsts[place] - bins.start : firsts[place + 1] - bins.start]
                cost, cut, nan_left = search_bins(
                    table, feature, node, rows, pricing, own, desk, tree.to_beat[number]
                )
            if math.isnan(cost):
                cost, cut, nan_left = search_rows(table, feature, node, rows, pricing, desk)
            results[0, feature], results[1, feature], results[2, feature] = cost, cut, nan_left
            if cost < tree.to_beat[number]:
                tree.to_beat[number] = cost


@jit(inline=True)
def _post(job: Job, number: int) -> None:
    fetch_add(job.agenda.board, N_UNFINISHED, 1)
    may_keep = job.tree.nodes[number, DEPTH] + 1 < job.limits.max_depth
    post(job.agenda, job.tree.nodes, number, may_keep)


@jit(inline=True)
def _follow_up(job: Job, worker: int, number: int) -> None:
    """Split a node that has been searched, and put on the agenda what has waited for it."""
    table, rows, limits, tree, agenda = job.table, job.rows, job.limits, job.tree, job.agenda
    nodes, node = tree.nodes, tree.nodes[number]
    if node[HEIR] != NONE:
        _post(job, node[HEIR])
    results = job.space.results[worker] if node[SLOT] == NONE else agenda.results[node[SLOT]]
    feature = pick(tree, rows, limits, number, results) if node[IS_OPEN] else NONE
    if feature == NONE:
        release(agenda, node[SLOT])
        return
    child = fetch_add(agenda.board, N_NODES, 2)
    split(table, tree, number, child, feature, int(results[1, feature]), results[2, feature] > 0)
    is_left_larger = 2 * nodes[child, STOP] > node[START] + node[STOP]
    small, large = child + is_left_larger, child + 1 - is_left_larger
    for each in (small, large):
        nodes[each, SLOT], nodes[each, KEEPS], nodes[each, HEIR] = NONE, NOTHING, NONE
        if node[DEPTH] + 1 < limits.max_depth:
            open_node(tree, rows, limits, each, number if each == large else NONE)
    if node[KEEPS] and nodes[large, IS_OPEN] and is_worth_keeping(agenda, nodes[large]):
        nodes[large, SLOT], nodes[large, KEEPS], nodes[small, HEIR] = node[SLOT], FILLED, large
        _post(job, small)
        return
    release(agenda, node[SLOT])
    for each in (large, small):
        if nodes[each, IS_OPEN]:
            _post(job, each)


@jit(inline=True)
def _first_heaviest(weights: Array, tolerance: float) -> int:
    most, label = 0.0, 0
    for c in range(weights.size):
        most = max(most, weights[c])
    while weights[label] < most - tolerance:
        label += 1
    return label


@jit(inline=True)
def _sum(values: Array) -> float:
    total = 0.0
    for i in range(values.size):
        total += values.flat[i]
    return total


@jit(internal=True)
def _log_tree(tree: Tree, rule: Rule, log: Log, levels: Array) -> int:
    """Write down the tree, and count its leaves. Each row's owner becomes its leaf's number."""
    nodes, weights, n_nodes, n_leaves = tree.nodes, tree.to_beat, 1, 0
    splits, sizes = log.splits[log.counts[N_SPLITS] :], log.sizes[log.counts[N_LEAVES] :]
    levels[0], nodes[OUTSIDE, SLOT] = ROOT, 0
    for i in range(len(nodes)):
        if i == n_nodes:
            break
        node = nodes[levels[i]]
        if node[CHILD] == NONE:
            node[SLOT], sizes[n_leaves], n_leaves = n_leaves, node[STOP] - node[START], n_leaves + 1
        else:
            levels[n_nodes], levels[n_nodes + 1], n_nodes = (
                node[CHILD],
                node[CHILD] + 1,
                n_nodes + 2,
            )
    leaves = tree.owners[:-1]
    for row in range(leaves.size):
        leaves[row] = leaves[row] & 1 if n_nodes == 3 else nodes[leaves[row], SLOT]
    cells = log.cells[log.counts[N_LEAVES] :]
    tally_cells(rule, leaves, cells[: max(n_leaves, 2)])

    for i in range(n_nodes - 1, -1, -1):
        node, child = nodes[levels[i]], nodes[levels[i], CHILD]
        if child == NONE:
            weights[levels[i]], splits[i, 0] = _sum(cells[node[SLOT]]), NONE
            continue
        weight = weights[levels[i]] = weights[child] + weights[child + 1]
        is_left_heavier = weights[child] > (0.5 - TOLERANCE) * weight
        splits[i, 0], splits[i, 1], splits[i, 2] = node[FEATURE], node[LOW_RANK], node[HIGH_RANK]
        splits[i, 3] = (
            is_left_heavier if node[NAN_SIDE] == NAN_UNSEEN else node[NAN_SIDE] == NAN_LEFT
        )
    log.counts[N_SPLITS] += n_nodes
    return n_leaves


@jit(internal=True)
def _apply_rule(rule: Rule, limits: Limits, leaves: Array, log: Log, n_leaves: int) -> bool:
    """Give the last tree its outputs and its vote, and reweight; say whether boosting goes on."""
    span = slice(log.counts[N_LEAVES], log.counts[N_LEAVES] + max(n_leaves, 2))
    cells, outputs, exponents = (
        log.cells[span],
        log.outputs[span],
        log.exponents[: max(n_leaves, 2)],
    )
    if limits.criterion == CONFIDENCE:
        vote, error, normalizer = play_real(rule, leaves, cells, exponents, outputs)
    else:
        for leaf in range(len(cells)):
            tolerance = TOLERANCE * (1.0 if limits.max_depth == 1 else _sum(cells[leaf]))
            outputs[leaf, 0] = majority = _first_heaviest(cells[leaf, 0], tolerance)
            for c in range(cells.shape[2]):
                exponents[leaf, 0, c] = c != majority
        vote, error, normalizer = play_discrete(rule, leaves, cells, exponents)
    outcome = log.outcomes[log.counts[N_TREES]]
    outcome[0], outcome[1], outcome[2] = vote, error, normalizer
    return vote > 0 and error > 0


@jit(inline=True)
def _begin(job: Job) -> None:
    """Put a new root on the agenda."""
    tree, size = job.tree, job.table.n_rows
    if job.rows.kind == SHARED:
        size = 0
        for row in range(job.table.n_rows):
            tree.members[unsigned(size)], tree.owners[row] = row, tree.counts[row] > 0
            size += tree.counts[row] > 0
    else:
        for row in range(size):
            tree.members[row], tree.owners[row] = row, ROOT
    job.agenda.board[N_NODES], root = ROOT + 1, tree.nodes[ROOT]
    start_node(tree, ROOT, 0, size, 0)
    root[SLOT], root[KEEPS], root[HEIR] = NONE, NOTHING, NONE
    open_node(tree, job.rows, job.limits, signed(ROOT), signed(NONE))
    _post(job, signed(ROOT))


@jit(inline=True)
def _end_round(job: Job) -> bool:
    """Conclude a tree; say whether this call has the time and the room for another."""
    tree, log, agenda = job.tree, job.log, job.agenda
    n_leaves = _log_tree(tree, job.rule, log, agenda.stack)
    if job.rows.kind != SHARED:
        log.counts[IS_OVER] = not _apply_rule(job.rule, job.limits, tree.owners[:-1], log, n_leaves)
    log.counts[N_TREES] += 1
    log.counts[N_LEAVES] += n_leaves
    is_wanted = log.counts[N_TREES] < log.counts[N_WANTED] and not log.counts[IS_OVER]
    has_room = log.counts[N_LEAVES] + len(log.exponents) <= len(log.sizes)
    return is_wanted and has_room and agenda.board[WORK] < agenda.most_work


@Parallel
@jit(internal=True)
def play(worker: int, queue: Array, job: Job, begins: bool) -> None:
    """Go on with the tree in hand, or begin one, until the agenda is paused."""
    table, rows, limits, tree, agenda = job.table, job.rows, job.limits, job.tree, job.agenda
    is_due = False
    for task in claim(queue):
        is_due |= begins and task == 0
    while True:
        if is_due:
            _begin(job)
        number, share = take(agenda, tree.nodes)
        if number == NONE:
            return
        node, is_due = tree.nodes[number], False
        if node[IS_OPEN] or node[HEIR] != NONE:
            _search_share(table, rows, limits, tree, agenda, job.space, worker, number, share)
        n_shares = node[N_SHARES]
        if fetch_add(node, N_DONE, 1) + 1 == n_shares:
            _follow_up(job, worker, number)
            if fetch_add(agenda.board, N_UNFINISHED, -1) == 1:
                is_due = _end_round(job)
                fetch_add(agenda.board, IS_PAUSED, not is_due)
