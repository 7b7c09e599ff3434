"""The public neighbour search, with no estimator around it."""

from numbers import Integral
from typing import Any, Self

from numpy.typing import ArrayLike

from ._neighbors import (
    Neighbors,
    SegmentedIndex,
    as_arrays,
    checked_rows,
    is_borrowable,
    make_metric,
)
from ._runtime import MAX_ROWS, Array, as_matrix, as_table, thread_count


def matrix_like(X: Array, values: ArrayLike, name: str) -> Array:
    """View `values` as a finite matrix of the same width as `X`."""
    other = as_matrix(values, name)
    if other.shape[1] != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns, but {name} has {other.shape[1]}.")
    return other


def _checked_k(k: int, most: int) -> int:
    if not isinstance(k, Integral) or not 1 <= k <= most:
        raise ValueError(f"k must be an integer from 1 to {most}, got {k!r}.")
    return int(k)


def _queries(index: SegmentedIndex, queries: ArrayLike | None) -> Array | None:
    return None if queries is None else matrix_like(index.rows, queries, "queries")


def _nearest(
    index: SegmentedIndex, queries: ArrayLike | None, k: int, n_jobs: int | None
) -> Neighbors:
    k = _checked_k(k, len(index.rows) - (queries is None))
    return index.nearest(_queries(index, queries), k, thread_count(n_jobs))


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
    X : array-like of shape (n_rows, n_features)
    queries : array-like of shape (n_queries, n_features) or None
        With None, each row of `X` is a query and is left out of its own answer.
    k : int
    p : float, default=2
        Greater than 0; infinity is allowed.
    metric : {"minkowski", "cosine", "inner_product"}, default="minkowski"
        The distance of "inner_product" is minus the product.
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
    rows, n_threads = as_table(X, "X"), thread_count(n_jobs)
    measure = make_metric(metric, rows.shape[1], p)
    if not is_borrowable(rows):  # otherwise the search checks them as it reads them
        rows = checked_rows(rows, "X", n_threads, copy=True)
    return _nearest(SegmentedIndex(rows, measure, "auto", n_threads), queries, k, n_jobs)


class Index:
    """Rows that can be searched again and again, exactly, and from many threads.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    metric : {"minkowski", "cosine", "inner_product"}, default="minkowski"
        The distance of "inner_product" is minus the product.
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
        table, n_threads = as_table(X, "X"), thread_count(n_jobs)
        measure = make_metric(metric, table.shape[1], p)
        rows = checked_rows(table, "X", n_threads, copy=copy)
        self._index = SegmentedIndex(rows, measure, "auto", n_threads)
        self._metric, self._p, self._n_jobs = metric, p, n_jobs

    def __len__(self) -> int:
        return len(self._index.rows)

    def __getstate__(self) -> dict[str, Any]:
        return {"X": self._index.rows, "metric": self._metric, "p": self._p, "n_jobs": self._n_jobs}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Index.__init__(self, **state, copy=False)

    def kneighbors(self, queries: ArrayLike | None, k: int) -> Neighbors:
        """Find the k rows nearest to each query.

        Parameters
        ----------
        queries : array-like of shape (n_queries, n_features) or None
            With None, each row is a query and is left out of its own answer.
        k : int

        Returns
        -------
        Neighbors
            Distances and indices, ordered by (distance, row index).
        """
        return _nearest(self._index, queries, k, self._n_jobs)

    def radius_neighbors(self, queries: ArrayLike | None, radius: ArrayLike) -> Neighbors:
        """Find the rows within a radius of each query, its boundary included.

        Parameters
        ----------
        queries : array-like of shape (n_queries, n_features) or None
            With None, each row is a query and is left out of its own answer.
        radius : float or array-like of shape (n_queries,)

        Returns
        -------
        Neighbors
            Two arrays of shape (n_queries,), which hold each query's distances and its indices,
            ordered by (distance, row index).
        """
        points, n_threads = _queries(self._index, queries), thread_count(self._n_jobs)
        return as_arrays(self._index.within(points, radius, False, n_threads))

    def prepare(self, k: int = 10) -> Self:
        """Build the fastest way to search now, so that no later call waits for it.

        Parameters
        ----------
        k : int, default=10
            About how many neighbours will be asked for.

        Returns
        -------
        self
        """
        self._index.prepare(min(_checked_k(k, MAX_ROWS), len(self)), thread_count(self._n_jobs))
        return self
