"""Running totals that split a loss into bias, variance and noise, in memory that does not grow."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..kernels._analysis import tally_pairs, tally_rounds
from ..kernels._runtime import Array, check_fits, plain


class Decomposition(NamedTuple):
    """A value for the loss and for each of its terms.

    Attributes
    ----------
    loss, bias, variance, noise : float or ndarray
        Under squared loss, `bias` is the squared bias.
    """

    loss: Any
    bias: Any
    variance: Any
    noise: Any


def _squared_error_of_mean(values: Array, groups: Array | None = None) -> Array:
    """Values of one group count as one observation."""
    deviations = sums = values - values[:1] - (values - values[:1]).mean(axis=0)
    if groups is not None:
        codes = np.unique(groups, return_inverse=True)[1]
        sums = np.zeros((codes.max() + 1, *values.shape[1:]))
        np.add.at(sums, codes, deviations)
    return (sums**2).sum(axis=0) * len(sums) / max(len(sums) - 1, 1) / len(values) ** 2


class Totals(ABC):
    """Takes batches of predictions, shaped (rounds, points, settings).

    `truth` holds each point's target under squared loss, and otherwise its class probabilities.
    """

    rounds_at_once: ClassVar[int] = 1

    def __init__(self, truth: Array, n_settings: int) -> None:
        self.is_squared, self.shape = truth.ndim == 1, (len(truth), n_settings)
        self.n_scored = np.zeros(len(truth), np.int64)
        self.noise_inside = 0.0  # the noise that `truth` carries, which is moved out of the bias
        self.noise_outside = 0.0  # the noise that it lacks, which is added to the loss
        self._truth = plain(truth.reshape(len(truth), -1), np.float64)
        self._by_round: list[Array] = []

    @abstractmethod
    def _add(self, predictions: Array, scored: Array) -> Array:
        """Update the totals; sum each round's loss and variance, shaped (2, rounds, settings)."""

    @abstractmethod
    def _terms(self) -> tuple[Array, Array, Array]:
        """Give each point's bias, variance and noise."""

    def add(self, predictions: Array, scored: Array) -> None:
        """Take a batch of rounds, each of which predicted the points marked in `scored`."""
        sums, scored = self._add(predictions, scored), scored[:: self.rounds_at_once]
        sizes = scored.sum(axis=1)
        self.n_scored += scored.sum(axis=0)
        self._by_round.append(sums[:, sizes > 0] / sizes[sizes > 0, np.newaxis])

    def disagreement(self) -> Array:
        """Give the rate at which predicted classes differ, for each setting."""
        return 2 * np.nanmean(self.per_point().variance, axis=0)

    def per_point(self) -> Decomposition:
        """Give arrays shaped (points, settings), with NaN for a point that no round predicted."""
        unscored = np.where(self.n_scored, 0.0, np.nan)[:, np.newaxis] + np.zeros(self.shape)
        bias, variance, noise = (term + unscored for term in self._terms())
        return Decomposition(bias + variance + noise, bias, variance, noise)

    def by_round(self) -> Array:
        """Give the mean terms of each round or pair, shaped (4, rounds, settings)."""
        loss, variance = np.concatenate(self._by_round, axis=1)
        return np.array([loss, loss - variance, variance, np.zeros_like(loss)])

    def squared_errors(self, per_point: Decomposition, groups: Array | None = None) -> Array:
        """Add the sampling error of the points, which may have `groups`, to that of the rounds."""
        scored = self.n_scored > 0
        groups = None if groups is None else groups[scored]
        of_points = [_squared_error_of_mean(term[scored], groups) for term in per_point]
        return np.add(of_points, [_squared_error_of_mean(term) for term in self.by_round()])


