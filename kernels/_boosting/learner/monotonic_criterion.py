"""The criterion of gradient boosting under monotonic constraints.

As in scikit-learn, each node has an interval in which the values below it must lie. A split on a
constrained feature must have its two values in the feature's order, and the midpoint between them
then divides the interval between the children. So every leaf on the lower side ends up at most as
high as any leaf on the higher side.

A split's cost is the lowest loss among the pairs of values that obey these rules. That is still a
minimum of linear functions of the left sums, so the proof in `criteria` holds, and the search stays
exact. Values here are in the learner's own units: gradient over hessian.
"""

import math

from ..._runtime import jit
from ..._runtime.vectors.simd import maximum, minimum
from .criteria import (
    TINY,
    Criterion,
    SplitSums,
    Vector,
    assess_newton,
    gradient_criterion,
    right_sum,
)
from .records import ROOT, Learner
from .statistics import HESSIAN, NEGATIVE_GRADIENT, POSITIVE_GRADIENT


@jit(inline=True)
def _cost_at(sums: SplitSums, gradient: Vector, hessian: Vector) -> Vector:
    """Give the cost of splits with so much gradient and hessian on the left.

    The values are measured from the best value that both sides could share, so that no large terms
    cancel. Without constraints the result is that of the Newton criterion.
    """
    left = hessian + (sums.l2_regularization + TINY)
    right = right_sum(hessian, sums.node_hessian) + (sums.l2_regularization + TINY)
    both = sums.node_hessian + 2 * sums.l2_regularization
    shared_value = -sums.node_gradient / both
    excess = gradient + left * shared_value  # if it is positive, the left side wants to be lower
    # Sides that want the wrong order can do no better than to share one value.
    if sums.direction > 0:
        excess = maximum(excess, 0.0)
    elif sums.direction < 0:
        excess = minimum(excess, 0.0)
    lowest = sums.lowest_value - shared_value
    highest = sums.highest_value - shared_value
    left_value = minimum(maximum(-excess / left, lowest), highest)
    right_value = minimum(maximum(excess / right, lowest), highest)
    linear = excess * (left_value - right_value) * 2.0
    return linear + left * left_value * left_value + right * right_value * right_value


@jit(inline=True)
def _lower_cost(sums: SplitSums, least: Vector, most: Vector, hessian: Vector) -> Vector:
    return minimum(_cost_at(sums, least, hessian), _cost_at(sums, most, hessian))


@jit(internal=True)
def _free_value(learner: Learner, node: int) -> float:
    """Give the Newton step of a node, which ignores its interval."""
    sums = learner.tree.sums[node]
    descent = sums[NEGATIVE_GRADIENT] - sums[POSITIVE_GRADIENT]
    return descent / (sums[HESSIAN] + learner.rules.l2_regularization[0] + TINY)


@jit(internal=True)
def narrow_interval(learner: Learner, node: int, left_value: float, right_value: float) -> None:
    """Give a node its part of its parent's interval, from the free values of both children."""
    record = learner.tree.nodes[node]
    parent = learner.tree.nodes[record.parent]
    record.lowest_value = parent.lowest_value
    record.highest_value = parent.highest_value
    direction = learner.rules.monotonic[learner.tree.splits[record.parent].feature]
    if direction == 0:
        return
    left_value = min(max(left_value, parent.lowest_value), parent.highest_value)
    right_value = min(max(right_value, parent.lowest_value), parent.highest_value)
    middle = (left_value + right_value) / 2
    is_left = node == parent.left_child
    if is_left == (direction > 0):
        record.highest_value = middle
    else:
        record.lowest_value = middle


@jit()
def _assess(learner: Learner, worker: int, node: int) -> None:
    """Set a node's interval, and demand that a split do better than the node's own best value."""
    record = learner.tree.nodes[node]
    if node == ROOT:
        record.lowest_value = -math.inf
        record.highest_value = math.inf
    else:
        left = learner.tree.nodes[record.parent].left_child
        narrow_interval(learner, node, _free_value(learner, left), _free_value(learner, left + 1))
    assess_newton(learner, worker, node)
    if record.max_cost == math.inf:  # a split in the wrong order gains nothing, and must lose
        record.max_cost = -record.tolerance
    free_value = _free_value(learner, node)
    shortfall = free_value - min(max(free_value, record.lowest_value), record.highest_value)
    hessian = learner.tree.sums[node, HESSIAN] + learner.rules.l2_regularization[0]
    record.max_cost += hessian * shortfall**2 * (1 - 1e-9)


MONOTONIC_NEWTON: Criterion = gradient_criterion(_lower_cost, _assess)
