"""All that the workers share while a tree grows.

Statistics are fixed-point numbers that add up to at most 2 ** 52 in each *channel*. Every sum and
difference of them is exact, and so depends on neither the order, the bins nor the threads.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import Array, jit, unsigned
from ..._runtime.team import Team
from ..._runtime.vectors.float_bits import bits_of
from ..presort import Table

NONE = -1
LANES = 8  # splits that are priced at once
ROWS_PER_TASK = 4096
_WHOLE = 2.0**52  # added to a smaller number, it leaves that number's nearest whole in the low bits
_WHOLE_BITS = int(np.float64(_WHOLE).view(np.int64))


def _record(whole: str, real: str = "") -> np.dtype[np.void]:
    return np.dtype(
        [(name, "i8") for name in whole.split()] + [(name, "f8") for name in real.split()]
    )


NODE = _record(
    "start stop depth seed child "  # its rows are members[start:stop], and its right child follows
    "is_open place "  # whether it is to be searched, and where it stands in its batch
    "histogram derived first_part n_parts "  # `derived` is the sibling that it is subtracted for
    "feature cut nan_left low high highest",  # its split, and the ranks around the cut
    "weight tolerance best "
    "least worth",  # no split can cost less than the one, and none is made that exceeds the other
)
TASK = _record("node first last part n_left low high highest to_left to_right", "limit")
SPLIT = _record("feature low high missing_left")
FOCUS = _record("n_active has_missing " + " ".join(f"unused{i}" for i in range(14)))
COUNTS = _record(
    "n_nodes n_stacked n_free n_batched n_leaves n_logged_splits n_logged_leaves n_rounds",
    "penalty",
)


class Statistics(NamedTuple):
    """What each row adds to the channels: a number to each of the first, and to one of the rest.

    With `changes`, the root's histogram is kept, and gets only the rows that have changed.
    """

    dense: Array  # (n_rows, a multiple of 4); if rows are counted, the last is the count
    single: Array  # (n_rows,) or empty: a number, with its class above `shift` bits
    changes: Array  # (n_rows,) or empty: of those numbers, since the last tree
    n_dense: int  # the dense channels that the gain reads
    n_channels: int
    shift: int
    is_counted: bool


class Steps(NamedTuple):
    """The addresses of the kernels that suit the statistics and the gain."""

    grow: int = 0
    begin: int = 0
    fill: int = 0
    screen: int = 0
    refine: int = 0
    partition: int = 0
    move: int = 0
    assess: int = 0
    price: int = 0
    bound: int = 0
    scan: int = 0


class Scratch(NamedTuple):
    """Space to work in, with a leading axis over the workers."""

    focus: Array
    active: Array  # the channels that the node in hand uses
    sums: Array  # (4, channels) int64: what lies before a scan, the missing values, and two spare
    total: Array  # (channels + 1,) the node's sums, and its size
    prefix: Array  # (channels + 4, columns) the sums on the left of each split; last, their size
    priced: Array  # (columns,) what the gain writes
    edges: Array  # (3, columns) the costs between bins, with NaN right and left; the bounds within
    lineup: Array  # ranks joined with rows, sorted
    cuts: Array  # (3, rows) the costs after each value of a lineup, likewise; and its rank
    cells: Array  # a histogram with a bin for each of those values
    places: Array  # (groups, rows) the cells of a block of rows
    block: Array  # their statistics


class Log(NamedTuple):
    """Finished trees, each level by level. The objective writes the last three."""

    splits: Array
    sizes: Array  # (leaves,) rows
    outputs: Array  # (leaves, outputs)
    tallies: Array  # (leaves, any)
    outcomes: Array  # (rounds, any)


class Job(NamedTuple):
    """One learner."""

    table: Table
    statistics: Statistics
    max_depth: int
    min_leaf: int
    n_drawn: int  # features that each node may use
    min_binned: int  # rows, from which a node is searched through a histogram
    team: Team
    steps: Steps
    counts: Array  # one record
    nodes: Array
    totals: Array  # (nodes, channels)
    leaves: Array  # the last tree's, as nodes
    leaf_of: Array  # uint32: each of those nodes' place among them
    stack: Array  # the open nodes
    batch: Array  # those in hand
    tasks: Array
    results: Array  # (batch, 2, features) each one's least cost so far, and a bound for the rest
    histograms: Array  # (slots, bins * channels); the last ones hold parts
    free: Array  # slots
    last_root: Array  # its histogram, if the statistics have `changes`
    members: Array  # (3, n_rows) uint32: the rows, node by node and rising; and two to work in
    owners: Array  # (n_rows + 1,) uint32: each row's node
    scratch: Scratch
    log: Log


@jit(inline=True)
def fixed(value: float) -> int:
    """Round a number from 0 to 2 ** 52."""
    return bits_of(value + _WHOLE) - _WHOLE_BITS


@jit(inline=True)
def unpacked(word: int, shift: int) -> tuple[int, int]:
    """Give the number and the class in one of `Statistics.single`."""
    return word & (1 << shift) - 1, unsigned(word >> shift)


@jit(inline=True)
def rows_of(job: Job, task: int) -> slice:
    """Give one block of all the rows."""
    return slice(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, job.table.n_rows))


@jit(inline=True)
def n_blocks(job: Job) -> int:
    """Count those blocks."""
    return (job.table.n_rows + ROWS_PER_TASK - 1) // ROWS_PER_TASK


@jit(inline=True)
def uniform(seed: int, number: int) -> float:
    """Give the number-th of a stream of numbers in [0, 1), by SplitMix64."""
    z = unsigned(seed) + unsigned(number + 1) * unsigned(0x9E3779B97F4A7C15)
    z = (z ^ z >> unsigned(30)) * unsigned(0xBF58476D1CE4E5B9)
    z = (z ^ z >> unsigned(27)) * unsigned(0x94D049BB133111EB)
    return ((z ^ z >> unsigned(31)) >> unsigned(11)) * 2.0**-53
