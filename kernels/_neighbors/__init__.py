"""Exact neighbour search: screen, confirm, select.

A *screen* discards rows with cheap arithmetic whose error is bounded. The survivors are *confirmed*
in float64, and *selected* by (distance, row). A screen can change how long a search takes, never
its answer.

- `index`, `radius`: stream queries through a list of `parts`.
- `segment`, `metrics`: the rows, and what distance means among them.
- `screen`, `costs`, `candidates`, `trial`, `planner`: what screens offer, and the choice.
- `scan` and its `codings`, `tree`, `sparse`: the screens.
- `exact`: the definition of distance.
- `selection`: the lists of the best rows.
- `predict`: turns those lists into predictions.
"""

from .exact.distance import minkowski as minkowski_distance
from .exact.distance import plain_distance
from .exact.pairwise import pairwise
from .exact.rows import checked_rows, is_borrowable
from .index import SegmentedIndex
from .metrics import Foreign, Metric, Precomputed, make_mahalanobis, make_metric
from .predict.resampled import walk
from .predict.voting import (
    Ballots,
    average,
    elect,
    inverse_distances,
    scaled_ballots,
    share,
    weighted_ballots,
)
from .radius import Ragged, as_arrays, joined
from .segment import Segment, scattered
from .selection import NO_RADII, Found, Neighbors, clear, empty_found, finish, merge, record
