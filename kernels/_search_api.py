"""The public neighbour search, with no estimator around it."""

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
    as_matrix,
    as_table,
    check_finite,
    is_sparse,
    thread_count,
)

_changing = Lock()
_MAX_EXACT_INTEGER = 2**53  # float64 holds every integer up to here


def _check_width(n_features: int, other: Any, name: str) -> Any:
    if other.shape[1] != n_features:
        raise ValueError(f"X has {n_features} columns, but {name} has {other.shape[1]}.")
    return other


def matrix_like(X: Array, values: ArrayLike, name: str) -> Array:
    """View `values` as a finite matrix of the same width as `X`."""
    return _check_width(X.shape[1], as_matrix(values, name), name)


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


def _table(values: Any, name: str, metric: str) -> Any:
    if is_sparse(values):
        table = as_csr(values, name, allow_nan=metric == "nan_euclidean")
    else:
        table = as_table(values, name)
    if metric in ("hamming", "jaccard"):
        _refuse_large_integers(values, table, name, metric)
    return table


def _without_values(rows: Any, is_kept: Array | None) -> Any:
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


def _checked_k(k: int, most: int) -> int:
    if not isinstance(k, Integral) or not 1 <= k <= most:
        raise ValueError(f"k must be an integer from 1 to {most}, got {k!r}.")
    return int(k)


def _queries(index: Snapshot, queries: Any, metric: str) -> Any:
    if queries is None:
        return None
    points = _check_width(index.n_features, _table(queries, "queries", metric), "queries")
    check_finite(points, "queries", allow_nan=index.metric.takes_nan)
    index.metric.check(points)
    return points


def _nearest(index: Snapshot, queries: Any, metric: str, k: int, n_jobs: int | None) -> Neighbors:
    k, points = _checked_k(k, len(index) - (queries is None)), _queries(index, queries, metric)
    return index.nearest(points, k, thread_count(n_jobs))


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

    C-contiguous rows of floats or 8-bit integers are read where they lie. To search the same rows
    again and again, use an `Index`.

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
    rows, n_threads = _table(X, "X", metric), thread_count(n_jobs)
    measure = make_metric(metric, rows.shape[1], p)
    measure.check(rows)
    if measure.is_prepared or measure.takes_nan or not (is_sparse(rows) or is_borrowable(rows)):
        # Otherwise the search checks them as it reads them.
        rows = checked_rows(rows, "X", n_threads, copy=False, allow_nan=measure.takes_nan)
    return _nearest(Snapshot.of(rows, measure, "auto", n_threads), queries, metric, k, n_jobs)


class Index:
    """Rows that can be searched again and again, exactly, and from many threads.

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
        self._hold(_table(X, "X", metric), metric, p, copy, n_jobs)
        self._index.metric.check(self._index.rows)

    def _hold(self, table: Any, metric: str, p: float, copy: bool, n_jobs: int | None) -> None:
        n_threads = thread_count(n_jobs)
        measure = make_metric(metric, table.shape[1], p)
        rows = checked_rows(table, "X", n_threads, copy=copy, allow_nan=measure.takes_nan)
        self._index = Snapshot.of(rows, measure, "auto", n_threads)
        self._metric, self._p, self._n_jobs = metric, p, n_jobs

    def __len__(self) -> int:
        """Count the rows that have not been removed."""
        return self._index.n_allowed

    def __getstate__(self) -> dict[str, Any]:
        index, params = self._index, {"metric": self._metric, "p": self._p, "n_jobs": self._n_jobs}
        return {"X": _without_values(index.rows, index.mask), "mask": index.mask, **params}

    def __setstate__(self, state: dict[str, Any]) -> None:
        table = _table(state["X"], "X", state["metric"])
        self._hold(table, state["metric"], state["p"], False, state["n_jobs"])
        self._index = self._index.among(state.get("mask"))

    def add(self, X: ArrayLike) -> Self:
        """Append a copy of some rows. On average, that costs the same however many there are.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new_rows, n_features)

        Returns
        -------
        self
        """
        metric, n_threads = self._index.metric, thread_count(self._n_jobs)
        table = _check_width(self._index.n_features, _table(X, "X", self._metric), "the new X")
        rows = checked_rows(table, "X", n_threads, copy=True, allow_nan=metric.takes_nan)
        metric.check(rows)
        with _changing:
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
        with _changing:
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
        index = self._index
        found = _nearest(index.among(allowed), queries, self._metric, k, self._n_jobs)
        if queries is None and index.mask is not None:
            is_removed = ~index.mask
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
        index = self._index
        points = _queries(index, queries, self._metric)
        n_threads = thread_count(self._n_jobs)
        found = as_arrays(index.among(allowed).within(points, radius, False, n_threads))
        if queries is None and index.mask is not None:
            for row in np.flatnonzero(~index.mask):
                found.distances[row] = np.empty(0)
                found.indices[row] = np.empty(0, np.int64)
        return found

    def prepare(self, k: int = 10) -> Self:
        """Build the fastest way to search now, and for rows that are added later.

        Parameters
        ----------
        k : int, default=10
            About how many neighbours will be asked for.

        Returns
        -------
        self
        """
        with _changing:
            self._index = self._index.prepared(_checked_k(k, MAX_ROWS), thread_count(self._n_jobs))
        return self