class PairedTotals(Totals):
    """Takes rounds in pairs whose training sets are independent, which leaves no estimate biased.

    The variance is half of the pair's mean squared difference. For classes that is half of its
    rate of disagreement, and the terms are Kohavi and Wolpert's (1996).
    """

    rounds_at_once = 2

    def __init__(self, truth: Array, n_settings: int) -> None:
        super().__init__(truth, n_settings)
        self._sums = np.zeros((2, *self.shape))

    def _add(self, predictions: Array, scored: Array) -> Array:
        by_pair = np.zeros((2, len(scored) // 2, self.shape[1]))
        tally_pairs(predictions, scored, self._truth, self.is_squared, self._sums, by_pair)
        return by_pair

    def _terms(self) -> tuple[Array, Array, Array]:
        loss, variance = self._sums / np.maximum(self.n_scored, 1)[:, np.newaxis]
        noise: Array = np.asarray(self.noise_inside)
        if not self.is_squared:
            noise = (1 - (self._truth**2).sum(axis=1, keepdims=True)) / 2
        return loss - variance - noise, variance, noise + self.noise_outside


class SquaredTotals(Totals):
    """Squared loss, with the variance taken around the mean of all rounds."""

    def __init__(self, truth: Array, n_settings: int) -> None:
        super().__init__(truth, n_settings)
        self._means, self._squares = np.zeros(self.shape), np.zeros(self.shape)

    def _add(self, predictions: Array, scored: Array) -> Array:
        sums, counts = np.empty((2, len(scored), self.shape[1])), self.n_scored.copy()
        for r, (values, mask) in enumerate(zip(predictions, scored[..., np.newaxis], strict=True)):
            counts += mask[:, 0]
            step = (values - self._means) * mask  # Welford's update, which does not cancel
            self._means += step / np.maximum(counts, 1)[:, np.newaxis]
            squares = step * (values - self._means)
            self._squares += squares
            sums[:, r] = ((values - self._truth) ** 2 * mask).sum(axis=0), squares.sum(axis=0)
        return sums

    def _terms(self) -> tuple[Array, Array, Array]:
        bias = (self._means - self._truth) ** 2 - self.noise_inside
        variance = self._squares / np.maximum(self.n_scored, 1)[:, np.newaxis]
        return bias, variance, np.asarray(self.noise_inside + self.noise_outside)


class ZeroOneTotals(Totals):
    """Domingos's (2000) decomposition.

    With P the true probabilities, the noise is ``1 - max P``, the bias adds ``max P - P[main]``,
    and the variance adds the mean of ``P[main] - P[prediction]``: negative where straying from the
    main prediction helps.
    """

    def __init__(self, truth: Array, n_settings: int) -> None:
        super().__init__(truth, n_settings)
        check_fits(4 * truth.size * n_settings, "A count for each point, setting and class")
        self._counts = np.zeros((*self.shape, truth.shape[1]), np.int32)
        self._mains = np.zeros(self.shape, np.uint32)

    def _add(self, predictions: Array, scored: Array) -> Array:
        sums = np.zeros((2, len(scored), self.shape[1]))
        tally_rounds(predictions, scored, self._truth, self._counts, self._mains, sums)
        hits, main_hits = sums
        return np.stack([scored.sum(axis=1)[:, np.newaxis] - hits, main_hits - hits])

    def _terms(self) -> tuple[Array, Array, Array]:
        best = self._truth.max(axis=1, keepdims=True)
        main = np.take_along_axis(self._truth, self._mains, axis=1)
        hits = np.einsum("psc,pc->ps", self._counts, self._truth)
        return best - main, main - hits / np.maximum(self.n_scored, 1)[:, np.newaxis], 1 - best

    def disagreement(self) -> Array:
        """Give the rate at which a prediction differs from the main one, for each setting."""
        scored = self.n_scored > 0
        agreement = self._counts.max(axis=2)[scored] / self.n_scored[scored, np.newaxis]
        return 1 - agreement.mean(axis=0)


def between_halves(by_pair: Array, n_pairs: int) -> Array:
    """Estimate how much the terms vary from one data set to the next, as a squared error.

    Two halves of the rows, with so many pairs each, are independent data sets of half the size.
    The scatter within them is taken off, though never below half of what it leaves uncertain.
    """
    terms = by_pair.reshape(4, -1, 2, n_pairs, by_pair.shape[-1])
    between = terms.mean(axis=3).var(axis=2, ddof=1).mean(axis=1)
    within = terms.var(axis=3, ddof=1).mean(axis=(1, 2)) / n_pairs
    return np.maximum(between - within, within / np.sqrt(2 * terms.shape[1])) / 2


def totals_for(truth: Array, n_settings: int, *, paired: bool) -> Totals:
    """Choose the totals for a loss, and for rounds that come singly or in independent pairs."""
    singly = SquaredTotals if truth.ndim == 1 else ZeroOneTotals
    return PairedTotals(truth, n_settings) if paired else singly(truth, n_settings)
