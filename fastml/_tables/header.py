"""Finds the delimiter of a text table, its first row, and whether that row is a header."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .cells import SPACES, split
from .numbers import any_numbers
from .source import Options, TableError, folded

_MAX_ROWS_ABOVE = 100
_SHORT_HEADER = (
    "has one cell more in each row than in its header.\nIf the first column has no name, call it "
    "0, as in --drop 0 or --target 0. Otherwise add the missing name."
)
_SAMPLE = re.compile(r"(?:.*\n){0,1000}")


class Header(NamedTuple):
    """The top of a table."""

    delimiter: str
    names: list[str]
    is_named: bool  # or else the first row is data, and the columns are numbered
    n_rows: int  # above the data
    above: list[int]  # the numbers of the rows before the first


def _words(cells: Sequence[str]) -> set[str]:
    """Give the cells that are neither numbers nor missing."""
    values = any_numbers(pa.array(cells, pa.string()))
    return {folded(cell) for cell, value in zip(cells, values, strict=True) if np.isinf(value)}


class _Top:
    """The filled rows at the top, by position, as one delimiter splits them."""

    def __init__(self, text: str, delimiter: str) -> None:
        rows: dict[int, tuple[str, ...]] = {}
        for positions, columns in split(text, delimiter, 1):
            cells = zip(*(column.to_pylist() for column in columns), strict=True)
            rows.update(zip(positions.tolist(), cells, strict=True))
        self.rows = {p: list(rows[p]) for p in sorted(rows) if "".join(rows[p]).strip()}
        self.firsts = [
            p for p in self.rows if p < _MAX_ROWS_ABOVE and self.rows[p][0][:4] != "sep="
        ]
        lengths = Counter(map(len, self.rows.values()))
        self.width = max(lengths, key=lambda n: (lengths[n], n), default=0)
        self.delimiter, self.evenness = delimiter, lengths[self.width] / max(len(self.rows), 1)

    def n_filled(self, place: int) -> int:
        return sum(bool(cell.strip()) for cell in self.rows[place])

    def below(self, place: int) -> list[list[str]]:
        return [row for p, row in self.rows.items() if p > place]

    def is_title(self, place: int, fullest: int) -> bool:
        """Say whether a mostly empty row starts with text that is in no other."""
        start = next(cell for cell in self.rows[place] if cell.strip())
        is_sparse = 2 * self.n_filled(place) <= self.n_filled(fullest)
        return (
            is_sparse
            and bool(_words([start]))
            and all(start not in row for row in self.below(place))
        )

    def headings(self, place: int) -> list[str]:
        """Give a header's cells. R writes none for the row names that start the other rows."""
        cells, below = self.rows[place], self.below(place)
        is_short = all(len(row) == len(cells) + 1 for row in below)
        return [""] * (is_short and any(row[-1].strip() for row in below)) + cells

    def has_row_names(self, place: int) -> bool:
        below = self.below(place)
        names = {row[0] for row in below if not re.fullmatch(r"-?\d*[.,]\d+", row[0])}
        return len(names) == len(below)

    def is_header(self, place: int, expected: set[str], known: set[str]) -> bool | None:
        """Compare a row with those below it. None means that it cannot be told."""
        first = [cell.strip() for cell in self.headings(place)]
        others = [
            (row + [""] * len(first))[: len(first)] for p, row in self.rows.items() if p != place
        ]
        cells = np.array([first, *others], object)
        values = any_numbers(pa.array(cells.ravel(), pa.string())).reshape(cells.shape)
        own, rest = values[0], values[1:]
        is_number, is_text = np.isfinite(own), np.isinf(own)
        # A word is foreign above numbers, and new if it is foreign or does not come again.
        is_foreign = is_text & (np.isfinite(rest).sum(axis=0) > np.isinf(rest).sum(axis=0))
        recurs = np.array([column[0] in map(str.strip, column[1:]) for column in cells.T], bool)
        is_new = is_foreign | (is_text & ~recurs)
        if not expected.isdisjoint(map(folded, cells[0, is_new])):
            return True
        if not is_number.any():
            if is_foreign.any() or (is_new.any() and not expected.isdisjoint(map(folded, first))):
                return True
            return False if 2 * is_new.sum() < max(is_text.sum(), 1) else bool(expected) or None
        # Numbers can be names only if they count the columns, or if the model knows them.
        numbers = cells[0, is_number].tolist()
        is_count = numbers == list(map(str, range(len(numbers))))  # as pandas names columns
        if not (is_count or known.issuperset(numbers)) or (is_text & ~is_new).any():
            return None if is_foreign.any() else False
        own, rest = own[is_number], rest[:, is_number]
        is_within = (rest <= own).any(axis=0) & (rest >= own).any(axis=0)
        is_alike = is_within.all() and ((own % 1).any() or not (rest[np.isfinite(rest)] % 1).any())
        return True if is_foreign.any() or not (is_alike or len(numbers) < 3) else None


