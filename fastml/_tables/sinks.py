"""Writes batches of results as CSV, Parquet or npy."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .._host.atomic import replacing
from ..kernels._runtime import Array
from .numbers import decoded, is_numeric
from .source import warn

Write = Callable[[list[Any]], None]

_NEEDS_QUOTES = '[,;"\t\r\n]'
_FORMULA = r"^(\s*[-+=@]|\t|\r([^\n]|$))"
_HARMLESS = r"^ *[-+]((\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?)? *$"  # a sign, or a signed number


def _as_cells(column: Any) -> tuple[Any, int]:
    """Give a column's CSV, and count the cells that a spreadsheet would have run as formulas."""
    column = decoded(column)
    if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_nested(column.type):
        column = pa.array([c if c is None else str(c) for c in column.to_pylist()], pa.string())
    text, matches = pc.fill_null(column.cast(pa.string()), ""), pc.match_substring_regex
    if is_numeric(column.type):
        return text, 0
    coded = text.dictionary_encode()
    text = coded.dictionary
    # A leading apostrophe is how a spreadsheet itself marks a cell as text.
    is_formula = pc.and_not(matches(text, _FORMULA), matches(text, _HARMLESS))
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    text = pc.if_else(matches(text, _NEEDS_QUOTES), in_quotes, text)
    return text.take(coded.indices), is_formula.take(coded.indices).true_count


@contextmanager
def _csv(file: BinaryIO, names: list[str]) -> Iterator[Write]:
    """Arrow's own writer quotes all text or none."""
    waiting, n_guarded = [[pa.array([name]) for name in names]], 0

    def write(columns: list[Any]) -> None:
        nonlocal n_guarded
        waiting.append(columns)  # the header is held back, so that a bad first batch prints nothing
        while waiting:
            cells, counts = zip(*map(_as_cells, waiting.pop(0)), strict=True)
            lines, n_guarded = pc.binary_join_element_wise(*cells, ","), n_guarded + sum(counts)
            lines = pc.if_else(pc.equal(lines, ""), '""', lines)  # readers skip an empty line
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0]
            file.writelines([text.as_buffer(), b"\n"])

    yield write
    file.flush()
    if n_guarded:
        warn(f"{n_guarded:,} cell(s) got a leading apostrophe, lest a spreadsheet run them.")


@contextmanager
def _parquet(file: BinaryIO, names: list[str]) -> Iterator[Write]:
    with ExitStack() as stack:
        writers: list[Any] = []

        def write(columns: list[Any]) -> None:
            batch = pa.record_batch(list(map(decoded, columns)), names)
            if not writers:
                writers.append(stack.enter_context(pq.ParquetWriter(file, batch.schema)))
            writers[0].write_batch(batch.cast(writers[0].schema))

        yield write


@contextmanager
def _npy(file: BinaryIO, dtype: np.dtype[Any], width: int | None) -> Iterator[Write]:
    n_rows = 0

    def write_header() -> None:
        shape = (n_rows,) if width is None else (n_rows, width)
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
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


def column_with_gaps(values: Array, gaps: Array, every: Array) -> Any:
    """Give an Arrow column that is null at `gaps`, and takes `values` in turn elsewhere.

    Its type suits `every` value: Arrow would give each batch of decimals a precision of its own.
    """
    column = pa.array(values, pa.infer_type(every) if every.dtype == object else None)
    return column.take(pa.array(np.cumsum(~gaps) - 1, mask=gaps)) if gaps.any() else column
