"""Former names of what is now in `ties`, `search` and `_equal_rows`."""

from .._equal_rows import distinct_rows
from ..kernels._neighbors import Neighbors, Snapshot
from ..kernels._runtime import Array
from .search import Search
from .ties import complete_ties as completed

__all__ = ["completed", "distinct_rows", "nearest_strangers"]


def nearest_strangers(index: Snapshot, groups: Array | None, k: int, n_threads: int) -> Neighbors:
    """Find the k nearest rows to every training row, outside its own group."""
    return Search(index, None, n_threads, row_groups=groups).nearest(k)
