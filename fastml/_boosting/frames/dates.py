"""Dates and durations as seconds, and the parts of the calendar that a date also gives.

A date is its seconds since 1970, in UTC if it has a time zone. So its unit does not matter.
"""

import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from ...kernels._runtime import Array

CALENDAR_PARTS = ("weekday", "hour", "day of year")

_HOUR = 3600
_DAY = 24 * _HOUR
_QUARTER_HOUR = 900  # clocks are only ever changed at a multiple of this
_WEEKDAY_OF_EPOCH = 3  # 1 January 1970 was a Thursday, and Monday is 0
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
DATETIME_RANGE = (-6e10, 2.5e11)  # seconds that the datetime module can represent


def seconds_of(values: Array) -> Array:
    """Convert datetime64 or timedelta64 of any unit to seconds. NaT becomes NaN."""
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    # The whole seconds are taken apart, so that the rounding is the same in every unit.
    whole = values.astype("m8[s]")
    one_second = np.timedelta64(1, "s")
    return whole / one_second + (values - whole) / one_second


def as_numpy_time(value: Any) -> Any:
    """Convert one date, duration or time of day to a NumPy scalar."""
    if hasattr(value, "start_time"):  # a period of pandas
        value = value.start_time
    if hasattr(value, "asm8"):  # pandas's own scalars, which may have nanoseconds
        return value.asm8
    if isinstance(value, datetime.time):
        midnight = datetime.datetime.min
        return np.timedelta64(datetime.datetime.combine(midnight, value, None) - midnight)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return np.timedelta64(value)
    if getattr(value, "tzinfo", None) is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(value)


def zone_name(zone: Any) -> str | None:
    """Name a time zone, as "Europe/Rome" or "+02:00". One with neither form counts as UTC."""
    if zone is None or isinstance(zone, str):
        return zone
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo's, or pytz's
    if name:
        return name
    offset = zone.utcoffset(None)
    if not offset:
        return "UTC"
    return datetime.time(tzinfo=datetime.timezone(offset)).isoformat().removeprefix("00:00:00")


def zone_named(name: str) -> Any:
    """Give the time zone that `zone_name` named."""
    if name == "UTC":
        return datetime.UTC
    if name.startswith(("+", "-")):
        return datetime.datetime.strptime(name, "%z").tzinfo
    return ZoneInfo(name)


def calendar_parts(seconds: Array, time_zone: str | None) -> dict[str, Array]:
    """Give each of the `CALENDAR_PARTS`, as a clock in the time zone shows them."""
    is_missing = np.isnan(seconds)
    local = np.floor(np.where(is_missing, 0, seconds)).astype(np.int64)
    if time_zone is not None:
        local += utc_offsets(local, zone_named(time_zone))
    days = local // _DAY
    dates = days.astype("M8[D]")
    parts = {
        "weekday": (days + _WEEKDAY_OF_EPOCH) % 7,
        "hour": local % _DAY // _HOUR,
        "day of year": (dates - dates.astype("M8[Y]")).astype(np.int64) + 1,
    }
    return {name: np.where(is_missing, np.nan, part) for name, part in parts.items()}


def utc_offsets(seconds: Array, zone: Any) -> Array:
    """Give the seconds by which the zone's clocks are ahead of UTC at each moment."""
    quarters = seconds.clip(*DATETIME_RANGE) // _QUARTER_HOUR
    distinct, positions = np.unique(quarters, return_inverse=True)
    offsets = []
    for quarter in distinct.tolist():
        moment = _EPOCH + datetime.timedelta(seconds=quarter * _QUARTER_HOUR)
        offset: Any = moment.astimezone(zone).utcoffset()
        offsets.append(offset.total_seconds())
    return np.array(offsets, np.int64)[positions]
