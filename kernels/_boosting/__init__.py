"""Boosted stumps: sort once, then search, reweight and score.

- `presort`: sorts each feature, and cuts it into bins.
- `tallies`, `criteria`, `stump_search`: the exact best stump, with a histogram as the screen.
- `rules`: votes and weight updates, shared by every kind of learner.
- `rounds`: plays rounds of boosting on stumps.
- `stump`: one stump, as users read it.
- `scoring`: folds an ensemble into one table for each feature.
- `median`: the weighted median that combines boosted regressors.
"""

from .criteria import CONFIDENCE, ERROR, GINI, MULTILABEL
from .median import weighted_median
from .presort import Presorted, presort, select_rows
from .rounds import Stumps, boost_stumps
from .rules import initial_weights, make_rule, play_discrete, tally_cells
from .scoring import Ensemble
from .stump import Stump, StumpSplit
from .stump_search import compile_search
