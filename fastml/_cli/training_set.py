"""Reads a whole table into memory for ``fit`` and ``bias-variance``, and prints how it was read."""

from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._tables.arrays import Cells, decoded, is_text, trimmed
from .._tables.columns import (
    CATEGORIES,
    DATES,
    DROPPED,
    DURATIONS,
    FEATURE_ROLES,
    GROUP,
    NUMBERS,
    TARGET,
    Column,
    TableRecord,
    decide_column,
)
from .._tables.labels import ambiguous_labels, n_continuous_values, training_labels
from .._tables.messages import TableError, flag, listed, quoted
from .._tables.numbers import NumericText, null_markers
from .._tables.reader import Reader, Rows, as_frame
from .._tables.source import Batch, Source
from .._validation import group_codes
from ..kernels._runtime import Array, check_fits
from .coordinates import in_radians
from .files import (
    open_data,
    read_batches,
    refuse_faults,
    warn_of_bad_rows,
    warn_of_unused_columns,
)

_MAX_NAMES_SHOWN = 40
_BYTES_PER_CELL = 32  # roughly: its text, and the copies of its value
_REFUSED = "refused"  # the role of a column that stops the command


class TrainingSet(NamedTuple):
    """A table to learn from."""

    X: Any  # a data frame, or a matrix if the table has only numbers, and no header
    y: Array
    groups: Array | None
    features: list[Column]
    record: TableRecord


def read_training_set(arguments: Namespace, takes_missing: bool, takes_frames: bool) -> TrainingSet:
    """Read the command's table, or raise an error that names every column that is not safe.

    A model that `takes_frames` is given categories, dates and durations as they are.
    """
    group_names = [arguments.group] if arguments.group else []
    names = [arguments.target, *group_names, *arguments.numbers, *arguments.categories]
    with open_data(arguments, names, [], TableRecord()) as source:
        table = _Table(source, arguments, group_names, takes_frames)
        table.decide_columns()
        rows, reader = table.convert(takes_missing)
    warn_of_bad_rows(reader, "were left out")

    is_classification = table.target.role == CATEGORIES
    y = training_labels(rows.y) if is_classification else rows.y
    groups = None
    if arguments.group:
        groups = _number_groups(rows.extra_columns[0].filter(~rows.is_bad))
    columns = list(table.columns.values())
    features = [column for column in columns if column.role in FEATURE_ROLES]

    print(f"Read {len(y):,} rows of {source.path}, to predict {quoted(table.target.name)}.")
    _print_columns(columns, takes_frames)
    _print_date_ranges(rows.X, features)
    if is_classification:
        classes = [str(label) for label in np.unique(y)]
        print(f"Classes ({len(classes)}): {listed(classes)}")

    X = rows.X
    if arguments.metric == "haversine":
        X = in_radians(X, features)
    if source.has_header:
        X = as_frame(X, [column.name for column in features])
    record = TableRecord(columns, arguments.na, reader.numbers.mark)
    return TrainingSet(X, y, groups, features, record)


