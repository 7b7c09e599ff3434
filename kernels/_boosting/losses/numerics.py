"""Means, quantiles and elementary functions that several losses need."""

import math

import numpy as np

from ..._runtime import Array, jit, signed
from ..._runtime.sorting import sort
from ..learner.statistics import round_to_whole

_LN2_HIGH = 0.693147180369123816490  # it has so few bits that its multiples are exact
_LN2_LOW = 1.90821492927058770002e-10  # the rest of log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


def weighted_mean(y: Array, weights: Array) -> float:
    """Give a mean that never overflows, and is exact if all the values are equal."""
    shares = weights / weights.max()
    return float(y[0] + 2 * np.sum((y / 2 - y[0] / 2) * (shares / shares.sum())))


def repeat_counts(weights: Array) -> Array:
    """Say how many rows each weight stands for. Small weights do not make the rows fewer."""
    shares = weights / weights.max()
    return shares * max(min(weights.max(), 1e100), len(weights) / shares.sum())


def interpolated_quantile(y: Array, weights: Array, alpha: float) -> float:
    """Give what ``np.quantile`` would give for rows that are repeated by their weights."""
    order = np.argsort(y)
    counts = repeat_counts(weights)
    position = alpha * (counts.sum() - 1)
    neighbours = np.searchsorted(counts[order].cumsum(), np.floor(position) + np.array([0.5, 1.5]))
    below, above = y[order[neighbours.clip(max=len(y) - 1)]]
    return float(below + 2 * (position % 1 * (above / 2 - below / 2)))


@jit(internal=True)
def lowest_quantile(values: Array, weights: Array, alpha: float) -> float:
    """Give the lowest value at which the running weight reaches a share. It sorts both arrays."""
    total = 0.0
    for weight in weights:
        total += weight
    sort(values, weights)
    remaining = alpha * total * (1 - 1e-14)  # so that rounding cannot pass an exact share
    for i in range(values.size):
        remaining -= weights[i]
        if remaining <= 0:
            return values[i]
    return values[-1]


@jit(inline=True)
def fast_exp(x: float) -> float:
    """Give ``exp(x)`` for x up to 700. A loop that calls the C library's does not vectorise."""
    x = x if x > -600 else -600.0
    exponent = np.rint(x * (1 / math.log(2)))
    rest = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    power_of_two = signed(round_to_whole(exponent + 1023) << 52).view(np.float64)
    return series * power_of_two


@jit(inline=True)
def fast_log1p(x: float) -> float:
    """Give ``log(1 + x)`` for x from 0 to 1, to eleven digits, as ``2 atanh(x / (2 + x))``."""
    ratio = x / (2 + x)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return series * ratio
