"""AdaBoost for classes: from a tree to its vote, and on to the next round's weights.

A weight's fate depends only on its *cell*, ``[leaf, class]``, which is also the leaf's tally.
AdaBoost.MH has a weight for each row and class, whose cell is ``[leaf, is_own_class, class]``.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, ceil_div, check_fits, jit, signed, unsigned
from ..._runtime.team import address_of, call, is_stopped, run
from ..forest import Forest
from ..learner import gains
from ..learner.driver import Limits, make_job, play, statistics_for
from ..learner.grower import has_room, new_leaves
from ..learner.job import ROWS_PER_TASK, Job, fixed, n_blocks, rows_of, unpacked
from ..presort import Training

_CHANCE_MARGIN = 1e-9
_EPSILON = float(np.finfo(np.float64).eps)  # stands in for an error of 0, to keep votes finite
_SMALLEST_WEIGHT = 1e-300  # no row drops out for good, and none turns subnormal and slow
_LARGEST_EXPONENT = 700.0
_HEADROOM_BITS = 3
_LARGEST_LOG_WEIGHT = 40.0  # of all the rows, beyond which the weights are brought back to 1
_PROGRESS = np.dtype([("weight", "f8"), ("total_vote", "f8"), ("is_over", "i8")])


class _State(NamedTuple):
    job: Job
    labels: Array  # uint32
    weights: Array  # (n_rows, 1), or (n_rows, n_classes) for AdaBoost.MH
    factors: Array  # for each cell; at first their logarithms
    sums: Array  # of the weights in each block of rows
    progress: Array  # one record
    n_classes: int
    learning_rate: float
    smoothing: float
    kernels: tuple[int, int, int]  # the addresses of `_quantize`, of a rule and of `_reweight`


def initial_weights(sample_weight: Array, n_columns: int = 1) -> Array:
    """Spread a total weight of 1 in proportion to `sample_weight`."""
    weights = np.repeat(sample_weight[:, np.newaxis], n_columns, axis=1)
    weights /= weights.max()  # first, so that the sum cannot overflow
    weights /= weights.sum()
    return weights


@jit()
def discrete_vote(error: float, n_classes: int, learning_rate: float, total_vote: float) -> float:
    """Give SAMME's vote, which is 2 alpha: none at chance, and if perfect more than all so far."""
    if error > 0 and error >= 1 - 1 / n_classes - _CHANCE_MARGIN:
        return 0.0
    odds = (1 - error) / max(error, _EPSILON) * max(n_classes - 1, 1)
    return learning_rate * math.log(odds) + (total_vote if error == 0 else 0.0)


@jit()
def _quantize(state: _State, worker: int, task: int) -> None:
    """Each weight gets 1 unit more, so that no row counts as none.

    The scale moves in wide steps, so a weight that did not change mostly keeps its units.
    """
    statistics, span = state.job.statistics, rows_of(state.job, task)
    labels, weights, single = state.labels[span], state.weights[span], statistics.single[span]
    shift, dense = statistics.shift, statistics.dense[span]
    headroom = math.floor(math.log2(state.progress[0].weight) / _HEADROOM_BITS + 1) * _HEADROOM_BITS
    scale, changes = math.ldexp(0.99, shift - 1 - headroom), statistics.changes[span]
    for i in range(changes.size):
        changes[i] = fixed(weights.flat[i] * scale) + 1 - unpacked(single[i], shift)[0]
    if weights.shape[1] == 1:
        for i in range(labels.size):
            single[i] = fixed(weights.flat[i] * scale) + 1 | signed(labels[i]) << shift
        return
    for i in range(labels.size):
        for c in range(weights.shape[1]):
            dense[i, c] = fixed(weights[i, c] * scale) + 1
        single[i] = dense[i, labels[i]] | signed(labels[i]) << shift


@jit(fastmath={"reassoc"})
def _reweight(state: _State, worker: int, task: int) -> None:
    span, leaf_of, factors, total = rows_of(state.job, task), state.job.leaf_of, state.factors, 0.0
    labels, weights, owners = state.labels[span], state.weights[span], state.job.owners[span]
    n_columns = weights.shape[1]
    for i in range(labels.size if n_columns == 1 else 0):
        weight = weights.flat[i] * factors[leaf_of[owners[i]], labels[i]]
        weights.flat[i] = weight = weight if weight > _SMALLEST_WEIGHT else _SMALLEST_WEIGHT
        total += weight
    for i in range(labels.size if n_columns > 1 else 0):
        row, of_leaf = weights[i], factors[leaf_of[owners[i]]]
        own = max(row[labels[i]] * of_leaf[unsigned(n_columns) + labels[i]], _SMALLEST_WEIGHT)
        for c in range(n_columns):
            weight = row[c] * of_leaf[c]
            row[c] = weight if weight > _SMALLEST_WEIGHT else _SMALLEST_WEIGHT
        row[labels[i]] = own
        for c in range(n_columns):
            total += row[c]
    state.sums[task] = total