class _Table:
    """The cells of a training table, and what each column is. Columns go by their positions."""

    def __init__(
        self, source: Source, arguments: Namespace, group_names: list[str], takes_frames: bool
    ) -> None:
        self._source = source
        self._takes_frames = takes_frames
        self._arguments = arguments
        self._is_regression = arguments.model.endswith("regressor")
        self._target_position, *self._group_positions = source.find(
            [arguments.target, *group_names]
        )
        self._stated_roles = _stated_roles(source, arguments, group_names)
        self._faults: list[str] = []  # of whole columns

        left_out = {self._target_position}
        left_out.update(p for p, role in self._stated_roles.items() if role not in FEATURE_ROLES)
        self._candidates = source.columns_except(left_out)  # those that may be features
        self.columns: dict[int, Column] = {}
        for position in sorted({*self._candidates, *left_out}):
            name = source.names[position].strip() or str(position)
            self.columns[position] = Column(name, self._stated_roles.get(position, NUMBERS))
        self.target = self.columns[self._target_position]

        source.find([self.columns[p].name for p in self._candidates])  # refuses repeated names
        wanted = [*self._candidates, self._target_position, *self._group_positions]
        warn_of_unused_columns(source, [*wanted, *self._stated_roles])
        self._all_rows = _read_whole(source, wanted)
        self._cells = dict(zip(wanted, self._all_rows.columns, strict=True))
        self._is_well_formed = np.ones(len(self._all_rows.row_numbers), bool)
        self._is_well_formed[list(self._all_rows.row_faults)] = False
        self._parsed: dict[int, NumericText] = {}  # kept from deciding, so as to parse only once

    def decide_columns(self) -> None:
        """Decide what each column holds. Faults are collected, to be reported together."""
        for position in (*self._candidates, self._target_position):
            name = self.columns[position].name
            try:
                self.columns[position] = self._decide(position, name)
                if not self._takes_frames:
                    self._refuse_times(self.columns[position])
            except TableError as error:
                self._faults.append(f"{self._source.path}, column {quoted(name)}: {error}")
                self.columns[position] = Column(name, _REFUSED)
        self.target = self.columns[self._target_position]
        self.columns[self._target_position] = replace(self.target, role=TARGET)

    def _decide(self, position: int, name: str) -> Column:
        stated_role = self._stated_roles.get(position)
        cells = null_markers(self._cells[position], self._arguments.na)
        if position != self._target_position:
            return self._decide_from_cells(position, name, cells, stated_role)
        if self._is_regression:
            return self._decide_from_cells(position, name, cells, NUMBERS)
        if stated_role != CATEGORIES:
            self._check_classes(name, trimmed(self._in_well_formed_rows(cells)))
        return Column(name, CATEGORIES)

    def _decide_from_cells(
        self, position: int, name: str, cells: Cells, stated_role: str | None
    ) -> Column:
        good_cells = self._in_well_formed_rows(cells)
        if stated_role == CATEGORIES or not is_text(cells):
            return decide_column(name, good_cells, None, stated_role)

        text = NumericText(cells)
        values = text.parse_with_either_mark()[self._is_well_formed]
        column = decide_column(name, good_cells, values, stated_role)
        if column.role != NUMBERS:
            return column
        is_typed_as_category = position in self._source.category_columns and not stated_role
        if is_typed_as_category and self._takes_frames:
            return decide_column(name, good_cells, None, CATEGORIES)
        self._parsed[position] = text
        return column

    def _in_well_formed_rows(self, cells: Cells) -> Cells:
        """Leave out the rows that are too short or too long, whose cells may be misplaced."""
        return cells.filter(self._is_well_formed) if self._all_rows.row_faults else cells

    def _refuse_times(self, column: Column) -> None:
        if column.role in (DATES, DURATIONS):
            model = self._arguments.model
            gradient = "gradient-regressor" if self._is_regression else "gradient"
            raise TableError(
                f"it holds {column.role}, which --model {model} cannot take. To learn from them, "
                f"use --model {gradient}. To leave them out, pass {flag('drop', column.name)}."
            )

    def _check_classes(self, name: str, labels: Cells) -> None:
        """Refuse a target whose labels may not be meant as classes."""
        count = n_continuous_values(labels)
        if count:
            raise TableError(
                f"it holds {count:,} different numbers, which are too many for classes. Use "
                f"--model {self._arguments.model}-regressor or, if they are classes, pass "
                f"{flag('categories', name)}."
            )
        ambiguous = ambiguous_labels(labels, self._source.has_nulls)
        if ambiguous:
            markers = " ".join(flag("na", label) for label in ambiguous)
            raise TableError(
                f"{listed(ambiguous)} could be a class or a missing label. To leave such rows out, "
                f"pass {markers} --on-bad-row skip. If it is a class, pass "
                f"{flag('categories', name)}."
            )

    def convert(self, takes_missing: bool) -> tuple[Rows, Reader]:
        """Convert the cells, or raise an error with all the faults that were found."""
        source = self._source
        positions = [p for p, column in self.columns.items() if column.role in FEATURE_ROLES]
        if not positions:
            refuse_faults(self._faults, {}, "")
            raise ValueError(f"{source.path} has no column left to be a feature. {source.advice}")
        features = [self.columns[position] for position in positions]
        for column in features:
            column.takes_missing = takes_missing or column.role == CATEGORIES

        reader = Reader(source, features, self.target, is_fitting=True)
        positions += [self._target_position, *self._group_positions]
        batch = self._all_rows._replace(columns=[self._cells[position] for position in positions])
        parsed = {place: self._parsed[p] for place, p in enumerate(positions) if p in self._parsed}
        try:
            rows = reader.read(batch, parsed)
        except ValueError as error:
            raise ValueError("\n".join([*self._faults, str(error)])) from error

        if self._arguments.on_bad_row == "error":
            advice = "To leave such rows out, pass --on-bad-row skip."
            refuse_faults(self._faults, reader.first_faults, advice)
        if rows.is_bad.all():
            self._faults += ["Every row is bad.", *reader.first_faults.values()]
        refuse_faults(self._faults, {}, "")
        return rows, reader


