"""Boosted trees: sort once, then grow, reweight and predict.

- `grow`: finds exact splits, with a histogram as the screen.
- `rules`: votes and weight updates, shared by every kind of classifier.
- `regression`: resamples, and least-squares trees on them.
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
from .grow.criteria import CONFIDENCE, ERROR, GINI
from .grow.grower import Grower, Rounds, Rows
from .grow.nodes import Limits
from .grow.presort import presort, select_rows
from .predict.ensemble import Ensemble, MedianEnsemble, leaves_of
from .predict.median import weighted_median
from .regression import RegressionGrower, resample
from .rules import Rule, empty_cells, initial_weights, make_rule, play_discrete, resume, tally_cells
from .stump import Stump, StumpSplit, as_stumps
