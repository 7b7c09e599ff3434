"""The boosting rules: from what a learner does to its vote and the next round's weights.

A learner parts the rows into two *groups*: left and right of a stump, or right and wrong. A
weight's fate depends only on its *cell*, ``[group, is_own_class, class]``. With one weight a row,
that is the row's own class; AdaBoost.MH has one for each of the other classes too.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime import Array, jit
from .._runtime.folds import fold_sum
from .._runtime.simd import convert, load, splat
from .stump_search import TOLERANCE

OTHER, OWN = 0, 1
_LANES = 4
_EPSILON = float(np.finfo(np.float64).eps)  # stands in for an error of 0, to keep votes finite
_SMALLEST_WEIGHT = 1e-300  # no row drops out for good, and none turns subnormal and slow
_LARGEST_EXPONENT = 700.0


class Rule(NamedTuple):
    """The state that passes from round to round."""

    labels: Array  # (n_rows,) uint32
    weights: Array  # (n_rows, 1), or (n_rows, n_classes) for AdaBoost.MH; they sum to 1
    n_classes: int
    learning_rate: float
    smoothing: float
    total_vote: Array  # (1,) of the rounds so far
    cells: Array  # (2, 2, at least 2 classes) the weight in each cell
    factors: Array  # the same shape, to work in


def initial_weights(sample_weight: Array, n_columns: int = 1) -> Array:
    """Spread a total weight of 1 in proportion to `sample_weight`."""
    weights = np.repeat(sample_weight[:, np.newaxis], n_columns, axis=1)
    weights /= weights.max()  # first, so that the sum cannot overflow
    weights /= weights.sum()
    return weights


def make_rule(
    codes: Array, sample_weight: Array, learning_rate: float, multilabel: bool = False
) -> Rule:
    """Start boosting on rows whose classes are numbered from 0 by `codes`."""
    n_classes, largest = int(codes.max()) + 1, float(sample_weight.max())
    total = largest * float((sample_weight / largest).sum())
    cells, factors = np.zeros((2, 2, 2, max(n_classes, 2)))
    return Rule(
        codes.astype(np.uint32),
        initial_weights(sample_weight, n_classes if multilabel else 1),
        n_classes,
        float(learning_rate),
        min(max(1 / (n_classes * total), 1e-300), 1e300),
        np.zeros(1),
        cells,
        factors,
    )


@jit(inline=True)
def _is_binary(rule: Rule) -> bool:
    return rule.n_classes == 2 and rule.weights.shape[1] == 1


@jit(inline=True)
def _tally_binary(rule: Rule, groups: Array, stop: int) -> None:
    a = b = c = d = splat(0.0, _LANES)
    for row in range(0, stop, _LANES):
        weights = load(rule.weights, row, _LANES)
        second_class = convert(load(rule.labels, row, _LANES), np.float64)
        right = weights * convert(load(groups, row, _LANES), np.float64)
        left = weights - right  # exact, since each factor is 0 or 1
        a, b = a + (left - left * second_class), b + left * second_class
        c, d = c + (right - right * second_class), d + right * second_class
    own = rule.cells[:, OWN]
    own[0, 0], own[0, 1], own[1, 0], own[1, 1] = fold_sum(a), fold_sum(b), fold_sum(c), fold_sum(d)


@jit()
def tally_cells(rule: Rule, groups: Array) -> None:
    """Add up the weight in each cell. `groups` holds 0 or 1 for each row, as uint8."""
    cells, weights = rule.cells, rule.weights
    for cell in range(cells.size):
        cells.flat[cell] = 0.0
    n_vectorised = len(weights) // _LANES * _LANES if _is_binary(rule) else 0
    _tally_binary(rule, groups, n_vectorised)
    for row in range(n_vectorised, len(weights)):
        group, label = groups[row], rule.labels[row]
        if weights.shape[1] == 1:
            cells[group, OWN, label] += weights[row, 0]
            continue
        for c in range(weights.shape[1]):
            cells[group, OTHER, c] += weights[row, c] if c != label else 0.0
        cells[group, OWN, label] += weights[row, label]


@jit(inline=True)
def _multiply(rule: Rule, groups: Array) -> None:
    factors, weights = rule.factors, rule.weights
    if _is_binary(rule):  # choosing among four numbers vectorises, and a lookup does not
        a, b, c, d = factors[0, OWN, 0], factors[0, OWN, 1], factors[1, OWN, 0], factors[1, OWN, 1]
        for row in range(len(weights)):
            left, right = (b, d) if rule.labels[row] else (a, c)
            weight = weights.flat[row] * (right if groups[row] else left)
            weights.flat[row] = weight if weight > _SMALLEST_WEIGHT else _SMALLEST_WEIGHT
        return
    for row in range(len(weights)):
        group, label = groups[row], rule.labels[row]
        if weights.shape[1] == 1:
            weights[row, 0] = max(weights[row, 0] * factors[group, OWN, label], _SMALLEST_WEIGHT)
            continue
        own = weights[row, label] * factors[group, OWN, label]
        for c in range(weights.shape[1]):
            weights[row, c] = max(weights[row, c] * factors[group, OTHER, c], _SMALLEST_WEIGHT)
        weights[row, label] = max(own, _SMALLEST_WEIGHT)


@jit(internal=True)
def _reweight(rule: Rule, groups: Array) -> float:
    """Multiply each weight by e to its cell's entry in `factors`, and divide by the sum, Z."""
    cells, factors = rule.cells, rule.factors
    shift, total = -math.inf, 0.0  # shifted, no exponent can overflow
    for cell in range(cells.size):
        if cells.flat[cell] > 0:
            shift = max(shift, factors.flat[cell])
    for cell in range(cells.size):
        factors.flat[cell] = math.exp(min(factors.flat[cell] - shift, 0.0))
        total += cells.flat[cell] * factors.flat[cell]
    for cell in range(cells.size):
        factors.flat[cell] /= total
    _multiply(rule, groups)
    return math.exp(min(shift + math.log(total), _LARGEST_EXPONENT))


