"""Keeps removed rows out of what a model stores, and out of the answers about the training rows.

A removed row keeps its place, so that the other rows keep their numbers. The index only masks it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels._neighbors import Ragged
from ..kernels._runtime import Array, is_sparse


@dataclass(frozen=True)
class ErasedRows:
    """A dense matrix that reads as zeros in its removed rows.

    Only the slice that is read is copied, since a mapped matrix may be larger than memory.
    """

    matrix: Array
    is_kept: Array
    is_pairwise: bool  # whether it holds distances, so that a row's column is erased as well

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the matrix."""
        return self.matrix.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the matrix."""
        return self.matrix.dtype

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, rows: slice) -> Array:
        block = np.array(self.matrix[rows])
        block[~self.is_kept[rows]] = 0
        if self.is_pairwise:
            block[:, ~self.is_kept] = 0
        return block


def erase_rows(matrices: list[Any], is_kept: Array, is_pairwise: bool) -> list[Any]:
    """Give consecutive matrices without the values of their removed rows."""
    ends = np.cumsum([matrix.shape[0] for matrix in matrices])
    erased = []
    for matrix, mask in zip(matrices, np.split(is_kept, ends[:-1]), strict=True):
        erase = _erase_sparse_rows if is_sparse(matrix) else ErasedRows
        erased.append(erase(matrix, mask, is_pairwise))
    return erased


def _erase_sparse_rows(matrix: Any, is_kept: Array, is_pairwise: bool) -> Any:
    """Drop their entries. `eliminate_zeros` would also drop a graph's edges of length 0."""
    is_stored = np.repeat(is_kept, np.diff(matrix.indptr))
    if is_pairwise:
        is_stored &= is_kept[matrix.indices]
    entries = _select_entries(Ragged(matrix.data, matrix.indices, matrix.indptr), is_stored)
    return type(matrix)(tuple(entries), shape=matrix.shape)


def empty_lists(lists: Ragged, is_kept: Array) -> Ragged:
    """Empty the lists of the queries that are not kept."""
    return _select_entries(lists, np.repeat(is_kept, np.diff(lists.starts)))


def _select_entries(lists: Ragged, is_selected: Array) -> Ragged:
    selected = np.flatnonzero(is_selected)
    starts = np.searchsorted(selected, lists.starts).astype(lists.starts.dtype)
    return Ragged(lists.distances[selected], lists.indices[selected], starts)
