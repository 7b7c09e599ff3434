"""Works out the layout of a text table from its first lines.

The layout is the delimiter, the row at which the table starts, and whether that row is a header.
The best evidence is a row with names that the command expects, such as the target's or those of
the model's features. Without one, the widest split wins, and the first row is compared with the
rows below it. Where that settles nothing, the file is refused with the flag that does.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..kernels._runtime import Array
from .messages import TableError, listed
from .numbers import parse_with_either_mark
from .source import Options, folded
from .splitting import SPACES, split_rows

_SAMPLE_LINES = re.compile(r"(?:.*\n){0,1000}")
_MAX_TITLE_ROWS = 100
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\r?\n')
_QUOTED_TEXT = re.compile(r'"([^"]*(?:""[^"]*)*)"')
_FRACTION = re.compile(r"-?\d*[.,]\d+")
_NUMBER_WITH_COMMA = re.compile(r"[-+]?[\d.]+,\d+")


class Layout(NamedTuple):
    """How a text table is laid out."""

    delimiter: str
    names: list[str]
    has_header: bool
    n_rows_before_data: int  # the titles, the blank rows among them, and any header
    title_rows: list[int]  # numbered from 1
    quotes_text: bool  # as R does, so that a bare NA is missing and a quoted one is text


class _Sample:
    """The first rows of a file, as one delimiter splits them."""

    def __init__(self, text: str, delimiter: str) -> None:
        self.delimiter = delimiter
        rows: dict[int, tuple[str, ...]] = {}
        for group in split_rows(text, delimiter, 1):
            cells = zip(*(column.to_pylist() for column in group.columns), strict=True)
            rows.update(zip(group.positions.tolist(), cells, strict=True))
        # The rows that are not blank, by their position in the file.
        self.rows = {row: list(rows[row]) for row in sorted(rows) if "".join(rows[row]).strip()}

        widths = Counter(len(cells) for cells in self.rows.values())
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        self.regularity = widths[self.width] / max(len(self.rows), 1)  # the share of that width

    def possible_starts(self) -> list[int]:
        """List the rows at which the table might start."""
        return [
            row
            for row, cells in self.rows.items()
            if row < _MAX_TITLE_ROWS and not cells[0].startswith("sep=")
        ]

    def n_filled(self, row: int) -> int:
        return sum(1 for cell in self.rows[row] if cell.strip())

    def below(self, row: int) -> list[list[str]]:
        return [cells for other, cells in self.rows.items() if other > row]

    def is_title(self, row: int, fullest_row: int) -> bool:
        """Say whether a row is mostly empty, and starts with words that no later row has."""
        if 2 * self.n_filled(row) > self.n_filled(fullest_row):
            return False
        first_cell = next(cell for cell in self.rows[row] if cell.strip())
        if not _words([first_cell]):
            return False
        return all(first_cell not in cells for cells in self.below(row))

    def as_header(self, row: int) -> list[str]:
        """Give a row's cells as names. R writes no name above the row names, so one is added."""
        names = self.rows[row]
        below = self.below(row)
        is_one_short = all(len(cells) == len(names) + 1 for cells in below)
        if is_one_short and any(cells[-1].strip() for cells in below):
            return ["", *names]
        return list(names)


class _Start(NamedTuple):
    """One way to split the file, and a row at which the table might start."""

    sample: _Sample
    row: int

    @property
    def cells(self) -> list[str]:
        return self.sample.rows[self.row]

    @property
    def n_filled(self) -> int:
        return self.sample.n_filled(self.row)


def find_layout(
    text: str, expected: Sequence[str], model_names: Sequence[str], options: Options
) -> Layout:
    """Find the layout of `text`, which is the start of a file.

    `expected` holds every name that the header may have, and `model_names` those of them that a
    fitted model has as its features.
    """
    samples = _candidate_samples(_SAMPLE_LINES.findall(text)[0], options)
    starts = [_Start(sample, row) for sample in samples for row in sample.possible_starts()]
    if not starts:
        raise TableError("is empty. Check that it is the right file, and is fully written.")
    start, has_header = _choose_start(starts, expected, set(model_names), options)
    sample, row = start

    if has_header:
        names = sample.as_header(row)
        if len(names) > len(start.cells) and "0" not in expected:
            _check_row_names(sample.below(row), text, is_for_model=bool(model_names))
        names = _name_unnamed_columns(names, sample.below(row))
        n_rows_before_data = row + 1
    else:
        names = _number_columns(sample.width, [start.cells, *sample.below(row)])
        n_rows_before_data = row
    title_rows = [other + 1 for other in sample.rows if other < row]
    quotes_text = _quotes_text([start.cells, *sample.below(row)], text)
    return Layout(sample.delimiter, names, has_header, n_rows_before_data, title_rows, quotes_text)


