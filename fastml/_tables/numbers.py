"""Reads cells as numbers. A missing cell becomes NaN, and one that is no number infinity."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array
from .source import Source, quoted

_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "-nan", "+nan", "null", "none", "?"])
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
_OTHER_MARK = {".": ",", ",": "."}
_GROUPING = " '\u00a0\u202f\u2019"
_NAME_THE_MARK = "Pass --decimal , or --decimal ."


def _fraction(mark: str) -> str:
    return rf"^\s*[-+\x{{2212}}]?\d*[{mark}]\d+([eE][-+]?\d+)?\s*$"


def _grouped(separators: str, mark: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}([{separators}]\d{{3}})+([{mark}]\d*)?$"


def _count(cells: Any, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(cells, pattern)).as_py() or 0


def is_text(column: Any) -> bool:
    """Say whether an Arrow array holds strings."""
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def is_numeric(kind: Any) -> bool:
    """Say whether an Arrow type holds numbers, or nothing."""
    tests = "floating", "integer", "boolean", "decimal", "null"
    return any(getattr(pa.types, f"is_{name}")(kind) for name in tests)


def decoded(column: Any) -> Any:
    """Give an Arrow array without its dictionary, and with any text as plain strings."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.cast(pa.string()) if is_text(column) else column


def _respelled(cells: Any, mark: str, is_stated: bool) -> Any:
    """Write each cell as Arrow reads numbers."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.replace_substring(cells, "\u2212", "-")))
    separators = _GROUPING + _OTHER_MARK[mark] * is_stated
    is_grouped = pc.match_substring_regex(text, _grouped(separators, mark))
    if pc.any(is_grouped).as_py():
        text = pc.if_else(is_grouped, pc.replace_substring_regex(text, f"[{separators}]", ""), text)
    if mark == ",":  # a point must not pass for the mark
        text = pc.replace_substring(pc.replace_substring(text, ".", "x"), ",", ".")
    for word, number in (("true", "1"), ("false", "0")):
        text = pc.if_else(pc.equal(text, word), number, text)
    is_missing = pc.or_kleene(pc.is_null(text), pc.is_in(text, _MISSING))
    return pc.if_else(
        is_missing, "nan", pc.if_else(pc.match_substring_regex(text, _PLAIN), text, "inf")
    )


def _parse(cells: Any, mark: str, is_stated: bool) -> Array:
    if mark == ".":
        with suppress(pa.ArrowInvalid):  # respelling changes no finite number that Arrow reads
            values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
            if np.isfinite(values).all():
                return values
    return _respelled(cells, mark, is_stated).cast(pa.float64()).to_numpy(zero_copy_only=False)


def any_numbers(cells: Any) -> Array:
    """Read text under whichever decimal mark makes each cell a number."""
    values = _parse(cells, ".", True).copy()
    is_text = np.isinf(values)
    values[is_text] = _parse(cells.filter(is_text), ",", True)
    return values


class NumberReader:
    """Reads columns of a source, remembering the decimal mark once the cells have shown it."""

    def __init__(self, source: Source, decimal: str | None) -> None:
        self._path, self._marks, self._is_stated = (
            source.path,
            decimal or source.marks,
            bool(decimal),
        )

    def _settle_mark(self, cells: Any) -> None:
        """Go by the cells that cannot be whole numbers with a thousands separator."""
        trimmed = pc.utf8_trim_whitespace(cells)
        seen = {mark: _count(cells, _fraction(mark)) for mark in self._marks}
        sure = {mark: seen[mark] - _count(trimmed, _grouped(mark, "x")) for mark in self._marks}
        if any(sure.values()):
            self._marks = max(sure, key=sure.__getitem__)
        elif seen[","] or (seen["."] and self._marks[0] == ","):
            example = trimmed.filter(pc.match_substring_regex(cells, _fraction(".,")))[0].as_py()
            raise ValueError(
                f"{self._path}: {quoted(example)} may have a decimal mark or a thousands "
                f"separator. {_NAME_THE_MARK}"
            )
        elif seen["."]:
            self._marks = "."

    def read(self, columns: list[Any], names: list[str], n_rows: int) -> Array:
        """Give a row of values for each column."""
        # Arrow rounds a decimal twice on its way to a float, but its digits only once.
        columns = [
            c.cast(pa.string()) if pa.types.is_decimal(c.type) else decoded(c) for c in columns
        ]
        dtype = np.float32 if all(column.type == pa.float32() for column in columns) else np.float64
        values = np.empty((len(columns), n_rows), dtype)
        texts = [place for place, column in enumerate(columns) if is_text(column)]
        if texts:  # all at once, since a wide file has few rows in a batch
            cells = pa.concat_arrays([columns[place] for place in texts])
            if len(self._marks) > 1:
                self._settle_mark(cells)
            values[texts] = _parse(cells, self._marks[0], self._is_stated).reshape(len(texts), -1)
        for place in set(range(len(columns))).difference(texts):
            if not is_numeric(kind := columns[place].type):
                where = f"{self._path}, column {quoted(names[place])}"
                raise ValueError(f"{where}: {kind} is not a type of number.")
            column = columns[place].cast(pa.from_numpy_dtype(dtype), safe=False)
            values[place] = column.to_numpy(zero_copy_only=False)
        return values

    def complaint(self, text: str) -> str:
        """Say why a cell is no number."""
        if re.fullmatch(r"[-+]?\d*[.,][\d.,]*\d", text):
            return f"does not fit the decimal mark {self._marks[0]!r}. {_NAME_THE_MARK}"
        return "is not a finite number."
