"""Extends lists of neighbours until they hold every row that ties for the k-th place.

How long a tie is cannot be known in advance. So a list that ends inside one is searched again,
several times deeper, until it reaches past the tie or holds all the rows.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..kernels._neighbors import Neighbors
from ..kernels._runtime import Array, chunk_bytes

_GROWTH = 8  # of the depth, from one attempt to the next
_BYTES_PER_NEIGHBOR = 64  # its distance, row number and weight, and their temporary copies


def select_lists(neighbors: Neighbors, selection: Array) -> Neighbors:
    """Select the lists of some queries, by a mask or by their positions."""
    return Neighbors(neighbors.distances[selection], neighbors.indices[selection])


def ends_in_tie(neighbors: Neighbors, k: int) -> Array:
    """Mark the lists whose last row ties with their k-th, so that more such rows may follow."""
    return neighbors.distances[:, -1] == neighbors.distances[:, k - 1]


def split_queries(queries: Array, depth: int) -> list[Array]:
    """Split query numbers into chunks whose lists of `depth` neighbours fit the working memory."""
    if queries.size == 0:
        return []
    n_chunks = _BYTES_PER_NEIGHBOR * depth * len(queries) // chunk_bytes() + 1
    return np.array_split(queries, min(n_chunks, len(queries)))


def deepen(
    search: Callable[[Array, int], tuple[Neighbors, Array]],
    queries: Array,
    depth: int,
    max_depth: int,
) -> Iterator[tuple[Array, Neighbors]]:
    """Search ever deeper, and yield the numbers and the lists of the queries that are finished.

    ``search(query_numbers, depth)`` gives their lists, and marks those that are unfinished.
    At `max_depth`, every list counts as finished.
    """
    while queries.size:
        depth = int(min(depth, max_depth))
        unfinished = [queries[:0]]
        for chunk in split_queries(queries, depth):
            neighbors, is_unfinished = search(chunk, depth)
            if depth == max_depth or not is_unfinished.any():
                yield chunk, neighbors
                continue
            unfinished.append(chunk[is_unfinished])
            if not is_unfinished.all():
                yield chunk[~is_unfinished], select_lists(neighbors, ~is_unfinished)
        queries = np.concatenate(unfinished)
        depth *= _GROWTH


def complete_ties(
    search: Callable[[Array, int], Neighbors], queries: Array, k: int, depth: int, max_depth: int
) -> Iterator[tuple[Array, Neighbors]]:
    """Yield query numbers with lists that hold every row that ties for the k-th place.

    ``search(query_numbers, depth)`` gives their nearest rows. The first attempt is at `depth`.
    """

    def search_and_check(chunk: Array, depth: int) -> tuple[Neighbors, Array]:
        neighbors = search(chunk, depth)
        return neighbors, ends_in_tie(neighbors, k)

    return deepen(search_and_check, queries, depth, max_depth)
