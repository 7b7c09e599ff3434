"""Fast array functions, for programs that want no estimator.

The functions in ``__all__`` check their arguments and are stable. Importing them starts no
threads, compiles nothing and does not import scikit-learn. Everything else is private:

- `_jit`, `_threads`, `_simd`, `_arrays`: compiling, threading, vectors and array checks.
- `_neighbors`: exact neighbour search.
- `_boosting`: boosted stumps.
- `_tallies`: running totals for the bias-variance decomposition.
"""

from ._api import StumpSplit, best_stump, kneighbors, minkowski_distances, stump_scores, vote
from ._compiled_api import minkowski, top_k
from ._neighbors.selection import Neighbors

__all__ = [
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
