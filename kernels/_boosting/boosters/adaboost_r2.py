"""The two halves of an AdaBoost.R2 round: a weighted resample, and a least-squares tree on it."""

from typing import NamedTuple

import numpy as np

from ..._runtime import Array, jit, unsigned
from ..._runtime.team import address_of, call, is_stopped, run
from ..binning.training_rows import TrainingRows
from ..forest import Forest
from ..learner.criteria import NEWTON
from ..learner.records import Learner, Limits
from ..learner.setup import TreeShape, make_learner, run_rounds
from ..learner.statistics import (
    COUNT,
    HESSIAN,
    NEGATIVE_GRADIENT,
    POSITIVE_GRADIENT,
    allocate_gradient_statistics,
    round_to_whole,
)

_CHANNEL_TOTAL = 2.0**51


def _linear(errors: Array) -> None:
    """Leave the errors as they are."""


def _square(errors: Array) -> None:
    np.square(errors, out=errors)


def _exponential(errors: Array) -> None:
    np.negative(errors, out=errors)
    np.exp(errors, out=errors)
    np.subtract(1, errors, out=errors)


# Each turns errors from 0 to 1 into losses, in place.
_LOSSES = {"linear": _linear, "square": _square, "exponential": _exponential}


@jit()
def _invert_weights(
    weights: Array, shares: Array, cumulative: Array, lookup: Array, rows: Array
) -> None:
    """Find, for each share from 0 to 1, the row at which the running weight passes it.

    ``lookup[j]`` is the first row that can answer a share of ``j / n_rows``. Starting from there
    takes about one step, where a bisection would take many mispredicted ones.
    """
    n_rows = weights.size
    total = 0.0
    for row in range(n_rows):
        total += weights[row]
        cumulative[row] = total
    for j in range(n_rows + 1):
        lookup[j] = 0
    for row in range(n_rows):
        cumulative[row] /= total
        lookup[unsigned(int(cumulative[row] * n_rows) + 1)] += 1
    for j in range(n_rows):
        lookup[j + 1] += lookup[j]
    for i in range(shares.size):
        row = lookup[unsigned(int(shares[i] * n_rows))]
        row += cumulative[unsigned(row)] <= shares[i]  # the first step, without a branch
        while cumulative[unsigned(row)] <= shares[i]:
            row += 1
        rows[i] = row


class Resampler:
    """The weights of AdaBoost.R2. It works in place, since fresh arrays are slow to touch."""

    def __init__(self, y: Array, weights: Array, loss: str) -> None:
        if loss not in _LOSSES:
            raise ValueError(f"There is no loss named {loss!r}. Choose one of {sorted(_LOSSES)}.")
        self._apply_loss = _LOSSES[loss]
        self._half_y = y / 2  # so that no residual overflows
        self._weights = weights
        self._losses = np.empty(len(y))
        self._buffer = np.empty(len(y))
        self._lookup = np.empty(len(y) + 2, np.uint32)
        self._drawn = np.empty(len(y), np.int64)

    def draw(self, rng: np.random.Generator) -> Array:
        """Draw as many rows as there are, with replacement, by their weights."""
        return self._rows_at(rng.random(len(self._weights)))

    def spread(self) -> Array:
        """Take each row as often as its weight says, with no randomness: if all are equal, once."""
        n_rows = len(self._weights)
        return self._rows_at((np.arange(n_rows) + 0.5) / n_rows)

    def _rows_at(self, shares: Array) -> Array:
        _invert_weights(self._weights, shares, self._buffer, self._lookup, self._drawn)
        return self._drawn

    def error_of(self, predictions: Array) -> float:
        """Give the weighted mean loss. A row's error is its residual over the largest one."""
        losses = np.multiply(predictions, 0.5, out=self._losses)
        losses -= self._half_y
        np.abs(losses, out=losses)
        losses /= losses.max() or 1
        self._apply_loss(losses)
        return float(np.multiply(self._weights, losses, out=self._buffer).sum())

    def reweight(self, vote: float) -> None:
        """Move weight to the rows that had the highest losses in the last call of `error_of`."""
        factors = np.subtract(self._losses, self._losses.max(), out=self._buffer)
        with np.errstate(under="ignore"):
            factors *= vote
            np.exp(factors, out=factors)
            self._weights *= factors
            self._weights /= self._weights.sum()
        np.maximum(self._weights, np.finfo(np.float64).eps, out=self._weights)


