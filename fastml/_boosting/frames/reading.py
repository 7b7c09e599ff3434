"""Takes the columns out of pandas, polars, Arrow and NumPy tables, in one common form."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from importlib import import_module
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..._validation import column_kind
from ...kernels._runtime import Array
from .dates import as_numpy_time, seconds_of, zone_name

# The kinds of column. These words appear in error messages, and in stored models.
NUMBERS = "numbers"
CATEGORIES = "categories"
DATES = "dates"
DURATIONS = "durations"

# Up to so many rows are read as Python objects, which is faster than any call to their library.
_FEW_ROWS = 16
_PLAIN_NUMBERS = {float, int, bool}
_PLAIN_LEVELS = {str, bytes, *_PLAIN_NUMBERS}
_KIND_OF_TYPES: dict[tuple[type, ...], str] = {
    (datetime.timedelta, np.timedelta64, datetime.time): DURATIONS,  # timedelta64 is also a Real
    (Real, Decimal, np.bool_): NUMBERS,
    (datetime.date, np.datetime64): DATES,
}


class Cells(NamedTuple):
    """The contents of one column."""

    kind: str
    # Numbers or seconds, with NaN where one is missing. For categories, positions in `levels`.
    values: Array
    levels: Sequence[Any] = ()  # plain Python values, with None for a missing one
    time_zone: str | None = None

    def is_all_missing(self) -> bool:
        """Say whether the column has no values, in which case its kind means little."""
        if self.kind == CATEGORIES:
            return all(level is None for level in self.levels)
        return bool(np.isnan(self.values).all())


def column_names(X: Any) -> list[Any] | None:
    """List the names of a frame's columns. Give None for anything that is no frame."""
    if hasattr(X, "iloc") and hasattr(X, "columns"):
        return X.columns.tolist()
    if hasattr(X, "get_columns"):  # polars
        return X.columns
    return getattr(X, "column_names", None)  # Arrow


def is_numeric_pandas(X: Any) -> bool:
    """Say whether this is a pandas frame that scikit-learn's validation converts well."""
    return hasattr(X, "iloc") and all(map(_is_plain_number, set(X.dtypes)))


def _is_plain_number(dtype: Any) -> bool:
    if hasattr(dtype, "fill_value"):  # a sparse dtype wraps another
        dtype = dtype.subtype
    return isinstance(dtype, np.dtype) and dtype.kind in "biufc"


def read_columns(X: Any, is_category: Sequence[bool], *, trust_values: bool) -> Iterator[Cells]:
    """Yield each column of a frame or a 2D array. Those in `is_category` are read as categories.

    With `trust_values`, a column's kind may be told from its values alone, and not from its dtype.
    """
    read: Callable[[Any, bool], Cells]
    columns: Any
    if hasattr(X, "get_columns"):
        read = _read_polars
        columns = X.get_columns()
    elif hasattr(X, "column_names"):
        read = _read_arrow
        columns = X.columns
    elif not hasattr(X, "iloc"):
        read = _read_numpy
        columns = X.T
    elif trust_values and len(X) <= _FEW_ROWS:
        read = _read_objects
        columns = X.to_numpy(object).T.tolist()
    else:
        read = _read_pandas
        columns = (series for _, series in X.items())
    return map(read, columns, is_category)


def _holds_categories(dtype: Any) -> bool:
    return column_kind(dtype) in ("text", "categories")


def _read_numpy(values: Array, as_category: bool) -> Cells:
    kind = values.dtype.kind
    if kind not in "biufmM":
        return _read_objects(values.tolist(), as_category)
    if as_category:
        distinct, positions = np.unique(values, return_inverse=True)
        return _from_distinct(list(distinct), positions, as_category)
    if kind == "M":
        return Cells(DATES, seconds_of(values))
    if kind == "m":
        return Cells(DURATIONS, seconds_of(values))
    return Cells(NUMBERS, values)


