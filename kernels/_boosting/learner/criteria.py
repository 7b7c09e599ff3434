"""What a split costs, and a lower bound on the cost of all the splits inside a bin.

The *cost* of a split is the loss that its two sides leave, so lower is better. For gradient
boosting that is the loss's second-order approximation, less a constant. The node's sums are fixed,
which makes the cost a function of the sums on the left alone.

Why a bin's corners bound its splits
------------------------------------
Take one bin of a feature. Let `low` be the sums of the node's rows that sort before the bin, and
`high` those sums plus the bin's own.

1. *The left sums lie in a box.* A threshold inside the bin sends left the rows before the bin and
   some of the bin's rows. No statistic is negative, so in every channel ``low <= left <= high``.
2. *The cost is concave in the left sums.* Fix a prediction for each side. The loss is then a sum
   over rows, and so is linear in the left sums. In gradient boosting, for example, a side with the
   value v costs ``2 G v + (H + λ) v²``, which is linear in G and H. The cost is the minimum of
   that over all predictions, and a minimum of linear functions is concave.
3. *A concave function on a box is lowest at a corner.* Every point of a box is a weighted mean of
   its corners. By concavity the cost there is at least the same weighted mean of the corners'
   costs, and so at least the lowest of them.

So no threshold inside the bin costs less than the cheapest corner, and the search can skip a bin
whose cheapest corner is already worse than a split that it has found. If missing values go left,
their sums are added to both `low` and `high`, and the same argument holds.

A box in d dimensions has 2 ** d corners. Each criterion keeps that number small in one of three
ways.

- The cost of gradient boosting depends on only two left sums, so it has four corners. The hessian
  lies between its `low` and its `high`. The gradient is the difference of two channels, so it lies
  between ``positive[low] - negative[high]`` and ``positive[high] - negative[low]``.
- Some of AdaBoost's costs are a sum over pairs of channels. Each pair is bounded at its own four
  corners, and the sum of those minima is at most the minimum of the sum.
- AdaBoost's error and Gini impurity for many classes use a weaker bound, and no corners. In those
  two no row's loss is negative, so taking rows away from a side never raises its cost. The cost
  with the bin's rows on neither side is therefore a bound.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from ..._runtime import Array, jit
from ..._runtime.vectors.simd import load, maximum, minimum, store
from .records import Learner
from .statistics import HESSIAN, NEGATIVE_GRADIENT, POSITIVE_GRADIENT
from .workspace import LANES

TINY = 1e-30  # keeps an empty side from dividing by zero

Vector = Any  # a SIMD vector of LANES numbers, one for each of that many consecutive thresholds


class SplitSums(NamedTuple):
    """What a criterion reads, for one feature of one node."""

    left: Array  # (channels, columns): column b holds the sums of everything before bin b
    node: Array  # (channels,)
    active_channels: Array
    # These two repeat `node` for gradient statistics. As numbers, they can stay in registers.
    node_gradient: float
    node_hessian: float
    l2_regularization: float
    direction: int  # of the feature's monotonic constraint, or 0
    lowest_value: float  # the node's interval, under such constraints
    highest_value: float


class Criterion(NamedTuple):
    """A rule that says which split is best."""

    # The costs of the splits whose left sums start at a column.
    cost: Callable[[SplitSums, int], Vector]
    # The bounds of the bins that start at a column: `low` is that column, and `high` the next.
    bound: Callable[[SplitSums, int], Vector]
    # A kernel ``(learner, worker, node)`` that sets a node's weight and its limits on costs.
    assess_node: Callable[[Learner, int, int], None]


@cache
def cost_kernel(criterion: Criterion, *, bounds: bool) -> Callable[[Learner, int, int], None]:
    """Make the kernel that computes the cost after each bin, or with `bounds` each bin's bound."""
    formula = criterion.bound if bounds else criterion.cost
    first_column = 0 if bounds else 1

    @jit()
    def compute(learner: Learner, worker: int, n_bins: int) -> None:
        workspace = learner.workspace
        search = workspace.search[worker]
        node_sums = workspace.sums.node[worker]
        sums = SplitSums(
            left=workspace.costs.left_sums[worker],
            node=node_sums,
            active_channels=workspace.sums.active_channels[worker, : search.n_active],
            node_gradient=node_sums[POSITIVE_GRADIENT] - node_sums[NEGATIVE_GRADIENT],
            node_hessian=node_sums[HESSIAN],
            l2_regularization=learner.rules.l2_regularization[0],
            direction=learner.rules.monotonic[search.feature],
            lowest_value=learner.tree.nodes[search.node].lowest_value,
            highest_value=learner.tree.nodes[search.node].highest_value,
        )
        results = workspace.costs.criterion[worker]
        for first_bin in range(0, n_bins, LANES):
            store(results, first_bin, formula(sums, first_column + first_bin))

    return compute


