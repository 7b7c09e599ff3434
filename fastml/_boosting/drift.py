"""Warns of validation rows that do not look like the training rows.

The usual cause is a Pipeline, which transforms `X` but passes `X_val` on as it is.
"""

import warnings
from typing import Any

import numpy as np

from ..kernels._runtime import Array

_MIN_ROWS = 10
_SAMPLED_CELLS = 100_000
_MAX_SHIFT = 1.5  # of a column's mean, in standard deviations
_MAX_SPREAD_RATIO = 3.0


def warn_if_far_apart(X: Any, X_val: Any) -> None:
    """Warn if most columns differ in their centre or their spread. Only arrays are compared."""
    if not all(isinstance(rows, np.ndarray) and rows.dtype.kind in "iuf" for rows in (X, X_val)):
        return
    if X.ndim != 2 or min(len(X), len(X_val)) < _MIN_ROWS:
        return
    with np.errstate(all="ignore"):  # a column may be empty, constant or huge
        mean, spread = _mean_and_spread(X)
        mean_val, spread_val = _mean_and_spread(X_val)
        is_shifted = np.abs(mean_val - mean) > _MAX_SHIFT * spread
        is_rescaled = np.abs(np.log(spread_val / spread)) > np.log(_MAX_SPREAD_RATIO)
    varies = (spread > 0) & (spread_val > 0)
    n_far = np.count_nonzero(varies & (is_shifted | is_rescaled))
    if 2 * n_far > np.count_nonzero(varies):
        warnings.warn(
            f"X_val lies far from the training rows in {n_far} of {X.shape[1]} columns, so its "
            "scores may mislead. A Pipeline does not transform X_val by itself. Call "
            "sklearn.set_config(enable_metadata_routing=True), build the Pipeline with "
            "transform_input=['X_val'], and call set_fit_request(X_val=True, y_val=True) on this "
            "model. Or transform X_val yourself.",
            stacklevel=5,
        )


def _mean_and_spread(X: Array) -> tuple[Array, Array]:
    """Give each column's mean and standard deviation, from evenly spaced rows."""
    n_sampled = max(_SAMPLED_CELLS // X.shape[1], 10 * _MIN_ROWS)
    sample = X[:: max(len(X) // n_sampled, 1)].astype(np.float64)
    counts = np.count_nonzero(~np.isnan(sample), axis=0)
    mean = np.nansum(sample, axis=0) / counts
    return mean, np.sqrt(np.nansum((sample - mean) ** 2, axis=0) / counts)
