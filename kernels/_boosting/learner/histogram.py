"""Adds up the statistics of a node's rows in each bin. A bin's channels lie side by side."""

from collections.abc import Callable
from functools import cache

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.vectors.simd import load, load_like, prefetch, store
from ..presort import GROUP
from .job import Job, Statistics, unpacked

BLOCK = 4096  # rows, which are gathered once for several passes
STRIP = 16  # groups of features, likewise
_AHEAD = 16  # rows that are asked for before they are needed


@jit(inline=True)
def clear(values: Array) -> None:
    """Fill a vector with zeros."""
    for i in range(values.size):
        values[i] = 0


@jit(inline=True)
def add_to(sums: Array, values: Array, sign: int) -> None:
    """Add the start of one vector to another, or with a `sign` of -1 subtract it."""
    for i in range(sums.size):
        sums[i] += values[i] if sign > 0 else -values[i]


@jit(inline=True)
def add_row(cells: Array, at: int, statistics: Statistics, row: int) -> None:
    """Add one row to the channels that start at a cell."""
    dense, width = statistics.dense, statistics.dense.shape[1]
    for c in range(0, width, 4):
        store(cells, at + c, load(cells, at + c, 4) + load(dense, row * width + c, 4))
    if statistics.single.size:
        value, label = unpacked(statistics.single[unsigned(row)], statistics.shift)
        cells[unsigned(at + width) + label] += value


@jit(inline=True)
def fetch_row(statistics: Statistics, row: int) -> None:
    """Ask the cache for a row's statistics."""
    for c in range(0, statistics.dense.shape[1], 8):
        prefetch(statistics.dense, row * statistics.dense.shape[1] + c)
    if statistics.single.size:
        prefetch(statistics.single, row)


