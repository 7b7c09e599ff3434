"""AdaBoost for classes: discrete (SAMME), and real (Schapire and Singer's, and AdaBoost.MH).

A round grows a tree on the rows' weights, gives the tree its votes, and then moves weight to the
rows that it got wrong. `adaboost_weights` describes the columns of a leaf's statistics.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, ceil_div, check_fits, jit, signed
from ..._runtime.team import address_of, call, is_stopped, run
from ..binning.training_rows import TrainingRows
from ..forest import Forest
from ..learner import class_criteria
from ..learner.records import ROOT, Learner, Limits, n_row_blocks
from ..learner.setup import TreeShape, make_learner, run_rounds
from ..learner.statistics import WEIGHT_TOLERANCE, allocate_statistics
from ..learner.tree_buffer import can_start_round, last_leaves
from ..learner.workspace import ROWS_PER_BLOCK
from . import adaboost_weights
from .adaboost_weights import Weights, initial_weights

_CHANCE_MARGIN = 1e-9  # an error this close to that of guessing counts as no better
_EPSILON = float(np.finfo(np.float64).eps)  # stands in for an error of 0, to keep votes finite

# The real algorithm has no choice of criterion: it minimises the normalizer.
_TWO_CLASS_CRITERIA = {
    "error": class_criteria.TWO_CLASS_ERROR,
    "gini": class_criteria.TWO_CLASS_GINI,
    None: class_criteria.TWO_CLASS_NORMALIZER,
}
_MANY_CLASS_CRITERIA = {
    "error": class_criteria.MANY_CLASS_ERROR,
    "gini": class_criteria.MANY_CLASS_GINI,
    None: class_criteria.ONE_VS_REST_NORMALIZER,
}
_ROUND = np.dtype([("vote", "f8"), ("error", "f8"), ("normalizer", "f8")])
_PROGRESS = np.dtype([("total_vote", "f8"), ("is_finished", "i8")])


class _Booster(NamedTuple):
    weights: Weights  # which hold the learner
    n_classes: int
    learning_rate: float
    smoothing: float  # added to both weights in a real vote, which keeps it finite
    progress: Array  # one _PROGRESS
    rounds: Array  # _ROUND, for each round in the buffer
    write_statistics: int = 0  # the address of that kernel in `adaboost_weights`
    set_votes: int = 0  # the address of `_set_discrete_votes` or of `_set_real_votes`


@jit()
def _fit_rounds(booster: _Booster, worker: int, n_rounds: int) -> None:
    """Fit up to so many rounds. Boosting is finished once a tree is perfect, or at chance."""
    learner = booster.weights.learner
    counts = learner.buffer.counts[0]
    progress = booster.progress[0]
    while counts.n_rounds < n_rounds and can_start_round(learner, signed(1)):
        if progress.is_finished:
            return
        run(learner.tasks.team, booster.write_statistics, booster.weights, n_row_blocks(learner))
        call(learner.kernels.grow_tree, learner, 0, 0)
        if is_stopped(learner.tasks.team):
            return
        _write_leaf_weights(learner)
        call(booster.set_votes, booster, 0, counts.n_rounds)
        result = booster.rounds[counts.n_rounds]
        result.normalizer = adaboost_weights.update(booster.weights)
        progress.is_finished = not (result.vote > 0 and result.error > 0)
        counts.n_rounds += 1


@jit(inline=True)
def _write_leaf_weights(learner: Learner) -> None:
    """Write the share of all the weight that each leaf has in each column."""
    leaf_weights = learner.buffer.leaf_sums[last_leaves(learner)]
    unit = 1 / learner.tree.nodes[ROOT].weight
    first_class = learner.statistics.common_width
    n_common = learner.statistics.n_common  # the number of classes in AdaBoost.MH, and otherwise 0
    for leaf in range(len(leaf_weights)):
        sums = learner.tree.sums[learner.tree.leaves[leaf]]
        class_sums = sums[first_class:]
        in_favour = leaf_weights[leaf, n_common:]
        for label in range(class_sums.size):
            in_favour[label] = class_sums[label] * unit
        for label in range(n_common):
            leaf_weights[leaf, label] = (sums[label] - class_sums[label]) * unit


@jit()
def discrete_vote(error: float, n_classes: int, learning_rate: float, total_vote: float) -> float:
    """Give SAMME's vote. It is 0 at chance, and a perfect learner outvotes all before it."""
    if error > 0 and error >= 1 - 1 / n_classes - _CHANCE_MARGIN:
        return 0.0
    odds = (1 - error) / max(error, _EPSILON) * max(n_classes - 1, 1)
    vote = learning_rate * math.log(odds)
    if error == 0:
        vote += total_vote
    return vote


