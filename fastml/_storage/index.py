"""Gives what a file stores of an `Index`, without copying its rows, which may be mapped."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels import Index, index_state, joined_rows
from ..kernels._runtime import Array, is_sparse
from .arrays import RowBlocks

INDEX_FIELDS = {"rows", "numbers", "n_added", "metric", "p", "n_jobs", "cells"}


@dataclass(frozen=True)
class _ChosenRows:
    """Some rows of a dense matrix. Only the slice that is read is copied."""

    matrix: Array
    positions: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.positions), self.matrix.shape[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.matrix.dtype

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice) -> Array:
        return self.matrix[self.positions[rows]]


def state_of_index(index: Index) -> dict[str, Any]:
    """Return what an index would pickle, but without joining blocks of dense rows."""
    snapshot, state = index_state(index)
    entries = [entry for entry in snapshot.entries if entry.n_allowed]
    if not entries or is_sparse(entries[0].segment.rows):
        return {"rows": joined_rows(snapshot), **state}
    blocks = [_ChosenRows(entry.segment.rows, np.flatnonzero(entry.mask)) for entry in entries]
    return {"rows": RowBlocks(blocks), **state}
