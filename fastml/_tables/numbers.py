"""Turns columns of cells into a matrix of numbers, and says where that fails."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array
from .source import Batch, Source, quoted

_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none", "?"])
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
_OTHER_MARK = {".": ",", ",": "."}
_GROUPING = " '\u00a0\u202f\u2019"
_NUMERIC = (
    pa.types.is_floating,
    pa.types.is_integer,
    pa.types.is_boolean,
    pa.types.is_decimal,
    pa.types.is_null,
)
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


def decoded(column: Any) -> Any:
    """Give an Arrow array without its dictionary, and with any text as plain strings."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.cast(pa.string()) if is_text(column) else column


class Numbers(NamedTuple):
    """A batch as numbers. A missing cell is NaN, and one that is no number is infinite."""

    values: Array  # (n_rows, n_columns)
    bad_rows: Array


class NumberReader:
    """Reads some columns of a source, remembering the decimal mark once the cells have shown it."""

    def __init__(
        self, source: Source, columns: list[int], decimal: str | None, allow_missing: bool
    ) -> None:
        self._path, self._names = source.path, [source.names[column] for column in columns]
        self._marks, self._is_stated = decimal or source.marks, decimal is not None
        self._allow_missing = allow_missing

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

    def _parse(self, cells: Any) -> Array:
        if len(self._marks) > 1:
            self._settle_mark(cells)
        mark = self._marks[0]
        if mark == ".":
            with suppress(pa.ArrowInvalid):
                return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.replace_substring(cells, "\u2212", "-")))
        separators = _GROUPING + _OTHER_MARK[mark] * self._is_stated
        is_grouped = pc.match_substring_regex(text, _grouped(separators, mark))
        if pc.any(is_grouped).as_py():
            text = pc.if_else(
                is_grouped, pc.replace_substring_regex(text, f"[{separators}]", ""), text
            )
        if mark == ",":  # a point must not pass for the mark
            text = pc.replace_substring(pc.replace_substring(text, ".", "x"), ",", ".")
        for word, number in (("true", "1"), ("false", "0")):
            text = pc.if_else(pc.equal(text, word), number, text)
        is_missing = pc.or_kleene(pc.is_null(text), pc.is_in(text, _MISSING))
        text = pc.if_else(
            is_missing, "nan", pc.if_else(pc.match_substring_regex(text, _PLAIN), text, "inf")
        )
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def read(self, batch: Batch) -> Numbers:
        """Convert a batch's first columns, which are this reader's."""
        columns = [decoded(column) for column in batch.columns[: len(self._names)]]
        dtype = np.float32 if all(column.type == pa.float32() for column in columns) else np.float64
        values = np.empty((len(columns), len(batch.rows)), dtype)
        texts = [place for place, column in enumerate(columns) if is_text(column)]
        if texts:  # all at once, since a wide file has few rows in a batch
            cells = pa.concat_arrays([columns[place] for place in texts])
            values[texts] = self._parse(cells).reshape(len(texts), -1)
        for place in set(range(len(columns))).difference(texts):
            column, name = columns[place], quoted(self._names[place])
            if not any(is_kind(column.type) for is_kind in _NUMERIC):
                raise ValueError(
                    f"{self._path}, column {name}: {column.type} is not a type of number."
                )
            column = column.cast(pa.from_numpy_dtype(dtype), safe=False)
            values[place] = column.to_numpy(zero_copy_only=False)
        bad_rows = np.asarray(self._is_bad(values).any(axis=0))
        bad_rows[list(batch.faults)] = True
        return Numbers(values.T, bad_rows)

    def _is_bad(self, values: Array) -> Array:
        return np.isinf(values) if self._allow_missing else ~np.isfinite(values)

    def first_fault(self, batch: Batch, numbers: Numbers) -> tuple[str, str | None]:
        """Describe the first bad row; also give its column, if that holds no number at all."""
        row = int(numbers.bad_rows.argmax())
        where = f"{self._path}, row {batch.rows[row]}"
        if row in batch.faults:
            return f"{where}: {batch.faults[row]}.", None
        place = int(self._is_bad(numbers.values[row]).argmax())
        cell, name = batch.columns[place][row].as_py(), self._names[place]
        text = "" if cell is None else str(cell).strip()
        if np.isnan(numbers.values[row, place]):
            problem = f"the value is missing ({quoted(text)})." if text else "the cell is empty."
        elif re.fullmatch(r"[-+]?\d*[.,][\d.,]*\d", text):
            mark = self._marks[0]
            problem = f"{quoted(text)} does not fit the decimal mark {mark!r}. {_NAME_THE_MARK}"
        else:
            problem = f"{quoted(text)} is not a finite number."
        has_numbers = np.isfinite(numbers.values[:, place]).any()
        return f"{where}, column {quoted(name)}: {problem}", None if has_numbers else name


def named_table(values: Array, names: list[str]) -> Any:
    """Give a matrix as an Arrow table, from which an estimator learns the column names."""
    return pa.table(list(values.T), names)
