"""Gradient boosting by Newton steps: log-loss, squared error, and the pinball loss of a quantile.

A row's *residual* is minus the loss's gradient, from which its hessian follows. A round grows a
tree for each column of the scores: one for each class, or one in all for two classes or a target.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, ceil_div, check_fits, jit, signed
from ..._runtime.sorting import sort
from ..._runtime.team import address_of, call, is_stopped, lead, run
from ..forest import Forest
from ..learner.driver import Limits, make_job, play, statistics_for
from ..learner.gains import NEWTON
from ..learner.grower import has_room, new_leaves
from ..learner.job import ROWS_PER_TASK, Job, fixed, n_blocks, rows_of, uniform
from ..presort import Training

_LONGEST_STEP = 10.0  # in log-odds. Where a class is rare, Newton's overshoots and never recovers
_DIVERGED = 1e100
_LN2 = 0.693147180369123816490, 1.90821492927058770002e-10  # the first has few bits
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(21, 0, -2))
_TREE = np.dtype([("round", "i8"), ("column", "i8"), ("seed", "i8"), ("scales", "f8", 2)])


class Settings(NamedTuple):
    """How to step."""

    learning_rate: float
    penalty: float
    subsample: float
    alpha: float  # the quantile
    tie: float  # and the residual of a row that is met exactly
    seed: int


class _State(NamedTuple):
    job: Job
    y: Array  # targets less the baseline, or class numbers
    weights: Array
    baseline: Array  # of each column, for classes
    scores: Array  # (columns, rows) what the trees have added
    residuals: Array  # likewise
    sums: Array  # (blocks, columns, 3) of the residuals' sizes, the hessians and the loss
    spare: Array  # (2, rows) to work in. A loss leaves each row's in the first
    tree: Array  # one record, of the tree in hand
    settings: Settings
    kernels: tuple[int, int, int, int]  # a loss, `_quantize`, a rule for leaves, and `_step`


@jit(inline=True)
def _hessian(state: _State, residual: float) -> float:
    size = abs(residual)
    return size * (1 - size) + 1e-16 if state.baseline.size else 1.0


@jit(internal=True, fastmath={"reassoc"})
def _add_up(state: _State, task: int) -> None:
    span, loss = rows_of(state.job, task), 0.0
    weights, losses, sums = state.weights[span], state.spare[0, span], state.sums[task]
    for i in range(weights.size):
        loss += weights[i] * losses[i]
    for column in range(len(sums)):
        residuals, sizes, hessians = state.residuals[column, span], 0.0, 0.0
        for i in range(weights.size):
            sizes += weights[i] * abs(residuals[i])
            hessians += weights[i] * _hessian(state, residuals[i])
        sums[column, 0], sums[column, 1], sums[column, 2] = sizes, hessians, loss


@jit(inline=True)
def _exp(x: float) -> float:
    """Give e to a power that is not positive. Unlike the C library's, it vectorises."""
    x = x if x > -600 else -600.0
    twos = np.rint(x * (1 / math.log(2)))
    rest, series = x - twos * _LN2[0] - twos * _LN2[1], 0.0
    for factor in _EXP_SERIES:
        series = series * rest + factor
    return series * signed(fixed(twos + 1023) << 52).view(np.float64)


@jit(inline=True)
def _log1p(x: float) -> float:
    """Do likewise from 0 to 1, to eleven digits."""
    ratio, series = x / (2 + x), 0.0
    for factor in _LOG_SERIES:
        series = series * (ratio * ratio) + factor
    return series * ratio


@jit()
def _logistic(state: _State, worker: int, task: int) -> None:
    span, baseline = rows_of(state.job, task), state.baseline[0]
    y, scores, residuals = state.y[span], state.scores[0, span], state.residuals[0, span]
    losses = state.spare[0, span]
    for i in range(y.size):
        margin = (2 * y[i] - 1) * (scores[i] + baseline)
        odds = _exp(-abs(margin))
        residuals[i] = (2 * y[i] - 1) * (odds if margin > 0 else 1.0) / (1 + odds)
        losses[i] = _log1p(odds) + (0.0 if margin > 0 else -margin)
    _add_up(state, task)


