"""Fast array functions, for programs that need no estimator.

The names in ``__all__`` check their arguments, and are stable. Importing them starts no threads,
compiles nothing, and does not import scikit-learn. They are defined in three modules:

- `_api` has the distance matrix, voting and stumps.
- `_search_api` has the neighbour search.
- `_compiled_api` has the functions that also work inside a user's own ``@njit`` code.

The other names here are private, and serve the estimators and `fastml.save`.

The kernels themselves are in private subpackages:

- `_neighbors` has the exact neighbour search, Minkowski distances and voting.
- `_boosting` has the boosted trees and stumps.
- `_analysis` has the running totals of the bias-variance decomposition.
- `_runtime` has what they all use: compiling, threads, SIMD vectors and array checks.
"""

from ._api import best_stump, minkowski_distances, stump_scores, vote
from ._boosting import StumpSplit
from ._compiled_api import minkowski, top_k
from ._large_integers import check_large_integers as check_large_integers
from ._large_integers import column_values as column_values
from ._neighbors import Neighbors
from ._search_api import Index, kneighbors
from ._search_api import index_state as index_state
from ._search_api import joined_rows as joined_rows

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
