"""Has the loss compute the rows' gradients, and turns those into the learner's statistics."""

from typing import Any

from ..._runtime import Array, jit
from ..._runtime.team import call, run
from ..._runtime.vectors.simd import load, store
from ..learner.records import n_row_blocks, row_block
from ..learner.statistics import (
    CHANNELS_PER_VECTOR,
    COUNT,
    HESSIAN,
    NEGATIVE_GRADIENT,
    POSITIVE_GRADIENT,
    round_to_whole,
)
from ..random_numbers import uniform
from .gradient_records import Booster
from .sketch import draw_sketch, is_sketched, write_sketch

_CHANNEL_TOTAL = 2.0**51  # what the gradients' sizes, and the hessians, are scaled to add up to


@jit(internal=True)
def update_gradients(booster: Booster) -> None:
    """Have the loss compute every row's gradients, hessians and loss from the current scores."""
    learner = booster.learner
    if booster.kernels.start_round:
        call(booster.kernels.start_round, booster.data, 0, learner.table.n_rows)
    run(learner.tasks.team, booster.kernels.evaluate_block, booster, n_row_blocks(learner))


@jit(fastmath={"reassoc"})  # which lets the sums vectorise
def evaluate_block(booster: Booster, worker: int, block: int) -> None:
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
def total_loss(booster: Booster) -> float:
    """Give the weighted sum of the rows' losses."""
    loss = 0.0
    for block in range(len(booster.block_sums)):
        loss += booster.block_sums[block, 0].loss
    return loss


@jit(inline=True)
def _add_up_blocks(booster: Booster, score_index: int, sums: Any) -> None:
    sums.gradient_size = 0.0
    sums.gradient_square = 0.0
    sums.hessian = 0.0
    for of_block in booster.block_sums[:, score_index]:
        sums.gradient_size += of_block.gradient_size
        sums.gradient_square += of_block.gradient_square
        sums.hessian += of_block.hessian


@jit(inline=True)
def choose_scales(booster: Booster, seed: int) -> None:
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


@jit(inline=True)
def _write_whole_numbers(
    tree: Any, gradients: Array, hessians: Array, weights: Array, statistics: Array
) -> None:
    # These are read once, since the compiler cannot know that the loop leaves the record alone.
    gradient_scale = tree.gradient_scale
    hessian_scale = tree.hessian_scale
    for i in range(weights.size):
        gradient = gradients[i]
        size = round_to_whole(weights[i] * abs(gradient) * gradient_scale)
        # One unit more keeps every hessian above zero.
        hessian = round_to_whole(weights[i] * hessians[i] * hessian_scale) + 1
        at = CHANNELS_PER_VECTOR * i  # a constant stride lets the loop vectorise
        statistics.flat[at + POSITIVE_GRADIENT] = size if gradient > 0 else 0
        statistics.flat[at + NEGATIVE_GRADIENT] = size if gradient < 0 else 0
        statistics.flat[at + HESSIAN] = hessian
        statistics.flat[at + COUNT] = 1


@jit(inline=True)
def _keep_subsample(seed: int, subsample: float, first_row: int, statistics: Array) -> None:
    """Clear the statistics of the rows that are not drawn. They still find their leaves."""
    for i in range(len(statistics)):
        is_drawn = uniform(seed, first_row + i) < subsample
        values = load(statistics, CHANNELS_PER_VECTOR * i, CHANNELS_PER_VECTOR)
        store(statistics, CHANNELS_PER_VECTOR * i, values * is_drawn)  # which avoids a branch


@jit()
def write_statistics(booster: Booster, worker: int, block: int) -> None:
    """Give the learner a block's statistics: of one score's gradients, or of their sketch."""
    data = booster.data
    rows = row_block(booster.learner, block)
    tree = booster.tree[0]
    gradients = data.gradients[tree.score_index, rows]
    hessians = data.hessians[tree.score_index, rows]
    weights = data.weights[rows]
    statistics = booster.learner.statistics.common[rows]
    if is_sketched(booster.sketch):
        gradients = data.residuals[rows]
        hessians = data.residual_weights[rows]
        write_sketch(booster.sketch, data.gradients[tree.score_index :], rows, gradients, hessians)
    _write_whole_numbers(tree, gradients, hessians, weights, statistics)
    if booster.settings.subsample < 1:
        _keep_subsample(tree.round_seed, booster.settings.subsample, rows.start, statistics)
    if is_sketched(booster.sketch):
        drawn_weights = data.residual_weights[rows]  # for `add_up_leaves`
        for i in range(weights.size):
            drawn_weights[i] = weights[i] * statistics[i, COUNT]