def _read_pandas(series: Any, as_category: bool) -> Cells:
    dtype = series.dtype
    if hasattr(dtype, "pyarrow_dtype"):
        return _read_arrow(import_module("pyarrow").array(series), as_category)
    as_category = as_category or _holds_categories(dtype)
    if as_category or dtype.kind not in "biufmM":
        positions, distinct = series.factorize()  # a missing value's position is -1
        return _from_distinct([*distinct.tolist(), None], positions, as_category)
    if isinstance(dtype, np.dtype):
        return _read_numpy(series.to_numpy(), as_category)
    if hasattr(dtype, "tz"):
        in_utc = series.dt.tz_convert(None).to_numpy()
        return Cells(DATES, seconds_of(in_utc), time_zone=zone_name(dtype.tz))
    return Cells(NUMBERS, series.to_numpy(np.float64, na_value=np.nan))


def _read_polars(series: Any, as_category: bool) -> Cells:
    dtype = series.dtype
    is_text = _holds_categories(dtype)
    if is_text and len(series) > _FEW_ROWS and str(dtype) != "Binary":
        text = series.cast(str)
        distinct = text.drop_nulls().unique(maintain_order=True)
        positions = text.replace_strict(distinct, np.arange(len(distinct)), default=-1)
        return _from_distinct([*distinct, None], positions.cast(int).to_numpy(), as_category=True)
    if is_text or as_category or str(dtype) == "Null":
        return _read_objects(series.to_list(), as_category=True)
    cells = _read_numpy(series.to_numpy(), as_category)
    return cells._replace(time_zone=getattr(dtype, "time_zone", None))


def _read_arrow(column: Any, as_category: bool) -> Cells:
    if hasattr(column.type, "index_type"):  # its dictionary may hold levels that no row has
        return _read_arrow(column.cast(column.type.value_type), as_category=True)
    if as_category or _holds_categories(column.type):
        distinct = column.unique()
        positions = import_module("pyarrow.compute").index_in(column, value_set=distinct)
        return _from_distinct(distinct.to_pylist(), np.asarray(positions), as_category=True)
    cells = _read_numpy(column.to_numpy(zero_copy_only=False), as_category)
    return cells._replace(time_zone=getattr(column.type, "tz", None))


def _read_objects(values: list[Any], as_category: bool) -> Cells:
    if not as_category and _PLAIN_NUMBERS.issuperset(map(type, values)):
        return Cells(NUMBERS, np.array(values, np.float64))
    position_of: dict[Any, int] = {}
    positions = [position_of.setdefault(value, len(position_of)) for value in values]
    return _from_distinct(list(position_of), np.array(positions), as_category)


def _from_distinct(distinct: list[Any], positions: Array, as_category: bool) -> Cells:
    """Make a column of its distinct Python values, whose types say what kind it is."""
    present = [] if as_category else [value for value in distinct if not _is_missing(value)]
    kinds = {_kind_of_type(each) for each in set(map(type, present))}
    if len(kinds) != 1 or CATEGORIES in kinds:
        return Cells(CATEGORIES, positions, [_as_level(value) for value in distinct])

    (kind,) = kinds
    values = np.full(len(distinct), np.nan)
    is_present = [not _is_missing(value) for value in distinct]
    if kind == NUMBERS:
        values[is_present] = present
        return Cells(kind, values[positions])
    values[is_present] = seconds_of(np.array([as_numpy_time(value) for value in present]))
    time_zone = zone_name(getattr(present[0], "tzinfo", None)) if kind == DATES else None
    return Cells(kind, values[positions], time_zone=time_zone)


def _kind_of_type(value_type: type) -> str:
    for types, kind in _KIND_OF_TYPES.items():
        if issubclass(value_type, types):
            return kind
    if value_type.__name__ == "Period":
        return DATES
    if issubclass(value_type, complex):
        raise TypeError("complex numbers are not supported")
    return CATEGORIES


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def _as_level(value: Any) -> Any:
    """Give a value as one that any file can store, and that is the same in every library."""
    if _is_missing(value):
        return None
    if type(value) in _PLAIN_LEVELS:
        return value
    kind = _kind_of_type(type(value))
    if kind in (DATES, DURATIONS):
        return f"{seconds_of(np.array(as_numpy_time(value)))} s"
    if isinstance(value, np.generic):
        return value.item()
    if kind == NUMBERS:
        return int(value) if value % 1 == 0 else float(value)
    return str(value)
