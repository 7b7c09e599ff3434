"""Decides which inputs a graph takes, and makes the rows that it is checked on."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from ..._sklearn import safe_indexing
from ...kernels._runtime import CHUNK_BYTES, Array, dense
from .graph import MISSING_TEXT, TEXT, Block, dtype_of

_N_EXAMPLE_ROWS = 16
# These keep the check of a very wide table quick and small.
_MAX_INCOMPLETE_ROWS = 200
_MAX_COLUMNS_TRIED_ALONE = 500
# What pandas's infer_dtype calls Python objects that are all numbers.
_NUMBER_KINDS = ("boolean", "integer", "floating", "mixed-integer-float", "decimal")


class Inputs(ABC):
    """The inputs of a graph, and the user's rows that show them."""

    blocks: list[Block]

    def __init__(self, rows: Any) -> None:
        self.rows = rows
        self.example = safe_indexing(rows, np.arange(min(rows.shape[0], _N_EXAMPLE_ROWS)))

    @abstractmethod
    def feed(self, rows: Any) -> dict[str, Array]:
        """Return rows as ONNX Runtime takes them."""

    @abstractmethod
    def with_missing(self, rows: Any, is_missing: Array) -> Any:
        """Copy rows for the model, with the marked cells missing where their input allows it."""


class MatrixInput(Inputs):
    """One matrix of floats, named X."""

    def __init__(self, rows: Any, dtype: Any) -> None:
        super().__init__(rows)
        self._dtype = np.dtype(dtype)
        self.blocks = [Block("X", self._dtype, rows.shape[1])]

    def _matrix(self, rows: Any) -> Array:
        if issparse(rows):
            return dense(rows).astype(self._dtype)
        return _as_numbers(np.asarray(rows), self._dtype)

    def feed(self, rows: Any) -> dict[str, Array]:
        """Return rows as ONNX Runtime takes them."""
        return {"X": self._matrix(rows)}

    def with_missing(self, rows: Any, is_missing: Array) -> Any:
        """Copy rows for the model, with NaN in the marked cells."""
        matrix = self._matrix(rows)
        matrix[is_missing] = np.nan
        if issparse(rows):
            return csr_array(matrix)
        if is_frame(rows):
            return pd.DataFrame(matrix, columns=_column_names(rows))
        return matrix


class ColumnInputs(Inputs):
    """One input for each column, under the column's name."""

    def __init__(self, rows: Any, usual_missing_value: Any) -> None:
        super().__init__(rows)
        self.blocks = []
        for name, column in zip(_column_names(rows), _columns(rows), strict=True):
            dtype = _input_dtype(column)
            missing_value = _first_missing_value(np.asarray(column), usual_missing_value)
            self.blocks.append(Block(str(name), dtype, 1, missing_value))

    def _cells(self, rows: Any) -> list[Array]:
        return [np.asarray(column) for column in _columns(rows)]

    def feed(self, rows: Any) -> dict[str, Array]:
        """Return rows as ONNX Runtime takes them."""
        feed = {}
        for block, column in zip(self.blocks, self._cells(rows), strict=True):
            cells = column.reshape(-1, 1)
            if block.dtype == TEXT:
                feed[block.name] = np.where(pd.isna(cells), MISSING_TEXT, _as_text(cells))
            else:
                feed[block.name] = _as_numbers(cells, block.dtype)
        return feed

    def with_missing(self, rows: Any, is_missing: Array) -> Any:
        """Copy rows for the model, with the marked cells missing except in columns of integers."""
        columns = {}
        for position, (block, column) in enumerate(zip(self.blocks, _columns(rows), strict=True)):
            cells = np.array(column)
            if block.dtype.kind == "f" and cells.dtype.kind in "biu":
                cells = cells.astype(block.dtype)
            if block.dtype.kind != "i" and cells.dtype.kind in "fO":
                cells[is_missing[:, position]] = block.missing_value
            if cells.dtype.kind in "mM":
                cells[is_missing[:, position]] = "NaT"
            # Without a dtype, pandas would turn None into NaN.
            columns[position] = pd.Series(cells, dtype=cells.dtype)
        frame = pd.DataFrame(columns)
        if is_frame(rows):
            return frame.set_axis(_column_names(rows), axis="columns")
        return frame.to_numpy()


def choose_inputs(steps: list[Any], X: Any, fitted_dtype: Any) -> Inputs:
    """Choose the inputs for a booster that was fitted on `fitted_dtype`, after these steps."""
    rows = as_table(X)
    if not steps:
        return MatrixInput(rows, fitted_dtype)
    takes_frame = is_frame(rows) and _starts_with_column_transformer(steps[0])
    if takes_frame or has_text(rows):
        return ColumnInputs(rows, missing_value_of(steps))
    # Transformers do not record a dtype. They keep float32, and compute all else in float64.
    return MatrixInput(rows, np.float32 if dtype_of(rows) == np.float32 else np.float64)


