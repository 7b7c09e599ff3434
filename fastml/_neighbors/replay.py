"""Lets cross-validation score many settings from one search of the held-out rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..kernels._runtime import is_sparse, like
from .search import Search


class Replay(NamedTuple):
    """The search of a fold's held-out rows, with the lists that it found.

    A model that holds one uses it whenever a scorer asks about those rows.
    """

    search: Search  # with leave-one-out, its `queries` are None
    held_out: Any

    def search_for(self, queries: Any) -> Search:
        """Give the search that answers a scorer's queries."""
        is_leave_one_out = self.search.queries is None
        if queries is None and is_leave_one_out:
            return self.search
        if queries is not None and _are_equal(queries, self.held_out):
            return self.search
        if is_leave_one_out:
            raise ValueError(
                "With leave-one-out (cv=None), the scorer must predict on X as it was given. "
                "For changed, reordered or selected rows it cannot be told which training "
                "row to leave out, and each would find itself. Pass cv=5, or LeaveOneOut()."
            )
        return replace(self.search, queries=queries, row_groups=None, query_groups=None, known=None)


def _are_equal(queries: Any, held_out: Any) -> bool:
    if queries is held_out:
        return True
    if queries.shape != held_out.shape:
        return False
    queries = like(held_out, queries)
    if is_sparse(held_out):
        return (queries != held_out).nnz == 0
    return np.array_equal(queries, held_out, equal_nan=True)
