"""Recognizes a last row of totals, which spreadsheets often have below a table.

A row is a total only if it holds the sums of the rows above it. Its label alone proves nothing,
since Total is also a company.
"""

import re

import numpy as np

from ..kernels._runtime import Array
from .source import folded

_TOTAL_LABEL = re.compile(
    r"(grand )?(total(e|s|es)?|totaal|sum(a|me)?|somme|gesamt(summe)?|итого|всего|[合总]计)\b"
)
_MIN_UNLABELLED_ROWS = 6  # in a shorter table, the last row may hold the sums by chance
_TOLERANCE = 1e-3  # relative; the cells are often rounded


class TotalsFinder:
    """Adds up the numeric columns of a table as its batches pass."""

    def __init__(self) -> None:
        self._sums: Array | float = 0.0
        self._n_rows = 0

    def add(self, columns: list[Array], n_rows: int) -> None:
        """Add a batch. Cells that are missing or not numbers count as zero."""
        self._sums += np.array([_finite_sum(values) for values in columns])
        self._n_rows += n_rows

    def ends_in_totals(self, columns: list[Array], label: str) -> bool:
        """Say whether the last row of the batch that was just added holds the sums."""
        last = np.array([values[-1] for values in columns], float)
        # The sums include the last row itself.
        is_sum = np.isfinite(last) & np.isclose(2 * last, self._sums, rtol=_TOLERANCE, atol=0)
        n_numbers = int(np.isfinite(last).sum())
        n_sums = 0
        for column in np.flatnonzero(is_sum):
            # In a column of mostly zeros, such as 0, 1, 0, 1, any last row may hold the sum.
            if last[column] == 0 or last[column] in columns[column][:-1]:
                n_numbers -= 1
            else:
                n_sums += 1

        if _TOTAL_LABEL.match(folded(label)) and 2 * n_sums > n_numbers:
            return True
        return self._n_rows >= _MIN_UNLABELLED_ROWS and n_sums >= 2 and 2 * n_sums >= n_numbers


def _finite_sum(values: Array) -> float:
    with np.errstate(invalid="ignore", over="ignore"):
        total = values.sum(dtype=float)
        return float(total if np.isfinite(total) else values[np.isfinite(values)].sum(dtype=float))