class _Resample(NamedTuple):
    learner: Learner
    y: Array
    centred_y: Array  # from -1 to 1
    drawn: Array  # the rows of the resample, with repeats
    predictions: Array  # of the last tree, for every row
    set_leaf: int = 0  # the address of `_set_leaf`


@jit(inline=True)
def _write_statistics(resample: _Resample) -> None:
    """Write the gradients of the squared error at a prediction of 0, once for each draw of a row.

    A row that was not drawn adds nothing, but still finds its leaf.
    """
    statistics = resample.learner.statistics.common
    for row in range(len(statistics)):
        statistics[row, COUNT] = 0
    total_size = 1e-280
    for row in resample.drawn:
        statistics[unsigned(row), COUNT] += 1
        total_size += abs(resample.centred_y[unsigned(row)])
    scale = _CHANNEL_TOTAL / total_size
    for row in range(len(statistics)):
        count = statistics[row, COUNT]
        gradient = -resample.centred_y[row]
        size = round_to_whole(min(abs(gradient) * scale, _CHANNEL_TOTAL)) * count
        # Multiplying by a condition avoids a branch.
        statistics[row, POSITIVE_GRADIENT] = size * (gradient > 0)
        statistics[row, NEGATIVE_GRADIENT] = size * (gradient < 0)
        statistics[row, HESSIAN] = count


@jit()
def _set_leaf(resample: _Resample, worker: int, leaf: int) -> None:
    """Give a leaf the mean of its drawn rows, and store their number and their squared error.

    The mean is found as a step from one of the targets, which is exact if they are all equal.
    Halving the targets keeps their differences from overflowing.
    """
    learner = resample.learner
    y = resample.y
    node = learner.tree.leaves[leaf]
    record = learner.tree.nodes[node]
    rows = learner.partition.sample_indices[record.start : record.stop]
    counts = learner.statistics.common[:, COUNT]
    n_drawn = learner.tree.sums[node, COUNT]
    origin = 0.0
    for row in rows:
        if counts[row]:
            origin = y[row]
            break
    half_step = 0.0
    for row in rows:
        half_step += (y[row] / 2 - origin / 2) * (counts[row] * (1 / n_drawn))
    mean = origin + half_step + half_step
    squared_error = 0.0
    for row in rows:
        # That of an undrawn row is made 0 before it can overflow.
        residual = (y[row] / 2 - mean / 2) * min(counts[row], 1) * 2
        squared_error += counts[row] * residual * residual
    learner.buffer.leaf_values[leaf, 0] = mean
    learner.buffer.leaf_sizes[leaf] = n_drawn
    learner.buffer.leaf_sums[leaf, 0] = n_drawn
    learner.buffer.leaf_sums[leaf, 1] = squared_error


@jit()
def _fit_round(resample: _Resample, worker: int, n_rounds: int) -> None:
    learner = resample.learner
    _write_statistics(resample)
    call(learner.kernels.grow_tree, learner, 0, 0)
    if is_stopped(learner.tasks.team):
        return
    run(learner.tasks.team, resample.set_leaf, resample, learner.tree.counts[0].n_leaves)
    if is_stopped(learner.tasks.team):
        return
    leaf_values = learner.buffer.leaf_values
    leaf_of_row = learner.partition.leaf_of_row
    for row in range(leaf_of_row.size):
        resample.predictions[row] = leaf_values[leaf_of_row[row], 0]
    learner.buffer.counts[0].n_rounds = 1


class LeastSquares:
    """Grows least-squares trees, each on its own resample of the rows."""

    def __init__(self, training: TrainingRows, y: Array, limits: Limits, n_threads: int) -> None:
        statistics = allocate_gradient_statistics(len(y), has_unused_rows=True)
        shape = TreeShape(n_values=1, n_sums=2)
        learner = make_learner(training.table, statistics, NEWTON, limits, shape, n_threads)
        sample = y[:: len(y) // 1000 + 1]
        halves = y / 2 - np.median(sample / 2)
        with np.errstate(under="ignore"):
            centred_y = halves / (np.abs(halves).max() or 1)
        self._training = training
        drawn = np.empty(0, np.int64)
        resample = _Resample(learner, np.array(y), centred_y, drawn, np.empty(len(y)))
        self._resample = resample._replace(set_leaf=address_of(_set_leaf, resample))

    def grow(self, drawn: Array) -> tuple[Forest, Array]:
        """Give the tree for a resample of the rows, and what it predicts for all of them."""
        resample = self._resample._replace(drawn=drawn)
        ((forest, _),) = run_rounds(self._training, resample.learner, _fit_round, resample, 1)
        return forest, resample.predictions
