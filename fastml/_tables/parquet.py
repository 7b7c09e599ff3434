"""Reads a Parquet file, or a folder of them, in batches. Rows are numbered from 1."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .arrays import Cells, integers_if_lossless, is_numeric
from .messages import counted, listed, quoted, warn
from .source import MAX_COLUMNS, Batch, Options, Source, rows_per_batch

SUFFIXES = (".parquet", ".pq")

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_JOB_FOLDERS = ("_temporary", "_delta_log", "_spark_metadata")  # of Spark, and not data
_INDEX_PREFIXES = ("__index_level_", "__null_dask_index__")  # of pandas and of Dask


class _File(NamedTuple):
    path: str
    schema: Any
    n_rows: int


class ParquetSource(Source):
    """A Parquet file or folder. Partition keys, and the items of lists of numbers, are columns."""

    def __init__(self, path: str, options: Options) -> None:
        paths = _data_files(path) if os.path.isdir(path) else [path]
        self._files = [_describe(each) for each in paths]
        self._partition_keys = _partition_keys(paths, path)
        schema = _common_schema(self._files, path)
        key_fields = [key for key in self._partition_keys.schema if key.name not in schema.names]
        self._fields = [*schema, *key_fields]

        # A row index gets no name, as in a CSV file.
        names = ["" if f.name.startswith(_INDEX_PREFIXES) else f.name for f in self._fields]
        super().__init__(path, names, options)
        for column, field in enumerate(self._fields):
            if pa.types.is_dictionary(field.type):
                self.category_columns.add(column)
            n_items = self._list_length(column)
            if 0 < n_items <= MAX_COLUMNS:
                self.list_items[column] = range(len(self.names), len(self.names) + n_items)
                self.names += [f"{field.name}[{item}]" for item in range(n_items)]

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yield the rows in order."""
        list_of_item = {item: column for column, items in self.list_items.items() for item in items}
        lists = {list_of_item[column] for column in columns if column in list_of_item}
        stored = sorted({list_of_item.get(column, column) for column in columns})
        width = sum(len(self.list_items.get(column, [column])) for column in stored)
        n_rows = sum(file.n_rows for file in self._files)

        start = 0
        for arrays in self._read(stored, rows_per_batch(width)):
            cells = dict(zip(stored, arrays, strict=True))
            faults: dict[int, str] = {}
            for column in lists:
                faults |= self._wrong_lengths(column, cells[column])
                cells |= _spread(cells[column], self.list_items[column])
            stop = start + len(arrays[0])
            row_numbers = np.arange(start, stop) + 1
            yield Batch([cells[column] for column in columns], row_numbers, faults, stop / n_rows)
            start = stop

    def _read(self, columns: list[int], batch_size: int) -> Iterator[list[Cells]]:
        """Read one file at a time. Arrow's dataset scanner would read far ahead."""
        fields = [self._fields[column] for column in columns]
        names = list(dict.fromkeys(field.name for field in fields))
        for number, file in enumerate(self._files):
            n_read = 0
            try:
                for cells in self._read_file(number, names, batch_size):
                    yield [cells[field.name].cast(field.type) for field in fields]
                    n_read += len(cells[names[0]])
            except (pa.ArrowException, OSError) as error:
                raise ValueError(
                    f"{file.path} is damaged after row {n_read}. Write or copy it again.\n"
                    f"{_first_line(error)}"
                ) from error

    def _read_file(
        self, number: int, names: list[str], batch_size: int
    ) -> Iterator[dict[str, Cells]]:
        """Yield batches of the named columns, each of which is in the file or a partition key."""
        file = self._files[number]
        in_file = set(file.schema.names)
        stored = [name for name in names if name in in_file]
        keys = [name for name in names if name not in in_file]
        absent = [name for name in keys if name not in self._partition_keys.column_names]
        if absent:
            raise ValueError(
                f"{file.path} has no column {listed(absent)}, unlike other files in its "
                "folder. Add the column, or move the file away."
            )
        with pq.ParquetFile(file.path, buffer_size=1 << 16, pre_buffer=False) as reader:
            for batch in filter(len, reader.iter_batches(batch_size, columns=stored)):
                cells = dict(zip(batch.schema.names, batch.columns, strict=True))
                for key in keys:
                    cells[key] = pa.repeat(self._partition_keys[key][number], len(batch))
                yield cells

    def _list_length(self, column: int) -> int:
        """Give the length of a column's first list that is not empty; 0 if it has no numbers."""
        arrow_type = self._fields[column].type
        if not (hasattr(arrow_type, "value_field") and is_numeric(arrow_type.value_type)):
            return 0
        for (lists,) in self._read([column], batch_size=64):
            for length in pc.list_value_length(lists).to_pylist():
                if length:
                    return length
        return 0

    def _wrong_lengths(self, column: int, lists: Cells) -> dict[int, str]:
        """Describe each row whose list has the wrong length. A null list is only missing."""
        name = quoted(self.names[column])
        n_items = len(self.list_items[column])
        lengths = pc.list_value_length(lists).fill_null(n_items).to_numpy()
        return {
            row: f"{name} has {counted(lengths[row], 'item')}, but the first list has {n_items}"
            for row in np.flatnonzero(lengths != n_items).tolist()
        }


