"""A table that is read in batches, and whose columns are matched by name."""

import shlex
import unicodedata
import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from ..kernels._runtime import Array

MAX_COLUMNS = 20_000
_MAX_LISTED = 6
_UNNAMED = " With no header, columns are named by position. If it has one, pass --header."


class TableError(Exception):
    """Holds the rest of a sentence that starts with the name of a file or a column."""


class Options(NamedTuple):
    """What the user has said about a file."""

    encoding: str
    delimiter: str | None
    header: bool | None
    decimal: str | None
    na: list[str]
    usual: dict[str, Any]  # how the model's own table was read, for what this file leaves open


class Batch(NamedTuple):
    """Some rows of the columns that were asked for."""

    columns: list[Any]  # Arrow arrays
    rows: Array  # the number by which a message names each row
    faults: dict[int, str]  # by position: what is wrong with a row as a whole
    done: float  # the share of the file that has been read, which is 1 only at its end


def warn(message: str) -> None:
    """Have something said on standard error, once the command has succeeded."""
    warnings.warn(message, stacklevel=1)


def flag(name: str, value: str) -> str:
    """Spell a flag as a shell takes it."""
    return f"--{name}={shlex.quote(value)}"


def way_out(name: str) -> str:
    """Name the flags that take any column."""
    return f"Pass {flag('drop', name)} or {flag('categories', name)}."


def folded(name: str) -> str:
    """Give a name without its case and surrounding spaces."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def quoted(text: str) -> str:
    """Show a user's text briefly, and on one line."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: Sequence[Any], count: int = 0, most: int = _MAX_LISTED) -> str:
    """Show the first few of some names or numbers, of which there may be a larger `count`."""
    shown = [quoted(name) if isinstance(name, str) else str(name) for name in names[:most]]
    n_more = max(count, len(names)) - len(shown)
    return ", ".join(shown) + (f" and {n_more:,} more" if n_more else "")


class Source(ABC):
    """An open file."""

    marks = "."  # what the decimal mark in its text may be
    hint = ""  # for a message about a missing column
    options: Options

    def __init__(self, path: str, names: list[str], is_named: bool = True) -> None:
        if len(names) > MAX_COLUMNS:
            raise ValueError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
        self.path, self.names, self.is_named = path, names, is_named
        self.members: dict[int, range] = {}  # for a column of lists, those that hold its items
        self.skipped: dict[str, tuple[int, list[int]]] = {}  # by reason: how many, and the first

    def skip(self, reason: str, rows: list[int]) -> None:
        """Remember rows that are not passed on, for the report."""
        if rows:
            count, first = self.skipped.get(reason, (0, []))
            self.skipped[reason] = count + len(rows), (first + rows)[:_MAX_LISTED]

    def columns_but(self, others: Collection[int]) -> list[int]:
        """Give the other named columns, with each column of lists spread out."""
        items = {item for members in self.members.values() for item in members}
        named = [c for c, name in enumerate(self.names) if name.strip() and c not in items]
        spread = (each for c in named if c not in others for each in self.members.get(c, [c]))
        return [column for column in spread if column not in others]

    @abstractmethod
    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yield the rows in order."""

    def find(self, wanted: Sequence[str]) -> list[int]:
        """Give each name's column: the one spelled just so, or else the only one like it."""
        alike = defaultdict(list)
        for column, name in enumerate(self.names):
            alike[folded(name)].append(column)
        if not self.names[0].strip():
            alike.setdefault("0", [0])
        if missing := [name for name in wanted if folded(name) not in alike]:
            raise ValueError(
                f"{self.path} has no column {listed(missing)}.\nIt has "
                f"{listed(self.names)}.{self.hint if self.is_named else _UNNAMED}"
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
