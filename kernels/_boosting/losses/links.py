"""Link functions, which relate a model's summed scores to what it predicts."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, jit, plain

_BOTH_SIGNS = np.array([1.0, -1.0])


class Targets(NamedTuple):
    """Targets in the standardized form that a loss sees."""

    y: Array
    offsets: Array  # the part of the starting scores that `y` has not absorbed
    unit: float  # a score that the loss sees as 1


class Link(NamedTuple):
    """A link function."""

    name: str
    is_for_classes: bool
    inverse: Callable[[Array], Array]  # from scores shaped (n_rows, n_scores) to predictions
    standardize: Callable[[Array, Array], Targets]  # takes the targets and the starting scores


def _first_score(scores: Array) -> Array:
    return scores[:, 0]


def _centre_and_scale(y: Array, starting_scores: Array) -> Targets:
    """Scale by a power of two, which rounds nothing. Halving first avoids an overflow."""
    halves = y / 2 - starting_scores / 2
    _, exponent = math.frexp(np.abs(halves).max())
    unit = math.ldexp(1, min(max(exponent, -1000), 1000))
    return Targets(halves / unit * 2, np.zeros(1), unit)


def _exp_of_first_score(scores: Array) -> Array:
    with np.errstate(under="ignore"):
        return np.exp(scores[:, 0])


def _relative_to_start(y: Array, starting_scores: Array) -> Targets:
    """Divide by the starting prediction. A hessian is then about 1, whatever the targets' unit."""
    return Targets(y / np.exp(starting_scores), np.zeros(1), 1.0)


@jit()
def _write_two_probabilities(log_odds: Array, probabilities: Array) -> None:
    for row in range(len(log_odds)):
        probabilities[row, 0] = 1 / (1 + math.exp(log_odds[row, 0]))
        probabilities[row, 1] = 1 / (1 + math.exp(-log_odds[row, 0]))


def _probabilities(scores: Array) -> Array:
    """Give each class a column. A single score is the log-odds of the second of two classes."""
    if scores.shape[1] == 1:
        probabilities = np.empty((len(scores), 2))
        _write_two_probabilities(plain(scores, np.float64), probabilities)
        return probabilities
    with np.errstate(over="ignore", under="ignore"):
        shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        return shares


def log_probabilities(scores: Array) -> Array:
    """Give the logarithms of a classifier's probabilities, which stay finite where those are 0."""
    with np.errstate(under="ignore"):
        if scores.shape[1] == 1:
            return -np.logaddexp(0, scores * _BOTH_SIGNS)
        below_highest = scores - scores.max(axis=1, keepdims=True)
        return below_highest - np.log(np.exp(below_highest).sum(axis=1, keepdims=True))


def _unchanged(y: Array, starting_scores: Array) -> Targets:
    return Targets(y, starting_scores, 1.0)


IDENTITY = Link("identity", False, _first_score, _centre_and_scale)
LOG = Link("log", False, _exp_of_first_score, _relative_to_start)
LOGIT = Link("logit", True, _probabilities, _unchanged)
LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT)}