def _quotes_text(rows: list[list[str]], text: str) -> bool:
    """Say whether the file puts all its words in quotes, or at least the word NA."""
    in_quotes = {cell.replace('""', '"') for cell in _QUOTED_TEXT.findall(text)}
    if not in_quotes or "NA" in in_quotes:
        return bool(in_quotes)
    bare = [cell for cells in rows for cell in cells if cell not in in_quotes]
    # R leaves dates and infinity bare, as it does numbers.
    bare_words = _words(bare) - {"inf", "-inf"}
    return not any(word[0].isalpha() for word in bare_words) and bool(_words(list(in_quotes)))


def _words(cells: Sequence[str]) -> set[str]:
    """Give the cells that are neither numbers nor missing, folded for comparison."""
    values = parse_with_either_mark(pa.array(cells, pa.string()))
    return {folded(cell) for cell, value in zip(cells, values, strict=True) if np.isinf(value)}


def _candidate_samples(text: str, options: Options) -> list[_Sample]:
    """Split the text with each delimiter that may be meant."""
    stated = options.delimiter
    if not stated and (hint := _EXCEL_HINT.match(text)):
        stated = hint[1]
    if stated == " ":
        # Either the columns are aligned with spaces, or two spaces enclose an empty cell.
        both = [_Sample(text, SPACES), _Sample(text, " ")]
        return [max(both, key=lambda sample: sample.regularity)]
    if stated:
        return [_Sample(text, stated)]

    by_spaces = _Sample(text, SPACES)
    may_be_comma = not _has_only_decimal_commas(by_spaces, options)
    delimiters = ",;\t|" if may_be_comma else ";\t|"
    samples = [_Sample(text, delimiter) for delimiter in delimiters if delimiter in text]
    if all(sample.width < 2 for sample in samples):  # there is one column, or spaces part them
        if may_be_comma:
            samples.append(_Sample(text, ","))
        if by_spaces.regularity >= 0.5:
            samples.append(by_spaces)
    return samples


def _has_only_decimal_commas(by_spaces: _Sample, options: Options) -> bool:
    """Recognize rows such as ``5,4 3,7 setosa``, whose commas are not delimiters."""
    if by_spaces.width < 2:
        # In a single column they cannot be told from delimiters, unless a header has none.
        first_row = "".join(next(iter(by_spaces.rows.values()), []))
        if options.decimal != "," or "," in first_row:
            return False
    with_comma = [cell for cells in by_spaces.rows.values() for cell in cells if "," in cell]
    if options.decimal != "," and len(with_comma) <= len(by_spaces.rows):
        return False
    return all(_NUMBER_WITH_COMMA.fullmatch(cell) for cell in with_comma)


def _choose_start(
    starts: list[_Start], expected: Sequence[str], model_names: set[str], options: Options
) -> tuple[_Start, bool]:
    """Choose the table's first row, and say whether it is a header."""
    expected_words = set() if options.header is False else _words(expected)

    def n_expected(start: _Start) -> int:
        return len(expected_words.intersection(map(folded, start.cells)))

    start = max(starts, key=lambda start: (n_expected(start), start.n_filled))
    if n_expected(start) and _is_header(start, expected_words, model_names):
        return start, True

    start = _first_row_of_widest_split(starts)
    has_header = options.header
    if has_header is None:
        has_header = _is_header(start, expected_words, model_names)
    if has_header is None:
        raise TableError(
            f"starts at row {start.row + 1}, which could be a header or data: "
            f"{listed(start.cells)}. Pass --header or --no-header or, if it was split wrongly, "
            "--delimiter."
        )
    return start, has_header


def _first_row_of_widest_split(starts: list[_Start]) -> _Start:
    # If a semicolon or a tab is left inside a cell, the row was split at its decimal commas.
    plausible = [start for start in starts if not re.search("[;\t]", "".join(start.cells))]
    sample, fullest_row = max(
        plausible or starts, key=lambda start: (start.sample.width, start.n_filled)
    )
    rows = (row for row in sample.possible_starts() if not sample.is_title(row, fullest_row))
    return _Start(sample, next(rows))


