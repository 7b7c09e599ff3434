"""Exact neighbour search: screen, confirm, select.

A *screen* discards rows with cheap arithmetic whose error is bounded. `metrics` *confirms* the
survivors in float64, and `selection` keeps the best by (distance, row). A screen can change how
long a search takes, never its answer.

- `metrics`, `pairwise`: the definition of distance, and full matrices of it.
- `terms`, `packing`, `tile`, `shortlist`, `scan`: the vectorised scan over packed rows.
- `screen`: what each way of discarding rows offers.
- `floats`, `projection`, `codes`: what a scan can run on, each with its error bound.
- `axes`: the principal axes for `projection`.
- `tree_build`, `tree`: a KD-tree, which discards whole boxes of rows.
- `costs`, `planner`, `index`: price and choose a screen, and stream queries through it.
- `voting`, `resampled`: turn lists of neighbours into predictions.
"""

from .index import Index, Ragged
from .metrics import Metric, make_metric
from .packing import scattered
from .pairwise import pairwise
from .planner import every_screen
from .predict.resampled import walk
from .predict.voting import Ballots, average, elect, inverse_distances, share, weighted_ballots
from .selection import Neighbors, empty_found
