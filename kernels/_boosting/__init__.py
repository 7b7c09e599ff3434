"""Boosted trees: sort once, then grow, reweight and predict.

- `search`: finds exact splits, with a histogram as the screen.
- `grow`: makes trees of them, round after round.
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
from .grow.grower import Grower, Rounds, Rows
from .grow.nodes import Limits
from .predict.ensemble import Ensemble, MedianEnsemble, on_common_grid
from .predict.median import running_medians
from .regression import RegressionGrower, Resampler
from .rules import Rule, empty_cells, initial_weights, make_rule, play_discrete, resume, tally_cells
from .search.criteria import CONFIDENCE, ERROR, GINI
from .search.presort import presort, select_rows
from .stump import Stump, StumpSplit, as_stumps
