"""What a model learns about each kind of column. The fields of these classes are stored."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ..._base import require
from ...kernels._runtime import Array
from .dates import CALENDAR_PARTS, calendar_parts, zone_named
from .reading import CATEGORIES, DATES, DURATIONS, NUMBERS, Cells
from .statistics import rounded

# Up to so many levels are told apart by their ranks. The ranks of more would serve as identifiers,
# which trees learn by heart.
_MAX_RANKED_LEVELS = 16
_MAX_LEVELS_WITHOUT_STATISTICS = 2  # one split on the rank parts them in the only possible way
# Text with more levels than both of these, such as notes or names, can teach next to nothing.
_FREE_TEXT_LEVELS = 50
_FREE_TEXT_SHARE_OF_ROWS = 0.8


@dataclass(frozen=True)
class Column:
    """A column of numbers, which is its own only feature."""

    kind: ClassVar[str] = NUMBERS

    def numbers(self, cells: Cells) -> Array:
        """Give one number for each cell. Raise ValueError if the cells are of another kind."""
        if cells.kind == self.kind:
            return cells.values
        if cells.is_all_missing():
            return np.full(len(cells.values), np.nan)
        if self.kind == NUMBERS and cells.kind == CATEGORIES and not _has_text(cells.levels):
            return np.array(cells.levels, np.float64)[cells.values]
        found = "text or categories" if cells.kind == CATEGORIES else cells.kind
        remedy = f"Convert it to {self.kind}"
        if self.kind == DATES:
            remedy += ", as with pd.to_datetime"
        raise ValueError(f"it holds {found}, but held {self.kind} in fit. {remedy}")

    def features(self, numbers: Array) -> Array:
        """Give the features of the column's numbers, shaped (n_rows, n_features)."""
        return numbers[:, np.newaxis]

    def feature_names(self, name: str) -> list[str]:
        """Name the features of a column that has this name."""
        return [name]

    def check(self) -> None:
        """Refuse stored fields that no fit could have produced."""


@dataclass(frozen=True)
class DurationColumn(Column):
    """Durations or times of day, in seconds."""

    kind: ClassVar[str] = DURATIONS


@dataclass(frozen=True)
class DateColumn(Column):
    """Dates. The features are their seconds since 1970, and then some parts of the calendar."""

    kind: ClassVar[str] = DATES
    time_zone: str | None  # that of the training rows, in which the calendar is always read
    parts: list[str] = field(default_factory=list)

    def with_varying_parts(self, seconds: Array) -> Self:
        """Choose the parts of the calendar that differ among the training rows."""
        parts = calendar_parts(seconds[~np.isnan(seconds)], self.time_zone)
        varying = [name for name, values in parts.items() if (values != values[:1]).any()]
        return replace(self, parts=varying)

    def numbers(self, cells: Cells) -> Array:
        seconds = super().numbers(cells)
        if (cells.time_zone is None) == (self.time_zone is None) or cells.is_all_missing():
            return seconds
        if self.time_zone is None:
            raise ValueError("it has a time zone, but had none in fit. Remove the time zone")
        raise ValueError(f"it has no time zone, but had {self.time_zone} in fit. Give it one")

    def features(self, numbers: Array) -> Array:
        parts = calendar_parts(numbers, self.time_zone)
        return np.column_stack([numbers, *(parts[name] for name in self.parts)])

    def feature_names(self, name: str) -> list[str]:
        return [name, *(f"{name} ({part})" for part in self.parts)]

    def check(self) -> None:
        require(set(self.parts) <= set(CALENDAR_PARTS), "a part of a date is unknown")
        if self.time_zone is not None:
            zone_named(self.time_zone)


