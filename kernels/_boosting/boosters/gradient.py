"""Gradient boosting by Newton steps, for any loss in `losses`.

A model has one score for a target or for two classes, and otherwise one for each class. A round
grows one tree for each score, on the gradients and hessians from the start of the round. Or it
grows a single *multi-output* tree, whose leaves add to all the scores, as `sketch` describes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, ceil_div, check_fits, jit
from ..._runtime.team import address_of, call, evaluate, is_stopped, lead, run
from ..binning.training_rows import TrainingRows
from ..forest import Forest
from ..learner.criteria import NEWTON
from ..learner.monotonic_criterion import MONOTONIC_NEWTON
from ..learner.records import Learner, Limits, n_row_blocks, row_block
from ..learner.setup import TreeShape, make_learner, run_rounds
from ..learner.statistics import (
    COUNT,
    HESSIAN,
    NEGATIVE_GRADIENT,
    POSITIVE_GRADIENT,
    allocate_gradient_statistics,
    round_to_whole,
)
from ..learner.tree_buffer import can_start_round, last_leaves
from ..learner.workspace import ROWS_PER_BLOCK
from ..losses.interface import Loss, LossData
from ..random_numbers import derived_seed, uniform
from .monotonic_leaves import clip_leaves
from .sketch import (
    LEAF_TOTALS,
    Sketch,
    add_up_leaves,
    allocate_sketch,
    draw_sketch,
    is_sketched,
    write_sketch,
)

_DIVERGED = 1e100  # a loss or a step of this size means that boosting has diverged
_CHANNEL_TOTAL = 2.0**51  # what the gradients' sizes, and the hessians, are scaled to add up to

_ROW_SUMS = np.dtype(  # of one score. All are weighted
    [("gradient_size", "f8"), ("gradient_square", "f8"), ("hessian", "f8"), ("loss", "f8")]
)
_CURRENT_TREE = np.dtype(
    [
        ("round", "i8"),
        ("score_index", "i8"),  # the first of the scores that the tree adds to
        ("round_seed", "i8"),
        ("gradient_scale", "f8"),  # from a weighted gradient to the learner's whole numbers
        ("hessian_scale", "f8"),
    ]
)


class Settings(NamedTuple):
    """The parameters of the boosting loop."""

    learning_rate: float
    l2_regularization: float  # in the units of the weights
    subsample: float
    random_strength: float
    is_multi_output: bool
    seed: int


class _Kernels(NamedTuple):
    """Addresses. The first three are a loss's `LossKernels`, or 0 where it has none."""

    gradients: int = 0
    leaf_value: int = 0
    start_round: int = 0
    evaluate_block: int = 0
    write_statistics: int = 0
    find_leaf_totals: int = 0
    search_leaf_value: int = 0
    make_monotonic: int = 0  # or 0 without constraints
    add_tree_to_scores: int = 0


class _Booster(NamedTuple):
    learner: Learner
    data: LossData
    settings: Settings
    max_step: float  # of a leaf, with the learning rate
    kernels: _Kernels
    tree: Array  # one _CURRENT_TREE
    sketch: Sketch
    total_weight: float
    block_sums: Array  # (blocks of rows, scores) _ROW_SUMS
    tree_sums: Array  # _ROW_SUMS of all the rows, for each of a tree's outputs
    leaf_totals: Array  # (outputs, leaves) LEAF_TOTALS
    node_values: Array  # a buffer for `_make_monotonic`
    round_losses: Array  # the weighted sum of the losses after each round in the buffer


