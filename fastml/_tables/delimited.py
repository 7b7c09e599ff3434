"""Reads CSV and similar files, a block of lines at a time. Every cell stays text.

Rows are numbered as a spreadsheet would show them: from 1, with titles and blank rows counted.
"""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array
from .arrays import Cells
from .header import Layout, find_layout
from .messages import TableError, counted
from .source import Batch, Options, Source
from .splitting import RowGroup, have_content, split_rows

MAX_ROW_LENGTH = 1_000_000  # characters; also the size of a block

_USUAL_MARKS = {",": ".", ";": ","}  # the decimal mark that goes with a delimiter
_BYTE_ORDER_MARK = "\ufeff"
_ARCHIVE_CLUTTER = re.compile(r"^__MACOSX|(/|\.DS_Store)$")


def _open_zip(file: BinaryIO) -> Any:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not _ARCHIVE_CLUTTER.search(name)]
    if len(names) != 1:
        raise TableError(f"holds {len(names)} files, not one. Unpack it, and pass the table.")
    return archive.open(names[0])


DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
    ".zst": lambda file: pa.CompressedInputStream(file, "zstd"),
}


class _Block:
    """Consecutive rows of a file, split into cells. They may differ in length."""

    def __init__(self, lines: str, layout: Layout, first_number: int) -> None:
        self.first_number = first_number
        # One more line break makes an empty last row, unless the block ends inside quotes.
        # Either way, the last row is not part of this block.
        self.groups = split_rows(
            lines + "\n", layout.delimiter, len(layout.names), layout.quotes_text
        )
        positions = np.concatenate([group.positions for group in self.groups])
        self.n_rows = len(positions) - 1
        self._order = np.argsort(positions)

        last_group = max(self.groups, key=lambda group: group.positions.max(initial=-1))
        last_row = [cells[-1].as_py() or "" for cells in last_group.columns]
        n_open_lines = "".join(last_row).count("\n")
        self.unfinished_row = ""  # the lines of a row whose quote the next block must close
        if n_open_lines:
            self.unfinished_row = "\n".join(lines.split("\n")[-n_open_lines:])

    def cells(self, column: int, rows: Array) -> Cells:
        """Give some rows of a column. A row that is too short has an empty cell there."""
        parts = [_column_or_blanks(group, column) for group in self.groups]
        return pa.concat_arrays(parts).take(self._order[rows])

    def inspect(self, min_width: int, max_width: int) -> tuple[Array, Array]:
        """Say which rows are blank, and give the width of each row that does not fit, or 0."""
        is_blank = np.zeros(self.n_rows + 1, bool)
        misfit_widths = np.zeros(self.n_rows + 1, int)
        for positions, columns in self.groups:
            is_blank[positions] = ~have_content(columns, len(positions))
            is_too_long = have_content(columns[max_width:], len(positions))
            is_too_short = len(columns) < min_width
            misfit_widths[positions[is_too_long | is_too_short]] = len(columns)
        return is_blank[:-1], misfit_widths[:-1]


def _column_or_blanks(group: RowGroup, column: int) -> Cells:
    if column < len(group.columns):
        return group.columns[column]
    return pa.repeat("", len(group.positions))


