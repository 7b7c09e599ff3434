"""Reads the neighbours within a resample of the rows off one deep search of all the rows.

A resample holds each row some number of times, which may be zero. So a query's neighbours in it
are those of its deep list, in the same order, each repeated that number of times.
"""

import math

import numpy as np

from ..._runtime import Array, jit, unsigned
from ..collectors import Neighbors


def walk(
    deep: Neighbors, lists: Array, draws: Array, counts: Array, k: int, width: int
) -> tuple[Neighbors, Array]:
    """Find the k nearest rows for each pair of a deep list and a resample.

    Pair i is the list ``deep[lists[i]]`` and the resample that holds each row
    ``counts[draws[i], row]`` times. Its result has `width` places: the k nearest, then any rows
    that tie with the k-th, then NaN. The second result marks the pairs whose deep list ran out.
    """
    shape = (len(lists), width)
    out = Neighbors(np.empty(shape), np.empty(shape, np.int64))
    ran_out = np.empty(len(lists), np.bool_)
    _walk(deep, lists, draws, counts, k, out, ran_out)
    return out, ran_out


@jit(inline=True)
def _write_copies(out: Neighbors, first_place: int, count: int, distance: float, row: int) -> None:
    """Write a row `count` times into one list, as far as there is room."""
    width = out.indices.size
    # Two copies are written whatever the count, and the next row overwrites any too many.
    # That avoids a branch that could not be predicted.
    for copy in range(2):
        place = unsigned(min(first_place + copy, width - 1))
        out.indices[place] = row
        out.distances[place] = distance
    if count > 2:
        for place in range(first_place + 2, min(first_place + count, width)):
            out.indices[place] = row
            out.distances[place] = distance


@jit(inline=True)
def _walk_one_list(deep: Neighbors, count_of_row: Array, k: int, out: Neighbors) -> bool:
    """Fill one list from a deep one. Say whether the deep one ended while there was still room."""
    width = out.indices.size
    depth = deep.indices.size
    n_filled = 0
    n_read = unsigned(0)
    distance = math.nan
    while n_read < depth and (
        n_filled < k or (n_filled < width and deep.distances[n_read] == distance)
    ):
        row = deep.indices[n_read]
        distance = deep.distances[n_read]
        n_read += unsigned(1)
        count = count_of_row[unsigned(row)]
        _write_copies(out, n_filled, count, distance, row)
        n_filled += count

    for place in range(n_filled, width):
        out.indices[place] = 0
        out.distances[place] = math.nan
    return n_filled < width and n_read == depth


@jit()
def _walk(
    deep: Neighbors,
    lists: Array,
    draws: Array,
    counts: Array,
    k: int,
    out: Neighbors,
    ran_out: Array,
) -> None:
    lists_all_rows = deep.indices.shape[1] >= counts.shape[1]
    for pair in range(lists.size):
        deep_list = Neighbors(deep.distances[lists[pair]], deep.indices[lists[pair]])
        out_list = Neighbors(out.distances[pair], out.indices[pair])
        has_ended = _walk_one_list(deep_list, counts[draws[pair]], k, out_list)
        ran_out[pair] = has_ended and not lists_all_rows
