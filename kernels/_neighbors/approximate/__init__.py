"""Search with a recall: an exact search of only the cells that are near the query.

k-means divides a segment's rows into *cells*. A query visits some of them, and its answer is
exactly the k nearest rows in those. So only the choice of cells is approximate. That choice is
computed with the same bits on every CPU, and from nothing but the query, k and the allowed rows.

Read the modules in this order:

- `cells` has what is learned and stored, and says where approximating can pay.
- `routing` scores the cells for a query.
- `choosing` has the rule that says which cells a query visits.
- `visiting` is the kernel that takes a block of queries through their cells.
- `searcher` packs the rows cell by cell, and starts that kernel through `launching`.
- `kmeans` learns the centres, and `calibration` learns how far a search must go.
- `approximation` is what a `Segment` holds. It says which searches stay exact.
"""

from .approximation import Approximation
from .cells import checked_recall

__all__ = ["Approximation", "checked_recall"]
