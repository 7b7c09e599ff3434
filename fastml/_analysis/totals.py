"""Running totals from which a loss is split into bias, variance and noise.

Predictions are added a batch of rounds at a time and then dropped, so memory does not grow with
the rounds times the points.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from ..kernels._analysis import add_class_counts, add_pairs
from ..kernels._runtime import Array, ceil_div, check_fits, plain
from .decomposition import Decomposition


class Totals(ABC):
    """Sums over the rounds for each point, and means over the points for each round.

    `truth` is each point's target under squared loss, and its row of class probabilities under
    0-1 loss.
    """

    # The rounds that make one observation of the variance: 2 where they come in pairs.
    rounds_per_observation: ClassVar[int] = 1

    def __init__(self, truth: Array, n_settings: int) -> None:
        self.is_squared_loss = truth.ndim == 1
        self.n_settings = n_settings
        self.shape = (len(truth), n_settings)
        self.n_observations = np.zeros(len(truth), np.int64)  # of each point
        self.noise_variance = 0.0  # under squared loss, for the caller to set if it is known
        self._truth = plain(truth.reshape(len(truth), -1), np.float64)
        self._mean_losses: list[Array] = []
        self._mean_variances: list[Array] = []

    @property
    @abstractmethod
    def terms_name(self) -> str:
        """The value of `BiasVariance.terms_`."""

    @abstractmethod
    def _accumulate(self, predictions: Array, is_scored: Array) -> tuple[Array, Array]:
        """Update each point's totals, and sum each observation's loss and variance over points."""

    @abstractmethod
    def _point_terms(self) -> tuple[Array, Array, Array | float]:
        """Give each point's bias, variance and noise."""

    def add(self, predictions: Array, is_scored: Array) -> None:
        """Add predictions of shape (n_rounds, n_points, n_settings), where `is_scored` is true."""
        losses, variances = self._accumulate(predictions, is_scored)
        is_observed = is_scored[:: self.rounds_per_observation]
        self.n_observations += is_observed.sum(axis=0)
        n_points = is_observed.sum(axis=1, keepdims=True)
        self._mean_losses.append(losses / n_points)
        self._mean_variances.append(variances / n_points)

    def round_up(self, n_rounds: int) -> int:
        """Round a number of rounds up to whole observations."""
        return ceil_div(n_rounds, self.rounds_per_observation) * self.rounds_per_observation

    def _mean_over_observations(self, sums: Array) -> Array:
        return sums / np.maximum(self.n_observations, 1)[:, np.newaxis]

    def per_point(self) -> Decomposition:
        """Give arrays of shape (n_points, n_settings), with NaN where no round predicted."""
        zero_or_nan = np.zeros(self.shape)
        zero_or_nan[self.n_observations == 0] = np.nan
        bias, variance, noise = (term + zero_or_nan for term in self._point_terms())
        return Decomposition(bias + variance + noise, bias, variance, noise)

    def per_observation(self) -> Decomposition:
        """Give arrays of shape (n_observations, n_settings), with the noise inside the bias."""
        loss = np.concatenate(self._mean_losses)
        variance = np.concatenate(self._mean_variances)
        return Decomposition(loss, loss - variance, variance, np.zeros_like(loss))

    def disagreement(self) -> Array:
        """Give, for each setting, how often two independent models predict different classes."""
        return 2 * np.nanmean(self.per_point().variance, axis=0)


