"""The kernel: grows a tree on all workers, applies the boosting rule, and begins the next.

It never returns to Python between rounds, where small fits would queue for the GIL.
"""

from typing import NamedTuple

from ..._runtime import Array, Parallel, claim, jit, signed, unsigned
from ..._runtime.atomics import fetch_add
from ..rules import Rule, play_discrete, play_real, tally_cells
from ..search.criteria import CONFIDENCE
from ..search.presort import Presorted
from ..search.tallies import SHARED, Weighted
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
)
from .shares import Space, search_share
from .stakes import Raises, renew, rescale

N_WANTED, N_TREES, N_SPLITS, N_LEAVES, IS_OVER = range(5)  # the items of `Log.counts`


class Log(NamedTuple):
    """Finished trees, each level by level."""

    counts: Array
    splits: Array  # (nodes, 4) a feature or NONE, the ranks around the threshold, NaN's side
    sizes: Array  # (leaves,) rows
    cells: Array  # (leaves, 1 or 2, classes) as in `rules`
    outputs: Array  # (leaves, outputs) a class, or votes
    outcomes: Array  # (trees, 3) the vote, the error and Z
    exponents: Array  # like `cells`, to work in


class Job(NamedTuple):
    """Everything that the workers share."""

    table: Presorted
    rows: Weighted
    raises: Raises
    limits: Limits
    tree: Tree
    agenda: Agenda
    rule: Rule
    log: Log
    space: Space


@jit(internal=True)
def _gather(stakes: Array, members: Array, out: Array) -> None:
    """Line up the stakes once, for every pass over the members to read in order."""
    for i in range(out.size):
        out[i] = stakes.flat[unsigned(i if out.size == stakes.size else members[i])]


@jit(inline=True)
def _post(job: Job, number: int) -> None:
    fetch_add(job.agenda.board, N_UNFINISHED, 1)
    tree, node = job.tree, job.tree.nodes[number]
    if node[KEEPS] != FILLED:
        _gather(job.rows.stakes, tree.members[node[START] :], tree.stakes[node[START] : node[STOP]])
    post(job.agenda, tree.nodes, number, node[DEPTH] + 1 < job.limits.max_depth)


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
    is_last = node[DEPTH] + 1 == limits.max_depth
    split(table, tree, number, child, results[:, feature], feature, is_last)
    is_left_larger = 2 * nodes[child, STOP] > node[START] + node[STOP]
    small, large = child + is_left_larger, child + 1 - is_left_larger
    for each in (small, large):
        nodes[each, SLOT], nodes[each, KEEPS], nodes[each, HEIR] = NONE, NOTHING, NONE
        if not is_last:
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
    for row in range(leaves.size):  # a stump's children are 2 and 3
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
        renew(job.rows, job.rule.weights, job.raises)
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
        rescale(
            job.raises, log.outcomes[log.counts[N_TREES], 0], log.outcomes[log.counts[N_TREES], 2]
        )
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
            search_share(
                table, rows, job.raises, limits, tree, agenda, job.space, worker, number, share
            )
        n_shares = node[N_SHARES]
        if fetch_add(node, N_DONE, 1) + 1 == n_shares:
            _follow_up(job, worker, number)
            if fetch_add(agenda.board, N_UNFINISHED, -1) == 1:
                is_due = _end_round(job)
                fetch_add(agenda.board, IS_PAUSED, not is_due)
