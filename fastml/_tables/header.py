"""Finds the delimiter and the header row at the top of a text table."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from .source import folded

_DELIMITERS = ",;\t|"
_MAX_ROWS_ABOVE = 100
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")


class Header(NamedTuple):
    """The top of a table."""

    delimiter: str
    names: list[str]
    is_named: bool  # or else the first row is data, and the columns are numbered
    n_rows: int  # above the data
    n_characters: int


def _candidates(text: str, delimiter: str) -> Iterator[Header]:
    stream, start = io.StringIO(text), 0
    reader = csv.reader(iter(stream.readline, ""), delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        for above, cells in enumerate(islice(reader, _MAX_ROWS_ABOVE)):
            numbers = [str(column) for column in range(len(cells))]
            if cells != numbers and all(map(_NUMBER.fullmatch, cells)):
                yield Header(delimiter, numbers, False, above, start)
            else:
                yield Header(delimiter, cells, True, above + 1, stream.tell())
            start = stream.tell()


def find_header(text: str, expected: Sequence[str], delimiter: str | None) -> Header | None:
    """Give the first row that has the most `expected` names, and then the most cells.

    Knowing the names settles what counting cells cannot: a title or notes above the header, and
    decimal commas between semicolons.
    """
    stated = re.match(r'"?sep=(.)"?\n', text)  # Excel's hint
    wanted = set(map(folded, expected))

    def merit(header: Header) -> tuple[int, int]:
        names = [folded(name) for name in header.names]
        return len(wanted.intersection(names)), sum(map(bool, names))

    options = [
        header
        for option in delimiter or (stated[1] if stated else _DELIMITERS)
        for header in _candidates(text, option)
        if any(map(str.strip, header.names))
    ]
    best = max(options, key=merit, default=None)
    if best is None or (best.is_named and merit(best)[0]):
        return best
    # With no names to go by, a cell that holds a semicolon or tab was split at a decimal comma,
    # and the header is the first row of full width that is not mostly empty, as a title is.
    whole = [h for h in options if not any(mark in name for mark in ";\t" for name in h.names)]
    widest = max(whole or options, key=lambda header: (len(header.names), merit(header)))
    return next(
        (
            header
            for header in options
            if header.delimiter == widest.delimiter
            and 2 * merit(header)[1] > merit(widest)[1]
            and not header.names[0].startswith("sep=")
        ),
        widest,
    )
