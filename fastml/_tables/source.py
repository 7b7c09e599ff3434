"""The base class of the file formats: a table that is read in batches, with named columns."""

import unicodedata
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..kernels._runtime import Array
from .arrays import Cells
from .messages import MAX_LISTED, listed, quoted

MAX_COLUMNS = 20_000
TOO_WIDE = (
    f"has more than the limit of {MAX_COLUMNS:,} columns. Use fastml from Python for so wide "
    "a table."
)

_MAX_BATCH_CELLS = 1 << 21
_MAX_BATCH_ROWS = 1 << 17


class Options(NamedTuple):
    """What is known about a file before it is opened. None leaves a choice to its contents."""

    encoding: str
    delimiter: str | None
    header: bool | None
    decimal: str | None
    date_order: str | None
    na: list[str]  # more markers of missing cells
    training_mark: str | None  # the decimal mark of the table that the model was fitted on


class Batch(NamedTuple):
    """Consecutive rows of the columns that were asked for."""

    columns: list[Cells]
    row_numbers: Array  # by which messages name the rows
    row_faults: dict[int, str]  # what is wrong with a row as a whole, by its position in the batch
    progress: float  # the share of the file that has been read, which is 1 only in the last batch
    last_row_label: str = ""  # in text, the first filled cell of the last row, such as "Total"

    @property
    def is_last(self) -> bool:
        """Whether this batch ends the table."""
        return self.progress == 1


@dataclass
class SkippedRows:
    """The rows that were skipped for one reason."""

    count: int = 0
    first_numbers: list[int] = field(default_factory=list)


def composed(text: str) -> str:
    """Join each letter with its accents. macOS often stores them as separate characters."""
    return unicodedata.normalize("NFC", text)


def folded(name: str) -> str:
    """Normalize a name for a comparison that ignores case and surrounding spaces."""
    return composed(name).strip().casefold()


def near_duplicates(texts: Collection[str]) -> list[str]:
    """List the texts that differ from another only in case, width or surrounding punctuation."""
    stems = {}
    for text in texts:
        stems[text] = folded(unicodedata.normalize("NFKC", text)).strip(" .,;:!'\"") or text
    counts = Counter(stems.values())
    return sorted(text for text in texts if counts[stems[text]] > 1)


def rows_per_batch(n_columns: int) -> int:
    """Choose the size of the batches of a binary file, so that their memory is bounded."""
    return max(1, min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // n_columns))


class Source(ABC):
    """An open table. Its columns are addressed by their positions in `names`."""

    possible_marks = ".,"  # the decimal marks that its text may have
    usual_mark = ""  # the one that this kind of file has by convention, if any
    has_nulls = True  # whether it can tell a missing cell from the text "NA"
    advice = ""  # what to try when its columns are not the expected ones

    def __init__(
        self, path: str, names: list[str], options: Options, has_header: bool = True
    ) -> None:
        if len(names) > MAX_COLUMNS:
            raise ValueError(f"{path} {TOO_WIDE}")
        self.path = path
        self.names = names
        self.options = options
        self.has_header = has_header  # without one, the names are "0", "1" and so on
        # Each item of a column of lists is offered as a further column. These are their positions.
        self.list_items: dict[int, range] = {}
        self.category_columns: set[int] = set()  # those that the file's own types call categories
        self.skipped: dict[str, SkippedRows] = {}  # by reason

    @abstractmethod
    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yield the given columns of all the rows, in order. No batch is empty."""

    def note_skipped(self, reason: str, row_numbers: list[int]) -> None:
        """Remember rows that are not data, so that the command can report them."""
        if row_numbers:
            skipped = self.skipped.setdefault(reason, SkippedRows())
            skipped.count += len(row_numbers)
            skipped.first_numbers = (skipped.first_numbers + row_numbers)[:MAX_LISTED]

    def columns_except(self, excluded: Collection[int]) -> list[int]:
        """List the other columns that have a name. A column of lists is replaced by its items."""
        items = {item for positions in self.list_items.values() for item in positions}
        columns: list[int] = []
        for column, name in enumerate(self.names):
            if name.strip() and column not in items and column not in excluded:
                columns.extend(self.list_items.get(column, [column]))
        return [column for column in columns if column not in excluded]

    def find(self, wanted: Sequence[str]) -> list[int]:
        """Find the column for each name. Case and spaces matter only if two columns would match."""
        by_folded_name = defaultdict(list)
        for column, name in enumerate(self.names):
            by_folded_name[folded(name)].append(column)
        if not self.names[0].strip():  # flags can call a row index "0"
            by_folded_name.setdefault("0", [0])

        absent = [name for name in wanted if folded(name) not in by_folded_name]
        if absent:
            raise ValueError(self._describe_absent(absent))
        columns = [self._closest(name, by_folded_name[folded(name)]) for name in wanted]

        uses = Counter(columns)
        if len(uses) < len(set(wanted)):
            rivals = [
                name for name, column in zip(wanted, columns, strict=True) if uses[column] > 1
            ]
            raise ValueError(
                f"{self.path} has only one column for the names {listed(rivals)}. "
                "Each needs a column of its own."
            )
        return columns

    def _closest(self, name: str, candidates: list[int]) -> int:
        """Choose among columns whose names differ from `name` only in case and spaces."""
        same_case = [each for each in candidates if self.names[each].strip() == name.strip()]
        identical = [each for each in candidates if self.names[each] == name]
        matches = identical or same_case or candidates
        if len(matches) > 1:
            names = listed([self.names[column] for column in matches])
            raise ValueError(
                f"{self.path} has several columns for {quoted(name)}: {names}. Rename all but one."
            )
        return matches[0]

    def _describe_absent(self, absent: list[str]) -> str:
        sentences = [f"Its columns are {listed(self.names)}."]
        if not self.has_header:
            sentences.append(
                "No header was found, so they are named by position. If it has one, pass --header."
            )
        if self.advice:
            sentences.append(self.advice)
        return f"{self.path} has no column {listed(absent)}.\n{' '.join(sentences)}"
