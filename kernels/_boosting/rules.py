"""The boosting rules: from what a learner does to its vote and the next round's weights.

A learner parts the rows into *groups*: a tree's leaves, or right and wrong. A weight's fate depends
only on its *cell*, ``[group, 0, class]``. With one weight a row, that is the row's own class.
AdaBoost.MH has a weight for each class, whose cell is ``[group, is_own_class, class]``.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime import Array, jit
from .._runtime.vectors.folds import fold_sum
from .._runtime.vectors.simd import convert, load, splat

_LANES = 4
_CHANCE_MARGIN = 1e-9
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
    # A weight above 1 repeats its row, but small weights do not make the rows fewer.
    n_rows = max(largest * float((sample_weight / largest).sum()), len(codes))
    weights = initial_weights(sample_weight, n_classes if multilabel else 1)
    smoothing = max(1 / (n_classes * n_rows), 1e-300)
    return Rule(
        codes.astype(np.uint32), weights, n_classes, float(learning_rate), smoothing, np.zeros(1)
    )


def resume(rule: Rule, scores: Array, total_vote: float) -> None:
    """Set the weights to what earlier rounds, with these scores of the rows, have made of them."""
    weights, is_own = rule.weights, rule.labels[:, np.newaxis] == np.arange(rule.n_classes)
    if scores.shape[1] == weights.shape[1]:
        exponents = np.where(is_own[:, -weights.shape[1] :], -scores, scores) / 2
    else:
        exponents = -scores[is_own][:, np.newaxis]
    with np.errstate(under="ignore"):
        weights *= np.exp(exponents - exponents.max())
        weights[:] = np.maximum(weights / weights.sum(), _SMALLEST_WEIGHT)
    rule.total_vote[0] = total_vote


def empty_cells(rule: Rule, n_groups: int) -> Array:
    """Allocate the cells of so many groups."""
    return np.empty((n_groups, 1 + (rule.weights.shape[1] > 1), max(rule.n_classes, 2)))


@jit(inline=True)
def _is_two_by_two(rule: Rule, cells: Array) -> bool:
    return rule.n_classes == 2 and cells.size == 4


@jit(inline=True)
def _tally_two_by_two(rule: Rule, groups: Array, stop: int, cells: Array) -> None:
    a = b = c = d = splat(0.0, _LANES)
    for row in range(0, stop, _LANES):
        weights = load(rule.weights, row, _LANES)
        second_class = convert(load(rule.labels, row, _LANES), np.float64)
        right = weights * convert(load(groups, row, _LANES), np.float64)
        left = weights - right  # exact, since each factor is 0 or 1
        a, b = a + (left - left * second_class), b + left * second_class
        c, d = c + (right - right * second_class), d + right * second_class
    cells[0, 0, 0], cells[0, 0, 1] = fold_sum(a), fold_sum(b)
    cells[1, 0, 0], cells[1, 0, 1] = fold_sum(c), fold_sum(d)


@jit()
def tally_cells(rule: Rule, groups: Array, cells: Array) -> None:
    """Add up the weight in each cell. `groups` holds each row's, as uint32."""
    weights, n_vectorised = rule.weights, 0
    for cell in range(cells.size):
        cells.flat[cell] = 0.0
    if _is_two_by_two(rule, cells):
        n_vectorised = len(weights) // _LANES * _LANES
        _tally_two_by_two(rule, groups, n_vectorised, cells)
    for row in range(n_vectorised, len(weights)):
        group, label = groups[row], rule.labels[row]
        if weights.shape[1] == 1:
            cells[group, 0, label] += weights[row, 0]
            continue
        for c in range(weights.shape[1]):
            cells[group, 0, c] += weights[row, c] if c != label else 0.0
        cells[group, 1, label] += weights[row, label]


