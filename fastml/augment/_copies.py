"""Makes augmented copies of a table, in the table's own type."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._learners import MAX_SEED
from ..kernels._runtime import Array, as_real
from ._transforms import Transform


def augmented_copies(
    X: Any, augment: Transform, n_copies: int, random_state: Any
) -> Iterator[Array]:
    """Yield copies of `X`. The transform may write to its argument."""
    if not isinstance(n_copies, Integral) or n_copies < 1:
        raise ValueError(f"n_copies must be a positive integer, got {n_copies!r}.")
    rows = as_real(X, "X", 2)
    rng = np.random.default_rng(check_random_state(random_state).randint(MAX_SEED))
    for _ in range(n_copies):
        copy = np.asarray(augment(rows.copy(), rng))
        if copy.shape != rows.shape:
            raise ValueError(f"The transform turned shape {rows.shape} into {copy.shape}.")
        yield copy


def like(X: Any, rows: Array) -> Any:
    """Give `rows` the frame type and column names of `X`, if it has any."""
    if not hasattr(X, "columns"):
        return rows
    names = getattr(X, "column_names", X.columns)
    return getattr(type(X), "from_pydict", type(X))(dict(zip(names, rows.T, strict=True)))
