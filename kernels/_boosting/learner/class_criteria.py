"""AdaBoost's criteria: the weighted error, the Gini impurity, and the normalizer Z.

`criteria` says what a criterion is, and proves the bounds that are used here.
"""

import math
from typing import Any

from ..._runtime import jit
from ..._runtime.vectors.simd import maximum, minimum, splat, square_root
from .criteria import TINY, Criterion, SplitSums, Vector, left_sum, right_sum
from .records import Learner
from .statistics import WEIGHT_TOLERANCE
from .workspace import LANES

# Each of these takes two classes' weights on the left, and their weights in the whole node.


@jit(inline=True)
def _two_class_error(a: Vector, b: Vector, total_a: float, total_b: float) -> Vector:
    return minimum(a, b) + minimum(right_sum(a, total_a), right_sum(b, total_b))


@jit(inline=True)
def _two_class_gini(a: Vector, b: Vector, total_a: float, total_b: float) -> Vector:
    """Give the sum of ``2 a b / (a + b)`` over both sides, with a single division."""
    right_a = right_sum(a, total_a)
    right_b = right_sum(b, total_b)
    left = a + b + TINY
    right = right_a + right_b + TINY
    return (a * b * right + right_a * right_b * left) * 2.0 / (left * right)


@jit(inline=True)
def _two_class_normalizer(a: Vector, b: Vector, total_a: float, total_b: float) -> Vector:
    return (square_root(a * b) + square_root(right_sum(a, total_a) * right_sum(b, total_b))) * 2.0


