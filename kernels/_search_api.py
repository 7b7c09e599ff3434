"""The public neighbour search without an estimator: `kneighbors` and `Index`."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ._large_integers import METRICS_OF_EQUALITY, check_large_integers
from ._neighbors import (
    Neighbors,
    NumberedRows,
    Snapshot,
    checked_recall,
    checked_rows,
    is_borrowable,
    make_metric,
    stored_cells,
    with_stored_cells,
)
from ._runtime import (
    MAX_ROWS,
    Lock,
    as_csr,
    as_indices,
    as_table,
    check_finite,
    is_sparse,
    stacked,
    thread_count,
)

_UNKNOWN_WIDTH = 0  # of an index that was made without X, until it is given some
# An update replaces an index's snapshot, so two must not overlap. Searches take no lock.
_update_lock = Lock()


def check_width(matrix: Any, name: str, n_features: int) -> None:
    """Refuse a matrix that has another number of columns than X."""
    if matrix.shape[1] != n_features:
        raise ValueError(
            f"X has {n_features} columns, but {name} has {matrix.shape[1]}. Pass the same columns, "
            "in the same order."
        )


def _as_rows(values: Any, name: str, metric: str) -> Any:
    """Give a CSR matrix or a 2D array. An array is not yet checked for NaN and infinity."""
    if is_sparse(values):
        table = as_csr(values, name, allow_nan=metric == "nan_euclidean")
    else:
        table = as_table(values, name)
    if metric in METRICS_OF_EQUALITY:
        check_large_integers(values, table, metric)
    return table


def _has_no_rows(values: Any) -> bool:
    """Say whether `values` is a matrix that has columns, but no rows."""
    shape: tuple[int, ...] = getattr(values, "shape", ())
    return len(shape) == 2 and shape[0] == 0 and shape[1] > 0


def _checked_k(k: int, max_k: int) -> int:
    if not isinstance(k, Integral) or not 1 <= k <= max_k:
        raise ValueError(f"k must be an integer from 1 to {max_k}, got {k!r}.")
    return int(k)


def _checked_queries(snapshot: Snapshot, queries: Any, metric: str) -> Any:
    if queries is None:
        return None
    matrix = _as_rows(queries, "queries", metric)
    if snapshot.n_features != _UNKNOWN_WIDTH:
        check_width(matrix, "queries", snapshot.n_features)
    check_finite(matrix, "queries", allow_nan=snapshot.metric.takes_nan)
    snapshot.metric.check(matrix)
    return matrix


def kneighbors(
    X: ArrayLike,
    queries: ArrayLike | None,
    k: int,
    *,
    p: float = 2,
    metric: str = "minkowski",
    n_jobs: int | None = None,
) -> Neighbors:
    """Find the k rows of `X` nearest to each query.

    C-contiguous rows of floats or 8-bit integers are read without a copy. To search the same rows
    many times, use an `Index`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
    queries : array-like or sparse matrix of shape (n_queries, n_features) or None
        With None, each row of `X` is a query and is left out of its own answer.
    k : int
        The number of neighbours to find for each query.
    p : float, default=2
        Greater than 0; infinity is allowed.
    metric : str, default="minkowski"
        Or "sqeuclidean", "cosine", "correlation", "haversine", "hamming", "jaccard",
        "nan_euclidean", or "inner_product", whose distance is minus the product. The names
        "euclidean", "manhattan" and "chebyshev", and their synonyms, stand for a value of `p`.
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.

    Returns
    -------
    Neighbors
        Distances and indices, ordered by (distance, row index).

    Examples
    --------
    >>> kneighbors([[0], [2], [5]], [[4]], 2)
    Neighbors(distances=array([[1., 2.]]), indices=array([[2, 1]]))
    """
    rows = _as_rows(X, "X", metric)
    n_threads = thread_count(n_jobs)
    distance = make_metric(metric, rows.shape[1], p)
    distance.check(rows)
    # A search notices NaN and infinity in the rows that it reads directly, which saves a pass.
    is_read_directly = not distance.preprocesses and (is_sparse(rows) or is_borrowable(rows))
    if distance.takes_nan or not is_read_directly:
        rows = checked_rows(rows, "X", n_threads, copy=False, allow_nan=distance.takes_nan)
    snapshot = Snapshot.of(rows, distance, "auto", n_threads)
    k = _checked_k(k, len(snapshot) - 1 if queries is None else len(snapshot))
    return snapshot.nearest(_checked_queries(snapshot, queries, metric), k, n_threads)


def _make_snapshot(
    X: Any, metric: str, p: float, copy: bool, n_threads: int, recall: float | None
) -> Snapshot:
    """Check an index's first rows, of which there may be none, and hold them."""
    if X is None:
        # Every metric takes two columns. It is made again once the true width is known.
        return Snapshot(make_metric(metric, 2, p), "auto", _UNKNOWN_WIDTH, recall=recall)
    if _has_no_rows(X):
        return Snapshot(make_metric(metric, X.shape[1], p), "auto", X.shape[1], recall=recall)
    rows = _as_rows(X, "X", metric)
    distance = make_metric(metric, rows.shape[1], p)
    rows = checked_rows(rows, "X", n_threads, copy=copy, allow_nan=distance.takes_nan)
    return Snapshot.of(rows, distance, "auto", n_threads, recall)


