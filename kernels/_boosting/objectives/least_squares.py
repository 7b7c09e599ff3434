"""What AdaBoost.R2 needs: weighted resamples, and least-squares trees on them."""

from typing import NamedTuple

import numpy as np

from ..._runtime import Array, jit, unsigned
from ..._runtime.team import call
from ..forest import Forest
from ..learner.driver import Limits, make_job, play, statistics_for
from ..learner.gains import NEWTON
from ..learner.job import Job, fixed
from ..presort import Training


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

    def draw(self, rng: np.random.Generator) -> Array:
        """Draw as many rows as there are, by their weights."""
        return self._rows_at(rng.random(len(self._weights)))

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


class _State(NamedTuple):
    job: Job
    y: Array
    centred: Array  # from -1 to 1
    drawn: Array
    predictions: Array


@jit(inline=True)
def _describe_leaves(state: _State) -> None:
    """Give each leaf's mean as a step from one of its targets, which is exact if all are equal."""
    job, y = state.job, state.y
    for leaf in range(job.counts[0].n_leaves):
        node, counts = job.nodes[job.leaves[leaf]], job.statistics.dense[:, 3]
        rows, size = job.members[0, node.start : node.stop], job.totals[job.leaves[leaf], 3]
        origin = step = error = 0.0
        for row in rows:
            if counts[row]:
                origin = y[row]
                break
        for row in rows:
            step += (y[row] / 2 - origin / 2) * (counts[row] * (1 / size))
        job.log.outputs[leaf, 0] = mean = origin + step + step
        for row in rows:
            miss, state.predictions[row] = (y[row] / 2 - mean / 2) * min(counts[row], 1) * 2, mean
            error += counts[row] * miss * miss
        job.log.sizes[leaf], job.log.tallies[leaf, 0], job.log.tallies[leaf, 1] = size, size, error


@jit()
def _round(state: _State, worker: int, n_wanted: int) -> None:
    """A row that was not drawn adds nothing, but still finds its leaf."""
    job, dense, total = state.job, state.job.statistics.dense, 1e-280
    for row in range(len(dense)):
        dense[row, 3] = 0
    for row in state.drawn:
        dense[unsigned(row), 3] += 1
        total += abs(state.centred[unsigned(row)])
    for row in range(len(dense)):
        count, value = dense[row, 3], state.centred[row]
        units = fixed(min(abs(value) * (2.0**51 / total), 2.0**51)) * count
        dense[row, 0], dense[row, 1] = units * (value > 0), units * (value < 0)
        dense[row, 2] = count
    job.counts[0].n_leaves = 0
    call(job.steps.grow, job, 0, 0)
    _describe_leaves(state)
    job.counts[0].n_rounds = 1


class LeastSquares:
    """Grows least-squares trees, each on its own resample of the rows."""

    def __init__(self, training: Training, y: Array, limits: Limits, n_threads: int) -> None:
        job = make_job(
            training.table, statistics_for(len(y), 3, 0, True), NEWTON, limits, (1, 2, 0), n_threads
        )
        halves = y / 2 - np.median(y[:: len(y) // 1000 + 1] / 2)
        with np.errstate(under="ignore"):
            centred = halves / (np.abs(halves).max() or 1)
        self._training = training
        self._state = _State(job, np.array(y), centred, np.empty(0), np.empty(len(y)))

    def grow(self, drawn: Array) -> tuple[Forest, Array]:
        """Give the tree for a resample of the rows, and what it predicts for all of them."""
        ((forest, _),) = play(self._training, _round, self._state._replace(drawn=drawn), 1)
        return forest, self._state.predictions