@jit(inline=True)
def _multiply(rule: Rule, groups: Array, factors: Array) -> None:
    weights = rule.weights
    if _is_two_by_two(rule, factors):  # choosing among four vectorises, and a lookup does not
        a, b, c, d = factors[0, 0, 0], factors[0, 0, 1], factors[1, 0, 0], factors[1, 0, 1]
        for row in range(len(weights)):
            left, right = (b, d) if rule.labels[row] else (a, c)
            weight = weights.flat[row] * (right if groups[row] else left)
            weights.flat[row] = weight if weight > _SMALLEST_WEIGHT else _SMALLEST_WEIGHT
        return
    for row in range(len(weights)):
        group, label = groups[row], rule.labels[row]
        if weights.shape[1] == 1:
            weights[row, 0] = max(weights[row, 0] * factors[group, 0, label], _SMALLEST_WEIGHT)
            continue
        own = weights[row, label] * factors[group, 1, label]
        for c in range(weights.shape[1]):
            weights[row, c] = max(weights[row, c] * factors[group, 0, c], _SMALLEST_WEIGHT)
        weights[row, label] = max(own, _SMALLEST_WEIGHT)


@jit(internal=True)
def _reweight(rule: Rule, groups: Array, cells: Array, exponents: Array) -> float:
    """Multiply each weight by e to its cell's exponent, and divide by the sum, Z."""
    shift, total, factors = -math.inf, 0.0, exponents  # shifted, no exponent can overflow
    for cell in range(cells.size):
        if cells.flat[cell] > 0:
            shift = max(shift, exponents.flat[cell])
    for cell in range(cells.size):
        factors.flat[cell] = math.exp(exponents.flat[cell] - shift) if cells.flat[cell] else 0.0
        total += cells.flat[cell] * factors.flat[cell]
    for cell in range(cells.size):
        factors.flat[cell] /= total
    _multiply(rule, groups, factors)
    return math.exp(min(shift + math.log(total), _LARGEST_EXPONENT))


@jit()
def play_discrete(
    rule: Rule, groups: Array, cells: Array, is_wrong: Array
) -> tuple[float, float, float]:
    """Apply AdaBoost, or SAMME, to cells that err where `is_wrong`, which is overwritten, is 1.

    Return the vote, which is 2 alpha, the error and Z. One no better than chance gets no vote.
    """
    wrong, total, n_classes = 0.0, 0.0, rule.n_classes
    for cell in range(cells.size):
        total += cells.flat[cell]
        wrong += cells.flat[cell] * is_wrong.flat[cell]
    error = wrong / total
    if error > 0 and error >= 1 - 1 / n_classes - _CHANCE_MARGIN:
        return 0.0, error, 1.0
    vote = rule.learning_rate * math.log((1 - error) / max(error, _EPSILON) * max(n_classes - 1, 1))
    if error == 0:  # a perfect learner outvotes all before it
        vote += rule.total_vote[0]
    rule.total_vote[0] += vote
    for cell in range(cells.size):
        is_wrong.flat[cell] = vote / 2 if is_wrong.flat[cell] else -vote / 2
    return vote, error, _reweight(rule, groups, cells, is_wrong)


@jit(inline=True)
def _opponents(rule: Rule, output: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Give the cells of a group that are for and against one of its votes."""
    return ((1, output), (0, output)) if rule.weights.shape[1] > 1 else ((0, 1), (0, 0))


@jit(internal=True)
def play_real(
    rule: Rule, groups: Array, cells: Array, exponents: Array, votes: Array
) -> tuple[float, float, float]:
    """Apply Schapire and Singer's rule, writing ``votes[group, output]``.

    Return what `play_discrete` does, with the learning rate as the vote.
    """
    error = 0.0
    for group in range(len(cells)):
        for output in range(votes.shape[1]):
            pro, con = _opponents(rule, output)
            error += min(cells[group][pro], cells[group][con])
    if error >= 0.5 - _CHANCE_MARGIN:
        return 0.0, error, 1.0
    smoothing, rate = rule.smoothing if error else min(rule.smoothing, _EPSILON), rule.learning_rate
    for group in range(len(cells)):
        weights = cells[group]
        for output in range(votes.shape[1]):
            pro, con = _opponents(rule, output)
            vote = (math.log(weights[pro] + smoothing) - math.log(weights[con] + smoothing)) / 2
            votes[group, output] = vote
            exponents[group][pro], exponents[group][con] = -rate * vote, rate * vote
    return rate, error, _reweight(rule, groups, cells, exponents)
