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
_INTEGER = r"^(0|-?[1-9]\d{0,17})$"  # which prints just as it was typed
_AMOUNT = (
    r"^[-+]?(?P<before>[A-Z]{0,2}\p{Sc}|(?:USD|EUR|GBP|CHF|INR|Rs\.?) )?\s*[-+]?[.,]?\d[\d.,' ]*"
    r"\s*(?P<after>[\pL\p{Sc}%°]\D*)?$"
)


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


def as_floats(column: Any) -> Array:
    """Give typed numbers. Arrow rounds a decimal twice on its way, but its digits only once."""
    column = column.cast(pa.string()) if pa.types.is_decimal(column.type) else column
    kind = pa.float32() if column.type == pa.float32() else pa.float64()
    return column.cast(kind, safe=False).to_numpy(zero_copy_only=False)


def trimmed(column: Any) -> Any:
    """Give cells without surrounding spaces, and with null for an empty one."""
    column = decoded(column)
    column = pc.utf8_trim_whitespace(column) if is_text(column) else column
    is_empty = pc.equal(column, "") if is_text(column) else pc.is_null(column, nan_is_null=True)
    return pc.if_else(is_empty, None, column)


def without(markers: list[str], column: Any) -> Any:
    """Give null for each of the user's markers. One that is a number goes by its value."""
    if not markers:
        return column
    text = trimmed(decoded(column).cast(pa.string()))
    is_marker = np.asarray(pc.is_in(text, pa.array([each.strip() for each in markers])))
    values = any_numbers(pa.array(markers))
    if np.isfinite(values).any():
        is_marker = is_marker | np.isin(any_numbers(text), values[np.isfinite(values)])
    return pc.if_else(is_marker, None, decoded(column))


def plain_integers(column: Any) -> Any:
    """Give text as integers, if they would all print as they were typed."""
    are_plain = is_text(column) and pc.all(pc.match_substring_regex(column, _INTEGER)).as_py()
    return column.cast(pa.int64()) if are_plain else column


def units_of(words: Any) -> list[str]:
    """Give the unit or sign of each text that is an amount, such as $5, 7% or 1.5 kg."""
    found = pc.extract_regex(words, _AMOUNT).drop_null().to_pylist()
    return [(a + b).strip() for a, b in map(dict.values, found) if bool(a) != bool(b)]


def _bare(cells: Any, unit: str, mark: str) -> Any:
    """Take off a unit. A share with no sign may be 8.9 or 0.089, and so is no number."""
    if not unit:
        return cells
    if unit == "%":
        cells = pc.replace_substring_regex(cells, r"^([^%]*[1-9][^%]*)$", r"\1?")
    unit = re.escape(unit)
    cells = pc.replace_substring_regex(cells, rf"^\s*([-+]?){unit}\s*|(\d)\s*{unit}\s*$", r"\1\2")
    if unit[-1] in "$£¥₹" and mark == ".":  # whose commas part the thousands
        is_grouped = pc.match_substring_regex(cells, _grouped(",", "."))
        cells = pc.if_else(is_grouped, pc.replace_substring(cells, ",", ""), cells)
    return cells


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


def _readings(text: str) -> str:
    """Say what each flag would make of a cell."""
    values = {mark: _parse(pa.array([text]), mark, True)[0] for mark in ".,"}
    readings = [f"--decimal {m} reads it as {v:.15g}" for m, v in values.items() if np.isfinite(v)]
    return ", and ".join(readings)


class NumberReader:
    """Reads columns of a source, remembering the decimal mark once the cells have shown it."""

    def __init__(self, source: Source) -> None:
        options = source.options
        self._path, self._is_stated = source.path, bool(options.decimal)
        self._marks = options.decimal or source.marks
        self.shown = options.usual.get("mark")  # by these cells, or else by the model's

    def _settle_mark(self, cells: Any) -> None:
        """Go by the cells that cannot be whole numbers with a thousands separator."""
        trimmed = pc.utf8_trim_whitespace(cells)
        seen = {mark: _count(cells, _fraction(mark)) for mark in self._marks}
        sure = {mark: seen[mark] - _count(trimmed, _grouped(mark, "x")) for mark in self._marks}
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
            values[list(texts)] = _parse(cells, self._marks[0], self._is_stated).reshape(-1, n_rows)
        return values

    def complaint(self, text: str, unit: str, cells: list[Any]) -> str:
        """Say why a cell is no number. No mark is offered that would fail on other `cells`."""
        mark = self._marks[0]
        bare = _bare(pa.array([text]), unit, mark)[0].as_py()
        if not (readings := _readings(bare)):
            return f"is not a finite number{f' in {unit}' * bool(unit)}."
        others = pa.concat_arrays(filter(is_text, map(decoded, cells)))
        others = others.filter(np.isfinite(_parse(others, mark, self._is_stated)))
        others = others.filter(np.isinf(_parse(others, _OTHER_MARK[mark], True)))
        if len(others) and not np.isfinite(_parse(pa.array([bare]), mark, True)[0]):
            return f"has another decimal mark than {quoted(others[0].as_py())}."
        return f"is no number with the decimal mark {mark!r}: {readings}."
