"""Splits lines of text into cells with Arrow's CSV parser.

Arrow takes only rows of one length, but real files have titles, blank rows and trailing
delimiters. So the rows are grouped by their length, and each group is parsed by itself.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..kernels._runtime import Array, on_another_thread
from .arrays import Cells
from .messages import TableError
from .source import MAX_COLUMNS, TOO_WIDE

SPACES = "spaces"  # as a delimiter, this stands for any run of spaces and tabs

_QUOTED_CELL = r'"(?:[^"]|"")*(?:"|$)'
_UNIT_SEPARATOR = "\x1f"  # replaces each run of spaces, since Arrow's delimiter is one character


class RowGroup(NamedTuple):
    """The rows that have one number of cells."""

    positions: Array  # among all the rows of the text
    columns: list[Cells]


def split_rows(
    lines: str, delimiter: str, usual_width: int, bare_na_is_null: bool = False
) -> list[RowGroup]:
    """Split whole lines into cells. Rows of the `usual_width` come first, and are read fastest."""
    null_values = ["NA"] if bare_na_is_null else []
    text, separator = _for_arrow(lines, delimiter)
    odd_rows = defaultdict(list)  # by width

    def set_aside(row: Any) -> str:
        odd_rows[row.actual_columns].append(row)
        return "skip"

    usual_columns = _parse(text, separator, usual_width, null_values, set_aside)
    n_odd = sum(len(rows) for rows in odd_rows.values())
    is_usual = np.ones(len(usual_columns[0]) + n_odd, bool)
    odd_groups = []
    for width, rows in odd_rows.items():
        if width > MAX_COLUMNS:
            raise TableError(TOO_WIDE)
        positions = np.array([row.number - 1 for row in rows])
        is_usual[positions] = False
        odd_text = pa.scalar("".join(row.text + "\n" for row in rows))
        odd_groups.append(RowGroup(positions, _parse(odd_text, separator, width, null_values)))
    return [RowGroup(np.flatnonzero(is_usual), usual_columns), *odd_groups]


def have_content(columns: list[Cells], n_rows: int) -> Array:
    """Say for each row whether any of the columns holds more than spaces."""
    has_content = np.zeros(n_rows, bool)
    for cells in columns:
        lengths = pc.binary_length(pc.utf8_trim_whitespace(cells))
        has_content |= lengths.fill_null(len("NA")).to_numpy() > 0
        if has_content.all():
            break
    return has_content


def _for_arrow(lines: str, delimiter: str) -> tuple[Any, str]:
    """Rewrite what Arrow cannot parse, and return the text with its one-character delimiter."""
    text = pa.scalar(lines)
    if delimiter == SPACES:
        padded_cell = rf"[ \t]*({_QUOTED_CELL}|[^ \t\r\n]+)[ \t]*"
        text = pc.replace_substring_regex(text, padded_cell, rf"\1{_UNIT_SEPARATOR}")
        text = pc.replace_substring_regex(text, rf"{_UNIT_SEPARATOR}(\r?\n)", r"\1")
        return text, _UNIT_SEPARATOR
    if delimiter != " " and ' "' in lines:
        # Arrow sees an opening quote only at the very start of a cell.
        padded_quote = rf"(\A|\n|{re.escape(delimiter)}) *({_QUOTED_CELL})"
        text = pc.replace_substring_regex(text, padded_quote, r"\1\2")
    return text, delimiter


def _parse(
    text: Any,
    delimiter: str,
    width: int,
    null_values: list[str],
    on_other_width: Callable[[Any], str] | None = None,
) -> list[Cells]:
    names = [str(column) for column in range(width)]
    buffer = text.as_buffer()
    read = partial(
        csv.read_csv,
        buffer,
        csv.ReadOptions(column_names=names, use_threads=False, block_size=buffer.size + 1),
        csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_other_width,
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            check_utf8=False,
            null_values=null_values,
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    # On the main thread, Arrow can lose Ctrl-C: in its own signal handler, or in our callback.
    table = on_another_thread(read)
    return [column.combine_chunks() for column in table.columns]
