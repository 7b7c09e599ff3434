"""Neighbour models whose training set is spread over a cluster."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
from sklearn.base import RegressorMixin, is_classifier

from .._base import Classifier, Estimator, documented, fitting
from .._neighbors.base import checked_k
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._neighbors.unsupervised import NearestNeighbors
from .._neighbors.weighting import Weights, check_weights, weigh_neighbors
from .._validation import label_codes
from ..kernels._neighbors import Neighbors, Votes, average, class_probabilities, elect
from ..kernels._runtime import Array, as_csr, as_matrix, is_sparse
from .shards import Candidates, Shard, best_of

_SEARCH_PARAMS = ("n_neighbors", "algorithm", "metric", "p", "metric_params", "copy")
_FAN_IN = 8
_QUERIES_PER_TASK = 50_000

_SHARED = """
    Each chunk of rows is a shard, which is indexed and searched on the worker that holds it. The
    answers are those of one machine, bit for bit but for the rounding of a shared tie.
    The parameters are those of the local model,
    though a task always runs on one thread, and a `weights` function sees a chunk at a time.

    A Dask array of queries gives a lazy result; any other gives a NumPy array."""


def _blocks(array: Any, row_chunks: tuple[int, ...]) -> list[tuple[Any, int, int]]:
    """List the chunks that have rows, each with its first row and its length."""
    parts = array.rechunk((row_chunks, *array.shape[1:])).to_delayed().ravel()
    starts = np.cumsum([0, *row_chunks]).tolist()
    return [block for block in zip(parts, starts, row_chunks, strict=False) if block[2]]


def _sized(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


class _Poll(NamedTuple):
    """How a model turns the candidates, and the sums of any ties, into its answer."""

    weights: Weights
    k: int
    shares: bool
    classes: Array | None
    tie_break: str

    def _votes(self, found: Candidates, sums: list[Array]) -> tuple[Votes, Array, int]:
        """Give votes, the targets that they point to, and their number.

        A long tie votes through its mean target, or through one more place for each class.
        """
        distances, targets = found.distances[:, : self.k].copy(), found.targets[:, : self.k]
        k = self.k
        places = np.arange(distances.size).reshape(distances.shape)
        votes = weigh_neighbors(Neighbors(distances, places), self.weights, k * self.shares)
        tied = sum(sums, np.zeros((len(places), 1)))
        is_shared = (distances == distances[:, -1:]) & (tied[:, -1:] > 0)
        if self.classes is None:
            targets = targets.reshape(*places.shape, -1)
            means = (tied[:, :-1] / tied[:, -1:].clip(1))[:, np.newaxis] if sums else 0
            return (
                votes,
                np.where(is_shared[..., np.newaxis], means, targets).reshape(places.size, -1),
                k,
            )
        codes = label_codes(self.classes, targets).astype(np.int32)
        if not is_shared.any():
            return votes, codes.ravel(), k
        each = votes.weights if votes.weights.size else np.ones(places.shape)
        n_classes = len(self.classes)
        left = each[:, -1:] * is_shared.sum(axis=1, keepdims=True) * tied[:, :-1]
        labels = np.hstack(
            [codes.reshape(places.shape), np.tile(np.arange(n_classes), (len(places), 1))]
        )
        weights = np.hstack([each * ~is_shared * tied[:, -1:].clip(1), left])
        votes = Votes(labels, weights, np.pad(distances, ((0, 0), (0, n_classes)), "edge"))
        return votes, np.arange(n_classes, dtype=np.int32), k + n_classes

    def elect(self, found: Candidates, sums: list[Array]) -> Array:
        (votes, codes, k), classes = self._votes(found, sums), np.asarray(self.classes)
        return classes[elect(votes, codes, len(classes), np.array([k]), self.tie_break, 1)[:, 0]]

    def probabilities(self, found: Candidates, sums: list[Array]) -> Array:
        out = np.zeros((len(found.indices), np.asarray(self.classes).size))
        class_probabilities(*self._votes(found, sums), 1, out)
        return out

    def average(self, found: Candidates, sums: list[Array]) -> Array:
        votes, targets, k = self._votes(found, sums)
        return average(votes, targets, np.array([k]), 1).reshape(-1, *found.targets.shape[2:])


class _Sharded(Estimator):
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
        if not isinstance(X, da.Array) or X.ndim != 2:
            raise TypeError("X must be a 2D Dask array. For a dataframe, use .to_dask_array().")
        X, y = _sized(X), _sized(y if isinstance(y, da.Array) else da.from_array(np.asarray(y), -1))
        classifies = is_classifier(self)
        if not 1 <= y.ndim <= 2 - classifies or len(y) != len(X) or X.size == 0:
            raise ValueError(
                f"y must have an entry for each row of X, got shapes {X.shape} and {y.shape}."
            )
        if self.metric == "precomputed" or getattr(self, "class_weight", None) is not None:
            raise ValueError(
                'A sharded model takes neither metric="precomputed" nor class_weight. Fit the '
                "local model, and use fastml.distributed.predict."
            )
        params = {name: getattr(self, name) for name in _SEARCH_PARAMS}
        NearestNeighbors(**params).fit(np.zeros((1, X.shape[1])))  # refuses a bad metric at once
        check_weights(self.weights, self.metric)
        pairs = zip(_blocks(X, X.chunks[0]), _blocks(y, X.chunks[0]), strict=True)
        shards = dask.persist(
            *(
                dask.delayed(Shard)(rows, targets, start, params, classifies)
                for (rows, start, _), (targets, _, _) in pairs
            )
        )
        classes = dask.compute(*map(dask.delayed(Shard.get_classes), shards))
        if classifies:
            self.classes_ = reduce(np.union1d, classes)
        self._shards, self._target_shape = shards, y.shape[1:]
        self.n_samples_fit_, self.n_features_in_ = X.shape
        return self

    def prepare(self) -> Self:
        """Build the fastest way to search each shard now, and wait until all are done."""
        self._check_fitted()
        dask.compute(*map(dask.delayed(Shard.prepare), self._shards))
        return self

    def _checked_k(self, n_neighbors: int | None) -> int:
        self._check_fitted()
        return checked_k(
            self.n_neighbors if n_neighbors is None else n_neighbors, self.n_samples_fit_
        )

    def _candidates(self, X: Any, k: int) -> list[tuple[Any, Any, int]]:
        """Give each chunk of the queries, its merged lists and its length, to be computed."""
        if X is None:
            raise ValueError("A sharded model needs queries: X=None is not supported.")
        if not isinstance(X, da.Array):
            rows = (
                as_csr(X, "X")
                if is_sparse(X)
                else as_matrix(X, "X", allow_nan=self.metric == "nan_euclidean")
            )
            X = da.from_array(rows, (_QUERIES_PER_TASK, -1), asarray=False)
        X = _sized(X)
        if X.shape[1:] != (self.n_features_in_,) or len(X) == 0:
            raise ValueError(
                f"X must have rows of {self.n_features_in_} features, got shape {X.shape}."
            )
        chunks = []
        for queries, start, size in _blocks(X, X.chunks[0]):
            lists = [dask.delayed(Shard.search)(shard, queries, start, k) for shard in self._shards]
            while len(lists) > 1:
                starts = range(0, len(lists), _FAN_IN)
                lists = [dask.delayed(best_of)(k, *lists[i : i + _FAN_IN]) for i in starts]
            chunks.append((queries, lists[0], size))
        return chunks

    def _apply(
        self, X: Any, answer: Callable[..., Array], shape: tuple[int, ...], dtype: Any
    ) -> Any:
        check_weights(self.weights, self.metric)
        k, classes = self._checked_k(None), getattr(self, "classes_", None)
        shares = self.distance_ties == "share"
        poll, parts = _Poll(self.weights, k, shares, classes, getattr(self, "tie_break", "")), []
        for queries, found, size in self._candidates(X, k + shares):
            sums = [
                dask.delayed(Shard.tied)(each, queries, found, k, classes)
                for each in self._shards * shares
            ]
            parts.append(
                da.from_delayed(
                    dask.delayed(partial(answer, poll))(found, sums), (size, *shape), dtype
                )
            )
        result = da.concatenate(parts)
        return result if isinstance(X, da.Array) else result.compute()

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

        Returns
        -------
        distances : array of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        indices : array of shape (n_queries, n_neighbors)
        """
        chunks = self._candidates(X, k := self._checked_k(n_neighbors))
        distances, indices = (
            da.concatenate(
                [da.from_delayed(found[i], (size, k), dtype) for _, found, size in chunks]
            )
            for i, dtype in enumerate((np.float64, np.int64))
        )
        if not isinstance(X, da.Array):
            distances, indices = dask.compute(distances, indices)
        return (distances, indices) if return_distance else indices

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            raise TypeError("A fitted sharded model lives on its cluster, and cannot be pickled.")
        return super().__getstate__()


