"""Keeps a binned table together with the values that it was built from."""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime import MAX_ROWS, Array, is_sparse
from .dense import bin_dense, bin_dense_subset
from .sparse import bin_sparse
from .table import ROW_BITS, BinnedTable


class TrainingRows(NamedTuple):
    """The training rows. Their values are needed only to turn ranks back into thresholds."""

    X: Any
    subset: Array | None  # the rows of X that the table holds, or None for all of them
    table: BinnedTable

    def values_at(self, features: Array, ranks: Array) -> Array:
        """Look up, for each feature in a list, the value that has a given rank."""
        table = self.table
        positions = table.bin_starts[table.first_bins[features]] + ranks
        rows = (table.sorted_rows[positions] & ROW_BITS).astype(np.int64)
        if self.subset is not None:
            rows = self.subset[rows]
        if not table.is_sparse:
            return self.X[rows, features].astype(np.float64)
        values = np.zeros(len(rows))
        is_stored = rows < table.n_rows
        if is_stored.any():
            values[is_stored] = np.ravel(self.X[rows[is_stored], features[is_stored]])
        return values


def presort(X: Any, n_classes: int, n_threads: int) -> TrainingRows:
    """Sort and bin an array, or a matrix from `as_csr`, for histograms of so many classes."""
    if X.shape[0] >= MAX_ROWS:
        raise ValueError(
            f"X has {X.shape[0]:,} rows, but boosting takes fewer than {MAX_ROWS:,}. "
            "Fit on a sample of the rows."
        )
    if is_sparse(X):
        return TrainingRows(X, None, bin_sparse(X, n_classes, n_threads))
    return TrainingRows(X, None, bin_dense(X, n_classes, n_threads))


def select_rows(training: TrainingRows, rows: Array, n_classes: int) -> TrainingRows:
    """Give some of the training rows, which are listed in rising order."""
    if training.table.is_sparse:
        return presort(training.X[rows], n_classes, n_threads=1)
    return TrainingRows(training.X, rows, bin_dense_subset(training.table, rows, n_classes))
