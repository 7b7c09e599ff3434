"""Evaluates sorted rows of many classes, in a time that does not grow with the number of classes.

A row changes only the sum of its own class. The *score* of a side is its heaviest class for the
error, and the sum of its classes' squared weights for Gini. Either is easy to update when a row is
added, but not when one is taken away. So the left sides are found in a pass forwards, and the right
sides in a pass backwards.
"""

import math
from collections.abc import Callable
from functools import cache

from ..._runtime import Array, boolean, jit, signed, unsigned
from ..binning.table import ROW_BITS
from .criteria import TINY
from .records import ZERO, Learner
from .statistics import add_row, add_sums, clear, unpack_class_weight
from .workspace import MISSING_LEFT


@jit(inline=True)
def _raised_score(score: float, class_weight: float, added: float, by_error: bool) -> float:
    """Give a side's score once a weight has been added to one of its classes."""
    if by_error:
        return max(score, class_weight + added)
    return score + added * (2 * class_weight + added)


@jit(inline=True)
def _side_cost(learner: Learner, sums: Array, weight: float, score: float, by_error: bool) -> float:
    statistics = learner.statistics
    size = float(sums[statistics.common_width - 1]) if statistics.has_counts else weight
    correct = score if by_error else score / (weight + TINY)
    return weight - correct if size >= learner.rules.min_samples_leaf else math.inf


@jit(inline=True)
def _add_side_costs(
    learner: Learner, worker: int, n_rows: int, step: int, costs: Array, by_error: bool
) -> None:
    """Add rows one by one to the `running` sums, and to `costs` what that side costs."""
    statistics = learner.statistics
    workspace = learner.workspace
    keys = workspace.sorted.keys[worker]
    sums = workspace.sums.running[worker]
    side_weight = 0.0
    score = 0.0
    for channel in workspace.sums.active_channels[worker, : workspace.search[worker].n_active]:
        side_weight += sums[channel]
        score = _raised_score(score, 0.0, float(sums[channel]), by_error)

    i = 0 if step > 0 else n_rows - 1
    for _ in range(n_rows):
        if step < 0:  # the right side of the threshold after a row does not hold that row
            costs[unsigned(i)] += _side_cost(learner, sums, side_weight, score, by_error)
        row = keys[unsigned(i)] & ROW_BITS
        word = statistics.class_weights[unsigned(row)]
        weight, label = unpack_class_weight(word, statistics.weight_bits)
        class_weight = sums[unsigned(statistics.common_width + label)]
        score = _raised_score(score, float(class_weight), float(weight), by_error)
        side_weight += weight
        add_row(sums, ZERO, statistics, row)
        if step > 0:
            costs[unsigned(i)] += _side_cost(learner, sums, side_weight, score, by_error)
        i += step


@jit(inline=True)
def _start_costs(cuts: Array, n_rows: int, costs: Array) -> None:
    """Give each threshold the cost 0. Between equal values there is none, which costs infinity."""
    for i in range(n_rows - 1):
        costs[i] = math.inf if cuts[i] == cuts[i + 1] else 0.0
    costs[n_rows - 1] = 0.0


@cache
def row_by_row_kernel(*, by_error: bool) -> Callable[[Learner, int, int], float]:
    """Make the kernel that `split_costs.sorted_rows_kernel` describes, for the error or Gini."""

    @jit(internal=True)
    def add_side_costs(learner: Learner, worker: int, n_rows: int, step: int, costs: Array) -> None:
        _add_side_costs(learner, worker, n_rows, step, costs, boolean(by_error))

    @jit()
    def evaluate_row_by_row(learner: Learner, worker: int, n_rows: int) -> float:
        sums = learner.workspace.sums
        running = sums.running[worker, : learner.statistics.n_channels]
        of_node = sums.node[worker]
        keys = learner.workspace.sorted.keys[worker]
        cuts = learner.workspace.sorted.cuts[worker]
        for i in range(n_rows):
            cuts[i] = keys[i] >> 32
        for side in range(1 + learner.workspace.search[worker].has_missing):
            costs = learner.workspace.sorted.costs[worker, side]
            _start_costs(cuts, n_rows, costs)
            clear(running)
            add_sums(running, sums.before[worker])
            if side == MISSING_LEFT:
                add_sums(running, sums.missing[worker])
            add_side_costs(learner, worker, n_rows, signed(1), costs)
            for channel in range(running.size):  # what is right of the last row
                running[channel] = int(of_node[channel]) - running[channel]
            add_side_costs(learner, worker, n_rows, signed(-1), costs)
        return n_rows

    return evaluate_row_by_row
