"""Decides how each column of a training table is read. The model keeps that as plain data."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array
from .numbers import any_numbers, as_floats, is_numeric, is_text, trimmed, units_of
from .source import TableError, flag, listed, quoted, way_out

FEATURES = NUMBERS, DEGREES, CATEGORIES = "numbers", "degrees", "categories"
STORED = "name", "role", "unit", "has_gaps"
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)(\W?(no|nr|number))?$|^id[\W_])|[a-z]I[dD]$")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"(?i)^(\d{4}([-./]\d\d?){2}|(\d\d?[-./]){2}\d{4}|\d\d?[-/]\d\d?[-/]\d\d|(\d\d\.){2}\d\d"
    rf"|\d\d?[-. /]+{_MONTH}[-, /]+\d\d+|{_MONTH} \d\d?,? \d{{4}})($|[ T,])"
)
_MAX_DISTINCT_SHARE = 0.8
_FEW = 20


@dataclass
class Column:
    """How one column is read, and what a model takes in it."""

    name: str = ""
    role: str = NUMBERS  # one of FEATURES, "target", or why it is left out
    unit: str = ""
    has_gaps: bool = True  # in training
    takes_missing: bool = False
    categories: list[Any] | None = None  # those that the model knows, if it knows any
    takes_unseen: bool = False
    gap: float | None = np.nan  # what stands for missing text


def _counts_rows(numbers: Array) -> bool:
    """Say whether whole numbers all differ, and are in order or fill half of their range."""
    steps = np.diff(numbers)
    is_dense = len(numbers) - 1 <= np.ptp(numbers) < 2 * len(numbers)
    return bool((steps > 0).all() or (steps < 0).all()) or (
        is_dense and len(np.unique(numbers)) == len(numbers)
    )


def _among_words(column: Column, words: Any, numbers: Array, is_told: bool) -> None:
    """Settle a column that has text: amounts, numbers with some bad cells, or categories."""
    distinct, name = words.unique(), column.name
    n_bare, units = len(np.unique(numbers)), Counter(units_of(distinct))
    n_distinct, example = len(distinct) + n_bare, quoted(words[0].as_py())
    if units.total() > n_bare:
        column.unit = units.most_common(1)[0][0]
    if is_told:
        return
    if 2 * pc.match_substring_regex(words, _DATE).true_count > len(words) + len(numbers):
        raise TableError(f"holds dates, such as {example}. {way_out(name)}")
    has_one_form = not column.unit or (len(units) == 1 and not numbers.any())
    n_fitting = units.total() + n_bare if column.unit else n_bare
    if has_one_form and (2 * n_fitting > n_distinct or len(numbers) > len(words)):
        return
    if n_distinct > _FEW and 2 * n_fitting > n_distinct:
        forms = listed([*units, *["no unit"] * bool(n_bare)])
        mend = f" If all are in {column.unit}, pass {flag('numbers', name)}." * (len(units) == 1)
        raise TableError(f"mixes amounts in {forms}. {way_out(name)}{mend}")
    if len(distinct) > max(_FEW // 2, _MAX_DISTINCT_SHARE * len(words)):
        counts = f"{len(distinct):,} of its {len(words):,} texts"
        raise TableError(f"{counts} differ, such as {example}. {way_out(name)}")
    column.role, column.unit = CATEGORIES, ""


def decide(name: str, cells: Any, told: str | None) -> Column:
    """Give a column's reading, as `told` or as its cells show. Refuse where a guess is not safe."""
    if told == CATEGORIES:
        return Column(name, CATEGORIES, "", trimmed(cells).null_count > 0)
    is_named_id = not told and _IDENTIFIER.search(name)
    if not (is_text(cells) or is_numeric(cells.type)):
        if is_named_id:
            return Column(name, "an identifier")
        raise TableError(f"{cells.type} is not a type of number. Pass {flag('drop', name)}.")
    values = any_numbers(cells) if is_text(cells) else as_floats(cells)
    numbers, column = values[np.isfinite(values)], Column(name)
    column.has_gaps = bool(np.isnan(values).any())
    words = trimmed(cells.filter(np.isinf(values))) if is_text(cells) else pa.array([])
    are_whole = not told and not (numbers % 1).any()
    if not told and np.isnan(values).all():
        column.role = "empty"
    elif is_named_id and are_whole and (len(name) == 2 or len(cells.unique()) ** 2 > len(cells)):
        column.role = "an identifier"
    elif are_whole and len(numbers) >= max(_FEW, 0.9 * len(cells)) and _counts_rows(numbers):
        raise TableError(
            f"seems to count the rows, which says nothing of new ones. Pass {flag('drop', name)} "
            f"or, if it is a feature, {flag('numbers', name)}."
        )
    elif len(words):
        _among_words(column, words, numbers, bool(told))
    if column.role == CATEGORIES:
        column.has_gaps = trimmed(cells).null_count > 0
    return column
