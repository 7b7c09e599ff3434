"""Decides what each column of a training table holds. Where a guess is not safe, it refuses."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ..kernels._runtime import Array
from .arrays import (
    Cells,
    are_spreadsheet_errors,
    as_floats,
    count_matches,
    is_numeric,
    is_text,
    trimmed,
)
from .dates import STARTS_WITH_DATE, is_date_type, is_duration_type, time_zone_of
from .messages import TableError, flag, listed, quoted, warn
from .numbers import find_units
from .source import composed, near_duplicates

# The roles of a column. Saved models hold these strings, so they must not change.
NUMBERS = "numbers"
DEGREES = "degrees"  # numbers that are turned into radians, for the haversine distance
CATEGORIES = "categories"
DATES = "dates"
DURATIONS = "durations"
TARGET = "target"
GROUP = "the group"
DROPPED = "dropped"
IDENTIFIER = "an identifier"
EMPTY = "empty"
FEATURE_ROLES = (NUMBERS, DEGREES, CATEGORIES, DATES, DURATIONS)

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)(\W?(no|nr|number))?$|^id[\W_])"  # id, patient_id, ID no, id_user
    r"|[a-z]I[dD]$"  # PassengerId
)
_DELIMITER = r"[ \t;|]"
_NUMBER = r"[-+]?[.,]?\d[\d.,]*"
_SEVERAL_NUMBERS = rf"(^|{_DELIMITER}){_NUMBER}{_DELIMITER}+{_NUMBER}({_DELIMITER}|$)"

_MIN_COUNTED_ROWS = 20  # fewer whole numbers may all differ by chance
_MAX_MIXED_CATEGORIES = 20  # so many labels such as "1 year" and "2 years" can be categories
_MAX_UNIQUE_CATEGORIES = 10  # so many words can be categories, even if none is repeated
_MAX_DISTINCT_SHARE = 0.8  # of a column's words; beyond it, they are names or free text


@dataclass
class Column:
    """What one column holds, and which of its cells a model takes."""

    # Decided from the training table, and stored with the model.
    name: str = ""
    role: str = NUMBERS
    unit: str = ""
    has_missing: bool = True  # whether any cell was missing in training

    # Derived from the model's steps.
    takes_missing: bool = False
    categories: list[Any] | None = None  # those that the model knows, if it has an encoder
    takes_unseen: bool = False
    missing_category: float | None = np.nan  # how the model's encoder spells a missing category
    time_zone: str | None = None  # of dates


_FIELD_OF_STORED_KEY = {"name": "name", "role": "role", "unit": "unit", "has_gaps": "has_missing"}


@dataclass
class TableRecord:
    """What a model keeps of its training table. It is empty for a model that Python saved.

    The encoding, the delimiter and the header belong to one file, and are not kept.
    """

    columns: list[Column] = field(default_factory=list)
    na: list[str] = field(default_factory=list)  # the user's markers of missing cells
    decimal_mark: str | None = None  # only to know when a later file's 23.000 is in doubt

    def to_stored(self) -> dict[str, Any]:
        """Give the plain data that is saved with the model."""
        columns = [
            {key: getattr(column, name) for key, name in _FIELD_OF_STORED_KEY.items()}
            for column in self.columns
        ]
        return {"columns": columns, "na": self.na, "mark": self.decimal_mark}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """Read the data of any version. Version 3 kept a mark from --decimal under that name."""
        columns = [
            Column(**{_FIELD_OF_STORED_KEY[key]: value for key, value in fields.items()})
            for fields in stored.get("columns", [])
        ]
        return cls(columns, stored.get("na", []), stored.get("decimal") or stored.get("mark"))


def drop_or_encode(name: str, cells: Cells) -> str:
    """Name the flags that get past a column that cannot be read as numbers.

    Categories are offered only if the values repeat. Otherwise new rows would have unseen ones.
    """
    n_distinct = len(cells.unique())
    if n_distinct <= _MAX_MIXED_CATEGORIES or n_distinct**2 <= len(cells):
        return f"Pass {flag('drop', name)} or {flag('categories', name)}."
    return f"Pass {flag('drop', name)}."


class _Contents:
    """The cells of a column of text or numbers, sorted into words, numbers and missing cells."""

    def __init__(self, cells: Cells, values: Array | None) -> None:
        if values is None:
            values = as_floats(cells)
            self.words = pa.array([], pa.string())
        else:
            words = trimmed(cells.filter(np.isinf(values)))
            self.words = words.filter(~are_spreadsheet_errors(words))  # bad cells in any column
        self.numbers = values[np.isfinite(values)]
        self.n_missing = int(np.isnan(values).sum())
        self.has_missing = self.n_missing > 0


def decide_column(name: str, cells: Cells, values: Array | None, stated_role: str | None) -> Column:
    """Decide a column's role and unit from its cells, unless a flag has stated the role.

    If the cells are text, `values` are what they give with either decimal mark.
    """
    if stated_role == CATEGORIES:
        _warn_if_dates(name, cells)
        return _as_categories(name, cells)
    is_text_or_numeric = is_text(cells) or is_numeric(cells.type)
    if stated_role == NUMBERS:
        if not is_text_or_numeric:
            raise _not_numbers(name, cells)
        return _as_numbers(name, _Contents(cells, values))
    if is_text_or_numeric:
        return _decide_by_contents(name, cells, _Contents(cells, values))
    return _decide_by_type(name, cells)


def _decide_by_type(name: str, cells: Cells) -> Column:
    """Decide on a column whose type is neither text nor a number."""
    if _IDENTIFIER_NAME.search(name):
        return Column(name, IDENTIFIER)
    if is_date_type(cells.type):
        return _as_dates(name, cells, cells.null_count > 0)
    if is_duration_type(cells.type):
        return Column(name, DURATIONS, has_missing=cells.null_count > 0)
    raise _not_numbers(name, cells)


def _decide_by_contents(name: str, cells: Cells, contents: _Contents) -> Column:
    """Decide on a column of text or numbers."""
    if contents.n_missing == len(cells):
        return Column(name, EMPTY, has_missing=contents.has_missing)
    if not (contents.numbers % 1).any():
        if _IDENTIFIER_NAME.search(name) and _identifies_rows(name, cells):
            return Column(name, IDENTIFIER, has_missing=contents.has_missing)
        if _counts_rows(contents.numbers, len(cells)):
            raise TableError(
                "it seems to count the rows, which says nothing about new rows. "
                f"Pass {flag('drop', name)} or, if it is a feature, {flag('numbers', name)}."
            )
    if not len(contents.words):
        return _as_numbers(name, contents)

    mixture = _Mixture(contents.words, contents.numbers)
    if mixture.mostly_matches(STARTS_WITH_DATE):
        return _as_dates(name, cells, contents.has_missing)
    if _are_categories(name, mixture):
        return _as_categories(name, cells)
    return Column(name, NUMBERS, mixture.unit, contents.has_missing)


def _not_numbers(name: str, cells: Cells) -> TableError:
    return TableError(f"{cells.type} is not a type of number. Pass {flag('drop', name)}.")


def _as_numbers(name: str, contents: _Contents) -> Column:
    unit = _Mixture(contents.words, contents.numbers).unit if len(contents.words) else ""
    return Column(name, NUMBERS, unit, contents.has_missing)


def _warn_if_dates(name: str, cells: Cells) -> None:
    if _holds_dates(cells):
        warn(
            f"column {quoted(name)} holds dates, so the model will not know the category of "
            f"any new date. Leave out {flag('categories', name)}."
        )


def _holds_dates(cells: Cells) -> bool:
    if is_text(cells):
        return 2 * count_matches(cells, STARTS_WITH_DATE) > len(cells)
    return is_date_type(cells.type)


def _as_dates(name: str, cells: Cells, has_missing: bool) -> Column:
    return Column(name, DATES, has_missing=has_missing, time_zone=time_zone_of(cells))


def _as_categories(name: str, cells: Cells) -> Column:
    if is_text(cells):
        categories = trimmed(cells.unique()).drop_null().to_pylist()
        similar = near_duplicates({composed(category) for category in categories})
        if similar:
            warn(
                f"in column {quoted(name)}, {listed(similar)} count as different categories. "
                "If some mean the same, spell them alike."
            )
    return Column(name, CATEGORIES, has_missing=trimmed(cells).null_count > 0)


def _identifies_rows(name: str, cells: Cells) -> bool:
    """Tell patient_id from store_id, which has few values and is a feature."""
    return name.lower() == "id" or len(cells.unique()) ** 2 > len(cells)


def _counts_rows(whole_numbers: Array, n_rows: int) -> bool:
    """Say whether whole numbers all differ, and are in order or fill half of their range."""
    count = len(whole_numbers)
    if count < max(_MIN_COUNTED_ROWS, 0.9 * n_rows):
        return False
    steps = np.diff(whole_numbers)
    if (steps > 0).all() or (steps < 0).all():
        return True
    is_dense = count - 1 <= np.ptp(whole_numbers) < 2 * count
    return bool(is_dense and len(np.unique(whole_numbers)) == count)


class _Mixture:
    """Counts the kinds of cell in a column that has words, and perhaps plain numbers too."""

    def __init__(self, words: Cells, numbers: Array) -> None:
        self.words = words
        self.numbers = numbers
        distinct_words = words.unique()
        self.n_distinct_words = len(distinct_words)
        self.n_distinct_numbers = len(np.unique(numbers))
        self.n_distinct = self.n_distinct_words + self.n_distinct_numbers
        self.units = Counter(find_units(distinct_words))

        self.unit = ""  # the commonest, if more values have a unit than not
        n_numeric = self.n_distinct_numbers
        if self.units.total() > self.n_distinct_numbers:
            self.unit = self.units.most_common(1)[0][0]
            n_numeric += self.units.total()
        self.is_mostly_numeric = 2 * n_numeric > self.n_distinct

    def mostly_matches(self, pattern: str) -> bool:
        return 2 * count_matches(self.words, pattern) > len(self.words) + len(self.numbers)

    def has_one_unit_or_none(self) -> bool:
        # Zero needs no unit.
        return not self.unit or (len(self.units) == 1 and not self.numbers.any())


def _are_categories(name: str, mixture: _Mixture) -> bool:
    """Tell categories from numbers with a unit or a few bad cells. Refuse what is neither."""
    example = quoted(mixture.words[0].as_py())
    n_words = len(mixture.words)
    has_more_numbers = mixture.is_mostly_numeric or len(mixture.numbers) > n_words
    if has_more_numbers and mixture.has_one_unit_or_none():
        return False

    if mixture.n_distinct > _MAX_UNIQUE_CATEGORIES and mixture.mostly_matches(_SEVERAL_NUMBERS):
        raise TableError(
            f"its cells hold several numbers each, such as {example}. If those are columns, pass "
            f"--delimiter with what separates them, as in --delimiter spaces. Otherwise pass "
            f"{flag('drop', name)}."
        )

    if mixture.is_mostly_numeric and mixture.n_distinct > _MAX_MIXED_CATEGORIES:
        units = list(mixture.units)
        if len(mixture.numbers):
            units.append("no unit")
        message = f"it mixes numbers in {listed(units)}. Convert them to one unit, or pass "
        message += f"{flag('drop', name)}."
        if len(mixture.units) == 1 and mixture.unit != "%":
            message += f" If all are in {mixture.unit}, pass {flag('numbers', name)}."
        raise TableError(message)

    if mixture.n_distinct_words > max(_MAX_UNIQUE_CATEGORIES, _MAX_DISTINCT_SHARE * n_words):
        raise TableError(
            f"it has {mixture.n_distinct_words:,} different texts in {n_words:,} cells, such as "
            f"{example}, which are too many for categories. Pass {flag('drop', name)}."
        )
    return True
