"""Runs a study's rounds in parallel, and adds their predictions to the totals.

The rounds go through joblib, and not through fastml's own threads, so that a user's
``joblib.parallel_config`` can send them to processes or to a Dask cluster.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from .._host.progress import Progress
from ..kernels._runtime import Array, ceil_div, thread_count
from .data import Resample, StudyData
from .shortcuts import PredictorSpec, all_are_shortcuts, build_predictor, predict_from_all_rows
from .totals import Totals

# Takes a batch of rounds, and gives for each its test points (None for all) and its predictions.
PredictRounds = Callable[[list[Any]], Iterable[tuple[Array | None, Array]]]

# Limits on a batch, which is one joblib task.
_MAX_REFITS_PER_BATCH = 8
_MAX_SHORTCUT_ROUNDS_PER_BATCH = 32
_PREDICTIONS_PER_BATCH = 1 << 20
_MIN_BATCHES_PER_WORKER = 4  # so that the workers finish at about the same time
# Limits on what a worker is handed at once. joblib would let finished batches pile up in memory.
_MAX_PENDING_ROUNDS = 64
_MAX_PENDING_BATCHES = 8


def _predict_batch(
    predict: PredictRounds, rounds: list[Any], shape: tuple[int, int], dtype: type
) -> tuple[Array, Array]:
    """Predict a batch of rounds, and give the two arguments of `Totals.add`."""
    n_points, n_settings = shape
    predictions: Array = np.zeros((len(rounds), n_points, n_settings), dtype)
    is_scored = np.zeros((len(rounds), n_points), np.bool_)
    for i, (points, values) in enumerate(predict(rounds)):
        where = slice(None) if points is None else points
        predictions[i, where] = values
        is_scored[i, where] = True
    return predictions, is_scored


class _Runner(ABC):
    """Cuts rounds into batches, and hands them to joblib.

    The shortcuts release the GIL, so they run on threads, and by default on all of them. Refitting
    follows joblib's defaults.
    """

    def __init__(self, specs: list[PredictorSpec], n_jobs: int | None, verbose: bool) -> None:
        self._specs = specs
        self._uses_threads = all_are_shortcuts(specs)
        self._n_jobs = thread_count(n_jobs) if self._uses_threads else n_jobs
        self._verbose = verbose

    @abstractmethod
    def _predict(self, rounds: list[Any]) -> Iterable[tuple[Array | None, Array]]:
        """Give each round's test points, or None for all, and its predictions."""

    def _batch_size(self, n_rounds: int, n_workers: int, totals: Totals) -> int:
        size = _MAX_SHORTCUT_ROUNDS_PER_BATCH if self._uses_threads else _MAX_REFITS_PER_BATCH
        n_points, n_settings = totals.shape
        size = min(size, _PREDICTIONS_PER_BATCH // (n_points * n_settings) + 1)
        min_batches = _MIN_BATCHES_PER_WORKER * n_workers if n_workers > 1 else 1
        size = min(size, ceil_div(n_rounds, min_batches))
        return totals.round_up(size)

    def run(self, rounds: Iterator[Any], n_rounds: int, totals: Totals) -> None:
        """Add the predictions of the first `n_rounds` of the `rounds` to the totals."""
        n_workers = effective_n_jobs(self._n_jobs)
        batch_size = self._batch_size(n_rounds, n_workers, totals)
        n_pending = n_workers * min(_MAX_PENDING_ROUNDS // batch_size, _MAX_PENDING_BATCHES)
        dtype = np.float64 if totals.is_squared_loss else np.uint32
        tasks = (
            delayed(_predict_batch)(self._predict, batch, totals.shape, dtype)
            for batch in _batched(islice(rounds, n_rounds), batch_size)
        )
        prefer = "threads" if self._uses_threads else None
        with (
            Parallel(self._n_jobs, prefer=prefer, batch_size=1) as parallel,
            Progress(total=n_rounds, desc="Rounds", unit="round", disable=not self._verbose) as bar,
        ):
            for pending in _batched(tasks, n_pending):
                for predictions, is_scored in parallel(pending):
                    totals.add(predictions, is_scored)
                    bar.update(len(predictions))


class ResampleRunner(_Runner):
    """Runs rounds that are resamples of one data set, so that one predictor serves them all."""

    def __init__(
        self, specs: list[PredictorSpec], data: StudyData, n_jobs: int | None, verbose: bool
    ) -> None:
        super().__init__(specs, n_jobs, verbose)
        self._predictor = build_predictor(specs, data, thread_count(n_jobs))

    def _predict(self, rounds: list[Resample]) -> Iterator[tuple[Array | None, Array]]:
        points = [resample.points for resample in rounds]
        return zip(points, self._predictor.predict(rounds), strict=True)


class FreshDataRunner(_Runner):
    """Runs rounds that each bring their own data, and a seed for the estimator."""

    def _predict(self, rounds: list[tuple[StudyData, int]]) -> Iterator[tuple[None, Array]]:
        for data, seed in rounds:
            yield None, predict_from_all_rows(self._specs, data, seed)


def _batched(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
    """Do as `itertools.batched`, which Python 3.11 lacks."""
    while batch := list(islice(items, size)):
        yield batch
