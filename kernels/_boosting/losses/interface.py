"""What a loss must provide, and the arrays that its kernels work on.

A *score* here is a model's raw prediction: the sum of its trees, before the link is undone.

`check_targets`, `starting_scores` and `parameters` get the targets as the user gave them. The
kernels and `held_out_loss` get them *standardized* by the loss's link, and so need not guard
against huge or tiny numbers. With the identity link, for example, `y` has the starting score
subtracted and is scaled to about 1, and the scores start from 0.

`l2_regularization` is added to sums of hessians, so a constant factor in a loss changes its effect.
For regression, choose the factor that makes a typical row's hessian 1.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from ..._runtime import Array
from .links import Link

LOSSES: dict[str, type["Loss"]] = {}  # by name. Every subclass of `Loss` that has one adds itself


class LossData(NamedTuple):
    """The training rows, as a loss's kernels see them. All the arrays are float64."""

    y: Array  # (n_rows,) standardized targets, or the numbers of the classes
    weights: Array  # (n_rows,) the booster applies them to the gradients, hessians and losses
    scores: Array  # (n_scores, n_rows) what the trees have added so far
    offsets: Array  # (n_scores,) the starting scores of a classifier. For regression they are 0
    parameters: Array  # from `Loss.parameters`
    # The kernel `gradients` writes these three.
    gradients: Array  # (n_scores, n_rows) the derivative of each row's loss by each score
    hessians: Array  # (n_scores, n_rows) the second derivative, or a stand-in. Never negative
    # (n_rows,) 0 for a perfect prediction, since scores are reported as shares of a constant's
    # loss.
    losses: Array
    # The input of the kernel `leaf_value`. The other kernels may use their rows of these freely.
    residuals: Array  # (n_rows,) y less the score
    residual_weights: Array  # (n_rows,)


class LossKernels(NamedTuple):
    """A loss's compiled functions. Each is decorated with ``@jit()``.

    All take ``(data: LossData, start: int, stop: int)``. They check no bounds, and can neither
    allocate nor raise, so they are written as loops over single numbers.
    """

    # Writes the gradients, hessians and losses of the rows from `start` to `stop`. Many threads
    # call it at once, on different rows.
    gradients: Callable[[LossData, int, int], None]
    # Returns the best value for a leaf, before the learning rate. The leaf's rows are those in
    # ``data.residuals[start:stop]``, which it may reorder. Without it, a leaf takes the Newton
    # step -G / (H + λ). That suits a smooth loss. Give this kernel if the true hessian is often
    # zero, as for a quantile. Its result is neither shrunk by λ nor limited by `max_newton_step`.
    leaf_value: Callable[[LossData, int, int], float] | None = None
    # Runs once before `gradients` in each round, on all the rows, and may change the parameters.
    start_round: Callable[[LossData, int, int], None] | None = None


class Loss(ABC):
    """A loss for gradient boosting.

    `alpha` is the estimator's parameter of that name, between 0 and 1. It is the only setting that
    users can give a loss. One with another range needs a new parameter of the estimator.
    """

    name: ClassVar[str]  # what users pass as ``loss=``
    link: ClassVar[Link]  # which also says whether the loss is for regression or for classes
    # Where hessians can come close to zero, a full Newton step may overshoot and never recover.
    # This limits a leaf's value after the learning rate, in standardized scores. If the rate is
    # above 1, the limit is that many times as high.
    max_newton_step: ClassVar[float] = math.inf
    # If not, a category is described to the trees by its targets' ranks, and not by their mean.
    predicts_mean: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):  # a base class that several losses share
            return
        if cls.name in LOSSES:
            raise TypeError(f"Two losses are named {cls.name!r}. Give {cls.__name__} its own name.")
        LOSSES[cls.name] = cls

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha

    def quantile_to_cover(self) -> float | None:
        """Give the share of new targets that should lie below the prediction, if there is one."""
        return None

    def check_targets(self, y: Array) -> None:  # noqa: B027, since most losses take any target
        """Raise ValueError if the loss is not defined for some of these finite targets."""

    @abstractmethod
    def starting_scores(self, y: Array, weights: Array) -> Array:
        """Give the best constant scores, shaped (n_scores,), for targets not yet standardized."""

    def parameters(self, y: Array, weights: Array) -> Sequence[float]:
        """Give any numbers that the kernels need, from targets not yet standardized."""
        return ()

    @abstractmethod
    def kernels(self, n_scores: int) -> LossKernels:
        """Give the compiled functions."""

    @abstractmethod
    def held_out_loss(self, y: Array, scores: Array, weights: Array) -> float:
        """Give the weighted mean of the loss that `gradients` writes, in plain NumPy.

        `y` is standardized. The `scores` are shaped (n_rows, n_scores), and include the offsets.
        """
