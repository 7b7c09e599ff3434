"""What AdaBoost.R2 needs: weighted resamples, and least-squares trees on them."""

import numpy as np

from .._runtime import Array, jit, unsigned
from .forest import Forest
from .grow.grower import Grower, Rows
from .grow.nodes import Limits
from .rules import make_rule


@jit()
def _locate(weights: Array, uniforms: Array, totals: Array, guide: Array, drawn: Array) -> None:
    """Find each uniform number among the running shares, with a guide to where to start."""
    size, total = weights.size, 0.0
    for row in range(size):
        total += weights[row]
        totals[row] = total
    for row in range(size):
        totals[row], guide[row + 1] = totals[row] / total, 0
    guide[0] = 0
    for row in range(size):
        guide[unsigned(int(totals[row] * size) + 1)] += 1
    for i in range(size):
        guide[i + 1] += guide[i]
    for i in range(uniforms.size):
        row = guide[unsigned(int(uniforms[i] * size))]
        row += totals[unsigned(row)] <= uniforms[i]
        while totals[unsigned(row)] <= uniforms[i]:
            row += 1
        drawn[i] = row


class Resampler:
    """The weights of AdaBoost.R2. It works in place, since fresh arrays are slow to touch."""

    def __init__(self, y: Array, weights: Array, loss: str) -> None:
        self._halves, self._weights, self._loss = y / 2, weights, loss  # so that no miss overflows
        self._losses, self._work = np.empty((2, len(y)))
        self._guide, self._drawn = np.empty(len(y) + 2, np.uint32), np.empty(len(y), np.int64)

    def draw(self, rng: np.random.RandomState) -> Array:
        """Draw as many rows as there are, by their weights."""
        return self._rows_at(rng.random_sample(len(self._weights)))

    def spread(self) -> Array:
        """Take each row as often as its weight says: with equal weights, once."""
        return self._rows_at((np.arange(len(self._weights)) + 0.5) / len(self._weights))

    def _rows_at(self, shares: Array) -> Array:
        _locate(self._weights, shares, self._work, self._guide, self._drawn)
        return self._drawn

    def error_of(self, predictions: Array) -> float:
        """Give the mean loss, where a loss is a function of a miss over the largest one."""
        losses = np.multiply(predictions, 0.5, out=self._losses)
        np.abs(np.subtract(losses, self._halves, out=losses), out=losses)
        losses /= losses.max() or 1
        if self._loss == "square":
            np.square(losses, out=losses)
        elif self._loss == "exponential":
            np.subtract(1, np.exp(np.negative(losses, out=losses), out=losses), out=losses)
        return float(np.multiply(self._weights, losses, out=self._work).sum())

    def reweight(self, vote: float) -> None:
        """Shift the weight to the rows that the last predictions missed."""
        exponents = np.subtract(self._losses, self._losses.max(), out=self._work)
        with np.errstate(under="ignore"):
            self._weights *= np.exp(np.multiply(exponents, vote, out=exponents), out=exponents)
            self._weights /= self._weights.sum()
        np.maximum(self._weights, np.finfo(np.float64).eps, out=self._weights)


@jit()
def _count(drawn: Array, counts: Array, weights: Array) -> None:
    for row in range(counts.size):
        counts[row] = 0
    for i in range(drawn.size):
        counts[unsigned(drawn[i])] += 1
    for row in range(counts.size):
        weights.flat[row] = counts[row]


@jit()
def _describe_leaves(
    leaves: Array, counts: Array, y: Array, shares: Array, means: Array, errors: Array
) -> None:
    """Give each leaf's mean as a step from one of its targets, which is exact if all are equal."""
    for row in range(y.size):
        errors[leaves[row] if counts[row] else unsigned(means.size)] = y[row]  # the last is spare
    for row in range(y.size):
        leaf = leaves[row]
        means[leaf] += (y[row] / 2 - errors[leaf] / 2) * (counts[row] * shares[leaf])
    for leaf in range(means.size):
        means[leaf], errors[leaf] = errors[leaf] + means[leaf] + means[leaf], 0.0
    for row in range(y.size):
        miss = (y[row] / 2 - means[leaves[row]] / 2) * min(counts[row], 1) * 2
        errors[leaves[row]] += counts[row] * miss * miss


class RegressionGrower:
    """Grows least-squares trees, each on its own resample of the rows."""

    def __init__(self, training: Rows, y: Array, limits: Limits, n_threads: int) -> None:
        self._y, self._counts = y, np.empty(len(y), np.int32)
        self._rule = make_rule(np.zeros(len(y), np.uint32), np.ones(len(y)), 1)
        self._grower = Grower(training, self._rule, limits, n_threads, self._counts, y)

    def grow(self, drawn: Array) -> Forest:
        """Give the tree for a resample of the rows."""
        _count(drawn, self._counts, self._rule.weights)
        ((forest, _),) = self._grower.grow(1)
        n_rows = forest.tally[:, 0]
        means, errors = np.zeros(len(n_rows)), np.zeros(len(n_rows) + 1)
        _describe_leaves(self._grower.leaves, self._counts, self._y, 1 / n_rows, means, errors)
        return forest._replace(
            output=means[:, np.newaxis],
            n_rows=n_rows.astype(np.int64),
            tally=np.column_stack([n_rows, errors[:-1]]),
        )
