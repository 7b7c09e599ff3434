"""Passes matrices to kernels as raw bytes with a dtype code, and reads their rows as float64.

One compiled kernel thus serves every dtype, read-only arrays and memory maps, with no copy.
"""

import mmap
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import (
    Array,
    ceil_div,
    check_finite,
    in_chunks,
    is_sparse,
    jit,
    lossless_float,
    unsigned,
)
from ..._runtime.vectors.float_bits import from_half
from ..._runtime.vectors.folds import fold_sum
from ..._runtime.vectors.simd import convert, load, load_like, multiply_add, prefetch, splat, store

CACHE_LINE = 64  # bytes

_FLOAT64, _FLOAT32, _FLOAT16, _INT8, _UINT8 = range(5)
_DTYPE_CODES: dict[Any, int] = {
    np.dtype(np.float64): _FLOAT64,
    np.dtype(np.float32): _FLOAT32,
    np.dtype(np.float16): _FLOAT16,
    np.dtype(np.int8): _INT8,
    np.dtype(np.uint8): _UINT8,
    np.dtype(np.bool_): _UINT8,
}
_LANES = 8
_CHECKED_LANES = 32
_VALUES_PER_CHUNK = 1 << 18
_MAX_PREFETCHED_BYTES = 4096


class RawRows(NamedTuple):
    """A dense matrix of any dtype that kernels can read."""

    data: Array  # (n_rows, bytes in a row) uint8, read-only
    dtype_code: int
    n_features: int


class NotFiniteError(ValueError):
    """A kernel met NaN or infinity in the rows. `Snapshot` catches this, and says where."""


def _stored_dtype(matrix: Array) -> Any:
    if matrix.dtype in _DTYPE_CODES:
        return matrix.dtype
    return lossless_float(matrix.dtype)


def is_borrowable(matrix: Array) -> bool:
    """Say whether kernels can read a matrix without a copy."""
    return matrix.flags.c_contiguous and matrix.dtype in _DTYPE_CODES


def as_borrowable(matrix: Array) -> Array:
    """Give a matrix that kernels can read, copying it only if its layout or dtype requires that."""
    return np.ascontiguousarray(matrix, _stored_dtype(matrix))


def as_raw_rows(matrix: Array) -> RawRows:
    """View a dense matrix as bytes."""
    stored = as_borrowable(matrix)
    data = stored.view(np.uint8)
    data.flags.writeable = False
    return RawRows(data, _DTYPE_CODES[stored.dtype], stored.shape[1])


def is_mapped(rows: Any) -> bool:
    """Say whether rows are mapped from a file, and so may be larger than memory."""
    while getattr(rows, "base", None) is not None:
        rows = rows.base
    return isinstance(rows, mmap.mmap)


def checked_rows(
    matrix: Any, name: str, n_threads: int, *, copy: bool, allow_nan: bool = False
) -> Any:
    """Refuse NaN and infinity, and give a borrowable matrix: a copy if that is asked or needed.

    A sparse matrix is passed through, since `as_csr` has already checked and copied it.
    """
    if is_sparse(matrix):
        return matrix
    must_copy = copy or not is_borrowable(matrix)
    out = np.empty(matrix.shape, _stored_dtype(matrix)) if must_copy else matrix
    bad_chunk_starts = []

    def copy_and_check(chunk: slice) -> None:
        if must_copy:
            with np.errstate(over="ignore"):
                out[chunk] = matrix[chunk]
        if matrix.dtype.kind != "f":
            return
        is_valid = ~np.isinf(out[chunk]) if allow_nan else np.isfinite(out[chunk])
        if not is_valid.all():
            bad_chunk_starts.append(chunk.start)

    in_chunks(copy_and_check, len(matrix), ceil_div(_VALUES_PER_CHUNK, matrix.shape[1]), n_threads)
    if bad_chunk_starts:
        start = min(bad_chunk_starts)
        check_finite(out[start:], name, allow_nan=allow_nan, first_row=start)
    return out


