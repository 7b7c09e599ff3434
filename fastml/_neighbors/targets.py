"""What the training rows bring to a vote: their targets and weights. Both can grow."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._base import Classifier, fitting, require, updating
from .._sklearn import StrOptions
from .._validation import (
    checked_weights,
    class_row_weights,
    encode_labels,
    label_codes,
    numeric_targets,
    targets_for,
    without_column_axis,
)
from ..kernels._neighbors import Votes, average, class_probabilities, elect
from ..kernels._runtime import Array, as_indices, as_weights, check_fits, plain, thread_count
from .base import NeighborsBase
from .weighting import check_weights


class Ballot(NamedTuple):
    """The votes of some queries."""

    queries: Any  # as an index
    votes: Votes
    k: int
    lists: Any = slice(None)  # each query's, since equal queries may share one


VoteChunks = Iterator[Ballot]


class SupervisedBase(MultiOutputMixin, NeighborsBase):
    """An estimator whose training rows vote."""

    _voting_constraints: ClassVar[dict[str, Any]] = {
        "weights": [StrOptions({"uniform", "distance"}), callable, None]
    }
    _learned: ClassVar[tuple[str, ...]] = (*NeighborsBase._learned, "_y", "_sample_weight")
    _derived: ClassVar[tuple[str, ...]] = (*NeighborsBase._derived, "_room")
    _y: Array
    _sample_weight: Array | None

    @abstractmethod
    def _vote_chunks(self, queries: Any, row_weights: Array | None) -> VoteChunks:
        """Yield every query that has a vote of some weight."""

    @abstractmethod
    def _learn_targets(self, y: Array) -> None:
        """Set `_y` and what goes with it."""

    @abstractmethod
    def _grow_targets(self, y: Array) -> None:
        """Append to them."""

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Check and hold the training set.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            For a classifier, labels of any type that can be sorted.
        sample_weight : array-like of shape (n_samples,), optional
            Scales each row's vote. It does not change which rows are nearest.

        Returns
        -------
        self
        """
        check_weights(self.weights, self.metric)
        rows = self._training_rows(X)
        self._learn_targets(targets_for(rows, y, multi_output=True))
        is_plain = sample_weight is None
        self._sample_weight = (
            None if is_plain else checked_weights(sample_weight, rows.shape[0]).copy()
        )
        self._fit_rows(rows)
        self._check_targets()
        return self

    def _check_targets(self) -> None:
        """Refuse parameters that do not fit the targets."""

    def _extend(self, name: str, more: Array, order: Any = "C") -> None:
        """Append to an array attribute, which becomes a view of one with room to spare."""
        held, rooms = getattr(self, name), self.__dict__.setdefault("_room", {})
        room, size = rooms.get(name), len(held) + len(more)
        if room is None or held.base is not room or len(room) < size:
            room = rooms[name] = np.empty((size + size // 2, *held.shape[1:]), held.dtype, order)
            room[: len(held)] = held
        room[len(held) : size] = more
        setattr(self, name, room[:size])

    def _grow(self, X: Any, y: Any, sample_weight: Any) -> Self:
        rows = self._new_rows(X)
        self._grow_targets(targets_for(rows, y, multi_output=True))
        if sample_weight is not None or self._sample_weight is not None:
            if self._sample_weight is None:
                self._sample_weight = np.ones(self.n_samples_fit_)
            given, shape = 1.0 if sample_weight is None else sample_weight, rows.shape[:1]
            weights = np.full(shape, given) if np.ndim(given) == 0 else given
            self._extend("_sample_weight", as_weights(weights, "sample_weight", shape))
        self._add_rows(rows)
        return self

    def _check_outputs(self, y: Array) -> None:
        if y.shape[1:] != self._y.shape[1:]:
            raise ValueError(f"y has shape {y.shape}, but the earlier targets had {self._y.shape}.")

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        super()._upgrade(learned)
        if "_y" in learned:
            learned.setdefault("_sample_weight", None)

    def _rebuild(self) -> None:
        super()._rebuild()
        require(len(self._y) == self.n_samples_fit_, "it lacks a target for each row")
        if self._sample_weight is not None:
            shape = (self.n_samples_fit_,)
            require(
                as_weights(self._sample_weight, "The stored weights", shape).any(),
                "no row has a weight",
            )

    def _start(self, X: Any) -> tuple[Any, int]:
        """Check the queries, and count them."""
        queries = self._queries(X)
        check_weights(self.weights, self.effective_metric_)
        return queries, self.n_samples_fit_ if queries is None else queries.shape[0]


class ClassifierBase(Classifier, SupervisedBase):
    """SupervisedBase that have classes."""

    _voting_constraints: ClassVar[dict[str, Any]] = {
        **SupervisedBase._voting_constraints,
        "tie_break": [StrOptions({"lowest", "nearest"})],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }
    _learned: ClassVar[tuple[str, ...]] = (*SupervisedBase._learned, "classes_", "outputs_2d_")

    def _hold_labels(self, classes: Any, codes: Any) -> None:
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        self._y = np.array(codes).T if self.outputs_2d_ else codes[0]

    def _learn_targets(self, y: Array) -> None:
        labels = without_column_axis(y)
        self.outputs_2d_ = labels.ndim == 2
        self._hold_labels(*zip(*map(encode_labels, labels.reshape(len(y), -1).T), strict=True))

    @property
    def _classes(self) -> list[Array]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    @property
    def _columns(self) -> list[Array]:
        return [plain(codes, np.int32) for codes in self._y.reshape(len(self._y), -1).T]

    def _include(self, labels: list[Array]) -> None:
        """Make room among the classes for any new ones, which renumbers all the rows' labels."""
        merged = []
        for known, new in zip(
            self._classes, (encode_labels(each)[0] for each in labels), strict=True
        ):
            if isinstance(known[0], str) != isinstance(new[0], str):
                raise ValueError("The new labels and the earlier ones must all be text, or none.")
            merged.append(np.union1d(known, new))
        if any(len(a) > len(b) for a, b in zip(merged, self._classes, strict=True)):
            outputs = zip(merged, self._classes, self._columns, strict=True)
            self._hold_labels(
                merged, [label_codes(a, b).astype(np.int32)[codes] for a, b, codes in outputs]
            )

    def _grow_targets(self, y: Array) -> None:
        labels = without_column_axis(y)
        self._check_outputs(labels)
        columns = list(labels.reshape(len(y), -1).T)
        self._include(columns)
        codes = [label_codes(*pair) for pair in zip(self._classes, columns, strict=True)]
        self._extend("_y", np.transpose(codes).reshape(labels.shape), "F")

    @updating
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Append rows. The model then answers as if it had been fitted on all of them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        classes : array-like, or a list of them for several outputs, optional
            Classes to list in `classes_` even before any row has them. New ones may come anyway.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        n_known = 0
        if self.__sklearn_is_fitted__():
            n_known = sum(map(len, self._classes))
            self._grow(X, y, sample_weight)
        else:
            self.fit(X, y, sample_weight)
        if classes is not None:
            self._include(
                [np.asarray(each) for each in (classes if self.outputs_2d_ else [classes])]
            )
        if sum(map(len, self._classes)) > n_known:
            self._check_targets()
        return self

    def _rebuild(self) -> None:
        super()._rebuild()
        shape = (len(self._classes),) * self.outputs_2d_
        require(self._y.dtype == np.int32, "its labels are not class numbers")
        require(self._y.shape[1:] == shape and self._classes, "its labels and classes do not match")
        self._y = np.asfortranarray(self._y)
        for classes, codes in zip(self._classes, self._columns, strict=True):
            require(classes.ndim == 1, "its classes are not a list")
            require(np.array_equal(encode_labels(classes)[0], classes), "its classes are unsorted")
            as_indices(codes, "The stored labels", 1, len(classes))
        self._check_targets()

    def _check_targets(self) -> None:
        self._row_weights()

    def _row_weights(self) -> Array | None:
        """Multiply `sample_weight` by the weight of each of a row's labels."""
        if self.class_weight is None:
            return self._sample_weight
        given = np.ones(len(self._y)) if self._sample_weight is None else self._sample_weight
        if (mask := self._index.mask) is not None:
            given = given * mask
        return class_row_weights(self.class_weight, self._classes, self._columns, given)

    def _label_outliers(self, is_outlier: Array, outs: list[Array], are_shares: bool) -> None:
        """Answer for the queries that got no vote."""

    def predict(self, X: Any, *, allowed: Any = None) -> Array:
        """Predict each row's class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.
        allowed : array-like of bool, of shape (n_samples_fit_,), optional
            Only these training rows vote.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        return self._among(allowed)._predict(X)

    def _predict(self, X: Any) -> Array:
        (queries, n_queries), n_threads = self._start(X), thread_count(self.n_jobs)
        out = np.empty((n_queries, len(self._classes)), self._classes[0].dtype)
        is_outlier = np.ones(n_queries, bool)
        for chunk, votes, k, lists in self._vote_chunks(queries, self._row_weights()):
            ks, is_outlier[chunk] = np.array([k]), False
            for output, (classes, codes) in enumerate(
                zip(self._classes, self._columns, strict=True)
            ):
                winners = elect(votes, codes, len(classes), ks, self.tie_break, n_threads)
                out[chunk, output] = classes.take(winners[lists, 0])
        self._label_outliers(is_outlier, list(out.T), False)
        return out if self.outputs_2d_ else out[:, 0]

    def predict_proba(self, X: Any, *, allowed: Any = None) -> Any:
        """Give each class's share of the vote.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.
        allowed : array-like of bool, of shape (n_samples_fit_,), optional
            Only these training rows vote.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of them for several outputs
        """
        return self._among(allowed)._predict_proba(X)

    def _predict_proba(self, X: Any) -> Any:
        (queries, n_queries), n_threads = self._start(X), thread_count(self.n_jobs)
        check_fits(8 * n_queries * sum(map(len, self._classes)), "The matrix of probabilities")
        outs = [np.zeros((n_queries, len(each))) for each in self._classes]
        is_outlier = np.ones(n_queries, bool)
        for chunk, votes, k, lists in self._vote_chunks(queries, self._row_weights()):
            is_outlier[chunk] = False
            for out, codes in zip(outs, self._columns, strict=True):
                shares = np.zeros((len(votes.indices), out.shape[1]))
                class_probabilities(votes, codes, k, n_threads, shares)
                out[chunk] = shares[lists]
        self._label_outliers(is_outlier, outs, True)
        return outs if self.outputs_2d_ else outs[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class RegressorBase(RegressorMixin, SupervisedBase):
    """SupervisedBase that have numbers."""

    def _learn_targets(self, y: Array) -> None:
        self._y = numeric_targets(y)

    def _grow_targets(self, y: Array) -> None:
        self._check_outputs(y)
        self._extend("_y", numeric_targets(y))

    @updating
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Append rows. The model then answers as if it had been fitted on all of them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        return (self._grow if self.__sklearn_is_fitted__() else self.fit)(X, y, sample_weight)

    def _rebuild(self) -> None:
        super()._rebuild()
        self._y = numeric_targets(targets_for(self._y, self._y, multi_output=True))

    def predict(self, X: Any, *, allowed: Any = None) -> Array:
        """Predict each row's target.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.
        allowed : array-like of bool, of shape (n_samples_fit_,), optional
            Only these training rows vote.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        return self._among(allowed)._predict(X)

    def _predict(self, X: Any) -> Array:
        (queries, n_queries), n_threads = self._start(X), thread_count(self.n_jobs)
        targets, n_answered = self._y.reshape(len(self._y), -1), 0
        check_fits(8 * n_queries * targets.shape[1], "The matrix of predictions")
        out = np.full((n_queries, targets.shape[1]), np.nan)
        for chunk, votes, k, lists in self._vote_chunks(queries, self._sample_weight):
            out[chunk] = means = average(votes, targets, np.array([k]), n_threads)[lists, 0]
            n_answered += len(means)
        if n_answered < n_queries:
            message = (
                "One or more samples have no neighbors within specified radius; predicting NaN."
            )
            warnings.warn(message, stacklevel=3)
        return out if self._y.ndim == 2 else out[:, 0]
