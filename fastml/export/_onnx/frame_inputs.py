"""The inputs of a graph whose booster takes categories, dates or durations."""

from typing import Any

import numpy as np
import pandas as pd

from ..._boosting.frames.columns import CategoryColumn, Column, DateColumn
from ..._boosting.frames.reading import DATES, DURATIONS, read_columns
from ..._sklearn import safe_indexing
from ...kernels._runtime import Array
from .._frames import as_pandas
from .graph import TEXT
from .inputs import (
    ColumnInputs,
    Inputs,
    as_table,
    choose_inputs,
    has_text,
    is_frame,
    missing_value_of,
)

_N_UNFAMILIAR_ROWS = 500
_SECONDS_TRIED = (-2e9, 9e9)  # from 1906 to 2255, which every version of pandas can hold
_MAX_EXACT_INTEGER = 2**53  # in float64
_UNSEEN_TEXT = "a category that the model never saw"
_UNSEEN_NUMBER = -987654321


class FrameInputs(ColumnInputs):
    """One input for each column. Dates and durations are fed as seconds.

    If the booster reads the inputs itself, its own `columns` decide their dtypes. So these do not
    depend on whether the given rows happen to have a missing value.
    """

    def __init__(self, rows: Any, steps: list[Any], columns: list[Column]) -> None:
        super().__init__(rows, missing_value_of(steps))
        self._columns = columns
        dtypes: dict[int, Any]
        if steps:
            dtypes = dict.fromkeys(_seconds_by_position(super()._cells(rows)), np.float64)
        else:
            dtypes = dict(enumerate(map(_dtype_for, columns)))
        self.blocks = [
            block._replace(dtype=np.dtype(dtypes.get(position, block.dtype)))
            for position, block in enumerate(self.blocks)
        ]

    def _cells(self, rows: Any) -> list[Array]:
        cells = super()._cells(rows)
        for position, seconds in _seconds_by_position(cells).items():
            if self.blocks[position].dtype == TEXT:
                raise ValueError(
                    f"Cannot export to ONNX: column {self.blocks[position].name!r} has dates or "
                    "durations as its categories. Convert it to text, and fit again."
                )
            cells[position] = seconds
        return cells

    def with_missing(self, rows: Any, is_missing: Array) -> Any:
        """Copy rows for the model, with the marked cells missing except in columns of integers."""
        return super().with_missing(as_pandas(rows), is_missing)

    def unfamiliar_rows(self) -> Any:
        """Copy some rows, with unseen categories and with dates from all seasons and many years."""
        rng = np.random.default_rng(0)
        sample = safe_indexing(self.rows, rng.integers(self.rows.shape[0], size=_N_UNFAMILIAR_ROWS))
        frame = pd.DataFrame(as_pandas(sample)).reset_index(drop=True)
        for name, block, column in zip(frame.columns, self.blocks, self._columns, strict=True):
            if isinstance(column, CategoryColumn):
                unseen = _UNSEEN_TEXT if block.dtype == TEXT else _UNSEEN_NUMBER
                frame[name] = frame[name].astype(object).mask(rng.random(len(frame)) < 0.5, unseen)
            elif isinstance(column, DateColumn):
                seconds = rng.uniform(*_SECONDS_TRIED, len(frame)).round()
                frame[name] = pd.to_datetime(seconds, unit="s", utc=column.time_zone is not None)
        return frame if is_frame(self.rows) else frame.to_numpy(object)


def choose_frame_inputs(steps: list[Any], X: Any, columns: list[Column]) -> Inputs:
    """Choose the inputs for a booster that learned these `columns`, after these steps."""
    rows = as_table(X)
    if is_frame(rows) or has_text(rows):
        return FrameInputs(rows, steps, columns)
    return choose_inputs(steps, rows, np.float64)  # a matrix, whose categories are numbers


def _dtype_for(column: Column) -> Any:
    if not isinstance(column, CategoryColumn):
        return np.float64
    if all(isinstance(level, str) for level in column.levels):
        return TEXT
    if any(isinstance(level, int) and abs(level) >= _MAX_EXACT_INTEGER for level in column.levels):
        return np.int64
    return np.float64


def _seconds_by_position(columns: list[Array]) -> dict[int, Array]:
    """Give the columns that hold dates or durations, in seconds."""
    seconds = {}
    for position, column in enumerate(columns):
        (cells,) = read_columns(column[:, np.newaxis], [False], trust_values=False)
        if cells.kind in (DATES, DURATIONS):
            seconds[position] = cells.values
    return seconds
