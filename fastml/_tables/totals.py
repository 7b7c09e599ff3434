"""Recognizes a last row of totals, which spreadsheets often add below a table."""

import numpy as np

from ..kernels._runtime import Array

_MAX_SUMMED = 8  # columns
_MIN_ROWS = 6  # in a shorter table, the last row may hold the sums by chance
_TOLERANCE = 1e-3  # relative; the cells are often rounded


class ColumnSums:
    """Adds up the numeric columns of a table as its batches pass."""

    def __init__(self) -> None:
        self._sums: Array | float = 0.0
        self._n_rows = 0

    def ends_in_totals(self, features: Array, target: Array | None) -> bool:
        """Add a batch, with a row for each column, and say whether it ends in the sums."""
        columns = features[:_MAX_SUMMED]
        if target is not None:
            columns = np.vstack([columns, target])
        self._sums += columns.sum(axis=1, dtype=float, where=np.isfinite(columns))
        self._n_rows += columns.shape[1]
        last = columns[:, -1]
        is_new = np.isfinite(last) & ((columns == last[:, np.newaxis]).sum(axis=1) == 1)
        n_sums = np.count_nonzero(is_new & np.isclose(2 * last, self._sums, _TOLERANCE, 0))
        return bool(self._n_rows >= _MIN_ROWS and n_sums >= max(2, np.isfinite(last).sum() / 2))
