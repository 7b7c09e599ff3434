"""Stores and restores what a snapshot with a recall has learned, as plain data.

An approximate answer depends on how the rows are divided into segments, so the lengths of those are
stored with their cells. The cell of each row is not stored, since it follows from the centres.
"""

from dataclasses import replace
from typing import Any

from .approximate import Approximation, checked_recall
from .segment import Segment
from .snapshot import Snapshot


def stored_cells(snapshot: Snapshot, *, keeps_removed_rows: bool) -> dict[str, Any] | None:
    """Give the recall, and each segment's length and cells. Give None for an exact snapshot.

    `keeps_removed_rows` says whether the stored matrix has a place for the rows that are masked.
    """
    if snapshot.recall is None:
        return None
    lengths = []
    cells = []
    for entry in snapshot.entries:
        length = entry.segment.n_rows if keeps_removed_rows else entry.n_allowed
        if length == 0:
            continue
        approximation = entry.segment.approximation
        lengths.append(length)
        cells.append(approximation.cells.stored() if approximation and entry.n_allowed else None)
    return {"recall": snapshot.recall, "lengths": lengths, "cells": cells}


def _describes(stored: Any, n_rows: int) -> bool:
    if not isinstance(stored, dict) or stored.keys() != {"recall", "lengths", "cells"}:
        return False
    lengths = stored["lengths"]
    if not isinstance(lengths, list) or not isinstance(stored["cells"], list):
        return False
    are_counts = all(type(length) is int and length > 0 for length in lengths)
    return are_counts and sum(lengths) == n_rows and len(lengths) == len(stored["cells"])


def with_stored_cells(snapshot: Snapshot, stored: Any, n_threads: int) -> Snapshot:
    """Give a new, exact snapshot of stored rows the recall and cells that were stored with them."""
    if stored is None:
        return snapshot
    if not _describes(stored, len(snapshot)):
        raise ValueError("The stored model is inconsistent: its cells do not match its rows.")
    snapshot = replace(snapshot, recall=checked_recall(stored["recall"]))
    if all(cells is None for cells in stored["cells"]):
        return snapshot

    all_rows = snapshot.rows
    metric = snapshot.metric
    segments = []
    start = 0
    for length, cells in zip(stored["lengths"], stored["cells"], strict=True):
        rows = all_rows[start : start + length]
        approximation = None if cells is None else Approximation.restore(rows, metric, cells)
        segments.append(Segment(rows, metric, snapshot.algorithm, n_threads, approximation))
        start += length
    return snapshot.with_segments(segments)
