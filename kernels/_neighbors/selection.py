"""Checks the masks and the row numbers by which a user selects rows."""

from typing import Any

import numpy as np

from .._runtime import Array, as_indices


def checked_mask(allowed: Any, n_rows: int) -> Array:
    """Give `allowed` as an array, which must have a flag for each row."""
    mask = np.asarray(allowed)
    if mask.dtype != bool or mask.shape != (n_rows,):
        raise ValueError(
            f"allowed must be a boolean mask of shape {(n_rows,)}, with an entry for each "
            f"training row, including any removed ones. Got {mask.dtype} of shape {mask.shape}."
        )
    return mask


def checked_row_numbers(rows: Any, n_rows: int) -> Array:
    """Give one row number, or several, as an array of integers below `n_rows`."""
    numbers = np.atleast_1d(rows)
    if numbers.dtype == bool:
        raise ValueError(
            "rows must hold row numbers, but it holds booleans. For a mask, pass "
            "np.flatnonzero(mask)."
        )
    if numbers.size == 0:
        return np.empty(0, np.int64)
    if n_rows == 0:
        raise ValueError("No rows have been added, so none can be removed.")
    return as_indices(numbers, "rows", 1, n_rows)


def refuse_removed(numbers: Array, is_left: Array) -> None:
    """Refuse to remove rows unless each is still there, as its flag in `is_left` says."""
    if not is_left.all():
        row = numbers[~is_left][0]
        raise ValueError(f"Row {row} has already been removed. Leave it out of rows.")
