"""Reads CSV and TSV as text, so that no type is guessed. Rows are numbered as in a spreadsheet."""

import bz2
import csv
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from .header import find_header
from .source import Batch, Source

MAX_ROW_LENGTH = 1_000_000  # characters; also the size of a block


def _only_member(file: BinaryIO) -> Any:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise zipfile.BadZipFile(f"it holds {len(names)} files, not one")
    return archive.open(names[0])


DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda file: pa.CompressedInputStream(file, "zstd"),
}


class DelimitedSource(Source):
    """A text table, whose header is the row with the `expected` names."""

    hint = " If it was split or decoded wrongly, pass --delimiter or --encoding."

    def __init__(
        self,
        file: BinaryIO,
        compression: str,
        expected: Sequence[str],
        encoding: str,
        delimiter: str | None,
    ) -> None:
        self.path, self._file, self._encoding = file.name, file, encoding
        csv.field_size_limit(MAX_ROW_LENGTH)
        with self._reading():
            self._text = io.TextIOWrapper(
                DECOMPRESSORS[compression](file) if compression else file, encoding
            )
        top = self._block().removeprefix("\ufeff")
        if "\0" in top[:100]:
            raise ValueError(
                f"{self.path} is not {encoding} text. Pass --encoding, such as utf-16."
            )
        header = find_header(top, expected, delimiter)
        if header is None:
            raise ValueError(f"{self.path} is empty.")
        super().__init__(self.path, header.names, header.is_named)
        self._header, self._rest_of_top = header, top[header.n_characters :]
        self.marks = {",": ".", ";": ",."}.get(header.delimiter, ".,")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise ValueError(
                f"{self.path} is not {self._encoding} text. Pass --encoding, such as cp1252 "
                "or utf-16."
            ) from error
        except (EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"Cannot read {self.path}: {error}") from error

    def _line(self) -> str:
        with self._reading():
            return self._text.readline(MAX_ROW_LENGTH + 1)

    def _block(self) -> str:
        """Read whole lines. Only the last can be too long: a block is as long as the limit."""
        with self._reading():
            block = self._text.read(MAX_ROW_LENGTH)
        block += self._line()
        if len(block) - block.rfind("\n", 0, -1) - 2 > MAX_ROW_LENGTH:
            raise ValueError(
                f"{self.path} has a row longer than the limit of {MAX_ROW_LENGTH:,} characters."
            )
        return block

    def _parse_regular(self, block: str) -> list[Any]:
        names = [str(column) for column in range(len(self.names))]
        return arrow_csv.read_csv(
            pa.py_buffer(block.encode()),
            arrow_csv.ReadOptions(
                column_names=names, use_threads=False, block_size=8 * MAX_ROW_LENGTH + 8
            ),
            arrow_csv.ParseOptions(
                delimiter=self._header.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        ).columns

    def _lines_from(self, block: str) -> Iterator[str]:
        yield from io.StringIO(block)
        yield from iter(self._line, "")
        raise csv.Error("the file ends inside quotes")

    def _parse_irregular(self, block: str, first_row: int) -> tuple[list[Any], dict[int, str]]:
        """Parse rows of any length, reading on to the end of a quoted cell that the block cuts."""
        width, n_lines = len(self.names), block.count("\n")
        fewest = max(column for column, name in enumerate(self.names) if name.strip()) + 1
        lines = self._lines_from(block)
        reader = csv.reader(lines, delimiter=self._header.delimiter, skipinitialspace=True)
        rows: list[list[str]] = []
        faults = {}
        while reader.line_num < n_lines:
            try:
                cells = next(reader)
            except csv.Error as error:
                row = first_row + len(rows)
                raise ValueError(f"{self.path}, row {row}: a quote is never closed.") from error
            is_short = len(cells) < fewest and "".join(cells).strip()
            if is_short or "".join(cells[width:]).strip():
                faults[len(rows)] = f"it has {len(cells)} cell(s), but the header has {fewest}"
            rows.append(cells[:width] + [""] * (width - len(cells)))
        return [pa.array(column, pa.string()) for column in zip(*rows, strict=True)], faults

    def _parse(self, block: str, first_row: int) -> tuple[list[Any], dict[int, str]]:
        block = block if block.endswith("\n") else block + "\n"
        # Arrow is many times faster, but knows no ragged rows, or spaces before a quote.
        if f'{self._header.delimiter} "' not in block:
            with suppress(pa.ArrowInvalid):
                columns = [column.combine_chunks() for column in self._parse_regular(block)]
                if not columns[-1][-1].as_py().endswith("\n"):  # or a quote is still open
                    return columns, {}
        return self._parse_irregular(block, first_row)

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yield the rows in order, without the empty ones."""
        first_row, size = self._header.n_rows + 1, os.fstat(self._file.fileno()).st_size
        for block in filter(None, chain([self._rest_of_top], iter(self._block, ""))):
            cells, faults = self._parse(block, first_row)
            filled = np.zeros(len(cells[0]), bool)
            filled[list(faults)] = True
            for column in cells:
                filled |= pc.utf8_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
                if filled.all():
                    break
            (kept,) = np.nonzero(filled)
            if kept.size:
                wanted = [cells[column] for column in columns]
                yield Batch(
                    wanted if filled.all() else [column.take(kept) for column in wanted],
                    first_row + kept,
                    {int(np.searchsorted(kept, row)): fault for row, fault in faults.items()},
                    self._file.tell() / size if size else 0,
                )
            first_row += len(filled)
