"""What AdaBoost.R2 needs: weighted resamples, and least-squares trees on them."""

import numpy as np

from .._runtime import Array, jit, unsigned
from .forest import Forest
from .grow.grower import Grower, Rows
from .grow.nodes import Limits
from .rules import make_rule


@jit()
def _locate(totals: Array, uniforms: Array, guide: Array, drawn: Array) -> None:
    """Do as ``totals.searchsorted(uniforms, "right")``, with a guide to where to start."""
    size = guide.size - 2
    for row in range(totals.size):
        guide[unsigned(int(totals[row] * size) + 1)] += 1
    for i in range(size):
        guide[i + 1] += guide[i]
    for i in range(uniforms.size):
        row = guide[unsigned(int(uniforms[i] * size))]
        row += totals[unsigned(row)] <= uniforms[i]
        while totals[unsigned(row)] <= uniforms[i]:
            row += 1
        drawn[i] = row


def resample(weights: Array, rng: np.random.RandomState) -> Array:
    """Draw the rows that ``rng.choice(n, n, p=weights / weights.sum())`` would, with no search."""
    totals, drawn = np.cumsum(weights / weights.sum()), np.empty(len(weights), np.int64)
    totals /= totals[-1]
    _locate(totals, rng.random_sample(len(drawn)), np.zeros(len(drawn) + 2, np.uint32), drawn)
    return drawn


@jit()
def _describe_leaves(
    leaves: Array, counts: Array, y: Array, sizes: Array, means: Array, errors: Array
) -> None:
    """Give each leaf's mean as a step from one of its targets, which is exact if all are equal."""
    for row in range(y.size):
        if counts[row]:
            errors[leaves[row]] = y[row]
    for row in range(y.size):
        leaf = leaves[row]
        means[leaf] += (y[row] / 2 - errors[leaf] / 2) * (counts[row] / sizes[leaf])
    for leaf in range(means.size):
        means[leaf], errors[leaf] = errors[leaf] + means[leaf] + means[leaf], 0.0
    for row in range(y.size):
        miss = y[row] - means[leaves[row]] if counts[row] else 0.0
        errors[leaves[row]] += counts[row] * miss * miss


class RegressionGrower:
    """Grows least-squares trees, each on its own resample of the rows."""

    def __init__(self, training: Rows, y: Array, limits: Limits, n_threads: int) -> None:
        self._y, self._counts = y, np.empty(len(y), np.int32)
        self._rule = make_rule(np.zeros(len(y), np.uint32), np.ones(len(y)), 1)
        self._grower = Grower(training, self._rule, limits, n_threads, self._counts, y)

    def grow(self, counts: Array) -> Forest:
        """Give the tree for rows that were each drawn so many times."""
        weights = self._rule.weights[:, 0]
        self._counts[:] = weights[:] = counts
        ((forest, _),) = self._grower.grow(1)
        n_rows = forest.tally[:, 0]
        means, errors = np.zeros((2, len(n_rows)))
        _describe_leaves(self._grower.leaves, self._counts, self._y, n_rows.copy(), means, errors)
        return forest._replace(
            output=means[:, np.newaxis],
            n_rows=n_rows.astype(np.int64),
            tally=np.column_stack([n_rows, errors]),
        )
