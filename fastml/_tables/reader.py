"""Turns batches of cells into the rows that a model takes, and says which cells are bad."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..kernels._runtime import Array
from .arrays import Cells, are_spreadsheet_errors, decoded, trimmed
from .columns import CATEGORIES, DATES, DEGREES, DURATIONS, NUMBERS, Column, drop_or_encode
from .dates import DateReader, Times, read_durations
from .decimal_mark import NumberReader
from .labels import read_labels
from .messages import counted, flag, location, quoted, warn
from .numbers import NumericText, null_markers, parse_with_either_mark
from .source import Batch, Source, composed
from .totals import TotalsFinder

# The states of a cell.
_GOOD = 0
_MISSING = 1
_INVALID = 2  # it is not a finite number or a date, or it is a spreadsheet's error value
_UNSEEN = 3  # it is a category that the model does not know
_N_STATES = 4

_WHOLE_ROW = -1  # in place of a column's position, for a fault such as a row that is too short
_MAX_SUGGESTED_MARKERS = 3


class Rows(NamedTuple):
    """A batch, ready for a model."""

    X: Any  # the good rows: a matrix or, with any text or dates, a data frame with numbered columns
    y: Any  # their targets: floats, an Arrow array of labels, or None
    is_bad: Array  # for every row
    extra_columns: list[Cells]  # for every row


def as_frame(X: Any, names: Any = None) -> Any:
    """Make a data frame of a matrix, a data frame or a dict of columns."""
    if isinstance(X, dict):  # without the dtypes, pandas would turn None into NaN
        X = {key: pd.Series(values, dtype=values.dtype) for key, values in X.items()}
    frame = pd.DataFrame(X)
    return frame if names is None else frame.set_axis(names, axis=1)


class Reader:
    """Converts the batches of one source, and keeps count of what was wrong with them.

    A batch's columns must be the features, then the target if there is one, then any extra
    columns, which pass through unchanged. With `is_fitting`, faults name the flags of ``fit``.
    """

    def __init__(
        self,
        source: Source,
        features: list[Column],
        target: Column | None,
        is_fitting: bool = False,
    ) -> None:
        self._source = source
        self._features = features
        self._target = target
        self._columns = [*features, target] if target else features
        self._numeric_columns = {
            place: column
            for place, column in enumerate(self._columns)
            if column.role in (NUMBERS, DEGREES)
        }
        self._is_fitting = is_fitting
        self._dates = DateReader(source)
        self._totals = TotalsFinder()
        self._state_counts = np.zeros((len(self._columns), _N_STATES), int)
        self._first_unseen: dict[int, str] = {}  # by column

        self.numbers = NumberReader(source)
        self.first_faults: dict[int, str] = {}  # a message for each column that had a bad cell
        self.n_rows = 0
        self.n_bad_rows = 0

    def read(self, batch: Batch, parsed: Mapping[int, NumericText] | None = None) -> Rows:
        """Convert a batch, and leave its bad rows out of X and y.

        `parsed` holds any of its columns that the caller has parsed already, by their places.
        """
        X, y, states = self._convert(batch, parsed or {})
        is_bad = self._find_bad_rows(batch, states)
        self.n_rows += len(is_bad)
        self.n_bad_rows += int(is_bad.sum())
        if is_bad.any():
            X = X[~is_bad]
            if y is not None:
                y = y.take(np.flatnonzero(~is_bad))
        extra_columns = [cells[: len(is_bad)] for cells in batch.columns[len(self._columns) :]]
        return Rows(X, y, is_bad, extra_columns)

    def _convert(self, batch: Batch, parsed: Mapping[int, NumericText]) -> tuple[Any, Any, Array]:
        """Give X, y and each column's states, all without any row of totals."""
        cells = [
            parsed[place].cells if place in parsed else null_markers(each, self._source.options.na)
            for place, each in enumerate(batch.columns[: len(self._columns)])
        ]
        values = self.numbers.read(self._numeric_columns, cells, batch.row_numbers, parsed)
        n_rows = len(batch.row_numbers)
        states = np.zeros((len(cells), n_rows), np.int8)
        has_totals = self._ends_in_totals(batch, [values[place] for place in self._numeric_columns])

        target_place = len(self._features)
        y = values.pop(target_place, None)
        if y is not None:
            states[target_place] = _number_states(y)
        elif self._target:
            y, states[target_place] = self._read_labels(batch.columns[target_place], self._target)

        places = sorted(values)
        numbers = np.array([values[place] for place in places]).reshape(len(places), n_rows)
        if not np.isfinite(numbers).all():
            states[places] = _number_states(numbers)

        times = self._read_times(cells, batch.row_numbers)
        X = self._assemble_features(numbers, places, times, cells, states)
        if has_totals:
            return X[:-1], None if y is None else y[:-1], states[:, :-1]
        return X, y, states

    def _ends_in_totals(self, batch: Batch, numbers: list[Array]) -> bool:
        self._totals.add(numbers, len(batch.row_numbers))
        if not (batch.is_last and self._totals.ends_in_totals(numbers, batch.last_row_label)):
            return False
        self._source.note_skipped("as totals", [int(batch.row_numbers[-1])])
        return True

    def _read_labels(self, cells: Cells, target: Column) -> tuple[Cells, Array]:
        labels = read_labels(cells, self._source.options.na, target.categories or [])
        states = np.where(labels.is_null(), _MISSING, _GOOD)
        states[are_spreadsheet_errors(labels)] = _INVALID
        return labels, states

    def _read_times(self, cells: list[Cells], row_numbers: Array) -> dict[int, Times]:
        """Read the columns of dates and of durations."""
        features = dict(enumerate(self._features))
        dates = {place: column for place, column in features.items() if column.role == DATES}
        times = self._dates.read(dates, cells, row_numbers)
        for place, column in features.items():
            if column.role == DURATIONS:
                times[place] = read_durations(cells[place])
        return times

    def _assemble_features(
        self,
        numbers: Array,
        places: list[int],
        times: dict[int, Times],
        cells: list[Cells],
        states: Array,
    ) -> Any:
        """Join the `numbers` of some `places` with the other columns, and set their states."""
        is_degrees = np.array([self._features[place].role == DEGREES for place in places], bool)
        numbers[is_degrees] *= np.pi / 180
        values = dict(zip(places, numbers, strict=True))
        for place, each in times.items():
            values[place] = each.values
            states[place, each.values.isna()] = _MISSING
            states[place, each.is_invalid] = _INVALID
        for place, column in enumerate(self._features):
            if column.role == CATEGORIES:
                values[place] = _read_categories(cells[place], column)
            if column.role == CATEGORIES or column.categories is not None:
                states[place] = _category_states(values[place], column)
                states[place, are_spreadsheet_errors(cells[place])] = _INVALID
        if len(places) == len(self._features):
            return numbers.T
        return as_frame(dict(sorted(values.items())))

    def _find_bad_rows(self, batch: Batch, states: Array) -> Array:
        """Mark the rows that the model cannot take, and record the first fault of each column."""
        is_bad = np.isin(np.arange(states.shape[1]), list(batch.row_faults))
        if is_bad.any() and _WHOLE_ROW not in self.first_faults:
            row = int(is_bad.argmax())
            self.first_faults[_WHOLE_ROW] = (
                f"{self._source.path}, row {batch.row_numbers[row]}: {batch.row_faults[row]}."
            )
        states[:, is_bad] = _GOOD  # such a row's cells may be in the wrong columns

        for place in np.flatnonzero(states.any(axis=1)).tolist():
            self._state_counts[place] += np.bincount(states[place], minlength=_N_STATES)
            is_refused = _are_refused(states[place], self._columns[place])
            is_bad |= is_refused
            if is_refused.any() and place not in self.first_faults:
                refused_states = np.where(is_refused, states[place], _GOOD)
                self.first_faults[place] = self._describe_fault(batch, place, refused_states)
            unseen_rows = np.flatnonzero(states[place] == _UNSEEN)
            if len(unseen_rows):
                self._first_unseen.setdefault(place, _text(batch.columns[place][unseen_rows[0]]))
        return is_bad

    def _describe_fault(self, batch: Batch, place: int, states: Array) -> str:
        """Describe one bad cell of a column. The gravest state has the highest number."""
        column = self._columns[place]
        cells = batch.columns[place]
        row = states.argmax()
        text = _text(cells[row])
        is_target = column is self._target
        advice = ""
        if states[row] == _UNSEEN:
            problem = f"{quoted(text)} is not among the categories that the model knows."
        elif states[row] == _MISSING:
            what = "label" if is_target and column.role == CATEGORIES else "value"
            if text:
                problem = f"the {what} is missing ({quoted(text)})."
            elif cells[row].is_valid:
                problem = "the cell is empty."
            else:
                problem = f"the {what} is missing."
            advice = "To fill in missing values, pass --missing median."
        else:
            problem, advice = self._describe_invalid(batch, place, text, states == _INVALID)

        message = f"{location(self._source.path, batch.row_numbers[row], column.name)}: {problem}"
        if advice and self._is_fitting and not is_target:
            message += f" {advice}"
        return message

    def _describe_invalid(
        self, batch: Batch, place: int, text: str, is_invalid: Array
    ) -> tuple[str, str]:
        """Say why a cell is invalid, and what ``fit`` can do about it."""
        column = self._columns[place]
        cells = batch.columns[place]
        if are_spreadsheet_errors(pa.array([text]))[0]:
            return (
                f"{quoted(text)} is the result of a formula that failed. Mend the formula or, if "
                f"such cells are missing values, pass {flag('na', text)}."
            ), ""
        if column.role == DATES:
            advice = f"Or pass {flag('drop', column.name)}."
            advice += _suggest_markers(cells.filter(is_invalid), column)
            return f"{quoted(text)} {self._dates.explain(text, column.time_zone)}", advice
        if column.role == DURATIONS:
            return f"{quoted(text)} is not a duration. Write it as 12:30:00 or 2 days 01:00:00.", ""
        if column.unit == "%" and np.isfinite(parse_with_either_mark(pa.array([text]))[0]):
            return (
                f"{quoted(text)} has no % sign, but the column is in %, so it could be a fraction "
                "or a percentage. Write it as text with its sign, such as 63.7%."
            ), ""
        numeric_cells = [batch.columns[each] for each in self._numeric_columns]
        explanation = self.numbers.explain_other_mark(text, column.unit, numeric_cells)
        if explanation:
            return f"{quoted(text)} {explanation}", ""
        expected = f"a finite number in {column.unit}" if column.unit else "a finite number"
        advice = drop_or_encode(column.name, cells)
        advice += _suggest_markers(cells.filter(is_invalid), column)
        return f"{quoted(text)} is not {expected}.", advice

    def check_columns(self, is_strict: bool) -> None:
        """Warn of unseen categories, and of columns in which the model can use no cell.

        If `is_strict`, such a column is an error, unless it is only empty and had missing cells in
        training too.
        """
        for place, column in enumerate(self._features):
            where = f"{self._source.path}, column {quoted(column.name)}"
            n_missing = self._state_counts[place, _MISSING]
            n_unseen = self._state_counts[place, _UNSEEN]
            if n_unseen and column.takes_unseen:
                warn(
                    f"{where}: the model never saw the category of {counted(n_unseen, 'cell')}, "
                    f"such as {quoted(self._first_unseen[place])}. Check the spelling, or fit "
                    "again on rows that have it."
                )
            if self.n_rows < 2 or n_missing + n_unseen < self.n_rows:
                continue
            state = "empty or an unseen category" if n_unseen else "empty"
            fault = f"{where}: every cell is {state}. Check that it is the right column."
            if is_strict and (n_unseen or not column.has_missing):
                raise ValueError(f"{fault}\nTo go on in spite of that, pass --on-bad-row.")
            warn(fault)