class DelimitedSource(Source):
    """A text table. `expected` and `model_names` help to find its header: see `find_layout`."""

    advice = "If it was split or decoded wrongly, pass --delimiter or --encoding."

    def __init__(
        self,
        path: str,
        file: BinaryIO,
        compression: str,
        expected: Sequence[str],
        model_names: Sequence[str],
        options: Options,
    ) -> None:
        self._file = file
        self._file_size = _size(file)
        with _explaining_errors(path, options.encoding):
            stream = DECOMPRESSORS[compression](file) if compression else file
            self._text = io.TextIOWrapper(stream, options.encoding, newline="")
            self._first_lines = self._read_lines().removeprefix(_BYTE_ORDER_MARK)
            if "\0" in self._first_lines[:100]:  # UTF-16 can pass for UTF-8 with NUL characters
                raise UnicodeError
            layout = find_layout(self._first_lines + "\n", expected, model_names, options)
        super().__init__(path, layout.names, options, layout.has_header)
        self._layout = layout
        self.has_nulls = layout.quotes_text
        if len(self.names) > 1:  # a single column shows no delimiter
            self.usual_mark = _USUAL_MARKS.get(layout.delimiter, "")

        # A row may end after the last column that has a name.
        self._min_width = 1 + max(column for column, name in enumerate(self.names) if name.strip())
        self._header_has_letters = any(letter.isalpha() for letter in "".join(self.names))
        self.note_skipped("above the table", layout.title_rows)
        if layout.has_header and not self._header_has_letters:  # the user may have meant it as data
            self.note_skipped("as the header", [layout.n_rows_before_data])

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yield the rows in order, without blank rows and repeated headers."""
        # One batch is held back, since only blank rows may follow it, and then it is the last.
        previous = None
        for batch in self._read_batches(columns):
            if previous is not None:
                yield previous
            previous = batch
        if previous is not None:
            yield previous._replace(progress=1)

    def _read_batches(self, columns: list[int]) -> Iterator[Batch]:
        lines = self._first_lines
        first_number = 1
        with _explaining_errors(self.path, self.options.encoding):
            while lines:
                block = _Block(lines, self._layout, first_number)
                next_lines = self._read_lines()
                batch = self._batch(block, columns)
                if len(batch.row_numbers):
                    yield batch
                first_number += block.n_rows
                unfinished = block.unfinished_row
                if unfinished and (not next_lines or len(unfinished) > MAX_ROW_LENGTH):
                    raise ValueError(
                        f"{self.path}, row {first_number}: a quote is never closed. "
                        "Close it, or remove it."
                    )
                lines = unfinished + next_lines

    def _read_lines(self) -> str:
        """Read a block of whole lines. At the end of the file it is empty."""
        lines = self._text.read(MAX_ROW_LENGTH) + self._text.readline(MAX_ROW_LENGTH + 1)
        lines = re.sub("\r(?!\n)", "\n", lines)
        # Only the last line can be too long, since the others fit in the first read.
        last_line_start = lines.rfind("\n", 0, -1) + 1
        if len(lines) - last_line_start > MAX_ROW_LENGTH + 1:
            raise TableError(
                f"has a row longer than the limit of {MAX_ROW_LENGTH:,} characters. "
                "Save such a table as Parquet."
            )
        if lines and not lines.endswith("\n"):
            lines += "\n"
        return lines

    def _batch(self, block: _Block, columns: list[int]) -> Batch:
        """Pick a block's rows of data, and note those that do not fit the header."""
        is_blank, misfit_widths = block.inspect(self._min_width, len(self.names))
        numbers = block.first_number + np.arange(block.n_rows)
        is_below_header = numbers > self._layout.n_rows_before_data
        self.note_skipped("as empty", numbers[is_below_header & is_blank].tolist())
        rows = np.flatnonzero(is_below_header & ~is_blank)

        is_skipped = self._are_repeated_headers(block, rows)
        # Where several tables were joined, a short row just above a header is its title.
        is_skipped[:-1] |= is_skipped[1:] & (misfit_widths[rows[:-1]] > 0)
        self.note_skipped("as a repeated header or title", numbers[rows[is_skipped]].tolist())
        rows = rows[~is_skipped]

        faults = {}
        for position in np.flatnonzero(misfit_widths[rows]).tolist():
            n_cells = counted(misfit_widths[rows[position]], "cell")
            faults[position] = f"it has {n_cells}, but the table has {self._min_width} columns"
        cells = [block.cells(column, rows) for column in columns]
        return Batch(cells, numbers[rows], faults, self._progress(), self._label(block, rows[-1:]))

    def _are_repeated_headers(self, block: _Block, rows: Array) -> Array:
        is_header = np.full(len(rows), self._header_has_letters)
        for column, name in enumerate(self.names):
            if not is_header.any():
                break
            if name.strip():
                cells = pc.utf8_trim(block.cells(column, rows), " " + _BYTE_ORDER_MARK)
                is_header &= np.asarray(pc.equal(cells, name.strip()).fill_null(False))
        return is_header

    def _label(self, block: _Block, row: Array) -> str:
        """Give the first filled cell of a row. `row` holds one position, or none."""
        for column in range(len(self.names)):
            for cell in block.cells(column, row).to_pylist():
                if cell and cell.strip():
                    return cell
        return ""

    def _progress(self) -> float:
        if not self._file_size:
            return 0
        # The file is read ahead, so its end is reached before the last batch.
        return min(self._file.tell() / self._file_size, 0.999)


def _size(file: BinaryIO) -> int:
    """Give the size of a file, or 0 for a pipe."""
    if not file.seekable():
        return 0
    start = file.tell()
    size = file.seek(0, os.SEEK_END)
    file.seek(start)
    return size


@contextmanager
def _explaining_errors(path: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Pass --encoding, such as cp1252 or utf-16."
        ) from error
    except (EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"Cannot read {path}: {error}. Check that it is whole, and that its extension is right."
        ) from error
    except TableError as error:
        raise ValueError(f"{path} {error}") from None