@jit()
def _softmax(state: _State, worker: int, task: int) -> None:
    span, baseline = rows_of(state.job, task), state.baseline
    y, peaks, totals = state.y[span], state.spare[0, span], state.spare[1, span]
    for c in range(baseline.size):
        scores, offset = state.scores[c, span], baseline[c]
        for i in range(y.size):
            peaks[i] = peaks[i] if c and peaks[i] > scores[i] + offset else scores[i] + offset
    for c in range(baseline.size):
        scores, shares, offset = state.scores[c, span], state.residuals[c, span], baseline[c]
        for i in range(y.size):
            shares[i] = _exp(scores[i] + offset - peaks[i])
            totals[i] = shares[i] + (totals[i] if c else 0.0)
    for c in range(baseline.size):
        residuals = state.residuals[c, span]
        for i in range(y.size):
            residuals[i] = (y[i] == c) - residuals[i] / totals[i]
    for i in range(y.size):
        own = state.scores[int(y[i]), span.start + i] + baseline[int(y[i])]
        peaks[i] += math.log(totals[i]) - own  # which is the loss
    _add_up(state, task)


@jit()
def _squared(state: _State, worker: int, task: int) -> None:
    span = rows_of(state.job, task)
    for row in range(span.start, span.stop):
        state.residuals[0, row] = miss = state.y[row] - state.scores[0, row]
        state.spare[0, row] = miss * miss
    _add_up(state, task)


@jit()
def _pinball(state: _State, worker: int, task: int) -> None:
    span, settings = rows_of(state.job, task), state.settings
    for row in range(span.start, span.stop):
        miss = state.y[row] - state.scores[0, row]
        state.residuals[0, row] = slope = settings.alpha - (miss < 0) if miss else settings.tie
        state.spare[0, row] = miss * slope
    _add_up(state, task)


@jit()
def _quantize(state: _State, worker: int, task: int) -> None:
    """A row that is not drawn adds nothing, but still finds its leaf."""
    span, tree, share = rows_of(state.job, task), state.tree[0], state.settings.subsample
    residuals, dense = state.residuals[tree.column, span], state.job.statistics.dense[span]
    weights, seed = state.weights[span], tree.seed
    scale, hessian_scale = tree.scales[0], tree.scales[1]
    for i in range(weights.size):
        count = share == 1 or uniform(seed, span.start + i) < share
        units = fixed(weights[i] * abs(residuals[i]) * scale) * count
        dense[i, 0], dense[i, 1] = units * (residuals[i] > 0), units * (residuals[i] < 0)
        hessian = weights[i] * _hessian(state, residuals[i])
        dense[i, 2] = (fixed(hessian * hessian_scale) + 1) * count
        dense[i, 3] = count


@jit(inline=True)
def _newton_steps(state: _State) -> None:
    job, scales, rate = state.job, state.tree[0].scales, state.settings.learning_rate
    log, first = job.log, new_leaves(job).start
    longest = _LONGEST_STEP * max(rate, 1.0) if state.baseline.size else _DIVERGED
    for leaf in range(job.counts[0].n_leaves):
        total = job.totals[job.leaves[leaf]]
        hessian = total[2] / scales[1]
        step = (
            rate * (total[0] - total[1]) / scales[0] / (hessian + state.settings.penalty + 1e-300)
        )
        log.outputs[first + leaf, 0] = min(max(step, -longest), longest)
        log.sizes[first + leaf] = total[3]
        log.tallies[first + leaf, 0], log.tallies[first + leaf, 1] = hessian, 0.0


@jit()
def _quantile_step(state: _State, worker: int, leaf: int) -> None:
    """The pinball loss has no curvature, so a leaf moves towards the quantile of its misses."""
    job, node, count, total = state.job, state.job.nodes[state.job.leaves[leaf]], 0, 0.0
    misses, weights = state.spare[0, node.start :], state.spare[1, node.start :]
    for row in job.members[0, node.start : node.stop]:
        if job.statistics.dense[row, 3]:
            misses[count], weights[count] = state.y[row] - state.scores[0, row], state.weights[row]
            count, total = count + 1, total + state.weights[row]
    sort(misses[:count], weights[:count])
    rest = state.settings.alpha * total * (1 - 1e-14)
    for i in range(count):
        if (rest := rest - weights[i]) <= 0 or i + 1 == count:
            step = state.settings.learning_rate * misses[i]
            job.log.outputs[new_leaves(job).start + leaf, 0] = min(max(step, -_DIVERGED), _DIVERGED)
            return


