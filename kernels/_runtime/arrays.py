"""Checks, converts and allocates arrays, so that kernels only see what they can handle."""

import math
from ctypes import addressof, c_char
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .limits import CHUNK_BYTES, memory_size

Array: TypeAlias = NDArray[Any]

MAX_ROWS = 2**31 - 1  # row numbers are stored in 31 bits
_CACHE_LINE = 64
_CELLS_PER_CHECK = 1 << 18  # keeps a check's temporary mask small


def is_sparse(values: Any) -> bool:
    """Say whether `values` is a SciPy sparse matrix or array, without importing SciPy."""
    return hasattr(values, "tocsr")


def as_real(values: ArrayLike, name: str, ndim: int) -> Array:
    """View `values` as a dense array of real numbers, without copying an array."""
    if is_sparse(values):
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


def first_non_finite(values: Array, allow_nan: bool) -> int | None:
    """Return the flat index of the first infinity, or NaN unless that is allowed, or else None."""
    is_fine = ~np.isinf(values) if allow_nan else np.isfinite(values)
    if np.count_nonzero(is_fine) == is_fine.size:  # on one row, this is quicker than `all`
        return None
    return int(is_fine.argmin())


def non_finite_error(name: str, value: float, row: int, column: int) -> ValueError:
    """Make the error for a cell that is NaN or infinite."""
    found = "NaN" if np.isnan(value) else "infinity"
    return ValueError(
        f"Input {name} contains {found} at row {row}, column {column}. "
        "Replace that value, or drop the row."
    )


def check_finite(matrix: Array, name: str, *, allow_nan: bool = False, first_row: int = 0) -> None:
    """Refuse infinity and NaN, naming the first such cell. Rows are numbered from `first_row`.

    A sparse matrix passes, since `as_csr` has checked it.
    """
    if matrix.dtype.kind != "f" or is_sparse(matrix):
        return
    rows_per_block = max(1, _CELLS_PER_CHECK // matrix.shape[1])
    for start in range(0, len(matrix), rows_per_block):
        block = matrix[start : start + rows_per_block]
        if block.itemsize > 8:  # a finite long double can be infinite in float64
            with np.errstate(over="ignore"):
                block = block.astype(np.float64)
        position = first_non_finite(block, allow_nan)
        if position is not None:
            row, column = divmod(position, matrix.shape[1])
            raise non_finite_error(name, block[row, column], first_row + start + row, column)


def as_indices(values: ArrayLike, name: str, ndim: int, stop: int) -> Array:
    """Convert to integers that are known to lie in ``range(stop)``."""
    array = as_real(values, name, ndim)
    if array.dtype.kind == "f":
        raise ValueError(f"{name} must hold integers from 0 to {stop - 1}, got {array.dtype}.")
    if array.size and (array.min() < 0 or array.max() >= stop):
        outside = array[(array < 0) | (array >= stop)]
        raise ValueError(f"{name} must hold integers from 0 to {stop - 1}, got {outside[0]}.")
    return plain(array, np.int64)


def as_weights(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Array:
    """Convert to finite, non-negative float64 weights of a given shape."""
    weights = plain(as_real(values, name, len(shape)), np.float64)
    if weights.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {weights.shape}.")
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        index = np.argwhere(~is_valid)[0].tolist()
        raise ValueError(
            f"{name} must be finite and not negative, got {weights[tuple(index)]} at index {index}."
        )
    return weights


def lossless_float(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    """Choose float32 if it holds every value of `dtype`, and otherwise float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def plain(array: Array, dtype: DTypeLike) -> Array:
    """Return a C-contiguous, aligned and writable array, copying only if need be.

    Numba would compile a kernel anew for each other layout.
    """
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
    buffer = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    address = addressof(c_char.from_buffer(buffer.data))  # quicker than buffer.ctypes.data
    return np.ndarray(shape, dtype, buffer, offset=-address % _CACHE_LINE)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Allocate an array of zeros that starts on a cache line."""
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


def ceil_div(total: int, size: int) -> int:
    """Divide, rounding up."""
    return -(-total // size)