@jit(inline=True)
def left_sum(sums: SplitSums, channel: int, column: int) -> Vector:
    """Give a channel's sums on the left of consecutive splits."""
    return load(sums.left, channel * sums.left.shape[1] + column, LANES)


@jit(inline=True)
def right_sum(left: Vector, total: float) -> Vector:
    """Give ``total - left``. In vector arithmetic, a scalar can only stand on the right."""
    return -(left - total)


def gradient_criterion(lower_cost: Any, assess_node: Any) -> Criterion:
    """Make a criterion from a function ``lower_cost(sums, least, most, hessian)``.

    That gives the lower of the costs of two splits. Both have the `hessian` on the left. One has
    the gradient `least` there, and the other the gradient `most`.
    """

    @jit(inline=True)
    def cost(sums: SplitSums, column: int) -> Vector:
        positive = left_sum(sums, POSITIVE_GRADIENT, column)
        gradient = positive - left_sum(sums, NEGATIVE_GRADIENT, column)
        return lower_cost(sums, gradient, gradient, left_sum(sums, HESSIAN, column))

    @jit(inline=True)
    def bound(sums: SplitSums, low: int) -> Vector:
        high = low + 1
        least = left_sum(sums, POSITIVE_GRADIENT, low) - left_sum(sums, NEGATIVE_GRADIENT, high)
        most = left_sum(sums, POSITIVE_GRADIENT, high) - left_sum(sums, NEGATIVE_GRADIENT, low)
        at_low_hessian = lower_cost(sums, least, most, left_sum(sums, HESSIAN, low))
        at_high_hessian = lower_cost(sums, least, most, left_sum(sums, HESSIAN, high))
        return minimum(at_low_hessian, at_high_hessian)

    return Criterion(cost, bound, assess_node)


@jit(inline=True)
def _lower_newton_cost(sums: SplitSums, least: Vector, most: Vector, hessian: Vector) -> Vector:
    """Give the lower Newton cost of two splits, as `gradient_criterion` describes.

    With a and b the two sides' hessians plus λ, the cost is ``-(G_left² / a + G_right² / b)``.
    That equals the constant ``-G² / (a + b)``, which is left out, plus the square below. Written
    this way, no large terms cancel. It also shows that the cheaper split is the one whose gradient
    is further from the left side's share of G, so one division serves both.
    """
    left = hessian + sums.l2_regularization
    right = right_sum(hessian, sums.node_hessian) + sums.l2_regularization
    both = sums.node_hessian + 2 * sums.l2_regularization
    share = left * (sums.node_gradient / both)
    excess = maximum(most - share, share - least)
    return excess * excess * -both / (left * right + TINY)


@jit()
def assess_newton(learner: Learner, worker: int, node: int) -> None:
    """Say how much a split of a node must gain."""
    record = learner.tree.nodes[node]
    positive = learner.tree.sums[node, POSITIVE_GRADIENT]
    negative = learner.tree.sums[node, NEGATIVE_GRADIENT]
    hessian = learner.tree.sums[node, HESSIAN]
    l2 = learner.rules.l2_regularization[0]
    record.weight = hessian
    # Rounding the rows' gradients to whole numbers moves their sum by far less than 1e-10 of their
    # total size. A cost is such a sum squared, over a hessian.
    record.tolerance = 1e-20 * float(positive + negative) ** 2 / (hessian + l2 + TINY)
    record.min_cost = -math.inf
    if positive == 0 and negative == 0:
        record.max_cost = -math.inf
    elif positive > 0 and negative > 0 and l2 == 0:
        record.max_cost = math.inf  # a split that gains nothing, as in XOR, may pay further down
    else:
        # Two leaves pay λ twice, and a split must win back the difference.
        squared = float(positive - negative) ** 2
        extra_penalty = squared * l2 / (hessian + l2 + TINY) / (hessian + 2 * l2 + TINY)
        record.max_cost = -extra_penalty - record.tolerance


NEWTON = gradient_criterion(_lower_newton_cost, assess_newton)
