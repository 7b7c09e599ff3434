"""Reads NumPy's npy files in batches. Rows are numbered from 1."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from ..kernels._runtime import Array
from .source import MAX_COLUMNS, TOO_WIDE, Batch, Options, Source, rows_per_batch


class NpySource(Source):
    """A matrix, whose columns are named by position, or a structured array with named fields."""

    def __init__(self, path: str, options: Options) -> None:
        try:
            array = np.lib.format.open_memmap(path, "r")
        except ValueError as error:
            raise ValueError(
                f"{path} is not a whole npy file of numbers: {error}. "
                "Write it again with numpy.save."
            ) from error
        fields = array.dtype.names
        if array.ndim != (1 if fields else 2):
            raise ValueError(
                f"{path} must hold a 2D array, but its shape is {array.shape}. "
                "Reshape it to one row for each sample."
            )
        self._dtype = array.dtype
        self._data_offset = array.offset
        self._is_column_major = not array.flags.c_contiguous
        self._n_rows = len(array)
        self._items_per_row = 1 if fields else array.shape[1]
        if self._items_per_row > MAX_COLUMNS:  # before a name is made for each
            raise ValueError(f"{path} {TOO_WIDE}")
        names = list(fields or map(str, range(self._items_per_row)))
        super().__init__(path, names, options, has_header=bool(fields))

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yield the rows in order."""
        batch_size = rows_per_batch(len(self.names))
        with open(self.path, "rb") as file:
            for start in range(0, self._n_rows, batch_size):
                stop = min(start + batch_size, self._n_rows)
                arrays = self._read_columns(file, columns, start, stop - start)
                cells = [pa.array(values) for values in arrays]
                yield Batch(cells, np.arange(start, stop) + 1, {}, stop / self._n_rows)

    def _read_columns(
        self, file: BinaryIO, columns: list[int], start: int, n_rows: int
    ) -> list[Array]:
        if self._is_column_major:
            return [self._read(file, column * self._n_rows + start, n_rows) for column in columns]
        width = self._items_per_row
        items = self._read(file, start * width, n_rows * width)
        if self.has_header:
            return [items[self.names[column]] for column in columns]
        return [items[column::width] for column in columns]

    def _read(self, file: BinaryIO, first_item: int, n_items: int) -> Array:
        # Reading through the memory map would keep every page of the file in memory.
        file.seek(self._data_offset + first_item * self._dtype.itemsize)
        items = np.fromfile(file, self._dtype, n_items)
        return items.astype(self._dtype.newbyteorder("="), copy=False)  # Arrow needs native order
