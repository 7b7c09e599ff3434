"""Marks a node's rows in a bitmap, by which the search picks them out of a bin's sorted rows.

That search looks up rows all over the table. A bitmap stays in the cache meanwhile, where an array
with each row's node would not. Every histogram slot has one. The root needs none.
"""

from ..._runtime import Array, jit, unsigned
from .records import Learner
from .statistics import clear

ROWS_PER_WORD = 64


@jit(inline=True)
def bit_of_row(bitmap: Array, row: int) -> int:
    """Give 1 if a row is marked, or else 0."""
    word = bitmap[unsigned(row) // unsigned(ROWS_PER_WORD)]
    return word >> (unsigned(row) % unsigned(ROWS_PER_WORD)) & unsigned(1)


@jit(inline=True)
def _count_below(rows: Array, limit: int) -> int:
    """Count the sorted rows that are below a limit, by bisection."""
    low = 0
    high = rows.size
    while low < high:
        middle = (low + high) // 2
        if rows[middle] < limit:
            low = middle + 1
        else:
            high = middle
    return low


@jit(internal=True)
def mark_rows(learner: Learner, node: int, start: int, stop: int) -> None:
    """Write the share of a node's bitmap that falls to the task for a range of features."""
    bitmap = learner.histograms.bitmaps[learner.histograms.of_node[node].slot]
    first_word = bitmap.size * start // learner.table.n_features
    stop_word = bitmap.size * stop // learner.table.n_features
    clear(bitmap[first_word:stop_word])

    record = learner.tree.nodes[node]
    rows = learner.partition.sample_indices[record.start : record.stop]
    first = _count_below(rows, first_word * ROWS_PER_WORD)
    rows = rows[first : _count_below(rows, stop_word * ROWS_PER_WORD)]
    # The word is kept in a register, since reading it back would wait for the last row's store.
    word = unsigned(0)
    last_at = unsigned(0)
    for i in range(rows.size):
        at = unsigned(rows[i]) // unsigned(ROWS_PER_WORD)
        word = word if at == last_at else unsigned(0)
        word |= unsigned(1) << (unsigned(rows[i]) % unsigned(ROWS_PER_WORD))
        bitmap[at] = word
        last_at = at
    learner.histograms.of_node[node].is_marked = True