@dataclass(frozen=True)
class CategoryColumn(Column):
    """Text or categories. A cell's number is a code, and its features are that row of `table`.

    The levels have the codes from 0. The next code is for a missing value, and the last for a level
    that was not seen in training. The first feature says how common the level is, and the others
    are statistics of the target.
    """

    kind: ClassVar[str] = CATEGORIES
    levels: list[Any]
    table: Array = field(default_factory=lambda: np.empty((0, 0)))
    names: list[str] = field(default_factory=list)  # of the table's columns

    @property
    def n_codes(self) -> int:
        """The number of levels, and one each for missing and unseen values."""
        return len(self.levels) + 2

    @cached_property
    def _code_of_level(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate([*self.levels, None])}

    @cached_property
    def _text_or_not(self) -> set[bool]:
        return {isinstance(level, str | bytes) for level in self.levels}

    def is_free_text(self, n_rows: int) -> bool:
        """Say whether the levels are texts of which nearly every row has its own."""
        limit = max(_FREE_TEXT_LEVELS, _FREE_TEXT_SHARE_OF_ROWS * n_rows)
        return len(self.levels) > limit and _has_text(self.levels)

    def with_frequencies(self, codes: Array, weights: Array) -> Self:
        """Start the table with its first feature, which needs no targets."""
        shares = rounded(np.bincount(codes, weights, self.n_codes) / weights.sum())
        if np.count_nonzero(shares) > _MAX_RANKED_LEVELS:
            return replace(self, table=shares[:, np.newaxis], names=["frequency"])
        # Equally common levels are ranked by their first rows, since their names must not matter.
        seen, first_rows = np.unique(codes, return_index=True)
        ranks = np.full(self.n_codes, np.nan)
        ranks[seen[np.lexsort([first_rows, -shares[seen]])]] = np.arange(len(seen))
        return replace(self, table=ranks[:, np.newaxis], names=["frequency rank"])

    def needs_statistics(self) -> bool:
        """Say whether the first feature leaves some useful splits of the levels out of reach."""
        n_described = int(np.count_nonzero(~np.isnan(self.table[:, 0])))
        return n_described > _MAX_LEVELS_WITHOUT_STATISTICS

    def with_statistics(self, statistics: Array, names: list[str]) -> Self:
        """Complete the table."""
        return replace(self, table=np.hstack([self.table, statistics]), names=self.names + names)

    def numbers(self, cells: Cells) -> Array:
        unseen = self.n_codes - 1
        codes = [self._code_of_level.get(level, unseen) for level in cells.levels]
        if unseen in codes:
            self._check_types(cells.levels)
        return np.array(codes)[cells.values]

    def _check_types(self, levels: Any) -> None:
        """Refuse "7" for 7 and the reverse, which would silently make every level an unseen one."""
        has_text = _has_text(levels)
        if self._text_or_not == {True} and not has_text:
            raise ValueError("it holds numbers, but held text in fit. Convert it to text")
        if self._text_or_not == {False} and has_text:
            raise ValueError("it holds text, but held numbers in fit. Convert it to numbers")

    def features(self, numbers: Array) -> Array:
        return self.table[numbers.astype(np.intp)]

    def feature_names(self, name: str) -> list[str]:
        return [f"{name} ({feature})" for feature in self.names]

    def check(self) -> None:
        require(len(self._code_of_level) == self.n_codes - 1, "a category's levels repeat")
        is_complete = self.names and self.table.shape == (self.n_codes, len(self.names))
        require(is_complete and self.table.dtype.kind == "f", "a category's table is incomplete")
        require(not np.isinf(self.table).any(), "a category's table holds infinity")


COLUMN_OF_KIND: dict[str, type[Column]] = {
    each.kind: each for each in (Column, DurationColumn, DateColumn, CategoryColumn)
}


def column_for(cells: Cells) -> Column:
    """Describe a column of the training rows, as far as that needs neither targets nor weights."""
    if cells.kind == CATEGORIES:
        return CategoryColumn([level for level in dict.fromkeys(cells.levels) if level is not None])
    if cells.kind == DATES:
        return DateColumn(cells.time_zone)
    return COLUMN_OF_KIND[cells.kind]()


def _has_text(levels: Any) -> bool:
    return any(isinstance(level, str | bytes) for level in levels)