@jit(inline=True)
def _to_float64(row: Array, n_features: int, zero: Any, out: Array) -> None:
    """Convert a row of bytes, which holds numbers of the same type as `zero`."""
    if n_features < _LANES:
        for j in range(n_features):
            store(out, j, convert(load_like(row, j, splat(zero, 1)), np.float64))
        return
    vector = splat(zero, _LANES)
    last = n_features - _LANES
    for j in range(0, last, _LANES):
        store(out, j, convert(load_like(row, j, vector), np.float64))
    # The last vector ends with the row, so it may overlap the one before.
    store(out, last, convert(load_like(row, last, vector), np.float64))


@jit(inline=True)
def _float16_to_float64(row: Array, n_features: int, out: Array) -> None:
    """Convert a row of float16. Numba lacks that type, so the values are loaded as int16."""
    n_vectorised = n_features // _LANES * _LANES
    for j in range(0, n_vectorised, _LANES):
        store(out, j, convert(from_half(load_like(row, j, splat(np.int16(0), _LANES))), np.float64))
    for j in range(n_vectorised, n_features):
        store(out, j, convert(from_half(load_like(row, j, splat(np.int16(0), 1))), np.float64))


@jit(inline=True)
def _read_row(rows: RawRows, index: int, out: Array) -> None:
    row = rows.data[unsigned(index)]
    if rows.dtype_code == _FLOAT64:
        _to_float64(row, rows.n_features, np.float64(0), out)
    elif rows.dtype_code == _FLOAT32:
        _to_float64(row, rows.n_features, np.float32(0), out)
    elif rows.dtype_code == _FLOAT16:
        _float16_to_float64(row, rows.n_features, out)
    elif rows.dtype_code == _INT8:
        _to_float64(row, rows.n_features, np.int8(0), out)
    else:
        _to_float64(row, rows.n_features, np.uint8(0), out)


@jit(internal=True)
def read_row(rows: RawRows, index: int, out: Array) -> None:
    """Write one row to the start of `out`, which is float64."""
    _read_row(rows, index, out)


@jit(internal=True)
def read_rows(rows: RawRows, indices: Array, out: Array) -> None:
    """Write the listed rows to the first rows of `out`, which is float64."""
    for i in range(indices.size):
        _read_row(rows, indices[i], out[i])


@jit(inline=True)
def prefetch_row(data: Array, index: int) -> None:
    """Ask the cache for a row of bytes that will be read soon."""
    n_bytes = data.shape[1]
    start = index * n_bytes
    prefetch(data, start)
    prefetch(data, start + n_bytes - 1)
    if n_bytes > CACHE_LINE:
        prefetch(data, start + CACHE_LINE)
        for offset in range(2 * CACHE_LINE, min(n_bytes, _MAX_PREFETCHED_BYTES), CACHE_LINE):
            prefetch(data, start + offset)


@jit(inline=True)
def prefetch_half_row(data: Array, index: int, half: int) -> None:
    """Ask for half 0 or half 1 of a row. A CPU drops requests if too many come at once."""
    n_bytes = min(data.shape[1], _MAX_PREFETCHED_BYTES)
    start = index * data.shape[1] + half * (n_bytes // 2)
    for offset in range(0, n_bytes // 2, CACHE_LINE):
        prefetch(data, start + offset)
    prefetch(data, start + n_bytes // 2 - 1)


@jit(inline=True)
def all_finite(values: Array) -> bool:
    """Say whether C-contiguous float64 values are free of NaN and infinity."""
    # A finite value times zero is zero, and any other value gives NaN. This needs no branch.
    n_vectorised = values.size // _CHECKED_LANES * _CHECKED_LANES
    totals = splat(0.0, _CHECKED_LANES)
    for j in range(0, n_vectorised, _CHECKED_LANES):
        totals = multiply_add(load(values, j, _CHECKED_LANES), 0.0, totals)
    total = fold_sum(totals)
    for j in range(n_vectorised, values.size):
        total += values.flat[j] * 0.0
    return total == 0