@jit()
def _fit_rounds(booster: _Booster, worker: int, n_rounds: int) -> None:
    """Fit up to so many rounds. The gradients are up to date before and after."""
    learner = booster.learner
    team = learner.tasks.team
    counts = learner.buffer.counts[0]
    tree = booster.tree[0]
    n_scores = len(booster.data.scores)
    n_outputs = booster.tree_sums.size
    while counts.n_rounds < n_rounds and can_start_round(learner, n_scores // n_outputs):
        if not _total_loss(booster) < _DIVERGED:
            return
        tree.round_seed = booster.settings.seed + (tree.round << 32)
        for score_index in range(0, n_scores, n_outputs):
            tree.score_index = score_index
            seed = derived_seed(tree.round_seed, score_index)
            _choose_scales(booster, seed)
            run(team, booster.kernels.write_statistics, booster, n_row_blocks(learner))
            call(learner.kernels.grow_tree, learner, 0, seed)
            if is_stopped(team):
                return
            run(team, booster.kernels.find_leaf_totals, booster, n_outputs)
            _set_newton_steps(booster)
            if booster.kernels.leaf_value:
                n_leaves = learner.tree.counts[0].n_leaves
                run(team, booster.kernels.search_leaf_value, booster, n_leaves)
            if booster.kernels.make_monotonic:
                call(booster.kernels.make_monotonic, booster, 0, 0)
            run(team, booster.kernels.add_tree_to_scores, booster, n_row_blocks(learner))
        _update_gradients(booster)
        booster.round_losses[counts.n_rounds] = _total_loss(booster)
        counts.n_rounds += 1
        tree.round += 1


@jit(internal=True)
def _update_gradients(booster: _Booster) -> None:
    """Have the loss compute every row's gradients, hessians and loss from the current scores."""
    learner = booster.learner
    if booster.kernels.start_round:
        call(booster.kernels.start_round, booster.data, 0, learner.table.n_rows)
    run(learner.tasks.team, booster.kernels.evaluate_block, booster, n_row_blocks(learner))


@jit()
def _prepare_first_round(booster: _Booster, worker: int, _: int) -> None:
    _update_gradients(booster)


@jit(fastmath={"reassoc"})  # which lets the sums vectorise
def _evaluate_block(booster: _Booster, worker: int, block: int) -> None:
    """Call the loss on a block of rows, and add up what it wrote."""
    data = booster.data
    rows = row_block(booster.learner, block)
    call(booster.kernels.gradients, data, rows.start, rows.stop)
    weights = data.weights[rows]
    losses = data.losses[rows]
    loss = 0.0
    for i in range(weights.size):
        loss += weights[i] * losses[i]
    for score_index in range(len(data.scores)):
        gradients = data.gradients[score_index, rows]
        hessians = data.hessians[score_index, rows]
        gradient_size = 0.0
        gradient_square = 0.0
        hessian = 0.0
        for i in range(weights.size):
            gradient_size += weights[i] * abs(gradients[i])
            gradient_square += weights[i] * gradients[i] * gradients[i]
            hessian += weights[i] * hessians[i]
        sums = booster.block_sums[block, score_index]
        sums.gradient_size = gradient_size
        sums.gradient_square = gradient_square
        sums.hessian = hessian
        sums.loss = loss


@jit(internal=True)
def _total_loss(booster: _Booster) -> float:
    loss = 0.0
    for block in range(len(booster.block_sums)):
        loss += booster.block_sums[block, 0].loss
    return loss


@jit(inline=True)
def _add_up_blocks(booster: _Booster, score_index: int, sums: Any) -> None:
    sums.gradient_size = 0.0
    sums.gradient_square = 0.0
    sums.hessian = 0.0
    for of_block in booster.block_sums[:, score_index]:
        sums.gradient_size += of_block.gradient_size
        sums.gradient_square += of_block.gradient_square
        sums.hessian += of_block.hessian


@jit(inline=True)
def _choose_scales(booster: _Booster, seed: int) -> None:
    """Choose the units in which the current tree's statistics are whole numbers."""
    tree = booster.tree[0]
    sums = booster.tree_sums
    for output in range(sums.size):
        _add_up_blocks(booster, tree.score_index + output, sums[output])
    gradient_size = sums[0].gradient_size
    hessian = sums[0].hessian
    if is_sketched(booster.sketch):
        gradient_size = draw_sketch(booster.sketch, seed, sums, booster.total_weight)
        hessian = booster.total_weight
    tree.gradient_scale = _CHANNEL_TOTAL / max(gradient_size, 1e-250)
    tree.hessian_scale = _CHANNEL_TOTAL / max(hessian, 1e-250)
    l2_regularization = booster.settings.l2_regularization * tree.hessian_scale
    booster.learner.rules.l2_regularization[0] = min(l2_regularization, 1e50)


@jit()
def _write_statistics(booster: _Booster, worker: int, block: int) -> None:
    """Give the learner a block's statistics. A row outside the subsample still finds its leaf."""
    rows = row_block(booster.learner, block)
    tree = booster.tree[0]
    gradients = booster.data.gradients[tree.score_index, rows]
    hessians = booster.data.hessians[tree.score_index, rows]
    weights = booster.data.weights[rows]
    statistics = booster.learner.statistics.common[rows]
    has_unit_hessians = is_sketched(booster.sketch)
    if has_unit_hessians:
        gradients = booster.data.residuals[rows]
        write_sketch(booster.sketch, booster.data.gradients[tree.score_index :], rows, gradients)
    # These are read once, since the compiler cannot know that the loop leaves the record alone.
    seed = tree.round_seed
    gradient_scale = tree.gradient_scale
    hessian_scale = tree.hessian_scale
    subsample = booster.settings.subsample
    for i in range(weights.size):
        # Multiplying by a condition avoids a branch.
        count = subsample == 1 or uniform(seed, rows.start + i) < subsample
        size = round_to_whole(weights[i] * abs(gradients[i]) * gradient_scale) * count
        statistics[i, POSITIVE_GRADIENT] = size * (gradients[i] > 0)
        statistics[i, NEGATIVE_GRADIENT] = size * (gradients[i] < 0)
        hessian = weights[i] if has_unit_hessians else weights[i] * hessians[i]
        # One unit more keeps every hessian above zero.
        statistics[i, HESSIAN] = (round_to_whole(hessian * hessian_scale) + 1) * count
        statistics[i, COUNT] = count
    if has_unit_hessians:
        subsample_weights = booster.data.residual_weights[rows]
        for i in range(weights.size):
            subsample_weights[i] = weights[i] * statistics[i, COUNT]


@jit()
def _find_leaf_totals(booster: _Booster, worker: int, output: int) -> None:
    """Write each leaf's gradient and hessian, for one of the scores that the tree adds to."""
    learner = booster.learner
    data = booster.data
    tree = booster.tree[0]
    totals = booster.leaf_totals[output]
    if is_sketched(booster.sketch):
        add_up_leaves(learner, data, tree.score_index + output, data.residual_weights, totals)
        return
    for i in range(learner.tree.counts[0].n_leaves):
        sums = learner.tree.sums[learner.tree.leaves[i]]
        gradient = sums[POSITIVE_GRADIENT] - sums[NEGATIVE_GRADIENT]
        totals[i].gradient = gradient / tree.gradient_scale
        totals[i].hessian = sums[HESSIAN] / tree.hessian_scale


@jit(inline=True)
def _set_newton_steps(booster: _Booster) -> None:
    """Give each leaf the Newton step -G / (H + λ), times the learning rate."""
    learner = booster.learner
    buffer = learner.buffer
    settings = booster.settings
    n_outputs = len(booster.leaf_totals)
    first_leaf = last_leaves(learner).start
    for i in range(learner.tree.counts[0].n_leaves):
        leaf = first_leaf + i
        hessians = 0.0
        for output in range(n_outputs):
            totals = booster.leaf_totals[output, i]
            step = -settings.learning_rate * totals.gradient
            step /= totals.hessian + settings.l2_regularization + 1e-300
            buffer.leaf_values[leaf, output] = min(max(step, -booster.max_step), booster.max_step)
            hessians += totals.hessian
        buffer.leaf_sizes[leaf] = learner.tree.sums[learner.tree.leaves[i], COUNT]
        # A regression leaf stores its weight and its squared error. Here those are H and nothing.
        buffer.leaf_sums[leaf, 0] = hessians / n_outputs
        buffer.leaf_sums[leaf, 1] = 0.0


@jit()
def _search_leaf_value(booster: _Booster, worker: int, leaf: int) -> None:
    """Replace a leaf's Newton step by the value that the loss finds from the leaf's residuals."""
    learner = booster.learner
    data = booster.data
    node = learner.tree.nodes[learner.tree.leaves[leaf]]
    scores = data.scores[booster.tree[0].score_index]
    stop = node.start  # the leaves use separate parts of the buffers, as their rows do
    for row in learner.partition.sample_indices[node.start : node.stop]:
        if learner.statistics.common[row, COUNT]:
            data.residuals[stop] = data.y[row] - scores[row]
            data.residual_weights[stop] = data.weights[row]
            stop += 1
    if stop > node.start:
        value = evaluate(booster.kernels.leaf_value, data, node.start, stop)
        step = min(max(booster.settings.learning_rate * value, -_DIVERGED), _DIVERGED)
        learner.buffer.leaf_values[last_leaves(learner).start + leaf, 0] = step


@jit()
def _make_monotonic(booster: _Booster, worker: int, _: int) -> None:
    l2_regularization = booster.learner.rules.l2_regularization[0]
    if booster.kernels.leaf_value:  # only Newton steps are shrunk
        l2_regularization = 0.0
    clip_leaves(booster.learner, l2_regularization, booster.node_values)


@jit()
def _add_tree_to_scores(booster: _Booster, worker: int, block: int) -> None:
    learner = booster.learner
    rows = row_block(learner, block)
    leaf_of_row = learner.partition.leaf_of_row[rows]
    leaf_values = learner.buffer.leaf_values[last_leaves(learner)]
    for output in range(leaf_values.shape[1]):
        scores = booster.data.scores[booster.tree[0].score_index + output, rows]
        for i in range(scores.size):
            scores[i] += leaf_values[leaf_of_row[i], output]


def _compile(booster: _Booster, loss: Loss) -> _Kernels:
    of_loss = loss.kernels(len(booster.data.scores))
    kernels = _Kernels(
        gradients=address_of(of_loss.gradients, booster.data),
        evaluate_block=address_of(_evaluate_block, booster),
        write_statistics=address_of(_write_statistics, booster),
        find_leaf_totals=address_of(_find_leaf_totals, booster),
        add_tree_to_scores=address_of(_add_tree_to_scores, booster),
    )
    if of_loss.start_round is not None:
        kernels = kernels._replace(start_round=address_of(of_loss.start_round, booster.data))
    if of_loss.leaf_value is not None:
        kernels = kernels._replace(
            leaf_value=address_of(of_loss.leaf_value, booster.data, evaluates=True),
            search_leaf_value=address_of(_search_leaf_value, booster),
        )
    if booster.learner.rules.monotonic.any():
        kernels = kernels._replace(make_monotonic=address_of(_make_monotonic, booster))
    return kernels


class GradientBooster:
    """Boosts trees on a loss, from the scores `baseline`. No row's weight may be zero."""

    def __init__(
        self,
        training: TrainingRows,
        y: Array,
        weights: Array,
        loss: Loss,
        baseline: Array,
        settings: Settings,
        limits: Limits,
        n_threads: int,
    ) -> None:
        n_rows = training.table.n_rows
        n_scores = len(baseline)
        check_fits(24 * n_rows * n_scores, "A score for each row and class")
        statistics = allocate_gradient_statistics(n_rows, has_unused_rows=settings.subsample < 1)
        n_outputs = n_scores if settings.is_multi_output else 1
        shape = TreeShape(n_values=n_outputs, n_sums=2, trees_per_round=n_scores // n_outputs)
        is_constrained = limits.monotonic is not None and limits.monotonic.any()
        criterion = MONOTONIC_NEWTON if is_constrained else NEWTON
        learner = make_learner(training.table, statistics, criterion, limits, shape, n_threads)
        targets = loss.link.standardize(y, baseline)
        heaviest = float(weights.max())  # dividing by it keeps sums of weights from overflowing
        data = LossData(
            y=np.array(targets.y, np.float64),
            weights=weights / heaviest,
            offsets=np.array(targets.offsets, np.float64),
            scores=np.zeros((n_scores, n_rows)),
            gradients=np.empty((n_scores, n_rows)),
            hessians=np.empty((n_scores, n_rows)),
            losses=np.empty(n_rows),
            parameters=np.array(loss.parameters(y, weights), np.float64),
            residuals=np.empty(n_rows),
            residual_weights=np.empty(n_rows),
        )
        booster = _Booster(
            learner=learner,
            data=data,
            settings=settings._replace(l2_regularization=settings.l2_regularization / heaviest),
            max_step=min(loss.max_newton_step * max(settings.learning_rate, 1.0), _DIVERGED),
            kernels=_Kernels(),
            tree=np.zeros(1, _CURRENT_TREE),
            sketch=allocate_sketch(n_outputs, settings.random_strength),
            total_weight=float(data.weights.sum()),
            block_sums=np.empty((ceil_div(n_rows, ROWS_PER_BLOCK), n_scores), _ROW_SUMS),
            tree_sums=np.empty(n_outputs, _ROW_SUMS),
            leaf_totals=np.empty((n_outputs, len(learner.tree.leaves)), LEAF_TOTALS),
            node_values=np.empty(len(learner.tree.nodes)),
            round_losses=np.empty(len(learner.buffer.leaf_sizes)),
        )
        self._booster = booster._replace(kernels=_compile(booster, loss))
        self._training = training
        self.unit = targets.unit
        self.baseline_loss = self.resume(data.scores, 0)

    def resume(self, scores: Array, n_earlier: int) -> float:
        """Go on from what earlier rounds added to the scores, in `unit`. Give the mean loss."""
        booster = self._booster
        booster.data.scores[:] = scores
        booster.tree["round"] = n_earlier
        lead(booster.learner.tasks.team, _prepare_first_round, booster, 0, is_long=False)
        return float(booster.block_sums["loss"][:, 0].sum() / booster.total_weight)

    def rounds(self, n_rounds: int) -> Iterator[tuple[Forest, Array]]:
        """Yield trees with the mean loss after each round. They end early if the loss diverges."""
        booster = self._booster
        n_scores = len(booster.data.scores)
        parts = run_rounds(
            self._training, booster.learner, _fit_rounds, booster, n_rounds, n_scores
        )
        for forest, n_fitted in parts:
            losses = booster.round_losses[:n_fitted] / booster.total_weight
            yield forest._replace(output=forest.output * self.unit), losses
