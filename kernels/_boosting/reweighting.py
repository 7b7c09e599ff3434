"""The weight update of every boosting rule.

A round parts the rows into two *groups*: right and wrong, or left and right of a stump. A weight's
fate depends only on its *cell*, ``[group, is_own_class, class]``. With one weight a row, that is
the row's own class; with one for each class, the others come too.
"""

import math

import numpy as np

from .._arrays import Array
from .._jit import jit

OTHER, OWN = 0, 1
_SMALLEST_WEIGHT = 1e-300  # no row drops out for good, and none turns subnormal and slow
_LARGEST_EXPONENT = 700.0


@jit()
def _tally(weights: Array, groups: Array, labels: Array, out: Array) -> None:
    for row in range(labels.size):
        group, label = np.uint8(groups[row]), labels[row]
        if weights.shape[1] == 1:
            out[group, OWN, label] += weights[row, 0]
            continue
        for c in range(weights.shape[1]):
            out[group, OTHER, c] += weights[row, c] if c != label else 0.0
        out[group, OWN, label] += weights[row, label]


def tally_cells(weights: Array, groups: Array, labels: Array, n_classes: int) -> Array:
    """Add up the weight in each cell."""
    cells = np.zeros((2, 2, n_classes))
    _tally(weights, groups, labels, cells)
    return cells


@jit()
def reweight(weights: Array, groups: Array, labels: Array, cells: Array, exponents: Array) -> float:
    """Multiply each weight by e to its cell's exponent, and divide by the new sum Z; return Z.

    The exponents are overwritten. They are shifted first, so that none can overflow.
    """
    shift, total, factors = -math.inf, 0.0, exponents
    for cell in range(cells.size):
        if cells.flat[cell] > 0:
            shift = max(shift, exponents.flat[cell])
    for cell in range(cells.size):
        factors.flat[cell] = math.exp(min(exponents.flat[cell] - shift, 0.0))
        total += cells.flat[cell] * factors.flat[cell]
    for cell in range(cells.size):
        factors.flat[cell] /= total

    for row in range(labels.size):
        group, label = np.uint8(groups[row]), labels[row]
        if weights.shape[1] == 1:
            weights[row, 0] = max(weights[row, 0] * factors[group, OWN, label], _SMALLEST_WEIGHT)
            continue
        own = weights[row, label] * factors[group, OWN, label]
        for c in range(weights.shape[1]):
            weights[row, c] = max(weights[row, c] * factors[group, OTHER, c], _SMALLEST_WEIGHT)
        weights[row, label] = max(own, _SMALLEST_WEIGHT)
    return math.exp(min(shift + math.log(total), _LARGEST_EXPONENT))
