"""kNN estimators whose training set is spread over a Dask cluster.

Each chunk of queries is searched in every shard, and the shards' candidates are merged. This module
builds that task graph. The tasks are in `shards` and `tied_votes`.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
from sklearn.base import RegressorMixin, is_classifier

from .._base import Classifier, Estimator, documented, fitting
from .._neighbors.nearest import checked_k
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._neighbors.unsupervised import NearestNeighbors
from .._neighbors.weighting import check_weights
from .._validation import numeric_matrix
from ..kernels._runtime import Array, as_csr, is_sparse
from .broadcast import describe_input
from .shards import Shard, merge_candidates
from .tied_votes import VoteSettings, predict_classes, predict_probabilities, predict_targets

_SEARCH_PARAMS = ("n_neighbors", "algorithm", "metric", "p", "metric_params", "copy")
_LISTS_PER_MERGE = 8
_QUERIES_PER_CHUNK = 50_000  # for queries that do not come as a Dask array

_SHARED_DOCS = """
    Each chunk of the training rows is a shard, which is indexed and searched on the worker that
    holds it. The answers are those of the local model, except that a mean over tied rows may round
    differently. So are the parameters, except that a task always runs on one thread, and that a
    `weights` function sees one chunk of queries at a time.

    A Dask array of queries gives a lazy result. Any other queries give a NumPy array."""


class _Chunk(NamedTuple):
    """Consecutive whole rows of a Dask array."""

    rows: Any  # a Delayed
    first_row: int
    n_rows: int


def _row_chunks(array: Any, sizes: tuple[int, ...]) -> list[_Chunk]:
    """Cut an array into chunks with these numbers of rows, and leave out the empty ones."""
    blocks = array.rechunk((sizes, *array.shape[1:])).to_delayed().ravel()
    chunks = []
    first_row = 0
    for block, n_rows in zip(blocks, sizes, strict=True):
        if n_rows > 0:
            chunks.append(_Chunk(block, first_row, n_rows))
        first_row += n_rows
    return chunks


def _with_known_shape(array: Any) -> Any:
    """Count the rows of an array that does not know them, such as one made from a dataframe."""
    if np.isnan(array.shape).any():
        return array.copy().compute_chunk_sizes()
    return array


class _Sharded(Estimator):
    """What the sharded classifier and regressor share."""

    _learned: ClassVar[tuple[str, ...]] = ("_shards", "n_samples_fit_", "_target_shape")

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Index each chunk of rows where it lies, and wait until all are done.

        Parameters
        ----------
        X : Dask array of shape (n_samples, n_features)
        y : Dask array or array-like of shape (n_samples,)
            For regression, also of shape (n_samples, n_outputs).

        Returns
        -------
        self
        """
        X, y = self._checked_training_set(X, y)
        search_params = self._checked_search_params(n_features=X.shape[1])
        has_classes = is_classifier(self)
        sizes = X.chunks[0]
        shards = [
            dask.delayed(Shard)(
                chunk.rows, targets.rows, chunk.first_row, search_params, has_classes
            )
            for chunk, targets in zip(_row_chunks(X, sizes), _row_chunks(y, sizes), strict=True)
        ]
        self._shards = dask.persist(*shards)
        # For a regressor too, since this waits for the shards and raises their errors.
        classes_of_shards = dask.compute(*map(dask.delayed(Shard.get_classes), self._shards))
        if has_classes:
            self.classes_ = reduce(np.union1d, classes_of_shards)
        self._target_shape = y.shape[1:]
        self.n_samples_fit_, self.n_features_in_ = X.shape
        return self

    def _checked_training_set(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Give both as Dask arrays of known shape. Their values are checked by the shards."""
        if not isinstance(X, da.Array) or X.ndim != 2:
            raise TypeError(
                f"X must be a 2D Dask array, got {describe_input(X)}. Use dask.array.from_array, "
                "or a Dask dataframe's to_dask_array()."
            )
        if not isinstance(y, da.Array):
            y = da.from_array(np.asarray(y), chunks=-1)
        X = _with_known_shape(X)
        y = _with_known_shape(y)
        if X.size == 0:
            raise ValueError(f"X needs at least one row and one column, got shape {X.shape}.")
        if y.ndim not in (1, 2) or len(y) != len(X):
            raise ValueError(
                f"y must have an entry for each row of X, but X has shape {X.shape} and y has "
                f"shape {y.shape}."
            )
        if y.ndim == 2 and is_classifier(self):
            raise ValueError(
                f"y has shape {y.shape}, but a sharded classifier takes one output. Pass a 1D y, "
                "and fit a model for each output."
            )
        return X, y

    def _checked_search_params(self, n_features: int) -> dict[str, Any]:
        """Refuse bad parameters here, before any task runs, and give those that a shard needs."""
        if self.metric == "precomputed" or getattr(self, "class_weight", None) is not None:
            raise ValueError(
                'A sharded model takes neither metric="precomputed" nor class_weight. Fit the '
                "local model, and use fastml.distributed.predict."
            )
        params = {name: getattr(self, name) for name in _SEARCH_PARAMS}
        NearestNeighbors(**params).fit(np.zeros((1, n_features)))
        check_weights(self.weights, self.metric)
        return params

    def prepare(self) -> Self:
        """Build the fastest way to search each shard now, and wait until all are done."""
        self._check_fitted()
        dask.compute(*map(dask.delayed(Shard.prepare), self._shards))
        return self

    def _checked_k(self, n_neighbors: int | None) -> int:
        self._check_fitted()
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        return checked_k(k, self.n_samples_fit_)

    def _query_chunks(self, X: Any) -> list[_Chunk]:
        if X is None:
            raise ValueError(
                "A sharded model needs queries, but X is None. It cannot leave each training row "
                "out of its own search, so pass the rows to search for."
            )
        if not isinstance(X, da.Array):
            if is_sparse(X):
                rows = as_csr(X, "X")
            else:
                rows = numeric_matrix(X, allow_nan=self.metric == "nan_euclidean")
            X = da.from_array(rows, chunks=(_QUERIES_PER_CHUNK, -1), asarray=False)
        X = _with_known_shape(X)
        if X.shape[1:] != (self.n_features_in_,) or len(X) == 0:
            raise ValueError(
                f"X has shape {X.shape}, but the model needs at least one row of "
                f"{self.n_features_in_} features, as in fit."
            )
        return _row_chunks(X, X.chunks[0])

    def _nearest(self, queries: _Chunk, k: int) -> Any:
        """Give the delayed `Candidates` of a chunk of queries, merged from all the shards."""
        search = dask.delayed(Shard.search)
        merge = dask.delayed(merge_candidates)
        lists = [search(shard, queries.rows, queries.first_row, k) for shard in self._shards]
        while len(lists) > 1:
            starts = range(0, len(lists), _LISTS_PER_MERGE)
            lists = [merge(k, *lists[start : start + _LISTS_PER_MERGE]) for start in starts]
        return lists[0]

    def _vote_settings(self) -> VoteSettings:
        k = self._checked_k(None)
        check_weights(self.weights, self.metric)
        return VoteSettings(k, self.weights, shares_ties=self.distance_ties == "share")

    def _predict_with(
        self, vote: Callable[..., Array], X: Any, row_shape: tuple[int, ...], dtype: Any
    ) -> Any:
        """Call ``vote(settings, nearest, ties)`` on each chunk of queries, and join the results."""
        settings = self._vote_settings()
        k = settings.k
        classes = getattr(self, "classes_", None)
        sum_ties = dask.delayed(Shard.sum_ties)
        results = []
        for queries in self._query_chunks(X):
            if settings.shares_ties:
                # One more neighbour shows whether a tie goes past the k-th place.
                nearest = self._nearest(queries, k + 1)
                ties = [
                    sum_ties(shard, queries.rows, nearest, k, classes) for shard in self._shards
                ]
            else:
                nearest = self._nearest(queries, k)
                ties = []
            result = dask.delayed(partial(vote, settings))(nearest, ties)
            results.append(da.from_delayed(result, (queries.n_rows, *row_shape), dtype))
        predictions = da.concatenate(results)
        return predictions if isinstance(X, da.Array) else predictions.compute()

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows, ordered by (distance, row of the whole training set).

        Parameters
        ----------
        X : Dask array or array-like of shape (n_queries, n_features)
        n_neighbors : int, optional
            By default, the estimator's.
        return_distance : bool, default=True
            Whether to return the distances as well as the indices.

        Returns
        -------
        distances : array of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        indices : array of shape (n_queries, n_neighbors)
        """
        k = self._checked_k(n_neighbors)
        distance_chunks = []
        index_chunks = []
        for queries in self._query_chunks(X):
            nearest = self._nearest(queries, k)
            shape = (queries.n_rows, k)
            distance_chunks.append(da.from_delayed(nearest.distances, shape, np.float64))
            index_chunks.append(da.from_delayed(nearest.indices, shape, np.int64))
        distances = da.concatenate(distance_chunks)
        indices = da.concatenate(index_chunks)
        if not isinstance(X, da.Array):
            distances, indices = dask.compute(distances, indices)
        return (distances, indices) if return_distance else indices

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            raise TypeError(
                "A fitted sharded model cannot be pickled, because its rows are on the cluster. "
                "Store the training data, and fit again."
            )
        return super().__getstate__()


@documented(shared=_SHARED_DOCS)
class ShardedKNeighborsClassifier(Classifier, _Sharded):
    """A `fastml.KNeighborsClassifier` for a training set too large for one worker.

    {shared}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_samples_fit_, n_features_in_ : int
        The shape of the training set.
    """

    _parameter_constraints = KNeighborsClassifier._parameter_constraints
    __init__ = KNeighborsClassifier.__init__

    def predict(self, X: Any) -> Any:
        """Predict each row's class."""
        self._check_fitted()
        vote = partial(predict_classes, classes=self.classes_, tie_break=self.tie_break)
        return self._predict_with(vote, X, (), self.classes_.dtype)

    def predict_proba(self, X: Any) -> Any:
        """Give each class's share of the vote."""
        self._check_fitted()
        vote = partial(predict_probabilities, classes=self.classes_)
        return self._predict_with(vote, X, self.classes_.shape, np.float64)


@documented(shared=_SHARED_DOCS)
class ShardedKNeighborsRegressor(RegressorMixin, _Sharded):
    """A `fastml.KNeighborsRegressor` for a training set too large for one worker.

    {shared}

    Attributes
    ----------
    n_samples_fit_, n_features_in_ : int
        The shape of the training set.
    """

    _parameter_constraints = KNeighborsRegressor._parameter_constraints
    __init__ = KNeighborsRegressor.__init__

    def predict(self, X: Any) -> Any:
        """Predict each row's target."""
        self._check_fitted()
        return self._predict_with(predict_targets, X, self._target_shape, np.float64)
