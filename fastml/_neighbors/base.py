"""What the neighbour estimators share: their parameters, and the index of their rows."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from .._base import Estimator, require, shallow_copy, updating
from .._sklearn import HasMethods, Interval, StrOptions, searched_rows
from .._validation import query_rows, search_rows, sparse_rows
from ..kernels._neighbors import (
    Snapshot,
    checked_recall,
    checked_rows,
    stored_cells,
    with_stored_cells,
)
from ..kernels._runtime import as_table, is_sparse, stacked, thread_count
from .metrics import METRICS, build_metric, effective_metric, with_metric_tags
from .removal import ErasedRows, erase_rows
from .replay import Replay
from .search import Search


class NeighborsBase(Estimator):
    """An estimator that searches its training rows.

    It keeps them in `_index`, an immutable `Snapshot`. An update makes a new one, so a search that
    is under way in another thread still sees the rows of one moment.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [StrOptions(METRICS), callable, HasMethods("pairwise")],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
        "copy": ["boolean"],
    }
    _learned: ClassVar[tuple[str, ...]] = (
        "n_samples_fit_",
        "_fit_X",
        "_mask",
        "_cells",
        "effective_metric_",
        "effective_metric_params_",
    )
    _derived: ClassVar[tuple[str, ...]] = ("_index",)
    _index: Snapshot
    _replay: Replay | None = None  # set only on the copies that cross-validation scores

    @property
    def _fit_X(self) -> Any:
        return self._index.rows

    def __getstate__(self) -> dict[str, Any]:
        state = stored_state(self)
        if "_fit_X" in state:
            matrices = [m[:] if isinstance(m, ErasedRows) else m for m in state["_fit_X"]]
            state["_fit_X"] = stacked(matrices)
        return state

    def _stored_state(self) -> dict[str, Any]:
        """Give the attributes to store, with nothing in them of the removed rows."""
        state = super().__getstate__()
        if not self.__sklearn_is_fitted__():
            return state
        matrices = self._index.matrices
        mask = self._index.mask
        if mask is not None:
            matrices = erase_rows(matrices, mask, self.effective_metric_ == "precomputed")
        cells = stored_cells(self._index, keeps_removed_rows=True)
        return {**state, "_fit_X": matrices, "_mask": mask, "_cells": cells}

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "_fit_X" in learned:
            learned.setdefault("_mask", None)
            learned.setdefault("_cells", None)

    def _rebuild(self) -> None:
        name = "The stored training set"
        metric = self.effective_metric_
        rows = self.__dict__.pop("_fit_X")
        rows = sparse_rows(rows, name, metric) if is_sparse(rows) else as_table(rows, name)
        shape = (self.n_samples_fit_, self.n_features_in_)
        require(rows.shape == shape, f"its training set is not of shape {shape}")
        is_function = callable(metric) or hasattr(metric, "pairwise")
        require(is_function or metric in METRICS, "its metric is unknown")
        self._build_index(rows, name, copy=False, recall=None)
        index = with_stored_cells(
            self._index, self.__dict__.pop("_cells"), thread_count(self.n_jobs)
        )
        self._index = index.among(self.__dict__.pop("_mask"))

    def __sklearn_tags__(self) -> Any:
        return with_metric_tags(super().__sklearn_tags__(), self.metric)

    def _training_rows(self, X: Any) -> Any:
        """Check the training table. As in scikit-learn, a fitted model or tree gives its rows."""
        if isinstance(X, NeighborsBase):
            if index_of(X).mask is not None:
                raise ValueError(
                    "X is a model from which rows were removed, so it cannot stand for its rows. "
                    "Pass the rows that are left."
                )
            X = X._fit_X
        elif (rows := searched_rows(X)) is not None:
            X = rows
        elif hasattr(type(X), "query_radius"):  # scikit-learn's KDTree or BallTree
            X = np.asarray(X.data)
        return search_rows(self, X, self.metric, reset=True)

    def _fit_rows(self, rows: Any) -> None:
        name, params = effective_metric(self.metric, self.p, self.metric_params)
        self.effective_metric_ = name
        self.effective_metric_params_ = params
        self.n_samples_fit_ = rows.shape[0]
        recall = checked_recall(getattr(self, "recall", None))  # the radius estimators have none
        self._build_index(rows, "X", self.copy, recall)
        # This check is not in _build_index, because a stored model must open even if it fails it.
        self._index.metric.check(rows)

    def _build_index(self, rows: Any, name: str, copy: bool, recall: float | None) -> None:
        metric = build_metric(
            self.effective_metric_, self.effective_metric_params_, self.n_features_in_
        )
        if self.effective_metric_ == "precomputed" and rows.shape[0] != rows.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be square. Input is a {rows.shape[0]}x{rows.shape[1]} "
                "matrix. Fit on the distances from every training row to every other."
            )
        n_threads = thread_count(self.n_jobs)
        rows = checked_rows(rows, name, n_threads, copy=copy, allow_nan=metric.takes_nan)
        self._index = Snapshot.of(rows, metric, self.algorithm, n_threads, recall)

    def _new_rows(self, X: Any) -> Any:
        """Check and copy rows that are to be added."""
        metric = self._index.metric
        rows = search_rows(self, X, self.effective_metric_, reset=False)
        metric.check(rows)
        n_threads = thread_count(self.n_jobs)
        return checked_rows(rows, "X", n_threads, copy=True, allow_nan=metric.takes_nan)

    def _add_rows(self, rows: Any) -> None:
        self._index = self._index.with_rows(rows, thread_count(self.n_jobs))
        self.n_samples_fit_ = len(self._index)

    def _search(self, X: Any, allowed: Any) -> Search:
        """Check the queries, and pair them with the index of the allowed rows."""
        self._check_fitted()
        index = self._index
        queries = None
        if X is not None:
            queries = query_rows(self, X, self.effective_metric_, reset=False)
            index.metric.check(queries)
        if self._replay is not None:
            return self._replay.search_for(queries).among(allowed)
        search = Search(index, queries, thread_count(self.n_jobs))
        if queries is None and (is_kept := index.mask) is not None:
            search = search.only(np.flatnonzero(is_kept))  # a stored model lacks the others' values
        return search.among(allowed)

    def _remove_rows(self, rows: Any) -> None:
        self._index = self._index.without(rows)

    @updating
    def remove(self, rows: Any) -> Self:
        """Take training rows out of every later answer. The others keep their numbers.

        Their values, targets and weights are in no file or pickle that is made afterwards. A class
        whose last row is removed leaves `classes_`.

        Parameters
        ----------
        rows : int or array-like of int
            Their numbers. One that is unknown, or already removed, is an error.

        Returns
        -------
        self
        """
        self._check_fitted()
        self._remove_rows(rows)
        return self

    def _usual_k(self) -> int:
        """Give the number of neighbours to prepare for."""
        return 1

    @updating
    def prepare(self) -> Self:
        """Build the fastest way to search now, and for rows that are added later.

        Returns
        -------
        self
        """
        self._check_fitted()
        self._index = self._index.prepared(self._usual_k(), thread_count(self.n_jobs))
        return self

    def describe_search(self) -> str:
        """Say how the model searches at present.

        With ``algorithm="auto"``, it may move to a faster way once it has seen enough queries.

        Returns
        -------
        str
            For people to read: the wording may change between releases.
        """
        self._check_fitted()
        return self._index.description


def stored_state(model: NeighborsBase) -> dict[str, Any]:
    """Give what a model stores. Its rows come as a list of matrices, which are not copied."""
    return shallow_copy(model)._stored_state()


def index_of(model: NeighborsBase) -> Snapshot:
    """Give the index that a fitted model searches."""
    model._check_fitted()
    return model._index


def with_replay(model: NeighborsBase, replay: Replay, **params: Any) -> Any:
    """Copy a fitted model, with other parameters, so that it answers from a finished search."""
    return shallow_copy(model, _replay=replay, **params)