@documented(shared=_SHARED)
class ShardedKNeighborsClassifier(Classifier, _Sharded):
    """A `fastml.KNeighborsClassifier` for a training set too large for one worker.

    {shared}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_samples_fit_, n_features_in_ : int
    """

    _parameter_constraints = KNeighborsClassifier._parameter_constraints
    __init__ = KNeighborsClassifier.__init__

    def predict(self, X: Any) -> Any:
        """Predict each row's class."""
        self._check_fitted()
        return self._apply(X, _Poll.elect, (), self.classes_.dtype)

    def predict_proba(self, X: Any) -> Any:
        """Give each class's share of the vote."""
        self._check_fitted()
        return self._apply(X, _Poll.probabilities, self.classes_.shape, np.float64)


@documented(shared=_SHARED)
class ShardedKNeighborsRegressor(RegressorMixin, _Sharded):
    """A `fastml.KNeighborsRegressor` for a training set too large for one worker.

    {shared}

    Attributes
    ----------
    n_samples_fit_, n_features_in_ : int
    """

    _parameter_constraints = KNeighborsRegressor._parameter_constraints
    __init__ = KNeighborsRegressor.__init__

    def predict(self, X: Any) -> Any:
        """Predict each row's target."""
        self._check_fitted()
        return self._apply(X, _Poll.average, self._target_shape, np.float64)
