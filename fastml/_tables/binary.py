"""Reads Parquet and npy files. Their rows are numbered from 1."""

import math
import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from ..kernels._runtime import Array
from .numbers import is_numeric, plain_integers
from .source import MAX_COLUMNS, Batch, Source, listed, quoted

_CELLS_PER_BATCH = 1 << 21
_MAX_BATCH = 1 << 17
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_INDEX = "__index_level_", "__null_dask_index__"


def _batch_size(n_columns: int) -> int:
    return max(1, min(_MAX_BATCH, _CELLS_PER_BATCH // n_columns))


def _batch(columns: list[Any], start: int, n_rows: int, faults: dict[int, str]) -> Batch:
    stop = start + len(columns[0])
    return Batch(columns, np.arange(start + 1, stop + 1), faults, stop / n_rows)


def _in_natural_order(file: Any) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", file.path)]


def _partitions(files: list[Any], folder: str) -> Any:
    """Give a table of each file's key=value folders. Arrow would read 02134 as a number."""
    folders = [Path(file.path).relative_to(folder).parts[:-1] for file in files]
    rows = [dict(unquote(part).split("=", 1) for part in each if "=" in part) for each in folders]
    keys = {key: [row.get(key, _NO_KEY) for row in rows] for key in dict.fromkeys(chain(*rows))}
    cells = {k: pa.array(v, pa.string(), mask=np.array(v) == _NO_KEY) for k, v in keys.items()}
    return pa.table({key: plain_integers(column) for key, column in cells.items()})


def _item_count(lists: Iterator[Any]) -> int:
    """Give the length of the first list that has any items."""
    lengths = (pc.list_value_length(column).drop_null().to_numpy() for column in lists)
    return next((int(each[each > 0][0]) for each in lengths if each.any()), 0)


class ParquetSource(Source):
    """A Parquet file, or a folder of them. Each item of a list of numbers is a column too."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            found = ds.dataset(os.path.abspath(path), format="parquet").get_fragments()
            self._files = sorted(found, key=_in_natural_order)
            schemas = [file.physical_schema for file in self._files]
            stored = (
                pa.unify_schemas(schemas, promote_options="permissive") if schemas[1:] else None
            )
            stored, self._keys = (
                stored or schemas[0],
                _partitions(self._files, os.path.abspath(path)),
            )
            self._schema = [*stored, *(f for f in self._keys.schema if f.name not in stored.names)]
        except (pa.ArrowException, OSError, IndexError) as error:
            raise ValueError(
                f"{path} is not a whole Parquet file, or a folder of them: {error}"
            ) from error
        super().__init__(path, ["" if f.name.startswith(_INDEX) else f.name for f in self._schema])
        for column, field in enumerate(self._schema):
            is_list = hasattr(field.type, "value_field") and is_numeric(field.type.value_type)
            count = _item_count(each[0] for each in self._read([column], 64)) if is_list else 0
            if 0 < count <= MAX_COLUMNS:
                self.members[column] = range(len(self.names), len(self.names) + count)
                self.names += [f"{field.name}[{item}]" for item in range(count)]

    def _read(self, columns: list[int], size: int) -> Iterator[list[Any]]:
        # The dataset's own scanner would read far ahead.
        fields, n_read = [self._schema[column] for column in columns], 0
        for number, file in enumerate(self._files):
            stored = sorted({f.name for f in fields}.intersection(file.physical_schema.names))
            keys = [f.name for f in fields if f.name not in stored]
            if absent := [name for name in keys if name not in self._keys.column_names]:
                raise ValueError(f"{file.path} has no column {listed(absent)}.")
            try:
                reader = pq.ParquetFile(file.open(), buffer_size=1 << 16, pre_buffer=False)
                for batch in filter(len, reader.iter_batches(size, columns=stored)):
                    given = {key: pa.repeat(self._keys[key][number], len(batch)) for key in keys}
                    given |= dict(zip(batch.schema.names, batch.columns, strict=True))
                    yield [given[field.name].cast(field.type) for field in fields]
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
            yield _batch([values[column] for column in columns], start, n_rows, faults)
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
                yield _batch([pa.array(column) for column in values], start, n_rows, {})