class PairedTotals(Totals):
    """Takes the rounds in pairs whose training sets are independent, so no estimate is biased.

    The variance is half of a pair's mean squared difference. For classes it is half of the pair's
    rate of disagreement, and the terms are those of Kohavi and Wolpert (1996). For regression the
    targets are noisy observations, so `noise_variance` is taken out of the bias.
    """

    rounds_per_observation = 2

    def __init__(self, truth: Array, n_settings: int) -> None:
        super().__init__(truth, n_settings)
        self._loss_sums = np.zeros(self.shape)
        self._variance_sums = np.zeros(self.shape)

    @property
    def terms_name(self) -> str:
        """The value of `BiasVariance.terms_`."""
        return "squared" if self.is_squared_loss else "kohavi_wolpert"

    def _accumulate(self, predictions: Array, is_scored: Array) -> tuple[Array, Array]:
        pair_losses = np.zeros((len(predictions) // 2, self.n_settings))
        pair_variances = np.zeros_like(pair_losses)
        add_pairs(
            predictions,
            is_scored,
            self._truth,
            self.is_squared_loss,
            self._loss_sums,
            self._variance_sums,
            pair_losses,
            pair_variances,
        )
        return pair_losses, pair_variances

    def _point_terms(self) -> tuple[Array, Array, Array | float]:
        loss = self._mean_over_observations(self._loss_sums)
        variance = self._mean_over_observations(self._variance_sums)
        noise: Array | float = self.noise_variance
        if not self.is_squared_loss:
            noise = (1 - (self._truth**2).sum(axis=1, keepdims=True)) / 2
        return loss - variance - noise, variance, noise


class SquaredTotals(Totals):
    """Squared loss, with the variance taken around the mean prediction of all rounds.

    Where the noise is known, the targets are free of it, so `noise_variance` is added to the loss.
    """

    terms_name = "squared"

    def __init__(self, truth: Array, n_settings: int) -> None:
        super().__init__(truth, n_settings)
        self._means = np.zeros(self.shape)
        self._squared_deviations = np.zeros(self.shape)

    def _accumulate(self, predictions: Array, is_scored: Array) -> tuple[Array, Array]:
        losses = np.empty((len(predictions), self.n_settings))
        variances = np.empty_like(losses)
        counts = self.n_observations.copy()
        for round_, values in enumerate(predictions):
            counts += is_scored[round_]
            mask = is_scored[round_, :, np.newaxis]
            # Welford's update. A sum of squares would cancel where the mean is far from 0.
            deviations = (values - self._means) * mask
            self._means += deviations / np.maximum(counts, 1)[:, np.newaxis]
            squares = deviations * (values - self._means)
            self._squared_deviations += squares
            losses[round_] = ((values - self._truth) ** 2 * mask).sum(axis=0)
            variances[round_] = squares.sum(axis=0)
        return losses, variances

    def _point_terms(self) -> tuple[Array, Array, Array | float]:
        bias = (self._means - self._truth) ** 2
        return bias, self._mean_over_observations(self._squared_deviations), self.noise_variance


class DomingosTotals(Totals):
    """0-1 loss, decomposed as by Domingos (2000).

    A point's *main* class is the one that is predicted most often. With P the true probabilities,
    the noise is ``1 - max P``, the bias is ``max P - P[main]``, and the variance is the mean of
    ``P[main] - P[prediction]``. It is negative where a departure from the main class helps.
    """

    terms_name = "domingos"

    def __init__(self, truth: Array, n_settings: int) -> None:
        super().__init__(truth, n_settings)
        check_fits(4 * truth.size * n_settings, "A count for each point, setting and class")
        n_classes = truth.shape[1]
        self._class_counts = np.zeros((*self.shape, n_classes), np.int32)
        self._main_classes = np.zeros(self.shape, np.uint32)

    def _accumulate(self, predictions: Array, is_scored: Array) -> tuple[Array, Array]:
        n_right = np.zeros((len(predictions), self.n_settings))
        n_main_right = np.zeros_like(n_right)
        add_class_counts(
            predictions,
            is_scored,
            self._truth,
            self._class_counts,
            self._main_classes,
            n_right,
            n_main_right,
        )
        n_points = is_scored.sum(axis=1, keepdims=True)
        return n_points - n_right, n_main_right - n_right

    def _point_terms(self) -> tuple[Array, Array, Array | float]:
        best_accuracy = self._truth.max(axis=1, keepdims=True)
        main_accuracy = np.take_along_axis(self._truth, self._main_classes, axis=1)
        n_right = np.einsum("psc,pc->ps", self._class_counts, self._truth)
        accuracy = self._mean_over_observations(n_right)
        return best_accuracy - main_accuracy, main_accuracy - accuracy, 1 - best_accuracy

    def disagreement(self) -> Array:
        """Give, for each setting, how often a prediction differs from the main class."""
        agreement = self._mean_over_observations(self._class_counts.max(axis=2))
        return 1 - agreement[self.n_observations > 0].mean(axis=0)


def unpaired_totals(truth: Array, n_settings: int) -> Totals:
    """Choose the totals for rounds that do not come in pairs, by the kind of `truth`."""
    if truth.ndim == 1:
        return SquaredTotals(truth, n_settings)
    return DomingosTotals(truth, n_settings)
