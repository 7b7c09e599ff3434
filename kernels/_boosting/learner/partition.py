"""Sends a node's rows to its children, a block at a time, and keeps each side in rising order.

members   3 5 6 | 8 9      ->      5 9 | 3 6 8
          two blocks               left  right
"""

from ..._runtime import jit, signed, unsigned
from ..presort import ROW, Table
from .job import Job


@jit(inline=True)
def _sparse_rank(table: Table, row: int, feature: int) -> int:
    low, high, first = table.row_starts[row], table.row_starts[row + 1], table.first_bins[feature]
    end = high
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table.cell_bins[middle] < first else (low, middle)
    if low < end and table.cell_bins[low] < table.first_bins[feature + 1]:
        return signed(table.ranks[low])
    return table.starts[table.zero_bins[feature]] - table.starts[first]


@jit(inline=True)
def n_present(table: Table, feature: int) -> int:
    """Give the rank of a feature's missing values."""
    return table.starts[table.first_bins[feature + 1] - 1] - table.starts[table.first_bins[feature]]


@jit()
def partition(job: Job, worker: int, number: int) -> None:
    """Give a block's rows their new owners, note the ranks around the cut, and part them aside."""
    table, task, owners = job.table, job.tasks[number], job.owners
    node, span = job.nodes[task.node], slice(task.first, task.last)
    rows, left, right = job.members[0, span], job.members[1, span], job.members[2, span]
    cut, child, missing = node.cut, node.child, n_present(table, node.feature)
    if table.row_starts.size:
        for i in range(rows.size):
            right[i] = _sparse_rank(table, signed(rows[i]), node.feature)
    else:
        ranks = table.ranks[node.feature * table.n_rows :]
        for i in range(rows.size):
            right[i] = ranks[rows[i]]
    also_left, n_right, low, high, highest = missing if node.nan_left else ROW, 0, 0, missing, 0
    for i in range(rows.size):  # apart from the loops around it, this one vectorises
        rank = signed(right[i])
        low, high = max(low, 0 if rank > cut else rank), min(high, rank if rank > cut else ROW)
        right[i] = is_right = (rank > cut) & (rank < also_left)
        highest, n_right = max(highest, rank), n_right + is_right
    task.n_left, task.low, task.high, task.highest = rows.size - n_right, low, high, highest
    to_left = to_right = unsigned(0)
    for i in range(rows.size):
        row, side = rows[i], unsigned(right[i])
        owners[row] = child + signed(side)
        left[to_left] = right[to_right] = row
        to_left, to_right = to_left + (unsigned(1) - side), to_right + side


@jit()
def move(job: Job, worker: int, number: int) -> None:
    """Copy a block's two sides into the children's stretches."""
    task, members = job.tasks[number], job.members
    for side, start, count in (
        (1, task.to_left, task.n_left),
        (2, task.to_right, task.last - task.first - task.n_left),
    ):
        source, target = members[side, task.first :], members[0, start:]
        for i in range(count):
            target[i] = source[i]