def _spread(lists: Cells, items: range) -> dict[int, Cells]:
    """Make a column of each item. It is null where the list is null or has the wrong length."""
    is_whole = pc.list_value_length(lists).fill_null(0).to_numpy() == len(items)
    values = lists.filter(is_whole).flatten()
    list_starts = (np.cumsum(is_whole) - 1) * len(items)
    return {
        column: values.take(pa.array(list_starts + offset, mask=~is_whole))
        for offset, column in enumerate(items)
    }


def _data_files(folder: str) -> list[str]:
    """List a folder's data files at any depth, with part-2 before part-10."""
    paths = []
    passed_over = []
    for parent, _, names in os.walk(folder, onerror=_raise, followlinks=True):
        folders = Path(parent).relative_to(folder).parts
        is_aside = any(name in _JOB_FOLDERS or name.startswith(".") for name in folders)
        for name in filter(_is_data_file, names):
            if not is_aside:
                paths.append(os.path.join(parent, name))
            elif name.lower().endswith(SUFFIXES):
                passed_over.append(os.path.join(*folders, name))
    if passed_over:
        warn(
            f"did not read {listed(sorted(passed_over))} in {folder}, since hidden and temporary "
            "folders hold no data. To read such a file, move it out of its folder."
        )
    if not paths:
        raise ValueError(f"The folder {folder} holds no Parquet files. Pass the table's own path.")
    return sorted(paths, key=_natural_order)


def _raise(error: OSError) -> None:
    raise error  # os.walk would pass over a folder that it cannot list


def _is_data_file(name: str) -> bool:
    """Tell data from what writers put beside it, such as _SUCCESS, _metadata and checksums."""
    if name.startswith("._"):  # macOS keeps a file's attributes under such a name
        return False
    return name.lower().endswith(SUFFIXES) or not name.startswith(("_", "."))


def _natural_order(path: str) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _describe(path: str) -> _File:
    try:
        with pq.ParquetFile(path) as file:
            return _File(path, file.schema_arrow, file.metadata.num_rows)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(
            f"{path} is not a whole Parquet file. Write it again or, if it is not part of the "
            f"table, move it away.\n{_first_line(error)}"
        ) from error


def _common_schema(files: list[_File], folder: str) -> Any:
    if len(files) == 1:  # it may repeat a name, which unify_schemas would refuse
        return files[0].schema
    try:
        return pa.unify_schemas([file.schema for file in files], promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(
            f"The files in {folder} disagree about their columns. Write them with the same "
            f"types.\n{_first_line(error)}"
        ) from error


def _partition_keys(paths: list[str], folder: str) -> Any:
    """Make a table of the key=value folders, with a row for each file.

    Arrow's own partitioning would turn a code such as 02134 into a number.
    """
    rows = []
    for path in paths:
        folders = Path(path).relative_to(folder).parts[:-1]
        rows.append(dict(unquote(name).split("=", 1) for name in folders if "=" in name))
    columns = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        values = np.array([row.get(key, _NULL_PARTITION) for row in rows], object)
        cells = pa.array(values, pa.string(), mask=values == _NULL_PARTITION)
        columns[key] = integers_if_lossless(cells)
    return pa.table(columns)
