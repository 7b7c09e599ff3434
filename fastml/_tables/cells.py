"""Splits text into cells with Arrow's parser, whatever the rows' lengths."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..kernels._runtime import Array
from .source import MAX_COLUMNS, TableError

SPACES = "spaces"  # as a delimiter: any run of spaces and tabs
_QUOTED = r'"(?:[^"]|"")*(?:"|$)'
_GAP = "\x1f"


class Rows(NamedTuple):
    """Rows of one length."""

    positions: Array
    columns: list[Any]


def _parse(text: Any, delimiter: str, width: int, on_other_width: Any = None) -> list[Any]:
    names = list(map(str, range(width)))
    table = csv.read_csv(
        text.as_buffer(),
        csv.ReadOptions(
            column_names=names, use_threads=False, block_size=text.as_buffer().size + 1
        ),
        csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_other_width,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return [column.combine_chunks() for column in table.columns]


def _tidied(lines: str, delimiter: str) -> tuple[Any, str]:
    """Rewrite what Arrow does not know: runs of spaces, and spaces before an opening quote."""
    text = pa.scalar(lines)
    if delimiter == SPACES:
        text = pc.replace_substring_regex(
            text, rf"[ \t]*({_QUOTED}|[^ \t\r\n]+)[ \t]*", rf"\1{_GAP}"
        )
        return pc.replace_substring_regex(text, rf"{_GAP}(\r?\n)", r"\1"), _GAP
    if delimiter != " " and ' "' in lines:
        text = pc.replace_substring_regex(
            text, rf"(\A|\n|{re.escape(delimiter)}) *({_QUOTED})", r"\1\2"
        )
    return text, delimiter


def split(lines: str, delimiter: str, width: int) -> list[Rows]:
    """Group whole lines' rows by length. Those of the usual `width` are read fastest."""
    others = defaultdict(list)

    def set_aside(row: Any) -> str:
        others[row.actual_columns].append((row.number - 1, row.text))
        return "skip"

    text, mark = _tidied(lines, delimiter)
    usual, groups = _parse(text, mark, width, set_aside), []
    is_usual = np.ones(len(usual[0]) + sum(map(len, others.values())), bool)
    for length, rows in others.items():
        if length > MAX_COLUMNS:
            raise TableError(f"has more than the limit of {MAX_COLUMNS:,} columns.")
        positions, texts = map(list, zip(*rows, strict=True))
        is_usual[positions] = False
        groups.append(
            Rows(np.array(positions), _parse(pa.scalar("\n".join(texts) + "\n"), mark, length))
        )
    return [Rows(np.flatnonzero(is_usual), usual), *groups]


def are_filled(columns: list[Any], n_rows: int) -> Array:
    """Say which rows have more than spaces in any of some columns."""
    filled = np.zeros(n_rows, bool)
    for column in columns:
        filled |= pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
        if filled.all():
            break
    return filled
