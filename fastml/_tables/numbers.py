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


def grouped_pattern(separators: str, mark: str) -> str:
    """Make a regular expression for a number with thousands separators."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{separators}]\d{{3}})+([{mark}]\d*)?$"


def parse_numbers(cells: Cells, mark: str, is_stated: bool = True) -> Array:
    """Parse text with the given decimal mark. The other mark may separate thousands."""
    if mark == ".":
        with suppress(pa.ArrowInvalid):  # most columns are clean, and need no rewriting
            values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
            if np.isfinite(values).all():
                return values
    plain = _in_plain_notation(cells, mark, is_stated)
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _in_plain_notation(cells: Cells, mark: str, is_stated: bool) -> Cells:
    """Rewrite each cell as a number that Arrow can cast, or else as "nan" or "inf"."""
    text = pc.replace_substring(cells, _MINUS_SIGN, "-")
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))

    separators = _NEUTRAL_SEPARATORS + OTHER_MARK[mark] * is_stated
    is_grouped = pc.match_substring_regex(text, grouped_pattern(separators, mark))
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


def parse_with_either_mark(cells: Cells) -> Array:
    """Parse each cell with a decimal point or, failing that, a decimal comma.

    This tells numbers from words. It is not for a model's input, since 1,234 has two values.
    """
    values = parse_numbers(cells, ".").copy()
    has_failed = np.isinf(values)
    values[has_failed] = parse_numbers(cells.filter(has_failed), ",")
    return values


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
