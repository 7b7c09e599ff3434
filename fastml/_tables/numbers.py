"""Parses text as numbers.

The result is always an array of floats, in which NaN stands for a missing cell, and infinity for
a cell that is not a finite number.
"""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array
from .arrays import Cells, decoded, trimmed

OTHER_MARK = {".": ",", ",": "."}

_MISSING_MARKERS = pa.array(["", "na", "n/a", "#n/a", "nan", "-nan", "+nan", "null", "none", "?"])
_MINUS_SIGN = "\u2212"
_NEUTRAL_SEPARATORS = " '\u00a0\u202f\u2019"  # of thousands; none can be a decimal mark
_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
_NUMBER_WITH_UNIT = (
    r"^[-+]?(?P<prefix>[A-Z]{0,2}\p{Sc}|(?:USD|EUR|GBP|CHF|INR|Rs\.?) )?"  # a currency
    r"\s*[-+]?[.,]?\d[\d.,' ]*"
    r"\s*(?P<suffix>[\pL\p{Sc}%°]\D*)?$"
)


def _grouped_pattern(separators: str, mark: str) -> str:
    return rf"[1-9]\d{{0,2}}([{separators}]\d{{3}})+([{mark}]\d*)?"


def number_pattern(mark: str) -> str:
    """Make a regular expression for the digits and signs that `parse_numbers` takes as a number."""
    grouped = _grouped_pattern(_NEUTRAL_SEPARATORS + OTHER_MARK[mark], mark)
    plain = rf"(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+{_MINUS_SIGN}]?\d+)?"
    return rf"^[\s\pZ]*[-+{_MINUS_SIGN}]?({plain}|{grouped})[\s\pZ]*$"


def parse_numbers(cells: Cells, mark: str) -> Array:
    """Parse text with the given decimal mark. The other mark may separate thousands."""
    if mark == ".":
        with suppress(pa.ArrowInvalid):  # most columns are clean, and need no rewriting
            values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
            if np.isfinite(values).all():
                return values
    plain = _in_plain_notation(cells, mark)
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _in_plain_notation(cells: Cells, mark: str) -> Cells:
    """Rewrite each cell as a number that Arrow can cast, or else as "nan" or "inf"."""
    text = pc.replace_substring(cells, _MINUS_SIGN, "-")
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))

    separators = _NEUTRAL_SEPARATORS + OTHER_MARK[mark]
    is_grouped = pc.match_substring_regex(text, f"^[-+]?{_grouped_pattern(separators, mark)}$")
    if is_grouped.true_count:
        ungrouped = pc.replace_substring_regex(text, f"[{separators}]", "")
        text = pc.if_else(is_grouped, ungrouped, text)
    if mark == ",":
        text = pc.replace_substring(text, ".", "x")  # a point that is left spoils the number
        text = pc.replace_substring(text, ",", ".")
    text = pc.if_else(pc.equal(text, "true"), "1", text)
    text = pc.if_else(pc.equal(text, "false"), "0", text)

    is_missing = pc.or_kleene(pc.is_null(text), pc.is_in(text, _MISSING_MARKERS))
    text = pc.if_else(pc.match_substring_regex(text, _PLAIN_NUMBER), text, "inf")
    return pc.if_else(is_missing, "nan", text)


class NumericText:
    """Text that may be numbers with some unit. It is parsed at most once for each decimal mark."""

    def __init__(self, cells: Cells, unit: str = "") -> None:
        self.cells = strip_unit(cells, unit)
        self.unit = unit
        self._values: dict[str, Array] = {}

    def parse(self, mark: str) -> Array:
        """Give the values under one decimal mark."""
        if mark not in self._values:
            self._values[mark] = parse_numbers(self.cells, mark)
        return self._values[mark]

    def parse_with_either_mark(self) -> Array:
        """Give each cell's value with a decimal point or, failing that, a decimal comma.

        This tells numbers from words. It is not for a model's input, since 1,234 has two values.
        """
        values = self.parse(".")
        has_failed = np.isinf(values)
        if has_failed.any() and (self.contains(",") or self.contains(".")):
            values = np.where(has_failed, self.parse(","), values)
        return values

    def contains(self, character: str) -> bool:
        """Say whether any cell has the character."""
        # One search of all the bytes is far faster than one for each cell, and usually says no.
        data = self.cells.buffers()[2]
        if data is None or character.encode() not in data.to_pybytes():
            return False
        return pc.match_substring(self.cells, character).true_count > 0

    def is_plain(self) -> bool:
        """Say whether every cell is missing, or is a number that has no comma."""
        return not self.contains(",") and not np.isinf(self.parse(".")).any()


def parse_with_either_mark(cells: Cells) -> Array:
    """Parse text only to tell numbers, missing cells and words apart."""
    return NumericText(cells).parse_with_either_mark()


def null_markers(cells: Cells, markers: list[str]) -> Cells:
    """Turn the user's markers of missing cells into null. The marker -999 matches -999.0 too."""
    if not markers:
        return cells
    cells = decoded(cells)
    text = trimmed(cells.cast(pa.string()))
    is_marker = np.asarray(pc.is_in(text, pa.array([marker.strip() for marker in markers])))
    marker_values = parse_with_either_mark(pa.array(markers))
    marker_values = marker_values[np.isfinite(marker_values)]
    if len(marker_values):
        is_marker = is_marker | np.isin(parse_with_either_mark(text), marker_values)
    return pc.if_else(is_marker, None, cells)


def find_units(words: Cells) -> list[str]:
    """Give the unit of each word that is a number with a unit, such as $5, 7% or 1.5 kg."""
    units = []
    for match in pc.extract_regex(words, _NUMBER_WITH_UNIT).drop_null().to_pylist():
        if bool(match["prefix"]) != bool(match["suffix"]):
            units.append((match["prefix"] + match["suffix"]).strip())
    return units


def strip_unit(cells: Cells, unit: str) -> Cells:
    """Remove a unit from before or after each number."""
    if not unit:
        return cells
    if unit == "%":
        # Without its sign, 8.9% might be written 8.9 or 0.089. So spoil any such cell but zero.
        cells = pc.replace_substring_regex(cells, r"^([^%]*[1-9][^%]*)$", r"\1?")
    unit = re.escape(unit)
    return pc.replace_substring_regex(cells, rf"^\s*([-+]?){unit}\s*|(\d)\s*{unit}\s*$", r"\1\2")
