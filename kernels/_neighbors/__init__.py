"""Exact neighbour search: screen, confirm, collect.

A searcher *screens* rows out by cheap arithmetic whose error is bounded. The others are *confirmed*
in float64, and *collected* by (distance, row). Screening changes how long a search takes, never its
answer. Each module imports only from those below it in this list.

- `snapshot`: an immutable tuple of segments, which streams queries through them.
- `segment`: consecutive rows, with the searchers built for them.
- `planner`, `costs`: which searcher suits which metric, and the choice among them.
- `scan` and its `codings`, `tree`, `sparse`, `exact.direct`, `cellwise`, `given`: the searchers.
- `searcher`, `table`: their interface, and the rows that they search.
- `metrics`, `transform`: what distance means, and how to map rows for screening.
- `exact`: the definition of distance.
- `collectors`, `ragged`: the k best rows, or those within a radius.
- `predict`: turns lists of neighbours into predictions.
"""

from .collectors import ALL_ROWS, Collector, Neighbors, clear, collect, finish, k_best, merge
from .exact.distance import minkowski as minkowski_distance
from .exact.distance import plain_distance
from .exact.pairwise import pairwise
from .exact.rows import checked_rows, is_borrowable
from .metrics import Foreign, Metric, Precomputed, make_mahalanobis, make_metric
from .planner import plans_for
from .predict.resampled import walk
from .predict.voting import (
    Votes,
    average,
    class_probabilities,
    elect,
    inverse_distances,
    scaled_votes,
    weighted_votes,
)
from .ragged import Ragged, as_arrays, joined
from .snapshot import Snapshot
from .table import Table, scattered
