"""Turns columns of cells into the rows that a model takes, and says where that fails."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._host.extras import needs_extra
from ..kernels._runtime import Array
from .numbers import NumberReader, any_numbers, decoded
from .source import Batch, Source, quoted


@dataclass
class Feature:
    """What a model takes in one column."""

    is_text: bool = False
    takes_missing: bool = False
    categories: list[Any] | None = None  # those that it knows, if it knows any
    takes_unseen: bool = False
    gap: float | None = np.nan  # what stands for missing text


class Inputs(NamedTuple):
    """A batch as a model takes it."""

    X: Any  # a matrix or, with any text, a data frame whose columns are numbered
    is_bad: Array
    first_fault: str


def frame(X: Any, names: Any = None) -> Any:
    """Give rows as a data frame, from which an estimator takes columns by name."""
    with needs_extra("tables"):
        import pandas as pd
    if isinstance(X, dict):  # pandas would turn None into NaN
        X = {place: pd.Series(column, dtype=column.dtype) for place, column in X.items()}
    table = pd.DataFrame(X)
    return table if names is None else table.set_axis(names, axis=1)


def stacked(blocks: list[Any]) -> Any:
    """Join the rows of several batches."""
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    return frame({c: np.concatenate([block[c].to_numpy() for block in blocks]) for c in blocks[0]})


def _texts(column: Any, feature: Feature) -> tuple[Array, Array]:
    """Give the categories, spelled as the model knows them, and which of them are missing."""
    coded = pc.fill_null(decoded(column).cast(pa.string()), "").dictionary_encode()
    known = [each for each in feature.categories or () if isinstance(each, str)]
    spelling = {each.strip(): each for each in known} | {each: each for each in known}
    cells = coded.dictionary.to_pylist()
    values = np.array(
        [spelling.get(cell, spelling.get(cell.strip(), cell.strip())) for cell in cells], object
    )
    # NA may be Namibia, unless the model knows no such category.
    is_marker = np.isnan(any_numbers(coded.dictionary)) if known else values == ""
    is_missing = is_marker & [value not in spelling for value in values]
    values[is_missing] = feature.gap
    return values[coded.indices.to_numpy()], is_missing[coded.indices.to_numpy()]


class FeatureReader:
    """Reads the first columns of each batch as `features`, and counts the unseen categories."""

    def __init__(
        self, source: Source, columns: list[int], features: list[Feature], numbers: NumberReader
    ) -> None:
        self._path, self._names = source.path, [source.names[c].strip() for c in columns]
        self._features, self._numbers = features, numbers
        self._numeric = [place for place, each in enumerate(features) if not each.is_text]
        self._takes_missing = np.array([[each.takes_missing] for each in features])
        self.n_unseen: Counter[str] = Counter()
        self.first_unseen: dict[str, str] = {}

    def read(self, batch: Batch) -> Inputs:
        """Convert a batch."""
        numeric, n_rows = self._numeric, len(batch.rows)
        numbers = self._numbers.read(
            [batch.columns[place] for place in numeric],
            [self._names[place] for place in numeric],
            n_rows,
        )
        is_bad = np.zeros((len(self._features), n_rows), bool)
        if not np.isfinite(numbers).all():
            is_bad[numeric] = np.isinf(numbers) | (
                np.isnan(numbers) & ~self._takes_missing[numeric]
            )
        values = dict(zip(numeric, numbers, strict=True))
        for place, feature in enumerate(self._features):
            if feature.is_text:
                values[place], is_missing = _texts(batch.columns[place], feature)
            if feature.categories is not None:
                is_missing = is_missing if feature.is_text else np.isnan(values[place])
                is_known = frame(values[place]).isin(feature.categories).to_numpy()[:, 0]
                is_unseen = np.where(is_missing, not feature.takes_missing, ~is_known)
                is_bad[place] = False if feature.is_text else np.isinf(values[place])
                if not feature.takes_unseen:
                    is_bad[place] |= is_unseen
                elif is_unseen.any():
                    self.n_unseen[self._names[place]] += int(is_unseen.sum())
                    self.first_unseen.setdefault(
                        self._names[place], self._cell(batch, place, int(is_unseen.argmax()))
                    )
        bad_rows = np.asarray(is_bad.any(axis=0))
        bad_rows[list(batch.faults)] = True
        X = numbers.T if len(numeric) == len(values) else frame(dict(sorted(values.items())))
        if not bad_rows.any():
            return Inputs(X, bad_rows, "")
        row = int(bad_rows.argmax())
        place = int(is_bad[:, row].argmax())
        return Inputs(X, bad_rows, self._fault(batch, row, place, values[place][row]))

    def _cell(self, batch: Batch, place: int, row: int) -> str:
        cell = batch.columns[place][row].as_py()
        return "" if cell is None else str(cell).strip()

    def _fault(self, batch: Batch, row: int, place: int, value: Any) -> str:
        where, text = f"{self._path}, row {batch.rows[row]}", self._cell(batch, place, row)
        if row in batch.faults:
            return f"{where}: {batch.faults[row]}."
        if value is None or value != value:
            problem = f"the value is missing ({quoted(text)})." if text else "the cell is empty."
        elif value == np.inf or value == -np.inf:
            problem = f"{quoted(text)} {self._numbers.complaint(text)}"
        else:
            problem = f"{quoted(text)} is not among the categories that the model knows."
        return f"{where}, column {quoted(self._names[place])}: {problem}"