def _stated_roles(source: Source, arguments: Namespace, group_names: list[str]) -> dict[int, str]:
    """Give the role of each column that a flag names. A list's items share its role."""
    names_by_role = {
        NUMBERS: arguments.numbers,
        CATEGORIES: arguments.categories,
        DROPPED: arguments.drop,
        GROUP: group_names,
    }
    named = {}
    for role, names in names_by_role.items():
        named.update(dict.fromkeys(source.find(names), role))
    roles = {}
    for position, role in named.items():
        roles[position] = role
        roles.update(dict.fromkeys(source.list_items.get(position, ()), role))
    return roles


def _read_whole(source: Source, columns: list[int]) -> Batch:
    """Read some columns of the whole table, as one batch."""
    chunks: list[list[Cells]] = [[] for _ in columns]
    row_numbers = []
    row_faults = {}
    n_rows = 0
    for batch in read_batches(source, columns):
        for column_chunks, cells in zip(chunks, batch.columns, strict=True):
            column_chunks.append(decoded(cells))
        row_numbers.append(batch.row_numbers)
        row_faults.update({n_rows + row: fault for row, fault in batch.row_faults.items()})
        n_rows += len(batch.row_numbers)
        check_fits(_BYTES_PER_CELL * n_rows * len(columns), f"Training on {source.path}")

    whole_columns = []
    for column_chunks in chunks:
        whole_columns.append(pa.concat_arrays(column_chunks))
        column_chunks.clear()  # so that the table is never in memory twice
    return batch._replace(
        columns=whole_columns, row_numbers=np.concatenate(row_numbers), row_faults=row_faults
    )


def _number_groups(keys: Cells) -> Array | None:
    """Number the rows' groups from 0. A row with no key is a group of its own."""
    codes = np.asarray(trimmed(keys).dictionary_encode().indices.fill_null(-1))
    own_codes = -1 - np.arange(len(codes))
    return group_codes(np.where(codes < 0, own_codes, codes), len(codes))


def _print_date_ranges(X: Any, features: list[Column]) -> None:
    """Show the span of each column of dates, in which a wrong order or century stands out."""
    for place, column in enumerate(features):
        if column.role == DATES and X[place].notna().any():
            first = X[place].min()
            last = X[place].max()
            print(f"{quoted(column.name)} runs from {first:%d %b %Y} to {last:%d %b %Y}.")


def _print_columns(columns: list[Column], takes_frames: bool) -> None:
    names_by_role: dict[str, list[str]] = {role: [] for role in FEATURE_ROLES}
    for column in columns:
        name = f"{column.name} in {column.unit}" if column.unit else column.name
        names_by_role.setdefault(column.role, []).append(name)
    for role, names in names_by_role.items():
        if role == TARGET or not names:
            continue
        if role == CATEGORIES and not takes_frames:
            heading = f"Categories ({len(names)}, one-hot)"
        elif role in FEATURE_ROLES:
            heading = f"{role.capitalize()} ({len(names)})"
        else:
            heading = f"Left out, as {role}"
        print(f"{heading}: {listed(names, limit=_MAX_NAMES_SHOWN)}")