def _sum_over_pairs(pair_cost: Any, assess: Any, one_vs_rest: bool = False) -> Criterion:
    """Make a criterion that adds up a two-class cost over consecutive pairs of active channels.

    With `one_vs_rest`, a pair is the weight of one class's own rows and that of all the rows.
    """

    @jit(inline=True)
    def pair_at(sums: SplitSums, pair: int, column: int) -> tuple[Vector, Vector, float, float]:
        first = sums.active_channels[2 * pair]
        second = sums.active_channels[2 * pair + 1]
        a = left_sum(sums, first, column)
        b = left_sum(sums, second, column)
        if one_vs_rest:
            return a, b - a, sums.node[first], sums.node[second] - sums.node[first]
        return a, b, sums.node[first], sums.node[second]

    @jit(inline=True)
    def cost(sums: SplitSums, column: int) -> Vector:
        total = splat(0.0, LANES)
        for pair in range(sums.active_channels.size // 2):
            a, b, total_a, total_b = pair_at(sums, pair, column)
            total = total + pair_cost(a, b, total_a, total_b)
        return total

    @jit(inline=True)
    def bound(sums: SplitSums, low: int) -> Vector:
        total = splat(0.0, LANES)
        for pair in range(sums.active_channels.size // 2):
            low_a, low_b, total_a, total_b = pair_at(sums, pair, low)
            high_a, high_b, _, _ = pair_at(sums, pair, low + 1)
            cheapest = pair_cost(low_a, low_b, total_a, total_b)
            cheapest = minimum(cheapest, pair_cost(high_a, high_b, total_a, total_b))
            cheapest = minimum(cheapest, pair_cost(low_a, high_b, total_a, total_b))
            cheapest = minimum(cheapest, pair_cost(high_a, low_b, total_a, total_b))
            total = total + cheapest
        return total

    return Criterion(cost, bound, assess)


def _of_many_classes(assess: Any, by_error: bool) -> Criterion:
    """Make the weighted error or the Gini impurity of any number of classes.

    A side costs its weight, less the part that it gets right. For the error that part is the
    heaviest class. For Gini it is the sum of the classes' squared weights over the side's weight.
    """

    @jit(inline=True)
    def cost_of_sides(sums: SplitSums, left_column: int, right_column: int) -> Vector:
        left_weight = splat(0.0, LANES)
        right_weight = splat(0.0, LANES)
        left_correct = splat(0.0, LANES)
        right_correct = splat(0.0, LANES)
        for channel in sums.active_channels:
            left = left_sum(sums, channel, left_column)
            right = right_sum(left_sum(sums, channel, right_column), sums.node[channel])
            left_weight = left_weight + left
            right_weight = right_weight + right
            if by_error:
                left_correct = maximum(left, left_correct)
                right_correct = maximum(right, right_correct)
            else:
                left_correct = left_correct + left * left
                right_correct = right_correct + right * right
        if not by_error:
            left_correct = left_correct / (left_weight + TINY)
            right_correct = right_correct / (right_weight + TINY)
        return (left_weight - left_correct) + (right_weight - right_correct)

    @jit(inline=True)
    def cost(sums: SplitSums, column: int) -> Vector:
        return cost_of_sides(sums, column, column)

    @jit(inline=True)
    def bound(sums: SplitSums, low: int) -> Vector:
        return cost_of_sides(sums, low, low + 1)  # the bin's own rows are on neither side

    return Criterion(cost, bound, assess)


@jit(inline=True)
def _assess(learner: Learner, node: int, weight: float, cost_as_leaf: float) -> None:
    """Allow any split of a node that is not pure. A stump is split even if it is."""
    record = learner.tree.nodes[node]
    record.weight = weight
    record.tolerance = WEIGHT_TOLERANCE * weight
    record.min_cost = 0.0
    record.max_cost = -math.inf
    if cost_as_leaf > record.tolerance or learner.rules.max_depth == 1:
        record.max_cost = math.inf


@jit()
def _assess_error(learner: Learner, worker: int, node: int) -> None:
    weight = 0.0
    heaviest = 0.0
    for channel in range(learner.statistics.common_width, learner.statistics.n_channels):
        class_weight = float(learner.tree.sums[node, channel])
        weight += class_weight
        heaviest = max(heaviest, class_weight)
    _assess(learner, node, weight, weight - heaviest)
    record = learner.tree.nodes[node]
    if record.depth > 0:
        # The error often ties at every threshold. Unless a split has to lower it, the tree would
        # peel off one value after another.
        record.max_cost = min(record.max_cost, weight - heaviest - record.tolerance)


@jit()
def _assess_gini(learner: Learner, worker: int, node: int) -> None:
    weight = 0.0
    squares = 0.0
    for channel in range(learner.statistics.common_width, learner.statistics.n_channels):
        class_weight = float(learner.tree.sums[node, channel])
        weight += class_weight
        squares += class_weight * class_weight
    _assess(learner, node, weight, weight - squares / (weight + TINY))


@jit()
def _assess_normalizer(learner: Learner, worker: int, node: int) -> None:
    first_class = learner.statistics.common_width
    first = learner.tree.sums[node, first_class]
    second = learner.tree.sums[node, first_class + 1]
    _assess(learner, node, float(first + second), 2 * math.sqrt(float(first) * second))


@jit()
def _assess_one_vs_rest(learner: Learner, worker: int, node: int) -> None:
    sums = learner.tree.sums[node]
    weight = 0.0
    roots = 0.0
    for label in range(learner.statistics.n_common):
        own_rows = sums[learner.statistics.common_width + label]
        weight += sums[label]
        roots += math.sqrt(float(own_rows) * (sums[label] - own_rows))
    _assess(learner, node, weight, 2 * roots)


TWO_CLASS_ERROR = _sum_over_pairs(_two_class_error, _assess_error)
TWO_CLASS_GINI = _sum_over_pairs(_two_class_gini, _assess_gini)
TWO_CLASS_NORMALIZER = _sum_over_pairs(_two_class_normalizer, _assess_normalizer)
MANY_CLASS_ERROR = _of_many_classes(_assess_error, by_error=True)
MANY_CLASS_GINI = _of_many_classes(_assess_gini, by_error=False)
ONE_VS_REST_NORMALIZER = _sum_over_pairs(
    _two_class_normalizer, _assess_one_vs_rest, one_vs_rest=True
)
