"""The classifier and the regressor that predict from all the training rows within a radius."""

import math
import warnings
from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from .._base import documented
from ..kernels._neighbors import (
    Ragged,
    Snapshot,
    Votes,
    as_arrays,
    inverse_distances,
    joined,
    scaled_votes,
    weighted_votes,
)
from ..kernels._runtime import Array, chunk_bytes
from .classification import ClassifierBase
from .docstrings import with_search_docs
from .regression import RegressorBase
from .search import Search
from .targets import VoteChunk
from .weighting import Weights, checked_vote_weights
from .within import RadiusBase

_BYTES_PER_VOTE = 32  # its row number, its weight, and their temporary copies


def _padded(values: Array, starts: Array, filler: float) -> Array:
    """Lay out consecutive lists as the rows of a matrix, and fill up the shorter ones."""
    lengths = np.diff(starts)
    matrix = np.full((len(lengths), max(lengths.max(), 1)), filler, values.dtype)
    is_listed = np.arange(matrix.shape[1]) < lengths[:, np.newaxis]
    matrix[is_listed] = values[starts[0] : starts[-1]]
    return matrix


class _RadiusVoting(RadiusBase):
    """Lets all the training rows within the radius vote."""

    def _vote_chunks(self, search: Search, row_weights: Array | None) -> Iterator[VoteChunk]:
        """Yield the votes on the queries that have a neighbour of some weight."""
        n_done = 0
        for lists, weights in self._weighted_lists(search):
            # The kernels take lists of equal length. Padding can be large, so it is done in blocks.
            longest = max(int(np.diff(lists.starts).max()), 1)
            block_size = chunk_bytes() // (_BYTES_PER_VOTE * longest) + 1
            for first in range(0, len(lists.starts) - 1, block_size):
                block = lists._replace(starts=lists.starts[first : first + block_size + 1])
                votes = self._padded_votes(block, weights, row_weights)
                n_queries, width = votes.indices.shape
                has_votes = np.flatnonzero(votes.weights.any(axis=1))
                voted = Votes(votes.indices[has_votes], votes.weights[has_votes])
                yield VoteChunk(n_done + has_votes, voted, width)
                n_done += n_queries

    def _weighted_lists(self, search: Search) -> Iterator[tuple[Ragged, Array]]:
        """Yield chunks of lists, with a weight for each neighbour: a function's, or else 1."""
        if not callable(self.weights):
            for lists in self._within(search, self.radius, are_held=False):
                yield lists, np.ones(len(lists.indices))
            return
        # As in scikit-learn, the function sees all the queries at once.
        lists = joined(self._within(search, self.radius), 2**63)  # 64-bit indices, for the kernels
        distances = as_arrays([lists]).distances
        weights = [
            np.broadcast_to(result, of_query.shape)
            for result, of_query in zip(self.weights(distances), distances, strict=True)
        ]
        yield lists, np.concatenate(weights, dtype=float)

    def _padded_votes(self, lists: Ragged, weights: Array, row_weights: Array | None) -> Votes:
        """Make the lists equally long, with votes of weight 0."""
        indices = _padded(lists.indices, lists.starts, 0)
        weights = _padded(weights, lists.starts, 0)
        if self.weights == "distance":
            weights *= inverse_distances(_padded(lists.distances, lists.starts, math.inf))
        votes = weighted_votes(indices, checked_vote_weights(weights, weights.shape))
        if row_weights is None:
            return votes
        return scaled_votes(votes, np.where(weights > 0, row_weights[indices], 0))


_RADIUS = """
    radius : float, default=1.0
        The distance within which a row is a neighbour.
    weights : {"uniform", "distance"} or callable, default="uniform"
        With "distance", votes weigh 1 / distance, and rows at distance 0 outvote all others.
        A function takes an array of each query's distances, and returns one of their weights."""


@with_search_docs
@documented(radius=_RADIUS)
class RadiusNeighborsClassifier(_RadiusVoting, ClassifierBase):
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
        The class labels, in sorted order.
    outlier_label_ : list with a label for each output, or None
        What is predicted for a query that has no neighbour.
    outputs_2d_ : bool
        Whether `y` had several outputs.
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
        self.radius = radius
        self.weights = weights
        self.outlier_label = outlier_label
        self.tie_break = tie_break
        self.class_weight = class_weight
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.copy = copy

    @property
    def outlier_label_(self) -> list[Any] | None:
        """The label of a query with no vote, for each output."""
        self._check_fitted()
        return self._resolve_outlier_label(self._index)

    def _resolve_outlier_label(self, index: Snapshot) -> list[Any] | None:
        """Turn the parameter `outlier_label` into a checked label for each output."""
        if self.outlier_label is None or self._count_classes() == 0:
            return None
        if isinstance(self.outlier_label, str) and self.outlier_label == "most_frequent":
            return self._most_frequent_labels(index)

        class_lists = self._class_lists()
        labels: list[Any]
        if np.isscalar(self.outlier_label):
            labels = [self.outlier_label] * len(class_lists)
        else:
            labels = list(self.outlier_label)
        if len(labels) != len(class_lists):
            raise ValueError(
                f"The length of outlier_label: {labels} is inconsistent with the "
                f"output length: {len(class_lists)}. Pass one label, or one for each output."
            )
        for label, classes in zip(labels, class_lists, strict=True):
            if np.ndim(label):
                raise TypeError(
                    f"The outlier_label of classes {classes} is supposed to be a "
                    f"scalar, got {label}. Pass one label for each output."
                )
            if np.append(classes, label).dtype != classes.dtype:
                raise TypeError(
                    f"The dtype of outlier_label {label} is inconsistent with "
                    f"classes {classes} in y. Pass a label that fits their dtype, {classes.dtype}."
                )
        return labels

    def _most_frequent_labels(self, index: Snapshot) -> list[Any]:
        """Give each output's class of the largest total weight among the allowed rows."""
        weights = self._row_weights(index)
        if (mask := index.mask) is not None:
            weights = mask if weights is None else weights * mask
        return [classes[np.bincount(codes, weights).argmax()] for classes, codes in self._outputs()]

    def _check_target_params(self) -> None:
        super()._check_target_params()
        self._resolve_outlier_label(self._index)

    def _outlier_labels(self, search: Search, is_outlier: Array) -> list[Any]:
        labels = self._resolve_outlier_label(search.index)
        if labels is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(is_outlier)!r}, or none with "
                "any weight. Use a larger radius, or set outlier_label."
            )
        for label, classes in zip(labels, self._class_lists(), strict=True):
            if label not in classes:
                warnings.warn(
                    f"Outlier label {label} is not in training classes. All class probabilities "
                    "of outliers will be assigned with 0. To avoid that, make outlier_label one of "
                    'the classes, or "most_frequent".',
                    stacklevel=4,
                )
        return labels


@with_search_docs
@documented(radius=_RADIUS)
class RadiusNeighborsRegressor(_RadiusVoting, RegressorBase):
    """Predicts the mean target of the training rows within a radius.

    A query that has no such row gets NaN, with a warning.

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
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.copy = copy
