"""Holds training rows in parts, and streams queries through them in bounded chunks."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NoReturn

import numpy as np

from .._runtime import (
    MAX_ROWS,
    Array,
    ceil_div,
    check_finite,
    check_fits,
    chunk_bytes,
    dense,
    is_sparse,
    like,
    stacked,
)
from .candidates import Batch
from .exact.rows import NotFiniteError, borrowable
from .metrics import Metric, Precomputed
from .parts import Part
from .radius import ListSpace, Ragged, drop_selves, empty_ragged, take
from .scan.shortlist import slot_bytes
from .selection import Found, Neighbors, empty_found, merge

_FIRST_LISTS = 24  # of a radius search, which show how long the others will be
_MIN_LENGTH = 96
_MAX_GROWTH = 128  # from one such chunk to the next
_MIN_RATIO = 4  # of one part's rows to the next one's, below which the two are merged


class SegmentedIndex:
    """Exact search over rows: a borrowable matrix that is no longer written to, or a CSR one.

    Queries are checked matrices of the same width, dense or CSR. None stands for the rows
    themselves, each left out of its own answer. Dense rows need not have been checked: the first
    search does that in passing. `allowed` is a mask from `checked_mask`, or None for all rows.
    """

    def __init__(self, rows: Any, metric: Metric, algorithm: str, n_threads: int) -> None:
        self.metric, self._algorithm = metric, algorithm
        self.n_features: int = rows.shape[1]
        self._hold(rows, n_threads)

    def _hold(self, rows: Any, n_threads: int) -> None:
        starts = range(0, rows.shape[0], MAX_ROWS)
        pieces = [rows[first : first + MAX_ROWS] for first in starts] if len(starts) > 1 else [rows]
        self._whole = rows
        with self._naming_faults():
            self._parts = [Part(piece, self.metric, self._algorithm, n_threads) for piece in pieces]

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    @property
    def rows(self) -> Any:
        """Give all the rows, as one matrix."""
        return _joined([part.rows for part in self._parts]) if self._whole is None else self._whole

    def add(self, rows: Any, n_threads: int) -> None:
        """Append checked rows, which the index then owns.

        Parts of like size are merged, as digits carry in counting. So there are few parts, and
        each row is copied only a few times however many are added.
        """
        if isinstance(self.metric, Precomputed):
            raise ValueError('Rows cannot be added with metric="precomputed".')
        kept, tail, size = self._parts.copy(), [like(self._parts[0].rows, rows)], rows.shape[0]
        while kept and len(kept[-1]) < min(_MIN_RATIO * size, MAX_ROWS - size):
            size += len(kept[-1])
            tail.insert(0, kept.pop().rows)
        self._parts = [*kept, Part(_joined(tail), self.metric, self._algorithm, n_threads)]
        self._whole = None

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except NotFiniteError:
            self._refuse_rows()

    def _refuse_rows(self) -> NoReturn:
        check_finite(self.rows, "X")
        raise ValueError("The borrowed training rows have changed. Fit again, or use copy=True.")

    @property
    def description(self) -> str:
        """Name the screen in use."""
        return self._parts[0].searcher.description

    def prepare(self, k: int, n_threads: int) -> None:
        """Build the best screen for queries like the rows."""
        with self._naming_faults():
            for part in self._parts:
                part.prepare(k, n_threads)

    def checked_mask(self, allowed: Any, n_needed: int = 0) -> Array | None:
        """Refuse anything but None, or a boolean for each row of which enough are true."""
        if allowed is None:
            return None
        mask = np.asarray(allowed)
        if mask.dtype != bool or mask.shape != (len(self),):
            raise ValueError(
                f"allowed must be a boolean mask of shape {(len(self),)}, "
                f"got {mask.dtype} of shape {mask.shape}."
            )
        if (n_allowed := np.count_nonzero(mask)) < n_needed:
            raise ValueError(f"Only {n_allowed} rows are allowed, but the search needs {n_needed}.")
        return mask

    def _search(
        self,
        queries: Any,
        n_waiting: int,
        k: int,
        found: Found,
        n_threads: int,
        allowed: Array | None,
    ) -> None:
        """Fill a list for each query of a chunk."""
        if self.metric.is_prepared:
            queries = self.metric.prepared(dense(queries))
        batch, parts = (
            Batch(queries, len(found.counts), n_waiting, k, found.radii, n_threads),
            self._parts,
        )
        starts = accumulate(map(len, parts), initial=0)
        masks = [
            (part, start, None if allowed is None else allowed[start : start + len(part)])
            for part, start in zip(parts, starts, strict=False)
        ]
        masks = [each for each in masks if each[2] is None or each[2].any()]

        def search_part(part: Part, mask: Array | None) -> Found:
            size = len(part) if mask is None else int(np.count_nonzero(mask))
            lists = empty_found(batch.size, min(found.indices.shape[1], size), found.radii)
            part.search(batch._replace(k=min(k, size)), lists, mask)
            return lists

        with self._naming_faults():
            if len(parts) == len(masks) == 1:
                parts[0].search(batch, found, allowed)
            else:
                merge(
                    found,
                    (search_part(part, mask) for part, _, mask in masks),
                    [start for _, start, _ in masks],
                )
        if not found.radii.size and found.counts.min() < k:  # only NaN leaves a list short
            self._refuse_rows()

    def _n_lists(self, length: int, k: int, queries: Any) -> int:
        width = self.n_features
        if is_sparse(queries) and is_sparse(self._parts[0].rows):  # wide ones stay sparse
            width = min(width, max(8 * queries.nnz // queries.shape[0], 1024))
        return max(
            3
            * chunk_bytes()
            // (16 * length + slot_bytes(k, width) + (8 if is_sparse(queries) else 4) * width),
            1,
        )

    def _chunks(self, queries: Any, k: int) -> Iterator[slice]:
        n_queries = queries.shape[0]
        size = ceil_div(n_queries, ceil_div(n_queries, self._n_lists(k, k, queries)))
        return (slice(start, min(start + size, n_queries)) for start in range(0, n_queries, size))

    def _as_one(self, n_threads: int) -> Any:
        """Merge the parts that were added, for a search of the rows among themselves."""
        if self._whole is None:
            self._hold(self.rows, n_threads)
        return self._whole

    def nearest(
        self, queries: Any, k: int, n_threads: int, allowed: Array | None = None
    ) -> Neighbors:
        """Find the k nearest rows to each query."""
        if queries is None:
            return _without_self(
                self.nearest(self._as_one(n_threads), k + 1, n_threads, allowed), 0
            )
        n_queries = queries.shape[0]
        _check_lists_fit(n_queries, k)
        out = empty_found(n_queries, k)
        if not (queries is self._whole and allowed is None and self._join(out, n_threads)):
            for chunk in self._chunks(queries, k):
                found = Found(*(array[chunk] for array in out))
                self._search(queries[chunk], n_queries - chunk.start, k, found, n_threads, allowed)
        return Neighbors(out.distances, out.indices)

    def _join(self, found: Found, n_threads: int) -> bool:
        with self._naming_faults():
            is_done = len(self._parts) == 1 and self._parts[0].join(found, n_threads)
        return is_done and found.counts.min() == found.indices.shape[1]

    def stream(
        self, queries: Any, k: int, n_threads: int, allowed: Array | None = None
    ) -> Iterator[tuple[slice, Neighbors]]:
        """Yield each chunk of the queries with its k nearest rows."""
        if queries is None and 16 * len(self) * (k + 1) <= 2 * chunk_bytes():
            yield slice(0, len(self)), self.nearest(None, k, n_threads, allowed)
            return
        points, length = (self._as_one(n_threads), k + 1) if queries is None else (queries, k)
        for chunk in self._chunks(points, length):
            found = empty_found(chunk.stop - chunk.start, length)
            self._search(
                points[chunk], points.shape[0] - chunk.start, length, found, n_threads, allowed
            )
            lists = Neighbors(found.distances, found.indices)
            yield chunk, _without_self(lists, chunk.start) if queries is None else lists

    def nearest_indices(
        self, queries: Any, k: int, n_threads: int, allowed: Array | None = None
    ) -> Array:
        """Find the k nearest rows to each query, without keeping their distances."""
        n_queries = len(self) if queries is None else queries.shape[0]
        _check_lists_fit(n_queries, k)
        out = np.empty((n_queries, k), np.int64)
        for chunk, neighbors in self.stream(queries, k, n_threads, allowed):
            out[chunk] = neighbors.indices
        return out

    def within(
        self,
        queries: Any,
        radius: object,
        by_row: bool,
        n_threads: int,
        allowed: Array | None = None,
    ) -> Iterator[Ragged]:
        """Yield, chunk by chunk, the rows within a radius, in order of row or of (distance, row).

        Each chunk gets lists twice as long as the last one needed, so that one pass fills them.
        Only a query that outgrows its list is searched again.
        """
        points = self._as_one(n_threads) if queries is None else queries
        n_points, n_rows = points.shape[0], len(self)
        radii = np.asarray(radius, np.float64)
        if radii.shape not in ((), (n_points,)) or not (radii >= self.metric.least).all():
            kind = "a number" + (" that is not negative" if self.metric.least == 0 else "")
            raise ValueError(f"radius must be {kind}, or one for each query.")
        radii, start, n_found, space = np.full(n_points, radii), 0, 0, ListSpace()
        length, size = min(chunk_bytes() // (16 * _FIRST_LISTS), n_rows), _FIRST_LISTS
        while start < n_points:
            stop, typical = min(start + size, n_points), n_found // max(start, 1) + 1
            found = space.lists(length, radii[start:stop])
            self._search(points[start:stop], n_points - start, typical, found, n_threads, allowed)
            counts, longest = found.counts, int(found.counts.max())
            n_found += int(counts.sum())
            check_fits(
                16 * n_found + 6 * chunk_bytes(), f"Listing over {n_found:,} rows within the radius"
            )
            lists = empty_ragged(counts)
            take(found, np.arange(len(counts)), by_row, lists, n_threads)
            (again,), step = np.nonzero(counts > length), self._n_lists(longest, 0, points)
            for some in (again[first : first + step] for first in range(0, len(again), step)):
                found = space.lists(longest, radii[start + some])
                self._search(points[start + some], len(some), length, found, n_threads, allowed)
                take(found, some, by_row, lists, n_threads)
            if queries is None:
                drop_selves(lists, start)
            yield lists
            start, length = stop, min(max(2 * longest, _MIN_LENGTH), n_rows)
            size = min(self._n_lists(length, 0, points), _MAX_GROWTH * size)


def _joined(matrices: list[Any]) -> Any:
    rows = stacked(matrices) if len(matrices) > 1 else matrices[0]
    return rows if is_sparse(rows) else borrowable(rows)


def _check_lists_fit(n_queries: int, k: int) -> None:
    check_fits(16 * n_queries * k, f"Listing {k:,} neighbours of {n_queries:,} rows")


def _without_self(lists: Neighbors, first_row: int) -> Neighbors:
    """Take each row out of its own list, in place."""
    n_lists, k = lists.indices.shape
    step = ceil_div(chunk_bytes(), 64 * k)
    for start in range(0, n_lists, step):
        stop = min(start + step, n_lists)
        others = lists.indices[start:stop] != first_row + np.arange(start, stop)[:, np.newaxis]
        others[others.all(axis=1), -1] = False  # nearer rows, or earlier copies, crowded it out
        for array in lists:
            array.ravel()[start * (k - 1) : stop * (k - 1)] = array[start:stop][others]
    return Neighbors(*(array.ravel()[: n_lists * (k - 1)].reshape(-1, k - 1) for array in lists))
