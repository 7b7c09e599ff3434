"""What a split costs. Lower is better, and each cost is concave in the weights on one side."""

import math

from .._runtime import Array, jit

ERROR, GINI, CONFIDENCE, MULTILABEL = range(4)

Pair = tuple[float, float]


@jit(inline=True)
def two_class_cost(criterion: int, a: float, b: float, total_a: float, total_b: float) -> float:
    """Give the cost of putting the weights `a` and `b` of two classes on the left."""
    c, d = total_a - a, total_b - b
    if criterion == ERROR:
        return min(a, b) + min(c, d)
    if criterion == GINI:
        return 2 * (a * b / (a + b + 1e-300) + c * d / (c + d + 1e-300))
    return 2 * (math.sqrt(a * b) + math.sqrt(c * d))


@jit(inline=True)
def side_cost(criterion: int, plus: Array, minus: Array, sign: float) -> float:
    """Give the error or Gini impurity of the tally ``plus + sign * minus``."""
    total, largest, squares = 0.0, 0.0, 0.0
    for channel in range(plus.size):
        weight = plus[channel] + sign * minus[channel]
        total, largest, squares = total + weight, max(largest, weight), squares + weight * weight
    return total - (largest if criterion == ERROR else squares / (total + 1e-300))


@jit(inline=True)
def _two_sided(tally: Array, c: int) -> Pair:
    """Give the weight on class c of a MULTILABEL tally, from its own rows and from the others."""
    return tally[c], tally[tally.size // 2 + c] - tally[c]


@jit(inline=True)
def split_cost(criterion: int, left: Array, total: Array) -> float:
    """Give the cost of putting the tally `left` on the left."""
    if left.size == 2:
        return two_class_cost(criterion, left[0], left[1], total[0], total[1])
    if criterion != MULTILABEL:
        return side_cost(criterion, left, left, 0.0) + side_cost(criterion, total, left, -1.0)
    cost, n_classes = 0.0, left.size // 2
    for c in range(n_classes):
        own, others = _two_sided(left, c)
        total_own, total_others = _two_sided(total, c)
        cost += two_class_cost(CONFIDENCE, own, others, total_own, total_others)
    return cost


@jit(inline=True)
def _cheapest_corner(criterion: int, low: Pair, high: Pair, total: Pair) -> float:
    return min(
        two_class_cost(criterion, low[0], low[1], total[0], total[1]),
        two_class_cost(criterion, low[0], high[1], total[0], total[1]),
        two_class_cost(criterion, high[0], low[1], total[0], total[1]),
        two_class_cost(criterion, high[0], high[1], total[0], total[1]),
    )


@jit(inline=True)
def lower_bound(criterion: int, low: Array, high: Array, total: Array) -> float:
    """Bound the cost of every left tally that lies between `low` and `high`.

    A concave function is least at a corner of a box, and two channels have four corners. More
    have too many; there, leaving out the rows in between can only lower both sides' costs.
    """
    if low.size == 2:
        return _cheapest_corner(
            criterion, (low[0], low[1]), (high[0], high[1]), (total[0], total[1])
        )
    if criterion != MULTILABEL:
        return side_cost(criterion, low, low, 0.0) + side_cost(criterion, total, high, -1.0)
    bound, n_classes = 0.0, low.size // 2
    for c in range(n_classes):
        bound += _cheapest_corner(
            CONFIDENCE, _two_sided(low, c), _two_sided(high, c), _two_sided(total, c)
        )
    return bound
