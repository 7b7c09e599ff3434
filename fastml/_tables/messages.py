"""Helps to word the command line's errors and warnings."""

import shlex
import warnings
from collections.abc import Sequence
from typing import Any

MAX_LISTED = 6
_MAX_QUOTED = 40  # characters


class TableError(Exception):
    """A fault found by code that does not know the name of the file or the column.

    Its text is the rest of a sentence, and the caller puts that name in front.
    """


def warn(message: str) -> None:
    """Issue a warning, which the command prints once it has succeeded."""
    warnings.warn(message, stacklevel=1)


def flag(name: str, value: str) -> str:
    """Spell a flag so that it can be pasted into a shell."""
    return f"--{name}={shlex.quote(value)}"


def quoted(text: str) -> str:
    """Show a user's text in quotes, on one line, and shortened if it is long."""
    if len(text) > _MAX_QUOTED:
        text = text[: _MAX_QUOTED - 3] + "..."
    return repr(text)


def counted(count: int, noun: str) -> str:
    """Show a count with its noun, as in "1 row" or "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Sequence[Any], total: int = 0, limit: int = MAX_LISTED) -> str:
    """Show the first few names or numbers. If `items` is only a sample, pass the `total`."""
    shown = [quoted(item) if isinstance(item, str) else str(item) for item in items[:limit]]
    text = ", ".join(shown)
    n_more = max(total, len(items)) - len(shown)
    if n_more:
        text += f" and {n_more:,} more"
    return text


def location(path: str, row: int, column: str) -> str:
    """Say where a cell is."""
    return f"{path}, row {row}, column {quoted(column)}"