def joined_rows(snapshot: Snapshot) -> Any:
    """Give the allowed rows as one matrix, or None if not even their width is known."""
    if snapshot.n_features == _UNKNOWN_WIDTH:
        return None
    if snapshot.n_allowed == 0:
        return np.empty((0, snapshot.n_features))
    return stacked([entry.allowed_rows for entry in snapshot.entries if entry.n_allowed])


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Convert a pickle from before format 4, in which a removed row kept its place."""
    rows = state["X"]
    mask = state.get("mask")
    if mask is None:
        return {**state, "rows": rows, "numbers": None, "n_added": rows.shape[0]}
    return {**state, "rows": rows[mask], "numbers": np.flatnonzero(mask), "n_added": len(mask)}


def _numbered(snapshot: Snapshot, numbers: Any, n_added: Any) -> NumberedRows:
    """Check the stored numbers of a snapshot's rows. None stands for 0, 1, 2 and so on."""
    if type(n_added) is not int or not len(snapshot) <= n_added < 2**62:
        raise ValueError(f"The stored index has {len(snapshot)} rows, but counts {n_added!r}.")
    if numbers is None and n_added == len(snapshot):
        return NumberedRows(snapshot)
    numbers = as_indices(numbers, "The stored row numbers", 1, n_added)
    if len(numbers) != len(snapshot) or (np.diff(numbers) <= 0).any():
        raise ValueError("The stored row numbers must ascend, and there must be one for each row.")
    return NumberedRows(snapshot, numbers, n_added - len(snapshot))


