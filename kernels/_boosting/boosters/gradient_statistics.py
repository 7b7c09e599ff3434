"""Has the loss compute the rows' gradients, and turns those into the learner's statistics."""

from typing import Any

from ..._runtime import jit
from ..._runtime.team import call, run
from ..learner.records import n_row_blocks, row_block
from ..learner.statistics import (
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


@jit()
def write_statistics(booster: Booster, worker: int, block: int) -> None:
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
