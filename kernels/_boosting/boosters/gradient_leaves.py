"""Sets the leaves' values of a tree that gradient boosting has grown, and adds it to the scores."""

from ..._runtime import jit
from ..._runtime.team import evaluate
from ..learner.records import row_block
from ..learner.statistics import COUNT, HESSIAN, NEGATIVE_GRADIENT, POSITIVE_GRADIENT
from ..learner.tree_buffer import last_leaves
from .gradient_records import DIVERGED, Booster
from .monotonic_leaves import clip_leaves
from .sketch import add_up_leaves, is_sketched


@jit()
def find_leaf_totals(booster: Booster, worker: int, output: int) -> None:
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
def set_newton_steps(booster: Booster) -> None:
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
def search_leaf_value(booster: Booster, worker: int, leaf: int) -> None:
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
        step = min(max(booster.settings.learning_rate * value, -DIVERGED), DIVERGED)
        learner.buffer.leaf_values[last_leaves(learner).start + leaf, 0] = step


@jit()
def make_monotonic(booster: Booster, worker: int, _: int) -> None:
    """Clip the leaves, so that the tree obeys the monotonic constraints."""
    l2_regularization = booster.learner.rules.l2_regularization[0]
    if booster.kernels.leaf_value:  # only Newton steps are shrunk
        l2_regularization = 0.0
    clip_leaves(booster.learner, l2_regularization, booster.node_values)


@jit()
def add_tree_to_scores(booster: Booster, worker: int, block: int) -> None:
    """Add each leaf's values to the scores of its rows in a block."""
    learner = booster.learner
    rows = row_block(learner, block)
    leaf_of_row = learner.partition.leaf_of_row[rows]
    leaf_values = learner.buffer.leaf_values[last_leaves(learner)]
    for output in range(leaf_values.shape[1]):
        scores = booster.data.scores[booster.tree[0].score_index + output, rows]
        for i in range(scores.size):
            scores[i] += leaf_values[leaf_of_row[i], output]