@jit()
def play_discrete(rule: Rule, groups: Array, is_wrong: Array) -> tuple[float, float, float]:
    """Apply AdaBoost, or SAMME, to tallied cells that err where ``is_wrong[group, class]``.

    Return the vote, which is 2 alpha, the error and Z. One no better than chance gets no vote.
    """
    wrong, total, n_classes = 0.0, 0.0, rule.n_classes
    for group in range(2):
        for c in range(n_classes):
            total += rule.cells[group, OWN, c]
            wrong += rule.cells[group, OWN, c] * is_wrong[group, c]
    error = wrong / total
    if error > 0 and error >= 1 - 1 / n_classes - TOLERANCE:
        return 0.0, error, 1.0
    vote = rule.learning_rate * math.log((1 - error) / max(error, _EPSILON) * max(n_classes - 1, 1))
    if error == 0:  # a perfect learner outvotes all before it
        vote += rule.total_vote[0]
    rule.total_vote[0] += vote
    for group in range(2):
        for c in range(n_classes):
            rule.factors[group, OWN, c] = vote / 2 if is_wrong[group, c] else -vote / 2
    return vote, error, _reweight(rule, groups)


@jit(inline=True)
def _opponents(rule: Rule, output: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Give the cells of a group that are for and against one of its votes."""
    return ((OWN, output), (OTHER, output)) if rule.weights.shape[1] > 1 else ((OWN, 1), (OWN, 0))


@jit(internal=True)
def play_real(rule: Rule, groups: Array, votes: Array) -> tuple[float, float, float]:
    """Apply Schapire and Singer's rule to tallied cells, writing ``votes[group, output]``.

    Return what `play_discrete` does, with the learning rate as the vote.
    """
    error = 0.0
    for cells in rule.cells:
        for output in range(votes.shape[1]):
            pro, con = _opponents(rule, output)
            error += min(cells[pro], cells[con])
    if error >= 0.5 - TOLERANCE:
        return 0.0, error, 1.0
    smoothing = rule.smoothing if error else min(rule.smoothing, _EPSILON)
    for group in range(2):
        cells, exponents = rule.cells[group], rule.factors[group]
        for output in range(votes.shape[1]):
            pro, con = _opponents(rule, output)
            vote = (math.log(cells[pro] + smoothing) - math.log(cells[con] + smoothing)) / 2
            votes[group, output] = vote
            exponents[pro], exponents[con] = -rule.learning_rate * vote, rule.learning_rate * vote
    return rule.learning_rate, error, _reweight(rule, groups)