def _tops(text: str, options: Options) -> list[_Top]:
    """Split the text in each way that may be meant."""
    stated = re.match(r'"?sep=(.)"?\r?\n', text)  # Excel's hint
    chosen, usual = options.delimiter or (stated and stated[1]), options.usual.get("delimiter")
    chosen = chosen or (usual and _Top(text, usual).width > 1 and usual)
    if chosen == " ":  # single spaces with empty cells between them, or aligned columns
        return [max(_Top(text, SPACES), _Top(text, " "), key=lambda top: top.evenness)]
    if chosen:
        return [_Top(text, chosen)]
    spaced = _Top(text, SPACES)
    commas = [cell for row in spaced.rows.values() for cell in row if "," in cell]
    are_marks = spaced.width > 1 and (options.decimal == "," or len(commas) > len(spaced.rows))
    are_marks &= all(re.fullmatch(r"[-+]?[\d.]+,\d+", cell) for cell in commas)
    tops = [_Top(text, mark) for mark in ",;\t|"[are_marks:] if mark in text]
    if all(top.width < 2 for top in tops):
        tops += [_Top(text, ",")] * (not are_marks) + [spaced] * (spaced.evenness >= 0.5)
    return tops


def find_header(
    text: str, expected: Sequence[str], known: Sequence[str], options: Options
) -> Header:
    """Go by the `expected` names, which settle more than counting cells. `known` are a model's."""
    tops = _tops(_SAMPLE.findall(text)[0], options)
    wanted = set() if options.header is False else _words(expected)

    def merit(start: tuple[_Top, int]) -> tuple[int, int]:
        top, place = start
        return len(wanted.intersection(map(folded, top.rows[place]))), top.n_filled(place)

    if not (starts := [(top, place) for top in tops for place in top.firsts]):
        raise TableError("is empty.")
    top, place = best = max(starts, key=merit)
    is_named = merit(best)[0] > 0 and top.is_header(place, wanted, set(known))
    if not is_named:
        # A cell that holds a semicolon or tab was split at a decimal comma.
        whole = [(t, p) for t, p in starts if not re.search("[;\t]", "".join(t.rows[p]))]
        top, fullest = max(whole or starts, key=lambda s: (s[0].width, s[0].n_filled(s[1])))
        place = next(p for p in top.firsts if not top.is_title(p, fullest))
        is_named = (
            top.is_header(place, wanted, set(known)) if options.header is None else options.header
        )
    if is_named is None and (is_named := options.usual.get("header")) is None:
        raise TableError(
            f"may have a header or data in row {place + 1}. Pass --header or --no-header."
        )
    names = top.headings(place) if is_named else [""] * top.width
    if is_named and len(names) > len(top.rows[place]) and "0" not in expected:
        is_quoted = f'\n"{top.below(place)[0][0]}"' in text  # as R writes row names
        if not (top.has_row_names(place) and (is_quoted or not known)):
            raise TableError(_SHORT_HEADER)
    rows = top.below(place - (not is_named))
    for column, name in enumerate(names):  # one with cells but no name is known by its number
        is_index = is_named and column == 0
        if not (name.strip() or is_index) and any(
            "".join(row[column : column + 1]).strip() for row in rows
        ):
            names[column] = str(column)
    if not is_named:
        names = [
            str(column) for column in range(max(c for c, name in enumerate(names) if name) + 1)
        ]
    above = [p + 1 for p in top.rows if p < place]
    return Header(top.delimiter, names, is_named, place + is_named, above)
