"""A table that is read in batches, and whose columns are matched by name."""

import unicodedata
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..kernels._runtime import Array

MAX_COLUMNS = 20_000


class Batch(NamedTuple):
    """Some rows of the columns that were asked for."""

    columns: list[Any]  # Arrow arrays
    rows: Array  # the number by which a message names each row
    faults: dict[int, str]  # by position: what is wrong with a row as a whole
    done: float  # the share of the file that has been read


def folded(name: str) -> str:
    """Give a name without its case and surrounding spaces."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def quoted(text: str) -> str:
    """Show a user's text briefly, and on one line."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: Sequence[str]) -> str:
    """Show the first few of some names."""
    return ", ".join(map(quoted, names[:6])) + (
        f" and {len(names) - 6} more" if len(names) > 6 else ""
    )


class Source(ABC):
    """An open file."""

    marks = "."  # what the decimal mark in its text may be
    hint = ""  # for a message about a missing column

    def __init__(self, path: str, names: list[str], is_named: bool = True) -> None:
        if len(names) > MAX_COLUMNS:
            raise ValueError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
        self.path, self.names, self.is_named = path, names, is_named

    @abstractmethod
    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yield the rows in order."""

    def find(self, wanted: Sequence[str]) -> list[int]:
        """Give each name's column: the one spelled just so, or else the only one like it."""
        alike = defaultdict(list)
        for column, name in enumerate(self.names):
            alike[folded(name)].append(column)
        if missing := [name for name in wanted if folded(name) not in alike]:
            raise ValueError(
                f"{self.path} has no column {listed(missing)}.\nIt has "
                f"{listed(self.names)}.{self.hint}"
            )
        found = []
        for name in wanted:
            near = alike[folded(name)]
            same = [column for column in near if self.names[column].strip() == name.strip()]
            matches = same or near
            if len(matches) > 1:
                matches = [column for column in matches if self.names[column] == name] or matches
            if len(matches) > 1:
                rivals = listed([self.names[column] for column in matches])
                raise ValueError(
                    f"{self.path} has several columns for {quoted(name)}: {rivals}. Rename one."
                )
            found.append(matches[0])
        if len(set(found)) < len(set(wanted)):
            shared = [
                name for name, column in zip(wanted, found, strict=True) if found.count(column) > 1
            ]
            raise ValueError(f"{self.path} has only one column for {listed(shared)}.")
        return found