class _RowEvidence:
    """Compares the cells of a possible header with the sample's other rows.

    The masks have an entry for each cell.
    """

    def __init__(self, start: _Start) -> None:
        names = [cell.strip() for cell in start.sample.as_header(start.row)]
        padding = [""] * len(names)
        other_rows = [
            (cells + padding)[: len(names)]
            for row, cells in start.sample.rows.items()
            if row != start.row
        ]
        grid = np.array([names, *other_rows], object)
        values = parse_with_either_mark(pa.array(grid.ravel(), pa.string())).reshape(grid.shape)
        self.cells = grid[0]
        self.values = values[0]
        self.other_values = values[1:]
        self.is_number = np.isfinite(self.values)
        self.is_word = np.isinf(self.values)

        # A word looks like a name if it stands above numbers, or if its column does not repeat it.
        n_numbers = np.isfinite(self.other_values).sum(axis=0)
        holds_numbers = n_numbers > np.isinf(self.other_values).sum(axis=0)
        is_repeated = np.array([column[0] in map(str.strip, column[1:]) for column in grid.T], bool)
        self.is_name_like = self.is_word & (holds_numbers | ~is_repeated)
        self.has_word_above_numbers = (self.is_word & holds_numbers).any()


def _is_header(start: _Start, expected_words: set[str], model_names: set[str]) -> bool | None:
    """Say whether a row is a header. Here and below, None means that it cannot be told."""
    row = _RowEvidence(start)
    if expected_words.intersection(map(folded, row.cells[row.is_name_like])):
        return True
    if row.is_number.any():
        return _is_header_with_numbers(row, model_names)
    return _is_header_without_numbers(row, expected_words)


def _is_header_without_numbers(row: _RowEvidence, expected_words: set[str]) -> bool | None:
    if row.has_word_above_numbers:
        return True
    if row.is_name_like.any() and expected_words.intersection(map(folded, row.cells)):
        return True
    if 2 * row.is_name_like.sum() < max(row.is_word.sum(), 1):
        return False
    return True if expected_words else None


def _is_header_with_numbers(row: _RowEvidence, model_names: set[str]) -> bool | None:
    """Numbers can be names only if they count the columns as pandas does, or the model has them."""
    numbers = row.cells[row.is_number].tolist()
    count_the_columns = numbers == [str(column) for column in range(len(numbers))]
    could_be_names = count_the_columns or model_names.issuperset(numbers)
    if not could_be_names or (row.is_word & ~row.is_name_like).any():
        return None if row.has_word_above_numbers else False
    if row.has_word_above_numbers:
        return True
    if len(numbers) < 3 or _resemble(row.values[row.is_number], row.other_values[:, row.is_number]):
        return None
    return True


def _resemble(row: Array, other_rows: Array) -> bool:
    """Say whether a row of numbers could be one of the others, by its range and its fractions."""
    is_in_range = (other_rows <= row).any(axis=0) & (other_rows >= row).any(axis=0)
    has_fractions = (row % 1).any()
    others_have_fractions = (other_rows[np.isfinite(other_rows)] % 1).any()
    return bool(is_in_range.all() and (has_fractions or not others_have_fractions))


def _check_row_names(rows: list[list[str]], text: str, is_for_model: bool) -> None:
    """Refuse a header that is one cell short, unless the rows start with R's row names.

    Otherwise the missing name might be the last, and every column would be shifted.
    """
    row_names = {cells[0] for cells in rows if not _FRACTION.fullmatch(cells[0])}
    are_quoted = f'\n"{rows[0][0]}"' in text
    # A file to predict may have so few rows that they all differ by chance.
    if len(row_names) == len(rows) and (are_quoted or not is_for_model):
        return
    raise TableError(
        "has one cell more in each row than in its header.\nIf the first column has no name, call "
        "it 0, as in --drop 0 or --target 0. Otherwise add the missing name."
    )


def _has_content(rows: list[list[str]], column: int) -> bool:
    return any(column < len(cells) and cells[column].strip() for cells in rows)


def _name_unnamed_columns(names: list[str], rows: list[list[str]]) -> list[str]:
    """Name a column by its position if it has cells but no name. The first is a row index."""
    names = list(names)
    for column in range(1, len(names)):
        if not names[column].strip() and _has_content(rows, column):
            names[column] = str(column)
    return names


def _number_columns(width: int, rows: list[list[str]]) -> list[str]:
    """Name all columns by position, except the empty ones that trailing delimiters make."""
    last = max(column for column in range(width) if _has_content(rows, column))
    return [str(column) for column in range(last + 1)]
