"""The distance between two sparse rows, by the one dense definition.

A feature that is zero in both rows adds exactly nothing to any sum. So the others are moved up
into two short dense rows, each keeping its order and its lane, and every rounding stays the same.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, jit, plain, signed, unsigned
from ..exact.distance import Formula, distance

LANES = 8
_END = 2**62  # beyond every column


class Csr(NamedTuple):
    """Sparse rows, with sorted columns."""

    values: Array
    columns: Array
    starts: Array
    n_features: int


def as_kernel_rows(matrix: Any, dtype: Any) -> Csr:
    """View what `as_csr` gave."""
    columns = plain(matrix.indices, np.int32 if matrix.shape[1] < 2**31 else np.int64)
    return Csr(plain(matrix.data, dtype), columns, plain(matrix.indptr, np.int64), matrix.shape[1])


def room_for(rows: Csr, queries: Csr) -> int:
    """Bound the length of the dense rows."""
    n_stored = sum(int(np.diff(each.starts).max()) for each in (rows, queries))
    return min(LANES * n_stored, rows.n_features) + 3 * LANES


@jit(internal=True)
def sparse_distance(
    queries: Csr, query: int, rows: Csr, row: int, formula: Formula, space: Array
) -> float:
    """`space` holds three dense rows of zeros, and is left so."""
    a, b, weights = space[0], space[1], space[2]
    i, i_stop, j = queries.starts[query], queries.starts[query + 1], rows.starts[row]
    j_stop = rows.starts[row + 1]
    n_vectorised, size, tail = rows.n_features // LANES * LANES, 0, -1
    while i < i_stop or j < j_stop:
        ours = signed(queries.columns[unsigned(i)]) if i < i_stop else _END
        theirs = signed(rows.columns[unsigned(j)]) if j < j_stop else _END
        column = min(ours, theirs)
        if column >= n_vectorised and tail < 0:  # the last few features are summed apart
            size = tail = size + (-size & LANES - 1)
        place = unsigned(size + (column - size & LANES - 1))
        a[place] = queries.values[unsigned(i)] if ours == column else 0.0
        b[place] = rows.values[unsigned(j)] if theirs == column else 0.0
        if formula.weights.size:
            weights[place] = formula.weights[unsigned(column)]
        i, j, size = i + (ours == column), j + (theirs == column), signed(place) + 1
    size = (size + (-size & LANES - 1) if tail < 0 else tail) + rows.n_features % LANES
    compact = Formula(
        formula.kind, formula.p, weights[: size if formula.weights.size else 0], formula.routine
    )
    result = distance(a[:size], b[:size], compact)
    for k in range(size):
        a[k] = b[k] = weights[k] = 0.0
    return result
