"""Turns a whole table into numbers, and those into the features that the trees read."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any, Self

import numpy as np

from ..._base import require
from ...kernels._runtime import Array, lossless_float
from .columns import COLUMN_OF_KIND, CategoryColumn, Column, DateColumn, column_for
from .reading import Cells, column_names, read_columns
from .statistics import CrossFitter


class TableEncoder:
    """Holds a `Column` for each of the user's columns. It never changes: fitting gives a new one.

    Each column's features are consecutive, and in the order of the columns.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = list(columns)
        self.is_category = [isinstance(column, CategoryColumn) for column in columns]
        self.has_only_numbers = all(type(column) is Column for column in columns)
        widths = np.array([len(column.feature_names("")) for column in columns])
        self.column_of_feature = np.repeat(np.arange(len(columns)), widths)
        self._first_features = (widths.cumsum() - widths).tolist()

    # Storing

    def stored(self) -> list[dict[str, Any]]:
        """Give what was learned as plain data."""
        return [
            {
                "kind": column.kind,
                **{each.name: getattr(column, each.name) for each in fields(column)},
            }
            for column in self.columns
        ]

    @classmethod
    def from_stored(cls, stored: list[dict[str, Any]], n_columns: int) -> Self:
        """Check and take what `stored` gave."""
        require(len(stored) == n_columns, "it does not describe each column")
        columns = []
        for entry in stored:
            learned = dict(entry)
            column = COLUMN_OF_KIND[learned.pop("kind")](**learned)
            column.check()
            columns.append(column)
        return cls(columns)

    # The first stage: one number for each cell

    @classmethod
    def learn_columns(cls, X: Any, is_category: Sequence[bool]) -> tuple[Self, Array]:
        """Find the kind and the levels of each column. Give the table's numbers too."""
        columns = []
        numbers = []
        for cells in _named_errors(X, read_columns(X, is_category, trust_values=False)):
            columns.append(column_for(cells))
            numbers.append(columns[-1].numbers(cells))
        encoder = cls(columns)
        return encoder, encoder._side_by_side(numbers)

    def numbers(self, X: Any) -> Array:
        """Give one number for each cell of a frame or a 2D array that has the right columns."""
        all_cells: Iterator[Cells] = read_columns(X, self.is_category, trust_values=True)
        numbers = (column.numbers(next(all_cells)) for column in self.columns)
        return self._side_by_side(list(_named_errors(X, numbers)))

    def _side_by_side(self, numbers: list[Array]) -> Array:
        dtype: Any = np.float64
        if self.has_only_numbers:
            dtype = np.result_type(*{lossless_float(column.dtype) for column in numbers})
        return np.array(numbers, dtype).T

    # The second stage: the features

    def fitted(self, numbers: Array, fitter: CrossFitter, is_monotonic: Array) -> Self:
        """Learn the features from the training rows."""
        columns = self.columns.copy()
        described = {}
        for position, column in enumerate(self.columns):
            values = numbers[:, position]
            # A prediction that followed the calendar could not rise steadily with time.
            if isinstance(column, DateColumn) and not is_monotonic[position]:
                columns[position] = column.with_varying_parts(values)
            if isinstance(column, CategoryColumn):
                counted = column.with_frequencies(values.astype(np.intp), fitter.weights)
                columns[position] = counted
                if counted.needs_statistics():
                    described[position] = counted
        tables = fitter.of_all_rows(*_codes_and_sizes(numbers, described))
        for (position, column), table in zip(described.items(), tables, strict=True):
            columns[position] = column.with_statistics(table, fitter.names)
        return type(self)(columns)

    def features(self, numbers: Array) -> Array:
        """Give the features of rows whose targets the encoder has not seen."""
        features = np.empty((len(numbers), len(self.column_of_feature)), order="F")
        for column, values, first in zip(
            self.columns, numbers.T, self._first_features, strict=True
        ):
            of_column = column.features(values)
            features[:, first : first + of_column.shape[1]] = of_column
        return features

    def training_features(self, numbers: Array, fitter: CrossFitter) -> Array:
        """Give the features of the training rows, none of which depends on its own row's target."""
        features = self.features(numbers)
        described = {
            position: column
            for position, column in enumerate(self.columns)
            if isinstance(column, CategoryColumn) and column.names[1:]
        }
        if any(column.names[1:] != fitter.names for column in described.values()):
            raise ValueError(
                "A warm start cannot change to this loss, because the earlier rounds describe "
                "categories by other statistics of the target. Set warm_start=False."
            )
        statistics = fitter.cross_fitted(*_codes_and_sizes(numbers, described))
        for position, of_rows in zip(described, statistics, strict=True):
            first = self._first_features[position] + 1
            features[:, first : first + len(fitter.names)] = of_rows
        return features

    def feature_names(self, column_names: Sequence[str]) -> list[str]:
        """Name the features after their columns."""
        pairs = zip(self.columns, column_names, strict=True)
        return [feature for column, name in pairs for feature in column.feature_names(name)]


def _codes_and_sizes(
    numbers: Array, columns: dict[int, CategoryColumn]
) -> tuple[list[Array], list[int]]:
    codes = [numbers[:, position].astype(np.intp) for position in columns]
    return codes, [column.n_codes for column in columns.values()]


def _named_errors(X: Any, of_columns: Iterator[Any]) -> Iterator[Any]:
    """Pass on one result for each column, and add the column's name to any error."""
    position = 0
    try:
        for result in of_columns:
            yield result
            position += 1
    except (TypeError, ValueError) as error:
        names = column_names(X) or range(X.shape[1])
        raise ValueError(f"Column {names[position]!r} cannot be read: {error}.") from error