@jit()
def _discrete(state: _State, worker: int, number: int) -> None:
    """Give each leaf its heaviest class, and the tree its vote."""
    job, wrong, total = state.job, 0.0, 0.0
    tallies, outputs = job.log.tallies[new_leaves(job)], job.log.outputs[new_leaves(job)]
    for leaf in range(len(tallies)):
        weights, most, weight, majority = tallies[leaf], 0.0, 0.0, 0
        for c in range(weights.size):
            most, weight = max(most, weights[c]), weight + weights[c]
        while weights[majority] < most - gains.TOLERANCE * (1.0 if job.max_depth == 1 else weight):
            majority += 1
        outputs[leaf, 0], total = majority, total + weight
        for c in range(weights.size):
            wrong += weights[c] * (c != majority)
    progress, outcome = state.progress[0], job.log.outcomes[number]
    vote = discrete_vote(wrong / total, state.n_classes, state.learning_rate, progress.total_vote)
    outcome[0], outcome[1], progress.total_vote = vote, wrong / total, progress.total_vote + vote
    for leaf in range(len(tallies)):
        for c in range(tallies.shape[1]):
            state.factors[leaf, c] = -vote / 2 if c == outputs[leaf, 0] else vote / 2


@jit()
def _real(state: _State, worker: int, number: int) -> None:
    """Give each leaf Schapire and Singer's votes. The tree's own is the learning rate."""
    job, error, rate = state.job, 0.0, state.learning_rate
    tallies, outputs = job.log.tallies[new_leaves(job)], job.log.outputs[new_leaves(job)]
    n_outputs = outputs.shape[1]
    for leaf in range(len(tallies)):
        for c in range(n_outputs):
            error += min(tallies[leaf, c], tallies[leaf, n_outputs + c])
    smoothing = state.smoothing if error else min(state.smoothing, _EPSILON)
    for leaf in range(len(tallies)):
        for c in range(n_outputs):
            against = tallies[leaf, c] + smoothing
            in_favour = tallies[leaf, n_outputs + c] + smoothing
            outputs[leaf, c] = vote = (math.log(in_favour) - math.log(against)) / 2
            state.factors[leaf, c], state.factors[leaf, n_outputs + c] = rate * vote, -rate * vote
    outcome = job.log.outcomes[number]
    outcome[0], outcome[1] = rate if error < 0.5 - _CHANCE_MARGIN else 0.0, error


@jit(inline=True)
def _tally(job: Job) -> None:
    """Read the leaves' cells from their sums."""
    tallies, statistics = job.log.tallies[new_leaves(job)], job.statistics
    unit, width, n_paired = 1 / job.nodes[0].weight, statistics.dense.shape[1], statistics.n_dense
    for leaf in range(len(tallies)):
        total = job.totals[job.leaves[leaf]]
        for c in range(statistics.n_channels - width):
            tallies[leaf, n_paired + c] = total[width + c] * unit
        for c in range(n_paired):
            tallies[leaf, c] = (total[c] - total[width + c]) * unit


@jit(inline=True)
def _update(state: _State) -> float:
    """Multiply each weight by e to its cell's exponent, up to a common factor, and give Z.

    Where it can, that factor leaves the rows of the lowest exponent as they are.
    """
    job, progress, lowest, highest, total = state.job, state.progress[0], math.inf, -math.inf, 0.0
    tallies, factors, before = job.log.tallies[new_leaves(job)], state.factors, progress.weight
    for cell in range(tallies.size):
        if tallies.flat[cell]:
            lowest, highest = min(lowest, factors.flat[cell]), max(highest, factors.flat[cell])
    is_safe = before >= 0.5 and math.log(before) + highest - lowest < _LARGEST_LOG_WEIGHT
    shift, unit = (lowest, 1.0) if is_safe else (highest, before)
    for cell in range(tallies.size):
        factors.flat[cell] = math.exp(min(factors.flat[cell], highest) - shift) / unit
    run(job.team, state.kernels[2], state, n_blocks(job))
    for block in range(state.sums.size):
        total += state.sums[block]
    progress.weight = max(total, 1e-280)
    return math.exp(min(shift + math.log(total * (unit / before)), _LARGEST_EXPONENT))


