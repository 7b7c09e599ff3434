"""Reads the first visible sheet of an xlsx workbook, whole in memory.

The sheet is turned into tab-separated text, so that it is read just as its CSV export would be.
"""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

from .._host.extras import needs_extra
from .delimited import DelimitedSource
from .messages import TableError, listed, quoted, warn
from .source import Options

with needs_extra("tables"):
    import openpyxl
    from openpyxl.cell.read_only import EMPTY_CELL

_POINT_BEFORE_THREE_DIGITS = re.compile(r"\d\.\d{3}(?!\d)")


class WorkbookSource(DelimitedSource):
    """The first visible sheet that has cells."""

    def __init__(
        self, path: str, expected: Sequence[str], model_names: Sequence[str], options: Options
    ) -> None:
        rows, (name, *other_names) = _read_first_sheet(path)
        self.advice = ""
        if other_names:
            self.advice = (
                f"Only the sheet {quoted(name)} was read, and not {listed(other_names)}. "
                "To read another, move it to the front."
            )
            warn(f"{path} has several sheets. {self.advice}")
        mark = options.decimal or "."
        text = io.BytesIO(_as_text(rows, mark).encode())
        options = options._replace(encoding="utf-8", delimiter="\t")
        super().__init__(path, text, "", expected, model_names, options)

        values = [value for row in rows for value in row]
        if any(isinstance(value, float) and not value.is_integer() for value in values):
            self.possible_marks = mark
            # Only a number that was typed as text, such as 23.000, can be in doubt.
            texts = (value for value in values if isinstance(value, str))
            if not any(_POINT_BEFORE_THREE_DIGITS.search(text) for text in texts):
                self.usual_mark = mark


@contextmanager
def _open_workbook(path: str, with_formulas: bool) -> Iterator[Any]:
    try:
        # openpyxl warns of styles and other features that it drops, which do not matter here.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(path, read_only=True, data_only=not with_formulas)
            with closing(book):
                yield book
    except TableError as error:
        raise ValueError(f"{path} {error}") from None
    except Exception as error:  # its parsers raise many kinds
        raise ValueError(
            f"{path} is not a whole workbook: {error}. Save it again as .xlsx or as CSV."
        ) from error


def _cells(sheet: Any) -> list[Any]:
    sheet.reset_dimensions()  # some writers state too small a range
    return list(sheet.rows)


def _read_first_sheet(path: str) -> tuple[list[list[Any]], list[str]]:
    """Give the values of the first visible sheet that has any, and the names of all such sheets."""
    with _open_workbook(path, with_formulas=False) as book:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        names = [sheet.title for sheet in visible if _has_values(sheet)]
        if not names:
            hidden = [sheet.title for sheet in book.worksheets if sheet not in visible]
            if hidden:
                raise TableError(f"has no cells in a visible sheet. Unhide {listed(hidden)}.")
            raise TableError("is empty. Check that it is the right workbook.")
        rows = _cells(book[names[0]])
    _check_formulas_have_values(path, names[0], rows)
    return [[cell.value for cell in row] for row in rows], names


def _has_values(sheet: Any) -> bool:
    sheet.reset_dimensions()
    return any(value is not None for row in sheet.values for value in row)


def _check_formulas_have_values(path: str, sheet_name: str, rows: list[Any]) -> None:
    """Refuse a formula that was never calculated, as when a library wrote the workbook."""
    # Such a cell is in the file but has no value. A formula whose result is "" has the type "str".
    blanks = {
        cell.coordinate
        for cell in chain.from_iterable(rows)
        if cell is not EMPTY_CELL and cell.value is None and cell.data_type != "str"
    }
    if not blanks:
        return
    with _open_workbook(path, with_formulas=True) as book:
        for cell in chain.from_iterable(_cells(book[sheet_name])):
            if cell.data_type == "f" and cell.coordinate in blanks:
                raise TableError(
                    f"has a formula with no stored value in cell {cell.coordinate}. Open the "
                    "workbook in a spreadsheet program and save it, which calculates formulas."
                )


def _as_text(rows: list[list[Any]], mark: str) -> str:
    texts = [[_cell_text(value, mark) for value in row] for row in rows]
    for row in texts:
        while row and not row[-1]:
            row.pop()
    width = max(map(len, texts))
    while texts and not texts[-1]:
        texts.pop()
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(row + [""] * (width - len(row)) for row in texts)
    return text.getvalue()


def _cell_text(value: Any, mark: str) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else str(value).replace(".", mark)
    return str(value)
