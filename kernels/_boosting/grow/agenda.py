"""Hands out a tree's open nodes to whichever workers are running, the latest first.

A large node is searched in *shares* of its features, whose results meet in a *slot*. A slot may
also keep the node's histogram. The smaller child then takes its own histogram from it, which leaves
that of the larger child, its *heir*, with no pass over the rows.

No worker waits for another that holds no task, so a busy machine, or a thread that never starts,
delays nobody.
"""

from typing import NamedTuple

from ..._runtime import Array, jit
from ..._runtime.atomics import lock, peek, unlock, wait
from .nodes import NONE, START, STOP

# The agenda's fields of a node.
N_SHARES, N_TAKEN, N_DONE, SLOT, KEEPS, HEIR = range(9, 15)
NOTHING, TO_FILL, FILLED = range(3)  # as what a node's slot KEEPS
# The items of the board. The lock guards the first few.
LOCK, N_STACKED, N_FREE, WORK, IS_PAUSED = range(5)
N_NODES, N_UNFINISHED = range(8, 10)
_WORK_PER_SHARE = 12_000  # cells
_SHARES_PER_WORKER = 8


class Agenda(NamedTuple):
    """What is left to do."""

    board: Array
    stack: Array  # the nodes with shares that nobody has taken
    free: Array  # the slots that no node holds
    results: Array  # (n_slots, 3, n_features) a cost, a rank and a side for NaN
    histograms: Array  # (n_slots, n_bins * n_channels), or with no cells
    n_workers: int
    most_work: int  # in one call, so that Ctrl-C is answered
    row_work: float  # the cells in a row
    node_work: int  # and what even the smallest node costs


@jit(inline=True)
def _work(agenda: Agenda, node: Array) -> int:
    return int((node[STOP] - node[START]) * agenda.row_work) + agenda.node_work


@jit(inline=True)
def is_worth_keeping(agenda: Agenda, node: Array) -> bool:
    """Say whether a pass over a node's rows would cost more than one over a kept histogram."""
    return 0 < agenda.histograms.shape[1] < (node[STOP] - node[START]) * agenda.row_work


@jit(internal=True)
def post(agenda: Agenda, nodes: Array, number: int, may_keep: bool) -> None:
    """Put a node on the agenda. It comes with a slot if it is an heir, and otherwise with NONE."""
    node, board = nodes[number], agenda.board
    most = min(agenda.results.shape[2] // 4, _SHARES_PER_WORKER * agenda.n_workers)
    n_shares = min(_work(agenda, node) // _WORK_PER_SHARE + 1, most) if agenda.n_workers > 1 else 1
    keeps = may_keep and is_worth_keeping(agenda, node)
    lock(board, LOCK)
    if node[SLOT] == NONE and (keeps or n_shares > 1) and board[N_FREE]:
        board[N_FREE] -= 1
        node[SLOT], node[KEEPS] = agenda.free[board[N_FREE]], TO_FILL if keeps else NOTHING
    node[N_SHARES], node[N_TAKEN], node[N_DONE] = n_shares if node[SLOT] != NONE else 1, 0, 0
    agenda.stack[board[N_STACKED]] = number
    board[N_STACKED] += 1
    unlock(board, LOCK)


@jit(inline=True)
def release(agenda: Agenda, slot: int) -> None:
    """Give a slot back, unless it is NONE."""
    if slot != NONE:
        lock(agenda.board, LOCK)
        agenda.free[agenda.board[N_FREE]] = slot
        agenda.board[N_FREE] += 1
        unlock(agenda.board, LOCK)


@jit(inline=True)
def take(agenda: Agenda, nodes: Array) -> tuple[int, int]:
    """Wait for a node and a share of it. The node is NONE once the kernel should return."""
    board, n_tries = agenda.board, 0
    while not peek(board, IS_PAUSED):
        if not peek(board, N_STACKED):
            n_tries = wait(n_tries)
            continue
        number = share = NONE
        lock(board, LOCK)
        is_full = peek(board, N_NODES) + 2 * agenda.n_workers > len(nodes)
        if is_full or board[WORK] > 2 * agenda.most_work:
            board[IS_PAUSED] = True
        elif board[N_STACKED]:
            number = agenda.stack[board[N_STACKED] - 1]
            node = nodes[number]
            share, node[N_TAKEN] = node[N_TAKEN], node[N_TAKEN] + 1
            board[N_STACKED] -= node[N_TAKEN] == node[N_SHARES]
            board[WORK] += _work(agenda, node) // node[N_SHARES]
        unlock(board, LOCK)
        if number != NONE:
            return number, share
    return NONE, NONE
