"""Writes batches of results as CSV, Parquet or npy."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .._host.atomic import replacing
from .arrays import Cells, decoded, is_numeric
from .messages import counted, warn

Write = Callable[[list[Cells]], None]  # takes the columns of a batch

_NEEDS_QUOTES = '[,;"\t\r\n]'
_FORMULA = r"^(\s*[-+=@]|\t|\r([^\n]|$))"
_SIGN_OR_SIGNED_NUMBER = r"^ *[-+]((\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?)? *$"


class NpyLayout(NamedTuple):
    """An npy file has one dtype, so it holds only the last columns of each batch."""

    dtype: np.dtype[Any]
    n_columns: int | None  # None makes a vector of the last column


def output_format(path: str | None) -> str:
    """Give the extension that decides how results are written. Standard output takes CSV."""
    if path is None:
        return ".csv"
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet", ".npy"):
        raise ValueError(
            f"Cannot tell the format of {path}. Its name must end in .csv, .parquet or .npy."
        )
    return suffix


@contextmanager
def open_sink(path: str | None, names: list[str], npy_layout: NpyLayout) -> Iterator[Write]:
    """Open a file, or standard output, for batches of the named columns."""
    suffix = output_format(path)
    output: AbstractContextManager[BinaryIO]
    output = nullcontext(sys.stdout.buffer) if path is None else replacing(path)
    with output as file:
        if suffix == ".csv":
            sink = _csv_sink(file, names)
        elif suffix == ".parquet":
            sink = _parquet_sink(file, names)
        else:
            sink = _npy_sink(file, npy_layout)
        with sink as write:
            yield write


@contextmanager
def _csv_sink(file: BinaryIO, names: list[str]) -> Iterator[Write]:
    """Write CSV with quotes only where they are needed. Arrow's writer quotes all text or none."""
    has_header = False
    n_formulas = 0

    def write_lines(columns: list[Cells]) -> None:
        nonlocal n_formulas
        texts = []
        for cells in columns:
            text, n_escaped = _csv_cells(cells)
            texts.append(text)
            n_formulas += n_escaped
        lines = pc.binary_join_element_wise(*texts, ",")
        lines = pc.if_else(pc.equal(lines, ""), '""', lines)  # readers would skip an empty line
        as_one_list = pa.ListArray.from_arrays([0, len(lines)], lines)
        file.write(pc.binary_join(as_one_list, "\n")[0].as_buffer())
        file.write(b"\n")

    def write(columns: list[Cells]) -> None:
        nonlocal has_header
        if not has_header:  # it waits, so that nothing is printed if the first batch is bad
            write_lines([pa.array([name]) for name in names])
            has_header = True
        write_lines(columns)

    yield write
    file.flush()
    if n_formulas:
        warn(
            f"{counted(n_formulas, 'cell')} of the output started with =, +, - or @, and got a "
            "leading apostrophe so that a spreadsheet reads text and not a formula. To keep the "
            "text as it is, write Parquet."
        )


def _csv_cells(cells: Cells) -> tuple[Cells, int]:
    """Give a column as CSV text, and count the cells that a spreadsheet would run as formulas."""
    cells = decoded(cells)
    if isinstance(cells.type, pa.BaseExtensionType) or pa.types.is_nested(cells.type):
        texts = [None if value is None else str(value) for value in cells.to_pylist()]
        cells = pa.array(texts, pa.string())
    text = cells.cast(pa.string()).fill_null("")
    if is_numeric(cells.type):
        return text, 0

    encoded = text.dictionary_encode()  # labels repeat, so each is escaped only once
    distinct = encoded.dictionary
    is_formula = pc.and_not(
        pc.match_substring_regex(distinct, _FORMULA),
        pc.match_substring_regex(distinct, _SIGN_OR_SIGNED_NUMBER),
    )
    # A leading apostrophe is how a spreadsheet itself marks a cell as text.
    distinct = pc.if_else(is_formula, pc.binary_join_element_wise("'", distinct, ""), distinct)
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(distinct, '"', '""'), '"', "")
    distinct = pc.if_else(pc.match_substring_regex(distinct, _NEEDS_QUOTES), in_quotes, distinct)
    return distinct.take(encoded.indices), is_formula.take(encoded.indices).true_count


@contextmanager
def _parquet_sink(file: BinaryIO, names: list[str]) -> Iterator[Write]:
    with ExitStack() as stack:
        writer: Any = None

        def write(columns: list[Cells]) -> None:
            nonlocal writer
            batch = pa.record_batch([decoded(cells) for cells in columns], names)
            if writer is None:  # the first batch gives the schema
                writer = stack.enter_context(pq.ParquetWriter(file, batch.schema))
            writer.write_batch(batch.cast(writer.schema))

        yield write


@contextmanager
def _npy_sink(file: BinaryIO, layout: NpyLayout) -> Iterator[Write]:
    n_rows = 0

    def write_header() -> None:
        shape = (n_rows,) if layout.n_columns is None else (n_rows, layout.n_columns)
        header = {"descr": layout.dtype.str, "fortran_order": False, "shape": shape}
        file.seek(0)
        # NumPy pads the header, so that it keeps its length when the count of rows grows.
        np.lib.format.write_array_header_1_0(file, header)

    def write(columns: list[Cells]) -> None:
        nonlocal n_rows
        columns = columns[-(layout.n_columns or 1) :]
        if layout.dtype.kind == "U":
            columns = [cells.cast(pa.string()).fill_null("") for cells in columns]
        matrix = np.column_stack([cells.to_numpy(zero_copy_only=False) for cells in columns])
        file.write(matrix.astype(layout.dtype).tobytes())
        n_rows += len(matrix)

    write_header()
    yield write
    write_header()
