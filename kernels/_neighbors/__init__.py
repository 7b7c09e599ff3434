"""Nearest-neighbour search, which is exact unless the user names a recall.

A search has three steps. A searcher *screens* the rows by cheap arithmetic with a proven error
bound, which rules most of them out. It *confirms* the others, by computing their exact distance in
float64. It *collects* those in the order of (distance, row number). Screening changes how long a
search takes, but never its answer. docs/design.md follows one call through all the layers.

From the top down:

- `numbering` lets the rows of an `Index` keep their numbers when removed rows are dropped.
- `selection` checks a user's masks and row numbers.
- `snapshot` searches the rows of an index, as they were at one moment. Every search starts there.
- `segment_list` holds those rows, and adds and removes them.
- `radius` and `ragged` handle the lists of a radius search, whose lengths vary.
- `segment` holds consecutive rows, and the searchers that have been built for them.
- `approximate` searches with a recall, if the user asks for one. `stored_cells` stores its state.
- `planner` chooses among the searchers, by the estimates in `costs`.
- The searchers are `scan` with its `codings`, `tree`, `sparse`, `exact.direct`, `counting` and
  `external`. `searcher` has their interface, and `table` the rows that they read.
- `metrics` says what distance means, and `transform` maps rows for screening.
- `exact` computes the distances. ``exact/minkowski.py`` is the place to start.
- `collectors` keeps the k nearest rows by a partial sort, or all the rows within a radius.

`predict` turns lists of neighbours into predictions.
"""

from .approximate import checked_recall
from .collectors import ALL_ROWS, Collector, Neighbors, clear, collect, finish, k_best, merge
from .exact.minkowski import MIN_SAFE_SUM, minkowski_matrix, short_power_sum
from .exact.minkowski import minkowski as weighted_minkowski
from .exact.rows import checked_rows, is_borrowable
from .metrics import (
    MINKOWSKI_NAMES,
    POWER_OF_NAME,
    Foreign,
    Metric,
    Precomputed,
    make_mahalanobis,
    make_metric,
)
from .numbering import NumberedRows
from .planner import plans_for
from .predict import (
    Votes,
    average,
    class_probabilities,
    elect,
    inverse_distances,
    scaled_votes,
    walk,
    weighted_votes,
)
from .ragged import Ragged, as_arrays, joined
from .snapshot import Snapshot
from .stored_cells import stored_cells, with_stored_cells
from .table import Table, scattered