@jit()
def _set_discrete_votes(booster: _Booster, worker: int, round_number: int) -> None:
    """Give each leaf its heaviest class, the lowest among ties, and the tree its vote."""
    learner = booster.weights.learner
    leaf_weights = learner.buffer.leaf_sums[last_leaves(learner)]
    leaf_values = learner.buffer.leaf_values[last_leaves(learner)]
    n_leaves, n_columns = leaf_weights.shape
    wrong_weight = 0.0
    total_weight = 0.0
    for leaf in range(n_leaves):
        heaviest = 0.0
        weight = 0.0
        for label in range(n_columns):
            heaviest = max(heaviest, leaf_weights[leaf, label])
            weight += leaf_weights[leaf, label]
        # A stump's ties are measured against all the weight, as those of its thresholds are.
        tolerance = WEIGHT_TOLERANCE if learner.rules.max_depth == 1 else WEIGHT_TOLERANCE * weight
        majority = 0
        while leaf_weights[leaf, majority] < heaviest - tolerance:
            majority += 1
        leaf_values[leaf, 0] = majority
        total_weight += weight
        for label in range(n_columns):
            if label != majority:
                wrong_weight += leaf_weights[leaf, label]

    progress = booster.progress[0]
    result = booster.rounds[round_number]
    result.error = wrong_weight / total_weight
    vote = discrete_vote(
        result.error, booster.n_classes, booster.learning_rate, progress.total_vote
    )
    result.vote = vote
    progress.total_vote += vote
    for leaf in range(n_leaves):
        for label in range(n_columns):
            is_right = label == leaf_values[leaf, 0]
            booster.weights.factors[leaf, label] = -vote / 2 if is_right else vote / 2


@jit()
def _set_real_votes(booster: _Booster, worker: int, round_number: int) -> None:
    """Give each leaf half the log-odds of each class. The tree's vote is the learning rate."""
    learner = booster.weights.learner
    leaf_weights = learner.buffer.leaf_sums[last_leaves(learner)]
    leaf_values = learner.buffer.leaf_values[last_leaves(learner)]
    n_leaves, n_scores = leaf_values.shape
    error = 0.0
    for leaf in range(n_leaves):
        for score in range(n_scores):
            error += min(leaf_weights[leaf, score], leaf_weights[leaf, n_scores + score])
    smoothing = booster.smoothing
    if error == 0:  # a perfect tree must outvote the earlier ones
        smoothing = min(smoothing, _EPSILON)
    for leaf in range(n_leaves):
        for score in range(n_scores):
            against = leaf_weights[leaf, score] + smoothing
            in_favour = leaf_weights[leaf, n_scores + score] + smoothing
            value = (math.log(in_favour) - math.log(against)) / 2
            leaf_values[leaf, score] = value
            booster.weights.factors[leaf, score] = booster.learning_rate * value
            booster.weights.factors[leaf, n_scores + score] = -booster.learning_rate * value
    result = booster.rounds[round_number]
    result.error = error
    result.vote = booster.learning_rate if error < 0.5 - _CHANCE_MARGIN else 0.0


