"""Reads a whole table for training, and says how."""

from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._tables.columns import CATEGORIES, DEGREES, FEATURES, NUMBERS, STORED, Column, decide
from .._tables.labels import n_amounts, to_classes
from .._tables.numbers import decoded, trimmed, without
from .._tables.reader import Reader, Rows, frame
from .._tables.source import Batch, Source, TableError, flag, listed, quoted
from .._validation import group_codes
from ..kernels._runtime import Array, check_fits
from .files import FLAGS, open_data, refuse, report_bad_rows, report_unused, with_progress

_MAX_SHOWN = 40


class Examples(NamedTuple):
    """A table to learn from."""

    X: Any
    y: Array
    groups: Array | None
    features: list[Column]
    reading: dict[str, Any]


def _told(source: Source, arguments: Namespace) -> dict[int, str]:
    """Give the role that the flags give to each column."""
    flags = {NUMBERS: arguments.numbers, CATEGORIES: arguments.categories}
    flags |= {"dropped": arguments.drop, "the group": [arguments.group] * bool(arguments.group)}
    found = {column: role for role, names in flags.items() for column in source.find(names)}
    return {each: role for c, role in found.items() for each in (c, *source.members.get(c, ()))}


def _batches(source: Source, columns: list[int]) -> list[Batch]:
    """Read some columns, each to its own place among all."""
    batches, n_cells = [], 0
    for batch in with_progress(source, columns):
        cells = dict(zip(columns, map(decoded, batch.columns), strict=True))
        batches.append(batch._replace(columns=list(map(cells.get, range(len(source.names))))))
        n_cells += len(batch.rows) * len(columns)
        check_fits(32 * n_cells, f"Training on {source.path}")
    return batches


def _in_radians(X: Any, features: list[Column]) -> Any:
    """Take latitudes and longitudes as degrees, unless all could be radians."""
    if X.shape[1] != 2 or not isinstance(X, np.ndarray):
        raise ValueError("--metric haversine takes two columns of numbers: latitude and longitude.")
    is_in_degrees = (np.abs(X) > [np.pi / 2, 2 * np.pi]).any()
    print(f"Latitude and longitude are taken as {'degrees' if is_in_degrees else 'radians'}.")
    for column in features * int(is_in_degrees):
        column.role = DEGREES
    return X * (np.pi / 180) if is_in_degrees else X


def _describe(columns: list[Column], y: Array, classifies: bool) -> None:
    headings = {NUMBERS: "Numbers ({})", CATEGORIES: "Categories ({}, one-hot)"}
    for role in dict.fromkeys([*headings, *(c.role for c in columns if c.role != "target")]):
        if names := [c.name + f" in {c.unit}" * bool(c.unit) for c in columns if c.role == role]:
            heading = headings.get(role, f"Left out, as {role}").format(len(names))
            print(f"{heading}: {listed(names, most=_MAX_SHOWN)}")
    if classifies:
        print(f"Classes ({len(classes := np.unique(y))}): {listed(list(map(str, classes)))}")


def _target(name: str, cells: Any, model: str, told: str | None) -> Column:
    if model.endswith("regressor"):
        return decide(name, cells, NUMBERS)
    if told != CATEGORIES and (count := n_amounts(trimmed(cells))):
        raise TableError(
            f"holds {count:,} different numbers. Use --model {model}-regressor or, if they are "
            f"classes, {flag('categories', name)}."
        )
    return Column(name, CATEGORIES)


def _decided(
    source: Source, arguments: Namespace, target: int, group: list[int]
) -> tuple[dict[int, Column], list[Batch], list[str]]:
    """Give each column's reading by its place, the cells, and the faults of whole columns."""
    told, faults = _told(source, arguments), []
    others = {target, *(c for c in told if told[c] not in FEATURES)}
    places = source.columns_but(others)
    names = {c: source.names[c].strip() or str(c) for c in sorted({*places, *others})}
    columns = {c: Column(name, told.get(c, NUMBERS)) for c, name in names.items()}
    source.find([names[c] for c in places])  # refuses repeated names
    report_unused(source, [*places, target, *told])
    batches = _batches(source, [*places, target, *group])
    is_whole = np.concatenate([~np.isin(range(len(b.rows)), list(b.faults)) for b in batches])
    for place in (*places, target):
        cells = pa.concat_arrays([batch.columns[place] for batch in batches]).filter(is_whole)
        name, cells, role = names[place], without(arguments.na, cells), told.get(place)
        try:
            columns[place] = (
                _target(name, cells, arguments.model, role)
                if place == target
                else decide(name, cells, role)
            )
        except TableError as error:
            faults.append(f"{source.path}, column {quoted(name)}: {error}")
            columns[place].role = "faulty"
    return columns, batches, faults


def _joined(parts: list[Rows], classifies: bool) -> tuple[Any, Array, Array | None]:
    X, y, groups = [part.X for part in parts], [part.y for part in parts], None
    labels = to_classes(pa.concat_arrays(y)) if classifies else np.concatenate(y)
    if parts[0].others:  # a row with no group is in one of its own
        keys = trimmed(pa.concat_arrays([part.others[0].filter(~part.is_bad) for part in parts]))
        codes = np.asarray(keys.dictionary_encode().indices.fill_null(-1))
        groups = group_codes(np.where(codes < 0, -1 - np.arange(len(codes)), codes), len(codes))
    if isinstance(X[0], np.ndarray):
        return np.concatenate(X), labels, groups
    return frame({c: np.concatenate([x[c].to_numpy() for x in X]) for c in X[0]}), labels, groups


def read_examples(arguments: Namespace, takes_missing: bool) -> Examples:
    """Read the command's table, or name every column that cannot be read safely."""
    named, parts = [arguments.target, *[arguments.group] * bool(arguments.group)], []
    with open_data(arguments, named + arguments.numbers + arguments.categories, [], {}) as source:
        target, *group = source.find(named)
        columns, batches, faults = _decided(source, arguments, target, group)
        answers, columns[target] = columns[target], replace(columns[target], role="target")
        if not (places := [place for place, each in columns.items() if each.role in FEATURES]):
            nothing = f"{source.path} has no column left to be a feature.{source.hint}"
            raise ValueError("\n".join(faults) or nothing)
        for place in places:
            columns[place].takes_missing = takes_missing or columns[place].role == CATEGORIES
        reader = Reader(source, features := [columns[p] for p in places], answers, advises=True)
        try:
            for batch in batches:
                cells = [batch.columns[place] for place in (*places, target, *group)]
                parts.append(reader.read(batch._replace(columns=cells)))
        except ValueError as error:
            faults.append(str(error))
        is_strict = arguments.on_bad_row == "error"
        if not is_strict and reader.n_bad == reader.n_rows:
            faults += ["Every row is bad.", *reader.faults.values()]
        refuse(faults, reader, is_strict, "To leave such rows out, pass --on-bad-row skip.")
    report_bad_rows(reader, "were left out")
    X, y, groups = _joined(parts, answers.role == CATEGORIES)
    print(f"Read {len(y):,} rows of {source.path}, to predict {quoted(answers.name)}.")
    _describe(list(columns.values()), y, answers.role == CATEGORIES)
    X = _in_radians(X, features) if arguments.metric == "haversine" else X
    reading = {key: getattr(arguments, key) for key in FLAGS} | {"mark": reader.numbers.shown}
    reading["columns"] = [{key: getattr(each, key) for key in STORED} for each in columns.values()]
    X = frame(X, [each.name for each in features]) if source.is_named else X
    return Examples(X, y, groups, features, reading)