def _text(cell: Any) -> str:
    """Show an Arrow scalar as the user typed it."""
    return str(cell.as_py()).strip() if cell.is_valid else ""


def _read_categories(cells: Cells, column: Column) -> Array:
    """Give the cells as text, spelled as the model's categories are."""
    known = [category for category in column.categories or () if isinstance(category, str)]
    # A model that was fitted in Python may have categories with spaces around them.
    spelling = {composed(category.strip()): category for category in known}
    spelling |= {category: category for category in known}

    encoded = decoded(cells).cast(pa.string()).fill_null("").dictionary_encode()
    # NA is missing only if the model has no such category. In training it may be Namibia.
    is_marker = np.isnan(parse_with_either_mark(encoded.dictionary))
    categories = np.empty(len(encoded.dictionary), object)
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        if text not in spelling:
            text = composed(text.strip())
        if text in spelling:
            categories[code] = spelling[text]
        elif not text or (known and is_marker[code]):
            categories[code] = column.missing_category
        else:
            categories[code] = text
    return categories[encoded.indices.to_numpy()]


def _number_states(values: Array) -> Array:
    states = np.zeros(values.shape, np.int8)
    states[np.isnan(values)] = _MISSING
    states[np.isinf(values)] = _INVALID
    return states


def _category_states(values: Array, column: Column) -> Array:
    """Give the states of categories, which are text or else numbers that the model encodes."""
    is_missing = pd.isna(values)
    states = np.where(is_missing, _MISSING, _GOOD)
    if column.categories is not None:
        is_known = pd.Series(values, dtype=values.dtype).isin(column.categories).to_numpy()
        states[~(is_known | (is_missing & column.takes_missing))] = _UNSEEN
    if values.dtype != object:
        states[np.isinf(values)] = _INVALID
    return states


def _are_refused(states: Array, column: Column) -> Array:
    is_refused = states == _INVALID
    if not column.takes_missing:
        is_refused |= states == _MISSING
    if not column.takes_unseen:
        is_refused |= states == _UNSEEN
    return is_refused


def _suggest_markers(invalid_cells: Cells, column: Column) -> str:
    """Offer --na if a column's invalid cells have only a few spellings, and no digits."""
    texts = trimmed(invalid_cells.cast(pa.string())).unique().to_pylist()
    if len(texts) > _MAX_SUGGESTED_MARKERS or any(map(str.isdigit, "".join(texts))):
        return ""
    flags = [flag("na", text) for text in texts]
    if not column.takes_missing:
        flags.append("--missing median")
    return f" If such cells are missing values, pass {' '.join(flags)}."
