"""Writes batches of results as CSV, Parquet or npy."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .._host.atomic import replacing
from ..kernels._runtime import Array
from .numbers import decoded

Write = Callable[[list[Any]], None]

_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_SIGNED_NUMBER = r"^ *[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)? *$"


def _as_csv_cells(column: Any) -> Any:
    text = pc.fill_null(decoded(column).cast(pa.string()), "")
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return text
    # A leading apostrophe is how a spreadsheet itself marks a cell as text.
    is_formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _SIGNED_NUMBER)
    )
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    enclosed = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, '[,;"\t\r\n]'), enclosed, text)


@contextmanager
def _csv(file: BinaryIO, names: list[str]) -> Iterator[Write]:
    def write_rows(columns: list[Any]) -> None:
        lines = pc.binary_join_element_wise(*map(_as_csv_cells, columns), ",")
        lines = pc.if_else(pc.equal(lines, ""), '""', lines)  # readers skip an empty line
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0]
        file.write(text.as_buffer())
        file.write(b"\n")

    header = [[pa.array([name]) for name in names]]

    def write(columns: list[Any]) -> None:
        if header:  # held back, so that a bad first batch prints nothing
            write_rows(header.pop())
        write_rows(columns)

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
