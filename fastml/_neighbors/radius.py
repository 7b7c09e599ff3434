"""Prediction by the votes of all rows within a radius."""

import math
import warnings
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from .._base import documented
from ..kernels._neighbors import (
    Ragged,
    as_arrays,
    inverse_distances,
    joined,
    scaled_votes,
    weighted_votes,
)
from ..kernels._runtime import Array, chunk_bytes, thread_count
from .base import with_search_docs
from .targets import Ballot, ClassifierBase, RegressorBase, VoteChunks
from .weighting import Weights, checked_result
from .within import RadiusBase


def _padded(values: Array, starts: Array, filler: float) -> Array:
    """Lay out consecutive lists as the rows of a matrix."""
    counts = np.diff(starts)
    out = np.full((len(counts), max(counts.max(), 1)), filler, values.dtype)
    out[np.arange(out.shape[1]) < counts[:, np.newaxis]] = values[starts[0] : starts[-1]]
    return out


class _WithinRadius(RadiusBase):
    def _with_weights(self, chunks: Iterable[Ragged]) -> Iterator[tuple[Ragged, Array]]:
        """Yield lists with weights of 1, or with those of a function, which sees all at once."""
        if not callable(self.weights):
            yield from ((lists, np.ones(len(lists.indices))) for lists in chunks)
            return
        lists = joined(chunks, 2**63)
        distances = as_arrays([lists]).distances
        results = zip(self.weights(distances), distances, strict=True)
        yield (
            lists,
            np.concatenate(
                [np.broadcast_to(result, each.shape) for result, each in results], dtype=float
            ),
        )

    def _vote_chunks(self, queries: Any, row_weights: Array | None) -> VoteChunks:
        first = 0
        n_threads, are_held = thread_count(self.n_jobs), callable(self.weights)
        chunks = self._index.within(queries, self.radius, False, n_threads, are_held=are_held)
        for lists, weights in self._with_weights(chunks):
            step = chunk_bytes() // (32 * max(int(np.diff(lists.starts).max()), 1)) + 1
            for top in range(0, len(lists.starts) - 1, step):
                starts = lists.starts[top : top + step + 1]
                factors = _padded(weights, starts, 0)
                if self.weights == "distance":
                    factors *= inverse_distances(_padded(lists.distances, starts, math.inf))
                votes = weighted_votes(
                    _padded(lists.indices, starts, 0), checked_result(factors, factors.shape)
                )
                if row_weights is not None:
                    votes = scaled_votes(votes, row_weights[votes.indices] * (factors > 0))
                (voting,) = np.nonzero(votes.weights.any(axis=1))
                yield Ballot(first + voting, votes.some(voting), factors.shape[1])
                first += len(factors)


_RADIUS = """
    radius : float, default=1.0
    weights : {"uniform", "distance"} or callable, default="uniform"
        With "distance", votes weigh 1 / distance, and rows at distance 0 outvote all others.
        A function takes an array of each query's distances, and returns one of their weights."""


@with_search_docs
@documented(radius=_RADIUS)
class RadiusNeighborsClassifier(_WithinRadius, ClassifierBase):
    """Classifies by the vote of the training rows within a radius.

    Parameters
    ----------
    {radius}
    {search_parameters}
    outlier_label : label, list of labels or "most_frequent", optional
        For a query that gets no vote. By default, such a query is an error.
    tie_break : {"lowest", "nearest"}, default="lowest"
        A tied vote goes to the lowest class, or to the tied class with the nearest member.
    class_weight : dict, list of dicts or "balanced", optional
        Scales the votes of each class. "balanced" gives every class the same total.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
    outlier_label_ : list with a label for each output, or None
    outputs_2d_ : bool
    {search_attributes}

    Examples
    --------
    >>> model = RadiusNeighborsClassifier(1.5, outlier_label=-1).fit([[0], [1], [3]], [0, 0, 1])
    >>> model.predict([[0.5], [3.1], [9]])
    array([ 0,  1, -1])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RadiusBase._parameter_constraints,
        **ClassifierBase._voting_constraints,
        "outlier_label": [Real, str, "array-like", None],
    }

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        outlier_label: Any = None,
        tie_break: str = "lowest",
        class_weight: Any = None,
        copy: bool = True,
    ) -> None:
        self.radius, self.weights, self.outlier_label = radius, weights, outlier_label
        self.tie_break, self.class_weight = tie_break, class_weight
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.copy = copy

    @property
    def outlier_label_(self) -> list[Any] | None:
        """The label of a query with no vote, for each output."""
        self._check_fitted()
        labels, outputs = self.outlier_label, list(zip(self._classes, self._columns, strict=True))
        if labels is None:
            return None
        if isinstance(labels, str) and labels == "most_frequent":
            weights, mask = self._row_weights(), self._index.mask
            weights = weights if mask is None else mask * (1 if weights is None else weights)
            return [classes[np.bincount(codes, weights).argmax()] for classes, codes in outputs]
        labels = [labels] * len(outputs) if np.isscalar(labels) else list(labels)
        if len(labels) != len(outputs):
            raise ValueError(
                f"The length of outlier_label: {labels} is inconsistent with the "
                f"output length: {len(outputs)}"
            )
        for label, (classes, _) in zip(labels, outputs, strict=True):
            if np.ndim(label):
                raise TypeError(
                    f"The outlier_label of classes {classes} is supposed to be a "
                    f"scalar, got {label}."
                )
            if np.append(classes, label).dtype != classes.dtype:
                raise TypeError(
                    f"The dtype of outlier_label {label} is inconsistent with "
                    f"classes {classes} in y."
                )
        return labels

    def _check_targets(self) -> None:
        super()._check_targets()
        _ = self.outlier_label_

    def _label_outliers(self, is_outlier: Array, outs: list[Array], are_shares: bool) -> None:
        if not is_outlier.any():
            return
        if (labels := self.outlier_label_) is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(is_outlier)!r}, or none with "
                "any weight. Use a larger radius, or set outlier_label."
            )
        for out, label, classes in zip(outs, labels, self._classes, strict=True):
            out[is_outlier] = classes == label if are_shares else label
            if label not in classes:
                warnings.warn(
                    f"Outlier label {label} is not in training classes. All class probabilities "
                    "of outliers will be assigned with 0.",
                    stacklevel=3,
                )


@with_search_docs
@documented(radius=_RADIUS)
class RadiusNeighborsRegressor(_WithinRadius, RegressorBase):
    """Predicts the mean target of the training rows within a radius; with none, NaN and a warning.

    Parameters
    ----------
    {radius}
    {search_parameters}

    Attributes
    ----------
    {search_attributes}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RadiusBase._parameter_constraints,
        **RegressorBase._voting_constraints,
    }

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        self.radius, self.weights = radius, weights
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.copy = copy
