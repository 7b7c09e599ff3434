"""Reads the neighbours within resamples off one deep search of all the rows."""

import math

import numpy as np

from ..._runtime import Array, jit, unsigned
from ..collectors import Neighbors


@jit()
def _walk(
    deep: Neighbors, lists: Array, draws: Array, counts: Array, k: int, out: Neighbors, short: Array
) -> None:
    width, depth = out.indices.shape[1], deep.indices.shape[1]
    for i in range(lists.size):
        rows, distances, copies = out.indices[i], out.distances[i], counts[draws[i]]
        deep_rows, deep_distances = deep.indices[lists[i]], deep.distances[lists[i]]
        filled, step, distance = 0, unsigned(0), math.nan
        while step < depth and (
            filled < k or (filled < width and deep_distances[step] == distance)
        ):
            row, distance, step = deep_rows[step], deep_distances[step], step + unsigned(1)
            count = copies[unsigned(row)]
            # Writing two copies regardless, for the next row to overwrite, avoids a branch that
            # could not be predicted.
            for copy in range(2):
                place = unsigned(min(filled + copy, width - 1))
                rows[place], distances[place] = row, distance
            if count > 2:
                for place in range(filled + 2, min(filled + count, width)):
                    rows[place], distances[place] = row, distance
            filled += count
        short[i] = filled < width and step == depth < copies.size
        for place in range(filled, width):
            rows[place], distances[place] = 0, math.nan


def walk(
    deep: Neighbors, lists: Array, draws: Array, counts: Array, k: int, width: int
) -> tuple[Neighbors, Array]:
    """Pick the k nearest from each of some `deep` lists, as its draw `counts` the rows.

    Rows that tie with the k-th follow, up to a `width`, then NaN. Also mark each list that ran out.
    """
    out = Neighbors(np.empty((len(lists), width)), np.empty((len(lists), width), np.int64))
    short = np.empty(len(lists), np.bool_)
    _walk(deep, lists, draws, counts, k, out, short)
    return out, short
