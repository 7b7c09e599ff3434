"""Works out a file's decimal mark from its own cells, and reads its numbers with that mark.

Most cells with a point or a comma prove the mark: 1.5, 0,125, 3,168.25 and 1.234.567 are numbers
under only one. A cell such as 1.234 or 1,234 is a number under both. It is read by the mark that
other cells have proved. Without proof, 1.234 has a decimal point where that is the convention for
the kind of file, and anything else is refused.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array
from .arrays import Cells, as_floats, decoded, is_numeric, is_text
from .columns import Column
from .messages import location, quoted
from .numbers import OTHER_MARK, NumericText, number_pattern, parse_numbers, strip_unit
from .source import Source

_CURRENCIES_WITH_POINT = ("$", "£", "¥", "₹")  # whose commas separate thousands


class _Columns(NamedTuple):
    """Text columns with one unit, joined end to end."""

    places: list[int]
    text: NumericText


class _Evidence(NamedTuple):
    """What each of some cells says about the decimal mark. The fields are masks."""

    proves: dict[str, Array]  # by mark
    suggests_point: Array  # it is a number under both marks, and convention says which is meant
    is_ambiguous: Array  # it is a number under both marks, and convention does not


class NumberReader:
    """Reads the numeric columns of one file, batch by batch."""

    def __init__(self, source: Source) -> None:
        options = source.options
        self._source = source
        self._possible_marks = options.decimal or source.possible_marks
        self._is_proved = bool(options.decimal)
        # That the training file had decimal commas never decides a value. It only raises doubt.
        usual_mark = source.usual_mark or options.training_mark or "."
        self._assumes_point = usual_mark == "."

    @property
    def mark(self) -> str:
        """The mark with which numbers are read. It is a point until the cells show otherwise."""
        return self._possible_marks[0]

    def read(
        self,
        columns: Mapping[int, Column],
        cells: list[Cells],
        row_numbers: Array,
        parsed: Mapping[int, NumericText],
    ) -> dict[int, Array]:
        """Give the values of some `columns`, by their places in `cells`.

        `parsed` holds any columns that the caller has parsed already.
        """
        values = {}
        texts = {}
        for place, column in columns.items():
            column_cells = decoded(cells[place])
            if is_text(column_cells):
                texts[place] = column_cells
            else:
                values[place] = self._read_typed(column_cells, column)
        groups = _group_columns(texts, columns, parsed)

        if not self._is_proved:
            self._settle_mark(groups, columns, row_numbers)
        for places, text in groups:
            values.update(zip(places, text.parse(self.mark).reshape(len(places), -1), strict=True))
        return values

    def _read_typed(self, cells: Cells, column: Column) -> Array:
        if not is_numeric(cells.type):
            raise ValueError(
                f"{self._source.path}, column {quoted(column.name)}: {cells.type} is not a type "
                "of number. Convert the column to numbers."
            )
        values = as_floats(cells)
        if column.unit == "%":  # as in text, 0.637 could mean 63.7% or 0.637%
            values = np.where(np.abs(values) > 0, np.inf, values)
        return values

    def _settle_mark(
        self, groups: list[_Columns], columns: Mapping[int, Column], row_numbers: Array
    ) -> None:
        """Choose the mark that most cells speak for. Refuse a cell that is still ambiguous."""
        texts = [group.text for group in groups]
        if self._assumes_point and all(text.is_plain() for text in texts):  # the common case
            if len(self._possible_marks) > 1 and any(text.contains(".") for text in texts):
                self._possible_marks = "."
            return

        evidence = [self._weigh(text) for text in texts]
        n_proofs = {mark: sum(each.proves[mark].sum() for each in evidence) for mark in ".,"}
        votes = dict(n_proofs)
        votes["."] += sum(each.suggests_point.sum() for each in evidence)
        if any(votes.values()):
            self._possible_marks = max(self._possible_marks, key=lambda mark: votes[mark])
        # A workbook's numbers are all given one mark, so they prove nothing about its text.
        is_proved = bool(n_proofs[self.mark]) and len(self._source.possible_marks) > 1
        # With decimal commas in a comma-separated file, the evidence on 1.250 is in conflict.
        is_against_convention = self.mark == "," and self._source.usual_mark == "."

        for (places, text), each in zip(groups, evidence, strict=True):
            if is_against_convention:
                is_in_doubt = each.suggests_point
            else:
                is_in_doubt = each.is_ambiguous & (not is_proved)
            if is_in_doubt.any():
                index = int(is_in_doubt.argmax())
                member, row = divmod(index, len(row_numbers))
                where = location(self._source.path, row_numbers[row], columns[places[member]].name)
                cell = text.cells[index].as_py().strip()
                raise ValueError(f"{where}: {quoted(cell)} is ambiguous: {_readings(cell)}.")
        self._is_proved = is_proved

    def _weigh(self, text: NumericText) -> _Evidence:
        fits_point = _matches(text.cells, number_pattern("."))
        fits_comma = _matches(text.cells, number_pattern(","))
        fits_both = fits_point & fits_comma
        has_point = np.asarray(pc.match_substring(text.cells, ".").fill_null(False))
        has_comma = np.asarray(pc.match_substring(text.cells, ",").fill_null(False))
        has_two_values = fits_both & (has_point | has_comma)

        if not self._assumes_point:
            suggests_point = np.zeros_like(has_two_values)
        elif text.unit.endswith(_CURRENCIES_WITH_POINT):
            suggests_point = has_two_values
        else:
            suggests_point = has_two_values & has_point
        proves = {".": fits_point & ~fits_comma, ",": fits_comma & ~fits_point}
        return _Evidence(proves, suggests_point, has_two_values & ~suggests_point)

    def explain_other_mark(self, cell: str, unit: str, numeric_cells: list[Cells]) -> str:
        """Finish a sentence about a cell that has the other decimal mark. Give "" for any other.

        The flag is offered only if it would not spoil others among the `numeric_cells`.
        """
        other_mark = OTHER_MARK[self.mark]
        value = parse_numbers(strip_unit(pa.array([cell]), unit), other_mark)[0]
        if not np.isfinite(value):
            return ""
        if len(self._source.possible_marks) > 1:
            for cells in filter(is_text, map(decoded, numeric_cells)):
                proves = self._weigh(NumericText(cells)).proves[self.mark]
                if proves.any():
                    rival = quoted(cells[proves.argmax()].as_py().strip())
                    return f"has another decimal mark than {rival}. Use one mark in the whole file."
        return (
            f"is not a number with the decimal mark {self.mark!r}. "
            f"If it means {value:.15g}, pass --decimal {other_mark}"
        )


def _group_columns(
    texts: dict[int, Cells], columns: Mapping[int, Column], parsed: Mapping[int, NumericText]
) -> list[_Columns]:
    """Join the text columns that can be parsed in one call.

    A wide file has few rows in a batch, so a call for each column would be slow.
    """
    groups = []
    places_by_unit = defaultdict(list)
    for place, cells in texts.items():
        unit = columns[place].unit
        if place in parsed and not unit:
            groups.append(_Columns([place], parsed[place]))
        elif parsed:  # a whole table may hold more text than one Arrow array can
            groups.append(_Columns([place], NumericText(cells, unit)))
        else:
            places_by_unit[unit].append(place)
    for unit, places in places_by_unit.items():
        joined = pa.concat_arrays([texts[place] for place in places])
        groups.append(_Columns(places, NumericText(joined, unit)))
    return groups


def _matches(cells: Cells, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def _readings(cell: str) -> str:
    with_point, with_comma = (parse_numbers(pa.array([cell]), mark)[0] for mark in ".,")
    return f"--decimal . reads it as {with_point:.15g}, and --decimal , as {with_comma:.15g}"
