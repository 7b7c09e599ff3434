"""Reads the neighbours within a resample off one deep search of all the rows."""

import numpy as np

from ..._runtime import Array, jit, unsigned
from ..collectors import Neighbors


@jit()
def _walk(deep: Neighbors, queries: Array, counts: Array, out: Neighbors, short: Array) -> None:
    k, depth = out.indices.shape[1], deep.indices.shape[1]
    for i, query in enumerate(queries):
        rows, distances = out.indices[i], out.distances[i]
        filled, step = 0, 0
        while filled < k and step < depth:
            row, distance = deep.indices[query, step], deep.distances[query, step]
            count = counts[row]
            # Few rows are drawn more than three times. Writing three copies regardless, for the
            # next row to overwrite, avoids a branch that could not be predicted.
            for copy in range(3):
                place = unsigned(min(filled + copy, k - 1))
                rows[place], distances[place] = row, distance
            if count > 3:
                for place in range(filled + 3, min(filled + count, k)):
                    rows[place], distances[place] = row, distance
            filled, step = filled + count, step + 1
        short[i] = filled < k


def walk(deep: Neighbors, queries: Array, counts: Array, k: int) -> tuple[Neighbors, Array]:
    """List the k nearest to some `queries` when each row occurs `counts` times.

    Also say for which of them the `deep` list ran out.
    """
    out = Neighbors(np.empty((len(queries), k)), np.empty((len(queries), k), np.int64))
    short = np.empty(len(queries), np.bool_)
    _walk(deep, queries, counts, out, short)
    return out, short
