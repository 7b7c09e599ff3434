"""Makes augmented copies of a table."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from .._boosting.frames.reading import NUMBERS, column_names, is_numeric_pandas, read_columns
from .._learners import seeded_generator
from .._validation import check_numeric_columns
from ..kernels._runtime import Array, as_real
from ._transforms import Transform


def augmented_copies(
    X: Any, augment: Transform, n_copies: int, random_state: Any
) -> Iterator[Array]:
    """Yield `n_copies` arrays, each of which is `X` after one call of the transform."""
    if not isinstance(n_copies, Integral) or n_copies < 1:
        raise ValueError(f"n_copies must be a positive integer, got {n_copies!r}.")
    check_numeric_columns(X)
    rows = as_real(X, "X", 2)
    rng = seeded_generator(random_state)
    for _ in range(n_copies):
        # A user's transform may write to its argument, so it never gets the original.
        augmented = np.asarray(augment(rows.copy(), rng))
        if augmented.shape != rows.shape:
            raise ValueError(
                f"The transform passed as augment turned shape {rows.shape} into "
                f"{augmented.shape}. It must return the same rows and columns that it was given."
            )
        yield augmented


def as_frame_like(X: Any, rows: Array) -> Any:
    """Give `rows` the frame type and the column names of `X`. If `X` is no frame, return `rows`."""
    if not hasattr(X, "columns"):
        return rows
    if hasattr(X, "column_names"):  # a pyarrow table, whose `columns` holds the data
        return type(X).from_pydict(dict(zip(X.column_names, rows.T, strict=True)))
    return type(X)(dict(zip(X.columns, rows.T, strict=True)))


def numeric_columns(X: Any) -> dict[int, Array] | None:
    """Give a frame's numeric columns by their positions, if it has those and also others."""
    names = column_names(X)
    if names is None or is_numeric_pandas(X):
        return None
    columns = enumerate(read_columns(X, [False] * len(names), trust_values=False))
    numeric = {position: cells.values for position, cells in columns if cells.kind == NUMBERS}
    return numeric if 0 < len(numeric) < len(names) else None


def repeated_frame(X: Any, positions: list[int], numbers: Array) -> Any:
    """Repeat a frame until it is as long as `numbers`, which replace its columns at `positions`."""
    rows = np.arange(len(numbers)) % X.shape[0]
    if hasattr(X, "iloc"):
        frame = X.iloc[rows].reset_index(drop=True)
        frame.isetitem(positions, numbers)
        return frame
    if hasattr(X, "column_names"):
        frame = X.take(rows)
        for position, values in zip(positions, numbers.T, strict=True):
            frame = frame.set_column(position, X.column_names[position], [values])
        return frame
    names = [X.columns[position] for position in positions]
    return X[rows].with_columns(type(X)(dict(zip(names, numbers.T, strict=True))))