@jit(inline=True)
def _gather_codes(job: Job, rows: Array, first: int, last: int, out: Array) -> None:
    """Turn the rows' codes into a run of words for each group."""
    codes, n_groups = job.table.codes, job.table.codes.shape[1] // GROUP
    for i in range(rows.size):
        ahead = signed(rows[unsigned(min(i + _AHEAD, rows.size - 1))])
        prefetch(codes, GROUP * (ahead * n_groups + first))
        prefetch(codes, GROUP * (ahead * n_groups + (first + last) // 2))
        prefetch(codes, GROUP * (ahead * n_groups + last) - 1)
        at = signed(rows[i]) * n_groups
        for group in range(first, last):
            store(
                out,
                (group - first) * (out.shape[1] // GROUP) + i,
                load_like(codes, at + group, unsigned(0)),
            )


@jit(inline=True)
def _add_singles(
    job: Job, rows: Array, block: Array, codes: Array, cells: Array, n_channels: int
) -> None:
    shift, step = job.statistics.shift, unsigned(n_channels)
    for i in range(rows.size):
        (value, label), at = unpacked(block[i], shift), unsigned(GROUP * i)
        # All four are read first, since a read that follows a store would wait for its address.
        a, b, c = codes[at], codes[at + unsigned(1)], codes[at + unsigned(2)]
        d = codes[at + unsigned(3)]
        cells[a * step + label] += value
        cells[b * step + label] += value
        cells[c * step + label] += value
        cells[d * step + label] += value


@jit(inline=True)
def _add_pairs(job: Job, rows: Array, block: Array, codes: Array, cells: Array) -> None:
    _add_singles(job, rows, block, codes, cells, signed(2))


@jit(inline=True)
def _add_classes(job: Job, rows: Array, block: Array, codes: Array, cells: Array) -> None:
    _add_singles(job, rows, block, codes, cells, job.statistics.n_channels)


@jit(inline=True)
def _add_fours(job: Job, rows: Array, block: Array, codes: Array, cells: Array) -> None:
    for i in range(rows.size):
        values, at = load(block, 4 * i, 4), unsigned(GROUP * i)
        a, b = 4 * signed(codes[at]), 4 * signed(codes[at + unsigned(1)])
        c, d = 4 * signed(codes[at + unsigned(2)]), 4 * signed(codes[at + unsigned(3)])
        store(cells, a, load(cells, a, 4) + values)
        store(cells, b, load(cells, b, 4) + values)
        store(cells, c, load(cells, c, 4) + values)
        store(cells, d, load(cells, d, 4) + values)


@jit(inline=True)
def _add_any(job: Job, rows: Array, block: Array, codes: Array, cells: Array) -> None:
    statistics = job.statistics
    for i in range(rows.size):
        fetch_row(statistics, signed(rows[min(i + 4, rows.size - 1)]))
        for place in range(GROUP):
            at = signed(codes[unsigned(GROUP * i + place)]) * statistics.n_channels
            add_row(cells, at, statistics, signed(rows[i]))


@jit(inline=True)
def _gather_statistics(statistics: Statistics, rows: Array, block: Array) -> None:
    if statistics.dense.shape[1] == 0:
        for i in range(rows.size):
            block[i] = statistics.single[rows[i]]
    elif statistics.single.size == 0:
        for i in range(rows.size):
            store(block, 4 * i, load(statistics.dense, 4 * signed(rows[i]), 4))


@cache
def _filling(
    add: Callable[[Job, Array, Array, Array, Array], None],
) -> Callable[[Job, int, int], None]:
    def fill(job: Job, worker: int, number: int) -> None:
        """Fill a task's part of a node's histogram, for its groups of features."""
        task, (rows, cells) = job.tasks[number], _part(job, number)
        first_bins, n_channels = job.table.first_bins, job.statistics.n_channels
        codes, block = job.scratch.codes[worker], job.scratch.block[worker]
        for top in range(0, rows.size, BLOCK):
            some = rows[top : top + BLOCK]
            _gather_statistics(job.statistics, some, block)
            for first in range(task.first, task.last, STRIP):
                last = min(first + STRIP, task.last)
                _gather_codes(job, some, first, last, codes)
                for group in range(first, last):
                    start = first_bins[GROUP * group] * n_channels
                    add(job, some, block, codes[group - first], cells[start:])

    fill.__qualname__ = f"fill{add.__name__}"
    return jit()(fill)


@jit(inline=True)
def _part(job: Job, number: int) -> tuple[Array, Array]:
    """Give a task's rows, and its histogram with the cells of its features cleared."""
    task = job.tasks[number]
    node, first_bins = job.nodes[task.node], job.table.first_bins
    n_channels = job.statistics.n_channels
    cells = job.histograms[node.first_part + task.part - 1 if task.part else node.histogram]
    clear(
        cells[
            first_bins[GROUP * task.first] * n_channels : first_bins[GROUP * task.last] * n_channels
        ]
    )
    size, n_parts = node.stop - node.start, max(node.n_parts, 1)
    rows = job.members[0, node.start :]
    return rows[size * task.part // n_parts : size * (task.part + 1) // n_parts], cells


@jit()
def _fill_sparse(job: Job, worker: int, number: int) -> None:
    """Do as for dense rows, for all features. Each one's zeros are what its other bins leave."""
    table, statistics, (rows, cells) = job.table, job.statistics, _part(job, number)
    n_channels, total = statistics.n_channels, job.scratch.sums[worker, 2]
    clear(total)
    for row in rows:
        add_row(total, signed(0), statistics, signed(row))
        for b in table.cell_bins[table.row_starts[row] : table.row_starts[row + 1]]:
            add_row(cells, signed(b) * n_channels, statistics, signed(row))
    for feature in range(table.n_features):
        for c in range(n_channels):
            rest = total[c]
            for b in range(table.first_bins[feature], table.first_bins[feature + 1]):
                rest -= cells[unsigned(b * n_channels + c)]
            cells[table.zero_bins[feature] * n_channels + c] = rest


def filling(statistics: Statistics, is_sparse: bool) -> Callable[[Job, int, int], None]:
    """Choose the kernel that fills histograms."""
    if is_sparse:
        return _fill_sparse
    if statistics.dense.shape[1]:
        return _filling(_add_any if statistics.single.size else _add_fours)
    return _filling(_add_pairs if statistics.n_channels == 2 else _add_classes)
