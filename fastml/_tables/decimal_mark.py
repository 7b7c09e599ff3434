"""Works out a file's decimal mark, and reads its numbers with it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array
from .arrays import as_floats, count_matches, decoded, is_numeric, is_text
from .messages import quoted
from .numbers import OTHER_MARK, grouped_pattern, parse_numbers, strip_unit
from .source import Source


def _fraction(mark: str) -> str:
    return rf"^\s*[-+\x{{2212}}]?\d*[{mark}]\d+([eE][-+]?\d+)?\s*$"


def _bare(cells: Any, unit: str, mark: str) -> Any:
    cells = strip_unit(cells, unit)
    if unit and unit[-1] in "$£¥₹" and mark == ".":  # whose commas part the thousands
        is_grouped = pc.match_substring_regex(cells, grouped_pattern(",", "."))
        cells = pc.if_else(is_grouped, pc.replace_substring(cells, ",", ""), cells)
    return cells


def _readings(text: str) -> str:
    """Say what each flag would make of a cell."""
    values = {mark: parse_numbers(pa.array([text]), mark, True)[0] for mark in ".,"}
    readings = [f"--decimal {m} reads it as {v:.15g}" for m, v in values.items() if np.isfinite(v)]
    return ", and ".join(readings)


class NumberReader:
    """Reads columns of a source, remembering the decimal mark once the cells have shown it."""

    def __init__(self, source: Source) -> None:
        options = source.options
        self._path, self._is_stated = source.path, bool(options.decimal)
        self._marks = options.decimal or source.decimal_marks
        self.shown = options.usual.get("mark")  # by these cells, or else by the model's

    def _settle_mark(self, cells: Any) -> None:
        """Go by the cells that cannot be whole numbers with a thousands separator."""
        trimmed = pc.utf8_trim_whitespace(cells)
        seen = {mark: count_matches(cells, _fraction(mark)) for mark in self._marks}
        sure = {
            mark: seen[mark] - count_matches(trimmed, grouped_pattern(mark, "x"))
            for mark in self._marks
        }
        met = "".join(filter(seen.get, seen))
        if any(sure.values()):
            self._marks = self.shown = max(sure, key=sure.__getitem__)
        elif met == self.shown or (met == self._marks[0] == "." and not self.shown):
            self._marks = met
        elif met:
            cell = trimmed.filter(pc.match_substring_regex(cells, _fraction(".,")))[0].as_py()
            raise ValueError(f"{self._path}: {quoted(cell)} is ambiguous: {_readings(cell)}.")

    def read(self, columns: list[tuple[Any, Any]], n_rows: int) -> Array:
        """Give a row of values for the cells of each `Column`."""
        dtype = "f4" if all(cells.type == pa.float32() for cells, _ in columns) else "f8"
        values, texts = np.empty((len(columns), n_rows), dtype), {}
        for place, (cells, column) in enumerate(columns):
            if is_text(cells := decoded(cells)):
                texts[place] = _bare(cells, column.unit, self._marks[0])
            elif is_numeric(cells.type):
                values[place] = as_floats(cells)
            else:
                where = f"{self._path}, column {quoted(column.name)}"
                raise ValueError(f"{where}: {cells.type} is not a type of number.")
        if texts:  # all at once, since a wide file has few rows in a batch
            cells = pa.concat_arrays(texts.values())
            if len(self._marks) > 1:
                self._settle_mark(cells)
            values[list(texts)] = parse_numbers(cells, self._marks[0], self._is_stated).reshape(
                -1, n_rows
            )
        return values

    def complaint(self, text: str, unit: str, cells: list[Any]) -> str:
        """Say why a cell is no number. No mark is offered that would fail on other `cells`."""
        mark = self._marks[0]
        bare = _bare(pa.array([text]), unit, mark)[0].as_py()
        if not (readings := _readings(bare)):
            return f"is not a finite number{f' in {unit}' * bool(unit)}."
        others = pa.concat_arrays(filter(is_text, map(decoded, cells)))
        others = others.filter(np.isfinite(parse_numbers(others, mark, self._is_stated)))
        others = others.filter(np.isinf(parse_numbers(others, OTHER_MARK[mark], True)))
        if len(others) and not np.isfinite(parse_numbers(pa.array([bare]), mark, True)[0]):
            return f"has another decimal mark than {quoted(others[0].as_py())}."
        return f"is no number with the decimal mark {mark!r}: {readings}."
