"""Reads Parquet and npy files. Their rows are numbered from 1."""

import math
import os
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..kernels._runtime import Array
from .source import MAX_COLUMNS, Batch, Source

_CELLS_PER_BATCH = 1 << 21
_MAX_BATCH = 1 << 17


def _batch_size(n_columns: int) -> int:
    return max(1, min(_MAX_BATCH, _CELLS_PER_BATCH // n_columns))


def _batch(columns: list[pa.Array], start: int, n_rows: int) -> Batch:
    stop = start + len(columns[0])
    return Batch(columns, np.arange(start + 1, stop + 1), {}, stop / n_rows)


class ParquetSource(Source):
    """A Parquet file."""

    def __init__(self, path: str) -> None:
        try:
            self._file = pq.ParquetFile(pa.OSFile(path), buffer_size=1 << 16, pre_buffer=False)
        except pa.ArrowException as error:
            raise ValueError(f"{path} is not a whole Parquet file: {error}") from error
        schema = self._file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        unnamed = [name for name in index if str(name).startswith("__index_level_")]
        super().__init__(path, ["" if name in unnamed else name for name in schema.names])

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yield the rows in order."""
        names, start = [self.names[column] for column in columns], 0
        size, n_rows = _batch_size(len(names)), self._file.metadata.num_rows
        try:
            for batch in self._file.iter_batches(size, columns=sorted(set(names))):
                if len(batch):
                    yield _batch([batch[name] for name in names], start, n_rows)
                start += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.path} is damaged after row {start}: {error}") from error


class NpySource(Source):
    """A matrix, whose columns are named by number from 0, or a list of named records."""

    def __init__(self, path: str) -> None:
        try:
            mapped = np.lib.format.open_memmap(path, "r")
        except ValueError as error:
            raise ValueError(f"{path} is not a whole npy file of numbers: {error}") from error
        self._dtype, self._shape, self._offset = mapped.dtype, mapped.shape, mapped.offset
        self._by_column = not mapped.flags.c_contiguous
        fields = self._dtype.names
        if mapped.ndim != (1 if fields else 2):
            raise ValueError(f"{path} must hold a 2D array, but its shape is {mapped.shape}.")
        n_names = min(math.prod(mapped.shape[1:]), MAX_COLUMNS + 1)
        super().__init__(path, list(fields or map(str, range(n_names))), is_named=bool(fields))

    def _read(self, file: BinaryIO, first: int, count: int) -> Array:
        # A memory map would keep every page of the file resident.
        file.seek(self._offset + first * self._dtype.itemsize, os.SEEK_SET)
        values = np.fromfile(file, self._dtype, count)
        return values.astype(self._dtype.newbyteorder("="), copy=False)

    def _read_columns(
        self, file: BinaryIO, columns: list[int], start: int, count: int
    ) -> list[Array]:
        n_rows, width = self._shape[0], math.prod(self._shape[1:])
        if self._by_column:
            return [self._read(file, column * n_rows + start, count) for column in columns]
        block = self._read(file, start * width, count * width)
        return [block[self.names[c]] if self.is_named else block[c::width] for c in columns]

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yield the rows in order."""
        n_rows, size = self._shape[0], _batch_size(len(self.names))
        with open(self.path, "rb") as file:
            for start in range(0, n_rows, size):
                values = self._read_columns(file, columns, start, min(size, n_rows - start))
                yield _batch([pa.array(column) for column in values], start, n_rows)
