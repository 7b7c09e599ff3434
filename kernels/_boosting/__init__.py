"""Boosted trees: sort the features once, grow a tree in each round, and predict.

- `binning`: sorts each feature once, and cuts it into bins.
- `learner`: takes statistics for each row, and grows the exact tree for them.
- `losses`: the losses of gradient boosting, one in each file.
- `boosters`: the boosting loops, which turn targets into statistics and set the trees' leaves.
- `forest` and `stump`: the trees as they are stored, and one stump as users read it.
- `predict`: adds up the trees' values, or takes their weighted median.
"""

from .binning.training_rows import TrainingRows, presort, select_rows
from .boosters.adaboost import AdaBooster, discrete_vote
from .boosters.adaboost_r2 import LeastSquares, Resampler
from .boosters.adaboost_weights import initial_weights, resume, reweight
from .boosters.gradient import GradientBooster
from .boosters.gradient_records import Settings
from .forest import (
    LEAF,
    Forest,
    from_stumps,
    join_forests,
    leaf_bounds,
    left_children,
    select_trees,
    splits_by_depth,
    tree_bounds,
    tree_of_each_leaf,
)
from .learner.records import Limits
from .losses import loss_names, make_loss
from .losses.interface import Loss
from .losses.links import LINKS, LOGIT, log_probabilities
from .predict.cells import rounded_down
from .predict.ensemble import Ensemble, MedianEnsemble, on_common_grid
from .predict.median import running_medians
from .stump import Stump, StumpSplit, as_stumps
