"""Writes batches of results as CSV, Parquet or npy."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from .._host.atomic import replacing
from ..kernels._runtime import Array
from .numbers import decoded, is_numeric

Write = Callable[[list[Any]], None]

_NEEDS_QUOTES = '[,;"\t\r\n]'
_MAX_RUNS = 1000
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_SIGNED_NUMBER = r"^ *[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)? *$"


def _as_text(column: Any) -> Any:
    """Give a column's text, guarded against a spreadsheet that would run it as a formula."""
    column = decoded(column)
    if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_nested(column.type):
        column = pa.array(
            [None if cell is None else str(cell) for cell in column.to_pylist()], pa.string()
        )
    text = pc.fill_null(column.cast(pa.string()), "")
    if is_numeric(column.type):
        return text
    # A leading apostrophe is how a spreadsheet itself marks a cell as text.
    is_formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _SIGNED_NUMBER)
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


def _write_rows(file: BinaryIO, columns: list[Any]) -> None:
    """Arrow quotes all text or none, so the rows that need quotes are written apart."""
    table = pa.table(list(map(_as_text, columns)), list(map(str, range(len(columns)))))
    pattern = _NEEDS_QUOTES + "|^$" * (len(columns) == 1)  # readers skip an empty line
    risky = [
        t
        for t, c in zip(table.columns, columns, strict=True)
        if not is_numeric(c.type) or len(columns) == 1
    ]
    needs = np.zeros(len(table), bool)
    for text in risky:
        needs |= pc.match_substring_regex(text, pattern).to_numpy()
    changes = np.flatnonzero(np.diff(needs)) + 1
    for start, stop in pairwise([0, *(changes if len(changes) < _MAX_RUNS else ()), len(needs)]):
        quoting = "needed" if needs[start:stop].any() else "none"
        csv.write_csv(
            table[start:stop], file, csv.WriteOptions(include_header=False, quoting_style=quoting)
        )


@contextmanager
def _csv(file: BinaryIO, names: list[str]) -> Iterator[Write]:
    header = [[pa.array([name]) for name in names]]

    def write(columns: list[Any]) -> None:
        if header:  # held back, so that a bad first batch prints nothing
            _write_rows(file, header.pop())
        _write_rows(file, columns)

    yield write
    file.flush()


@contextmanager
def _parquet(file: BinaryIO, names: list[str]) -> Iterator[Write]:
    with ExitStack() as stack:
        writer = cache(lambda schema: stack.enter_context(pq.ParquetWriter(file, schema)))

        def write(columns: list[Any]) -> None:
            batch = pa.record_batch(list(map(decoded, columns)), names)
            writer(batch.schema).write_batch(batch)

        yield write


@contextmanager
def _npy(file: BinaryIO, dtype: np.dtype[Any], width: int | None) -> Iterator[Write]:
    n_rows = 0

    def write_header() -> None:
        shape = (n_rows,) if width is None else (n_rows, width)
        header = {
            "descr": np.lib.format.dtype_to_descr(dtype),
            "fortran_order": False,
            "shape": shape,
        }
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header)  # padded, so that the count can grow

    def write(columns: list[Any]) -> None:
        nonlocal n_rows
        filled = (
            pc.fill_null(c.cast(pa.string()), "") if dtype.kind == "U" else c
            for c in columns[-(width or 1) :]
        )
        arrays = [column.to_numpy(zero_copy_only=False) for column in filled]
        file.write(np.column_stack(arrays).astype(dtype).tobytes())
        n_rows += len(arrays[0])

    write_header()
    yield write
    write_header()


def output_kind(path: str | None) -> str:
    """Give the extension that decides how results are written."""
    kind = ".csv" if path is None else Path(path).suffix.lower()
    if kind not in (".csv", ".parquet", ".npy"):
        raise ValueError(
            f"Cannot tell the format of {path}. Its name must end in .csv, .parquet or .npy."
        )
    return kind


@contextmanager
def open_sink(
    path: str | None, names: list[str], npy_dtype: np.dtype[Any], npy_width: int | None
) -> Iterator[Write]:
    """Open a file, or standard output, for batches of named columns.

    An npy file holds one type, and so only the last `npy_width` columns, or the last alone.
    """
    kind = output_kind(path)
    with nullcontext(sys.stdout.buffer) if path is None else replacing(path) as file:
        if kind == ".npy":
            sink = _npy(file, npy_dtype, npy_width)
        else:
            sink = (_csv if kind == ".csv" else _parquet)(file, names)
        with sink as write:
            yield write


def column_with_gaps(values: Array, gaps: Array) -> Any:
    """Give an Arrow column that is null at `gaps`, and takes `values` in turn elsewhere."""
    column = pa.array(values)
    return column.take(pa.array(np.cumsum(~gaps) - 1, mask=gaps)) if gaps.any() else column
