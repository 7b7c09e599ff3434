"""Allocates for the kernel, calls it in steps that let Ctrl-C through, and collects its trees."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import CHUNK_BYTES, Array, aligned_zeros, check_fits, worth_waking
from ..forest import Forest
from ..rules import Rule, empty_cells
from ..search.criteria import CONFIDENCE, LANES
from ..search.presort import GROUP, MAX_BINS, ROW, Presorted
from ..search.tallies import LABELLED, MULTILABEL, SHARED, STAKE_BITS, Weighted
from .agenda import IS_PAUSED, N_FREE, N_NODES, N_UNFINISHED, WORK, Agenda
from .nodes import N_FIELDS, NONE, Limits, Tree
from .rounds import IS_OVER, N_LEAVES, N_SPLITS, N_TREES, N_WANTED, Job, Log, play
from .shares import Space
from .stakes import Raises

_WORK_PER_CALL = 15_000_000  # cells, for each worker
_FIRST_NODES = 512
_LOGGED_CELLS = 1 << 16
_MIN_TRACKED = 20_000  # cells
_NO_COUNTS = np.empty(0, np.int32)


class Rows(NamedTuple):
    """Training rows: ``X[picks]``, or all of X, and their table."""

    X: Any
    picks: Array | None
    table: Presorted


class Rounds(NamedTuple):
    """Some trees, with the vote, the error and Z of each. One at chance has no vote."""

    forest: Forest
    outcomes: Array  # (n_trees, 3)


def _padded(size: int) -> int:
    """Leave room for a last vector, and keep workers on different cache lines."""
    return (size // 16 + 2) * 16


def _space(table: Presorted, rows: Weighted, n_channels: int, n_workers: int) -> Space:
    n_columns, n_bins = _padded(MAX_BINS + LANES), int(np.diff(table.first_bins[::GROUP]).max())
    check_fits(
        8 * n_workers * n_channels * (n_bins + 2 * n_columns), "A tally of each bin and class"
    )
    return Space(
        aligned_zeros((n_workers, 2, n_channels + 1, n_columns), np.float64),
        np.zeros((n_workers, 3, _padded(n_channels))),
        aligned_zeros((n_workers, 3, n_columns), np.float64),
        np.zeros((n_workers, 3, max(_padded(n_channels), n_columns)), np.int64),
        aligned_zeros((n_workers, _padded(n_bins * n_channels)), np.int64),
        np.empty((n_workers + 1, 3, len(table.largest))),
        np.zeros((n_workers, 2, _padded(table.n_rows)), np.uint32),
        np.empty((n_workers, 2, _padded(table.n_rows))),
    )


def _agenda(
    table: Presorted, rows: Weighted, limits: Limits, n_channels: int, n_workers: int
) -> Agenda:
    n_features, n_bins = len(table.largest), len(table.mixed)
    n_slots = min(2 * n_workers + 10, 2 ** min(limits.max_depth - 1, 10))
    # Each node of a regression tree shares out its weights anew, so none can be subtracted.
    inherits = limits.max_depth > 1 and rows.kind != SHARED
    is_affordable = 8 * n_slots * n_bins * n_channels <= max(2 * table.order.size, CHUNK_BYTES // 2)
    board = np.zeros(16, np.int64)
    board[N_FREE] = n_slots
    cell_work = 1 + (rows.stakes.shape[1] // 4)
    listed = 0 if table.ranks.size else table.order.size + n_bins * n_channels
    return Agenda(
        board,
        np.empty(0, np.int64),
        np.arange(n_slots),
        np.empty((n_slots, 3, n_features)),
        np.empty((n_slots, n_bins * n_channels * (inherits and is_affordable)), np.int64),
        n_workers,
        n_workers * _WORK_PER_CALL,
        cell_work * table.order.size / table.n_rows,
        listed or min(n_bins * n_channels, 400 * n_features),
    )


def _raises(table: Presorted, rows: Weighted, rule: Rule, limits: Limits) -> Raises:
    """Track the stakes that rise where those are surely the fewer: in AdaBoost on two classes."""
    pays = (
        rule.n_classes == 2 and limits.criterion != CONFIDENCE and table.codes.size > _MIN_TRACKED
    )
    n_rows = table.n_rows if pays and not rows.copies.size else 0
    histogram = np.empty(2 * len(table.mixed) if n_rows else 0, np.int64)
    return Raises(np.zeros(3), np.empty(n_rows, np.uint32), np.empty(n_rows, np.int64), histogram)


def _enlarged(array: Array, length: int) -> Array:
    check_fits(length * array.strides[0], "A tree of so many nodes and classes")
    out = np.empty((length, *array.shape[1:]), array.dtype)
    out[: len(array)] = array
    return out


class Grower:
    """Grows trees on weighted rows, and lets a rule reweight them after each."""

    def __init__(
        self,
        training: Rows,
        rule: Rule,
        limits: Limits,
        n_threads: int,
        copies: Array | None = None,
        targets: Array | None = None,
    ) -> None:
        table, n_rows = training.table, training.table.n_rows
        if copies is None:
            copies = np.ones(n_rows, np.int32) if limits.min_leaf > 1 else _NO_COUNTS
        counted = copies if limits.min_leaf > 1 else _NO_COUNTS
        kind = (
            SHARED if targets is not None else MULTILABEL if rule.weights.shape[1] > 1 else LABELLED
        )
        stakes = np.empty((n_rows, 2) if kind == SHARED else rule.weights.shape, np.int64)
        shift = min(STAKE_BITS, 63 - (rule.n_classes - 1).bit_length())
        rows = Weighted(kind, rule.labels, stakes, shift, counted)
        cells, most = empty_cells(rule, 0), len(table.largest) // GROUP
        n_channels = math.prod(cells.shape[1:]) + (counted.size > 0)
        work = table.order.size * rows.stakes.shape[1] * min(limits.max_depth, 8) / 2
        # Each worker holds 24 bytes a row, which must stay near the size of X.
        n_workers = worth_waking(min(n_threads, most + (limits.max_depth > 1)), work)
        tree = Tree(
            np.empty((0, N_FIELDS), np.int64),
            np.empty((0, n_channels), np.int64),
            np.empty(0),
            np.empty(n_rows, np.uint32),
            np.empty(n_rows * (kind == LABELLED), np.int64),
            np.zeros(n_rows + 1, np.uint32),
            np.empty(n_rows, np.uint32),
            np.empty(n_rows, np.uint32),
            np.empty(0 if table.ranks.size else n_rows, np.uint32),
            np.empty(0) if targets is None else targets,
            copies,
        )
        log = Log(
            np.zeros(5, np.int64),
            np.empty((0, 4), np.int64),
            np.empty(0, np.int64),
            cells,
            np.empty((0, rule.weights.shape[1])),
            np.empty((0, 3)),
            cells,
        )
        agenda = _agenda(table, rows, limits, n_channels, n_workers)
        space = _space(table, rows, n_channels, n_workers)
        self._training, self._job = (
            training,
            Job(
                table,
                rows,
                _raises(table, rows, rule, limits),
                limits,
                tree,
                agenda,
                rule,
                log,
                space,
            ),
        )
        self._make_room(min(2 ** min(limits.max_depth + 1, 30), _FIRST_NODES) + 2 * n_workers)

    def _make_room(self, n_nodes: int) -> None:
        job, n_leaves = self._job, n_nodes // 2 + 1
        tree, log = job.tree, job.log
        n_logged = n_leaves + max(_LOGGED_CELLS // (8 + math.prod(log.cells.shape[1:])), n_leaves)

        def enlarged(arrays: Any, length: int, *names: str) -> Any:
            return arrays._replace(
                **{name: _enlarged(getattr(arrays, name), length) for name in names}
            )

        log = enlarged(enlarged(log, 2 * n_logged, "splits"), n_leaves, "exponents")
        self._job = job._replace(
            tree=enlarged(tree, n_nodes, "nodes", "totals", "to_beat"),
            agenda=enlarged(job.agenda, n_nodes, "stack"),
            log=enlarged(log, n_logged, "sizes", "cells", "outputs", "outcomes"),
        )

    @property
    def is_over(self) -> bool:
        """Say whether the last tree was perfect, or no better than chance."""
        return bool(self._job.log.counts[IS_OVER])

    @property
    def leaves(self) -> Array:
        """Give the leaf of the last tree that each of its rows is in."""
        return self._job.tree.owners[:-1]

    def grow(self, n_rounds: int) -> Iterator[Rounds]:
        """Yield so many trees, a few at a time, or fewer if boosting ends."""
        board, counts, n_workers = (
            self._job.agenda.board,
            self._job.log.counts,
            self._job.agenda.n_workers,
        )
        while n_rounds and not self.is_over:
            counts[N_WANTED], counts[[N_TREES, N_SPLITS, N_LEAVES]], begins = n_rounds, 0, True
            while begins or board[N_UNFINISHED]:
                if board[N_NODES] + 2 * n_workers > len(self._job.tree.nodes):
                    self._make_room(2 * len(self._job.tree.nodes))
                board[WORK] = board[IS_PAUSED] = 0
                play(n_workers, n_workers, self._job, begins)
                begins = False
            n_rounds -= int(counts[N_TREES])
            yield self._collect()

    def _values(self, features: Array, ranks: Array) -> Array:
        """Look up the value of each of some ranks."""
        X, picks, table = self._training
        rows = (table.order[table.starts[table.first_bins[features]] + ranks] & ROW).astype(
            np.int64
        )
        values, is_stored = np.zeros(len(rows)), rows < table.n_rows
        rows = rows[is_stored] if picks is None else picks[rows[is_stored]]
        if rows.size:
            values[is_stored] = np.ravel(X[rows, features[is_stored]])
        return values

    def _collect(self) -> Rounds:
        log = self._job.log
        splits, n_leaves = log.splits[: log.counts[N_SPLITS]], log.counts[N_LEAVES]
        is_split, thresholds = splits[:, 0] != NONE, np.zeros(len(splits))
        features, low_ranks, high_ranks, _ = splits[is_split].T
        low, high = (self._values(features, ranks.clip(0)) for ranks in (low_ranks, high_ranks))
        with np.errstate(under="ignore"):
            middle = low / 2 + high / 2
        is_between = (low <= middle) & (middle < high)  # adjacent floats have nothing between them
        thresholds[is_split] = np.where(
            high_ranks == NONE, math.inf, np.where(is_between, middle, low)
        )
        forest = Forest(
            splits[:, 0].astype(np.int32),
            thresholds,
            is_split & (splits[:, 3] == 1),
            log.outputs[:n_leaves].copy(),
            log.sizes[:n_leaves].copy(),
            log.cells[:n_leaves].reshape(n_leaves, -1).copy(),
        )
        return Rounds(forest, log.outcomes[: log.counts[N_TREES]].copy())
