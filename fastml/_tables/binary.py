"""Reads Parquet and npy files. Their rows are numbered from 1."""

import math
import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from ..kernels._runtime import Array
from .numbers import is_numeric
from .source import MAX_COLUMNS, Batch, Source, listed, quoted

_CELLS_PER_BATCH = 1 << 21
_MAX_BATCH = 1 << 17


def _batch_size(n_columns: int) -> int:
    return max(1, min(_MAX_BATCH, _CELLS_PER_BATCH // n_columns))


def _batch(columns: list[pa.Array], start: int, n_rows: int) -> Batch:
    stop = start + len(columns[0])
    return Batch(columns, np.arange(start + 1, stop + 1), {}, stop / n_rows)


def _in_natural_order(file: Any) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", file.path)]


def _item_count(lists: Iterator[Any]) -> int:
    """Give the length of the first list that has any items."""
    lengths = (pc.list_value_length(column).drop_null().to_numpy() for column in lists)
    return next((int(each[each > 0][0]) for each in lengths if each.any()), 0)


class ParquetSource(Source):
    """A Parquet file, or a folder of them. Each item of a list of numbers is a column too."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            found = ds.dataset(
                os.path.abspath(path),
                format="parquet",
                partitioning="hive" if os.path.isdir(path) else None,
            )
            self._files = sorted(found.get_fragments(), key=_in_natural_order)
            schemas = [file.physical_schema for file in self._files]
            self._schema = (
                pa.unify_schemas([found.schema, *schemas], promote_options="permissive")
                if len(schemas) > 1
                else found.schema
            )
        except (pa.ArrowException, OSError) as error:
            raise ValueError(
                f"{path} is not a whole Parquet file, or a folder of them: {error}"
            ) from error
        index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        unnamed = [name for name in index if str(name).startswith("__index_level_")]
        super().__init__(path, ["" if name in unnamed else name for name in self._schema.names])
        for column, field in enumerate(self._schema):
            is_list = hasattr(field.type, "value_field") and is_numeric(field.type.value_type)
            count = _item_count(each[0] for each in self._read([column], 64)) if is_list else 0
            if 0 < count <= MAX_COLUMNS:
                self.members[column] = range(len(self.names), len(self.names) + count)
                self.names += [f"{field.name}[{item}]" for item in range(count)]

    def _read(self, columns: list[int], size: int) -> Iterator[list[Any]]:
        # The dataset's own scanner would read far ahead.
        fields, n_read = [self._schema.field(column) for column in columns], 0
        for file in self._files:
            keys = ds.get_partition_keys(file.partition_expression)
            stored = sorted(
                {field.name for field in fields}.intersection(file.physical_schema.names)
            )
            if absent := [f.name for f in fields if f.name not in (*stored, *keys)]:
                raise ValueError(f"{file.path} has no column {listed(absent)}.")
            try:
                reader = pq.ParquetFile(file.open(), buffer_size=1 << 16, pre_buffer=False)
                for batch in filter(len, reader.iter_batches(size, columns=stored)):
                    yield [
                        (
                            batch[f.name]
                            if f.name in stored
                            else pa.repeat(keys[f.name], len(batch))
                        ).cast(f.type)
                        for f in fields
                    ]
                    n_read += len(batch)
            except (pa.ArrowException, OSError) as error:
                raise ValueError(f"{self.path} is damaged after row {n_read}: {error}") from error

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yield the rows in order."""
        owners = {item: owner for owner, items in self.members.items() for item in items}
        stored, start = sorted({owners.get(column, column) for column in columns}), 0
        size = _batch_size(sum(len(self.members.get(column, [column])) for column in stored))
        n_rows = sum(file.metadata.num_rows for file in self._files)
        for arrays in self._read(stored, size):
            values, faults = dict(zip(stored, arrays, strict=True)), {}
            for owner in {owners[column] for column in columns if column in owners}:
                lists, items = values[owner], self.members[owner]
                lengths = pc.fill_null(pc.list_value_length(lists), len(items)).to_numpy()
                for row in np.flatnonzero(lengths != len(items)).tolist():
                    faults[row] = (
                        f"{quoted(self.names[owner])} has {lengths[row]} item(s), not {len(items)}"
                    )
                is_whole = pc.list_value_length(lists).fill_null(0).to_numpy() == len(items)
                flat = lists.filter(is_whole).flatten()
                firsts = (np.cumsum(is_whole) - 1) * len(items)
                values |= {
                    c: flat.take(pa.array(firsts + i, mask=~is_whole)) for i, c in enumerate(items)
                }
            yield _batch([values[column] for column in columns], start, n_rows)._replace(
                faults=faults
            )
            start += len(arrays[0])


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
