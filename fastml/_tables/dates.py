"""Reads dates and durations, and works out from a file's own cells whether the day comes first.

31/12/2017 is a date only with the day first, and 12/31/2017 only with the month first. A cell such
as 03/04/2017 is read in the order that other cells have proved, and is refused without proof.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array
from .arrays import Cells, decoded, is_text, trimmed
from .messages import location, quoted
from .numbers import parse_with_either_mark
from .source import Source

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DAY_FORMS = (
    r"\d{4}(?:[-./]\d\d?){2}",  # 2017-12-31
    r"(?:\d\d?[-./]){2}\d{4}",  # 31.12.2017
    r"\d\d?[-/]\d\d?[-/]\d\d",  # 12/31/17
    r"(?:\d\d\.){2}\d\d",  # 31.12.17
    rf"{_DAY}[-. /]*{_MONTH}[-, /]*\d\d+",  # 31 Dec 2017
    rf"{_MONTH}[- /]{_DAY}[-, /]+\d\d+",  # Dec 31, 2017
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DATE = rf"(?i)^{_WEEKDAY}(?P<day>{'|'.join(_DAY_FORMS)})"
_TIME = r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
_OFFSET = r"(?P<sign>[-+])(?P<zone_hour>[01]\d):?(?P<zone_minute>[0-5]\d)?"
_WHOLE_CELL = (
    rf"{_DATE}(?:[ T,]+{_TIME}[\s\pZ]*(?P<half>[ap]m)? ?(?P<utc>Z|UTC|GMT)?(?:{_OFFSET})?)?$"
)
STARTS_WITH_DATE = rf"{_DATE}($|[ T,])"

# For strptime, once the parts of a day are joined by spaces.
_COMMON_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%b %d %y")
_FORMATS_OF_ORDER = {
    "dmy": ("%d %m %Y", "%d %m %y", "%d %b %y"),
    "mdy": ("%m %d %Y", "%m %d %y", "%d %b %y"),
    "ymd": ("%y %m %d", "%y %b %d"),
}


class Times(NamedTuple):
    """A column of dates or durations."""

    values: Any  # a pandas Series, with NaT for a cell that is missing or invalid
    is_invalid: Array


def is_date_type(arrow_type: Any) -> bool:
    """Say whether an Arrow type holds dates, with or without a time."""
    return pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type)


def is_duration_type(arrow_type: Any) -> bool:
    """Say whether an Arrow type holds durations or times of day."""
    return pa.types.is_duration(arrow_type) or pa.types.is_time(arrow_type)


def time_zone_of(cells: Cells) -> str | None:
    """Name the time zone of a column of dates. It is UTC if most of its text has an offset."""
    if not is_text(cells):
        return getattr(cells.type, "tz", None)
    text = _DateText(cells)
    return "UTC" if 2 * text.has_zone.sum() > text.is_spelled_as_date.sum() else None


def read_durations(cells: Cells) -> Times:
    """Read typed durations or times of day, or text such as 12:30:00 and 2 days 01:00:00."""
    cells = decoded(cells)
    if pa.types.is_duration(cells.type):
        return Times(cells.to_pandas(), np.zeros(len(cells), bool))
    text = cells.cast(pa.string())
    has_unit = pc.match_substring_regex(text, r"\d:\d|\d day")  # or pandas would take nanoseconds
    values = pd.to_timedelta(pc.if_else(has_unit, text, None).to_pandas(), errors="coerce")
    return Times(values, values.isna().to_numpy() & ~_are_missing(text))


class DateReader:
    """Reads the date columns of one file, batch by batch."""

    def __init__(self, source: Source) -> None:
        self._path = source.path
        self._order = source.options.date_order  # None until it is stated or proved

    def read(
        self, columns: Mapping[int, Any], cells: list[Cells], row_numbers: Array
    ) -> dict[int, Times]:
        """Give the dates of some `columns.Column`s, by their places in `cells`."""
        texts = {
            place: _DateText(cells[place]) for place in columns if _needs_parsing(cells[place])
        }
        if self._order is None:
            named_texts = [(columns[place].name, text) for place, text in texts.items()]
            self._settle_order(named_texts, row_numbers)

        results = {}
        for place, column in columns.items():
            if place in texts:
                moments = texts[place].moments(self._order or "dmy")
                has_zone = texts[place].has_zone
                is_filled = ~_are_missing(texts[place].cells)
            else:
                typed = decoded(cells[place])
                moments = typed.to_numpy(zero_copy_only=False)
                has_zone = np.full(len(typed), time_zone_of(typed) is not None)
                is_filled = ~np.isnat(moments)
            wants_zone = column.time_zone is not None
            is_invalid = is_filled & (np.isnat(moments) | (has_zone != wants_zone))
            values = pd.Series(moments).mask(is_invalid)
            if wants_zone:
                values = values.dt.tz_localize("UTC").dt.tz_convert(column.time_zone)
            results[place] = Times(values, is_invalid)
        return results

    def _settle_order(self, texts: list[tuple[str, "_DateText"]], row_numbers: Array) -> None:
        """Take the order that the cells prove. Refuse cells that disagree or are ambiguous."""
        examples: dict[str, str] = {}  # one for each kind of evidence
        for name, text in texts:
            for kind, is_of_kind in text.evidence().items():
                if is_of_kind.any():
                    row = int(is_of_kind.argmax())
                    where = location(self._path, row_numbers[row], name)
                    examples.setdefault(kind, f"{where}: {quoted(text.cells[row].as_py())}")

        proved = [order for order in ("dmy", "mdy") if order in examples]
        if len(proved) == 2:
            raise ValueError(
                f"{examples['dmy']} has the day first.\n{examples['mdy']} has the month first. "
                "Write all dates in one order, or pass --date-order to make the others bad cells."
            )
        if proved:
            self._order = proved[0]
        elif "ambiguous" in examples:
            raise ValueError(
                f"{examples['ambiguous']} is ambiguous, since its day and month could be swapped. "
                "Pass --date-order dmy if the day is first, or --date-order mdy if the month is."
            )

    def explain(self, cell: str, time_zone: str | None) -> str:
        """Finish a sentence about an invalid cell, in a column that has this time zone."""
        text = _DateText(pa.array([cell]))
        if not np.isnat(text.moments(self._order or "dmy")[0]):
            if time_zone is None:
                return "has a time zone, but the column's dates have none. Remove it."
            return "has no time zone, but the column's dates do. Add one, such as Z or +01:00."
        if self._order and not all(np.isnat(text.moments(each)[0]) for each in _FORMATS_OF_ORDER):
            return f"is not a date in the order {self._order}. Check it, and --date-order."
        return "is not a date. Write it as 2017-12-31 or 2017-12-31 23:59."


class _DateText:
    """Text that may be dates. Each different day is parsed once."""

    def __init__(self, cells: Cells) -> None:
        self.cells = trimmed(decoded(cells).cast(pa.string()))
        self._parts = pc.extract_regex(self.cells, _WHOLE_CELL)
        self._days = self._part("day").dictionary_encode()
        self.is_spelled_as_date = np.asarray(self._parts.is_valid())
        self.has_zone = ~(self._equals("utc", "") & self._equals("sign", ""))

    def _part(self, name: str) -> Cells:
        return pc.utf8_lower(pc.struct_field(self._parts, name).fill_null(""))

    def _equals(self, name: str, text: str) -> Array:
        return np.asarray(pc.equal(self._part(name), text))

    def _number(self, name: str) -> Array:
        """Give a part as a number, which is 0 where the part is left out."""
        text = pc.replace_substring(self._part(name), ",", ".")
        return pc.utf8_lpad(text, 1, "0").cast(pa.float64()).to_numpy()

    def days(self, order: str) -> Array:
        """Give each cell's day in one order, or NaT."""
        text = self._days.dictionary
        text = pc.replace_substring_regex(text, r"(\d)(st|nd|rd|th)", r"\1")
        text = pc.replace_substring_regex(text, r"([a-z]{3})[a-z]*", r" \1 ")
        text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r"[-.,/ ]+", " "))
        formats = _COMMON_FORMATS + _FORMATS_OF_ORDER[order]
        days = np.array([_parse_day(each, formats) for each in text.to_pylist()], "M8[us]")
        return days[self._days.indices.to_numpy()]

    def evidence(self) -> dict[str, Array]:
        """Mark the cells that prove each order, and those that are ambiguous."""
        day_first = self.days("dmy")
        month_first = self.days("mdy")
        fits_dmy = ~np.isnat(day_first)
        fits_mdy = ~np.isnat(month_first)
        has_dots = np.asarray(pc.match_substring(self._part("day"), "."))  # the day is then first
        return {
            "dmy": fits_dmy & ~fits_mdy,
            "mdy": fits_mdy & ~fits_dmy,
            "ambiguous": fits_dmy & fits_mdy & (day_first != month_first) & ~has_dots,
        }

    def moments(self, order: str) -> Array:
        """Give each cell's date and time, in UTC if it has a time zone."""
        hours = self._number("hour")
        hours = np.where(self._equals("half", "am") & (hours == 12), 0, hours)
        hours = np.where(self._equals("half", "pm") & (hours < 12), hours + 12, hours)
        offsets = 60 * self._number("zone_hour") + self._number("zone_minute")
        offsets = np.where(self._equals("sign", "-"), -offsets, offsets)
        seconds = 60 * (60 * hours + self._number("minute") - offsets) + self._number("second")
        return self.days(order) + np.rint(seconds * 1e6).astype("m8[us]")


def _needs_parsing(cells: Cells) -> bool:
    return not is_date_type(decoded(cells).type)


def _are_missing(text: Cells) -> Array:
    return np.isnan(parse_with_either_mark(text))


def _parse_day(text: str, formats: tuple[str, ...]) -> datetime | None:
    for each in formats:
        with suppress(ValueError):
            return datetime.strptime(text, each)
    return None
