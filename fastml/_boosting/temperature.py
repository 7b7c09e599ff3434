"""Temperature scaling (Guo et al., 2017): probabilities are ``softmax(scores / T)``."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from ..kernels._runtime import Array, dense, is_sparse

_FOLDS = 4
_ENOUGH_ROWS = 2500  # to judge one number by
_RANGE = 1e-3, 1e150  # of a temperature
_CELLS_PER_BLOCK = 1 << 16
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Scored(NamedTuple):
    """Rows' scores, with a column for each class, their own classes and their weights."""

    scores: Array
    codes: Array
    weights: Array


def best_temperature(scored: Scored, start: float = 1.0) -> tuple[float, float]:
    """Give the temperature with the least log-loss, and that loss.

    The loss is convex in 1 / T. As in Platt's scaling, one row is taken to be wrong, so that a
    sample without errors does not ask for certainty.
    """
    gaps, own, shares = _gaps(scored)
    runner_up = np.partition(gaps, -2, axis=0)[-2]
    wanted = shares @ (own + runner_up / (effective_rows(scored.weights) + 2))
    (low, high), temperature = _RANGE, start
    for _ in range(100):
        with np.errstate(all="ignore"):
            scaled = gaps / temperature
            odds = np.exp(scaled)
            odds /= odds.sum(axis=0)
            means = np.einsum("cr,cr->r", odds, scaled)
            slope = shares @ means - wanted / temperature
            curvature = shares @ (np.einsum("cr,cr,cr->r", odds, scaled, scaled) - means**2)
            newton = temperature / (1 - slope / curvature)
        low, high = (temperature, high) if slope > 0 else (low, temperature)
        if abs(slope) <= 1e-3 * curvature or high < 1.001 * low:
            break
        halfway = np.clip(math.sqrt(low * high), temperature / 30, temperature * 30)
        temperature = float(newton if low < newton < high else halfway)
    return temperature, log_loss(scored, temperature)


def _gaps(scored: Scored) -> tuple[Array, Array, Array]:
    """Give the scores less each row's highest, class by class; its own class's; and its share."""
    gaps = np.array(scored.scores.T, order="C")
    gaps -= gaps.max(axis=0)
    shares = scored.weights / scored.weights.max()
    return gaps, gaps[scored.codes, np.arange(len(shares))], shares / shares.sum()


def log_loss(scored: Scored, temperature: float) -> float:
    """Give the mean loss at a temperature."""
    gaps, own, shares = _gaps(scored)
    with np.errstate(under="ignore"):
        return float(shares @ (np.log(np.exp(gaps / temperature).sum(axis=0)) - own / temperature))


def effective_rows(weights: Array) -> float:
    """Count rows: a weight above 1 repeats its row, but small weights do not make them fewer."""
    with np.errstate(over="ignore"):
        return max(float(weights.sum()), len(weights))


def _mixed(words: Array) -> Array:
    """Scramble 64-bit words, and leave 0 as it is."""
    words = (words ^ words >> np.uint64(32)) * _MIXER
    return words ^ words >> np.uint64(29)


def row_hashes(X: Any) -> Array:
    """Give equal rows equal numbers, whatever their dtype, and whether or not they are sparse."""
    salts = np.random.default_rng(0).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1

    def words(cells: Array) -> Array:
        values = np.add(cells, 0, dtype=np.float64)  # which turns minus zero into zero
        values[np.isnan(values)] = np.inf
        return _mixed(values.view(np.uint64))

    if is_sparse(X):
        sums = np.cumsum(np.append(np.uint64(0), words(X.data) * salts[X.indices]))
        return np.diff(sums[X.indptr])
    blocks = gen_batches(len(X), _CELLS_PER_BLOCK // X.shape[1] + 1)
    return np.concatenate([words(dense(X[block])) @ salts for block in blocks])


def folds(keys: Array, weights: Array) -> Iterator[Array]:
    """Mark a quarter of the rows at a time, until enough have been. Equal keys stay together."""
    numbers = _mixed(_mixed(keys.astype(np.uint64) + _MIXER)) % np.uint64(_FOLDS)
    for fold in range(_FOLDS):
        if fold * effective_rows(weights) >= _FOLDS * _ENOUGH_ROWS:
            return
        if 0 < np.count_nonzero(is_held := numbers == fold) < len(keys):
            yield is_held