@jit()
def _rounds(state: _State, worker: int, n_wanted: int) -> None:
    job, counts, progress = state.job, state.job.counts[0], state.progress[0]
    while counts.n_rounds < n_wanted and not progress.is_over and has_room(job, signed(1)):
        run(job.team, state.kernels[0], state, n_blocks(job))
        call(job.steps.grow, job, 0, 0)
        if is_stopped(job.team):
            return
        _tally(job)
        call(state.kernels[1], state, 0, counts.n_rounds)
        outcome = job.log.outcomes[counts.n_rounds]
        outcome[2], progress.is_over = _update(state), not (outcome[0] > 0 and outcome[1] > 0)
        counts.n_rounds += 1


class AdaBooster:
    """Boosts trees on rows whose classes are numbered from 0. A `criterion` of None is "real"."""

    def __init__(
        self,
        training: Training,
        codes: Array,
        sample_weight: Array,
        criterion: str | None,
        learning_rate: float,
        limits: Limits,
        n_threads: int,
        copies: Array | int = 1,
    ) -> None:
        n_rows, n_classes, largest = len(codes), int(codes.max()) + 1, float(sample_weight.max())
        n_paired = n_classes if criterion is None and n_classes > 2 else 0
        check_fits(16 * n_rows * n_paired, "A weight for each row and class")
        is_counted, is_dense = limits.min_leaf > 1, training.table.codes.size > 0
        # A discrete round changes only the rows that it missed: with two classes, under half.
        has_changes = bool(criterion) and n_classes == 2 and is_dense and not is_counted
        statistics = statistics_for(n_rows, n_paired, max(n_classes, 2), is_counted, has_changes)
        if statistics.is_counted:
            statistics.dense[:, -1] = copies
        gain = {
            "error": (gains.ERROR, gains.CLASS_ERROR),
            "gini": (gains.GINI, gains.CLASS_GINI),
            None: (gains.NORMALIZER, gains.NORMALIZERS),
        }[criterion][n_classes > 2]
        widths = n_paired or 1, n_paired + max(n_classes, 2), 3
        job = make_job(training.table, statistics, gain, limits, widths, n_threads)
        # A weight above 1 repeats its row, but small weights do not make the rows fewer.
        n_repeated = max(largest * float((sample_weight / largest).sum()), n_rows)
        state = _State(
            job,
            codes.astype(np.uint32),
            initial_weights(sample_weight, n_paired or 1),
            np.empty((len(job.leaves), widths[1])),
            np.empty(ceil_div(n_rows, ROWS_PER_TASK)),
            np.array([(1, 0, False)], _PROGRESS),
            n_classes,
            float(learning_rate),
            max(1 / (n_classes * n_repeated), 1e-300),
            (0, 0, 0),
        )
        steps = _quantize, _discrete if criterion else _real, _reweight
        self._training = training
        self._state = state._replace(kernels=tuple(address_of(step, state) for step in steps))  # type: ignore[arg-type]

    def resume(self, scores: Array, total_vote: float) -> None:
        """Set the weights to what earlier rounds, with these scores of the rows, made of them."""
        resume(self._state.weights, self._state.labels, scores)
        self._state.progress["total_vote"] = total_vote

    def rounds(self, n_rounds: int) -> Iterator[tuple[Forest, Array]]:
        """Yield trees with the vote, the error and Z of each. One at chance has no vote."""
        return play(self._training, _rounds, self._state, n_rounds)


def resume(weights: Array, labels: Array, scores: Array) -> None:
    """Multiply weights as the rounds did that gave the rows these scores, and normalise them."""
    is_own = labels[:, np.newaxis] == np.arange(labels.max() + 1)
    if scores.shape[1] == weights.shape[1]:
        exponents = np.where(is_own[:, -weights.shape[1] :], -scores, scores) / 2
    else:
        exponents = -scores[is_own][:, np.newaxis]
    reweight(weights, exponents)


def reweight(weights: Array, exponents: Array) -> float:
    """Multiply weights by e to some exponents, normalise them, and give Z."""
    with np.errstate(under="ignore"):
        weights *= np.exp(exponents - exponents.max())
        total = weights.sum()
        weights[:] = np.maximum(weights / total, _SMALLEST_WEIGHT)
    return math.exp(min(exponents.max() + math.log(total), _LARGEST_EXPONENT))
