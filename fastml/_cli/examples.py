"""Reads a whole table for training, and decides which of its columns are categories."""

import shlex
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._tables.features import Feature, FeatureReader, frame, stacked
from .._tables.labels import to_classes, trimmed
from .._tables.numbers import NumberReader, any_numbers, decoded, is_numeric, is_text
from .._tables.source import Batch, Source, quoted
from ..kernels._runtime import Array, check_fits
from .files import open_data, report_unused, with_progress

# Amounts such as $5, 7% or 1.5 kg are not read as numbers, but neither are they categories.
_AMOUNT = (
    r"(?i)^\s*[-+(]?[$€£¥]?\s*-?(\d[\d.,' ]*|inf|infinity)\s*[$€£¥%]?\)?\s*$"
    r"|^\s*-?\d*[.,]\d+\s*[^\d\s]+\s*$"
)
_MAX_DISTINCT_SHARE = 0.8
_FEW_TEXTS = 10


class Examples(NamedTuple):
    """A table to learn from."""

    X: Any
    y: Array
    names: list[str]
    is_text: list[bool]
    is_named: bool


def _dropping(name: str) -> str:
    return f"If it is not a feature, pass --drop={shlex.quote(name)}"


def _holds_categories(column: Any, path: str, name: str) -> bool:
    """Say whether most of the cells that are not missing are words."""
    where = f"{path}, column {quoted(name)}"
    if not is_text(column):
        if not is_numeric(column.type):
            raise ValueError(f"{where}: {column.type} is not a type of number.\n{_dropping(name)}")
        return False
    values = any_numbers(column)
    words = column.filter(np.isinf(values))
    n_words = len(words) - (pc.sum(pc.match_substring_regex(words, _AMOUNT)).as_py() or 0)
    if 2 * n_words <= np.count_nonzero(~np.isnan(values)):
        return False
    n_distinct = len(trimmed(words).unique())
    if n_distinct > max(_FEW_TEXTS, _MAX_DISTINCT_SHARE * len(words)):
        raise ValueError(
            f"{where}: {n_distinct:,} of its {len(words):,} texts differ, such as "
            f"{quoted(words[0].as_py())}, so they are no categories.\n{_dropping(name)}"
        )
    return True


def _batches(source: Source, columns: list[int]) -> list[Batch]:
    batches, n_cells = [], 0
    for batch in with_progress(source, columns):
        batches.append(batch._replace(columns=list(map(decoded, batch.columns))))
        n_cells += len(batch.rows) * len(columns)
        check_fits(32 * n_cells, f"Training on {source.path}")
    return batches


def _checked(reader: FeatureReader, batch: Batch, advice: str = "") -> Any:
    X, _, fault = reader.read(batch)
    if fault:
        is_gap = fault.endswith(("is empty.", "')."))
        raise ValueError(fault + advice * is_gap)
    return X


def read_examples(arguments: Namespace, takes_missing: bool) -> Examples:
    """Read the command's table. Every column is a feature, but for the target and those dropped."""
    with open_data(arguments, [arguments.target]) as source:
        target, *dropped = source.find([arguments.target, *arguments.drop])
        if not (columns := source.columns_but([target, *dropped])):
            raise ValueError(f"{source.path} has no column left to be a feature.{source.hint}")
        names = [source.names[column].strip() for column in columns]
        source.find(names)  # refuses repeated names
        report_unused(source, [*columns, target, *dropped])
        batches = _batches(source, [*columns, target])

    def whole(place: int) -> Any:
        return pa.concat_arrays([batch.columns[place] for batch in batches])

    texts = [_holds_categories(whole(place), source.path, name) for place, name in enumerate(names)]
    features = [Feature(is_text, takes_missing) for is_text in texts]
    numbers = NumberReader(source, arguments.decimal)
    reader = FeatureReader(source, columns, features, numbers)
    blocks = [
        _checked(reader, batch, "\nTo fill such gaps, pass --missing median.") for batch in batches
    ]
    X = stacked(blocks)
    labels = Batch([whole(-1)], np.concatenate([batch.rows for batch in batches]), {}, 1)
    if arguments.model.endswith("regressor"):
        y = _checked(FeatureReader(source, [target], [Feature()], numbers), labels)[:, 0]
    else:
        name, regressor = source.names[target], f"{arguments.model}-regressor"
        y = to_classes(labels.columns[0], labels.rows, source.path, name, regressor)
    return Examples(frame(X, names) if source.is_named else X, y, names, texts, source.is_named)
