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
    width = out.indices.shape[1]
    depth = deep.indices.shape[1]
    lists_all_rows = depth >= counts.shape[1]
    for pair in range(lists.size):
        deep_rows = deep.indices[lists[pair]]
        deep_distances = deep.distances[lists[pair]]
        count_of_row = counts[draws[pair]]
        rows = out.indices[pair]
        distances = out.distances[pair]

        n_filled = 0
        n_read = unsigned(0)
        distance = math.nan
        while n_read < depth and (
            n_filled < k or (n_filled < width and deep_distances[n_read] == distance)
        ):
            row = deep_rows[n_read]
            distance = deep_distances[n_read]
            n_read += unsigned(1)
            count = count_of_row[unsigned(row)]
            # Two copies are written whatever the count, and the next row overwrites any too many.
            # That avoids a branch that could not be predicted.
            for copy in range(2):
                place = unsigned(min(n_filled + copy, width - 1))
                rows[place] = row
                distances[place] = distance
            if count > 2:
                for place in range(n_filled + 2, min(n_filled + count, width)):
                    rows[place] = row
                    distances[place] = distance
            n_filled += count

        ran_out[pair] = n_filled < width and n_read == depth and not lists_all_rows
        for place in range(n_filled, width):
            rows[place] = 0
            distances[place] = math.nan
