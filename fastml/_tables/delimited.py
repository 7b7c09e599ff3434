"""Reads CSV and TSV as text, so that no type is guessed. Rows are numbered as in a spreadsheet."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from .cells import Rows, are_filled, split
from .header import find_header
from .source import Batch, Options, Source, TableError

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
        known: Sequence[str],
        options: Options,
    ) -> None:
        self.path, self._file, self._encoding = file.name, file, options.encoding
        with self._reading():
            stream = DECOMPRESSORS[compression](file) if compression else file
            self._text = io.TextIOWrapper(stream, options.encoding)
            self._top = self._block().removeprefix("\ufeff")
            if "\0" in self._top[:100]:
                raise UnicodeError
            self._header = header = find_header(self._top + "\n", expected, known, options)
        super().__init__(self.path, header.names, header.is_named)
        self.marks = {",": ".", ";": ",."}.get(header.delimiter, ".,")
        self.skip("above the table", header.above)
        if header.is_named and not any(cell.isalpha() for cell in "".join(header.names)):
            self.skip("as the header", [header.n_rows])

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
        except TableError as error:
            raise ValueError(f"{self.path} {error}") from None

    def _block(self) -> str:
        """Read whole lines. Only the last can be too long: a block is as long as the limit."""
        block = self._text.read(MAX_ROW_LENGTH) + self._text.readline(MAX_ROW_LENGTH + 1)
        if len(block) - block.rfind("\n", 0, -1) - 2 > MAX_ROW_LENGTH:
            raise TableError(f"has a row longer than the limit of {MAX_ROW_LENGTH:,} characters.")
        return block + "\n" * (block[-1:] not in ("", "\n"))

    def _blocks(self) -> Iterator[tuple[list[Rows], int, int]]:
        """Yield each block's rows, with the number of the first and the count of the whole ones."""
        text, first = self._top, 1
        while text:
            # The added line is an empty last row, unless the block ends inside quotes.
            groups = split(text + "\n", self._header.delimiter, len(self.names))
            last = max(groups, key=lambda rows: rows.positions.max(initial=-1))
            n_open = sum(column[-1].as_py().count("\n") for column in last.columns)
            yield groups, first, int(last.positions[-1])
            first += int(last.positions[-1])
            unfinished, more = (
                "\n".join(text.split("\n")[-n_open:]) if n_open else "",
                self._block(),
            )
            if unfinished and (not more or len(unfinished) > MAX_ROW_LENGTH):
                raise ValueError(f"{self.path}, row {first}: a quote is never closed.")
            text = unfinished + more

    def _batch(self, groups: list[Rows], first: int, count: int, wanted: list[int]) -> Batch:
        """Put rows of all lengths in order, and note those that do not fit the header."""
        width, faults = len(self.names), {}
        fewest = max(column for column, name in enumerate(self.names) if name.strip()) + 1
        is_kept = np.zeros(count + 1, bool)
        for positions, cells in groups:
            is_kept[positions] = are_filled(cells, len(positions))
            is_faulty = are_filled(cells[width:], len(positions)) | (len(cells) < fewest)
            fault = f"it has {len(cells)} cell(s), but the header has {fewest}"
            faults.update(dict.fromkeys((first + positions[is_faulty]).tolist(), fault))
        numbers = first + np.arange(count + 1)
        is_data = (numbers > self._header.n_rows) & (numbers < first + count)
        self.skip("as empty", numbers[is_data & ~is_kept].tolist())
        numbers = numbers[is_data & is_kept]
        order = np.argsort(np.concatenate([rows.positions for rows in groups]))[numbers - first]
        columns = [
            pa.concat_arrays(
                [
                    cells[c] if c < len(cells) else pa.repeat("", len(cells[0]))
                    for _, cells in groups
                ]
            ).take(order)
            for c in wanted
        ]
        places = np.flatnonzero(np.isin(numbers, list(faults))).tolist()
        done = (
            self._file.tell() / max(os.fstat(self._file.fileno()).st_size, 1)
            if self._file.seekable()
            else 0
        )
        return Batch(columns, numbers, {place: faults[numbers[place]] for place in places}, done)

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yield the rows in order, without the empty ones."""
        with self._reading():
            batches = (self._batch(*block, columns) for block in self._blocks())
            yield from (batch for batch in batches if batch.rows.size)