@jit()
def _step(state: _State, worker: int, task: int) -> None:
    job, span = state.job, rows_of(state.job, task)
    scores, owners = state.scores[state.tree[0].column, span], job.owners[span]
    outputs, leaf_of = job.log.outputs[new_leaves(job)], job.leaf_of
    for i in range(scores.size):
        scores[i] += outputs[leaf_of[owners[i]], 0]


@jit(internal=True)
def _total(state: _State, column: int, part: int) -> float:
    total = 0.0
    for block in range(len(state.sums)):
        total += state.sums[block, column, part]
    return total


@jit()
def _evaluate(state: _State, worker: int, _: int) -> None:
    run(state.job.team, state.kernels[0], state, n_blocks(state.job))


@jit()
def _rounds(state: _State, worker: int, n_wanted: int) -> None:
    job, counts, tree, team = state.job, state.job.counts[0], state.tree[0], state.job.team
    loss, quantize, leaf_rule, step = state.kernels
    while counts.n_rounds < n_wanted and has_room(job, len(state.scores)):
        if not _total(state, signed(0), signed(2)) < _DIVERGED:
            return
        tree.seed = state.settings.seed + (tree.round << 32)
        for column in range(len(state.scores)):
            tree.column = column
            for part in range(2):
                tree.scales[part] = 2.0**51 / max(_total(state, tree.column, part), 1e-250)
            counts.penalty = min(state.settings.penalty * tree.scales[1], 1e50)
            run(team, quantize, state, n_blocks(job))
            call(job.steps.grow, job, 0, int(uniform(~tree.seed, tree.column) * 2.0**53))
            if is_stopped(team):
                return
            _newton_steps(state)
            run(team, leaf_rule, state, counts.n_leaves * (leaf_rule != 0))
            run(team, step, state, n_blocks(job))
        run(team, loss, state, n_blocks(job))
        job.log.outcomes[counts.n_rounds, 0] = _total(state, signed(0), signed(2))
        counts.n_rounds, tree.round = counts.n_rounds + 1, tree.round + 1


class GradientBooster:
    """Boosts trees. The `targets` are y, weights and a baseline, as `_State` holds them."""

    def __init__(
        self,
        training: Training,
        loss: str,
        targets: tuple[Array, Array, Array],
        n_columns: int,
        settings: Settings,
        limits: Limits,
        n_threads: int,
    ) -> None:
        n_rows = training.table.n_rows
        check_fits(16 * n_rows * n_columns, "A score for each row and class")
        statistics, is_quantile = statistics_for(n_rows, 3, 0, True), loss == "quantile"
        job = make_job(training.table, statistics, NEWTON, limits, (1, 2, 1), n_threads, n_columns)
        y, weights, baseline = (np.array(each, np.float64) for each in targets)
        sums = np.empty((ceil_div(n_rows, ROWS_PER_TASK), n_columns, 3))
        scores, residuals = np.zeros((2, n_columns, n_rows))
        work = scores, residuals, sums, np.empty((2, n_rows))
        state = _State(job, y, weights, baseline, *work, np.zeros(1, _TREE), settings, (0, 0, 0, 0))
        losses = {"log_loss": _softmax if n_columns > 1 else _logistic, "squared_error": _squared}
        kernels = (
            address_of(losses.get(loss, _pinball), state),
            address_of(_quantize, state),
            address_of(_quantile_step, state) if is_quantile else 0,
            address_of(_step, state),
        )
        self._training, self._state = training, state._replace(kernels=kernels)
        self._weight = weights.sum()
        self.constant_loss = self.resume(state.scores, 0)

    def resume(self, scores: Array, n_played: int) -> float:
        """Go on from the scores that so many rounds have left, and give their mean loss."""
        state = self._state
        state.scores[:], state.tree["round"] = scores, n_played
        lead(state.job.team, _evaluate, state, 0, is_long=False)
        return float(state.sums[:, 0, 2].sum() / self._weight)

    def rounds(self, n_rounds: int) -> Iterator[tuple[Forest, Array]]:
        """Yield trees with the mean loss after each round. They end early if it diverges."""
        batches = play(self._training, _rounds, self._state, n_rounds, len(self._state.scores))
        return ((forest, losses / self._weight) for forest, losses in batches)
