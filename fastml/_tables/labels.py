"""Reads a target column as class labels, which predictions give back as they were typed."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array
from .arrays import Cells, are_spreadsheet_errors, integers_if_lossless, is_text, trimmed
from .messages import listed, warn
from .numbers import find_units, null_markers, parse_with_either_mark
from .source import composed, folded, near_duplicates

_CODE = re.compile(r"0\d|-?\d{16}")  # digits that a float would not keep: 007, or very many
_SPREADSHEET_NA = "#N/A"
_MIN_CONTINUOUS_VALUES = 21


def _values(labels: Cells) -> Array:
    return parse_with_either_mark(labels.cast(pa.string()))


def _distinct(labels: Cells) -> Cells:
    distinct = labels.unique().drop_null()
    return distinct.filter(~are_spreadsheet_errors(distinct))


def _are_numbers(values: Array) -> bool:
    """Say whether parsed labels include a number, and no word."""
    return bool(np.isfinite(values).any() and not np.isinf(values).any())


def read_labels(cells: Cells, markers: list[str], classes: list[Any]) -> Cells:
    """Trim the labels, and turn missing ones into null. `classes` are a fitted model's, if any."""
    labels = trimmed(cells)
    class_names = [str(label) for label in classes]
    # "--na -" is meant for the features if it would leave only one of the classes + and -.
    if class_names or len(null_markers(labels.unique(), markers).drop_null()) > 1:
        labels = null_markers(labels, [marker for marker in markers if marker not in class_names])

    distinct = _distinct(labels)
    markers_found = distinct.filter(np.isnan(_values(distinct))).to_pylist()
    if class_names:
        missing = [label for label in markers_found if label not in class_names]
    elif _are_numbers(_values(distinct)):
        missing = markers_found
    else:  # among words, NA may be Namibia: see `ambiguous_labels`
        missing = [label for label in markers_found if label == _SPREADSHEET_NA]
    if not missing:
        return labels
    return pc.if_else(pc.is_in(labels, pa.array(missing, labels.type)), None, labels)


def ambiguous_labels(labels: Cells, has_nulls: bool) -> list[str]:
    """List the labels among words that may be either classes or markers of missing labels.

    If the file `has_nulls` for what is missing, the text NA is a class.
    """
    distinct = _distinct(labels)
    values = _values(distinct)
    if not is_text(labels) or _are_numbers(values):
        return []
    clear = {folded(_SPREADSHEET_NA), "none"}  # None is an ordinary word, as in None, Mild, Severe
    if has_nulls:
        clear.add("na")
    markers = distinct.filter(np.isnan(values)).to_pylist()
    return [label for label in markers if folded(label) not in clear]


def n_continuous_values(labels: Cells) -> int:
    """Count the different labels if they look like a regression target. Otherwise give 0."""
    distinct = _distinct(labels)
    values = _values(distinct)
    n_fractions = np.count_nonzero(values[np.isfinite(values)] % 1)
    units = find_units(distinct) if is_text(distinct) else []
    have_one_unit = len(set(units)) == 1 and 2 * len(units) > len(values)
    are_numeric = _are_numbers(values) or 2 * n_fractions > len(values) or have_one_unit
    are_many = len(values) >= _MIN_CONTINUOUS_VALUES and len(values) ** 2 > len(labels)
    return len(values) if are_numeric and are_many else 0


def training_labels(labels: Cells) -> Array:
    """Give the labels to fit on. Text stays text, unless all of it is plain integers."""
    values = _values(labels.unique())
    if pa.types.is_floating(labels.type) and (values % 1).any():
        labels = labels.cast(pa.string())  # a classifier refuses fractions
    if is_text(labels):
        shortest_first = sorted(labels.unique().to_pylist(), key=len)
        labels = pa.array(_respell(labels, shortest_first, by_value=_are_numbers(values)))
        similar = near_duplicates(labels.unique().to_pylist())
        if similar:
            warn(
                f"the target's labels {listed(similar)} count as different classes. "
                "If some mean the same, spell them alike."
            )
    return np.asarray(integers_if_lossless(labels))


def as_model_spells(labels: Cells, classes: Array) -> Array:
    """Give each label as the text of the model's class that it stands for, if there is one."""
    class_cells = pa.array(classes)
    if pa.types.is_temporal(class_cells.type):
        labels = labels.cast(class_cells.type)
    # Arrow and Python print some values differently, such as booleans and dates.
    arrow_texts = pc.utf8_trim_whitespace(class_cells.cast(pa.string())).to_pylist()
    python_text = dict(zip(arrow_texts, map(str, classes), strict=True))

    texts = labels.cast(pa.string())
    is_exact = np.asarray(pc.is_in(texts, pa.array(arrow_texts, pa.string())))
    respelled = np.where(
        is_exact, np.asarray(texts), _respell(texts, list(python_text), by_value=True)
    )
    return np.array([python_text.get(text, text) for text in respelled], object)


def _respell(labels: Cells, spellings: list[str], by_value: bool) -> Array:
    """Replace each label by the first of the `spellings` that means the same.

    How accents are stored makes no difference. With `by_value`, 1.0 is 1, but 007 is not 7.
    """
    preferred: dict[str | float, str] = {}
    for meaning, spelling in zip(_meanings(spellings, by_value), spellings, strict=True):
        preferred.setdefault(meaning, spelling)
    encoded = labels.dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    meanings = _meanings(texts, by_value)
    respelled = [preferred.get(each, text) for each, text in zip(meanings, texts, strict=True)]
    return np.array(respelled, object)[encoded.indices.to_numpy()]


def _meanings(texts: list[str], by_value: bool) -> list[str | float]:
    values = parse_with_either_mark(pa.array(texts, pa.string())).tolist()
    return [
        value if by_value and np.isfinite(value) and not _CODE.match(text) else composed(text)
        for text, value in zip(texts, values, strict=True)
    ]
