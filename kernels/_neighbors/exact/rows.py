"""Rows as kernels read them: bytes and the number of a dtype.

So one compiled kernel serves every dtype, read-only arrays and memory maps, with no copy.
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

_KINDS = {np.dtype(code): kind for kind, code in enumerate(["f8", "f4", "f2", "i1", "u1", "?"])}
_LANES = 8
_CELLS_PER_STEP = 1 << 18
_PREFETCHED_BYTES = 4096


class RawRows(NamedTuple):
    """A matrix."""

    data: Array  # (n_rows, bytes in a row) uint8, read-only
    kind: int
    n_features: int


class NotFiniteError(ValueError):
    """A kernel met NaN or infinity in passing. The index then names the cell."""


def _stored_dtype(matrix: Array) -> Any:
    return matrix.dtype if matrix.dtype in _KINDS else lossless_float(matrix.dtype)


def borrowable(matrix: Array) -> Array:
    """Give a matrix that kernels can read. Only another layout or dtype than theirs is copied."""
    return np.ascontiguousarray(matrix, _stored_dtype(matrix))


def as_rows(matrix: Array) -> RawRows:
    """View a matrix as rows."""
    stored = borrowable(matrix)
    data = stored.view(np.uint8)
    data.flags.writeable = False
    return RawRows(data, _KINDS[stored.dtype], stored.shape[1])


def is_borrowable(matrix: Array) -> bool:
    """Say whether kernels can read a matrix where it lies."""
    return matrix.flags.c_contiguous and matrix.dtype in _KINDS


def is_mapped(rows: Any) -> bool:
    """Say whether rows lie in a file, and so may be larger than memory."""
    while getattr(rows, "base", None) is not None:
        rows = rows.base
    return isinstance(rows, mmap.mmap)


def checked_rows(
    matrix: Any, name: str, n_threads: int, *, copy: bool, allow_nan: bool = False
) -> Any:
    """Refuse NaN and infinity, and give a matrix that is borrowable: a copy if asked or needed.

    What `as_csr` gave is a checked copy already.
    """
    if is_sparse(matrix):
        return matrix
    borrows = is_borrowable(matrix) and not copy
    out = matrix if borrows else np.empty(matrix.shape, _stored_dtype(matrix))
    faults = []

    def check(chunk: slice) -> None:
        if not borrows:
            with np.errstate(over="ignore"):
                out[chunk] = matrix[chunk]
        if (
            matrix.dtype.kind == "f"
            and not (~np.isinf(out[chunk]) if allow_nan else np.isfinite(out[chunk])).all()
        ):
            faults.append(chunk.start)

    in_chunks(check, len(matrix), ceil_div(_CELLS_PER_STEP, matrix.shape[1]), n_threads)
    if faults:
        check_finite(out[min(faults) :], name, allow_nan=allow_nan, first_row=min(faults))
    return out


@jit(inline=True)
def _widen(row: Array, n_features: int, zero: Any, out: Array) -> None:
    if n_features < _LANES:
        for j in range(n_features):
            store(out, j, convert(load_like(row, j, splat(zero, 1)), np.float64))
        return
    like, last = splat(zero, _LANES), n_features - _LANES
    for j in range(0, last, _LANES):
        store(out, j, convert(load_like(row, j, like), np.float64))
    store(out, last, convert(load_like(row, last, like), np.float64))  # may overlap the one before


@jit(inline=True)
def _widen_halves(row: Array, n_features: int, out: Array) -> None:
    n_vectorised = n_features // _LANES * _LANES
    for j in range(0, n_vectorised, _LANES):
        store(out, j, convert(from_half(load_like(row, j, splat(np.int16(0), _LANES))), np.float64))
    for j in range(n_vectorised, n_features):
        store(out, j, convert(from_half(load_like(row, j, splat(np.int16(0), 1))), np.float64))


@jit(inline=True)
def _read(rows: RawRows, index: int, out: Array) -> None:
    row, kind, n_features = rows.data[unsigned(index)], rows.kind, rows.n_features
    if kind == 0:
        _widen(row, n_features, np.float64(0), out)
    elif kind == 1:
        _widen(row, n_features, np.float32(0), out)
    elif kind == 2:
        _widen_halves(row, n_features, out)
    elif kind == 3:
        _widen(row, n_features, np.int8(0), out)
    else:
        _widen(row, n_features, np.uint8(0), out)


@jit(internal=True)
def read(rows: RawRows, index: int, out: Array) -> None:
    """Write one row to the start of `out`, which is float64."""
    _read(rows, index, out)


@jit(internal=True)
def read_each(rows: RawRows, indices: Array, out: Array) -> None:
    """Write some rows to the first rows of `out`."""
    for i in range(indices.size):
        _read(rows, indices[i], out[i])


@jit(inline=True)
def fetch(data: Array, index: int) -> None:
    """Ask the cache for a row of bytes that will be read soon."""
    size = data.shape[1]
    prefetch(data, index * size)
    prefetch(data, index * size + size - 1)
    if size > 64:
        prefetch(data, index * size + 64)
        for offset in range(128, min(size, _PREFETCHED_BYTES), 64):
            prefetch(data, index * size + offset)


@jit(inline=True)
def all_finite(values: Array) -> bool:
    """Say whether C-contiguous float64 values are free of NaN and infinity."""
    n_vectorised, zeros = values.size // 32 * 32, splat(0.0, 32)
    for j in range(0, n_vectorised, 32):
        zeros = multiply_add(load(values, j, 32), 0.0, zeros)
    zero = fold_sum(zeros)
    for j in range(n_vectorised, values.size):
        zero += values.flat[j] * 0.0
    return zero == 0
