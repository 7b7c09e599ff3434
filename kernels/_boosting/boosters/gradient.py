"""Gradient boosting by Newton steps, for any loss in `losses`.

A model has one score for a target or for two classes, and otherwise one for each class. A round
grows one tree for each score, on the gradients and hessians from the start of the round. Or it
grows a single *multi-output* tree, whose leaves add to all the scores, as `sketch` describes.
"""

from collections.abc import Iterator

import numpy as np

from ..._runtime import Array, ceil_div, check_fits, jit
from ..._runtime.team import address_of, call, is_stopped, lead, run
from ..binning.training_rows import TrainingRows
from ..forest import Forest
from ..learner.criteria import NEWTON
from ..learner.monotonic_criterion import MONOTONIC_NEWTON
from ..learner.records import Limits, n_row_blocks
from ..learner.setup import TreeShape, make_learner, run_rounds
from ..learner.statistics import allocate_gradient_statistics
from ..learner.tree_buffer import can_start_round
from ..learner.workspace import ROWS_PER_BLOCK
from ..losses.interface import Loss, LossData
from ..random_numbers import derived_seed
from .gradient_leaves import (
    add_tree_to_scores,
    find_leaf_totals,
    make_monotonic,
    search_leaf_value,
    set_newton_steps,
)
from .gradient_records import CURRENT_TREE, DIVERGED, ROW_SUMS, Booster, Kernels, Settings
from .gradient_statistics import (
    choose_scales,
    evaluate_block,
    total_loss,
    update_gradients,
    write_statistics,
)
from .sketch import LEAF_TOTALS, allocate_sketch


@jit()
def _fit_rounds(booster: Booster, worker: int, n_rounds: int) -> None:
    """Fit up to so many rounds. The gradients are up to date before and after."""
    learner = booster.learner
    team = learner.tasks.team
    counts = learner.buffer.counts[0]
    tree = booster.tree[0]
    n_scores = len(booster.data.scores)
    n_outputs = booster.tree_sums.size
    while counts.n_rounds < n_rounds and can_start_round(learner, n_scores // n_outputs):
        if not total_loss(booster) < DIVERGED:
            return
        tree.round_seed = booster.settings.seed + (tree.round << 32)
        for score_index in range(0, n_scores, n_outputs):
            tree.score_index = score_index
            seed = derived_seed(tree.round_seed, score_index)
            choose_scales(booster, seed)
            run(team, booster.kernels.write_statistics, booster, n_row_blocks(learner))
            call(learner.kernels.grow_tree, learner, 0, seed)
            if is_stopped(team):
                return
            run(team, booster.kernels.find_leaf_totals, booster, n_outputs)
            set_newton_steps(booster)
            if booster.kernels.leaf_value:
                n_leaves = learner.tree.counts[0].n_leaves
                run(team, booster.kernels.search_leaf_value, booster, n_leaves)
            if booster.kernels.make_monotonic:
                call(booster.kernels.make_monotonic, booster, 0, 0)
            run(team, booster.kernels.add_tree_to_scores, booster, n_row_blocks(learner))
        update_gradients(booster)
        booster.round_losses[counts.n_rounds] = total_loss(booster)
        counts.n_rounds += 1
        tree.round += 1


@jit()
def _prepare_first_round(booster: Booster, worker: int, _: int) -> None:
    update_gradients(booster)


def _compile(booster: Booster, loss: Loss) -> Kernels:
    of_loss = loss.kernels(len(booster.data.scores))
    kernels = Kernels(
        gradients=address_of(of_loss.gradients, booster.data),
        evaluate_block=address_of(evaluate_block, booster),
        write_statistics=address_of(write_statistics, booster),
        find_leaf_totals=address_of(find_leaf_totals, booster),
        add_tree_to_scores=address_of(add_tree_to_scores, booster),
    )
    if of_loss.start_round is not None:
        kernels = kernels._replace(start_round=address_of(of_loss.start_round, booster.data))
    if of_loss.leaf_value is not None:
        kernels = kernels._replace(
            leaf_value=address_of(of_loss.leaf_value, booster.data, evaluates=True),
            search_leaf_value=address_of(search_leaf_value, booster),
        )
    if booster.learner.rules.monotonic.any():
        kernels = kernels._replace(make_monotonic=address_of(make_monotonic, booster))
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
        booster = Booster(
            learner=learner,
            data=data,
            settings=settings._replace(l2_regularization=settings.l2_regularization / heaviest),
            max_step=min(loss.max_newton_step * max(settings.learning_rate, 1.0), DIVERGED),
            kernels=Kernels(),
            tree=np.zeros(1, CURRENT_TREE),
            sketch=allocate_sketch(n_outputs, settings.random_strength, settings.row_keys),
            total_weight=float(data.weights.sum()),
            block_sums=np.empty((ceil_div(n_rows, ROWS_PER_BLOCK), n_scores), ROW_SUMS),
            tree_sums=np.empty(n_outputs, ROW_SUMS),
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
