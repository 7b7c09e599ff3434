"""Completes lists of neighbours with all the rows that tie at the k-th distance."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..kernels._neighbors import Neighbors, Snapshot
from ..kernels._runtime import Array, chunk_bytes, is_sparse

Search = Callable[[Array, int], Neighbors]  # for some queries, by their numbers, to some depth
_GROWTH = 8
_MAX_SKIPPED = 64  # rows of a group; a larger one is masked out


def some_of(lists: Neighbors, queries: Any) -> Neighbors:
    """Select lists."""
    return Neighbors(lists.distances[queries], lists.indices[queries])


def is_open(lists: Neighbors, k: int, most: int) -> Array:
    """Mark the lists that end within the tie at their k-th place, though there are more rows."""
    return (lists.distances[:, -1] == lists.distances[:, k - 1]) & (lists.indices.shape[1] < most)


def completed(
    search: Search, queries: Array, k: int, depth: int, most: int
) -> Iterator[tuple[Array, Neighbors]]:
    """Yield queries with lists that reach past that tie. They are searched ever deeper."""
    while queries.size:
        depth, left = int(min(depth, most)), []
        for some in np.array_split(
            queries, min(64 * depth * len(queries) // chunk_bytes() + 1, len(queries))
        ):
            lists = search(some, depth)
            left.append(some[are_open := is_open(lists, k, most)])
            if not are_open.all():
                yield some[~are_open], some_of(lists, ~are_open) if are_open.any() else lists
        queries, depth = np.concatenate(left), _GROWTH * depth


def distinct_rows(rows: Any) -> tuple[Array, Array]:
    """Give the first of each set of equal rows, and each row's set."""
    if is_sparse(rows):
        spans = map(slice, rows.indptr[:-1], rows.indptr[1:])
        whole = np.array(
            [rows.indices[s].tobytes() + rows.data[s].tobytes() for s in spans], object
        )
    else:
        whole = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    return np.unique(whole, return_index=True, return_inverse=True)[1:]


def among_strangers(index: Snapshot, groups: Array | None, n_threads: int) -> Search:
    """Make a search for the training rows, each outside its group: by default, itself."""
    rows, groups = index.rows, np.arange(len(index)) if groups is None else groups
    sizes, n_allowed = np.bincount(groups), index.n_allowed

    def nearest(among: Snapshot, some: Array, depth: int) -> Neighbors:
        firsts, sets = distinct_rows(rows[some])
        return some_of(among.nearest(rows[some[firsts]], depth, n_threads), sets)

    def search(some: Array, depth: int) -> Neighbors:
        """A list that lacks strangers ends in NaN."""
        out = Neighbors(np.full((len(some), depth), np.nan), np.zeros((len(some), depth), np.int64))
        own = groups[some]
        for group in np.unique(own[sizes[own] > _MAX_SKIPPED]):
            among, width = index.among(groups != group), min(depth, n_allowed - int(sizes[group]))
            for whole, part in zip(out, nearest(among, some[own == group], width), strict=True):
                whole[own == group, :width] = part
        if (small := np.flatnonzero(sizes[own] <= _MAX_SKIPPED)).size:
            lists = nearest(
                index, some[small], min(depth + int(sizes[own[small]].max()), n_allowed)
            )
            is_own = groups[lists.indices] == own[small, np.newaxis]
            lists.distances[is_own], places = np.nan, np.argsort(is_own, kind="stable")[:, :depth]
            for whole, part in zip(out, lists, strict=True):
                whole[small, : places.shape[1]] = np.take_along_axis(part, places, 1)
        return out

    return search


def nearest_strangers(index: Snapshot, groups: Array | None, k: int, n_threads: int) -> Neighbors:
    """Find the k nearest to every training row, outside its own group."""
    if groups is None:
        return index.nearest(None, k, n_threads)
    chunks = completed(among_strangers(index, groups, n_threads), np.arange(len(index)), k, k, k)
    return Neighbors(*map(np.concatenate, zip(*(lists for _, lists in chunks), strict=True)))
