"""Holds rows as segments, each with a mask, and makes a new list of them for every change.

Added rows form a new segment, and segments of similar size are merged. A removed row is only
masked, until there are enough such rows to pay for rebuilding their segment.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._runtime import MAX_ROWS, Array, Once, is_sparse, like, stacked
from .approximate import Approximation
from .collectors import ALL_ROWS
from .exact.rows import as_borrowable, is_mapped
from .metrics import Metric, Precomputed
from .segment import Segment
from .selection import checked_mask, checked_row_numbers, refuse_removed

_MIN_SIZE_RATIO = 4  # a segment has so many times the rows of the next, or else the two are merged
_MAX_REMOVED_SHARE = 0.25  # beyond this, a segment is worth rebuilding without its removed rows


class Entry(NamedTuple):
    """A segment, with its place and its mask in one list of segments."""

    segment: Segment
    first_row: int
    allowed: Array  # a flag for each row, or ALL_ROWS; never written to
    n_allowed: int

    @property
    def mask(self) -> Array:
        """A flag for each row, even if all are allowed."""
        if self.allowed.size:
            return self.allowed
        return np.ones(self.segment.n_rows, bool)

    @property
    def allowed_rows(self) -> Any:
        """The allowed rows, which are a copy unless that is all of them."""
        if self.allowed.size:
            return self.segment.rows[self.allowed]
        return self.segment.rows


def _make_entry(segment: Segment, first_row: int, allowed: Array = ALL_ROWS) -> Entry:
    n_allowed = int(np.count_nonzero(allowed))
    if allowed.size == 0 or n_allowed == segment.n_rows:
        return Entry(segment, first_row, ALL_ROWS, segment.n_rows)
    return Entry(segment, first_row, allowed, n_allowed)


@dataclass(frozen=True)
class SegmentList:
    """Segments of rows, and which of those rows are allowed. `Snapshot` adds the searches."""

    metric: Metric
    algorithm: str
    n_features: int
    entries: tuple[Entry, ...] = ()
    prepared_k: int = 0  # if not 0, every segment is prepared for so many neighbours
    recall: float | None = None  # that each new segment is calibrated for; None means exact

    @classmethod
    def of(
        cls, rows: Any, metric: Metric, algorithm: str, n_threads: int, recall: float | None = None
    ) -> Self:
        """Hold a CSR matrix, or a borrowable dense one that nobody writes to any more."""
        empty = cls(metric, algorithm, rows.shape[1], recall=recall)
        entries = []
        for start in range(0, rows.shape[0], MAX_ROWS):
            # Slicing would copy a sparse matrix, so it is done only if it must be.
            piece = rows if rows.shape[0] <= MAX_ROWS else rows[start : start + MAX_ROWS]
            entries.append(_make_entry(empty._new_segment(piece, n_threads), start))
        return replace(empty, entries=tuple(entries))

    def with_segments(self, segments: list[Segment]) -> Self:
        """Hold these segments instead, with all their rows allowed."""
        entries = []
        first_row = 0
        for segment in segments:
            entries.append(_make_entry(segment, first_row))
            first_row += segment.n_rows
        return replace(self, entries=tuple(entries))

    def __len__(self) -> int:
        """Count the rows, whether they are allowed or not."""
        if not self.entries:
            return 0
        last = self.entries[-1]
        return last.first_row + last.segment.n_rows

    @Once
    def n_allowed(self) -> int:
        """The number of allowed rows."""
        return sum(entry.n_allowed for entry in self.entries)

    @property
    def matrices(self) -> list[Any]:
        """The rows of each segment, whether they are allowed or not."""
        return [entry.segment.rows for entry in self.entries]

    @property
    def rows(self) -> Any:
        """All the rows as one matrix, whether they are allowed or not."""
        return _stack(self.matrices)

    @property
    def mask(self) -> Array | None:
        """A flag for each row that says whether it is allowed, or None if all are."""
        if self.n_allowed == len(self):
            return None
        return np.concatenate([entry.mask for entry in self.entries])

    @property
    def description(self) -> str:
        """The name of the plan that the oldest segment uses."""
        return self.entries[0].segment.description

    def recall_for(self, k: int) -> float:
        """Give the lowest recall that any segment measured for k neighbours. If exact, it is 1."""
        approximations = [entry.segment.approximation for entry in self.entries if entry.n_allowed]
        return min((each.recall_for(k) for each in approximations if each), default=1.0)

    def with_rows(self, rows: Any, n_threads: int) -> Self:
        """Append checked rows, which nobody may write to afterwards.

        They are merged with the last segments as long as those are of similar size. So there are
        only logarithmically many segments, and each row is copied only logarithmically often.
        """
        if isinstance(self.metric, Precomputed):
            raise ValueError(
                'Rows cannot be added with metric="precomputed", because the earlier rows have no '
                "distances to them. Fit again on the distances between all the rows."
            )
        if not self.entries:
            return replace(self, entries=(_make_entry(self._new_segment(rows, n_threads), 0),))
        kept = list(self.entries)
        matrices = [like(kept[0].segment.rows, rows)]
        masks = [np.ones(rows.shape[0], bool)]
        first_row = len(self)
        n_rows = rows.shape[0]
        while kept and _should_merge(kept[-1].segment, n_rows):
            last = kept.pop()
            matrices.insert(0, last.segment.rows)
            masks.insert(0, last.mask)
            first_row = last.first_row
            n_rows += last.segment.n_rows
        mask = np.concatenate(masks)
        entry = _make_entry(self._new_segment(_stack(matrices), n_threads, mask), first_row, mask)
        return replace(self, entries=(*kept, entry))

    def among(self, allowed: Any) -> Self:
        """Disallow the rows that a user's mask leaves out. None leaves out no row."""
        if allowed is None:
            return self
        mask = checked_mask(allowed, len(self))
        entries = []
        for entry in self.entries:
            still_allowed = entry.mask & mask[entry.first_row :][: entry.segment.n_rows]
            entries.append(_make_entry(entry.segment, entry.first_row, still_allowed))
        return replace(self, entries=tuple(entries))

    def without(self, rows: Any) -> Self:
        """Disallow the rows whose numbers a user has given."""
        numbers = checked_row_numbers(rows, len(self))
        if numbers.size == 0:
            return self
        was_allowed = self.mask
        if was_allowed is not None:
            refuse_removed(numbers, was_allowed[numbers])
        mask = np.ones(len(self), bool)
        mask[numbers] = False
        return self.among(mask)

    def compacted(self, n_threads: int) -> tuple[Self, Array | None]:
        """Drop disallowed rows for good, if there are enough to pay for copying the others.

        Later rows move up. Also give a flag for each row that says whether it is still held, or
        None if all are.
        """
        is_wasteful = self.n_allowed < (1 - _MAX_REMOVED_SHARE) * len(self)
        if not is_wasteful or not any(map(_should_compact, self.entries)):
            return self, None
        entries = []
        is_held = []
        first_row = 0
        for entry in self.entries:
            if _should_compact(entry):
                is_held.append(entry.mask)
                if entry.n_allowed == 0:
                    continue
                moved = _make_entry(self._new_segment(entry.allowed_rows, n_threads), first_row)
            else:
                is_held.append(np.ones(entry.segment.n_rows, bool))
                moved = entry._replace(first_row=first_row)
            entries.append(moved)
            first_row += moved.segment.n_rows
        return replace(self, entries=tuple(entries)), np.concatenate(is_held)

    def prepared(self, k: int, n_threads: int) -> Self:
        """Set up the best searchers for queries like the rows, now and whenever rows are added."""
        for entry in self.entries:
            entry.segment.prepare(k, n_threads)
        return replace(self, prepared_k=k)

    def _new_segment(self, rows: Any, n_threads: int, allowed: Array = ALL_ROWS) -> Segment:
        approximation = None
        if self.recall is not None:
            approximation = Approximation.learn(rows, allowed, self.metric, self.recall, n_threads)
        segment = Segment(rows, self.metric, self.algorithm, n_threads, approximation)
        if self.prepared_k:
            segment.prepare(self.prepared_k, n_threads)
        return segment


def _should_compact(entry: Entry) -> bool:
    if is_mapped(entry.segment.rows):
        return entry.n_allowed == 0  # a copy of the others might not fit in memory
    return entry.n_allowed < (1 - _MAX_REMOVED_SHARE) * entry.segment.n_rows


def _should_merge(segment: Segment, n_new_rows: int) -> bool:
    is_similar = segment.n_rows < _MIN_SIZE_RATIO * n_new_rows
    return is_similar and segment.n_rows + n_new_rows < MAX_ROWS and not is_mapped(segment.rows)


def _stack(matrices: list[Any]) -> Any:
    rows = stacked(matrices)
    return rows if is_sparse(rows) else as_borrowable(rows)
