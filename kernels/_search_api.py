"""The public neighbour search without an estimator: `kneighbors` and `Index`."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ._neighbors import Neighbors, Snapshot, as_arrays, checked_rows, is_borrowable, make_metric
from ._runtime import (
    MAX_ROWS,
    Array,
    Lock,
    as_csr,
    as_table,
    check_finite,
    is_sparse,
    thread_count,
)

_MAX_EXACT_INTEGER = 2**53  # float64 holds every integer up to here
# An update replaces an index's snapshot, so two must not overlap. Searches take no lock.
_update_lock = Lock()


def check_width(matrix: Any, name: str, n_features: int) -> None:
    """Refuse a matrix that has another number of columns than X."""
    if matrix.shape[1] != n_features:
        raise ValueError(
            f"X has {n_features} columns, but {name} has {matrix.shape[1]}. Pass the same columns, "
            "in the same order."
        )


def _refuse_large_integers(values: Any, table: Any, name: str, metric: str) -> None:
    """Refuse integers that float64 would round, since two different hashes could become equal."""
    if is_sparse(values):
        entries = values.tocoo()
        if entries.dtype.kind not in "iu":
            return
        (places,) = np.nonzero(np.abs(entries.data, dtype=np.float64) >= _MAX_EXACT_INTEGER)
        suspects = zip(entries.row[places], entries.col[places], entries.data[places], strict=True)
    else:
        if table.itemsize < 8 or (isinstance(values, np.ndarray) and values.dtype.kind == "f"):
            return
        rows, columns = np.nonzero((table >= _MAX_EXACT_INTEGER) | (table <= -_MAX_EXACT_INTEGER))
        if rows.size == 0:
            return
        # NumPy may already have rounded a list or a frame, so look at the values as given.
        if table.dtype.kind == "f":
            table = values.astype(object) if hasattr(values, "iloc") else values
        suspects = zip(rows, columns, np.asarray(table, object)[rows, columns], strict=True)
    for row, column, value in suspects:
        if isinstance(value, Integral) and abs(int(value)) > _MAX_EXACT_INTEGER:
            raise ValueError(
                f"{name} holds the integer {value} at row {row}, column {column}. The {metric} "
                "metric compares values as float64, which cannot tell integers above 2**53 apart. "
                "For hashes or packed bits, pass np.unpackbits(X.view(np.uint8), axis=1). "
                "For identifiers, number them from 0 first."
            )


def _as_rows(values: Any, name: str, metric: str) -> Any:
    """Give a CSR matrix or a 2D array. An array is not yet checked for NaN and infinity."""
    if is_sparse(values):
        table = as_csr(values, name, allow_nan=metric == "nan_euclidean")
    else:
        table = as_table(values, name)
    if metric in ("hamming", "jaccard"):
        _refuse_large_integers(values, table, name, metric)
    return table


def _with_zeros_for_removed(rows: Any, is_kept: Array | None) -> Any:
    """Copy a matrix, with zeros in place of the rows that are not kept."""
    if is_kept is None:
        return rows
    blanked = rows.copy()
    if is_sparse(rows):
        blanked.data[np.repeat(~is_kept, np.diff(rows.indptr))] = 0
        blanked.eliminate_zeros()
    else:
        blanked[~is_kept] = 0
    return blanked


def _checked_k(k: int, max_k: int) -> int:
    if not isinstance(k, Integral) or not 1 <= k <= max_k:
        raise ValueError(f"k must be an integer from 1 to {max_k}, got {k!r}.")
    return int(k)


def _checked_queries(snapshot: Snapshot, queries: Any, metric: str) -> Any:
    if queries is None:
        return None
    matrix = _as_rows(queries, "queries", metric)
    check_width(matrix, "queries", snapshot.n_features)
    check_finite(matrix, "queries", allow_nan=snapshot.metric.takes_nan)
    snapshot.metric.check(matrix)
    return matrix


def _nearest(
    snapshot: Snapshot, queries: Any, metric: str, k: int, n_jobs: int | None
) -> Neighbors:
    max_k = len(snapshot) - 1 if queries is None else len(snapshot)
    k = _checked_k(k, max_k)
    return snapshot.nearest(_checked_queries(snapshot, queries, metric), k, thread_count(n_jobs))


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
    p : float, default=2
        Greater than 0; infinity is allowed.
    metric : str, default="minkowski"
        Or "sqeuclidean", "cosine", "correlation", "haversine", "hamming", "jaccard",
        "nan_euclidean", or "inner_product", whose distance is minus the product.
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
    return _nearest(snapshot, queries, metric, k, n_jobs)


class Index:
    """Rows for repeated exact neighbour searches, which may come from many threads.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
    metric : str, default="minkowski"
        Or "sqeuclidean", "cosine", "correlation", "haversine", "hamming", "jaccard",
        "nan_euclidean", or "inner_product", whose distance is minus the product.
    p : float, default=2
        The Minkowski power: greater than 0, or infinity.
    copy : bool, default=True
        With False, a C-contiguous array or memory map of floats or 8-bit integers is borrowed,
        and must not be written to afterwards.
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.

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
        X: ArrayLike,
        metric: str = "minkowski",
        p: float = 2,
        *,
        copy: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self._set_up(X, metric, p, copy, n_jobs)
        self._index.metric.check(self._index.rows)  # not when unpickling, which must always work

    def _set_up(self, X: Any, metric: str, p: float, copy: bool, n_jobs: int | None) -> None:
        rows = _as_rows(X, "X", metric)
        n_threads = thread_count(n_jobs)
        distance = make_metric(metric, rows.shape[1], p)
        rows = checked_rows(rows, "X", n_threads, copy=copy, allow_nan=distance.takes_nan)
        self._index = Snapshot.of(rows, distance, "auto", n_threads)
        self._metric = metric
        self._p = p
        self._n_jobs = n_jobs

    def __len__(self) -> int:
        """Count the rows that have not been removed."""
        return self._index.n_allowed

    def __getstate__(self) -> dict[str, Any]:
        snapshot = self._index
        return {
            "X": _with_zeros_for_removed(snapshot.rows, snapshot.mask),
            "mask": snapshot.mask,
            "metric": self._metric,
            "p": self._p,
            "n_jobs": self._n_jobs,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_up(state["X"], state["metric"], state["p"], False, state["n_jobs"])
        self._index = self._index.among(state.get("mask"))

    def add(self, X: ArrayLike) -> Self:
        """Append a copy of some rows. They get the next row numbers.

        On average, the cost hardly depends on how many rows the index already has.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new_rows, n_features)

        Returns
        -------
        self
        """
        metric = self._index.metric
        n_threads = thread_count(self._n_jobs)
        rows = _as_rows(X, "X", self._metric)
        check_width(rows, "the new X", self._index.n_features)
        rows = checked_rows(rows, "X", n_threads, copy=True, allow_nan=metric.takes_nan)
        metric.check(rows)
        with _update_lock:
            self._index = self._index.with_rows(rows, n_threads)
        return self

    def remove(self, rows: ArrayLike) -> Self:
        """Take rows out of every later answer. The others keep their numbers.

        A pickle that is made afterwards does not hold their values.

        Parameters
        ----------
        rows : int or array-like of int
            Their numbers. One that is unknown, or already removed, is an error.

        Returns
        -------
        self
        """
        with _update_lock:
            self._index = self._index.without(rows)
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
        allowed : array-like of bool, of shape (n_rows,), optional
            Look only among these rows. It has an entry for every row number, removed or not.

        Returns
        -------
        Neighbors
            Distances and indices, ordered by (distance, row index).
        """
        snapshot = self._index
        found = _nearest(snapshot.among(allowed), queries, self._metric, k, self._n_jobs)
        if queries is None and snapshot.mask is not None:
            is_removed = ~snapshot.mask
            found.distances[is_removed] = np.inf
            found.indices[is_removed] = -1
        return found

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
        allowed : array-like of bool, of shape (n_rows,), optional
            Look only among these rows. It has an entry for every row number, removed or not.

        Returns
        -------
        Neighbors
            Two arrays of shape (n_queries,), which hold each query's distances and its indices,
            ordered by (distance, row index).
        """
        snapshot = self._index
        matrix = _checked_queries(snapshot, queries, self._metric)
        n_threads = thread_count(self._n_jobs)
        found = as_arrays(snapshot.among(allowed).within(matrix, radius, False, n_threads))
        if queries is None and snapshot.mask is not None:
            for row in np.flatnonzero(~snapshot.mask):
                found.distances[row] = np.empty(0)
                found.indices[row] = np.empty(0, np.int64)
        return found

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
        with _update_lock:
            self._index = self._index.prepared(_checked_k(k, MAX_ROWS), thread_count(self._n_jobs))
        return self
