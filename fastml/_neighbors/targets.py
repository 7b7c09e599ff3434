"""Holds what the training rows bring to a vote: their targets and their weights."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from .._base import fitting, require
from .._sklearn import StrOptions
from .._validation import checked_weights, targets_for
from ..kernels._neighbors import Votes
from ..kernels._runtime import Array, as_weights
from .base import NeighborsBase
from .search import Search
from .weighting import check_weights


class VoteChunk(NamedTuple):
    """The votes on some queries."""

    queries: Array  # their numbers
    votes: Votes
    k: int  # the number of places that vote
    list_of_query: Array | slice = slice(None)  # each one's row of `votes`; equal ones may share


class SupervisedBase(MultiOutputMixin, NeighborsBase):
    """An estimator whose training rows vote.

    A public estimator combines two subclasses. One says who votes, in `_vote_chunks`: the k nearest
    rows, or those within a radius. The other holds the targets and counts the votes.
    """

    _voting_constraints: ClassVar[dict[str, Any]] = {
        "weights": [StrOptions({"uniform", "distance"}), callable, None]
    }
    _learned: ClassVar[tuple[str, ...]] = (*NeighborsBase._learned, "_y", "_sample_weight")
    _derived: ClassVar[tuple[str, ...]] = (*NeighborsBase._derived, "_room")
    _y: Array
    _sample_weight: Array | None

    @abstractmethod
    def _vote_chunks(self, search: Search, row_weights: Array | None) -> Iterator[VoteChunk]:
        """Yield the votes on every query that gets any. A later chunk overrides an earlier one."""

    @abstractmethod
    def _set_targets(self, y: Array) -> None:
        """Set `_y`, and what goes with it, from the user's targets."""

    @abstractmethod
    def _add_targets(self, y: Array) -> None:
        """Append the targets of new rows."""

    def _check_target_params(self) -> None:
        """Refuse parameters that do not fit the targets."""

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
        self._set_targets(targets_for(rows, y, multi_output=True))
        self._sample_weight = None
        if sample_weight is not None:
            self._sample_weight = checked_weights(sample_weight, rows.shape[0]).copy()
        self._fit_rows(rows)
        self._check_target_params()
        return self

    def _add_examples(self, X: Any, y: Any, sample_weight: Any) -> None:
        """Append rows to a fitted model, with their targets and weights."""
        rows = self._new_rows(X)
        self._add_targets(targets_for(rows, y, multi_output=True))
        if sample_weight is not None or self._sample_weight is not None:
            self._add_sample_weight(sample_weight, rows.shape[0])
        self._add_rows(rows)

    def _add_sample_weight(self, sample_weight: Any, n_rows: int) -> None:
        """Append the weights of new rows. Any row that was given none has the weight 1."""
        if self._sample_weight is None:
            self._sample_weight = np.ones(self.n_samples_fit_)
        if sample_weight is None:
            sample_weight = 1.0
        if np.ndim(sample_weight) == 0:
            sample_weight = np.full(n_rows, sample_weight)
        self._append("_sample_weight", as_weights(sample_weight, "sample_weight", (n_rows,)))

    def _append(self, name: str, new: Array, order: Any = "C") -> None:
        """Append to an array attribute, at a cost that on average does not grow with its length.

        The attribute becomes a view of the start of a larger buffer, which `_room` holds. A query
        that is under way has a shorter view, and so does not see the new entries.
        """
        old = getattr(self, name)
        size = len(old) + len(new)
        buffers = self.__dict__.setdefault("_room", {})
        buffer = buffers.get(name)
        if buffer is None or old.base is not buffer or len(buffer) < size:
            buffer = np.empty((size + size // 2, *old.shape[1:]), old.dtype, order)
            buffer[: len(old)] = old
            buffers[name] = buffer
        buffer[len(old) : size] = new
        setattr(self, name, buffer[:size])

    def _check_same_outputs(self, y: Array) -> None:
        if y.shape[1:] != self._y.shape[1:]:
            raise ValueError(
                f"y has shape {y.shape}, but the earlier targets had {self._y.shape}. "
                "Pass the same number of outputs."
            )

    def _stored_state(self) -> dict[str, Any]:
        state = super()._stored_state()
        is_kept = state.get("_mask")
        if is_kept is not None:
            state["_y"] = self._y.copy(order="K")
            state["_y"][~is_kept] = 0
            if self._sample_weight is not None:
                state["_sample_weight"] = np.where(is_kept, self._sample_weight, 1.0)
        return state

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        super()._upgrade(learned)
        if "_y" in learned:
            learned.setdefault("_sample_weight", None)

    def _rebuild(self) -> None:
        super()._rebuild()
        require(len(self._y) == self.n_samples_fit_, "it lacks a target for each row")
        if self._sample_weight is not None:
            weights = as_weights(self._sample_weight, "The stored weights", (self.n_samples_fit_,))
            require(weights.any(), "no row has a weight")

    def _voting_search(self, X: Any, allowed: Any) -> Search:
        """Do as `_search`, and check `weights`, which may have been set since the fit."""
        search = self._search(X, allowed)
        check_weights(self.weights, self.effective_metric_)
        return search
