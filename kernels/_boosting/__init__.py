"""Boosted trees: sort once, then grow a tree for each round's statistics, and predict.

- `presort`: sorts each feature once, and cuts it into bins.
- `learner`: takes statistics for each row, and grows the exact tree for them.
- `objectives`: turn targets into statistics, and trees into votes.
- `forest`, `stump`: the trees as they are stored, and one stump as users read it.
- `predict`: adds up their votes, or takes their median.
"""

from .forest import (
    LEAF,
    Forest,
    bounds_of,
    from_stumps,
    joined,
    leaves_before,
    left_children,
    levels_of,
    some_trees,
)
from .learner.driver import Limits
from .objectives.adaboost import AdaBooster, discrete_vote, initial_weights, resume, reweight
from .objectives.gradient import GradientBooster, Settings
from .objectives.least_squares import LeastSquares, Resampler
from .predict.ensemble import Ensemble, MedianEnsemble, on_common_grid
from .predict.median import running_medians
from .predict.tables import rounded_down
from .presort import Training, presort, select_rows
from .stump import Stump, StumpSplit, as_stumps
