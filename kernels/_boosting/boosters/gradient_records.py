"""What the threads share during gradient boosting."""

from typing import NamedTuple

import numpy as np

from ..._runtime import Array
from ..learner.records import Learner
from ..losses.interface import LossData
from .sketch import Sketch

DIVERGED = 1e100  # a loss or a step of this size means that boosting has diverged

ROW_SUMS = np.dtype(  # of one score. All are weighted
    [("gradient_size", "f8"), ("gradient_square", "f8"), ("hessian", "f8"), ("loss", "f8")]
)
CURRENT_TREE = np.dtype(
    [
        ("round", "i8"),
        ("score_index", "i8"),  # the first of the scores that the tree adds to
        ("round_seed", "i8"),
        ("gradient_scale", "f8"),  # from a weighted gradient to the learner's whole numbers
        ("hessian_scale", "f8"),
    ]
)


class Settings(NamedTuple):
    """The parameters of the boosting loop."""

    learning_rate: float
    l2_regularization: float  # in the units of the weights
    subsample: float
    random_strength: float  # as in `Sketch`
    row_keys: Array  # as in `Sketch`
    is_multi_output: bool  # whether one tree adds to all the scores
    seed: int


class Kernels(NamedTuple):
    """Addresses. The first three are a loss's `LossKernels`, or 0 where it has none."""

    gradients: int = 0
    leaf_value: int = 0
    start_round: int = 0
    evaluate_block: int = 0
    write_statistics: int = 0
    find_leaf_totals: int = 0
    search_leaf_value: int = 0
    make_monotonic: int = 0  # or 0 without constraints
    add_tree_to_scores: int = 0


class Booster(NamedTuple):
    """Everything that a round needs. Kernels pass it as one pointer."""

    learner: Learner
    data: LossData
    settings: Settings
    max_step: float  # of a leaf, with the learning rate
    kernels: Kernels
    tree: Array  # one CURRENT_TREE
    sketch: Sketch
    total_weight: float
    block_sums: Array  # (blocks of rows, scores) ROW_SUMS
    tree_sums: Array  # ROW_SUMS of all the rows, for each of a tree's outputs
    leaf_totals: Array  # (outputs, leaves) LEAF_TOTALS
    node_values: Array  # a buffer for `make_monotonic`
    round_losses: Array  # the weighted sum of the losses after each round in the buffer
