"""Fast array functions, for programs that want no estimator.

The names in ``__all__`` check their arguments and are stable. Importing them starts no threads,
compiles nothing and does not import scikit-learn. Each private subpackage is reached through its
``__init__`` alone:

- `_runtime`: compiling, threading, vectors and array checks.
- `_neighbors`: exact neighbour search.
- `_boosting`: boosted trees.
- `_analysis`: running totals for the bias-variance decomposition.
"""

from ._api import best_stump, minkowski_distances, stump_scores, vote
from ._boosting import StumpSplit
from ._compiled_api import minkowski, top_k
from ._neighbors import Neighbors
from ._search_api import Index, kneighbors

__all__ = [
    "Index",
    "Neighbors",
    "StumpSplit",
    "best_stump",
    "kneighbors",
    "minkowski",
    "minkowski_distances",
    "stump_scores",
    "top_k",
    "vote",
]
