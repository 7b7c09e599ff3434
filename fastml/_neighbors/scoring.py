"""Scores a grid of neighbour models by cross-validation.

The neighbours for a small k are the first of those for a large one, and the weights do not change
them. So each fold is searched once for each p, and every setting is scored from those lists.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from .._base import shallow_copy
from .._validation import class_row_weights, encode_labels, label_codes
from ..kernels._neighbors import elect
from ..kernels._runtime import Array, thread_count
from .base import index_of, with_replay
from .replay import Replay
from .search import Search
from .weighting import Weights, weigh_votes


class Grid(NamedTuple):
    """The values to try. The fields are in alphabetical order, as `ParameterGrid` takes them."""

    n_neighbors: list[int]
    p: list[float]
    weights: list[Weights]


class Fold(NamedTuple):
    """The rows of one split."""

    train: Any
    test: Any


class GridScores(NamedTuple):
    """The result of a cross-validation."""

    scores: Array  # (n_settings, n_folds), with the settings in `ParameterGrid`'s order
    n_matched: int  # the held-out rows that found a training row at a distance of 0 or less


_ALL_ROWS = Fold(slice(None), slice(None))


@dataclass(frozen=True)
class CrossValidation:
    """A table, and how to validate a model on it."""

    model: Any  # unfitted, with every parameter that is not in the grid
    X: Any
    y: Array
    folds: list[Fold] | None  # None for leave-one-out, which is scored as one fold
    scoring: Any
    groups: Array | None  # a held-out row never finds a training row of its own group

    def fewest_training_rows(self) -> int:
        """Count the rows that every held-out row can choose its neighbours from."""
        if self.groups is None and self.folds is None:
            return len(self.y) - 1
        counts = []
        for fold in self.folds or [_ALL_ROWS]:
            count = len(self.y[fold.train])
            if self.groups is not None:
                sizes = np.bincount(self.groups[fold.train], minlength=self.groups.max() + 1)
                count -= int(sizes[self.groups[fold.test]].max())
            counts.append(count)
        return min(counts)

    def run(self, grid: Grid) -> GridScores:
        """Score every setting in every fold."""
        folds = self.folds or [_ALL_ROWS]
        row_weights = self._row_weights()
        scores = np.empty((len(grid.n_neighbors), len(grid.p), len(grid.weights), len(folds)))
        n_matched = 0
        for fold_number, fold in enumerate(folds):
            for p_number, p in enumerate(grid.p):
                model, replay = self._search_fold(fold, p, max(grid.n_neighbors))
                for weights_number, weights in enumerate(grid.weights):
                    model.weights = weights
                    scores[:, p_number, weights_number, fold_number] = self._score_each_k(
                        model, replay, fold, grid.n_neighbors, row_weights
                    )
            n_matched += int(np.count_nonzero(replay.search.nearest(1).distances <= 0))
        return GridScores(scores.reshape(-1, len(folds)), n_matched)

    def _row_weights(self) -> Array | None:
        """Give each row the weight of its class, by which the default score counts it."""
        class_weight = getattr(self.model, "class_weight", None)
        if class_weight is None:
            return None
        outputs = [encode_labels(column) for column in self.y.reshape(len(self.y), -1).T]
        classes, codes = map(list, zip(*outputs, strict=True))
        return class_row_weights(class_weight, classes, codes, np.ones(len(self.y)))

    def _search_fold(self, fold: Fold, p: float, max_k: int) -> tuple[Any, Replay]:
        """Fit a model on a fold's training rows, and search for its held-out rows."""
        columns = fold.train if self.model.metric == "precomputed" else slice(None)
        held_out = self.X[fold.test][:, columns]
        model = shallow_copy(self.model, p=p)
        model.fit(self.X[fold.train][:, columns], self.y[fold.train])
        search = Search(
            index_of(model),
            queries=None if self.folds is None else held_out,
            n_threads=thread_count(model.n_jobs),
            row_groups=_select(self.groups, fold.train),
            query_groups=_select(self.groups, fold.test),
        )
        search = search.remembered(int(max_k), shares_ties=model.distance_ties == "share")
        return model, Replay(search, held_out)

    def _score_each_k(
        self, model: Any, replay: Replay, fold: Fold, ks: list[int], row_weights: Array | None
    ) -> Any:
        y_test = self.y[fold.test]
        is_accuracy = is_classifier(model) and self.scoring in (None, "accuracy")
        if is_accuracy and y_test.ndim == 1 and row_weights is None and not callable(model.weights):
            return _accuracy_of_each_k(model, replay.search, self.y[fold.train], y_test, ks)

        models = [with_replay(model, replay, n_neighbors=k) for k in ks]
        if self.scoring is None:
            weights = _select(row_weights, fold.test)
            return [each.score(replay.held_out, y_test, sample_weight=weights) for each in models]
        scorer = check_scoring(model, self.scoring)
        return [scorer(each, replay.held_out, y_test) for each in models]


def _select(values: Array | None, rows: Any) -> Array | None:
    return None if values is None else values[rows]


def _accuracy_of_each_k(
    model: Any, search: Search, y_train: Array, y_test: Array, ks: list[int]
) -> Array:
    """Score a classifier for all the ks at once: one pass along a list gives each k's winner."""
    rising_ks, position_of_k = np.unique(np.array(ks, np.int64), return_inverse=True)
    max_k = int(rising_ks[-1])
    classes = model.classes_
    codes = label_codes(classes, y_train).astype(np.int32)
    shares_ties = model.distance_ties == "share"

    winners = np.empty((len(y_test), len(rising_ks)), np.int32)
    for lists in search.lists(max_k, shares_ties):
        votes = weigh_votes(lists.neighbors, model.weights, max_k, shares_ties)
        elected = elect(votes, codes, len(classes), rising_ks, model.tie_break, search.n_threads)
        winners[lists.queries] = elected[lists.list_of_query]

    true_codes = np.minimum(np.searchsorted(classes, y_test), len(classes) - 1)
    true_codes[classes[true_codes] != y_test] = -1  # a class that this fold did not train on
    return (winners == true_codes[:, np.newaxis]).mean(axis=0)[position_of_k]
