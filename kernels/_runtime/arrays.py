"""Checks, converts and allocates arrays, so that kernels only see what they can handle."""

import math
from ctypes import addressof, c_char
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .host import CHUNK_BYTES, memory_size

Array: TypeAlias = NDArray[Any]

MAX_ROWS = 2**31 - 1  # row numbers are stored in 31 bits
_CACHE_LINE = 64
_CELLS_PER_CHECK = 1 << 18


def as_real(values: ArrayLike, name: str, ndim: int) -> Array:
    """View `values` as a dense array of real numbers, without copying an array."""
    if hasattr(values, "tocsr"):
        raise TypeError(f"{name} is sparse, but only dense input is supported: use .toarray().")
    array = np.asarray(values)
    if array.dtype.kind == "O":
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}.")
    if array.ndim != ndim:
        raise ValueError(f"{name} must be a {ndim}D array, got shape {array.shape}.")
    return array


def as_table(values: ArrayLike, name: str) -> Array:
    """View `values` as a non-empty table of real numbers."""
    matrix = as_real(values, name, 2)
    if matrix.size == 0:
        raise ValueError(f"{name} needs at least one row and one column, got shape {matrix.shape}.")
    return matrix


def as_matrix(values: ArrayLike, name: str, *, allow_nan: bool = False) -> Array:
    """View `values` as a non-empty table of finite numbers."""
    matrix = as_table(values, name)
    check_finite(matrix, name, allow_nan=allow_nan)
    return matrix


def check_finite(matrix: Array, name: str, *, allow_nan: bool = False, first_row: int = 0) -> None:
    """Refuse infinity and NaN, naming the first such cell. `as_csr` has seen to a sparse matrix."""
    if matrix.dtype.kind != "f" or hasattr(matrix, "tocsr"):
        return
    step = max(1, _CELLS_PER_CHECK // matrix.shape[1])
    for start in range(0, len(matrix), step):
        block = matrix[start : start + step]
        if block.itemsize > 8:
            with np.errstate(over="ignore"):
                block = block.astype(np.float64)
        fine = ~np.isinf(block) if allow_nan else np.isfinite(block)
        if not fine.all():
            row, column = np.argwhere(~fine)[0]
            what = "NaN" if np.isnan(block[row, column]) else "infinity"
            row += first_row + start
            raise ValueError(f"Input {name} contains {what} at row {row}, column {column}.")


def as_indices(values: ArrayLike, name: str, ndim: int, stop: int) -> Array:
    """Convert to integers that are known to lie in ``range(stop)``."""
    array = as_real(values, name, ndim)
    if array.dtype.kind == "f" or (array.size and not 0 <= array.min() <= array.max() < stop):
        raise ValueError(f"{name} must hold integers from 0 to {stop - 1}.")
    return plain(array, np.int64)


def as_weights(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Array:
    """Convert to finite, non-negative float64 weights of a given shape."""
    weights = plain(as_real(values, name, len(shape)), np.float64)
    if weights.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative.")
    return weights


def lossless_float(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    """Choose float32 if it holds every value of `dtype`, and otherwise float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def plain(array: Array, dtype: DTypeLike) -> Array:
    """Give the one layout that kernels are compiled for, copying only if need be."""
    result = np.ascontiguousarray(array, dtype)
    return result if result.flags.behaved else result.copy()


def check_fits(n_bytes: int, what: str) -> None:
    """Refuse an allocation that the system might grant, only to kill the process later."""
    if n_bytes > CHUNK_BYTES and n_bytes > memory_size():
        raise MemoryError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB, but this machine has "
            f"{memory_size() / 1e9:,.1f} GB of memory. Pass fewer rows at a time."
        )


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Allocate an array that starts on a cache line, so that no vector load straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    check_fits(n_bytes, "A packed copy of the rows")
    raw = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -addressof(c_char.from_buffer(raw.data)) % _CACHE_LINE)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Do as `aligned_empty`, and fill the array with zeros."""
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


def ceil_div(total: int, size: int) -> int:
    """Count the groups of `size` that `total` items fill."""
    return -(-total // size)