def rows_with_missing_values(model: Any, inputs: Inputs) -> Any:
    """Copy some of the rows with missing values, in the columns where the model accepts them.

    Returns None if it accepts them nowhere.
    """
    n_rows, n_columns = inputs.rows.shape
    rng = np.random.default_rng(0)

    def accepts_missing(is_missing: Array) -> bool:
        first_row = safe_indexing(inputs.rows, [0])
        try:
            model.predict(inputs.with_missing(first_row, is_missing[np.newaxis]))
        except (TypeError, ValueError):
            return False
        return True

    may_be_missing = np.ones(n_columns, bool)
    if not accepts_missing(may_be_missing):
        may_be_missing[:] = False
        for column in rng.permutation(n_columns)[:_MAX_COLUMNS_TRIED_ALONE]:
            may_be_missing[column] = accepts_missing(np.arange(n_columns) == column)
    if not may_be_missing.any():
        return None

    # The share of missing cells grows from row to row, until all are missing in the last.
    n_copies = min(CHUNK_BYTES // (8 * n_columns) + 2, _MAX_INCOMPLETE_ROWS)
    shares = np.geomspace(1 / n_columns / 2, 1, n_copies)[:, np.newaxis]
    is_missing = may_be_missing & (rng.random((n_copies, n_columns)) < shares)
    sample = safe_indexing(inputs.rows, rng.integers(n_rows, size=n_copies))
    return inputs.with_missing(sample, is_missing)


def copied(rows: Any) -> Any:
    """Protect rows from a step with ``copy=False``. It cannot change a polars frame."""
    return rows.copy() if hasattr(rows, "copy") else rows


def as_table(X: Any) -> Any:
    """Return a matrix or a data frame whose rows can be selected."""
    if issparse(X):
        rows = csr_array(X)
    elif hasattr(X, "column_names"):  # an Arrow table or batch
        rows = X.to_pandas()
    elif is_frame(X):
        rows = X
    else:
        rows = np.asarray(X)
        if rows.dtype.kind == "U":
            rows = np.asarray(X, object)  # which keeps the numbers in a list of mixed rows
    if len(rows.shape) != 2 or rows.shape[0] == 0:
        raise ValueError(f"X must be a table of at least one row, but its shape is {rows.shape}.")
    return rows


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns")


def _column_names(rows: Any) -> list[Any]:
    if is_frame(rows):
        return list(rows.columns)
    return [f"x{position}" for position in range(rows.shape[1])]


def _columns(rows: Any) -> list[Any]:
    if is_frame(rows):
        return [rows[name] for name in rows.columns]
    return list(rows.T)


def has_text(rows: Any) -> bool:
    return not issparse(rows) and any(_input_dtype(column) == TEXT for column in _columns(rows))


def _input_dtype(column: Any) -> np.dtype[Any]:
    """Choose among float32, float64, int64 and text."""
    cells = np.asarray(column)
    if cells.dtype == np.float32:
        return cells.dtype
    is_nullable = hasattr(column.dtype, "na_value")  # as pandas's Int64 is
    if cells.dtype.kind in "biu" and not is_nullable:
        return np.dtype(np.int64)
    if cells.dtype.kind in "biuf" or pd.api.types.infer_dtype(cells) in _NUMBER_KINDS:
        return np.dtype(np.float64)
    return TEXT


def _as_numbers(cells: Array, dtype: np.dtype[Any]) -> Array:
    if cells.dtype == object:
        cells = np.where(pd.isna(cells), np.nan, cells)
    return cells.astype(dtype)


def _as_text(cells: Array) -> Array:
    return np.vectorize(str, otypes=[object])(cells)


def _first_missing_value(cells: Array, default: Any) -> Any:
    """Return the value that marks a missing cell in a column."""
    if cells.dtype != object:
        return np.nan
    missing = cells[pd.isna(cells)]
    return missing[0] if len(missing) else default


def missing_value_of(steps: list[Any]) -> Any:
    """Return what marked missing text in the training rows, as far as the steps remember."""
    for step in _nested_steps(steps):
        if isinstance(step, SimpleImputer) and step.missing_values is None:
            return None
        for categories in getattr(step, "categories_", []):
            for value in (None, MISSING_TEXT):
                if value in categories.tolist():
                    return value
    return np.nan


def _nested_steps(steps: list[Any]) -> Iterator[Any]:
    for step in steps:
        if isinstance(step, Pipeline):
            yield from _nested_steps([inner for _, inner in step.steps])
        elif isinstance(step, FeatureUnion):
            yield from _nested_steps([inner for _, inner in step.transformer_list])
        elif isinstance(step, ColumnTransformer):
            yield from _nested_steps([inner for _, inner, _ in step.transformers_])
        else:
            yield step


def _starts_with_column_transformer(step: Any) -> bool:
    while isinstance(step, Pipeline):
        step = step.steps[0][1]
    return isinstance(step, ColumnTransformer)
