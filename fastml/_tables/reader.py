"""Turns columns of cells into the rows that a model takes, and says where that fails."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._host.extras import needs_extra
from ..kernels._runtime import Array
from .columns import CATEGORIES, DEGREES, NUMBERS, Column
from .labels import present
from .numbers import NumberReader, any_numbers, decoded, trimmed, without
from .source import Batch, Source, flag, quoted, warn, way_out

with needs_extra("tables"):
    import pandas as pd

GOOD, MISSING, WRONG, UNSEEN = range(4)  # what a cell may be
_MAX_SUMMED = 8  # columns that are watched for a row of totals
_MAX_MARKERS = 3


class Rows(NamedTuple):
    """The good rows of a batch."""

    X: Any  # a matrix or, with any text, a data frame whose columns are numbered
    y: Any  # numbers, or an Arrow array of labels
    is_bad: Array  # for all the rows, as are
    others: list[Any]  # the batch's further columns


def frame(X: Any, names: Any = None) -> Any:
    """Give rows as a data frame, from which an estimator takes columns by name."""
    if isinstance(X, dict):  # pandas would turn None into NaN
        X = {place: pd.Series(column, dtype=column.dtype) for place, column in X.items()}
    table = pd.DataFrame(X)
    return table if names is None else table.set_axis(names, axis=1)


def _text(cell: Any) -> str:
    return str(cell.as_py()).strip() if cell.is_valid else ""


def _texts(cells: Any, column: Column) -> Array:
    """Give the categories, spelled as the model knows them."""
    coded = pc.fill_null(decoded(cells).cast(pa.string()), "").dictionary_encode()
    known = [each for each in column.categories or () if isinstance(each, str)]
    spelling = {each.strip(): each for each in known} | {each: each for each in known}
    texts = coded.dictionary.to_pylist()
    values = np.array([spelling.get(t, spelling.get(t.strip(), t.strip())) for t in texts], object)
    # NA may be Namibia, unless the model knows no such category.
    is_marker = np.isnan(any_numbers(coded.dictionary)) if known else values == ""
    values[is_marker & [value not in spelling for value in values]] = column.gap
    return values[coded.indices.to_numpy()]


def _states(values: Array, column: Column) -> Array:
    """Say what each of some numbers or categories is."""
    states = pd.isna(values) * np.int8(MISSING)
    if column.categories is not None:
        is_gap = (states == MISSING) & column.takes_missing
        states[~is_gap & ~pd.Series(values, dtype=values.dtype).isin(column.categories)] = UNSEEN
    return states if values.dtype == object else np.where(np.isinf(values), WRONG, states)


class Reader:
    """Reads the first columns of each batch as `features`, and the next as any `target`.

    It keeps the first fault of each column, with a way out if it `advises`.
    """

    def __init__(
        self, source: Source, features: list[Column], target: Column | None, advises: bool = False
    ) -> None:
        self._source, self._features, self._target = source, features, target
        self._columns, self._advises = features + ([target] if target else []), advises
        self._refuses = np.array(
            [[False, not c.takes_missing, True, not c.takes_unseen] for c in self._columns]
        )
        self.numbers, self.faults = NumberReader(source), dict[int, str]()
        self.n_rows = self.n_bad = 0
        self._counts, self._unseen = np.zeros((4, len(self._columns)), int), dict[int, str]()
        self._sums: Any = 0.0

    def _ends_in_totals(self, numbers: Array) -> bool:
        """Say whether the last row holds the sums of most columns, whatever it is called."""
        self._sums += numbers.sum(axis=1, dtype=float, where=np.isfinite(numbers))
        last, is_long = numbers[:, -1], self.n_rows + numbers.shape[1] > 5
        is_new = np.isfinite(last) & ((numbers == last[:, np.newaxis]).sum(axis=1) == 1)
        n_sums = np.count_nonzero(is_new & np.isclose(2 * last, self._sums, 1e-3, 0))
        return bool(is_long and n_sums >= max(2, np.isfinite(last).sum() / 2))

    def _convert(self, batch: Batch) -> tuple[Any, Any, Array]:
        """Give X, y and the state of each cell, but for any row of totals."""
        features, target, markers = self._features, self._target, self._source.options.na
        cells, n_rows = [without(markers, each) for each in batch.columns], len(batch.rows)
        numeric = [place for place, each in enumerate(features) if each.role != CATEGORIES]
        numbers = self.numbers.read([(cells[p], features[p]) for p in numeric], n_rows)
        states, y, summed = np.zeros((len(cells), n_rows), np.int8), None, numbers[:_MAX_SUMMED]
        if not np.isfinite(numbers).all():
            states[numeric] = _states(numbers, Column())
        if target and target.role == NUMBERS:
            y = self.numbers.read([(cells[-1], target)], n_rows)[0]
            states[-1], summed = _states(y, target), np.vstack([summed, y])
        elif target:
            y = present(batch.columns[-1], markers, target.categories or [])
            states[-1] = y.is_null()
        if self._ends_in_totals(summed) and batch.done == 1:
            self._source.skip("as totals", [int(batch.rows[n_rows := n_rows - 1])])
        numbers[[features[place].role == DEGREES for place in numeric]] *= np.pi / 180
        values = dict(zip(numeric, numbers, strict=True))
        for place, column in enumerate(features):
            if column.role == CATEGORIES or column.categories is not None:
                values[place] = values[place] if place in values else _texts(cells[place], column)
                states[place] = _states(values[place], column)
        X = numbers.T if len(numeric) == len(values) else frame(dict(sorted(values.items())))
        return X[:n_rows], y if y is None else y[:n_rows], states[:, :n_rows]

    def read(self, batch: Batch) -> Rows:
        """Convert a batch, and note what is wrong with it."""
        own, others = batch.columns[: len(self._columns)], batch.columns[len(self._columns) :]
        X, y, states = self._convert(batch := batch._replace(columns=own))
        is_bad = np.isin(np.arange(len(X)), list(batch.faults))
        for row in np.flatnonzero(is_bad)[:1]:
            where = f"{self._source.path}, row {batch.rows[row]}"
            self.faults.setdefault(-1, f"{where}: {batch.faults[row]}.")
        states[:, is_bad] = GOOD
        for place in np.flatnonzero(states.any(axis=1)).tolist():
            self._counts[:, place] += np.bincount(states[place], minlength=4)
            is_refused = self._refuses[place, states[place]]
            is_bad |= is_refused
            if is_refused.any() and place not in self.faults:
                self.faults[place] = self._fault(batch, place, states[place] * is_refused)
            for row in np.flatnonzero(states[place] == UNSEEN)[:1]:
                self._unseen.setdefault(place, _text(own[place][row]))
        self.n_rows, self.n_bad = self.n_rows + len(X), self.n_bad + int(is_bad.sum())
        if is_bad.any():
            X, y = X[~is_bad], y if y is None else y.take(np.flatnonzero(~is_bad))
        return Rows(X, y, is_bad, [each[: len(is_bad)] for each in others])

    def _fault(self, batch: Batch, place: int, states: Array) -> str:
        column, cells, row = self._columns[place], batch.columns[place], states.argmax()
        text, filling = _text(cells[row]), " --missing median" * (not column.takes_missing)
        if states[row] == WRONG:
            complaint = self.numbers.complaint(text, column.unit, batch.columns)
            odd = trimmed(cells.take(np.flatnonzero(states == WRONG)).cast(pa.string())).unique()
            problem, advice = f"{quoted(text)} {complaint}", way_out(column.name)
            if len(odd) <= _MAX_MARKERS and "decimal mark" not in complaint:
                markers = " ".join(flag("na", each) for each in odd.to_pylist())
                advice += f" For gaps, pass {markers}{filling}."
        elif states[row] == MISSING:
            what = "label" if column.role == CATEGORIES and column is self._target else "value"
            problem = f"the {what} is missing ({quoted(text)})." if text else "the cell is empty."
            advice = f"To fill such gaps, pass{filling}."
        else:
            problem = f"{quoted(text)} is not among the categories that the model knows."
        where = f"{self._source.path}, row {batch.rows[row]}, column {quoted(column.name)}"
        is_advised = self._advises and column is not self._target and "--decimal" not in problem
        return f"{where}: {problem}" + (f" {advice}" if is_advised else "")

    def check_columns(self, stops: bool) -> None:
        """Report unseen categories. A column with nothing that the model knows is an error."""
        for place, column in enumerate(self._features):
            where, (_, n_missing, _, n_unseen) = quoted(column.name), self._counts[:, place]
            if n_unseen and column.takes_unseen:
                warn(
                    f"column {where} has {n_unseen:,} cell(s) of a category that the model never "
                    f"saw, such as {quoted(self._unseen[place])}."
                )
            if n_missing + n_unseen == self.n_rows > 1:
                fault = f"column {where} is wholly {'empty or unseen' if n_unseen else 'empty'}"
                if stops and (n_unseen or not column.has_gaps):
                    raise ValueError(f"{self._source.path}: {fault}, unlike in training.")
                warn(f"{fault}.")