def _make_learner(
    training: TrainingRows, n_classes: int, criterion: str | None, limits: Limits, n_threads: int
) -> Learner:
    table = training.table
    is_real = criterion is None
    n_common = n_classes if is_real and n_classes > 2 else 0
    check_fits(16 * table.n_rows * n_common, "A weight for each row and class")
    has_counts = limits.min_samples_leaf > 1
    # A discrete round changes only the rows that it got wrong. Of two classes, that is under half.
    tracks_changes = n_classes == 2 and not (is_real or table.is_sparse or has_counts)
    statistics = allocate_statistics(
        table.n_rows,
        n_common=n_common,
        n_classes=max(n_classes, 2),
        has_counts=has_counts,
        tracks_changes=tracks_changes,
    )
    criteria = _MANY_CLASS_CRITERIA if n_classes > 2 else _TWO_CLASS_CRITERIA
    shape = TreeShape(n_values=max(n_common, 1), n_sums=n_common + max(n_classes, 2))
    return make_learner(table, statistics, criteria[criterion], limits, shape, n_threads)


class AdaBooster:
    """Boosts trees on rows whose classes are numbered from 0.

    The `criterion` is "error" or "gini" for the discrete algorithm, and None for the real one.
    `copies` says how many rows each one counts as, for `min_samples_leaf`.
    """

    def __init__(
        self,
        training: TrainingRows,
        labels: Array,
        sample_weight: Array,
        criterion: str | None,
        learning_rate: float,
        limits: Limits,
        n_threads: int,
        copies: Array | int = 1,
    ) -> None:
        n_rows = len(labels)
        n_classes = int(labels.max()) + 1
        learner = _make_learner(training, n_classes, criterion, limits, n_threads)
        if learner.statistics.has_counts:
            learner.statistics.common[:, -1] = copies
        weights = Weights(
            learner=learner,
            labels=labels.astype(np.uint32),
            values=initial_weights(sample_weight, learner.buffer.leaf_values.shape[1]),
            total=np.ones(1),
            factors=np.empty((len(learner.tree.leaves), learner.buffer.leaf_sums.shape[1])),
            block_totals=np.empty(ceil_div(n_rows, ROWS_PER_BLOCK)),
            multiply_block=0,
        )
        # A weight above 1 repeats its row, but small weights do not make the rows fewer.
        heaviest = float(sample_weight.max())
        n_repeated = max(heaviest * float((sample_weight / heaviest).sum()), n_rows)
        booster = _Booster(
            weights=weights._replace(
                multiply_block=address_of(adaboost_weights.multiply_block, weights)
            ),
            n_classes=n_classes,
            learning_rate=float(learning_rate),
            smoothing=max(1 / (n_classes * n_repeated), 1e-300),
            progress=np.zeros(1, _PROGRESS),
            rounds=np.empty(len(learner.buffer.leaf_sizes), _ROUND),
        )
        set_votes = _set_real_votes if criterion is None else _set_discrete_votes
        self._training = training
        self._booster = booster._replace(
            write_statistics=address_of(adaboost_weights.write_statistics, weights),
            set_votes=address_of(set_votes, booster),
        )

    def resume(self, scores: Array, total_vote: float) -> None:
        """Go on after earlier rounds, which gave the rows these scores."""
        weights = self._booster.weights
        adaboost_weights.resume(weights.values, weights.labels, scores)
        self._booster.progress["total_vote"] = total_vote

    def rounds(self, n_rounds: int) -> Iterator[tuple[Forest, Array]]:
        """Yield trees with a row of (vote, error, normalizer) for each. At chance the vote is 0."""
        booster = self._booster
        learner = booster.weights.learner
        for forest, n_fitted in run_rounds(self._training, learner, _fit_rounds, booster, n_rounds):
            results = booster.rounds[:n_fitted]
            yield (
                forest,
                np.column_stack([results[name] for name in ("vote", "error", "normalizer")]),
            )
