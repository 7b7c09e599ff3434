"""Adds up the statistics of a node's rows in each bin. A bin's channels lie side by side."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.vectors.simd import convert, load, prefetch, store
from ..presort import GROUP, ROW
from .job import Job, Statistics, unpacked

BLOCK = 1024  # rows, which are gathered once for several passes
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
def _fetch_row(statistics: Statistics, row: int) -> None:
    for c in range(0, statistics.dense.shape[1], 8):
        prefetch(statistics.dense, row * statistics.dense.shape[1] + c)
    prefetch(statistics.single, row)


@jit(inline=True)
def _gather_singles(job: Job, number: int, rows: Array, listed: Array, block: Array) -> int:
    """List the rows that add something, each with its class above 32 bits; count them."""
    statistics, count = job.statistics, unsigned(0)
    is_update = number == 0 and statistics.changes.size > 0
    for i in range(rows.size):
        value, label = unpacked(statistics.single[rows[i]], statistics.shift)
        value = statistics.changes[rows[i]] if is_update else value
        listed[count], block[count] = signed(label) << 32 | rows[i], value
        count += unsigned(value != 0)
    return signed(count)


@jit(inline=True)
def _gather_fours(job: Job, number: int, rows: Array, listed: Array, block: Array) -> int:
    dense, count = job.statistics.dense, 0
    for i in range(rows.size):
        listed[unsigned(count)] = rows[i]
        store(block, 4 * count, load(dense, 4 * signed(rows[i]), 4))
        count += dense[rows[i], 3] != 0
    return count


@jit(inline=True)
def _gather_any(job: Job, number: int, rows: Array, listed: Array, block: Array) -> int:
    for i in range(rows.size):
        listed[i] = block[i] = rows[i]
    return rows.size


@jit(inline=True)
def _locate(job: Job, listed: Array, first: int, last: int, out: Array) -> None:
    """Turn the rows' codes into a run of cells for each group."""
    codes, n_channels = job.table.codes, job.statistics.n_channels
    for i in range(listed.size):
        ahead = (listed[unsigned(min(i + _AHEAD, listed.size - 1))] & ROW) * codes.shape[1]
        prefetch(codes, ahead + GROUP * first)
        prefetch(codes, ahead + GROUP * (first + last) // 2)
        prefetch(codes, ahead + GROUP * last - 1)
        at, label = (listed[i] & ROW) * codes.shape[1], listed[i] >> 32
        for group in range(first, last):
            bins = convert(load(codes, at + GROUP * group, GROUP), np.uint32)
            store(out, (group - first) * out.shape[1] + GROUP * i, bins * n_channels + label)


@jit(inline=True)
def _four_places(places: Array, row: int) -> tuple[int, int, int, int]:
    """Read all four first, since a read that follows a store would wait for its address."""
    at, one = unsigned(GROUP * row), unsigned(1)
    return places[at], places[at + one], places[at + one + one], places[at + unsigned(3)]


@jit(inline=True)
def _add_singles(job: Job, block: Array, places: Array, cells: Array) -> None:
    for i in range(unsigned(len(places) // GROUP)):
        value = block[i]
        for at in _four_places(places, i):
            cells[at] += value


@jit(inline=True)
def _add_fours(job: Job, block: Array, places: Array, cells: Array) -> None:
    for i in range(len(places) // GROUP):
        values = load(block, 4 * i, 4)
        for at in _four_places(places, i):
            store(cells, at, load(cells, at, 4) + values)


@jit(inline=True)
def _add_any(job: Job, block: Array, places: Array, cells: Array) -> None:
    statistics, n_rows = job.statistics, len(places) // GROUP
    dense, width = statistics.dense, statistics.dense.shape[1]
    for i in range(n_rows):
        _fetch_row(statistics, block[min(i + 4, n_rows - 1)])
        four, row = _four_places(places, i), block[i]
        for c in range(0, width, 4):
            values = load(dense, row * width + c, 4)
            for at in four:
                store(cells, at + c, load(cells, at + c, 4) + values)
        value, label = unpacked(statistics.single[unsigned(row)], statistics.shift)
        for at in four:
            cells[unsigned(at + width) + label] += value


@cache
def _filling(gather: Any, add: Any) -> Callable[[Job, int, int], None]:
    def fill(job: Job, worker: int, number: int) -> None:
        """Fill a task's part of a node's histogram, for its groups of features."""
        task, (rows, cells), scratch = job.tasks[number], _part(job, number), job.scratch
        first_bins, n_channels = job.table.first_bins, job.statistics.n_channels
        listed, block = scratch.lineup[worker], scratch.block[worker]
        places = scratch.places[worker]
        for top in range(0, rows.size, BLOCK):
            count = gather(job, task.node, rows[top : top + BLOCK], listed, block)
            for first in range(task.first, task.last, STRIP):
                last = min(first + STRIP, task.last)
                _locate(job, listed[:count], first, last, places)
                for group in range(first, last):
                    start = first_bins[GROUP * group] * n_channels
                    add(job, block, places[group - first, : GROUP * count], cells[start:])

    fill.__qualname__ = f"fill{add.__name__}"
    return jit()(fill)


@jit(inline=True)
def _part(job: Job, number: int) -> tuple[Array, Array]:
    """Give a task's rows, and its histogram with the cells of its features cleared."""
    task = job.tasks[number]
    node, first_bins = job.nodes[task.node], job.table.first_bins
    n_channels = job.statistics.n_channels
    cells = job.histograms[node.first_part + task.part - 1 if task.part else node.histogram]
    first, last = first_bins[GROUP * task.first], first_bins[GROUP * task.last]
    clear(cells[first * n_channels : last * n_channels])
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
    if statistics.dense.shape[1] == 0:
        return _filling(_gather_singles, _add_singles)
    if statistics.single.size:
        return _filling(_gather_any, _add_any)
    return _filling(_gather_fours, _add_fours)