class Index:
    """Rows for repeated neighbour searches, which may come from many threads.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features), optional
        Without it, the index starts empty, and the first rows that are added set its width.
    metric : str, default="minkowski"
        Or "sqeuclidean", "cosine", "correlation", "haversine", "hamming", "jaccard",
        "nan_euclidean", or "inner_product", whose distance is minus the product. The names
        "euclidean", "manhattan" and "chebyshev", and their synonyms, stand for a value of `p`.
    p : float, default=2
        The Minkowski power: greater than 0, or infinity.
    copy : bool, default=True
        With False, a C-contiguous array or memory map of floats or 8-bit integers is borrowed,
        and must not be written to afterwards.
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.
    recall : float, optional
        Search approximately, and find at least this share of the true neighbours on average, such
        as 0.95. Distances and radius searches stay exact. By default, and wherever approximating
        would not be faster, the search is exact.

    Examples
    --------
    >>> index = Index([[0], [2], [5]])
    >>> index.kneighbors([[4]], 2)
    Neighbors(distances=array([[1., 2.]]), indices=array([[2, 1]]))
    >>> index.radius_neighbors([[4]], 1.5).indices[0]
    array([2])
    """

    def __init__(
        self,
        X: ArrayLike | None = None,
        metric: str = "minkowski",
        p: float = 2,
        *,
        copy: bool = True,
        n_jobs: int | None = None,
        recall: float | None = None,
    ) -> None:
        n_threads = thread_count(n_jobs)
        snapshot = _make_snapshot(X, metric, p, copy, n_threads, checked_recall(recall))
        for matrix in snapshot.matrices:
            snapshot.metric.check(matrix)  # not when unpickling, which must always work
        self._rows = NumberedRows(snapshot)
        self._metric = metric
        self._p = p
        self._n_jobs = n_jobs

    def __len__(self) -> int:
        """Count the rows that have not been removed."""
        return self._rows.snapshot.n_allowed

    @property
    def n_added(self) -> int:
        """The count of all the rows so far, removed or not. The next row gets this number."""
        return self._rows.n_added

    @property
    def recall_(self) -> float:
        """The recall that was measured for 10 neighbours, or 1 if the search is exact."""
        return self._rows.snapshot.recall_for(10)

    def _state(self) -> tuple[Snapshot, dict[str, Any]]:
        rows = self._rows  # read once, since another thread may replace it
        snapshot = rows.snapshot
        numbers = None
        if snapshot.n_allowed < rows.n_added:
            mask = snapshot.mask
            numbers = rows.numbers() if mask is None else rows.numbers()[mask]
        return snapshot, {
            "numbers": numbers,
            "n_added": rows.n_added,
            "metric": self._metric,
            "p": self._p,
            "n_jobs": self._n_jobs,
            "cells": stored_cells(snapshot, keeps_removed_rows=False),
        }

    def __getstate__(self) -> dict[str, Any]:
        snapshot, state = self._state()
        return {"rows": joined_rows(snapshot), **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "X" in state:
            state = _upgraded(state)
        self._metric = state["metric"]
        self._p = state["p"]
        self._n_jobs = state["n_jobs"]
        n_threads = thread_count(self._n_jobs)
        snapshot = _make_snapshot(state["rows"], self._metric, self._p, False, n_threads, None)
        snapshot = with_stored_cells(snapshot, state.get("cells"), n_threads)
        self._rows = _numbered(snapshot, state["numbers"], state["n_added"])

    def add(self, X: ArrayLike) -> Self:
        """Append a copy of some rows. They get the next row numbers, from `n_added` on.

        On average, the cost hardly depends on how many rows the index already has.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new_rows, n_features)

        Returns
        -------
        self
        """
        n_threads = thread_count(self._n_jobs)
        metric = self._rows.snapshot.metric
        rows: Any = X
        if not _has_no_rows(X):
            rows = _as_rows(X, "X", self._metric)
            rows = checked_rows(rows, "X", n_threads, copy=True, allow_nan=metric.takes_nan)
        with _update_lock:
            held = self._rows
            if held.snapshot.n_features == _UNKNOWN_WIDTH:
                metric = make_metric(self._metric, rows.shape[1], self._p)
                snapshot = replace(held.snapshot, metric=metric, n_features=rows.shape[1])
                held = replace(held, snapshot=snapshot)
            check_width(rows, "the new X", held.snapshot.n_features)
            if rows.shape[0]:
                metric.check(rows)
                held = held.with_rows(rows, n_threads)
            self._rows = held
        return self

    def remove(self, rows: ArrayLike) -> Self:
        """Take rows out of every later answer. The others keep their numbers.

        No file or pickle that is made afterwards holds them. Once over a quarter of the rows in
        memory are removed ones, the others are copied and that memory is freed.

        Parameters
        ----------
        rows : int or array-like of int
            Their numbers. One that is unknown, or already removed, is an error.

        Returns
        -------
        self
        """
        with _update_lock:
            self._rows = self._rows.without(rows, thread_count(self._n_jobs))
        return self

    def kneighbors(
        self, queries: ArrayLike | None, k: int, *, allowed: ArrayLike | None = None
    ) -> Neighbors:
        """Find the k rows nearest to each query.

        Parameters
        ----------
        queries : array-like or sparse matrix of shape (n_queries, n_features) or None
            With None, each row is a query and is left out of its own answer. A removed row has no
            neighbours: its distances are infinite, and its indices are -1.
        k : int
            If fewer rows are left or allowed, the answer has only that many columns.
        allowed : array-like of bool, of shape (n_added,), optional
            Look only among these rows. It has an entry for every row number, removed or not.

        Returns
        -------
        Neighbors
            Distances and indices, ordered by (distance, row index).
        """
        rows = self._rows
        k = _checked_k(k, MAX_ROWS)
        matrix = _checked_queries(rows.snapshot, queries, self._metric)
        return rows.nearest(matrix, k, allowed, self._n_jobs)

    def radius_neighbors(
        self, queries: ArrayLike | None, radius: ArrayLike, *, allowed: ArrayLike | None = None
    ) -> Neighbors:
        """Find the rows within a radius of each query, its boundary included.

        Parameters
        ----------
        queries : array-like or sparse matrix of shape (n_queries, n_features) or None
            With None, each row is a query and is left out of its own answer. A removed row has no
            neighbours.
        radius : float or array-like of shape (n_queries,)
            The distance within which a row is a neighbour.
        allowed : array-like of bool, of shape (n_added,), optional
            Look only among these rows. It has an entry for every row number, removed or not.

        Returns
        -------
        Neighbors
            Two arrays of shape (n_queries,), which hold each query's distances and its indices,
            ordered by (distance, row index).
        """
        rows = self._rows
        matrix = _checked_queries(rows.snapshot, queries, self._metric)
        return rows.within(matrix, radius, allowed, thread_count(self._n_jobs))

    def prepare(self, k: int = 10) -> Self:
        """Build the fastest searcher now, and again whenever rows are added.

        Parameters
        ----------
        k : int, default=10
            About how many neighbours will be asked for.

        Returns
        -------
        self
        """
        k = _checked_k(k, MAX_ROWS)
        with _update_lock:
            snapshot = self._rows.snapshot.prepared(k, thread_count(self._n_jobs))
            self._rows = replace(self._rows, snapshot=snapshot)
        return self


def index_state(index: Index) -> tuple[Snapshot, dict[str, Any]]:
    """Give an index's snapshot, and all that is stored of the index apart from its rows."""
    return index._state()
