"""Splits the training rows into folds, for learning AdaBoost's temperature.

A row's fold comes from a hash, so that a row and its copies always share a fold. A model that had
trained on a copy of a held-out row would look more accurate than it is.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from ..kernels._runtime import Array, dense, is_sparse
from .temperature import effective_rows

_N_FOLDS = 4
_ENOUGH_ROWS = 2500  # held-out rows, to estimate one number
_CELLS_PER_BLOCK = 1 << 16
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / φ, the usual multiplier of hashes


def fold_masks(keys: Array, weights: Array) -> Iterator[Array]:
    """Yield a mask of each fold's rows, until enough rows have been held out.

    Rows with equal keys are in the same fold. A fold with no rows, or all of them, is skipped.
    """
    hashes = _scrambled(_scrambled(keys.astype(np.uint64) + _GOLDEN_RATIO))
    fold_of_row = hashes % np.uint64(_N_FOLDS)
    rows_per_fold = effective_rows(weights) / _N_FOLDS
    for fold in range(_N_FOLDS):
        if fold * rows_per_fold >= _ENOUGH_ROWS:
            return
        is_in_fold = fold_of_row == fold
        if is_in_fold.any() and not is_in_fold.all():
            yield is_in_fold


def row_hashes(X: Any) -> Array:
    """Give equal rows equal hashes, whatever their dtype, and whether they are dense or sparse.

    A hash is the sum of each cell's hash times an odd number for its column. A zero adds nothing.
    """
    rng = np.random.default_rng(0)
    column_factors = rng.integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    if is_sparse(X):
        terms = _cell_hashes(X.data) * column_factors[X.indices]
        running_sums = np.cumsum(np.append(np.uint64(0), terms))
        return np.diff(running_sums[X.indptr])
    blocks = gen_batches(len(X), _CELLS_PER_BLOCK // X.shape[1] + 1)
    return np.concatenate([_cell_hashes(dense(X[block])) @ column_factors for block in blocks])


def _cell_hashes(cells: Array) -> Array:
    values = np.add(cells, 0, dtype=np.float64)  # adding zero turns -0.0 into 0.0
    values[np.isnan(values)] = np.inf  # NaN has many bit patterns, and no cell is infinite
    return _scrambled(values.view(np.uint64))


def _scrambled(words: Array) -> Array:
    """Mix the bits of each 64-bit word. Zero stays zero."""
    words = (words ^ (words >> np.uint64(32))) * _GOLDEN_RATIO
    return words ^ (words >> np.uint64(29))
