"""Reads CSV and TSV as text, so that no type is guessed. Rows are numbered as in a spreadsheet."""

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
from .cells import Rows, are_filled, split
from .header import find_header
from .source import Batch, Options, Source, TableError, folded

MAX_ROW_LENGTH = 1_000_000  # characters; also the size of a block
_TOTAL = re.compile(r"((grand )?total[es]?|sum(a|me)?|gesamt(summe)?|итого|[合总]计)\s*:?")


def _only_member(file: BinaryIO) -> Any:
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not re.search(r"^__MACOSX|(/|\.DS_Store)$", n)]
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
        path: str,
        file: BinaryIO,
        compression: str,
        expected: Sequence[str],
        known: Sequence[str],
        options: Options,
    ) -> None:
        self.path, self._file, self._encoding = path, file, options.encoding
        self._size = file.seekable() and (file.seek(0, os.SEEK_END) - file.seek(0))
        with self._reading():
            stream = DECOMPRESSORS[compression](file) if compression else file
            self._text = io.TextIOWrapper(stream, options.encoding, newline="")
            self._top = self._block().removeprefix("\ufeff")
            if "\0" in self._top[:100]:
                raise UnicodeError
            self._header = header = find_header(self._top + "\n", expected, known, options)
        super().__init__(self.path, header.names, header.is_named)
        self.marks = {",": ".", ";": ",."}.get(header.delimiter, ".,")
        self.skip("above the table", header.above)
        self._has_words = any(letter.isalpha() for letter in "".join(header.names))
        if header.is_named and not self._has_words:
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
        block = re.sub("\r(?!\n)", "\n", block)
        if len(block) - block.rfind("\n", 0, -1) - 2 > MAX_ROW_LENGTH:
            raise TableError(f"has a row longer than the limit of {MAX_ROW_LENGTH:,} characters.")
        return block + "\n" * (block[-1:] not in ("", "\n"))

    def _blocks(self) -> Iterator[tuple[list[Rows], int, int, bool]]:
        """Yield each block's rows, the first's number, how many are whole, and if it is last."""
        text, first = self._top, 1
        while text:
            # The added line is an empty last row, unless the block ends inside quotes.
            groups = split(text + "\n", self._header.delimiter, len(self.names))
            last = max(groups, key=lambda rows: rows.positions.max(initial=-1))
            n_open = sum(column[-1].as_py().count("\n") for column in last.columns)
            count, more = int(last.positions[-1]), self._block()
            yield groups, first, count, not more
            first, unfinished = first + count, "\n".join(text.split("\n")[-n_open:] * bool(n_open))
            if unfinished and (not more or len(unfinished) > MAX_ROW_LENGTH):
                raise ValueError(f"{self.path}, row {first}: a quote is never closed.")
            text = unfinished + more

    def _headers(self, column: Callable[[int], Any], is_faulty: Array) -> Array:
        """Mark the copies of the header, each with any title just above it."""
        is_copy = np.full(len(is_faulty), self._has_words)
        for place, name in enumerate(self.names):
            if name.strip() and is_copy.any():
                is_copy &= np.asarray(
                    pc.equal(pc.utf8_trim(column(place), " \ufeff"), name.strip())
                )
        return is_copy | (np.append(is_copy[1:], False)[: len(is_copy)] & is_faulty)

    def _ends_in_totals(self, column: Callable[[int], Any]) -> bool:
        """Say whether the last row starts with such a word, and no other row does."""
        columns = map(column, range(len(self.names)))
        cells = next((each for each in columns if each[-1].as_py().strip()), column(0))
        is_alone = pc.index(cells, cells[-1]).as_py() == len(cells) - 1 > 0
        return is_alone and bool(_TOTAL.fullmatch(folded(cells[-1].as_py())))

    def _batch(
        self, groups: list[Rows], first: int, count: int, is_last: bool, wanted: list[int]
    ) -> Batch:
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

        def column(c: int) -> Any:
            parts = [row[c] if c < len(row) else pa.repeat("", len(row[0])) for _, row in groups]
            return pa.concat_arrays(parts).take(order)

        is_faulty = np.isin(numbers, list(faults))
        is_extra = self._headers(column, is_faulty)
        self.skip("as a repeated header or title", numbers[is_extra].tolist())
        if is_last and len(numbers) and self._ends_in_totals(column):
            self.skip("as totals", [int(numbers[-1])])
            is_extra[-1] = True
        numbers, order, is_faulty = numbers[~is_extra], order[~is_extra], is_faulty[~is_extra]
        found = {place: faults[numbers[place]] for place in np.flatnonzero(is_faulty).tolist()}
        done = 1 if is_last else self._size and 0.999 * self._file.tell() / self._size
        return Batch(list(map(column, wanted)), numbers, found, done)

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yield the rows in order, without the empty ones."""
        with self._reading():
            batches = (self._batch(*block, columns) for block in self._blocks())
            yield from (batch for batch in batches if batch.rows.size)
