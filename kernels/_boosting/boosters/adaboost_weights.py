"""The weights of AdaBoost's rows: their start, their whole-number form, and their update.

Each row has one weight, or in AdaBoost.MH one for each class. After a round, a weight is
multiplied by a factor that depends only on the row's leaf and on its *column* in that leaf's
statistics. The column is the row's class. In AdaBoost.MH with K classes, the weight for class c has
the column K + c if c is the row's own class, and otherwise the column c.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, jit, unsigned
from ..._runtime.team import run
from ..learner.records import Learner, n_row_blocks, row_block
from ..learner.statistics import pack_class_weight, round_to_whole, unpack_class_weight
from ..learner.tree_buffer import last_leaves

_SMALLEST_WEIGHT = 1e-300  # no row drops out for good, and none turns subnormal and slow
_LARGEST_EXPONENT = 700.0
_LARGEST_LOG_TOTAL = 40.0  # beyond this the weights are brought back to a total of about 1
_SCALE_STEP_BITS = 3


class Weights(NamedTuple):
    """The weights, which are not normalised after every round."""

    learner: Learner
    labels: Array  # (n_rows,) uint32
    values: Array  # (n_rows, 1), or (n_rows, n_classes) for AdaBoost.MH
    total: Array  # one number
    factors: Array  # (leaves, columns). A round's votes write their logarithms here
    block_totals: Array  # one for each block of rows
    multiply_block: int  # the address of that kernel


def initial_weights(sample_weight: Array, n_columns: int = 1) -> Array:
    """Spread a total weight of 1 in proportion to `sample_weight`."""
    weights = np.repeat(sample_weight[:, np.newaxis], n_columns, axis=1)
    weights /= weights.max()  # first, so that the sum cannot overflow
    weights /= weights.sum()
    return weights


def reweight(weights: Array, exponents: Array) -> float:
    """Multiply weights by ``exp(exponents)`` and normalise them. Give the normalizer Z."""
    with np.errstate(under="ignore"):
        weights *= np.exp(exponents - exponents.max())
        total = weights.sum()
        weights[:] = np.maximum(weights / total, _SMALLEST_WEIGHT)
    return math.exp(min(exponents.max() + math.log(total), _LARGEST_EXPONENT))


def resume(weights: Array, labels: Array, scores: Array) -> None:
    """Give initial weights the updates of the rounds that led to these scores of the rows."""
    is_own = labels[:, np.newaxis] == np.arange(labels.max() + 1)
    if scores.shape[1] == weights.shape[1]:  # two classes, or AdaBoost.MH
        exponents = np.where(is_own[:, -weights.shape[1] :], -scores, scores) / 2
    else:  # SAMME
        exponents = -scores[is_own][:, np.newaxis]
    reweight(weights, exponents)


@jit()
def write_statistics(weights: Weights, worker: int, block: int) -> None:
    """Give the learner a block's weights as whole numbers, each one unit more so that none is 0."""
    statistics = weights.learner.statistics
    weight_bits = statistics.weight_bits
    rows = row_block(weights.learner, block)
    labels = weights.labels[rows]
    values = weights.values[rows]
    packed = statistics.class_weights[rows]
    # The scale moves in wide steps, so that a weight which has not changed keeps its whole number.
    total_bits = math.floor(math.log2(weights.total[0]) / _SCALE_STEP_BITS + 1) * _SCALE_STEP_BITS
    scale = math.ldexp(0.99, weight_bits - 1 - total_bits)

    changes = statistics.weight_changes[rows]
    for i in range(changes.size):
        last_weight, _ = unpack_class_weight(packed[i], weight_bits)
        changes[i] = round_to_whole(values.flat[i] * scale) + 1 - last_weight
    if values.shape[1] == 1:
        for i in range(labels.size):
            weight = round_to_whole(values.flat[i] * scale) + 1
            packed[i] = pack_class_weight(weight, labels[i], weight_bits)
        return
    common = statistics.common[rows]
    for i in range(labels.size):
        for label in range(values.shape[1]):
            common[i, label] = round_to_whole(values[i, label] * scale) + 1
        packed[i] = pack_class_weight(common[i, labels[i]], labels[i], weight_bits)


@jit(inline=True)
def _kept_above_zero(weight: float) -> float:
    return weight if weight > _SMALLEST_WEIGHT else _SMALLEST_WEIGHT


@jit(fastmath={"reassoc"})  # which lets the sums vectorise
def multiply_block(weights: Weights, worker: int, block: int) -> None:
    """Multiply a block's weights by their factors, and add them up."""
    rows = row_block(weights.learner, block)
    labels = weights.labels[rows]
    values = weights.values[rows]
    leaf_of_row = weights.learner.partition.leaf_of_row[rows]
    factors = weights.factors
    n_columns = values.shape[1]
    total = 0.0
    if n_columns == 1:
        for i in range(labels.size):
            factor = factors[leaf_of_row[i], labels[i]]
            weight = _kept_above_zero(values.flat[i] * factor)
            values.flat[i] = weight
            total += weight
    else:
        for i in range(labels.size):
            row = values[i]
            leaf_factors = factors[leaf_of_row[i]]
            own = _kept_above_zero(row[labels[i]] * leaf_factors[unsigned(n_columns) + labels[i]])
            for label in range(n_columns):
                row[label] = _kept_above_zero(row[label] * leaf_factors[label])
            row[labels[i]] = own
            for label in range(n_columns):
                total += row[label]
    weights.block_totals[block] = total


@jit(inline=True)
def update(weights: Weights) -> float:
    """Apply the exponents that the votes left in `factors`, and give the normalizer Z.

    A factor common to all the weights changes nothing. Where that is safe, it is chosen so that
    the rows with the lowest exponent keep their weights, and a kept histogram need not visit them.
    """
    learner = weights.learner
    leaf_weights = learner.buffer.leaf_sums[last_leaves(learner)]
    factors = weights.factors
    lowest = math.inf
    highest = -math.inf
    for i in range(leaf_weights.size):
        if leaf_weights.flat[i]:
            lowest = min(lowest, factors.flat[i])
            highest = max(highest, factors.flat[i])
    old_total = weights.total[0]
    if old_total >= 0.5 and math.log(old_total) + highest - lowest < _LARGEST_LOG_TOTAL:
        shift = lowest
        divisor = 1.0
    else:
        shift = highest
        divisor = old_total
    for i in range(leaf_weights.size):
        if leaf_weights.flat[i]:  # in a deep tree most leaves lack most classes
            factors.flat[i] = math.exp(factors.flat[i] - shift) / divisor

    run(learner.tasks.team, weights.multiply_block, weights, n_row_blocks(learner))
    new_total = 0.0
    for block_total in weights.block_totals:
        new_total += block_total
    weights.total[0] = max(new_total, 1e-280)
    return math.exp(min(shift + math.log(new_total * (divisor / old_total)), _LARGEST_EXPONENT))
