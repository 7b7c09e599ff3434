"""Computes the distance between two sparse rows with the dense `distance` function.

A feature that is zero in both rows adds exactly nothing to any sum. So the other features are
copied into two short dense rows. Each keeps its order and its column modulo `SUM_LANES`, and so
goes to the same partial sum as in the full row. Every rounding then stays the same.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, jit, plain, signed, unsigned
from ..exact.distance import Formula, distance
from ..exact.minkowski import SUM_LANES

_PAST_LAST_COLUMN = 2**62


class Csr(NamedTuple):
    """Sparse rows with sorted columns, in the form that kernels take."""

    values: Array
    columns: Array
    starts: Array
    n_features: int


def as_kernel_rows(matrix: Any, dtype: Any) -> Csr:
    """View a matrix that `as_csr` gave."""
    n_features = matrix.shape[1]
    return Csr(
        values=plain(matrix.data, dtype),
        columns=plain(matrix.indices, np.int32 if n_features < 2**31 else np.int64),
        starts=plain(matrix.indptr, np.int64),
        n_features=n_features,
    )


def allocate_dense_space(n_workers: int, rows: Csr, queries: Csr) -> Array:
    """Allocate each worker's `space` for `sparse_distance`."""
    max_stored = int(np.diff(rows.starts).max()) + int(np.diff(queries.starts).max())
    length = min(SUM_LANES * max_stored, rows.n_features) + 3 * SUM_LANES
    return np.zeros((n_workers, 3, length))


@jit(inline=True)
def next_in_lane(position: int, column: int) -> int:
    """Give the first position from `position` on that equals `column` modulo `SUM_LANES`."""
    return position + ((column - position) & (SUM_LANES - 1))


@jit(internal=True)
def sparse_distance(
    queries: Csr, query: int, rows: Csr, row: int, formula: Formula, space: Array
) -> float:
    """Give the distance from a query to a row. `space` is three rows of zeros, and is left so."""
    a = space[0]
    b = space[1]
    weights = space[2]
    has_weights = formula.parameters.size > 0
    # The dense sum adds the last few features one by one. They must be the last here too.
    first_tail_column = rows.n_features // SUM_LANES * SUM_LANES
    tail_start = -1
    length = 0

    # Merge the two sorted lists of columns.
    i = queries.starts[query]
    i_stop = queries.starts[query + 1]
    j = rows.starts[row]
    j_stop = rows.starts[row + 1]
    while i < i_stop or j < j_stop:
        query_column = signed(queries.columns[unsigned(i)]) if i < i_stop else _PAST_LAST_COLUMN
        row_column = signed(rows.columns[unsigned(j)]) if j < j_stop else _PAST_LAST_COLUMN
        column = min(query_column, row_column)
        if column >= first_tail_column and tail_start < 0:
            tail_start = length = next_in_lane(signed(length), signed(0))
        position = unsigned(next_in_lane(signed(length), column))
        a[position] = queries.values[unsigned(i)] if query_column == column else 0.0
        b[position] = rows.values[unsigned(j)] if row_column == column else 0.0
        if has_weights:
            weights[position] = formula.parameters[unsigned(column)]
        length = signed(position) + 1
        # Which row is ahead cannot be predicted, so these avoid branches.
        i += query_column == column
        j += row_column == column
    if tail_start < 0:
        tail_start = next_in_lane(signed(length), signed(0))
    length = tail_start + rows.n_features % SUM_LANES

    n_weights = length if has_weights else 0
    short_formula = Formula(formula.kind, formula.p, weights[:n_weights], formula.address)
    result = distance(a[:length], b[:length], short_formula)
    for k in range(length):
        a[k] = b[k] = weights[k] = 0.0
    return result
