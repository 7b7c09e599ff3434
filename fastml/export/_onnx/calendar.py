"""Computes the weekday, the hour and the day of the year in the graph, from seconds since 1970.

ONNX has no dates. So the starts of the years, and the moments at which a time zone changed its
clocks, are looked up in tables. Both repeat every 400 years, which keeps the tables small.
"""

from functools import cache

import numpy as np

from ..._boosting.frames.dates import DATETIME_RANGE, utc_offsets, zone_named
from ...kernels._runtime import Array
from .graph import Graph

_HOUR = 3600
_DAY = 24 * _HOUR
_WEEKDAY_OF_EPOCH = 3
_CYCLE_DAYS = 146_097  # in 400 years, which are a whole number of weeks
# No zone changed its clocks before the first moment. From the second on, each follows a fixed rule.
_FIRST_CHANGE = int(np.datetime64("1800", "s").astype(np.int64))
_START_OF_RULES = int(np.datetime64("2100", "s").astype(np.int64))
_SEARCH_STEP = 2 * _DAY  # no zone changed its clocks twice in so short a time


def add_calendar_parts(graph: Graph, seconds: str, time_zone: str | None) -> dict[str, str]:
    """Add what `frames.dates.calendar_parts` computes, as float64 with NaN for a missing date."""
    is_missing = graph.add("IsNaN", seconds)
    filled = graph.add("Where", is_missing, graph.constant(0.0), seconds)
    local = graph.cast(graph.add("Floor", filled), np.int64)
    if time_zone is not None:
        local = graph.add("Add", local, _add_utc_offsets(graph, local, time_zone))

    # Div rounds towards zero, so it is given nothing negative to round.
    time_of_day = _with_integer(graph, "Mod", local, _DAY)
    days = _with_integer(graph, "Div", graph.add("Sub", local, time_of_day), _DAY)
    days_since_monday = _with_integer(graph, "Add", days, _WEEKDAY_OF_EPOCH)

    day_of_cycle = _with_integer(graph, "Mod", days, _CYCLE_DAYS)
    first_days = np.arange(400).astype("M8[Y]").astype("M8[D]").astype(np.int64)
    days_before_year = _look_up_interval(graph, day_of_cycle, first_days, first_days - 1)

    parts = {
        "weekday": _with_integer(graph, "Mod", days_since_monday, 7),
        "hour": _with_integer(graph, "Div", time_of_day, _HOUR),
        "day of year": graph.add("Sub", day_of_cycle, days_before_year),
    }
    return {
        name: graph.add("Where", is_missing, seconds, graph.cast(part, np.float64))
        for name, part in parts.items()
    }


def _with_integer(graph: Graph, operator: str, tensor: str, integer: int) -> str:
    return graph.add(operator, tensor, graph.constant(integer, np.int64))


def _add_utc_offsets(graph: Graph, seconds: str, time_zone: str) -> str:
    """Add the seconds by which the zone's clocks are ahead of UTC at each moment."""
    latest = graph.constant(DATETIME_RANGE[1], np.int64)
    seconds = graph.add("Where", graph.add("Less", seconds, latest), seconds, latest)
    since_rules = _with_integer(graph, "Sub", seconds, _START_OF_RULES)
    within_cycle = _with_integer(graph, "Mod", since_rules, _CYCLE_DAYS * _DAY)
    is_earlier = _with_integer(graph, "Less", since_rules, 0)
    moments = graph.add("Where", is_earlier, since_rules, within_cycle)
    starts, offsets = _periods_of(time_zone)
    return _look_up_interval(graph, moments, starts - _START_OF_RULES, offsets)


@cache
def _periods_of(time_zone: str) -> tuple[Array, Array]:
    """List the moments from which a zone has a new offset, and those offsets.

    zoneinfo does not list them, so they are found by bisection.
    """
    zone = zone_named(time_zone)
    end = _START_OF_RULES + _CYCLE_DAYS * _DAY
    samples = np.arange(_FIRST_CHANGE, end + _SEARCH_STEP, _SEARCH_STEP)
    offsets = utc_offsets(samples, zone)
    changes = np.flatnonzero(np.diff(offsets))
    before = samples[changes]
    after = samples[changes + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_unchanged = utc_offsets(middle, zone) == offsets[changes]
        before = np.where(is_unchanged, middle, before)
        after = np.where(is_unchanged, after, middle)
    return np.append(samples[0], after), np.append(offsets[0], offsets[changes + 1])


def _look_up_interval(graph: Graph, integers: str, starts: Array, values: Array) -> str:
    """Give the value of the last start that each integer has reached, or else the first value.

    This is a binary search, with its steps written out.
    """
    n_steps = len(starts).bit_length()
    padded_starts = np.full(2**n_steps, np.iinfo(np.int64).max)
    padded_starts[: len(starts)] = starts
    table = graph.constant(padded_starts)

    position = graph.constant(0, np.int64)
    for step in reversed(range(n_steps)):
        further = _with_integer(graph, "Add", position, 2**step)
        is_too_far = graph.add("Less", integers, graph.add("Gather", table, further))
        position = graph.add("Where", is_too_far, position, further)
    return graph.add("Gather", graph.constant(values, np.int64), position)
